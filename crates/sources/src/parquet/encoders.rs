//! What writing a page takes for each kind of value: its plain bytes, its key in a dictionary, and its order.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType as Arrow, Decimal128Type, Int8Type, Int16Type};
use favilla_functions::arrays;
use foldhash::HashMap;
use itertools::Itertools;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

/// Statistics keep this much of a string.
const MAX_END_BYTES: usize = 64;
/// A view holds a string of this length in itself.
const INLINE_BYTES: u32 = 12;

/// The plain bytes of a value that is no greater than any in a page, and of one that is no less.
pub struct Ends {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
    /// Whether the page holds both.
    exact: bool,
}

/// All methods but the first take arrays without NULLs.
pub trait Encoder: Send {
    fn plain_bytes(&self, array: &ArrayRef) -> usize;

    fn write_plain(&self, values: &ArrayRef, out: &mut Vec<u8>);

    /// Adds the new values to the dictionary.
    fn keys(&mut self, values: &ArrayRef) -> Vec<u32>;

    /// Its plain bytes and its number of values.
    fn dictionary(&self) -> (&[u8], usize);

    fn clear_dictionary(&mut self);

    fn ends(&self, values: &ArrayRef, keys: Option<&[u32]>) -> Option<Ends>;

    fn statistics(&self, pages: &[Ends], nulls: u64) -> Statistics;
}

pub fn for_column(column: &ColumnDescriptor, data_type: &Arrow) -> Option<Box<dyn Encoder>> {
    fn decimals<T: Number>(array: &ArrayRef, narrow: fn(i128) -> T) -> ScalarBuffer<T> {
        array.as_primitive::<Decimal128Type>().values().iter().map(|&value| narrow(value)).collect()
    }
    let is_spatial = matches!(column.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_)));
    Some(match (column.physical_type(), data_type) {
        (Physical::INT32, Arrow::Int8) => {
            numbers(|array| array.as_primitive::<Int8Type>().values().iter().map(|&it| i32::from(it)).collect())
        }
        (Physical::INT32, Arrow::Int16) => {
            numbers(|array| array.as_primitive::<Int16Type>().values().iter().map(|&it| i32::from(it)).collect())
        }
        (Physical::INT32, Arrow::Decimal128(..)) => numbers(|array| decimals(array, |value| value as i32)),
        (Physical::INT64, Arrow::Decimal128(..)) => numbers(|array| decimals(array, |value| value as i64)),
        (Physical::INT32, Arrow::Int32 | Arrow::Date32) => numbers(|array| arrays::values::<i32>(array)),
        (Physical::INT64, Arrow::Int64 | Arrow::Timestamp(..) | Arrow::Time64(_)) => {
            numbers(|array| arrays::values::<i64>(array))
        }
        (Physical::FLOAT, Arrow::Float32) => numbers(|array| arrays::values::<f32>(array)),
        (Physical::DOUBLE, Arrow::Float64) => numbers(|array| arrays::values::<f64>(array)),
        (Physical::BYTE_ARRAY, Arrow::Utf8View | Arrow::BinaryView) if !is_spatial => Box::new(Strings::default()),
        _ => return None,
    })
}

trait Number: ArrowNativeType {
    /// The plain bytes, as the low end of a word.
    fn bits(self) -> u64;

    fn from_plain(bytes: &[u8]) -> Self;

    /// As statistics spell the least and the greatest value: floats give a zero the sign that covers both.
    fn outwards(min: Self, max: Self) -> (Self, Self);

    fn statistics(values: ValueStatistics<Self>) -> Statistics;
}

macro_rules! number {
    ($($type:ty, $variant:ident, $bits:expr, $low_zero:expr;)*) => {$(
        impl Number for $type {
            fn bits(self) -> u64 {
                $bits(self) as u64
            }

            fn from_plain(bytes: &[u8]) -> Self {
                bytes.try_into().map(Self::from_le_bytes).unwrap_or_default()
            }

            fn outwards(min: Self, max: Self) -> (Self, Self) {
                let zero = Self::default();
                (if min == zero { $low_zero } else { min }, if max == zero { zero } else { max })
            }

            fn statistics(values: ValueStatistics<Self>) -> Statistics {
                Statistics::$variant(values)
            }
        }
    )*};
}

number! {
    i32, Int32, i32::cast_unsigned, 0;
    i64, Int64, i64::cast_unsigned, 0;
    f32, Float, f32::to_bits, -0.0;
    f64, Double, f64::to_bits, -0.0;
}

struct Numbers<T: Number> {
    stored: fn(&ArrayRef) -> ScalarBuffer<T>,
    keys: HashMap<u64, u32>,
    dictionary: Vec<u8>,
}

fn numbers<T: Number>(stored: fn(&ArrayRef) -> ScalarBuffer<T>) -> Box<dyn Encoder> {
    Box::new(Numbers { stored, keys: HashMap::default(), dictionary: Vec::new() })
}

fn plain<T: Number>(value: T) -> impl Iterator<Item = u8> {
    value.bits().to_le_bytes().into_iter().take(size_of::<T>())
}

/// `None` if there are no values, or if one is NaN.
fn least_and_greatest<T: Number>(values: &[T]) -> Option<(T, T)> {
    let (mut min, mut max, mut is_ordered) = (*values.first()?, values[0], true);
    for &value in values {
        (min, max) = (if value < min { value } else { min }, if value > max { value } else { max });
        is_ordered &= value.partial_cmp(&value).is_some();
    }
    is_ordered.then(|| T::outwards(min, max))
}

impl<T: Number> Encoder for Numbers<T> {
    fn plain_bytes(&self, array: &ArrayRef) -> usize {
        array.len() * size_of::<T>()
    }

    fn write_plain(&self, values: &ArrayRef, out: &mut Vec<u8>) {
        out.extend_from_slice((self.stored)(values).inner());
    }

    fn keys(&mut self, values: &ArrayRef) -> Vec<u32> {
        let key = |&value: &T| match self.keys.get(&value.bits()) {
            Some(&key) => key,
            None => {
                let key = self.keys.len() as u32;
                self.keys.insert(value.bits(), key);
                self.dictionary.extend(plain(value));
                key
            }
        };
        (self.stored)(values).iter().map(key).collect()
    }

    fn dictionary(&self) -> (&[u8], usize) {
        (&self.dictionary, self.keys.len())
    }

    fn clear_dictionary(&mut self) {
        (self.keys, self.dictionary) = Default::default();
    }

    fn ends(&self, values: &ArrayRef, _: Option<&[u32]>) -> Option<Ends> {
        let (min, max) = least_and_greatest(&(self.stored)(values))?;
        Some(Ends { min: plain(min).collect(), max: plain(max).collect(), exact: true })
    }

    fn statistics(&self, pages: &[Ends], nulls: u64) -> Statistics {
        let ends = pages.iter().flat_map(|ends| [T::from_plain(&ends.min), T::from_plain(&ends.max)]).collect_vec();
        let (min, max) = least_and_greatest(&ends).unzip();
        T::statistics(ValueStatistics::new(min, max, None, Some(nulls), false).with_backwards_compatible_min_max(true))
    }
}

#[derive(Default)]
struct Strings {
    /// By their views.
    short_keys: HashMap<u128, u32>,
    long_keys: HashMap<Box<[u8]>, u32>,
    dictionary: Vec<u8>,
}

fn bytes_of(array: &ArrayRef) -> BinaryViewArray {
    array.as_string_view_opt().map_or_else(|| array.as_binary_view().clone(), |texts| texts.clone().to_binary_view())
}

fn push_plain(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}

impl Encoder for Strings {
    fn plain_bytes(&self, array: &ArrayRef) -> usize {
        bytes_of(array).lengths().map(|length| 4 + length as usize).sum()
    }

    fn write_plain(&self, values: &ArrayRef, out: &mut Vec<u8>) {
        out.reserve(self.plain_bytes(values));
        bytes_of(values).bytes_iter().for_each(|value| push_plain(value, out));
    }

    fn keys(&mut self, values: &ArrayRef) -> Vec<u32> {
        let values = bytes_of(values);
        let key = |(row, &view): (usize, &u128)| {
            let is_short = view as u32 <= INLINE_BYTES;
            if let Some(&key) =
                if is_short { self.short_keys.get(&view) } else { self.long_keys.get(values.value(row)) }
            {
                return key;
            }
            let key = self.dictionary().1 as u32;
            if is_short {
                self.short_keys.insert(view, key);
            } else {
                self.long_keys.insert(values.value(row).into(), key);
            }
            push_plain(values.value(row), &mut self.dictionary);
            key
        };
        values.views().iter().enumerate().map(key).collect()
    }

    fn dictionary(&self) -> (&[u8], usize) {
        (&self.dictionary, self.short_keys.len() + self.long_keys.len())
    }

    fn clear_dictionary(&mut self) {
        *self = Self::default();
    }

    fn ends(&self, values: &ArrayRef, keys: Option<&[u32]>) -> Option<Ends> {
        let values = bytes_of(values);
        let rows = match keys {
            Some(keys) => {
                let mut row_of_key = vec![u32::MAX; self.dictionary().1];
                keys.iter().zip(0..).for_each(|(&key, row)| row_of_key[key as usize] = row);
                row_of_key.into_iter().filter(|&row| row != u32::MAX).map(|row| row as usize).collect_vec()
            }
            None => {
                // A view holds the first four bytes, which rule out most rows.
                let prefixes = || values.views().iter().map(|view| ((view >> 32) as u32).swap_bytes());
                let (least, greatest) = (prefixes().min()?, prefixes().max()?);
                prefixes().positions(|prefix| prefix == least || prefix == greatest).collect()
            }
        };
        let (min, max) = rows.into_iter().map(|row| values.value(row)).minmax().into_option()?;
        let exact = min.len().max(max.len()) <= MAX_END_BYTES;
        Some(Ends { min: shortened(min).into(), max: raised(max)?, exact })
    }

    fn statistics(&self, pages: &[Ends], nulls: u64) -> Statistics {
        let end = |bytes: Option<&Vec<u8>>| bytes.cloned().map(ByteArray::from);
        let (min, max) = (end(pages.iter().map(|ends| &ends.min).min()), end(pages.iter().map(|ends| &ends.max).max()));
        let exact = !pages.is_empty() && pages.iter().all(|ends| ends.exact);
        let values = ValueStatistics::new(min, max, None, Some(nulls), false);
        Statistics::ByteArray(values.with_min_is_exact(exact).with_max_is_exact(exact))
    }
}

/// Cuts a long value between two characters.
fn shortened(value: &[u8]) -> &[u8] {
    let is_start = |at: &usize| value.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    &value[..(0..=value.len().min(MAX_END_BYTES)).rfind(is_start).unwrap_or(0)]
}

/// A short value that is no less than this one, and is text if this is.
fn raised(value: &[u8]) -> Option<Vec<u8>> {
    if value.len() <= MAX_END_BYTES {
        return Some(value.into());
    }
    let Ok(text) = std::str::from_utf8(shortened(value)) else {
        let last = value[..MAX_END_BYTES].iter().rposition(|&byte| byte < u8::MAX)?;
        return Some([&value[..last], &[value[last] + 1]].concat());
    };
    let (at, next) = text.char_indices().rev().find_map(|(at, c)| Some((at, char::from_u32(c as u32 + 1)?)))?;
    Some(format!("{}{next}", &text[..at]).into())
}
