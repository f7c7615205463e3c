//! An application with its jobs, queries, executors and caches.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::plan::{Operator, Plan};
use crate::{Stage, Tally, units};

/// A time since 1970, or a duration.
pub type Millis = i64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Killed,
    Skipped,
}

#[derive(Default)]
pub struct Application {
    pub id: String,
    pub attempt: Option<String>,
    pub name: String,
    pub user: String,
    pub spark_version: String,
    /// `None` if Spark ran it.
    pub favilla_version: Option<String>,
    pub started: Millis,
    pub ended: Option<Millis>,
    /// The latest time that it is known to have reached.
    pub clock: Millis,
    /// The sections of Spark's environment page, by their names in the log.
    pub environment: BTreeMap<String, BTreeMap<String, String>>,
    pub executors: IndexMap<String, Executor>,
    pub jobs: BTreeMap<u64, Job>,
    /// By id and attempt.
    pub stages: BTreeMap<(u64, u32), Stage>,
    pub queries: BTreeMap<u64, Query>,
    pub caches: BTreeMap<u64, Cache>,
    /// What the state lacks, and why.
    pub gaps: Vec<String>,
    /// The tasks that its stages hold.
    pub(crate) held_tasks: usize,
}

#[derive(Default)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub description: Option<String>,
    pub call_site: Option<String>,
    pub group: Option<String>,
    pub query: Option<u64>,
    pub stages: Vec<u64>,
    pub planned_tasks: i64,
    pub submitted: Millis,
    pub completed: Option<Millis>,
    pub state: State,
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Query {
    pub id: u64,
    pub description: String,
    pub plan_text: String,
    pub plan: Plan,
    /// The plan before adaptive execution changed it.
    pub first_plan: Option<Plan>,
    pub jobs: Vec<u64>,
    pub submitted: Millis,
    pub completed: Option<Millis>,
    pub failure: Option<String>,
    /// The value of each metric of its operators.
    pub values: HashMap<u64, i64>,
}

#[derive(Default)]
pub struct Executor {
    pub host: String,
    pub port: i64,
    pub cores: i64,
    /// What its operators and cached rows share.
    pub memory: i64,
    pub added: Millis,
    pub removed: Option<(Millis, String)>,
    pub is_excluded: bool,
    pub logs: BTreeMap<String, String>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Cache {
    pub name: String,
    pub in_memory: bool,
    pub on_disk: bool,
    pub partitions: i64,
    /// Spark's logs do not say.
    pub rows: Option<i64>,
    pub bytes: Option<i64>,
    pub is_released: bool,
}

impl Application {
    pub fn duration(&self) -> Millis {
        self.span(self.started, self.ended)
    }

    /// What has not ended has lasted until now.
    pub fn span(&self, start: Millis, end: Option<Millis>) -> Millis {
        (end.unwrap_or(self.clock) - start).max(0)
    }

    pub fn stage_time(&self, stage: &Stage) -> Millis {
        stage.submitted.map_or(0, |submitted| self.span(submitted, stage.completed))
    }

    pub fn settings(&self) -> impl Iterator<Item = (&String, &String)> {
        self.environment.get("Spark Properties").into_iter().flatten()
    }

    pub fn attempts(&self, stage: u64) -> impl Iterator<Item = &Stage> {
        self.stages.range((stage, 0)..=(stage, u32::MAX)).map(|(_, stage)| stage)
    }

    pub fn stages_of_job<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Stage> {
        job.stages.iter().flat_map(|&id| self.attempts(id))
    }

    /// Those that have started.
    pub fn stages_of_query<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Stage> {
        let jobs = query.jobs.iter().filter_map(|id| self.jobs.get(id));
        jobs.flat_map(|job| self.stages_of_job(job).filter(|stage| stage.job == Some(job.id)))
    }

    pub fn job_of(&self, stage: &Stage) -> Option<&Job> {
        self.jobs.get(&stage.job?)
    }

    pub fn query_of(&self, stage: &Stage) -> Option<&Query> {
        self.queries.get(&self.job_of(stage)?.query?)
    }

    /// The operators that are known to have run in a stage, from the first to the last.
    pub fn operators_of<'a>(&'a self, stage: &'a Stage) -> impl Iterator<Item = &'a Operator> {
        let all = self.query_of(stage).into_iter().flat_map(|query| query.plan.operators.iter().rev());
        all.filter(|operator| operator.ran_in(stage))
    }

    /// What a stage did, in a few words.
    pub fn work_of(&self, stage: &Stage) -> String {
        const MAX_NAMES: usize = 6;
        let is_plumbing = |name: &&str| ["Project", "Exchange", "AQEShuffleRead", "BroadcastExchange"].contains(name);
        let names = self.operators_of(stage).map(|operator| &*operator.name).filter(|name| !is_plumbing(name));
        let names = names.unique().take(MAX_NAMES).join(", ");
        if names.is_empty() { stage.name.clone() } else { names }
    }

    /// The executors that were there at some moment of a stage.
    pub fn executors_during(&self, stage: &Stage) -> impl Iterator<Item = &Executor> {
        let (start, end) = (stage.submitted.unwrap_or(0), stage.completed.unwrap_or(self.clock));
        let was_there = move |executor: &&Executor| {
            executor.cores > 0 && executor.added <= end && executor.removed.as_ref().is_none_or(|(at, _)| *at >= start)
        };
        self.executors.values().filter(was_there)
    }

    /// The action and the line of the program that a stage ran for.
    pub fn source_of<'a>(&'a self, stage: &'a Stage) -> Option<&'a str> {
        let (job, query) = (self.job_of(stage), self.query_of(stage));
        let names = [Some(&stage.name), job.and_then(|job| job.call_site.as_ref()), query.map(|own| &own.description)];
        // Spark names a place in the JVM for most of PySpark's actions.
        let is_users = |name: &&String| {
            let Some((place, line)) = name.rsplit_once(':') else { return false };
            let is_internal = ["NativeMethodAccessor", "<unknown>", "CompletableFuture", "Exchange", "ThreadPool"];
            place.contains(" at ")
                && line.parse::<u32>().is_ok_and(|line| line > 0)
                && !is_internal.iter().any(|part| place.contains(part))
        };
        names.into_iter().flatten().find(is_users).map(String::as_str)
    }
}

impl Query {
    pub fn state(&self) -> State {
        match (self.completed, &self.failure) {
            (None, _) => State::Running,
            (_, None) => State::Succeeded,
            _ => State::Failed,
        }
    }

    pub fn metric(&self, operator: &Operator, name: &str) -> Option<i64> {
        self.values.get(&operator.metrics.iter().find(|metric| metric.name == name)?.id).copied()
    }

    /// Those that have a value, with it in words.
    pub fn shown_metrics<'a>(&'a self, operator: &'a Operator) -> impl Iterator<Item = (&'a str, String)> {
        operator.metrics.iter().filter_map(|metric| {
            let value = *self.values.get(&metric.id).filter(|value| **value >= 0)?;
            let text = match &*metric.kind {
                "size" => units::bytes(value),
                "timing" => units::duration(value),
                "nsTiming" => units::duration(value / 1_000_000),
                // The log has only the sum of the tasks' averages.
                "average" => return None,
                _ => units::count(value),
            };
            Some((metric.name.as_str(), text))
        })
    }

    /// The rows that an operator gave. One that does not count them passes on those of its input.
    pub fn rows<'a>(&'a self, mut operator: &'a Operator) -> Option<i64> {
        const ROWS: &str = "number of output rows";
        while !operator.metrics.iter().any(|metric| metric.name == ROWS) {
            let [only] = operator.children[..] else { return None };
            operator = &self.plan.operators[only];
        }
        self.metric(operator, ROWS).or(self.completed.map(|_| 0))
    }
}

impl Cache {
    pub fn level(&self) -> &'static str {
        match (self.in_memory, self.on_disk) {
            (true, true) => "MEMORY_AND_DISK",
            (true, false) => "MEMORY_ONLY",
            _ => "DISK_ONLY",
        }
    }
}
