//! Chooses the inputs of which a query reads only a sample. Of the two sides of a join one stays whole, so rows still match.

use favilla_common::rehearsal::{Rehearsal, Remark};
use favilla_operators::{Pipeline, sample};
use favilla_plan::{JoinKind, Side};

use crate::physical::{Exchange, NodeId, Operator};
use crate::stages::StagedPlan;

/// Smaller inputs cost little, and a sample of them would say less.
const MIN_BYTES: f64 = (1 << 20) as f64;

/// What is taken to be left of an aggregate's input.
const AGGREGATED_SHARE: f64 = 0.1;

/// What lies below a node.
#[derive(Clone, Copy, Default)]
struct Below {
    /// Of the inputs that could be sampled.
    bytes: f64,
    has_sample: bool,
}

/// Unlike any that users give to `sample`, whose rows would otherwise be the same ones.
const SEED: i64 = 0x7265_6865_6172_7365;

pub(crate) fn sampled(rows: Pipeline, rehearsal: &Rehearsal) -> Pipeline {
    sample::without_replacement(rows, 0.0, rehearsal.fraction, SEED)
}

impl StagedPlan {
    /// Call it before any stage has started.
    pub fn sample_inputs(&mut self, rehearsal: &Rehearsal) {
        if rehearsal.fraction >= 1.0 {
            return;
        }
        // Nodes come after their inputs.
        let mut below = Vec::new();
        for id in 0..self.nodes.len() {
            below.push(self.below(id, &below, rehearsal));
        }
        // A node that several read is sampled only if all of them want that. Subqueries are reached by none.
        let mut is_wanted: Vec<Option<bool>> = vec![None; self.nodes.len()];
        is_wanted[self.root] = Some(true);
        for (id, node) in self.nodes.iter_mut().enumerate().rev() {
            let wanted = is_wanted[id].unwrap_or(false);
            let side = match (&mut node.operator, &node.inputs[..]) {
                (Operator::Join { spec, runtime_filters, .. }, &[left, right]) => {
                    let side = sampled_side(&spec.kind, below[left], below[right]).filter(|_| wanted);
                    let build = below[if spec.build == Side::Left { left } else { right }];
                    // The keys of a sample would thin the whole side too, by a share that nobody knows.
                    if build.has_sample || (side == Some(spec.build) && build.bytes > 0.0) {
                        runtime_filters.clear();
                    }
                    Some(side.map(|side| usize::from(side == Side::Right)))
                }
                _ => None,
            };
            for (position, &input) in node.inputs.iter().enumerate() {
                let passes = wanted && side.is_none_or(|side| side == Some(position));
                is_wanted[input] = Some(passes && is_wanted[input] != Some(false));
            }
            node.is_sampled = wanted && node.inputs.is_empty() && below[id].bytes > 0.0;
            if node.is_sampled {
                let name = match &node.operator {
                    Operator::Scan { spec, .. } => spec.roots().first().cloned().unwrap_or_default(),
                    _ => "a range".into(),
                };
                let percent = (rehearsal.fraction * 1e5).round() / 1e3;
                rehearsal
                    .remark(&Remark::Assumed(format!("{percent}% of the rows of {name}, at random, stand for all.")));
            }
        }
    }

    fn below(&self, id: NodeId, earlier: &[Below], rehearsal: &Rehearsal) -> Below {
        let of_input = |bytes: f64| Below { bytes: if bytes >= MIN_BYTES { bytes } else { 0.0 }, has_sample: false };
        let inputs = self.nodes[id].inputs.iter().map(|&input| earlier[input]);
        let all = inputs.fold(Below::default(), |a, b| Below {
            bytes: a.bytes + b.bytes,
            has_sample: a.has_sample || b.has_sample,
        });
        match &self.nodes[id].operator {
            Operator::Scan { spec, .. } => match rehearsal.growth_of(spec.splits()) {
                growth if growth.may_sample => of_input(spec.bytes() as f64),
                growth => Below { bytes: 0.0, has_sample: growth.factor > rehearsal.scale },
            },
            &Operator::Range { start, end, step } => of_input(8.0 * (end as f64 - start as f64) / step as f64),
            Operator::Exchange(Exchange::Cached { rows, .. }) => {
                Below { bytes: 0.0, has_sample: rows.as_ref().is_some_and(|rows| rows.growth > rehearsal.scale) }
            }
            Operator::Aggregate(_) => Below { bytes: all.bytes * AGGREGATED_SHARE, ..all },
            _ => all,
        }
    }
}

fn sampled_side(kind: &JoinKind, left: Below, right: Below) -> Option<Side> {
    match kind {
        _ if left.has_sample || right.has_sample => None,
        JoinKind::Right => Some(Side::Right),
        JoinKind::Inner | JoinKind::Full if right.bytes > left.bytes => Some(Side::Right),
        _ => Some(Side::Left),
    }
}
