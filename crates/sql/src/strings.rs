//! String literals and parameter markers, which may stand wherever a literal does.

use favilla_common::{Config, Result, Value, raw_text};
use favilla_plan::unresolved::{Expr, ExprKind};

use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::settings::{ESCAPED_STRING_LITERALS, SPLIT_DOUBLED_QUOTES};

impl Parser<'_> {
    pub fn at_parameter(&self) -> bool {
        matches!(self.kind(0), Kind::Marker(_)) || (self.at(":") && self.is_name(1))
    }

    /// Whether a parameter comes next with a string or another parameter beside it, which it is joined to.
    pub fn at_joined_parameter(&self) -> bool {
        let after = if self.at(":") { 2 } else { 1 };
        let is_apart = self.token(after - 1).end < self.token(after).start;
        self.at_parameter()
            && (matches!(self.kind(after), Kind::String | Kind::Marker(_)) || self.key(after) == ":" && is_apart)
    }

    pub fn parameter(&mut self) -> Result<Expr> {
        let (start, token) = (self.position, self.token(0));
        self.advance();
        let value = if let Kind::Marker(index) = token.kind {
            let name = || format!("_{}", self.text[..token.start].chars().count());
            self.parameters.arguments.positional.get(index).ok_or_else(|| errors::unbound_parameter(name()))
        } else {
            let name = self.identifier()?;
            self.parameters.arguments.named.get(&name).ok_or_else(|| errors::unbound_parameter(name))
        };
        match value {
            Ok(value) => Ok(value.clone().at(self.origin(start))),
            Err(_) if self.has_positional_marker() && self.has_named_marker() => Err(errors::mixed_parameters()),
            Err(error) => Err(self.since(start, error)),
        }
    }

    pub fn has_positional_marker(&self) -> bool {
        self.tokens.iter().any(|token| matches!(token.kind, Kind::Marker(_)))
    }

    /// A colon that touches the operand before it starts a variant's path, or a field's type.
    pub fn has_named_marker(&self) -> bool {
        self.tokens.array_windows().any(|[before, colon, name]| {
            let follows_operand =
                before.end == colon.start && (before.kind != Kind::Symbol || matches!(before.key, ")" | "]"));
            colon.key == ":" && !follows_operand && colon.end == name.start && name.kind == Kind::Word
        })
    }

    /// The value of a parameter, if `read` accepts it.
    fn parameter_as<T>(&mut self, read: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        let start = self.position;
        if let ExprKind::Literal(value, _) = &*self.parameter()?.kind
            && let Some(value) = read(value)
        {
            return Ok(value);
        }
        self.position = start;
        Err(self.unexpected())
    }

    pub fn at_string(&self) -> bool {
        self.kind(0) == Kind::String || self.at_parameter()
    }

    /// One or more adjacent strings, joined.
    pub fn string(&mut self) -> Result<String> {
        if !self.at_string() {
            return Err(self.unexpected());
        }
        let mut text = String::new();
        while self.at_string() {
            if self.at_parameter() {
                self.parameter_as(|value| value.as_str().map(|part| text.push_str(part)))?;
            } else {
                text.push_str(&self.single_string());
            }
        }
        Ok(text)
    }

    /// The value of the next token, which is a string.
    pub fn single_string(&mut self) -> String {
        let text = match self.advance() {
            raw if raw.starts_with(['r', 'R']) => raw[2..raw.len() - 1].into(),
            quoted => unquote(quoted, self.config),
        };
        raw_text::from_bytes(text.as_bytes()).into()
    }

    /// An integer without a sign, such as a type's length.
    pub fn unsigned<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let narrow = |number: Option<i64>| T::try_from(number.filter(|number| *number >= 0)?).ok();
        if self.at_parameter() {
            return self.parameter_as(|value| narrow(value.as_int()));
        }
        let number = narrow(self.spelling().parse().ok()).ok_or_else(|| self.unexpected())?;
        self.advance();
        Ok(number)
    }
}

fn unquote(quoted: &str, config: &Config) -> String {
    let (quote, mut rest) = (char::from(quoted.as_bytes()[0]), &quoted[1..quoted.len() - 1]);
    if !rest.contains([quote, '\\']) {
        return rest.into();
    }
    let (unescape, keeps_quotes) = (!config.get(ESCAPED_STRING_LITERALS), !config.get(SPLIT_DOUBLED_QUOTES));
    // Escapes spell UTF-16 units, two of which may make one character.
    let mut units = Vec::new();
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' if unescape => rest = push_escape(rest, &mut units),
            _ if c == quote && !keeps_quotes && rest.starts_with(quote) => {}
            _ => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
        }
        if c == quote {
            rest = rest.strip_prefix(quote).unwrap_or(rest);
        }
    }
    char::decode_utf16(units).map(|c| c.unwrap_or('?')).collect()
}

/// Reads what follows a backslash, and returns the rest.
fn push_escape<'a>(text: &'a str, units: &mut Vec<u16>) -> &'a str {
    let number = |digits: std::ops::Range<usize>, radix: u32| {
        let code = text.get(digits.clone())?.chars().try_fold(0, |code, c| Some(code * radix + c.to_digit(radix)?))?;
        Some((code, digits.end))
    };
    let Some(first) = text.chars().next() else { return text };
    let numeric = match first {
        'u' => number(1..5, 16),
        'U' => number(1..9, 16),
        '0' | '1' => number(0..3, 8),
        _ => None,
    };
    let (code, length) = numeric.unwrap_or_else(|| {
        let c = match first {
            '0' => '\0',
            'b' => '\x08',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'Z' => '\x1a',
            other => other,
        };
        (c.into(), first.len_utf8())
    });
    // These keep their backslash, for the sake of LIKE.
    if matches!(first, '%' | '_') {
        units.push(b'\\'.into());
    }
    match u16::try_from(code) {
        Ok(unit) => units.push(unit),
        Err(_) => units.extend_from_slice(char::from_u32(code).unwrap_or('?').encode_utf16(&mut [0; 2])),
    }
    &text[length..]
}
