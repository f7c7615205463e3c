//! What shows of the JVM in Spark's aggregates: its random numbers, its hash codes and the order of its hash tables.

use std::ops::Range;

use arrow::array::ArrayRef;
use favilla_common::raw_text;
use favilla_common::{DataType, Value};
use favilla_functions::decimal;
use favilla_functions::hash::{DEFAULT_SEED, murmur3_bytes};

/// The sequence of `java.util.Random`.
#[derive(Clone)]
pub struct Random(u64);

impl Random {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    pub fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }

    pub fn next_f64(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    /// `nextInt(Integer.MAX_VALUE)`.
    pub fn next_below_max(&mut self) -> i32 {
        std::iter::repeat_with(|| self.bits(31) as i32).find(|number| *number != i32::MAX).unwrap_or_default()
    }
}

/// A value of fixed width, as the integer in which Spark holds it.
pub fn bits(value: &Value, data_type: &DataType) -> i64 {
    match value {
        Value::Boolean(value) => (*value).into(),
        Value::Int(number) => *number,
        Value::Decimal(digits) => *digits as i64,
        Value::Float(number) if *data_type == DataType::Float => ((number.0 as f32).to_bits() as i32).into(),
        Value::Float(number) => number.0.to_bits() as i64,
        _ => 0,
    }
}

fn width(data_type: &DataType) -> usize {
    match data_type {
        DataType::Null | DataType::Boolean | DataType::Byte => 1,
        DataType::Short => 2,
        DataType::Int | DataType::Float | DataType::Date | DataType::YearMonthInterval(..) => 4,
        _ => 8,
    }
}

/// The shortest big-endian form.
pub fn big_integer_bytes(number: i128) -> Vec<u8> {
    let sign_bits = if number < 0 { number.leading_ones() } else { number.leading_zeros() };
    number.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
}

pub fn string_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

fn long_hash(number: i64) -> i32 {
    (number ^ (number as u64 >> 32) as i64) as i32
}

/// Scala's `##`, under which a small long equals the int.
fn scala_long_hash(number: i64) -> i32 {
    i32::try_from(number).unwrap_or_else(|_| long_hash(number))
}

fn big_integer_hash(number: i128) -> i32 {
    let words = (0..4).rev().map(|word| (number.unsigned_abs() >> (32 * word)) as i32);
    words.fold(0, |hash: i32, word| hash.wrapping_mul(31).wrapping_add(word)).wrapping_mul(number.signum() as i32)
}

/// That of Scala's `BigDecimal`, but for fractions that are too long for a double.
fn decimal_hash(digits: i128, scale: u8) -> i32 {
    let unit = 10_i128.pow(scale.into());
    if digits % unit == 0 {
        return i64::try_from(digits / unit).map_or_else(|_| big_integer_hash(digits / unit), scala_long_hash);
    }
    let double = decimal::to_f64(digits, scale);
    if f64::from(double as f32) == double {
        (double as f32).to_bits() as i32
    } else {
        long_hash(double.to_bits() as i64)
    }
}

/// `hashCode` of the object in which Spark holds a value that has crossed a shuffle.
pub fn hash_code(value: &Value, data_type: &DataType) -> i32 {
    match (value, data_type) {
        (Value::Null, _) => 0,
        (Value::Boolean(value), _) => {
            if *value {
                1231
            } else {
                1237
            }
        }
        (Value::Decimal(digits), DataType::Decimal(_, scale)) => decimal_hash(*digits, *scale),
        (Value::Int(_) | Value::Float(_), _) if width(data_type) < 8 => bits(value, data_type) as i32,
        (Value::Int(_) | Value::Float(_), _) => long_hash(bits(value, data_type)),
        (Value::String(text), _) => murmur3_bytes(&raw_text::to_bytes(text), DEFAULT_SEED),
        // Spark wraps a binary as an array of bytes.
        (Value::Binary(bytes), _) => {
            let bytes = Value::Array(bytes.iter().map(|byte| i64::from(*byte).into()).collect());
            hash_code(&bytes, &DataType::array(DataType::Byte, false))
        }
        _ => murmur3_bytes(&unsafe_bytes(value, data_type), DEFAULT_SEED),
    }
}

/// A value of varying width in Spark's row format.
fn unsafe_bytes(value: &Value, data_type: &DataType) -> Vec<u8> {
    match (value, data_type) {
        (Value::String(text), _) => raw_text::to_bytes(text).into(),
        (Value::Binary(bytes), _) => bytes.to_vec(),
        (Value::Decimal(digits), _) => big_integer_bytes(*digits),
        (Value::Array(items), DataType::Array(array)) => {
            let parts = items.iter().map(|item| (item, &array.element));
            unsafe_parts((items.len() as u64).to_le_bytes().into(), parts, width(&array.element))
        }
        (Value::Struct(items), DataType::Struct(fields)) => {
            unsafe_parts(vec![], items.iter().zip(fields.iter().map(|field| &field.data_type)), 8)
        }
        _ => vec![],
    }
}

/// Appends a bit for each NULL, a slot for each part, and then the parts that are too long for their slots.
fn unsafe_parts<'a>(
    mut bytes: Vec<u8>,
    parts: impl ExactSizeIterator<Item = (&'a Value, &'a DataType)>,
    slot: usize,
) -> Vec<u8> {
    let (nulls, is_row) = (bytes.len(), bytes.is_empty());
    let slots = nulls + parts.len().div_ceil(64) * 8;
    bytes.resize(slots + (parts.len() * slot).next_multiple_of(8), 0);
    for (number, (value, data_type)) in parts.enumerate() {
        let is_wide_decimal = matches!(data_type, DataType::Decimal(19.., _));
        let is_inline =
            matches!(value, Value::Null | Value::Boolean(_) | Value::Int(_) | Value::Float(_) | Value::Decimal(_));
        bytes[nulls + number / 8] |= u8::from(value.is_null()) << (number % 8);
        let (word, length) = if is_inline && !is_wide_decimal {
            (bits(value, data_type), width(data_type).min(slot))
        } else {
            let (content, offset) = (unsafe_bytes(value, data_type), bytes.len());
            bytes.extend(&content);
            bytes.resize(if is_wide_decimal && is_row { offset + 16 } else { bytes.len().next_multiple_of(8) }, 0);
            ((offset << 32 | content.len()) as i64, slot)
        };
        bytes[slots + number * slot..][..length].copy_from_slice(&word.to_le_bytes()[..length]);
    }
    bytes
}

/// [`hash_code`] of one row, without copying a string.
pub fn hash_code_at(array: &ArrayRef, row: usize, data_type: &DataType) -> i32 {
    use arrow::array::{Array, AsArray};
    match array.as_string_view_opt().filter(|texts| texts.is_valid(row)) {
        Some(texts) => murmur3_bytes(&raw_text::to_bytes(texts.value(row)), DEFAULT_SEED),
        None => hash_code(&Value::from_array(array, row), data_type),
    }
}

/// Appends distinct rows in the order of Scala's `HashSet`: by bucket, and within one by hash.
///
/// Spark sizes the set by the largest share that one task found. This takes that to be all rows.
pub fn set_order(array: &ArrayRef, rows: Range<usize>, data_type: &DataType, order: &mut Vec<(u32, i32, u32)>) {
    let (first, buckets) = (order.len(), (4 * rows.len() / 3 + 1).next_power_of_two().max(16) as u32);
    let is_long = width(data_type) == 8 && array.data_type().primitive_width() == Some(8);
    order.extend(rows.map(|row| {
        let hash = match is_long {
            true => scala_long_hash(bits(&Value::from_array(array, row), data_type)),
            false => hash_code_at(array, row, data_type),
        } as u32;
        let spread = hash ^ hash >> 16;
        (spread & (buckets - 1), spread as i32, row as u32)
    }));
    order[first..].sort_unstable();
}

/// Distinct rows in the order of Spark's `OpenHashMap`, once it has been filled, sent, and merged into another.
pub fn open_map_order(array: &ArrayRef, rows: Range<usize>, data_type: &DataType) -> impl Iterator<Item = usize> {
    type Table = Vec<Option<(usize, usize)>>;
    fn place(table: &mut Table, entry: (usize, usize)) {
        let (mask, mut at) = (table.len() - 1, entry.0);
        for step in 1.. {
            if table[at & mask].is_none() {
                break;
            }
            at = (at & mask) + step;
        }
        table[at & mask] = Some(entry);
    }
    fn fill(entries: impl Iterator<Item = (usize, usize)>) -> impl Iterator<Item = (usize, usize)> {
        let mut table = vec![None; 64];
        for (entry, size) in entries.zip(1..) {
            place(&mut table, entry);
            if size > (0.7 * table.len() as f64) as usize {
                let larger = vec![None; 2 * table.len()];
                std::mem::replace(&mut table, larger).into_iter().flatten().for_each(|entry| place(&mut table, entry));
            }
        }
        table.into_iter().flatten()
    }
    let entries =
        rows.map(|row| (murmur3_bytes(&hash_code_at(array, row, data_type).to_le_bytes(), 0) as u32 as usize, row));
    fill(fill(fill(entries))).map(|(_, row)| row)
}
