//! The simple operators that need no exchange and keep the order of their rows.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::{FieldRef, SchemaRef};
use favilla_common::{DataType, Result, layout};
use favilla_functions::{Evaluator, TaskState};
use favilla_plan::{Column, Expr};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::batches::{BATCH_ROWS, assemble, keep_rows, pick, schema_of};
use crate::bound::{Bound, positions};
use crate::leaves::slice_of;
use crate::{Pipeline, paced};

pub fn project(input: Pipeline, columns: &[Column], exprs: &[Expr]) -> Result<Pipeline> {
    let evaluator = Evaluator::for_all(exprs, columns)?;
    let schema = layout::batch_schema(exprs.iter().map(Expr::data_type));
    let can_grow = |(expr, field): (&Expr, &FieldRef)| {
        expr.as_column().is_none() && !field.data_type().is_primitive() && *expr.data_type() != DataType::Boolean
    };
    let watched = exprs.iter().zip(schema.fields()).positions(can_grow).collect();
    Ok(paced::map(input, schema.clone(), watched, move |batch, state| {
        assemble(&schema, evaluator.evaluate_all(&batch, state)?, batch.num_rows())
    }))
}

/// Appends a column for each of `keys`, in which values that Spark finds equal have equal bits.
pub fn append_keys(input: Pipeline, columns: &[Column], keys: &[Expr]) -> Result<Pipeline> {
    let bound = (0..columns.len()).map(Bound::Column).chain(Bound::keys(keys, columns)?).collect_vec();
    let schema =
        layout::batch_schema(columns.iter().map(|column| &column.data_type).chain(keys.iter().map(Expr::data_type)));
    Ok(input.map(schema.clone(), move |batch, state| {
        assemble(&schema, Bound::evaluate_all(&bound, &batch, state)?, batch.num_rows())
    }))
}

/// The `output` columns of the rows for which `condition` is true.
pub fn filter(input: Pipeline, columns: &[Column], condition: &Expr, output: &[Column]) -> Result<Pipeline> {
    let (condition, kept, schema) =
        (Evaluator::new(condition, columns)?, positions(output, columns)?, schema_of(output));
    let apply = {
        let schema = schema.clone();
        move |batch: RecordBatch, state: &_| keep_rows(&pick(&batch, &kept, &schema)?, condition.select(&batch, state)?)
    };
    Ok(input.map(schema, apply).rebatched())
}

/// Emits each row once for each projection: next to each other if `in_order`, else one projection at a time.
pub fn expand(
    input: Pipeline,
    columns: &[Column],
    projections: &[Vec<Expr>],
    output: &[Column],
    in_order: bool,
) -> Result<Pipeline> {
    let projections: Arc<[_]> = projections.iter().map(|exprs| Evaluator::for_all(exprs, columns)).try_collect()?;
    let (count, schema) = (projections.len(), schema_of(output));
    if !in_order {
        return Ok(input.flat_map(schema.clone(), move |batch, state| {
            let (projections, schema, state) = (projections.clone(), schema.clone(), state.clone());
            Ok((0..count)
                .map(move |i| assemble(&schema, projections[i].evaluate_all(&batch, &state)?, batch.num_rows())))
        }));
    }
    let step = (BATCH_ROWS / count.max(1)).max(1);
    Ok(input.flat_map(schema.clone(), move |batch, state| {
        let (projections, schema, state) = (projections.clone(), schema.clone(), state.clone());
        Ok((0..batch.num_rows()).step_by(step).map(move |start| {
            weave(&batch.slice(start, step.min(batch.num_rows() - start)), &projections, &schema, &state)
        }))
    }))
}

fn weave(batch: &RecordBatch, projections: &[Evaluator], schema: &SchemaRef, state: &TaskState) -> Result<RecordBatch> {
    let parts: Vec<_> = projections.iter().map(|exprs| exprs.evaluate_all(batch, state)).try_collect()?;
    let order = (0..batch.num_rows()).flat_map(|row| (0..parts.len()).map(move |part| (part, row))).collect_vec();
    let column = |i: usize| interleave(&parts.iter().map(|part| part[i].as_ref()).collect::<Vec<&dyn Array>>(), &order);
    assemble(schema, (0..schema.fields().len()).map(column).try_collect()?, order.len())
}

/// Skips and limits the rows of each partition. The input is dropped as soon as it has given enough.
pub fn limit(input: Pipeline, skip: usize, fetch: Option<usize>) -> Pipeline {
    Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let start = (input.open(partition), skip, fetch.unwrap_or(usize::MAX));
        let step = |(mut batches, skip, fetch): (crate::Batches, usize, usize)| async move {
            if fetch == 0 {
                return Ok(None);
            }
            Ok(batches.try_next().await?.map(|batch| {
                let skipped = skip.min(batch.num_rows());
                let kept = fetch.min(batch.num_rows() - skipped);
                (batch.slice(skipped, kept), (batches, skip - skipped, fetch - kept))
            }))
        };
        stream::try_unfold(start, step).boxed()
    })
}

/// Runs neighbouring partitions one after the other, as one.
pub fn coalesce(input: Pipeline, partitions: usize) -> Pipeline {
    Pipeline::new(input.schema.clone(), partitions, move |partition| {
        let input = input.clone();
        stream::iter(slice_of(input.partitions, partition, partitions)).flat_map(move |part| input.open(part)).boxed()
    })
}

/// The partitions of each input in turn.
pub fn union(inputs: Vec<Pipeline>, schema: SchemaRef) -> Pipeline {
    let parts = inputs.iter().enumerate().flat_map(|(i, input)| (0..input.partitions).map(move |part| (i, part)));
    let parts = parts.collect_vec();
    Pipeline::new(schema, parts.len(), move |partition| {
        let (input, part) = parts[partition];
        inputs[input].open(part)
    })
}
