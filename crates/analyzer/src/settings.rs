//! The settings that only the analyzer reads.

favilla_common::settings! {
    /// Whether `GROUP BY` may name an alias of the select list.
    GROUP_BY_ALIASES: bool = "true", key = "spark.sql.groupByAliases";

    /// Whether an item of a select list may name the alias of an earlier one.
    LATERAL_ALIASES: bool = "true", key = "spark.sql.lateralColumnAlias.enableImplicitResolution";

    /// Whether a position in `ORDER BY` counts only the select list, and not the columns that other keys add to it.
    ORDINALS_FIRST: bool = "true", key = "spark.sql.prioritizeOrdinalResolutionInSort.enabled";

    /// The most distinct values that `pivot` accepts when it is not given a list of them.
    PIVOT_MAX_VALUES: usize = "10000", key = "spark.sql.pivotMaxValues";

    /// Whether ``format.`path` `` names a table.
    RUN_SQL_ON_FILES: bool = "true", key = "spark.sql.runSQLOnFiles";

    /// How deeply views may be defined in terms of other views.
    MAX_VIEW_DEPTH: usize = "100", key = "spark.sql.view.maxNestedViewDepth";

    /// Whether `groupBy(..).agg(..)` outputs its keys.
    _RETAIN_GROUP_COLUMNS: bool = "true", key = "spark.sql.retainGroupColumns", DefaultOnly;

    /// Which of two nested CTEs with one name is meant: the inner one (`CORRECTED`), the outer one (`LEGACY`), or
    /// neither (`EXCEPTION`).
    CTE_PRECEDENCE: String = "CORRECTED", key = "spark.sql.legacy.ctePrecedencePolicy";

    /// How many levels a recursive CTE may have, unless it has a `MAX RECURSION LEVEL`. -1 allows any number.
    RECURSION_LEVELS: i64 = "100", key = "spark.sql.cteRecursionLevelLimit";

    /// The number of rows at which a recursive CTE fails, unless it is read with a `LIMIT`. -1 allows any number.
    RECURSION_ROWS: i64 = "1000000", key = "spark.sql.cteRecursionRowLimit";

    /// Whether `grouping_id` is an `int` instead of a `bigint`.
    _INT_GROUPING_ID: bool = "false", key = "spark.sql.legacy.integerGroupingId", DefaultOnly;

    /// Whether `grouping_id` takes its bits from the sets' keys before those listed in `GROUP BY`.
    _GROUPING_ID_ORDER: bool = "false", key = "spark.sql.legacy.groupingIdWithAppendedUserGroupBy", DefaultOnly;

    /// Whether `count(t.*)` counts the rows in which no column of `t` is NULL.
    COUNT_TABLE_STAR: bool = "false", key = "spark.sql.legacy.allowStarWithSingleTableIdentifierInCount";
}
