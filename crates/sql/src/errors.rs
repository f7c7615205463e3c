//! The error conditions of parsing.

use favilla_common::error::parameter::DOC_ROOT;
pub use favilla_common::errors::{interval_overflow, invalid_typed_literal, mixed_parameters, qualified_temp_view};

favilla_common::conditions! {
    syntax(error: Text, hint: Text) = Parse, "PARSE_SYNTAX_ERROR", "42601", "Syntax error at {error}{hint}.";

    empty_statement() = Parse, "PARSE_EMPTY_STATEMENT", "42617", "The SQL text is empty.";

    unclosed_comment() = Parse, "UNCLOSED_BRACKETED_COMMENT", "42601", "A comment that starts with /* has no closing */.";

    invalid_identifier(ident: Text) = Parse, "INVALID_IDENTIFIER", "42602",
        "The name {ident} needs backticks, because it has more than ASCII letters, digits and underscores.";

    invalid_column_name(name: Text) = Analysis, "INVALID_ATTRIBUTE_NAME_SYNTAX", "42601",
        "The column name {name} has an empty part, or backticks that do not enclose a whole part.";

    too_many_name_parts(identifier: Name, limit: Text) = Parse, "IDENTIFIER_TOO_MANY_NAME_PARTS", "42601",
        "The name {identifier} may have no more than {limit} part(s) here.";

    null_identifier(expr: Text, name: Text) = Analysis, "NOT_A_CONSTANT_STRING.NULL", "42601",
        "{name} needs a string, but {expr} is NULL.";

    non_string_identifier(expr: Text, name: Text, dataType: Text) = Analysis, "NOT_A_CONSTANT_STRING.WRONG_TYPE", "42601",
        "{name} needs a string, but {expr} has the type {dataType}.";

    varying_identifier(expr: Text, name: Text) = Analysis, "NOT_A_CONSTANT_STRING.NOT_CONSTANT", "42601",
        "{name} needs a constant, which {expr} is not.";

    bang_for_not(clause: Text) = Parse, "SYNTAX_DISCONTINUED.BANG_EQUALS_NOT", "42601", "Write NOT here instead of {clause}.";

    trailing_comma() = Analysis, "TRAILING_COMMA_IN_SELECT", "42601", "The select list ends with a comma. Remove it.";

    unbound_parameter(name: Text) = Analysis, "UNBOUND_SQL_PARAMETER", "42P02",
        "The parameter {name} has no value. Pass one in `args`.";

    number_out_of_range(rawStrippedQualifier: Text, minValue: Text, maxValue: Text, typeName: Text)
        = Parse, "INVALID_NUMERIC_LITERAL_RANGE", "22003",
        "{rawStrippedQualifier} is not a {typeName}, which runs from {minValue} to {maxValue}.";

    unsupported_typed_literal(unsupportedType: Quoted, supportedTypes: Text) = Parse, "UNSUPPORTED_TYPED_LITERAL", "0A000",
        "There is no {unsupportedType} literal. The kinds of typed literal are {supportedTypes}.";

    invalid_interval(problem: Text) = Parse, "_LEGACY_ERROR_TEMP_0029", "", "An interval literal {problem}.";

    invalid_interval_range(input: Text, from: Text, to: Text)
        = Parse, "INVALID_INTERVAL_FORMAT.UNSUPPORTED_FROM_TO_EXPRESSION", "22006",
        "The interval '{input}' cannot run from {from} to {to}.";

    invalid_datetime_unit(functionName: Id, parameter: Id, invalidValue: Text)
        = Parse, "INVALID_PARAMETER_VALUE.DATETIME_UNIT", "22023",
        "The {parameter} of {functionName} is an unquoted word from YEAR to MICROSECOND, not {invalidValue}.";

    invalid_escape(invalidEscape: Str) = Parse, "INVALID_ESC", "42604",
        "ESCAPE takes exactly one character, not {invalidEscape}.";

    empty_in_list() = Parse, "INVALID_SQL_SYNTAX.EMPTY_IN_PREDICATE", "42000", "IN needs at least one value.";

    empty_pattern_list() = Parse, "INVALID_SQL_SYNTAX.EMPTY_QUANTIFIED_PATTERN", "42000",
        "LIKE ANY and LIKE ALL need at least one pattern.";

    unknown_type(typeName: Quoted) = Parse, "UNSUPPORTED_DATATYPE", "0A000", "There is no data type {typeName}.";

    missing_length(r#type: Quoted) = Parse, "DATATYPE_MISSING_SIZE", "42K01", "The type {type} needs a length in parentheses.";

    incomplete_array(elementType: Text) = Parse, "INCOMPLETE_TYPE_DEFINITION.ARRAY", "42K01",
        "ARRAY needs an element type, as in ARRAY{elementType}.";

    incomplete_map() = Parse, "INCOMPLETE_TYPE_DEFINITION.MAP", "42K01",
        "MAP needs key and value types, as in MAP<STRING, INT>.";

    incomplete_struct() = Parse, "INCOMPLETE_TYPE_DEFINITION.STRUCT", "42K01", "STRUCT needs fields, as in STRUCT<a: INT>.";

    time_precision(precision: Text) = Spark, "UNSUPPORTED_TIME_PRECISION", "0A001",
        "A time has from 0 to 9 fractional digits, not {precision}.";

    duplicate_ctes(duplicateNames: Ids) = Parse, "DUPLICATED_CTE_NAMES", "42602",
        "WITH defines {duplicateNames} more than once.";

    duplicate_key(keyColumn: Id) = Parse, "DUPLICATE_KEY", "23505", "The option {keyColumn} is given more than once.";

    missing_window(windowName: Text) = Analysis, "MISSING_WINDOW_SPECIFICATION", "42P20",
        "No WINDOW clause defines {windowName}.", docroot = DOC_ROOT;

    repeated_window(windowName: Id) = Parse, "INVALID_SQL_SYNTAX.REPETITIVE_WINDOW_DEFINITION", "42000",
        "The window {windowName} is defined more than once.";

    unresolved_window(windowName: Id) = Parse, "INVALID_SQL_SYNTAX.UNRESOLVED_WINDOW_REFERENCE", "42000",
        "The WINDOW clause refers to {windowName}, which it does not define.";

    indirect_window(windowName: Id) = Parse, "INVALID_SQL_SYNTAX.INVALID_WINDOW_REFERENCE", "42000",
        "The window {windowName} only names another, so it cannot be referred to.";

    incompatible_joins(joinType1: Text, joinType2: Text) = Parse, "INCOMPATIBLE_JOIN_TYPES", "42613",
        "A join cannot be both {joinType1} and {joinType2}.";

    invalid_lateral_join(joinType: Text) = Parse, "INVALID_LATERAL_JOIN_TYPE", "42613",
        "A lateral join is inner, cross or left outer, not {joinType}.";

    lateral_using() = Parse, "UNSUPPORTED_FEATURE.LATERAL_JOIN_USING", "0A000", "A lateral join cannot have USING.";

    lateral_table() = Parse, "INVALID_SQL_SYNTAX.LATERAL_WITHOUT_SUBQUERY_OR_TABLE_VALUED_FUNC", "42000",
        "LATERAL goes before a subquery or a table function.";

    lateral_with_pivot() = Parse, "NOT_ALLOWED_IN_FROM.LATERAL_WITH_PIVOT", "42601", "PIVOT cannot follow LATERAL VIEW.";

    lateral_with_unpivot() = Parse, "NOT_ALLOWED_IN_FROM.LATERAL_WITH_UNPIVOT", "42601", "UNPIVOT cannot follow LATERAL VIEW.";

    empty_grouping_unit() = Parse, "_LEGACY_ERROR_TEMP_0035", "", "ROLLUP and CUBE cannot hold an empty set.";

    invalid_sample(fraction: Text) = Parse, "INVALID_TABLESAMPLE_FRACTION", "22023",
        "A sample's fraction lies between 0 and 1, but it is {fraction}.";

    conflicting_clauses() = Parse, "UNSUPPORTED_FEATURE.COMBINATION_QUERY_RESULT_CLAUSES", "0A000",
        "Of ORDER BY, SORT BY, DISTRIBUTE BY and CLUSTER BY, only SORT BY and DISTRIBUTE BY go together.";

    invalid_set() = Parse, "INVALID_SET_SYNTAX", "42000",
        "Write SET, SET key or SET key = value. Put backticks around a key with unusual characters or a value with a semicolon.";

    not_in_spark(operation: Text) = Parse, "INVALID_STATEMENT_OR_CLAUSE", "42601", "Spark SQL has no {operation}.";

    path_disabled(config: Text) = Analysis, "UNSUPPORTED_FEATURE.SET_PATH_WHEN_DISABLED", "0A000",
        "SET PATH needs {config}, which Favilla does not support.";

    invalid_time_zone() = Parse, "_LEGACY_ERROR_TEMP_0045", "", "SET TIME ZONE takes LOCAL, a string or an interval.";

    invalid_reset() = Parse, "INVALID_RESET_COMMAND_FORMAT", "42000",
        "Write RESET or RESET key. Put backticks around a key with unusual characters.";

    zone_out_of_range(input: Text) = Parse, "INVALID_INTERVAL_FORMAT.TIMEZONE_INTERVAL_OUT_OF_RANGE", "22006",
        "A time zone's offset is a whole number of seconds within 18 hours, which {input} is not.";

    replace_if_not_exists(viewName: Text) = Parse, "CREATE_VIEW_WITH_IF_NOT_EXISTS_AND_REPLACE", "42601",
        "The view {viewName} cannot have both OR REPLACE and IF NOT EXISTS.";

    temp_view_if_not_exists() = Parse, "_LEGACY_ERROR_TEMP_0053", "", "A temporary view cannot have IF NOT EXISTS.";
}

// Variables and functions.
favilla_common::conditions! {
    untyped_variable() = Parse, "INVALID_SQL_SYNTAX.VARIABLE_TYPE_OR_DEFAULT_REQUIRED", "42000",
        "A variable needs a type or a default.";

    replace_function_if_not_exists() = Parse, "INVALID_SQL_SYNTAX.CREATE_ROUTINE_WITH_IF_NOT_EXISTS_AND_REPLACE", "42000",
        "A function cannot have both OR REPLACE and IF NOT EXISTS.";

    temp_function_if_not_exists() = Parse, "INVALID_SQL_SYNTAX.CREATE_TEMP_FUNC_WITH_IF_NOT_EXISTS", "42000",
        "A temporary function cannot have IF NOT EXISTS.";

    generated_parameter() = Parse, "INVALID_SQL_SYNTAX.CREATE_FUNC_WITH_GENERATED_COLUMNS_AS_PARAMETERS", "42000",
        "A function's parameter cannot be GENERATED.";

    constrained_parameter() = Parse, "INVALID_SQL_SYNTAX.CREATE_FUNC_WITH_COLUMN_CONSTRAINTS", "42000",
        "A function's parameter cannot have a constraint.";

    not_null_in_function(input: Text) = Analysis, "USER_DEFINED_FUNCTIONS.NOT_NULL_ON_FUNCTION_PARAMETERS", "42601",
        "A function's parameters and columns cannot be NOT NULL, as in {input}.";

    table_function_without_query(name: Text) = Analysis, "USER_DEFINED_FUNCTIONS.SQL_TABLE_UDF_BODY_MUST_BE_A_QUERY", "42601",
        "The table function {name} must return a query.";

    refused_characteristic(message: Text) = Parse, "_LEGACY_ERROR_TEMP_0035", "", "A SQL function cannot have {message}.";

    repeated_clause(clauseName: Text) = Parse, "DUPLICATE_CLAUSES", "42614", "{clauseName} is given more than once.";

    invalid_function_scope(scope: Id) = Parse, "INVALID_SQL_SYNTAX.SHOW_FUNCTIONS_INVALID_SCOPE", "42000",
        "Functions are listed as ALL, SYSTEM or USER, not {scope}.";

    invalid_function_pattern(pattern: Name) = Parse, "INVALID_SQL_SYNTAX.SHOW_FUNCTIONS_INVALID_PATTERN", "42000",
        "After a database, the pattern is a string, not {pattern}.";
}

// Scripts.
favilla_common::conditions! {
    scripting_disabled(sqlScriptingEnabled: Quoted) = Spark, "UNSUPPORTED_FEATURE.SQL_SCRIPTING", "0A000",
        "Scripts are switched off by {sqlScriptingEnabled}.";

    positional_parameters_in_script() = Spark, "UNSUPPORTED_FEATURE.SQL_SCRIPTING_WITH_POSITIONAL_PARAMETERS", "0A000",
        "A script takes named parameters only.";

    continue_handlers_disabled() = Spark, "UNSUPPORTED_FEATURE.CONTINUE_EXCEPTION_HANDLER", "0A000",
        "CONTINUE handlers are switched off by spark.sql.scripting.continueHandlerEnabled.";

    cursors_disabled() = Spark, "UNSUPPORTED_FEATURE.SQL_CURSOR", "0A000",
        "Cursors are switched off by spark.sql.scripting.cursorEnabled.";

    drop_variable_in_script() = Analysis, "UNSUPPORTED_FEATURE.SQL_SCRIPTING_DROP_TEMPORARY_VARIABLE", "0A000",
        "A script drops a variable only through EXECUTE IMMEDIATE.";

    qualified_label(labelName: Name) = Spark, "INVALID_LABEL_USAGE.QUALIFIED_LABEL_NAME", "42K0L",
        "The label {labelName} cannot have a qualifier.";

    unknown_label(labelName: Id, statementType: Text) = Spark, "INVALID_LABEL_USAGE.DOES_NOT_EXIST", "42K0L",
        "Nothing around this {statementType} has the label {labelName}.";

    iterate_over_block(labelName: Id) = Spark, "INVALID_LABEL_USAGE.ITERATE_IN_COMPOUND", "42K0L",
        "ITERATE needs a loop, but {labelName} labels a block.";

    forbidden_label(label: Id) = Spark, "LABEL_OR_FOR_VARIABLE_NAME_FORBIDDEN", "42K0L",
        "{label} is reserved, so it cannot name a block, a loop or a row.";

    repeated_label(label: Id) = Spark, "LABEL_OR_FOR_VARIABLE_ALREADY_EXISTS", "42K0L",
        "{label} already names an enclosing block, loop or row.";

    end_label_alone(endLabel: Id) = Spark, "END_LABEL_WITHOUT_BEGIN_LABEL", "42K0L",
        "The label {endLabel} is at the end but not at the start.";

    labels_differ(beginLabel: Id, endLabel: Id) = Spark, "LABELS_MISMATCH", "42K0L",
        "What starts with the label {beginLabel} ends with {endLabel}.";

    late_variable(varName: Name) = Spark, "INVALID_VARIABLE_DECLARATION.ONLY_AT_BEGINNING", "42K0M",
        "Declare {varName} at the start of its block, before cursors and handlers.";

    misplaced_variable(varName: Name) = Spark, "INVALID_VARIABLE_DECLARATION.NOT_ALLOWED_IN_SCOPE", "42K0M",
        "{varName} cannot be declared directly in a branch or a loop. Add BEGIN and END.";

    late_condition(conditionName: Id)
        = Spark, "INVALID_ERROR_CONDITION_DECLARATION.NOT_AT_START_OF_COMPOUND_STATEMENT", "42K0R",
        "Declare the condition {conditionName} at the start of a block, before cursors and handlers.";

    qualified_condition(conditionName: Name) = Spark, "INVALID_ERROR_CONDITION_DECLARATION.QUALIFIED_CONDITION_NAME", "42K0R",
        "The condition {conditionName} cannot have a qualifier.";

    invalid_condition_name(conditionName: Id) = Spark, "INVALID_ERROR_CONDITION_DECLARATION.SPECIAL_CHARACTER_FOUND", "42K0R",
        "A condition's name has only letters, digits and underscores, unlike {conditionName}.";

    repeated_condition(condition: Id) = Spark, "DUPLICATE_CONDITION_IN_SCOPE", "42734",
        "The block declares the condition {condition} twice.";

    invalid_sql_state(sqlState: Text) = Spark, "INVALID_SQLSTATE", "428B3",
        "{sqlState} is no SQLSTATE of an error: that has five letters or digits, and does not start with 00, 01 or XX.";

    late_handler() = Spark, "INVALID_HANDLER_DECLARATION.WRONG_PLACE_OF_DECLARATION", "42K0Q",
        "Handlers come after a block's other declarations and before its statements.";

    unknown_condition(condition: Text) = Spark, "INVALID_HANDLER_DECLARATION.CONDITION_NOT_FOUND", "42K0Q",
        "There is no condition named {condition}.";

    condition_listed_twice(condition: Text)
        = Spark, "INVALID_HANDLER_DECLARATION.DUPLICATE_CONDITION_IN_HANDLER_DECLARATION", "42K0Q",
        "The handler lists {condition} twice.";

    state_listed_twice(sqlState: Text) = Spark, "INVALID_HANDLER_DECLARATION.DUPLICATE_SQLSTATE_IN_HANDLER_DECLARATION", "42K0Q",
        "The handler lists the SQLSTATE {sqlState} twice.";

    mixed_triggers() = Spark, "INVALID_HANDLER_DECLARATION.INVALID_CONDITION_COMBINATION", "42K0Q",
        "A handler for SQLEXCEPTION or NOT FOUND cannot also list conditions or SQLSTATEs.";

    condition_handled_twice(condition: Text) = Spark, "DUPLICATE_EXCEPTION_HANDLER.CONDITION", "42734",
        "The block has two handlers for {condition}.";

    state_handled_twice(sqlState: Text) = Spark, "DUPLICATE_EXCEPTION_HANDLER.SQLSTATE", "42734",
        "The block has two handlers for the SQLSTATE {sqlState}.";

    late_cursor() = Spark, "INVALID_CURSOR_DECLARATION", "42601",
        "Cursors come after a block's variables and conditions, and before its handlers and statements.";

    cursor_outside_script() = Analysis, "CURSOR_OUTSIDE_SCRIPT", "0A000", "Cursors exist only between BEGIN and END.";

    overqualified_cursor(cursorName: Name) = Spark, "CURSOR_REFERENCE_INVALID_QUALIFIER", "42601",
        "A cursor's only qualifier is its block's label, unlike in {cursorName}.";
}
