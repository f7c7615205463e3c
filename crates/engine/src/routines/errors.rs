//! The error conditions of variables, SQL functions, `EXECUTE IMMEDIATE` and running scripts.

pub use favilla_common::errors::{misplaced_default, mixed_parameters, too_long};

pub use crate::errors::temporary_reference;

favilla_common::conditions! {
    variable_exists(variableName: Name) = Analysis, "VARIABLE_ALREADY_EXISTS", "42723",
        "The variable {variableName} is already declared.";

    variable_not_found(variableName: Name) = Analysis, "VARIABLE_NOT_FOUND", "42883",
        "There is no variable {variableName} to drop.";

    unresolved_variable(variableName: Name, searchPath: Text) = Analysis, "UNRESOLVED_VARIABLE", "42883",
        "{variableName} names no variable in {searchPath}.";

    declared_twice(variableName: Name) = Analysis, "DUPLICATE_VARIABLE_NAME_INSIDE_DECLARE", "42734",
        "DECLARE lists {variableName} twice.";

    subquery_in_default(statement: Text, colName: Name, defaultValue: Text)
        = Analysis, "INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION", "42623",
        "In {statement}, the default of {colName} cannot hold a subquery, as {defaultValue} does.";

    qualified_local(varName: Name) = Analysis, "INVALID_VARIABLE_DECLARATION.QUALIFIED_LOCAL_VARIABLE", "42K0M",
        "The local variable {varName} cannot be declared with a qualifier.";

    replaced_local(varName: Name) = Analysis, "INVALID_VARIABLE_DECLARATION.REPLACE_LOCAL_VARIABLE", "42K0M",
        "The local variable {varName} cannot be declared with OR REPLACE.";

    assigned_twice(nameList: Ids) = Analysis, "DUPLICATE_ASSIGNMENTS", "42701", "{nameList} is assigned more than once.";

    assignment_count(numTarget: Text, numExpr: Text) = Analysis, "ASSIGNMENT_ARITY_MISMATCH", "42802",
        "{numExpr} value(s) cannot be assigned to {numTarget} variable(s).";

    too_many_rows() = Spark, "ROW_SUBQUERY_TOO_MANY_ROWS", "21000", "A query that is assigned to variables gave more than one row.";

    variable_as_setting(variableName: Name) = Analysis, "UNSUPPORTED_FEATURE.SET_VARIABLE_USING_SET", "0A000",
        "{variableName} is a variable, not a setting. Write SET VAR.";

    function_exists(newRoutineType: Text, routineName: Name, existingRoutineType: Text)
        = Analysis, "ROUTINE_ALREADY_EXISTS", "42723",
        "The {newRoutineType} {routineName} cannot be created, because a {existingRoutineType} has that name. Use OR REPLACE.";

    function_not_found(routineName: Name) = Analysis, "ROUTINE_NOT_FOUND", "42883", "There is no function {routineName}.";

    builtin_function(statement: Text, objectType: Text, objectName: Id) = Analysis, "FORBIDDEN_OPERATION", "42809",
        "{statement} {objectType} cannot apply to {objectName} among the built-in functions.";

    temporary_function(operation: Text, functionName: Id, alternative: Text)
        = Analysis, "EXPECT_PERSISTENT_FUNCTION_NOT_TEMP", "42809",
        "{operation} does not apply to the temporary function {functionName}.{alternative}";

    not_refreshable(functionName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1257", "",
        "{functionName} is built in or temporary, so there is nothing to refresh.";

    cyclic_function(path: Text) = Analysis, "CYCLIC_FUNCTION_REFERENCE", "42887", "A function calls itself: {path}.";

    undeclared_data_access() = Analysis, "INVALID_SQL_FUNCTION_DATA_ACCESS", "42K0E",
        "The function reads a table or a view, so it is READS SQL DATA, not CONTAINS SQL.";

    text_not_string(exprType: Type) = Analysis, "INVALID_EXPR_TYPE_FOR_QUERY_EXECUTE_IMMEDIATE", "42K09",
        "EXECUTE IMMEDIATE takes a string, not {exprType}.";

    null_text(varName: Text) = Analysis, "NULL_QUERY_STRING_EXECUTE_IMMEDIATE", "22004",
        "EXECUTE IMMEDIATE has nothing to run, because {varName} is NULL.";

    varying_argument(invalidExprSql: Quoted) = Analysis, "UNSUPPORTED_EXPR_FOR_PARAMETER", "42K0E",
        "{invalidExprSql} is not constant, so it cannot be a parameter.";

    invalid_argument(name: Text) = Analysis, "INVALID_SQL_ARG", "42K08",
        "The argument {name} is neither a literal nor an array, a map or a struct of literals.";

    unnamed_arguments(exprs: Text) = Analysis, "ALL_PARAMETERS_MUST_BE_NAMED", "07001",
        "The statement has named markers, so give {exprs} an alias.";

    repeated_arguments(aliases: Ids) = Analysis, "EXEC_IMMEDIATE_DUPLICATE_ARGUMENT_ALIASES", "42701",
        "More than one argument has the alias {aliases}.";

    into_without_query(sqlString: Text) = Analysis, "INVALID_STATEMENT_FOR_EXECUTE_INTO", "07501",
        "INTO needs a query, which {sqlString} is not.";

    dynamic_script(sqlString: Text) = Analysis, "SQL_SCRIPT_IN_EXECUTE_IMMEDIATE", "07501",
        "EXECUTE IMMEDIATE cannot run the script {sqlString}.";

    not_boolean(invalidStatement: Text) = Spark, "INVALID_BOOLEAN_STATEMENT", "22546",
        "The condition {invalidStatement} is not a boolean.";

    cursor_exists(cursorName: Name) = Analysis, "CURSOR_ALREADY_EXISTS", "42723",
        "The block already declares the cursor {cursorName}.";

    cursor_not_found(cursorName: Name) = Analysis, "CURSOR_NOT_FOUND", "42883", "There is no cursor {cursorName} here.";

    cursor_open(cursorName: Name) = Analysis, "CURSOR_ALREADY_OPEN", "24502", "The cursor {cursorName} is already open.";

    cursor_closed(cursorName: Name) = Analysis, "CURSOR_NOT_OPEN", "24501", "The cursor {cursorName} is not open.";

    cursor_exhausted(cursorName: Name) = Analysis, "CURSOR_NO_MORE_ROWS", "02000", "The cursor {cursorName} has no more rows.";
}
