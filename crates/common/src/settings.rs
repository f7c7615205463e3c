//! The settings that several crates read.

use std::num::NonZeroUsize;

use crate::config::Bytes;

crate::setting_choices!(TimestampType { WithZone = "TIMESTAMP_LTZ", WithoutZone = "TIMESTAMP_NTZ" });

crate::settings! {
    /// Whether overflow and invalid casts fail the query.
    ANSI_ENABLED: bool = "true", key = "spark.sql.ansi.enabled";

    /// Whether the case of column, field and table names matters.
    CASE_SENSITIVE: bool = "false", key = "spark.sql.caseSensitive";

    /// The zone in which timestamps are parsed, shown and cut into fields. Sessions start with the machine's.
    TIME_ZONE: String = "UTC", key = "spark.sql.session.timeZone";

    /// What the type name `TIMESTAMP` means.
    TIMESTAMP_TYPE: TimestampType = "TIMESTAMP_LTZ", key = "spark.sql.timestampType";

    /// The number of partitions that `repartition` by columns makes, unless it is given one.
    SHUFFLE_PARTITIONS: NonZeroUsize = "200", key = "spark.sql.shuffle.partitions";

    /// The number of partitions of a range or of local data. The default is the number of task slots.
    DEFAULT_PARALLELISM: Option<NonZeroUsize> = "", key = "spark.default.parallelism", Startup;

    /// The estimated size up to which one side of a join is shared by all tasks; -1 turns that off.
    BROADCAST_THRESHOLD: Bytes = "10485760b", key = "spark.sql.autoBroadcastJoinThreshold";

    /// The format that is read or written when none is named.
    DEFAULT_FORMAT: String = "parquet", key = "spark.sql.sources.default";
}
