//! Sorts each partition with DataFusion's spilling sort, in Spark's order.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType as Arrow, Schema};
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::sorts::sort::SortExec;
use favilla_common::{DataType, Result, layout};
use favilla_plan::{Column, Expr, SortKey};
use futures::StreamExt;

use crate::Pipeline;
use crate::adapter::{native_column, physical_key};
use crate::batches::{assemble, compact};
use crate::tasks::Query;

/// Above this many rows a heap is slower than a sort, and cannot spill.
const MAX_HEAP_ROWS: usize = 100_000;

/// Keeps the first `fetch` rows of each partition. If `stable`, rows with equal keys keep their order.
pub fn sort(
    input: Pipeline,
    columns: &[Column],
    keys: &[SortKey],
    fetch: Option<usize>,
    stable: bool,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let (schema, partitions) = (input.schema.clone(), input.partitions);
    let physical = |(expr, options)| Ok(PhysicalSortExpr::new(physical_key(&expr, columns)?, options));
    let mut ordering = arrow_keys(keys).into_iter().map(physical).collect::<Result<Vec<_>>>()?;
    let heap_rows = fetch.filter(|rows| (1..=MAX_HEAP_ROWS).contains(rows));
    let mut input = if heap_rows.is_some() { input } else { input.map(schema.clone(), |batch, _| compact(batch)) };
    if stable {
        ordering.push(PhysicalSortExpr::new_default(native_column(columns.len())));
        input = numbered(input);
    }
    let (ordering, input) = (LexOrdering::new(ordering).expect("there is a key"), input.into_exec());
    // DataFusion's heaps share their threshold between partitions, which would make a retry lose rows.
    let sorted = Pipeline::from_task_exec(schema, partitions, query, move || {
        let sort = SortExec::new(ordering.clone(), input.clone()).with_preserve_partitioning(true);
        Arc::new(if heap_rows.is_some() { sort.with_fetch(heap_rows) } else { sort })
    });
    Ok(if fetch == heap_rows { sorted } else { crate::narrow::limit(sorted, 0, fetch) })
}

/// Keys that Arrow orders as Spark orders `keys`.
///
/// Arrow applies `nulls_first` inside arrays and structs too, where for Spark a NULL is always the least value.
pub(crate) fn arrow_keys(keys: &[SortKey]) -> Vec<(Expr, SortOptions)> {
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
