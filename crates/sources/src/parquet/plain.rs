//! Parquet's plain encoding: values one after another, strings with their lengths before them.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryViewArray, make_array, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType as Arrow;
use bytes::{Buf, Bytes};
use favilla_common::Result;
use favilla_functions::datetime::MICROS_PER_DAY;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::convert::text;
use super::hybrid::Wanted;
use crate::errors::damaged;

/// The Julian day number of 1970-01-01.
const EPOCH_DAY: i64 = 2_440_588;

/// Values that have been decoded, without gaps for NULLs.
#[derive(Clone)]
pub enum Values {
    Bits32(Vec<i32>),
    Bits64(Vec<i64>),
    Int96(Vec<i64>),
    Decimal32(Vec<i128>),
    Decimal64(Vec<i128>),
    /// From big-endian numbers of this many bytes.
    DecimalBytes(Vec<i128>, usize),
    Views(Views),
}

#[derive(Clone, Default)]
pub struct Views {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
    /// Whether some value has not been shown to be UTF-8.
    unchecked: bool,
}

impl Values {
    /// None yet, for a column that is decoded as `data_type`. `None` if we leave such columns to the `parquet` crate.
    pub fn for_column(column: &ColumnDescriptor, data_type: &Arrow) -> Option<Self> {
        Some(match (column.physical_type(), data_type, data_type.primitive_width()) {
            (Physical::INT32 | Physical::FLOAT, _, Some(4)) => Self::Bits32(vec![]),
            (Physical::INT64 | Physical::DOUBLE, _, Some(8)) => Self::Bits64(vec![]),
            (Physical::INT96, Arrow::Timestamp(..), _) => Self::Int96(vec![]),
            (Physical::INT32, Arrow::Decimal128(..), _) => Self::Decimal32(vec![]),
            (Physical::INT64, Arrow::Decimal128(..), _) => Self::Decimal64(vec![]),
            (Physical::FIXED_LEN_BYTE_ARRAY, Arrow::Decimal128(..), _) if (1..=16).contains(&column.type_length()) => {
                Self::DecimalBytes(vec![], column.type_length() as usize)
            }
            (Physical::BYTE_ARRAY, Arrow::Utf8View | Arrow::BinaryView, _) => Self::Views(Views::default()),
            _ => return None,
        })
    }

    /// Consumes values from the front of `data`. Picks of numbers may come in any order.
    pub fn read(&mut self, data: &mut Bytes, wanted: Wanted) -> Result<()> {
        let consumed = match self {
            Self::Bits32(out) => fixed(data, wanted, out, i32::from_le_bytes),
            Self::Bits64(out) => fixed(data, wanted, out, i64::from_le_bytes),
            Self::Int96(out) => fixed(data, wanted, out, int96_micros),
            Self::Decimal32(out) => fixed(data, wanted, out, |bytes| i32::from_le_bytes(bytes).into()),
            Self::Decimal64(out) => fixed(data, wanted, out, |bytes| i64::from_le_bytes(bytes).into()),
            Self::DecimalBytes(out, width) => big_endian(data, *width, wanted, out),
            Self::Views(out) => out.read(data, wanted),
        };
        data.advance(consumed.ok_or_else(|| damaged("a page has fewer values than it claims"))?);
        Ok(())
    }

    /// An array with one value in each row that `nulls` leaves valid.
    pub fn finish(self, data_type: &Arrow, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let values = match self {
            Self::Bits32(values) => Buffer::from_vec(spread(values, nulls.as_ref(), 0)),
            Self::Bits64(values) | Self::Int96(values) => Buffer::from_vec(spread(values, nulls.as_ref(), 0)),
            Self::Decimal32(values) | Self::Decimal64(values) | Self::DecimalBytes(values, _) => {
                Buffer::from_vec(spread(values, nulls.as_ref(), 0))
            }
            Self::Views(Views { views, buffers, unchecked }) => {
                let views = spread(views, nulls.as_ref(), 0).into();
                // SAFETY: `Views::read` made each view from bytes within its buffer, and there is one for each row.
                let bytes = unsafe { BinaryViewArray::new_unchecked(views, buffers, nulls) };
                return Ok(match data_type {
                    Arrow::BinaryView => Arc::new(bytes),
                    _ if unchecked => Arc::new(text(bytes)),
                    // SAFETY: `Views::read` checked all the values.
                    _ => Arc::new(unsafe { bytes.to_string_view_unchecked() }),
                });
            }
        };
        Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(values).nulls(nulls).build()?))
    }
}

/// Moves the values to the valid rows, and puts `filler` in the others.
pub fn spread<T: Copy>(values: Vec<T>, nulls: Option<&NullBuffer>, filler: T) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let (mut rows, mut rest) = (vec![filler; nulls.len()], values.as_slice());
    for (start, end) in nulls.valid_slices() {
        let (run, later) = rest.split_at(end - start);
        rows[start..end].copy_from_slice(run);
        rest = later;
    }
    rows
}

/// Returns the number of bytes consumed, as do the other readers.
fn fixed<const N: usize, T>(
    data: &[u8],
    wanted: Wanted,
    out: &mut Vec<T>,
    decode: impl Fn([u8; N]) -> T,
) -> Option<usize> {
    let values = data.as_chunks().0.get(..wanted.count)?;
    match wanted.positions() {
        Some(picks) => out.extend(picks.map(|position| decode(values[position]))),
        None => out.extend(values.iter().map(|bytes| decode(*bytes))),
    }
    Some(wanted.count * N)
}

fn int96_micros(bytes: [u8; 12]) -> i64 {
    let [nanos @ .., a, b, c, d] = bytes;
    let day = i64::from(i32::from_le_bytes([a, b, c, d])) - EPOCH_DAY;
    day.wrapping_mul(MICROS_PER_DAY).wrapping_add(i64::from_le_bytes(nanos) / 1000)
}

fn big_endian(data: &[u8], width: usize, wanted: Wanted, out: &mut Vec<i128>) -> Option<usize> {
    let data = data.get(..wanted.count.checked_mul(width)?)?;
    let decode = |position: usize| {
        let rest = &data[position * width..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *rest.get(i).unwrap_or(&0)));
        i128::from_be_bytes(word) >> (128 - 8 * width)
    };
    match wanted.positions() {
        Some(picks) => out.extend(picks.map(decode)),
        None => out.extend((0..wanted.count).map(decode)),
    }
    Some(data.len())
}

impl Views {
    fn read(&mut self, page: &Bytes, wanted: Wanted) -> Option<usize> {
        let (data, buffer) = (&page[..], self.buffers.len() as u32);
        let (mut end, mut all_lengths) = (0, 0);
        let mut next = || {
            let length = u32::from_le_bytes(*data.get(end..)?.first_chunk()?) as usize;
            let start = end + 4;
            (end, all_lengths) = (start + length, all_lengths | length);
            (end <= data.len()).then_some((start, length))
        };
        self.views.reserve(wanted.taken());
        match wanted.positions() {
            None => {
                for _ in 0..wanted.count {
                    self.views.push(view(data, next()?, buffer));
                }
            }
            Some(picks) => {
                let mut passed = 0;
                for position in picks {
                    (passed..position).try_for_each(|_| next().map(drop))?;
                    self.views.push(view(data, next()?, buffer));
                    passed = position + 1;
                }
                (passed..wanted.count).try_for_each(|_| next().map(drop))?;
            }
        }
        if wanted.taken() > 0 {
            // Lengths below 128 are ASCII, so one check of all the bytes then covers each value.
            let sparse = wanted.taken() * 8 < wanted.count;
            self.unchecked = self.unchecked
                || sparse
                || all_lengths >= 128
                || favilla_common::raw_text::as_plain(&data[..end]).is_none();
            self.buffers.push(page.slice(..end).into());
        }
        Some(end)
    }
}

/// Arrow's view of a value: its length, then the value if that fits, or else its first four bytes and its place.
#[inline(always)]
fn view(data: &[u8], (start, length): (usize, usize), buffer: u32) -> u128 {
    let Some(bytes) = data[start - 4..].first_chunk() else {
        return make_view(&data[start..start + length], buffer, start as u32);
    };
    // The page holds the length and then the value, just as a view starts.
    let head = u128::from_le_bytes(*bytes);
    match length {
        ..=12 => head & (u128::MAX >> (8 * (12 - length))),
        _ => u128::from(head as u64) | u128::from(buffer) << 64 | (start as u128) << 96,
    }
}
