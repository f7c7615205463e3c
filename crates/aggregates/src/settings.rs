//! The settings that aggregates read.

favilla_common::settings! {
    /// Whether `count()` is allowed. It counts nothing, so its result is zero.
    ALLOW_PARAMETERLESS_COUNT: bool = "false", key = "spark.sql.legacy.allowParameterlessCount";

    /// Whether `percentile_disc` takes the lower of the two values that `percentile_cont` would interpolate between.
    LEGACY_PERCENTILE_DISC: bool = "false", key = "spark.sql.legacy.percentileDiscCalculation";

    /// Whether the centres of `histogram_numeric` have the type of its input. Otherwise they are doubles.
    HISTOGRAM_KEEPS_TYPE: bool = "true", key = "spark.sql.legacy.histogramNumericPropagateInputType";

    /// Whether statistics such as `stddev` give NaN instead of NULL where their formula divides by zero.
    LEGACY_STATISTICS: bool = "false", key = "spark.sql.legacy.statisticalAggregate";
}
