//! Guesses the share of rows for which a condition holds.

use favilla_common::stack::grow;
use favilla_plan::{ColumnId, Comparison, Expr, Kind};
use hashbrown::HashMap;
use itertools::Itertools;

use super::Estimate;
use super::column::{ColumnEstimate, position};
use crate::properties::is_true;

/// The share that one value has in a column whose distinct values are unknown.
const UNKNOWN_EQUALITY: f64 = 0.05;
const UNKNOWN_INEQUALITY: f64 = 0.35;
/// For a function such as `LIKE`.
const UNKNOWN_TEST: f64 = 0.1;
/// Statistics may be stale or sampled, so nothing is taken to be impossible.
const LEAST_SHARE: f64 = 1e-4;
const LEAST_TAIL: f64 = 0.02;

impl Estimate {
    pub(crate) fn filtered(&self, terms: &[Expr]) -> Self {
        if terms.is_empty() {
            return self.clone();
        }
        let mut rows = Narrowing { before: self, narrowed: HashMap::new() };
        let kept = self.rows * terms.iter().map(|term| rows.share(term)).product::<f64>();
        let columns = self.thinned(kept).map(|(id, thinned)| match rows.narrowed.get(&id) {
            Some(own) => {
                let distinct = own.distinct.min(thinned.distinct);
                (id, ColumnEstimate { distinct, surviving_rows: thinned.surviving_rows, ..*own })
            }
            None => (id, thinned),
        });
        Self::new(kept, columns)
    }
}

/// The rows that the terms so far have kept. A second bound on a column applies to what the first one left.
#[derive(Clone)]
struct Narrowing<'a> {
    before: &'a Estimate,
    narrowed: HashMap<ColumnId, ColumnEstimate>,
}

impl Narrowing<'_> {
    fn value(&self, expr: &Expr) -> ColumnEstimate {
        let narrowed = expr.as_column().and_then(|column| self.narrowed.get(&column.id));
        narrowed.copied().unwrap_or_else(|| self.before.value(expr))
    }

    fn share(&mut self, term: &Expr) -> f64 {
        grow(|| match (term.kind(), term.args()) {
            (Kind::Literal(_), _) => f64::from(u8::from(is_true(term))),
            (Kind::And, terms) => terms.iter().map(|term| self.share(term)).product(),
            (Kind::Or, branches) => self.share_of_any(term, branches),
            (Kind::Not, [inner]) if *inner.kind() == Kind::IsNull => self.keep(&inner.args()[0], 1.0),
            (Kind::Not, [inner]) => (1.0 - self.clone().share(inner)).max(UNKNOWN_TEST),
            (Kind::IsNull, [value]) => self.value(value).null_fraction.max(UNKNOWN_EQUALITY),
            (Kind::In, [value, candidates @ ..]) => {
                self.keep(value, (candidates.len() as f64 * self.share_of_one(value)).min(1.0))
            }
            (Kind::Compare(comparison), [left, right]) => self.share_of_comparison(*comparison, left, right),
            (Kind::Call(_), _) => UNKNOWN_TEST,
            _ => 0.5,
        })
    }

    fn share_of_any(&mut self, term: &Expr, branches: &[Expr]) -> f64 {
        let shares = branches.iter().map(|branch| self.clone().share(branch)).collect_vec();
        match term.columns().all_equal_value() {
            Ok(column) => self.keep(&Expr::column(column), shares.iter().sum::<f64>().min(1.0)),
            Err(_) => 1.0 - shares.iter().map(|share| 1.0 - share).product::<f64>(),
        }
    }

    fn share_of_one(&self, value: &Expr) -> f64 {
        let column = self.value(value);
        // A function may map many values to one.
        let is_guess = column.is_guess || value.as_column().is_none();
        if is_guess { UNKNOWN_EQUALITY.max(1.0 / column.distinct) } else { 1.0 / column.distinct }
    }

    fn share_of_comparison(&mut self, comparison: Comparison, left: &Expr, right: &Expr) -> f64 {
        let is_constant = right.columns().next().is_none();
        match comparison {
            Comparison::Eq | Comparison::NullSafeEq if is_constant => self.keep(left, self.share_of_one(left)),
            Comparison::Eq | Comparison::NullSafeEq => self.share_of_one(left).min(self.share_of_one(right)),
            Comparison::NotEq => (1.0 - self.share_of_one(left)).max(0.5),
            _ => self
                .share_of_range(comparison, left, right)
                .or_else(|| self.share_of_tail(comparison, left, right))
                .unwrap_or(UNKNOWN_INEQUALITY),
        }
    }

    fn share_of_range(&mut self, comparison: Comparison, value: &Expr, bound: &Expr) -> Option<f64> {
        let (id, (min, max), bound) = (value.as_column()?.id, self.value(value).range?, position(bound.as_literal()?)?);
        let step = if value.data_type().is_floating() { 0.0 } else { 1.0 };
        let (low, high) = match comparison {
            Comparison::Lt => (min, max.min(bound - step)),
            Comparison::LtEq => (min, max.min(bound)),
            Comparison::Gt => (min.max(bound + step), max),
            _ => (min.max(bound), max),
        };
        let share = Some((high - low + step) / (max - min + step)).filter(|share| share.is_finite())?;
        let share = self.keep(value, if share > 0.0 { share } else { LEAST_SHARE });
        self.narrowed.get_mut(&id)?.range = (low <= high).then_some((low, high));
        Some(share)
    }

    /// `HAVING` often picks out the few groups far above the mean. Totals are taken to fall off exponentially.
    fn share_of_tail(&self, comparison: Comparison, total: &Expr, bound: &Expr) -> Option<f64> {
        let above = (-position(bound.as_literal()?)? / self.value(total).mean_total?).exp().clamp(LEAST_TAIL, 1.0);
        matches!(comparison, Comparison::Gt | Comparison::GtEq).then_some(above)
    }

    /// Keeps a share of the values and no NULL, and gives the share of rows that this leaves.
    fn keep(&mut self, value: &Expr, share: f64) -> f64 {
        let before = self.value(value);
        if let Some(column) = value.as_column() {
            self.narrowed.insert(column.id, before.narrowed(share));
        }
        share * (1.0 - before.null_fraction).max(LEAST_SHARE)
    }
}
