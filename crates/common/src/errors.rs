//! The error conditions that several crates raise.

crate::conditions! {
    /// A fault of ours, never of the input.
    internal(message: Text) = Spark, "INTERNAL_ERROR", "XX000",
        "{message}. This is a bug in Favilla; please report it.";

    /// Something that Spark does and Favilla does not.
    unsupported(feature: Text) = UnsupportedOperation, "FAVILLA_UNSUPPORTED", "0A000",
        "Favilla does not support {feature}.";

    limit_exceeded(what: Text, limit: Text) = Spark, "FAVILLA_LIMIT_EXCEEDED", "54000",
        "The {what} is over Favilla's limit of {limit}.";

    cancelled() = Sql, "OPERATION_CANCELED", "HY008",
        "The operation was cancelled.";

    invalid_setting(confName: Quoted, confValue: Str, confType: Text)
        = IllegalArgument, "INVALID_CONF_VALUE.TYPE_MISMATCH", "22022",
        "{confName} takes a value of type {confType}, not {confValue}.";

    invalid_option(option: Text, value: Str, expected: Text) = IllegalArgument, "FAVILLA_INVALID_OPTION", "22023",
        "The option {option} takes {expected}, not {value}.";

    static_setting(key: Quoted) = Analysis, "CANNOT_MODIFY_STATIC_CONFIG", "46110",
        "{key} is fixed once the application has started. Set it on the builder or with --conf.";

    table_not_in_path(relationName: Name, searchPath: Text) = Analysis, "TABLE_OR_VIEW_NOT_FOUND", "42P01",
        "There is no table or view named {relationName}.";

    column_already_exists(columnName: Id) = Analysis, "COLUMN_ALREADY_EXISTS", "42711",
        "There is more than one column named {columnName}. Rename or drop one.";

    invalid_json_type(invalidType: Text) = IllegalArgument, "INVALID_JSON_DATA_TYPE", "2203G",
        "{invalidType} does not describe a data type.";

    precision_too_large(precision: Text, maxPrecision: Text)
        = Arithmetic, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "22003",
        "A decimal holds at most {maxPrecision} digits, not {precision}.";

    scale_above_precision(scale: Text, precision: Text) = Analysis, "_LEGACY_ERROR_TEMP_1228", "",
        "A decimal's scale ({scale}) cannot be above its precision ({precision}).";

    negative_scale(scale: Text, sqlConf: Quoted) = Analysis, "NEGATIVE_SCALE_DISALLOWED", "0A000",
        "A decimal's scale cannot be negative, but it is {scale}.";

    invalid_typed_literal(valueType: Quoted, value: Str) = Parse, "INVALID_TYPED_LITERAL", "42604",
        "{value} is not a valid {valueType} literal.";

    datetime_overflow(operation: Text) = Arithmetic, "DATETIME_OVERFLOW", "22008",
        "The result is out of range when trying to {operation}.";

    interval_overflow() = Arithmetic, "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION", "22015",
        "The result does not fit in an interval.";

    qualified_temp_view(objectType: Text, objectName: Id, qualifier: Name) = Parse, "INVALID_TEMP_OBJ_QUALIFIER", "42602",
        "The temporary {objectType} {objectName} belongs to the session, so it cannot be in {qualifier}.";

    recursive_view(viewIdent: Name, newPath: Text) = Analysis, "RECURSIVE_VIEW", "42K0H",
        "The view {viewIdent} is defined in terms of itself: {newPath}.";

    within_group_key_count(funcName: Id, expectedNum: Text, actualNum: Text)
        = Analysis, "INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS", "42K0K",
        "{funcName} takes {expectedNum} WITHIN GROUP keys here, not {actualNum}.";

    char_or_varchar() = Analysis, "UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING", "0A000",
        "Only a table's columns can be CHAR or VARCHAR. Use STRING.";

    dimensions_differ(functionName: Id, leftDim: Text, rightDim: Text) = Runtime, "VECTOR_DIMENSION_MISMATCH", "22000",
        "{functionName} needs vectors of one length, but one has {leftDim} elements and another {rightDim}.";

    mixed_parameters() = Analysis, "INVALID_QUERY_MIXED_QUERY_PARAMETERS", "42613",
        "A statement may have named or positional parameters, but not both.";

    misplaced_default() = Analysis, "DEFAULT_PLACEMENT_INVALID", "42608",
        "DEFAULT stands for a whole value, and cannot be part of an expression.";

    too_long(limit: Text) = Runtime, "EXCEED_LIMIT_LENGTH", "54006",
        "A string is longer than the {limit} characters that its type allows.";

    index_of_zero() = Runtime, "INVALID_INDEX_OF_ZERO", "22003",
        "Positions start at 1, or at -1 from the end; 0 is none.";

    too_many_subquery_rows() = Spark, "SCALAR_SUBQUERY_TOO_MANY_ROWS", "21000",
        "A subquery that is used as a value gave more than one row.";
}

pub fn table_not_found(name: impl crate::error::parameter::Name) -> crate::Error {
    table_not_in_path(name, "[`system`.`builtin`, `system`.`session`, `spark_catalog`.`default`]")
}
