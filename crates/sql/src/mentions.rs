//! The functions, formats and paths that a text names. It need not parse, so part of it may be unknown.

use itertools::Itertools;

use crate::lexer::{Kind, tokenize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    /// A word before a parenthesis, which may also be a keyword or a table.
    Function,
    /// A word after `USING`, or before a path.
    Format,
    /// A string after `LOCATION`, or a name in backquotes after a format.
    Path,
}

/// Each mention with its text and the byte at which that starts.
pub fn mentions(text: &str) -> Vec<(Mention, &str, usize)> {
    let upper = text.to_ascii_uppercase();
    let (tokens, mut found) = (tokenize(&upper, 0, false).unwrap_or_default(), Vec::new());
    let padded = [None].into_iter().chain(tokens.iter().map(Some)).chain([None]);
    for (before, token, next, last) in padded.tuple_windows() {
        let (Some(token), Some(next)) = (token, next) else { continue };
        let (before, own) = (before.map_or("", |before| before.key), &text[token.start..token.end]);
        let quoted = last.filter(|last| next.key == "." && last.kind == Kind::QuotedName);
        let path = quoted.map(|last| (text[last.start..last.end].trim_matches('`'), last.start));
        match (token.kind, path.filter(|(path, _)| path.contains('/'))) {
            (Kind::Word, Some((path, start))) => {
                found.extend([(Mention::Format, own, token.start), (Mention::Path, path, start)]);
            }
            (Kind::Word, _) if before == "USING" => found.push((Mention::Format, own, token.start)),
            (Kind::Word, _) if next.key == "(" && before != "." => found.push((Mention::Function, own, token.start)),
            (Kind::String, _) if before == "LOCATION" => {
                found.push((Mention::Path, own.trim_matches(['\'', '"']), token.start));
            }
            _ => {}
        }
    }
    found
}
