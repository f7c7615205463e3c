//! Very old dates and timestamps, which Spark 2 and Hive counted in the Julian calendar.
//!
//! Before 1900 those writers also gave each zone its present standard offset, where we use its local mean time.
//! Rebasing keeps the date and the time on the clock.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType as Arrow, Date32Type, TimestampMicrosecondType};
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, Options, Result};
use favilla_functions::datetime::{Civil, MICROS_PER_DAY, Zone};

use super::footer::Footer;
use crate::errors;
use crate::settings::{DATETIME_REBASE, INT96_REBASE, RebaseMode, option_or};

pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";
pub const LEGACY_KEY: &str = "org.apache.spark.legacyDateTime";
pub const LEGACY_INT96_KEY: &str = "org.apache.spark.legacyINT96";
pub const ZONE_KEY: &str = "org.apache.spark.timeZone";

favilla_common::conditions! {
    ancient_write(format: Text, config: Quoted)
        = Upgrade, "INCONSISTENT_BEHAVIOR_CROSS_VERSION.WRITE_ANCIENT_DATETIME", "42K0B",
        "Spark 2 and Hive would misread a very old date or timestamp in this {format} file. \
         Set {config} to LEGACY to write it in their calendar, or to CORRECTED.";
}

/// 1582-10-15, since when the calendars agree.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900-01-01, since when the zones' offsets agree.
const FIRST_MODERN_MICROS: i64 = -25_567 * MICROS_PER_DAY;
/// The Julian day number of 1970-01-01.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;
/// 0000-03-01 in the Julian calendar.
const JULIAN_ORIGIN_DAY: i64 = -719_470;

/// What to do with values from before the calendars agree.
#[derive(Clone)]
pub enum Ancient {
    FromLegacy(Zone),
    ToLegacy(Zone),
    RefuseToRead { setting: &'static str, option: &'static str },
    RefuseToWrite { setting: &'static str },
}

/// The treatment of one file's values; `None` where they use our calendar.
pub struct Calendars {
    pub int96: Option<Ancient>,
    pub other: Option<Ancient>,
}

impl Calendars {
    pub fn of(footer: &Footer, options: &Options, config: &Config) -> Result<Self> {
        let rebase = || {
            let zone = footer.property(ZONE_KEY).and_then(Zone::find);
            zone.map_or_else(|| Zone::parse(&config.get(TIME_ZONE)), Ok).map(Ancient::FromLegacy)
        };
        let treatment = |first_version, legacy_key, option, setting: favilla_common::config::Setting<RebaseMode>| {
            let key = setting.key();
            Ok(match footer.property(SPARK_VERSION_KEY) {
                Some(version) => {
                    (version < first_version || footer.property(legacy_key).is_some()).then(rebase).transpose()?
                }
                None => match option_or(options, option, config, setting)? {
                    RebaseMode::Corrected => None,
                    RebaseMode::Legacy => Some(rebase()?),
                    RebaseMode::Exception => Some(Ancient::RefuseToRead { setting: key, option }),
                },
            }) as Result<_>
        };
        Ok(Self {
            int96: treatment("3.1.0", LEGACY_INT96_KEY, "int96RebaseMode", INT96_REBASE)?,
            other: treatment("3.0.0", LEGACY_KEY, "datetimeRebaseMode", DATETIME_REBASE)?,
        })
    }
}

impl Ancient {
    /// Takes dates, or timestamps in microseconds.
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if array.data_type() == &Arrow::Date32 {
            let days = array.as_primitive::<Date32Type>();
            let day = |day| if day >= FIRST_GREGORIAN_DAY { Ok(day) } else { self.day(day) };
            return Ok(Arc::new(days.try_unary::<_, Date32Type, _>(day)?));
        }
        let instant = |micros| if micros >= FIRST_MODERN_MICROS { Ok(micros) } else { self.instant(micros) };
        let rebased =
            array.as_primitive::<TimestampMicrosecondType>().try_unary::<_, TimestampMicrosecondType, _>(instant)?;
        Ok(Arc::new(rebased.with_data_type(array.data_type().clone())))
    }

    fn day(&self, day: i32) -> Result<i32> {
        match self {
            Self::FromLegacy(_) => Ok(rebase(day)),
            Self::ToLegacy(_) => Ok(to_hybrid(day)),
            Self::RefuseToRead { setting, option } => Err(errors::ancient_read("Parquet", setting, option)),
            Self::RefuseToWrite { setting } => Err(ancient_write("Parquet", setting)),
        }
    }

    fn instant(&self, micros: i64) -> Result<i64> {
        let rebased = |local: i64| {
            let day = local.div_euclid(MICROS_PER_DAY) as i32;
            Ok(local.saturating_add(i64::from(self.day(day)? - day) * MICROS_PER_DAY)) as Result<_>
        };
        Ok(match self {
            Self::FromLegacy(zone) => zone.to_instant(rebased(micros.saturating_add(standard_offset(zone)))?),
            Self::ToLegacy(zone) => rebased(zone.to_local(micros))?.saturating_sub(standard_offset(zone)),
            _ => rebased(micros)?,
        })
    }
}

/// A zone's present offset without summer time, in microseconds.
fn standard_offset(zone: &Zone) -> i64 {
    let offset = |month| {
        let instant = Civil { year: 2036, month, day: 1 }.days() * MICROS_PER_DAY;
        zone.to_local(instant) - instant
    };
    offset(1).min(offset(7))
}

/// The nanoseconds of the day, then its Julian number.
pub fn int96(micros: i64) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&(micros.rem_euclid(MICROS_PER_DAY) * 1000).to_le_bytes());
    bytes[8..].copy_from_slice(&((micros.div_euclid(MICROS_PER_DAY) + EPOCH_JULIAN_DAY) as i32).to_le_bytes());
    bytes
}

/// Undoes [`rebase`]. The ten days that the hybrid calendar skips become the one after them.
fn to_hybrid(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    let Civil { year, month, .. } = Civil::from_days(day);
    let year = year - i32::from(month < 3);
    let day_of_year = i64::from(day) - Civil { year, month: 3, day: 1 }.days();
    ((JULIAN_ORIGIN_DAY + (1461 * i64::from(year)).div_euclid(4) + day_of_year) as i32).min(FIRST_GREGORIAN_DAY)
}

/// The day that has the same year, month and day in our calendar as `day` had in the hybrid one.
fn rebase(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Years start in March here, so that a leap day ends its year.
    let elapsed = i64::from(day) - JULIAN_ORIGIN_DAY;
    let year = (4 * elapsed + 3).div_euclid(1461);
    let day_of_year = elapsed - (1461 * year).div_euclid(4);
    (Civil { year: year as i32, month: 3, day: 1 }.days() + day_of_year) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_spelling() {
        let spelling = |day| Some(Civil::from_days(rebase(day))).map(|date| (date.year, date.month, date.day));
        assert_eq!(spelling(FIRST_GREGORIAN_DAY), Some((1582, 10, 15)));
        assert_eq!(spelling(FIRST_GREGORIAN_DAY - 1), Some((1582, 10, 4)));
        assert_eq!(spelling(-719_164), Some((1, 1, 1)));
        assert!((-800_000..FIRST_GREGORIAN_DAY - 10).step_by(7).all(|day| rebase(to_hybrid(day)) == day));
    }
}
