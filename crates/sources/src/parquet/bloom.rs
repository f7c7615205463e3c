//! Bloom filters, which rule out a row group for a value that lies within its bounds.

use arrow::datatypes::DataType as Arrow;
use favilla_common::Value;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::RowGroupMetaData;

use super::convert::{Conversion, Step};
use super::matching::Stored;
use crate::store::InputFile;

/// Whether `stored` may have one of `values` in a row group. A damaged filter counts as none.
pub fn may_hold(input: &InputFile, group: &RowGroupMetaData, stored: &Stored, values: &[Value]) -> bool {
    let keeps_values = |step: &Step| matches!(step, Step::Text | Step::Cast(Arrow::Int32 | Arrow::Int64));
    let chunk = group.column(stored.leaves[0]);
    if !matches!(&stored.conversion, Conversion::Leaf(steps) if steps.iter().all(keeps_values)) {
        return true;
    }
    // The bytes that the writer hashed. Floats are left out, since equal ones may differ in their bits.
    let encoded = |value: &Value| match (chunk.column_type(), stored.field.data_type()) {
        (Physical::INT32, Arrow::Decimal128(..)) => Some((value.as_decimal()? as i32).to_le_bytes().to_vec()),
        (Physical::INT64, Arrow::Decimal128(..)) => Some((value.as_decimal()? as i64).to_le_bytes().to_vec()),
        (_, Arrow::Time32(_) | Arrow::Time64(_)) => None,
        (Physical::INT32, _) => Some((value.as_int()? as i32).to_le_bytes().to_vec()),
        (Physical::INT64, _) => Some(value.as_int()?.to_le_bytes().to_vec()),
        (Physical::BYTE_ARRAY, Arrow::Utf8View | Arrow::BinaryView) => {
            value.as_str().map(str::as_bytes).or(value.as_bytes()).map(Vec::from)
        }
        _ => None,
    };
    let Some(values) = values.iter().map(encoded).collect::<Option<Vec<_>>>() else { return true };
    match Sbbf::read_from_column_chunk(chunk, input) {
        Ok(Some(filter)) if filter.num_blocks() > 0 => values.iter().any(|value| filter.check(value)),
        _ => true,
    }
}
