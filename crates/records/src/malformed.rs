//! What becomes of a record that does not fit the schema.

use std::fmt;

use favilla_common::{Config, DataType, Error, Field, Options, Result};

use crate::errors;

const QUOTED_RECORD_BYTES: usize = 300;

favilla_common::settings! {
    /// The column that receives the text of a malformed record.
    CORRUPT_COLUMN: String = "_corrupt_record", key = "spark.sql.columnNameOfCorruptRecord";
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Keeps the record, with NULL for what cannot be read.
    Permissive,
    DropMalformed,
    FailFast,
}

/// What was wrong with a record.
pub enum Fault {
    Syntax(String),
    Width {
        found: usize,
        expected: usize,
    },
    Value {
        field: String,
        text: String,
        data_type: DataType,
    },
    /// A JSON key that the schema lacks, which is left out.
    UnknownField(String),
    /// More JSON after the record's first value, which is left out.
    MoreValues,
    /// A CSV line that ends inside quotes, which closes them.
    OpenQuote,
}

impl Fault {
    pub(crate) fn value(field: &str, text: &str, data_type: &DataType) -> Self {
        Self::Value { field: field.into(), text: excerpt(text).into(), data_type: data_type.clone() }
    }

    /// Whether the mode decides what becomes of the record.
    pub fn is_malformed(&self) -> bool {
        matches!(self, Self::Syntax(_) | Self::Width { .. } | Self::Value { .. })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(reason) => f.write_str(reason),
            Self::Width { found, expected } => write!(f, "{found} field(s) instead of {expected}"),
            Self::Value { field, text, data_type } => write!(f, "{text:?} in `{field}` is not of type {data_type}"),
            Self::UnknownField(name) => write!(f, "the schema lacks the field `{name}`"),
            Self::MoreValues => f.write_str("more JSON follows the first value"),
            Self::OpenQuote => f.write_str("a line ends inside quotes"),
        }
    }
}

#[derive(Clone)]
pub struct Policy {
    pub mode: Mode,
    pub corrupt_column: String,
}

impl Policy {
    pub fn new(options: &Options, config: &Config) -> Self {
        // Spark takes an unknown mode as the default.
        let mode = match options.get("mode").map(str::to_uppercase).as_deref() {
            Some("DROPMALFORMED") => Mode::DropMalformed,
            Some("FAILFAST") => Mode::FailFast,
            _ => Mode::Permissive,
        };
        Self {
            mode,
            corrupt_column: options
                .get("columnNameOfCorruptRecord")
                .map_or_else(|| config.get(CORRUPT_COLUMN), String::from),
        }
    }

    /// The position of the column for corrupt records, if the schema has it.
    pub fn corrupt_position(&self, schema: &[Field]) -> Result<Option<usize>> {
        match schema.iter().position(|field| *field.name == self.corrupt_column) {
            Some(at) if schema[at].data_type.collation().is_none() => {
                Err(errors::corrupt_column_type(&self.corrupt_column, &schema[at].data_type))
            }
            found => Ok(found),
        }
    }
}

pub fn fail_fast(record: &str, cause: impl fmt::Display) -> Error {
    errors::malformed_record(format_args!("{} ({cause})", excerpt(record)), "FAILFAST")
}

pub fn excerpt(record: &str) -> &str {
    &record[..record.floor_char_boundary(QUOTED_RECORD_BYTES)]
}
