//! Finds where a subquery reads its outer query, and lifts those conditions out where that is all it takes.

use favilla_common::stack::grow;
use favilla_common::{Result, errors};
use favilla_plan::{Column, Expr, Join, JoinKind, Kind, Named, Node, Plan, Sort};
use hashbrown::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::construct::{all_of, extend, filter, pass_through, share, with_input};
use crate::properties::{can_fail, equated, output_set};
use crate::traverse::map_nodes;

/// The columns of enclosing queries that a plan reads, with repeats.
pub fn outer_columns(plan: &Plan) -> impl Iterator<Item = &Column> {
    let expressions = plan.descendants().flat_map(|plan| plan.node().expressions());
    expressions.flat_map(Expr::descendants).filter_map(as_outer)
}

pub fn as_outer(expr: &Expr) -> Option<&Column> {
    if let Kind::Outer(column) = expr.kind() { Some(column) } else { None }
}

/// The same rows and columns, in a form of which [`second_use`] gives the same rows again.
pub fn reusable(plan: &Plan) -> Plan {
    if outer_columns(plan).next().is_some() { plan.clone() } else { share(plan) }
}

/// A correlated plan is copied. The limit stops copies of copies, in deeply nested subqueries, from filling memory.
pub fn second_use(reusable: &Plan) -> Result<Plan> {
    const MAX_NODES: usize = 20_000;
    if reusable.descendants().nth(MAX_NODES).is_some() {
        return Err(errors::limit_exceeded("number of operators in a correlated subquery", MAX_NODES));
    }
    Ok(reusable.renumbered().0)
}

/// Moves into the outer plan the expressions over its columns that make better keys than those columns do: a side of an
/// equality, and a part of a value that cannot be compared, such as a map.
pub fn compute_outside(outer: &Plan, subquery: &Plan) -> (Plan, Plan) {
    let available = output_set(outer);
    let is_outside = |expr: &Expr| {
        let read = expr.descendants().filter_map(as_outer).map(|column| available.contains(&column.id));
        let is_closed = expr.is_deterministic() && !expr.has_subquery() && expr.columns().next().is_none();
        let is_value =
            !matches!(expr.kind(), Kind::Outer(_) | Kind::Lambda(_) | Kind::Aggregate(_) | Kind::WindowFunction { .. });
        is_value && is_closed && expr.data_type().is_orderable() && read.dedup().eq([true])
    };
    let mut moved = IndexMap::new();
    let mut move_out = |expr: &Expr| {
        let bound = expr.replace(&mut |expr| as_outer(expr).map(Expr::column));
        Expr::outer(&moved.entry(expr.clone()).or_insert_with(|| Named::new("outer", bound)).column)
    };
    let mut rewrite = |expr: &Expr| {
        if expr.args().iter().any(|arg| !arg.data_type().is_orderable()) && is_outside(expr) {
            return Some(move_out(expr));
        }
        let sides = <[_; 2]>::from(equated(expr)?);
        let sides = sides.map(|side| if is_outside(side) && !can_fail(side) { move_out(side) } else { side.clone() });
        Some(expr.with_args(sides.into())).filter(|new| new != expr)
    };
    let subquery = map_nodes(subquery, &mut |plan| plan.map_expressions(|expr| expr.replace(&mut rewrite)));
    (extend(outer.clone(), moved.into_values().collect()), subquery)
}

/// The dependence of a subquery on one outer plan.
pub struct Correlation {
    /// The outer plan's columns that the subquery reads.
    pub columns: Vec<Column>,
    correlated: HashMap<Plan, bool>,
}

impl Correlation {
    pub fn new(outer: &Plan, subquery: &Plan) -> Self {
        let read: hashbrown::HashSet<_> = outer_columns(subquery).collect();
        let columns = outer.output().iter().filter(|column| read.contains(column)).cloned().collect();
        Self { columns, correlated: HashMap::new() }
    }

    pub fn is_in_expr(&self, expr: &Expr) -> bool {
        expr.descendants().filter_map(as_outer).any(|column| self.columns.contains(column))
    }

    fn is_in_node(&self, plan: &Plan) -> bool {
        plan.node().expressions().into_iter().any(|expr| self.is_in_expr(expr))
    }

    pub fn is_in(&mut self, plan: &Plan) -> bool {
        if let Some(known) = self.correlated.get(plan) {
            return *known;
        }
        let found = self.is_in_node(plan) || grow(|| plan.node().inputs().into_iter().any(|input| self.is_in(input)));
        self.correlated.insert(plan.clone(), found);
        found
    }

    /// Reads `keys` in place of the outer columns.
    pub fn bind(&self, expr: &Expr, keys: &[Column]) -> Expr {
        expr.replace(&mut |expr| {
            let outer = as_outer(expr)?;
            Some(Expr::column(&keys[self.columns.iter().position(|column| column == outer)?]))
        })
    }

    pub fn bind_node(&self, plan: &Plan, keys: &[Column]) -> Plan {
        plan.map_expressions(|expr| self.bind(expr, keys))
    }

    /// The plan as an uncorrelated one under a correlated filter, if it can be written so. It may gain columns.
    pub fn lift(&mut self, plan: &Plan) -> Option<(Plan, Vec<Expr>)> {
        if !self.is_in(plan) {
            return Some((plan.clone(), vec![]));
        }
        grow(|| match plan.node() {
            Node::Filter(node) => {
                let (input, mut lifted) = self.lift(&node.input)?;
                let kept = self.divide(&node.condition, &mut lifted);
                Some((filter(input, kept), lifted))
            }
            Node::Join(join @ Join { kind: JoinKind::Inner, .. }) => {
                let ((left, mut lifted), (right, more)) = (self.lift(&join.left)?, self.lift(&join.right)?);
                lifted.extend(more);
                let condition = all_of(self.divide(&join.condition, &mut lifted));
                Some((Join { left, right, condition, ..join.clone() }.into(), lifted))
            }
            _ if self.is_in_node(plan) => None,
            Node::Join(join) if !matches!(join.kind, JoinKind::Right | JoinKind::Full) && !self.is_in(&join.right) => {
                let (left, lifted) = self.lift(&join.left)?;
                Some((Join { left, ..join.clone() }.into(), lifted))
            }
            Node::Project(project) => {
                let (input, lifted) = self.lift(&project.input)?;
                let present = output_set(plan);
                let hidden = lifted.iter().flat_map(Expr::columns).filter(|column| !present.contains(&column.id));
                let items = project.items.iter().cloned().chain(pass_through(hidden.unique())).collect();
                Some((input.project(items), lifted))
            }
            Node::Sort(Sort { fetch: None, .. }) | Node::Generate(_) | Node::Repartition(_) => {
                let (input, lifted) = self.lift(plan.node().inputs()[0])?;
                Some((with_input(plan, input), lifted))
            }
            _ => None,
        })
    }

    /// Adds the correlated terms to `lifted`, and returns the others.
    fn divide(&self, condition: &Expr, lifted: &mut Vec<Expr>) -> Vec<Expr> {
        let (correlated, kept) = condition.conjuncts().iter().cloned().partition::<Vec<_>, _>(|t| self.is_in_expr(t));
        lifted.extend(correlated);
        kept
    }
}
