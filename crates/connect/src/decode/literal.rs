//! Literals.

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result, Value};
use favilla_plan::unresolved::Expr;
use favilla_proto::expression::Literal;
use favilla_proto::expression::literal::{self, LiteralType};
use itertools::Itertools;

use super::{Decoder, required, variant_name};
use crate::errors::invalid_request;
use crate::types;

impl Decoder<'_> {
    pub(super) fn literal(&self, literal: Literal) -> Result<Expr> {
        let (value, data_type) = self.typed_value(literal)?;
        Ok(Expr::literal(value, data_type))
    }

    pub(super) fn literals(&self, literals: Vec<Literal>) -> Result<Vec<Expr>> {
        literals.into_iter().map(|literal| self.literal(literal)).collect()
    }

    fn typed_value(&self, literal: Literal) -> Result<(Value, DataType)> {
        let int = |value: i32, data_type| (Value::Int(value.into()), data_type);
        Ok(match required(literal.literal_type, "a literal's value")? {
            LiteralType::Null(data_type) => (Value::Null, types::decode(data_type, self.config())?),
            LiteralType::Binary(bytes) => (Value::Binary(bytes[..].into()), DataType::Binary),
            LiteralType::Boolean(value) => (value.into(), DataType::Boolean),
            LiteralType::Byte(value) => int((value as i8).into(), DataType::Byte),
            LiteralType::Short(value) => int((value as i16).into(), DataType::Short),
            LiteralType::Integer(value) => int(value, DataType::Int),
            LiteralType::Long(value) => (value.into(), DataType::Long),
            LiteralType::Float(value) => (Value::float(value.into()), DataType::Float),
            LiteralType::Double(value) => (Value::float(value), DataType::Double),
            LiteralType::Decimal(decimal) => self.decimal(decimal)?,
            LiteralType::String(text) => {
                (favilla_common::raw_text::from_bytes(text.as_bytes()).as_ref().into(), DataType::String)
            }
            LiteralType::Date(days) => int(days, DataType::Date),
            LiteralType::Timestamp(micros) => (micros.into(), DataType::Timestamp),
            LiteralType::TimestampNtz(micros) => (micros.into(), DataType::TimestampNtz),
            LiteralType::Time(time) => (time.nano.into(), types::time_type(time.precision)?),
            LiteralType::YearMonthInterval(months) => int(months, DataType::YEAR_TO_MONTH),
            LiteralType::DayTimeInterval(micros) => (micros.into(), DataType::DAY_TO_SECOND),
            LiteralType::CalendarInterval(literal::CalendarInterval { months, days, microseconds }) => {
                (Value::Interval { months, days, micros: microseconds }, DataType::CalendarInterval)
            }
            LiteralType::Array(array) => self.array(array, literal.data_type)?,
            other => return Err(unsupported(format_args!("literals of the kind {}", variant_name(&other)))),
        })
    }

    /// Spark widens the declared precision and scale to hold the value.
    fn decimal(&self, decimal: literal::Decimal) -> Result<(Value, DataType)> {
        let invalid = || invalid_request(format_args!("{} is not a decimal", decimal.value));
        let (mantissa, exponent) = decimal.value.split_once(['e', 'E']).unwrap_or((&decimal.value, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{fraction}");
        let own_precision = digits.trim_start_matches(['-', '+', '0']).len().max(1) as i64;
        let own_scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().map_err(|_| invalid())?);
        let scale = own_scale.max(decimal.scale.unwrap_or(0).into());
        let precision = (own_precision + scale - own_scale).max(scale).max(decimal.precision.unwrap_or(0).into());
        let data_type = DataType::decimal(precision, scale)?;
        let unscaled = digits.parse::<i128>().map_err(|_| invalid())? * 10_i128.pow((scale - own_scale) as u32);
        Ok((Value::Decimal(unscaled), data_type))
    }

    #[allow(deprecated, reason = "clients before 4.1 give only the element type")]
    fn array(&self, array: literal::Array, declared: Option<favilla_proto::DataType>) -> Result<(Value, DataType)> {
        let elements: Vec<_> = array.elements.into_iter().map(|element| self.typed_value(element)).try_collect()?;
        let element_type =
            match (declared.map(|declared| types::decode(declared, self.config())).transpose()?, array.element_type) {
                (Some(DataType::Array(declared)), _) => declared.element.clone(),
                (_, Some(element_type)) => types::decode(element_type, self.config())?,
                _ => required(elements.first(), "an array's type")?.1.clone(),
            };
        if elements.iter().any(|(value, data_type)| !value.is_null() && !data_type.same_type(&element_type, false)) {
            return Err(invalid_request(format_args!("an array of {element_type} holds another type")));
        }
        Ok((Value::Array(elements.into_iter().map(|(value, _)| value).collect()), DataType::array(element_type, true)))
    }
}
