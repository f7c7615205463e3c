//! Plans a join: its keys, its build side, and whether all tasks share one table or both sides are shuffled.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_common::config::Bytes;
use favilla_common::errors::internal;
use favilla_common::settings::BROADCAST_THRESHOLD;
use favilla_operators::join::{JoinKey, JoinSpec};
use favilla_operators::memory::MACHINE_BYTES;
use favilla_plan::{Column, Comparison, Expr, Join, JoinKind, JoinStrategy, Kind, Plan, Side};
use itertools::Itertools;

use super::distribution::{Distribution, Width};
use super::file_name::FILE_NAME;
use super::{Demand, Partitions, Planned, Planner};
use crate::physical::Operator;

/// Threads share a table at no cost, so only memory limits it: a shuffled join holds one partition's at a time.
/// This is the share of the machine's memory that a table is expected to stay below.
const MAX_SHARED_TABLE_SHARE: f64 = 0.15;

/// What a row costs in a table beyond its values, in the same unit as they: bytes.
const TABLE_ROW_BYTES: f64 = 32.0;

/// From this many pairs, a join of small inputs is worth several tasks.
const HEAVY_PAIRS: f64 = 1e6;

impl Planner<'_> {
    pub(super) fn join(&mut self, plan: &Plan, join: &Join, demand: &Demand) -> Result<Planned> {
        if join.lateral {
            return Err(internal("A lateral join is left"));
        }
        let build_side = self.build_side(join);
        let (probe_plan, build_plan) = arrange(build_side, &join.left, &join.right);
        let spec = split_condition(join, build_side);
        let pairs = match spec.keys.is_empty() {
            true => self.estimator.estimate(probe_plan).rows * self.estimator.estimate(build_plan).rows,
            false => self.estimator.estimate(plan).rows,
        };
        let broadcast = spec.keys.is_empty() || self.shares_table(join, build_plan);

        let mut probe_demand =
            if broadcast { demand.clone() } else { demand.shuffled() }.below(probe_plan, [&join.condition]);
        if pairs > HEAVY_PAIRS {
            probe_demand.partitions = probe_demand.partitions.max(Partitions::Parallel);
        }
        let mut probe = self.node(probe_plan, &probe_demand)?;
        let build_demand = demand.shuffled().below(build_plan, [&join.condition]).without_file_name();
        let build = self.node(build_plan, &build_demand)?;
        let columns = build_demand.needed(self.output(&build));
        let mut build = self.exactly(build, &columns);

        let mut partitions = spec.broadcast_partitions(probe.partitions);
        let mut runtime_filters = Vec::new();
        if broadcast {
            runtime_filters = self.place_runtime_filters(&spec, probe.id, build_plan);
        } else {
            let (probe_keys, build_keys) = spec.keys.iter().map(|key| (key.probe.clone(), key.build.clone())).unzip();
            let width = width_of(&probe, &probe_keys).or_else(|| width_of(&build, &build_keys));
            let width = width.unwrap_or_else(|| self.width(build_plan, probe.tiny && build.tiny, demand));
            (probe, build) = (self.by_hash(probe, probe_keys, width), self.by_hash(build, build_keys, width));
            partitions = width.partitions;
        }

        let follows_probe = !spec.outputs_after_probing();
        let (left, right) = arrange(build_side, &probe, &build);
        let operator = Operator::Join { spec, broadcast, runtime_filters };
        let output = demand.needed(plan.output().iter().chain((broadcast && follows_probe).then_some(&*FILE_NAME)));
        let mut planned = self.add(operator, &[left, right], output, partitions);
        planned.tiny &= pairs <= HEAVY_PAIRS;
        Ok(if follows_probe {
            Planned { distribution: probe.distribution, ordering: probe.ordering, ..planned }
        } else {
            planned
        })
    }

    fn build_side(&mut self, join: &Join) -> Side {
        if let Some(hint) =
            join.hint.filter(|hint| matches!(hint.strategy, JoinStrategy::Broadcast | JoinStrategy::ShuffledHash))
        {
            return hint.side;
        }
        let mut cost = |side: &Plan| {
            let estimate = self.estimator.estimate(side);
            estimate.bytes + estimate.rows * TABLE_ROW_BYTES
        };
        let (left, right) = (cost(&join.left), cost(&join.right));
        // Streaming the side whose rows are all kept needs no second pass and keeps their order, so it is preferred,
        // and always when both sides are small.
        let clearly_less = |a: f64, b: f64| 1.5 * a + 100_000.0 < b;
        match join.kind {
            JoinKind::Right if clearly_less(right, left) => Side::Right,
            JoinKind::Right => Side::Left,
            JoinKind::Inner | JoinKind::Full if left + 100_000.0 < right => Side::Left,
            _ if clearly_less(left, right) => Side::Left,
            _ => Side::Right,
        }
    }

    fn shares_table(&mut self, join: &Join, build: &Plan) -> bool {
        if let Some(hint) = join.hint {
            return matches!(hint.strategy, JoinStrategy::Broadcast | JoinStrategy::NestedLoop);
        }
        let Bytes(threshold) = self.config.get(BROADCAST_THRESHOLD);
        let is_set = self.config.explicit(BROADCAST_THRESHOLD.key()).is_some();
        self.estimator.estimate(build).bytes
            <= if is_set { threshold as f64 } else { MAX_SHARED_TABLE_SHARE * *MACHINE_BYTES as f64 }
    }
}

/// Turns left and right into probe and build, and back.
pub(super) fn arrange<T>(build: Side, a: T, b: T) -> (T, T) {
    if build == Side::Right { (a, b) } else { (b, a) }
}

/// The width of a side that is already partitioned by exactly these keys.
fn width_of(side: &Planned, wanted: &Vec<Expr>) -> Option<Width> {
    match &side.distribution {
        Distribution::Hash { keys, buckets } if keys == wanted => {
            Some(Width { buckets: *buckets, partitions: side.partitions })
        }
        _ => None,
    }
}

fn split_condition(join: &Join, build: Side) -> JoinSpec {
    fn columns(side: &Plan) -> HashSet<&Column> {
        side.output().iter().collect()
    }
    let (probe_columns, build_columns) = arrange(build, columns(&join.left), columns(&join.right));
    let reads = |expr: &Expr, side: &HashSet<&Column>| {
        expr.columns().next().is_some() && expr.columns().all(|column| side.contains(column))
    };
    let key = |term: &Expr| {
        let (Kind::Compare(comparison @ (Comparison::Eq | Comparison::NullSafeEq)), [a, b]) =
            (term.kind(), term.args())
        else {
            return None;
        };
        let fits = |(probe, build): &(&Expr, &Expr)| reads(probe, &probe_columns) && reads(build, &build_columns);
        let (probe, build) = [(a, b), (b, a)].into_iter().find(fits).filter(|_| term.is_deterministic())?;
        Some(JoinKey { probe: probe.clone(), build: build.clone(), null_safe: *comparison == Comparison::NullSafeEq })
    };
    let terms = join.condition.conjuncts().iter().filter(|term| **term != Expr::boolean(true));
    let (keys, rest): (Vec<_>, Vec<_>) = terms.map(|term| key(term).ok_or_else(|| term.clone())).partition_result();
    JoinSpec { kind: join.kind.clone(), build, keys, residual: (!rest.is_empty()).then(|| Expr::and(rest)) }
}
