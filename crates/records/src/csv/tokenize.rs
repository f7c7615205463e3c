//! Cuts CSV text into fields. Programs rely on how Spark reads broken quoting, so that is kept too.

use std::ops::Range;

use favilla_common::errors::{invalid_option, unsupported};
use favilla_common::{Error, Options, Result};

use super::dialect::{Dialect, first_bytes, is_blank};
use crate::errors;
use crate::malformed::excerpt;

const DEFAULT_MAX_FIELDS: usize = 20_480;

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
    /// The delimiter and the quote, if each is one byte and nothing else can end a value or be trimmed from it.
    simple: Option<(u8, u8)>,
    /// The characters that end a record, with `multi_line`.
    line_breaks: Vec<char>,
    max_fields: usize,
    max_characters: Option<usize>,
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
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<&'a str> {
        self.written(position).filter(|value| *value != self.tokenizer.dialect.null)
    }

    #[inline(always)]
    fn written(&self, position: usize) -> Option<&'a str> {
        match self.tokenizer.tokens.get(position)? {
            Token::Null => None,
            Token::Plain(range) => self.text.get(range.clone()),
            Token::Unquoted(range) => self.tokenizer.buffer.get(range.clone()),
        }
    }

    #[inline]
    fn within_limits(self) -> Result<Self> {
        let Tokenizer { max_fields, max_characters, .. } = *self.tokenizer;
        let is_longer = |limit: &usize| {
            (0..self.width()).filter_map(|at| self.written(at)).any(|value| value.encode_utf16().count() > *limit)
        };
        match max_characters.filter(is_longer) {
            _ if self.width() > max_fields => Err(unreadable(self.text, format_args!("maxColumns is {max_fields}"))),
            Some(limit) => Err(unreadable(self.text, format_args!("maxCharsPerColumn is {limit}"))),
            None => Ok(self),
        }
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
        let line_breaks = match options.get("lineSep") {
            _ if !multi_line => vec![],
            None | Some("\r\n") => vec!['\n', '\r'],
            Some(single) if single.len() == 1 => single.chars().collect(),
            Some(other) => return Err(unsupported(format_args!("multiLine together with the lineSep {other:?}"))),
        };
        let stops = first_bytes(dialect.delimiter.chars().take(1).chain(line_breaks.iter().copied()));
        let simple = match (dialect.delimiter.as_bytes(), dialect.quote) {
            _ if multi_line || dialect.trim_start || dialect.trim_end => None,
            // No text holds this byte.
            ([delimiter], None) => Some((*delimiter, u8::MAX)),
            ([delimiter], Some(quote)) => quote.is_ascii().then_some((*delimiter, quote as u8)),
            _ => None,
        };
        let limit = |key| options.parsed::<i32>(key, "an integer").map(|limit| usize::try_from(limit?).ok());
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
            simple,
            line_breaks,
            max_fields: limit("maxColumns")?.unwrap_or(DEFAULT_MAX_FIELDS),
            max_characters: limit("maxCharsPerColumn")?,
            tokens: vec![],
            buffer: String::new(),
            ended_inside_quotes: false,
        })
    }

    /// Whether a line holds no record.
    pub fn skips(&self, line: &str) -> bool {
        let blank = if self.multi_line { line.starts_with(&self.line_breaks[..]) } else { line.chars().all(is_blank) };
        blank || self.dialect.comment.is_some_and(|comment| line.starts_with(comment))
    }

    pub fn delimiter(&self) -> &str {
        &self.dialect.delimiter
    }

    /// The record at the start of `text`.
    pub fn record<'a>(&'a mut self, text: &'a str) -> Result<Record<'a>> {
        self.tokens.clear();
        self.buffer.clear();
        self.ended_inside_quotes = false;
        let mut at = 0;
        loop {
            if let Some((delimiter, quote)) = self.simple {
                match self.unquoted_fields(text.as_bytes(), at, delimiter, quote) {
                    Some(quoted) => at = quoted,
                    None => return Record { text, tokenizer: self }.within_limits(),
                }
            } else if self.dialect.trim_start {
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
                return Record { text: &text[..end], tokenizer: self }.within_limits();
            }
            at = end + self.dialect.delimiter.len();
        }
    }

    /// Takes the fields from `start` up to the next quoted one, and gives its start. `None` if the text ends first.
    #[inline]
    fn unquoted_fields(&mut self, bytes: &[u8], mut start: usize, delimiter: u8, quote: u8) -> Option<usize> {
        let token = |range: Range<usize>| if range.is_empty() { Token::Null } else { Token::Plain(range) };
        if bytes.get(start) == Some(&quote) {
            return Some(start);
        }
        for block in (start..bytes.len()).step_by(64) {
            let mut marks = places_of(delimiter, &bytes[block..]);
            while marks != 0 {
                let end = block + marks.trailing_zeros() as usize;
                self.tokens.push(token(start..end));
                (start, marks) = (end + 1, marks & (marks - 1));
                if bytes.get(start) == Some(&quote) {
                    return Some(start);
                }
            }
        }
        self.tokens.push(token(start..bytes.len()));
        None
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
            self.stops[usize::from(*byte)]
                && (self.is_delimiter(text, at) || self.line_breaks.contains(&char::from(*byte)))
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
                    StrayQuote::Fail => return Err(unreadable(text, "a quote is not escaped")),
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

fn unreadable(record: &str, reason: impl std::fmt::Display) -> Error {
    errors::unreadable_csv(format_args!("{} ({reason})", excerpt(record)))
}

/// A bit for each of the first 64 bytes that is `wanted`.
#[inline(always)]
fn places_of(wanted: u8, bytes: &[u8]) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    /// Multiplying by it moves the lowest bit of each byte to the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let of_word = |word: &[u8; 8]| {
        let differences = u64::from_le_bytes(*word) ^ u64::from_le_bytes([wanted; 8]);
        let zeros = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
        (zeros >> 7).wrapping_mul(GATHER) >> 56
    };
    let of_words = |words: &[[u8; 8]]| words.iter().rev().fold(0, |marks, word| marks << 8 | of_word(word));
    if let Some(block) = bytes.first_chunk::<64>() {
        return of_words(block.as_chunks().0);
    }
    match bytes.last_chunk() {
        Some(last) => of_words(bytes.as_chunks().0) | of_word(last) << (bytes.len() - 8),
        None => bytes.iter().rev().fold(0, |marks, byte| marks << 1 | u64::from(*byte == wanted)),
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
    fn delimiters_are_found_in_any_place() {
        for (length, place) in (1..140).flat_map(|length| (0..length).map(move |place| (length, place))) {
            let line = format!("{},{}", "-".repeat(place), "-".repeat(length - place - 1));
            let mut tokenizer = Tokenizer::new(&Options::default()).unwrap();
            let record = tokenizer.record(&line).unwrap();
            assert_eq!((record.width(), record.get(0).map_or(0, str::len)), (2, place));
        }
    }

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
