//! The `delta.*` properties of a table.

use favilla_common::errors::unsupported;
use favilla_common::{Config, Result};

use crate::errors;

pub const APPEND_ONLY: &str = "delta.appendOnly";
pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
pub const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
pub const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub const CHECKPOINT_POLICY: &str = "delta.checkpointPolicy";
pub const TYPED_CHECKPOINT: &str = "delta.checkpoint.writeStatsAsStruct";
pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
pub const ISOLATION: &str = "delta.isolationLevel";
pub const READER_VERSION: &str = "delta.minReaderVersion";
pub const WRITER_VERSION: &str = "delta.minWriterVersion";
pub const COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const FEATURE_PREFIX: &str = "delta.feature.";

/// Settings under this prefix are the properties of new tables.
const DEFAULTS_PREFIX: &str = "spark.databricks.delta.properties.defaults.";

enum Kind {
    Flag,
    /// A whole number that is at least this.
    Number(i64),
    Duration,
    Choice(&'static [&'static str]),
    /// Advice about speed, which is kept for other writers.
    Advice,
    /// Turns on a table feature that we lack.
    Enables(&'static str),
}

const KNOWN: &[(&str, Kind)] = &[
    (APPEND_ONLY, Kind::Flag),
    (CHANGE_FEED, Kind::Flag),
    (DELETION_VECTORS, Kind::Flag),
    (LOG_CLEANUP, Kind::Flag),
    (TYPED_CHECKPOINT, Kind::Flag),
    (MAPPING_MODE, Kind::Choice(&["none", "name", "id"])),
    (CHECKPOINT_POLICY, Kind::Choice(&["classic", "v2"])),
    (ISOLATION, Kind::Choice(&["Serializable", "WriteSerializable"])),
    (CHECKPOINT_INTERVAL, Kind::Number(1)),
    (INDEXED_COLUMNS, Kind::Number(-1)),
    (MAX_COLUMN_ID, Kind::Number(0)),
    (READER_VERSION, Kind::Choice(&["1", "2", "3"])),
    (WRITER_VERSION, Kind::Choice(&["1", "2", "3", "4", "5", "6", "7"])),
    (FILE_RETENTION, Kind::Duration),
    (LOG_RETENTION, Kind::Duration),
    ("delta.checkpointRetentionDuration", Kind::Duration),
    ("delta.setTransactionRetentionDuration", Kind::Duration),
    ("delta.autoOptimize", Kind::Advice),
    ("delta.autoOptimize.autoCompact", Kind::Advice),
    ("delta.autoOptimize.optimizeWrite", Kind::Advice),
    ("delta.checkpoint.writeStatsAsJson", Kind::Advice),
    ("delta.dataSkippingStatsColumns", Kind::Advice),
    ("delta.dataSkippingStringPrefixLength", Kind::Advice),
    ("delta.randomizeFilePrefixes", Kind::Advice),
    ("delta.randomPrefixLength", Kind::Advice),
    ("delta.targetFileSize", Kind::Advice),
    ("delta.tuneFileSizesForRewrites", Kind::Advice),
    (COMMIT_TIMESTAMPS, Kind::Enables("inCommitTimestamp")),
    ("delta.enableRowTracking", Kind::Enables("rowTracking")),
    ("delta.enableTypeWidening", Kind::Enables("typeWidening")),
    ("delta.enableVariantShredding", Kind::Enables("variantShredding")),
    ("delta.enableIcebergCompatV1", Kind::Enables("icebergCompatV1")),
    ("delta.enableIcebergCompatV2", Kind::Enables("icebergCompatV2")),
    ("delta.universalFormat.enabledFormats", Kind::Enables("universalFormat")),
    ("delta.compatibility.symlinkFormatManifest.enabled", Kind::Enables("symlinkFormatManifest")),
];

/// A key as the log spells it.
pub fn spelling(key: &str) -> &str {
    KNOWN.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map_or(key, |(known, _)| known)
}

/// Checks a property that a user sets, and gives it as the log spells it.
pub fn checked(key: &str, value: &str) -> Result<(String, String)> {
    let lower = key.to_lowercase();
    let Some((key, kind)) = KNOWN.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) else {
        return match lower.strip_prefix("delta.") {
            _ if lower.starts_with(CONSTRAINT_PREFIX) => Err(errors::constraint_as_property()),
            _ if lower.starts_with(FEATURE_PREFIX) && !["supported", "enabled"].contains(&&*value.to_lowercase()) => {
                Err(errors::invalid_property(key, value, "supported"))
            }
            Some(_) if !lower.starts_with(FEATURE_PREFIX) => Err(errors::unknown_property(key)),
            _ => Ok((key.into(), value.into())),
        };
    };
    let invalid = |expected: &str| errors::invalid_property(key, value, expected);
    let choose = |words: &[&'static str]| {
        let word = words.iter().copied().find(|word| word.eq_ignore_ascii_case(value));
        word.ok_or_else(|| invalid(&words.join(" or ")))
    };
    let value = match kind {
        Kind::Flag => choose(&["true", "false"])?,
        Kind::Choice(words) => choose(words)?,
        Kind::Number(least) if !value.parse().is_ok_and(|number: i64| number >= *least) => {
            return Err(invalid(&format!("a whole number from {least} on")));
        }
        Kind::Duration if duration(value).is_none() => return Err(invalid("a time such as 'interval 7 days'")),
        Kind::Enables(feature) if !value.is_empty() && !value.eq_ignore_ascii_case("false") => {
            return Err(unsupported(format_args!("the Delta table feature {feature}")));
        }
        _ => value,
    };
    Ok(((*key).into(), value.into()))
}

/// The properties that the session gives to new tables.
pub fn defaults(config: &Config) -> impl Iterator<Item = (String, &str)> {
    config.iter().filter_map(|(key, value)| Some((format!("delta.{}", key.strip_prefix(DEFAULTS_PREFIX)?), value)))
}

/// The milliseconds in text such as `interval 1 week 2 days`.
pub fn duration(text: &str) -> Option<i64> {
    let lower = text.trim().to_lowercase();
    let words: Vec<_> = lower.strip_prefix("interval").unwrap_or(&lower).split_whitespace().collect();
    let part = |pair: &[&str]| {
        let millis = match pair.get(1)?.trim_end_matches('s') {
            "week" => 604_800_000,
            "day" => 86_400_000,
            "hour" => 3_600_000,
            "minute" => 60_000,
            "second" => 1000,
            "millisecond" => 1,
            "microsecond" | "nanosecond" => 0,
            _ => return None,
        };
        i64::from(pair[0].parse::<u32>().ok()?).checked_mul(millis)
    };
    words.chunks(2).map(part).reduce(|sum, part| sum?.checked_add(part?))?
}
