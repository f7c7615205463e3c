//! What the filters and outer joins inside a plan say about its output.

use std::rc::Rc;

use favilla_common::stack::grow;
use favilla_plan::{Column, Expr, Join, JoinKind, Kind, Named, Node, Plan};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::properties::{ColumnSet, equated};

/// Knowing less is always safe, and keeps the work at each node small.
const MAX_BOUNDS: usize = 32;

#[derive(Clone, Default)]
pub struct Facts {
    /// Conditions that hold for every row.
    pub bounds: Vec<Bound>,
    /// The columns that an outer join may have filled with NULL.
    pub padded: ColumnSet,
}

/// A condition that only compares one column with constants. It gives equal values the same result, and cannot fail.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bound {
    pub column: Column,
    pub term: Expr,
}

impl Bound {
    pub fn of(term: &Expr) -> Option<Self> {
        let column = term.columns().all_equal_value().ok()?;
        let only_compares = term.descendants().all(|expr| {
            matches!(
                expr.kind(),
                Kind::Column(_) | Kind::Literal(_) | Kind::Compare(_) | Kind::In | Kind::And | Kind::Or | Kind::Not
            )
        });
        only_compares.then(|| Self { column: column.clone(), term: term.clone() })
    }

    /// The same condition on a column that has the same value.
    pub fn moved_to(&self, column: &Column) -> Self {
        let term = self.term.replace(&mut |expr| expr.as_column().map(|_| Expr::column(column)));
        Self { column: column.clone(), term }
    }

    /// The same condition on each column that one of the terms equates with this one.
    pub fn carried_across<'a>(&'a self, terms: &'a [Expr]) -> impl Iterator<Item = Self> + 'a {
        terms.iter().filter_map(equated).filter_map(|(left, right)| match (left.as_column()?, right.as_column()?) {
            (own, other) | (other, own) if *own == self.column => Some(self.moved_to(other)),
            _ => None,
        })
    }
}

#[derive(Default)]
pub struct FactCache(HashMap<Plan, Rc<Facts>>);

impl FactCache {
    pub fn of(&mut self, plan: &Plan) -> Rc<Facts> {
        if let Some(known) = self.0.get(plan) {
            return known.clone();
        }
        let mut facts = grow(|| self.derive(plan));
        facts.bounds = facts.bounds.into_iter().unique().take(MAX_BOUNDS).collect();
        self.0.entry(plan.clone()).or_insert(Rc::new(facts)).clone()
    }

    fn derive(&mut self, plan: &Plan) -> Facts {
        match plan.node() {
            Node::Filter(filter) => {
                let mut facts = Facts::clone(&self.of(&filter.input));
                facts.bounds.extend(filter.condition.conjuncts().iter().filter_map(Bound::of));
                facts
            }
            Node::Project(project) => renamed(&self.of(&project.input), &project.items),
            Node::Aggregate(aggregate) => renamed(&self.of(&aggregate.input), &aggregate.groups),
            Node::Join(join) => self.of_join(join),
            Node::Window(_) | Node::Generate(_) | Node::Sort(_) | Node::Limit(_) | Node::Repartition(_) => {
                Facts::clone(&self.of(plan.node().inputs()[0]))
            }
            _ => Facts::default(),
        }
    }

    fn of_join(&mut self, join: &Join) -> Facts {
        let mut facts = Facts::default();
        let mut add = |side: &Plan, is_padded: bool| {
            if is_padded {
                facts.padded.extend(side.output().iter().map(|column| column.id));
            } else {
                let known = self.of(side);
                facts.padded.extend(&known.padded);
                facts.bounds.extend_from_slice(&known.bounds);
            }
        };
        add(&join.left, matches!(join.kind, JoinKind::Right | JoinKind::Full));
        if !matches!(join.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_)) {
            add(&join.right, matches!(join.kind, JoinKind::Left | JoinKind::Full));
        }
        if join.kind == JoinKind::Inner {
            let terms = join.condition.conjuncts();
            facts.bounds.extend(terms.iter().filter_map(Bound::of));
            let carried = facts.bounds.iter().flat_map(|bound| bound.carried_across(terms)).collect_vec();
            facts.bounds.extend(carried);
        }
        facts
    }
}

fn renamed(below: &Facts, items: &[Named]) -> Facts {
    let mut facts = Facts::default();
    for (source, column) in items.iter().filter_map(|item| Some((item.expr.as_column()?, &item.column))) {
        facts.bounds.extend(below.bounds.iter().filter(|bound| bound.column == *source).map(|b| b.moved_to(column)));
        facts.padded.extend(below.padded.contains(&source.id).then_some(column.id));
    }
    facts
}
