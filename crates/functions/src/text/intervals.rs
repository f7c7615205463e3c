//! Intervals as text. `favilla_common::interval` reads them.

use favilla_common::types::IntervalUnit::{self, *};

use super::{write_fraction, write_integer, write_padded};
use crate::datetime::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

/// In months or in microseconds.
pub fn unit_size(unit: IntervalUnit) -> i64 {
    [12, 1, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND][unit as usize]
}

/// Writes `INTERVAL '1-2' YEAR TO MONTH`.
pub fn write_year_month(months: i32, first: IntervalUnit, last: IntervalUnit, out: &mut String) {
    write_fields(months.into(), first, last, out);
}

/// Writes `INTERVAL '1 02:03' DAY TO MINUTE`.
pub fn write_day_time(micros: i64, first: IntervalUnit, last: IntervalUnit, out: &mut String) {
    write_fields(micros, first, last, out);
}

fn write_fields(value: i64, first: IntervalUnit, last: IntervalUnit, out: &mut String) {
    out.push_str(if value < 0 { "INTERVAL '-" } else { "INTERVAL '" });
    let mut rest = value.unsigned_abs();
    let fields = [(Year, ""), (Month, "-"), (Day, ""), (Hour, " "), (Minute, ":"), (Second, ":")];
    for &(unit, separator) in &fields[first as usize..=last as usize] {
        out.push_str(if unit == first { "" } else { separator });
        write_padded(rest / unit_size(unit) as u64, if unit > Day { 2 } else { 1 }, out);
        rest %= unit_size(unit) as u64;
    }
    if last == Second {
        write_fraction(rest, 6, out);
    }
    let name = |unit: IntervalUnit| unit.name().chars().map(|letter| letter.to_ascii_uppercase());
    out.extend("' ".chars().chain(name(first)));
    if first != last {
        out.extend(" TO ".chars().chain(name(last)));
    }
}

/// Writes `1 years 2 days 3.5 seconds`.
pub fn write_calendar_interval(months: i32, days: i32, micros: i64, out: &mut String) {
    let (start, months, seconds) = (out.len(), i64::from(months), micros % MICROS_PER_MINUTE);
    let (hours, minutes) = (micros / MICROS_PER_HOUR, micros % MICROS_PER_HOUR / MICROS_PER_MINUTE);
    for (count, unit) in
        [(months / 12, Year), (months % 12, Month), (days.into(), Day), (hours, Hour), (minutes, Minute)]
    {
        if count != 0 {
            write_integer(count, out);
            out.extend([" ", unit.name(), "s "]);
        }
    }
    if seconds != 0 || out.len() == start {
        out.extend((seconds < 0).then_some('-'));
        write_integer(seconds.abs() / MICROS_PER_SECOND, out);
        write_fraction((seconds.abs() % MICROS_PER_SECOND) as u64, 6, out);
        out.push_str(" seconds ");
    }
    out.pop();
}
