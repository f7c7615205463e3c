//! Joins that compare every pair, multiply rows, or shuffle a large side to meet a small one.

use favilla_status::plan::Operator;
use favilla_status::units::{bytes, count};
use favilla_status::{Metric, Query, State};
use itertools::Itertools;

use crate::case::Case;
use crate::shuffle::SHUFFLE_SHARE;
use crate::{Finding, text};

/// A nested loop is on real input if its smaller side has this many rows, and it compares this many pairs.
const REAL_SIDE: i64 = 20;
const REAL_PAIRS: i64 = 5_000_000;

/// A join explodes if it gives this many times the rows of both its sides, and this many in all.
const EXPLOSION: i64 = 10;
const EXPLODED_ROWS: i64 = 1_000_000;

/// A side is worth broadcasting up to this size, if the other has this many times its rows.
const SMALL_BYTES: i64 = 32 << 20;
const SMALL_ROWS: i64 = 1_000_000;
const LARGER: i64 = 20;

fn is_nested_loop(operator: &Operator) -> bool {
    ["BroadcastNestedLoopJoin", "CartesianProduct"].contains(&&*operator.name)
}

fn side_rows(query: &Query, join: &Operator) -> Option<(i64, i64)> {
    let (left, right) = query.plan.children(join).collect_tuple()?;
    query.rows(left).zip(query.rows(right))
}

pub(crate) fn nested_loops(case: &Case) -> Vec<Finding> {
    let finding = |(query, join)| {
        let stage = case.main_stage(query, join)?;
        let sides = side_rows(query, join).filter(|_| stage.state == State::Succeeded);
        if sides.is_some_and(|(left, right)| left.min(right) < REAL_SIDE || left.saturating_mul(right) < REAL_PAIRS) {
            return None;
        }
        let pairs = sides
            .map(|(left, right)| format!("It compared each of {} rows with each of {}.", count(left), count(right)));
        let finding = Finding::new("nested-loop-join", "A join compares every pair of rows", case.cost(stage) as f64);
        Some(finding.at(case, stage).because([text::quoted(&join.text)]).because(pairs).fix(
            "Give the join an equality between its sides. For ranges, also join on a bucket such as the day or \
             floor(x / width). For an OR, join once for each alternative and take the union.",
        ))
    };
    case.operators().filter(|(_, operator)| is_nested_loop(operator)).filter_map(finding).collect()
}

pub(crate) fn explosions<'a>(case: &Case<'a>) -> Vec<Finding> {
    let finding = |(query, join): (&'a Query, &'a Operator)| {
        let ((left, right), rows) = (side_rows(query, join)?, query.rows(join)?);
        let stage = case
            .main_stage(query, join)
            .filter(|_| rows >= EXPLODED_ROWS && rows / EXPLOSION >= left.saturating_add(right))?;
        // The stages above it pay too, for as long as they get the multiplied rows.
        let above = query.plan.above(join).take_while(|own| query.rows(own).is_none_or(|own| own > rows / EXPLOSION));
        let stages = above.flat_map(|own| case.stages_of(query, own)).chain([stage]).unique_by(|stage| stage.id);
        let stake = stages.map(|stage| case.cost(stage) as f64).sum();
        let evidence = format!("It made {} rows from {} and {}.", count(rows), count(left), count(right));
        let finding = Finding::new("row-explosion", "A join multiplies its rows", stake).at(case, stage);
        Some(finding.because([text::quoted(&join.text), evidence]).fix(
            "Its key repeats on both sides. Check that the condition names the whole key, or deduplicate or aggregate \
             one side before the join.",
        ))
    };
    case.operators()
        .filter(|(_, operator)| operator.is_join() && !is_nested_loop(operator))
        .filter_map(finding)
        .collect()
}

/// Where the join is also skewed, that finding names the broadcast as its fix.
pub(crate) fn missed_broadcasts(case: &Case) -> Vec<Finding> {
    let joins = case.operators().filter(|(query, join)| {
        join.is_join() && case.main_stage(query, join).is_some_and(|stage| case.imbalance(stage).is_none())
    });
    joins.filter_map(|(query, join)| missed_broadcast(case, query, join)).collect()
}

pub(crate) fn missed_broadcast<'a>(case: &Case<'a>, query: &'a Query, join: &'a Operator) -> Option<Finding> {
    if !join.name.starts_with("SortMergeJoin") && !join.name.starts_with("ShuffledHashJoin") {
        return None;
    }
    let writer = |side| case.writer_of(query, case.shuffles_below(query, side).into_iter().exactly_one().ok()?);
    let (left, right) = query.plan.children(join).map(writer).collect_tuple()?;
    let (left, right) = left.zip(right)?;
    let rows = |stage: &favilla_status::Stage| stage.metric(Metric::ShuffleWriteRows);
    // Only a side whose unmatched rows are dropped can be broadcast.
    let (side, small, large, kept) = match rows(left) < rows(right) {
        true => ("left", left, right, ["FullOuter", "Left", "Existence"].as_slice()),
        false => ("right", right, left, ["FullOuter", "RightOuter"].as_slice()),
    };
    let size = small.metric(Metric::ShuffleWriteBytes);
    let is_small = size <= SMALL_BYTES && rows(small) <= SMALL_ROWS && rows(large) > LARGER * rows(small);
    if !is_small || kept.iter().any(|kind| join.text.contains(&format!("], {kind}"))) {
        return None;
    }
    let (stage, moved) = (case.main_stage(query, join)?, bytes(large.metric(Metric::ShuffleWriteBytes)));
    let evidence = format!(
        "Its {side} side has {} rows ({}). To meet them, {moved} was shuffled.",
        count(rows(small)),
        bytes(size)
    );
    let stake = SHUFFLE_SHARE * (case.even_cost(large) + case.even_cost(stage));
    let finding =
        Finding::new("missed-broadcast", "A join shuffles a large side to meet a small one", stake).at(case, stage);
    Some(finding.because([text::quoted(&join.text), evidence]).fix(format_args!(
        "Wrap the join's {side} side in broadcast(), or set spark.sql.autoBroadcastJoinThreshold above its size. \
         The other side then needs no shuffle."
    )))
}
