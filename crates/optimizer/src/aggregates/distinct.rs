//! Replaces `DISTINCT` in aggregates with a first level that also groups by their arguments.
//!
//! Grouping runs in parallel and can spill, which a set of values kept for each group cannot.

use favilla_common::{Config, DataType, Result};
use favilla_plan::{Aggregate, AggregateCall, Column, Expand, Expr, Kind, Named, Node, Plan};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Slots;
use super::stages::Stages;
use crate::construct::{alias, equal, extend, first_value, int, only_if, or_value_of_no_rows, pass_through};
use crate::properties::is_true;
use crate::traverse::{map_nodes, rewrite_parts};

pub fn remove_distinct(plan: &Plan, _: &Config) -> Result<Plan> {
    Ok(rewrite_parts(plan, |part, _| map_nodes(part, &mut |plan| rewrite(&plan).unwrap_or(plan))))
}

fn rewrite(plan: &Plan) -> Option<Plan> {
    let Node::Aggregate(aggregate) = plan.node() else { return None };
    let mut sets = IndexMap::<Vec<&Expr>, Vec<&Named>>::new();
    let mut plain = Vec::new();
    for item in &aggregate.aggregates {
        match item.expr.kind() {
            Kind::Aggregate(call) if call.distinct => {
                // The filter is last, and must not be mistaken for an argument of another aggregate.
                let filter = item.expr.args().last().filter(|_| call.has_filter);
                let operands = item.expr.args().iter().filter(|arg| arg.as_literal().is_none());
                sets.entry(operands.chain(filter).collect()).or_default().push(item);
            }
            _ => plain.push(item.clone()),
        }
    }
    let sets = sets.into_values().collect_vec();
    match (sets.as_slice(), Stages::of(&plain)) {
        ([], _) => None,
        ([only], Some(stages)) => Some(group_by_arguments(plan, aggregate, only, stages)),
        _ => Some(expand_and_group(plan, aggregate, &sets, &plain)),
    }
}

/// For aggregates that all have the same distinct arguments, beside others that can be computed in two levels.
fn group_by_arguments(plan: &Plan, aggregate: &Aggregate, set: &[&Named], mut stages: Stages) -> Plan {
    let mut keys = Slots::default();
    stages.finals.extend(set.iter().map(|item| over_slots(item, &mut keys, None)));
    if keys.0.is_empty() {
        // Without groups, the first level would make a row out of an empty input.
        keys.column(&int(0));
    }
    let groups = aggregate.groups.iter().cloned().chain(keys.items()).collect();
    let first = Aggregate { input: aggregate.input.clone(), groups, aggregates: stages.partials.clone() };
    stages.finish(first.into(), pass_through(aggregate.groups.iter().map(|group| &group.column)), plan.output())
}

/// Makes a numbered copy of each row for each set of distinct arguments, and one for all the plain aggregates.
///
/// The first level finishes the plain aggregates, and the second picks their results out.
fn expand_and_group(plan: &Plan, aggregate: &Aggregate, sets: &[Vec<&Named>], plain: &[Named]) -> Plan {
    let number = Column::new("gid", DataType::Int, false);
    let is_copy = |copy: usize| Some(equal(Expr::column(&number), int(copy)));
    let mut stages = Stages::default();
    let mut copies = Vec::new();
    for set in sets {
        let mut slots = Slots::default();
        stages.finals.extend(set.iter().map(|item| over_slots(item, &mut slots, is_copy(copies.len()))));
        copies.push(slots.items());
    }
    let keys = copies.iter().flatten().map(|slot| slot.column.clone()).collect_vec();
    let mut slots = Slots::default();
    for item in plain {
        let partial = Named::new("part", over_slots(item, &mut slots, is_copy(sets.len())).expr);
        let picked = Named::new("part", filtered(&first_value(&partial.column), is_copy(sets.len())));
        stages.results.push(Named { expr: or_value_of_no_rows(&picked.column, &item.expr), ..item.clone() });
        stages.partials.push(partial);
        stages.finals.push(picked);
    }
    copies.extend((!plain.is_empty()).then(|| slots.items()));

    // Computed before the copies are made, so that all copies of a row are in one group.
    let groups = aggregate.groups.iter().map(|group| Named::new(group.column.name.clone(), group.expr.clone()));
    let groups = groups.collect_vec();
    let copied_groups = groups.iter().map(|group| group.column.with_fresh_id()).collect_vec();
    let projection = |own: usize| {
        let operands = copies.iter().enumerate().flat_map(|(copy, slots)| {
            slots.iter().map(
                move |slot| if copy == own { slot.expr.clone() } else { Expr::null(slot.expr.data_type().clone()) },
            )
        });
        groups.iter().map(|group| Expr::column(&group.column)).chain([int(own)]).chain(operands).collect()
    };
    let operands = copies.iter().flatten().map(|slot| &slot.column);
    let expand = Expand {
        projections: (0..copies.len()).map(projection).collect(),
        columns: copied_groups.iter().chain([&number]).chain(operands).cloned().collect(),
        input: extend(aggregate.input.clone(), groups.clone()),
    };
    let first_groups = pass_through(copied_groups.iter().chain([&number]).chain(&keys));
    let first = Aggregate { input: expand.into(), groups: first_groups, aggregates: stages.partials.clone() };
    let groups = aggregate.groups.iter().zip(&copied_groups).map(|(group, copy)| alias(&group.column, copy));
    stages.finish(first.into(), groups.collect(), plan.output())
}

/// The aggregate without `DISTINCT`, reading its operands from slots, for the rows that meet `condition`.
///
/// An argument is computed only for the rows that the aggregate's own filter keeps.
fn over_slots(item: &Named, slots: &mut Slots, condition: Option<Expr>) -> Named {
    let parts = item.expr.aggregate_parts().expect("an aggregate node holds only aggregates");
    let args = parts.args.iter().chain(parts.order_keys).map(|arg| match parts.filter {
        Some(filter) if arg.as_literal().is_none() => slots.column(&only_if(filter.clone(), arg.clone())),
        _ => slots.unless_literal(arg),
    });
    let args = args.collect();
    let call = AggregateCall { distinct: false, has_filter: false, ..parts.call.clone() };
    let terms = condition.into_iter().chain(parts.filter.map(|filter| slots.column(filter)));
    Named { column: item.column.clone(), expr: filtered(&item.expr.rebuilt(Kind::Aggregate(call), args), terms) }
}

/// Gives a filter to an aggregate that has none.
fn filtered(aggregate: &Expr, terms: impl IntoIterator<Item = Expr>) -> Expr {
    match (aggregate.kind(), Expr::and(terms)) {
        (Kind::Aggregate(call), filter) if !is_true(&filter) => {
            let call = AggregateCall { has_filter: true, ..call.clone() };
            aggregate.rebuilt(Kind::Aggregate(call), aggregate.args().iter().cloned().chain([filter]).collect())
        }
        _ => aggregate.clone(),
    }
}
