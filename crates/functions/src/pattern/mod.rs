//! Java's date and time patterns, such as `yyyy-MM-dd HH:mm`, with the restrictions that Spark puts on them.
//!
//! A [`Pattern`] is compiled once, for formatting or for parsing. Names of months and days are English.

mod compile;
mod format;
mod parse;

use favilla_common::Result;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

favilla_common::settings! {
    /// How patterns read dates. The lenient parser of Spark 2 is not available.
    _PARSER_POLICY: String = "CORRECTED", key = "spark.sql.legacy.timeParserPolicy", DefaultOnly;
}

#[derive(Clone, Debug)]
pub struct Pattern(Vec<Item>);

impl Pattern {
    pub fn for_formatting(text: &str) -> Result<Self> {
        compile::compile(text, false).map(Self)
    }

    pub fn for_parsing(text: &str) -> Result<Self> {
        compile::compile(text, true).map(Self)
    }
}

/// Zero for Monday.
pub fn weekday(days: i32) -> usize {
    (i64::from(days) + 3).rem_euclid(7) as usize
}

#[derive(Clone, Debug)]
enum Item {
    Literal(String),
    Number(Number),
    /// One of the names, the first of which stands for the unit's lowest value; cut to three letters if `short`.
    Name {
        unit: Unit,
        names: &'static [&'static str],
        short: bool,
    },
    /// A year from 2000 to 2099, as two digits.
    ShortYear(Unit),
    Fraction {
        digits: usize,
    },
    Offset(OffsetStyle),
    ZoneId,
    ZoneName {
        short: bool,
    },
    Optional(Vec<Item>),
}

#[derive(Clone, Copy, Debug)]
struct Number {
    unit: Unit,
    min_digits: usize,
    max_digits: usize,
    /// Whether a value with more than `min_digits` carries a plus sign, as a five-digit year does.
    signs_overflow: bool,
    /// Digits to leave for the fixed-width numbers that follow with no separator.
    reserved: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Era,
    Year,
    YearOfEra,
    Quarter,
    Month,
    DayOfYear,
    Day,
    AlignedDayOfWeek,
    Weekday,
    HalfDay,
    Hour,
    /// 1 to 24.
    ClockHour,
    HourOfHalfDay,
    /// 1 to 12.
    ClockHourOfHalfDay,
    Minute,
    Second,
    Nanosecond,
}

impl Unit {
    const COUNT: usize = Self::Nanosecond as usize + 1;

    fn range(self) -> std::ops::RangeInclusive<i64> {
        match self {
            Self::Era | Self::HalfDay => 0..=1,
            Self::Year => -999_999_999..=999_999_999,
            Self::YearOfEra => 1..=999_999_999,
            Self::Quarter => 1..=4,
            Self::Month | Self::ClockHourOfHalfDay => 1..=12,
            Self::DayOfYear => 1..=366,
            Self::Day => 1..=31,
            Self::AlignedDayOfWeek | Self::Weekday => 1..=7,
            Self::Hour => 0..=23,
            Self::ClockHour => 1..=24,
            Self::HourOfHalfDay => 0..=11,
            Self::Minute | Self::Second => 0..=59,
            Self::Nanosecond => 0..=999_999_999,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct OffsetStyle {
    /// `GMT`, or nothing.
    prefix: &'static str,
    /// What follows the prefix for an offset of zero, where that is not digits.
    zero: Option<&'static str>,
    separator: &'static str,
    padded_hours: bool,
    always_minutes: bool,
    seconds: bool,
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::datetime::Zone;

    #[test]
    fn what_is_formatted_parses_back() {
        let zone = Zone::parse("America/Los_Angeles").unwrap();
        let mut random = StdRng::seed_from_u64(7);
        for text in
            ["yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX", "G yyyyDDD hh:m:s a.SSSSSS OOOO", "d MMMM y[ k.mm.ss.SSSSSS]xxxx"]
        {
            let (writer, reader) = (Pattern::for_formatting(text).unwrap(), Pattern::for_parsing(text).unwrap());
            for _ in 0..500 {
                let instant = random.random_range(-100_000_000_000_000_000..400_000_000_000_000_000);
                let mut written = String::new();
                writer.format(instant, &zone, &mut written).unwrap();
                assert_eq!(reader.parse(&written, &Zone::UTC), Some(instant), "{written}");
            }
        }
    }
}
