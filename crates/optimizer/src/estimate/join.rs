//! Guesses the size of a join.
//!
//! Two keys are taken as random draws from one domain, so a pair of rows matches once in the size of that domain.
//! Filters on other columns leave the domain alone, which makes the guess for a set of tables the same in any order.

use favilla_plan::{Expr, JoinKind};
use itertools::{Either, Itertools};

use super::Estimate;
use super::column::ColumnEstimate;
use crate::properties::equated;

/// How much a range may overstate the number of keys in it, when keys are given out with gaps.
const MAX_SPARSENESS: f64 = 16.0;

/// An anti join is written because some rows are expected to have no match.
const LEAST_UNMATCHED: f64 = 0.2;

impl Estimate {
    pub(crate) fn joined(&self, right: &Self, kind: &JoinKind, terms: &[Expr]) -> Self {
        let (keys, others): (Vec<_>, Vec<_>) = terms.iter().partition_map(|term| match self.keys_of(term, right) {
            Some(keys) => Either::Left(keys),
            None => Either::Right(term.clone()),
        });
        let values = keys.iter().map(|(own, other)| (self.value(own), right.value(other))).collect_vec();
        let domain = joint_domain(&values);
        let pairs = self.rows * right.rows / domain;
        let matched = |side: &Self, other_keys: f64| side.rows * (other_keys / domain).min(1.0);
        let left_matched = matched(self, right.combinations(keys.iter().map(|(_, other)| *other)));
        let right_matched = matched(right, self.combinations(keys.iter().map(|(own, _)| *own)));
        let mut inner = Self::new(pairs, self.thinned(left_matched).chain(right.thinned(right_matched)));
        for ((own, other), (a, b)) in keys.iter().zip(&values) {
            let distinct = (a.distinct * b.distinct / shared_domain(a, b)).min(a.distinct).min(b.distinct);
            for key in [own, other].into_iter().filter_map(|key| key.as_column()) {
                inner.columns.entry(key.id).and_modify(|column| {
                    column.distinct = column.distinct.min(distinct).max(1.0);
                    column.domain = a.domain.min(b.domain);
                    column.null_fraction = 0.0;
                });
            }
        }
        let inner = inner.filtered(&others);
        let left_matched = left_matched.min(inner.rows);
        match kind {
            JoinKind::Inner => inner,
            JoinKind::Semi => {
                let narrowed = self.thinned(left_matched).map(|(id, column)| {
                    (id, ColumnEstimate { distinct: column.distinct.min(inner.distinct(id)), ..column })
                });
                Self::new(left_matched, narrowed)
            }
            JoinKind::Anti => self.with_rows((self.rows - left_matched).max(self.rows * LEAST_UNMATCHED)),
            JoinKind::Mark(_) => self.clone(),
            JoinKind::Left => Self::new(inner.rows.max(self.rows), inner.each().chain(self.each())),
            JoinKind::Right => Self::new(inner.rows.max(right.rows), inner.each().chain(right.each())),
            JoinKind::Full => Self::new(inner.rows.max(self.rows).max(right.rows), self.each().chain(right.each())),
        }
    }

    /// The sides of an equality between this input and the other, in that order.
    fn keys_of<'a>(&self, term: &'a Expr, other: &Self) -> Option<(&'a Expr, &'a Expr)> {
        let is_from = |expr: &Expr, side: &Self| {
            expr.columns().map(|column| side.columns.contains_key(&column.id)).all_equal_value().is_ok_and(|all| all)
        };
        let (a, b) = equated(term)?;
        [(a, b), (b, a)].into_iter().find(|(own, theirs)| is_from(own, self) && is_from(theirs, other))
    }
}

fn shared_domain(a: &ColumnEstimate, b: &ColumnEstimate) -> f64 {
    let (small, large) = if a.domain <= b.domain { (a, b) } else { (b, a) };
    let span = |column: &ColumnEstimate| column.range.map(|(min, max)| max - min);
    let same_range = span(small).zip(span(large)).is_some_and(|(small, large)| small * 2.0 >= large);
    // Keys with gaps: the table with fewer rows bounds them better than their range does.
    let is_sparse = same_range && large.domain <= small.domain * MAX_SPARSENESS;
    // A filter on a calendar or the like picks the part of it that the other table uses, not a random part.
    let is_aimed = large.distinct <= small.domain;
    if is_sparse || is_aimed { small.domain } else { large.domain }
}

/// The columns of a composite key are far from independent: it has about as many values as the table that it identifies
/// has rows. Statistics do not say which table that is, so this takes the middle of the two.
fn joint_domain(keys: &[(ColumnEstimate, ColumnEstimate)]) -> f64 {
    let domains = || keys.iter().map(|(a, b)| shared_domain(a, b));
    let left_rows = keys.iter().map(|(left, _)| left.table_rows).fold(1.0, f64::max);
    let right_rows = keys.iter().map(|(_, right)| right.table_rows).fold(1.0, f64::max);
    domains().fold(domains().product::<f64>().min((left_rows * right_rows).sqrt()), f64::max)
}
