//! Converts between a column as a file stores it and as the engine holds it.
//!
//! When reading, types widen as far as Spark's reader allows.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{
    DataType as Arrow, FieldRef, Fields as ArrowFields, Int8Type, Int16Type, Int32Type, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType,
};
use favilla_common::layout::{Direction, arrow_type, conform};
use favilla_common::{DataType, Result, raw_text};
use favilla_functions::arrays;
use favilla_functions::datetime::Zone;
use itertools::Itertools;

use super::calendar::{Ancient, int96};
use crate::errors;

#[derive(Clone)]
pub enum Conversion {
    Nulls(Arrow),
    Leaf(Vec<Step>),
    List(FieldRef, Box<Conversion>),
    Map(FieldRef, Box<Conversion>),
    /// For each field, the position of the field that it is made from.
    Struct(ArrowFields, Vec<(usize, Conversion)>),
}

#[derive(Clone)]
pub enum Step {
    /// The same values.
    Cast(Arrow),
    /// The same bits.
    Relabel(Arrow),
    /// The low bits of an integer.
    Truncate(Arrow),
    /// Strings, from strings or from their bytes.
    Text,
    /// The reverse.
    Bytes,
    /// A timestamp rounded down to milliseconds.
    Millis,
    Calendar(Ancient),
    /// Timestamps that were stored as the time on the clocks of this zone.
    FromLocal(Zone),
    /// The twelve bytes of INT96 timestamps.
    Int96,
    /// The variants that a group stores.
    Variant,
    /// The spatial values of this WKB and this SRID.
    Spatial(i32),
    /// The WKB of spatial values.
    Wkb,
}

impl Conversion {
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::Nulls(data_type) => new_null_array(data_type, array.len()),
            Self::Leaf(steps) => steps.iter().try_fold(array.clone(), |array, step| step.apply(&array))?,
            Self::List(element, inner) => {
                let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
                Arc::new(ListArray::try_new(element.clone(), offsets, inner.apply(&values)?, nulls)?)
            }
            Self::Map(field, inner) => {
                let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
                let entries = inner.apply(&(Arc::new(entries) as ArrayRef))?.as_struct().clone();
                Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
            }
            Self::Struct(fields, parts) => {
                let array = array.as_struct();
                let columns = parts.iter().map(|(source, part)| part.apply(array.column(*source))).try_collect()?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    array.nulls().cloned(),
                    array.len(),
                )?)
            }
        })
    }

    pub fn has_variants(&self) -> bool {
        match self {
            Self::Nulls(_) => false,
            Self::Leaf(steps) => steps.iter().any(|step| matches!(step, Step::Variant)),
            Self::List(_, inner) | Self::Map(_, inner) => inner.has_variants(),
            Self::Struct(_, parts) => parts.iter().any(|(_, part)| part.has_variants()),
        }
    }

    /// Whether the least and the greatest value stay so.
    pub fn keeps_order(&self) -> bool {
        matches!(self, Self::Leaf(steps) if !steps.iter().any(|step| matches!(step, Step::Truncate(_) | Step::Spatial(_) | Step::FromLocal(_))))
    }
}

impl Step {
    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let ints = || array.as_primitive::<Int32Type>();
        Ok(match self {
            Self::Cast(to) => {
                conform(array, to, Direction::In).map_err(|_| errors::damaged("a value is out of range"))?
            }
            Self::Relabel(to) => make_array(array.to_data().into_builder().data_type(to.clone()).build()?),
            Self::Truncate(Arrow::Int8) => Arc::new(ints().unary::<_, Int8Type>(|value| value as i8)),
            Self::Truncate(_) => Arc::new(ints().unary::<_, Int16Type>(|value| value as i16)),
            Self::Text => {
                array.as_binary_view_opt().map_or_else(|| array.clone(), |bytes| Arc::new(text(bytes.clone())))
            }
            Self::Bytes => {
                array.as_string_view_opt().map_or_else(|| array.clone(), |it| Arc::new(raw_text::to_binary(it)))
            }
            Self::Millis => {
                let micros = array.as_primitive::<TimestampMicrosecondType>();
                Arc::new(
                    micros.unary::<_, TimestampMillisecondType>(|value| value.div_euclid(1000)).with_timezone("UTC"),
                )
            }
            Self::Calendar(ancient) => ancient.apply(array)?,
            Self::FromLocal(zone) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>();
                let instants = micros.unary::<_, TimestampMicrosecondType>(|local| zone.to_instant(local));
                Arc::new(instants.with_data_type(array.data_type().clone()))
            }
            Self::Int96 => {
                let bytes = array.as_primitive::<TimestampMicrosecondType>().values().iter().flat_map(|&it| int96(it));
                Arc::new(FixedSizeBinaryArray::try_new(12, bytes.collect(), array.nulls().cloned())?)
            }
            Self::Variant => super::variant::assemble(array)?,
            Self::Spatial(srid) => {
                let srids = Arc::new(Int32Array::from_value(*srid, array.len()));
                arrays::structure(vec![srids, array.clone()], array.nulls().cloned(), array.len())?
            }
            Self::Wkb => arrays::field(array, 1)?,
        })
    }
}

pub fn text(bytes: BinaryViewArray) -> StringViewArray {
    if bytes.iter().flatten().all(|value| value.is_ascii() || raw_text::as_plain(value).is_some()) {
        // SAFETY: every value has just been checked, and the readers leave the views of NULLs empty.
        return unsafe { bytes.to_string_view_unchecked() };
    }
    raw_text::from_binary(&bytes)
}

/// The steps from a stored type to a wanted one, if Spark can read the one as the other.
pub fn widen(stored: &Arrow, wanted: &DataType) -> Option<Vec<Step>> {
    use DataType::*;
    let target = arrow_type(wanted);
    let holds = |digits: u8, scale: i8| matches!(*wanted, Decimal(p, s) if s as i8 >= scale && (p - s) as i8 >= digits as i8 - scale);
    let by_way_of = |step: Step, next: Arrow| Some([vec![step], widen(&next, wanted)?].concat());
    Some(vec![match (stored, wanted) {
        (Arrow::Struct(_), Variant) => Step::Variant,
        (Arrow::BinaryView, Spatial(_, srid)) => Step::Spatial(*srid),
        (Arrow::Utf8View, String | Collated(_)) => Step::Text,
        (Arrow::Utf8View, Binary) => Step::Bytes,
        _ if *stored == target => return Some(vec![]),
        (Arrow::Int8 | Arrow::Int16 | Arrow::UInt8 | Arrow::UInt16, _) => {
            return by_way_of(Step::Cast(Arrow::Int32), Arrow::Int32);
        }
        (Arrow::Date32, Byte | Short | Int | Long | Double) => {
            return by_way_of(Step::Relabel(Arrow::Int32), Arrow::Int32);
        }
        (Arrow::Int32, Byte | Short) => Step::Truncate(target),
        (Arrow::Int32, Date | YearMonthInterval(..))
        | (Arrow::Int64, DayTimeInterval(..))
        | (Arrow::Timestamp(..) | Arrow::Time64(_), Long) => Step::Relabel(target),
        (Arrow::Int32, Long | Double)
        | (Arrow::UInt32, Long)
        | (Arrow::Float32, Double)
        | (Arrow::Date32, TimestampNtz)
        | (Arrow::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, _), Timestamp | TimestampNtz)
        | (Arrow::Time64(_), Time(_)) => Step::Cast(target),
        (Arrow::FixedSizeBinary(_), Binary | String | Collated(_)) => {
            return by_way_of(Step::Cast(Arrow::Binary), Arrow::Binary);
        }
        (Arrow::Binary, _) => return by_way_of(Step::Cast(Arrow::BinaryView), Arrow::BinaryView),
        (Arrow::BinaryView, String | Collated(_)) => Step::Text,
        (Arrow::Int32, _) if holds(10, 0) => Step::Cast(target),
        (Arrow::Int64 | Arrow::UInt64, _) if holds(20, 0) => Step::Cast(target),
        (Arrow::Decimal128(p, s) | Arrow::Decimal256(p, s), _) if holds(*p, *s) => Step::Cast(target),
        _ => return None,
    }])
}
