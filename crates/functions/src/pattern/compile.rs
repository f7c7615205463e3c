//! Pattern text to items.

use std::iter::Peekable;
use std::str::Chars;

use favilla_common::Result;

use super::legacy::{Dialect, LegacyPattern};
use super::{Item, MONTHS, Number, OffsetStyle, PARSER_POLICY, Unit, WEEKDAYS};

const MAX_DIGITS: usize = 18;
const MAX_OPTIONAL_DEPTH: usize = 100;

favilla_common::conditions! {
    invalid_pattern(pattern: Str) = Runtime, "INVALID_DATETIME_PATTERN.WITH_SUGGESTION", "22007",
        "{pattern} is not a date and time pattern. Put letters that are not fields in single quotes, as in 'T'.",
        docroot = favilla_common::error::parameter::DOC_ROOT;

    format_only_letter(c: Text, pattern: Text) = IllegalArgument, "INVALID_DATETIME_PATTERN.ILLEGAL_CHARACTER", "22007",
        "The letter {c} cannot be used here, in the pattern {pattern}.";

    retired_pattern(pattern: Str, config: Quoted)
        = Upgrade, "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION", "42K0B",
        "The pattern {pattern} worked in Spark 2 but not since. Check its letters, or set {config} to LEGACY.",
        docroot = favilla_common::error::parameter::DOC_ROOT;

    week_based_letter(c: Text) = IllegalArgument, "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN", "42K0B",
        "The week-based letter {c} is not allowed in a pattern. Use `extract` instead.";
}

enum Fault {
    Malformed,
    WeekBased(char),
    IllegalLetter(char),
}

/// `mentions_legacy` is whether the error for a pattern that Spark 2 took says so.
pub fn compile(text: &str, parsing: bool, mentions_legacy: bool) -> Result<Vec<Item>> {
    let unquoted = || text.split('\'').step_by(2).flat_map(str::chars);
    let mut compiler = Compiler { chars: text.chars().peekable(), has_era: unquoted().any(|c| c == 'G') };
    // Spark looks for the letters that it bans before it reads the pattern.
    let banned = text.split('\'').step_by(2).find_map(|part| {
        let among = |letters: &str| part.chars().find(|c| letters.contains(*c));
        let illegal = || among(if parsing { "ABnNpEFqQ" } else { "ABnNp" }).map(Fault::IllegalLetter);
        among("YWwuec").map(Fault::WeekBased).or_else(illegal)
    });
    banned.map_or_else(|| compiler.section(0), Err).map_err(|fault| {
        // Spark words the error by whether its old parser would have taken the pattern.
        match fault {
            _ if mentions_legacy && LegacyPattern::compile(text, Dialect::Functions).is_some() => {
                retired_pattern(text, PARSER_POLICY.key())
            }
            _ if !mentions_legacy => invalid_pattern(text),
            Fault::WeekBased(letter) => week_based_letter(letter),
            Fault::IllegalLetter(letter) => format_only_letter(letter, text),
            Fault::Malformed => invalid_pattern(text),
        }
    })
}

struct Compiler<'a> {
    chars: Peekable<Chars<'a>>,
    has_era: bool,
}

impl Compiler<'_> {
    /// The items up to the end of the text, or of the optional section.
    fn section(&mut self, depth: usize) -> Result<Vec<Item>, Fault> {
        let mut items = vec![];
        while let Some(next) = self.chars.next() {
            items.push(match next {
                '[' if depth < MAX_OPTIONAL_DEPTH => Item::Optional(self.section(depth + 1)?),
                ']' if depth > 0 => break,
                '[' | ']' | '{' | '}' | '#' => return Err(Fault::Malformed),
                '\'' => Item::Literal(self.quoted()?),
                letter if letter.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| self.chars.next_if_eq(&letter)).count();
                    self.field(letter, count)?
                }
                other => Item::Literal(other.into()),
            });
        }
        reserve_digits(&mut items);
        Ok(items)
    }

    fn quoted(&mut self) -> Result<String, Fault> {
        let mut text = String::new();
        loop {
            match self.chars.next().ok_or(Fault::Malformed)? {
                '\'' if self.chars.next_if_eq(&'\'').is_none() => {
                    return Ok(if text.is_empty() { "'".into() } else { text });
                }
                other => text.push(other),
            }
        }
    }

    fn field(&self, letter: char, count: usize) -> Result<Item, Fault> {
        let ranged = |unit, max_digits, signs_overflow| {
            Item::Number(Number { unit, min_digits: count, max_digits, signs_overflow, reserved: 0 })
        };
        let number = |unit| ranged(unit, if count == 1 { MAX_DIGITS } else { count }, false);
        let name = |unit, names| Item::Name { unit, names, short: count < 4 };
        let year = if self.has_era { Unit::YearOfEra } else { Unit::Year };
        Ok(match (letter, count) {
            ('G', ..=3) => name(Unit::Era, &["BC", "AD"]),
            ('G', 4) => name(Unit::Era, &["Before Christ", "Anno Domini"]),
            ('y', 2) => Item::ShortYear(year),
            ('y', ..=6) => ranged(year, MAX_DIGITS, count >= 4),
            ('Q' | 'q', ..=2) => number(Unit::Quarter),
            ('Q' | 'q', 3) => name(Unit::Quarter, &["Q1", "Q2", "Q3", "Q4"]),
            ('Q' | 'q', 4) => name(Unit::Quarter, &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"]),
            ('M' | 'L', ..=2) => number(Unit::Month),
            ('M' | 'L', ..=4) => name(Unit::Month, &MONTHS),
            ('D', 2) => ranged(Unit::DayOfYear, 3, false),
            ('D', ..=3) => number(Unit::DayOfYear),
            ('d', ..=2) => number(Unit::Day),
            ('F', 1) => number(Unit::AlignedDayOfWeek),
            ('E', ..=4) => name(Unit::Weekday, &WEEKDAYS),
            ('a', 1) => name(Unit::HalfDay, &["AM", "PM"]),
            ('H', ..=2) => number(Unit::Hour),
            ('k', ..=2) => number(Unit::ClockHour),
            ('K', ..=2) => number(Unit::HourOfHalfDay),
            ('h', ..=2) => number(Unit::ClockHourOfHalfDay),
            ('m', ..=2) => number(Unit::Minute),
            ('s', ..=2) => number(Unit::Second),
            ('S', ..=9) => Item::Fraction { digits: count },
            ('V', 2) => Item::ZoneId,
            ('z' | 'v', ..=4) => Item::ZoneName { short: count < 4 },
            ('O', 1) => Item::Offset(OffsetStyle { padded_hours: false, always_minutes: false, ..LOCALIZED }),
            ('O' | 'Z', 4) => Item::Offset(LOCALIZED),
            ('Z', ..=3) => Item::Offset(iso_offset(2, None)),
            ('X', ..=5) | ('Z', 5) => Item::Offset(iso_offset(count, Some("Z"))),
            ('x', ..=5) => Item::Offset(iso_offset(count, None)),
            _ => return Err(Fault::Malformed),
        })
    }
}

pub(super) const LOCALIZED: OffsetStyle = OffsetStyle {
    prefix: "GMT",
    zero: Some(""),
    separator: ":",
    padded_hours: true,
    always_minutes: true,
    seconds: true,
};

pub(super) fn iso_offset(count: usize, zero: Option<&'static str>) -> OffsetStyle {
    let separator = if matches!(count, 3 | 5) { ":" } else { "" };
    OffsetStyle { prefix: "", zero, separator, padded_hours: true, always_minutes: count > 1, seconds: count > 3 }
}

/// In `yyyyMMdd` the year could take every digit, so it leaves four.
fn reserve_digits(items: &mut [Item]) {
    let mut following = 0;
    for item in items.iter_mut().rev() {
        following = match item {
            Item::Number(number) if number.min_digits == number.max_digits => following + number.min_digits,
            Item::ShortYear(_) => following + 2,
            Item::Fraction { digits: 1 } => following + 1,
            Item::Number(number) => {
                number.reserved = following;
                0
            }
            _ => 0,
        };
    }
}
