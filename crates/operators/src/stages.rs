//! Runs one task of a stage in this process: retried, counted, safe from panics, and reported as events.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use favilla_common::Result;
use favilla_common::errors::cancelled;
use favilla_events::{DRIVER, Events, Job, Metric, Stage, meter};
use parking_lot::Mutex;

use crate::tasks::{Query, catch_panic};

const HOST: &str = "localhost";

/// Stages and tasks take their ids from their events, or else from these.
static UNREPORTED_STAGES: AtomicU64 = AtomicU64::new(0);
static UNREPORTED_TASKS: AtomicU64 = AtomicU64::new(0);

/// Which attempt at which stage a task is, as its Python code may ask.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    pub stage: u64,
    /// How many attempts at its partition came before.
    pub number: usize,
    /// Unique in the application.
    pub id: u64,
}

tokio::task_local!(static ATTEMPT: Attempt);

impl Attempt {
    pub fn current() -> Self {
        Self::running().unwrap_or_default()
    }

    /// `None` outside a task.
    pub fn running() -> Option<Self> {
        ATTEMPT.try_with(|attempt| *attempt).ok()
    }

    pub fn run<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        ATTEMPT.sync_scope(self, || tracing::debug!("The task starts."));
        ATTEMPT.scope(self, work)
    }
}

/// The job of one query. Every task keeps its query alive, so the job ends after them, when this is dropped.
pub struct Report {
    job: Job,
    outcome: OnceLock<Result<()>>,
    /// Stages that were stopped early. Under a limit that is no failure, so they share the job's outcome.
    abandoned: Mutex<Vec<Stage>>,
}

impl Report {
    /// Announces the executor that local tasks run on.
    pub fn add_executor(events: &Events, slots: usize) {
        events.executor_added(DRIVER, HOST, slots, crate::memory::limits().region);
    }

    pub fn new(job: Job) -> Self {
        Self { job, outcome: OnceLock::new(), abandoned: Mutex::default() }
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// A job without an outcome was cancelled.
    pub fn set_outcome(&self, outcome: Result<()>) {
        self.outcome.set(outcome).ok();
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let error = self.outcome.get_or_init(|| Err(cancelled())).as_ref().err();
        self.abandoned.get_mut().iter().for_each(|stage| stage.end(error));
        self.job.end(error);
    }
}

pub(crate) struct RunningStage {
    id: u64,
    query: Arc<Query>,
    reported: Option<Stage>,
    unfinished: AtomicUsize,
}

impl RunningStage {
    pub fn start(query: &Arc<Query>, name: &str, tasks: usize) -> Arc<Self> {
        let reported = query.report.as_ref().map(|report| report.job.stage(name, tasks, &[]));
        let id = reported.as_ref().map_or_else(|| UNREPORTED_STAGES.fetch_add(1, Ordering::Relaxed), Stage::id);
        Arc::new(Self { id, query: query.clone(), reported, unfinished: AtomicUsize::new(tasks) })
    }

    /// Runs the task of one partition. The stage ends with its last task, or with the first that fails for good.
    pub async fn run<T, F: Future<Output = Result<T>>>(&self, partition: usize, attempt: impl Fn() -> F) -> Result<T> {
        struct Running<'a>(&'a AtomicU64);

        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let counters = &self.query.counters;
        counters.running.fetch_add(1, Ordering::Relaxed);
        let _running = Running(&counters.running);
        let outcome = self.retried(partition, attempt).await;
        let is_over = outcome.is_err() || self.unfinished.fetch_sub(1, Ordering::Relaxed) == 1;
        counters.finished.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
        if is_over && let Some(stage) = &self.reported {
            stage.end(outcome.as_ref().err());
        }
        outcome
    }

    async fn retried<T, F: Future<Output = Result<T>>>(&self, partition: usize, attempt: impl Fn() -> F) -> Result<T> {
        let mut failures = 0;
        loop {
            let work = catch_panic(async { attempt().await });
            let task = self.reported.as_ref().map(|stage| stage.task(partition, failures, DRIVER, HOST, false));
            let id = task.as_ref().map_or_else(|| UNREPORTED_TASKS.fetch_add(1, Ordering::Relaxed), |task| task.id());
            let work = Attempt { stage: self.id, number: failures, id }.run(work);
            let outcome = match task {
                Some(task) => task.run(work).await,
                None => work.await,
            };
            failures += 1;
            match outcome {
                Err(error) if failures < self.query.max_task_failures && error.may_pass() => {
                    tracing::warn!("A task failed and will run again: {error}");
                }
                outcome => return outcome,
            }
        }
    }
}

impl Drop for RunningStage {
    fn drop(&mut self) {
        if *self.unfinished.get_mut() > 0
            && let Some(report) = &self.query.report
        {
            report.abandoned.lock().extend(self.reported.take());
        } else if let Some(stage) = &self.reported {
            stage.end(None);
        }
    }
}

pub(crate) fn count_shuffle_write(rows: usize, bytes: usize) {
    meter::add(Metric::ShuffleWriteRows, rows);
    meter::add(Metric::ShuffleWriteBytes, bytes);
}

pub(crate) fn count_shuffle_read(rows: usize, bytes: usize) {
    meter::add(Metric::ShuffleReadRows, rows);
    meter::add(Metric::ShuffleLocalBytes, bytes);
    meter::add(Metric::ShuffleLocalBlocks, 1);
}
