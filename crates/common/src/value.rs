//! One value of any type, for literals, statistics and partition values. Rows of data stay in Arrow arrays.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType as Arrow, *};
use serde::{Deserialize, Serialize};

use crate::layout::{self, arrow_type};

/// A value whose meaning is given by a [`crate::DataType`] kept beside it.
///
/// Equality is of representation, not SQL's: NULL equals NULL, and `0.0` differs from `-0.0`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    Null,
    Boolean(bool),
    /// Any integer; also days of a date, microseconds of a timestamp or a day-time interval,
    /// nanoseconds of a time, and months of a year-month interval.
    Int(i64),
    /// A float or a double.
    Float(FloatBits),
    /// The digits of a decimal, without its point.
    Decimal(i128),
    String(Arc<str>),
    Binary(Arc<[u8]>),
    Interval {
        months: i32,
        days: i32,
        micros: i64,
    },
    Array(Arc<[Value]>),
    Map(Arc<[(Value, Value)]>),
    Struct(Arc<[Value]>),
}

/// A double that compares and hashes by its bits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FloatBits(pub f64);

impl PartialEq for FloatBits {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for FloatBits {}

impl Hash for FloatBits {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// Runs `$body` with `$t` bound to the Arrow type, if `$arrow` is one that [`Value::Int`] holds.
macro_rules! with_int_type {
    ($arrow:expr, $t:ident => $body:expr) => {
        with_int_type!($arrow, $t, $body, Arrow::Int8 => Int8Type, Arrow::Int16 => Int16Type, Arrow::Int32 => Int32Type,
            Arrow::Int64 => Int64Type, Arrow::Date32 => Date32Type, Arrow::Timestamp(..) => TimestampMicrosecondType,
            Arrow::Time64(_) => Time64NanosecondType, Arrow::Duration(_) => DurationMicrosecondType,
            Arrow::Interval(_) => IntervalYearMonthType)
    };
    ($arrow:expr, $t:ident, $body:expr, $($pattern:pat => $type:ty),*) => {
        match $arrow {
            $($pattern => { type $t = $type; $body })*
            other => unreachable!("{other} is not the layout of a Spark type"),
        }
    };
}

impl Value {
    pub fn float(value: f64) -> Self {
        Self::Float(FloatBits(value))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Boolean(value) = self { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(value) = self { Some(value.0) } else { None }
    }

    pub fn as_decimal(&self) -> Option<i128> {
        if let Self::Decimal(value) = self { Some(*value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(value) = self { Some(value) } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Binary(value) = self { Some(value) } else { None }
    }

    /// The elements of an array or the fields of a struct.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::Array(values) | Self::Struct(values) = self { Some(values) } else { None }
    }

    pub fn as_map(&self) -> Option<&[(Value, Value)]> {
        if let Self::Map(entries) = self { Some(entries) } else { None }
    }

    /// Reads one row of an array that has the engine's layout.
    #[allow(clippy::unnecessary_cast, reason = "the macro also covers narrower integers")]
    pub fn from_array(array: &dyn Array, row: usize) -> Self {
        if array.data_type().is_null() || array.is_null(row) {
            return Self::Null;
        }
        let all = |array: &dyn Array| (0..array.len()).map(|i| Self::from_array(array, i)).collect::<Vec<_>>();
        match array.data_type() {
            Arrow::Boolean => Self::Boolean(array.as_boolean().value(row)),
            Arrow::Float32 => Self::float(array.as_primitive::<Float32Type>().value(row).into()),
            Arrow::Float64 => Self::float(array.as_primitive::<Float64Type>().value(row)),
            Arrow::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            Arrow::Utf8View => Self::String(array.as_string_view().value(row).into()),
            Arrow::BinaryView => Self::Binary(array.as_binary_view().value(row).into()),
            Arrow::Interval(IntervalUnit::MonthDayNano) => {
                let interval = array.as_primitive::<IntervalMonthDayNanoType>().value(row);
                Self::Interval { months: interval.months, days: interval.days, micros: interval.nanoseconds }
            }
            Arrow::List(_) => Self::Array(all(&array.as_list::<i32>().value(row)).into()),
            Arrow::Map(..) => {
                let entries = array.as_map().value(row);
                Self::Map(all(entries.column(0)).into_iter().zip(all(entries.column(1))).collect())
            }
            Arrow::Struct(_) => {
                Self::Struct(array.as_struct().columns().iter().map(|c| Self::from_array(c, row)).collect())
            }
            other => Self::Int(with_int_type!(other, T => array.as_primitive::<T>().value(row) as i64)),
        }
    }

    /// An array that holds this value `rows` times.
    pub fn to_array(&self, data_type: &crate::DataType, rows: usize) -> ArrayRef {
        Self::collect(&vec![self; rows], data_type)
    }

    /// An array of the given values, which all have `data_type`.
    pub fn collect(values: &[&Value], data_type: &crate::DataType) -> ArrayRef {
        build(values, &arrow_type(data_type))
    }
}

fn build(values: &[&Value], arrow: &Arrow) -> ArrayRef {
    let each = || values.iter().copied();
    let nulls = || Some(NullBuffer::from_iter(each().map(|v| !v.is_null()))).filter(|nulls| nulls.null_count() > 0);
    match arrow {
        Arrow::Null => Arc::new(NullArray::new(values.len())),
        Arrow::Boolean => Arc::new(BooleanArray::from_iter(each().map(Value::as_bool))),
        Arrow::Float32 => Arc::new(Float32Array::from_iter(each().map(|v| v.as_float().map(|v| v as f32)))),
        Arrow::Float64 => Arc::new(Float64Array::from_iter(each().map(Value::as_float))),
        Arrow::Decimal128(..) => {
            Arc::new(Decimal128Array::from_iter(each().map(Value::as_decimal)).with_data_type(arrow.clone()))
        }
        Arrow::Utf8View => Arc::new(StringViewArray::from_iter(each().map(Value::as_str))),
        Arrow::BinaryView => Arc::new(BinaryViewArray::from_iter(each().map(Value::as_bytes))),
        Arrow::Interval(IntervalUnit::MonthDayNano) => {
            Arc::new(IntervalMonthDayNanoArray::from_iter(each().map(|v| match v {
                Value::Interval { months, days, micros } => Some(IntervalMonthDayNano::new(*months, *days, *micros)),
                _ => None,
            })))
        }
        Arrow::List(element) => {
            let lists = || each().map(|v| v.as_list().unwrap_or_default());
            let elements = build(&lists().flatten().collect::<Vec<_>>(), element.data_type());
            Arc::new(ListArray::new(
                element.clone(),
                OffsetBuffer::from_lengths(lists().map(<[_]>::len)),
                elements,
                nulls(),
            ))
        }
        Arrow::Map(field, _) => {
            let Arrow::Struct(parts) = field.data_type() else { unreachable!("map entries are structs") };
            let maps = || each().map(|v| v.as_map().unwrap_or_default());
            let (keys, items): (Vec<_>, Vec<_>) = maps().flatten().map(|(key, value)| (key, value)).unzip();
            let columns = vec![build(&keys, parts[0].data_type()), build(&items, parts[1].data_type())];
            let entries = StructArray::new(parts.clone(), columns, None);
            Arc::new(MapArray::new(
                field.clone(),
                OffsetBuffer::from_lengths(maps().map(<[_]>::len)),
                entries,
                nulls(),
                false,
            ))
        }
        Arrow::Struct(fields) => {
            let column =
                |i: usize| each().map(|v| v.as_list().map_or(&Value::Null, |parts| &parts[i])).collect::<Vec<_>>();
            let columns = fields.iter().enumerate().map(|(i, field)| build(&column(i), field.data_type())).collect();
            let array = StructArray::try_new_with_length(fields.clone(), columns, nulls(), values.len());
            Arc::new(array.expect("columns are built from the fields"))
        }
        other => with_int_type!(other, T => {
            let array = PrimitiveArray::<T>::from_iter(each().map(|v| v.as_int().map(|v| v as <T as ArrowPrimitiveType>::Native)));
            Arc::new(array.with_data_type(other.clone()))
        }),
    }
}

/// A batch in the engine's layout from rows of values.
pub fn batch_of(fields: &[crate::Field], rows: &[Vec<Value>]) -> crate::Result<RecordBatch> {
    let column = |i: usize| rows.iter().map(|row| &row[i]).collect::<Vec<_>>();
    let columns = fields.iter().enumerate().map(|(i, field)| Value::collect(&column(i), &field.data_type)).collect();
    let schema = layout::batch_schema(fields.iter().map(|field| &field.data_type));
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows.len())))?)
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::String(value.into())
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::String(value.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataType, Field};

    #[test]
    fn nested_values_go_through_arrow_and_back() {
        let map = DataType::map(DataType::String, DataType::array(DataType::Timestamp, true), true);
        let data_type = DataType::structure([Field::new("m", map, true), Field::new("m", DataType::Null, true)]);
        let entry = ("k".into(), Value::Array([Value::Int(-1), Value::Null].into()));
        let value = Value::Struct([Value::Map([entry].into()), Value::Null].into());
        let array = Value::collect(&[&Value::Null, &value], &data_type);
        assert_eq!(array.data_type(), &arrow_type(&data_type));
        assert_eq!([Value::from_array(&array, 0), Value::from_array(&array, 1)], [Value::Null, value]);
    }
}
