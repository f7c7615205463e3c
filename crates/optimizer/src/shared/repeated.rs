//! Computes as one the aggregates that group the same rows in the same way.
//!
//! A DataFrame that is used twice makes such a pair, and so do subqueries that each ask for one figure of a table.

use favilla_common::stack::grow;
use favilla_plan::{Aggregate, Expr, Named, Node, Plan, Shared};
use hashbrown::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;

use super::shape::Shapes;
use crate::Estimator;
use crate::construct::{by_position, substitute};
use crate::properties::can_fail;
use crate::schedule::Context;
use crate::traverse::{map_nested, nodes, parts};

/// Fewer rows are aggregated again sooner than a result is stored.
const MIN_ROWS: f64 = 10_000.0;

pub fn share_repeated_aggregates(plan: &Plan, _: &Context) -> Plan {
    let parts = parts(plan);
    let aggregates = parts.iter().flat_map(nodes).filter(|plan| as_aggregate(plan).is_some()).unique().collect_vec();
    if aggregates.len() < 2 {
        return plan.clone();
    }
    let (mut shapes, mut estimator) = (Shapes::default(), Estimator::default());
    let mut families = IndexMap::<_, Vec<_>>::new();
    for (plan, aggregate) in aggregates.into_iter().filter_map(|plan| Some((plan, as_aggregate(plan)?))) {
        let mut expressions = shapes.expressions(plan);
        expressions.truncate(aggregate.groups.len());
        families.entry((shapes.of(&aggregate.input), expressions)).or_default().push((plan, aggregate));
    }
    let mut is_large = |plan: &Plan| {
        nodes(plan)
            .filter(|plan| plan.node().inputs().is_empty())
            .any(|table| estimator.estimate(table).rows >= MIN_ROWS)
    };
    let families = families.into_values().filter(|family| family.len() > 1 && is_large(family[0].0));
    let readers: HashMap<_, _> = families.flat_map(|family| merge(&family)).collect();
    if readers.is_empty() { plan.clone() } else { replace(plan, &readers, &mut HashMap::new()) }
}

/// A function that can fail must not see the groups that only another reader keeps.
fn as_aggregate(plan: &Plan) -> Option<&Aggregate> {
    let Node::Aggregate(aggregate) = plan.node() else { return None };
    let is_safe = aggregate.groups.is_empty() || !aggregate.aggregates.iter().any(|item| can_fail(&item.expr));
    (is_safe && plan.is_deterministic()).then_some(aggregate)
}

/// For each member, a reader of one aggregate that has the functions of all.
fn merge(family: &[(&Plan, &Aggregate)]) -> Vec<(Plan, Plan)> {
    let (_, first) = family[0];
    let mut functions = IndexMap::<Expr, Named>::new();
    let readers = family.iter().map(|(plan, member)| {
        let same = by_position(member.input.output(), first.input.output());
        let positions = member.aggregates.iter().map(|item| {
            let entry = functions.entry(substitute(&item.expr, &same));
            let position = first.groups.len() + entry.index();
            entry.or_insert_with_key(|expr| Named::new(item.column.name.clone(), expr.clone()));
            position
        });
        (*plan, (0..first.groups.len()).chain(positions).zip(plan.output().iter().cloned()).collect_vec())
    });
    let readers = readers.collect_vec();
    let merged = Plan::from(Aggregate { aggregates: functions.into_values().collect(), ..first.clone() });
    readers.into_iter().map(|(plan, columns)| (plan.clone(), Shared { plan: merged.clone(), columns }.into())).collect()
}

fn replace(plan: &Plan, readers: &HashMap<Plan, Plan>, done: &mut HashMap<Plan, Plan>) -> Plan {
    if let Some(done) = done.get(plan) {
        return done.clone();
    }
    let new = readers.get(plan).unwrap_or(plan).map_inputs(|input| replace(input, readers, done));
    let new = grow(|| map_nested(&new, &mut |inner| replace(inner, readers, done)));
    done.insert(plan.clone(), new.clone());
    new
}
