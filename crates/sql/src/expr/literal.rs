//! Numbers, strings, typed literals and the other constants.

use favilla_common::errors::precision_too_large;
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{DataType, ErrorClass, Result, Value};
use favilla_plan::unresolved::{Expr, ExprKind};

use super::interval::units_literal;
use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::settings::EXPONENT_AS_DECIMAL;

const TYPED_LITERALS: [&str; 7] = ["DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP", "INTERVAL", "X", "TIME"];

impl Parser<'_> {
    /// Reads the literal that comes next, if there is one.
    pub(super) fn literal(&mut self) -> Result<Option<Expr>> {
        let start = self.position;
        let literal = match (self.kind(0), self.key(0)) {
            (Kind::Number, _) => self.number(""),
            (_, "-") if self.kind(1) == Kind::Number => {
                self.advance();
                self.number("-")
            }
            (Kind::String, _) => self.string().map(|text| Expr::literal(text, DataType::String)),
            _ if self.at_parameter() => self.parameter(),
            (_, word @ ("NULL" | "TRUE" | "FALSE")) => {
                self.advance();
                Ok(match word {
                    "NULL" => Expr::literal(Value::Null, DataType::Null),
                    _ => Expr::literal(word == "TRUE", DataType::Boolean),
                })
            }
            (_, "INTERVAL") if self.at_interval() => self.interval(),
            (Kind::Word, "CASE") => return Ok(None),
            (Kind::Word, word) if self.kind(1) == Kind::String => self.typed_literal(word),
            (_, word)
                if TYPED_LITERALS.contains(&word)
                    && (self.key(1) == ":" || matches!(self.kind(1), Kind::Marker(_))) =>
            {
                self.typed_literal(word)
            }
            _ => return Ok(None),
        };
        literal.map(Some).map_err(|error| self.since(start, error))
    }

    fn typed_literal(&mut self, keyword: &str) -> Result<Expr> {
        self.advance();
        let text = self.string()?;
        let invalid = || errors::invalid_typed_literal(keyword, &text);
        match keyword {
            "X" => Ok(Expr::literal(Value::Binary(hex_bytes(&text).ok_or_else(invalid)?.into()), DataType::Binary)),
            "INTERVAL" => units_literal(favilla_common::interval::parse_units(&text).map_err(|_| invalid())?),
            _ if TYPED_LITERALS.contains(&keyword) => {
                Ok(ExprKind::TypedLiteral { keyword: keyword.into(), text }.into())
            }
            _ => Err(errors::unsupported_typed_literal(
                keyword,
                TYPED_LITERALS.map(|kind| format!("\"{kind}\"")).join(", "),
            )),
        }
    }

    fn number(&mut self, sign: &str) -> Result<Expr> {
        let written = format!("{sign}{}", self.advance());
        let (text, suffix) = written.split_at(written.trim_end_matches(char::is_alphabetic).len());
        let has_exponent = text.contains(['e', 'E']);
        match suffix.to_ascii_uppercase().as_str() {
            "Y" => integer(text, DataType::Byte, i8::MAX.into()),
            "S" => integer(text, DataType::Short, i16::MAX.into()),
            "L" => integer(text, DataType::Long, i64::MAX),
            "F" => floating(text, text.parse::<f32>().ok().map(f64::from), DataType::Float, "3.4028234663852886E+38"),
            suffix if suffix == "D" || (suffix.is_empty() && has_exponent && !self.config.get(EXPONENT_AS_DECIMAL)) => {
                floating(text, text.parse().ok(), DataType::Double, "1.7976931348623157E+308")
            }
            "" if let Ok(value) = text.parse::<i64>() => {
                Ok(Expr::literal(value, if i32::try_from(value).is_ok() { DataType::Int } else { DataType::Long }))
            }
            _ => decimal(text),
        }
    }
}

fn integer(text: &str, data_type: DataType, max: i64) -> Result<Expr> {
    match text.parse::<i64>() {
        Ok(value) if (-max - 1..=max).contains(&value) => Ok(Expr::literal(value, data_type)),
        _ => Err(errors::number_out_of_range(text, -max - 1, max, data_type)),
    }
}

fn floating(text: &str, value: Option<f64>, data_type: DataType, max: &str) -> Result<Expr> {
    match value.filter(|value| value.is_finite()) {
        Some(value) => Ok(Expr::literal(Value::float(value), data_type)),
        None => Err(errors::number_out_of_range(text, format_args!("-{max}"), max, data_type)),
    }
}

/// A decimal with the least precision that holds every written digit.
fn decimal(text: &str) -> Result<Expr> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) =
        mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_start_matches('0').len().max(1) as i64;
    let scale = fraction.len() as i64 - i64::from(exponent.parse().unwrap_or(i32::MAX));
    let (zeros, scale) = ((-scale).max(0), scale.max(0));
    let precision = (significant + zeros).max(scale);
    match digits.parse::<i128>() {
        Ok(digits) if precision <= MAX_DECIMAL_PRECISION.into() => {
            let value = digits * 10_i128.pow(zeros as u32) * if text.starts_with('-') { -1 } else { 1 };
            Ok(Expr::literal(Value::Decimal(value), DataType::decimal(precision, scale)?))
        }
        _ => Err(precision_too_large(precision, MAX_DECIMAL_PRECISION).with_class(ErrorClass::Parse)),
    }
}

/// An odd number of digits has a leading zero implied.
fn hex_bytes(text: &str) -> Option<Vec<u8>> {
    let byte =
        |pair: &[u8]| pair.iter().try_fold(0, |byte, &digit| Some(byte * 16 + char::from(digit).to_digit(16)? as u8));
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}
