//! Keeps an aggregate from computing groups that the join above it will drop.
//!
//! A decorrelated subquery aggregates for every key, though the outer query may ask for very few.

use favilla_common::stack::grow;
use favilla_plan::{Column, Expr, Join, JoinKind, Named, Node, Plan};

use crate::Estimator;
use crate::construct::{by_position, copy, equal, join, with_input};
use crate::properties::equal_columns;
use crate::schedule::Context;
use crate::traverse::{map_nodes, rewrite_parts};

/// The filter must leave at most this share of the keys.
const MAX_COVERAGE: f64 = 0.1;

/// The table is read a second time, so it must have at most this share of the rows that are aggregated.
const MAX_RELATIVE_SIZE: f64 = 0.5;

/// Semi-joins an aggregate's input with a filtered table that holds all the keys of the join's other side.
pub fn reduce_aggregate_input(plan: &Plan, _: &Context) -> Plan {
    let mut estimator = Estimator::default();
    rewrite_parts(plan, |part, _| map_nodes(part, &mut |plan| reduce(&plan, &mut estimator).unwrap_or(plan)))
}

fn reduce(plan: &Plan, estimator: &mut Estimator) -> Option<Plan> {
    let Node::Join(node @ Join { left, right, kind, condition, .. }) = plan.node() else { return None };
    if !plan.is_deterministic() {
        return None;
    }
    let mut reduced = |target: &Plan, other: &Plan| {
        let keys = condition.conjuncts().iter().filter_map(equal_columns).flat_map(|(a, b)| [(a, b), (b, a)]);
        keys.filter(|(own, theirs)| target.output().contains(own) && other.output().contains(theirs)).find_map(
            |(own, theirs)| {
                below_aggregate(target, own, &mut |input, key| semi_join(input, key, other, theirs, estimator))
            },
        )
    };
    if !matches!(kind, JoinKind::Right | JoinKind::Full)
        && let Some(right) = reduced(right, left)
    {
        return Some(Join { right, ..node.clone() }.into());
    }
    let left = matches!(kind, JoinKind::Inner | JoinKind::Semi | JoinKind::Right).then(|| reduced(left, right))??;
    Some(Join { left, ..node.clone() }.into())
}

fn source<'a>(items: &'a [Named], column: &Column) -> Option<&'a Column> {
    items.iter().find(|item| item.column == *column)?.expr.as_column()
}

/// Rewrites the input of the aggregate that has `key` as a group.
fn below_aggregate(
    plan: &Plan,
    key: &Column,
    rewrite: &mut impl FnMut(&Plan, &Column) -> Option<Plan>,
) -> Option<Plan> {
    let input = grow(|| match plan.node() {
        Node::Filter(filter) => below_aggregate(&filter.input, key, rewrite),
        Node::Project(project) => below_aggregate(&project.input, source(&project.items, key)?, rewrite),
        Node::Aggregate(aggregate) => rewrite(&aggregate.input, source(&aggregate.groups, key)?),
        _ => None,
    })?;
    Some(with_input(plan, input))
}

fn semi_join(input: &Plan, key: &Column, other: &Plan, other_key: &Column, estimator: &mut Estimator) -> Option<Plan> {
    let aggregated = estimator.estimate(input);
    let candidates = filtered_tables(other, other_key).into_iter().filter_map(|(filtered, column)| {
        let coverage = estimator.estimate(filtered).coverage(column.id);
        let table_rows = estimator.estimate(filtered.node().inputs()[0]).rows;
        let pays =
            coverage <= MAX_COVERAGE * aggregated.coverage(key.id) && table_rows <= MAX_RELATIVE_SIZE * aggregated.rows;
        pays.then_some((coverage, filtered, column))
    });
    let (_, filtered, column) = candidates.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let copy = copy(filtered);
    let copied_key = by_position(filtered.output(), copy.output()).remove(&column.id)?;
    Some(join(input.clone(), copy, JoinKind::Semi, [equal(Expr::column(key), copied_key)]))
}

/// The filtered scans in a plan that have a column with every value, but NULL, that the plan has in `key`.
fn filtered_tables<'a>(plan: &'a Plan, key: &'a Column) -> Vec<(&'a Plan, &'a Column)> {
    const MAX_VISITS: usize = 100;
    let (mut pending, mut found) = (vec![(plan, key)], Vec::new());
    for _ in 0..MAX_VISITS {
        let Some((plan, key)) = pending.pop() else { break };
        match plan.node() {
            _ if !plan.output().contains(key) => {}
            Node::Filter(filter) if matches!(filter.input.node(), Node::Scan(_) | Node::Range(_)) => {
                found.push((plan, key))
            }
            Node::Filter(filter) => pending.push((&filter.input, key)),
            Node::Project(project) => pending.extend(source(&project.items, key).map(|key| (&project.input, key))),
            Node::Join(join) => {
                let is_strict = matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
                let equalities = join.condition.conjuncts().iter().filter_map(equal_columns).filter(|_| is_strict);
                let partners = equalities.flat_map(|(a, b)| [(a, b), (b, a)]).filter(|(own, _)| *own == key);
                for key in partners.map(|(_, partner)| partner).chain([key]) {
                    pending.push((if join.left.output().contains(key) { &join.left } else { &join.right }, key));
                }
            }
            _ => {}
        }
    }
    found
}
