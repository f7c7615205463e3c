//! Builds a column of any type, and can take back its last rows, which Arrow's builders cannot.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, LargeBinaryArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use favilla_common::{DataType, Result, layout};
use favilla_functions::cast_array;
use favilla_functions::{arrays, variant};
use favilla_plan::{EvalMode, Semantics};
use itertools::Itertools;

use crate::quick::Number;

pub struct Builder {
    pub data_type: DataType,
    valid: Vec<bool>,
    values: Values,
    /// An array's elements, a map's keys and values, or a struct's fields.
    pub children: Vec<Builder>,
}

enum Values {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Decimals(Vec<i128>),
    /// Offsets into the bytes, from zero.
    Bytes(Vec<i64>, Vec<u8>),
    /// Offsets into the children, from zero.
    Collections(Vec<i32>),
    Structs,
    /// Every variant that was encoded, and the position among them of each row.
    Variants(Box<variant::Builder>, Vec<u32>),
}

impl Values {
    /// No values, with the room that these needed, since the next batch is mostly like the last.
    fn with_like_room(&self) -> Self {
        fn offsets<T: Default>(like: &[T]) -> Vec<T> {
            let mut offsets = Vec::with_capacity(like.len());
            offsets.push(T::default());
            offsets
        }
        match self {
            Self::Ints(values) => Self::Ints(Vec::with_capacity(values.len())),
            Self::Floats(values) => Self::Floats(Vec::with_capacity(values.len())),
            Self::Decimals(values) => Self::Decimals(Vec::with_capacity(values.len())),
            Self::Bytes(ends, bytes) => Self::Bytes(offsets(ends), Vec::with_capacity(bytes.len() + bytes.len() / 16)),
            Self::Collections(ends) => Self::Collections(offsets(ends)),
            Self::Structs => Self::Structs,
            Self::Variants(..) => Self::Variants(Box::default(), vec![]),
        }
    }
}

impl Builder {
    pub fn new(data_type: &DataType) -> Self {
        let (values, children) = match data_type {
            DataType::Float | DataType::Double => (Values::Floats(vec![]), vec![]),
            DataType::Decimal(..) => (Values::Decimals(vec![]), vec![]),
            DataType::String | DataType::Collated(_) | DataType::Binary | DataType::CalendarInterval => {
                (Values::Bytes(vec![0], vec![]), vec![])
            }
            DataType::Variant => (Values::Variants(Box::default(), vec![]), vec![]),
            DataType::Array(array) => (Values::Collections(vec![0]), vec![Self::new(&array.element)]),
            DataType::Map(map) => (Values::Collections(vec![0]), vec![Self::new(&map.key), Self::new(&map.value)]),
            DataType::Struct(fields) => {
                (Values::Structs, fields.iter().map(|field| Self::new(&field.data_type)).collect())
            }
            _ => (Values::Ints(vec![]), vec![]),
        };
        Self { data_type: data_type.clone(), valid: vec![], values, children }
    }

    #[allow(clippy::len_without_is_empty)]
    #[inline]
    pub fn len(&self) -> usize {
        self.valid.len()
    }

    #[inline]
    pub fn push_int(&mut self, value: i64) {
        let Values::Ints(values) = &mut self.values else { unreachable!("{} holds no integers", self.data_type) };
        values.push(value);
        self.valid.push(true);
    }

    #[inline]
    pub fn push_float(&mut self, value: f64) {
        let Values::Floats(values) = &mut self.values else { unreachable!("{} holds no floats", self.data_type) };
        values.push(value);
        self.valid.push(true);
    }

    #[inline]
    pub fn push_decimal(&mut self, value: i128) {
        let Values::Decimals(values) = &mut self.values else { unreachable!("{} holds no decimals", self.data_type) };
        values.push(value);
        self.valid.push(true);
    }

    /// Appends nothing if the number is not plainly one of the column's type.
    #[inline(always)]
    pub(crate) fn push_number(&mut self, number: &Number) -> Option<()> {
        match self.data_type {
            DataType::Long => self.push_int(number.integer()?),
            DataType::Int => self.push_int(i32::try_from(number.integer()?).ok()?.into()),
            DataType::Double => self.push_float(number.double()?),
            DataType::Decimal(precision, scale) => self.push_decimal(number.decimal(precision, scale)?),
            _ => return None,
        }
        Some(())
    }

    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        let Values::Bytes(offsets, bytes) = &mut self.values else { unreachable!("{} holds no bytes", self.data_type) };
        bytes.extend_from_slice(value);
        offsets.push(bytes.len() as i64);
        self.valid.push(true);
    }

    /// Appends what `write` encodes, or nothing if it fails.
    pub fn push_variant(&mut self, write: impl FnOnce(&mut variant::Encoder) -> Result<()>) -> Result<()> {
        let Values::Variants(encoded, rows) = &mut self.values else {
            unreachable!("{} holds no variants", self.data_type)
        };
        encoded.append_with(write)?;
        rows.push(encoded.len() as u32 - 1);
        self.valid.push(true);
        Ok(())
    }

    /// Ends an array, a map or a struct whose parts were pushed to the children. Fields that were not become NULL.
    pub fn close(&mut self) {
        self.end_row(true);
    }

    /// Ends a struct that has all its fields.
    #[inline]
    pub(crate) fn close_full(&mut self) {
        self.valid.push(true);
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Ints(values) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Decimals(values) => values.push(0),
            Values::Bytes(offsets, bytes) => offsets.push(bytes.len() as i64),
            Values::Variants(encoded, rows) => {
                rows.push(encoded.len() as u32);
                encoded.append_null();
            }
            Values::Collections(_) | Values::Structs => return self.end_row(false),
        }
        self.valid.push(false);
    }

    fn end_row(&mut self, valid: bool) {
        self.valid.push(valid);
        match &mut self.values {
            Values::Collections(offsets) => offsets.push(self.children[0].len() as i32),
            _ => self.children.iter_mut().filter(|child| child.len() < self.valid.len()).for_each(Self::push_null),
        }
    }

    /// Keeps the first rows, and drops any that is half built.
    pub fn truncate(&mut self, rows: usize) {
        self.valid.truncate(rows);
        match &mut self.values {
            Values::Ints(values) => values.truncate(rows),
            Values::Floats(values) => values.truncate(rows),
            Values::Decimals(values) => values.truncate(rows),
            Values::Bytes(offsets, bytes) => {
                offsets.truncate(rows + 1);
                bytes.truncate(offsets[rows] as usize);
            }
            Values::Collections(offsets) => {
                offsets.truncate(rows + 1);
                self.children.iter_mut().for_each(|child| child.truncate(offsets[rows] as usize));
            }
            Values::Structs => self.children.iter_mut().for_each(|child| child.truncate(rows)),
            Values::Variants(encoded, _) if rows == 0 && !encoded.is_empty() => *self = Self::new(&DataType::Variant),
            Values::Variants(_, kept) => kept.truncate(rows),
        }
    }

    /// The rows so far; the builder starts again empty.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let (data_type, room) = (self.data_type.clone(), self.values.with_like_room());
        let values = std::mem::replace(&mut self.values, room);
        let valid = take(&mut self.valid);
        self.valid.reserve(valid.len());
        let nulls = valid.contains(&false).then(|| NullBuffer::from(valid.as_slice()));
        let mut children: Vec<_> = self.children.iter_mut().map(Self::finish).try_collect()?;
        Ok(match (values, &data_type) {
            // No text is read as one of these.
            (Values::Ints(values), unread) if *unread == DataType::Null || layout::arrow_type(unread).is_nested() => {
                new_null_array(&layout::arrow_type(unread), values.len())
            }
            (Values::Ints(values), _) => arrays::from_integers(values, nulls, &data_type),
            (Values::Floats(values), DataType::Float) => {
                arrays::primitive(values.iter().map(|v| *v as f32).collect(), nulls, &data_type)
            }
            (Values::Floats(values), _) => arrays::primitive(values, nulls, &data_type),
            (Values::Decimals(values), _) => arrays::primitive(values, nulls, &data_type),
            (Values::Bytes(offsets, bytes), _) => {
                let views = BinaryViewArray::from(&LargeBinaryArray::try_new(
                    OffsetBuffer::new(offsets.into()),
                    bytes.into(),
                    nulls,
                )?);
                // SAFETY: a string column is only ever given whole `str`s.
                match data_type {
                    DataType::Binary => Arc::new(views),
                    DataType::String | DataType::Collated(_) => Arc::new(unsafe { views.to_string_view_unchecked() }),
                    _ => {
                        let texts: ArrayRef = Arc::new(views.to_string_view()?);
                        cast_array(
                            &texts,
                            &DataType::String,
                            &data_type,
                            &Semantics { mode: EvalMode::Try, time_zone: "UTC".into() },
                        )?
                    }
                }
            }
            (Values::Collections(offsets), DataType::Array(_)) => {
                arrays::list(OffsetBuffer::new(offsets.into()), children.remove(0), nulls)?
            }
            (Values::Collections(offsets), _) => {
                arrays::map(OffsetBuffer::new(offsets.into()), children.remove(0), children.remove(0), nulls)?
            }
            (Values::Variants(mut encoded, rows), _) => arrays::take(&encoded.finish(), &rows.into())?,
            (Values::Structs, _) => arrays::structure(take(&mut children), nulls, valid.len())?,
        })
    }

    /// The fields of a struct builder, as a batch.
    pub fn finish_batch(&mut self) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        self.valid.clear();
        let columns = self.children.iter_mut().map(Self::finish).try_collect()?;
        Ok(RecordBatch::try_new_with_options(
            layout::batch_schema(self.children.iter().map(|child| &child.data_type)),
            columns,
            &options,
        )?)
    }
}
