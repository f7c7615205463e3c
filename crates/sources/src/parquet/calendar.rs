//! Very old dates and timestamps, which Spark 2 and Hive counted in the Julian calendar.
//!
//! Dates are rebased, and so are timestamps that were written in UTC. In other zones the old writers also used other
//! offsets before 1900, so we refuse such timestamps.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType as Arrow, Date32Type, TimestampMicrosecondType};
use favilla_common::errors::unsupported;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, Options, Result};
use favilla_functions::datetime::{Civil, MICROS_PER_DAY, Zone};

use super::footer::Footer;
use crate::errors;
use crate::settings::{DATETIME_REBASE, INT96_REBASE, RebaseMode, option_or};

pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";

/// 1582-10-15, since when the calendars agree.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900-01-01, since when the zones' offsets agree.
const FIRST_MODERN_MICROS: i64 = -25_567 * MICROS_PER_DAY;
/// 0000-03-01 in the Julian calendar.
const JULIAN_ORIGIN_DAY: i64 = -719_470;

/// What to do with values from before the calendars agree.
#[derive(Clone, Copy)]
pub enum Ancient {
    Rebase { in_utc: bool },
    RefuseToRead { setting: &'static str, option: &'static str },
    RefuseToWrite,
}

/// The treatment of one file's values; `None` where they use our calendar.
#[derive(Clone, Copy, Default)]
pub struct Calendars {
    pub int96: Option<Ancient>,
    pub other: Option<Ancient>,
}

impl Calendars {
    pub fn of(footer: &Footer, options: &Options, config: &Config) -> Result<Self> {
        let zone = footer.property("org.apache.spark.timeZone").map_or_else(|| config.get(TIME_ZONE), String::from);
        let rebase = || Ancient::Rebase { in_utc: Zone::parse(&zone).is_ok_and(|zone| zone.fixed_offset() == Some(0)) };
        let treatment = |first_version, legacy_key, option, setting: favilla_common::config::Setting<RebaseMode>| {
            let key = setting.key();
            Ok(match footer.property(SPARK_VERSION_KEY) {
                Some(version) => (version < first_version || footer.property(legacy_key).is_some()).then(rebase),
                None => match option_or(options, option, config, setting)? {
                    RebaseMode::Corrected => None,
                    RebaseMode::Legacy => Some(rebase()),
                    RebaseMode::Exception => Some(Ancient::RefuseToRead { setting: key, option }),
                },
            }) as Result<_>
        };
        Ok(Self {
            int96: treatment("3.1.0", "org.apache.spark.legacyINT96", "int96RebaseMode", INT96_REBASE)?,
            other: treatment("3.0.0", "org.apache.spark.legacyDateTime", "datetimeRebaseMode", DATETIME_REBASE)?,
        })
    }
}

impl Ancient {
    /// Takes dates, or timestamps in microseconds.
    pub fn apply(self, array: &ArrayRef) -> Result<ArrayRef> {
        let refusal = || match self {
            Self::Rebase { .. } => unsupported("legacy Parquet timestamps before 1900 that were not written in UTC"),
            Self::RefuseToRead { setting, option } => errors::ancient_read("Parquet", setting, option),
            Self::RefuseToWrite => {
                unsupported("writing very old dates or timestamps in a rebase mode other than CORRECTED")
            }
        };
        if array.data_type() == &Arrow::Date32 {
            return Ok(Arc::new(array.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(
                |day| match self {
                    _ if day >= FIRST_GREGORIAN_DAY => Ok(day),
                    Self::Rebase { .. } => Ok(rebase(day)),
                    _ => Err(refusal()),
                },
            )?));
        }
        let rebased =
            array.as_primitive::<TimestampMicrosecondType>().try_unary::<_, TimestampMicrosecondType, _>(|micros| {
                let day = micros.div_euclid(MICROS_PER_DAY) as i32;
                match self {
                    _ if micros >= FIRST_MODERN_MICROS => Ok(micros),
                    Self::Rebase { in_utc: true } => {
                        Ok(micros.saturating_add(i64::from(rebase(day) - day) * MICROS_PER_DAY))
                    }
                    _ => Err(refusal()),
                }
            })?;
        Ok(Arc::new(rebased.with_data_type(array.data_type().clone())))
    }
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
    }
}
