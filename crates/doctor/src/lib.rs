//! Says why an application was slow, from its events alone, whether Favilla or Spark ran it.
//!
//! Each check is a function in [`CHECKS`] that gives findings. [`diagnose`] merges and ranks them.

mod baseline;
mod case;
mod cluster;
mod input;
mod joins;
mod memory;
mod python;
mod repeats;
mod report;
mod shuffle;
mod skew;
mod text;

use favilla_status::Application;
use itertools::Itertools;
pub use report::{Finding, Report, SlowStage};

use crate::case::Case;

const LISTED_STAGES: usize = 5;

type Check = fn(&Case) -> Vec<Finding>;

/// In the order of the checklist. Each comes with the kinds of finding that it gives.
const CHECKS: &[(Check, &[&str])] = &[
    (skew::skew, &["skew"]),
    (memory::pressure, &["memory-pressure", "spill"]),
    (memory::large_caches, &["cache-too-large"]),
    (shuffle::wasted, &["large-shuffle"]),
    (joins::explosions, &["row-explosion"]),
    (shuffle::fetch_wait, &["fetch-wait"]),
    (shuffle::partitions, &["too-few-partitions", "too-many-partitions"]),
    (joins::nested_loops, &["nested-loop-join"]),
    (joins::missed_broadcasts, &["missed-broadcast"]),
    (input::late_filters, &["filter-not-pushed", "partition-pruning"]),
    (repeats::repeated_subplans, &["repeated-subplan"]),
    (input::small_files, &["small-files"]),
    (input::inference, &["schema-inference"]),
    (python::udfs, &["python-udf"]),
    (cluster::slow_hosts, &["slow-host"]),
    (cluster::failures, &["lost-executor", "task-failures"]),
];

/// Every kind of finding.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    CHECKS.iter().flat_map(|(_, kinds)| *kinds).chain(baseline::KINDS).copied()
}

/// `baseline` is an earlier run of the same program.
pub fn diagnose(application: &Application, baseline: Option<&Application>) -> Report {
    let case = Case::new(application);
    let found = CHECKS.iter().flat_map(|(check, _)| check(&case));
    let changes = baseline.into_iter().flat_map(|baseline| baseline::changes(&case, &Case::new(baseline)));
    let mut findings = changes.chain(report::merged(found)).filter(|finding| case.is_notable(finding)).collect_vec();
    findings.sort_by_key(|finding| -finding.millis_at_stake);
    let slowest = case.stages().sorted_by_key(|stage| -case.cost(stage)).take(LISTED_STAGES);
    Report {
        findings,
        application: application.name.clone(),
        millis: application.duration(),
        job_millis: case.busy,
        slowest_stages: slowest.map(|stage| SlowStage::new(&case, stage)).collect(),
        notes: application.gaps.clone(),
    }
}
