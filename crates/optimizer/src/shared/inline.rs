//! Decides which shared plans are computed once, and which are copied to their uses.
//!
//! A copy takes its own filters and joins with its surroundings, while a shared result must be stored.

use favilla_common::stack::grow;
use favilla_plan::{Node, Plan, Shared};
use hashbrown::{HashMap, HashSet};

use crate::Estimator;
use crate::construct::{alias, copy, share};
use crate::properties::can_fail;
use crate::schedule::Context;
use crate::traverse::{map_nested, map_nodes, nodes, parts, rewrite_parts};

/// The copies of one plan may have this many nodes in all, so that plans built from doubled plans stay small.
const MAX_COPIED_NODES: usize = 256;

/// Copies a plan that is used once, or that costs little more than reading its result would.
pub fn inline_shared(plan: &Plan, _: &Context) -> Plan {
    let plan = &rewrite_parts(plan, |part, uses| if uses.len() > 1 { unshare_failing_top(part) } else { part.clone() });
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

/// Makes a cheap plan of its own out of projections at the top that can fail, since a use's filter may guard them.
fn unshare_failing_top(part: &Plan) -> Plan {
    fn share_below_top(plan: &Plan) -> Plan {
        if is_row_wise(plan) { plan.map_inputs(share_below_top) } else { share(plan) }
    }
    fn is_row_wise(plan: &Plan) -> bool {
        matches!(plan.node(), Node::Project(_) | Node::Filter(_))
    }
    let mut top =
        nodes(part).take_while(|plan| is_row_wise(plan)).filter(|plan| matches!(plan.node(), Node::Project(_)));
    if top.any(|plan| plan.node().expressions().into_iter().any(can_fail)) {
        share_below_top(part)
    } else {
        part.clone()
    }
}

/// A join is cheap only if its result is larger than its tables.
fn is_cheap(plan: &Plan, copies: usize, estimator: &mut Estimator) -> bool {
    let streams = |plan: &Plan| match plan.node() {
        Node::Scan(_) | Node::Local(_) | Node::Range(_) | Node::Cached(_) | Node::Shared(_) | Node::Union(_) => true,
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
                let copy = grow(|| self.inline(&copy(body)));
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
