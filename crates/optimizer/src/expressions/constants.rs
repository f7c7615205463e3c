//! Rules that use what is known of an expression's arguments before any row is read.

use favilla_common::DataType;
use favilla_functions::{evaluate_constant, is_foldable, is_strict};
use favilla_plan::{Comparison, Expr, Kind};
use itertools::Itertools;

use crate::construct::{equal, without_repeats};
use crate::properties::{is_never_true, is_null_literal, is_true};

/// Computes an expression that reads no row.
///
/// One that fails stays, and raises its error only if some row needs it.
pub fn fold_constants(expr: &Expr) -> Option<Expr> {
    let computes = !matches!(
        expr.kind(),
        Kind::Column(_) | Kind::Outer(_) | Kind::Literal(_) | Kind::Lambda(_) | Kind::Aggregate(_)
    );
    let settled = |arg: &Expr| matches!(arg.kind(), Kind::Literal(_) | Kind::Lambda(_));
    if !(computes && expr.args().iter().all(settled) && is_foldable(expr)) {
        return None;
    }
    Some(Expr::literal(evaluate_constant(expr).ok()?, expr.data_type().clone()))
}

/// Decides what a NULL argument, or one that cannot be NULL, decides alone.
pub fn propagate_nulls(expr: &Expr) -> Option<Expr> {
    let null = || Some(Expr::null(expr.data_type().clone()));
    match (expr.kind(), expr.args()) {
        (Kind::Compare(Comparison::NullSafeEq), [value, other] | [other, value]) if is_null_literal(other) => {
            Some(value.clone().is_null())
        }
        (Kind::Compare(_), args) if args.iter().any(is_null_literal) => null(),
        (Kind::Call(_), args) if args.iter().any(is_null_literal) && is_strict(expr) => null(),
        (Kind::In, [value, _, ..]) if is_null_literal(value) => null(),
        (Kind::IsNull, [value]) if !value.nullable() => Some(Expr::boolean(false)),
        (Kind::Coalesce, args) => {
            let reachable = args.iter().filter(|arg| !is_null_literal(arg)).take_while_inclusive(|arg| arg.nullable());
            match reachable.cloned().collect_vec().as_slice() {
                [] => null(),
                [only] => Some(only.clone()),
                kept => (kept.len() < args.len()).then(|| expr.with_args(kept.to_vec())),
            }
        }
        _ => None,
    }
}

/// Drops the branches of a `CASE` that no row can take.
pub fn simplify_case(expr: &Expr) -> Option<Expr> {
    let (Kind::Case, [branches @ .., last]) = (expr.kind(), expr.args()) else { return None };
    let mut otherwise = last;
    let mut args = Vec::new();
    for (condition, result) in branches.iter().tuples().filter(|(condition, _)| !is_never_true(condition)) {
        if is_true(condition) {
            otherwise = result;
            break;
        }
        args.extend([condition.clone(), result.clone()]);
    }
    if args.is_empty() {
        return Some(otherwise.clone());
    }
    args.push(otherwise.clone());
    (args.len() < expr.args().len()).then(|| expr.with_args(args))
}

/// Drops repeated candidates of `IN`, and turns a lone one into a comparison.
pub fn simplify_in(expr: &Expr) -> Option<Expr> {
    let (Kind::In, [value, candidates @ ..]) = (expr.kind(), expr.args()) else { return None };
    match without_repeats(candidates).as_slice() {
        [only] => Some(equal(value.clone(), only.clone())),
        kept => {
            (kept.len() < candidates.len()).then(|| expr.with_args([value].into_iter().chain(kept).cloned().collect()))
        }
    }
}

/// Reads a field of a struct that is being built straight from its argument.
pub fn extract_struct_field(expr: &Expr) -> Option<Expr> {
    let (Kind::GetField(position), [built]) = (expr.kind(), expr.args()) else { return None };
    let (Kind::Call(call), DataType::Struct(fields)) = (built.kind(), built.data_type()) else { return None };
    (&*call.name == "struct" && fields.len() == built.args().len()).then(|| built.args()[*position].clone())
}
