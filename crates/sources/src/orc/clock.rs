//! ORC's timestamps: seconds since 2015 began in the writer's zone, and nanoseconds.
//!
//! A reader keeps the writer's wall clock, and Spark takes it in the zone of the machine, not of the session.
//!
//! Writers round the seconds of negative times towards zero, and readers undo that. So the last second of 1969 looks
//! like the first of 1970, and Spark reads it as that. We tell the two apart by one odd nanosecond, which Spark ignores.

use std::sync::LazyLock;

use favilla_binary::calendar::{FIRST_MODERN_MICROS, MACHINE_ZONE, gregorian_day, standard_offset, with_day};
use favilla_functions::datetime::{MICROS_PER_SECOND, NANOS_PER_MICRO, Zone};

/// How the footer of our own files begins its `software_version`.
pub const SOFTWARE: &str = "Favilla";
const START_OF_2015: i64 = 1_420_070_400 * MICROS_PER_SECOND;
/// Seconds are rounded only for fractions of at least a millisecond.
const ROUNDED_NANOS: i64 = 1_000_000;

pub static MACHINE: LazyLock<Zone> = LazyLock::new(|| Zone::find(&MACHINE_ZONE).unwrap_or(Zone::UTC));

/// The machine's zone as Java names it.
pub fn machine_zone_id() -> String {
    format!("{}{}", if MACHINE_ZONE.starts_with(['+', '-']) { "GMT" } else { "" }, *MACHINE_ZONE)
}

#[derive(Clone)]
pub struct Clock {
    writer: Zone,
    reader: Zone,
    is_same_zone: bool,
    epoch_seconds: i64,
    pub has_hybrid_calendar: bool,
    pub is_ours: bool,
}

impl Clock {
    pub fn new(writer: Zone, reader: Zone) -> Self {
        let is_same_zone = writer.fixed_offset() == reader.fixed_offset() && writer.region() == reader.region();
        let epoch_seconds = writer.to_instant(START_OF_2015) / MICROS_PER_SECOND;
        Self { writer, reader, is_same_zone, epoch_seconds, has_hybrid_calendar: false, is_ours: false }
    }

    #[inline]
    pub fn decode(&self, seconds: i64, packed_nanos: i64) -> i64 {
        const SCALES: [i64; 8] = [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = (packed_nanos >> 3).wrapping_mul(SCALES[packed_nanos as usize & 7]);
        let seconds = seconds.wrapping_add(self.epoch_seconds);
        let was_rounded = nanos >= ROUNDED_NANOS && (seconds < 0 || (seconds == 0 && self.is_ours && nanos % 2 == 1));
        let whole = (seconds - i64::from(was_rounded && seconds > i64::MIN)).wrapping_mul(MICROS_PER_SECOND);
        let instant = whole.wrapping_add(nanos.div_euclid(NANOS_PER_MICRO));
        if instant < FIRST_MODERN_MICROS {
            let wall = instant.saturating_add(standard_offset(&self.writer));
            self.reader.to_instant(if self.has_hybrid_calendar { with_day(wall, gregorian_day) } else { wall })
        } else if self.is_same_zone {
            instant
        } else {
            self.reader.to_instant(self.writer.to_local(instant))
        }
    }

    /// The seconds and the packed nanoseconds.
    #[inline]
    pub fn encode(&self, mut instant: i64) -> (i64, i64) {
        if instant < FIRST_MODERN_MICROS {
            instant = self.writer.to_local(instant).saturating_sub(standard_offset(&self.writer));
        }
        let (mut seconds, micros) = (instant.div_euclid(MICROS_PER_SECOND), instant.rem_euclid(MICROS_PER_SECOND));
        // The three low bits count the trailing zeros, less one.
        let mut packed = match micros {
            0 => 0,
            _ if micros % 1000 == 0 => (micros / 1000) << 3 | 5,
            _ => micros << 3 | 2,
        };
        if seconds < 0 && micros * NANOS_PER_MICRO >= ROUNDED_NANOS {
            seconds += 1;
            if seconds == 0 {
                packed = (micros * NANOS_PER_MICRO + 1) << 3;
            }
        }
        (seconds - self.epoch_seconds, packed)
    }
}
