//! SQL's operators, and the functions that build the plan's own kinds of expression.

mod arithmetic;
mod conditional;
mod decimals;
mod numbers;
mod parts;
mod predicates;
mod temporal;

use arrow::array::UInt32Array;
use favilla_common::Error;
use favilla_plan::{Column, Kind};
pub use parts::{extract, structure};

use crate::errors;
use crate::prelude::*;

/// Whether a kernel takes about as long as copying its arguments.
pub(crate) fn is_cheap(kernel: &str) -> bool {
    matches!(kernel, "+" | "-" | "*" | "negative" | "&" | "|" | "^")
}

/// For a kernel of this module: whether it can raise an error. They all give NULL for a NULL argument.
pub(crate) fn can_fail(kernel: &str, call: &Expr, mode: EvalMode) -> Option<bool> {
    let data_type = call.data_type();
    let raises = mode == EvalMode::Ansi || (mode == EvalMode::Legacy && !data_type.is_numeric());
    Some(match kernel {
        "+" | "-" | "*" | "negative" if data_type.is_floating() => false,
        "+" | "-" | "*" if matches!(data_type, DataType::Decimal(..38, _)) => false,
        "/" | "%" if is_at_least_one(&call.args()[1]) && !matches!(data_type, DataType::Decimal(38, _)) => false,
        "+" | "-" | "*" | "/" | "%" | "div" | "negative" | "array_item" => raises,
        "&" | "|" | "^" | "map_value" => false,
        _ => return None,
    })
}

/// Whether dividing by this gives nothing larger.
fn is_at_least_one(divisor: &Expr) -> bool {
    match (divisor.as_literal(), divisor.data_type()) {
        (Some(Value::Int(number)), _) => *number != 0,
        (Some(Value::Float(number)), _) => number.0.abs() >= 1.0,
        (Some(Value::Decimal(digits)), DataType::Decimal(_, scale)) => !crate::decimal::fits(*digits, *scale),
        _ => false,
    }
}

fn operands_differ(call: &Invocation) -> Error {
    errors::operands_differ(call.sql(), &call.data_type(0), &call.data_type(1))
}

/// Casts both operands.
fn cast_both(call: &mut Invocation, to: &DataType) -> Result<()> {
    call.cast(0, to).and_then(|()| call.cast(1, to))
}

/// Labels a call of an operator's symbol as `(a + b)`, and of its function as usual.
fn label_infix(call: &mut Invocation, symbol: &str) -> Result<()> {
    call.arity(2..=2)?;
    if call.name == symbol || !call.name.starts_with(char::is_alphabetic) {
        call.label = Some(format!("({} {symbol} {})", call.args[0].label, call.args[1].label));
    }
    call.freeze_label();
    Ok(())
}

/// Builds an expression that mentions the first argument more than once, although it is drawn only once if random.
fn reusing(call: &Invocation, build: impl FnOnce(Expr) -> Result<Expr>) -> Result<Expr> {
    let value = call.expr(0);
    let has_aggregate = |expr: &Expr| matches!(expr.kind(), Kind::Aggregate(_) | Kind::WindowFunction { .. });
    if value.is_deterministic() || call.exprs().iter().flat_map(Expr::descendants).any(has_aggregate) {
        return build(value);
    }
    let parameter = Column::new("value", value.data_type().clone(), value.nullable());
    let body = build(Expr::column(&parameter))?;
    let (data_type, nullable) = (body.data_type().clone(), body.nullable());
    let lambda = Expr::new(Kind::Lambda(vec![parameter]), vec![body], data_type.clone(), nullable);
    Ok(call.build_with("let", vec![value, lambda], data_type, nullable))
}

#[kernel("let")]
fn bind_value(args: &Args) -> Result<ArrayRef> {
    args.lambda(1)?.call(&[args.array(0)?], &UInt32Array::from_iter_values(0..args.rows as u32))
}
