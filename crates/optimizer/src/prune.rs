//! Drops every column at the first place where nothing above reads it.

use favilla_common::stack::grow;
use favilla_plan::{Column, Join, JoinKind, Node, Plan, Union};
use itertools::Itertools;

use crate::construct::select;
use crate::properties::{ColumnSet, add_columns};
use crate::schedule::Context;
use crate::traverse::rewrite_parts;

/// A shared plan keeps the columns that any of its uses reads.
pub fn prune_columns(plan: &Plan, _: &Context) -> Plan {
    rewrite_parts(plan, |part, uses| {
        let wanted = uses.iter().flat_map(|used| &used.columns).map(|(position, _)| part.output()[*position].id);
        exactly(part, &wanted.collect())
    })
}

/// The plan with those of its columns that are wanted, in their order, and no others.
fn exactly(plan: &Plan, wanted: &ColumnSet) -> Plan {
    let pruned = at_least(plan, wanted);
    if pruned.output().iter().all(|column| wanted.contains(&column.id)) {
        return pruned;
    }
    let columns = pruned.output().iter().filter(|column| wanted.contains(&column.id)).cloned().collect_vec();
    select(pruned, &columns)
}

fn at_least(plan: &Plan, wanted: &ColumnSet) -> Plan {
    let is_wanted = |column: &Column| wanted.contains(&column.id);
    let trimmed = if plan.output().iter().all(is_wanted) { plan.clone() } else { trim(plan, is_wanted) };
    let defines_its_output = match trimmed.node() {
        Node::Union(union) => return prune_union(union, is_wanted),
        Node::Window(window) if window.functions.is_empty() => return grow(|| at_least(&window.input, wanted)),
        Node::Python(python) if python.calls.is_empty() => return grow(|| at_least(&python.input, wanted)),
        Node::Python(python) => !python.keeps_rows(),
        Node::Join(Join { left, kind: JoinKind::Mark(mark), .. }) if !is_wanted(mark) => {
            return grow(|| at_least(left, wanted));
        }
        Node::Aggregate(_) if trimmed.output().is_empty() => return Plan::one_row(),
        Node::Project(_) | Node::Aggregate(_) | Node::Expand(_) => true,
        _ => false,
    };
    let mut read = if defines_its_output { ColumnSet::new() } else { wanted.clone() };
    trimmed.node().expressions().into_iter().for_each(|expr| add_columns(&mut read, expr));
    let prune = if matches!(trimmed.node(), Node::Project(_)) { at_least } else { exactly };
    trimmed.map_inputs(|input| prune(input, &read))
}

/// The node without the columns that it defines, but need not.
fn trim(plan: &Plan, is_wanted: impl Fn(&Column) -> bool) -> Plan {
    let mut node = plan.node().clone();
    match &mut node {
        Node::Scan(scan) => scan.columns.retain(|(_, column)| is_wanted(column)),
        Node::Shared(shared) => shared.columns.retain(|(_, column)| is_wanted(column)),
        Node::Project(project) => project.items.retain(|item| is_wanted(&item.column)),
        Node::Aggregate(aggregate) => aggregate.aggregates.retain(|item| is_wanted(&item.column)),
        Node::Window(window) => window.functions.retain(|call| is_wanted(&call.column)),
        Node::Generate(generate) => drop(generate.position.take_if(|position| !is_wanted(position))),
        Node::Python(python) if python.keeps_rows() => {
            python.calls = at_wanted(&python.calls, &python.columns, &is_wanted);
            python.columns.retain(is_wanted);
        }
        Node::Expand(expand) => {
            for projection in &mut expand.projections {
                *projection = at_wanted(projection, &expand.columns, &is_wanted);
            }
            expand.columns.retain(is_wanted);
        }
        _ => return plan.clone(),
    }
    Plan::new(node)
}

fn prune_union(union: &Union, is_wanted: impl Fn(&Column) -> bool) -> Plan {
    let prune = |input: &Plan| {
        let wanted = at_wanted(input.output(), &union.columns, &is_wanted).iter().map(|column| column.id).collect();
        grow(|| exactly(input, &wanted))
    };
    let columns = at_wanted(&union.columns, &union.columns, &is_wanted);
    Union { inputs: union.inputs.iter().map(prune).collect(), columns }.into()
}

/// The items at the positions of the wanted columns.
fn at_wanted<T: Clone>(items: &[T], columns: &[Column], is_wanted: impl Fn(&Column) -> bool) -> Vec<T> {
    items.iter().zip(columns).filter(|(_, column)| is_wanted(column)).map(|(item, _)| item.clone()).collect()
}
