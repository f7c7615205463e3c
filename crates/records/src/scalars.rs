//! Single values to and from text, as CSV, JSON and XML all spell them.

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::ArrowNativeType;
use favilla_common::settings::{TIME_ZONE, TIMESTAMP_TYPE, TimestampType};
use favilla_common::{Config, DataType, Options, Result, Value};
use favilla_functions::datetime::{self, MICROS_PER_DAY, Zone};
use favilla_functions::pattern::{Dialect, PARSER_POLICY, ParserPolicy, Pattern};
use favilla_functions::variant::Decoded;
use favilla_functions::{arrays, cast_array, decimal, semantics, text};
use favilla_plan::{EvalMode, Semantics};

use crate::builder::Builder;
use crate::locale::Locale;
use crate::quick::{self, Number};
use crate::variants::exact_number;

const DATE_OPTION: &str = "dateFormat";
const TIMESTAMP_OPTION: &str = "timestampFormat";
const TIME_OPTION: &str = "timeFormat";
const DATE_PATTERN: &str = "yyyy-MM-dd";
const TIMESTAMP_PATTERN: &str = "yyyy-MM-dd'T'HH:mm:ss.SSSXXX";
const LOCAL_OPTION: &str = "timestampNTZFormat";

fn zone(options: &Options, config: &Config) -> Result<Zone> {
    Zone::parse(&options.get("timeZone").map_or_else(|| config.get(TIME_ZONE), String::from))
}

#[derive(Clone)]
pub struct ScalarReader {
    zone: Zone,
    pub(crate) locale: Locale,
    pub date: Option<Pattern>,
    pub timestamp: Option<Pattern>,
    local: Option<Pattern>,
    time: Option<Pattern>,
    /// Whether a type that is inferred may be a date.
    pub prefers_date: bool,
    /// Whether text that a given pattern rejects may still be read as `CAST` would.
    fallback: bool,
    infers_local: bool,
    semantics: Semantics,
}

impl ScalarReader {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let policy = config.get(PARSER_POLICY);
        let legacy = policy == ParserPolicy::Legacy;
        let pattern = |key| options.get(key).map(Pattern::for_parsing).transpose();
        let by_policy = |key, default| {
            let text = options.get(key).or(legacy.then_some(default));
            text.map(|text| Pattern::parser(text, policy, Dialect::Records)).transpose()
        };
        Ok(Self {
            zone: zone(options, config)?,
            locale: Locale::new(options)?,
            date: by_policy(DATE_OPTION, DATE_PATTERN)?,
            timestamp: by_policy(TIMESTAMP_OPTION, TIMESTAMP_PATTERN)?,
            local: pattern(LOCAL_OPTION)?,
            time: pattern(TIME_OPTION)?,
            prefers_date: !legacy && options.flag("preferDate")?.unwrap_or(true),
            fallback: options.flag("enableDateTimeParsingFallback")?.unwrap_or(legacy),
            infers_local: config.get(TIMESTAMP_TYPE) == TimestampType::WithoutZone,
            semantics: Semantics { mode: EvalMode::Try, ..semantics(config) },
        })
    }

    /// Appends the value that `text` spells, or nothing if it spells none of the column's type.
    #[inline(always)]
    pub fn push(&self, text: &str, column: &mut Builder) -> Option<()> {
        match column.data_type {
            DataType::String => column.push_bytes(text.as_bytes()),
            DataType::Date if let Some(days) = self.usual_date(text) => column.push_int(days.into()),
            DataType::Int | DataType::Long | DataType::Double | DataType::Decimal(..)
                if self.locale.has_point()
                    && let Some(number) = Number::of(text) =>
            {
                if column.push_number(&number).is_none() {
                    return self.push_any(text, column);
                }
            }
            _ => return self.push_any(text, column),
        }
        Some(())
    }

    #[inline(always)]
    pub(crate) fn usual_date(&self, text: &str) -> Option<i32> {
        if self.date.is_none() { quick::date(text.as_bytes()) } else { None }
    }

    #[inline]
    pub(crate) fn usual_instant(&self, text: &str) -> Option<i64> {
        if self.timestamp.is_none() { quick::timestamp(text.as_bytes(), &self.zone) } else { None }
    }

    /// Whether inference would plainly leave a column of this type as it is.
    #[inline(always)]
    pub(crate) fn plainly_fits(&self, text: &str, known: &DataType) -> bool {
        let integer = || Number::of(text)?.integer();
        match known {
            DataType::String => true,
            DataType::Int => integer().is_some_and(|value| i32::try_from(value).is_ok()),
            DataType::Long => integer().is_some(),
            DataType::Double => Number::of(text).is_some(),
            DataType::Date => self.usual_date(text).is_some(),
            DataType::Timestamp => self.date.is_none() && self.usual_instant(text).is_some(),
            _ => false,
        }
    }

    #[inline(never)]
    fn push_any(&self, text: &str, column: &mut Builder) -> Option<()> {
        let value = match column.data_type {
            DataType::String | DataType::Collated(_) | DataType::Binary => {
                column.push_bytes(text.as_bytes());
                return Some(());
            }
            DataType::Float => {
                return text::parse_f32(text)
                    .filter(|_| is_java_float(text))
                    .map(|value| column.push_float(value.into()));
            }
            DataType::Double => return parse_double(text).map(|value| column.push_float(value)),
            DataType::Decimal(precision, scale) => {
                return parse_decimal(&self.locale.plain(text)?, precision, scale)
                    .map(|value| column.push_decimal(value));
            }
            DataType::Boolean => parse_boolean(text)?.into(),
            DataType::Byte => text.parse::<i8>().ok()?.into(),
            DataType::Short => text.parse::<i16>().ok()?.into(),
            DataType::Int => text.parse::<i32>().ok()?.into(),
            DataType::Long => text.parse().ok()?,
            DataType::Date => {
                self.or_cast(&self.date, |pattern| pattern.parse_date(text), || datetime::parse_date(text))?.into()
            }
            DataType::Timestamp => self.instant(text)?,
            DataType::TimestampNtz => self.local_time(text)?,
            DataType::Time(digits) if let Some(pattern) = &self.time => {
                let nanos = pattern.parse_time(text)?;
                nanos - nanos % 10_i64.pow(9 - u32::from(digits))
            }
            DataType::Variant => return column.push_variant(|encoder| encoder.scalar(self.variant(text))).ok(),
            DataType::Time(_)
            | DataType::YearMonthInterval(..)
            | DataType::DayTimeInterval(..)
            | DataType::CalendarInterval => {
                let cast = cast_array(
                    &Value::from(text).to_array(&DataType::String, 1),
                    &DataType::String,
                    &column.data_type,
                    &self.semantics,
                );
                match Value::from_array(&cast.ok()?, 0) {
                    // The column keeps the text of a calendar interval, and casts it when it is finished.
                    Value::Interval { .. } => {
                        column.push_bytes(text.as_bytes());
                        return Some(());
                    }
                    other => other.as_int()?,
                }
            }
            _ => return None,
        };
        column.push_int(value);
        Some(())
    }

    /// Fails for a text that was not read, if the parser policy says so because Spark 2 would have read it.
    pub fn check_rejected(&self, text: &str, data_type: &DataType) -> Result<()> {
        let pattern = match data_type {
            DataType::Date => &self.date,
            DataType::Timestamp => &self.timestamp,
            _ => &None,
        };
        pattern.iter().try_for_each(|pattern| pattern.check_rejected(text, &self.zone))
    }

    /// The first kind of value that the text spells.
    pub fn variant<'a>(&self, text: &'a str) -> Decoded<'a> {
        let scientific = || exact_number(&parse_double(text).filter(|_| text.contains(['e', 'E']))?.to_string());
        let date = || match &self.date {
            _ if !self.prefers_date => None,
            Some(pattern) => pattern.parse_date(text),
            None => datetime::parse_date(text).filter(|_| text.len() == DATE_PATTERN.len()),
        };
        (exact_number(text).or_else(scientific))
            .or_else(|| date().map(Decoded::Date))
            .or_else(|| self.local_time(text).filter(|_| self.infers_local).map(Decoded::TimestampNtz))
            .or_else(|| self.instant(text).map(Decoded::Timestamp))
            .or_else(|| parse_boolean(text).map(Decoded::Boolean))
            .unwrap_or(Decoded::String(text))
    }

    /// The kind of timestamp that the text is, if any.
    pub fn timestamp_type(&self, text: &str) -> Option<DataType> {
        if self.infers_local && self.local_time(text).is_some() {
            return Some(DataType::TimestampNtz);
        }
        self.instant(text).map(|_| DataType::Timestamp)
    }

    fn instant(&self, text: &str) -> Option<i64> {
        self.or_cast(
            &self.timestamp,
            |pattern| pattern.parse(text, &self.zone),
            || self.usual_instant(text).or_else(|| datetime::parse_timestamp(text, &self.zone)),
        )
    }

    fn local_time(&self, text: &str) -> Option<i64> {
        self.local
            .as_ref()
            .map_or_else(|| datetime::parse_timestamp_ntz(text, false), |pattern| pattern.parse_local(text))
    }

    fn or_cast<T>(
        &self,
        pattern: &Option<Pattern>,
        parse: impl Fn(&Pattern) -> Option<T>,
        cast: impl Fn() -> Option<T>,
    ) -> Option<T> {
        pattern.as_ref().and_then(parse).or_else(|| (pattern.is_none() || self.fallback).then(cast)?)
    }
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

pub fn parse_double(text: &str) -> Option<f64> {
    text::parse_f64(text).filter(|value| value.is_finite() || is_java_float(text))
}

/// `CAST` also takes `inf` and `nan` in any case; Java's own parser does not.
fn is_java_float(text: &str) -> bool {
    let word = text.trim().trim_start_matches(['+', '-']);
    !word.starts_with(char::is_alphabetic) || matches!(word, "NaN" | "Infinity")
}

/// Unlike `CAST`, this takes no spaces around the number.
fn parse_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    if text::trim(text).len() != text.len() {
        return None;
    }
    decimal::parse(text, precision, scale).ok()
}

/// Appends the text of one row's value, which is not NULL.
pub type Cells<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

pub fn copied<'a>(texts: StringViewArray) -> Cells<'a> {
    Box::new(move |row, out| {
        out.push_str(texts.value(row));
        Ok(())
    })
}

fn each<'a, T: ArrowNativeType>(array: &ArrayRef, write: impl Fn(T, &mut String) + 'a) -> Cells<'a> {
    let values = arrays::values::<T>(array);
    Box::new(move |row, out| {
        write(values[row], out);
        Ok(())
    })
}

pub(crate) const TAME_CHARACTERS: &str = "0123456789+-.:ETZtruefalseNaNInfinity";

#[derive(Clone)]
pub struct ScalarWriter {
    pub zone: Zone,
    date: Pattern,
    timestamp: Pattern,
    local: Pattern,
    time: Option<Pattern>,
    /// Whether dates and timestamps have their default patterns.
    is_iso: bool,
    semantics: Semantics,
}

impl ScalarWriter {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let policy = config.get(PARSER_POLICY);
        Locale::new(options)?;
        let pattern = |key, default| Pattern::formatter(options.get(key).unwrap_or(default), policy, Dialect::Records);
        Ok(Self {
            zone: zone(options, config)?,
            date: pattern(DATE_OPTION, DATE_PATTERN)?,
            timestamp: pattern(TIMESTAMP_OPTION, TIMESTAMP_PATTERN)?,
            local: Pattern::for_formatting(options.get(LOCAL_OPTION).unwrap_or("yyyy-MM-dd'T'HH:mm:ss.SSS"))?,
            time: options.get(TIME_OPTION).map(Pattern::for_formatting).transpose()?,
            is_iso: policy != ParserPolicy::Legacy
                && [DATE_OPTION, TIMESTAMP_OPTION, LOCAL_OPTION].iter().all(|key| options.get(key).is_none()),
            semantics: Semantics { mode: EvalMode::Legacy, ..semantics(config) },
        })
    }

    /// Whether the type's values are spelt with [`TAME_CHARACTERS`] alone, and at least one.
    pub(crate) fn is_tame(&self, data_type: &DataType) -> bool {
        let is_time = matches!(data_type, DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
        data_type.is_numeric() || *data_type == DataType::Boolean || (is_time && self.is_iso)
    }

    pub fn cells<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        let by_pattern = |pattern: &'a Pattern, zone: Zone| -> Cells<'a> {
            let instants = arrays::values::<i64>(array);
            Box::new(move |row, out| pattern.format(instants[row], &zone, out))
        };
        Ok(match data_type {
            DataType::Int => each(array, |value: i32, out| text::write_integer(value.into(), out)),
            DataType::Long => each(array, text::write_integer),
            DataType::Double => each(array, quick::write_double),
            &DataType::Decimal(_, scale) => each(array, move |digits, out| quick::write_decimal(digits, scale, out)),
            DataType::String => copied(array.as_string_view().clone()),
            DataType::Timestamp if self.is_iso => {
                let instants = arrays::values::<i64>(array);
                Box::new(move |row, out| {
                    let instant = instants[row];
                    match (self.zone.offset_at(instant) == 0).then(|| quick::write_local_time(instant, out)).flatten() {
                        Some(()) => out.push('Z'),
                        None => self.timestamp.format(instant, &self.zone, out)?,
                    }
                    Ok(())
                })
            }
            DataType::TimestampNtz if self.is_iso => {
                let times = arrays::values::<i64>(array);
                Box::new(move |row, out| {
                    quick::write_local_time(times[row], out)
                        .map_or_else(|| self.local.format(times[row], &Zone::UTC, out), Ok)
                })
            }
            DataType::Timestamp => by_pattern(&self.timestamp, self.zone.clone()),
            DataType::TimestampNtz => by_pattern(&self.local, Zone::UTC),
            DataType::Time(_) if let Some(pattern) = &self.time => {
                let nanos = arrays::values::<i64>(array);
                Box::new(move |row, out| pattern.format(nanos[row] / 1000, &Zone::UTC, out))
            }
            DataType::Date => {
                let days = arrays::values::<i32>(array);
                Box::new(move |row, out| {
                    if self.is_iso && quick::write_date(days[row], out).is_some() {
                        return Ok(());
                    }
                    self.date.format(i64::from(days[row]).saturating_mul(MICROS_PER_DAY), &Zone::UTC, out)
                })
            }
            _ => copied(cast_array(array, data_type, &DataType::String, &self.semantics)?.as_string_view().clone()),
        })
    }
}
