//! One attempt at a stage: runs its missing tasks, retries those that fail and doubles those that lag.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use favilla_common::errors::cancelled;
use favilla_common::{Error, Result};
use itertools::Itertools;
use tokio::sync::mpsc;

use super::Driver;
use super::remote::{Outcome, Remote, Report};
use super::scheduler::{Avoid, Placement, Request, Wait};
use super::stage::Stage;
use crate::errors::{input_missing, no_executors, task_lost};
use crate::protocol::AttemptId;
use crate::settings::{
    EXECUTOR_TIMEOUT, LOCALITY_WAIT, MAX_TASK_FAILURES, SPECULATION, SPECULATION_DURATION, SPECULATION_INTERVAL,
    SPECULATION_MIN_RUNTIME, SPECULATION_MULTIPLIER, SPECULATION_QUANTILE,
};

/// Tasks join the scheduler's queue in batches. A short queue lets other queries in, and is soon gone when abandoned.
const MIN_BATCH: usize = 16;

/// When a job without executors is first warned about, and then how often.
const FIRST_WARNING: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct TaskSet<'a> {
    stage: &'a Arc<Stage>,
    driver: &'a Arc<Driver>,
    report: &'a favilla_events::Stage,
    /// The tasks that have yet to succeed.
    tasks: HashMap<usize, Task>,
    unqueued: VecDeque<usize>,
    queued: usize,
    running: HashMap<AttemptId, Attempt>,
    durations: Vec<Duration>,
    /// Set once an earlier stage has to run again. Running tasks may still finish, but no more start.
    lacks_input: bool,
    /// Since when there has been no executor, and when that is next worth a warning.
    starving: Option<(Instant, Duration)>,
    /// Set once a task prefers an executor.
    locality: Option<Arc<Wait>>,
    placements: mpsc::UnboundedSender<Placement>,
    reports: mpsc::UnboundedSender<Report>,
}

#[derive(Default)]
struct Task {
    attempts: usize,
    /// The executor of each failure.
    failed_on: Vec<String>,
    is_doubled: bool,
}

struct Attempt {
    partition: usize,
    executor: Arc<Remote>,
    started: Instant,
}

impl<'a> TaskSet<'a> {
    /// Also returns, with tasks left, when their input has to be computed again.
    pub async fn run(stage: &'a Arc<Stage>, report: &'a favilla_events::Stage, partitions: Vec<usize>) -> Result<()> {
        let driver = &stage.query.driver;
        driver.unfinished_tasks.fetch_add(partitions.len(), Ordering::Relaxed);
        stage.query.control.tasks.planned.fetch_add(partitions.len() as u64, Ordering::Relaxed);
        let ((placements, placed), (reports, reported)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut set = Self {
            stage,
            driver,
            report,
            tasks: partitions.iter().map(|&partition| (partition, Task::default())).collect(),
            unqueued: partitions.into(),
            queued: 0,
            running: HashMap::new(),
            durations: vec![],
            lacks_input: false,
            starving: None,
            locality: None,
            placements,
            reports,
        };
        let outcome = set.work(placed, reported).await;
        report.end(outcome.clone().err().or_else(|| (!set.tasks.is_empty()).then(input_missing)).as_ref());
        outcome
    }

    async fn work(
        &mut self,
        mut placed: mpsc::UnboundedReceiver<Placement>,
        mut reported: mpsc::UnboundedReceiver<Report>,
    ) -> Result<()> {
        let period = self.driver.config.get(SPECULATION_INTERVAL).0.clamp(Duration::from_millis(1), FIRST_WARNING);
        let mut ticks = tokio::time::interval_at((Instant::now() + period).into(), period);
        while !(self.tasks.is_empty() || self.lacks_input && self.running.is_empty()) {
            self.queue_more().await?;
            tokio::select! {
                biased;
                error = self.driver.failure.wait() => return Err(error.clone()),
                Some(report) = reported.recv() => self.take(report).await?,
                Some(placement) = placed.recv() => self.launch(placement).await?,
                _ = ticks.tick() => {
                    self.check_for_executors()?;
                    self.speculate().await?;
                    if self.queued > 0 && self.locality.is_some() {
                        self.driver.scheduler.look_again();
                    }
                }
            }
        }
        Ok(())
    }

    async fn queue_more(&mut self) -> Result<()> {
        if self.unqueued.is_empty() || self.lacks_input {
            return Ok(());
        }
        let batch = MIN_BATCH.max(self.driver.size().cores);
        if self.queued < batch {
            let mut by_executor = BTreeMap::<_, Vec<_>>::new();
            for task in self.unqueued.drain(..batch.min(self.unqueued.len())) {
                by_executor.entry(self.stage.preferred_executor(task)).or_default().push(task);
            }
            for (preferred, tasks) in by_executor {
                let avoid = preferred.map_or(Avoid::IfPossible(vec![]), |id| Avoid::AllBut(id, self.wait()));
                self.queue(tasks, avoid).await?;
            }
        }
        Ok(())
    }

    fn wait(&mut self) -> Arc<Wait> {
        let new = || Wait { patience: self.driver.config.get(LOCALITY_WAIT).0, since: Instant::now().into() }.into();
        self.locality.get_or_insert_with(new).clone()
    }

    async fn queue(&mut self, tasks: Vec<usize>, avoid: Avoid) -> Result<()> {
        self.queued += tasks.len();
        self.driver.scheduler.submit(Request { tasks, avoid, placements: self.placements.clone() }).await
    }

    /// Queues a task again, away from where it has failed, unless another attempt at it is running.
    async fn retry(&mut self, partition: usize) -> Result<()> {
        if self.lacks_input || self.running.values().any(|attempt| attempt.partition == partition) {
            return Ok(());
        }
        let Some(task) = self.tasks.get_mut(&partition) else { return Ok(()) };
        task.is_doubled = false;
        let avoid = Avoid::IfPossible(task.failed_on.clone());
        self.queue(vec![partition], avoid).await
    }

    async fn launch(&mut self, placement: Placement) -> Result<()> {
        self.queued -= 1;
        let (partition, is_speculative) = (placement.task, placement.is_speculative);
        let Some(task) = self.tasks.get_mut(&partition).filter(|_| !self.lacks_input) else { return Ok(()) };
        let Some(executor) = self.driver.executor(&placement.executor) else {
            task.is_doubled &= !is_speculative;
            return if is_speculative { Ok(()) } else { self.retry(partition).await };
        };
        let event = self.report.task(partition, task.attempts, &executor.id, &executor.home.host, is_speculative);
        task.attempts += 1;
        self.running.insert(event.id(), Attempt { partition, executor: executor.clone(), started: Instant::now() });
        executor.run(self.stage, placement, event, self.reports.clone());
        Ok(())
    }

    async fn take(&mut self, Report { attempt, outcome }: Report) -> Result<()> {
        let Some(Attempt { partition, executor, started }) = self.running.remove(&attempt) else { return Ok(()) };
        let Some(task) = self.tasks.get_mut(&partition) else { return Ok(()) };
        let error = match outcome {
            Outcome::Succeeded(output) => {
                self.stage.record(partition, &executor.id, *output)?;
                task.failed_on.iter().unique().filter(|id| **id != executor.id).for_each(|id| self.driver.blame(id));
                self.tasks.remove(&partition);
                self.driver.unfinished_tasks.fetch_sub(1, Ordering::Relaxed);
                self.durations.push(started.elapsed());
                self.running
                    .extract_if(|_, twin| twin.partition == partition)
                    .for_each(|(id, twin)| twin.executor.kill(id));
                return Ok(());
            }
            Outcome::InputLost => {
                self.lacks_input = true;
                return Ok(());
            }
            Outcome::Interrupted => return self.retry(partition).await,
            Outcome::ExecutorLost(reason) => task_lost(partition, self.stage.id, task.failed_on.len() + 1, reason),
            Outcome::Failed(error) if error.may_pass() => warned(error, partition, self.stage, &executor),
            Outcome::Failed(error) => return Err(error),
        };
        task.failed_on.push(executor.id.clone());
        if task.failed_on.len() >= self.driver.config.get(MAX_TASK_FAILURES).get() {
            return Err(error);
        }
        self.retry(partition).await
    }

    async fn speculate(&mut self) -> Result<()> {
        let Some(limit) = self.slow_after().filter(|_| !self.lacks_input) else { return Ok(()) };
        let slow = self.running.values().filter(|attempt| attempt.started.elapsed() > limit);
        for (partition, executor) in slow.map(|attempt| (attempt.partition, attempt.executor.id.clone())).collect_vec()
        {
            if self.tasks.get_mut(&partition).is_some_and(|task| !std::mem::replace(&mut task.is_doubled, true)) {
                self.queue(vec![partition], Avoid::Always(executor)).await?;
            }
        }
        Ok(())
    }

    /// The time after which a task counts as slow, if that is known yet.
    fn slow_after(&mut self) -> Option<Duration> {
        let config = Some(&self.driver.config).filter(|config| config.get(SPECULATION))?;
        let (finished, all) = (self.durations.len(), self.durations.len() + self.tasks.len());
        if finished > 0 && finished as f64 >= (config.get(SPECULATION_QUANTILE) * all as f64).floor() {
            let median = *self.durations.select_nth_unstable(finished / 2).1;
            let limit = Duration::try_from_secs_f64(median.as_secs_f64() * config.get(SPECULATION_MULTIPLIER)).ok()?;
            return Some(limit.max(config.get(SPECULATION_MIN_RUNTIME).0));
        }
        let size = self.driver.size();
        config.get(SPECULATION_DURATION).filter(|_| all * size.executors <= size.cores).map(|limit| limit.0)
    }

    fn check_for_executors(&mut self) -> Result<()> {
        let Some(reason) = self.driver.starvation() else {
            self.starving = None;
            return Ok(());
        };
        let (since, next_warning) = self.starving.get_or_insert_with(|| (Instant::now(), FIRST_WARNING));
        let waited = since.elapsed();
        if self.stage.query.config.get(EXECUTOR_TIMEOUT).is_some_and(|timeout| waited > timeout.0) {
            return Err(no_executors(waited.as_secs(), reason));
        }
        if waited > *next_warning {
            *next_warning += WARNING_INTERVAL;
            self.stage.query.control.notices.tell(
                format_args!("stage {} waits {next_warning:?}", self.stage.id),
                format_args!("The job is waiting, because it has no executors: {reason}"),
            );
        }
        Ok(())
    }
}

impl Drop for TaskSet<'_> {
    fn drop(&mut self) {
        self.running.iter().for_each(|(&id, attempt)| attempt.executor.kill(id));
        self.driver.unfinished_tasks.fetch_sub(self.tasks.len(), Ordering::Relaxed);
        self.stage.query.control.tasks.planned.fetch_sub(self.tasks.len() as u64, Ordering::Relaxed);
        self.driver.forget(self.stage.id);
        self.report.end(Some(&cancelled()));
    }
}

fn warned(error: Error, partition: usize, stage: &Stage, executor: &Remote) -> Error {
    tracing::warn!("Task {partition} of stage {} failed on executor {}: {error}", stage.id, executor.id);
    error
}
