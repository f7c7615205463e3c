//! The error conditions of the catalog.

pub use favilla_common::errors::{
    column_already_exists, qualified_temp_view, recursive_view, table_not_found, unsupported,
};

pub use crate::errors::temporary_reference;

favilla_common::conditions! {
    catalog_not_found(catalogName: Id) = Spark, "CATALOG_NOT_FOUND", "42P08", "There is no catalog named {catalogName}.",
        config = format_args!("\"spark.sql.catalog.{}\"", catalogName.trim_matches('`'));

    database_not_found(schemaName: Name) = Analysis, "SCHEMA_NOT_FOUND", "42704", "There is no database named {schemaName}.";

    database_exists(schemaName: Id) = Analysis, "SCHEMA_ALREADY_EXISTS", "42P06",
        "A database named {schemaName} already exists.";

    database_not_empty(schemaName: Id) = Analysis, "SCHEMA_NOT_EMPTY", "2BP01",
        "The database {schemaName} is not empty. Add CASCADE to drop all that it holds.";

    drop_default_database(database: Name) = Analysis, "UNSUPPORTED_FEATURE.DROP_DATABASE", "0A000",
        "The database {database} cannot be dropped.";

    reserved_database(database: Id) = Analysis, "RESERVED_DATABASE_NAME", "42939",
        "The name {database} is reserved, and no database can have it.";

    use_global_database(database: Text) = Analysis, "_LEGACY_ERROR_TEMP_1068", "",
        "{database} cannot be the current database. Name its views as {database}.view.";

    nested_database(sessionCatalog: Text, identifier: Name) = Analysis, "REQUIRES_SINGLE_PART_NAMESPACE", "42K05",
        "In {sessionCatalog}, which is the only catalog, a database's name has one part. That does not fit {identifier}.";

    invalid_name(name: Id) = Analysis, "INVALID_SCHEMA_OR_RELATION_NAME", "42602",
        "The name {name} may hold only ASCII letters, digits and underscores.";

    table_exists(relationName: Name) = Analysis, "TABLE_OR_VIEW_ALREADY_EXISTS", "42P07",
        "A table or view named {relationName} already exists.";

    temp_view_exists(relationName: Id) = Analysis, "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", "42P07",
        "A temporary view named {relationName} already exists. Drop it, replace it or choose another name.";

    location_taken(identifier: Name, location: Str) = Runtime, "LOCATION_ALREADY_EXISTS", "42710",
        "The folder of the managed table {identifier}, {location}, already holds files. Remove it, or choose another name.";

    location_not_empty(tablePath: Text) = Analysis, "_LEGACY_ERROR_TEMP_1241", "",
        "A new table would replace the files in {tablePath}. Set spark.sql.legacy.allowNonEmptyLocationInCTAS to allow that.";

    empty_location(location: Text) = IllegalArgument, "INVALID_EMPTY_LOCATION", "42K05",
        "A location needs a path, but it is '{location}'.";

    shared_location(path: Text, other: Text) = Analysis, "FAVILLA_SHARED_LOCATION", "42902",
        "The content of {path} cannot be replaced or removed, because it includes {other}.";

    not_a_table(operation: Text, viewName: Name) = Analysis, "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", "42809",
        "{operation} takes a table, but {viewName} is a view.";

    use_alter_view(operation: Text, viewName: Name) = Analysis, "EXPECT_TABLE_NOT_VIEW.USE_ALTER_VIEW", "42809",
        "{operation} takes a table, but {viewName} is a view. Write ALTER VIEW.";

    not_a_view(operation: Text, tableName: Name) = Analysis, "EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE", "42809",
        "{operation} takes a view, but {tableName} is a table.";

    use_alter_table(operation: Text, tableName: Name) = Analysis, "EXPECT_VIEW_NOT_TABLE.USE_ALTER_TABLE", "42809",
        "{operation} takes a view, but {tableName} is a table. Write ALTER TABLE.";

    not_permanent(operation: Text, viewName: Name) = Analysis, "EXPECT_PERMANENT_VIEW_NOT_TEMP", "42809",
        "{operation} takes a permanent view, but {viewName} is temporary.";

    wrong_drop(operation: Text, requiredType: Text, objectName: Text, foundType: Text, alternative: Text)
        = Analysis, "WRONG_COMMAND_FOR_OBJECT_TYPE", "42809",
        "{operation} takes a {requiredType}, but {objectName} is {foundType}. Write {alternative}.";

    table_operation(tableName: Name, operation: Text) = Analysis, "UNSUPPORTED_FEATURE.TABLE_OPERATION", "0A000",
        "{tableName} is kept in plain files, which rules out {operation}.";

    needs_hive(cmd: Text) = Analysis, "NOT_SUPPORTED_COMMAND_WITHOUT_HIVE_SUPPORT", "0A000",
        "{cmd} needs Hive. Write USING with a format such as parquet.";

    serde_of_files(tableName: Name) = Analysis, "UNSUPPORTED_FEATURE.ALTER_TABLE_SERDE_FOR_DATASOURCE_TABLE", "0A000",
        "{tableName} is not a Hive table, so neither it nor a partition has a SerDe to set.";

    rename_across_databases(db: Id, newDb: Id) = Analysis, "RENAME_TABLE_SOURCE_DESTINATION_DATABASE_MISMATCH", "3F000",
        "A new name cannot move a table from {db} to {newDb}.";

    undefined_column(colType: Text, colName: Id, tableName: Name, tableCols: Ids)
        = Analysis, "COLUMN_NOT_DEFINED_IN_TABLE", "42703",
        "The {colType} column {colName} is not among those of {tableName}: {tableCols}.";

    unknown_column(objectName: Name, proposal: Ids) = Analysis, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "42703",
        "The table has no column {objectName}. The closest are {proposal}.";

    column_not_found(colName: Id, caseSensitiveConfig: Quoted) = Analysis, "COLUMN_NOT_FOUND", "42703",
        "The table has no column {colName}. Check its spelling, and {caseSensitiveConfig}.";

    nested_column(column: Text, command: Text) = Analysis, "_LEGACY_ERROR_TEMP_1060", "",
        "{command} takes a column, not the nested field {column}.";

    change_column_type(table: Name, originName: Id, originType: Type, newName: Id, newType: Type)
        = Analysis, "NOT_SUPPORTED_CHANGE_COLUMN", "0A000",
        "The files of {table} hold {originName} as {originType}, so it cannot become {newName} of the type {newType}.";

    change_column_twice(table: Name, fieldName: Id) = Analysis, "NOT_SUPPORTED_CHANGE_SAME_COLUMN", "0A000",
        "One statement changes {fieldName} of {table} twice.";

    change_partition_column(tableName: Name, columnName: Id) = Analysis, "CANNOT_ALTER_PARTITION_COLUMN", "428FR",
        "{columnName} partitions {tableName}, so it cannot be changed.";

    add_column_to_format(tableType: Text, table: Name) = Analysis, "_LEGACY_ERROR_TEMP_1260", "",
        "{table} has the format {tableType}, which cannot gain columns.";

    default_in_format(statementType: Text, dataSource: Text) = Analysis, "DEFAULT_UNSUPPORTED", "42623",
        "{statementType} cannot give defaults to a table in the format {dataSource}.";

    partitions_without_columns() = Analysis, "SPECIFY_PARTITION_IS_NOT_ALLOWED", "42601",
        "A table that takes its columns from its files takes its partitioning from them too.";

    buckets_without_columns() = Analysis, "SPECIFY_BUCKETING_IS_NOT_ALLOWED", "42601",
        "A table that takes its columns from its files cannot have buckets.";

    bucket_count(bucketingMaxBuckets: Text, numBuckets: Text) = Analysis, "INVALID_BUCKET_COUNT", "22003",
        "A table has from 1 to {bucketingMaxBuckets} buckets, not {numBuckets}.";

    collated_bucket(r#type: Type) = Analysis, "INVALID_BUCKET_COLUMN_DATA_TYPE", "42601",
        "A column that has a collation cannot choose a bucket.";

    bucket_collation(tableName: Name, columnName: Id) = Analysis, "CANNOT_ALTER_COLLATION_BUCKET_COLUMN", "428FR",
        "The column {columnName} chooses the buckets of {tableName}, so its collation cannot change.";

    bucket_is_partition(bucketCol: Text) = Analysis, "_LEGACY_ERROR_TEMP_1166", "",
        "The column {bucketCol} cannot both partition a table and order its buckets.";

    append_mismatch(tableName: Name, what: Text, existing: Text, given: Text) = Analysis, "_LEGACY_ERROR_TEMP_1163", "",
        "The {what} of {tableName} is {existing}, but the write has {given}.";

    not_partitioned(operation: Text, tableIdentWithDB: Name) = Analysis, "NOT_A_PARTITIONED_TABLE", "42809",
        "{operation} takes a partitioned table, which {tableIdentWithDB} is not.";

    no_partition_columns(name: Name) = Analysis, "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY", "42601",
        "The table {name} is not partitioned.";

    no_partitions_to_change(action: Text, tableName: Name) = Analysis, "_LEGACY_ERROR_TEMP_1251", "",
        "{action} takes a partitioned table, which {tableName} is not.";

    partitions_not_found(partitionList: Text, tableName: Name) = Analysis, "PARTITIONS_NOT_FOUND", "428FT",
        "The partitions of {tableName} do not include {partitionList}.";

    partitions_exist(partitionList: Text, tableName: Name) = Analysis, "PARTITIONS_ALREADY_EXIST", "428FT",
        "{tableName} already has {partitionList}.";

    partial_partition(specKeys: Text, partitionColumnNames: Text, tableName: Name) = Analysis, "_LEGACY_ERROR_TEMP_1232", "",
        "A partition of {tableName} has a value for each of ({partitionColumnNames}), not only for ({specKeys}).";

    empty_partition_value(details: Text) = Analysis, "INVALID_PARTITION_SPEC", "42601",
        "The partition column {details} cannot have the empty string as its value.";

    partition_order(partColumns: Text) = Analysis, "_LEGACY_ERROR_TEMP_1147", "",
        "The partition columns that have values must be the first of {partColumns}.";

    partition_of_view(statement: Text, objectType: Text, objectName: Name) = Analysis, "FORBIDDEN_OPERATION", "42809",
        "{statement} does not apply to the {objectType} {objectName}.";

    static_column_listed(staticName: Text) = Analysis, "STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST", "42713",
        "The column {staticName} has its value in PARTITION, so it cannot be in the list of columns.";

    partition_arity(tableName: Name, tableColumns: Ids, staticPartCols: Ids, dataColumns: Text)
        = Analysis, "INSERT_PARTITION_COLUMN_ARITY_MISMATCH", "21S01",
        "{tableName} takes {tableColumns}, but PARTITION gives {staticPartCols} and the query gives {dataColumns}.",
        reason = "the numbers of columns differ";

    overwrite_own_input(table: Name) = Analysis, "UNSUPPORTED_OVERWRITE.TABLE", "42902",
        "The query reads {table}, so it cannot overwrite it.";

    overwrite_input_path(path: Text) = Analysis, "UNSUPPORTED_OVERWRITE.PATH", "42902",
        "The query reads {path}, so it cannot overwrite it.";

    insert_into_query(_view: Name) = Analysis, "UNSUPPORTED_INSERT.RDD_BASED", "42809",
        "The view {_view} has no files of its own to insert into.";

    truncate_external(tableName: Name) = Analysis, "CANNOT_TRUNCATE_EXTERNAL_TABLE", "0A000",
        "{tableName} is external, so its files are not the catalog's to remove.";

    analyze_view() = Analysis, "UNSUPPORTED_FEATURE.ANALYZE_VIEW", "0A000", "A view has no files to analyze.";

    analyze_temp_view(viewName: Name) = Analysis, "UNSUPPORTED_FEATURE.ANALYZE_UNCACHED_TEMP_VIEW", "0A000",
        "The temporary view {viewName} is not cached, so it has nothing to analyze.";

    analyze_column_type(columnType: Type, columnName: Id, tableName: Name)
        = Analysis, "UNSUPPORTED_FEATURE.ANALYZE_UNSUPPORTED_COLUMN_TYPE", "0A000",
        "{columnName} of {tableName} has the type {columnType}, which has no statistics.";

    conflicting_databases(namespaceA: Name, namespaceB: Name) = Analysis, "SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE", "42K05",
        "The table is said to be both in {namespaceA} and in {namespaceB}.";

    show_create_as_serde(tableName: Name)
        = Analysis, "UNSUPPORTED_SHOW_CREATE_TABLE.ON_DATA_SOURCE_TABLE_WITH_AS_SERDE", "0A000",
        "{tableName} is not a Hive table, so leave out AS SERDE.";

    unnamed_view_column(name: Name, attr: Quoted) = Analysis, "CREATE_PERMANENT_VIEW_WITHOUT_ALIAS", "0A000",
        "The permanent view {name} needs an alias for {attr}.";

    view_too_deep(viewName: Name, maxNestedDepth: Text) = Analysis, "VIEW_EXCEED_MAX_NESTED_DEPTH", "54K00",
        "The view {viewName} is below more than {maxNestedDepth} others.";

    binding_disabled(featureName: Text, configKey: Text, configValue: Text) = Parse, "FEATURE_NOT_ENABLED", "56038",
        "{featureName} is turned off. Set {configKey} to {configValue}.";

    too_few_view_columns(viewName: Id, viewColumns: Ids, dataColumns: Ids)
        = Analysis, "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS", "21S01",
        "The view {viewName} names only {viewColumns}, but its query gives {dataColumns}.";

    too_many_view_columns(viewName: Id, viewColumns: Ids, dataColumns: Ids)
        = Analysis, "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS", "21S01",
        "The view {viewName} names {viewColumns}, but its query gives only {dataColumns}.";
}
