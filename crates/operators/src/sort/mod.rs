//! Sorts each partition in Spark's order. DataFusion takes over for a top-k, and for a sort that has to spill.

mod in_memory;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType as Arrow, Schema, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion_execution::memory_pool::MemoryConsumer;
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::sorts::sort::SortExec;
use favilla_common::{DataType, Result, layout};
use favilla_functions::TaskState;
use favilla_plan::{Column, Expr, SortKey};
use futures::{StreamExt, TryFutureExt};

use self::in_memory::Outcome;
use crate::adapter::{Bound, native_column, physical_key};
use crate::batches::{assemble, compact};
use crate::tasks::Query;
use crate::{Batches, Pipeline, narrow};

/// Above this many rows a heap is slower than a sort, and cannot spill.
const MAX_HEAP_ROWS: usize = 100_000;

/// Keeps the first `fetch` rows of each partition.
///
/// Rows with equal keys keep their order, as they do in practice in Spark, unless a partition is too large for memory.
pub fn sort(
    input: Pipeline,
    columns: &[Column],
    keys: &[SortKey],
    fetch: Option<usize>,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let physical = |(expr, options)| Ok(PhysicalSortExpr::new(physical_key(&expr, columns)?, options));
    let mut ordering = arrow_keys(keys).into_iter().map(physical).collect::<Result<Vec<_>>>()?;
    let (schema, query) = (input.schema.clone(), query.clone());
    if let Some(rows @ 1..=MAX_HEAP_ROWS) = fetch {
        ordering.push(PhysicalSortExpr::new_default(native_column(columns.len())));
        let input = numbered(input);
        return Ok(Pipeline::new(schema.clone(), input.partitions, move |partition| {
            let input = Pipeline::of_batches(input.schema.clone(), input.open(partition));
            external_sort(input, &ordering, Some(rows), &schema, &query)
        }));
    }
    let encoder = Arc::new(KeyEncoder::new(keys, columns)?);
    let input = input.map(schema.clone(), |batch, _| compact(batch));
    let sorted = Pipeline::new(schema.clone(), input.partitions, move |partition| {
        let memory = MemoryConsumer::new("a sort").with_can_spill(true).register(query.task_context.memory_pool());
        let (batches, encoder) = (input.open(partition), encoder.clone());
        let (ordering, schema, query) = (ordering.clone(), schema.clone(), query.clone());
        let start = async move {
            Ok(match in_memory::sort(batches, &encoder, memory).await? {
                Outcome::Sorted(batches) => batches,
                Outcome::TooLarge(batches) => {
                    external_sort(Pipeline::of_batches(schema.clone(), batches), &ordering, None, &schema, &query)
                }
            })
        };
        start.try_flatten_stream().boxed()
    });
    Ok(if fetch.is_some() { narrow::limit(sorted, 0, fetch) } else { sorted })
}

/// Each task gets an operator of its own, since DataFusion's heaps share a threshold that would make a retry lose rows.
fn external_sort(
    input: Pipeline,
    ordering: &[PhysicalSortExpr],
    fetch: Option<usize>,
    output: &SchemaRef,
    query: &Arc<Query>,
) -> Batches {
    let sort = SortExec::new(LexOrdering::new(ordering.to_vec()).expect("there is a key"), input.into_exec());
    Pipeline::from_exec(Arc::new(sort.with_fetch(fetch)), output.clone(), query).open(0)
}

/// Turns sort keys into bytes that compare in the same order.
pub(crate) struct KeyEncoder {
    keys: Vec<Bound>,
    converter: RowConverter,
}

impl KeyEncoder {
    pub fn new(keys: &[SortKey], columns: &[Column]) -> Result<Self> {
        let keys = arrow_keys(keys);
        let field =
            |(expr, options): &(Expr, _)| SortField::new_with_options(layout::arrow_type(expr.data_type()), *options);
        let converter = RowConverter::new(keys.iter().map(field).collect())?;
        Ok(Self { keys: Bound::keys(keys.iter().map(|(expr, _)| expr), columns)?, converter })
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&Bound::evaluate_all(&self.keys, batch, &TaskState::new(0))?)?)
    }
}

/// Keys that Arrow orders as Spark orders `keys`.
///
/// Arrow applies `nulls_first` inside arrays and structs too, where for Spark a NULL is always the least value.
fn arrow_keys(keys: &[SortKey]) -> Vec<(Expr, SortOptions)> {
    let mut arrow = Vec::new();
    for SortKey { expr, order } in keys {
        let mut options = SortOptions { descending: order.descending, nulls_first: order.nulls_first };
        if expr.data_type().is_nested() && order.nulls_first == order.descending {
            arrow.push((expr.clone().is_null(), SortOptions { descending: order.nulls_first, nulls_first: true }));
            options.nulls_first = !order.descending;
        }
        if expr.as_literal().is_none() && *expr.data_type() != DataType::Null {
            arrow.push((expr.clone(), options));
        }
    }
    if arrow.is_empty() {
        arrow.push((Expr::boolean(true).is_null(), SortOptions::default()));
    }
    arrow
}

/// Appends each row's number in its partition.
fn numbered(input: Pipeline) -> Pipeline {
    let types = input.schema.fields().iter().map(|field| field.data_type().clone()).chain([Arrow::UInt64]);
    let schema = Arc::new(Schema::new(layout::positional_fields(types)));
    Pipeline::new(schema.clone(), input.partitions, move |partition| {
        let (schema, mut next) = (schema.clone(), 0);
        let mut number = move |batch: RecordBatch| {
            let first = next;
            next += batch.num_rows() as u64;
            let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(first..next));
            assemble(&schema, batch.columns().iter().cloned().chain([numbers]).collect(), batch.num_rows())
        };
        input.open(partition).map(move |batch| number(batch?)).boxed()
    })
}
