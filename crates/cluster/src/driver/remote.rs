//! The driver's end of its link with one executor.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use favilla_common::errors::cancelled;
use favilla_common::{Error, Result};
use favilla_events::{TaskEnd, TaskMetrics};
use favilla_link::{Receiver, Sender};
use favilla_operators::stages::Attempt;
use favilla_shuffle::{FetchFailure, Home};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Driver;
use super::scheduler::Placement;
use super::stage::{Culprit, Stage};
use crate::errors::input_missing;
use crate::protocol::{AttemptId, Blob, StageId, TaskOutput, ToDriver, ToExecutor};

pub(super) struct Remote {
    pub id: String,
    pub home: Home,
    link: Sender<ToExecutor>,
    closing: CancellationToken,
    state: Mutex<State>,
}

struct State {
    stages: HashSet<StageId>,
    running: HashMap<AttemptId, Running>,
    last_busy: Instant,
    /// Why it has gone.
    lost: Option<String>,
    log_readers: Vec<oneshot::Sender<String>>,
}

/// An attempt keeps its slot, and its stage's files, until the executor reports it, also after it was killed.
struct Running {
    stage: Arc<Stage>,
    event: favilla_events::Task,
    reports: mpsc::UnboundedSender<Report>,
    _slot: Placement,
    _counted: TaskTrackerToken,
}

pub(super) struct Report {
    pub attempt: AttemptId,
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    Succeeded(Box<TaskOutput>),
    Failed(Error),
    ExecutorLost(String),
    InputLost,
    /// It was killed, or shared a broadcast with a task that was. That says nothing against it.
    Interrupted,
}

impl Remote {
    pub fn new(id: String, home: Home, link: Sender<ToExecutor>) -> Self {
        let (stages, running, log_readers) = Default::default();
        let state = State { stages, running, last_busy: Instant::now(), lost: None, log_readers };
        Self { id, home, link, closing: CancellationToken::new(), state: Mutex::new(state) }
    }

    pub fn log(&self) -> oneshot::Receiver<String> {
        let (reader, log) = oneshot::channel();
        self.state.lock().log_readers.push(reader);
        self.link.send(ToExecutor::SendLog);
        log
    }

    /// `reports` gets exactly one report of the attempt.
    pub fn run(
        &self,
        stage: &Arc<Stage>,
        slot: Placement,
        event: favilla_events::Task,
        reports: mpsc::UnboundedSender<Report>,
    ) {
        let (attempt, partition, _counted) = (event.id(), slot.task, stage.query.attempts.token());
        stage.query.control.tasks.running.fetch_add(1, Ordering::Relaxed);
        let number = event.attempt();
        let running = Running { stage: stage.clone(), event, reports, _slot: slot, _counted };
        let mut state = self.state.lock();
        if let Some(reason) = state.lost.clone() {
            drop(state);
            return running.end(TaskEnd::Killed { reason: &reason }, &TaskMetrics::default(), Outcome::Interrupted);
        }
        if state.stages.insert(stage.id) {
            self.link.send(ToExecutor::Stage { stage: stage.id, work: stage.work.clone() });
        }
        self.link.send(ToExecutor::Run { attempt: Attempt { stage: stage.id.into(), number, id: attempt }, partition });
        state.running.insert(attempt, running);
    }

    pub fn warm_python(&self) {
        self.link.send(ToExecutor::WarmPython);
    }

    pub fn kill(&self, attempt: AttemptId) {
        self.link.send(ToExecutor::Kill { attempt });
    }

    pub fn forget(&self, stage: StageId) {
        let mut state = self.state.lock();
        if state.stages.remove(&stage) {
            self.link.send(ToExecutor::Forget { stage });
        }
    }

    pub fn remove_output(&self, stage: StageId, with_files: bool) {
        self.link.send(ToExecutor::RemoveOutput { stage, with_files });
    }

    /// `None` while it has a task.
    pub fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.running.is_empty().then_some(state.last_busy)
    }

    /// Ends the link, and with it the running attempts.
    pub fn close(&self, reason: &str) {
        self.closing.cancel();
        let mut state = self.state.lock();
        let running = std::mem::take(&mut state.running);
        state.lost = Some(reason.into());
        drop(state);
        for running in running.into_values() {
            running.end(
                TaskEnd::ExecutorLost { reason },
                &TaskMetrics::default(),
                Outcome::ExecutorLost(reason.into()),
            );
        }
    }

    /// Answers the executor until the link fails or is closed.
    pub async fn serve(&self, driver: &Driver, mut messages: Receiver<ToDriver>) -> Result<()> {
        while let Some(message) = self.closing.run_until_cancelled(messages.next()).await {
            match message? {
                ToDriver::Locate { request, stage, read, part } => {
                    let portions = driver.stage(stage).and_then(|stage| stage.locate(read, part));
                    self.link.send(ToExecutor::Located { request, portions });
                }
                ToDriver::Notice { attempt, notice } => {
                    if let Some(running) = self.state.lock().running.get(&attempt) {
                        running.stage.query.control.notices.tell(notice.topic, notice.text);
                    }
                }
                ToDriver::Fetch { request, name, offset } => {
                    let piece = favilla_python::depot::piece(&name, offset).map(|piece| Blob(piece.into()));
                    self.link.send(ToExecutor::Piece { request, piece });
                }
                ToDriver::Accumulated { stage, source, updates } => {
                    if let Some(stage) = driver.stage(stage) {
                        stage.query.control.tasks.accumulated.add(source, updates.0.to_vec());
                    }
                }
                ToDriver::Observed { stage, observations } => {
                    if let Some(rehearsed) = driver.stage(stage).as_ref().and_then(|stage| stage.rehearsed.as_ref()) {
                        rehearsed.seen.lock().extend(*observations);
                    }
                }
                ToDriver::Done { attempt, outcome, metrics } => {
                    let mut state = self.state.lock();
                    state.last_busy = Instant::now();
                    let running = state.running.remove(&attempt);
                    drop(state);
                    if let Some(running) = running {
                        running.take(outcome, *metrics);
                    }
                }
                ToDriver::Log(log) => {
                    self.state.lock().log_readers.drain(..).for_each(|reader| drop(reader.send(log.clone())));
                }
                ToDriver::Hello { .. } | ToDriver::Ready { .. } => {}
            }
        }
        Ok(())
    }
}

impl Running {
    fn take(self, outcome: Result<TaskOutput>, mut metrics: TaskMetrics) {
        // A result is written as map output is, but it is no shuffle.
        if self.stage.is_result {
            metrics.result_bytes = std::mem::take(&mut metrics.shuffle_write_bytes);
            (metrics.shuffle_write_rows, metrics.shuffle_write_time) = (0, 0);
        }
        let metrics = &metrics;
        let error = match outcome {
            Ok(output) => return self.end(TaskEnd::Success, metrics, Outcome::Succeeded(Box::new(output))),
            Err(error) => error,
        };
        let failure = FetchFailure::of(&error);
        let culprit =
            failure.and_then(|failure| Some((failure, self.stage.query.driver.fetch_failed(failure, &error)?)));
        match culprit {
            Some((failure, Culprit { partition, executor, home })) => {
                let (stage, message) = (failure.shuffle.into(), &error.message);
                let end = TaskEnd::FetchFailed { stage, partition, executor_id: &executor, host: &home.host, message };
                self.end(end, metrics, Outcome::InputLost);
            }
            None if failure.is_some() || error.is(&input_missing().condition) => {
                self.end(TaskEnd::Killed { reason: "its input is being computed again" }, metrics, Outcome::InputLost);
            }
            None if error.is(&cancelled().condition) => {
                self.end(TaskEnd::Killed { reason: "its result is no longer needed" }, metrics, Outcome::Interrupted);
            }
            None => self.end(TaskEnd::Failed(&error), metrics, Outcome::Failed(error.clone())),
        }
    }

    fn end(self, end: TaskEnd, metrics: &TaskMetrics, outcome: Outcome) {
        self.event.end(end, metrics);
        let control = &self.stage.query.control;
        control.tasks.running.fetch_sub(1, Ordering::Relaxed);
        control.input_bytes.fetch_add(metrics.input_bytes, Ordering::Relaxed);
        self.reports.send(Report { attempt: self.event.id(), outcome }).ok();
    }
}
