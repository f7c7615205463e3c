//! The few ways in which reading and writing call the evaluator.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::SchemaRef;
use favilla_common::{Config, DataType, Result, Value};
use favilla_functions::{cast_array, semantics};
use favilla_plan::{EvalMode, Semantics};

/// A batch that may have no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// Casts each text to `data_type`, or to NULL if it is malformed.
pub fn parse_all(texts: &[Option<&str>], data_type: &DataType, config: &Config) -> Result<Vec<Value>> {
    let texts: ArrayRef = std::sync::Arc::new(StringViewArray::from_iter(texts.iter().copied()));
    let lenient = Semantics { mode: EvalMode::Try, ..semantics(config) };
    let values = cast_array(&texts, &DataType::String, data_type, &lenient)?;
    Ok((0..values.len()).map(|row| Value::from_array(&values, row)).collect())
}
