//! Decides which shared plans are computed once, and which are copied to their uses.
//!
//! A copy takes its own filters and joins with its surroundings, while a shared result must be stored.

use favilla_common::stack::grow;
use favilla_plan::{Node, Plan, Shared};
use hashbrown::{HashMap, HashSet};

use crate::Estimator;
use crate::construct::alias;
use crate::schedule::Context;
use crate::traverse::{map_nested, map_nodes, nodes, parts};

/// The copies of one plan may have this many nodes in all, so that plans built from doubled plans stay small.
const MAX_COPIED_NODES: usize = 256;

/// Copies a plan that is used once, or that costs little more than reading its result would.
pub fn inline_shared(plan: &Plan, _: &Context) -> Plan {
    let mut uses = HashMap::<Plan, usize>::new();
    let mut inlined = HashSet::new();
    let mut estimator = Estimator::default();
    for part in parts(plan) {
        let copies = match uses.get(&part) {
            Some(&count) if count == 1 || is_cheap(&part, count, &mut estimator) => {
                inlined.insert(part.clone());
                count
            }
            _ => 1,
        };
        for node in nodes(&part) {
            if let Node::Shared(shared) = node.node() {
                *uses.entry(shared.plan.clone()).or_default() += copies;
            }
        }
    }
    if inlined.is_empty() { plan.clone() } else { Inliner { inlined, done: HashMap::new() }.inline(plan) }
}

/// A join is cheap only if its result is larger than its tables.
fn is_cheap(plan: &Plan, copies: usize, estimator: &mut Estimator) -> bool {
    let streams = |plan: &Plan| match plan.node() {
        Node::Scan(_) | Node::Local(_) | Node::Range(_) | Node::Shared(_) | Node::Union(_) => true,
        Node::Project(_) | Node::Filter(_) | Node::Join(_) => plan.subqueries().next().is_none(),
        _ => false,
    };
    if !(plan.is_deterministic() && nodes(plan).all(streams) && nodes(plan).count() * copies <= MAX_COPIED_NODES) {
        return false;
    }
    let tables = nodes(plan).filter(|plan| plan.node().inputs().is_empty());
    !nodes(plan).any(|plan| matches!(plan.node(), Node::Join(_)))
        || estimator.estimate(plan).rows > tables.map(|table| estimator.estimate(table).rows).sum()
}

struct Inliner {
    inlined: HashSet<Plan>,
    done: HashMap<Plan, Plan>,
}

impl Inliner {
    fn inline(&mut self, part: &Plan) -> Plan {
        map_nodes(part, &mut |plan| match plan.node() {
            Node::Shared(Shared { plan: body, columns }) if self.inlined.contains(body) => {
                let copy = grow(|| self.inline(&body.renumbered().0));
                let items = columns.iter().map(|(position, column)| alias(column, &copy.output()[*position])).collect();
                copy.project(items)
            }
            _ => map_nested(&plan, &mut |inner| self.inline_once(inner)),
        })
    }

    fn inline_once(&mut self, part: &Plan) -> Plan {
        if !self.done.contains_key(part) {
            let new = self.inline(part);
            self.done.insert(part.clone(), new);
        }
        self.done[part].clone()
    }
}
