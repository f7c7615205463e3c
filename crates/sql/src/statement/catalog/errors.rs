//! The error conditions of parsing statements about the catalog.

pub use crate::errors::*;

pub use crate::errors::not_in_spark;

favilla_common::conditions! {
    invalid_option(key: Text) = Analysis, "INVALID_SQL_SYNTAX.OPTION_IS_INVALID", "42000",
        "The option {key} needs a constant that is not an array, a map or a struct.", supported = "constant expressions";

    not_allowed(message: Text) = Parse, "_LEGACY_ERROR_TEMP_0035", "", "This is not allowed: {message}.";

    repeated_column_option(columnName: Text, optionName: Text) = Parse, "CREATE_TABLE_COLUMN_DESCRIPTOR_DUPLICATE", "42710",
        "The column {columnName} has {optionName} twice.";

    repeated_added_column_option(r#type: Text, columnName: Text, optionName: Text)
        = Parse, "ALTER_TABLE_COLUMN_DESCRIPTOR_DUPLICATE", "42710", "The column {columnName} has {optionName} twice.";

    reserved_table_property(property: Text, msg: Text) = Parse, "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY", "0A000",
        "The table property {property} is reserved: {msg}.";

    reserved_database_property(property: Text, msg: Text) = Parse, "UNSUPPORTED_FEATURE.SET_NAMESPACE_PROPERTY", "0A000",
        "The database property {property} is reserved: {msg}.";

    two_property_clauses() = Parse, "UNSUPPORTED_FEATURE.SET_PROPERTIES_AND_DBPROPERTIES", "0A000",
        "Give PROPERTIES or DBPROPERTIES, but not both.";

    database_collation() = Analysis, "UNSUPPORTED_FEATURE.SCHEMA_LEVEL_COLLATIONS", "0A000",
        "A database cannot have a default collation.";

    two_locations(pathOne: Text, pathTwo: Text) = Parse, "_LEGACY_ERROR_TEMP_0032", "",
        "LOCATION says {pathOne} and the option path says {pathTwo}. Give only one.";

    empty_partition_value(partKey: Id) = Parse, "INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE", "42000",
        "The partition column {partKey} needs a value.";

    default_in_partition() = Parse, "REF_DEFAULT_VALUE_IS_NOT_ALLOWED_IN_PARTITION", "42601",
        "A partition's value cannot be DEFAULT.";

    partition_transform(transform: Text) = UnsupportedOperation, "UNSUPPORTED_PARTITION_TRANSFORM", "0A000",
        "A table of files is partitioned by columns, not by {transform}.";

    nested_partition(cols: Name) = Analysis, "UNSUPPORTED_FEATURE.PARTITION_WITH_NESTED_COLUMN_IS_UNSUPPORTED", "0A000",
        "The nested field {cols} cannot partition a table.";

    clustered_and_partitioned() = Parse, "SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED", "42908",
        "A table cannot have both CLUSTER BY and PARTITIONED BY.";

    clustered_and_bucketed() = Parse, "SPECIFY_CLUSTER_BY_WITH_BUCKETING_IS_NOT_ALLOWED", "42908",
        "A table cannot have both CLUSTER BY and CLUSTERED BY.";

    temp_table_without_format() = Parse, "INVALID_SQL_SYNTAX.CREATE_TEMP_TABLE_USING_PROVIDER", "42000",
        "A temporary table needs USING and a format.";

    temp_view_binding() = Parse, "UNSUPPORTED_FEATURE.TEMPORARY_VIEW_WITH_SCHEMA_BINDING_MODE", "0A000",
        "A temporary view cannot have WITH SCHEMA.";

    expected_noscan(ctx: Text) = Parse, "INVALID_SQL_SYNTAX.ANALYZE_TABLE_UNEXPECTED_NOSCAN", "42000",
        "COMPUTE STATISTICS may be followed by NOSCAN, but not by {ctx}.";

    column_of_partition() = Analysis, "UNSUPPORTED_FEATURE.DESC_TABLE_COLUMN_PARTITION", "0A000",
        "DESCRIBE takes a column or a partition, but not both.";

    column_as_json() = Parse, "UNSUPPORTED_FEATURE.DESC_TABLE_COLUMN_JSON", "0A000", "One column cannot be described AS JSON.";

    json_needs_extended(tableName: Text) = Analysis, "DESCRIBE_JSON_NOT_EXTENDED", "0A000",
        "Write DESCRIBE EXTENDED {tableName} AS JSON.";

    schema_evolution() = Analysis, "UNSUPPORTED_INSERT_WITH_SCHEMA_EVOLUTION", "0A000",
        "A table of files cannot change its columns in an INSERT.";
}
