//! The settings that aggregates read.

favilla_common::settings! {
    /// Whether `count()` is allowed. It counts nothing, so its result is zero.
    ALLOW_PARAMETERLESS_COUNT: bool = "false", key = "spark.sql.legacy.allowParameterlessCount";

    /// Whether statistics such as `stddev` give NaN instead of NULL where their formula divides by zero.
    LEGACY_STATISTICS: bool = "false", key = "spark.sql.legacy.statisticalAggregate";
}
