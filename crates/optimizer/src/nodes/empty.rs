//! Removes conditions that are decided, and the work on inputs that have no rows.

use favilla_plan::{Expr, Filter, Join, JoinKind, Named, Node, Plan, Union};
use itertools::Itertools;

use crate::construct::{alias, extend, output_padded};
use crate::expressions::booleans::as_condition;
use crate::properties::{is_empty, is_never_true, is_true};

/// A filter or a join treats NULL as false, and a filter that always holds does nothing.
pub fn simplify_condition(plan: &Plan) -> Option<Plan> {
    match plan.node() {
        Node::Filter(Filter { input, condition }) if is_true(condition) => Some(input.clone()),
        Node::Filter(_) | Node::Join(_) => Some(plan.map_expressions(as_condition)).filter(|new| new != plan),
        _ => None,
    }
}

/// Replaces a node that can give no rows, and drops inputs that add none.
pub fn propagate_empty(plan: &Plan) -> Option<Plan> {
    let empty = match plan.node() {
        Node::Join(join) => return without_matches(plan, join),
        Node::Union(union) => return without_empty_inputs(union),
        Node::Filter(filter) if is_never_true(&filter.condition) => true,
        Node::Limit(limit) if limit.fetch == Some(0) => true,
        Node::Aggregate(aggregate) if aggregate.groups.is_empty() => false,
        Node::Python(python) if !python.keeps_rows() => false,
        node => node.inputs().into_iter().any(is_empty),
    };
    empty.then(|| Plan::empty(plan.output().to_vec()))
}

fn without_matches(plan: &Plan, join: &Join) -> Option<Plan> {
    let Join { left, right, kind, condition, .. } = join;
    if !(is_empty(left) || is_empty(right) || is_never_true(condition)) {
        return None;
    }
    Some(match kind {
        JoinKind::Inner | JoinKind::Semi => Plan::empty(plan.output().to_vec()),
        JoinKind::Anti => left.clone(),
        JoinKind::Mark(mark) => extend(left.clone(), vec![Named { column: mark.clone(), expr: Expr::boolean(false) }]),
        JoinKind::Left => output_padded(left.clone(), plan.output()),
        JoinKind::Right => output_padded(right.clone(), plan.output()),
        JoinKind::Full if is_empty(right) => output_padded(left.clone(), plan.output()),
        JoinKind::Full if is_empty(left) => output_padded(right.clone(), plan.output()),
        JoinKind::Full => return None,
    })
}

fn without_empty_inputs(union: &Union) -> Option<Plan> {
    let inputs = union.inputs.iter().filter(|input| !is_empty(input)).collect_vec();
    match inputs.as_slice() {
        [] => Some(Plan::empty(union.columns.clone())),
        [only] => {
            let items = union.columns.iter().zip(only.output()).map(|(column, source)| alias(column, source));
            Some((*only).clone().project(items.collect()))
        }
        _ => (inputs.len() < union.inputs.len())
            .then(|| Union { inputs: inputs.into_iter().cloned().collect(), columns: union.columns.clone() }.into()),
    }
}
