//! Spark's REST API, below `/api/v1/applications/ID`.

mod sql;
mod stages;

use axum::Json;
use axum::response::{IntoResponse, Response};
use favilla_status::{Application, Cache, Executor, Job, Metric, Millis, State, Tally};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::routes::{Refusal, Request, not_found};

pub(crate) fn get(app: &Application, path: &[&str], request: &Request) -> Result<Response, Refusal> {
    let executors = |all: bool| {
        app.executors.iter().filter(move |(_, own)| all || own.removed.is_none()).map(|own| executor(app, own))
    };
    let caches = || app.caches.iter().filter(|(_, cache)| !cache.is_released);
    let value = match path {
        [] => application(&[app]),
        ["jobs"] => with_status(app.jobs.values().rev().map(|own| job(app, own)), request),
        ["jobs", id] => job(app, id.parse().ok().and_then(|id| app.jobs.get(&id)).ok_or_else(|| not_found("job"))?),
        ["stages", rest @ ..] => stages::get(app, rest, request)?,
        ["sql", rest @ ..] => sql::get(app, rest, request)?,
        ["executors"] => executors(false).collect(),
        ["allexecutors"] => executors(true).collect(),
        ["storage", "rdd"] => caches().map(cache).collect(),
        ["storage", "rdd", id] => {
            cache(caches().find(|(own, _)| own.to_string() == *id).ok_or_else(|| not_found("RDD"))?)
        }
        ["environment"] => environment(app),
        _ => return Err(not_found("endpoint")),
    };
    Ok(Json(value).into_response())
}

pub(crate) fn applications<'a>(all: impl Iterator<Item = &'a Application>, request: &Request) -> Response {
    let wanted = request.parameter("status").map(|status| status.eq_ignore_ascii_case("completed"));
    let all = all.filter(|app| wanted.is_none_or(|wanted| wanted == app.ended.is_some())).collect_vec();
    let attempts = all.iter().copied().into_group_map_by(|app| &app.id);
    let limit = request.parsed("limit").ok().flatten().unwrap_or(usize::MAX);
    Json(all.iter().map(|app| &app.id).unique().take(limit).map(|id| application(&attempts[id])).collect_vec())
        .into_response()
}

/// Takes the attempts of one application.
pub(crate) fn application(attempts: &[&Application]) -> Value {
    let attempt = |app: &&Application| {
        present(json!({
            "attemptId": app.attempt, "startTime": time(app.started), "endTime": time(app.ended.unwrap_or(-1)),
            "lastUpdated": time(app.clock), "duration": app.ended.map_or(0, |_| app.duration()), "sparkUser": app.user,
            "completed": app.ended.is_some(), "appSparkVersion": app.spark_version, "startTimeEpoch": app.started,
            "endTimeEpoch": app.ended.unwrap_or(-1), "lastUpdatedEpoch": app.clock,
        }))
    };
    json!({"id": attempts[0].id, "name": attempts[0].name, "attempts": attempts.iter().map(attempt).collect_vec()})
}

fn job(app: &Application, job: &Job) -> Value {
    let stages = app.stages_of_job(job).collect_vec();
    let (tally, count) =
        (Tally::of(stages.iter().copied()), |state| stages.iter().filter(|own| own.state == state).count());
    let skipped: i64 = stages.iter().filter(|own| own.state == State::Skipped).map(|own| own.planned_tasks).sum();
    let status = match job.state {
        State::Running => "RUNNING",
        State::Succeeded => "SUCCEEDED",
        _ => "FAILED",
    };
    present(json!({
        "jobId": job.id, "name": job.name, "description": job.description, "submissionTime": time(job.submitted),
        "completionTime": job.completed.map(time), "stageIds": job.stages, "jobGroup": job.group, "status": status,
        "numTasks": job.planned_tasks, "numActiveTasks": tally.running, "numCompletedTasks": tally.succeeded,
        "numSkippedTasks": skipped, "numFailedTasks": tally.failed, "numKilledTasks": tally.killed,
        "numCompletedIndices": stages.iter().map(|own| stages::completed_indices(own)).sum::<i64>(),
        "numActiveStages": count(State::Running),
        "numCompletedStages": stages.iter().filter(|own| own.state == State::Succeeded).map(|own| own.id).dedup().count(),
        "numSkippedStages": count(State::Skipped), "numFailedStages": count(State::Failed),
    }))
}

fn executor(app: &Application, (id, executor): (&String, &Executor)) -> Value {
    let Tally { running, succeeded, failed, killed, time: total, metrics } = &executor.tally;
    // For the driver, Spark gives its age.
    let total = if id == "driver" { app.duration() } else { *total };
    let (removed, reason) = executor.removed.clone().unzip();
    present(json!({
        "id": id, "hostPort": format!("{}:{}", executor.host, executor.port), "isActive": removed.is_none(),
        "totalCores": executor.cores, "maxTasks": executor.cores, "activeTasks": running, "failedTasks": failed,
        "completedTasks": succeeded, "totalTasks": running + succeeded + failed + killed, "totalDuration": total,
        "totalGCTime": metrics[Metric::GcTime], "totalInputBytes": metrics[Metric::InputBytes],
        "totalShuffleRead": metrics.shuffle_read_bytes(), "totalShuffleWrite": metrics[Metric::ShuffleWriteBytes],
        "maxMemory": executor.memory, "addTime": time(executor.added), "removeTime": removed.map(time),
        "removeReason": reason, "executorLogs": executor.logs, "isExcluded": executor.is_excluded,
    }))
}

fn cache((id, cache): (&u64, &Cache)) -> Value {
    present(json!({
        "id": id, "name": cache.name, "numPartitions": cache.partitions, "storageLevel": cache.level(),
        "favillaRows": cache.rows, "favillaBytes": cache.bytes,
    }))
}

fn environment(app: &Application) -> Value {
    let pairs = |section: &str| json!(app.environment.get(section).into_iter().flatten().collect_vec());
    let runtime = |key: &str| app.environment.get("JVM Information").and_then(|section| section.get(key));
    json!({
        "runtime": present(json!({
            "javaVersion": runtime("Java Version"), "javaHome": runtime("Java Home"), "scalaVersion": runtime("Scala Version"),
        })),
        "sparkProperties": pairs("Spark Properties"), "hadoopProperties": pairs("Hadoop Properties"),
        "systemProperties": pairs("System Properties"), "metricsProperties": pairs("Metrics Properties"),
        "classpathEntries": pairs("Classpath Entries"),
    })
}

fn with_status(all: impl Iterator<Item = Value>, request: &Request) -> Value {
    let wanted = request.parameter("status").map(str::to_uppercase);
    all.filter(|own| wanted.as_ref().is_none_or(|wanted| own["status"] == **wanted)).collect()
}

/// Spark leaves out the fields that have no value.
fn present(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn time(millis: Millis) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S%.3fGMT").to_string()
}
