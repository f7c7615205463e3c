//! The error conditions of CSV and JSON. Those of XML are in its module.

favilla_common::conditions! {
    malformed_record(badRecord: Text, failFastMode: Text) = Spark, "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", "22023",
        "The mode is {failFastMode} and a record is malformed: {badRecord}. The mode PERMISSIVE gives NULLs instead.";

    array_for_struct(badRecord: Text, failFastMode: Text)
        = Runtime, "MALFORMED_RECORD_IN_PARSING.CANNOT_PARSE_JSON_ARRAYS_AS_STRUCTS", "22023",
        "The mode is {failFastMode}, and the schema is a struct but the text is an array: {badRecord}.";

    corrupt_column_type(columnName: Id, actualType: Type) = Analysis, "INVALID_CORRUPT_RECORD_TYPE", "42804",
        "The column for corrupt records, {columnName}, must be a string, not {actualType}.";

    single_variant_schema(schema: Type) = Analysis, "INVALID_SINGLE_VARIANT_COLUMN", "42613",
        "With singleVariantColumn, the schema is that variant column and maybe the one for corrupt records, not {schema}.";

    header_mismatch(header: Text, schema: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3241", "",
        "The header ({header}) does not match the schema ({schema}), and enforceSchema is false.";

    unreadable_csv(badRecord: Text) = Runtime, "MALFORMED_CSV_RECORD", "KD000",
        "A CSV record cannot be cut into fields: {badRecord}";

    not_one_character(paramName: Text, actualValue: Text) = Runtime, "OPTION_VALUE_EXCEEDS_ONE_CHARACTER", "22023",
        "The option {paramName} takes one character, not {actualValue}.";

    unknown_delimiter_escape(str: Text) = IllegalArgument, "INVALID_DELIMITER_VALUE.UNSUPPORTED_SPECIAL_CHARACTER", "42602",
        "The delimiter {str} has an unknown escape. A backslash may come before t, r, b, f, u0000, a quote or a backslash.";

    record_not_object(failFastMode: Text, invalidType: Type) = Spark, "INVALID_JSON_RECORD_TYPE", "22023",
        "The mode is {failFastMode}, and a JSON record is a {invalidType} instead of an object.";

    exploding_conflicts(option: Text) = Analysis, "EXPLODE_EMBEDDED_ARRAY_CONFLICTING_OPTION", "4274K",
        "The options explodeEmbeddedArray and {option} cannot be used together.";

    exploded_schema(schema: Type) = Analysis, "INVALID_EXPLODE_EMBEDDED_ARRAY_SCHEMA", "42613",
        "With explodeEmbeddedArray, the schema is a variant column and maybe the one for corrupt records, not {schema}.";
}
