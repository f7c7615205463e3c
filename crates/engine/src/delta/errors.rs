//! The error conditions of commands on Delta tables.

pub use favilla_delta::errors::*;

favilla_common::conditions! {
    no_time_travel(relationId: Name) = Analysis, "UNSUPPORTED_FEATURE.TIME_TRAVEL", "0A000",
        "{relationId} is not a Delta table, so it has no earlier versions and no change data.";

    schema_in_read() = Analysis, "DELTA_UNSUPPORTED_SCHEMA_DURING_READ", "0AKDC",
        "A Delta table brings its own schema, so the reader takes none.";

    schema_changed(path: Text) = Analysis, "DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS", "KD007",
        "Columns of the Delta table at {path} have changed since this DataFrame was made. Read the table again.";

    schema_mismatch(tableSchema: Text, dataSchema: Text) = Analysis, "DELTA_METADATA_MISMATCH", "42KDG",
        "A schema mismatch stops this write: the table has {tableSchema}, and the data has {dataSchema}. The option mergeSchema adds columns, and overwriteSchema replaces them in an overwrite.";

    partitioning_mismatch(current: Ids, given: Ids) = Analysis, "DELTA_METADATA_MISMATCH", "42KDG",
        "The table is partitioned by [{current}], not by [{given}]. An overwrite with the option overwriteSchema changes that.";

    option_clash(first: Text, second: Text) = IllegalArgument, "DELTA_INCOMPATIBLE_DATAFRAME_OPTIONS", "42613",
        "A write cannot have both {first} and {second}.";

    half_of_transaction() = IllegalArgument, "DELTA_INVALID_IDEMPOTENT_WRITES_OPTIONS", "42616",
        "txnAppId and txnVersion come together, and txnVersion is a whole number from 0 on.";

    no_buckets() = Analysis, "DELTA_OPERATION_NOT_ALLOWED", "0AKDC",
        "A Delta table has no buckets. OPTIMIZE .. ZORDER BY keeps similar rows together.";

    not_for_delta(operation: Text, tableName: Name) = Analysis, "DELTA_OPERATION_NOT_ALLOWED_DETAIL", "0AKDC",
        "{operation} does not apply to the Delta table {tableName}.";

    nothing_to_replace(tableName: Name) = Analysis, "DELTA_CANNOT_REPLACE_MISSING_TABLE", "42P01",
        "There is no table {tableName} to replace. CREATE OR REPLACE TABLE would create it.";

    no_log_to_register(path: Text) = Analysis, "DELTA_CREATE_EXTERNAL_TABLE_WITHOUT_TXN_LOG", "42K03",
        "There is no Delta table at {path} to take the columns from. List them in the statement.";

    location_has_table(path: Text) = Analysis, "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "42601",
        "There is already a Delta table at {path}. Create the table without a query, or replace it.";

    other_columns(path: Text) = Analysis, "DELTA_CREATE_TABLE_SCHEME_MISMATCH", "42KD7",
        "The Delta table at {path} has other columns than the statement lists.";

    other_partitioning(path: Text) = Analysis, "DELTA_CREATE_TABLE_WITH_DIFFERENT_PARTITIONING", "42KD7",
        "The Delta table at {path} is not partitioned as the statement says.";

    other_properties(path: Text) = Analysis, "DELTA_CREATE_TABLE_WITH_DIFFERENT_PROPERTY", "42KD7",
        "The Delta table at {path} has other properties than the statement gives.";

    format_mismatch(tableName: Name, format: Text) = Analysis, "DELTA_TABLE_FORMAT_MISMATCH", "42809",
        "{tableName} is a Delta table, so it cannot be written as {format}. Drop it first.";

    not_in_partitioning(columnName: Id) = Analysis, "DELTA_NON_PARTITION_COLUMN_SPECIFIED", "42P10",
        "{columnName} is not a partition column of the table.";

    several_matches() = UnsupportedOperation, "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE", "21506",
        "MERGE found multiple source rows for one row of the target, and cannot choose between them. Remove the duplicates from the source first.";

    unresolved_in_merge(sqlExpr: Name, clause: Text, cols: Ids) = Analysis, "DELTA_MERGE_UNRESOLVED_EXPRESSION", "42601",
        "The {clause} clause needs the column {sqlExpr}, which is not among {cols}.";

    assigned_twice(columnList: Name) = Analysis, "DELTA_CONFLICT_SET_COLUMN", "42701",
        "{columnList} is assigned more than once, as a whole or in parts.";

    assigned_across_rows() = Analysis, "DELTA_AGGREGATION_NOT_SUPPORTED", "42903",
        "An assigned value cannot use an aggregate, a window or a generator. Compute it in a subquery or in the source.";

    rows_went_missing(tableName: Name) = Runtime, "FAVILLA_DELTA_ROWS_MISSING", "XX001",
        "Rewriting files of {tableName} gave fewer rows than they hold, so nothing was changed. A file was skipped as missing or corrupt, or a condition changed its result meanwhile.";

    not_a_struct(columnName: Name) = Analysis, "DELTA_UNSUPPORTED_FIELD_UPDATE_NON_STRUCT", "0AKDC",
        "{columnName} is not a struct, so it has no fields to name.";

    random_condition(operation: Text) = Analysis, "DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED", "0AKDC",
        "A condition of {operation} must give the same result each time.";

    unknown_field(columnName: Name, columnList: Ids) = Analysis, "DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", "42703",
        "The table has no column {columnName}. There are {columnList}.";

    added_not_null() = Analysis, "DELTA_OPERATION_NOT_ALLOWED", "0AKDC",
        "An added column cannot be NOT NULL, because the rows so far have no value for it.";

    type_change(fieldPath: Name, oldField: Type, newField: Type) = Analysis, "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", "0AKDC",
        "{fieldPath} cannot change from {oldField} to {newField} in place. Overwrite the table with the option overwriteSchema.";

    rename_needs_mapping() = Analysis, "DELTA_UNSUPPORTED_RENAME_COLUMN", "0AKDC",
        "Renaming a column needs the table property delta.columnMapping.mode = 'name'.";

    drop_needs_mapping() = Analysis, "DELTA_UNSUPPORTED_DROP_COLUMN", "0AKDC",
        "Dropping a column needs the table property delta.columnMapping.mode = 'name'.";

    drop_partition_column(columnName: Name) = Analysis, "DELTA_UNSUPPORTED_DROP_PARTITION_COLUMN", "0AKDC",
        "{columnName} partitions the table, so it cannot be dropped.";

    used_by_constraint(constraints: Text) = Analysis, "DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", "42K09",
        "The CHECK constraint {constraints} needs this column. Drop the constraint first.";

    used_by_generated(generatedColumns: Id) = Analysis, "DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE", "42K09",
        "The generated column {generatedColumns} is computed from this column.";

    constraint_exists(constraintName: Text, oldConstraint: Text) = Analysis, "DELTA_CONSTRAINT_ALREADY_EXISTS", "42710",
        "The table already has a constraint {constraintName}, which is {oldConstraint}.";

    no_constraint(constraintName: Text, tableName: Name) = Analysis, "DELTA_CONSTRAINT_DOES_NOT_EXIST", "42704",
        "{tableName} has no constraint {constraintName}.";

    constraint_broken(numRows: Text, tableName: Name, checkConstraint: Text) = Analysis, "DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", "23512",
        "{numRows} rows of {tableName} fail the new CHECK constraint ({checkConstraint}).";

    constraint_not_boolean(expr: Text) = Analysis, "DELTA_NON_BOOLEAN_CHECK_CONSTRAINT", "42621",
        "The CHECK constraint ({expr}) is not a condition.";

    not_of_one_row(expr: Text) = Analysis, "DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", "42621",
        "{expr} must depend on nothing but the values of one row.";

    generated_type(columnName: Id, exprType: Type, columnType: Type) = Analysis, "DELTA_GENERATED_COLUMNS_EXPR_TYPE_MISMATCH", "42K09",
        "The generated column {columnName} is {columnType}, but its expression gives {exprType}.";

    not_by_partitions(columns: Ids) = Analysis, "DELTA_NON_PARTITION_COLUMN_REFERENCE", "42P10",
        "This condition may name only the partition columns, which are [{columns}].";

    z_order_of_partition(colName: Name) = IllegalArgument, "DELTA_ZORDERING_ON_PARTITION_COLUMN", "42P10",
        "{colName} partitions the table, so it cannot also order it.";

    negative_retention() = IllegalArgument, "DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE", "22003",
        "The retention of VACUUM cannot be negative.";

    restore_lacks_file(file: Text) = IllegalArgument, "FAVILLA_DELTA_RESTORE_LACKS_FILE", "42K03",
        "That version cannot be restored, because its file {file} has been deleted, perhaps by VACUUM.";

    convert_not_parquet(tableId: Name) = Analysis, "DELTA_CONVERT_NON_PARQUET_TABLE", "0AKDC",
        "CONVERT TO DELTA takes Parquet files, which {tableId} is not made of.";

    convert_partitions(expected: Ids, found: Ids) = Analysis, "DELTA_UNEXPECTED_NUM_PARTITION_COLUMNS_FROM_FILE_NAME", "KD009",
        "The folders are partitioned by [{found}], but PARTITIONED BY lists [{expected}].";
}
