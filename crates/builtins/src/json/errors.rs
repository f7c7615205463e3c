//! The error conditions of the JSON and CSV functions.

favilla_common::conditions! {
    schema_not_text(inputSchema: Quoted) = Analysis, "INVALID_SCHEMA.NON_STRING_LITERAL", "42K07",
        "The schema must be a constant string, not {inputSchema}.";

    schema_not_struct(inputSchema: Quoted, dataType: Type) = Analysis, "INVALID_SCHEMA.NON_STRUCT_TYPE", "42K07",
        "The schema {inputSchema} must be a struct, not {dataType}.";

    schema_syntax(error: Str, hint: Text) = Analysis, "PARSE_SYNTAX_ERROR", "42601",
        "Syntax error in the schema {error}{hint}.";

    options_not_map() = Analysis, "INVALID_OPTIONS.NON_MAP_FUNCTION", "42K06",
        "The options must be a constant map, such as map('sep', ';').";

    options_not_strings(mapType: Type) = Analysis, "INVALID_OPTIONS.NON_STRING_TYPE", "42K06",
        "The options must be strings, not {mapType}.";

    invalid_json_schema(sqlExpr: Quoted, schema: Type) = Analysis, "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA", "42K09",
        "{sqlExpr} works on a struct, an array or a map, not on {schema}.";

    invalid_json_map_key(sqlExpr: Quoted, schema: Type) = Analysis, "DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE", "42K09",
        "In {sqlExpr}, every map in {schema} must have string keys.";

    not_csv_type(typeName: Type) = UnsupportedOperation, "UNSUPPORTED_DATATYPE", "0A000",
        "CSV cannot hold the type {typeName}.";

    not_writable(sqlExpr: Quoted, functionName: Id, dataType: Type)
        = Analysis, "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE", "42K09",
        "In {sqlExpr}, {functionName} cannot write the type {dataType}.";

    mode_cannot_drop(funcName: Id, mode: Text) = Analysis, "PARSE_MODE_UNSUPPORTED", "42601",
        "{funcName} gives one value for each row, so its mode cannot be {mode}.";
}
