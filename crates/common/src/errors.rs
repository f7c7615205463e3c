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

    table_not_found(relationName: Name) = Analysis, "TABLE_OR_VIEW_NOT_FOUND", "42P01",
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

    negative_scale(scale: Text) = Analysis, "NEGATIVE_SCALE_DISALLOWED", "0A000",
        "A decimal's scale cannot be negative, but it is {scale}.";
}
