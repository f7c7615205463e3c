//! Time lost for want of memory.

use favilla_status::units::{bytes, duration, percent, ratio};
use favilla_status::{Cache, Metric, Stage};
use itertools::Itertools;

use crate::Finding;
use crate::case::Case;

/// The share of the tasks' time from which collecting garbage is a fault.
const GC_SHARE: f64 = 0.2;

/// Spark does not time its spills. It serializes, compresses, writes and reads back about this much in a millisecond.
const SPARK_SPILL_RATE: f64 = 100_000.0;
const MAX_SPILL_SHARE: f64 = 0.6;

/// Dividing rows for a spill and merging them back cost about as much again as the files do.
const SPILL_OVERHEAD: f64 = 2.0;

pub(crate) fn pressure(case: &Case) -> Vec<Finding> {
    let caches = oversized(case).map(|(id, _)| id).collect_vec();
    let spilling = |stage| spilling(case, stage).filter(|_| !caches.iter().any(|&cache| fills(case, stage, cache)));
    case.stages().flat_map(|stage| [collecting(case, stage), spilling(stage)]).flatten().collect()
}

fn collecting(case: &Case, stage: &Stage) -> Option<Finding> {
    let (gc, all) = (stage.metric(Metric::GcTime), stage.metric(Metric::RunTime));
    let share = Some(ratio(gc, all).min(1.0)).filter(|share| *share > GC_SHARE)?;
    let evidence = format!("GC took {} of the tasks' {}, or {}.", duration(gc), duration(all), percent(share));
    let finding =
        Finding::new("memory-pressure", "Tasks wait for the garbage collector", share * case.even_cost(stage));
    Some(finding.at(case, stage).because([evidence]).fix(
        "Raise spark.executor.memory, run fewer tasks in each executor, or use more partitions so that each task \
         holds less. Unpersist what is no longer needed.",
    ))
}

fn spill_share(case: &Case, stage: &Stage) -> f64 {
    let time = match case.is_favilla() {
        true => SPILL_OVERHEAD * stage.metric(Metric::SpillTime) as f64,
        false => stage.metric(Metric::MemorySpill) as f64 / SPARK_SPILL_RATE,
    };
    (time / stage.metric(Metric::RunTime).max(1) as f64).min(MAX_SPILL_SHARE)
}

fn spilling(case: &Case, stage: &Stage) -> Option<Finding> {
    let on_disk = Some(stage.metric(Metric::DiskSpill)).filter(|bytes| *bytes > 0)?;
    let (in_memory, share) = (bytes(stage.metric(Metric::MemorySpill)), spill_share(case, stage));
    let evidence = [
        format!("{} spilled {in_memory}, which took {} on disk.", case.app.work_of(stage), bytes(on_disk)),
        format!("That cost about {} of the tasks' time.", percent(share)),
    ];
    let finding = Finding::new("spill", "Rows do not fit in memory and go to disk", share * case.even_cost(stage));
    Some(finding.at(case, stage).because(evidence).fix(
        "Raise --executor-memory (--driver-memory in local mode), raise spark.sql.shuffle.partitions so that each \
         task has less, or select fewer columns before the sort, join or aggregate.",
    ))
}

fn memory(case: &Case) -> i64 {
    let live = case.app.executors.values().filter(|executor| executor.cores > 0 && executor.removed.is_none());
    live.map(|executor| executor.memory).sum()
}

/// Favilla numbers a cache by the query that fills it.
fn fills(case: &Case, stage: &Stage, cache: u64) -> bool {
    stage.caches.contains(&cache) || (case.is_favilla() && case.app.query_of(stage).is_some_and(|own| own.id == cache))
}

/// Spark's logs lack a cache's size, but a stage that reads one and no file counts it as input.
fn size<'a>(case: &Case<'a>, id: u64, cache: &Cache) -> i64 {
    let readers = case.stages().filter(|stage| stage.caches.contains(&id)).skip(1);
    let own = readers.filter(|stage| !case.app.operators_of(stage).any(|operator| operator.is_file_scan()));
    cache.bytes.or_else(|| own.map(|stage| stage.metric(Metric::InputBytes)).max()).unwrap_or(0)
}

/// The stages that computed a cache's rows again, after the first had cached them.
fn recomputing<'a>(case: &Case<'a>, id: u64) -> Vec<&'a Stage> {
    let computes = |stage: &&'a Stage| {
        let Some(query) = case.app.query_of(stage) else { return false };
        let mut scans = query.plan.operators.iter().filter(|operator| operator.name == "InMemoryTableScan");
        scans.any(|scan| query.plan.subtree(scan)[1..].iter().any(|below| below.ran_in(stage)))
    };
    let mut stages = case.stages().filter(|stage| stage.caches.contains(&id));
    // A first stage that stopped early, as for `show`, leaves the rest to the next.
    stages.find(|stage| stage.tally.succeeded >= case.app.caches[&id].partitions);
    stages.filter(computes).collect()
}

fn oversized<'a>(case: &'a Case) -> impl Iterator<Item = (u64, &'a Cache)> {
    let memory = memory(case);
    let caches = case.app.caches.iter().map(|(id, cache)| (*id, cache));
    caches.filter(move |(id, cache)| {
        cache.in_memory && ((memory > 0 && size(case, *id, cache) > memory) || !recomputing(case, *id).is_empty())
    })
}

pub(crate) fn large_caches(case: &Case) -> Vec<Finding> {
    let finding = |(id, cache): (u64, &Cache)| {
        let (size, memory, again) = (size(case, id, cache), memory(case), recomputing(case, id));
        let first = case.stages().find(|stage| fills(case, stage, id))?;
        let reads = |stage: &&Stage| match case.is_favilla() {
            true => stage.id > first.id && case.app.operators_of(stage).any(|own| own.name == "InMemoryTableScan"),
            false => stage.caches.contains(&id),
        };
        let stages = [first].into_iter().chain(case.stages().filter(reads)).unique_by(|stage| stage.id).collect_vec();
        let on_disk = MAX_SPILL_SHARE * (1.0 - ratio(memory, size)).max(0.0);
        let time = |stages: &[&Stage]| stages.iter().map(|stage| case.even_cost(stage)).sum::<f64>();
        let (stake, evidence) = match again.len() {
            0 => (on_disk * time(&stages), format!("It takes {}", bytes(size))),
            count => (time(&again), format!("Later stages computed its rows again, {count} in all")),
        };
        let evidence = format!("{evidence}, at the level {}. The executors have {}.", cache.level(), bytes(memory));
        Some(Finding::new("cache-too-large", "A cache is larger than memory", stake).at(case, first).because([evidence]).fix(
            "Select the columns and filter the rows that later steps use before cache(), give the executors more \
             memory, or write the rows to Parquet and read that.",
        ))
    };
    oversized(case).filter_map(finding).collect()
}
