//! The columns that a subquery takes from the queries around it.

use std::collections::{HashMap, HashSet};

use favilla_plan::{Column, ColumnId, Expr, Kind, Plan};
use itertools::Itertools;

/// The outer references of `plan` that no part of it satisfies, with repeats.
pub fn free_columns(plan: &Plan) -> Vec<Column> {
    let expressions = plan.descendants().flat_map(|plan| plan.node().expressions()).flat_map(Expr::descendants);
    let mut outer = expressions.filter_map(outer_column).cloned().collect_vec();
    if !outer.is_empty() {
        let defined: HashSet<_> = plan.descendants().flat_map(Plan::output).collect();
        outer.retain(|column| !defined.contains(column));
    }
    outer
}

pub fn outer_column(expr: &Expr) -> Option<&Column> {
    if let Kind::Outer(column) = expr.kind() { Some(column) } else { None }
}

/// The free columns of the subqueries in `expr`.
pub fn subquery_columns(expr: &Expr) -> Vec<Column> {
    if !expr.has_subquery() {
        return vec![];
    }
    let free = |expr: &Expr| if let Kind::Subquery(_, plan) = expr.kind() { free_columns(plan) } else { vec![] };
    expr.descendants().flat_map(free).collect()
}

/// The columns that `expr` reads, itself or through its subqueries.
pub fn referenced(expr: &Expr) -> Vec<Column> {
    expr.columns().cloned().chain(subquery_columns(expr)).collect()
}

/// Replaces columns in `expr`, also where its subqueries refer to them.
pub fn substitute(expr: &Expr, columns: &HashMap<ColumnId, Column>) -> Expr {
    expr.transform(&mut |expr| match expr.kind() {
        Kind::Column(column) => columns.get(&column.id).map(Expr::column),
        _ => substitute_outer(expr, columns),
    })
}

/// Replaces columns in one node, if it is an outer reference or a subquery.
pub fn substitute_outer(expr: &Expr, columns: &HashMap<ColumnId, Column>) -> Option<Expr> {
    fn in_plan(plan: &Plan, columns: &HashMap<ColumnId, Column>) -> Plan {
        plan.map_inputs(|input| in_plan(input, columns))
            .map_expressions(|expr| expr.transform(&mut |expr| substitute_outer(expr, columns)))
    }
    match expr.kind() {
        Kind::Outer(column) => columns.get(&column.id).map(Expr::outer),
        Kind::Subquery(kind, plan) => {
            Some(expr.rebuilt(Kind::Subquery(*kind, in_plan(plan, columns)), expr.args().to_vec()))
        }
        _ => None,
    }
}
