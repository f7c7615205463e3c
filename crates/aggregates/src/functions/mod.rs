//! The aggregate functions, by family.

mod bits;
mod choice;
mod collect;
mod count;
mod histogram;
mod hyperloglog;
mod percentile;
mod quantiles;
mod selection;
mod statistics;
mod sum;
mod variant;
mod vector;

use favilla_functions::errors::{unexpected_null, value_out_of_range};
use favilla_functions::prelude::*;
use favilla_functions::text::sql_literal;
use favilla_plan::{AggregateCall, Kind};

/// The aggregate, skipping NULLs or not unless the query says otherwise.
pub fn ignoring_nulls(expr: Expr, ignore_nulls: bool) -> Expr {
    let kind = match expr.kind() {
        Kind::Aggregate(call) => Kind::Aggregate(AggregateCall { ignore_nulls, ..call.clone() }),
        Kind::WindowFunction { name, .. } => Kind::WindowFunction { name: name.clone(), ignore_nulls },
        _ => return expr,
    };
    expr.rebuilt(kind, expr.args().to_vec())
}

/// Fails unless an argument already has one of the types. A bare NULL becomes the first.
pub fn require_type(call: &mut Invocation, position: usize, types: &[DataType]) -> Result<()> {
    if call.data_type(position) == DataType::Null {
        return call.cast(position, &types[0]);
    }
    call.require(position, &Vec::from_iter(types.iter().cloned().map(Accepts::Type))).map(drop)
}

/// Removes the optional last argument that says whether to ignore NULLs, which labels do not show.
pub fn take_flag(call: &mut Invocation, position: usize) -> Result<bool> {
    if call.args.len() <= position {
        return Ok(false);
    }
    let value =
        if call.name == "mode" { call.try_constant(position)? } else { call.expr(position).as_literal().cloned() };
    let flag = call.args.remove(position);
    value.and_then(|value| value.as_bool()).ok_or_else(|| match call.name {
        "lag" | "lead" | "nth_value" => crate::errors::flag_not_literal(call.name, &flag.label),
        _ => crate::errors::flag_not_boolean(call.name),
    })
}

/// The value of an argument that must be a constant integer from 1 to `most`. Errors show it as a `shown`.
pub fn positive_constant(
    call: &mut Invocation,
    position: usize,
    parameter: &str,
    most: i64,
    shown: &DataType,
) -> Result<i64> {
    let value = call.constant(position, parameter)?;
    let number = value.as_int().or((call.name == "nth_value").then_some(0));
    let number = number.ok_or_else(|| unexpected_null(call.sql(), parameter))?;
    if (1..=most).contains(&number) {
        return Ok(number);
    }
    Err(value_out_of_range(call.sql(), parameter, format_args!("(0, {most}]"), sql_literal(&value, shown)))
}

/// Checks that the first argument is a number, a date, a timestamp or an interval. Returns its type.
fn measurement(call: &mut Invocation) -> Result<DataType> {
    let [date, timestamp, local] = [DataType::Date, DataType::Timestamp, DataType::TimestampNtz].map(Accepts::Type);
    call.expect(0, &[Accepts::Numeric, date, timestamp, local, Accepts::YearMonth, Accepts::DayTime])
}
