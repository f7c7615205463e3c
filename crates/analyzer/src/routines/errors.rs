//! The error conditions of SQL functions.

favilla_common::conditions! {
    not_scalar(functionName: Name) = Analysis, "NOT_A_SCALAR_FUNCTION", "42887",
        "{functionName} returns a table, so it belongs in FROM.";

    misplaced_call(functionName: Name, nodeName: Text) = Analysis, "UNSUPPORTED_SQL_UDF_USAGE", "0A000",
        "The SQL function {functionName} cannot be called in {nodeName}. Call it in a select list first.";

    call_in_lambda(funcName: Text) = Analysis, "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_SQL_UDF", "0A000",
        "A lambda cannot pass its parameter to the SQL function {funcName}.";

    repeated_parameters(routineName: Text, names: Ids) = Analysis, "DUPLICATE_ROUTINE_PARAMETER_NAMES", "42734",
        "{routineName} has more than one parameter named {names}.";

    repeated_columns(routineName: Text, columns: Ids) = Analysis, "DUPLICATE_ROUTINE_RETURNS_COLUMNS", "42711",
        "{routineName} returns more than one column named {columns}.";

    subquery_in_default(functionName: Id, parameterName: Id)
        = Analysis, "USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_EXPRESSION", "42601",
        "In {functionName}, the default of {parameterName} cannot hold a subquery.";

    required_after_default(functionName: Id, parameterName: Id, nextParameterName: Id)
        = Analysis, "USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_PARAMETER_POSITION", "42601",
        "In {functionName}, {nextParameterName} needs a default because {parameterName} before it has one.";

    complex_body(queryText: Text) = Analysis, "USER_DEFINED_FUNCTIONS.CANNOT_CONTAIN_COMPLEX_FUNCTIONS", "42601",
        "A scalar function has aggregates, windows and generators only in subqueries, unlike {queryText}.";

    column_count(outputSize: Text, returnParamSize: Text, name: Text)
        = Analysis, "USER_DEFINED_FUNCTIONS.RETURN_COLUMN_COUNT_MISMATCH", "42601",
        "{name} declares {returnParamSize} column(s), but its query gives {outputSize}.";

    unnamed_columns(functionName: Id) = Analysis, "USER_DEFINED_FUNCTIONS.SQL_TABLE_UDF_MISSING_COLUMN_NAMES", "42601",
        "Give each column of {functionName} an alias, or list the columns after RETURNS TABLE.";

}
