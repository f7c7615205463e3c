//! Sketches that users hold as binaries: the aggregates that build them and the scalar functions that read them.
//!
//! Each has Spark's format, so either engine reads what the other wrote.

mod bitmap;
mod count_min;
mod errors;
mod frequent;
mod hll;
mod kll;
mod theta;
mod top_k;
mod tuple;

use std::hash::Hash;

use datasketches::hash::value::raw_bytes;
use favilla_common::Error;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, rows};

use crate::accumulator::numbers::Number;
use crate::functions::require_type;

/// For what the library can refuse only if our own checks are wrong.
fn unexpected(error: datasketches::error::Error) -> Error {
    favilla_common::errors::internal(error)
}

/// A call of a kernel that serves a family of functions. The function's name becomes its last argument.
fn build_named(call: &mut Invocation, kernel: &str, data_type: DataType) -> Expr {
    call.push_hidden(call.name, DataType::String);
    call.build(kernel, data_type, call.any_nullable())
}

fn called_name<'a>(args: &Args<'a>) -> &'a str {
    args.call.args().last().and_then(|name| name.as_literal()?.as_str()).unwrap_or_default()
}

/// Checks the arguments, to which no implicit cast applies.
fn require_types(call: &mut Invocation, types: &[DataType]) -> Result<()> {
    call.arity(types.len()..=types.len())?;
    types
        .iter()
        .enumerate()
        .try_for_each(|(position, data_type)| require_type(call, position, std::slice::from_ref(data_type)))
}

/// Computes each row in which no argument is NULL, from the binary that is the first.
fn map_sketches<T: rows::Output>(args: &Args, mut compute: impl FnMut(&[u8], usize) -> Result<T>) -> Result<ArrayRef> {
    let sketches = args.reader::<&[u8]>(0);
    rows::collect(args, args.nulls(), |row| compute(sketches.get(row), row).map(Some))
}

/// The types that theta and tuple sketches count.
fn key_types() -> [DataType; 8] {
    use DataType::*;
    [DataType::array(Int, true), DataType::array(Long, true), Binary, Double, Float, Int, Long, String]
}

/// A column as the bytes that DataSketches hashes for each value.
enum Keys {
    /// Integers, and the bits of doubles.
    Words(arrow::buffer::ScalarBuffer<i64>),
    Bytes(arrow::array::BinaryViewArray),
}

impl Keys {
    fn new(array: &ArrayRef) -> Result<Self> {
        Ok(if let Some(texts) = array.as_string_view_opt() {
            Self::Bytes(favilla_common::raw_text::to_binary(texts))
        } else if let Some(binaries) = array.as_binary_view_opt() {
            Self::Bytes(binaries.clone())
        } else if let Some(lists) = array.as_list_opt::<i32>() {
            let (numbers, width) = (i64::read(lists.values()), lists.value_type().primitive_width().unwrap_or(8));
            let bytes = |at| if lists.values().is_valid(at) { numbers[at].to_le_bytes() } else { [0; 8] };
            let packed = rows::write_rows(lists.len(), None, &mut |row, out: &mut Vec<u8>| {
                let offsets = arrays::offsets(array);
                (offsets[row]..offsets[row + 1]).for_each(|at| out.extend(&bytes(at as usize)[..width]));
                Ok(Some(()))
            });
            Self::Bytes(packed?.as_binary_view().clone())
        } else if array.data_type().is_floating() {
            let canonical = |number: &f64| if number.is_nan() { f64::NAN } else { number + 0.0 }.to_bits() as i64;
            Self::Words(f64::read(array).iter().map(canonical).collect())
        } else {
            Self::Words(i64::read(array))
        })
    }

    /// An empty string, binary or array has no key.
    #[inline]
    fn get(&self, row: usize) -> Option<impl Hash> {
        let bytes = match self {
            Self::Words(words) => &words.inner().as_slice()[8 * row..][..8],
            Self::Bytes(binaries) => binaries.value(row),
        };
        (!bytes.is_empty()).then(|| raw_bytes::from_slice(bytes))
    }
}
