//! Data types to and from protobuf.

use std::sync::Arc;

use favilla_common::collation::Collation;
use favilla_common::errors::{limit_exceeded, unsupported};
use favilla_common::spatial::SpatialKind;
use favilla_common::types::{IntervalUnit, MAX_TYPE_DEPTH, UserDefinedType};
use favilla_common::{Config, DataType, Field, Result};
use favilla_proto as proto;
use favilla_proto::data_type::{self as p, Kind};
use itertools::Itertools;

use crate::decode::{required, variant_name};
use crate::errors::invalid_request;

pub fn encode_schema(fields: &[Field]) -> proto::DataType {
    let field = |field: &Field| p::StructField {
        name: field.name.to_string(),
        data_type: Some(encode(&field.data_type)),
        nullable: field.nullable,
        metadata: field.metadata.as_deref().map(String::from),
    };
    proto::DataType {
        kind: Some(Kind::Struct(p::Struct { fields: fields.iter().map(field).collect(), ..Default::default() })),
    }
}

pub fn encode(data_type: &DataType) -> proto::DataType {
    let boxed = |data_type| Some(Box::new(encode(data_type)));
    let index = |unit: IntervalUnit, first: IntervalUnit| Some(unit as i32 - first as i32);
    let type_variation_reference = 0;
    let kind = match *data_type {
        DataType::Null => Kind::Null(Default::default()),
        DataType::Boolean => Kind::Boolean(Default::default()),
        DataType::Byte => Kind::Byte(Default::default()),
        DataType::Short => Kind::Short(Default::default()),
        DataType::Int => Kind::Integer(Default::default()),
        DataType::Long => Kind::Long(Default::default()),
        DataType::Float => Kind::Float(Default::default()),
        DataType::Double => Kind::Double(Default::default()),
        DataType::Binary => Kind::Binary(Default::default()),
        DataType::Date => Kind::Date(Default::default()),
        DataType::Timestamp => Kind::Timestamp(Default::default()),
        DataType::TimestampNtz => Kind::TimestampNtz(Default::default()),
        DataType::Variant => Kind::Variant(Default::default()),
        DataType::Spatial(SpatialKind::Geometry, srid) => {
            Kind::Geometry(p::Geometry { srid, type_variation_reference })
        }
        DataType::Spatial(SpatialKind::Geography, srid) => {
            Kind::Geography(p::Geography { srid, type_variation_reference })
        }
        DataType::CalendarInterval => Kind::CalendarInterval(Default::default()),
        DataType::String | DataType::Collated(_) | DataType::DeclaredText(..) => {
            let collation = data_type.collation().unwrap_or(Collation::BINARY).to_string();
            Kind::String(p::String { collation, type_variation_reference })
        }
        DataType::Char(length) => Kind::Char(p::Char { length: length as i32, type_variation_reference }),
        DataType::Varchar(length) => Kind::VarChar(p::VarChar { length: length as i32, type_variation_reference }),
        DataType::Time(precision) => {
            Kind::Time(p::Time { precision: Some(precision.into()), type_variation_reference })
        }
        DataType::Decimal(precision, scale) => Kind::Decimal(p::Decimal {
            precision: Some(precision.into()),
            scale: Some(scale.into()),
            type_variation_reference,
        }),
        DataType::YearMonthInterval(first, last) => {
            let [start_field, end_field] = [first, last].map(|unit| index(unit, IntervalUnit::Year));
            Kind::YearMonthInterval(p::YearMonthInterval { start_field, end_field, type_variation_reference })
        }
        DataType::DayTimeInterval(first, last) => {
            let [start_field, end_field] = [first, last].map(|unit| index(unit, IntervalUnit::Day));
            Kind::DayTimeInterval(p::DayTimeInterval { start_field, end_field, type_variation_reference })
        }
        DataType::Array(ref array) => Kind::Array(Box::new(p::Array {
            element_type: boxed(&array.element),
            contains_null: array.contains_null,
            type_variation_reference,
        })),
        DataType::Map(ref map) => Kind::Map(Box::new(p::Map {
            key_type: boxed(&map.key),
            value_type: boxed(&map.value),
            value_contains_null: map.value_contains_null,
            type_variation_reference,
        })),
        DataType::UserDefined(ref user) => Kind::Udt(Box::new(p::Udt {
            r#type: "udt".into(),
            jvm_class: user.jvm_class.clone(),
            python_class: Some(user.python_class.clone()),
            serialized_python_class: user.pickled_class.clone(),
            sql_type: boxed(&user.stored),
        })),
        DataType::Struct(ref fields) => return encode_schema(fields),
    };
    proto::DataType { kind: Some(kind) }
}

pub fn decode(data_type: proto::DataType, config: &Config) -> Result<DataType> {
    decode_at(Some(data_type), config, 0)
}

fn decode_at(data_type: Option<proto::DataType>, config: &Config, depth: usize) -> Result<DataType> {
    if depth > MAX_TYPE_DEPTH {
        return Err(limit_exceeded("nesting of a data type", MAX_TYPE_DEPTH));
    }
    let nested = |inner: Option<Box<proto::DataType>>| decode_at(inner.map(|inner| *inner), config, depth + 1);
    let length =
        |length: i32| u32::try_from(length).map_err(|_| invalid_request("a string type has a negative length"));
    Ok(match required(data_type.and_then(|data_type| data_type.kind), "a data type")? {
        Kind::Null(_) => DataType::Null,
        Kind::Boolean(_) => DataType::Boolean,
        Kind::Byte(_) => DataType::Byte,
        Kind::Short(_) => DataType::Short,
        Kind::Integer(_) => DataType::Int,
        Kind::Long(_) => DataType::Long,
        Kind::Float(_) => DataType::Float,
        Kind::Double(_) => DataType::Double,
        Kind::Binary(_) => DataType::Binary,
        Kind::Date(_) => DataType::Date,
        Kind::Timestamp(_) => DataType::Timestamp,
        Kind::TimestampNtz(_) => DataType::TimestampNtz,
        Kind::Variant(_) => DataType::Variant,
        Kind::Geometry(geometry) => SpatialKind::Geometry.of_srid(geometry.srid)?,
        Kind::Geography(geography) => SpatialKind::Geography.of_srid(geography.srid)?,
        Kind::CalendarInterval(_) => DataType::CalendarInterval,
        Kind::String(string) if string.collation.is_empty() => DataType::String,
        Kind::String(string) => DataType::string(Collation::named(&string.collation)?),
        Kind::Char(char) => DataType::Char(length(char.length)?),
        Kind::VarChar(varchar) => DataType::Varchar(length(varchar.length)?),
        Kind::Time(time) => time_type(time.precision)?,
        Kind::Decimal(decimal) => {
            DataType::decimal(decimal.precision.unwrap_or(10).into(), decimal.scale.unwrap_or(0).into())?
        }
        Kind::YearMonthInterval(interval) => {
            span(&IntervalUnit::YEAR_MONTH, interval.start_field, interval.end_field, DataType::YearMonthInterval)?
        }
        Kind::DayTimeInterval(interval) => {
            span(&IntervalUnit::DAY_TIME, interval.start_field, interval.end_field, DataType::DayTimeInterval)?
        }
        Kind::Array(array) => DataType::array(nested(array.element_type)?, array.contains_null),
        Kind::Map(map) => DataType::map(nested(map.key_type)?, nested(map.value_type)?, map.value_contains_null),
        Kind::Struct(structure) => {
            let field = |field: p::StructField| -> Result<Field> {
                let metadata = field.metadata.filter(|json| json != "{}").map(Into::into);
                Ok(Field {
                    metadata,
                    ..Field::new(field.name, decode_at(field.data_type, config, depth + 1)?, field.nullable)
                })
            };
            DataType::Struct(structure.fields.into_iter().map(field).try_collect()?)
        }
        Kind::Unparsed(unparsed) => favilla_sql::parse_schema(&unparsed.data_type_string, config)?,
        Kind::Udt(user) => DataType::UserDefined(Arc::new(UserDefinedType {
            python_class: user.python_class.ok_or_else(|| unsupported("user-defined types of the JVM"))?,
            jvm_class: user.jvm_class,
            pickled_class: user.serialized_python_class,
            stored: nested(user.sql_type)?,
        })),
        other => return Err(unsupported(format_args!("the type {}", variant_name(&other)))),
    })
}

pub fn time_type(precision: Option<i32>) -> Result<DataType> {
    match precision.unwrap_or(6) {
        precision @ 0..=9 => Ok(DataType::Time(precision as u8)),
        other => Err(invalid_request(format_args!("a time cannot have {other} fractional digits"))),
    }
}

fn span(
    units: &[IntervalUnit],
    start: Option<i32>,
    end: Option<i32>,
    build: fn(IntervalUnit, IntervalUnit) -> DataType,
) -> Result<DataType> {
    let end = end.or(start).map_or(units.len() - 1, |end| end as usize);
    match units.get(start.unwrap_or(0) as usize..=end) {
        Some(span @ [first, ..]) => Ok(build(*first, span[span.len() - 1])),
        _ => Err(invalid_request("an interval type has invalid fields")),
    }
}
