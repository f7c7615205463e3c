//! The error conditions of Delta tables, under the names that Delta Lake gives them.

favilla_common::conditions! {
    damaged_log(path: Text, problem: Text) = Runtime, "FAVILLA_DELTA_LOG_DAMAGED", "XX001",
        "The Delta log at {path} cannot be read: {problem}.";

    missing_version(path: Text, version: Text) = Runtime, "DELTA_VERSIONS_NOT_CONTIGUOUS", "KD00C",
        "The Delta log at {path} lacks the commit {version}, and has no checkpoint that stands in for it.";

    not_delta(tableName: Text) = Analysis, "DELTA_MISSING_DELTA_TABLE", "42P01",
        "{tableName} is not a Delta table.";

    path_not_found(path: Text) = Analysis, "DELTA_PATH_DOES_NOT_EXIST", "42K03",
        "There is no Delta table at {path}, and nothing else either.";

    partition_of_table(path: Text) = Analysis, "FAVILLA_DELTA_PARTITION_PATH", "0AKDC",
        "This folder is part of the Delta table at {path}. Name the table, and choose partitions with a filter or replaceWhere.";

    path_exists(path: Text) = Analysis, "DELTA_PATH_EXISTS", "42K04",
        "There is already a Delta table at {path}. Use the mode append or overwrite.";

    plain_folder(path: Text) = Analysis, "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "42601",
        "{path} holds files but no Delta table, and a new table there would not include them. Run CONVERT TO DELTA first, or choose an empty folder.";

    plain_write(path: Text) = Analysis, "FAVILLA_DELTA_PLAIN_WRITE", "22000",
        "{path} is a Delta table, which plain files would damage. Write with format(\"delta\"), or delete the folder first.";

    one_path() = Analysis, "FAVILLA_DELTA_ONE_PATH", "42KD5",
        "A Delta table is read from exactly one path. Choose partitions with a filter.";

    unreadable_features(unsupported: Text) = UnsupportedOperation, "DELTA_UNSUPPORTED_FEATURES_FOR_READ", "56038",
        "Favilla cannot read this Delta table, because it lacks the table features {unsupported}.";

    unwritable_features(unsupported: Text) = UnsupportedOperation, "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE", "56038",
        "Favilla cannot write to this Delta table, because it lacks the table features {unsupported}.";

    protocol_too_new(readerRequired: Text, writerRequired: Text) = UnsupportedOperation, "DELTA_INVALID_PROTOCOL_VERSION", "KD004",
        "The table needs reader version {readerRequired} and writer version {writerRequired}. Favilla has versions 3 and 7.";

    unknown_property(config: Text) = Analysis, "DELTA_UNKNOWN_CONFIGURATION", "F0000",
        "{config} is not a property of Delta tables.";

    invalid_property(key: Text, value: Str, expected: Text) = IllegalArgument, "FAVILLA_DELTA_INVALID_PROPERTY", "22023",
        "The table property {key} takes {expected}, not {value}.";

    constraint_as_property() = Analysis, "DELTA_ADD_CONSTRAINTS", "0A000",
        "A CHECK constraint is added with ALTER TABLE .. ADD CONSTRAINT.";

    mapping_change(oldMode: Str, newMode: Str) = UnsupportedOperation, "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", "0AKDC",
        "The column mapping of a table cannot go from {oldMode} to {newMode}.";

    append_only(table_name: Text, config: Text) = UnsupportedOperation, "DELTA_CANNOT_MODIFY_APPEND_ONLY", "42809",
        "Rows of {table_name} cannot be changed or removed while its property {config} is true.";

    version_not_found(userVersion: Text, earliest: Text, latest: Text) = Analysis, "DELTA_VERSION_NOT_FOUND", "22003",
        "The table has no version {userVersion}. It has those from {earliest} to {latest}.";

    time_too_early(userTimestamp: Text, commitTs: Text) = Analysis, "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "42816",
        "{userTimestamp} is before the table's oldest version, which is of {commitTs}.";

    time_too_late(providedTimestamp: Text, lastCommitTimestamp: Text) = Analysis, "DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "42816",
        "{providedTimestamp} is after the table's latest version, which is of {lastCommitTimestamp}.";

    invalid_time(expr: Text) = Analysis, "DELTA_TIMESTAMP_INVALID", "42816",
        "{expr} is not a timestamp.";

    version_and_time() = IllegalArgument, "DELTA_ONEOF_IN_TIMETRAVEL", "42601",
        "Give a table one version or one timestamp, not several.";

    no_change_start() = Analysis, "DELTA_NO_START_FOR_CDC_READ", "42601",
        "Reading changes needs the option startingVersion or startingTimestamp.";

    change_range(start: Text, end: Text) = IllegalArgument, "DELTA_INVALID_CDC_RANGE", "22003",
        "The changes cannot start at version {start} and end at version {end}.";

    changes_not_recorded(startVersion: Text, endVersion: Text, version: Text) = Analysis, "DELTA_MISSING_CHANGE_DATA", "KD002",
        "The changes from {startVersion} to {endVersion} are not known, because delta.enableChangeDataFeed was off at version {version}.";

    changes_of_other_schema(version: Text) = UnsupportedOperation, "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE", "0AKDC",
        "The changes of version {version} have columns that were later renamed, dropped or retyped. Read the versions on each side of that separately.";

    reserved_column(columnList: Text) = Analysis, "DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS", "42711",
        "A table with a change data feed cannot have a column named {columnList}.";

    duplicate_column(duplicateCols: Text) = Analysis, "DELTA_DUPLICATE_COLUMNS_FOUND", "42711",
        "There is more than one column named {duplicateCols}. Delta ignores the case of names.";

    invalid_column_name(invalidColumnNames: Text) = Analysis, "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", "42K05",
        "The name {invalidColumnNames} has a blank or one of ,;{{}}()= in it. Rename the column, or set delta.columnMapping.mode to name.";

    unsupported_type(dataType: Type, column: Id) = Analysis, "DELTA_UNSUPPORTED_DATA_TYPES", "0AKDC",
        "A Delta table cannot hold {dataType}, which is in the column {column}.";

    no_columns() = Analysis, "DELTA_EMPTY_DATA", "428GU",
        "A Delta table needs a column that is not void.";

    only_partition_columns() = Analysis, "DELTA_CANNOT_USE_ALL_COLUMNS_FOR_PARTITION", "428FT",
        "A table cannot be partitioned by all of its columns.";

    unknown_partition_column(columnName: Id) = Analysis, "DELTA_PARTITION_COLUMN_NOT_FOUND", "42703",
        "The partition column {columnName} is not among the columns.";

    invalid_partition_type(name: Id, dataType: Type) = Analysis, "DELTA_INVALID_PARTITION_COLUMN_TYPE", "42996",
        "{name} is of type {dataType}, which cannot partition a table.";

    types_differ(currentField: Text, current: Type, update: Type) = Analysis, "DELTA_FAILED_TO_MERGE_FIELDS", "22005",
        "The column {currentField} is {current} in the table, but {update} in the data. Cast it, or overwrite the table with overwriteSchema.";

    null_violation(columnName: Text) = Runtime, "DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "23502",
        "A row has NULL in {columnName}, which is declared NOT NULL.";

    check_violation(constraintName: Text, expression: Text, values: Text) = Runtime, "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001",
        "A row fails the CHECK constraint {constraintName} ({expression}). It has {values}.";

    replace_violation(replaceWhere: Text, values: Text) = Analysis, "DELTA_REPLACE_WHERE_MISMATCH", "44000",
        "A row that is written lies outside of replaceWhere ({replaceWhere}). It has {values}.";

    concurrent_append(version: Text) = Spark, "DELTA_CONCURRENT_APPEND", "2D521",
        "Another writer's commit {version} added files that this operation should have read. Nothing was changed; run it again.";

    concurrent_delete_read(version: Text) = Spark, "DELTA_CONCURRENT_DELETE_READ", "2D521",
        "Another writer's commit {version} removed files that this operation read. Nothing was changed; run it again.";

    concurrent_delete_delete(version: Text) = Spark, "DELTA_CONCURRENT_DELETE_DELETE", "2D521",
        "Another writer's commit {version} removed files that this operation removes too. Nothing was changed; run it again.";

    concurrent_transaction(version: Text) = Spark, "DELTA_CONCURRENT_TRANSACTION", "2D521",
        "Another writer's commit {version} has the same txnAppId. Nothing was changed.";

    metadata_changed(version: Text) = Spark, "DELTA_METADATA_CHANGED", "2D521",
        "Another writer changed the table's columns or properties at version {version}. Nothing was changed; run this again.";

    protocol_changed(version: Text) = Spark, "DELTA_PROTOCOL_CHANGED", "2D521",
        "Another writer created the table or changed its protocol at version {version}. Nothing was changed; run this again.";

    retention_too_short(configuredRetentionHours: Text, setting: Text) = IllegalArgument, "DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", "22003",
        "The table keeps removed files for {configuredRetentionHours} hours. A shorter retention can delete files that running jobs read or write; if none runs, set {setting} to false.";
}

/// Whether another writer has kept a commit from being made.
pub fn is_conflict(error: &favilla_common::Error) -> bool {
    error.sqlstate == "2D521"
}
