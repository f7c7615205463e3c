//! The events, as plain data. Each is one of Spark's listener events, and times are milliseconds since 1970.

use std::collections::BTreeMap;
use std::sync::Arc;

use favilla_common::{Config, Error};

use crate::metrics::{Detail, Work};
use crate::{Describe, TaskMetrics};

pub(crate) enum Event {
    LogStart { spark_version: String },
    Environment(Config),
    ApplicationStart { id: String, name: String, user: String },
    ApplicationEnd,
    ExecutorAdded { id: String, host: String, cores: usize, memory: usize },
    ExecutorRemoved { id: String, reason: String },
    ExecutorExcluded { id: String, failures: usize },
    QueryStart(Arc<QueryInfo>, Describe),
    PlanRevised { id: u64, plan: Describe },
    QueryWork { id: u64, work: BTreeMap<u32, Work> },
    QueryEnd { id: u64, error: Option<Error> },
    Cached { id: u64, cache: CacheInfo },
    Uncached { id: u64 },
    JobStart { id: u64, query: Arc<QueryInfo>, stage: StageInfo },
    JobEnd { id: u64, error: Option<Error> },
    StageSubmitted { query: Arc<QueryInfo>, stage: StageInfo },
    StageCompleted { query: u64, stage: StageInfo, detail: Detail, error: Option<Error> },
    TaskStart(TaskInfo),
    TaskEnd { task: TaskInfo, outcome: Outcome, metrics: Box<TaskMetrics> },
}

pub(crate) struct QueryInfo {
    pub id: u64,
    pub description: String,
    pub group: Option<String>,
    /// The action and the line of the program that started it.
    pub call_site: Option<String>,
    /// False for work that has no plan.
    pub is_sql: bool,
}

pub struct CacheInfo {
    pub in_memory: bool,
    pub on_disk: bool,
    pub partitions: usize,
    pub rows: usize,
    /// In memory.
    pub bytes: usize,
}

#[derive(Clone)]
pub(crate) struct StageInfo {
    pub id: u64,
    pub attempt: usize,
    pub name: String,
    pub tasks: usize,
    pub parents: Vec<u64>,
    pub submitted: u64,
}

#[derive(Clone)]
pub(crate) struct TaskInfo {
    pub id: u64,
    pub stage: u64,
    pub stage_attempt: usize,
    pub partition: usize,
    pub attempt: usize,
    pub executor: String,
    pub host: String,
    pub speculative: bool,
    pub launched: u64,
}

/// An owned [`crate::TaskEnd`].
pub(crate) enum Outcome {
    Success,
    Failed(Error),
    FetchFailed { stage: u64, partition: usize, executor: String, host: String, message: String },
    ExecutorLost(String),
    Killed(String),
}
