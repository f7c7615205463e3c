//! The time at which a query starts.
//!
//! The optimizer replaces the call `current_timestamp` with one instant for the whole query, and the others derive from it.

use favilla_common::settings::TIME_ZONE;
use favilla_functions::prelude::*;
use favilla_functions::{datetime, errors, rows};

/// Returns the instant at which the query started.
///
/// ```sql
/// SELECT current_timestamp() = now(); -- true
/// ```
#[resolver("current_timestamp", "now")]
fn current_timestamp(call: &mut Invocation) -> Result<Expr> {
    drop_precision(call, "TIMESTAMP_LTZ")?;
    Ok(call.build("current_timestamp", DataType::Timestamp, false))
}

/// Takes away the optional number of fractional digits, which must be one that the type may have.
fn drop_precision(call: &mut Invocation, type_name: &str) -> Result<()> {
    call.arity(0..=1)?;
    if call.args.is_empty() {
        return Ok(());
    }
    let digits =
        call.try_constant(0)?.ok_or_else(|| errors::argument_not_foldable(call.name, "precision", &DataType::Int))?;
    let given = call.data_type(0);
    let digits = digits
        .as_int()
        .filter(|_| given.is_integral())
        .ok_or_else(|| errors::wrong_input("first", call.name, &DataType::Int, &call.args[0].label, &given))?;
    favilla_sql::parse_data_type(&format!("{type_name}({digits})"), call.config)?;
    call.args.clear();
    Ok(())
}

/// For the few places that evaluate an expression during analysis, such as `VALUES`.
#[kernel("current_timestamp")]
fn now(args: &Args) -> Result<ArrayRef> {
    rows::collect(args, None, |_| Ok(Some(datetime::now())))
}

/// Returns the date on which the query started, in the session's zone.
///
/// ```sql
/// SELECT current_date() = date(now()); -- true
/// ```
#[resolver("current_date", "curdate", label = "current_date")]
fn current_date(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    now_as(call, &DataType::Date)
}

/// Returns the date and time at which the query started, without a zone.
///
/// ```sql
/// SELECT typeof(localtimestamp()); -- timestamp_ntz
/// ```
#[resolver("localtimestamp")]
fn localtimestamp(call: &mut Invocation) -> Result<Expr> {
    drop_precision(call, "TIMESTAMP_NTZ")?;
    now_as(call, &DataType::TimestampNtz)
}

/// Returns the time of day at which the query started, in the session's zone, with this many fractional digits.
///
/// ```sql
/// SELECT typeof(current_time(3)); -- time(3)
/// ```
#[resolver("current_time", "localtime", label = "current_time", parameters = "precision = 6")]
fn current_time(call: &mut Invocation) -> Result<Expr> {
    if !call.constant(0, "precision")?.is_null() {
        call.coerce(0, &DataType::Int)?;
    }
    let digits = match call.constant(0, "precision")?.as_int() {
        Some(digits @ 0..=9) => digits as u8,
        Some(digits) => return Err(errors::value_out_of_range(call.sql(), "`precision`", "[0, 9]", digits)),
        None => return Err(errors::unexpected_null(call.sql(), "precision")),
    };
    let now = call.rewrite("current_timestamp", [])?;
    Ok(call.build_with("time_of_day", vec![now], DataType::Time(digits), false))
}

#[function("time_of_day(timestamp) -> time", internal)]
fn time_of_day(instant: i64, args: &Args) -> i64 {
    let nanos = args.zone.split(instant).1 * datetime::NANOS_PER_MICRO;
    let digits = if let DataType::Time(digits) = args.result_type() { u32::from(*digits) } else { 9 };
    nanos - nanos % 10_i64.pow(9 - digits)
}

/// Returns the session's time zone.
///
/// ```sql
/// SELECT current_timezone(); -- UTC
/// ```
#[resolver("current_timezone")]
fn current_timezone(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(Expr::literal(call.config.get(TIME_ZONE), DataType::String))
}

fn now_as(call: &mut Invocation, data_type: &DataType) -> Result<Expr> {
    favilla_functions::cast(current_timestamp(call)?, data_type, call.semantics.mode, call.config)
}
