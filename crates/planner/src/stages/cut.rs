//! Copies one stage out of the plan, with reads in place of the exchanges below it.

use favilla_common::stack::grow;
use favilla_operators::routing::{SAMPLES_PER_RANGE, range_bounds};
use favilla_plan::JoinKind;
use itertools::Itertools;

use super::task::{KeySource, Output, StagePlan};
use super::{Links, Part, Read, Role, Stage, StageKey, StagedPlan};
use crate::physical::{Exchange, NodeId, Operator, PhysicalNode, PhysicalPlan};
use crate::planning::arrange;

/// With up to this many tasks, each may hold most of the rows and so keeps a full sample.
const FULL_SAMPLES: usize = 4;

struct Cut<'a> {
    plan: &'a StagedPlan,
    links: &'a Links,
    nodes: Vec<PhysicalNode>,
    reads: Vec<CutRead>,
}

struct CutRead {
    /// In the stage.
    node: NodeId,
    /// In the plan.
    exchange: NodeId,
    parts: Vec<Part>,
    note: Option<String>,
}

/// A node of the stage, and the reads that decide its partitions and are yet to be arranged. They must stay aligned.
struct Copied {
    id: NodeId,
    open_reads: Vec<usize>,
}

impl StagedPlan {
    pub(super) fn cut(&mut self, exchange: NodeId, links: &Links) -> Stage {
        let top = self.nodes[exchange].inputs[0];
        let mut cut = Cut { plan: self, links, nodes: vec![], reads: vec![] };
        let root = cut.closed(top);
        let mut key_sources = Vec::new();
        for (join, filters) in self.outside_filters(&self.region(top).0, links) {
            if let (Operator::Join { spec, .. }, Some((_, build))) = (&self.nodes[join].operator, self.sides(join))
                && self.is_worth_filtering(join)
            {
                let keys = spec.keys.iter().map(|key| key.build.clone()).collect();
                key_sources.push(KeySource { root: cut.whole(build), keys, filters });
            }
        }
        let Cut { mut nodes, reads, .. } = cut;
        count_partitions(&mut nodes);
        let tasks = nodes[root].partitions;
        for read in &reads {
            self.note_read(read, links);
        }
        let role = match exchange {
            _ if exchange == self.root => Role::Result,
            _ if self.unbound.contains(&exchange) => Role::Subquery,
            _ => Role::Exchange,
        };
        let plan = PhysicalPlan { nodes: nodes.into(), root, subqueries: vec![] };
        let (output, read_nodes) = (self.output(exchange, tasks), reads.iter().map(|read| read.node).collect());
        Stage {
            key: StageKey(exchange),
            role,
            name: Some(plan.outline()).filter(|name| !name.is_empty()).unwrap_or_else(|| "Exchange".into()),
            plan: StagePlan { plan, reads: read_nodes, key_sources, output },
            tasks,
            reads: reads.into_iter().map(|read| Read { source: StageKey(read.exchange), parts: read.parts }).collect(),
            enough_rows: self.enough_rows(exchange, links),
        }
    }

    fn output(&self, exchange: NodeId, tasks: usize) -> Output {
        let PhysicalNode { partitions, ref inputs, .. } = self.nodes[exchange];
        match self.exchange(exchange).cloned() {
            Some(Exchange::Hash { keys, buckets }) => Output::Hash { keys, buckets, partitions },
            Some(Exchange::RoundRobin) => Output::RoundRobin { partitions },
            Some(Exchange::Range(keys)) => {
                let sampled = self.region(inputs[0]).1[0];
                Output::Range { keys, bounds: range_bounds(&self.written[&sampled].samples, partitions), partitions }
            }
            Some(Exchange::Sampled { keys, ranges }) => {
                let size = (SAMPLES_PER_RANGE * ranges * FULL_SAMPLES / tasks.max(FULL_SAMPLES)).max(SAMPLES_PER_RANGE);
                Output::Sampled { keys, size }
            }
            _ => Output::Whole,
        }
    }

    fn enough_rows(&self, exchange: NodeId, links: &Links) -> Option<usize> {
        match (self.exchange(exchange)?, &self.nodes[*links.readers.get(&exchange)?].operator) {
            (Exchange::Single, Operator::Limit { skip, fetch }) => Some(skip.saturating_add((*fetch)?)),
            _ => None,
        }
    }

    /// Records for `explain` how an exchange was read.
    fn note_read(&mut self, read: &CutRead, links: &Links) {
        let (Some(note), Some(&reader)) = (&read.note, links.readers.get(&read.exchange)) else { return };
        // A stage that only borrows a join's keys must leave that join as it is.
        let upwards = std::iter::successors(Some(reader), |id| links.readers.get(id).copied());
        if upwards.into_iter().find(|&id| self.exchange(id).is_some()).is_some_and(|id| self.started.contains(&id)) {
            let noted = self.above(read.exchange, Operator::Read { note: Some(note.clone()) }, read.parts.len());
            self.nodes[reader].inputs.iter_mut().filter(|id| **id == read.exchange).for_each(|id| *id = noted);
        }
    }
}

impl Cut<'_> {
    fn copy(&mut self, id: NodeId) -> Copied {
        let node = &self.plan.nodes[id];
        let (inputs, open_reads) = grow(|| match &node.operator {
            Operator::Exchange(_) => (vec![], vec![]),
            Operator::Join { spec, broadcast: true, .. } => {
                let (probe, build) = arrange(spec.build, node.inputs[0], node.inputs[1]);
                let may_split = self.plan.exchange(probe).is_some()
                    && !self.plan.nodes[probe].pinned
                    && self.plan.is_free(id, self.links);
                let (mut probe, build) = (self.copy(probe), self.whole(build));
                if may_split {
                    self.arrange(probe.open_reads.drain(..).map(|read| (read, true)).collect());
                }
                (<[_; 2]>::from(arrange(spec.build, probe.id, build)).into(), probe.open_reads)
            }
            Operator::Join { spec, .. } => {
                let [left, right] = [0, 1].map(|side| self.copy(node.inputs[side]));
                let mut open_reads = [left.open_reads, right.open_reads].concat();
                let are_read = node.inputs.iter().all(|&input| self.plan.exchange(input).is_some());
                if are_read && open_reads.len() == 2 && self.plan.is_free(id, self.links) {
                    // Each piece of one side meets all of the other, whose unmatched rows must then not matter.
                    let splits_left = !matches!(spec.kind, JoinKind::Right | JoinKind::Full);
                    let splits_right = matches!(spec.kind, JoinKind::Inner | JoinKind::Right);
                    self.arrange(open_reads.drain(..).zip([splits_left, splits_right]).collect());
                }
                (vec![left.id, right.id], open_reads)
            }
            Operator::Union | Operator::Coalesce => (node.inputs.iter().map(|&id| self.closed(id)).collect(), vec![]),
            _ => match node.inputs.first().map(|&input| self.copy(input)) {
                Some(input) => (vec![input.id], input.open_reads),
                None => (vec![], vec![]),
            },
        });
        let Some(exchange) = self.plan.exchange(id) else {
            self.nodes.push(PhysicalNode { inputs, origin: Some(id), ..node.clone() });
            return Copied { id: self.nodes.len() - 1, open_reads };
        };
        match exchange {
            Exchange::Single | Exchange::Broadcast => Copied { id: self.whole(id), open_reads },
            Exchange::Reused | Exchange::Cached { .. } | Exchange::Sampled { .. } => {
                let of_map = |map| Part { maps: map..map + 1, partitions: 0..1 };
                Copied { id: self.read(id, (0..self.plan.written[&id].maps.len()).map(of_map).collect()), open_reads }
            }
            Exchange::Hash { .. } | Exchange::RoundRobin | Exchange::Range(_) => {
                Copied { id: self.read(id, vec![]), open_reads: vec![self.reads.len() - 1] }
            }
        }
    }

    /// Copies a node whose partitions need not line up with any other's.
    fn closed(&mut self, id: NodeId) -> NodeId {
        let Copied { id, open_reads } = self.copy(id);
        let splits = matches!(open_reads[..], [read] if self.plan.nodes[self.reads[read].exchange].rebalances);
        self.arrange(open_reads.into_iter().map(|read| (read, splits)).collect());
        id
    }

    /// Copies a node whose rows one task takes all of.
    fn whole(&mut self, id: NodeId) -> NodeId {
        match self.plan.written.get(&id) {
            Some(written) => {
                self.read(id, vec![Part { maps: 0..written.maps.len(), partitions: 0..self.plan.nodes[id].partitions }])
            }
            None => self.closed(id),
        }
    }

    fn read(&mut self, exchange: NodeId, parts: Vec<Part>) -> NodeId {
        let (node, output) = (self.nodes.len(), self.plan.nodes[exchange].output.clone());
        let operator = match self.plan.exchange(exchange) {
            Some(Exchange::Cached { selection, .. }) => {
                Operator::Exchange(Exchange::Cached { rows: None, selection: selection.clone() })
            }
            _ => Operator::Read { note: None },
        };
        self.nodes
            .push(PhysicalNode { origin: Some(exchange), ..PhysicalNode::new(operator, vec![], output, parts.len()) });
        self.reads.push(CutRead { node, exchange, parts, note: None });
        node
    }

    fn arrange(&mut self, reads: Vec<(usize, bool)>) {
        if reads.is_empty() {
            return;
        }
        let exchanges = reads.iter().map(|&(read, splits)| (self.reads[read].exchange, splits)).collect_vec();
        let arranged = self.plan.arrange_reads(&exchanges);
        for (((read, _), parts), is_split) in reads.into_iter().zip(arranged.parts).zip(arranged.is_split) {
            let changes = [arranged.is_merged.then_some("coalesced"), is_split.then_some("skewed")];
            let changes = changes.into_iter().flatten().join(" and ");
            let read = &mut self.reads[read];
            read.note = (!changes.is_empty()).then(|| format!("{changes}, {} partitions", parts.len()));
            self.nodes[read.node].partitions = parts.len();
            read.parts = parts;
        }
    }
}

/// Carries the real numbers of partitions up from the reads. Nodes come after their inputs.
fn count_partitions(nodes: &mut [PhysicalNode]) {
    for id in 0..nodes.len() {
        let inputs = nodes[id].inputs.iter().map(|&input| nodes[input].partitions).collect_vec();
        nodes[id].partitions = match (&nodes[id].operator, inputs.as_slice()) {
            (_, []) => continue,
            (Operator::Union, inputs) => inputs.iter().sum(),
            (Operator::Coalesce, &[input]) => input.min(nodes[id].partitions),
            (Operator::Join { spec, .. }, &[left, right]) => arrange(spec.build, left, right).0,
            (_, &[input, ..]) => input,
        };
    }
}
