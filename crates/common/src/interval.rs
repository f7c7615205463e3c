//! Reads intervals from text, for SQL literals and for casts.
//!
//! [`parse_year_month`] and [`parse_day_time`] read the standard's forms, such as `1-2` and `INTERVAL '1 02' DAY TO HOUR`.
//! [`parse_units`] reads Spark's own form, such as `1 week 2 hours`.

use crate::types::IntervalUnit::{self, *};
use crate::{DataType, Error, Result};

crate::conditions! {
    unmatched_year_month(intervalStr: Text, supportedFormat: Text, typeName: Text, input: Text)
        = IllegalArgument, "INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING", "22006",
        "'{input}' is not a {intervalStr} interval. Write an {typeName} as {supportedFormat}.";

    unmatched_day_time(intervalStr: Text, supportedFormat: Text, typeName: Text, input: Text)
        = IllegalArgument, "INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING_WITH_NOTICE", "22006",
        "'{input}' is not a {intervalStr} interval. Write an {typeName} as {supportedFormat}.";

    out_of_range(input: Text, interval: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INTERVAL_PARSING", "22006",
        "'{input}' is out of range for a {interval} interval.";

    field_out_of_range(msg: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_0063", "", "{msg}.";

    empty(input: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INPUT_IS_EMPTY", "22006",
        "The interval '{input}' is empty.";

    overflow(input: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.ARITHMETIC_EXCEPTION", "22006",
        "The interval '{input}' is too large.";

    not_a_number(input: Text, number: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.UNRECOGNIZED_NUMBER", "22006",
        "The interval '{input}' has {number} where a number belongs.";

    invalid_value(input: Text, value: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INVALID_VALUE", "22006",
        "The interval '{input}' has the malformed number {value}.";

    too_precise(input: Text, value: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INVALID_PRECISION", "22006",
        "The interval '{input}' has more than nine fractional digits in {value}.";

    invalid_fraction(input: Text, unit: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INVALID_FRACTION", "22006",
        "The interval '{input}' has a fraction of a {unit}, and only seconds may have one.";

    invalid_unit(input: Text, unit: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.INVALID_UNIT", "22006",
        "The interval '{input}' has the unknown unit {unit}.";

    missing_number(input: Text, word: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.MISSING_NUMBER", "22006",
        "The interval '{input}' needs a number after {word}.";

    missing_unit(input: Text, word: Text) = IllegalArgument, "INVALID_INTERVAL_FORMAT.MISSING_UNIT", "22006",
        "The interval '{input}' needs a unit after {word}.";
}

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// How one field of the standard's form is written.
struct FieldForm {
    /// What comes before the field unless it is the first.
    separator: char,
    symbol: &'static str,
    /// In months or microseconds.
    size: i64,
    /// The most digits that the field has when it is the first.
    digits: usize,
    /// The largest value that it has otherwise.
    max: i128,
}

/// In the order of [`IntervalUnit`].
const FORMS: [(IntervalUnit, FieldForm); 6] = [
    (Year, FieldForm { separator: ' ', symbol: "y", size: 12, digits: usize::MAX, max: 0 }),
    (Month, FieldForm { separator: '-', symbol: "m", size: 1, digits: usize::MAX, max: 11 }),
    (Day, FieldForm { separator: ' ', symbol: "d", size: DAY, digits: 9, max: 0 }),
    (Hour, FieldForm { separator: ' ', symbol: "h", size: 3600 * SECOND, digits: 10, max: 23 }),
    (Minute, FieldForm { separator: ':', symbol: "m", size: 60 * SECOND, digits: 12, max: 59 }),
    (Second, FieldForm { separator: ':', symbol: "s.n", size: SECOND, digits: 13, max: 59 }),
];

/// The months of a year-month interval that has exactly the fields `first` to `last`.
pub fn parse_year_month(text: &str, first: IntervalUnit, last: IntervalUnit) -> Result<i32> {
    parse_fields(text, first, last)?.try_into().map_err(|_| out_of_range(text, "year-month"))
}

/// The microseconds of a day-time interval that has exactly the fields `first` to `last`.
pub fn parse_day_time(text: &str, first: IntervalUnit, last: IntervalUnit) -> Result<i64> {
    parse_fields(text, first, last)?.try_into().map_err(|_| out_of_range(text, "day-time"))
}

fn parse_fields(text: &str, first: IntervalUnit, last: IntervalUnit) -> Result<i128> {
    let unmatched = || unmatched(text, first, last);
    let trimmed = trim(text);
    let (outer_sign, body) = unwrap_literal(trimmed, first, last).unwrap_or((1, trimmed));
    let (sign, mut rest) = split_sign(body);
    let (mut total, mut excess) = (0, None);
    for (unit, form) in &FORMS[first as usize..=last as usize] {
        let leads = *unit == first;
        if !leads {
            rest = rest.strip_prefix(form.separator).ok_or_else(unmatched)?;
        }
        let digits;
        (digits, rest) = split_digits(rest);
        if digits.is_empty() || digits.len() > if leads || *unit == Month { form.digits } else { 2 } {
            return Err(unmatched());
        }
        let value = i128::from(digits.parse().unwrap_or(u64::MAX));
        if !leads && value > form.max {
            excess.get_or_insert((*unit, value, form.max));
        }
        total += value * i128::from(form.size);
    }
    if !rest.is_empty() {
        let fraction = rest.strip_prefix('.').filter(|digits| last == Second && !digits.is_empty());
        total += i128::from(fraction.and_then(fraction_micros).ok_or_else(unmatched)?);
    }
    match excess {
        None => Ok(i128::from(outer_sign * sign) * total),
        Some((Month, ..)) => Err(out_of_range(text, "year-month")),
        Some((unit, value, max)) => Err(field_out_of_range(format!("The {} {value} is above {max}", unit.name()))),
    }
}

/// The outer sign and the quoted part of `INTERVAL -'1-2' YEAR TO MONTH`.
fn unwrap_literal(text: &str, first: IntervalUnit, last: IntervalUnit) -> Option<(i64, &str)> {
    let (sign, quoted) = split_sign(strip_keyword(text)?);
    let (body, units) = quoted.strip_prefix('\'')?.split_once('\'')?;
    let expected = [first.name(), "to", last.name()];
    let mut words = units.split_ascii_whitespace();
    let mut expected = expected.iter().take(if first == last { 1 } else { 3 });
    let matches = expected.all(|name| words.next().is_some_and(|word| word.eq_ignore_ascii_case(name)));
    (matches && words.next().is_none() && units.starts_with(is_blank)).then_some((sign, body))
}

fn unmatched(text: &str, first: IntervalUnit, last: IntervalUnit) -> Error {
    let mut form = String::from("[+|-]");
    for (unit, field) in &FORMS[first as usize..=last as usize] {
        form.extend((*unit != first).then_some(field.separator));
        form.push_str(field.symbol);
    }
    let data_type = if first < Day { DataType::YearMonthInterval } else { DataType::DayTimeInterval }(first, last);
    let forms = format!("`{form}`, `{}`", data_type.sql().replacen(' ', &format!(" [+|-]'{form}' "), 1));
    match first < Day {
        true => unmatched_year_month("year-month", forms, data_type, text),
        false => unmatched_day_time("day-time", forms, data_type, text),
    }
}

/// A sum of counted units, as a calendar interval holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Units {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
    /// The largest and the smallest field that was written. Weeks are days, and parts of a second are seconds.
    pub first: IntervalUnit,
    pub last: IntervalUnit,
}

impl Units {
    /// The days and microseconds together, if they fit.
    pub fn day_time_micros(&self) -> Option<i64> {
        (i128::from(self.days) * i128::from(DAY) + i128::from(self.micros)).try_into().ok()
    }
}

/// The field that a unit such as `weeks` belongs to, and its size in months, days or microseconds.
pub fn unit_named(word: &str) -> Option<(IntervalUnit, i64)> {
    const UNITS: [(&str, IntervalUnit, i64); 9] = [
        ("year", Year, 12),
        ("month", Month, 1),
        ("week", Day, 7),
        ("day", Day, 1),
        ("hour", Hour, 3600 * SECOND),
        ("minute", Minute, 60 * SECOND),
        ("second", Second, SECOND),
        ("millisecond", Second, 1000),
        ("microsecond", Second, 1),
    ];
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    UNITS.iter().find(|(name, ..)| singular.eq_ignore_ascii_case(name)).map(|&(_, unit, size)| (unit, size))
}

/// Reads text such as `interval 1 year -2.5 seconds`, where the first word is optional.
pub fn parse_units(text: &str) -> Result<Units> {
    let trimmed = trim(text);
    if trimmed.is_empty() || trimmed.eq_ignore_ascii_case("interval") {
        return Err(empty(text));
    }
    let mut words = strip_keyword(trimmed).unwrap_or(trimmed).split(is_blank).filter(|word| !word.is_empty());
    let mut sum = Units { months: 0, days: 0, micros: 0, first: Second, last: Year };
    while let Some(word) = words.next() {
        let (sign, mut number) = split_sign(word);
        if number.is_empty() {
            number = words.next().ok_or_else(|| missing_number(text, word))?;
        } else if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
            return Err(not_a_number(text, word));
        }
        let (whole, fraction) = read_number(text, number)?;
        let name = words.next().ok_or_else(|| missing_unit(text, number))?;
        let (unit, size) = unit_named(name).ok_or_else(|| invalid_unit(text, name))?;
        if fraction != 0 && size != SECOND {
            return Err(invalid_fraction(text, name));
        }
        let amount = i128::from(sign) * (i128::from(whole) * i128::from(size) + i128::from(fraction));
        let added = match unit {
            Year | Month => (i128::from(sum.months) + amount).try_into().map(|months| sum.months = months),
            Day => (i128::from(sum.days) + amount).try_into().map(|days| sum.days = days),
            _ => (i128::from(sum.micros) + amount).try_into().map(|micros| sum.micros = micros),
        };
        added.map_err(|_| overflow(text))?;
        (sum.first, sum.last) = (sum.first.min(unit), sum.last.max(unit));
    }
    Ok(sum)
}

/// The whole part of an unsigned number, and its fraction in millionths.
fn read_number(text: &str, number: &str) -> Result<(i64, i64)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if number == "." || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
        return Err(invalid_value(text, number));
    }
    let whole = if whole.is_empty() { 0 } else { whole.parse().map_err(|_| overflow(text))? };
    Ok((whole, fraction_micros(fraction).ok_or_else(|| too_precise(text, number))?))
}

/// Up to nine digits after a point, cut to microseconds.
fn fraction_micros(digits: &str) -> Option<i64> {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(6);
    (digits.len() <= 9 && digits.bytes().all(|b| b.is_ascii_digit()))
        .then(|| padded.fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0')))
}

fn is_blank(c: char) -> bool {
    c == ' ' || c.is_ascii_control()
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

fn strip_keyword(text: &str) -> Option<&str> {
    let (word, rest) = text.split_once(is_blank)?;
    word.eq_ignore_ascii_case("interval").then(|| trim(rest))
}

fn split_sign(text: &str) -> (i64, &str) {
    text.strip_prefix('-').map_or_else(|| (1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
