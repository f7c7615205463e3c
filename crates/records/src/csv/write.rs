//! Rows to CSV text.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use favilla_common::{Config, DataType, Field, Options, Result};
use favilla_functions::text;
use itertools::Itertools;

use super::dialect::{Dialect, first_bytes, is_blank};
use crate::scalars::{Cells, ScalarWriter, TAME_CHARACTERS, copied};

#[derive(Clone)]
pub struct Writer {
    dialect: Dialect,
    scalars: ScalarWriter,
    empty: String,
    quote_all: bool,
    /// Whether a value is quoted just because it holds a quote.
    escape_quotes: bool,
    /// A value with none of these bytes needs no quotes.
    special: [bool; 256],
    config: Config,
}

impl Writer {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let dialect = Dialect::new(options, true)?;
        let marks = ['\n', '\r', dialect.comment.unwrap_or('#')];
        Ok(Self {
            special: first_bytes(dialect.delimiter.chars().chain(dialect.quote).chain(marks)),
            config: config.clone(),
            dialect,
            scalars: ScalarWriter::new(options, config)?,
            empty: options.get("emptyValue").unwrap_or("\"\"").into(),
            quote_all: options.flag("quoteAll")?.unwrap_or(false),
            escape_quotes: options.flag("escapeQuotes")?.unwrap_or(true),
        })
    }

    pub fn header(&self, schema: &[Field], out: &mut String) {
        for (at, field) in schema.iter().enumerate() {
            self.separate(at, out);
            self.field(at, Some(&field.name), out);
        }
    }

    #[inline]
    fn separate(&self, position: usize, out: &mut String) {
        match self.dialect.delimiter.as_bytes() {
            _ if position == 0 => {}
            [single] => out.push(char::from(single & 0x7f)),
            _ => out.push_str(&self.dialect.delimiter),
        }
    }

    /// Whether a value is written just as it is.
    #[inline]
    fn is_bare(&self, value: &str) -> bool {
        let bytes = value.as_bytes();
        let is_trim = bytes.first().is_some_and(|first| *first > b' ') && bytes[bytes.len() - 1] > b' ';
        is_trim && !bytes.iter().fold(self.quote_all, |found, byte| found | self.special[usize::from(*byte)])
    }

    /// What appends one row of these columns, without a line break.
    pub fn rows<'a>(&'a self, columns: &[ArrayRef], schema: &[Field]) -> Result<Cells<'a>> {
        let tame_is_bare = self.is_bare(TAME_CHARACTERS);
        let column = |(array, field): (&ArrayRef, &Field)| {
            let is_bare = tame_is_bare && self.scalars.is_tame(&field.data_type);
            Result::<_>::Ok((array.logical_nulls(), self.cells(array, &field.data_type)?, is_bare))
        };
        let columns: Vec<_> = columns.iter().zip(schema).map(column).try_collect()?;
        let scratch = std::cell::RefCell::new(String::new());
        Ok(Box::new(move |row, out| {
            let value = &mut *scratch.borrow_mut();
            for (at, (nulls, cells, is_bare)) in columns.iter().enumerate() {
                self.separate(at, out);
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    self.field(at, None, out);
                    continue;
                }
                let start = out.len();
                cells(row, out)?;
                if !is_bare && !self.is_bare(&out[start..]) {
                    value.clear();
                    value.push_str(&out[start..]);
                    out.truncate(start);
                    self.field(at, Some(value), out);
                }
            }
            Ok(())
        }))
    }

    /// Only `to_csv` takes nested values. They look much as they do when cast to a string.
    fn cells<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        Ok(match data_type {
            DataType::Binary => copied(text::display(array, &DataType::Binary, &self.config)?),
            DataType::Array(list_type) => {
                let list = array.as_list::<i32>();
                let (offsets, element) = (list.offsets().clone(), self.parts(list.values(), &list_type.element)?);
                Box::new(move |row, out| {
                    let elements = offsets[row] as usize..offsets[row + 1] as usize;
                    listed(['[', ']'], elements, out, |at, first, out| element(at, !first, out))
                })
            }
            DataType::Map(map_type) => {
                let map = array.as_map();
                let (key, value) = (self.parts(map.keys(), &map_type.key)?, self.parts(map.values(), &map_type.value)?);
                let offsets = map.offsets().clone();
                Box::new(move |row, out| {
                    listed(['{', '}'], offsets[row] as usize..offsets[row + 1] as usize, out, |at, first, out| {
                        key(at, !first, out)?;
                        out.push_str(" ->");
                        value(at, true, out)
                    })
                })
            }
            DataType::Struct(fields) => {
                let columns = array.as_struct().columns().to_vec();
                let parts: Vec<_> = columns
                    .iter()
                    .zip(fields.iter())
                    .map(|(column, field)| self.parts(column, &field.data_type))
                    .try_collect()?;
                // Spark puts a space before a NULL even in the first field.
                let first_nulls = columns.first().and_then(Array::logical_nulls);
                Box::new(move |row, out| {
                    let starts_null = first_nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                    listed(['{', '}'], 0..parts.len(), out, |at, first, out| parts[at](row, !first || starts_null, out))
                })
            }
            other => self.scalars.cells(array, other)?,
        })
    }

    /// What appends a part of a nested value, after a space if asked. An empty marker of NULL gets no space.
    fn parts<'a>(
        &'a self,
        array: &ArrayRef,
        data_type: &DataType,
    ) -> Result<impl Fn(usize, bool, &mut String) -> Result<()> + use<'a>> {
        let (nulls, cells) = (array.logical_nulls(), self.cells(array, data_type)?);
        Ok(move |at, spaced: bool, out: &mut String| {
            let present = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
            out.extend((spaced && (present || !self.dialect.null.is_empty())).then_some(' '));
            if present {
                return cells(at, out);
            }
            out.push_str(&self.dialect.null);
            Ok(())
        })
    }

    fn field(&self, position: usize, value: Option<&str>, out: &mut String) {
        let Dialect { delimiter, quote, escape, escape_escape, comment, trim_start, trim_end, null } = &self.dialect;
        let mut text = value.unwrap_or(null);
        text = if *trim_start { text.trim_start_matches(is_blank) } else { text };
        text = if *trim_end { text.trim_end_matches(is_blank) } else { text };
        let is_marker = value.is_none() || text.is_empty();
        if value.is_some() && text.is_empty() {
            text = &self.empty;
        }
        // A marker that is a pair of quotes stands for a quoted empty value.
        if is_marker && quote.is_some_and(|quote| text.chars().eq([quote; 2])) {
            return out.push_str(text);
        }
        if !self.quote_all && !text.bytes().any(|byte| self.special[usize::from(byte)]) {
            return out.push_str(text);
        }
        let forces_quotes = |c| matches!(c, '\n' | '\r') || (self.escape_quotes && Some(c) == *quote);
        let needs_quotes = self.quote_all
            || text.contains(delimiter.as_str())
            || text.contains(forces_quotes)
            || text.starts_with(|c| Some(c) == *quote || (position == 0 && c == comment.unwrap_or('#')));
        let Some(quote) = quote.filter(|_| needs_quotes) else { return out.push_str(text) };
        out.push(quote);
        let mut written = 0;
        for (at, found) in text.match_indices([quote, escape.unwrap_or(quote)]) {
            out.push_str(&text[written..at]);
            out.extend(if found.starts_with(quote) { *escape } else { *escape_escape });
            written = at;
        }
        out.push_str(&text[written..]);
        out.push(quote);
    }
}

/// `write` also learns whether its item is the first.
fn listed(
    brackets: [char; 2],
    items: Range<usize>,
    out: &mut String,
    write: impl Fn(usize, bool, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for at in items.clone() {
        out.extend((at > items.start).then_some(','));
        write(at, at == items.start, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}
