//! Spark settings that change results and that no code of ours reads. Any value but the default is refused.

macro_rules! fixed {
    ($($key:literal = $default:literal,)*) => {$(
        const _: () = {
            favilla_common::settings! {
                /// Switches Spark to another behaviour.
                _FIXED: String = $default, key = $key, DefaultOnly;
            }
        };
    )*};
}

fixed! {
    "spark.sql.charAsVarchar" = "false",
    "spark.sql.files.ignoreInvalidPartitionPaths" = "false",
    "spark.sql.functionResolution.sessionOrder" = "second",
    "spark.sql.icu.caseMappings.enabled" = "true",
    "spark.sql.json.enableExactStringParsing" = "true",
    "spark.sql.json.enablePartialResults" = "true",
    "spark.sql.legacy.allowEmptySchemaWrite" = "false",
    "spark.sql.legacy.allowZeroIndexInFormatString" = "false",
    "spark.sql.legacy.csv.enableDateTimeParsingFallback" = "",
    "spark.sql.legacy.doLooseUpcast" = "false",
    "spark.sql.legacy.earlyEvalCurrentTime" = "false",
    "spark.sql.legacy.inSubqueryNullability" = "false",
    "spark.sql.legacy.json.allowEmptyString.enabled" = "false",
    "spark.sql.legacy.json.enableDateTimeParsingFallback" = "",
    "spark.sql.legacy.keepCommandOutputSchema" = "false",
    "spark.sql.legacy.nullValueWrittenAsQuotedEmptyStringCsv" = "false",
    "spark.sql.legacy.parquet.returnNullStructIfAllFieldsMissing" = "false",
    "spark.sql.legacy.pathOptionBehavior.enabled" = "false",
    "spark.sql.legacy.scalarSubqueryAllowGroupByNonEqualityCorrelatedPredicate" = "false",
    "spark.sql.legacy.scalarSubqueryCountBugBehavior" = "false",
    "spark.sql.legacy.storeAnalyzedPlanForView" = "false",
    "spark.sql.legacy.useCurrentConfigsForView" = "false",
    "spark.sql.parquet.int96AsTimestamp" = "true",
    "spark.sql.path.enabled" = "false",
    "spark.sql.preserveCharVarcharTypeInfo" = "false",
    "spark.sql.selfJoinAutoResolveAmbiguity" = "true",
    "spark.sql.sources.validatePartitionColumns" = "true",
    "spark.sql.stableDerivedColumnAlias.enabled" = "false",
}
