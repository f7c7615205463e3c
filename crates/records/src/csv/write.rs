//! Rows to CSV text.

use arrow::array::{Array, ArrayRef};
use favilla_common::{Config, DataType, Field, Options, Result};
use favilla_functions::text;
use itertools::Itertools;

use super::dialect::{Dialect, first_bytes, is_blank};
use crate::scalars::{Cells, ScalarWriter, copied};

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
        schema.iter().enumerate().for_each(|(at, field)| self.field(at, Some(&field.name), out));
    }

    /// What appends one row of these columns, without a line break.
    pub fn rows<'a>(&'a self, columns: &[ArrayRef], schema: &[Field]) -> Result<Cells<'a>> {
        let column = |(array, field): (&ArrayRef, &Field)| {
            let cells = match &field.data_type {
                DataType::Binary => copied(text::display(array, &DataType::Binary, &self.config)?),
                other => self.scalars.cells(array, other)?,
            };
            Result::<_>::Ok((array.logical_nulls(), cells))
        };
        let columns: Vec<_> = columns.iter().zip(schema).map(column).try_collect()?;
        let scratch = std::cell::RefCell::new(String::new());
        Ok(Box::new(move |row, out| {
            let value = &mut *scratch.borrow_mut();
            for (at, (nulls, cells)) in columns.iter().enumerate() {
                let present = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                value.clear();
                if present {
                    cells(row, value)?;
                }
                self.field(at, present.then_some(value), out);
            }
            Ok(())
        }))
    }

    fn field(&self, position: usize, value: Option<&str>, out: &mut String) {
        let Dialect { delimiter, quote, escape, escape_escape, comment, trim_start, trim_end, null } = &self.dialect;
        if position > 0 {
            delimiter.chars().for_each(|character| out.push(character));
        }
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
            || text.contains(forces_quotes)
            || text.contains(delimiter.as_str())
            || text.starts_with(|c| Some(c) == *quote || (position == 0 && c == comment.unwrap_or('#')));
        let Some(quote) = quote.filter(|_| needs_quotes) else { return out.push_str(text) };
        out.push(quote);
        for character in text.chars() {
            out.extend(if character == quote { *escape } else { escape_escape.filter(|_| Some(character) == *escape) });
            out.push(character);
        }
        out.push(quote);
    }
}
