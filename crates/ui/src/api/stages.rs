//! The endpoints of stages and their tasks.

use axum::http::StatusCode;
use favilla_status::{Application, Metric, Stage, State, Task};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{present, time, with_status};
use crate::routes::{Refusal, Request, not_found};

pub(super) fn get(app: &Application, path: &[&str], request: &Request) -> Result<Value, Refusal> {
    let has_tasks = request.parsed("details")?.unwrap_or(!path.is_empty());
    let described = |own: &Stage| stage(app, own, has_tasks);
    let [id, rest @ ..] = path else { return Ok(with_status(app.stages.values().rev().map(described), request)) };
    let attempts = id.parse().map(|id| app.attempts(id).collect_vec()).unwrap_or_default();
    let attempt = attempts.iter().find(|own| rest.first().is_none_or(|wanted| own.attempt.to_string() == *wanted));
    let own = *attempt.ok_or_else(|| not_found("stage"))?;
    Ok(match rest {
        [] => attempts.into_iter().rev().map(described).collect(),
        [_] => described(own),
        [_, "taskSummary"] => summary(own, request)?,
        [_, "taskList"] => {
            let mut tasks = own.tasks.iter().collect_vec();
            match request.parameter("sortBy") {
                Some("runtime" | "INCREASING_RUNTIME") => tasks.sort_by_key(|task| task.metrics[Metric::RunTime]),
                Some("-runtime" | "DECREASING_RUNTIME") => tasks.sort_by_key(|task| -task.metrics[Metric::RunTime]),
                _ => tasks.sort_by_key(|task| task.id),
            }
            tasks.retain(|task| {
                request.parameter("status").is_none_or(|own| own.eq_ignore_ascii_case(task_status(task)))
            });
            let (offset, length) = (request.parsed("offset")?.unwrap_or(0), request.parsed("length")?.unwrap_or(20));
            tasks.into_iter().skip(offset).take(length).map(|own| task(app, own)).collect()
        }
        _ => return Err(not_found("endpoint")),
    })
}

/// A partition counts once, however many of its attempts succeeded.
pub(super) fn completed_indices(stage: &Stage) -> i64 {
    let repeated = stage.succeeded().filter(|task| task.attempt > 0).map(|task| task.index).collect_vec();
    if repeated.is_empty() {
        stage.tally.succeeded
    } else {
        stage.succeeded().map(|task| task.index).unique().count() as i64
    }
}

fn stage(app: &Application, stage: &Stage, has_tasks: bool) -> Value {
    let status = match stage.state {
        State::Pending => "PENDING",
        State::Running => "ACTIVE",
        State::Succeeded => "COMPLETE",
        State::Skipped => "SKIPPED",
        State::Failed | State::Killed => "FAILED",
    };
    let mut value = present(json!({
        "status": status, "stageId": stage.id, "attemptId": stage.attempt, "numTasks": stage.planned_tasks,
        "numActiveTasks": stage.tally.running, "numCompleteTasks": stage.tally.succeeded,
        "numFailedTasks": stage.tally.failed, "numKilledTasks": stage.tally.killed,
        "numCompletedIndices": completed_indices(stage), "submissionTime": stage.submitted.map(time),
        "firstTaskLaunchedTime": stage.tasks.iter().map(|task| task.launched).min().map(time),
        "completionTime": stage.completed.map(time), "failureReason": stage.failure, "name": stage.name,
        "description": app.job_of(stage).and_then(|job| job.description.as_ref()), "details": stage.details,
        "shuffleReadBytes": stage.tally.metrics.shuffle_read_bytes(),
    }));
    Metric::ALL.iter().for_each(|&metric| value[metric.in_api().1] = stage.metric(metric).into());
    if has_tasks {
        value["tasks"] = stage.tasks.iter().map(|own| (own.id.to_string(), task(app, own))).collect();
    }
    value
}

fn task_status(task: &Task) -> &'static str {
    match task.state {
        State::Running => "RUNNING",
        State::Succeeded => "SUCCESS",
        State::Killed => "KILLED",
        _ => "FAILED",
    }
}

fn scheduler_delay(task: &Task) -> i64 {
    let working = [Metric::RunTime, Metric::DeserializeTime, Metric::SerializeTime].map(|metric| task.metrics[metric]);
    (task.duration() - task.result_wait - working.iter().sum::<i64>()).max(0)
}

fn task(app: &Application, task: &Task) -> Value {
    let (executor, host) = app.executors.get_index(task.executor as usize).map(|(id, own)| (id, &own.host)).unzip();
    present(json!({
        "taskId": task.id, "index": task.index, "attempt": task.attempt, "launchTime": time(task.launched),
        "duration": Some(app.span(task.launched, task.finished)).filter(|millis| *millis > 0), "gettingResultTime": task.result_wait, "executorId": executor, "host": host,
        "status": task_status(task), "taskLocality": task.locality, "speculative": task.is_speculative,
        "errorMessage": task.failure, "schedulerDelay": scheduler_delay(task),
        "taskMetrics": by_metric(|metric| task.metrics[metric].into()),
    }))
}

fn by_metric(value: impl Fn(Metric) -> Value) -> Value {
    let mut all = json!({});
    for &metric in Metric::ALL {
        *metric.in_api().0.split('/').fold(&mut all, |object, key| &mut object[key]) = value(metric);
    }
    all
}

fn summary(stage: &Stage, request: &Request) -> Result<Value, Refusal> {
    let share = |text: &str| text.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let shares: Option<Vec<f64>> =
        request.parameter("quantiles").unwrap_or("0.05,0.25,0.5,0.75,0.95").split(',').map(share).collect();
    let shares = shares.ok_or((StatusCode::BAD_REQUEST, "quantiles must be numbers from 0 to 1.".to_owned()))?;
    stage.succeeded().next().ok_or_else(|| not_found("finished task"))?;
    let of = |measure: &dyn Fn(&Task) -> i64| {
        stage.quantiles(&shares, measure).into_iter().map(|own| own as f64).collect::<Value>()
    };
    let mut all = by_metric(|metric| of(&|task| task.metrics[metric]));
    (all["quantiles"], all["duration"], all["schedulerDelay"]) =
        (json!(shares), of(&Task::duration), of(&scheduler_delay));
    all["shuffleReadMetrics"]["readBytes"] = of(&|task| task.metrics.shuffle_read_bytes());
    all["shuffleReadMetrics"]["totalBlocksFetched"] =
        of(&|task| task.metrics[Metric::LocalBlocks] + task.metrics[Metric::RemoteBlocks]);
    // Here Spark has other names than in a task, and one field less.
    all["shuffleReadMetrics"]["localBytesRead"].take();
    for (group, old, new) in [
        ("shuffleReadMetrics", "recordsRead", "readRecords"),
        ("shuffleWriteMetrics", "bytesWritten", "writeBytes"),
        ("shuffleWriteMetrics", "recordsWritten", "writeRecords"),
    ] {
        all[group][new] = all[group][old].take();
        all[group] = present(all[group].take());
    }
    Ok(all)
}
