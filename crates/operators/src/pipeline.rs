//! Partitioned rows that are computed on demand.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_events::meter;
use favilla_functions::TaskState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::batches;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How long a task keeps its thread before other tasks, and cancellation, get a turn.
const TIME_SLICE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Pipeline {
    pub schema: SchemaRef,
    pub partitions: usize,
    open: Arc<dyn Fn(usize) -> Batches + Send + Sync>,
}

impl Pipeline {
    /// `open` must start no work before its stream is polled.
    pub fn new(schema: SchemaRef, partitions: usize, open: impl Fn(usize) -> Batches + Send + Sync + 'static) -> Self {
        Self { schema, partitions, open: Arc::new(open) }
    }

    /// The rows of one partition, from the first.
    pub fn open(&self, partition: usize) -> Batches {
        let mut batches = (self.open)(partition);
        Box::pin(stream::poll_fn(move |context| {
            if time_slice_is_over() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            batches.poll_next_unpin(context)
        }))
    }

    /// Replaces each batch with one batch.
    pub fn map(
        self,
        schema: SchemaRef,
        apply: impl Fn(RecordBatch, &TaskState) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        let apply = Arc::new(apply);
        Self::new(schema, self.partitions, move |partition| {
            let (apply, state) = (apply.clone(), TaskState::new(partition));
            self.open(partition).map(move |batch| apply(batch?, &state)).boxed()
        })
    }

    /// Replaces each batch with any number of batches, which are made one at a time.
    pub fn flat_map<I: Iterator<Item = Result<RecordBatch>> + Send + 'static>(
        self,
        schema: SchemaRef,
        apply: impl Fn(RecordBatch, &Arc<TaskState>) -> Result<I> + Send + Sync + 'static,
    ) -> Self {
        let apply = Arc::new(apply);
        Self::new(schema, self.partitions, move |partition| {
            let (apply, state) = (apply.clone(), Arc::new(TaskState::new(partition)));
            self.open(partition).map(move |batch| apply(batch?, &state).map(stream::iter)).try_flatten().boxed()
        })
    }

    /// Counts its rows and its time for the events, under this number.
    pub fn metered(self, operator: u32) -> Self {
        Self::new(self.schema, self.partitions, move |partition| {
            let mut batches = (self.open)(partition);
            let rows = |polled: &Poll<Option<Result<RecordBatch>>>| match polled {
                Poll::Ready(Some(Ok(batch))) => batch.num_rows(),
                _ => 0,
            };
            Box::pin(stream::poll_fn(move |context| {
                meter::operator(operator, || batches.poll_next_unpin(context), rows)
            }))
        })
    }

    /// Merges small batches and drops empty ones.
    pub fn rebatched(self) -> Self {
        Self::new(self.schema.clone(), self.partitions, move |partition| {
            batches::merge_small(self.open(partition), batches::BATCH_ROWS / 2)
        })
    }
}

fn time_slice_is_over() -> bool {
    thread_local!(static START: Cell<Instant> = Cell::new(Instant::now()));
    let now = Instant::now();
    let over = now - START.get() > TIME_SLICE;
    if over {
        START.set(now);
    }
    over
}
