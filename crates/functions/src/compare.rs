//! Spark's order and equality: NaN equals itself and is the greatest number, `-0.0` equals `0.0`, and inside arrays
//! and structs NULL is a value that comes first.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar, UInt32Array, make_comparator};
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

/// Whether equal values of this type can be held differently, so that keys need [`normalize_key`].
pub fn needs_normalizing(data_type: &DataType) -> bool {
    data_type.contains(&|part| part.is_floating() || matches!(part, DataType::Map(_)))
}

/// Gives every NaN the same bits and turns `-0.0` into `0.0`, at any depth.
pub fn normalize(array: &ArrayRef) -> Result<ArrayRef> {
    normalize_parts(array, false)
}

/// Like [`normalize`], and also sorts the entries of maps, which group together whatever their order.
pub fn normalize_key(array: &ArrayRef) -> Result<ArrayRef> {
    normalize_parts(array, true)
}

fn normalize_parts(array: &ArrayRef, sorts_maps: bool) -> Result<ArrayRef> {
    fn normal<T: Float>(value: T) -> T {
        if value.is_nan() { T::nan() } else { value + T::zero() }
    }
    let nulls = || array.nulls().cloned();
    let part = |array| normalize_parts(array, sorts_maps);
    match array.data_type() {
        Arrow::Float32 => Ok(Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))),
        Arrow::Float64 => Ok(Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))),
        Arrow::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(part).collect::<Result<_>>()?;
            arrays::structure(fields, nulls(), array.len())
        }
        Arrow::List(_) => arrays::list(arrays::offsets(array).clone(), part(array.as_list::<i32>().values())?, nulls()),
        Arrow::Map(..) => {
            let map = array.as_map();
            let (mut keys, mut values) = (part(map.keys())?, part(map.values())?);
            if sorts_maps {
                let order = sorted_entries(&keys, map.value_offsets())?;
                (keys, values) = (arrays::take(&keys, &order)?, arrays::take(&values, &order)?);
            }
            arrays::map(map.offsets().clone(), keys, values, nulls())
        }
        _ => Ok(array.clone()),
    }
}

/// The positions of all entries, with those of each map in the order of their keys.
fn sorted_entries(keys: &ArrayRef, offsets: &[i32]) -> Result<UInt32Array> {
    let compare = comparator(keys, keys)?;
    let mut order = Vec::from_iter(0..keys.len() as u32);
    for bounds in offsets.windows(2) {
        order[bounds[0] as usize..bounds[1] as usize].sort_unstable_by(|a, b| compare(*a as usize, *b as usize));
    }
    Ok(order.into())
}

/// Bytes for each row that compare as its value does, with NULL first. They agree between arrays of one type.
pub fn keys(array: &ArrayRef) -> Result<Rows> {
    Ok(RowConverter::new(vec![SortField::new(array.data_type().clone())])?.convert_columns(&[normalize_key(array)?])?)
}
