//! The settings of reading and writing files.

pub use favilla_binary::calendar::RebaseMode;
use favilla_common::config::{Bytes, Setting, SettingValue};
use favilla_common::errors::invalid_option;
use favilla_common::{Config, Options, Result};

favilla_common::setting_choices!(OverwriteMode { Static = "STATIC", Dynamic = "DYNAMIC" });
favilla_common::setting_choices!(
    TimestampEncoding { Int96 = "INT96", Micros = "TIMESTAMP_MICROS", Millis = "TIMESTAMP_MILLIS" }
);

favilla_common::settings! {
    /// The most bytes of files that one partition reads.
    MAX_PARTITION_BYTES: Bytes = "134217728b", key = "spark.sql.files.maxPartitionBytes";

    /// What opening a file costs, in bytes read, when small files are packed into partitions.
    OPEN_COST: Bytes = "4194304b", key = "spark.sql.files.openCostInBytes";

    /// The number of partitions that a scan aims for at least. The default is the parallelism.
    MIN_PARTITIONS: Option<usize> = "", key = "spark.sql.files.minPartitionNum";

    /// The number of partitions that a scan aims for at most.
    MAX_PARTITIONS: Option<usize> = "", key = "spark.sql.files.maxPartitionNum";

    /// Whether a scan skips the rest of a file that it cannot read.
    IGNORE_CORRUPT_FILES: bool = "false", key = "spark.sql.files.ignoreCorruptFiles";

    /// Whether a scan skips a file that was deleted after it was listed.
    IGNORE_MISSING_FILES: bool = "false", key = "spark.sql.files.ignoreMissingFiles";

    /// The most rows in one written file; zero means no limit.
    MAX_RECORDS_PER_FILE: i64 = "0", key = "spark.sql.files.maxRecordsPerFile";

    /// Whether partition columns get the type that their values suggest, instead of string.
    INFER_PARTITION_TYPES: bool = "true", key = "spark.sql.sources.partitionColumnTypeInference.enabled";

    /// Whether a partitioned overwrite replaces the whole folder (static) or only the partitions that it writes.
    OVERWRITE_MODE: OverwriteMode = "STATIC", key = "spark.sql.sources.partitionOverwriteMode";

    /// Whether a write leaves a `_SUCCESS` file.
    MARK_SUCCESS: bool = "true", key = "mapreduce.fileoutputcommitter.marksuccessfuljobs";

    /// Whether the schema of Parquet files is merged from all of them, instead of taken from the first.
    MERGE_SCHEMA: bool = "false", key = "spark.sql.parquet.mergeSchema";

    /// Whether Parquet's plain binary columns are read as strings.
    BINARY_AS_STRING: bool = "false", key = "spark.sql.parquet.binaryAsString";

    /// Whether Parquet timestamps that are not adjusted to UTC are read as `TIMESTAMP_NTZ`.
    INFER_TIMESTAMP_NTZ: bool = "true", key = "spark.sql.parquet.inferTimestampNTZ.enabled";

    /// Whether Parquet's nanosecond timestamps are read as `BIGINT`, instead of refused.
    NANOS_AS_LONG: bool = "false", key = "spark.sql.legacy.parquet.nanosAsLong";

    /// Whether Parquet's statistics are used to skip row groups and pages.
    USE_STATISTICS: bool = "true", key = "spark.sql.parquet.filterPushdown";

    /// The calendar of dates and timestamps in Parquet files that Spark did not write.
    DATETIME_REBASE: RebaseMode = "CORRECTED", key = "spark.sql.parquet.datetimeRebaseModeInRead";

    /// The calendar of INT96 timestamps in Parquet files that Spark did not write.
    INT96_REBASE: RebaseMode = "CORRECTED", key = "spark.sql.parquet.int96RebaseModeInRead";

    /// The calendar in which dates and timestamps are written.
    DATETIME_REBASE_IN_WRITE: RebaseMode = "CORRECTED", key = "spark.sql.parquet.datetimeRebaseModeInWrite";

    /// The codec of written Parquet files.
    PARQUET_CODEC: String = "snappy", key = "spark.sql.parquet.compression.codec";

    /// How timestamps are written to Parquet. Unless this is set, Favilla writes microseconds in place of INT96.
    TIMESTAMP_ENCODING: TimestampEncoding = "INT96", key = "spark.sql.parquet.outputTimestampType";
}

/// The option `key` if it is given, or else the setting that it overrides.
pub fn option_or<T: SettingValue>(options: &Options, key: &str, config: &Config, setting: Setting<T>) -> Result<T> {
    match options.get(key) {
        Some(text) => T::parse(text).ok_or_else(|| invalid_option(key, text, format!("a {}", T::TYPE_NAME))),
        None => Ok(config.get(setting)),
    }
}
