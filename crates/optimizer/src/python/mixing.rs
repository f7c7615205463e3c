//! Refuses Python and built-in aggregates in one aggregation, as Spark does once it has dropped the unused ones.

use favilla_common::{Config, Result};
use favilla_plan::{Expr, Node, Plan, Role};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::prune::prune_columns;
use crate::schedule::Context;

favilla_common::conditions! {
    mixed_aggregates(functionList: Text) = Analysis, "INVALID_PANDAS_UDF_PLACEMENT", "0A000",
        "The Python aggregate {functionList} cannot share an aggregation with a built-in one. Aggregate twice and join.";
}

pub fn refuse_mixed_aggregates(plan: &Plan, _: &Config) -> Result<Plan> {
    if aggregate_calls(plan).next().is_none() {
        return Ok(plan.clone());
    }
    let pruned = prune_columns(plan, &Context::excluding(""));
    // A call's argument is the column in which the aggregation gathers its rows.
    let gathered: HashMap<_, _> = aggregate_calls(&pruned)
        .filter_map(|call| Some((call.args().first()?.as_column()?.id, &call.as_python()?.function.name)))
        .collect();
    for node in pruned.reachable() {
        let Node::Aggregate(aggregate) = node.node() else { continue };
        let names = aggregate.aggregates.iter().filter_map(|item| gathered.get(&item.column.id)).collect_vec();
        if !names.is_empty() && names.len() < aggregate.aggregates.len() {
            return Err(mixed_aggregates(names.iter().unique().map(|name| format!("`{name}`")).join(", ")));
        }
    }
    Ok(plan.clone())
}

fn aggregate_calls(plan: &Plan) -> impl Iterator<Item = &Expr> {
    let with_calls = plan.reachable().flat_map(|plan| plan.node().expressions()).filter(|expr| expr.has_python());
    with_calls
        .flat_map(Expr::descendants)
        .filter(|expr| expr.as_python().is_some_and(|call| call.role == Role::Aggregate))
}
