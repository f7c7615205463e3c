//! The options that say how fields are separated and quoted.

use favilla_common::errors::invalid_option;
use favilla_common::{Options, Result};

use crate::errors;

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: String,
    pub quote: Option<char>,
    pub escape: Option<char>,
    /// What makes an escape character stand for itself.
    pub escape_escape: Option<char>,
    pub comment: Option<char>,
    pub trim_start: bool,
    pub trim_end: bool,
    pub null: String,
}

impl Dialect {
    /// Spark trims values by default when it writes, and not when it reads.
    pub fn new(options: &Options, writing: bool) -> Result<Self> {
        let character = |key, default| match options.get(key) {
            None => Ok(default),
            Some(text) if text.chars().count() > 1 => Err(errors::not_one_character(key, text)),
            Some(text) => Ok(text.chars().next().filter(|c| *c != '\0')),
        };
        let (quote, escape) = (character("quote", Some('"'))?, character("escape", Some('\\'))?);
        Ok(Self {
            delimiter: delimiter(options.get("sep").or(options.get("delimiter")).unwrap_or(","))?,
            quote,
            escape,
            escape_escape: character("charToEscapeQuoteEscaping", escape.filter(|_| escape != quote))?,
            comment: character("comment", None)?,
            trim_start: options.flag("ignoreLeadingWhiteSpace")?.unwrap_or(writing),
            trim_end: options.flag("ignoreTrailingWhiteSpace")?.unwrap_or(writing),
            null: options.get("nullValue").unwrap_or_default().into(),
        })
    }
}

pub fn is_blank(c: char) -> bool {
    c <= ' '
}

/// For each byte, whether one of the characters starts with it.
pub fn first_bytes(characters: impl IntoIterator<Item = char>) -> [bool; 256] {
    let mut table = [false; 256];
    for character in characters {
        table[usize::from(character.encode_utf8(&mut [0; 4]).as_bytes()[0])] = true;
    }
    table
}

/// The option may spell a character with a backslash, as in `\t`.
fn delimiter(option: &str) -> Result<String> {
    let invalid =
        || invalid_option("sep", option, "one or more characters, with \\t, \\r, \\b, \\f and \\\\ as escapes");
    let spelt = option.replace("\\u0000", "\0");
    let mut chars = spelt.chars();
    let mut delimiter = String::new();
    while let Some(next) = chars.next() {
        delimiter.push(match (next == '\\').then(|| chars.next()) {
            None => next,
            Some(Some('t')) => '\t',
            Some(Some('r')) => '\r',
            Some(Some('b')) => '\x08',
            Some(Some('f')) => '\x0c',
            Some(Some(plain @ ('"' | '\'' | '\\'))) => plain,
            Some(Some(_)) => return Err(errors::unknown_delimiter_escape(option)),
            Some(None) => return Err(invalid()),
        });
    }
    if delimiter.is_empty() { Err(invalid()) } else { Ok(delimiter) }
}
