//! Very old dates and timestamps, which Spark 2, Hive and Java's old classes count in a hybrid calendar.
//!
//! That calendar is Julian before 1582-10-15, and gives each zone its present standard offset before 1900.
//! Rebasing changes the count so that the date and the time of day keep their spelling.

use std::sync::LazyLock;

use favilla_common::{Error, Result};
use favilla_functions::datetime::{Civil, MICROS_PER_DAY, MICROS_PER_SECOND, Zone};

favilla_common::setting_choices!(RebaseMode { Corrected = "CORRECTED", Legacy = "LEGACY", Exception = "EXCEPTION" });

favilla_common::conditions! {
    ancient_read(format: Text, config: Quoted, option: Quoted)
        = Upgrade, "INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME", "42K0B",
        "A {format} file holds a very old date or timestamp and does not name its calendar. \
         Set {config} or the option {option} to LEGACY or CORRECTED.";

    ancient_write(format: Text, config: Quoted)
        = Upgrade, "INCONSISTENT_BEHAVIOR_CROSS_VERSION.WRITE_ANCIENT_DATETIME", "42K0B",
        "Readers of {format} disagree on the calendar of very old dates and timestamps. \
         Set {config} to LEGACY or CORRECTED.";
}

/// 1582-10-15, since when the calendars agree.
pub const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900-01-01, since when the zones' offsets agree.
pub const FIRST_MODERN_MICROS: i64 = -25_567 * MICROS_PER_DAY;
/// 0000-03-01 in the Julian calendar.
const JULIAN_ORIGIN_DAY: i64 = -719_470;
/// A day in January 2030 and one in July, of which at least one is in standard time.
const PRESENT_DAYS: [i64; 2] = [21_929, 22_110];

/// How a file counts the values from before the calendars agree.
#[derive(Clone)]
pub enum Calendar {
    Gregorian,
    Hybrid(Zone),
    /// Such a value raises this.
    Undecided(Error),
}

impl Calendar {
    pub fn new(mode: RebaseMode, zone: Zone, refusal: impl FnOnce() -> Error) -> Self {
        match mode {
            RebaseMode::Corrected => Self::Gregorian,
            RebaseMode::Legacy => Self::Hybrid(zone),
            RebaseMode::Exception => Self::Undecided(refusal()),
        }
    }

    pub fn is_gregorian(&self) -> bool {
        matches!(self, Self::Gregorian)
    }

    pub fn read_date(&self, day: i32) -> Result<i32> {
        self.rebase(day, FIRST_GREGORIAN_DAY, |_| gregorian_day(day))
    }

    pub fn write_date(&self, day: i32) -> Result<i32> {
        self.rebase(day, FIRST_GREGORIAN_DAY, |_| hybrid_day(day))
    }

    pub fn read_timestamp(&self, micros: i64) -> Result<i64> {
        self.rebase(micros, FIRST_MODERN_MICROS, |zone| {
            zone.to_instant(with_day(micros.saturating_add(standard_offset(zone)), gregorian_day))
        })
    }

    pub fn write_timestamp(&self, micros: i64) -> Result<i64> {
        self.rebase(micros, FIRST_MODERN_MICROS, |zone| {
            with_day(zone.to_local(micros), hybrid_day).saturating_sub(standard_offset(zone))
        })
    }

    #[inline]
    fn rebase<T: Ord>(&self, value: T, agreed_from: T, convert: impl FnOnce(&Zone) -> T) -> Result<T> {
        match self {
            Self::Hybrid(zone) if value < agreed_from => Ok(convert(zone)),
            Self::Undecided(error) if value < agreed_from => Err(error.clone()),
            _ => Ok(value),
        }
    }
}

/// The name of the zone that this process runs in, which is a JVM's default zone.
pub static MACHINE_ZONE: LazyLock<String> = LazyLock::new(|| {
    let zone = jiff::tz::TimeZone::system();
    match zone.iana_name() {
        Some(name) => name.into(),
        None => {
            let minutes = zone.to_offset(jiff::Timestamp::now()).seconds() / 60;
            format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
        }
    }
});

/// The microseconds by which the zone's standard time is now ahead of UTC.
pub fn standard_offset(zone: &Zone) -> i64 {
    let [january, july] = PRESENT_DAYS.map(|day| zone.offset_at(day * MICROS_PER_DAY));
    i64::from(january.min(july)) * MICROS_PER_SECOND
}

/// The same time of day, on the day that `rebase` gives.
pub fn with_day(local: i64, rebase: fn(i32) -> i32) -> i64 {
    let day = local.div_euclid(MICROS_PER_DAY) as i32;
    local.saturating_add(i64::from(rebase(day) - day) * MICROS_PER_DAY)
}

/// The day that has the same year, month and day in our calendar as `day` has in the hybrid one.
pub fn gregorian_day(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Years start in March here, so that a leap day ends its year.
    let elapsed = i64::from(day) - JULIAN_ORIGIN_DAY;
    let year = (4 * elapsed + 3).div_euclid(1461);
    let day_of_year = elapsed - (1461 * year).div_euclid(4);
    (Civil { year: year as i32, month: 3, day: 1 }.days() + day_of_year) as i32
}

/// The inverse of [`gregorian_day`]. The ten days that the hybrid calendar lacks become the day after them.
pub fn hybrid_day(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    let date = Civil::from_days(day);
    let year = date.year - i32::from(date.month < 3);
    let day_of_year = i64::from(day) - Civil { year, month: 3, day: 1 }.days();
    let julian = JULIAN_ORIGIN_DAY + (1461 * i64::from(year)).div_euclid(4) + day_of_year;
    julian.clamp(i32::MIN.into(), FIRST_GREGORIAN_DAY.into()) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_spelling() {
        let spelling = |day| Some(Civil::from_days(gregorian_day(day))).map(|date| (date.year, date.month, date.day));
        assert_eq!(spelling(FIRST_GREGORIAN_DAY), Some((1582, 10, 15)));
        assert_eq!(spelling(FIRST_GREGORIAN_DAY - 1), Some((1582, 10, 4)));
        assert_eq!(spelling(-719_164), Some((1, 1, 1)));
        assert!((-800_000..FIRST_GREGORIAN_DAY - 10).all(|day| gregorian_day(hybrid_day(day)) == day));
    }
}
