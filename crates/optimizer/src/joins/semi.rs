//! Turns joins that only test for a match into semi and anti joins, which never repeat a row.

use favilla_common::stack::grow;
use favilla_plan::{Expr, Filter, Join, JoinKind, Kind, Named, Node, Plan};
use itertools::Itertools;

use crate::construct::{by_position, copy, filter, join, output_padded, substitute};
use crate::properties::{ColumnSet, add_columns, equal_columns};
use crate::schedule::Context;
use crate::traverse::rewrite_parts;

/// Where repeated rows make no difference, an inner join with a side that nobody reads is a semi join.
pub fn join_to_semi(plan: &Plan, _: &Context) -> Plan {
    rewrite_parts(plan, |part, _| visit(part, None))
}

/// `as_set` has the columns that are read above, if only their distinct combinations matter there.
fn visit(plan: &Plan, as_set: Option<&ColumnSet>) -> Plan {
    let expressions = plan.node().expressions();
    if !expressions.iter().all(|expr| expr.is_deterministic()) {
        return plan.map_inputs(|input| visit(input, None));
    }
    let reading = |mut columns: ColumnSet| {
        expressions.iter().for_each(|expr| add_columns(&mut columns, expr));
        columns
    };
    let below = match plan.node() {
        Node::Aggregate(aggregate) if aggregate.aggregates.iter().all(ignores_repeats) => {
            Some(reading(ColumnSet::new()))
        }
        Node::Project(_) => as_set.map(|_| reading(ColumnSet::new())),
        Node::Filter(_) => as_set.cloned().map(reading),
        Node::Join(node) => {
            let read = reading(as_set.cloned().unwrap_or_default());
            if let Some(semi) = as_set.and_then(|above| as_semi(node, above)) {
                return grow(|| visit(&semi, as_set));
            }
            let only_tests = matches!(node.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_));
            let is_set = |side: &Plan| as_set.is_some() || (only_tests && *side == node.right);
            return plan.map_inputs(|side| visit(side, is_set(side).then_some(&read)));
        }
        _ => None,
    };
    plan.map_inputs(|input| visit(input, below.as_ref()))
}

fn ignores_repeats(aggregate: &Named) -> bool {
    matches!(aggregate.expr.kind(), Kind::Aggregate(call) if call.distinct || matches!(&*call.name, "min" | "max"))
}

fn as_semi(node: &Join, read_above: &ColumnSet) -> Option<Plan> {
    let is_unread = |side: &Plan| !side.output().iter().any(|column| read_above.contains(&column.id));
    let orders = [(&node.left, &node.right), (&node.right, &node.left)];
    let (kept, tested) = orders.into_iter().find(|(_, tested)| is_unread(tested))?;
    (node.kind == JoinKind::Inner && node.hint.is_none())
        .then(|| join(kept.clone(), tested.clone(), JoinKind::Semi, [node.condition.clone()]))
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
    // The NULLs take over the ids of the right side's columns.
    let right = copy(&join.right);
    let condition_of_copy = substitute(&join.condition, &by_position(join.right.output(), right.output()));
    let anti = Join { right, kind: JoinKind::Anti, condition: condition_of_copy, ..join.clone() };
    let unmatched = output_padded(anti.into(), plan.output());
    Some(filter(unmatched, condition.conjuncts().iter().filter(|term| *term != test).cloned()))
}
