//! Turns chains of unions into one.

use favilla_plan::{Aggregate, Named, Node, Plan, Union};

use crate::construct::with_input;

/// `UNION ALL` is associative, and matches columns by position.
pub fn flatten_unions(plan: &Plan) -> Option<Plan> {
    flatten(plan, |input| as_union(input).map(|union| &union.inputs[..]))
}

/// Removing duplicates from an input of a union is wasted if they are removed from the whole.
pub fn drop_inner_distinct(plan: &Plan) -> Option<Plan> {
    let Node::Aggregate(outer) = plan.node() else { return None };
    if !outer.aggregates.is_empty() || !outer.groups.iter().all(|group| group.expr.is_deterministic()) {
        return None;
    }
    let flat = flatten(&outer.input, |input| {
        let below_distinct = match below_renames(input).node() {
            Node::Aggregate(Aggregate { input, groups, aggregates })
                if aggregates.is_empty() && renames(groups, input) =>
            {
                input
            }
            _ => input,
        };
        as_union(below_distinct).map(|union| &union.inputs[..])
    })?;
    Some(with_input(plan, flat))
}

/// The union with each input replaced by its `parts`, at any depth, if any has some.
fn flatten<'a>(plan: &'a Plan, parts: impl Fn(&'a Plan) -> Option<&'a [Plan]>) -> Option<Plan> {
    let Node::Union(union) = plan.node() else { return None };
    let mut pending: Vec<_> = union.inputs.iter().rev().collect();
    let mut inputs = Vec::new();
    while let Some(input) = pending.pop() {
        match parts(input) {
            Some(parts) => pending.extend(parts.iter().rev()),
            None => inputs.push(input.clone()),
        }
    }
    (inputs != union.inputs).then(|| Union { inputs, columns: union.columns.clone() }.into())
}

fn as_union(plan: &Plan) -> Option<&Union> {
    if let Node::Union(union) = below_renames(plan).node() { Some(union) } else { None }
}

fn below_renames(mut plan: &Plan) -> &Plan {
    while let Node::Project(project) = plan.node()
        && renames(&project.items, &project.input)
    {
        plan = &project.input;
    }
    plan
}

/// Whether the items are the input's columns, in order.
fn renames(items: &[Named], input: &Plan) -> bool {
    items.iter().map(|item| item.expr.as_column()).eq(input.output().iter().map(Some))
}
