//! Moves each term of each filter as far toward the scans as it can go.
//!
//! Terms travel in the order in which they were to be evaluated, so an earlier one still guards a later one from
//! errors. A term that can fail passes only the nodes that it passes in Spark, and terms that we derive cannot fail.

mod facts;
mod implied;
mod join;

use favilla_common::stack::grow;
use favilla_plan::{Column, Expand, Expr, Filter, Node, Plan, Sort, Union};
use itertools::Itertools;

use self::facts::FactCache;
use self::implied::implied;
use crate::construct::{Definitions, by_position, definitions, filter, substitute, with_input};
use crate::expressions::booleans::as_condition;
use crate::properties::{below_projections, can_fail, is_true};
use crate::schedule::Context;
use crate::traverse::{Use, rewrite_parts};

/// A term stops before it grows past this many nodes by taking in the expressions of projections.
const MAX_TERM_SIZE: usize = 500;

/// How many expression nodes one part may have rewritten. Without it, a chain of filters and projections is quadratic.
const REWRITING_BUDGET: usize = 200_000;

/// Has these parts, which can be turned off alone: `filter_shared`, `derive_from_disjunction`, `infer_join_filters`
/// and `narrow_outer_join`.
pub fn push_filters(plan: &Plan, context: &Context) -> Plan {
    rewrite_parts(plan, |part, uses| {
        let mut pusher = Pusher { context, facts: FactCache::default(), budget: REWRITING_BUDGET };
        let wanted = context.allows("filter_shared").then(|| filter_shared(part, uses)).flatten();
        pusher.push(part, wanted.map_or_else(Vec::new, |wanted| pusher.terms_of(&wanted)))
    })
}

/// The rows of a shared plan that some use keeps. Each use still applies its own filter.
///
/// A subquery in that filter may read the shared plan itself, so it cannot move into it.
fn filter_shared(part: &Plan, uses: &[Use]) -> Option<Expr> {
    let wanted = uses.iter().map(|used| {
        let sources = used.columns.iter().map(|(at, column)| (column.id, Expr::column(&part.output()[*at]))).collect();
        let condition = implied(used.condition.as_ref()?, &|term| !term.has_subquery())?;
        Some(substitute(&condition, &sources))
    });
    wanted.collect::<Option<Vec<_>>>().map(Expr::or)
}

struct Pusher<'a> {
    context: &'a Context,
    facts: FactCache,
    budget: usize,
}

impl Pusher<'_> {
    /// The plan's rows for which all terms hold. The terms are deterministic.
    fn push(&mut self, plan: &Plan, mut terms: Vec<Expr>) -> Plan {
        grow(|| match plan.node() {
            Node::Filter(Filter { input, condition }) if condition.is_deterministic() => {
                terms.splice(0..0, self.terms_of(condition));
                self.push(input, terms)
            }
            Node::Filter(unstable) => filter(self.push_nondeterministic(unstable), terms),
            Node::Join(join) => self.push_into_join(join, terms),
            _ if terms.is_empty() => plan.map_inputs(|input| self.push(input, vec![])),
            Node::Union(union) => self.push_into_union(union, &terms),
            _ => match sources(plan) {
                Some(sources) => self.push_through(plan, &sources, terms),
                None => filter(plan.map_inputs(|input| self.push(input, vec![])), terms),
            },
        })
    }

    fn terms_of(&self, condition: &Expr) -> Vec<Expr> {
        let condition = as_condition(&self.context.simplify(condition));
        condition.conjuncts().iter().filter(|term| !is_true(term)).cloned().collect()
    }

    /// A nondeterministic term must see the same rows, so later terms stay behind it. Above a join they may be its
    /// keys, and the order of its rows is not defined anyway.
    fn push_nondeterministic(&mut self, Filter { input, condition }: &Filter) -> Plan {
        let over_join = matches!(below_projections(input).node(), Node::Join(_));
        let mut blocked = false;
        let (early, late) = condition.conjuncts().iter().cloned().partition::<Vec<_>, _>(|term| {
            blocked |= !term.is_deterministic() && !over_join;
            term.is_deterministic() && !blocked
        });
        filter(self.push(input, early), late)
    }

    fn push_into_union(&mut self, union: &Union, terms: &[Expr]) -> Plan {
        let condition = Expr::and(terms.iter().cloned());
        let inputs = union.inputs.iter().map(|input| {
            self.push(input, self.terms_of(&substitute(&condition, &by_position(&union.columns, input.output()))))
        });
        Union { inputs: inputs.collect(), columns: union.columns.clone() }.into()
    }

    fn push_through(&mut self, plan: &Plan, sources: &Definitions, terms: Vec<Expr>) -> Plan {
        let has_sources = |term: &Expr| term.columns().all(|column| sources.contains_key(&column.id));
        let (mut below, mut above) = (Vec::new(), Vec::new());
        for term in terms {
            let can_move = has_sources(&term) && (above.is_empty() || !can_fail(&term));
            if let Some(moved) = can_move.then(|| self.translate(&term, sources)).flatten() {
                below.extend(moved);
                continue;
            }
            let derived = self.derive_from_disjunction(&term, &has_sources).filter(|derived| *derived != term);
            let derived = derived.and_then(|derived| self.translate(&derived, sources));
            below.extend(derived.into_iter().flatten().filter(|derived| !can_fail(derived)));
            above.push(term);
        }
        filter(with_input(plan, self.push(plan.node().inputs()[0], below)), above)
    }

    /// The term over a node's input instead of its output.
    fn translate(&mut self, term: &Expr, sources: &Definitions) -> Option<Vec<Expr>> {
        self.budget = self.budget.checked_sub(term.size())?;
        let moved = substitute(term, sources);
        (moved.size() <= term.size().max(MAX_TERM_SIZE)).then(|| self.terms_of(&moved))
    }

    /// What a term that cannot move says about the columns that can.
    fn derive_from_disjunction(&self, term: &Expr, can_move: &impl Fn(&Expr) -> bool) -> Option<Expr> {
        (term.disjuncts().len() > 1 && self.context.allows("derive_from_disjunction"))
            .then(|| implied(term, can_move))?
    }
}

/// The output columns on which filtering the input has the same effect, each with its value over the input.
///
/// `None` if the node has no one input, or must see all of it.
fn sources(plan: &Plan) -> Option<Definitions> {
    if !plan.node().expressions().into_iter().all(Expr::is_deterministic) {
        return None;
    }
    let unchanged = |column: &Column| (column.id, Expr::column(column));
    Some(match plan.node() {
        Node::Project(project) => definitions(&project.items),
        Node::Aggregate(aggregate) if !aggregate.groups.is_empty() => definitions(&aggregate.groups),
        Node::Window(window) => window.partition_by.iter().filter_map(Expr::as_column).map(unchanged).collect(),
        Node::Python(python) if python.works_by_row() => python.input.output().iter().map(unchanged).collect(),
        Node::Expand(expand) => same_in_all_projections(expand),
        Node::Generate(_) | Node::Sort(Sort { fetch: None, .. }) | Node::Repartition(_) => {
            plan.node().inputs()[0].output().iter().map(unchanged).collect()
        }
        _ => return None,
    })
}

pub fn same_in_all_projections(expand: &Expand) -> Definitions {
    let value = |at: usize| expand.projections.iter().map(|projection| &projection[at]).all_equal_value().ok().cloned();
    expand.columns.iter().enumerate().filter_map(|(at, column)| Some((column.id, value(at)?))).collect()
}
