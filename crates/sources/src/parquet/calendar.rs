//! Which calendar a file's very old dates and timestamps are in, and the bytes of INT96.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType as Arrow, Date32Type, TimestampMicrosecondType};
use favilla_binary::calendar::{Calendar, ancient_read};
use favilla_binary::{LEGACY_CALENDAR_KEY, REBASE_ZONE_KEY, SPARK_VERSION_KEY};
use favilla_common::config::Setting;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, Options, Result};
use favilla_functions::datetime::{MICROS_PER_DAY, Zone};

use super::footer::Footer;
use crate::settings::{DATETIME_REBASE, INT96_REBASE, RebaseMode, option_or};

pub const LEGACY_INT96_KEY: &str = "org.apache.spark.legacyINT96";

/// The Julian day number of 1970-01-01.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;

/// What to do with values from before the calendars agree.
#[derive(Clone)]
pub enum Ancient {
    Read(Calendar),
    Write(Calendar),
}

/// The treatment of one file's values; `None` where they use our calendar.
pub struct Calendars {
    pub int96: Option<Ancient>,
    pub other: Option<Ancient>,
}

impl Calendars {
    pub fn of(footer: &Footer, options: &Options, config: &Config) -> Result<Self> {
        let treatment = |first_version, legacy_key, option, setting: Setting<RebaseMode>| -> Result<_> {
            let key = setting.key();
            let mode = match footer.property(SPARK_VERSION_KEY) {
                Some(version) if version < first_version || footer.property(legacy_key).is_some() => RebaseMode::Legacy,
                Some(_) => RebaseMode::Corrected,
                None => option_or(options, option, config, setting)?,
            };
            if mode == RebaseMode::Corrected {
                return Ok(None);
            }
            let zone = footer.property(REBASE_ZONE_KEY).and_then(Zone::find);
            let zone = zone.map_or_else(|| Zone::parse(&config.get(TIME_ZONE)), Ok)?;
            Ok(Some(Ancient::Read(Calendar::new(mode, zone, || ancient_read("Parquet", key, option)))))
        };
        Ok(Self {
            int96: treatment("3.1.0", LEGACY_INT96_KEY, "int96RebaseMode", INT96_REBASE)?,
            other: treatment("3.0.0", LEGACY_CALENDAR_KEY, "datetimeRebaseMode", DATETIME_REBASE)?,
        })
    }
}

impl Ancient {
    /// Takes dates, or timestamps in microseconds.
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if array.data_type() == &Arrow::Date32 {
            let days = array.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(|day| match self {
                Self::Read(calendar) => calendar.read_date(day),
                Self::Write(calendar) => calendar.write_date(day),
            });
            return Ok(Arc::new(days?));
        }
        let instants = array.as_primitive::<TimestampMicrosecondType>();
        let instants = instants.try_unary::<_, TimestampMicrosecondType, _>(|micros| match self {
            Self::Read(calendar) => calendar.read_timestamp(micros),
            Self::Write(calendar) => calendar.write_timestamp(micros),
        });
        Ok(Arc::new(instants?.with_data_type(array.data_type().clone())))
    }
}

/// The nanoseconds of the day, then its Julian number.
pub fn int96(micros: i64) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&(micros.rem_euclid(MICROS_PER_DAY) * 1000).to_le_bytes());
    bytes[8..].copy_from_slice(&((micros.div_euclid(MICROS_PER_DAY) + EPOCH_JULIAN_DAY) as i32).to_le_bytes());
    bytes
}
