//! The settings of the catalog.

favilla_common::settings! {
    /// The local folder of a catalog that outlives the application. Hive support without it uses `favilla_catalog`.
    CATALOG_PATH: Option<String> = "", key = "spark.favilla.catalog.path", Startup;

    /// Whether a view may have `WITH SCHEMA`. Without it, every view has the default mode.
    VIEW_BINDING: bool = "true", key = "spark.sql.legacy.viewSchemaBindingMode";

    /// Whether a view without `WITH SCHEMA` has the mode `COMPENSATION`, instead of `BINDING`.
    VIEW_COMPENSATION: bool = "true", key = "spark.sql.legacy.viewSchemaCompensation";

    /// Whether `CREATE TABLE .. AS` may replace the files that lie at its `LOCATION`.
    CTAS_OVER_FILES: bool = "false", key = "spark.sql.legacy.allowNonEmptyLocationInCTAS";

    /// The most buckets that a table may have.
    MAX_BUCKETS: usize = "100000", key = "spark.sql.sources.bucketing.maxBuckets";

    /// Whether columns may have defaults.
    _DEFAULT_COLUMNS: bool = "true", key = "spark.sql.defaultColumn.enabled", DefaultOnly;

    /// Whether a table without `USING` is a Hive table.
    _HIVE_BY_DEFAULT: bool = "false", key = "spark.sql.legacy.createHiveTableByDefault", DefaultOnly;

    /// Whether the catalog lists a table's partitions, instead of each query finding them.
    _LISTS_PARTITIONS: bool = "true", key = "spark.sql.hive.manageFilesourcePartitions", DefaultOnly;

    /// The catalog in which names are looked up.
    _DEFAULT_CATALOG: String = "spark_catalog", key = "spark.sql.defaultCatalog", DefaultOnly;
}
