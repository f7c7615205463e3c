//! Computes columns a few rows at a time where their values turn out large, as those of `repeat` and `sequence` can.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_functions::TaskState;
use futures::{StreamExt, TryStreamExt, stream};

use crate::batches::{batch_bytes, bytes_of};
use crate::memory::Reservation;
use crate::{Batches, Pipeline};

/// A task first computes this many rows, only to learn their size.
const TRIAL_ROWS: [usize; 2] = [1, 32];

struct Work<F> {
    apply: F,
    /// The output columns that can be of any size.
    watched: Vec<usize>,
}

/// [`Pipeline::map`] for a function that gives one row for each row.
pub(crate) fn map(
    input: Pipeline,
    schema: SchemaRef,
    watched: Vec<usize>,
    apply: impl Fn(RecordBatch, &TaskState) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Pipeline {
    if watched.is_empty() {
        return input.map(schema, apply);
    }
    let work = Arc::new(Work { apply, watched });
    Pipeline::new(schema, input.partitions, move |partition| {
        let (input, state) = (input.open(partition), TaskState::new(partition));
        let task = Task { work: work.clone(), input, state, rest: None, step: None };
        let next = |mut task: Task<_>| async { Ok(task.next().await?.map(|batch| (batch, task))) };
        stream::try_unfold(task, next).boxed()
    })
}

impl<F: Fn(RecordBatch, &TaskState) -> Result<RecordBatch>> Work<F> {
    /// The output, and how many such rows fill a batch.
    fn compute(&self, batch: RecordBatch, state: &TaskState) -> Result<(RecordBatch, usize)> {
        let output = (self.apply)(batch, state)?;
        let bytes: usize = self.watched.iter().map(|&column| bytes_of(output.column(column))).sum();
        if output.num_rows() == 1 && bytes > batch_bytes() {
            Reservation::new("a computed row").grow(bytes)?;
        }
        let step = batch_bytes() * output.num_rows() / bytes.max(1);
        Ok((output, step.max(1)))
    }

    /// The rows are computed again for the result, so their errors can wait.
    fn first_step(&self, batch: &RecordBatch) -> usize {
        let mut step = usize::MAX;
        for rows in TRIAL_ROWS.into_iter().filter(|rows| 2 * rows < batch.num_rows()) {
            if rows <= step {
                step = self.compute(batch.slice(0, rows), &TaskState::new(0)).map_or(1, |(_, step)| step);
            }
        }
        step
    }
}

struct Task<F> {
    work: Arc<Work<F>>,
    input: Batches,
    state: TaskState,
    /// What is left of the last input batch.
    rest: Option<RecordBatch>,
    step: Option<usize>,
}

impl<F: Fn(RecordBatch, &TaskState) -> Result<RecordBatch>> Task<F> {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = if self.rest.is_some() { self.rest.take() } else { self.input.try_next().await? };
        let Some(mut batch) = batch else { return Ok(None) };
        let (rows, step) = (batch.num_rows(), self.step.unwrap_or_else(|| self.work.first_step(&batch)));
        if step < rows {
            self.rest = Some(batch.slice(step, rows - step));
            batch = batch.slice(0, step);
        }
        let (output, step) = self.work.compute(batch, &self.state)?;
        self.step = Some(step).filter(|_| rows > 0).or(self.step);
        Ok(Some(output))
    }
}
