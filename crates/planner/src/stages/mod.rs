//! Cuts a plan into stages at its exchanges, one stage at a time, and revises the rest from the sizes that each wrote.
//!
//! Nothing here runs a stage. The caller takes [`StagedPlan::ready`] stages, has their tasks run, and reports back with
//! [`StagedPlan::finish`], until it gets the stage of the result.

mod cut;
mod joins;
mod parts;
pub mod rehearsal;
mod task;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use favilla_common::stack::grow;
use favilla_common::{Config, Value};
use favilla_operators::routing::KeySample;
use favilla_plan::CachedRows;
use favilla_shuffle::{MapOutput, Size};

pub use self::task::{RunningStage, StagePlan};
use crate::ClusterSize;
use crate::physical::{Exchange, NodeId, Operator, PhysicalNode, PhysicalPlan, Sizing, Subquery};
use crate::planning::{SINGLE_SORT_ROWS, arrange};

/// Names a stage by the exchange that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StageKey(NodeId);

pub struct Stage {
    pub key: StageKey,
    pub role: Role,
    pub name: String,
    pub plan: StagePlan,
    pub tasks: usize,
    pub reads: Vec<Read>,
    /// The first tasks are enough, once they have this many rows together.
    pub enough_rows: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Later stages read it.
    Exchange,
    /// Its rows are the value to [`StagedPlan::bind`].
    Subquery,
    Result,
}

/// An input of a stage: the output of an earlier one, in partitions of the reader's choice.
pub struct Read {
    pub source: StageKey,
    pub parts: Vec<Part>,
}

/// Some partitions of the output of some map tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub maps: Range<usize>,
    pub partitions: Range<usize>,
}

/// What the tasks of a stage reported.
pub struct Written {
    pub maps: Vec<MapOutput>,
    pub samples: Vec<KeySample>,
}

impl Written {
    fn total(&self) -> Size {
        self.maps.iter().flat_map(MapOutput::sizes).map(|(_, size)| size).sum()
    }
}

/// The cached rows that a plan reads, each as a stage that has run already.
pub fn cached_stages(plan: &PhysicalPlan) -> impl Iterator<Item = (StageKey, &CachedRows)> {
    plan.cached().map(|(id, rows)| (StageKey(id), rows))
}

pub struct StagedPlan {
    nodes: Vec<PhysicalNode>,
    /// This and the root of each subquery are exchanges that the driver reads.
    root: NodeId,
    subqueries: Vec<Subquery>,
    /// The subqueries that have yet to give their value.
    unbound: HashSet<NodeId>,
    started: HashSet<NodeId>,
    written: HashMap<NodeId, Written>,
    config: Config,
    cluster: ClusterSize,
}

impl StagedPlan {
    pub fn new(plan: &PhysicalPlan, config: &Config, cluster: ClusterSize) -> Self {
        let mut staged = Self {
            nodes: plan.nodes.to_vec(),
            root: plan.root,
            subqueries: vec![],
            unbound: HashSet::new(),
            started: HashSet::new(),
            written: HashMap::new(),
            config: config.clone(),
            cluster,
        };
        staged.root = staged.above(plan.root, Operator::Exchange(Exchange::Single), 1);
        for subquery in &plan.subqueries {
            // A second row is already an error.
            let limited = staged.above(subquery.root, Operator::Limit { skip: 0, fetch: Some(2) }, 1);
            let root = staged.above(limited, Operator::Exchange(Exchange::Single), 1);
            staged.subqueries.push(Subquery { root, ..subquery.clone() });
            staged.unbound.insert(root);
        }
        staged
    }

    /// The stages that can start now and were not given before.
    pub fn ready(&mut self) -> Vec<Stage> {
        let unbound = || self.subqueries.iter().filter(|subquery| self.unbound.contains(&subquery.root));
        let mut pending: Vec<_> = match unbound().map(|subquery| subquery.wave).min() {
            Some(wave) => unbound().filter(|subquery| subquery.wave == wave).map(|subquery| subquery.root).collect(),
            None => vec![self.root],
        };
        let (links, mut seen, mut ready) = (self.links(), HashSet::new(), Vec::new());
        while let Some(exchange) = pending.pop() {
            if self.started.contains(&exchange) || !seen.insert(exchange) {
                continue;
            }
            let (inside, sources) = self.region(self.nodes[exchange].inputs[0]);
            let builds = self.awaited_builds(exchange, &inside, &links);
            let mut awaited = builds.into_iter().flat_map(|build| self.region(build).1).chain(sources.clone());
            if awaited.all(|source| self.written.contains_key(&source)) {
                ready.push(exchange);
            }
            pending.extend(sources);
        }
        self.started.extend(&ready);
        ready.into_iter().map(|exchange| self.cut(exchange, &links)).collect()
    }

    /// Takes the output of a stage with the role [`Role::Exchange`], or of one of [`cached_stages`].
    pub fn finish(&mut self, StageKey(exchange): StageKey, written: Written) {
        self.started.insert(exchange);
        self.written.insert(exchange, written);
        let links = self.links();
        let Some(&reader) = links.readers.get(&exchange) else { return };
        match self.nodes[reader].operator {
            Operator::Join { .. } => self.revise_join(reader, &links),
            Operator::Exchange(Exchange::Range(_)) => self.size_ranges(reader, exchange),
            _ => {}
        }
    }

    pub fn bind(&mut self, StageKey(root): StageKey, value: Value) {
        self.unbound.remove(&root);
        let subquery = self.subqueries.iter().filter(|subquery| subquery.root == root);
        let values = subquery.map(|subquery| (subquery.column.id, value.clone())).collect();
        self.nodes.iter_mut().for_each(|node| node.operator.bind(&values));
    }

    /// The plan with the revisions so far, to be shown.
    pub fn current(&self) -> PhysicalPlan {
        let below = |id: NodeId| self.nodes[id].inputs[0];
        let subquery = |subquery: &Subquery| Subquery { root: below(below(subquery.root)), ..subquery.clone() };
        let subqueries = self.subqueries.iter().map(subquery).collect();
        PhysicalPlan { nodes: self.nodes.as_slice().into(), root: below(self.root), subqueries }
    }

    /// Makes as many ranges as the rows need. A few rows need none: one task reads them all.
    fn size_ranges(&mut self, ranges: NodeId, sampled: NodeId) {
        let PhysicalNode { sizing, partitions, .. } = self.nodes[ranges];
        let total = self.written[&sampled].total();
        let wanted = match sizing {
            Sizing::Fixed => return,
            Sizing::Free if total.rows as f64 <= SINGLE_SORT_ROWS && total.bytes <= self.advisory_bytes() => 1,
            _ => (self.task_size(total, sizing).load(total).ceil() as usize).clamp(1, partitions),
        };
        self.nodes[ranges].partitions = wanted;
        if wanted == 1 {
            self.nodes[ranges].operator = Operator::Coalesce;
        }
    }

    /// Adds a node with the same columns as its input.
    fn above(&mut self, input: NodeId, operator: Operator, partitions: usize) -> NodeId {
        self.nodes.push(PhysicalNode::new(operator, vec![input], self.nodes[input].output.clone(), partitions));
        self.nodes.len() - 1
    }

    fn exchange(&self, id: NodeId) -> Option<&Exchange> {
        if let Operator::Exchange(exchange) = &self.nodes[id].operator { Some(exchange) } else { None }
    }

    /// The probe and the build input of a join.
    fn sides(&self, join: NodeId) -> Option<(NodeId, NodeId)> {
        let PhysicalNode { operator: Operator::Join { spec, .. }, inputs, .. } = &self.nodes[join] else { return None };
        Some(arrange(spec.build, inputs[0], inputs[1]))
    }

    /// The operators from `top` down to the nearest exchanges, and those exchanges.
    fn region(&self, top: NodeId) -> (Vec<NodeId>, Vec<NodeId>) {
        let (mut inside, mut sources, mut pending) = (Vec::new(), Vec::new(), vec![top]);
        while let Some(id) = pending.pop() {
            if self.exchange(id).is_some() {
                sources.push(id);
            } else {
                inside.push(id);
                pending.extend(&self.nodes[id].inputs);
            }
        }
        (inside, sources)
    }

    /// Covers the nodes whose stages have yet to start, and the exchanges that they read.
    fn links(&self) -> Links {
        fn visit(plan: &StagedPlan, id: NodeId, links: &mut Links) {
            if let Operator::Join { runtime_filters, .. } = &plan.nodes[id].operator {
                links.filter_joins.extend(runtime_filters.iter().map(|filter| (filter.id, id)));
            }
            for &input in plan.nodes[id].inputs.iter().filter(|_| !plan.started.contains(&id)) {
                if links.readers.insert(input, id).is_none() {
                    grow(|| visit(plan, input, links));
                }
            }
        }
        let mut links = Links::default();
        self.unbound.iter().chain([&self.root]).for_each(|&root| visit(self, root, &mut links));
        links
    }
}

#[derive(Default)]
struct Links {
    /// The node that reads each node. A reused exchange has others too.
    readers: HashMap<NodeId, NodeId>,
    /// The join that each runtime filter comes from.
    filter_joins: HashMap<usize, NodeId>,
}
