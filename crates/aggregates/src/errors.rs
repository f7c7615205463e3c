//! The conditions that aggregates raise.

pub use favilla_common::errors::{dimensions_differ, within_group_key_count};

pub use favilla_functions::errors::wrong_input;

favilla_common::conditions! {
    count_without_arguments(functionName: Id, expectedNum: Text, actualNum: Text, legacyNum: Text,
        legacyConfKey: Quoted, legacyConfValue: Quoted) = Analysis, "WRONG_NUM_ARGS.WITH_SUGGESTION", "42605",
        "{functionName} needs an argument. Write count(*), or set {legacyConfKey} to {legacyConfValue}.";

    unsupported_input(sqlExpr: Quoted, functionName: Id, dataType: Text)
        = Analysis, "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE", "42K09",
        "In {sqlExpr}, {functionName} cannot take a value that holds {dataType}.";

    flag_not_literal(functionName: Id, invalidValue: Quoted) = Analysis, "INVALID_PARAMETER_VALUE.BOOLEAN", "22023",
        "{functionName} takes true or false for whether to ignore NULLs, not {invalidValue}.", parameter = "`ignoreNulls`";

    flag_not_boolean(funcName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1210", "",
        "The argument of {funcName} that says whether to ignore NULLs must be true or false.";

    /// Spark fails here without a condition.
    offset_not_int(funcName: Id, offset: Quoted) = Analysis, "_LEGACY_OFFSET_NOT_INT", "",
        "The offset of {funcName} must be an INT, and {offset} is not.";

    failed_call(funcName: Id) = Analysis, "FAILED_FUNCTION_CALL", "38000",
        "The arguments of {funcName} are not valid.";

    within_group_missing(funcName: Id) = Analysis, "INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING", "42K0K",
        "{funcName} needs WITHIN GROUP (ORDER BY ...).";

    negative_counter(value: Text, function: Id) = Runtime, "COUNTER_DIFF_NEGATIVE_COUNTER_VALUE", "22003",
        "A counter cannot be negative, but {function} was given {value}.";

    start_time_fell(function: Id, previousStartTime: Text, currentStartTime: Text)
        = Runtime, "COUNTER_DIFF_START_TIME_DECREASED", "22023",
        "In {function}, a counter's start time went back from {previousStartTime} to {currentStartTime}.";

    negative_frequency(frequencyExpression: Quoted, negativeValue: Text)
        = IllegalArgument, "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION", "22003",
        "A frequency cannot be negative, but {frequencyExpression} is {negativeValue}.";
}
