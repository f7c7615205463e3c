//! Cuts CSV text into fields. Programs rely on how Spark reads broken quoting, so that is kept too.

use std::ops::Range;

use favilla_common::errors::{invalid_option, unsupported};
use favilla_common::{Options, Result};

use super::dialect::{Dialect, first_bytes, is_blank};
use crate::errors;
use crate::malformed::excerpt;

/// What to do with a quote inside a quoted value that is neither escaped nor the last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StrayQuote {
    /// Take the value as unquoted, up to the next delimiter.
    StopAtDelimiter,
    StopAtClosingQuote,
    SkipValue,
    Fail,
}

#[derive(Clone)]
enum Token {
    Null,
    /// A range of the text.
    Plain(Range<usize>),
    /// A range of the tokenizer's buffer.
    Unquoted(Range<usize>),
}

#[derive(Clone)]
pub struct Tokenizer {
    dialect: Dialect,
    stray_quote: StrayQuote,
    /// What `""` reads as.
    empty: String,
    /// Whether a line break outside quotes ends the record; otherwise the text is one record.
    pub multi_line: bool,
    /// The bytes at which an unquoted value may end.
    stops: [bool; 256],
    /// The bytes that may not stand for themselves between quotes.
    quoted_stops: [bool; 256],
    tokens: Vec<Token>,
    buffer: String,
    ended_inside_quotes: bool,
}

pub struct Record<'a> {
    /// The record as written, without its line break.
    pub text: &'a str,
    tokenizer: &'a Tokenizer,
}

impl<'a> Record<'a> {
    pub fn width(&self) -> usize {
        self.tokenizer.tokens.len()
    }

    pub fn ends_inside_quotes(&self) -> bool {
        self.tokenizer.ended_inside_quotes
    }

    /// `None` for a field that is missing, empty or the marker of NULL.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&'a str> {
        let value = match self.tokenizer.tokens.get(position)? {
            Token::Null => return None,
            Token::Plain(range) => &self.text[range.clone()],
            Token::Unquoted(range) => &self.tokenizer.buffer[range.clone()],
        };
        (value != self.tokenizer.dialect.null).then_some(value)
    }
}

impl Tokenizer {
    pub fn new(options: &Options) -> Result<Self> {
        const STRAY_OPTION: &str = "unescapedQuoteHandling";
        let stray_quote = match options.get(STRAY_OPTION).map(str::to_uppercase).as_deref() {
            None | Some("STOP_AT_DELIMITER") => StrayQuote::StopAtDelimiter,
            Some("STOP_AT_CLOSING_QUOTE") => StrayQuote::StopAtClosingQuote,
            Some("SKIP_VALUE") => StrayQuote::SkipValue,
            Some("RAISE_ERROR") => StrayQuote::Fail,
            Some("BACK_TO_DELIMITER") => return Err(unsupported(format_args!("{STRAY_OPTION}=BACK_TO_DELIMITER"))),
            Some(other) => {
                return Err(invalid_option(STRAY_OPTION, other, "a way to handle quotes, such as STOP_AT_DELIMITER"));
            }
        };
        let (dialect, multi_line) = (Dialect::new(options, false)?, options.flag("multiLine")?.unwrap_or(false));
        if multi_line && options.get("lineSep").is_some_and(|separator| !matches!(separator, "\n" | "\r" | "\r\n")) {
            return Err(unsupported("lineSep together with multiLine"));
        }
        let line_breaks = ['\n', '\r'].into_iter().filter(|_| multi_line);
        let stops = first_bytes(dialect.delimiter.chars().take(1).chain(line_breaks));
        let quoted_stops =
            first_bytes([dialect.quote, dialect.escape, dialect.escape_escape, Some('\r')].into_iter().flatten());
        let empty = options.get("emptyValue").unwrap_or_default().into();
        Ok(Self {
            dialect,
            stray_quote,
            empty,
            multi_line,
            stops,
            quoted_stops,
            tokens: vec![],
            buffer: String::new(),
            ended_inside_quotes: false,
        })
    }

    /// Whether a line holds no record.
    pub fn skips(&self, line: &str) -> bool {
        let blank = if self.multi_line { line.starts_with(['\n', '\r']) } else { line.chars().all(is_blank) };
        blank || self.dialect.comment.is_some_and(|comment| line.starts_with(comment))
    }

    /// The record at the start of `text`.
    pub fn record<'a>(&'a mut self, text: &'a str) -> Result<Record<'a>> {
        self.tokens.clear();
        self.buffer.clear();
        self.ended_inside_quotes = false;
        let mut at = 0;
        loop {
            if self.dialect.trim_start {
                at = self.skip_blanks(text, at);
            }
            let (token, end) = match self.dialect.quote.filter(|quote| starts_with(text, at, *quote)) {
                Some(quote) => match self.simply_quoted(text, at + quote.len_utf8(), quote) {
                    Some(found) => found,
                    None => self.quoted(text, at + quote.len_utf8(), quote)?,
                },
                None => {
                    let end = self.field_end(text, at);
                    let length = self.trimmed(&text[at..end]).len();
                    (if length == 0 { Token::Null } else { Token::Plain(at..at + length) }, end)
                }
            };
            self.tokens.push(token);
            if !self.is_delimiter(text, end) {
                return Ok(Record { text: &text[..end], tokenizer: self });
            }
            at = end + self.dialect.delimiter.len();
        }
    }

    #[inline]
    fn is_delimiter(&self, text: &str, at: usize) -> bool {
        match self.dialect.delimiter.as_bytes() {
            [single] => text.as_bytes().get(at) == Some(single),
            several => text.as_bytes()[at..].starts_with(several),
        }
    }

    #[inline]
    fn ends_field(&self, text: &str, at: usize) -> bool {
        text.as_bytes().get(at).is_none_or(|byte| {
            self.stops[usize::from(*byte)] && (matches!(byte, b'\n' | b'\r') || self.is_delimiter(text, at))
        })
    }

    #[inline]
    fn field_end(&self, text: &str, mut at: usize) -> usize {
        while !self.ends_field(text, at) {
            at += 1;
        }
        at
    }

    fn skip_blanks(&self, text: &str, mut at: usize) -> usize {
        while !self.ends_field(text, at) && text.as_bytes()[at] <= b' ' {
            at += 1;
        }
        at
    }

    fn trimmed<'a>(&self, value: &'a str) -> &'a str {
        if self.dialect.trim_end { value.trim_end_matches(is_blank) } else { value }
    }

    /// As [`Self::quoted`], for the usual value that can be taken as it is written.
    #[inline]
    fn simply_quoted(&self, text: &str, start: usize, quote: char) -> Option<(Token, usize)> {
        let length = text.as_bytes()[start..].iter().position(|byte| self.quoted_stops[usize::from(*byte)])?;
        let end = start + length;
        let closed = length > 0 && starts_with(text, end, quote);
        let after = end + quote.len_utf8();
        (closed && self.ends_field(text, after)).then_some((Token::Plain(start..end), after))
    }

    /// The value that starts after its opening quote, and where its field ends.
    fn quoted(&mut self, text: &str, mut at: usize, quote: char) -> Result<(Token, usize)> {
        let Dialect { escape, escape_escape, .. } = self.dialect;
        let start = self.buffer.len();
        // A quote or an escape whose meaning depends on what follows it.
        let mut pending = None;
        loop {
            if pending == Some(quote) {
                let after_blanks = self.skip_blanks(text, at);
                if self.ends_field(text, after_blanks) {
                    at = after_blanks;
                    break;
                }
                if after_blanks > at {
                    self.buffer.push(quote);
                    self.buffer.push_str(&text[at..after_blanks]);
                    at = after_blanks;
                    pending = None;
                    if let Some(next) = text[at..].chars().next().filter(|next| *next != quote && Some(*next) != escape)
                    {
                        self.buffer.push(next);
                        at += next.len_utf8();
                    }
                    if self.stray_quote == StrayQuote::StopAtDelimiter {
                        return Ok(self.rest_as_unquoted(text, start, at, quote));
                    }
                }
            }
            let Some(next) = text[at..].chars().next() else {
                self.ended_inside_quotes = true;
                break;
            };
            pending = match pending {
                Some(_) if pending == escape_escape && Some(next) == escape => self.keep(next),
                Some(_) if pending == escape && next == quote => self.keep(next),
                Some(previous) if previous == quote && next != quote => match self.stray_quote {
                    StrayQuote::StopAtDelimiter => {
                        self.buffer.push(quote);
                        return Ok(self.rest_as_unquoted(text, start, at, quote));
                    }
                    StrayQuote::SkipValue => return Ok((Token::Null, self.field_end(text, at))),
                    StrayQuote::Fail => return Err(errors::unescaped_quote(excerpt(text))),
                    StrayQuote::StopAtClosingQuote => {
                        pending = self.keep(quote);
                        continue;
                    }
                },
                _ => {
                    self.buffer.extend(pending);
                    if next == quote || Some(next) == escape || Some(next) == escape_escape {
                        Some(next)
                    } else {
                        self.keep(next)
                    }
                }
            };
            at += next.len_utf8();
            if self.multi_line && next == '\r' && text[at..].starts_with('\n') {
                self.buffer.pop();
            }
        }
        if self.buffer.len() == start {
            self.buffer.push_str(&self.empty);
        }
        Ok((Token::Unquoted(start..self.buffer.len()), at))
    }

    fn keep(&mut self, character: char) -> Option<char> {
        self.buffer.push(character);
        None
    }

    /// Gives up on the quoting: the value keeps its opening quote and runs to the next delimiter.
    fn rest_as_unquoted(&mut self, text: &str, start: usize, at: usize, quote: char) -> (Token, usize) {
        let end = self.field_end(text, at);
        let rest = self.trimmed(&text[at..end]);
        self.buffer.insert(start, quote);
        self.buffer.push_str(rest);
        (Token::Unquoted(start..self.buffer.len()), end)
    }
}

/// Unlike `str::starts_with`, this does not call `memcmp` for a character that is not a constant.
#[inline]
fn starts_with(text: &str, at: usize, wanted: char) -> bool {
    text[at..].chars().next().is_some_and(|first| first == wanted)
}

#[cfg(test)]
mod tests {
    use favilla_common::{Config, DataType, Field, Value};
    use rand::prelude::*;

    use super::*;
    use crate::csv::Writer;

    #[test]
    fn any_text_is_cut_and_written_text_reads_back() {
        let mut random = StdRng::seed_from_u64(11);
        let mut noise = || {
            (0..random.random_range(1..9))
                .map(|_| *['a', 'é', '"', '\\', ',', ';', ' ', '\n'].choose(&mut random).unwrap())
                .collect()
        };
        for escape in ["\\", "\""] {
            let untrimmed = [("ignoreLeadingWhiteSpace", "false"), ("ignoreTrailingWhiteSpace", "false")];
            let options = [("escape", escape), ("multiLine", "true")].into_iter().chain(untrimmed).collect();
            let schema = [Field::new("a", DataType::String, true), Field::new("b", DataType::String, true)];
            let writer = Writer::new(&options, &Config::default()).unwrap();
            let mut tokenizer = Tokenizer::new(&options).unwrap();
            for _ in 0..2000 {
                let values: [String; 2] = [noise(), noise()];
                assert!(tokenizer.record(&values.concat()).unwrap().width() > 0);
                let batch =
                    favilla_common::value::batch_of(&schema, &[values.clone().map(Value::from).into()]).unwrap();
                let mut line = String::new();
                writer.rows(batch.columns(), &schema).unwrap()(0, &mut line).unwrap();
                let record = tokenizer.record(&line).unwrap();
                assert_eq!([record.get(0), record.get(1)], [Some(&*values[0]), Some(&*values[1])], "{line}");
            }
        }
    }
}
