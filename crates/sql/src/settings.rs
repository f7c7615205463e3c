//! The settings that change how SQL text is read.

favilla_common::setting_choices!(CatalogKind { InMemory = "in-memory", Hive = "hive" });

favilla_common::settings! {
    /// With `hive`, the catalog outlives the application, and tables can be `STORED AS` Parquet, ORC or Avro.
    CATALOG_KIND: CatalogKind = "in-memory", key = "spark.sql.catalogImplementation", Startup;

    /// Whether the standard's reserved words are refused as unquoted names in ANSI mode.
    ENFORCE_RESERVED_KEYWORDS: bool = "false", key = "spark.sql.ansi.enforceReservedKeywords";

    /// Whether double quotes enclose a name, not a string, in ANSI mode.
    DOUBLE_QUOTED_IDENTIFIERS: bool = "false", key = "spark.sql.ansi.doubleQuotedIdentifiers";

    /// Whether backslashes in a string literal stand for themselves.
    ESCAPED_STRING_LITERALS: bool = "false", key = "spark.sql.parser.escapedStringLiterals";

    /// Whether `${key}` in SQL text is replaced with the value of that setting.
    SUBSTITUTE_VARIABLES: bool = "true", key = "spark.sql.variable.substitute";

    /// Whether an integer in `GROUP BY` is a position in the select list.
    GROUP_BY_ORDINAL: bool = "true", key = "spark.sql.groupByOrdinal";

    /// Whether an integer in `ORDER BY` or `SORT BY` is a position in the select list.
    ORDER_BY_ORDINAL: bool = "true", key = "spark.sql.orderByOrdinal";

    /// Whether `INTERSECT` binds no tighter than `UNION` and `EXCEPT`.
    FLAT_SET_OPERATORS: bool = "false", key = "spark.sql.legacy.setopsPrecedence.enabled";

    /// Whether a number such as `1E2` is a decimal, not a double.
    EXPONENT_AS_DECIMAL: bool = "false", key = "spark.sql.legacy.exponentLiteralAsDecimal.enabled";

    /// Whether `HAVING` without `GROUP BY` filters rows instead of aggregating them.
    HAVING_AS_WHERE: bool = "false", key = "spark.sql.legacy.parser.havingWithoutGroupByAsWhere";

    /// Whether a name in backticks in a select list is a regular expression.
    QUOTED_REGEX_COLUMNS: bool = "false", key = "spark.sql.parser.quotedRegexColumnNames";

    /// Whether `JOIN` binds tighter than a comma in ANSI mode.
    RELATION_PRECEDENCE: bool = "false", key = "spark.sql.ansi.relationPrecedence";

    /// Whether interval literals and differences of dates are calendar intervals.
    LEGACY_INTERVALS: bool = "false", key = "spark.sql.legacy.interval.enabled", DefaultOnly;

    /// Whether day-time interval text is read as Spark 2 read it.
    LEGACY_DAY_TIME_TEXT: bool = "false", key = "spark.sql.legacy.fromDayTimeString.enabled", DefaultOnly;

    /// Whether `BEGIN .. END` scripts may run.
    SCRIPTING: bool = "true", key = "spark.sql.scripting.enabled";

    /// Whether scripts may declare `CONTINUE` handlers.
    CONTINUE_HANDLERS: bool = "false", key = "spark.sql.scripting.continueHandlerEnabled";

    /// Whether scripts may declare cursors.
    CURSORS: bool = "false", key = "spark.sql.scripting.cursorEnabled";

    /// Whether `!` may stand for `NOT` in `NOT IN`, `IS NOT NULL` and the like.
    BANG_EQUALS_NOT: bool = "false", key = "spark.sql.legacy.bangEqualsNot";

    /// Whether `'a''b'` is two strings, not one that holds a quote.
    SPLIT_DOUBLED_QUOTES: bool = "false", key = "spark.sql.legacy.consecutiveStringLiterals.enabled";
}
