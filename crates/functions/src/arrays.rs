//! Builds and takes apart Arrow arrays in the engine's layout.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as Arrow};
use favilla_common::layout::{self, arrow_type};
use favilla_common::{DataType, Result};

/// The values of a fixed-width array, whatever they mean: `i32` for a date, `i128` for a decimal.
pub fn values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    assert_eq!(array.data_type().primitive_width(), Some(size_of::<T>()), "misread {}", array.data_type());
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The inverse of [`values`].
pub fn primitive<T: ArrowNativeType>(values: Vec<T>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    from_buffer(values.len(), Buffer::from_vec(values), nulls, arrow_type(data_type))
}

/// Narrows whole numbers to a boolean or to any type that is held as an integer.
pub fn from_integers(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    let each = values.iter();
    match data_type {
        DataType::Boolean => Arc::new(BooleanArray::new(each.map(|v| *v != 0).collect(), nulls)),
        DataType::Byte => primitive(each.map(|v| *v as i8).collect(), nulls, data_type),
        DataType::Short => primitive(each.map(|v| *v as i16).collect(), nulls, data_type),
        DataType::Int | DataType::Date | DataType::YearMonthInterval(..) => {
            primitive(each.map(|v| *v as i32).collect(), nulls, data_type)
        }
        _ => primitive(values, nulls, data_type),
    }
}

fn from_buffer(rows: usize, buffer: Buffer, nulls: Option<NullBuffer>, arrow: Arrow) -> ArrayRef {
    let data = ArrayData::builder(arrow).len(rows).add_buffer(buffer).nulls(nulls).build();
    make_array(data.expect("the values have the width of the type"))
}

/// The same values under another type of the same width.
pub fn reinterpret(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(arrow_type(data_type)).build()?))
}

/// The values at `indices`. A NULL index gives NULL.
pub fn take(array: &ArrayRef, indices: &UInt32Array) -> Result<ArrayRef> {
    if array.is_empty() {
        return Ok(new_null_array(array.data_type(), indices.len()));
    }
    Ok(arrow::compute::take(array, indices, None)?)
}

/// The positions of the set bits.
pub fn positions(mask: &BooleanBuffer) -> UInt32Array {
    let mut positions = Vec::with_capacity(mask.count_set_bits());
    positions.extend(mask.set_indices_u32());
    positions.into()
}

/// Makes more rows NULL.
pub fn with_nulls(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Ok(arrow::compute::nullif(array, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(array.clone()),
    }
}

pub fn list(offsets: OffsetBuffer<i32>, elements: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(layout::element_field(elements.data_type().clone()), offsets, elements, nulls)?))
}

pub fn map(
    offsets: OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = layout::entries_field(keys.data_type().clone(), values.data_type().clone());
    let Arrow::Struct(parts) = field.data_type() else { unreachable!("map entries are structs") };
    let entries = StructArray::try_new(parts.clone(), vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

pub fn structure(fields: Vec<ArrayRef>, nulls: Option<NullBuffer>, rows: usize) -> Result<ArrayRef> {
    let types = layout::positional_fields(fields.iter().map(|field| field.data_type().clone()));
    Ok(Arc::new(StructArray::try_new_with_length(types, fields, nulls, rows)?))
}

/// One field of a struct, NULL where the struct is.
pub fn field(array: &ArrayRef, position: usize) -> Result<ArrayRef> {
    with_nulls(array.as_struct().column(position), array.nulls())
}

/// Where each row of a list or a map starts among its entries.
pub fn offsets(array: &dyn Array) -> &OffsetBuffer<i32> {
    array.as_map_opt().map_or_else(|| array.as_list::<i32>().offsets(), MapArray::offsets)
}

/// The same list or map without entries that no row shows, so that working on all of them raises no stray error.
pub fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    let old = offsets(array);
    let range = |row: usize| if array.is_valid(row) { old[row] as u32..old[row + 1] as u32 } else { 0..0 };
    let new = OffsetBuffer::<i32>::from_lengths((0..array.len()).map(|row| range(row).len()));
    let (start, kept) = (old[0] as usize, new[array.len()] as usize);
    let keep = |child: &ArrayRef| match old[array.len()] as usize - start == kept {
        true => Ok(child.slice(start, kept)),
        false => take(child, &UInt32Array::from_iter_values((0..array.len()).flat_map(range).collect::<Vec<_>>())),
    };
    match array.as_map_opt() {
        Some(entries) => map(new, keep(entries.keys())?, keep(entries.values())?, array.nulls().cloned()),
        None => list(new, keep(array.as_list::<i32>().values())?, array.nulls().cloned()),
    }
}

/// The values of some rows of a result.
pub(crate) struct Piece {
    pub rows: BooleanBuffer,
    pub values: crate::Datum,
    /// Whether `values` holds only those rows, and not the whole batch.
    pub dense: bool,
}

impl Piece {
    /// Each row of the result, with the place of its value.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let (mask, dense) = (self.values.index(usize::MAX), self.dense);
        self.rows.set_indices().enumerate().map(move |(nth, row)| (row, mask & if dense { nth } else { row }))
    }

    /// The bits of the rows, from bits that are arranged like `values`.
    pub fn spread(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        if self.values.is_constant() {
            return if bits.value(0) { self.rows.clone() } else { BooleanBuffer::new_unset(self.rows.len()) };
        } else if !self.dense {
            return &self.rows & bits;
        }
        let mut words = vec![0u64; self.rows.len().div_ceil(64)];
        self.places().for_each(|(row, place)| words[row / 64] |= u64::from(bits.value(place)) << (row % 64));
        BooleanBuffer::new(Buffer::from_vec(words), 0, self.rows.len())
    }

    /// The rows whose value is NULL.
    pub fn nulls(&self) -> Option<BooleanBuffer> {
        let nulls = self.values.inner().logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(self.spread(&!nulls.inner()))
    }
}

/// Puts together pieces that cover all the rows. Where they overlap, the last one counts.
pub(crate) fn merge(pieces: &[Piece], rows: usize) -> Result<ArrayRef> {
    fn scatter<T: ArrowNativeType>(pieces: &[Piece], rows: usize) -> ArrayRef {
        let (mut merged, mut valid) = (vec![T::default(); rows], BooleanBuffer::new_set(rows));
        for piece in pieces {
            let source = values::<T>(piece.values.inner());
            piece.places().for_each(|(row, place)| merged[row] = source[place]);
            valid = &valid | &piece.rows;
            if let Some(nulls) = piece.nulls() {
                valid = &valid & &!&nulls;
            }
        }
        let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
        from_buffer(rows, Buffer::from_vec(merged), nulls, pieces[0].values.inner().data_type().clone())
    }
    let arrow = pieces[0].values.inner().data_type();
    Ok(match arrow.primitive_width() {
        Some(4) => scatter::<i32>(pieces, rows),
        Some(8) => scatter::<i64>(pieces, rows),
        _ if matches!(arrow, Arrow::Decimal128(..)) => scatter::<i128>(pieces, rows),
        _ if arrow.is_null() => new_null_array(arrow, rows),
        _ => {
            let mut sources = vec![(0, 0); rows];
            for (nth, piece) in pieces.iter().enumerate() {
                piece.places().for_each(|(row, place)| sources[row] = (nth, place));
            }
            let arrays: Vec<_> = pieces.iter().map(|piece| piece.values.inner().as_ref()).collect();
            arrow::compute::interleave(&arrays, &sources)?
        }
    })
}
