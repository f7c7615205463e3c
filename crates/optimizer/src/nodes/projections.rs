//! Merges and removes projections.

use favilla_plan::{ColumnId, Expr, Kind, Named, Node, Plan};
use hashbrown::HashMap;

use crate::construct::{definitions, substitute};

/// Merging stops before an expression has this many nodes, so that a long chain never becomes one deep expression.
const MAX_MERGED_SIZE: usize = 200;

pub fn drop_identity_projection(plan: &Plan) -> Option<Plan> {
    let Node::Project(project) = plan.node() else { return None };
    let is_identity = plan.output() == project.input.output() && project.items.iter().all(Named::is_pass_through);
    is_identity.then(|| project.input.clone())
}

/// Computes two projections as one, unless that would repeat work or change what a nondeterministic expression sees.
pub fn collapse_projections(plan: &Plan) -> Option<Plan> {
    let Node::Project(upper) = plan.node() else { return None };
    let Node::Project(lower) = upper.input.node() else { return None };
    let computed = lower.items.iter().filter(|item| !matches!(item.expr.kind(), Kind::Column(_) | Kind::Literal(_)));
    let mut unread: HashMap<_, _> = computed.map(|item| (item.column.id, Some(&item.expr))).collect();
    if !upper.items.iter().all(|item| can_absorb(&item.expr, &mut unread)) {
        return None;
    }
    let definitions = definitions(&lower.items);
    let merged = |item: &Named| Named { column: item.column.clone(), expr: substitute(&item.expr, &definitions) };
    Some(lower.input.clone().project(upper.items.iter().map(merged).collect()))
}

/// Takes the expressions that `reader` reads out of `unread`; false if one of them cannot move into it.
fn can_absorb(reader: &Expr, unread: &mut HashMap<ColumnId, Option<&Expr>>) -> bool {
    if let Some(column) = reader.as_column() {
        return unread.get_mut(&column.id).is_none_or(|slot| slot.take().is_some());
    }
    let loops = reader.descendants().any(|expr| matches!(expr.kind(), Kind::Lambda(_)));
    let mut size = reader.size();
    reader.columns().all(|column| {
        unread.get_mut(&column.id).is_none_or(|slot| {
            slot.take().is_some_and(|expr| {
                size += expr.size();
                !loops && expr.is_deterministic() && size <= MAX_MERGED_SIZE
            })
        })
    })
}
