//! Repeats each row for each element of an array or a map. One huge collection still comes out in ordinary batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, NullBufferBuilder, RecordBatch, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_plan::{Column, Expr};
use serde::{Deserialize, Serialize};

use crate::Pipeline;
use crate::batches::{BATCH_ROWS, assemble, batch_bytes, schema_of};
use crate::bound::{Bound, positions};
use crate::weights::Weights;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generator {
    pub collection: Expr,
    /// Whether a NULL or empty collection gives one row of NULLs.
    pub outer: bool,
    /// The input columns that are repeated.
    pub kept: Vec<Column>,
    pub position: Option<Column>,
    /// The element, or the key and the value.
    pub elements: Vec<Column>,
}

impl Generator {
    pub fn output(&self) -> Vec<Column> {
        self.kept.iter().chain(&self.position).chain(&self.elements).cloned().collect()
    }
}

pub fn generate(input: Pipeline, columns: &[Column], generator: &Generator) -> Result<Pipeline> {
    let (collection, kept) = (Bound::new(&generator.collection, columns)?, positions(&generator.kept, columns)?);
    let (schema, outer, with_position) =
        (schema_of(&generator.output()), generator.outer, generator.position.is_some());
    Ok(input.flat_map(schema.clone(), move |batch, state| {
        let collection = collection.evaluate(&batch, state)?;
        let (offsets, elements) = match (collection.as_list_opt::<i32>(), collection.as_map_opt()) {
            (Some(list), _) => (list.offsets().clone(), vec![list.values().clone()]),
            (_, Some(map)) => (map.offsets().clone(), map.entries().columns().to_vec()),
            _ => return Err(internal("A generator's input is neither an array nor a map")),
        };
        let kept: Vec<_> = kept.iter().map(|&i| batch.column(i).clone()).collect();
        let (weights, nulls, schema) = (Weights::new(&kept, BATCH_ROWS), collection.nulls().cloned(), schema.clone());
        Ok(Explosion { schema, kept, weights, offsets, nulls, elements, outer, with_position, row: 0, done: 0 })
    }))
}

/// The output for one input batch.
struct Explosion {
    schema: SchemaRef,
    kept: Vec<ArrayRef>,
    weights: Weights,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    elements: Vec<ArrayRef>,
    outer: bool,
    with_position: bool,
    /// The next input row, and how many of its elements are already out.
    row: usize,
    done: usize,
}

impl Explosion {
    fn next_batch(&mut self) -> Result<RecordBatch> {
        let (mut rows, mut indices, mut places) = (Vec::new(), Vec::new(), Vec::new());
        let (mut present, mut room) = (NullBufferBuilder::new(BATCH_ROWS), batch_bytes());
        while self.row + 1 < self.offsets.len() && rows.len() < BATCH_ROWS && room > 0 {
            let (row, start) = (self.row, self.offsets[self.row] as usize);
            let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let length = if is_null { 0 } else { self.offsets[row + 1] as usize - start };
            let mut end = length.min(self.done + BATCH_ROWS - rows.len());
            if let weight @ 1.. = self.weights.of(row) {
                end = end.min(self.done + room.div_ceil(weight));
                room = room.saturating_sub((end - self.done) * weight);
            }
            if length == 0 && self.outer {
                indices.push(0);
                present.append_null();
            }
            indices.extend((start + self.done) as u32..(start + end) as u32);
            present.append_n_non_nulls(end - self.done);
            if self.with_position {
                places.extend((self.done as i32..).take(indices.len() - rows.len()));
            }
            rows.resize(indices.len(), row as u32);
            (self.row, self.done) = if end == length { (row + 1, 0) } else { (row, end) };
        }
        let (rows, present) = (UInt32Array::from(rows), present.finish());
        let mut columns = self.kept.iter().map(|column| take(column, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        if self.with_position {
            columns.push(Arc::new(Int32Array::new(places.into(), present.clone())));
        }
        let run = match (indices.first(), indices.last(), &present) {
            (Some(&first), Some(&last), None) if (last - first) as usize + 1 == indices.len() => Some(first as usize),
            _ => None,
        };
        let indices = UInt32Array::new(indices.into(), present);
        for values in &self.elements {
            columns.push(match run {
                Some(first) => values.slice(first, rows.len()),
                None => crate::batches::take_or_null(values, &indices)?,
            });
        }
        assemble(&self.schema, columns, rows.len())
    }
}

impl Iterator for Explosion {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.row + 1 < self.offsets.len()).then(|| self.next_batch())
    }
}
