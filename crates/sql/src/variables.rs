//! Replaces `${key}` in SQL text with a setting's value, before the text is cut into tokens.

use std::borrow::Cow;

use favilla_common::errors::unsupported;
use favilla_common::{Config, Result};

use crate::settings::SUBSTITUTE_VARIABLES;

/// As in Spark, this reaches into strings and comments, and a key that is not set stands for nothing.
pub fn substitute<'a>(text: &'a str, config: &Config) -> Result<Cow<'a, str>> {
    if !text.contains("${") || !config.get(SUBSTITUTE_VARIABLES) {
        return Ok(text.into());
    }
    let mut pieces = text.split("${");
    let mut result = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let reference =
            piece.split_once('}').filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace));
        match reference.map(|(name, rest)| (value(name, config), rest)) {
            Some((Err(error), _)) => return Err(error),
            Some((Ok(Some(value)), rest)) => result.extend([value, rest]),
            _ => result.extend(["${", piece]),
        }
    }
    Ok(result.into())
}

/// `None` if the reference stays as it is.
fn value<'a>(reference: &str, config: &'a Config) -> Result<Option<&'a str>> {
    let key = match reference.split_once(':') {
        None => reference,
        Some(("spark" | "sparkconf" | "hivevar" | "hiveconf", key)) => key,
        Some((source @ ("env" | "system"), _)) => {
            return Err(unsupported(format_args!("${{{source}:..}} in SQL text")));
        }
        Some(_) => return Ok(None),
    };
    match config.text(key).unwrap_or_default() {
        value if value.contains("${") => Err(unsupported(format_args!("a variable inside the value of ${{{key}}}"))),
        value => Ok(Some(value)),
    }
}
