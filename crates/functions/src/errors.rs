//! The conditions that resolving and running functions raise.

use favilla_common::error::parameter::{Id, Str};
use favilla_common::settings::ANSI_ENABLED;
use favilla_common::{DataType, Error};
use itertools::Itertools;

pub use favilla_common::errors::{datetime_overflow, interval_overflow};

favilla_common::conditions! {
    rejected(sqlExpr: Quoted, msg: Text, hint: Text) = Analysis, "DATATYPE_MISMATCH.TYPE_CHECK_FAILURE_WITH_HINT", "42K09",
        "{sqlExpr} is not valid: {msg}{hint}";

    unresolved_routine(routineName: Name, searchPath: Text) = Analysis, "UNRESOLVED_ROUTINE", "42883",
        "There is no function named {routineName} in {searchPath}.";

    wrong_argument_count(functionName: Id, expectedNum: Text, actualNum: Text)
        = Analysis, "WRONG_NUM_ARGS.WITHOUT_SUGGESTION", "42605",
        "{functionName} takes {expectedNum} arguments, not {actualNum}.",
        docroot = favilla_common::error::parameter::DOC_ROOT;

    named_arguments_unsupported(functionName: Id) = Analysis, "NAMED_PARAMETERS_NOT_SUPPORTED", "4274K",
        "{functionName} takes its arguments by position only.";

    unrecognized_parameter(routineName: Id, argumentName: Id, proposal: Text)
        = Analysis, "UNRECOGNIZED_PARAMETER_NAME", "4274K",
        "{routineName} has no parameter {argumentName}. The closest are {proposal}.";

    missing_parameter(routineName: Id, parameterName: Id, index: Text)
        = Analysis, "REQUIRED_PARAMETER_NOT_FOUND", "4274K",
        "{routineName} needs a value for {parameterName}, at index {index}.";

    parameter_named_twice(routineName: Id, parameterName: Id)
        = Analysis, "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE", "4274K",
        "The call of {routineName} names {parameterName} twice.";

    parameter_given_twice(routineName: Id, parameterName: Id)
        = Analysis, "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.BOTH_POSITIONAL_AND_NAMED", "4274K",
        "The call of {routineName} gives {parameterName} both by position and by name.";

    not_higher_order(class: Text) = Analysis, "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION", "42K0D",
        "{class} does not take a lambda.";

    misplaced_lambda() = Analysis, "INVALID_LAMBDA_FUNCTION_CALL.PARAMETER_DOES_NOT_ACCEPT_LAMBDA_FUNCTION", "42K0D",
        "This argument cannot be a lambda.";

    lambda_arity(expectedNumArgs: Text, actualNumArgs: Text)
        = Analysis, "INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH", "42K0D",
        "The lambda has {expectedNumArgs} parameters, but is called with {actualNumArgs}.";

    unexpected_type(sqlExpr: Quoted, paramIndex: Text, requiredType: Text, inputSql: Quoted, inputType: Type)
        = Analysis, "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", "42K09",
        "The {paramIndex} argument of {sqlExpr} must be {requiredType}, but {inputSql} is {inputType}.";

    different_types(sqlExpr: Quoted, functionName: Id, dataType: Text)
        = Analysis, "DATATYPE_MISMATCH.DATA_DIFF_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs values of one type, but has {dataType}.";

    operands_differ(sqlExpr: Quoted, left: Type, right: Type)
        = Analysis, "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES", "42K09",
        "The two sides of {sqlExpr} have no common type: they are {left} and {right}.";

    wrong_operand(sqlExpr: Quoted, inputType: Text, actualDataType: Type)
        = Analysis, "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE", "42K09",
        "The operator in {sqlExpr} works on {inputType}, not on {actualDataType}.";

    not_orderable(sqlExpr: Quoted, functionName: Id, dataType: Type)
        = Analysis, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", "42K09",
        "In {sqlExpr}, {functionName} cannot compare values of type {dataType}.";

    not_foldable(sqlExpr: Quoted, inputName: Id, inputType: Type, inputExpr: Quoted)
        = Analysis, "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT", "42K09",
        "In {sqlExpr}, {inputName} must be a constant {inputType}, but it is {inputExpr}.";

    wrong_input(paramIndex: Text, functionName: Id, requiredType: Type, inputSql: Quoted, inputType: Type)
        = Analysis, "UNEXPECTED_INPUT_TYPE", "42K09",
        "The {paramIndex} argument of {functionName} must be {requiredType}, but {inputSql} is {inputType}.";

    argument_not_foldable(funcName: Id, paramName: Id, paramType: Type) = Analysis, "NON_FOLDABLE_ARGUMENT", "42K08",
        "The argument {paramName} of {funcName} must be a constant {paramType}.";

    unexpected_null(sqlExpr: Quoted, exprName: Text) = Analysis, "DATATYPE_MISMATCH.UNEXPECTED_NULL", "42K09",
        "In {sqlExpr}, {exprName} cannot be NULL.";

    value_out_of_range(sqlExpr: Quoted, exprName: Text, valueRange: Text, currentValue: Text)
        = Analysis, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "42K09",
        "In {sqlExpr}, {exprName} must be in {valueRange}, but it is {currentValue}.";

    field_names_not_constant(sqlExpr: Quoted, inputExprs: Text)
        = Analysis, "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING", "42K09",
        "The field names in {sqlExpr} must be constant strings, unlike {inputExprs}.";

    cannot_cast(sqlExpr: Quoted, srcType: Type, targetType: Type)
        = Analysis, "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", "42K09",
        "In {sqlExpr}, there is no cast from {srcType} to {targetType}.";

    cannot_cast_in_mode(sqlExpr: Quoted, srcType: Type, targetType: Type, config: Quoted, configVal: Str)
        = Analysis, "DATATYPE_MISMATCH.CAST_WITH_CONF_SUGGESTION", "42K09",
        "In {sqlExpr}, the cast from {srcType} to {targetType} needs {config} to be {configVal}.";

    cast_needs_function(sqlExpr: Quoted, srcType: Type, targetType: Type, functionNames: Text)
        = Analysis, "DATATYPE_MISMATCH.CAST_WITH_FUNC_SUGGESTION", "42K09",
        "In {sqlExpr}, there is no cast from {srcType} to {targetType}. Use {functionNames}.";

    not_extractable(base: Quoted, other: Type) = Analysis, "INVALID_EXTRACT_BASE_FIELD_TYPE", "42000",
        "{base} is {other}, which has no parts; only a struct, an array or a map has.";

    field_name_not_string(extraction: Quoted) = Analysis, "INVALID_EXTRACT_FIELD_TYPE", "42000",
        "A field is named by a string literal, not by {extraction}.";

    field_not_found(fieldName: Id, fields: Ids) = Analysis, "FIELD_NOT_FOUND", "42704",
        "The struct has no field {fieldName}. It has {fields}.";

    ambiguous_field(field: Id, count: Text) = Analysis, "AMBIGUOUS_REFERENCE_TO_FIELDS", "42000",
        "The struct has {count} fields named {field}.";

    invalid_cast_literal(expression: Text, sourceType: Type, targetType: Type)
        = NumberFormat, "CAST_INVALID_INPUT", "22018",
        "The {sourceType} value {expression} is not a valid {targetType}. Use `try_cast` to get NULL instead.";

    cast_overflow(value: Text, sourceType: Type, targetType: Type) = Arithmetic, "CAST_OVERFLOW", "22003",
        "The {sourceType} value {value} does not fit in {targetType}. Use `try_cast` to get NULL instead.";

    too_many_digits(value: Text) = Arithmetic, "NUMERIC_OUT_OF_SUPPORTED_RANGE", "22003",
        "{value} has more than the 38 digits that a decimal can hold.";

    decimal_out_of_range(value: Text, precision: Text, scale: Text, config: Quoted)
        = Arithmetic, "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION", "22003",
        "{value} does not fit in DECIMAL({precision},{scale}). Set {config} to false to get NULL instead.";

    overflow_with_advice(message: Text, alternative: Text, config: Quoted) = Arithmetic, "ARITHMETIC_OVERFLOW", "22003",
        "{message}.{alternative} Set {config} to false to let this pass.";

    small_integer_overflow(value1: Text, symbol: Text, value2: Text, functionName: Id)
        = Arithmetic, "BINARY_ARITHMETIC_OVERFLOW", "22003",
        "{value1} {symbol} {value2} overflows. Use {functionName} to get NULL instead.";

    divide_by_zero_with(config: Quoted) = Arithmetic, "DIVIDE_BY_ZERO", "22012",
        "The divisor is zero. Use `try_divide`, or set {config} to false, to get NULL instead.";

    remainder_by_zero_with(config: Quoted) = Arithmetic, "REMAINDER_BY_ZERO", "22012",
        "The divisor is zero. Use `try_mod`, or set {config} to false, to get NULL instead.";

    interval_divided_by_zero() = Arithmetic, "INTERVAL_DIVIDED_BY_ZERO", "22012",
        "An interval is divided by zero. Use `try_divide` to get NULL instead.";

    interval_overflow_in(functionName: Id) = Arithmetic, "INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION", "22015",
        "The result does not fit in an interval. Use {functionName} to get NULL instead.";

    /// Spark lets the JVM's own exception through, so there is no condition.
    plain_overflow(message: Text) = Arithmetic, "_LEGACY_ARITHMETIC_EXCEPTION", "", "{message}";

    time_added_to_date() = IllegalArgument, "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION", "22006",
        "An interval with a time part cannot be added to a date. Cast the date to a timestamp first.";

    invalid_array_index(indexValue: Text, arraySize: Text) = ArrayIndexOutOfBounds, "INVALID_ARRAY_INDEX", "22003",
        "The index {indexValue} is outside an array of {arraySize} elements. Use `get` to get NULL instead.";

    null_map_key() = Runtime, "NULL_MAP_KEY", "2200E", "A map's key cannot be NULL.";

    invalid_time_zone(timeZone: Text) = DateTime, "INVALID_TIMEZONE", "22009",
        "{timeZone} is not a time zone. Give a region such as Europe/Paris, or an offset such as +01:00.";
}

/// `message` is such as `long overflow`, and `alternative` is the `try_` function, if there is one.
pub fn arithmetic_overflow(message: &str, alternative: Option<&str>) -> Error {
    let advice = alternative.map(|name| format!(" Use '{name}' to get NULL instead.")).unwrap_or_default();
    overflow_with_advice(message, advice, ANSI_ENABLED.key())
}

/// `known` has the likeliest names first.
pub fn unknown_parameter(routine: impl Id, argument: impl Id, known: impl IntoIterator<Item: Id>) -> Error {
    unrecognized_parameter(routine, argument, known.into_iter().take(3).map(Id::render).join(" "))
}

pub fn invalid_cast_input(text: impl Str, from: &DataType, to: &DataType) -> Error {
    invalid_cast_literal(text.render(), from, to)
}

pub fn divide_by_zero() -> Error {
    divide_by_zero_with(ANSI_ENABLED.key())
}

pub fn remainder_by_zero() -> Error {
    remainder_by_zero_with(ANSI_ENABLED.key())
}

pub fn decimal_overflow(value: impl ToString, precision: u8, scale: u8) -> Error {
    decimal_out_of_range(value.to_string(), precision, scale, ANSI_ENABLED.key())
}
