//! The time at which a query starts.
//!
//! The optimizer replaces the call `current_timestamp` with one instant for the whole query, and the others derive from it.

use favilla_common::settings::TIME_ZONE;
use favilla_functions::prelude::*;
use favilla_functions::{datetime, rows};

/// Returns the instant at which the query started.
///
/// ```sql
/// SELECT current_timestamp() = now(); -- true
/// ```
#[resolver("current_timestamp", "now")]
fn current_timestamp(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=0)?;
    Ok(call.build("current_timestamp", DataType::Timestamp, false))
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
    now_as(call, &DataType::Date)
}

/// Returns the date and time at which the query started, without a zone.
///
/// ```sql
/// SELECT typeof(localtimestamp()); -- timestamp_ntz
/// ```
#[resolver("localtimestamp")]
fn localtimestamp(call: &mut Invocation) -> Result<Expr> {
    now_as(call, &DataType::TimestampNtz)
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
