//! Moving dates and timestamps, and measuring between them.

use favilla_functions::datetime::{
    self, Civil, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, SECONDS_PER_DAY, days_in_month,
};
use favilla_functions::errors::{self as shared, datetime_overflow};
use favilla_functions::pattern::{WEEKDAYS, weekday};
use favilla_functions::prelude::*;

use super::errors::{days_not_integer, illegal_day_of_week, invalid_unit};
use super::zone_of;
use crate::uncast;

/// Returns the date some days later (`date_add`) or earlier (`date_sub`).
///
/// ```sql
/// SELECT date_add('2031-05-30', 3); -- 2031-06-02
/// ```
#[resolver("date_add", "dateadd", "date_sub")]
fn move_date(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    let name = if call.name == "date_sub" { "date_minus_days" } else { "date_plus_days" };
    if call.name == "dateadd" {
        call.label = Some(format!("date_add({}, {})", call.args[0].label, call.args[1].label));
    }
    // A wider number is refused rather than narrowed.
    match call.data_type(1) {
        DataType::String if call.is_ansi() => {}
        DataType::String if call.try_constant(1)?.is_some() => {
            let days = favilla_functions::cast(call.expr(1), &DataType::Int, EvalMode::Ansi, call.config)?;
            let days = favilla_functions::evaluate_constant(&days).map_err(|_| days_not_integer(call.name))?;
            call.args[1].expr = Expr::literal(days, DataType::Int);
        }
        _ => drop(uncast::require(call, 1, &[DataType::Int, DataType::Short, DataType::Byte].map(Accepts::Type))?),
    }
    if matches!(call.data_type(0), DataType::Time(_)) {
        call.require(0, &[Accepts::Type(DataType::Date)])?;
    } else if call.data_type(0) == DataType::Null {
        uncast::require(call, 0, &[Accepts::Type(DataType::Date)])?;
    }
    call.overloads(name)
}

/// Returns the number of days from `start` to `end`.
///
/// ```sql
/// SELECT datediff('2031-06-02', '2031-05-30'); -- 3
/// ```
#[function("datediff(end date, start date) -> int", alias = "date_diff")]
fn datediff(end: i32, start: i32) -> i32 {
    end.wrapping_sub(start)
}

/// Returns the date some months later, or that month's last day if it is shorter.
///
/// ```sql
/// SELECT add_months('2031-01-31', 1); -- 2031-02-28
/// ```
#[function("add_months(date, int) -> date")]
fn add_months(date: i32, months: i32) -> Result<i32> {
    datetime::add_months(date, months).ok_or_else(|| shared::arithmetic_overflow("overflow", None))
}

/// Returns the last day of the date's month.
///
/// ```sql
/// SELECT last_day('2032-02-10'); -- 2032-02-29
/// ```
#[function("last_day(date) -> date")]
fn last_day(days: i32) -> i32 {
    let date = Civil::from_days(days);
    days.wrapping_add((days_in_month(date.year, date.month) - date.day) as i32)
}

/// Returns the first later date that falls on the named day, given by two letters, three or all.
///
/// ```sql
/// SELECT next_day('2031-05-09', 'Fri'); -- 2031-05-16
/// ```
#[function("next_day(date, string) -> date", ansi, nullable = always)]
fn next_day(days: i32, name: &str) -> Result<i32> {
    let is_named = |day: &&str| [&day[..2], &day[..3], day].iter().any(|spelling| spelling.eq_ignore_ascii_case(name));
    let target = WEEKDAYS.iter().position(is_named).ok_or_else(|| illegal_day_of_week(name))?;
    Ok(days.wrapping_add(((target + 6 - weekday(days)) % 7 + 1) as i32))
}

/// Returns the months from `start` to `end`: whole if both are the same day of the month or both its last,
/// and otherwise counting 31 days to a month.
///
/// ```sql
/// SELECT months_between('2031-04-30', '2031-02-28'); -- 2.0
/// ```
#[function("months_between(end timestamp, start timestamp, roundOff boolean = true) -> double")]
fn months_between(end: i64, start: i64, round: bool, zone: &Zone) -> f64 {
    let [(end, end_seconds), (start, start_seconds)] = [end, start].map(|instant| {
        let days = zone.split(instant).0;
        (Civil::from_days(days), (instant - zone.join(days.into(), 0).unwrap_or(instant)) / MICROS_PER_SECOND)
    });
    let months = (month_number(&end) - month_number(&start)) as f64;
    let is_last = |date: &Civil| date.day == days_in_month(date.year, date.month);
    if end.day == start.day || (is_last(&end) && is_last(&start)) {
        return months;
    }
    let seconds = (i64::from(end.day) - i64::from(start.day)) * SECONDS_PER_DAY + end_seconds - start_seconds;
    let exact = months + seconds as f64 / (31 * SECONDS_PER_DAY) as f64;
    if round { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact }
}

pub fn month_number(date: &Civil) -> i64 {
    i64::from(date.year) * 12 + i64::from(date.month)
}

#[derive(Clone, Copy)]
enum Step {
    Months(i64),
    Days(i64),
    Micros(i64),
}

fn step(unit: &str, function: &str) -> Result<Step> {
    Ok(match unit.to_uppercase().as_str() {
        "YEAR" => Step::Months(12),
        "QUARTER" => Step::Months(3),
        "MONTH" => Step::Months(1),
        "WEEK" => Step::Days(7),
        "DAY" | "DAYOFYEAR" => Step::Days(1),
        "HOUR" => Step::Micros(MICROS_PER_HOUR),
        "MINUTE" => Step::Micros(MICROS_PER_MINUTE),
        "SECOND" => Step::Micros(MICROS_PER_SECOND),
        "MILLISECOND" => Step::Micros(1000),
        "MICROSECOND" => Step::Micros(1),
        _ => return Err(invalid_unit("unit", function, unit)),
    })
}

/// Returns the timestamp some units later.
///
/// ```sql
/// SELECT timestampadd(HOUR, 30, TIMESTAMP '2031-05-09 00:00:00'); -- 2031-05-10 06:00:00
/// ```
#[function(
    "timestampadd(string, bigint, timestamp) -> timestamp",
    "timestampadd(string, bigint, timestamp_ntz) -> timestamp_ntz"
)]
fn timestampadd(#[prepare(step, "TIMESTAMPADD")] unit: &Step, count: i64, instant: i64, args: &Args) -> Result<i64> {
    let zone = zone_of(args, 2);
    let moved = || match *unit {
        Step::Months(months) => zone.add(instant, count.checked_mul(months)?.try_into().ok()?, 0, 0),
        Step::Days(days) => zone.add(instant, 0, count.checked_mul(days)?, 0),
        Step::Micros(micros) => instant.checked_add(count.checked_mul(micros)?),
    };
    moved().ok_or_else(|| datetime_overflow(format_args!("add {count} units to a timestamp")))
}

/// Returns the whole units from the first timestamp to the second, by the session's clock.
///
/// ```sql
/// SELECT timestampdiff(MONTH, DATE '2031-01-31', DATE '2031-03-30'); -- 1
/// ```
#[function("timestampdiff(string, timestamp, timestamp) -> bigint")]
fn timestampdiff(#[prepare(step, "TIMESTAMPDIFF")] unit: &Step, start: i64, end: i64, zone: &Zone) -> i64 {
    let (start, end) = (zone.to_local(start), zone.to_local(end));
    match *unit {
        Step::Micros(micros) => ((i128::from(end) - i128::from(start)) / i128::from(micros)) as i64,
        Step::Days(days) => ((i128::from(end) - i128::from(start)) / i128::from(days * MICROS_PER_DAY)) as i64,
        Step::Months(months) => {
            let ((start_days, start_time), (end_days, end_time)) = (datetime::split(start), datetime::split(end));
            // The last day counts only once its time of day is reached.
            let unfinished = i32::from(end_days > start_days && end_time < start_time)
                - i32::from(end_days < start_days && end_time > start_time);
            let packed = |days| {
                let date = Civil::from_days(days);
                month_number(&date) * 32 + i64::from(date.day)
            };
            (packed(end_days - unfinished) - packed(start_days)) / 32 / months
        }
    }
}
