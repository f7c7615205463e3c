//! What is certain about an expression or a plan. Guesses belong to [`crate::estimate`].

use favilla_common::Value;
use favilla_plan::{Column, ColumnId, Comparison, Expr, JoinKind, Kind, Node, Plan};
use hashbrown::HashSet;

pub type ColumnSet = HashSet<ColumnId>;

pub fn output_set(plan: &Plan) -> ColumnSet {
    plan.output().iter().map(|column| column.id).collect()
}

pub fn add_columns(set: &mut ColumnSet, expr: &Expr) {
    match expr.as_column() {
        Some(column) => drop(set.insert(column.id)),
        None => set.extend(expr.columns().map(|column| column.id)),
    }
}

pub fn reads_only(expr: &Expr, available: &ColumnSet) -> bool {
    expr.columns().all(|column| available.contains(&column.id))
}

pub fn is_true(expr: &Expr) -> bool {
    expr.as_literal() == Some(&Value::Boolean(true))
}

pub fn is_null_literal(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(Value::is_null)
}

pub fn is_never_true(expr: &Expr) -> bool {
    expr.as_literal().is_some() && !is_true(expr)
}

/// Whether evaluating the expression may raise an error, so that it must not see rows that it did not see before.
pub fn can_fail(expr: &Expr) -> bool {
    expr.descendants().any(favilla_functions::can_fail)
}

/// The two sides of `=` or `<=>`.
pub fn equated(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match (expr.kind(), expr.args()) {
        (Kind::Compare(Comparison::Eq | Comparison::NullSafeEq), [left, right]) => Some((left, right)),
        _ => None,
    }
}

/// The two columns of `a = b`, which holds only if neither is NULL.
pub fn equal_columns(expr: &Expr) -> Option<(&Column, &Column)> {
    let (left, right) = equated(expr).filter(|_| *expr.kind() == Kind::Compare(Comparison::Eq))?;
    left.as_column().zip(right.as_column()).filter(|(left, right)| left != right)
}

pub fn is_empty(plan: &Plan) -> bool {
    matches!(plan.node(), Node::Local(local) if local.data.rows() == 0)
}

pub fn below_projections(mut plan: &Plan) -> &Plan {
    while let Node::Project(project) = plan.node() {
        plan = &project.input;
    }
    plan
}

pub fn has_exactly_one_row(plan: &Plan) -> bool {
    match below_projections(plan).node() {
        Node::Aggregate(aggregate) => aggregate.groups.is_empty(),
        Node::Local(local) => local.data.rows() == 1,
        _ => false,
    }
}

/// Whether the plan surely has no more rows than this. Looks at few nodes, so that rules may ask at each one.
pub fn has_at_most(plan: &Plan, rows: usize) -> bool {
    max_rows(plan, &mut 32).is_some_and(|most| most <= rows)
}

fn max_rows(plan: &Plan, visits_left: &mut usize) -> Option<usize> {
    *visits_left = visits_left.checked_sub(1)?;
    let mut of = |plan: &Plan| max_rows(plan, visits_left);
    let least = |a: Option<usize>, b: Option<usize>| a.into_iter().chain(b).min();
    match plan.node() {
        Node::Local(local) => Some(local.data.rows()),
        Node::Aggregate(aggregate) if aggregate.groups.is_empty() => Some(1),
        Node::Limit(limit) => least(limit.fetch, of(&limit.input)),
        Node::Sort(sort) => least(sort.fetch, of(&sort.input)),
        Node::Python(python) => of(&python.input).filter(|_| python.keeps_rows()),
        Node::Shared(shared) => of(&shared.plan),
        Node::Union(union) => union.inputs.iter().try_fold(0usize, |sum, input| sum.checked_add(of(input)?)),
        Node::Join(join) => match join.kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => of(&join.left),
            JoinKind::Full => None,
            _ => of(&join.left)?.max(1).checked_mul(of(&join.right)?.max(1)),
        },
        Node::Project(_) | Node::Filter(_) | Node::Aggregate(_) | Node::Window(_) | Node::Repartition(_) => {
            of(plan.node().inputs()[0])
        }
        Node::Scan(_)
        | Node::Range(_)
        | Node::Recursive(_)
        | Node::Cached(_)
        | Node::Expand(_)
        | Node::Generate(_)
        | Node::Sample(_) => None,
    }
}
