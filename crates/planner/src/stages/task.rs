//! One stage as its executors get it.

use std::sync::Arc;
use std::time::Duration;

use favilla_common::{Config, Result, rehearsal};
use favilla_operators::Pipeline;
use favilla_operators::join::after_indexing;
use favilla_operators::routing::{self, EncodedKey, KeySampler, Routing};
use favilla_operators::tasks::Query;
use favilla_plan::{Column, Expr, SortKey};
use favilla_sources::ScanContext;
use favilla_sources::cached::Selection;
use serde::{Deserialize, Serialize};

use super::rehearsal::{Observations, Probes};
use crate::lowering::Lowering;
use crate::physical::{Exchange, FilterSource, NodeId, Operator, PhysicalNode, PhysicalPlan};
use crate::planning::arrange;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagePlan {
    pub(super) plan: PhysicalPlan,
    /// The node of each of the stage's reads.
    pub(super) reads: Vec<NodeId>,
    pub(super) key_sources: Vec<KeySource>,
    pub(super) output: Output,
}

/// The build side of a join in a later stage, whose keys filter scans in this one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KeySource {
    pub root: NodeId,
    pub keys: Vec<Expr>,
    pub filters: Vec<FilterSource>,
}

/// How each task divides its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Output {
    Whole,
    Sampled { keys: Vec<SortKey>, size: usize },
    Hash { keys: Vec<Expr>, buckets: usize, partitions: usize },
    RoundRobin { partitions: usize },
    Range { keys: Vec<SortKey>, bounds: Vec<EncodedKey>, partitions: usize },
}

/// The operators that all tasks of a stage in one executor share, broadcast tables included.
pub struct RunningStage {
    pub rows: Pipeline,
    /// `None` if there is one output partition.
    pub routing: Option<Routing>,
    pub output_partitions: usize,
    probes: Option<Probes>,
}

impl RunningStage {
    /// In a rehearsal, what has been seen by the time that a task has ended.
    pub fn observations(&self, task: usize, time: Duration) -> Option<Box<Observations>> {
        Some(Box::new(self.probes.as_ref()?.take(task, time.as_secs_f64())))
    }
}

impl StagePlan {
    /// `reads` has the rows of each of the stage's reads.
    pub fn lower(
        &self,
        reads: Vec<Pipeline>,
        config: &Config,
        scans: ScanContext,
        query: &Arc<Query>,
    ) -> Result<RunningStage> {
        let reads = self.reads.iter().copied().zip(reads).collect();
        let mut lowering = Lowering::new(&self.plan, config, scans, query, reads);
        lowering.probes = rehearsal::current().map(|_| Probes::default());
        let mut rows = lowering.node(self.plan.root)?;
        for KeySource { root, keys, filters } in &self.key_sources {
            let requests = lowering.key_requests(filters);
            rows = after_indexing(rows, lowering.node(*root)?, &self.plan.nodes[*root].output, keys, requests)?;
        }
        let (routing, output_partitions) = match &self.output {
            Output::Whole | Output::Sampled { .. } => (None, 1),
            &Output::Hash { ref keys, buckets, partitions } => {
                (Some(routing::by_hash(self.columns(), keys, buckets, partitions)?), partitions)
            }
            &Output::RoundRobin { partitions } => (Some(routing::round_robin(partitions)), partitions),
            Output::Range { keys, bounds, partitions } => {
                (Some(routing::by_range(self.columns(), keys, bounds.clone())?), *partitions)
            }
        };
        Ok(RunningStage { rows, routing, output_partitions, probes: lowering.probes })
    }

    /// For a task whose keys the next stage cuts into ranges.
    pub fn sampler(&self) -> Result<Option<KeySampler>> {
        let Output::Sampled { keys, size } = &self.output else { return Ok(None) };
        KeySampler::new(self.columns(), keys, *size).map(Some)
    }

    /// Whether a task could give other rows, or send them elsewhere, if its input came in another order.
    pub fn depends_on_order(&self) -> bool {
        matches!(self.output, Output::RoundRobin { .. })
            || self.plan.nodes.iter().any(|node| node.operator.depends_on_order())
    }

    /// What one of the stage's reads takes, if it is of cached rows.
    pub fn selection(&self, read: usize) -> Option<&Selection> {
        match &self.plan.nodes[self.reads[read]].operator {
            Operator::Exchange(Exchange::Cached { selection, .. }) => Some(selection),
            _ => None,
        }
    }

    /// The read and the part of the first cached rows that a task needs.
    pub fn cached_part(&self, task: usize) -> Option<(usize, usize)> {
        let (nodes, mut id, mut partition) = (&self.plan.nodes, self.plan.root, task);
        loop {
            let PhysicalNode { operator, inputs, partitions, .. } = &nodes[id];
            id = match operator {
                Operator::Exchange(Exchange::Cached { .. }) => {
                    return Some((self.reads.iter().position(|&read| read == id)?, partition));
                }
                Operator::Union => *inputs.iter().find(|&&input| {
                    partition.checked_sub(nodes[input].partitions).map(|rest| partition = rest).is_none()
                })?,
                Operator::Coalesce => {
                    partition = partition * nodes[inputs[0]].partitions / partitions;
                    inputs[0]
                }
                Operator::Join { spec, .. } => arrange(spec.build, inputs[0], inputs[1]).0,
                _ => *inputs.first()?,
            };
        }
    }

    fn columns(&self) -> &[Column] {
        &self.plan.nodes[self.plan.root].output
    }
}
