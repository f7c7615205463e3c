//! Time zones, named as Java names them.

use favilla_common::Result;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{DAYS_PER_CYCLE, MICROS_PER_DAY, MICROS_PER_SECOND, SECONDS_PER_DAY, add_months};
use crate::errors;

/// The abbreviations that Java accepts as zones.
const SHORT_IDS: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

#[derive(Clone, Debug)]
pub struct Zone {
    /// Seconds east of UTC, where there is no region.
    offset: i32,
    region: Option<TimeZone>,
}

impl Zone {
    pub const UTC: Self = Self::fixed(0);

    pub const fn fixed(seconds: i32) -> Self {
        Self { offset: seconds, region: None }
    }

    pub fn parse(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| errors::invalid_time_zone(name))
    }

    pub fn find(name: &str) -> Option<Self> {
        if matches!(name, "UTC" | "Z" | "GMT" | "UT" | "Etc/UTC") {
            return Some(Self::UTC);
        }
        let name = SHORT_IDS.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        if offset.starts_with(['+', '-']) {
            return parse_offset(offset).map(Self::fixed);
        }
        // The database ignores case, and Java does not.
        let region = TimeZone::get(name).ok().filter(|region| region.iana_name() == Some(name))?;
        Some(Self { offset: 0, region: Some(region) })
    }

    pub fn fixed_offset(&self) -> Option<i32> {
        self.region.is_none().then_some(self.offset)
    }

    pub fn region(&self) -> Option<&TimeZone> {
        self.region.as_ref()
    }

    /// Seconds east of UTC.
    #[inline]
    pub fn offset_at(&self, instant: i64) -> i32 {
        match &self.region {
            None => self.offset,
            Some(region) => region.to_offset(in_range(instant.div_euclid(MICROS_PER_SECOND))).seconds(),
        }
    }

    /// The offset in which to read a wall clock: the one before a gap or an overlap, unless `preferred` is valid.
    #[inline]
    fn offset_for(&self, local_seconds: i64, preferred: Option<i32>) -> i64 {
        let Some(region) = &self.region else { return i64::from(self.offset) * MICROS_PER_SECOND };
        let offset = match region.to_ambiguous_timestamp(Offset::UTC.to_datetime(in_range(local_seconds))).offset() {
            AmbiguousOffset::Fold { after, .. } if Some(after.seconds()) == preferred => after,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
            AmbiguousOffset::Unambiguous { offset } => offset,
        };
        i64::from(offset.seconds()) * MICROS_PER_SECOND
    }

    /// Saturates within hours of the ends of time; [`Zone::split`] is exact there.
    #[inline]
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset_at(instant)) * MICROS_PER_SECOND)
    }

    /// A time that the clocks skipped moves forward, and one that they showed twice is the earlier.
    #[inline]
    pub fn to_instant(&self, local: i64) -> i64 {
        local.saturating_sub(self.offset_for(local.div_euclid(MICROS_PER_SECOND), None))
    }

    /// Like [`Zone::to_instant`], but keeps `offset` for a time that the clocks showed twice.
    pub fn to_instant_near(&self, local: i64, offset: i32) -> i64 {
        local.saturating_sub(self.offset_for(local.div_euclid(MICROS_PER_SECOND), Some(offset)))
    }

    /// The local date, and the microseconds since its midnight.
    #[inline]
    pub fn split(&self, instant: i64) -> (i32, i64) {
        let (days, micros) = super::split(instant);
        let (carry, micros) = super::split(micros + i64::from(self.offset_at(instant)) * MICROS_PER_SECOND);
        (days + carry, micros)
    }

    /// The instant of a local date and time, if it is in range.
    #[inline]
    pub fn join(&self, days: i64, micros_of_day: i64) -> Option<i64> {
        self.join_near(days, micros_of_day, None)
    }

    #[inline]
    fn join_near(&self, days: i64, micros: i64, offset: Option<i32>) -> Option<i64> {
        let seconds = days.checked_mul(SECONDS_PER_DAY)?.checked_add(micros.div_euclid(MICROS_PER_SECOND))?;
        super::join(days, micros.checked_sub(self.offset_for(seconds, offset))?)
    }

    /// Moves the local date by months and then days, and then lets `micros` elapse.
    pub fn add(&self, mut instant: i64, months: i32, days: i64, micros: i64) -> Option<i64> {
        for (months, days) in [(months, 0), (0, days)].into_iter().filter(|step| *step != (0, 0)) {
            let (date, time) = self.split(instant);
            let date = if months == 0 { date } else { add_months(date, months)? };
            instant = self.join_near(days.checked_add(date.into())?, time, Some(self.offset_at(instant)))?;
        }
        instant.checked_add(micros)
    }

    /// Adds a day-time interval, whose whole days are days of the calendar.
    pub fn add_day_time(&self, instant: i64, micros: i64) -> Option<i64> {
        match self.region {
            None => instant.checked_add(micros),
            Some(_) => self.add(instant, 0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY),
        }
    }
}

/// A moment in jiff's range at which every zone has the same offset as at `seconds`.
fn in_range(seconds: i64) -> Timestamp {
    const CYCLE: i64 = DAYS_PER_CYCLE * SECONDS_PER_DAY;
    const LIMIT: i64 = 10 * CYCLE;
    let seconds = if seconds > LIMIT { LIMIT + seconds % CYCLE } else { seconds.max(-LIMIT) };
    Timestamp::from_second(seconds).expect("jiff covers these years")
}

/// Reads `+h`, `+hh`, `+hhmm`, `+hhmmss`, `+h:m` and `+h:mm:ss`, up to 18 hours.
fn parse_offset(text: &str) -> Option<i32> {
    let (negative, body) = crate::text::split_sign(text);
    let number = |part: &str| {
        let valid = (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
        part.parse::<i32>().ok().filter(|number| valid && *number < 60)
    };
    let parts = match body.len() {
        _ if body.contains(':') => {
            let mut parts = body.splitn(3, ':');
            [(); 3].map(|()| parts.next().unwrap_or("0"))
        }
        1 | 2 => [body, "0", "0"],
        4 => [body.get(..2)?, body.get(2..)?, "0"],
        6 => [body.get(..2)?, body.get(2..4)?, body.get(4..)?],
        _ => return None,
    };
    let seconds = parts.into_iter().try_fold(0, |total, part| Some(total * 60 + number(part)?))?;
    (seconds <= 18 * 3600).then_some(if negative { -seconds } else { seconds })
}
