//! The settings that only the analyzer reads.

favilla_common::settings! {
    /// Whether `GROUP BY` may name an alias of the select list.
    GROUP_BY_ALIASES: bool = "true", key = "spark.sql.groupByAliases";

    /// Whether an item of a select list may name the alias of an earlier one.
    LATERAL_ALIASES: bool = "true", key = "spark.sql.lateralColumnAlias.enableImplicitResolution";

    /// The most distinct values that `pivot` accepts when it is not given a list of them.
    PIVOT_MAX_VALUES: usize = "10000", key = "spark.sql.pivotMaxValues";

    /// Whether ``format.`path` `` names a table.
    RUN_SQL_ON_FILES: bool = "true", key = "spark.sql.runSQLOnFiles";

    /// How deeply views may be defined in terms of other views.
    MAX_VIEW_DEPTH: usize = "100", key = "spark.sql.view.maxNestedViewDepth";

    /// Whether `groupBy(..).agg(..)` outputs its keys.
    _RETAIN_GROUP_COLUMNS: bool = "true", key = "spark.sql.retainGroupColumns", DefaultOnly;
}
