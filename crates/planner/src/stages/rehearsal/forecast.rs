//! Carries the growth of a stage's inputs up through its operators.

use favilla_aggregates::{Phase, keeps_rows};
use favilla_common::rehearsal::{Rehearsal, Remark};
use favilla_plan::JoinKind;
use itertools::Itertools;

use super::keys::KeySketch;
use super::probe::{Observations, Seen};
use crate::physical::{Aggregation, NodeId, Operator};
use crate::planning::arrange;
use crate::stages::StagePlan;

/// What each holds for a row beyond its values.
const SORT_ROW_BYTES: f64 = 24.0;
const JOIN_ROW_BYTES: f64 = 12.0;
const GROUP_BYTES: f64 = 32.0;

/// A partial aggregate that gives this share of its rows has given up grouping.
const UNGROUPED_SHARE: f64 = 0.9;

/// How many times more rows an operator gives at full size.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub rows: f64,
    /// For the states of a partial aggregate, how many times more groups they make.
    groups: f64,
}

impl Growth {
    pub const NONE: Self = Self::of(1.0);

    const fn of(rows: f64) -> Self {
        Self { rows, groups: rows }
    }
}

/// What a stage needs and gives at full size.
pub struct Extent {
    pub growth: Growth,
    pub input_bytes: f64,
    pub task_memory: f64,
    pub spill_bytes: f64,
    pub broadcast_bytes: f64,
    pub task_seconds: Vec<f64>,
}

struct Stage<'a> {
    plan: &'a StagePlan,
    seen: &'a Observations,
    rehearsal: &'a Rehearsal,
    allowance: f64,
    growths: Vec<Growth>,
}

impl StagePlan {
    /// `reads` has the growth of each of the stage's reads. The operators of a task may hold `allowance` bytes.
    pub fn forecast(&self, seen: &Observations, reads: &[Growth], rehearsal: &Rehearsal, allowance: f64) -> Extent {
        let (nodes, mut stage) = (&self.plan.nodes, Stage { plan: self, seen, rehearsal, allowance, growths: vec![] });
        for id in 0..nodes.len() {
            let read = self.reads.iter().position(|&read| read == id);
            stage.growths.push(read.map_or_else(|| stage.growth(id), |read| reads[read]));
        }
        let held = (0..nodes.len()).map(|id| stage.held(id)).collect_vec();
        let spilled = held.iter().flatten().filter(|(memory, _)| *memory > allowance);
        let input_bytes = nodes.iter().filter_map(|node| match &node.operator {
            Operator::Scan { spec, .. } => Some(spec.bytes() as f64 * rehearsal.growth_of(spec.splits()).factor),
            _ => None,
        });
        Extent {
            growth: stage.growths[self.plan.root],
            input_bytes: input_bytes.sum(),
            task_memory: held.iter().flatten().map(|(memory, _)| *memory).fold(0.0, f64::max),
            spill_bytes: spilled.map(|(_, bytes)| bytes).sum(),
            broadcast_bytes: (0..nodes.len()).filter_map(|id| stage.broadcast(id)).fold(0.0, f64::max),
            task_seconds: stage.task_seconds(),
        }
    }
}

impl Stage<'_> {
    fn partitions(&self, id: NodeId) -> impl Iterator<Item = &Seen> {
        self.seen.outputs.range((id, 0)..=(id, usize::MAX)).map(|(_, seen)| seen)
    }

    fn rows(&self, id: NodeId) -> f64 {
        self.partitions(id).map(|seen| seen.rows).sum()
    }

    /// The growths of some nodes, each weighted by its rows.
    fn mean_growth(&self, nodes: impl Iterator<Item = NodeId>) -> f64 {
        ratio(nodes.map(|id| (self.rows(id), self.rows(id) * self.growths[id].rows)))
    }

    fn growth(&self, id: NodeId) -> Growth {
        let node = &self.plan.plan.nodes[id];
        let thinning = if node.is_sampled { self.rehearsal.fraction } else { 1.0 };
        let inputs = node.inputs.iter().map(|&input| self.growths[input]).collect_vec();
        match (&node.operator, &inputs[..]) {
            (Operator::Scan { spec, .. }, _) => Growth::of(self.rehearsal.growth_of(spec.splits()).factor / thinning),
            (_, []) => Growth::of(1.0 / thinning),
            (Operator::Union, _) => Growth::of(self.mean_growth(node.inputs.iter().copied())),
            (Operator::Join { spec, .. }, [left, right]) => {
                let is_filter = matches!(spec.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_));
                if left.rows.min(right.rows) > self.rehearsal.scale.max(1.5) {
                    let doubt =
                        "A join has samples on both sides. Unless they have the same keys, it gives too few rows.";
                    self.rehearsal.remark(&Remark::Assumed(doubt.into()));
                }
                Growth::of(if is_filter { left.rows } else { left.rows.max(right.rows) })
            }
            (Operator::Aggregate(aggregation), [input]) => self.of_aggregate(id, aggregation, *input),
            (&Operator::Limit { fetch: Some(most), .. } | &Operator::Sort { fetch: Some(most), .. }, [input]) => {
                Growth::of(ratio(self.partitions(id).map(|own| (own.rows, (own.rows * input.rows).min(most as f64)))))
            }
            (_, inputs) => inputs[0],
        }
    }

    fn of_aggregate(&self, id: NodeId, aggregation: &Aggregation, input: Growth) -> Growth {
        if aggregation.aggregates.iter().any(|call| keeps_rows(&call.expr)) {
            return input;
        } else if aggregation.groups.is_empty() {
            return Growth::NONE;
        } else if aggregation.phase == Phase::Final {
            return Growth::of(input.groups);
        }
        let (below, tasks) = (self.plan.plan.nodes[id].inputs[0], self.seen.keys.range((id, 0)..=(id, usize::MAX)));
        let seen = |node, partition| self.seen.outputs.get(&(node, partition)).cloned().unwrap_or_default();
        let of_task = |(&(_, partition), keys): (&(NodeId, usize), &KeySketch)| {
            let (taken, Seen { rows: given, bytes, .. }) = (seen(below, partition).rows, seen(id, partition));
            let groups = given.min(keys.keys()) * keys.growth(input.rows);
            // A sample breaks up the runs of equal keys that make grouping pay.
            if aggregation.phase != Phase::Partial || keys.is_clustered() || given == 0.0 {
                (given, groups)
            } else if given > UNGROUPED_SHARE * taken && given > keys.keys() / UNGROUPED_SHARE.sqrt() {
                (given, given * input.rows)
            } else {
                // A table reserves as much again, to grow into.
                (given, states(taken * input.rows, groups, self.allowance / (2.0 * bytes / given + GROUP_BYTES)))
            }
        };
        let rows = ratio(tasks.clone().map(of_task)).max(1.0);
        let groups = tasks.fold(KeySketch::default(), |all, (_, own)| all.merged(own)).growth(input.rows);
        Growth { rows, groups: if aggregation.phase == Phase::Partial { groups } else { rows } }
    }

    /// For each partition, the memory that an operator wants, and the bytes that it spills if it is refused.
    fn held(&self, id: NodeId) -> Vec<(f64, f64)> {
        let node = &self.plan.plan.nodes[id];
        let (rows, row_bytes) = match &node.operator {
            Operator::Sort { fetch: None, .. } => (node.inputs[0], SORT_ROW_BYTES),
            Operator::Join { spec, .. } => (arrange(spec.build, node.inputs[0], node.inputs[1]).1, JOIN_ROW_BYTES),
            Operator::Aggregate(Aggregation { phase: Phase::Final | Phase::Complete, .. }) => (id, GROUP_BYTES),
            _ => return vec![],
        };
        let growth = self.growths[rows].rows;
        self.partitions(rows).map(|own| ((own.bytes + own.rows * row_bytes) * growth, own.bytes * growth)).collect()
    }

    fn broadcast(&self, id: NodeId) -> Option<f64> {
        let is_broadcast = matches!(self.plan.plan.nodes[id].operator, Operator::Join { broadcast: true, .. });
        is_broadcast.then(|| self.held(id).iter().map(|(_, bytes)| bytes).sum())
    }

    /// The time of each operator grows as its input does, and what no operator took as the output does.
    fn task_seconds(&self) -> Vec<f64> {
        let (nodes, root) = (&self.plan.plan.nodes, self.plan.plan.root);
        let seconds = |id| self.partitions(id).map(|seen| seen.seconds).sum::<f64>();
        let of_node = |id: NodeId| {
            let node = &nodes[id];
            let own = (seconds(id) - node.inputs.iter().map(|&input| seconds(input)).sum::<f64>()).max(0.0);
            let growth = match node.inputs.is_empty() {
                // A sampled input is read in full.
                true => self.growths[id].rows * if node.is_sampled { self.rehearsal.fraction } else { 1.0 },
                false => self.mean_growth(node.inputs.iter().copied()),
            };
            (own, own * growth)
        };
        let rest = (self.seen.task_seconds.values().sum::<f64>() - seconds(root)).max(0.0);
        let growth = ratio((0..nodes.len()).map(of_node).chain([(rest, rest * self.growths[root].rows)]));
        self.seen.task_seconds.values().map(|seconds| seconds * growth).collect()
    }
}

/// What a partial aggregate gives if it starts anew whenever it has `room` groups, for keys that are drawn evenly.
fn states(rows: f64, groups: f64, room: f64) -> f64 {
    if groups <= room {
        return groups;
    }
    // How many keys there are to draw from, given that so many rows find so many.
    let keys = (0..100).fold(groups, |keys, _| groups / -(-rows / keys).exp_m1());
    let rows_to_fill = -keys * (-room / keys).ln_1p();
    (rows * room / rows_to_fill).clamp(groups.min(rows), rows)
}

/// The sum of the second values over that of the first.
fn ratio(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (now, later) = pairs.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    if now > 0.0 { later / now } else { 1.0 }
}
