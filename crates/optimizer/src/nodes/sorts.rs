//! Removes sorts whose order nobody can see.

use favilla_common::stack::grow;
use favilla_plan::{Expr, Kind, Named, Node, Plan, Sort};

use crate::construct::with_input;
use crate::properties::has_at_most;

/// One row is in order under any key. A sort with a fetch stays, because a fetch of zero removes that row.
pub fn drop_single_row_sort(plan: &Plan) -> Option<Plan> {
    let Node::Sort(sort) = plan.node() else { return None };
    (sort.fetch.is_none() && has_at_most(&sort.input, 1)).then(|| sort.input.clone())
}

/// Drops a sort below a global sort, a join, or an aggregate whose results do not depend on the order of its rows.
pub fn drop_unobserved_sort(plan: &Plan) -> Option<Plan> {
    let ignores_order = match plan.node() {
        Node::Sort(sort) => sort.global,
        Node::Join(_) => true,
        Node::Aggregate(aggregate) => aggregate.aggregates.iter().all(is_order_blind),
        _ => false,
    };
    (ignores_order && is_repeatable(plan)).then(|| plan.map_inputs(unsorted)).filter(|new| new != plan)
}

/// A sum of floats is not, because it rounds at each step.
fn is_order_blind(aggregate: &Named) -> bool {
    matches!(aggregate.expr.kind(), Kind::Aggregate(call) if match &*call.name {
        "count" | "min" | "max" => true,
        "sum" | "avg" => !aggregate.expr.args()[0].data_type().is_floating(),
        _ => false,
    })
}

fn is_repeatable(plan: &Plan) -> bool {
    plan.node().expressions().into_iter().all(Expr::is_deterministic)
}

fn unsorted(plan: &Plan) -> Plan {
    match plan.node() {
        Node::Sort(Sort { input, fetch: None, .. }) => input.clone(),
        Node::Project(_) | Node::Filter(_) if is_repeatable(plan) => {
            with_input(plan, grow(|| unsorted(plan.node().inputs()[0])))
        }
        _ => plan.clone(),
    }
}
