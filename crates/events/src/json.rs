//! Each event as Spark's event log has it. Fields that Spark lacks start with "Favilla", and its readers skip them.

use favilla_common::{Config, Error};
use serde_json::{Map, Value, json};

use crate::event::{Event, Outcome, QueryInfo, StageInfo, TaskInfo};
use crate::redaction::Redaction;
use crate::{CALL_SITE, Describe, Metric, TaskMetrics, plan};

/// Goes up when a field changes its meaning. Readers must go on opening every earlier version.
const FORMAT_VERSION: u32 = 1;

const SQL: &str = "org.apache.spark.sql.execution.ui.SparkListener";

pub(crate) fn of_event(time: u64, event: Event, redaction: &Redaction) -> Vec<Value> {
    let describe = |error: Option<Error>| error.map(|error| redaction.error(&error));
    let mut second = None;
    let first = match event {
        Event::LogStart { spark_version } => json!({
            "Event": "SparkListenerLogStart", "Spark Version": spark_version,
            "Favilla Version": env!("CARGO_PKG_VERSION"), "Favilla Log Format": FORMAT_VERSION,
        }),
        Event::Environment(config) => environment(&config, redaction),
        Event::ApplicationStart { id, name, user } => json!({
            "Event": "SparkListenerApplicationStart", "App Name": name, "App ID": id, "Timestamp": time, "User": user,
        }),
        Event::ApplicationEnd => json!({"Event": "SparkListenerApplicationEnd", "Timestamp": time}),
        Event::ExecutorAdded { id, host, cores, memory } => {
            second = Some(json!({
                "Event": "SparkListenerBlockManagerAdded", "Timestamp": time, "Maximum Memory": memory,
                "Block Manager ID": {"Executor ID": id, "Host": host, "Port": 1},
            }));
            json!({
                "Event": "SparkListenerExecutorAdded", "Timestamp": time, "Executor ID": id,
                "Executor Info": {"Host": host, "Total Cores": cores, "Log Urls": {}},
            })
        }
        Event::ExecutorRemoved { id, reason } => json!({
            "Event": "SparkListenerExecutorRemoved", "Timestamp": time, "Executor ID": id, "Removed Reason": reason,
        }),
        Event::ExecutorExcluded { id, failures } => json!({
            "Event": "org.apache.spark.scheduler.SparkListenerExecutorExcluded",
            "time": time, "executorId": id, "taskFailures": failures,
        }),
        Event::QueryStart(query, plan) => {
            let (mut start, known) = plan_event("SQLExecutionStart", query.id, plan, redaction);
            second = (!known.is_empty()).then(|| metric_updates(query.id, &known));
            let (description, details) = (&*query.description, query.call_site.as_deref().unwrap_or_default());
            (start["description"], start["details"]) = (description.into(), details.into());
            (start["rootExecutionId"], start["time"]) = (query.id.into(), time.into());
            (start["modifiedConfigs"], start["jobTags"]) = (json!({}), json!([]));
            start
        }
        Event::PlanRevised { id, plan } => plan_event("SQLAdaptiveExecutionUpdate", id, plan, redaction).0,
        Event::QueryWork { id, work } => {
            metric_updates(id, &Vec::from_iter(plan::values(id, &work).map(|(id, _, value)| (id, value))))
        }
        Event::Cached { id, cache } => json!({
            "Event": "FavillaRowsCached", "RDD ID": id, "Name": format!("The rows of query {id}"),
            "Storage Level": {"Use Memory": cache.in_memory, "Use Disk": cache.on_disk},
            "Number of Partitions": cache.partitions, "Rows": cache.rows, "Bytes": cache.bytes,
        }),
        Event::Uncached { id } => json!({"Event": "SparkListenerUnpersistRDD", "RDD ID": id}),
        Event::QueryEnd { id, error } => json!({
            "Event": format!("{SQL}SQLExecutionEnd"),
            "executionId": id, "time": time, "errorMessage": describe(error).unwrap_or_default(),
        }),
        Event::JobStart { id, query, stage } => json!({
            "Event": "SparkListenerJobStart", "Job ID": id, "Submission Time": stage.submitted,
            "Stage Infos": [stage_info(&stage)], "Stage IDs": [stage.id], "Properties": properties(&query),
        }),
        Event::JobEnd { id, error } => json!({
            "Event": "SparkListenerJobEnd", "Job ID": id, "Completion Time": time,
            "Job Result": match describe(error) {
                None => json!({"Result": "JobSucceeded"}),
                Some(message) => json!({"Result": "JobFailed", "Exception": {"Message": message, "Stack Trace": []}}),
            },
        }),
        Event::StageSubmitted { query, stage } => json!({
            "Event": "SparkListenerStageSubmitted", "Stage Info": stage_info(&stage), "Properties": properties(&query),
        }),
        Event::StageCompleted { query, stage, detail, error } => {
            let mut info = stage_info(&stage);
            let metric = |(id, name, value): (u64, &str, u64)| json!({"ID": id, "Name": name, "Value": value.to_string(), "Internal": true, "Metadata": "sql"});
            info["Accumulables"] = plan::values(query, &detail.operators).map(metric).collect();
            if let Some(key) = detail.keys.hottest() {
                info["Favilla Hot Key"] = json!({"Share": key.share, "Is Null": key.is_null});
            }
            info["Completion Time"] = time.into();
            if let Some(reason) = describe(error) {
                info["Failure Reason"] = reason.into();
            }
            json!({"Event": "SparkListenerStageCompleted", "Stage Info": info})
        }
        Event::TaskStart(task) => json!({
            "Event": "SparkListenerTaskStart", "Stage ID": task.stage, "Stage Attempt ID": task.stage_attempt,
            "Task Info": task_info(&task, 0, &Outcome::Success),
        }),
        Event::TaskEnd { task, outcome, metrics } => json!({
            "Event": "SparkListenerTaskEnd", "Stage ID": task.stage, "Stage Attempt ID": task.stage_attempt,
            "Task Type": if metrics.shuffle_write_rows > 0 { "ShuffleMapTask" } else { "ResultTask" },
            "Task End Reason": end_reason(&task, &outcome, redaction),
            "Task Info": task_info(&task, time, &outcome), "Task Metrics": task_metrics(&metrics),
            "Task Executor Metrics": {"ProcessTreePythonRSSMemory": metrics.python_memory},
        }),
    };
    [first].into_iter().chain(second).collect()
}

fn environment(config: &Config, redaction: &Redaction) -> Value {
    let settings: Map<_, _> =
        config.iter().map(|(key, value)| (key.to_owned(), redaction.setting(key, value).into())).collect();
    json!({
        "Event": "SparkListenerEnvironmentUpdate", "Spark Properties": settings, "JVM Information": {},
        "Hadoop Properties": {}, "System Properties": {}, "Metrics Properties": {}, "Classpath Entries": {},
    })
}

/// Also gives the metrics that are known from the plan.
fn plan_event(name: &str, query: u64, plan: Describe, redaction: &Redaction) -> (Value, Vec<(u64, u64)>) {
    let (plan, mut text, mut known) = (plan(redaction), String::from("== Physical Plan ==\n"), Vec::new());
    plan.write_tree(0, &mut text);
    let mut event = json!({"Event": format!("{SQL}{name}"), "executionId": query, "physicalPlanDescription": text});
    event["sparkPlanInfo"] = plan.to_json(query, &mut known);
    (event, known)
}

fn metric_updates(query: u64, values: &[(u64, u64)]) -> Value {
    json!({"Event": format!("{SQL}DriverAccumUpdates"), "executionId": query, "accumUpdates": values})
}

fn properties(query: &QueryInfo) -> Value {
    let all = [
        ("spark.sql.execution.id", query.is_sql.then(|| query.id.to_string())),
        ("spark.job.description", Some(query.description.clone())),
        ("spark.jobGroup.id", query.group.clone()),
        (CALL_SITE, query.call_site.clone()),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn stage_info(stage: &StageInfo) -> Value {
    json!({
        "Stage ID": stage.id, "Stage Attempt ID": stage.attempt, "Stage Name": stage.name,
        "Number of Tasks": stage.tasks, "RDD Info": [], "Parent IDs": stage.parents, "Details": "",
        "Submission Time": stage.submitted, "Accumulables": [],
    })
}

fn task_info(task: &TaskInfo, finished: u64, outcome: &Outcome) -> Value {
    let killed = matches!(outcome, Outcome::Killed(_));
    json!({
        "Task ID": task.id, "Index": task.partition, "Attempt": task.attempt, "Partition ID": task.partition,
        "Launch Time": task.launched, "Executor ID": task.executor, "Host": task.host, "Locality": "PROCESS_LOCAL",
        "Speculative": task.speculative, "Getting Result Time": 0, "Finish Time": finished,
        "Failed": !killed && !matches!(outcome, Outcome::Success), "Killed": killed, "Accumulables": [],
    })
}

fn end_reason(task: &TaskInfo, outcome: &Outcome, redaction: &Redaction) -> Value {
    match outcome {
        Outcome::Success => json!({"Reason": "Success"}),
        Outcome::Failed(error) => json!({
            "Reason": "ExceptionFailure", "Class Name": error.condition, "Description": redaction.error(error),
            "Stack Trace": [], "Full Stack Trace": redaction.error(error), "Accumulator Updates": [],
        }),
        Outcome::FetchFailed { stage, partition, executor, host, message } => json!({
            "Reason": "FetchFailed", "Block Manager Address": {"Executor ID": executor, "Host": host, "Port": 1},
            "Shuffle ID": stage, "Map ID": partition, "Map Index": partition, "Reduce ID": task.partition,
            "Message": message,
        }),
        Outcome::ExecutorLost(reason) => json!({
            "Reason": "ExecutorLostFailure", "Executor ID": task.executor, "Exit Caused By App": false,
            "Loss Reason": reason,
        }),
        Outcome::Killed(reason) => json!({"Reason": "TaskKilled", "Kill Reason": reason, "Accumulator Updates": []}),
    }
}

fn task_metrics(metrics: &TaskMetrics) -> Value {
    // Spark's reader needs these, which measure what only a JVM does.
    let mut all = json!({
        "Executor Deserialize Time": 0, "Executor Deserialize CPU Time": 0, "JVM GC Time": 0,
        "Result Serialization Time": 0, "Updated Blocks": [],
    });
    for &metric in Metric::ALL {
        let (keys, unit) = metric.in_log();
        *keys.iter().fold(&mut all, |object, key| &mut object[key]) = (metrics.get(metric) / unit).into();
    }
    all
}
