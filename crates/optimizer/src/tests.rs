//! Plans as large as loops make them. A pass that is exponential, or that recurses on a fixed stack, fails here.

use favilla_common::Config;
use favilla_functions::{Typed, resolve};
use favilla_plan::{Column, Comparison, Expr, JoinKind, Named, Node, Plan, Range, Union};

use crate::construct::{copy, equal, join, limit, long, scalar_subquery, share};
use crate::optimize;
use crate::traverse::{nodes, parts};

fn range(end: i64) -> Plan {
    let column = Column::new("id", favilla_common::DataType::Long, false);
    Range { start: 0, end, step: 1, partitions: None, column }.into()
}

fn first(plan: &Plan) -> Expr {
    Expr::column(&plan.output()[0])
}

fn plus(left: Expr, right: Expr) -> Named {
    Named::new("sum", resolve("+", [left, right].map(Typed::unlabelled).into(), &Config::default()).unwrap().expr)
}

fn above(plan: Plan, bound: i64) -> Plan {
    let condition = Expr::compare(Comparison::Gt, first(&plan), long(bound));
    plan.filter(condition)
}

fn union(left: Plan, right: Plan) -> Plan {
    Union { columns: vec![left.output()[0].with_fresh_id()], inputs: vec![left, right] }.into()
}

fn optimized_chain(length: i64, step: impl FnMut(Plan, i64) -> Plan) -> Plan {
    let plan = (0..length).fold(range(10), step);
    let optimized = optimize(&plan, &Config::default()).unwrap();
    assert_eq!(optimized.output(), plan.output());
    optimized
}

/// Nodes and expression nodes together.
fn size(plan: &Plan) -> usize {
    let of_node = |plan: &Plan| 1 + plan.node().expressions().into_iter().map(Expr::size).sum::<usize>();
    parts(plan).iter().flat_map(nodes).map(of_node).sum()
}

#[test]
fn a_chain_of_filters_becomes_one() {
    let plan = optimized_chain(5000, above);
    assert_eq!(plan.node().expressions()[0].conjuncts().len(), 5000);
}

#[test]
fn a_chain_of_unions_becomes_one() {
    let plan = optimized_chain(5000, |plan, end| union(plan, range(end)));
    assert_eq!(plan.node().inputs().len(), 5001);
}

#[test]
fn a_chain_of_projections_is_merged_in_runs() {
    let plan = optimized_chain(5000, |plan, step| plan.clone().project(vec![plus(first(&plan), long(step))]));
    assert!((2..100).contains(&nodes(&plan).count()));
}

#[test]
fn doubling_projections_and_filters_stay_linear() {
    let plan =
        optimized_chain(2000, |plan, step| above(plan.clone().project(vec![plus(first(&plan), first(&plan))]), step));
    assert!(size(&plan) < 2000 * 150);
}

#[test]
fn doubling_shared_plans_stay_linear() {
    let used = |plan: &Plan| copy(&share(plan));
    assert!(size(&optimized_chain(100, |plan, _| union(used(&plan), used(&plan)))) < 100 * 100);
}

#[test]
fn subqueries_over_the_plan_so_far_are_not_copied() {
    let plan = optimized_chain(30, |plan, _| {
        let bound = scalar_subquery(limit(copy(&share(&plan)), 1));
        plan.clone().filter(Expr::compare(Comparison::GtEq, first(&plan), bound))
    });
    assert!(parts(&plan).len() <= 2 * 30 + 1);
}

#[test]
fn a_chain_of_joins_keeps_its_keys() {
    let plan = optimized_chain(200, |plan, step| {
        let other = range(10 + step % 7);
        let key = equal(first(&plan), first(&other));
        join(plan, other, JoinKind::Inner, [key])
    });
    let is_keyed = |plan: &&Plan| matches!(plan.node(), Node::Join(join) if join.condition.columns().count() >= 2);
    assert_eq!(nodes(&plan).filter(is_keyed).count(), 200);
}
