//! What a local query cannot show: nested meters, and the events of a cluster.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use favilla_common::Config;
use favilla_common::errors::internal;
use futures::FutureExt;
use serde_json::Value;

use crate::meter::{self, Meter};
use crate::settings::{LOG_DIR, LOG_ENABLED, LOG_OVERWRITE};
use crate::{Events, Job, Metric, PlanInfo, Request, TaskEnd, TaskMetrics};

fn config(folder: &Path) -> Config {
    let mut config = Config::default();
    config.set(LOG_ENABLED.key(), "true").unwrap();
    config.set(LOG_DIR.key(), &format!("file://{}", folder.display())).unwrap();
    config
}

fn logged(report: impl FnOnce(&Events)) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let events = Events::start(&config(folder.path()), "../app", "4.3.0", None).unwrap();
    report(&events);
    events.end();
    let text = std::fs::read_to_string(folder.path().join("___app")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn job(events: &Events) -> Job {
    let (name, text) = ("Range".into(), String::new());
    let plan = PlanInfo { name, text, details: vec![], operator: None, files: None, children: vec![] };
    events.job(Request { kind: "query", properties: &[], cancel: Box::new(|| ()) }, Box::new(|_| plan))
}

/// The value at `pointer` in each event whose name ends in `name`.
fn values(log: &[Value], name: &str, pointer: &str) -> Vec<Value> {
    let named = log.iter().filter(|event| event["Event"].as_str().unwrap().ends_with(name));
    named.map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_nested_task_is_not_counted_twice() {
    let inner = async {
        meter::add(Metric::InputRows, 10);
        let start = Instant::now();
        while black_box(start.elapsed()) < Duration::from_millis(50) {}
    };
    let outer = async {
        meter::add(Metric::InputRows, 1);
        let ((), inner) = meter::measure(inner).await;
        let spawned = meter::inherit(async { meter::add(Metric::InputRows, 2) });
        std::thread::spawn(|| spawned.now_or_never()).join().unwrap();
        inner
    };
    let (inner, outer) = meter::measure(outer).now_or_never().unwrap();
    assert_eq!((inner.input_rows, outer.input_rows), (10, 3));
    assert!(outer.cpu_time < inner.cpu_time && inner.cpu_time <= inner.run_time);
    assert!(!meter::is_on());
}

#[test]
fn peak_memory_is_the_most_held_at_once() {
    let work = async {
        let meter = Meter::current();
        meter.memory_freed(1000);
        meter.memory_taken(70);
        meter.memory_freed(50);
        meter.memory_taken(60);
    };
    assert_eq!(meter::measure(work).now_or_never().unwrap().1.peak_memory, 80);
}

#[test]
fn dropped_handles_end_as_killed() {
    let log = logged(|events| {
        let job = job(events);
        job.stage("result", 1, &[]).task(0, 0, "1", "host", false);
    });
    assert_eq!(values(&log, "TaskEnd", "/Task End Reason/Reason"), ["TaskKilled"]);
    assert_eq!(values(&log, "StageCompleted", "/Stage Info/Failure Reason"), ["[OPERATION_CANCELED]"]);
    assert_eq!(values(&log, "JobEnd", "/Job Result/Result"), ["JobFailed"]);
    assert_eq!(values(&log, "ExecutionEnd", "/errorMessage"), ["[OPERATION_CANCELED]"]);
}

#[test]
fn a_job_that_recovers_lost_output_succeeds() {
    let log = logged(|events| {
        let (job, metrics) = (job(events), TaskMetrics::default());
        events.executor_added("1", "host", 1, 1 << 30);
        events.executor_added("2", "host", 1, 1 << 30);
        let map = job.stage("exchange", 1, &[]);
        map.task(0, 0, "1", "host", false).end(TaskEnd::Success, &metrics);
        map.end(None);
        let reduce = job.stage("result", 2, &[map.id()]);
        let lost =
            TaskEnd::FetchFailed { stage: map.id(), partition: 0, executor_id: "1", host: "host", message: "gone" };
        reduce.task(0, 0, "2", "host", false).end(lost, &metrics);
        reduce.task(1, 0, "1", "host", false).end(TaskEnd::ExecutorLost { reason: "killed" }, &metrics);
        events.executor_excluded("1", 2);
        events.executor_removed("1", "killed");
        reduce.end(Some(&internal("lost")));
        for stage in [map, reduce].iter().map(|stage| stage.next_attempt(1)) {
            stage.task(0, 1, "2", "host", false).end(TaskEnd::Success, &metrics);
            stage.end(None);
        }
        job.end(None);
    });
    assert_eq!(values(&log, "StageCompleted", "/Stage Info/Stage ID"), [0, 1, 0, 1]);
    assert_eq!(values(&log, "StageCompleted", "/Stage Info/Stage Attempt ID"), [0, 0, 1, 1]);
    assert_eq!(values(&log, "TaskEnd", "/Task Info/Task ID"), [0, 1, 2, 3, 4]);
    assert_eq!(values(&log, "TaskEnd", "/Task Info/Failed"), [false, true, true, false, false]);
    assert_eq!(values(&log, "JobEnd", "/Job Result/Result"), ["JobSucceeded"; 3]);
}

#[test]
fn an_earlier_log_is_replaced_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = config(folder.path());
    drop(Events::start(&config, "app", "4.3.0", None).unwrap());
    assert!(Events::start(&config, "app", "4.3.0", None).err().unwrap().message.contains(LOG_OVERWRITE.key()));
    config.set(LOG_OVERWRITE.key(), "true").unwrap();
    assert!(Events::start(&config, "app", "4.3.0", None).is_ok());
}
