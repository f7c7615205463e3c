//! Runs the partitions of a [`Pipeline`] as tasks: a bounded number at a time, retried, counted, and safe from panics.
//!
//! Tasks are spawned on the caller's runtime and stop when whoever waits for them is dropped.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion_execution::TaskContext;
use favilla_common::errors::{cancelled, internal};
use favilla_common::{ErrorClass, Result, interrupt};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::store::Store;
use crate::{Batches, Pipeline};

/// How many batches a task may compute before its reader wants them.
const READ_AHEAD_BATCHES: usize = 32;

/// What the operators of one running query share.
pub struct Query {
    /// How many tasks of one stage run at once.
    pub slots: usize,
    /// How often a task may fail before the query does.
    pub max_task_failures: usize,
    pub task_context: Arc<TaskContext>,
    /// Where exchanges put what does not fit in memory.
    pub spill_folder: PathBuf,
    pub counters: Arc<TaskCounters>,
    /// Lets the owner wait until every task has stopped.
    pub tracker: TaskTracker,
}

#[derive(Debug, Default)]
pub struct TaskCounters {
    pub planned: AtomicU64,
    pub running: AtomicU64,
    pub finished: AtomicU64,
}

/// Work that starts when it is first awaited and is done once for all who await it. It then drops its inputs.
pub(crate) type Once<T> = Shared<BoxFuture<'static, Result<Arc<T>>>>;

pub(crate) fn once<T: Send + Sync + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Once<T> {
    catch_panic(work).map_ok(Arc::new).boxed().shared()
}

/// Turns a panic into an `INTERNAL_ERROR`.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(internal(message.unwrap_or("A task panicked")))
    })
}

impl Query {
    /// Runs `task` for each partition and gives the results in order. A failed attempt must leave nothing behind.
    pub fn run_tasks<T, F, Task>(
        self: &Arc<Self>,
        partitions: usize,
        task: Task,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + use<T, F, Task>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        Task: Fn(usize) -> F + Send + Sync + 'static,
    {
        self.counters.planned.fetch_add(partitions as u64, Ordering::Relaxed);
        let (query, task) = (self.clone(), Arc::new(task));
        async move {
            if partitions == 1 {
                return Ok(vec![query.counted(query.retried(|| task(0))).await?]);
            }
            let start = |partition: usize| {
                let (own, task) = (query.clone(), task.clone());
                let work = async move { own.counted(own.retried(|| task(partition))).await };
                query.spawn(work).map(move |joined| joined.unwrap_or_else(|_| Err(cancelled())).map(|t| (partition, t)))
            };
            let mut done: Vec<_> =
                stream::iter(0..partitions).map(start).buffer_unordered(query.slots).try_collect().await?;
            done.sort_unstable_by_key(|(partition, _)| *partition);
            Ok(done.into_iter().map(|(_, result)| result).collect())
        }
    }

    /// All partitions as one, in order. Later partitions run ahead of the reader, but only so far.
    pub fn gather(self: &Arc<Self>, input: Pipeline) -> Pipeline {
        self.counters.planned.fetch_add(input.partitions as u64, Ordering::Relaxed);
        let query = self.clone();
        Pipeline::new(input.schema.clone(), 1, move |_| {
            let (query, input) = (query.clone(), input.clone());
            async move { query.start_gathering(input) }.flatten_stream().boxed()
        })
    }

    fn start_gathering(self: Arc<Self>, input: Pipeline) -> Batches {
        let (started, partitions) = mpsc::channel(2 * self.slots);
        let starter = self.clone().spawn(async move {
            let slots = Arc::new(Semaphore::new(self.slots));
            for partition in 0..input.partitions {
                let slot = slots.clone().acquire_owned().await;
                let (sender, batches) = mpsc::channel(READ_AHEAD_BATCHES);
                let (query, input) = (self.clone(), input.clone());
                let task = self.spawn(async move {
                    query.send_partition(&input, partition, &sender).await;
                    drop(slot);
                });
                if started.send(received(batches, task)).await.is_err() {
                    break;
                }
            }
        });
        received(partitions, starter).flatten().boxed()
    }

    /// Runs one task, and sends its rows and then its error, if any.
    pub async fn send_partition(
        self: &Arc<Self>,
        input: &Pipeline,
        partition: usize,
        sender: &mpsc::Sender<Result<arrow::array::RecordBatch>>,
    ) {
        let work = async {
            // Rows that were sent cannot be taken back, so a task that may be retried first runs to its end.
            let mut batches = if self.max_task_failures > 1 {
                let store = Store::new(self);
                Store::read(self.retried(|| store.write_all(input.open(partition))).await?)
            } else {
                input.open(partition)
            };
            while let Some(batch) = batches.try_next().await? {
                if batch.num_rows() > 0 && sender.send(Ok(batch)).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        if let Err(error) = self.counted(catch_panic(work)).await {
            sender.send(Err(error)).await.ok();
        }
    }

    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.tracker.spawn(interrupt::inherit(work)))
    }

    async fn counted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        struct Running<'a>(&'a AtomicU64);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.counters.running.fetch_add(1, Ordering::Relaxed);
        let _running = Running(&self.counters.running);
        let result = work.await?;
        self.counters.finished.fetch_add(1, Ordering::Relaxed);
        Ok(result)
    }

    /// The other classes of error come from the data or the query, and would only happen again.
    async fn retried<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut failures = 0;
        loop {
            failures += 1;
            match catch_panic(async { attempt().await }).await {
                Err(error) if failures < self.max_task_failures && error.class == ErrorClass::Spark => {
                    tracing::warn!("A task failed and will run again: {error}");
                }
                outcome => return outcome,
            }
        }
    }
}

/// What `task` sends. Dropping the stream stops the task.
pub fn received<T: Send + 'static>(
    mut receiver: mpsc::Receiver<T>,
    task: AbortOnDropHandle<()>,
) -> stream::BoxStream<'static, T> {
    Box::pin(stream::poll_fn(move |context| {
        let _keeps_running = &task;
        receiver.poll_recv(context)
    }))
}
