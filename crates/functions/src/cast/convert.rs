//! Casts between types that are not nested, one method for each kind of target.
//!
//! Each cast is a function from a value to an `Option`, run over the whole array without looking at NULLs. Only if
//! some value fails does a second pass find out whether it matters, and raise the error or clear the row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, IntervalMonthDayNano};
use favilla_common::DataType::{self, *};
use favilla_common::layout::arrow_type;
use favilla_common::types::IntervalUnit;
use favilla_common::{Error, ErrorClass, Result, Value, interval, raw_text};
use favilla_plan::EvalMode;

use crate::coercion::{decimal_holds, is_datetime};
use crate::datetime::{self, MICROS_PER_SECOND, NANOS_PER_MICRO, Zone};
use crate::decimal::{self, POWERS_OF_TEN, ParseFailure};
use crate::text::{self, Style, unit_size};
use crate::{arrays, errors, rows};

pub(super) struct Conversion<'a> {
    pub array: &'a ArrayRef,
    pub from: &'a DataType,
    pub to: &'a DataType,
    pub mode: EvalMode,
    pub zone: &'a Zone,
    pub now: Option<i64>,
}

/// Converted values, and which of them are NULL.
type Converted<T> = (Vec<T>, Option<NullBuffer>);

impl Conversion<'_> {
    pub fn run(&self) -> Result<ArrayRef> {
        match (self.from, self.to) {
            (_, String | Char(_) | Varchar(_)) => self.strings(),
            (_, Binary) => self.binary(),
            (Date, _) if !is_datetime(self.to) => Ok(new_null_array(&arrow_type(self.to), self.array.len())),
            (_, Boolean) => self.booleans(),
            (_, Byte | Short | Int | Long) => self.narrow(self.integers()?),
            (String, Float) => self.finish(self.parse(text::parse_f32)?),
            (Decimal(_, scale), Float) => self.finish(self.map(|digits| Some(decimal::to_f32(digits, *scale)))?),
            (Long, Float) => self.finish(self.map(|value: i64| Some(value as f32))?),
            (_, Float) => {
                let (values, nulls) = self.doubles()?;
                self.finish((values.into_iter().map(|value| value as f32).collect(), nulls))
            }
            (_, Double) => self.finish(self.doubles()?),
            // The digits stay as they are.
            (Decimal(_, from), Decimal(_, to)) if from == to && decimal_holds(self.to, self.from) => {
                arrays::reinterpret(self.array, self.to)
            }
            (_, Decimal(precision, scale)) => self.finish(self.decimals(*precision, *scale)?),
            (_, Date | Timestamp | TimestampNtz | Time(_)) => self.narrow(self.datetimes()?),
            (_, YearMonthInterval(first, last) | DayTimeInterval(first, last)) => {
                self.narrow(self.intervals(*first, *last)?)
            }
            (String, CalendarInterval) => self.finish(self.parse(|text| {
                let units = interval::parse_units(text).ok()?;
                Some(IntervalMonthDayNano::new(units.months, units.days, units.micros))
            })?),
            _ => Err(self.impossible()),
        }
    }

    fn strings(&self) -> Result<ArrayRef> {
        if let Some(bytes) = self.array.as_binary_view_opt() {
            return Ok(Arc::new(raw_text::from_binary(bytes)));
        }
        text::format_array(self.array, self.from, Style::of_cast(self.zone, self.mode != EvalMode::Legacy), true)
    }

    fn binary(&self) -> Result<ArrayRef> {
        let Some(width) = self.array.data_type().primitive_width() else {
            return Ok(Arc::new(raw_text::to_binary(self.array.as_string_view())));
        };
        let values = self.longs();
        rows::write_rows(values.len(), self.array.nulls().cloned(), &mut |row, out: &mut Vec<u8>| {
            out.extend_from_slice(&values[row].to_be_bytes()[8 - width..]);
            Ok(Some(()))
        })
    }

    fn booleans(&self) -> Result<ArrayRef> {
        let (values, nulls) = match self.from {
            String => self.parse(text::parse_boolean)?,
            Decimal(..) => self.map(|digits: i128| Some(digits != 0))?,
            Float | Double => self.map_doubles(|value| Some(value != 0.0))?,
            _ => self.map_longs(|value| Some(value != 0))?,
        };
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// The values as longs, which are in the target's range unless they are to wrap.
    fn integers(&self) -> Result<Converted<i64>> {
        let (checked, wraps) = (self.range_check(), self.mode == EvalMode::Legacy);
        match *self.from {
            String if wraps => self.parse(|text| checked(text::parse_integer_part(text)?)),
            String => self.parse(|text| checked(text::parse_integer(text)?)),
            // The JVM saturates to an int or a long, and wraps from there.
            Float | Double if wraps && *self.to != Long => self.map_doubles(|value| Some((value as i32).into())),
            Float | Double => {
                self.map_doubles(
                    |value| if wraps || value.abs() <= i64::MAX as f64 { checked(value as i64) } else { None },
                )
            }
            // Spark takes a wide decimal through a double here, so a long run of nines rounds up.
            Decimal(19.., scale) if !wraps && *self.to != Long => {
                self.map(|digits| checked(decimal::to_f64(digits, scale) as i64))
            }
            Decimal(_, scale) => self.map(|digits: i128| {
                let whole = digits / POWERS_OF_TEN[usize::from(scale)];
                if wraps { Some(whole as i64) } else { checked(whole.try_into().ok()?) }
            }),
            Timestamp => self.map_longs(|micros| checked(micros.div_euclid(MICROS_PER_SECOND))),
            Time(_) => self.map_longs(|nanos| checked(nanos / NANOS_PER_MICRO / MICROS_PER_SECOND)),
            YearMonthInterval(_, last) | DayTimeInterval(_, last) => self.map_longs(|v| checked(v / unit_size(last))),
            _ => self.map_longs(|value| if wraps { Some(value) } else { checked(value) }),
        }
    }

    fn doubles(&self) -> Result<Converted<f64>> {
        match *self.from {
            String => self.parse(text::parse_f64),
            Float | Double => self.map_doubles(Some),
            Decimal(_, scale) => self.map(|digits| Some(decimal::to_f64(digits, scale))),
            Timestamp => self.map_longs(|micros| Some(micros as f64 / MICROS_PER_SECOND as f64)),
            _ => self.map_longs(|value| Some(value as f64)),
        }
    }

    fn decimals(&self, precision: u8, scale: u8) -> Result<Converted<i128>> {
        let fit = |digits: i128, from: u8| {
            decimal::rescale(digits, from.into(), scale.into()).filter(|digits| decimal::fits(*digits, precision))
        };
        let factor = |from: u8| POWERS_OF_TEN[usize::from(scale - from)];
        let lossless = decimal_holds(self.to, self.from);
        match *self.from {
            String => self.parse(|text| parse_decimal(text, precision, scale).ok()),
            Float | Double => self.map_doubles(|value| decimal::from_f64(value, precision, scale)),
            Decimal(_, from) if lossless => self.map(|digits: i128| Some(digits.wrapping_mul(factor(from)))),
            Decimal(_, from) => self.map(|digits| fit(digits, from)),
            Time(_) => self.map_longs(|nanos| fit(nanos.into(), 9)),
            Timestamp | DayTimeInterval(_, IntervalUnit::Second) => self.map_longs(|micros| fit(micros.into(), 6)),
            YearMonthInterval(_, last) | DayTimeInterval(_, last) => {
                self.map_longs(|v| fit((v / unit_size(last)).into(), 0))
            }
            _ if lossless => self.map_longs(|value| Some(i128::from(value).wrapping_mul(factor(0)))),
            _ => self.map_longs(|value| fit(value.into(), 0)),
        }
    }

    fn datetimes(&self) -> Result<Converted<i64>> {
        let (zone, legacy) = (self.zone, self.mode == EvalMode::Legacy);
        let truncate = |nanos: i64, digits: u8| nanos - nanos % 10i64.pow(9 - u32::from(digits));
        match (self.from, self.to) {
            (String, Date) => self.parse(|text| datetime::parse_date(text).map(i64::from)),
            (String, Timestamp) => self.parse(|text| datetime::parse_timestamp(text, zone)),
            (String, TimestampNtz) => self.parse(|text| datetime::parse_timestamp_ntz(text, true)),
            (String, Time(digits)) => self.parse(|text| Some(truncate(datetime::parse_time(text)?, *digits))),
            (Time(_), Time(digits)) => self.map_longs(|nanos| Some(truncate(nanos, *digits))),
            (Timestamp, Time(digits)) => {
                self.map_longs(|instant| Some(truncate(zone.split(instant).1 * NANOS_PER_MICRO, *digits)))
            }
            (TimestampNtz, Time(digits)) => {
                self.map_longs(|local| Some(truncate(datetime::split(local).1 * NANOS_PER_MICRO, *digits)))
            }
            (Time(_), Timestamp | TimestampNtz) => {
                let today = zone.split(self.now.unwrap_or_else(datetime::now)).0.into();
                let zone = if *self.to == Timestamp { zone } else { &Zone::UTC };
                self.map_longs(|nanos| zone.join(today, nanos / NANOS_PER_MICRO))
            }
            (Timestamp, Date) => self.map_longs(|instant| Some(zone.split(instant).0.into())),
            (TimestampNtz, Date) => self.map_longs(|local| Some(datetime::split(local).0.into())),
            (Date, Timestamp) => self.map_longs(|days| zone.join(days, 0)),
            (Date, TimestampNtz) => self.map_longs(|days| datetime::join(days, 0)),
            (Timestamp, TimestampNtz) => {
                self.map_longs(|instant| instant.checked_add(i64::from(zone.offset_at(instant)) * MICROS_PER_SECOND))
            }
            (TimestampNtz, Timestamp) => self.map_longs(|local| zone.join(0, local)),
            (Boolean, Timestamp) => self.map_longs(Some),
            (Float | Double, Timestamp) => self.map_doubles(|seconds| {
                let micros = seconds * MICROS_PER_SECOND as f64;
                (seconds.is_finite() && (legacy || micros.abs() <= i64::MAX as f64)).then_some(micros as i64)
            }),
            (Decimal(_, scale), Timestamp) => self.map(|digits: i128| {
                let power = POWERS_OF_TEN[usize::from(scale.abs_diff(6))];
                Some(if *scale > 6 { digits / power } else { digits.wrapping_mul(power) } as i64)
            }),
            (_, Timestamp) => self.map_longs(|seconds| Some(seconds.saturating_mul(MICROS_PER_SECOND))),
            _ => Err(self.impossible()),
        }
    }

    fn intervals(&self, first: IntervalUnit, last: IntervalUnit) -> Result<Converted<i64>> {
        let (checked, size) = (self.range_check(), unit_size(last));
        match *self.from {
            String => self.parse(|text| parse_interval(text, first, last).ok()),
            Decimal(_, scale) => self.map(|digits| {
                let scaled = decimal::widen(digits, 0)?.checked_mul(size.into())?;
                let value = decimal::divide_wide(scaled, decimal::widen(1, scale.into())?);
                checked(value.to_i128()?.try_into().ok()?)
            }),
            _ if self.from.is_integral() => self.map_longs(|count| checked(count.checked_mul(size)?)),
            _ => self.map_longs(|value| Some(if last == IntervalUnit::Second { value } else { value - value % size })),
        }
    }

    /// Passes the longs that the target's width holds.
    fn range_check(&self) -> impl Fn(i64) -> Option<i64> + Copy + use<> {
        let spare_bits = 64 - 8 * arrow_type(self.to).primitive_width().unwrap_or(8);
        move |value| (value << spare_bits >> spare_bits == value).then_some(value)
    }

    /// Keeps the low bits of each long.
    fn narrow(&self, (values, nulls): Converted<i64>) -> Result<ArrayRef> {
        match arrow_type(self.to).primitive_width() {
            Some(1) => self.finish((values.iter().map(|value| *value as i8).collect(), nulls)),
            Some(2) => self.finish((values.iter().map(|value| *value as i16).collect(), nulls)),
            Some(4) => self.finish((values.iter().map(|value| *value as i32).collect(), nulls)),
            _ => self.finish((values, nulls)),
        }
    }

    fn finish<T: ArrowNativeType>(&self, (values, nulls): Converted<T>) -> Result<ArrayRef> {
        Ok(arrays::primitive(values, nulls, self.to))
    }

    /// The source, which is a boolean or is held in integers.
    fn longs(&self) -> ScalarBuffer<i64> {
        fn widen<T: ArrowNativeType + Into<i64>>(array: &ArrayRef) -> ScalarBuffer<i64> {
            arrays::values::<T>(array).iter().map(|value| (*value).into()).collect()
        }
        match self.array.data_type().primitive_width() {
            None => self.array.as_boolean().values().iter().map(i64::from).collect(),
            Some(1) => widen::<i8>(self.array),
            Some(2) => widen::<i16>(self.array),
            Some(4) => widen::<i32>(self.array),
            Some(_) => arrays::values(self.array),
        }
    }

    fn map_longs<T: Default>(&self, convert: impl Fn(i64) -> Option<T>) -> Result<Converted<T>> {
        self.map_slice(&self.longs(), convert)
    }

    fn map_doubles<T: Default>(&self, convert: impl Fn(f64) -> Option<T>) -> Result<Converted<T>> {
        let values: ScalarBuffer<f64> = match self.from {
            Float => arrays::values::<f32>(self.array).iter().map(|value| f64::from(*value)).collect(),
            _ => arrays::values(self.array),
        };
        self.map_slice(&values, convert)
    }

    fn map<S: ArrowNativeType, T: Default>(&self, convert: impl Fn(S) -> Option<T>) -> Result<Converted<T>> {
        self.map_slice(&arrays::values(self.array), convert)
    }

    fn map_slice<S: Copy, T: Default>(&self, values: &[S], convert: impl Fn(S) -> Option<T>) -> Result<Converted<T>> {
        let mut failed = false;
        let each = values.iter().map(|value| {
            let converted = convert(*value);
            failed |= converted.is_none();
            converted.unwrap_or_default()
        });
        let converted = each.collect();
        let succeeded = failed.then(|| BooleanBuffer::collect_bool(values.len(), |row| convert(values[row]).is_some()));
        Ok((converted, self.nulls(succeeded)?))
    }

    fn parse<T: Default>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Converted<T>> {
        let (strings, mut values) = (self.array.as_string_view(), Vec::with_capacity(self.array.len()));
        let mut succeeded = arrow::array::BooleanBufferBuilder::new(strings.len());
        for text in strings {
            let value = text.and_then(&parse);
            succeeded.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        Ok((values, self.nulls(Some(succeeded.finish()))?))
    }

    /// The NULLs of the result, unless a row that failed must raise an error.
    fn nulls(&self, succeeded: Option<BooleanBuffer>) -> Result<Option<NullBuffer>> {
        let Some(succeeded) = succeeded else { return Ok(self.array.nulls().cloned()) };
        let always_raises = super::rules::raises_in_legacy_mode(self.from, self.to);
        if self.mode == EvalMode::Ansi || (self.mode == EvalMode::Legacy && always_raises) {
            let failed = !&succeeded;
            let mut values = failed.set_indices().map(|row| Value::from_array(self.array, row));
            if let Some(error) = values.find_map(|value| self.failure(&value)) {
                return Err(error);
            }
        }
        Ok(NullBuffer::union(self.array.nulls(), Some(&NullBuffer::new(succeeded)))
            .filter(|nulls| nulls.null_count() > 0))
    }

    /// The error for a value that failed, unless it gives NULL even in ANSI mode.
    fn failure(&self, value: &Value) -> Option<Error> {
        let (from, to) = (self.from, self.to);
        let shown = || text::value_text(value, from, self.zone);
        let invalid = |class| errors::invalid_cast_input(shown(), from, to).with_class(class);
        Some(match (value, to) {
            (Value::Null, _) | (_, CalendarInterval) => return None,
            (Value::Float(number), Decimal(..)) if !number.0.is_finite() => return None,
            (Value::Float(number), Timestamp) if !number.0.is_finite() => {
                errors::invalid_cast_literal(shown(), &Double, to).with_class(ErrorClass::DateTime)
            }
            (Value::Float(seconds), Timestamp) => {
                let micros = Value::float(seconds.0 * MICROS_PER_SECOND as f64);
                errors::cast_overflow(text::sql_literal(&micros, &Double), &Double, &Long)
            }
            (Value::Float(number), Decimal(precision, scale)) => {
                let text = text::value_text(value, &Double, self.zone);
                errors::decimal_overflow(
                    if text.contains('E') { number.0.to_string() } else { text },
                    *precision,
                    *scale,
                )
            }
            (Value::String(text), Decimal(precision, scale)) => match parse_decimal(text, *precision, *scale).err()? {
                ParseFailure::Malformed => invalid(ErrorClass::NumberFormat),
                ParseFailure::TooManyDigits => errors::too_many_digits(text),
                ParseFailure::Overflow => errors::decimal_overflow(text.trim(), *precision, *scale),
            },
            (Value::Int(_) | Value::Boolean(_), Decimal(precision, scale)) => {
                errors::decimal_overflow(self.as_number(value)?, *precision, *scale)
            }
            (_, Decimal(precision, scale)) => errors::decimal_overflow(shown(), *precision, *scale),
            (Value::String(text), YearMonthInterval(first, last) | DayTimeInterval(first, last)) => {
                parse_interval(text, *first, *last).err()?
            }
            (Value::String(_), Boolean) => invalid(ErrorClass::Runtime),
            (Value::String(_), _) => {
                invalid(if to.is_numeric() { ErrorClass::NumberFormat } else { ErrorClass::DateTime })
            }
            _ if is_datetime(from) && is_datetime(to) => errors::plain_overflow("long overflow"),
            _ => errors::cast_overflow(text::sql_literal_in(value, from, self.zone), from, to),
        })
    }

    /// The number that a value stands for when it is cast to a decimal.
    fn as_number(&self, value: &Value) -> Option<std::string::String> {
        let scale = match self.from {
            Time(_) => 9,
            Timestamp | DayTimeInterval(_, IntervalUnit::Second) => 6,
            _ => 0,
        };
        let (array, to) = (&value.to_array(self.from, 1), &Decimal(38, scale));
        let number = Conversion { array, to, mode: EvalMode::Try, ..*self }.run().ok()?;
        Some(text::value_text(&Value::from_array(&number, 0), to, self.zone))
    }

    fn impossible(&self) -> Error {
        favilla_common::errors::unsupported(format_args!("the cast from {} to {}", self.from, self.to))
    }
}

fn parse_decimal(text: &str, precision: u8, scale: u8) -> Result<i128, ParseFailure> {
    decimal::parse(text, precision, scale).or_else(|failure| match text.is_ascii() {
        true => Err(failure),
        false => decimal::parse(&text::with_ascii_digits(text), precision, scale),
    })
}

fn parse_interval(text: &str, first: IntervalUnit, last: IntervalUnit) -> Result<i64> {
    match first < IntervalUnit::Day {
        true => interval::parse_year_month(text, first, last).map(i64::from),
        false => interval::parse_day_time(text, first, last),
    }
}
