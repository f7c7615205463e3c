//! CSV records to typed columns.

use arrow::array::{ArrayRef, RecordBatch};
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, names};
use favilla_functions::variant::Decoded;
use itertools::Itertools;

use super::Record;
use crate::builder::Builder;
use crate::malformed::fail_fast;
use crate::scalars::ScalarReader;
use crate::{Fault, Mode, Policy, errors, variants};

favilla_common::settings! {
    /// Whether a CSV record counts as malformed only by the columns that the query reads.
    COLUMN_PRUNING: bool = "true", key = "spark.sql.csv.parser.columnPruning.enabled";
}

/// The texts that stand for the floats without digits, and whether any of them ends in a digit.
#[derive(Clone)]
pub(super) struct FloatWords([(String, f64); 3], bool);

impl FloatWords {
    pub fn new(options: &Options) -> Self {
        let words = [
            ("nanValue", "NaN", f64::NAN),
            ("positiveInf", "Inf", f64::INFINITY),
            ("negativeInf", "-Inf", f64::NEG_INFINITY),
        ];
        let words = words.map(|(key, default, value)| (options.get(key).unwrap_or(default).to_owned(), value));
        let ends_in_digit = words.iter().any(|(word, _)| word.ends_with(|c: char| c.is_ascii_digit()));
        Self(words, ends_in_digit)
    }

    #[inline]
    pub fn get(&self, text: &str) -> Option<f64> {
        if !self.1 && text.as_bytes().last().is_some_and(u8::is_ascii_digit) {
            return None;
        }
        self.0.iter().find(|(word, _)| word == text).map(|(_, value)| *value)
    }
}

pub struct Parser {
    mode: Mode,
    scalars: ScalarReader,
    float_words: FloatWords,
    /// The columns that records hold: all but the one for corrupt records.
    stored: Vec<Field>,
    /// For each column of `rows`, its position in a record; `None` for the corrupt record.
    sources: Vec<Option<usize>>,
    /// Columns that nobody reads, converted to learn whether the record is malformed.
    checked: Vec<(usize, Builder)>,
    checks_width: bool,
    /// Whether each record is one variant.
    is_single: bool,
    /// The keys of that variant, if a header gave them.
    keys: Vec<String>,
    /// Whether each of its fields has been a string, which it then stays.
    are_strings: Vec<bool>,
    enforces_schema: bool,
    case_sensitive: bool,
    rows: Builder,
    /// That of the last record that had one, until it is taken.
    pub fault: Option<Fault>,
}

impl Parser {
    /// Builds the `wanted` columns of `schema`.
    pub fn new(schema: &Fields, wanted: &[usize], options: &Options, config: &Config) -> Result<Self> {
        let policy = Policy::new(options, config);
        let corrupt = policy.corrupt_position(schema)?;
        variants::check_single_column(schema, options, config)?;
        let is_single = variants::single_column(options).is_some();
        let stored = schema
            .iter()
            .enumerate()
            .filter(|(at, _)| Some(*at) != corrupt)
            .map(|(_, field)| field.clone())
            .collect_vec();
        let source =
            |at: &usize| (Some(*at) != corrupt).then(|| at - usize::from(corrupt.is_some_and(|corrupt| corrupt < *at)));
        let sources = wanted.iter().map(source).collect_vec();
        let pruning = options
            .flag("columnPruning")?
            .unwrap_or(config.get(COLUMN_PRUNING) && options.flag("multiLine")? != Some(true));
        // Spark refuses to read the corrupt column alone; we give what it gives once the whole row is cached.
        let unread = if sources == [None] { stored.as_slice() } else { &[] };
        Ok(Self {
            mode: policy.mode,
            scalars: ScalarReader::new(options, config)?,
            float_words: FloatWords::new(options),
            checked: unread.iter().map(|field| Builder::new(&field.data_type)).enumerate().collect(),
            checks_width: !pruning || sources.contains(&None) || sources.len() == stored.len(),
            enforces_schema: options.flag("enforceSchema")?.unwrap_or(true),
            case_sensitive: config.get(CASE_SENSITIVE),
            rows: Builder::new(&DataType::structure(wanted.iter().map(|at| schema[*at].clone()))),
            is_single,
            keys: vec![],
            are_strings: vec![],
            fault: None,
            sources,
            stored,
        })
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Whether the header names the columns that are read. If not, and `enforceSchema` is off, that is an error.
    pub fn check_header(&mut self, header: &Record) -> Result<bool> {
        if self.is_single {
            self.keys =
                (0..header.width()).map(|at| header.get(at).map_or_else(|| format!("_c{at}"), String::from)).collect();
            self.are_strings = vec![false; self.keys.len()];
            return Ok(true);
        }
        // Inference numbers a name that is missing or repeated.
        let matches = |at: &usize| {
            let (given, name) = (header.get(*at).unwrap_or("_c"), &*self.stored[*at].name);
            let unnumbered = name.strip_suffix(&at.to_string()).filter(|_| self.enforces_schema);
            [Some(name), unnumbered].into_iter().flatten().any(|name| names::same(given, name, self.case_sensitive))
        };
        let agrees =
            self.sources.iter().flatten().all(matches) && (!self.checks_width || header.width() == self.stored.len());
        if agrees || self.enforces_schema {
            return Ok(agrees);
        }
        Err(errors::header_mismatch(header.text, self.stored.iter().map(|field| &field.name).join(", ")))
    }

    pub fn push(&mut self, record: &Record) -> Result<()> {
        if self.is_single {
            return self.push_whole(record);
        }
        let mut bad_column = None;
        for (source, column) in self.sources.iter().zip(&mut self.rows.children) {
            match source.and_then(|position| record.get(position)) {
                None => column.push_null(),
                Some(text) if convert(text, &self.scalars, &self.float_words, column) => {}
                Some(text) => {
                    self.scalars.check_rejected(text, &column.data_type)?;
                    column.push_null();
                    bad_column = bad_column.or(*source);
                }
            }
        }
        for (position, column) in &mut self.checked {
            if record.get(*position).is_some_and(|text| !convert(text, &self.scalars, &self.float_words, column)) {
                bad_column = bad_column.or(Some(*position));
            }
            column.truncate(0);
        }
        let (found, expected) = (record.width(), self.stored.len());
        match bad_column {
            _ if self.checks_width && found != expected => self.malformed(record, Fault::Width { found, expected }),
            Some(at) => {
                let Field { name, data_type, .. } = &self.stored[at];
                self.malformed(record, Fault::value(name, record.get(at).unwrap_or_default(), data_type))
            }
            None => {
                self.rows.close_full();
                Ok(())
            }
        }
    }

    fn push_whole(&mut self, record: &Record) -> Result<()> {
        let (found, expected) = (record.width(), if self.keys.is_empty() { record.width() } else { self.keys.len() });
        if let Some(column) = self.rows.children.iter_mut().find(|column| column.data_type == DataType::Variant) {
            let pushed = column.push_variant(|encoder| {
                let object = encoder.begin();
                for at in 0..found.min(expected) {
                    match self.keys.get(at) {
                        Some(key) => encoder.key(key),
                        None => encoder.key(&format!("_c{at}")),
                    }
                    let value = match (record.get(at), self.are_strings.get(at)) {
                        (None, _) => Decoded::Null,
                        (Some(text), Some(true)) => Decoded::String(text),
                        (Some(text), _) => self.scalars.variant(text),
                    };
                    if let (Decoded::String(_), Some(is_string)) = (&value, self.are_strings.get_mut(at)) {
                        *is_string = true;
                    }
                    encoder.scalar(value)?;
                }
                encoder.end_object(object, false)
            });
            if let Err(error) = pushed {
                return self.malformed(record, Fault::Syntax(error.message.clone()));
            }
        }
        if found != expected {
            return self.malformed(record, Fault::Width { found, expected });
        }
        self.rows.close();
        Ok(())
    }

    /// Adds the row of an empty text, which is not malformed.
    pub fn push_empty(&mut self) {
        self.rows.close();
    }

    pub fn push_null(&mut self) {
        self.rows.push_null();
    }

    pub fn finish_batch(&mut self) -> Result<RecordBatch> {
        self.rows.finish_batch()
    }

    pub fn finish_structs(&mut self) -> Result<ArrayRef> {
        self.rows.finish()
    }

    #[cold]
    fn malformed(&mut self, record: &Record, fault: Fault) -> Result<()> {
        let row = self.rows.len();
        match self.mode {
            Mode::Permissive => {
                if let Some(column) =
                    self.sources.iter().position(Option::is_none).map(|at| &mut self.rows.children[at])
                {
                    column.truncate(row);
                    column.push_bytes(record.text.as_bytes());
                }
                self.rows.close();
            }
            Mode::DropMalformed => self.rows.truncate(row),
            Mode::FailFast => return Err(fail_fast(record.text, fault)),
        }
        self.fault = Some(fault);
        Ok(())
    }
}

/// Whether the text spells a value of the column's type, which is then appended.
#[inline(always)]
fn convert(text: &str, scalars: &ScalarReader, float_words: &FloatWords, column: &mut Builder) -> bool {
    match matches!(column.data_type, DataType::Float | DataType::Double).then(|| float_words.get(text)).flatten() {
        Some(value) => column.push_float(value),
        None => return scalars.push(text, column).is_some(),
    }
    true
}
