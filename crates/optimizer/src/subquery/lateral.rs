//! Joins each row of a plan with the rows that a correlated plan gives for it.
//!
//! The result has the columns of both plans, and may have more.

use favilla_common::Result;
use favilla_common::stack::grow;
use favilla_plan::{Expr, JoinKind, Node, Plan};

use super::correlation::Correlation;
use super::unnest::{Unnester, aggregates_or_defaults, matching};
use crate::construct::{extend, join, pass_through, with_input};

/// The nodes at the top of `right` that work row by row run after the join, where the outer columns are at hand.
pub fn inner(left: &Plan, right: &Plan) -> Result<Plan> {
    peel(left, right, &mut Correlation::new(left, right))
}

fn peel(left: &Plan, right: &Plan, correlation: &mut Correlation) -> Result<Plan> {
    if !correlation.is_in(right) {
        let adds_nothing =
            right.output().is_empty() && matches!(right.node(), Node::Local(one) if one.data.rows() == 1);
        return Ok(if adds_nothing { left.clone() } else { join(left.clone(), right.clone(), JoinKind::Inner, []) });
    }
    let bound = correlation.bind_node(right, &correlation.columns);
    match bound.node() {
        Node::Project(project) => {
            let items = pass_through(left.output()).into_iter().chain(project.items.iter().cloned()).collect();
            Ok(grow(|| peel(left, &project.input, correlation))?.project(items))
        }
        Node::Filter(_) | Node::Generate(_) => {
            Ok(with_input(&bound, grow(|| peel(left, bound.node().inputs()[0], correlation))?))
        }
        Node::Aggregate(aggregate) if aggregate.groups.is_empty() => {
            let (mut unnester, right) = Unnester::new(left, right);
            let grouped = unnester.group_by_keys(&right)?;
            let terms = matching(&unnester.correlation.columns, &grouped.keys);
            let values = aggregates_or_defaults(aggregate, &grouped.plan);
            Ok(extend(join(unnester.into_outer(), grouped.plan, JoinKind::Left, terms), values))
        }
        _ => of_kind(left, right, JoinKind::Inner, vec![]),
    }
}

/// A join of any kind that preserves at most the left side, with further terms in its condition.
pub fn of_kind(left: &Plan, right: &Plan, kind: JoinKind, terms: Vec<Expr>) -> Result<Plan> {
    let mut correlation = Correlation::new(left, right);
    if let Some((right, lifted)) = correlation.lift(right) {
        let lifted = lifted.iter().map(|term| correlation.bind(term, &correlation.columns));
        return Ok(join(left.clone(), right, kind, lifted.chain(terms)));
    }
    let (mut unnester, right) = Unnester::new(left, right);
    let keyed = unnester.unnest(&right)?;
    let same_keys = matching(&unnester.correlation.columns, &keyed.keys);
    Ok(join(unnester.into_outer(), keyed.plan, kind, same_keys.into_iter().chain(terms)))
}
