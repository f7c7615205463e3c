//! The laws of `AND`, `OR` and `NOT` that hold with NULL as a third value.

use favilla_common::stack::grow;
use favilla_plan::{Comparison, Expr, Kind};
use hashbrown::HashSet;
use itertools::Itertools;

use crate::construct::without_repeats;
use crate::properties::{can_fail, is_null_literal, is_true};

/// Drops the constant and repeated terms of `AND` and `OR`, and comparisons with `true` and `false`.
pub fn simplify_booleans(expr: &Expr) -> Option<Expr> {
    let constant = |expr: &Expr| expr.as_literal()?.as_bool();
    match (expr.kind(), expr.args()) {
        (Kind::And | Kind::Or, terms) => {
            let neutral = *expr.kind() == Kind::And;
            if terms.iter().any(|term| constant(term) == Some(!neutral)) {
                return Some(Expr::boolean(!neutral));
            }
            let kept = without_repeats(terms.iter().filter(|term| constant(term).is_none()));
            let changed = kept.len() < terms.len() || kept.iter().any(|term| term.kind() == expr.kind());
            changed.then(|| if neutral { Expr::and(kept) } else { Expr::or(kept) })
        }
        (Kind::Compare(comparison @ (Comparison::Eq | Comparison::NotEq)), [value, other]) => {
            let same = constant(other)? == (*comparison == Comparison::Eq);
            Some(if same { value.clone() } else { value.clone().negated() })
        }
        _ => None,
    }
}

/// Moves `NOT` inward, where it vanishes or leaves terms that can be pushed down one by one.
///
/// `NOT a < b` is `a >= b` for floats too, because Spark orders NaN.
pub fn push_negation(expr: &Expr) -> Option<Expr> {
    let (Kind::Not, [inner]) = (expr.kind(), expr.args()) else { return None };
    opposite(inner)
}

fn opposite(expr: &Expr) -> Option<Expr> {
    let each = || expr.args().iter().map(|term| grow(|| opposite(term)).unwrap_or_else(|| term.clone().negated()));
    let comparison = match expr.kind() {
        Kind::Not => return Some(expr.args()[0].clone()),
        Kind::And => return Some(Expr::or(each())),
        Kind::Or => return Some(Expr::and(each())),
        Kind::Compare(Comparison::Eq) => Comparison::NotEq,
        Kind::Compare(Comparison::NotEq) => Comparison::Eq,
        Kind::Compare(Comparison::Lt) => Comparison::GtEq,
        Kind::Compare(Comparison::LtEq) => Comparison::Gt,
        Kind::Compare(Comparison::Gt) => Comparison::LtEq,
        Kind::Compare(Comparison::GtEq) => Comparison::Lt,
        _ => return None,
    };
    Some(expr.rebuilt(Kind::Compare(comparison), expr.args().to_vec()))
}

/// Turns `(a AND b) OR (a AND c)` into `a AND (b OR c)`, which lets `a` be a join key or a scan's filter.
///
/// A term that can fail stays behind the terms that guard it.
pub fn factor_disjunction(expr: &Expr) -> Option<Expr> {
    let (Kind::Or, [first, others @ ..]) = (expr.kind(), expr.args()) else { return None };
    let mut common = first.conjuncts().iter().filter(|term| term.is_deterministic()).collect_vec();
    for other in others {
        let terms: HashSet<_> = other.conjuncts().iter().collect();
        common.retain(|term| terms.contains(term));
        if common.is_empty() {
            return None;
        }
    }
    let unguarded = first.conjuncts().iter().zip(&common).take_while(|(term, shared)| term == *shared).count();
    let common = common.into_iter().enumerate().filter(|(at, term)| *at < unguarded || !can_fail(term));
    let common = common.map(|(_, term)| term.clone()).collect_vec();
    if common.is_empty() {
        return None;
    }
    let factored: HashSet<_> = common.iter().collect();
    let rest = |branch: &Expr| Expr::and(branch.conjuncts().iter().filter(|term| !factored.contains(term)).cloned());
    let rests = expr.args().iter().map(rest).collect_vec();
    let either = (!rests.iter().any(is_true)).then(|| Expr::or(rests));
    Some(Expr::and(common.iter().cloned().chain(either)))
}

/// The simplest condition that is true for the same rows. It may be false where this one is NULL.
pub fn as_condition(expr: &Expr) -> Expr {
    match (expr.kind(), expr.args()) {
        (Kind::And | Kind::Or, terms) => {
            let expr = grow(|| expr.with_args(terms.iter().map(as_condition).collect()));
            simplify_booleans(&expr).unwrap_or(expr)
        }
        (Kind::Compare(Comparison::NullSafeEq), sides) if !sides.iter().all(Expr::nullable) => {
            Expr::compare(Comparison::Eq, sides[0].clone(), sides[1].clone())
        }
        _ if is_null_literal(expr) => Expr::boolean(false),
        _ => expr.clone(),
    }
}
