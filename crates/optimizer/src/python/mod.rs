//! Moves the calls of Python functions out of expressions, into nodes of their own.
//!
//! From then on a result is a column like any other, so no rule can copy a call, and filters and pruning pass it by.

mod mixing;
mod trips;
mod windows;

use favilla_common::{Config, Result};
use favilla_functions::{Typed, resolve};
use favilla_plan::{Aggregate, Column, Comparison, Expr, Join, JoinKind, Named, Node, Plan, Python, Role};
use hashbrown::HashMap;
use itertools::Itertools;

pub use self::mixing::refuse_mixed_aggregates;
pub use self::trips::merge_python_trips;
use crate::construct::{all_of, filter, int, select, with_input};
use crate::properties::{equated, output_set, reads_only};
use crate::traverse::{map_nodes, rewrite_parts};

favilla_common::conditions! {
    call_across_join(joinType: Text) = Analysis, "UNSUPPORTED_FEATURE.PYTHON_UDF_IN_ON_CLAUSE", "0A000",
        "A Python function that reads both sides can be in the condition of an inner join, but not of a {joinType} one.";
}

pub fn extract_calls(plan: &Plan, config: &Config) -> Result<Plan> {
    let mut failure = None;
    let extracted = rewrite_parts(plan, |part, _| {
        map_nodes(part, &mut |node| extract(&node, config).map_err(|error| failure = Some(error)).unwrap_or(node))
    });
    failure.map_or(Ok(extracted), Err)
}

fn extract(plan: &Plan, config: &Config) -> Result<Plan> {
    if !plan.node().expressions().into_iter().any(Expr::has_python) {
        return Ok(plan.clone());
    }
    let plan = &without_empty_group(plan, config)?;
    let extracted = match plan.node() {
        Node::Join(join) => of_join(join.clone())?,
        Node::Filter(node) => of_filter(&node.input, &node.condition)?,
        Node::Window(window) if window.functions.iter().any(|call| call.function.as_python().is_some()) => {
            windows::lower(window)
        }
        _ => of_unary(plan),
    };
    Ok(if extracted.output() == plan.output() { extracted } else { select(extracted, plan.output()) })
}

/// Unlike a built-in aggregate, a Python one gives no row for no rows, even without `GROUP BY`.
fn without_empty_group(plan: &Plan, config: &Config) -> Result<Plan> {
    let input = plan.node().inputs()[0];
    let Node::Aggregate(Aggregate { groups, aggregates, .. }) = input.node() else { return Ok(plan.clone()) };
    let calls = plan.node().expressions().into_iter().flat_map(Expr::descendants);
    let aggregating = calls.filter(|expr| expr.as_python().is_some_and(|call| call.role == Role::Aggregate));
    let gathered = aggregating.flat_map(Expr::columns).collect_vec();
    let is_gathered = |item: &Named| gathered.contains(&&item.column) && item.expr.args().len() == 1;
    let Some(first) = aggregates.first().filter(|_| groups.is_empty() && aggregates.iter().all(is_gathered)) else {
        return Ok(plan.clone());
    };
    let size = resolve("size", vec![Typed::unlabelled(Expr::column(&first.column))], config)?.expr;
    Ok(with_input(plan, filter(input.clone(), [Expr::compare(Comparison::Gt, size, int(0))])))
}

/// The node over an input that has the results of its calls. It may output those too.
fn of_unary(plan: &Plan) -> Plan {
    let mut calls = Calls::over(plan.node().inputs()[0]);
    let rewritten = plan.map_expressions(|expr| match plan.node() {
        Node::Python(_) => expr.with_args(expr.args().iter().map(|arg| calls.take(arg)).collect()),
        _ => calls.take(expr),
    });
    with_input(&rewritten, calls.plan)
}

fn of_filter(input: &Plan, condition: &Expr) -> Result<Plan> {
    let mut terms = condition.conjuncts().to_vec();
    let mut input = input.clone();
    // A call in a join's key must be computed on its side, or the join would have no key.
    if let Node::Join(join @ Join { kind: JoinKind::Inner, .. }) = input.node()
        && condition.is_deterministic()
    {
        let sides = [output_set(&join.left), output_set(&join.right)];
        let side =
            |expr: &Expr| sides.iter().position(|side| expr.columns().next().is_some() && reads_only(expr, side));
        let is_key = |term: &mut Expr| {
            term.has_python() && equated(term).and_then(|(a, b)| side(a).zip(side(b))).is_some_and(|(a, b)| a != b)
        };
        let condition = all_of(terms.extract_if(.., is_key).chain([join.condition.clone()]));
        input = of_join(Join { condition, ..join.clone() })?;
    }
    // The plain terms that follow a call get below it as all filters do.
    let plain = terms.iter().take_while(|term| !term.has_python()).count();
    let mut calls = Calls::over(&filter(input, terms.drain(..plain)));
    let terms = terms.iter().map(|term| calls.take(term)).collect_vec();
    Ok(filter(calls.plan, terms))
}

fn of_join(join: Join) -> Result<Plan> {
    let mut sides = [Calls::over(&join.left), Calls::over(&join.right)];
    let columns = [output_set(&join.left), output_set(&join.right)];
    let condition = join.condition.replace(&mut |expr| {
        expr.as_python()?;
        Some(sides[columns.iter().position(|side| reads_only(expr, side))?].take(expr))
    });
    let (across, terms): (Vec<_>, Vec<_>) = condition.conjuncts().iter().cloned().partition(Expr::has_python);
    if !across.is_empty() && join.kind != JoinKind::Inner {
        return Err(call_across_join(&join.kind));
    }
    let [left, right] = sides.map(|side| side.plan);
    let mut calls = Calls::over(&Join { left, right, condition: all_of(terms), ..join }.into());
    let across = across.iter().map(|term| calls.take(term)).collect_vec();
    Ok(filter(calls.plan, across))
}

/// A plan that grows by a node for each distinct call.
struct Calls {
    plan: Plan,
    results: HashMap<Expr, Expr>,
}

impl Calls {
    fn over(input: &Plan) -> Self {
        Self { plan: input.clone(), results: HashMap::new() }
    }

    /// `expr` with columns in place of its calls.
    fn take(&mut self, expr: &Expr) -> Expr {
        if !expr.has_python() {
            return expr.clone();
        }
        expr.transform(&mut |expr| {
            let name = expr.as_python()?.function.name.clone();
            let result = self.results.entry(expr.clone()).or_insert_with(|| {
                let Named { column, expr } = Named::new(name, expr.clone());
                self.plan = appended(&self.plan, expr, &column);
                Expr::column(&column)
            });
            Some(result.clone())
        })
    }
}

fn appended(input: &Plan, call: Expr, column: &Column) -> Plan {
    Python { input: input.clone(), calls: vec![call], columns: vec![column.clone()] }.into()
}
