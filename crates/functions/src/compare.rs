//! Spark's order and equality: NaN equals itself and is the greatest number, `-0.0` equals `0.0`, and inside arrays
//! and structs NULL is a value that comes first.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType as Arrow, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use favilla_common::{DataType, Result, Value};
use favilla_plan::Comparison;
use num_traits::Float;

use crate::{Datum, arrays};

/// Orders a row of one array against a row of another.
pub type Comparator = Box<dyn Fn(usize, usize) -> Ordering + Send + Sync>;

/// For two arrays of one orderable type. NULL comes first and equals NULL.
pub fn comparator(left: &dyn Array, right: &dyn Array) -> Result<Comparator> {
    if left.data_type().is_null() {
        return Ok(Box::new(|_, _| Ordering::Equal));
    }
    let normal = |array: &dyn Array| normalize(&array.slice(0, array.len()));
    Ok(make_comparator(&normal(left)?, &normal(right)?, SortOptions::default())?)
}

pub fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// For two values of one orderable type. NULL comes first and equals NULL.
pub fn compare_values(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => compare_floats(a.0, b.0),
        (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Binary(a), Value::Binary(b)) => a.cmp(b),
        (Value::Array(a), Value::Array(b)) | (Value::Struct(a), Value::Struct(b)) => {
            let mut parts = a.iter().zip(b.iter()).map(|(a, b)| compare_values(a, b));
            parts.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
        }
        _ => b.is_null().cmp(&a.is_null()),
    }
}

/// Compares two columns or constants of one type.
pub fn compare(comparison: Comparison, left: &Datum, right: &Datum, rows: usize) -> Result<BooleanArray> {
    match (left, right) {
        (Datum::Constant(_), Datum::Array(_)) => return compare(comparison.flipped(), right, left, rows),
        (Datum::Constant(_), _) => return compare(comparison, &Datum::Array(left.to_array(rows)?), right, rows),
        _ => {}
    }
    let arrow = left.inner().data_type();
    if arrow.is_nested() || arrow.is_null() {
        return compare_nested(comparison, left.inner(), right);
    }
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::NullSafeEq => cmp::not_distinct,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
    };
    // Arrow orders floats by their bits, which is Spark's order once they are normal.
    let (values, others) = (normalize(left.inner())?, normalize(right.inner())?);
    Ok(if right.is_constant() { kernel(&values, &Scalar::new(others))? } else { kernel(&values, &others)? })
}

fn compare_nested(comparison: Comparison, left: &ArrayRef, right: &Datum) -> Result<BooleanArray> {
    let (order, rows) = (comparator(left, right.inner())?, left.len());
    let holds = match comparison {
        Comparison::Eq | Comparison::NullSafeEq => Ordering::is_eq,
        Comparison::NotEq => Ordering::is_ne,
        Comparison::Lt => Ordering::is_lt,
        Comparison::LtEq => Ordering::is_le,
        Comparison::Gt => Ordering::is_gt,
        Comparison::GtEq => Ordering::is_ge,
    };
    let nulls = NullBuffer::union(left.logical_nulls().as_ref(), right.nulls(rows).as_ref());
    let values = BooleanBuffer::collect_bool(rows, |row| holds(order(row, right.index(row))));
    Ok(BooleanArray::new(values, nulls.filter(|_| comparison != Comparison::NullSafeEq)))
}

/// Whether equal values of this type can differ in their bits.
pub fn needs_normalizing(data_type: &DataType) -> bool {
    data_type.contains(&DataType::is_floating)
}

/// Gives every NaN the same bits and turns `-0.0` into `0.0`, at any depth.
pub fn normalize(array: &ArrayRef) -> Result<ArrayRef> {
    fn normal<T: Float>(value: T) -> T {
        if value.is_nan() { T::nan() } else { value + T::zero() }
    }
    let nulls = || array.nulls().cloned();
    match array.data_type() {
        Arrow::Float32 => Ok(Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))),
        Arrow::Float64 => Ok(Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))),
        other if !holds_floats(other) => Ok(array.clone()),
        Arrow::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(normalize).collect::<Result<_>>()?;
            arrays::structure(fields, nulls(), array.len())
        }
        Arrow::Map(..) => {
            let map = array.as_map();
            arrays::map(map.offsets().clone(), normalize(map.keys())?, normalize(map.values())?, nulls())
        }
        _ => arrays::list(arrays::offsets(array).clone(), normalize(array.as_list::<i32>().values())?, nulls()),
    }
}

fn holds_floats(arrow: &Arrow) -> bool {
    match arrow {
        Arrow::List(field) | Arrow::Map(field, _) => holds_floats(field.data_type()),
        Arrow::Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        other => other.is_floating(),
    }
}

/// Bytes for each row that compare as its value does, with NULL first. They agree between arrays of one type.
pub fn keys(array: &ArrayRef) -> Result<Rows> {
    Ok(RowConverter::new(vec![SortField::new(array.data_type().clone())])?.convert_columns(&[normalize(array)?])?)
}
