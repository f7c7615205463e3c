//! The type that Spark gives a partition column, from the way its folders spell the values.

use favilla_common::settings::{TIMESTAMP_TYPE, TimestampType};
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{Config, DataType, Result};

use super::{NULL_NAME, unescape};
use crate::evaluate;

/// The narrowest type that loses nothing of any of the values, which are still escaped.
pub fn column_type<'a>(values: impl Iterator<Item = &'a str>, config: &Config) -> Result<DataType> {
    let mut widest = DataType::Null;
    let mut times = Vec::new();
    for raw in values.filter(|raw| *raw != NULL_NAME) {
        let data_type = apparent_type(raw, config);
        if matches!(data_type, DataType::Date | DataType::Timestamp | DataType::TimestampNtz | DataType::Time(_)) {
            times.push(unescape(raw));
        }
        widest = wider(widest, data_type);
    }
    if times.is_empty() || widest == DataType::String {
        return Ok(widest);
    }
    let times: Vec<_> = times.iter().map(|text| Some(text.as_str())).collect();
    let all_exist = evaluate::parse_all(&times, &widest, config)?.iter().all(|value| !value.is_null());
    Ok(if all_exist { widest } else { DataType::String })
}

fn apparent_type(raw: &str, config: &Config) -> DataType {
    let shape = || unescape(raw).replace(|c: char| c.is_ascii_digit(), "0");
    if raw.parse::<i32>().is_ok() {
        DataType::Int
    } else if raw.parse::<i64>().is_ok() {
        DataType::Long
    } else if let Some(digits) = whole_number_digits(raw) {
        DataType::Decimal(digits, 0)
    } else if is_java_double(raw) {
        DataType::Double
    } else {
        match (shape().as_str(), config.get(TIMESTAMP_TYPE)) {
            ("0000-00-00", _) => DataType::Date,
            ("0000-00-00 00:00:00" | "0000-00-00 00:00:00.0", TimestampType::WithZone) => DataType::Timestamp,
            ("0000-00-00 00:00:00" | "0000-00-00 00:00:00.0", TimestampType::WithoutZone) => DataType::TimestampNtz,
            ("00:00:00" | "00:00:00.000000", _) => DataType::Time(6),
            _ => DataType::String,
        }
    }
}

/// The precision of a decimal such as `12.` or `1.5e3`, if its spelling leaves no digit after the point.
fn whole_number_digits(text: &str) -> Option<u8> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let zeros = usize::from(exponent.parse::<u16>().ok()?).checked_sub(fraction.len())?;
    let precision = u8::try_from(digits.trim_start_matches('0').len().max(1) + zeros).ok()?;
    let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    (valid && precision <= MAX_DECIMAL_PRECISION).then_some(precision)
}

fn is_java_double(text: &str) -> bool {
    let text = text.trim_ascii();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number = unsigned.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(unsigned);
    matches!(unsigned, "NaN" | "Infinity")
        || (number.starts_with(|c: char| c.is_ascii_digit() || c == '.') && number.parse::<f64>().is_ok())
}

fn wider(a: DataType, b: DataType) -> DataType {
    use DataType::*;
    match (a, b) {
        (a, b) if a == b => a,
        (Null, other) | (Int, other @ (Long | Double)) | (other @ (Long | Double), Int) => other,
        (Date, other @ (Timestamp | TimestampNtz)) | (other @ (Timestamp | TimestampNtz), Date) => other,
        (Decimal(a, _), Decimal(b, _)) => Decimal(a.max(b), 0),
        (Decimal(digits, _), Int) | (Int, Decimal(digits, _)) => Decimal(digits.max(10), 0),
        (Decimal(digits, _), Long) | (Long, Decimal(digits, _)) => Decimal(digits.max(20), 0),
        _ => String,
    }
}
