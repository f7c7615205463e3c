//! The error conditions of text files.

favilla_common::conditions! {
    not_one_column(count: Text) = Analysis, "_LEGACY_ERROR_TEMP_1290", "",
        "A text file holds one string column, not {count} columns.";

    row_tag_missing(rowTag: Id) = Analysis, "XML_ROW_TAG_MISSING", "42KDF",
        "XML files need the option {rowTag}, which names the element of each row.";

    empty_line_separator() = IllegalArgument, "INVALID_LINE_SEPARATOR.EMPTY", "22023",
        "The option lineSep cannot be empty.";

    long_line_separator(length: Text) = IllegalArgument, "INVALID_LINE_SEPARATOR.TOO_LONG", "22023",
        "For CSV, the option lineSep has one or two characters, not {length}.";
}

pub fn unknown_encoding(label: &str) -> favilla_common::Error {
    let expected = "UTF-8, UTF-16, UTF-32, ISO-8859-1, US-ASCII or a name from the WHATWG Encoding Standard";
    favilla_common::errors::invalid_option("encoding", label, expected)
}
