//! Lets neighbouring calls of Python functions share one trip to a worker.

use favilla_plan::{Expr, Kind, Node, Plan, PythonCall};

use crate::construct::{Definitions, definitions, pass_through, substitute};

/// A call holds the calls whose results it reads, and this keeps a long chain from becoming one huge expression.
const MAX_CALL_SIZE: usize = 500;

/// Merges two Python nodes, also with a projection between them. The worker evaluates equal calls once.
pub fn merge_python_trips(plan: &Plan) -> Option<Plan> {
    let Node::Python(upper) = plan.node() else { return None };
    let (between, lower) = match upper.input.node() {
        Node::Project(project) => (project.items.clone(), &project.input),
        _ => (pass_through(upper.input.output()), &upper.input),
    };
    let Node::Python(lower) = lower.node() else { return None };
    let mut all = lower.calls.iter().chain(&upper.calls);
    if !all.all(|call| call.as_python().is_some_and(PythonCall::works_by_batch)) {
        return None;
    }
    let is_plain = |expr: &Expr| matches!(expr.kind(), Kind::Column(_) | Kind::Literal(_));
    let renames = definitions(between.iter().filter(|item| is_plain(&item.expr)));
    if !upper.calls.iter().flat_map(Expr::columns).all(|column| renames.contains_key(&column.id)) {
        return None;
    }
    let results: Definitions = lower.columns.iter().map(|column| column.id).zip(lower.calls.iter().cloned()).collect();
    let mut merged = lower.clone();
    for call in &upper.calls {
        merged.calls.push(chained(&substitute(call, &renames), &results).filter(|call| call.size() <= MAX_CALL_SIZE)?);
    }
    merged.columns.extend_from_slice(&upper.columns);
    let items = between.into_iter().chain(pass_through(&upper.columns)).collect();
    Some(Plan::from(merged).project(items))
}

/// The call with earlier calls in place of their results; `None` if the engine has to compute something from one.
fn chained(call: &Expr, results: &Definitions) -> Option<Expr> {
    let argument = |arg: &Expr| match arg.as_column().and_then(|column| results.get(&column.id)) {
        Some(earlier) => Some(earlier.clone()),
        None if arg.as_python().is_some() => chained(arg, results),
        None => arg.columns().all(|column| !results.contains_key(&column.id)).then(|| arg.clone()),
    };
    Some(call.with_args(call.args().iter().map(argument).collect::<Option<_>>()?))
}
