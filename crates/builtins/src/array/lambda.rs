//! What the higher-order functions share: typing a lambda, and running it on all the items of a batch at once.

use arrow::array::UInt32Array;
use favilla_functions::coercion;
use favilla_functions::errors::misplaced_lambda;
use favilla_functions::prelude::*;
use favilla_plan::Kind;

use super::lists::{Lists, Picks};
use super::require_array;

pub const PARAMETER_LABEL: &str = "namedlambdavariable()";

pub fn parameter(data_type: &DataType, nullable: bool) -> Field {
    Field::new("", data_type.clone(), nullable)
}

/// A parameter for the elements of the array at `position`.
pub fn element_parameter(call: &Invocation, position: usize) -> Result<Field> {
    require_array(call, position).map(|array| parameter(&array.element, array.contains_null))
}

/// Fails unless the lambda being typed is the argument at `position`.
pub fn require_position(call: &Invocation, position: usize) -> Result<()> {
    if call.args.len() == position { Ok(()) } else { Err(misplaced_lambda()) }
}

/// What the lambda at `position` returns. A plain expression there becomes a lambda that ignores its `arity` parameters.
pub fn expect(call: &mut Invocation, position: usize, arity: usize) -> Field {
    let Typed { expr, label } = &mut call.args[position];
    if !matches!(expr.kind(), Kind::Lambda(_)) {
        *expr = Expr::new(Kind::Lambda(vec![]), vec![expr.clone()], expr.data_type().clone(), expr.nullable());
        *label = format!("lambdafunction({label}{})", format!(", {PARAMETER_LABEL}").repeat(arity));
    }
    parameter(expr.data_type(), expr.nullable())
}

/// Checks that the lambda at `position` returns a type, apart from names and nullability, or else a bare NULL.
pub fn expect_returning(call: &mut Invocation, position: usize, arity: usize, wanted: &DataType) -> Result<()> {
    let returned = expect(call, position, arity).data_type;
    if returned == DataType::Null {
        let lambda = call.expr(position);
        let body = coercion::widen(lambda.args()[0].clone(), wanted, call.config)?;
        call.args[position].expr = Expr::new(lambda.kind().clone(), vec![body], wanted.clone(), true);
    } else if !coercion::same_structure(&returned, wanted) {
        return Err(call.unexpected_type(position, format_args!("\"{}\"", wanted.sql())));
    }
    Ok(())
}

/// Runs the lambda at `position` on items, each of which belongs to a row in `parents`.
pub fn apply(args: &Args, position: usize, parameters: &[ArrayRef], parents: &UInt32Array) -> Result<ArrayRef> {
    if parents.is_empty() {
        return Ok(Value::Null.to_array(args.data_type(position), 0));
    }
    args.lambda(position)?.call(parameters, parents)
}

/// The items of the first argument for which a predicate gave true.
pub fn accepted(args: &Args, lists: &Lists, verdicts: &ArrayRef) -> Result<Picks> {
    let verdicts = verdicts.as_boolean();
    Picks::new(args.rows, args.nulls_of(&[0]), |row, picks| {
        picks.extend(
            lists.range(row).filter(|item| verdicts.is_valid(*item as usize) && verdicts.value(*item as usize)),
        );
        Ok(Some(()))
    })
}
