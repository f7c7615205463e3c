//! What has changed since a run that was fast. The input comes first, and the rest must explain what it does not.

use std::collections::{BTreeMap, BTreeSet};

use favilla_status::units::{bytes, count, duration, ratio};
use favilla_status::{Metric, Tally};
use itertools::Itertools;

use crate::Finding;
use crate::case::Case;

pub(crate) const KINDS: &[&str] = &["input-growth", "fewer-cores", "plan-change", "settings-change", "slowdown"];

/// Less than this is the usual spread between runs.
const GROWTH: f64 = 1.25;
const MAX_LISTED: usize = 8;

/// The ends of the keys of settings that differ in every run.
const OWN_TO_A_RUN: [&str; 9] = [".id", ".name", "Time", ".port", ".host", ".dir", ".uri", "Address", "Options"];

pub(crate) fn changes(now: &Case, before: &Case) -> Vec<Finding> {
    let times = format!("Its jobs took {}, against {}.", duration(now.busy), duration(before.busy));
    let (mut expected, mut findings) = (before.busy as f64, Vec::new());
    // Each cause takes as much of the slowdown as it can account for.
    let mut explain = |factor: f64| {
        let earlier = expected;
        expected = (earlier * factor).min(now.busy as f64).max(earlier);
        expected - earlier
    };
    let [read, read_before] = [now, before].map(|case| Tally::of(case.stages()).metrics);
    let growth = [Metric::InputRows, Metric::InputBytes].map(|metric| ratio(read[metric], read_before[metric]));
    let growth = growth[0].max(growth[1]);
    if growth >= GROWTH {
        let [new, old] = [read, read_before]
            .map(|own| format!("{} rows ({})", count(own[Metric::InputRows]), bytes(own[Metric::InputBytes])));
        let finding =
            Finding::new("input-growth", format_args!("The job reads {growth:.1} times as much"), explain(growth));
        findings.push(finding.because([format!("It read {new}, against {old}."), times.clone()]).fix(
            "Check that the growth is real, and not duplicate files or a filter that has stopped pruning. If it is, \
             process only what is new, or add cores.",
        ));
    }
    let [cores, cores_before] =
        [now, before].map(|case| case.stages().map(|stage| case.slots(stage)).max().unwrap_or(1));
    if cores < cores_before {
        let finding = Finding::new("fewer-cores", "The job had fewer cores", explain(ratio(cores_before, cores)));
        let evidence = [format!("It had {cores}, against {cores_before}."), times.clone()];
        findings
            .push(finding.because(evidence).fix("Ask for the executors that it had, and check the queue's capacity."));
    }
    let rest = now.busy as f64 - expected;
    if now.busy as f64 >= GROWTH * expected {
        findings.push(unexplained(now, before, rest).because([times]));
    }
    findings
}

fn unexplained(now: &Case, before: &Case, time: f64) -> Finding {
    let (plans, settings) = (plan_changes(now, before), setting_changes(now, before));
    let finding = match (plans.is_empty(), settings.is_empty()) {
        (false, _) => Finding::new("plan-change", "The plans have changed", time)
            .fix("Compare the two plans. A hint such as broadcast() keeps a join as it was when a side grows."),
        (_, false) => Finding::new("settings-change", "The settings have changed", time)
            .fix("Put the old values back, one at a time."),
        _ => Finding::new("slowdown", "The same work took longer", time)
            .fix("The input's size, the plans and the settings are the same. Look at the data's values, the hosts and the storage."),
    };
    let mut old = BTreeMap::<_, i64>::new();
    before.stages().for_each(|stage| *old.entry(before.app.work_of(stage)).or_default() += before.cost(stage));
    let groups = now.stages().into_group_map_by(|stage| now.app.work_of(stage)).into_iter().map(|(work, stages)| {
        (stages.iter().map(|stage| now.cost(stage)).sum::<i64>(), old.get(&work).copied().unwrap_or(0), work, stages[0])
    });
    let finding = finding.because(plans).because(settings);
    let Some((new, old, work, stage)) = groups.max_by_key(|(new, old, ..)| new - old) else { return finding };
    finding.at(now, stage).because([format!("{work} grew most, from {} to {}.", duration(old), duration(new))])
}

fn plan_changes(now: &Case, before: &Case) -> Vec<String> {
    let decisive = |case: &Case| {
        let names = case.operators().map(|(_, operator)| operator.name.clone());
        names
            .filter(|name| {
                ["Join", "Cartesian", "Python", "Window", "Sort", "InMemory"].iter().any(|own| name.contains(own))
            })
            .counts()
    };
    let (new, old) = (decisive(now), decisive(before));
    let change = |name: &String| {
        let [new, old] = [&new, &old].map(|counts| counts.get(name).copied().unwrap_or(0));
        (new != old).then(|| format!("{name}: {new} in the plans, against {old}."))
    };
    BTreeSet::from_iter(new.keys().chain(old.keys())).into_iter().filter_map(change).take(MAX_LISTED).collect()
}

fn setting_changes(now: &Case, before: &Case) -> Vec<String> {
    let [new, old] = [now, before].map(|case| BTreeMap::from_iter(case.app.settings()));
    let change = |key: &String| {
        let [new, old] = [&new, &old].map(|all| all.get(key).map_or("unset", |value| value));
        let matters = new != old && !OWN_TO_A_RUN.iter().any(|end| key.ends_with(end));
        matters.then(|| format!("{key} is {}, and was {}.", crate::text::quoted(new), crate::text::quoted(old)))
    };
    BTreeSet::from_iter(new.keys().chain(old.keys()).copied()).into_iter().filter_map(change).take(MAX_LISTED).collect()
}
