//! The settings of the protocol, some of which only the client reads.

use std::time::Duration;

use favilla_common::config::{Bytes, SettingValue};

/// A time such as `90s` or `60m`. A negative one means never.
pub struct Timeout(pub Option<Duration>);

impl SettingValue for Timeout {
    const TYPE_NAME: &'static str = "time, such as 90s or 60m";

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit_millis = match unit {
            "" | "ms" => 1,
            "s" => 1000,
            "m" | "min" => 60_000,
            "h" => 3_600_000,
            "d" => 86_400_000,
            _ => return None,
        };
        let millis = number.parse::<i64>().ok()?.checked_mul(unit_millis)?;
        Some(Self(u64::try_from(millis).ok().map(Duration::from_millis)))
    }
}

favilla_common::settings! {
    /// How long a session may go unused before it is closed; -1 for ever.
    SESSION_TIMEOUT: Timeout = "60m", key = "spark.connect.session.manager.defaultSessionTimeout", Startup;

    /// How long a query runs on with no client reading it.
    DETACHED_TIMEOUT: Timeout = "5m", key = "spark.connect.execute.manager.detachedTimeout", Startup;

    /// The largest request that the server takes, and the largest plan after decompression.
    MAX_REQUEST_SIZE: Bytes = "512m", key = "spark.connect.grpc.maxInboundMessageSize", Startup;

    /// The most that one `collect` or `toPandas` may return; 0 for no limit.
    MAX_RESULT_SIZE: Bytes = "1g", key = "spark.driver.maxResultSize", Startup;

    /// Whether strings and binary values reach the client with 64-bit offsets.
    LARGE_VAR_TYPES: bool = "false", key = "spark.sql.execution.arrow.useLargeVarTypes";

    /// The size in bytes above which the client compresses a plan.
    _COMPRESSION_THRESHOLD: i64 = "10485760", key = "spark.connect.session.planCompression.threshold";

    /// How the client compresses a plan: `ZSTD` or `NONE`.
    _COMPRESSION: String = "ZSTD", key = "spark.connect.session.planCompression.defaultAlgorithm";

    /// The size in bytes above which `createDataFrame` uploads its data once instead of with each query.
    _UPLOAD_THRESHOLD: i64 = "1048576", key = "spark.sql.session.localRelationCacheThreshold";

    /// The most bytes that `createDataFrame` takes.
    _UPLOAD_LIMIT: i64 = "3221225472", key = "spark.sql.session.localRelationSizeLimit";

    /// The most rows in one uploaded chunk.
    _CHUNK_ROWS: i64 = "10000", key = "spark.sql.session.localRelationChunkSizeRows";

    /// The most bytes in one uploaded chunk.
    _CHUNK_BYTES: i64 = "16777216", key = "spark.sql.session.localRelationChunkSizeBytes";

    /// The most bytes of chunks that the client holds while it uploads.
    _CHUNK_BATCH_BYTES: i64 = "1073741824", key = "spark.sql.session.localRelationBatchOfChunksSizeBytes";
}
