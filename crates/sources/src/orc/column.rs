//! Decodes one column of a stripe, with its descendants.
//!
//! A column stores nothing for the rows in which its parent is NULL, and values only for those that it has itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryViewArray, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::ArrowNativeType;
use favilla_binary::calendar::gregorian_day;
use favilla_binary::{take_varint, unzigzag};
use favilla_common::layout::arrow_type;
use favilla_common::{DataType, Result, raw_text};
use favilla_functions::{arrays, decimal};
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as Part;
use orc_rust::proto::r#type::Kind;

use super::clock::Clock;
use super::evolve;
use super::runs::{Bits, Runs};
use super::schema::Wanted;
use super::stream::{Positions, Stream};
use super::stripe::Stripe;
use crate::blocks::Codec;
use crate::errors::damaged;
use crate::scan::Decoded;

/// The most that one batch of one column may hold.
const MAX_ELEMENTS: usize = 1 << 27;
const MAX_TEXT_BYTES: usize = i32::MAX as usize - 16;
/// More room than this is made only for bytes that have been decoded.
const MAX_RESERVED_BYTES: usize = 4 << 20;
const MAX_DECIMAL_BYTES: usize = 19;

pub struct Column {
    wanted: Arc<Wanted>,
    present: Option<Bits>,
    values: Values,
    children: Vec<Option<Column>>,
}

enum Values {
    Booleans(Bits),
    Bytes(Runs<u8>),
    Integers(Runs<i64>),
    HybridDates(Runs<i64>),
    Floats(Stream),
    Decimals {
        digits: Stream,
        scales: Runs<i64>,
    },
    Timestamps {
        seconds: Runs<i64>,
        nanos: Runs<i64>,
        clock: Clock,
    },
    Strings {
        bytes: Stream,
        lengths: Runs<i64>,
    },
    /// The dictionary already has the wanted type.
    Keys {
        keys: Runs<i64>,
        dictionary: ArrayRef,
    },
    Lengths(Runs<i64>),
    Struct,
}

impl Column {
    pub fn open(stripe: &Stripe, wanted: &Arc<Wanted>) -> Result<Self> {
        let encoding = stripe.encoding(wanted.id);
        let second_version = matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2);
        let stream = |part| stripe.stream(wanted.id, part);
        let integers = |part, signed| stream(part).map(|stream| Runs::of_integers(stream, signed, second_version));
        let values = match wanted.kind {
            Kind::Boolean => Values::Booleans(Bits::new(stream(Part::Data)?)),
            Kind::Byte => Values::Bytes(Runs::of_bytes(stream(Part::Data)?)),
            Kind::Date if stripe.tail.has_hybrid_calendar() => Values::HybridDates(integers(Part::Data, true)?),
            Kind::Short | Kind::Int | Kind::Long | Kind::Date => Values::Integers(integers(Part::Data, true)?),
            Kind::Float | Kind::Double => Values::Floats(stream(Part::Data)?),
            Kind::Decimal => Values::Decimals { digits: stream(Part::Data)?, scales: integers(Part::Secondary, true)? },
            Kind::Timestamp | Kind::TimestampInstant => Values::Timestamps {
                seconds: integers(Part::Data, true)?,
                nanos: integers(Part::Secondary, false)?,
                clock: stripe.clock(wanted.kind == Kind::TimestampInstant),
            },
            Kind::List | Kind::Map => Values::Lengths(integers(Part::Length, false)?),
            Kind::Struct | Kind::Union => Values::Struct,
            _ if matches!(encoding.kind(), Encoding::Direct | Encoding::DirectV2) => {
                Values::Strings { bytes: stream(Part::Data)?, lengths: integers(Part::Length, false)? }
            }
            _ => {
                let lengths =
                    integers(Part::Length, false)?.read(MAX_ELEMENTS.min(encoding.dictionary_size() as usize))?;
                let entries = strings(&mut stream(Part::DictionaryData)?, &lengths, None, wanted.kind)?;
                let dictionary = evolve::convert(entries, &wanted.stored, &wanted.target)?;
                Values::Keys { keys: integers(Part::Data, false)?, dictionary }
            }
        };
        let has_nulls = stripe.place(wanted.id, Part::Present).is_some_and(|place| !place.is_empty());
        let present = has_nulls.then(|| stream(Part::Present).map(Bits::new)).transpose()?;
        let open = |child: &Option<_>| child.as_ref().map(|child| Self::open(stripe, child)).transpose();
        let children = wanted.children.iter().map(open).collect::<Result<_>>()?;
        Ok(Self { wanted: wanted.clone(), present, values, children })
    }

    /// Whether the row index has the expected shape, which that of some writers has not.
    pub fn can_seek(&self, stripe: &Stripe, group: usize) -> bool {
        let bytes = if stripe.tail.compression.codec == Codec::None { 1 } else { 2 };
        let (runs, bits) = (bytes + 1, bytes + 2);
        let of_values = match self.values {
            Values::Struct => 0,
            Values::Floats(_) => bytes,
            Values::Booleans(_) => bits,
            Values::Decimals { .. } | Values::Strings { .. } => bytes + runs,
            Values::Timestamps { .. } => 2 * runs,
            _ => runs,
        };
        let expected = of_values + if self.present.is_some() { bits } else { 0 };
        stripe.index_entry(self.wanted.id, group).is_some_and(|entry| entry.positions.len() == expected)
            && self.children.iter().flatten().all(|child| child.can_seek(stripe, group))
    }

    /// Moves to the start of a row group.
    pub fn seek(&mut self, stripe: &Stripe, group: usize) -> Result<()> {
        let entry = stripe.index_entry(self.wanted.id, group);
        let positions = &mut Positions(entry.map_or(&[], |entry| &entry.positions));
        self.present.iter_mut().try_for_each(|present| present.seek(positions))?;
        match &mut self.values {
            Values::Booleans(bits) => bits.seek(positions),
            Values::Bytes(runs) => runs.seek(positions),
            Values::Integers(runs) | Values::HybridDates(runs) | Values::Lengths(runs) => runs.seek(positions),
            Values::Keys { keys, .. } => keys.seek(positions),
            Values::Floats(stream) => stream.seek(positions),
            Values::Decimals { digits: stream, scales: runs } | Values::Strings { bytes: stream, lengths: runs } => {
                stream.seek(positions).and_then(|()| runs.seek(positions))
            }
            Values::Timestamps { seconds, nanos, .. } => seconds.seek(positions).and_then(|()| nanos.seek(positions)),
            Values::Struct => Ok(()),
        }?;
        self.children.iter_mut().flatten().try_for_each(|child| child.seek(stripe, group))
    }

    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<Decoded> {
        let nulls = self.nulls(rows, parent)?;
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let Wanted { kind, stored, target, .. } = &*self.wanted;
        let array = match &mut self.values {
            Values::Booleans(bits) => {
                Arc::new(BooleanArray::new(spread_bits(bits.read(count)?, nulls.as_ref()), nulls))
            }
            Values::Bytes(runs) => fixed(runs.read(count)?, nulls, stored),
            Values::Integers(runs) => {
                arrays::from_integers(spread(runs.read(count)?, nulls.as_ref(), 0), nulls, stored)
            }
            Values::HybridDates(runs) => {
                fixed(runs.read(count)?.iter().map(|&day| gregorian_day(day as i32)).collect(), nulls, stored)
            }
            Values::Floats(stream) if *kind == Kind::Float => {
                fixed(floats(stream, count, f32::from_le_bytes)?, nulls, stored)
            }
            Values::Floats(stream) => fixed(floats(stream, count, f64::from_le_bytes)?, nulls, stored),
            Values::Decimals { digits, scales } => {
                fixed(decimals(digits, &scales.read(count)?, stored)?, nulls, stored)
            }
            Values::Timestamps { seconds, nanos, clock } => {
                let parts = seconds.read(count)?.into_iter().zip(nanos.read(count)?);
                fixed(parts.map(|(seconds, nanos)| clock.decode(seconds, nanos)).collect(), nulls, stored)
            }
            Values::Strings { bytes, lengths } => strings(bytes, &lengths.read(count)?, nulls, *kind)?,
            Values::Keys { keys, dictionary } => return keyed(&keys.read(count)?, dictionary, nulls),
            Values::Lengths(lengths) => {
                let offsets = offsets(&spread(lengths.read(count)?, nulls.as_ref(), 0))?;
                return self.collections(offsets, nulls).map(Decoded::Plain);
            }
            Values::Struct => return self.structs(rows, nulls).map(Decoded::Plain),
        };
        evolve::convert(array, stored, target).map(Decoded::Plain)
    }

    fn nulls(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<Option<NullBuffer>> {
        let Some(present) = &mut self.present else { return Ok(parent.cloned()) };
        let bits = present.read(rows - parent.map_or(0, NullBuffer::null_count))?;
        Ok(Some(NullBuffer::new(spread_bits(bits, parent))).filter(|nulls| nulls.null_count() > 0))
    }

    fn collections(&mut self, offsets: OffsetBuffer<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let count = offsets[offsets.len() - 1] as usize;
        let parts = self.children.iter_mut().flatten().map(|child| child.read(count, None)?.to_array());
        match &parts.collect::<Result<Vec<_>>>()?[..] {
            [keys, _] if keys.null_count() > 0 => Err(damaged("a map has a key that is NULL")),
            [keys, values] => arrays::map(offsets, keys.clone(), values.clone(), nulls),
            elements => arrays::list(offsets, elements[0].clone(), nulls),
        }
    }

    fn structs(&mut self, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let DataType::Struct(fields) = &self.wanted.target else { unreachable!("a struct is read only as one") };
        // The stored fields come first, since they prove that the rows exist.
        let read =
            |child: &mut Option<Self>| child.as_mut().map(|c| c.read(rows, nulls.as_ref())?.to_array()).transpose();
        let stored: Vec<_> = self.children.iter_mut().map(read).collect::<Result<_>>()?;
        let missing = |at: usize| new_null_array(&arrow_type(&fields[at].data_type), rows);
        let arrays = stored.into_iter().enumerate().map(|(at, array)| array.unwrap_or_else(|| missing(at)));
        arrays::structure(arrays.collect(), nulls, rows)
    }
}

/// Puts the values in the rows that are not NULL.
fn spread<T: Copy>(values: Vec<T>, nulls: Option<&NullBuffer>, filler: T) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut all = vec![filler; nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| all[row] = value);
    all
}

fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else { return bits };
    let mut bits = bits.iter();
    BooleanBuffer::collect_bool(nulls.len(), |row| nulls.is_valid(row) && bits.next() == Some(true))
}

fn fixed<T: ArrowNativeType>(values: Vec<T>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    arrays::primitive(spread(values, nulls.as_ref(), T::default()), nulls, data_type)
}

fn floats<T, const N: usize>(stream: &mut Stream, count: usize, parse: impl Fn([u8; N]) -> T) -> Result<Vec<T>> {
    let bytes = &stream.take_padded(count * N)?[..count * N];
    Ok(bytes.as_chunks().0.iter().map(|bytes| parse(*bytes)).collect())
}

/// Each value has its own scale, which is seldom not the column's.
fn decimals(stream: &mut Stream, scales: &[i64], data_type: &DataType) -> Result<Vec<i128>> {
    let (precision, scale) = decimal::shape(data_type).unwrap_or_default();
    let malformed = || damaged("a decimal does not fit its type");
    let mut values = Vec::with_capacity(scales.len());
    for scales in scales.chunks(1024) {
        let mut rest = stream.peek(scales.len() * MAX_DECIMAL_BYTES)?;
        let before = rest.len();
        for &own_scale in scales {
            let mut digits = take_digits(&mut rest).ok_or_else(malformed)?;
            if own_scale != i64::from(scale) {
                digits =
                    decimal::rescale(digits, own_scale.clamp(-100, 100) as i32, scale.into()).ok_or_else(malformed)?;
            }
            values.push(Some(digits).filter(|&digits| decimal::fits(digits, precision)).ok_or_else(malformed)?);
        }
        let used = before - rest.len();
        stream.advance(used);
    }
    Ok(values)
}

#[inline]
fn take_digits(bytes: &mut &[u8]) -> Option<i128> {
    let whole = *bytes;
    if let Some(short) = take_varint(bytes).filter(|_| whole.len() - bytes.len() < 10) {
        return Some(unzigzag(short).into());
    }
    let groups;
    (groups, *bytes) = whole.split_at(whole.iter().take(MAX_DECIMAL_BYTES).position(|byte| *byte < 0x80)? + 1);
    let stored = groups.iter().rev().fold(0u128, |value, group| value << 7 | u128::from(group & 0x7f));
    Some((stored >> 1) as i128 ^ -((stored & 1) as i128))
}

fn total(lengths: &[i64], limit: usize, what: &str) -> Result<usize> {
    let total = lengths.iter().fold(0u64, |total, &length| total.saturating_add(length as u64)) as usize;
    Some(total)
        .filter(|&total| total <= limit)
        .ok_or_else(|| damaged(format_args!("a batch claims over {limit} {what}")))
}

fn offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    total(lengths, MAX_ELEMENTS, "elements")?;
    Ok(OffsetBuffer::from_lengths(lengths.iter().map(|&length| length as usize)))
}

fn strings(stream: &mut Stream, lengths: &[i64], nulls: Option<NullBuffer>, kind: Kind) -> Result<ArrayRef> {
    const INLINE: usize = 12;
    let size = total(lengths, MAX_TEXT_BYTES, "bytes")?;
    let mut bytes = Vec::with_capacity(size.min(MAX_RESERVED_BYTES) + 16);
    stream.copy(size, &mut bytes)?;
    bytes.extend([0; 16]);

    let (mut start, mut splits_character) = (0, false);
    let view = |&length: &i64| {
        let (at, mut length) = (start, length as usize);
        start += length;
        while kind == Kind::Char && bytes[at..at + length].ends_with(b" ") {
            length -= 1;
        }
        let word = u128::from_le_bytes(*bytes[at..].first_chunk().expect("the bytes are padded"));
        splits_character |= word as u8 & 0xc0 == 0x80;
        match length <= INLINE {
            true => length as u128 | (word & ((1 << (8 * length)) - 1)) << 32,
            false => length as u128 | u128::from(word as u32) << 32 | (at as u128) << 96,
        }
    };
    let views = spread(lengths.iter().map(view).collect(), nulls.as_ref(), 0).into();
    let is_text = kind != Kind::Binary && !splits_character && raw_text::as_plain(&bytes).is_some();
    // SAFETY: each view lies within the one buffer, and there is one for each row.
    let values = unsafe { BinaryViewArray::new_unchecked(views, vec![arrow::buffer::Buffer::from(bytes)], nulls) };
    Ok(match kind {
        Kind::Binary => Arc::new(values),
        // SAFETY: the buffer is UTF-8, and each value starts at a character, so the one before it ends at one.
        _ if is_text => Arc::new(unsafe { values.to_string_view_unchecked() }),
        _ => Arc::new(raw_text::from_binary(&values)),
    })
}

fn keyed(keys: &[i64], dictionary: &ArrayRef, nulls: Option<NullBuffer>) -> Result<Decoded> {
    if keys.iter().map(|&key| key as u64).max().is_some_and(|most| most >= dictionary.len() as u64) {
        return Err(damaged("a value is not in its column's dictionary"));
    }
    let keys = spread(keys.iter().map(|&key| key as u32).collect(), nulls.as_ref(), dictionary.len() as u32);
    let keys = UInt32Array::new(keys.into(), nulls);
    Ok(match dictionary.is_empty() || dictionary.null_count() > 0 {
        true => Decoded::Plain(arrays::take(dictionary, &keys)?),
        false => Decoded::Dictionary { values: dictionary.clone(), keys },
    })
}
