//! Rules that compute an aggregate in two levels.

mod distinct;
mod eager;
mod stages;

pub use distinct::remove_distinct;
pub use eager::aggregate_before_join;
use favilla_plan::{Aggregate, Column, Expand, Expr, Named, Node, Plan};
use indexmap::IndexMap;
use itertools::Itertools;

use self::stages::Stages;
use crate::construct::substitute;
use crate::properties::{ColumnSet, add_columns};
use crate::pushdown::same_in_all_projections;

/// Aggregates by the finest grouping set first, so that a rollup or a cube repeats groups instead of rows.
pub fn aggregate_before_expand(plan: &Plan) -> Option<Plan> {
    let Node::Aggregate(aggregate) = plan.node() else { return None };
    let Node::Expand(expand) = aggregate.input.node() else { return None };
    let is_done = matches!(expand.input.node(), Node::Aggregate(_));
    if is_done || expand.projections.len() < 2 || !plan.is_deterministic() {
        return None;
    }
    let sources = same_in_all_projections(expand);
    if !aggregate.aggregates.iter().flat_map(|item| item.expr.columns()).all(|column| sources.contains_key(&column.id))
    {
        return None;
    }
    let over_input = |item: &Named| Named { expr: substitute(&item.expr, &sources), ..item.clone() };
    let mut stages = Stages::of(&aggregate.aggregates.iter().map(over_input).collect_vec())?;

    let mut grouped = ColumnSet::new();
    aggregate.groups.iter().for_each(|group| add_columns(&mut grouped, &group.expr));
    let positions = expand.columns.iter().positions(|column| grouped.contains(&column.id)).collect_vec();
    let mut keys = Slots::default();
    let carried = stages.partials.iter().map(|partial| Expr::column(&partial.column));
    let projections = expand.projections.iter().map(|projection| {
        positions.iter().map(|at| keys.unless_literal(&projection[*at])).chain(carried.clone()).collect_vec()
    });
    let projections = projections.collect_vec();
    // Without groups, the first level would make a row out of an empty input.
    let groups = Some(keys.items()).filter(|groups| !groups.is_empty())?;
    let partial = Aggregate { input: expand.input.clone(), groups, aggregates: stages.partials.clone() }.into();
    let columns = positions.iter().map(|at| expand.columns[*at].clone()).chain(stages.read_from_copies()).collect();
    Some(stages.finish(Expand { input: partial, projections, columns }.into(), aggregate.groups.clone(), plan.output()))
}

/// A column for each of some expressions. Equal ones share it.
#[derive(Default)]
struct Slots(IndexMap<Expr, Column>);

impl Slots {
    fn column(&mut self, expr: &Expr) -> Expr {
        let name = || expr.as_column().map_or_else(|| "key".into(), |column| column.name.clone());
        Expr::column(self.0.entry(expr.clone()).or_insert_with(|| Column::new(name(), expr.data_type().clone(), true)))
    }

    /// A function may demand that an argument be a literal, so those stay in place.
    fn unless_literal(&mut self, expr: &Expr) -> Expr {
        if expr.as_literal().is_some() { expr.clone() } else { self.column(expr) }
    }

    fn items(&self) -> Vec<Named> {
        self.0.iter().map(|(expr, column)| Named { column: column.clone(), expr: expr.clone() }).collect()
    }
}
