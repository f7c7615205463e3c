//! Rules that choose how tables are joined.

mod graph;
mod reduce;
mod search;
mod semi;

use favilla_common::stack::grow;
use favilla_plan::Plan;
pub use reduce::reduce_aggregate_input;
pub use semi::{join_to_semi, left_join_to_anti};

use self::graph::Graph;
use crate::Estimator;
use crate::schedule::Context;
use crate::traverse::rewrite_parts;

/// Finds the cheapest order for each group of adjacent joins. The planner chooses which side of each one to build.
pub fn reorder_joins(plan: &Plan, _: &Context) -> Plan {
    let mut estimator = Estimator::default();
    rewrite_parts(plan, |part, _| reorder(part, &mut estimator))
}

fn reorder(plan: &Plan, estimator: &mut Estimator) -> Plan {
    let Some(mut graph) = Graph::of(plan) else {
        return plan.map_inputs(|input| reorder(input, estimator));
    };
    for relation in &mut graph.relations {
        relation.plan = grow(|| reorder(&relation.plan, estimator));
    }
    graph.restore_output(search::cheapest(&graph, estimator), plan.output())
}
