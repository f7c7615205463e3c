//! Values of any type as text: for casts, for `show`, and as literals in labels and errors.

use std::cell::OnceCell;
use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{ArrowNativeType, IntervalMonthDayNano};
use base64::Engine;
use favilla_common::error::parameter::Str;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Error, Result, Value, raw_text};
use itertools::Itertools;

use super::*;
use crate::datetime::{Zone, write_date, write_time, write_timestamp};
use crate::settings::{BINARY_OUTPUT_STYLE, BinaryStyle};
use crate::{arrays, rows, spatial, variant};

/// The ways in which a cast and `show` differ.
#[derive(Clone, Copy)]
pub(crate) struct Style<'a> {
    zone: &'a Zone,
    null: &'static str,
    binary: BinaryStyle,
    plain_decimals: bool,
    /// Where to leave the error of a value whose bytes are malformed.
    failure: Option<&'a OnceCell<Error>>,
}

impl<'a> Style<'a> {
    pub fn of_cast(zone: &'a Zone, plain_decimals: bool) -> Self {
        Self { zone, null: "null", binary: BinaryStyle::Utf8, plain_decimals, failure: None }
    }

    fn note(&self, written: Result<()>) {
        if let (Err(error), Some(failure)) = (written, self.failure) {
            failure.get_or_init(|| error);
        }
    }
}

/// Appends one row of an array.
type Formatter<'a> = Box<dyn Fn(usize, &mut String) + 'a>;

/// Each value as `show` prints it, NULL included.
pub fn display(array: &ArrayRef, data_type: &DataType, config: &Config) -> Result<StringViewArray> {
    let zone = Zone::parse(&config.get(TIME_ZONE))?;
    let binary = config.get(BINARY_OUTPUT_STYLE).unwrap_or(BinaryStyle::HexDiscrete);
    let style = Style { null: "NULL", binary, ..Style::of_cast(&zone, true) };
    Ok(format_array(array, data_type, style, false)?.as_string_view().clone())
}

pub(crate) fn format_array(array: &ArrayRef, data_type: &DataType, style: Style, keep_nulls: bool) -> Result<ArrayRef> {
    let failure = OnceCell::new();
    let format = formatter(array, data_type, Style { failure: Some(&failure), ..style });
    rows::write_rows(array.len(), array.logical_nulls().filter(|_| keep_nulls), &mut |row, out| {
        format(row, out);
        failure.get().cloned().map_or(Ok(Some(())), Err)
    })
}

/// One value as a cast to string gives it.
pub fn value_text(value: &Value, data_type: &DataType, zone: &Zone) -> String {
    let mut text = String::new();
    formatter(&value.to_array(data_type, 1), data_type, Style::of_cast(zone, true))(0, &mut text);
    text
}

fn formatter<'a>(array: &'a ArrayRef, data_type: &'a DataType, style: Style<'a>) -> Formatter<'a> {
    let format = valid_formatter(array, data_type, style);
    match array.logical_nulls() {
        Some(nulls) => {
            Box::new(move |row, out| if nulls.is_null(row) { out.push_str(style.null) } else { format(row, out) })
        }
        None => format,
    }
}

fn valid_formatter<'a>(array: &'a ArrayRef, data_type: &'a DataType, style: Style<'a>) -> Formatter<'a> {
    fn fixed<'a, T: ArrowNativeType>(array: &ArrayRef, write: impl Fn(T, &mut String) + 'a) -> Formatter<'a> {
        let values = arrays::values::<T>(array);
        Box::new(move |row, out| write(values[row], out))
    }
    let entries = |row: usize| arrays::offsets(array)[row] as usize..arrays::offsets(array)[row + 1] as usize;
    match *data_type {
        DataType::Null => Box::new(|_, _| ()),
        DataType::Boolean => {
            Box::new(|row, out| out.push_str(if array.as_boolean().value(row) { "true" } else { "false" }))
        }
        DataType::Byte => fixed(array, |value: i8, out| write_integer(value.into(), out)),
        DataType::Short => fixed(array, |value: i16, out| write_integer(value.into(), out)),
        DataType::Int => fixed(array, |value: i32, out| write_integer(value.into(), out)),
        DataType::Long => fixed(array, write_integer),
        DataType::Float => fixed(array, write_f32),
        DataType::Double => fixed(array, write_f64),
        DataType::Decimal(_, scale) => {
            let write = if style.plain_decimals { write_decimal } else { write_decimal_scientific };
            fixed(array, move |digits, out| write(digits, scale, out))
        }
        DataType::Binary => {
            Box::new(move |row, out| write_binary(array.as_binary_view().value(row), style.binary, out))
        }
        DataType::Date => fixed(array, write_date),
        DataType::Timestamp => fixed(array, move |instant, out| write_timestamp(instant, style.zone, out)),
        DataType::TimestampNtz => fixed(array, |local, out| write_timestamp(local, &Zone::UTC, out)),
        DataType::Time(_) => fixed(array, write_time),
        DataType::YearMonthInterval(first, last) => fixed(array, move |v, out| write_year_month(v, first, last, out)),
        DataType::DayTimeInterval(first, last) => fixed(array, move |v, out| write_day_time(v, first, last, out)),
        DataType::CalendarInterval => {
            fixed(array, |v: IntervalMonthDayNano, out| write_calendar_interval(v.months, v.days, v.nanoseconds, out))
        }
        DataType::Array(ref list) => {
            let element = formatter(array.as_list::<i32>().values(), &list.element, style);
            Box::new(move |row, out| write_list(['[', ']'], entries(row), &element, out))
        }
        DataType::Map(ref map) => {
            let key = formatter(array.as_map().keys(), &map.key, style);
            let value = formatter(array.as_map().values(), &map.value, style);
            let entry = move |entry, out: &mut String| {
                key(entry, out);
                out.push_str(" -> ");
                value(entry, out);
            };
            Box::new(move |row, out| write_list(['{', '}'], entries(row), &entry, out))
        }
        DataType::Variant => {
            let column = variant::Column::new(array);
            Box::new(move |row, out| {
                style.note(column.get(row).map_or(Ok(()), |value| value.write_json(style.zone, out)))
            })
        }
        DataType::Spatial(..) => {
            let column = spatial::Column::new(array);
            Box::new(move |row, out| style.note(spatial::write_text(column.srid(row), column.wkb(row), out)))
        }
        DataType::UserDefined(ref user) => match &user.stored {
            DataType::Struct(fields) if user.python_class.ends_with(".linalg.VectorUDT") && fields.len() == 4 => {
                let [size, indices, values] =
                    [1, 2, 3].map(|at| formatter(array.as_struct().column(at), &fields[at].data_type, style));
                Box::new(move |row, out| {
                    write_vector(array.as_struct().column(1).is_null(row), [&size, &indices, &values], row, out)
                })
            }
            stored => valid_formatter(array, stored, style),
        },
        DataType::Struct(ref fields) => {
            let columns = array.as_struct().columns().iter().zip(fields.iter());
            let parts = columns.map(|(column, field)| formatter(column, &field.data_type, style)).collect_vec();
            Box::new(move |row, out| write_list(['{', '}'], 0..parts.len(), &|part, out| parts[part](row, out), out))
        }
        _ => Box::new(|row, out| out.push_str(array.as_string_view().value(row))),
    }
}

/// An MLlib vector: `[1.0,2.0]` if it is dense, and else `(size,indices,values)`.
fn write_vector(is_dense: bool, parts: [&Formatter; 3], row: usize, out: &mut String) {
    let mut text = String::new();
    match is_dense {
        true => parts[2](row, &mut text),
        false => write_list(['(', ')'], 0..parts.len(), &|part, out| parts[part](row, out), &mut text),
    }
    out.extend(text.split(' '));
}

fn write_list(brackets: [char; 2], items: std::ops::Range<usize>, item: &dyn Fn(usize, &mut String), out: &mut String) {
    out.push(brackets[0]);
    for (nth, index) in items.enumerate() {
        out.push_str(if nth == 0 { "" } else { ", " });
        item(index, out);
    }
    out.push(brackets[1]);
}

fn write_binary(bytes: &[u8], style: BinaryStyle, out: &mut String) {
    let written = match style {
        BinaryStyle::Utf8 => out.write_str(&raw_text::from_bytes(bytes)),
        BinaryStyle::Basic => write!(out, "[{}]", bytes.iter().map(|byte| *byte as i8).format(", ")),
        BinaryStyle::Base64 => out.write_str(&base64::engine::general_purpose::STANDARD_NO_PAD.encode(bytes)),
        BinaryStyle::Hex => write!(out, "{:02X}", bytes.iter().format("")),
        BinaryStyle::HexDiscrete => write!(out, "[{:02X}]", bytes.iter().format(" ")),
    };
    written.expect("a string takes any text");
}

/// A literal as column names show it: strings without quotes, and numbers without their suffix.
pub fn literal_label_in(value: &Value, data_type: &DataType, zone: &Zone) -> String {
    match (value, data_type) {
        (Value::String(text), _) => text.to_string(),
        (Value::Int(number), _) if data_type.is_integral() => number.to_string(),
        (Value::Float(_), _) => value_text(value, data_type, zone),
        (Value::Decimal(digits), DataType::Decimal(_, scale)) => {
            let mut text = String::new();
            write_decimal_scientific(*digits, *scale, &mut text);
            text
        }
        _ => sql_literal_in(value, data_type, zone),
    }
}

/// A literal as SQL would write it and as errors quote it.
pub fn sql_literal(value: &Value, data_type: &DataType) -> String {
    sql_literal_in(value, data_type, &Zone::UTC)
}

pub(crate) fn sql_literal_in(value: &Value, data_type: &DataType, zone: &Zone) -> String {
    let text = || value_text(value, data_type, zone);
    let inner = |value, data_type| sql_literal_in(value, data_type, zone);
    match (value, data_type) {
        (Value::Null, _) => "NULL".into(),
        (Value::String(text), _) => Str::render(text),
        (Value::Binary(bytes), _) => format!("X'{:02X}'", bytes.iter().format("")),
        (Value::Float(number), _) if !number.0.is_finite() => text(),
        (_, DataType::Byte) => text() + "Y",
        (_, DataType::Short) => text() + "S",
        (_, DataType::Long) => text() + "L",
        (_, DataType::Double) => text() + "D",
        (_, DataType::Decimal(..)) => literal_label_in(value, data_type, zone) + "BD",
        (_, DataType::Time(_)) => format!("TIME '{}'", text()),
        (_, DataType::Date | DataType::Timestamp | DataType::TimestampNtz | DataType::CalendarInterval) => {
            format!("{} '{}'", data_type.sql(), text())
        }
        (Value::Array(items), DataType::Array(array)) => {
            format!("ARRAY({})", items.iter().map(|item| inner(item, &array.element)).join(", "))
        }
        (Value::Map(entries), DataType::Map(map)) => {
            let mut parts = entries.iter().flat_map(|(key, value)| [inner(key, &map.key), inner(value, &map.value)]);
            format!("MAP({})", parts.join(", "))
        }
        (Value::Struct(values), DataType::Struct(fields)) => {
            let parts = values.iter().zip(fields.iter());
            let mut parts = parts.flat_map(|(value, field)| [Str::render(&field.name), inner(value, &field.data_type)]);
            format!("NAMED_STRUCT({})", parts.join(", "))
        }
        _ => text(),
    }
}
