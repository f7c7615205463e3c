//! The settings that change how values are cast, combined and shown.

favilla_common::settings! {
    /// Whether a decimal result that needs more than 38 digits gives up fractional digits to keep whole ones.
    ALLOW_PRECISION_LOSS: bool = "true", key = "spark.sql.decimalOperations.allowPrecisionLoss";

    /// Whether an integer literal beside a decimal counts only the digits that it has.
    LITERAL_MINIMUM_PRECISION: bool = "true", key = "spark.sql.legacy.literal.pickMinimumPrecision";

    /// Whether the common type of two wide decimals gives up whole digits to keep fractional ones.
    RETAIN_FRACTION_DIGITS: bool = "false", key = "spark.sql.legacy.decimal.retainFractionDigitsOnTruncate";

    /// Whether a date or a timestamp is compared with a string as text, outside ANSI mode.
    DATETIME_COMPARED_AS_STRING: bool = "false", key = "spark.sql.legacy.typeCoercion.datetimeToString.enabled";

    /// Whether maps and structs are cast to strings in square brackets, without their NULLs.
    LEGACY_COMPLEX_TO_STRING: bool = "false", key = "spark.sql.legacy.castComplexTypesToString.enabled", DefaultOnly;

    /// Whether a decimal's scale can be negative.
    NEGATIVE_SCALE: bool = "false", key = "spark.sql.legacy.allowNegativeScaleOfDecimal", DefaultOnly;

    /// Whether `NULL IN ()` is NULL instead of false.
    LEGACY_NULL_IN_EMPTY_LIST: Option<bool> = "", key = "spark.sql.legacy.nullInEmptyListBehavior";

    /// How `show` prints binary values. The default is `HEX_DISCRETE`.
    BINARY_OUTPUT_STYLE: Option<BinaryStyle> = "", key = "spark.sql.binaryOutputStyle";
}

favilla_common::setting_choices!(BinaryStyle {
    Utf8 = "UTF-8",
    Basic = "BASIC",
    Base64 = "BASE64",
    Hex = "HEX",
    HexDiscrete = "HEX_DISCRETE",
});
