//! The error conditions of CSV and JSON.

favilla_common::conditions! {
    malformed_record(badRecord: Text, failFastMode: Text) = Spark, "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", "22023",
        "The mode is {failFastMode} and a record is malformed: {badRecord}. The mode PERMISSIVE gives NULLs instead.";

    corrupt_column_type(columnName: Id, actualType: Type) = Analysis, "INVALID_CORRUPT_RECORD_TYPE", "42804",
        "The column for corrupt records, {columnName}, must be a string, not {actualType}.";

    header_mismatch(header: Text, schema: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3241", "",
        "The header ({header}) does not match the schema ({schema}), and enforceSchema is false.";

    unescaped_quote(badRecord: Text) = Spark, "MALFORMED_CSV_RECORD", "KD000",
        "A quoted value holds a quote that is not escaped: {badRecord}";
}
