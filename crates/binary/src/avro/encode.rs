//! Encodes the rows of an array as Avro values.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::ArrowNativeType;
use favilla_common::layout::arrow_type;
use favilla_common::{DataType, Error, Field, Result, raw_text};
use favilla_functions::arrays;
use favilla_functions::datetime::{MICROS_PER_MILLI, NANOS_PER_MICRO};

use super::errors::{incompatible, null_not_allowed};
use super::schema::{Id, Kind, Logical, Node, RecordField, Schema};
use super::wire::{put_bytes, put_long};
use super::{Mapping, child_path, shown_path};

/// Appends the encoding of one row.
pub type Encode<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

pub fn bind<'a>(schema: &'a Schema, mapping: &'a Mapping, array: &'a ArrayRef, of: &DataType) -> Result<Encode<'a>> {
    Binder { schema, mapping }.bind(schema.root, array, of, "")
}

/// Refuses a schema that cannot hold values of this type.
pub fn check(schema: &Schema, mapping: &Mapping, data_type: &DataType) -> Result<()> {
    bind(schema, mapping, &new_empty_array(&arrow_type(data_type)), data_type).map(drop)
}

/// What comes before a value, and what stands for NULL.
struct Frame {
    nulls: Option<NullBuffer>,
    /// The branch of null, which has no number outside a union.
    null: Result<Option<i64>>,
    branch: Option<i64>,
}

impl Frame {
    fn around<'a>(self, encode: impl Fn(usize, &mut Vec<u8>) -> Result<()> + 'a) -> Encode<'a> {
        Box::new(move |row, out| {
            if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return put_null(&self.null, out);
            }
            if let Some(branch) = self.branch {
                put_long(branch, out);
            }
            encode(row, out)
        })
    }

    fn around_each<'a, T: ArrowNativeType>(self, array: &ArrayRef, put: impl Fn(T, &mut Vec<u8>) + 'a) -> Encode<'a> {
        let values = arrays::values::<T>(array);
        self.around(move |row, out| {
            put(values[row], out);
            Ok(())
        })
    }

    fn around_longs<'a, T: ArrowNativeType>(
        self,
        array: &ArrayRef,
        count: impl Fn(T) -> Result<i64> + 'a,
    ) -> Encode<'a> {
        let values = arrays::values::<T>(array);
        self.around(move |row, out| count(values[row]).map(|long| put_long(long, out)))
    }
}

fn put_null(null: &Result<Option<i64>>, out: &mut Vec<u8>) -> Result<()> {
    null.clone().map(|branch| branch.into_iter().for_each(|branch| put_long(branch, out)))
}

#[derive(Clone, Copy)]
struct Binder<'a> {
    schema: &'a Schema,
    mapping: &'a Mapping,
}

impl<'a> Binder<'a> {
    fn null_of(self, id: Id, path: &str) -> Result<Option<i64>> {
        let branch = match &self.schema[id].kind {
            Kind::Null => return Ok(None),
            Kind::Union(branches) => branches.iter().position(|&branch| self.schema[branch].is_null()),
            _ => None,
        };
        let refusal = || null_not_allowed(shown_path(path), self.schema[id].name());
        branch.map(|branch| Some(branch as i64)).ok_or_else(refusal)
    }

    fn bind(self, id: Id, array: &'a ArrayRef, of: &DataType, path: &str) -> Result<Encode<'a>> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let frame = Frame { nulls, null: self.null_of(id, path), branch: None };
        let Kind::Union(branches) = &self.schema[id].kind else { return self.value(id, frame, array, of, path) };
        let members = self.schema.members(branches);
        let number = |member: Id| branches.iter().position(|&branch| branch == member).map(|at| at as i64);
        match (&members[..], self.schema.wider_number(&members), of) {
            (.., DataType::Null) => Ok(frame.around(|_, _| Ok(()))),
            (&[only], ..) | (_, Some(only), DataType::Long | DataType::Double) => {
                self.value(only, Frame { branch: number(only), ..frame }, array, of, path)
            }
            (.., DataType::Struct(fields)) if self.stands_for_union(fields, &members) => {
                let mut choices = Vec::new();
                for ((&member, field), column) in members.iter().zip(fields.iter()).zip(array.as_struct().columns()) {
                    let frame = Frame { nulls: None, null: Ok(None), branch: number(member) };
                    let encode = self.value(member, frame, column, &field.data_type, &child_path(path, &field.name))?;
                    choices.push((column, encode));
                }
                let null = frame.null.clone();
                Ok(frame.around(move |row, out| match choices.iter().find(|(column, _)| column.is_valid(row)) {
                    Some((_, encode)) => encode(row, out),
                    None => put_null(&null, out),
                }))
            }
            _ => Err(mismatch(&self.schema[id], of, path)),
        }
    }

    fn stands_for_union(self, fields: &[Field], members: &[Id]) -> bool {
        let is_numbered = || fields.iter().zip(0..).all(|(field, at)| *field.name == format!("member{at}"));
        fields.len() == members.len() && (self.mapping.positional || is_numbered())
    }

    fn value(self, id: Id, frame: Frame, array: &'a ArrayRef, of: &DataType, path: &str) -> Result<Encode<'a>> {
        let node = &self.schema[id];
        let inner = |id, array, of, name| self.bind(id, array, of, &child_path(path, name));
        Ok(match (of, &node.kind) {
            (DataType::Array(list), Kind::Array(item)) => {
                let encode = inner(*item, array.as_list::<i32>().values(), &list.element, "element")?;
                frame.around(move |row, out| put_items(arrays::offsets(array), row, out, &encode))
            }
            (DataType::Map(map), Kind::Map(value)) if map.key.collation().is_some() => {
                let keys = raw_text::to_binary(array.as_map().keys().as_string_view());
                let encode = inner(*value, array.as_map().values(), &map.value, "value")?;
                let entry = move |at: usize, out: &mut Vec<u8>| {
                    put_bytes(keys.value(at), out);
                    encode(at, out)
                };
                frame.around(move |row, out| put_items(arrays::offsets(array), row, out, &entry))
            }
            (DataType::Struct(fields), Kind::Record(record)) => {
                let encoders = self.fields(record, array.as_struct().columns(), fields, path)?;
                frame.around(move |row, out| encoders.iter().try_for_each(|encode| encode(row, out)))
            }
            _ => self.scalar(node, frame, array, of, path).ok_or_else(|| mismatch(node, of, path))?,
        })
    }

    fn fields(
        self,
        record: &[RecordField],
        columns: &'a [ArrayRef],
        fields: &[Field],
        path: &str,
    ) -> Result<Vec<Encode<'a>>> {
        let mut sources = vec![None; record.len()];
        for (column, position) in self.mapping.match_fields(fields, record)?.into_iter().enumerate() {
            let lacking = || incompatible(child_path(path, &fields[column].name), "the record has no such field");
            sources[position.ok_or_else(lacking)?] = Some(column);
        }
        let encoder = |(field, source): (&RecordField, Option<usize>)| {
            let path = child_path(path, &field.name);
            match (source, self.null_of(field.id, &path)) {
                (Some(at), _) => self.bind(field.id, &columns[at], &fields[at].data_type, &path),
                (None, null @ Ok(_)) => Ok(Box::new(move |_, out: &mut Vec<u8>| put_null(&null, out)) as Encode),
                (None, Err(_)) => Err(incompatible(&path, "the data has no such field, and it cannot be null")),
            }
        };
        record.iter().zip(sources).map(encoder).collect()
    }

    fn scalar(
        self,
        node: &'a Node,
        frame: Frame,
        array: &'a ArrayRef,
        of: &DataType,
        path: &str,
    ) -> Option<Encode<'a>> {
        let (calendar, path) = (&self.mapping.calendar, shown_path(path).to_owned());
        let unit = |wants_local| match node.logical {
            Logical::None => Some(MICROS_PER_MILLI),
            Logical::Timestamp { local, micros } if local == wants_local => Some(micros),
            _ => None,
        };
        let in_unit = |micros: i64, unit| if unit == 1 { micros } else { micros.div_euclid(MICROS_PER_MILLI) };
        Some(match (of, &node.kind) {
            (DataType::Null, Kind::Null) => frame.around(|_, _| Ok(())),
            (DataType::Boolean, Kind::Boolean) => {
                let values = array.as_boolean();
                frame.around(move |row, out| {
                    out.push(values.value(row).into());
                    Ok(())
                })
            }
            (DataType::Byte, Kind::Int) => frame.around_longs(array, |value: i8| Ok(value.into())),
            (DataType::Short, Kind::Int) => frame.around_longs(array, |value: i16| Ok(value.into())),
            (DataType::Int | DataType::YearMonthInterval(..), Kind::Int) => {
                frame.around_longs(array, |value: i32| Ok(value.into()))
            }
            (DataType::Long | DataType::DayTimeInterval(..), Kind::Long) => frame.around_longs::<i64>(array, Ok),
            (DataType::Float, Kind::Float) => frame.around_each(array, |x: f32, out| out.extend(x.to_le_bytes())),
            (DataType::Double, Kind::Double) => frame.around_each(array, |x: f64, out| out.extend(x.to_le_bytes())),
            (DataType::Date, Kind::Int) => frame.around_longs(array, |day| calendar.write_date(day).map(i64::from)),
            (DataType::Timestamp, Kind::Long) => {
                let unit = unit(false)?;
                frame.around_longs(array, move |micros| Ok(in_unit(calendar.write_timestamp(micros)?, unit)))
            }
            (DataType::TimestampNtz, Kind::Long) => {
                let unit = unit(true)?;
                frame.around_longs(array, move |micros| Ok(in_unit(micros, unit)))
            }
            (DataType::Time(_), Kind::Long) if node.logical == Logical::TimeMicros => {
                frame.around_longs(array, |nanos: i64| Ok(nanos / NANOS_PER_MICRO))
            }
            (&DataType::Decimal(precision, scale), kind)
                if node.logical == Logical::Decimal { precision: precision.max(1).into(), scale: scale.into() } =>
            {
                match *kind {
                    Kind::Fixed(size) => frame.around_each(array, move |digits, out| put_digits(digits, size, out)),
                    Kind::Bytes => frame.around_each(array, |digits: i128, out| {
                        let size = (128 - (digits ^ (digits >> 127)).leading_zeros() as usize) / 8 + 1;
                        put_long(size as i64, out);
                        put_digits(digits, size, out);
                    }),
                    _ => return None,
                }
            }
            (text, Kind::String) if text.collation().is_some() => {
                let values = raw_text::to_binary(array.as_string_view());
                frame.around(move |row, out| {
                    put_bytes(values.value(row), out);
                    Ok(())
                })
            }
            (text, Kind::Enum { symbols, .. }) if text.collation().is_some() => {
                let values = array.as_string_view();
                let numbers: HashMap<_, _> = symbols.iter().map(String::as_str).zip(0..).collect();
                frame.around(move |row, out| {
                    let lacking = || incompatible(&path, format_args!("the enum lacks {:?}", values.value(row)));
                    numbers.get(values.value(row)).map(|&number| put_long(number, out)).ok_or_else(lacking)
                })
            }
            (DataType::Binary, kind @ (Kind::Bytes | Kind::Fixed(_))) => {
                let values = array.as_binary_view();
                frame.around(move |row, out| {
                    match (kind, values.value(row)) {
                        (Kind::Fixed(size), bytes) if bytes.len() != *size => {
                            return Err(incompatible(&path, format_args!("it has {} bytes, not {size}", bytes.len())));
                        }
                        (Kind::Fixed(_), bytes) => out.extend_from_slice(bytes),
                        (_, bytes) => put_bytes(bytes, out),
                    }
                    Ok(())
                })
            }
            _ => return None,
        })
    }
}

fn put_items(
    offsets: &[i32],
    row: usize,
    out: &mut Vec<u8>,
    encode: &impl Fn(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut items = offsets[row] as usize..offsets[row + 1] as usize;
    if !items.is_empty() {
        put_long(items.len() as i64, out);
        items.try_for_each(|item| encode(item, out))?;
    }
    put_long(0, out);
    Ok(())
}

/// Big-endian, in two's complement.
#[inline]
fn put_digits(digits: i128, size: usize, out: &mut Vec<u8>) {
    let end = out.len() + size;
    if size > 16 {
        out.resize(end - 16, (digits >> 127) as u8);
    }
    out.extend((digits << (8 * 16usize.saturating_sub(size))).to_be_bytes());
    out.truncate(end);
}

fn mismatch(node: &Node, of: &DataType, path: &str) -> Error {
    incompatible(shown_path(path), format_args!("{} cannot be written as this {}", of.sql(), node.name()))
}
