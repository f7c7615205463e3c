//! One stage of a running query: where the output of each task is, and how to get back what was lost.
//!
//! A task has at most one output here, whatever its attempts wrote, and readers ask each time. Lost output is computed
//! again only when something needs it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use favilla_common::errors::internal;
use favilla_common::{Error, Result};
use favilla_planner::stages::{self, Part, Role, StageKey, Written};
use favilla_shuffle::{FetchFailure, Home, MapOutput, Portion};
use favilla_sources::cached::Summary;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Driver;
use super::forecast::Rehearsed;
use super::query::Query;
use super::task_set::TaskSet;
use crate::errors::{output_changed, stage_lost};
use crate::protocol::{Blob, Sink, StageId, StageWork, TaskOutput};
use crate::settings::MAX_STAGE_ATTEMPTS;

/// A stage below a limit runs one task, and then this many times as many as it has so far.
const LIMIT_GROWTH: usize = 4;

pub(super) struct Stage {
    pub id: StageId,
    pub query: Arc<Query>,
    pub work: Blob,
    /// Whether the driver reads it, and no other stage.
    pub is_result: bool,
    pub reads: Vec<(Arc<Stage>, Vec<Part>)>,
    pub rehearsed: Option<Rehearsed>,
    /// For each task, the read and the part of the cached rows that it should run beside.
    cached_parts: Vec<Option<(usize, usize)>>,
    enough_rows: Option<usize>,
    state: Mutex<State>,
    has_output: Notify,
    /// Held by whoever is running its tasks, with the report of the latest attempt and whether that has been used.
    turn: tokio::sync::Mutex<(Arc<favilla_events::Stage>, bool)>,
}

struct State {
    tasks: Vec<Task>,
    /// The tasks whose output may still be read.
    wanted: Range<usize>,
    schema: Blob,
    /// The servers that have had a bad file of this stage.
    suspects: HashSet<String>,
    failure: Option<Error>,
}

#[derive(Clone, Default)]
struct Task {
    output: Option<TaskOutput>,
    executor: String,
    first_fingerprint: Option<u64>,
    bad_outputs: usize,
}

/// The map task behind a failed fetch.
pub(super) struct Culprit {
    pub partition: usize,
    pub executor: String,
    pub home: Home,
}

impl Stage {
    pub fn new(
        query: &Arc<Query>,
        planned: stages::Stage,
        sink: Sink,
        earlier: &HashMap<StageKey, Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let stages::Stage { name, plan, tasks, reads, enough_rows, role, .. } = planned;
        let reads = reads.into_iter().map(|read| (earlier[&read.source].clone(), read.parts)).collect_vec();
        let shapes = reads.iter().map(|(source, parts)| (source.schema(), parts.len())).collect();
        let cached_parts = (0..tasks).map(|task| plan.cached_part(task)).collect();
        let rehearsed = Rehearsed::new(&name, &plan, role == Role::Exchange, &sink);
        let work = StageWork { plan, config: query.config.clone(), reads: shapes, sink }.encode()?;
        if work.0.len() >= favilla_link::MAX_MESSAGE_BYTES - 1024 {
            let limit = format_args!("{} MiB", favilla_link::MAX_MESSAGE_BYTES >> 20);
            return Err(favilla_common::errors::limit_exceeded("size of a stage's plan and local data", limit));
        }
        let parents = reads.iter().map(|(source, _)| u64::from(source.id)).unique().collect_vec();
        let wanted = 0..if enough_rows.is_some() { 1 } else { tasks };
        let report = query.job.stage(&name, wanted.len(), &parents);
        let (tasks, schema) = (vec![Task::default(); tasks], Blob::default());
        let stage = Arc::new(Self {
            id: report.id() as StageId,
            query: query.clone(),
            work,
            is_result: role != Role::Exchange,
            reads,
            rehearsed,
            cached_parts,
            enough_rows,
            state: Mutex::new(State { tasks, wanted, schema, suspects: HashSet::new(), failure: None }),
            has_output: Notify::new(),
            turn: (Arc::new(report), false).into(),
        });
        query.driver.stages.lock().insert(stage.id, Arc::downgrade(&stage));
        Ok(stage)
    }

    pub fn tasks(&self) -> usize {
        self.state.lock().tasks.len()
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().failure.is_some()
    }

    /// The executor that computed the cached rows which a task reads.
    pub fn preferred_executor(&self, task: usize) -> Option<String> {
        let (read, part) = self.cached_parts[task]?;
        let (source, parts) = &self.reads[read];
        Some(source.state.lock().tasks[parts.get(part)?.maps.start].executor.clone())
    }

    /// Of the cached rows that its tasks wrote.
    pub fn summaries(&self) -> Vec<Summary> {
        let summary = |task: &Task| match task.output.as_ref()? {
            TaskOutput::Rows { summary, .. } => summary.clone(),
            TaskOutput::Files(_) => None,
        };
        self.state.lock().tasks.iter().filter_map(summary).collect()
    }

    /// The outputs that it has now, at full size.
    pub fn maps(&self) -> Vec<MapOutput> {
        let maps = self.state.lock().tasks.iter().filter_map(|task| task.output.as_ref()?.map().cloned()).collect_vec();
        maps.into_iter().map(|map| self.at_full_size(map)).collect()
    }

    /// Known once a task has finished.
    pub fn schema(&self) -> Blob {
        self.state.lock().schema.clone()
    }

    /// Runs the stage, or below a limit as much of it as is needed.
    pub async fn written(self: &Arc<Self>) -> Result<Written> {
        loop {
            let mut written = Written { maps: vec![], samples: vec![] };
            for output in self.outputs().await? {
                if let TaskOutput::Rows { output, sample, .. } = output {
                    written.maps.push(self.at_full_size(output));
                    written.samples.extend(sample);
                }
            }
            let rows = written.maps.iter().map(|map| map.size(0).rows).sum::<u64>() as f64 / self.growth().rows;
            let mut state = self.state.lock();
            if state.wanted.end == state.tasks.len() || self.enough_rows.is_some_and(|enough| rows >= enough as f64) {
                return Ok(written);
            }
            state.wanted.end = state.tasks.len().min(state.wanted.end * (1 + LIMIT_GROWTH));
        }
    }

    pub async fn outputs(self: &Arc<Self>) -> Result<Vec<TaskOutput>> {
        loop {
            self.complete().await?;
            let state = self.state.lock();
            if let Some(outputs) = state.tasks[state.wanted.clone()].iter().map(|task| task.output.clone()).collect() {
                return Ok(outputs);
            }
        }
    }

    pub fn spawn_completion(self: &Arc<Self>) -> AbortOnDropHandle<Result<()>> {
        AbortOnDropHandle::new(tokio::spawn(self.complete()))
    }

    /// Runs the tasks that lack an output, and first those of earlier stages.
    fn complete(self: &Arc<Self>) -> BoxFuture<'static, Result<()>> {
        let stage = self.clone();
        async move {
            let mut turn = stage.turn.lock().await;
            while !stage.missing()?.is_empty() {
                // Each is a task of its own, so that a long lineage needs no deep stack.
                let sources = stage.reads.iter().map(|(source, _)| source.spawn_completion());
                try_join_all(sources.map(|source| async { source.await.map_err(internal)? })).await?;
                let missing = stage.missing()?;
                if std::mem::replace(&mut turn.1, true) {
                    turn.0 = Arc::new(turn.0.next_attempt(missing.len()));
                }
                TaskSet::run(&stage, &turn.0, missing).await?;
                stage.forecast()?;
            }
            Ok(())
        }
        .boxed()
    }

    fn missing(&self) -> Result<Vec<usize>> {
        let state = self.state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        Ok(state.wanted.clone().filter(|&task| state.tasks[task].output.is_none()).collect())
    }

    pub fn record(&self, partition: usize, executor: &str, output: TaskOutput) -> Result<()> {
        let mut state = self.state.lock();
        if let TaskOutput::Rows { schema, fingerprint, .. } = &output {
            if *state.tasks[partition].first_fingerprint.get_or_insert(*fingerprint) != *fingerprint {
                return Err(state.failure.insert(output_changed(self.id)).clone());
            }
            state.schema = schema.clone();
        }
        (state.tasks[partition].output, state.tasks[partition].executor) = (Some(output), executor.into());
        self.query.control.tasks.finished.fetch_add(1, Ordering::Relaxed);
        self.has_output.notify_waiters();
        Ok(())
    }

    /// The output of one task, once someone has run it.
    pub async fn wait_for(&self, partition: usize) -> MapOutput {
        loop {
            let changed = self.has_output.notified();
            if let Some(output) = self.state.lock().tasks[partition].output.as_ref().and_then(TaskOutput::map) {
                return output.clone();
            }
            changed.await;
        }
    }

    /// The client has the rows up to and including this partition.
    pub fn release(&self, partition: usize) {
        let mut state = self.state.lock();
        (state.wanted.start, state.tasks[partition].output) = (partition + 1, None);
    }

    /// `None` if some of that input has been lost.
    pub fn locate(&self, read: usize, part: usize) -> Option<Vec<Portion>> {
        let (source, parts) = self.reads.get(read)?;
        let (Part { maps, partitions }, state) = (parts.get(part)?, source.state.lock());
        let portion = |task: &Task| Some(task.output.as_ref()?.map()?.portion(partitions.clone()));
        state.tasks[maps.clone()].iter().filter_map(|task| portion(task).map_or(Some(None), |p| p.map(Some))).collect()
    }

    pub fn has_output_at(&self, server: &str) -> bool {
        self.state.lock().tasks.iter().any(|task| task.is_at(server))
    }

    pub fn lose_output_at(&self, server: &str) {
        self.state.lock().tasks.iter_mut().filter(|task| task.is_at(server)).for_each(|task| task.output = None);
    }

    /// Drops the output that could not be read, unless that has happened already.
    fn lose_attempt(&self, attempt: u64, error: &Error) -> Option<Culprit> {
        let mut state = self.state.lock();
        let is_it =
            |task: &Task| task.output.as_ref().and_then(TaskOutput::map).is_some_and(|m| m.attempt() == attempt);
        let partition = state.tasks.iter().position(is_it)?;
        let task = &mut state.tasks[partition];
        let (home, executor) = (task.output.take()?.map()?.home()?.clone(), task.executor.clone());
        task.bad_outputs += 1;
        if task.bad_outputs >= self.query.config.get(MAX_STAGE_ATTEMPTS).get() {
            state.failure = Some(stage_lost(self.id, task.bad_outputs, &error.message));
        }
        // A second bad file suggests a lost folder, and finding its files one by one would take an attempt each.
        if !state.suspects.insert(home.server.clone()) {
            drop(state);
            self.lose_output_at(&home.server);
        }
        Some(Culprit { partition, executor, home })
    }
}

impl Task {
    fn is_at(&self, server: &str) -> bool {
        self.output.as_ref().and_then(|output| output.map()?.home()).is_some_and(|home| home.server == server)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let driver = &self.query.driver;
        driver.stages.lock().remove(&self.id);
        driver.remove_output(self.id);
    }
}

impl Driver {
    pub(super) fn fetch_failed(&self, failure: FetchFailure, error: &Error) -> Option<Culprit> {
        let culprit = self.stage(failure.shuffle)?.lose_attempt(failure.attempt, error)?;
        tracing::warn!("{} It will be computed again.", error.message);
        if failure.unreachable {
            self.lose_output_at(&culprit.home.server);
        }
        Some(culprit)
    }

    pub(super) fn lose_output_at(&self, server: &str) {
        self.live_stages().iter().for_each(|stage| stage.lose_output_at(server));
    }
}
