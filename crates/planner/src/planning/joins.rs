//! Plans a join: its keys, its build side, and whether all tasks share one table or both sides are shuffled.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_operators::join::{JoinKey, JoinSpec, Keeps};
use favilla_plan::{Column, Comparison, Expr, Join, JoinKind, JoinStrategy, Kind, Plan, Side};
use itertools::Itertools;

use super::distribution::{Distribution, Width};
use super::file_name::FILE_NAME;
use super::{Broadcasting, Demand, Partitions, Planned, Planner, weight};
use crate::physical::{Exchange, Operator, Sizing};
use crate::settings::FORCE_SKEW_JOIN;

/// From this many pairs, a join of small inputs is worth several tasks.
const HEAVY_PAIRS: f64 = 1e6;

impl Planner<'_> {
    pub(super) fn join(&mut self, plan: &Plan, join: &Join, demand: &Demand) -> Result<Planned> {
        if join.lateral {
            return Err(internal("A lateral join is left"));
        }
        let (mut spec, broadcast) = self.strategy(join);
        let build_side = spec.build;
        let (probe_plan, build_plan) = arrange(build_side, &join.left, &join.right);
        let pairs = match spec.keys.is_empty() {
            true => self.estimator.estimate(probe_plan).rows * self.estimator.estimate(build_plan).rows,
            false => self.estimator.estimate(plan).rows,
        };

        let hashed = spec.keys.iter().flat_map(|key| [&key.probe, &key.build]).filter(|_| !broadcast);
        let shuffled = demand.shuffled().grouped_by(hashed);
        let mut probe_demand = if broadcast { demand } else { &shuffled }.below(probe_plan, [&join.condition]);
        if pairs > HEAVY_PAIRS {
            probe_demand.partitions = probe_demand.partitions.max(Partitions::Parallel);
        }
        let mut probe = self.node(probe_plan, &probe_demand)?;
        let build_demand = shuffled.below(build_plan, [&join.condition]).without_file_name();
        let build = self.node(build_plan, &build_demand)?;
        let columns = build_demand.needed(self.output(&build));
        let mut build = self.exactly(build, &columns);

        let runtime_filters = self.place_runtime_filters(&spec, probe.id, build_plan, broadcast);
        if broadcast && self.cluster.is_some() {
            // Executors cannot tell each other which rows of their copies found a partner.
            if spec.outputs_after_probing() {
                probe = self.single(probe);
            }
            if !build.tiny {
                build = self.add(Operator::Exchange(Exchange::Broadcast), &[&build], columns, 1);
            }
        }
        let mut partitions = spec.broadcast_partitions(probe.partitions);
        if !broadcast {
            let order =
                key_order(&probe, &spec, |key| &key.probe).or_else(|| key_order(&build, &spec, |key| &key.build));
            let keys = order.unwrap_or_else(|| spec.keys.iter().collect());
            let (probe_keys, build_keys) = keys.iter().map(|key| (key.probe.clone(), key.build.clone())).unzip();
            let width = width_of(&probe, &probe_keys).or_else(|| width_of(&build, &build_keys));
            let mut width = width.unwrap_or_else(|| self.width(build_plan, probe.tiny && build.tiny, demand));
            if probe.bucketed || build.bucketed {
                width.sizing = Sizing::Fixed;
            }
            (probe, build) = (self.by_hash(probe, probe_keys, width), self.by_hash(build, build_keys, width));
            partitions = width.partitions;
        }

        let follows_probe = !spec.outputs_after_probing();
        if follows_probe && !probe.ordering.is_empty() {
            spec.keeps = Keeps::Order;
        } else if follows_probe && probe.distribution != Distribution::Unknown {
            spec.keeps = Keeps::Partitions;
        }
        let (left, right) = arrange(build_side, &probe, &build);
        let (hinted, probe_weight) = (join.hint.is_some(), self.weight(probe_plan));
        let operator = Operator::Join { spec, broadcast, runtime_filters, hinted, probe_weight };
        let output = demand.needed(plan.output().iter().chain((broadcast && follows_probe).then_some(&*FILE_NAME)));
        let mut planned = self.add(operator, &[left, right], output, partitions);
        planned.tiny &= pairs <= HEAVY_PAIRS;
        planned.bucketed &= !broadcast || probe.bucketed;
        let is_read =
            |side: &Planned| side.distribution.keys().iter().flat_map(|key| key.columns()).all(|c| demand.needs(c));
        let follows_build = !broadcast
            && match join.kind {
                JoinKind::Full => false,
                JoinKind::Inner => !is_read(&probe) && is_read(&build),
                _ => !follows_probe,
            };
        Ok(match (follows_build, follows_probe) {
            // What nothing above relies on can be split.
            _ if !broadcast && self.cluster.is_some() && self.config.get(FORCE_SKEW_JOIN) => planned,
            (true, _) => Planned { distribution: build.distribution, ..planned },
            (false, true) => Planned { distribution: probe.distribution, ordering: probe.ordering, ..planned },
            (false, false) => planned,
        })
    }

    /// The join's sides and keys, and whether all tasks get the whole build side.
    fn strategy(&mut self, join: &Join) -> (JoinSpec, bool) {
        let spec = split_condition(join, self.build_side(join));
        if self.cluster.is_some() && spec.outputs_after_probing() {
            let flipped = spec.flipped();
            if !flipped.outputs_after_probing() && join.hint.is_none() && self.shares_table(join, &flipped) {
                return (flipped, true);
            }
            let broadcast = spec.keys.is_empty();
            return (spec, broadcast);
        }
        let broadcast = spec.keys.is_empty() || self.shares_table(join, &spec);
        (spec, broadcast)
    }

    fn weight(&mut self, side: &Plan) -> f64 {
        let estimate = self.estimator.estimate(side);
        weight(estimate.rows, estimate.bytes)
    }

    fn build_side(&mut self, join: &Join) -> Side {
        if let Some(hint) =
            join.hint.filter(|hint| matches!(hint.strategy, JoinStrategy::Broadcast | JoinStrategy::ShuffledHash))
        {
            return hint.side;
        }
        let (left, right) = (self.weight(&join.left), self.weight(&join.right));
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

    fn shares_table(&mut self, join: &Join, spec: &JoinSpec) -> bool {
        if let Some(hint) = join.hint {
            return matches!(hint.strategy, JoinStrategy::Broadcast | JoinStrategy::NestedLoop);
        }
        let (probe, build) = arrange(spec.build, &join.left, &join.right);
        let (probe_weight, build) = (self.weight(probe), self.estimator.estimate(build));
        Broadcasting::planned(self.config, self.cluster).suits(build.rows, build.bytes, probe_weight)
    }
}

/// Turns left and right into probe and build, and back.
pub(crate) fn arrange<T>(build: Side, a: T, b: T) -> (T, T) {
    if build == Side::Right { (a, b) } else { (b, a) }
}

/// The join's keys in the order in which a table's buckets hash them, if they hash just those.
fn key_order<'a>(side: &Planned, spec: &'a JoinSpec, own: fn(&JoinKey) -> &Expr) -> Option<Vec<&'a JoinKey>> {
    let hashed = side.distribution.keys();
    let is_all = side.bucketed && spec.keys.iter().all(|key| hashed.contains(&own(key)));
    is_all.then(|| hashed.iter().map(|expr| spec.keys.iter().find(|key| own(key) == *expr)).collect())?
}

/// The width of a side that is already partitioned by exactly these keys.
fn width_of(side: &Planned, wanted: &Vec<Expr>) -> Option<Width> {
    match &side.distribution {
        Distribution::Hash { keys, buckets } if keys == wanted => {
            Some(Width { buckets: *buckets, partitions: side.partitions, sizing: Sizing::Free })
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
    let residual = (!rest.is_empty()).then(|| Expr::and(rest));
    JoinSpec { kind: join.kind.clone(), build, keys, residual, keeps: Keeps::Nothing }
}
