//! The events that matter here, as Spark's log spells them. Other events and fields are passed over.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::plan::Plan;
use crate::{HotKey, Metrics, Millis};

/// Declares structs whose fields have the given keys, and may be absent.
macro_rules! records {
    ($($name:ident { $($field:ident: $type:ty = $key:literal $(via $parse:literal)?),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default)]
        pub(crate) struct $name { $(#[serde(rename = $key $(, deserialize_with = $parse)?)] pub $field: $type),* }
    )*};
}

records! {
    Start {
        spark_version: Option<String> = "Spark Version",
        favilla_version: Option<String> = "Favilla Version",
        id: Option<String> = "App ID",
        attempt: Option<String> = "App Attempt ID",
        name: Option<String> = "App Name",
        user: String = "User",
        time: Millis = "Timestamp" via "time",
    }
    ExecutorChange {
        id: String = "Executor ID",
        time: Millis = "Timestamp" via "time",
        info: ExecutorInfo = "Executor Info",
        reason: Option<String> = "Removed Reason",
        address: Address = "Block Manager ID",
        memory: i64 = "Maximum Memory",
    }
    ExecutorInfo { host: String = "Host", cores: u32 = "Total Cores", logs: BTreeMap<String, String> = "Log Urls" }
    Address { executor: String = "Executor ID", host: String = "Host", port: i64 = "Port" }
    Exclusion { id: String = "executorId" }
    JobChange {
        id: u64 = "Job ID",
        submitted: Millis = "Submission Time" via "time",
        completed: Millis = "Completion Time" via "time",
        stages: Vec<StageInfo> = "Stage Infos",
        properties: Option<Properties> = "Properties",
        result: JobResult = "Job Result",
    }
    Properties {
        query: Option<String> = "spark.sql.execution.id",
        description: Option<String> = "spark.job.description",
        group: Option<String> = "spark.jobGroup.id",
        call_site: Option<String> = "callSite.short",
    }
    JobResult { result: String = "Result", exception: Exception = "Exception" }
    Exception { message: Option<String> = "Message" }
    StageChange { info: StageInfo = "Stage Info" }
    StageInfo {
        id: u64 = "Stage ID",
        attempt: u32 = "Stage Attempt ID",
        name: String = "Stage Name",
        details: String = "Details",
        tasks: u32 = "Number of Tasks",
        parents: Vec<u64> = "Parent IDs",
        rdds: Vec<Rdd> = "RDD Info",
        submitted: Millis = "Submission Time" via "time",
        completed: Millis = "Completion Time" via "time",
        failure: Option<String> = "Failure Reason",
        counters: Vec<Counter> = "Accumulables",
        hot_key: Option<HotKey> = "Favilla Hot Key",
    }
    Rdd {
        id: u64 = "RDD ID",
        name: String = "Name",
        level: Level = "Storage Level",
        partitions: u32 = "Number of Partitions",
        rows: Option<i64> = "Rows",
        bytes: Option<i64> = "Bytes",
    }
    Level { in_memory: bool = "Use Memory", on_disk: bool = "Use Disk" }
    Counter { id: u64 = "ID", value: Value = "Value", kind: Option<String> = "Metadata" }
    TaskChange {
        stage: u64 = "Stage ID",
        stage_attempt: u32 = "Stage Attempt ID",
        info: TaskInfo = "Task Info",
        end: TaskEnd = "Task End Reason",
        metrics: Option<Metrics> = "Task Metrics",
    }
    TaskInfo {
        id: u64 = "Task ID",
        index: u32 = "Index",
        attempt: u32 = "Attempt",
        executor: String = "Executor ID",
        host: String = "Host",
        locality: Locality = "Locality",
        is_speculative: bool = "Speculative",
        launched: Millis = "Launch Time" via "time",
        finished: Millis = "Finish Time" via "time",
        result_asked: Millis = "Getting Result Time" via "time",
    }
    TaskEnd {
        reason: String = "Reason",
        description: Option<String> = "Description",
        message: Option<String> = "Message",
        kill_reason: Option<String> = "Kill Reason",
        loss_reason: Option<String> = "Loss Reason",
    }
    QueryChange {
        id: u64 = "executionId",
        time: Millis = "time" via "time",
        description: Option<String> = "description",
        plan_text: String = "physicalPlanDescription",
        plan: Plan = "sparkPlanInfo" via "plan",
        failure: Option<String> = "errorMessage",
        values: Vec<(u64, i64)> = "accumUpdates",
    }
}

#[derive(Default)]
pub(crate) struct Locality(pub &'static str);

pub(crate) enum Event {
    Start(Start),
    End(Start),
    Environment(BTreeMap<String, Value>),
    ExecutorAdded(ExecutorChange),
    ExecutorRemoved(ExecutorChange),
    MemoryAdded(ExecutorChange),
    ExecutorExcluded(Exclusion),
    JobStart(JobChange),
    JobEnd(JobChange),
    StageSubmitted(StageChange),
    StageCompleted(StageChange),
    TaskStart(TaskChange),
    TaskEnd(TaskChange),
    QueryStart(QueryChange),
    PlanRevised(QueryChange),
    QueryValues(QueryChange),
    QueryEnd(QueryChange),
    Cached(Rdd),
    Uncached(Rdd),
    Other,
}

impl Event {
    /// With `only_outline`, all but the events of the application's start and end count as [`Self::Other`].
    pub fn parse(line: &str, only_outline: bool) -> Result<Self, String> {
        fn with<'a, T: Deserialize<'a>>(line: &'a str, variant: fn(T) -> Event) -> Result<Event, String> {
            serde_json::from_str(line).map(variant).map_err(|error| error.to_string().replace("line 1 ", ""))
        }
        let name = name_of(line).ok_or("it is not an event")?;
        match name.rsplit_once("SparkListener").map_or(name, |(_, own)| own) {
            "LogStart" | "ApplicationStart" => with(line, Self::Start),
            "ApplicationEnd" => with(line, Self::End),
            _ if only_outline => Ok(Self::Other),
            "TaskStart" => with(line, Self::TaskStart),
            "TaskEnd" => with(line, Self::TaskEnd),
            "EnvironmentUpdate" => with(line, Self::Environment),
            "ExecutorAdded" => with(line, Self::ExecutorAdded),
            "ExecutorRemoved" => with(line, Self::ExecutorRemoved),
            "BlockManagerAdded" => with(line, Self::MemoryAdded),
            "ExecutorExcluded" => with(line, Self::ExecutorExcluded),
            "JobStart" => with(line, Self::JobStart),
            "JobEnd" => with(line, Self::JobEnd),
            "StageSubmitted" => with(line, Self::StageSubmitted),
            "StageCompleted" => with(line, Self::StageCompleted),
            "SQLExecutionStart" => with(line, Self::QueryStart),
            "SQLAdaptiveExecutionUpdate" => with(line, Self::PlanRevised),
            "DriverAccumUpdates" => with(line, Self::QueryValues),
            "SQLExecutionEnd" => with(line, Self::QueryEnd),
            "FavillaRowsCached" => with(line, Self::Cached),
            "UnpersistRDD" => with(line, Self::Uncached),
            _ if line.ends_with('}') => Ok(Self::Other),
            _ => Err("it is cut short".into()),
        }
    }
}

/// Found without parsing, so that a line is parsed once.
fn name_of(line: &str) -> Option<&str> {
    const KEY: &str = "\"Event\"";
    let rest = line.strip_prefix('{')?;
    let value = rest.strip_prefix(KEY).or_else(|| Some(rest.split_once(KEY)?.1))?;
    value.split('"').nth(1)
}

/// Within the years that a date can have.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Millis, D::Error> {
    Ok(Millis::deserialize(deserializer)?.clamp(0, 1 << 47))
}

fn plan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Plan, D::Error> {
    Plan::parse(<&RawValue>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl<'de> Deserialize<'de> for Locality {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Cow::<str>::deserialize(deserializer)?;
        let known = ["PROCESS_LOCAL", "NODE_LOCAL", "RACK_LOCAL", "NO_PREF"].into_iter().find(|known| *known == name);
        Ok(Self(known.unwrap_or("ANY")))
    }
}
