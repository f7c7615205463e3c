//! One value of a [`super::Tape`].

use std::borrow::Cow;
use std::fmt::Write;

use favilla_functions::text;

use super::tape::{Kind, Token, plain_length};

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(super) text: &'a str,
    /// This value's token, and those of its parts.
    pub(super) tokens: &'a [Token],
}

impl<'a> Node<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.tokens[0].kind
    }

    /// The value as written; for a string, what is between its quotes.
    #[inline]
    pub fn source(self) -> &'a str {
        &self.text[self.tokens[0].start..self.tokens[0].end]
    }

    #[inline(always)]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            Kind::PlainString => Some(self.source().into()),
            Kind::EscapedString => Some(unescape(self.source()).into()),
            _ => None,
        }
    }

    /// Whether another object or array follows this one, which is the first of its text.
    pub(super) fn is_followed(self) -> bool {
        self.text[self.tokens[0].end..].trim_start_matches([' ', '\t', '\r', '\n', ',']).starts_with(['{', '['])
    }

    /// The elements of an array.
    #[inline]
    pub fn elements(self) -> impl Iterator<Item = Node<'a>> {
        let mut rest = &self.tokens[1..];
        std::iter::from_fn(move || Some(Node { text: self.text, tokens: rest.split_off(..rest.first()?.span)? }))
    }

    /// The keys and values of an object.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, Node<'a>)> {
        let mut parts = self.elements();
        std::iter::from_fn(move || Some((parts.next()?.as_str().unwrap_or_default(), parts.next()?)))
    }

    /// A string's content, or any other value's compact text.
    pub fn unquoted(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_else(|| self.compact().into())
    }

    pub fn compact(self) -> String {
        let mut out = String::new();
        self.write(&mut out);
        out
    }

    /// Appends the value with no white space, and with its numbers as Java prints them.
    pub fn write(self, out: &mut String) {
        match self.kind() {
            Kind::PlainString | Kind::EscapedString => write_string(&self.unquoted(), out),
            Kind::Float => match self.source().parse::<f64>().ok() {
                Some(value) if value.is_finite() => text::write_f64(value, out),
                Some(value) => write_string(
                    if value.is_nan() {
                        "NaN"
                    } else if value > 0.0 {
                        "Infinity"
                    } else {
                        "-Infinity"
                    },
                    out,
                ),
                None => out.push_str(self.source()),
            },
            Kind::Array | Kind::Object => {
                let is_object = self.kind() == Kind::Object;
                out.push(if is_object { '{' } else { '[' });
                for (at, part) in self.elements().enumerate() {
                    out.extend((at > 0).then_some(if is_object && at % 2 == 1 { ':' } else { ',' }));
                    part.write(out);
                }
                out.push(if is_object { '}' } else { ']' });
            }
            Kind::Integer if self.source() == "-0" => out.push('0'),
            Kind::Null | Kind::Boolean | Kind::Integer => out.push_str(self.source()),
        }
    }
}

pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    let mut rest = text;
    while let Some(at) = Some(plain_length(rest.as_bytes(), b'"')).filter(|at| *at < rest.len()) {
        out.push_str(&rest[..at]);
        let byte = rest.as_bytes()[at];
        match b"\"\\\n\r\t\x08\x0c".iter().position(|special| *special == byte) {
            Some(index) => out.extend(['\\', char::from(b"\"\\nrtbf"[index])]),
            None => drop(write!(out, "\\u{byte:04X}")),
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
    out.push('"');
}

/// The lexer has checked the escapes. Half of a surrogate pair becomes `?`, as in Java.
fn unescape(source: &str) -> String {
    let mut out = String::with_capacity(source.len());
    let mut rest = source;
    while let Some((plain, after)) = rest.split_once('\\') {
        out.push_str(plain);
        rest = &rest[plain.len()..];
        let units = std::iter::from_fn(|| {
            let (digits, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
            rest = after;
            u16::from_str_radix(digits, 16).ok()
        });
        out.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or('?')));
        if let Some(escaped) = after.chars().next().filter(|escaped| *escaped != 'u') {
            out.push("nrtbf".find(escaped).map_or(escaped, |index| char::from(b"\n\r\t\x08\x0c"[index])));
            rest = &after[escaped.len_utf8()..];
        }
    }
    out + rest
}
