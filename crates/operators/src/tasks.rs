//! Runs the partitions of a [`Pipeline`] as tasks, a bounded number at a time.
//!
//! Tasks are spawned on the caller's runtime and stop when whoever waits for them is dropped.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use favilla_common::errors::{cancelled, internal};
use favilla_common::{Result, interrupt};
use favilla_events::Metric;
use favilla_events::meter::{self, Upstream};
use favilla_events::notice::Notices;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::batches::used_bytes;
use crate::disk::Disk;
use crate::stages::{Report, RunningStage, count_shuffle_read, count_shuffle_write};
use crate::store::Store;
use crate::{Batches, Pipeline, memory};

/// How many batches may wait for the client.
pub const RESULT_BATCHES: usize = 4;

/// How much a task may compute before its reader wants it.
const READ_AHEAD_BATCHES: usize = 32;
const READ_AHEAD_BYTES: usize = 32 << 20;

/// What the operators of one running query share.
pub struct Query {
    /// How many tasks of one stage run at once.
    pub slots: usize,
    /// How often a task may fail before the query does.
    pub max_task_failures: usize,
    /// False in an executor, which runs only some tasks of a stage.
    pub has_all_partitions: bool,
    pub disk: Disk,
    pub counters: Arc<TaskCounters>,
    /// Lets the owner wait until every task has stopped.
    pub tracker: TaskTracker,
    /// Where its stages and tasks are reported. Without one, their work is metered to the task that runs the query.
    pub report: Option<Report>,
}

#[derive(Debug, Default)]
pub struct TaskCounters {
    pub planned: AtomicU64,
    pub running: AtomicU64,
    pub finished: AtomicU64,
    pub accumulated: crate::accumulated::Accumulated,
}

/// Work that starts when it is first awaited and is done once for all who await it. It then drops its inputs.
pub(crate) struct Once<T> {
    work: Shared<BoxFuture<'static, Result<Arc<T>>>>,
    upstream: Upstream,
}

pub(crate) fn once<T: Send + Sync + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Once<T> {
    Once { work: catch_panic(work).map_ok(Arc::new).boxed().shared(), upstream: Upstream::default() }
}

impl<T> Clone for Once<T> {
    fn clone(&self) -> Self {
        Self { work: self.work.clone(), upstream: self.upstream.clone() }
    }
}

impl<T> Future for Once<T> {
    type Output = Result<Arc<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { work, upstream } = self.get_mut();
        upstream.poll(|| work.poll_unpin(context))
    }
}

/// Who reads the rows that a stage sends.
#[derive(Clone, Copy)]
enum Reader {
    Client,
    NextStage,
}

/// Turns a panic into an `INTERNAL_ERROR`.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(internal(message.unwrap_or("A task panicked")))
    })
}

impl Query {
    /// [`Self::run_stage`] for the tasks that write an exchange.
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
        self.run_stage("exchange", partitions, task)
    }

    /// Runs `task` for each partition and gives the results in order. A failed attempt must leave nothing behind.
    pub fn run_stage<T, F, Task>(
        self: &Arc<Self>,
        name: &'static str,
        partitions: usize,
        task: Task,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + use<T, F, Task>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        Task: Fn(usize) -> F + Send + Sync + 'static,
    {
        self.plan_tasks(partitions);
        let (query, task) = (self.clone(), Arc::new(task));
        async move {
            let stage = RunningStage::start(&query, name, partitions);
            if partitions == 1 {
                return Ok(vec![stage.run(0, || task(0)).await?]);
            }
            let start = |partition: usize| {
                let (stage, task) = (stage.clone(), task.clone());
                let work = async move { stage.run(partition, || task(partition)).await };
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
        self.plan_tasks(input.partitions);
        let query = self.clone();
        Pipeline::new(input.schema.clone(), 1, move |_| {
            let (query, input) = (query.clone(), input.clone());
            let start = async move {
                let batches = query.start_gathering(input, Reader::NextStage);
                if query.report.is_some() { read_as_shuffle(batches) } else { batches }
            };
            start.flatten_stream().boxed()
        })
    }

    /// Runs the last stage, and sends the rows of all its partitions in order.
    pub async fn send_result(
        self: &Arc<Self>,
        root: Pipeline,
        sender: &mpsc::Sender<Result<RecordBatch>>,
    ) -> Result<()> {
        self.plan_tasks(root.partitions);
        if root.partitions == 1 {
            let stage = RunningStage::start(self, Reader::Client.stage_name(), 1);
            return self.send_partition(&stage, &root, 0, Reader::Client, sender).await;
        }
        send_all(self.start_gathering(root, Reader::Client), sender).await
    }

    fn plan_tasks(&self, tasks: usize) {
        self.counters.planned.fetch_add(tasks as u64, Ordering::Relaxed);
    }

    fn start_gathering(self: &Arc<Self>, input: Pipeline, reader: Reader) -> Batches {
        let (started, partitions) = mpsc::channel(2 * self.slots);
        let (query, stage) = (self.clone(), RunningStage::start(self, reader.stage_name(), input.partitions));
        let starter = self.spawn(async move {
            let slots = Arc::new(Semaphore::new(query.slots));
            for partition in 0..input.partitions {
                let slot = slots.clone().acquire_owned().await;
                let (sender, batches) = mpsc::channel(READ_AHEAD_BATCHES);
                let (own, stage, input) = (query.clone(), stage.clone(), input.clone());
                let task = query.spawn(async move {
                    if let Err(error) = own.send_partition(&stage, &input, partition, reader, &sender).await {
                        sender.send(Err(error)).await.ok();
                    }
                    drop(slot);
                });
                if started.send(received(batches, task)).await.is_err() {
                    break;
                }
            }
        });
        received(partitions, starter).flatten().boxed()
    }

    /// Runs one task, and sends its rows.
    async fn send_partition(
        &self,
        stage: &RunningStage,
        input: &Pipeline,
        partition: usize,
        reader: Reader,
        sender: &mpsc::Sender<Result<RecordBatch>>,
    ) -> Result<()> {
        let open = || match self.report {
            Some(_) => input.open(partition).inspect_ok(move |batch| reader.count(batch)).boxed(),
            None => input.open(partition),
        };
        if self.max_task_failures <= 1 {
            return stage.run(partition, || send_all(open(), sender)).await;
        }
        // Rows that were sent cannot be taken back, so a task that may be retried first runs to its end.
        let store = Store::new("a task's result", &self.disk);
        let blocks = stage.run(partition, || store.write_all(open())).await?;
        catch_panic(send_all(Store::read(blocks), sender)).await
    }

    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.tracker.spawn(interrupt::inherit(meter::inherit(Notices::current().follow(work)))))
    }
}

impl Reader {
    fn stage_name(self) -> &'static str {
        match self {
            Self::Client => "result",
            Self::NextStage => "exchange",
        }
    }

    fn count(self, batch: &RecordBatch) {
        match self {
            Self::Client => meter::add(Metric::ResultBytes, used_bytes(batch)),
            Self::NextStage => count_shuffle_write(batch.num_rows(), used_bytes(batch)),
        }
    }
}

/// Stops early if nobody receives.
async fn send_all(mut batches: Batches, sender: &mpsc::Sender<Result<RecordBatch>>) -> Result<()> {
    while let Some(batch) = batches.try_next().await? {
        if batch.num_rows() == 0 {
            continue;
        }
        // A large batch waits until few others are queued.
        let queued = memory::buffer_bytes(READ_AHEAD_BYTES) / used_bytes(&batch).max(1);
        let Ok(mut places) = sender.reserve_many(sender.max_capacity().saturating_sub(queued).max(1)).await else {
            break;
        };
        places.next().expect("one place at least is reserved").send(Ok(batch));
    }
    Ok(())
}

/// The stage that sends `batches` is still running, so waiting for one is waiting for that stage.
fn read_as_shuffle(batches: Batches) -> Batches {
    let next = |mut batches: Batches| async {
        let batch = meter::wait(Metric::StageWaitTime, batches.next()).await?;
        Some((batch.inspect(|batch| count_shuffle_read(batch.num_rows(), used_bytes(batch))), batches))
    };
    stream::unfold(batches, next).fuse().boxed()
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
