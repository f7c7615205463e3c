//! The statistics of a column in a row group, a stripe or a file.

use std::cmp::{max_by, min_by};

use arrow::datatypes::{Decimal128Type, DecimalType};
use favilla_common::{DataType, Value};
use favilla_functions::compare::compare_values;
use favilla_functions::datetime::MICROS_PER_MILLI;
use orc_rust::proto::*;

use crate::orc::clock::MACHINE;

/// Longer strings are stored as looser bounds.
const MAX_BOUND_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub struct Summary {
    pub count: u64,
    pub has_null: bool,
    /// Strings are held as their bytes.
    pub range: Option<(Value, Value)>,
    /// Of whole numbers, of booleans, or of the lengths of strings.
    pub sum: i128,
    pub float_sum: f64,
}

impl Summary {
    pub fn widen(&mut self, low: Value, high: Value) {
        self.range = Some(match self.range.take() {
            Some((min, max)) => (min_by(min, low, compare_values), max_by(max, high, compare_values)),
            None => (low, high),
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.has_null |= other.has_null;
        self.sum += other.sum;
        self.float_sum += other.float_sum;
        if let Some((low, high)) = other.range.clone() {
            self.widen(low, high);
        }
    }

    /// `stored` is one of the types that ORC has.
    pub fn message(&self, stored: &DataType) -> ColumnStatistics {
        let (min, max) = self.range.as_ref().map_or((&Value::Null, &Value::Null), |(min, max)| (min, max));
        let sum = i64::try_from(self.sum).ok();
        let mut message = ColumnStatistics {
            number_of_values: Some(self.count),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        match stored {
            DataType::Boolean => message.bucket_statistics = Some(BucketStatistics { count: vec![self.sum as u64] }),
            DataType::Byte | DataType::Short | DataType::Int | DataType::Long => {
                message.int_statistics = Some(IntegerStatistics { minimum: min.as_int(), maximum: max.as_int(), sum });
            }
            DataType::Float | DataType::Double => {
                let (minimum, maximum) = (min.as_float(), max.as_float());
                message.double_statistics = Some(DoubleStatistics { minimum, maximum, sum: Some(self.float_sum) });
            }
            DataType::Decimal(_, scale) => {
                let text = |end: &Value| Some(Decimal128Type::format_decimal(end.as_decimal()?, 38, *scale as i8));
                message.decimal_statistics =
                    Some(DecimalStatistics { minimum: text(min), maximum: text(max), sum: None });
            }
            DataType::Date => {
                let day = |end: &Value| end.as_int().map(|day| day as i32);
                message.date_statistics = Some(DateStatistics { minimum: day(min), maximum: day(max) });
            }
            DataType::Timestamp => {
                let wall =
                    |end: &Value| end.as_int().map(|instant| MACHINE.to_local(instant).div_euclid(MICROS_PER_MILLI));
                let (minimum_utc, maximum_utc) = (wall(min), wall(max));
                message.timestamp_statistics =
                    Some(TimestampStatistics { minimum_utc, maximum_utc, ..Default::default() });
            }
            DataType::String if self.range.is_none() => message.string_statistics = Some(StringStatistics::default()),
            DataType::String => message.string_statistics = string_statistics(min, max, sum),
            DataType::Binary => message.binary_statistics = Some(BinaryStatistics { sum }),
            _ => {}
        }
        message
    }
}

/// `None` if an end is not UTF-8, which the message requires.
fn string_statistics(min: &Value, max: &Value, sum: Option<i64>) -> Option<StringStatistics> {
    let (min, max) = (str::from_utf8(min.as_bytes()?).ok()?, str::from_utf8(max.as_bytes()?).ok()?);
    let mut statistics = StringStatistics { sum, ..Default::default() };
    match min.split_at(min.floor_char_boundary(MAX_BOUND_BYTES)) {
        (all, "") => statistics.minimum = Some(all.into()),
        (start, _) => statistics.lower_bound = Some(start.into()),
    }
    let (start, rest) = max.split_at(max.floor_char_boundary(MAX_BOUND_BYTES));
    match rest.chars().next().and_then(|next| (next..=char::MAX).nth(1)) {
        Some(later) => statistics.upper_bound = Some(format!("{start}{later}")),
        None => statistics.maximum = Some(max.into()),
    }
    Some(statistics)
}
