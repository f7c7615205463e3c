//! Dates, timestamps and intervals from their fields.

use std::ops::RangeInclusive;

use arrow::datatypes::IntervalMonthDayNano;
use favilla_functions::datetime::{self, Civil, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use favilla_functions::errors::{self as shared, interval_overflow};
use favilla_functions::is_foldable;
use favilla_functions::prelude::*;

use super::errors::{field_out_of_bounds, fraction_of_leap_second};
use super::text::session_timestamp;
use crate::uncast;

/// Returns the date with these fields.
///
/// ```sql
/// SELECT make_date(2031, 5, 9); -- 2031-05-09
/// ```
#[function("make_date(year int, month int, day int) -> date", ansi)]
fn make_date(year: i32, month: i32, day: i32) -> Result<i32> {
    let (month, day) = (within("month", month.into(), 1..=12)?, within("day", day.into(), 1..=31)?);
    let days = Civil::new(year, month as u32, day as u32).and_then(|date| date.days().try_into().ok());
    days.ok_or_else(|| field_out_of_bounds(format_args!("There is no date {year}-{month:02}-{day:02}")))
}

pub fn within(field: &str, value: i64, range: RangeInclusive<i64>) -> Result<i64> {
    let out_of_bounds = || {
        field_out_of_bounds(format_args!("The {field} must be from {} to {}, not {value}", range.start(), range.end()))
    };
    range.contains(&value).then_some(value).ok_or_else(out_of_bounds)
}

/// Returns the timestamp with this year, month, day, hour, minute and second, or with this date and time.
/// A last argument may name its zone.
///
/// ```sql
/// SELECT make_timestamp(2031, 5, 9, 17, 4, 33.5); -- 2031-05-09 17:04:33.5
/// ```
#[resolver(
    "make_timestamp",
    "make_timestamp_ltz",
    "make_timestamp_ntz",
    "try_make_timestamp",
    "try_make_timestamp_ltz",
    "try_make_timestamp_ntz"
)]
fn make_timestamp(call: &mut Invocation) -> Result<Expr> {
    if call.name.starts_with("try_") {
        call.semantics.mode = EvalMode::Try;
    }
    let (target, counts): (_, &[usize]) = match call.name.rsplit('_').next() {
        Some("ntz") => (DataType::TimestampNtz, &[2, 6]),
        Some("ltz") => (DataType::Timestamp, &[2, 3, 6, 7]),
        // From a date, the result has a zone whatever the session prefers.
        _ if call.args.len() <= 3 => (DataType::Timestamp, &[1, 2, 3, 6, 7]),
        _ => (session_timestamp(call), &[1, 2, 3, 6, 7]),
    };
    if !counts.contains(&call.args.len()) {
        return Err(call.wrong_arity(format_args!("{counts:?}")));
    }
    let shown = if call.name == "try_make_timestamp" { 6 } else { 7 };
    let labels = call.args.iter().take(shown).map(|arg| arg.label.to_string()).collect::<Vec<_>>().join(", ");
    let renamed = call.args.len() <= 3 && call.name.ends_with("_ltz");
    call.label = Some(format!("{}({labels})", if renamed { "make_timestamp" } else { call.name }));
    if call.args.len() <= 3 {
        if call.name == "try_make_timestamp_ntz" {
            call.label = Some(format!("{}(make_timestamp_ntz({labels}))", call.name));
        }
        let expected = [Accepts::Type(DataType::Date), Accepts::Time, Accepts::Type(DataType::String)];
        call.all()
            .try_for_each(|position| uncast::require(call, position, &expected[position..=position]).map(drop))?;
    }
    call.default(1, 0, DataType::Time(6));
    if call.args.len() == 7 && target == DataType::Timestamp && !call.args.iter().all(|arg| is_foldable(&arg.expr)) {
        return call.overloads("zoned_timestamp");
    }
    let zone = if matches!(call.args.len(), 3 | 7) { call.args.pop() } else { None };
    let local = call.overloads("local_timestamp")?;
    if target == DataType::TimestampNtz && call.args.len() == 2 {
        return Ok(call.build("local_timestamp", target, true));
    }
    match zone {
        Some(zone) if target == DataType::Timestamp => {
            // A bad zone is an error in every mode, whatever the fields are.
            if let Some(Value::String(name)) = zone.expr.as_literal() {
                Zone::parse(name)?;
            }
            call.rewrite("instant_in_zone", [local, zone.expr])
        }
        _ => favilla_functions::cast(local, &target, call.semantics.mode, call.config),
    }
}

#[function("local_timestamp(int, int, int, int, int, decimal(16,6)) -> timestamp_ntz", ansi, internal)]
fn from_fields(year: i32, month: i32, day: i32, hour: i32, minute: i32, micros: i128) -> Result<i64> {
    let micros = micros as i64;
    let second = micros.div_euclid(MICROS_PER_SECOND);
    if second == 60 && micros > MICROS_PER_MINUTE {
        return Err(fraction_of_leap_second(micros as f64 / MICROS_PER_SECOND as f64));
    }
    let days = make_date(year, month, day)?;
    let time = within("hour", hour.into(), 0..=23)? * MICROS_PER_HOUR
        + within("minute", minute.into(), 0..=59)? * MICROS_PER_MINUTE;
    // Exactly 60 seconds roll over into the next minute.
    within("second", second, 0..=60)?;
    datetime::join(days.into(), time + micros).ok_or_else(|| shared::datetime_overflow("make a timestamp"))
}

/// The zone is checked before the fields. Unlike in a constant call, a bad one gives NULL outside ANSI mode.
#[function("zoned_timestamp(int, int, int, int, int, decimal(16,6), string) -> timestamp", ansi, internal)]
fn from_fields_in_zone(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    micros: i128,
    #[prepare(zone_or_error)] named: &Result<Zone>,
) -> Result<i64> {
    let named = named.as_ref().map_err(Clone::clone)?;
    from_fields(year, month, day, hour, minute, micros).map(|local| named.to_instant(local))
}

fn zone_or_error(name: &str) -> Result<Result<Zone>> {
    Ok(Zone::parse(name))
}

#[function("local_timestamp(date, time) -> timestamp_ntz", internal)]
fn from_date_and_time(days: i32, nanos: i64) -> Result<i64> {
    datetime::join(days.into(), nanos / 1000).ok_or_else(|| shared::datetime_overflow("make a timestamp"))
}

#[function("instant_in_zone(timestamp_ntz, string) -> timestamp", ansi, internal)]
fn instant_in_zone(local: i64, #[prepare(Zone::parse)] named: &Zone) -> Result<i64> {
    Ok(named.to_instant(local))
}

/// Returns the calendar interval of these years, months, weeks, days, hours, minutes and seconds.
///
/// ```sql
/// SELECT make_interval(1, 2, 0, 3); -- 1 years 2 months 3 days
/// ```
#[resolver("make_interval", "try_make_interval")]
fn make_interval(call: &mut Invocation) -> Result<Expr> {
    if call.name.starts_with("try_") {
        call.arity(1..=7)?;
        call.semantics.mode = EvalMode::Try;
    }
    with_zeros(call, 6)?.overloads("calendar_interval")
}

#[function("calendar_interval(int, int, int, int, int, int, decimal(18,6)) -> interval", ansi, internal)]
fn calendar_interval(
    years: i32,
    months: i32,
    weeks: i32,
    days: i32,
    hours: i32,
    minutes: i32,
    micros: i128,
) -> Result<IntervalMonthDayNano> {
    let build = || {
        let months = years.checked_mul(12)?.checked_add(months)?;
        Some(IntervalMonthDayNano::new(
            months,
            weeks.checked_mul(7)?.checked_add(days)?,
            total_micros(0, hours, minutes, micros)?,
        ))
    };
    build().ok_or_else(|| shared::arithmetic_overflow("overflow", None))
}

/// Returns the interval of these days, hours, minutes and seconds.
///
/// ```sql
/// SELECT make_dt_interval(1, 30); -- INTERVAL '2 06:00:00' DAY TO SECOND
/// ```
#[resolver("make_dt_interval")]
fn make_dt_interval(call: &mut Invocation) -> Result<Expr> {
    with_zeros(call, 3)?.overloads("make_dt_interval")
}

#[function("make_dt_interval(int, int, int, decimal(18,6)) -> day_time")]
fn day_time_interval(days: i32, hours: i32, minutes: i32, micros: i128) -> Result<i64> {
    total_micros(days, hours, minutes, micros).ok_or_else(interval_overflow)
}

/// Returns the interval of these years and months.
///
/// ```sql
/// SELECT make_ym_interval(1, 14); -- INTERVAL '2-2' YEAR TO MONTH
/// ```
#[function("make_ym_interval(years int = 0, months int = 0) -> year_month")]
fn make_ym_interval(years: i32, months: i32) -> Result<i32> {
    (i64::from(years) * 12 + i64::from(months)).try_into().map_err(|_| interval_overflow())
}

/// Fills in the whole-number fields and then the seconds that were left out.
fn with_zeros<'a, 'b>(call: &'a mut Invocation<'b>, whole_fields: usize) -> Result<&'a mut Invocation<'b>> {
    call.arity(0..=whole_fields + 1)?;
    (0..whole_fields).for_each(|position| call.default(position, 0, DataType::Int));
    call.default(whole_fields, Value::Decimal(0), DataType::Decimal(18, 6));
    Ok(call)
}

fn total_micros(days: i32, hours: i32, minutes: i32, micros: i128) -> Option<i64> {
    let parts = [(days, MICROS_PER_DAY), (hours, MICROS_PER_HOUR), (minutes, MICROS_PER_MINUTE)];
    (parts.into_iter().map(|(count, unit)| i128::from(count) * i128::from(unit)).sum::<i128>() + micros).try_into().ok()
}
