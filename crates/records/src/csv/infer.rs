//! Finds the names and types of CSV columns.

use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, names};
use favilla_functions::pattern::Pattern;
use itertools::Itertools;

use super::Record;
use super::parse::FloatWords;
use crate::scalars::{ScalarReader, parse_boolean, parse_double};
use crate::variants;

/// The names that a first record gives. Missing and repeated ones get their position.
pub fn column_names(first: &Record, is_header: bool, config: &Config) -> Vec<String> {
    let key = |name: &str| if config.get(CASE_SENSITIVE) { name.to_owned() } else { names::fold(name).into_owned() };
    let given = (0..first.width()).map(|at| first.get(at).filter(|name| is_header && !name.is_empty())).collect_vec();
    let counts = given.iter().flatten().counts_by(|name| key(name));
    let name = |(at, name): (usize, &Option<&str>)| match name {
        None => format!("_c{at}"),
        Some(name) if counts[&key(name)] > 1 => format!("{name}{at}"),
        Some(name) => name.to_string(),
    };
    given.iter().enumerate().map(name).collect()
}

#[derive(Clone)]
pub struct Inference {
    types: Vec<DataType>,
    scalars: ScalarReader,
    float_words: FloatWords,
    /// `None` if dates are not looked for.
    date: Option<Pattern>,
    single_column: Option<Field>,
}

impl Inference {
    pub fn new(width: usize, options: &Options, config: &Config) -> Result<Self> {
        let scalars = ScalarReader::new(options, config)?;
        let date = scalars.date.clone().map_or_else(|| Pattern::for_parsing("yyyy-MM-dd"), Ok)?;
        let date = scalars.prefers_date.then_some(date);
        Ok(Self {
            types: vec![DataType::Null; width],
            scalars,
            float_words: FloatWords::new(options),
            date,
            single_column: variants::single_column(options).map(variants::single_field),
        })
    }

    pub fn add(&mut self, record: &Record) {
        for at in 0..self.types.len() {
            if let Some(text) = record.get(at)
                && !text.is_empty()
                && !self.scalars.plainly_fits(text, &self.types[at])
            {
                let found = self.type_of(text, &self.types[at]);
                self.widen(at, found);
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        other.types.into_iter().enumerate().for_each(|(at, found)| self.widen(at, found));
        self
    }

    pub fn schema(self, names: Vec<String>) -> Fields {
        if let Some(field) = self.single_column {
            return [field].into();
        }
        let field = |(name, found): (String, DataType)| {
            Field::new(name, if found == DataType::Null { DataType::String } else { found }, true)
        };
        names.into_iter().zip(self.types).map(field).collect()
    }

    /// The first type that fits, trying none that is narrower than the column already is.
    fn type_of(&self, text: &str, so_far: &DataType) -> DataType {
        use DataType::*;
        let from = match so_far {
            Long => 1,
            Decimal(..) => 2,
            Double => 3,
            Date => 4,
            Timestamp | TimestampNtz => 5,
            Boolean => 6,
            _ => 0,
        };
        let attempt = |step| match step {
            0 => text.parse::<i32>().ok().map(|_| Int),
            1 => text.parse::<i64>().ok().map(|_| Long),
            2 if !self.scalars.locale.is_english() => {
                whole_digits(&self.scalars.locale.plain(text)?).map(|digits| Decimal(digits, 0))
            }
            2 => whole_digits(text).map(|digits| Decimal(digits, 0)),
            3 => parse_double(text).or_else(|| self.float_words.get(text)).map(|_| Double),
            4 => self.date.as_ref()?.parse_date(text).map(|_| Date),
            5 => self.scalars.timestamp_type(text),
            _ => parse_boolean(text).map(|_| Boolean),
        };
        (from..=6).find_map(attempt).unwrap_or(String)
    }

    fn widen(&mut self, at: usize, found: DataType) {
        use DataType::*;
        let digits =
            |data_type: &DataType| favilla_functions::decimal::shape(data_type).map_or(0, |(precision, _)| precision);
        self.types[at] = match (&self.types[at], &found) {
            (known, _) if *known == found => return,
            (Null, other) | (other, Null) => other.clone(),
            (Int, Long) | (Long, Int) => Long,
            (Double, number) | (number, Double) if number.is_numeric() => Double,
            (a, b) if a.is_numeric() && b.is_numeric() => Decimal(digits(a).max(digits(b)), 0),
            (Timestamp, TimestampNtz) | (TimestampNtz, Timestamp) => Timestamp,
            // Only the default reading of a timestamp takes a bare date.
            (Date, time @ (Timestamp | TimestampNtz)) | (time @ (Timestamp | TimestampNtz), Date)
                if self.scalars.date.is_none() && self.scalars.timestamp.is_none() =>
            {
                time.clone()
            }
            _ => String,
        };
    }
}

/// The number of digits of a whole number that a decimal can hold.
fn whole_digits(text: &str) -> Option<u8> {
    let body = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = || body.strip_suffix('.').unwrap_or(body).bytes();
    let count = digits().skip_while(|digit| *digit == b'0').count().max(1);
    (digits().next().is_some() && digits().all(|byte| byte.is_ascii_digit()) && count <= MAX_DECIMAL_PRECISION.into())
        .then_some(count as u8)
}
