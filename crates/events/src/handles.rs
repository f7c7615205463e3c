//! The handles through which a scheduler reports. Each makes its ids, and ends once: when told to, or when dropped.
//!
//! Spark's readers learn a job's stages from its first event, but ours are planned as the query runs. So the log looks
//! like Spark's under adaptive execution: a [`Job`] is a SQL execution, in which each stage has a Spark job of its own.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use favilla_common::errors::cancelled;
use favilla_common::settings::APP_NAME;
use favilla_common::{Config, Error, Result};
use parking_lot::Mutex;

use crate::event::{CacheInfo, Event, Outcome, QueryInfo, StageInfo, TaskInfo};
use crate::feed::{Feed, Listener};
use crate::log::Log;
use crate::meter::{self, Meter, Parents};
use crate::metrics::{Detail, MILLIS};
use crate::settings::LOG_ENABLED;
use crate::{DRIVER, Describe, TaskMetrics};

/// The local property that names an action and the line of the program that called it.
pub const CALL_SITE: &str = "callSite.short";

/// What a job is run for.
pub struct Request<'a> {
    /// Describes it unless the program did, and must quote neither query nor data.
    pub kind: &'a str,
    /// The local properties of the client's thread.
    pub properties: &'a [(String, String)],
    pub cancel: Box<dyn Fn() + Send>,
}

/// The events of one application. The default discards them, but still makes ids.
#[derive(Clone, Default)]
pub struct Events(Arc<Application>);

#[derive(Default)]
struct Application {
    feed: Option<Feed>,
    /// What cancels each running job.
    running: Mutex<HashMap<u64, Box<dyn Fn() + Send>>>,
    queries: AtomicU64,
    spark_jobs: AtomicU64,
    stages: AtomicU64,
    tasks: AtomicU64,
}

impl Events {
    pub fn start(config: &Config, app_id: &str, spark_version: &str, listener: Option<Listener>) -> Result<Self> {
        let log = config.get(LOG_ENABLED).then(|| Log::create(config, app_id)).transpose()?;
        let feed = (log.is_some() || listener.is_some()).then(|| Feed::start(config, log, listener)).transpose()?;
        let events = Self(Arc::new(Application { feed, ..Application::default() }));
        events.post(|| Event::LogStart { spark_version: spark_version.into() });
        events.post(|| Event::Environment(config.clone()));
        events.post(|| {
            let user = ["SPARK_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
            Event::ApplicationStart { id: app_id.into(), name: config.get(APP_NAME), user: user.unwrap_or_default() }
        });
        Ok(events)
    }

    /// Blocks until the log is complete. Later events are discarded.
    pub fn end(&self) {
        self.0.feed.iter().for_each(Feed::close);
    }

    /// Whether anything listens, and so whether tasks are worth measuring.
    pub fn is_on(&self) -> bool {
        self.0.feed.is_some()
    }

    pub fn executor_added(&self, id: &str, host: &str, cores: usize, memory: usize) {
        self.post(|| Event::ExecutorAdded { id: id.into(), host: host.into(), cores, memory });
    }

    pub fn executor_removed(&self, id: &str, reason: &str) {
        self.post(|| Event::ExecutorRemoved { id: id.into(), reason: reason.into() });
    }

    pub fn executor_excluded(&self, id: &str, failures: usize) {
        self.post(|| Event::ExecutorExcluded { id: id.into(), failures });
    }

    /// One query or write.
    pub fn job(&self, request: Request, plan: Describe) -> Job {
        let job = self.start_job(request, true);
        self.post(|| Event::QueryStart(job.state.info.clone(), plan));
        job
    }

    /// Reports work that the driver has just done outside any query, as a job of one task.
    pub fn worked(&self, request: Request, metrics: &TaskMetrics) {
        let (name, job) = (request.kind, self.start_job(request, false));
        let info = job.stage_info(name, 1, &[]);
        let submitted = info.submitted.saturating_sub(metrics.run_time / MILLIS);
        let stage = Stage::submit(job.state.clone(), StageInfo { submitted, ..info }, Arc::default());
        let mut task = stage.task(0, 0, DRIVER, "localhost", false);
        task.info.launched = submitted;
        task.end(TaskEnd::Success, metrics);
        stage.end(None);
        job.end(None);
    }

    /// Cancels the job with this id, if it is running.
    pub fn kill(&self, job: u64) {
        self.0.running.lock().get(&job).into_iter().for_each(|cancel| cancel());
    }

    fn start_job(&self, Request { kind, properties, cancel }: Request, is_sql: bool) -> Job {
        let property = |name: &str| properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        let (id, call_site) = (self.0.queries.fetch_add(1, Relaxed), property(CALL_SITE));
        let description = property("spark.job.description").or(call_site.clone()).unwrap_or_else(|| kind.into());
        let info = Arc::new(QueryInfo { id, description, group: property("spark.jobGroup.id"), call_site, is_sql });
        self.0.running.lock().insert(id, cancel);
        let state = JobState { events: self.clone(), info, spark_jobs: Mutex::default(), detail: Mutex::default() };
        Job { state: Arc::new(state), ended: AtomicBool::new(false) }
    }

    fn post(&self, event: impl FnOnce() -> Event) {
        if let Some(feed) = &self.0.feed {
            feed.post(event());
        }
    }
}

pub struct Job {
    state: Arc<JobState>,
    ended: AtomicBool,
}

struct JobState {
    events: Events,
    info: Arc<QueryInfo>,
    /// The Spark job of each stage that has yet to succeed.
    spark_jobs: Mutex<BTreeMap<u64, u64>>,
    /// Of the stages that have ended.
    detail: Mutex<Detail>,
}

impl Job {
    pub fn id(&self) -> u64 {
        self.state.info.id
    }

    /// Submits a stage that reads `parents`. Called within [`Task::run`], it becomes a parent of that task's stage.
    pub fn stage(&self, name: &str, tasks: usize, parents: &[u64]) -> Stage {
        let info = self.stage_info(name, tasks, parents);
        if let Some(readers_parents) = meter::current_parents() {
            readers_parents.lock().insert(info.id);
        }
        Stage::submit(self.state.clone(), info, Arc::default())
    }

    fn stage_info(&self, name: &str, tasks: usize, parents: &[u64]) -> StageInfo {
        let id = self.state.events.0.stages.fetch_add(1, Relaxed);
        StageInfo { id, attempt: 0, name: name.into(), tasks, parents: parents.into(), submitted: now() }
    }

    /// Reports what adaptive execution has made of the plan.
    pub fn revise(&self, plan: Describe) {
        self.state.events.post(|| Event::PlanRevised { id: self.id(), plan });
    }

    /// Reports that the job's rows stay cached, for as long as the result is held.
    pub fn cache(&self, cache: CacheInfo) -> Cached {
        self.state.events.post(|| Event::Cached { id: self.id(), cache });
        Cached { events: self.state.events.clone(), id: self.id() }
    }

    pub fn end(&self, error: Option<&Error>) {
        if self.ended.swap(true, Relaxed) {
            return;
        }
        let (JobState { events, info, spark_jobs, detail }, id) = (&*self.state, self.id());
        events.0.running.lock().remove(&id);
        for id in std::mem::take(&mut *spark_jobs.lock()).into_values() {
            events.post(|| Event::JobEnd { id, error: error.cloned() });
        }
        if info.is_sql {
            events.post(|| Event::QueryWork { id, work: detail.lock().operators.clone() });
            events.post(|| Event::QueryEnd { id, error: error.cloned() });
        }
    }
}

pub struct Cached {
    events: Events,
    id: u64,
}

impl Drop for Cached {
    fn drop(&mut self) {
        self.events.post(|| Event::Uncached { id: self.id });
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !*self.ended.get_mut() {
            self.end(Some(&cancelled()));
        }
    }
}

/// One attempt at a stage.
pub struct Stage {
    job: Arc<JobState>,
    info: StageInfo,
    last_attempt: Arc<AtomicUsize>,
    found: Arc<Found>,
    ended: AtomicBool,
}

/// What a stage learns from its tasks.
struct Found {
    parents: Parents,
    /// When the first of them got going, or `u64::MAX` until one has ended.
    first_launch: AtomicU64,
    detail: Mutex<Detail>,
}

impl Stage {
    fn submit(job: Arc<JobState>, info: StageInfo, last_attempt: Arc<AtomicUsize>) -> Self {
        let JobState { events, info: query, spark_jobs, .. } = &*job;
        spark_jobs.lock().entry(info.id).or_insert_with(|| {
            let id = events.0.spark_jobs.fetch_add(1, Relaxed);
            events.post(|| Event::JobStart { id, query: query.clone(), stage: info.clone() });
            id
        });
        events.post(|| Event::StageSubmitted { query: query.clone(), stage: info.clone() });
        let parents = Arc::new(Mutex::new(info.parents.iter().copied().collect()));
        let found = Arc::new(Found { parents, first_launch: AtomicU64::new(u64::MAX), detail: Mutex::default() });
        Self { job, info, last_attempt, found, ended: AtomicBool::new(false) }
    }

    pub fn id(&self) -> u64 {
        self.info.id
    }

    /// Submits the stage again, to run `tasks` of its tasks. This attempt may have ended.
    pub fn next_attempt(&self, tasks: usize) -> Self {
        let attempt = self.last_attempt.fetch_add(1, Relaxed) + 1;
        let info = StageInfo { attempt, tasks, submitted: now(), ..self.info.clone() };
        Self::submit(self.job.clone(), info, self.last_attempt.clone())
    }

    pub fn task(&self, partition: usize, attempt: usize, executor_id: &str, host: &str, speculative: bool) -> Task {
        let (events, stage) = (self.job.events.clone(), &self.info);
        let info = TaskInfo {
            id: events.0.tasks.fetch_add(1, Relaxed),
            stage: stage.id,
            stage_attempt: stage.attempt,
            partition,
            attempt,
            executor: executor_id.into(),
            host: host.into(),
            speculative,
            launched: now(),
        };
        events.post(|| Event::TaskStart(info.clone()));
        Task { events, info, stage: self.found.clone(), ended: AtomicBool::new(false) }
    }

    pub fn end(&self, error: Option<&Error>) {
        if self.ended.swap(true, Relaxed) {
            return;
        }
        self.job.events.post(|| {
            let first_launch = self.found.first_launch.load(Relaxed);
            let submitted = if first_launch == u64::MAX { self.info.submitted } else { first_launch };
            let parents = self.found.parents.lock().iter().copied().collect();
            let (mut detail, mut totals) = (std::mem::take(&mut *self.found.detail.lock()), self.job.detail.lock());
            totals.merge(&detail);
            // Spark's events give a metric's value so far, and not the stage's part of it.
            detail.operators.iter_mut().for_each(|(operator, work)| *work = totals.operators[operator]);
            let stage = StageInfo { submitted, parents, ..self.info.clone() };
            Event::StageCompleted { query: self.job.info.id, stage, detail, error: error.cloned() }
        });
        // After a failure the Spark job stays open for the next attempt.
        if error.is_none()
            && let Some(id) = self.job.spark_jobs.lock().remove(&self.id())
        {
            self.job.events.post(|| Event::JobEnd { id, error: None });
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !*self.ended.get_mut() {
            self.end(Some(&cancelled()));
        }
    }
}

/// One attempt at a task.
pub struct Task {
    events: Events,
    info: TaskInfo,
    stage: Arc<Found>,
    ended: AtomicBool,
}

/// How a task ended. A reason is stored as it is, so it must not quote data.
#[derive(Clone, Copy, Debug)]
pub enum TaskEnd<'a> {
    Success,
    Failed(&'a Error),
    /// The output of the map task `partition` of `stage`, which `executor_id` on `host` wrote, could not be read.
    FetchFailed {
        stage: u64,
        partition: usize,
        executor_id: &'a str,
        host: &'a str,
        message: &'a str,
    },
    ExecutorLost {
        reason: &'a str,
    },
    Killed {
        reason: &'a str,
    },
}

const ABANDONED: TaskEnd = TaskEnd::Killed { reason: "its result is no longer needed" };

impl Task {
    /// Unique in the application.
    pub fn id(&self) -> u64 {
        self.info.id
    }

    /// Measures `work` as this task, and ends the task. If it is dropped first, it is killed with its metrics so far.
    pub async fn run<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        struct Running(Task, Meter, Instant);

        impl Running {
            fn end(&self, end: TaskEnd) {
                self.0.end(end, &self.1.finish(self.2));
            }
        }

        impl Drop for Running {
            fn drop(&mut self) {
                self.end(ABANDONED);
            }
        }

        let meter = Meter::start(Some(self.stage.parents.clone()));
        let running = Running(self, meter, Instant::now());
        let result = running.1.clone().follow(work).await;
        running.end(match &result {
            Ok(_) => TaskEnd::Success,
            Err(error) if error.is(&cancelled().condition) => ABANDONED,
            Err(error) => TaskEnd::Failed(error),
        });
        result
    }

    /// How many attempts at its partition came before.
    pub fn attempt(&self) -> usize {
        self.info.attempt
    }

    pub fn end(&self, end: TaskEnd, metrics: &TaskMetrics) {
        if self.ended.swap(true, Relaxed) {
            return;
        }
        self.events.post(|| {
            // Waiting for earlier stages is their time, so the task and its stage count as having started after it.
            let launched = (self.info.launched + metrics.stage_wait_time / MILLIS).min(now());
            self.stage.first_launch.fetch_min(launched, Relaxed);
            if matches!(end, TaskEnd::Success) {
                self.stage.detail.lock().merge(&metrics.detail);
            }
            let task = TaskInfo { launched, ..self.info.clone() };
            Event::TaskEnd { task, outcome: end.into(), metrics: Box::new(metrics.clone()) }
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.end(ABANDONED, &TaskMetrics::default());
    }
}

impl From<TaskEnd<'_>> for Outcome {
    fn from(end: TaskEnd) -> Self {
        match end {
            TaskEnd::Success => Self::Success,
            TaskEnd::Failed(error) => Self::Failed(error.clone()),
            TaskEnd::FetchFailed { stage, partition, executor_id, host, message } => {
                let (executor, host, message) = (executor_id.into(), host.into(), message.into());
                Self::FetchFailed { stage, partition, executor, host, message }
            }
            TaskEnd::ExecutorLost { reason } => Self::ExecutorLost(reason.into()),
            TaskEnd::Killed { reason } => Self::Killed(reason.into()),
        }
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
