//! Moves limits toward the rows' source, and into sorts.

use favilla_plan::{Join, JoinKind, Limit, Node, Plan, Sort};

use crate::construct::{limit, with_input};
use crate::properties::{below_projections, has_at_most};

/// A slice of a slice is one slice.
pub fn merge_limits(plan: &Plan) -> Option<Plan> {
    let Node::Limit(upper) = plan.node() else { return None };
    let Node::Limit(lower) = upper.input.node() else { return None };
    let left_over = lower.fetch.map(|fetch| fetch.saturating_sub(upper.skip));
    let fetch = upper.fetch.into_iter().chain(left_over).min();
    Some(Limit { input: lower.input.clone(), skip: lower.skip.saturating_add(upper.skip), fetch }.into())
}

/// Moves a limit below a projection, and copies it to the inputs of which each row gives at least one row.
pub fn push_limit(plan: &Plan) -> Option<Plan> {
    let Node::Limit(Limit { input, skip, fetch }) = plan.node() else { return None };
    let rows = skip.saturating_add((*fetch)?);
    let limited = |input: &Plan| if is_limited(input, rows) { input.clone() } else { limit(input.clone(), rows) };
    let only = |side: &Plan| input.map_inputs(|input| if input == side { limited(input) } else { input.clone() });
    let pushed = match input.node() {
        Node::Project(project) if project.items.iter().all(|item| item.expr.is_deterministic()) => {
            return Some(with_input(input, with_input(plan, project.input.clone())));
        }
        Node::Python(python) if python.works_by_row() => {
            return Some(with_input(input, with_input(plan, python.input.clone())));
        }
        Node::Union(_) => input.map_inputs(limited),
        Node::Join(Join { kind: JoinKind::Left | JoinKind::Mark(_), left, .. }) => only(left),
        Node::Join(Join { kind: JoinKind::Right, right, .. }) => only(right),
        _ => return None,
    };
    (pushed != *input).then(|| with_input(plan, pushed))
}

/// Looks through any number of projections, since that is where a limit that was added earlier has gone.
fn is_limited(plan: &Plan, rows: usize) -> bool {
    has_at_most(below_projections(plan), rows)
}

/// A sort under a limit need keep only the rows that the limit reaches.
pub fn limit_to_top_k(plan: &Plan) -> Option<Plan> {
    let Node::Limit(Limit { input, skip, fetch }) = plan.node() else { return None };
    let Node::Sort(sort @ Sort { global: true, .. }) = input.node() else { return None };
    let rows = skip.saturating_add((*fetch).filter(|fetch| *fetch > 0)?);
    if sort.fetch.is_some_and(|fetch| fetch <= rows) {
        return (*skip == 0).then(|| input.clone());
    }
    Some(with_input(plan, Sort { fetch: Some(rows), ..sort.clone() }.into()))
}
