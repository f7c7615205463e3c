//! Shuffles that move too much, tasks that wait, and stages with the wrong number of tasks.

use favilla_status::plan::Operator;
use favilla_status::units::{bytes, count, duration, percent, ratio};
use favilla_status::{Metric, Query, Stage, State};

use crate::case::Case;
use crate::{Finding, input, text};

/// A shuffle is wasted if it is this large, and no more than this share of its rows get past the next step.
const LARGE_BYTES: i64 = 32 << 20;
const LARGE_ROWS: i64 = 5_000_000;
const USED_SHARE: f64 = 0.05;

/// About how much of the two stages around a shuffle goes to moving the rows.
pub(crate) const SHUFFLE_SHARE: f64 = 0.6;

const FETCH_SHARE: f64 = 0.2;

/// Tasks are too many if each core gets this many, and each has less than these rows and bytes.
const TASKS_PER_SLOT: i64 = 40;
const FEW_ROWS: i64 = 10_000;
const FEW_BYTES: i64 = 1 << 20;
const BRIEF_MILLIS: i64 = 250;
const OVERHEAD_SHARE: f64 = 0.8;

/// One task for fewer rows and bytes than this is no fault, however long it takes to start.
const SPLITTABLE_ROWS: i64 = 100_000;
const SPLITTABLE_BYTES: i64 = 16 << 20;

pub(crate) fn wasted(case: &Case) -> Vec<Finding> {
    let shuffles = case.operators().filter(|(_, operator)| operator.is_shuffle());
    shuffles.filter_map(|(query, shuffle)| wasted_shuffle(case, query, shuffle)).collect()
}

fn wasted_shuffle<'a>(case: &Case<'a>, query: &'a Query, shuffle: &'a Operator) -> Option<Finding> {
    let writer = case.writer_of(query, shuffle)?;
    let (size, rows) = (writer.metric(Metric::ShuffleWriteBytes), writer.metric(Metric::ShuffleWriteRows));
    let is_work = |operator: &&Operator| !["Project", "AQEShuffleRead"].contains(&&*operator.name);
    let (before, after) =
        (query.plan.subtree(shuffle)[1..].iter().find(is_work)?, query.plan.above(shuffle).find(is_work)?);
    let reduces = after.name == "Filter" || after.name.ends_with("Aggregate");
    // An aggregate before the shuffle has already done what it could.
    if (size < LARGE_BYTES && rows < LARGE_ROWS) || !reduces || before.name.ends_with("Aggregate") {
        return None;
    }
    let (used, reader) = (query.rows(after)?, case.main_stage(query, after)?);
    let evidence = [
        format!("{} moved {} rows, or {}.", text::quoted(&shuffle.text), count(rows), bytes(size)),
        format!("The {} right after it left {}.", after.name, count(used)),
    ];
    let stake = SHUFFLE_SHARE * (case.even_cost(writer) + case.even_cost(reader));
    let finding = Finding::new("large-shuffle", "A shuffle moves far more than the result needs", stake);
    let fix = "Drop the repartition() or sort, or move it after the filter or aggregate, which then runs before any row moves.";
    (ratio(used, rows) <= USED_SHARE).then(|| finding.at(case, writer).because(evidence).fix(fix))
}

pub(crate) fn fetch_wait(case: &Case) -> Vec<Finding> {
    let finding = |stage: &Stage| {
        let (wait, all) = (stage.metric(Metric::FetchWait), stage.metric(Metric::RunTime));
        let share = Some(ratio(wait, all).min(1.0)).filter(|share| *share > FETCH_SHARE)?;
        let blocks = stage.metric(Metric::LocalBlocks) + stage.metric(Metric::RemoteBlocks);
        let (size, remote) =
            (bytes(stage.tally.metrics.shuffle_read_bytes()), bytes(stage.metric(Metric::RemoteBytes)));
        let evidence = [
            format!("They waited for {} of their {}, or {}.", duration(wait), duration(all), percent(share)),
            format!("They read {size} in {} blocks, {remote} of it from other executors.", count(blocks)),
        ];
        let finding = Finding::new("fetch-wait", "Tasks wait for shuffled rows", share * case.even_cost(stage));
        Some(finding.at(case, stage).because(evidence).fix(
            "Shuffle less by dropping columns and rows first. If the blocks are small, use fewer partitions; if they \
             are large, check the network and the disks of the hosts that serve them.",
        ))
    };
    case.stages().filter_map(finding).collect()
}

pub(crate) fn partitions(case: &Case) -> Vec<Finding> {
    let ended = case.stages().filter(|stage| stage.state == State::Succeeded && stage.attempt == 0);
    ended.filter_map(|stage| too_few(case, stage).or_else(|| too_many(case, stage))).collect()
}

fn too_few<'a>(case: &Case<'a>, stage: &'a Stage) -> Option<Finding> {
    let (tasks, slots, totals) = (stage.tally.succeeded, case.slots(stage), &stage.tally.metrics);
    let is_small = totals.read_rows() < SPLITTABLE_ROWS && totals.read_bytes() < SPLITTABLE_BYTES;
    if 2 * tasks > slots || is_small {
        return None;
    }
    // Other stages may have had the idle cores.
    let (start, end) = (stage.submitted?, stage.completed?);
    let overlap = |other: &Stage| {
        let shared = other.completed.unwrap_or(case.app.clock).min(end) - other.submitted.unwrap_or(end).max(start);
        ratio(shared.max(0), case.app.stage_time(other)) * other.tally.time as f64
    };
    let used = case.stages().map(overlap).sum::<f64>() / slots as f64;
    let has = |name: &str| case.app.operators_of(stage).any(|operator| operator.name == name);
    let fix = match totals[Metric::ShuffleReadRows] {
        0 => {
            "Remove any coalesce(), store the input in several files or in a format that can be split (gzip cannot), \
              or call repartition() right after reading."
        }
        _ if has("Window") => {
            "Give the window a partitionBy() with many different keys. Without one, a single task gets all rows."
        }
        _ => {
            "Raise spark.sql.shuffle.partitions, and the number in any repartition() or coalesce(), to a few for each core."
        }
    };
    let (work, rows) = (case.app.work_of(stage), count(totals.read_rows()));
    let evidence = format!("{work} ran on {tasks} of {slots} cores for {}, with {rows} rows.", duration(end - start));
    let stake = (case.cost(stage) as f64 - used).max(0.0);
    Some(
        Finding::new("too-few-partitions", "Too few tasks leave cores idle", stake)
            .at(case, stage)
            .because([evidence])
            .fix(fix),
    )
}

fn too_many<'a>(case: &Case<'a>, stage: &'a Stage) -> Option<Finding> {
    let (tasks, slots, totals) = (stage.tally.succeeded, case.slots(stage), &stage.tally.metrics);
    let (rows, size) = (totals.read_rows() / tasks.max(1), totals.read_bytes() / tasks.max(1));
    if tasks < TASKS_PER_SLOT * slots || rows >= FEW_ROWS || size >= FEW_BYTES || input::reads_small_files(case, stage)
    {
        return None;
    }
    let median = stage.quartiles().first().map(|durations| durations[2]).filter(|median| *median < BRIEF_MILLIS)?;
    let (tasks, median) = (count(tasks), duration(median));
    let evidence =
        format!("{tasks} tasks on {slots} cores each had about {rows} rows ({}) and took {median}.", bytes(size));
    let stake = OVERHEAD_SHARE * case.app.stage_time(stage) as f64;
    Some(
        Finding::new("too-many-partitions", "Tasks are too small to pay for themselves", stake)
            .at(case, stage)
            .because([evidence])
            .fix(
                "Lower spark.sql.shuffle.partitions and the number in any repartition(), or turn on \
         spark.sql.adaptive.enabled, which merges small partitions.",
            ),
    )
}
