//! The error conditions of parsing.

pub use favilla_common::errors::{interval_overflow, invalid_typed_literal, qualified_temp_view};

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

    bang_for_not(clause: Text) = Parse, "SYNTAX_DISCONTINUED.BANG_EQUALS_NOT", "42601", "Write NOT here instead of {clause}.";

    trailing_comma() = Analysis, "TRAILING_COMMA_IN_SELECT", "42601", "The select list ends with a comma. Remove it.";

    unbound_parameter(name: Text) = Analysis, "UNBOUND_SQL_PARAMETER", "42P02",
        "The parameter {name} has no value. Pass one in `args`.";

    mixed_parameters() = Analysis, "INVALID_QUERY_MIXED_QUERY_PARAMETERS", "42613",
        "A query may have named or positional parameters, but not both.";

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
        "No WINDOW clause defines {windowName}.";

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

    conflicting_clauses(clauses: Text) = Parse, "UNSUPPORTED_FEATURE.COMBINATION_QUERY_RESULT_CLAUSES", "0A000",
        "A query cannot have {clauses} together.";

    invalid_set() = Parse, "INVALID_SET_SYNTAX", "42000",
        "Write SET, SET key or SET key = value. Put backticks around a key with unusual characters or a value with a semicolon.";

    invalid_reset() = Parse, "INVALID_RESET_COMMAND_FORMAT", "42000",
        "Write RESET or RESET key. Put backticks around a key with unusual characters.";

    zone_out_of_range(input: Text) = Parse, "INVALID_INTERVAL_FORMAT.TIMEZONE_INTERVAL_OUT_OF_RANGE", "22006",
        "A time zone's offset is a whole number of seconds within 18 hours, which {input} is not.";

    replace_if_not_exists(viewName: Text) = Parse, "CREATE_VIEW_WITH_IF_NOT_EXISTS_AND_REPLACE", "42601",
        "The view {viewName} cannot have both OR REPLACE and IF NOT EXISTS.";

    temp_view_if_not_exists() = Parse, "_LEGACY_ERROR_TEMP_0053", "", "A temporary view cannot have IF NOT EXISTS.";
}
