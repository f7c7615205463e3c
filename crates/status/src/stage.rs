//! A stage and its tasks.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use crate::{Metric, Metrics, Millis, State};

pub const QUARTILES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

/// One attempt at a stage.
#[derive(Default)]
pub struct Stage {
    pub id: u64,
    pub attempt: u32,
    pub name: String,
    pub details: String,
    /// The job that it ran for, once it has started.
    pub job: Option<u64>,
    pub parents: Vec<u64>,
    pub planned_tasks: i64,
    pub submitted: Option<Millis>,
    pub completed: Option<Millis>,
    pub state: State,
    pub failure: Option<String>,
    /// A running application drops those of its older stages.
    pub tasks: Vec<Task>,
    pub tally: Tally,
    /// The metrics of operators that its tasks added to, ascending.
    pub counted: Vec<u64>,
    /// The cached RDDs that it filled or read.
    pub caches: Vec<u64>,
    pub hot_key: Option<HotKey>,
    /// The place in `tasks` of each that is running.
    pub(crate) running: HashMap<u64, usize>,
    pub(crate) quartiles: OnceLock<Vec<[i64; QUARTILES.len()]>>,
}

/// The commonest key among the rows that a stage shuffled.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct HotKey {
    #[serde(rename = "Share")]
    pub share: f64,
    #[serde(rename = "Is Null")]
    pub is_null: bool,
}

/// One attempt at a task.
pub struct Task {
    pub id: u64,
    pub index: u32,
    pub attempt: u32,
    /// Its place among the application's.
    pub executor: u32,
    pub locality: &'static str,
    pub is_speculative: bool,
    pub launched: Millis,
    pub finished: Option<Millis>,
    /// How long Spark's driver took to fetch a large result.
    pub result_wait: Millis,
    pub state: State,
    /// Whether it ended because an executor, or one's shuffle files, had gone.
    pub is_lost: bool,
    pub failure: Option<Arc<str>>,
    pub metrics: Metrics,
}

/// The totals of some tasks.
#[derive(Clone, Default)]
pub struct Tally {
    pub running: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub killed: i64,
    /// Of those that have ended.
    pub time: Millis,
    pub metrics: Metrics,
}

impl Task {
    /// Zero while it runs.
    pub fn duration(&self) -> Millis {
        self.finished.map_or(0, |finished| (finished - self.launched).max(0))
    }
}

impl Tally {
    pub(crate) fn end(&mut self, task: &Task, was_running: bool) {
        self.running -= i64::from(was_running);
        match task.state {
            State::Succeeded => self.succeeded += 1,
            State::Killed => self.killed += 1,
            _ => self.failed += 1,
        }
        self.time = self.time.saturating_add(task.duration());
        self.metrics += &task.metrics;
    }

    pub fn of<'a>(stages: impl IntoIterator<Item = &'a Stage>) -> Self {
        let mut all = Self::default();
        for Self { running, succeeded, failed, killed, time, metrics } in stages.into_iter().map(|own| &own.tally) {
            (all.running, all.succeeded) = (all.running + running, all.succeeded + succeeded);
            (all.failed, all.killed) = (all.failed + failed, all.killed + killed);
            all.time = all.time.saturating_add(*time);
            all.metrics += metrics;
        }
        all
    }
}

type Measure = fn(&Task) -> i64;

impl Stage {
    /// What [`Self::quartiles`] gives, in order, and whether each is a time.
    pub const MEASURES: [(&str, Measure, bool); 9] = [
        ("Duration", Task::duration, true),
        ("GC time", |task| task.metrics[Metric::GcTime], true),
        ("Spill time", |task| task.metrics[Metric::SpillTime], true),
        ("Input", |task| task.metrics[Metric::InputBytes], false),
        ("Shuffle read", |task| task.metrics.shuffle_read_bytes(), false),
        ("Shuffle write", |task| task.metrics[Metric::ShuffleWriteBytes], false),
        ("Fetch wait", |task| task.metrics[Metric::FetchWait], true),
        ("Spill", |task| task.metrics[Metric::DiskSpill], false),
        ("Peak memory", |task| task.metrics[Metric::PeakMemory], false),
    ];

    pub fn succeeded(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.state == State::Succeeded)
    }

    /// Over the tasks that succeeded, by Spark's rule. Empty if there is none.
    pub fn quantiles(&self, shares: &[f64], measure: impl Fn(&Task) -> i64) -> Vec<i64> {
        let mut values: Vec<_> = self.succeeded().map(measure).collect();
        let Some(last) = values.len().checked_sub(1) else { return vec![] };
        let at = |share: &f64| *values.select_nth_unstable(((share * (last + 1) as f64) as usize).min(last)).1;
        shares.iter().map(at).collect()
    }

    /// For each of [`Self::MEASURES`], if a task has succeeded.
    pub fn quartiles(&self) -> &[[i64; QUARTILES.len()]] {
        let of = |(_, measure, _): &(_, Measure, _)| self.quantiles(&QUARTILES, measure).try_into().ok();
        self.quartiles.get_or_init(|| Self::MEASURES.iter().filter_map(of).collect())
    }

    pub fn metric(&self, metric: Metric) -> i64 {
        self.tally.metrics[metric]
    }

    /// As `3`, or as `3.1` for the second attempt.
    pub fn label(&self) -> String {
        if self.attempt == 0 { self.id.to_string() } else { format!("{}.{}", self.id, self.attempt) }
    }
}
