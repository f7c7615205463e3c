//! Spark's Murmur3 and xxHash64 over columns, for `hash`, `xxhash64` and partitioning.
//!
//! Each value's hash seeds the next, through columns, elements and fields alike, and a NULL leaves it unchanged.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{ArrowNativeType, DataType as Arrow, IntervalMonthDayNano, IntervalUnit};
use favilla_common::{Result, raw_text};

use crate::{arrays, compare};

/// The seed of Spark's SQL functions and of its hash partitioning.
pub const DEFAULT_SEED: i32 = 42;

pub fn murmur3(columns: &[ArrayRef], rows: usize, seed: i32) -> Result<Vec<i32>> {
    hash_columns(columns, rows, seed)
}

pub fn xxhash64(columns: &[ArrayRef], rows: usize, seed: i64) -> Result<Vec<i64>> {
    hash_columns(columns, rows, seed)
}

/// Spark's variant, which mixes each trailing byte as a signed word of its own.
#[inline]
pub fn murmur3_bytes(bytes: &[u8], seed: i32) -> i32 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail.iter().map(|byte| *byte as i8 as u32));
    avalanche(words.fold(seed as u32, mix), bytes.len()) as i32
}

#[inline]
pub fn xxhash64_bytes(bytes: &[u8], seed: i64) -> i64 {
    twox_hash::XxHash64::oneshot(seed as u64, bytes) as i64
}

#[inline]
fn mix(hash: u32, word: u32) -> u32 {
    let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline]
fn avalanche(hash: u32, length: usize) -> u32 {
    let hash = hash ^ length as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

/// A running hash. Its width chooses the algorithm.
trait State: Copy + 'static {
    fn add(self, bytes: &[u8]) -> Self;
}

impl State for i32 {
    #[inline]
    fn add(self, bytes: &[u8]) -> Self {
        murmur3_bytes(bytes, self)
    }
}

impl State for i64 {
    #[inline]
    fn add(self, bytes: &[u8]) -> Self {
        xxhash64_bytes(bytes, self)
    }
}

/// Adds an array's rows to hashes.
trait Hasher<S> {
    fn add_row(&self, row: usize, hash: S) -> S;

    fn add_all(&self, hashes: &mut [S]);
}

impl<S: State, F: Fn(usize, S) -> S> Hasher<S> for F {
    fn add_row(&self, row: usize, hash: S) -> S {
        self(row, hash)
    }

    fn add_all(&self, hashes: &mut [S]) {
        hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = self(row, *hash));
    }
}

type RowHasher<'a, S> = Box<dyn Hasher<S> + 'a>;

fn hash_columns<S: State>(columns: &[ArrayRef], rows: usize, seed: S) -> Result<Vec<S>> {
    let mut hashes = vec![seed; rows];
    for column in columns {
        row_hasher(&compare::normalize(column)?).add_all(&mut hashes);
    }
    Ok(hashes)
}

fn row_hasher<S: State>(array: &ArrayRef) -> RowHasher<'_, S> {
    fn valid<'a, S: State>(array: &'a ArrayRef, add: impl Fn(usize, S) -> S + 'a) -> RowHasher<'a, S> {
        match array.nulls() {
            None => Box::new(add),
            Some(nulls) => Box::new(move |row, hash| if nulls.is_null(row) { hash } else { add(row, hash) }),
        }
    }
    fn fixed<T: ArrowNativeType, S: State>(array: &ArrayRef, add: impl Fn(T, S) -> S + 'static) -> RowHasher<'_, S> {
        let values = arrays::values::<T>(array);
        valid(array, move |row, hash| add(values[row], hash))
    }
    let int = |value: i32, hash: S| hash.add(&value.to_le_bytes());
    let long = |value: i64, hash: S| hash.add(&value.to_le_bytes());
    match array.data_type() {
        Arrow::Null => Box::new(|_, hash| hash),
        Arrow::Boolean => valid(array, move |row, hash| int(array.as_boolean().value(row).into(), hash)),
        Arrow::Int8 => fixed(array, move |value: i8, hash| int(value.into(), hash)),
        Arrow::Int16 => fixed(array, move |value: i16, hash| int(value.into(), hash)),
        Arrow::Decimal128(..=18, _) => fixed(array, move |digits: i128, hash| long(digits as i64, hash)),
        Arrow::Decimal128(..) => fixed(array, |digits: i128, hash: S| {
            let sign_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() };
            hash.add(&digits.to_be_bytes()[(sign_bits as usize - 1) / 8..])
        }),
        Arrow::Interval(IntervalUnit::MonthDayNano) => fixed(array, move |value: IntervalMonthDayNano, hash| {
            int(value.months, int(value.days, long(value.nanoseconds, hash)))
        }),
        Arrow::Utf8View => {
            let bytes = raw_text::to_binary(array.as_string_view());
            valid(array, move |row, hash: S| hash.add(bytes.value(row)))
        }
        Arrow::BinaryView => {
            let binary = array.as_binary_view();
            valid(array, |row, hash: S| hash.add(binary.value(row)))
        }
        Arrow::List(_) | Arrow::Map(..) | Arrow::Struct(_) => {
            let children = match array.data_type() {
                Arrow::List(_) => std::slice::from_ref(array.as_list::<i32>().values()),
                Arrow::Map(..) => array.as_map().entries().columns(),
                _ => array.as_struct().columns(),
            };
            let parts: Vec<_> = children.iter().map(row_hasher).collect();
            let add_entry = move |hash, entry| parts.iter().fold(hash, |hash, part| part.add_row(entry, hash));
            valid(array, move |row, hash| entries(array, row).fold(hash, &add_entry))
        }
        other if other.primitive_width() == Some(4) => fixed(array, int),
        _ => fixed(array, long),
    }
}

fn entries(array: &ArrayRef, row: usize) -> Range<usize> {
    if array.as_struct_opt().is_some() {
        return row..row + 1;
    }
    let offsets = arrays::offsets(array);
    offsets[row] as usize..offsets[row + 1] as usize
}
