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
use crate::construct::{Definitions, substitute};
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
        // A function that can fail must not see the groups that only another reader keeps.
        if aggregate.groups.is_empty() || !aggregate.aggregates.iter().any(|item| can_fail(&item.expr)) {
            expressions.truncate(aggregate.groups.len());
        }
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

fn as_aggregate(plan: &Plan) -> Option<&Aggregate> {
    match plan.node() {
        Node::Aggregate(aggregate) if plan.is_deterministic() => Some(aggregate),
        _ => None,
    }
}

/// For each member, a reader of one aggregate that has the functions of all.
fn merge(family: &[(&Plan, &Aggregate)]) -> Vec<(Plan, Plan)> {
    let (_, first) = family[0];
    let mut functions = IndexMap::<Expr, Named>::new();
    let readers = family.iter().map(|(plan, member)| {
        let columns = member.input.output().iter().map(|column| column.id);
        let same: Definitions = columns.zip(first.input.output().iter().map(Expr::column)).collect();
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
