//! Each event as Spark's event log has it. Fields that Spark lacks start with "Favilla", and its readers skip them.

use favilla_common::{Config, Error};
use serde_json::{Map, Value, json};

use crate::event::{Event, Outcome, QueryInfo, StageInfo, TaskInfo};
use crate::redaction::Redaction;
use crate::{Metric, TaskMetrics};

/// Goes up when a field changes its meaning. Readers must go on opening every earlier version.
const FORMAT_VERSION: u32 = 1;

pub(crate) fn of_event(time: u64, event: &Event, redaction: &Redaction) -> Value {
    let describe = |error: &Option<Error>| error.as_ref().map(|error| redaction.error(error));
    match event {
        Event::LogStart { spark_version } => json!({
            "Event": "SparkListenerLogStart", "Spark Version": spark_version,
            "Favilla Version": env!("CARGO_PKG_VERSION"), "Favilla Log Format": FORMAT_VERSION,
        }),
        Event::Environment(config) => environment(config, redaction),
        Event::ApplicationStart { id, name, user } => json!({
            "Event": "SparkListenerApplicationStart", "App Name": name, "App ID": id, "Timestamp": time, "User": user,
        }),
        Event::ApplicationEnd => json!({"Event": "SparkListenerApplicationEnd", "Timestamp": time}),
        Event::ExecutorAdded { id, host, cores } => json!({
            "Event": "SparkListenerExecutorAdded", "Timestamp": time, "Executor ID": id,
            "Executor Info": {"Host": host, "Total Cores": cores, "Log Urls": {}},
        }),
        Event::ExecutorRemoved { id, reason } => json!({
            "Event": "SparkListenerExecutorRemoved", "Timestamp": time, "Executor ID": id, "Removed Reason": reason,
        }),
        Event::ExecutorExcluded { id, failures } => json!({
            "Event": "org.apache.spark.scheduler.SparkListenerExecutorExcluded",
            "time": time, "executorId": id, "taskFailures": failures,
        }),
        Event::QueryStart(query) => query_start(time, query),
        Event::QueryEnd { id, error } => json!({
            "Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd",
            "executionId": id, "time": time, "errorMessage": describe(error).unwrap_or_default(),
        }),
        Event::JobStart { id, query, stage } => json!({
            "Event": "SparkListenerJobStart", "Job ID": id, "Submission Time": time,
            "Stage Infos": [stage_info(stage)], "Stage IDs": [stage.id], "Properties": properties(query),
        }),
        Event::JobEnd { id, error } => json!({
            "Event": "SparkListenerJobEnd", "Job ID": id, "Completion Time": time,
            "Job Result": match describe(error) {
                None => json!({"Result": "JobSucceeded"}),
                Some(message) => json!({"Result": "JobFailed", "Exception": {"Message": message, "Stack Trace": []}}),
            },
        }),
        Event::StageSubmitted { query, stage } => json!({
            "Event": "SparkListenerStageSubmitted", "Stage Info": stage_info(stage), "Properties": properties(query),
        }),
        Event::StageCompleted { stage, error } => {
            let mut info = stage_info(stage);
            info["Completion Time"] = time.into();
            if let Some(reason) = describe(error) {
                info["Failure Reason"] = reason.into();
            }
            json!({"Event": "SparkListenerStageCompleted", "Stage Info": info})
        }
        Event::TaskStart(task) => json!({
            "Event": "SparkListenerTaskStart", "Stage ID": task.stage, "Stage Attempt ID": task.stage_attempt,
            "Task Info": task_info(task, 0, &Outcome::Success),
        }),
        Event::TaskEnd { task, outcome, metrics } => json!({
            "Event": "SparkListenerTaskEnd", "Stage ID": task.stage, "Stage Attempt ID": task.stage_attempt,
            "Task Type": if metrics.shuffle_write_rows > 0 { "ShuffleMapTask" } else { "ResultTask" },
            "Task End Reason": end_reason(task, outcome, redaction),
            "Task Info": task_info(task, time, outcome), "Task Metrics": task_metrics(metrics),
            "Task Executor Metrics": {"ProcessTreePythonRSSMemory": metrics.python_memory},
        }),
    }
}

fn environment(config: &Config, redaction: &Redaction) -> Value {
    let settings: Map<_, _> =
        config.iter().map(|(key, value)| (key.to_owned(), redaction.setting(key, value).into())).collect();
    json!({
        "Event": "SparkListenerEnvironmentUpdate", "Spark Properties": settings, "JVM Information": {},
        "Hadoop Properties": {}, "System Properties": {}, "Metrics Properties": {}, "Classpath Entries": {},
    })
}

fn query_start(time: u64, QueryInfo { id, description, .. }: &QueryInfo) -> Value {
    json!({
        "Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart",
        "executionId": id, "rootExecutionId": id, "description": description, "details": "",
        "physicalPlanDescription": "", "time": time, "modifiedConfigs": {}, "jobTags": [],
        "sparkPlanInfo": {
            "nodeName": description, "simpleString": description, "children": [], "metadata": {}, "metrics": [],
        },
    })
}

fn properties(query: &QueryInfo) -> Value {
    let mut properties =
        json!({"spark.sql.execution.id": query.id.to_string(), "spark.job.description": query.description});
    if let Some(group) = &query.group {
        properties["spark.jobGroup.id"] = group.as_str().into();
    }
    properties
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
