//! The conditions that string functions raise.

pub use favilla_common::errors::index_of_zero;

favilla_common::conditions! {
    escape_at_end(format: Str) = Analysis, "INVALID_FORMAT.ESC_AT_THE_END", "42601",
        "The pattern {format} ends with its escape character.";

    escape_before(format: Str, char: Str) = Analysis, "INVALID_FORMAT.ESC_IN_THE_MIDDLE", "42601",
        "In the pattern {format}, the escape character comes before {char}, but it may escape only itself, % and _.";

    invalid_escape_character(sqlExpr: Quoted) = Analysis, "INVALID_ESCAPE_CHAR", "42604",
        "The escape character must be a literal string of one character, unlike {sqlExpr}.";

    invalid_regex(parameter: Id, functionName: Id, value: Str) = Runtime, "INVALID_PARAMETER_VALUE.PATTERN", "22023",
        "The {parameter} of {functionName} is not a valid regular expression: {value}.";

    no_such_group(parameter: Id, functionName: Id, groupCount: Text, groupIndex: Text)
        = Runtime, "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX", "22023",
        "The {parameter} of {functionName} must be from 0 to {groupCount}, the number of groups, but it is {groupIndex}.";

    invalid_replacement(source: Text, pattern: Text, replacement: Text, position: Text)
        = Runtime, "INVALID_REGEXP_REPLACE", "22023",
        "Cannot put \"{replacement}\" for \"{pattern}\" in \"{source}\" from position {position}: a $ must name a group, \
        and a backslash must escape something.";

    /// Spark lets the JVM's own exception through, so there is no condition.
    illegal_argument(message: Text) = IllegalArgument, "_LEGACY_ILLEGAL_ARGUMENT_EXCEPTION", "", "{message}.";

    not_positive(functionName: Id, parameter: Id, actual: Text) = Runtime, "INVALID_PARAMETER_VALUE.OCCURRENCE", "22023",
        "The {parameter} of {functionName} must be positive, but it is {actual}.";

    zero_argument_index(parameter: Id, functionName: Id) = Analysis, "INVALID_PARAMETER_VALUE.ZERO_INDEX", "22023",
        "In the {parameter} of {functionName}, arguments are numbered from %1$, so there is no %0$.";

    not_one_character(sqlExpr: Quoted, exprName: Text) = Analysis, "DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE", "42K09",
        "In {sqlExpr}, {exprName} must be one character.";

    invalid_argument(sqlExpr: Quoted, inputName: Text, requireType: Text, validValues: Text, inputValue: Str)
        = Analysis, "DATATYPE_MISMATCH.INVALID_ARG_VALUE", "42K09",
        "In {sqlExpr}, {inputName} is a {requireType} that must be {validValues}, not {inputValue}.";

    unknown_charset(parameter: Id, functionName: Id, charsets: Text, charset: Text)
        = IllegalArgument, "INVALID_PARAMETER_VALUE.CHARSET", "22023",
        "The {parameter} of {functionName} is one of {charsets}, not {charset}.";

    malformed_coding(function: Id, charset: Text) = Runtime, "MALFORMED_CHARACTER_CODING", "22000",
        "{function} met a value that {charset} cannot represent.";

    invalid_utf8(str: Text) = IllegalArgument, "INVALID_UTF8_STRING", "22029", "The bytes {str} are not valid UTF-8.";

    invalid_conversion(str: Str, fmt: Str, targetType: Type, suggestion: Id)
        = IllegalArgument, "CONVERSION_INVALID_INPUT", "22018",
        "{str} is not valid {fmt}, so it gives no {targetType}. Use {suggestion} to get NULL instead.";

    undecodable_url(url: Text) = IllegalArgument, "CANNOT_DECODE_URL", "22546",
        "In {url}, a % is not followed by two hexadecimal digits.";

    invalid_url(url: Text) = IllegalArgument, "INVALID_URL", "22P02",
        "{url} is not a valid URL. Use `try_parse_url` to get NULL instead.";
}
