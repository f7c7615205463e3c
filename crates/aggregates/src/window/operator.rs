//! Cuts sorted input into chunks of whole groups, and appends the results of window functions to each.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use favilla_common::errors::{internal, limit_exceeded};
use favilla_common::{Result, layout};
use favilla_functions::compare::comparator;
use favilla_functions::{Evaluator, TaskState};
use favilla_operators::batches::{BATCH_ROWS, assemble};
use favilla_operators::memory::Reservation;
use favilla_operators::tasks::Query;
use favilla_operators::{Batches, Pipeline};
use favilla_plan::{Column, Expr, FrameUnit, Kind, SortKey, SortOrder, WindowCall};
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};
use tokio::task::coop::consume_budget;

use super::chunk::Chunk;
use super::{WindowArgs, aggregate};
use crate::accumulator::bytes_of;
use crate::registry::{Aggregate, WindowKernel, window_kernel};

/// Row numbers and ranks are 32-bit integers.
const MAX_CHUNK_ROWS: usize = i32::MAX as usize;

/// About what one function needs for each row while it runs: a frame and a state.
const SCRATCH_BYTES: usize = 48;

/// Appends one column for each call. Each partition of `input` holds whole groups, sorted by the partition keys and
/// then by the order keys, and floating-point keys are normalized. A group must fit in memory.
pub fn window(
    input: Pipeline,
    columns: &[Column],
    partition_by: &[Expr],
    order_by: &[SortKey],
    calls: &[WindowCall],
    _query: &Arc<Query>,
) -> Result<Pipeline> {
    let outputs = columns.iter().chain(calls.iter().map(|call| &call.column));
    let order_keys: Vec<_> = order_by.iter().map(|key| key.expr.clone()).collect();
    let operator = Arc::new(Operator {
        schema: layout::batch_schema(outputs.map(|column| &column.data_type)),
        partition_keys: Evaluator::for_all(partition_by, columns)?,
        keys: Evaluator::for_all(&[partition_by, &order_keys].concat(), columns)?,
        orders: order_by.iter().map(|key| key.order).collect(),
        functions: calls.iter().map(|call| Function::new(call, columns)).collect::<Result<_>>()?,
    });
    Ok(Pipeline::new(operator.schema.clone(), input.partitions, move |partition| {
        let task = Task {
            operator: operator.clone(),
            input: input.open(partition).fuse(),
            state: TaskState::new(partition),
            held: vec![],
            last_keys: vec![],
            held_memory: Reservation::new("a window"),
            ready: None,
        };
        stream::try_unfold(task, |mut task| async { Ok(task.next().await?.map(|batch| (batch, task))) }).boxed()
    }))
}

struct Operator {
    schema: SchemaRef,
    partition_keys: Evaluator,
    /// The partition keys, then the order keys.
    keys: Evaluator,
    orders: Vec<SortOrder>,
    functions: Vec<Function>,
}

struct Function {
    call: WindowCall,
    inputs: Evaluator,
    bounds: Evaluator,
    implementation: Implementation,
}

enum Implementation {
    Kernel(WindowKernel),
    Aggregate(Aggregate),
}

impl Function {
    fn new(call: &WindowCall, columns: &[Column]) -> Result<Self> {
        let (inputs, implementation) = match (call.function.kind(), call.function.aggregate_parts()) {
            (Kind::WindowFunction { name, .. }, _) => {
                (call.function.args().to_vec(), Implementation::Kernel(window_kernel(name)?))
            }
            (_, Some(parts)) => {
                let aggregate = Aggregate::new(&call.function)?;
                (aggregate.inputs.iter().chain(parts.filter).cloned().collect(), Implementation::Aggregate(aggregate))
            }
            _ => return Err(internal("A window's function is neither an aggregate nor a window function")),
        };
        let offsets = [&call.frame.start, &call.frame.end].into_iter().filter_map(|bound| bound.offset());
        let bounds: Vec<_> = offsets.filter(|_| call.frame.unit == FrameUnit::Range).cloned().collect();
        let (inputs, bounds) = (Evaluator::for_all(&inputs, columns)?, Evaluator::for_all(&bounds, columns)?);
        Ok(Self { call: call.clone(), inputs, bounds, implementation })
    }
}

/// The work on one partition.
struct Task {
    operator: Arc<Operator>,
    input: Fuse<Batches>,
    state: TaskState,
    /// The rows so far of the last group.
    held: Vec<RecordBatch>,
    /// The partition keys of the last batch.
    last_keys: Vec<ArrayRef>,
    held_memory: Reservation,
    ready: Option<Computed>,
}

/// A chunk with its results.
struct Computed {
    batch: RecordBatch,
    unsent: Range<usize>,
    _memory: Reservation,
}

impl Computed {
    /// A large chunk leaves as copies, since each slice of it would count as the whole against the memory budget.
    fn next(&mut self) -> Result<RecordBatch> {
        let (start, rows) = (self.unsent.start, self.batch.num_rows());
        if rows <= 2 * BATCH_ROWS {
            self.unsent.start = rows;
            return Ok(self.batch.clone());
        }
        self.unsent.start = rows.min(start + BATCH_ROWS);
        Ok(take_record_batch(&self.batch, &UInt32Array::from_iter_values(start as u32..self.unsent.start as u32))?)
    }
}

impl Task {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.ready.as_ref().is_none_or(|ready| ready.unsent.is_empty()) {
            self.ready = None;
            let Some((batches, memory)) = self.read_groups().await? else { return Ok(None) };
            self.ready = Some(self.operator.compute(batches, memory, &self.state).await?);
        }
        self.ready.as_mut().map(Computed::next).transpose()
    }

    /// Reads until at least one group has ended, and returns the rows of all that have.
    async fn read_groups(&mut self) -> Result<Option<(Vec<RecordBatch>, Reservation)>> {
        while let Some(batch) = self.input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let Some(cut) = self.last_group_start(&batch)? else {
                self.hold(batch)?;
                continue;
            };
            self.hold(batch.slice(0, cut))?;
            let whole = self.release();
            self.hold(batch.slice(cut, batch.num_rows() - cut))?;
            return Ok(whole);
        }
        Ok(self.release())
    }

    /// The last row of `batch` that follows a row of another group.
    fn last_group_start(&mut self, batch: &RecordBatch) -> Result<Option<usize>> {
        let (keys, last) = (self.operator.partition_keys.evaluate_all(batch, &self.state)?, batch.num_rows() - 1);
        let earlier = std::mem::replace(&mut self.last_keys, keys);
        let within = self.last_keys.iter().map(|key| comparator(key, key)).collect::<Result<Vec<_>>>()?;
        // Equal keys are adjacent, so a binary search finds the start of the last run.
        let (mut low, mut high) = (0, last);
        while low < high {
            let middle = low.midpoint(high);
            let same = within.iter().all(|compare| compare(middle, last).is_eq());
            (low, high) = if same { (low, middle) } else { (middle + 1, high) };
        }
        let mut changed = low > 0;
        for (earlier, key) in earlier.iter().zip(&self.last_keys) {
            changed = changed || comparator(earlier, key)?(earlier.len() - 1, 0).is_ne();
        }
        Ok(changed.then_some(low))
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        // Twice the rows, since they are joined into one batch.
        let bytes = 2 * batch.columns().iter().map(bytes_of).sum::<usize>() + SCRATCH_BYTES * batch.num_rows();
        self.held_memory.grow(bytes)?;
        self.held.push(batch);
        Ok(())
    }

    fn release(&mut self) -> Option<(Vec<RecordBatch>, Reservation)> {
        (!self.held.is_empty()).then(|| (std::mem::take(&mut self.held), self.held_memory.take()))
    }
}

impl Operator {
    async fn compute(&self, batches: Vec<RecordBatch>, mut memory: Reservation, state: &TaskState) -> Result<Computed> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        if rows > MAX_CHUNK_ROWS {
            return Err(limit_exceeded("number of rows in a window's partition", MAX_CHUNK_ROWS));
        }
        let batch = concat_batches(batches[0].schema_ref(), &batches)?;
        drop(batches);
        let chunk = Chunk::new(rows, self.keys.evaluate_all(&batch, state)?, &self.orders)?;
        let mut columns = batch.columns().to_vec();
        for Function { call, inputs, bounds, implementation } in &self.functions {
            let (inputs, bounds) = (&inputs.evaluate_all(&batch, state)?, &bounds.evaluate_all(&batch, state)?);
            let args = WindowArgs { chunk: &chunk, function: &call.function, frame: &call.frame, inputs, bounds };
            let mut scratch = Reservation::new("a window");
            let result = match implementation {
                Implementation::Kernel(kernel) => kernel(&args),
                Implementation::Aggregate(aggregate) => aggregate::evaluate(aggregate, &args, &mut scratch).await,
            };
            let result = result.map_err(|error| error.at(call.function.origin()))?;
            drop(scratch);
            memory.grow(bytes_of(&result))?;
            columns.push(result);
            consume_budget().await;
        }
        Ok(Computed { batch: assemble(&self.schema, columns, rows)?, unsent: 0..rows, _memory: memory })
    }
}
