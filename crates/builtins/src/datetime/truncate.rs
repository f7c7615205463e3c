//! Rounding dates and timestamps down.

use favilla_functions::datetime::{Civil, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use favilla_functions::pattern::weekday;
use favilla_functions::prelude::*;

#[derive(Clone, Copy)]
enum Level {
    Months(u32),
    Week,
    Day,
    Micros(i64),
    Unknown,
}

fn level(name: &str) -> Result<Level> {
    Ok(match name.to_uppercase().as_str() {
        "YEAR" | "YYYY" | "YY" => Level::Months(12),
        "QUARTER" => Level::Months(3),
        "MONTH" | "MON" | "MM" => Level::Months(1),
        "WEEK" => Level::Week,
        "DAY" | "DD" => Level::Day,
        "HOUR" => Level::Micros(MICROS_PER_HOUR),
        "MINUTE" => Level::Micros(MICROS_PER_MINUTE),
        "SECOND" => Level::Micros(MICROS_PER_SECOND),
        "MILLISECOND" => Level::Micros(1000),
        "MICROSECOND" => Level::Micros(1),
        _ => Level::Unknown,
    })
}

/// Returns the first day of the date's year, quarter, month or week; NULL for any other unit.
///
/// ```sql
/// SELECT trunc('2031-05-09', 'quarter'); -- 2031-04-01
/// ```
#[function("trunc(date, string) -> date")]
fn trunc(days: i32, #[prepare(level)] level: &Level) -> Option<i32> {
    match *level {
        Level::Months(months) => {
            let date = Civil::from_days(days);
            Civil { month: (date.month - 1) / months * months + 1, day: 1, ..date }.days().try_into().ok()
        }
        Level::Week => days.checked_sub(weekday(days) as i32),
        _ => None,
    }
}

/// Returns the timestamp rounded down to a unit from year to microsecond; NULL for any other unit.
///
/// ```sql
/// SELECT date_trunc('hour', '2031-05-09 17:04:33'); -- 2031-05-09 17:00:00
/// ```
#[function("date_trunc(string, timestamp) -> timestamp")]
fn date_trunc(#[prepare(level)] level: &Level, instant: i64, zone: &Zone) -> Option<i64> {
    let (days, micros_of_day) = zone.split(instant);
    match *level {
        Level::Months(_) | Level::Week | Level::Unknown => zone.join(trunc(days, level)?.into(), 0),
        Level::Day => zone.join(days.into(), 0),
        Level::Micros(unit) => Some(
            zone.to_instant_near(zone.to_local(instant).checked_sub(micros_of_day % unit)?, zone.offset_at(instant)),
        ),
    }
}

// With a constant unit that it cannot use, Spark gives NULL without computing the value, so that cannot fail.
#[resolver("trunc", "date_trunc")]
fn truncate(call: &mut Invocation) -> Result<Expr> {
    let expr = call.overloads(call.name)?;
    let is_date = call.name == "trunc";
    let unit = call.try_constant(usize::from(is_date)).unwrap_or_default();
    let is_useless = match unit.as_ref().and_then(Value::as_str).map(level).transpose()? {
        Some(Level::Unknown) => true,
        Some(Level::Day | Level::Micros(_)) => is_date,
        _ => false,
    };
    Ok(if is_useless { Expr::null(expr.data_type().clone()) } else { expr })
}
