//! A group of adjacent joins, as its relations and the conditions between them.
//!
//! Inner joins commute and associate. The optional side of a left, semi, anti or mark join is *attached*: it may be
//! joined, alone, to any set of relations that has the columns its condition reads.

use favilla_plan::{Column, ColumnId, Expr, Join, JoinKind, Named, Node, Plan};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::construct::{Definitions, equal, filter, substitute};
use crate::properties::{ColumnSet, add_columns, can_fail, equal_columns, equated, is_true};

/// A bit for each relation.
pub type Set = u64;

pub struct Relation {
    pub plan: Plan,
    attachment: Option<Attachment>,
}

struct Attachment {
    kind: JoinKind,
    condition: Expr,
    needs: Set,
}

struct Predicate {
    term: Expr,
    /// One that can fail also waits for all the relations that were below it, since they may have guarded it.
    needs: Set,
    /// For one that can fail, the left side of the join that had it.
    first_side: Option<Set>,
}

/// Columns that are all equal, so that any two of their relations can be joined directly.
struct Class {
    relations: Set,
    members: Vec<(usize, Column)>,
}

/// How two sets of relations can be joined, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Keys,
    Condition,
    Product,
}

/// One join of two sets.
pub struct Step {
    pub kind: JoinKind,
    pub condition: Vec<Expr>,
    /// A filter above the join.
    pub after: Vec<Expr>,
}

#[derive(Default)]
pub struct Graph {
    pub relations: Vec<Relation>,
    predicates: Vec<Predicate>,
    classes: Vec<Class>,
    /// The columns that projections between the joins renamed.
    aliases: Definitions,
    owners: HashMap<ColumnId, usize>,
    joins: u32,
}

impl Graph {
    /// `None` unless the plan is a join with a choice of orders.
    pub fn of(plan: &Plan) -> Option<Self> {
        let Node::Join(top) = plan.node() else { return None };
        let has_choice = match top.kind {
            JoinKind::Inner => starts_with_join(&top.left) || starts_with_join(&top.right),
            JoinKind::Right => starts_with_join(&top.right),
            _ => starts_with_join(&top.left),
        };
        (has_choice && starts_with_join(plan)).then(|| {
            let mut graph = Self::default();
            graph.add(plan);
            graph.settle_single_relation_terms();
            graph
        })
    }

    fn add(&mut self, plan: &Plan) -> Set {
        if self.joins + 1 == Set::BITS || !starts_with_join(plan) {
            return self.add_relation(plan, None);
        }
        match plan.node() {
            Node::Join(join) => self.add_join(join),
            Node::Filter(filter) => {
                let below = self.add(&filter.input);
                self.add_terms(&filter.condition, below, below);
                below
            }
            Node::Project(project) => {
                let below = self.add(&project.input);
                for item in project.items.iter().filter(|item| !item.is_pass_through()) {
                    self.aliases.insert(item.column.id, substitute(&item.expr, &self.aliases));
                }
                below
            }
            _ => self.add_relation(plan, None),
        }
    }

    fn add_join(&mut self, join: &Join) -> Set {
        self.joins += 1;
        let (kept, other, kind) = match &join.kind {
            JoinKind::Right => (&join.right, &join.left, JoinKind::Left),
            kind => (&join.left, &join.right, kind.clone()),
        };
        let first = self.add(kept);
        if kind == JoinKind::Inner {
            let both = first | self.add(other);
            self.add_terms(&join.condition, both, first);
            return both;
        }
        let condition = substitute(&join.condition, &self.aliases);
        let read = self.owners_of(&condition) & first;
        let needs = if read == 0 || can_fail(&condition) { first } else { read };
        first | self.add_relation(other, Some(Attachment { kind, condition, needs }))
    }

    fn add_relation(&mut self, plan: &Plan, attachment: Option<Attachment>) -> Set {
        let index = self.relations.len();
        self.owners.extend(plan.output().iter().map(|column| (column.id, index)));
        if let Some(Attachment { kind: JoinKind::Mark(mark), .. }) = &attachment {
            self.owners.insert(mark.id, index);
        }
        self.relations.push(Relation { plan: plan.clone(), attachment });
        1 << index
    }

    fn owners_of(&self, expr: &Expr) -> Set {
        expr.columns().filter_map(|column| self.owners.get(&column.id)).fold(0, |set, index| set | 1 << index)
    }

    fn add_terms(&mut self, condition: &Expr, below: Set, first_side: Set) {
        for term in substitute(condition, &self.aliases).conjuncts().iter().filter(|term| !is_true(term)) {
            let read = self.owners_of(term);
            let is_free = |column: &Column| self.relations[self.owners[&column.id]].attachment.is_none();
            match equal_columns(term).filter(|(a, b)| is_free(a) && is_free(b)) {
                Some((a, b)) => self.equate(a, b),
                None => {
                    let first_side = can_fail(term).then_some(first_side);
                    let needs = if read == 0 || first_side.is_some() { below } else { read };
                    self.predicates.push(Predicate { term: term.clone(), needs, first_side });
                }
            }
        }
    }

    fn equate(&mut self, a: &Column, b: &Column) {
        let overlaps = |class: &mut Class| class.members.iter().any(|(_, member)| member == a || member == b);
        let known = self.classes.extract_if(.., overlaps).flat_map(|class| class.members);
        let members =
            known.chain([a, b].map(|column| (self.owners[&column.id], column.clone()))).unique().collect_vec();
        self.classes.push(Class { relations: members.iter().fold(0, |set, (index, _)| set | 1 << index), members });
    }

    /// No join will check what concerns one free relation alone, so it becomes a filter on that relation.
    fn settle_single_relation_terms(&mut self) {
        for (index, relation) in self.relations.iter_mut().enumerate().filter(|(_, r)| r.attachment.is_none()) {
            let equalities = self.classes.iter().flat_map(|class| {
                let own = class.members.iter().filter(|(owner, _)| *owner == index);
                own.map(|(_, column)| Expr::column(column)).tuple_windows().map(|(a, b)| equal(a, b))
            });
            let own = self.predicates.extract_if(.., |predicate| predicate.needs == 1 << index);
            relation.plan = filter(relation.plan.clone(), equalities.chain(own.map(|predicate| predicate.term)));
        }
    }

    /// The columns that conditions read.
    pub fn condition_columns(&self) -> ColumnSet {
        let mut columns: ColumnSet = self.classes.iter().flat_map(|class| &class.members).map(|(_, c)| c.id).collect();
        let attached = self.relations.iter().filter_map(|relation| Some(&relation.attachment.as_ref()?.condition));
        attached.chain(self.predicates.iter().map(|p| &p.term)).for_each(|term| add_columns(&mut columns, term));
        columns
    }

    fn attachment(&self, set: Set) -> Option<&Attachment> {
        set.is_power_of_two().then(|| self.relations[set.trailing_zeros() as usize].attachment.as_ref())?
    }

    /// The predicates that can first be checked when these sets meet.
    fn due(&self, left: Set, right: Set) -> impl Iterator<Item = &Predicate> {
        let is_attached = self.attachment(right).is_some();
        self.predicates.iter().filter(move |predicate| {
            let fits = |set: Set| predicate.needs & !set == 0;
            fits(left | right) && !fits(left) && (is_attached || !fits(right))
        })
    }

    /// `None` if the sets cannot be joined in this order.
    pub fn link(&self, left: Set, right: Set) -> Option<Link> {
        let of_term = |term: &Expr| if equated(term).is_some() { Link::Keys } else { Link::Condition };
        match (self.attachment(left), self.attachment(right)) {
            (Some(_), _) => None,
            (_, Some(attached)) => {
                attached.condition.conjuncts().iter().map(of_term).min().filter(|_| attached.needs & !left == 0)
            }
            _ if self.classes.iter().any(|class| class.relations & left != 0 && class.relations & right != 0) => {
                Some(Link::Keys)
            }
            _ => Some(self.due(left, right).map(|predicate| of_term(&predicate.term)).min().unwrap_or(Link::Product)),
        }
    }

    /// Of equal columns, the key is the one from the relation with most `rows`, where a runtime filter saves most.
    pub fn step(&self, left: Set, right: Set, rows: &[f64]) -> Step {
        if let Some(Attachment { kind, condition, .. }) = self.attachment(right) {
            let after = self.due(left, right).map(|predicate| predicate.term.clone()).collect();
            return Step { kind: kind.clone(), condition: condition.conjuncts().to_vec(), after };
        }
        let key = |class: &Class, side: Set| {
            let members = class.members.iter().filter(|(index, _)| side >> index & 1 == 1);
            members.max_by(|a, b| rows[a.0].total_cmp(&rows[b.0])).map(|(_, column)| Expr::column(column))
        };
        let keys = self.classes.iter().filter_map(|class| Some(equal(key(class, left)?, key(class, right)?)));
        let mut step = Step { kind: JoinKind::Inner, condition: keys.collect(), after: vec![] };
        let is_linked = !step.condition.is_empty() || self.due(left, right).any(|p| p.first_side.is_none());
        for Predicate { term, needs, first_side } in self.due(left, right) {
            // A key is computed for every row of its side, including rows that the other side would have removed.
            let has_new_sides = first_side.is_some_and(|first| needs & left != first && needs & right != first);
            let waits = first_side.is_some() && (!step.after.is_empty() || (has_new_sides && is_linked));
            if waits { &mut step.after } else { &mut step.condition }.push(term.clone());
        }
        step
    }

    pub fn restore_output(&self, joined: Plan, output: &[Column]) -> Plan {
        let item =
            |column: &Column| Named { column: column.clone(), expr: substitute(&Expr::column(column), &self.aliases) };
        joined.project(output.iter().map(item).collect())
    }
}

/// Whether a join that may move lies just below the filters and renamings at the top of the plan.
///
/// A hint is about the sides as they were written, so its join stays.
fn starts_with_join(plan: &Plan) -> bool {
    const MAX_NODES_BETWEEN_JOINS: usize = 8;
    let chain = std::iter::successors(Some(plan), |plan| match plan.node() {
        Node::Filter(filter) if filter.condition.is_deterministic() => Some(&filter.input),
        Node::Project(project) if project.items.iter().all(|item| item.expr.as_column().is_some()) => {
            Some(&project.input)
        }
        _ => None,
    });
    chain.take(MAX_NODES_BETWEEN_JOINS).any(|plan| {
        matches!(plan.node(), Node::Join(join)
            if join.kind != JoinKind::Full && join.hint.is_none() && join.condition.is_deterministic())
    })
}
