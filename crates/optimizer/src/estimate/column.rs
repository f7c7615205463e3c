//! What is expected of the values in one column.

use favilla_common::{DataType, Value};
use favilla_plan::{ColumnId, ColumnStatistics};

#[derive(Clone, Copy, Debug)]
pub struct ColumnEstimate {
    pub distinct: f64,
    /// Whether `distinct` is only the number of rows, for lack of anything better.
    pub is_guess: bool,
    /// The size of the set from which the values are a random draw. Only conditions on this column shrink it.
    pub domain: f64,
    pub range: Option<(f64, f64)>,
    /// The mean of a count or a sum of positive values.
    pub mean_total: Option<f64>,
    pub null_fraction: f64,
    /// Tells the columns of one scan from those of another.
    pub table: Option<ColumnId>,
    pub table_distinct: f64,
    pub table_rows: f64,
    /// How many different rows of that table are left.
    pub surviving_rows: f64,
}

impl ColumnEstimate {
    pub fn unknown(rows: f64) -> Self {
        Self {
            distinct: rows,
            is_guess: true,
            domain: rows,
            range: None,
            mean_total: None,
            null_fraction: 0.0,
            table: None,
            table_distinct: rows,
            table_rows: rows,
            surviving_rows: rows,
        }
    }

    pub fn recorded(statistics: &ColumnStatistics, data_type: &DataType, rows: f64) -> Self {
        let bound = |value: &Option<Value>| position(value.as_ref()?);
        let range = bound(&statistics.min).zip(bound(&statistics.max)).filter(|(min, max)| min <= max);
        let room = match data_type {
            DataType::Boolean => Some(2.0),
            DataType::Float | DataType::Double => None,
            _ => range.map(|(min, max)| max - min + 1.0),
        };
        let known = statistics.distinct.into_iter().chain(room).reduce(f64::min);
        let distinct = known.unwrap_or(rows).min(rows).max(1.0);
        Self {
            distinct,
            is_guess: known.is_none(),
            domain: distinct,
            range,
            null_fraction: statistics.null_fraction.unwrap_or(0.0),
            table_distinct: distinct,
            ..Self::unknown(rows)
        }
    }

    pub fn within(self, rows: f64) -> Self {
        Self { distinct: self.distinct.min(rows).max(1.0), surviving_rows: self.surviving_rows.min(rows), ..self }
    }

    /// A value is lost only if every one of its rows is.
    pub fn thinned(self, rows: f64, kept: f64) -> Self {
        if kept >= rows {
            return self;
        }
        let log_of_loss = (-kept.max(0.0) / rows).ln_1p();
        let surviving = |values: f64| (-values * (log_of_loss * rows / values).exp_m1()).max(1.0);
        Self { distinct: surviving(self.distinct), surviving_rows: surviving(self.surviving_rows), ..self }
    }

    /// After a condition on this column that keeps a share of its values, and no NULL.
    pub fn narrowed(self, share: f64) -> Self {
        let (distinct, domain) = ((self.distinct * share).max(1.0), (self.domain * share).max(1.0));
        Self { distinct, domain, null_fraction: 0.0, ..self }
    }

    /// The inputs of a union mostly hold the same kind of thing, so their values are taken to overlap.
    pub fn united(self, other: Self) -> Self {
        let (larger, smaller) = if self.distinct >= other.distinct { (self, other) } else { (other, self) };
        let is_constant = smaller.table_distinct == 1.0;
        Self {
            distinct: larger.distinct + f64::from(u8::from(is_constant)),
            domain: self.domain.max(other.domain),
            range: self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            table_rows: self.table_rows + other.table_rows,
            surviving_rows: self.surviving_rows + other.surviving_rows,
            ..larger
        }
    }
}

/// Where a value lies on a line, in steps of its type's smallest unit.
pub fn position(value: &Value) -> Option<f64> {
    match value {
        Value::Int(value) => Some(*value as f64),
        Value::Decimal(digits) => Some(*digits as f64),
        Value::Float(value) => Some(value.0).filter(|value| value.is_finite()),
        _ => None,
    }
}
