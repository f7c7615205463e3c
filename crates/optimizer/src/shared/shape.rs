//! Recognizes plans that are the same but for the ids and names of their columns.

use std::sync::Arc;

use favilla_common::stack::grow;
use favilla_plan::{Column, ColumnId, Expr, JoinKind, Kind, Node, Plan};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::construct::long;

/// Plans of one shape give the same rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(usize);

#[derive(PartialEq, Eq, Hash)]
struct Description {
    details: String,
    inputs: Vec<Shape>,
    expressions: Vec<Expr>,
}

#[derive(Default)]
pub struct Shapes {
    known: HashMap<Plan, Shape>,
    described: HashMap<Description, Shape>,
}

impl Shapes {
    pub fn of(&mut self, plan: &Plan) -> Shape {
        if let Some(known) = self.known.get(plan) {
            return *known;
        }
        let description = grow(|| self.describe(plan));
        let mut shape = Shape(self.known.len());
        if let Some(description) = description {
            shape = *self.described.entry(description).or_insert(shape);
        }
        self.known.insert(plan.clone(), shape);
        shape
    }

    /// A node's expressions, with positions in place of input columns and shapes in place of subqueries.
    pub fn expressions(&mut self, plan: &Plan) -> Vec<Expr> {
        let columns = plan.node().inputs().into_iter().flat_map(Plan::output);
        // Counting down keeps these ids apart from those of lambdas' parameters.
        let positions: HashMap<_, _> = columns.zip((0..=u64::MAX).rev().map(ColumnId)).collect();
        let mut neutral = |expr: &Expr| match expr.kind() {
            Kind::Column(column) => Some(Expr::column(&Column { id: *positions.get(column)?, ..column.clone() })),
            Kind::Subquery(_, plan) => Some(expr.rebuilt(Kind::Lambda(vec![]), vec![long(self.of(plan).0 as i64)])),
            _ => None,
        };
        plan.node().expressions().into_iter().map(|expr| expr.replace(&mut neutral)).collect()
    }

    /// `None` for a node that is like no other.
    fn describe(&mut self, plan: &Plan) -> Option<Description> {
        let positions = |columns: &[(usize, Column)]| columns.iter().map(|(position, _)| position).join(",");
        let details = match plan.node() {
            _ if !plan.is_deterministic() => return None,
            Node::Scan(scan) => format!("scan {:p} {}", Arc::as_ptr(&scan.table), positions(&scan.columns)),
            Node::Local(local) if local.data.rows() == 0 => return None,
            Node::Local(local) => format!("local {:p}", Arc::as_ptr(&local.data.0)),
            Node::Cached(cached) => format!("cached {:p}", Arc::as_ptr(&cached.rows)),
            Node::Range(range) => format!("range {:?}", (range.start, range.end, range.step, range.partitions)),
            Node::Shared(shared) => format!("shared {} {}", self.of(&shared.plan).0, positions(&shared.columns)),
            Node::Project(_) => "project".into(),
            Node::Filter(_) => "filter".into(),
            Node::Union(_) => "union".into(),
            Node::Aggregate(aggregate) => format!("aggregate {}", aggregate.groups.len()),
            Node::Expand(expand) => format!("expand {}", expand.projections.len()),
            Node::Generate(generate) => format!("generate {} {}", generate.outer, generate.position.is_some()),
            Node::Join(join) if matches!(join.kind, JoinKind::Mark(_)) => "mark".into(),
            Node::Join(join) => format!("join {:?}", join.kind),
            Node::Recursive(_)
            | Node::Window(_)
            | Node::Sort(_)
            | Node::Limit(_)
            | Node::Python(_)
            | Node::Sample(_)
            | Node::Repartition(_) => return None,
        };
        let inputs = plan.node().inputs().into_iter().map(|input| self.of(input)).collect();
        Some(Description { details, inputs, expressions: self.expressions(plan) })
    }
}
