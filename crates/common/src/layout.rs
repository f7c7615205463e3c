//! How each Spark type is held in Arrow inside the engine.
//!
//! Every array between operators has exactly the type that [`arrow_type`] gives. Nested fields are nullable and named
//! by position, so types that differ only in field names or nullability share one layout and need no conversion.
//! Data from clients and files passes through [`conform`] on its way in and out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, MapArray, StructArray, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{self as a, DataType as Arrow, FieldRef, IntervalMonthDayNanoType, TimeUnit};

use crate::spatial::SpatialKind;
use crate::{DataType, Field, Result, errors, raw_text};

const ZONE: &str = "UTC";

pub fn arrow_type(data_type: &DataType) -> Arrow {
    match data_type {
        DataType::UserDefined(user) => arrow_type(&user.stored),
        DataType::Null => Arrow::Null,
        DataType::Boolean => Arrow::Boolean,
        DataType::Byte => Arrow::Int8,
        DataType::Short => Arrow::Int16,
        DataType::Int => Arrow::Int32,
        DataType::Long => Arrow::Int64,
        DataType::Float => Arrow::Float32,
        DataType::Double => Arrow::Float64,
        // Spark allows a precision of zero, and Arrow does not.
        DataType::Decimal(precision, scale) => Arrow::Decimal128((*precision).max(1), *scale as i8),
        DataType::String | DataType::Char(_) | DataType::Varchar(_) => Arrow::Utf8View,
        DataType::Collated(_) | DataType::DeclaredText(..) => Arrow::Utf8View,
        DataType::Binary => Arrow::BinaryView,
        // The value, then the metadata.
        DataType::Variant => Arrow::Struct(positional_fields([Arrow::BinaryView, Arrow::BinaryView])),
        // The SRID, then little-endian WKB.
        DataType::Spatial(..) => Arrow::Struct(positional_fields([Arrow::Int32, Arrow::BinaryView])),
        DataType::Date => Arrow::Date32,
        DataType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some(ZONE.into())),
        DataType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
        DataType::Time(_) => Arrow::Time64(TimeUnit::Nanosecond),
        DataType::YearMonthInterval(..) => Arrow::Interval(a::IntervalUnit::YearMonth),
        DataType::DayTimeInterval(..) => Arrow::Duration(TimeUnit::Microsecond),
        // The third part holds microseconds, since Spark's range does not fit in nanoseconds.
        DataType::CalendarInterval => Arrow::Interval(a::IntervalUnit::MonthDayNano),
        DataType::Array(array) => Arrow::List(element_field(arrow_type(&array.element))),
        DataType::Map(map) => Arrow::Map(entries_field(arrow_type(&map.key), arrow_type(&map.value)), false),
        DataType::Struct(fields) => Arrow::Struct(positional_fields(fields.iter().map(|f| arrow_type(&f.data_type)))),
    }
}

/// The field of a list's elements.
pub fn element_field(element: Arrow) -> FieldRef {
    Arc::new(a::Field::new("element", element, true))
}

/// The field of a map's entries.
pub fn entries_field(key: Arrow, value: Arrow) -> FieldRef {
    let parts = vec![a::Field::new("key", key, false), a::Field::new("value", value, true)];
    Arc::new(a::Field::new("entries", Arrow::Struct(parts.into()), false))
}

/// The fields of a struct, or of a batch.
pub fn positional_fields(types: impl IntoIterator<Item = Arrow>) -> a::Fields {
    types.into_iter().enumerate().map(|(i, data_type)| a::Field::new(format!("_{i}"), data_type, true)).collect()
}

/// The schema of batches whose columns have these types.
pub fn batch_schema<'a>(types: impl IntoIterator<Item = &'a DataType>) -> a::SchemaRef {
    Arc::new(a::Schema::new(positional_fields(types.into_iter().map(arrow_type))))
}

/// The Spark type of foreign Arrow data.
pub fn spark_type(arrow: &Arrow) -> Result<DataType> {
    Ok(match arrow {
        Arrow::Null => DataType::Null,
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 => DataType::Byte,
        Arrow::Int16 | Arrow::UInt8 => DataType::Short,
        Arrow::Int32 | Arrow::UInt16 => DataType::Int,
        Arrow::Int64 | Arrow::UInt32 => DataType::Long,
        Arrow::UInt64 => DataType::Decimal(20, 0),
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Decimal32(p, s) | Arrow::Decimal64(p, s) | Arrow::Decimal128(p, s) | Arrow::Decimal256(p, s) => {
            DataType::decimal((*p).into(), (*s).into())?
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => DataType::Binary,
        Arrow::Date32 | Arrow::Date64 => DataType::Date,
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Time32(_) | Arrow::Time64(_) => DataType::Time(6),
        Arrow::Duration(_) => DataType::DAY_TO_SECOND,
        Arrow::Interval(a::IntervalUnit::YearMonth) => DataType::YEAR_TO_MONTH,
        Arrow::Interval(a::IntervalUnit::MonthDayNano) => DataType::CalendarInterval,
        Arrow::Dictionary(_, values) => spark_type(values)?,
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            DataType::array(spark_type(element.data_type())?, element.is_nullable())
        }
        Arrow::Struct(fields) => match tagged_type(fields) {
            Some(tagged) => tagged?,
            None => DataType::Struct(fields.iter().map(|f| spark_field(f)).collect::<Result<_>>()?),
        },
        Arrow::Map(entries, _) => match spark_type(entries.data_type())? {
            DataType::Struct(parts) if parts.len() == 2 => {
                DataType::map(parts[0].data_type.clone(), parts[1].data_type.clone(), parts[1].nullable)
            }
            _ => return Err(errors::unsupported(format_args!("the Arrow type {arrow}"))),
        },
        other => return Err(errors::unsupported(format_args!("the Arrow type {other}"))),
    })
}

/// Outside the engine, a variant or a spatial value is a struct whose second field is tagged with the type's name.
pub fn tagged_fields(data_type: &DataType, binary: &Arrow) -> Option<a::Fields> {
    let field = |name: &str, arrow: &Arrow| a::Field::new(name, arrow.clone(), false);
    let (first, second, mut tags) = match data_type {
        DataType::Variant => (field("value", binary), field("metadata", binary), vec![]),
        DataType::Spatial(_, srid) => {
            (field("srid", &Arrow::Int32), field("wkb", binary), vec![("srid".into(), srid.to_string())])
        }
        _ => return None,
    };
    let name = if let DataType::Spatial(kind, _) = data_type { kind.name() } else { "variant" };
    tags.push((name.into(), "true".into()));
    Some(vec![first, second.with_metadata(tags.into_iter().collect())].into())
}

/// The inverse of [`tagged_fields`].
fn tagged_type(fields: &a::Fields) -> Option<Result<DataType>> {
    let [_, second] = &fields[..] else { return None };
    let is_tagged = |name: &str| second.metadata().get(name).is_some_and(|tag| tag == "true");
    if is_tagged("variant") {
        return Some(Ok(DataType::Variant));
    }
    let kind = [SpatialKind::Geometry, SpatialKind::Geography].into_iter().find(|kind| is_tagged(kind.name()))?;
    Some(kind.of_srid(second.metadata().get("srid")?.parse().ok()?))
}

pub fn spark_field(field: &a::Field) -> Result<Field> {
    Ok(Field::new(field.name().as_str(), spark_type(field.data_type())?, field.is_nullable()))
}

/// Which way data crosses the engine's edge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

/// Gives the same values another Arrow layout. Struct fields match by position, and a timestamp keeps its count
/// whatever its zone. On the way out, bytes that are not UTF-8 become U+FFFD. This is not Spark's `CAST`.
pub fn conform(array: &ArrayRef, to: &Arrow, direction: Direction) -> Result<ArrayRef> {
    let child = |array: &ArrayRef, field: &FieldRef| conform(array, field.data_type(), direction);
    let cast = |to: &Arrow| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
    Ok(match (array.data_type(), to) {
        (Arrow::Null, _) | (_, Arrow::Null) => new_null_array(to, array.len()),
        (Arrow::Interval(a::IntervalUnit::MonthDayNano), _) => rescale_interval(array, direction)?,
        (Arrow::Struct(from), Arrow::Struct(fields)) if from.len() == fields.len() => {
            let array = array.as_struct();
            let columns = array.columns().iter().zip(fields).map(|(c, f)| child(c, f)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
        }
        (Arrow::List(_), Arrow::List(element)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(GenericListArray::try_new(element.clone(), offsets, child(&values, element)?, nulls)?)
        }
        (Arrow::LargeList(element) | Arrow::FixedSizeList(element, _), Arrow::List(_)) => {
            conform(&cast(&Arrow::List(element.clone()))?, to, direction)?
        }
        (Arrow::Map(..), Arrow::Map(field, sorted)) => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let entries = child(&(Arc::new(entries) as ArrayRef), field)?.as_struct().clone();
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, *sorted)?)
        }
        (Arrow::Utf8View, _) if direction == Direction::Out => arrow::compute::cast(&raw_text::replaced(array), to)?,
        (from, _) if from == to => array.clone(),
        (Arrow::Timestamp(_, zone), Arrow::Timestamp(unit, _)) => {
            let data = cast(&Arrow::Timestamp(*unit, zone.clone()))?.into_data();
            make_array(data.into_builder().data_type(to.clone()).build()?)
        }
        _ => cast(to)?,
    })
}

fn rescale_interval(array: &ArrayRef, direction: Direction) -> Result<ArrayRef> {
    let rescaled =
        array.as_primitive::<IntervalMonthDayNanoType>().try_unary::<_, IntervalMonthDayNanoType, _>(|interval| {
            let part = if direction == Direction::In {
                Some(interval.nanoseconds / 1000)
            } else {
                interval.nanoseconds.checked_mul(1000)
            };
            part.map(|nanoseconds| a::IntervalMonthDayNano { nanoseconds, ..interval })
                .ok_or_else(|| errors::datetime_overflow("send an interval whose time part is over 292 years"))
        })?;
    Ok(Arc::new(rescaled))
}
