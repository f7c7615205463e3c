//! Rules that choose how tables are joined.

mod graph;
mod reduce;
mod search;

use favilla_common::stack::grow;
use favilla_plan::{Expr, Filter, Join, JoinKind, Kind, Node, Plan};
use itertools::Itertools;
pub use reduce::reduce_aggregate_input;

use self::graph::Graph;
use crate::Estimator;
use crate::construct::{filter, output_padded};
use crate::properties::equal_columns;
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

/// A key of a left join's right side is NULL exactly in the rows that had no match.
pub fn left_join_to_anti(plan: &Plan) -> Option<Plan> {
    let Node::Filter(Filter { input, condition }) = plan.node() else { return None };
    let Node::Join(join @ Join { kind: JoinKind::Left, .. }) = input.node() else { return None };
    let keys = || join.condition.conjuncts().iter().filter_map(equal_columns).flat_map(<[_; 2]>::from);
    let means_unmatched = |term: &&Expr| match (term.kind(), term.args()) {
        (Kind::IsNull, [value]) => join
            .right
            .output()
            .iter()
            .any(|column| value.as_column() == Some(column) && (!column.nullable || keys().contains(column))),
        _ => false,
    };
    let test = condition.conjuncts().iter().find(means_unmatched).filter(|_| condition.is_deterministic())?;
    let unmatched = output_padded(Join { kind: JoinKind::Anti, ..join.clone() }.into(), plan.output());
    Some(filter(unmatched, condition.conjuncts().iter().filter(|term| *term != test).cloned()))
}
