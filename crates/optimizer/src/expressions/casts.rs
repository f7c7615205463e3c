//! Brings comparisons to the form `column op literal`, which a scan can check against a file's statistics.

use std::cmp::Ordering;

use favilla_common::DataType;
use favilla_functions::compare::compare_values;
use favilla_functions::{can_up_cast, evaluate_constant};
use favilla_plan::{Comparison, EvalMode, Expr, Kind, Semantics};

use crate::construct::cast;

pub fn put_literal_last(expr: &Expr) -> Option<Expr> {
    let (Kind::Compare(comparison), [left, right]) = (expr.kind(), expr.args()) else { return None };
    (left.as_literal().is_some() && right.as_literal().is_none())
        .then(|| expr.rebuilt(Kind::Compare(comparison.flipped()), vec![right.clone(), left.clone()]))
}

/// Compares a value with a narrowed literal instead of widening the value.
///
/// The widening keeps order and loses nothing. If narrowing rounds the literal, no narrow value lies between the two,
/// so an inequality only changes in whether it includes its bound.
pub fn unwrap_cast(expr: &Expr) -> Option<Expr> {
    let (Kind::Compare(_) | Kind::In, [widened, literals @ ..]) = (expr.kind(), expr.args()) else { return None };
    let (Kind::Cast(semantics), [value]) = (widened.kind(), widened.args()) else { return None };
    if !is_exact_widening(value.data_type(), widened.data_type()) {
        return None;
    }
    let mut kind = expr.kind().clone();
    let mut args = vec![value.clone()];
    for literal in literals {
        let (narrowed, rounding) = narrow(literal, value.data_type(), semantics)?;
        args.push(narrowed);
        kind = match (rounding, kind) {
            (Ordering::Equal, kind) => kind,
            (Ordering::Less, Kind::Compare(Comparison::Lt | Comparison::LtEq)) => Kind::Compare(Comparison::LtEq),
            (Ordering::Less, Kind::Compare(Comparison::Gt | Comparison::GtEq)) => Kind::Compare(Comparison::Gt),
            (Ordering::Greater, Kind::Compare(Comparison::Lt | Comparison::LtEq)) => Kind::Compare(Comparison::Lt),
            (Ordering::Greater, Kind::Compare(Comparison::Gt | Comparison::GtEq)) => Kind::Compare(Comparison::GtEq),
            _ => return None,
        };
    }
    Some(expr.rebuilt(kind, args))
}

fn is_exact_widening(from: &DataType, to: &DataType) -> bool {
    let is_exact = |t: &DataType| t.is_integral() || matches!(t, DataType::Decimal(..));
    match (from, to) {
        (DataType::Byte | DataType::Short | DataType::Int | DataType::Float, DataType::Double) => true,
        (DataType::Date, DataType::Timestamp | DataType::TimestampNtz) => true,
        _ => is_exact(from) && is_exact(to) && can_up_cast(from, to),
    }
}

/// The literal in a narrower type, and how that compares with the literal.
fn narrow(literal: &Expr, to: &DataType, semantics: &Semantics) -> Option<(Expr, Ordering)> {
    let original = literal.as_literal()?;
    let semantics = Semantics { mode: EvalMode::Try, ..semantics.clone() };
    let convert =
        |expr: &Expr, to| evaluate_constant(&cast(expr.clone(), to, &semantics)).ok().filter(|v| !v.is_null());
    let narrowed = Expr::literal(convert(literal, to)?, to.clone());
    let rounding = compare_values(&convert(&narrowed, literal.data_type())?, original);
    Some((narrowed, rounding))
}
