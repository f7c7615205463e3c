//! Numbers the distinct keys of a join's build side, and finds the number of a probe key.
//!
//! Every key first becomes one 64-bit code. Integer keys are packed exactly, and when their range is small enough a
//! bitmap over it replaces the hash table: it is small, has no collisions, and sorted input reads it in order.
//! Other keys are hashed, so a hit is only a candidate. The same structure serves as a runtime filter for scans.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType as Arrow, IntervalUnit};
use datafusion_common::hash_utils::{QualityRandomState, create_hashes};
use favilla_common::{Result, Value};
use hashbrown::HashMap;

use crate::from_datafusion;

/// The code of a key that matches nothing.
const NO_CODE: u64 = u64::MAX;

/// A bitmap is used if it needs no more bits than this for each row, or no more than [`SMALL_BITMAP_BITS`] in all.
const BITMAP_BITS_PER_ROW: u64 = 256;
const SMALL_BITMAP_BITS: u64 = 1 << 26;

pub struct KeyIndex {
    /// For each key, whether NULL matches NULL.
    null_safe: Vec<bool>,
    /// One for each key if they are packed.
    spans: Option<Vec<Span>>,
    numbers: Numbers,
}

/// The values of one integer key: `min..min + width`.
#[derive(Clone, Copy)]
struct Span {
    min: i64,
    width: u64,
    is_decimal: bool,
}

enum Numbers {
    /// A code's number is the count of set bits before its own. `ranks` has that count for each word.
    Bitmap {
        words: Vec<u64>,
        ranks: Vec<u32>,
    },
    Hashed {
        numbers: HashMap<u64, u32, foldhash::fast::FixedState>,
        bloom: Bloom,
    },
}

/// Rules out most absent codes without a branch, at a fraction of the cost of a miss in the hash table.
struct Bloom(Vec<u64>);

impl Bloom {
    const CODES_PER_WORD: usize = 4;

    fn new<'a>(codes: impl ExactSizeIterator<Item = &'a u64>) -> Self {
        let mut bloom = Self(vec![0; codes.len() / Self::CODES_PER_WORD + 1]);
        for &code in codes {
            let (word, bits) = bloom.place(code);
            bloom.0[word] |= bits;
        }
        bloom
    }

    fn may_hold(&self, code: u64) -> bool {
        let (word, bits) = self.place(code);
        self.0[word] & bits == bits
    }

    fn place(&self, code: u64) -> (usize, u64) {
        let product = u128::from(code) * 0x9e37_79b9_7f4a_7c15;
        let hash = product as u64 ^ (product >> 64) as u64;
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (word as usize, 1 << (hash % 64) | 1 << ((hash >> 6) % 64) | 1 << ((hash >> 12) % 64))
    }
}

/// Rows and the numbers of their keys. Rows whose key is absent are left out.
#[derive(Default)]
pub(super) struct Hits {
    pub rows: Vec<u32>,
    pub numbers: Vec<u32>,
}

/// Evaluates `$body` with `$values` as an iterator of `i64`, or gives `None` if the array does not hold integers.
macro_rules! with_integers {
    ($array:expr, $values:ident => $body:expr) => {{
        macro_rules! over {
            ($native:ty) => {{
                let data = $array.to_data();
                let buffer = ScalarBuffer::<$native>::new(data.buffers()[0].clone(), data.offset(), data.len());
                let $values = buffer.iter().map(|&value| value as i64);
                Some($body)
            }};
        }
        match $array.data_type() {
            Arrow::Int8 => over!(i8),
            Arrow::Int16 => over!(i16),
            Arrow::Int32 | Arrow::Date32 | Arrow::Interval(IntervalUnit::YearMonth) => over!(i32),
            Arrow::Int64 | Arrow::Timestamp(..) | Arrow::Time64(_) | Arrow::Duration(_) => over!(i64),
            Arrow::Decimal128(..=18, _) => over!(i128),
            _ => None,
        }
    }};
}

impl Span {
    fn of(array: &ArrayRef) -> Option<Self> {
        let widen = |(min, max): (i64, i64), value: i64| (min.min(value), max.max(value));
        let (min, max) = with_integers!(array, values => match array.nulls() {
            None => values.fold((i64::MAX, i64::MIN), widen),
            Some(nulls) => values.zip(nulls).filter_map(|(v, valid)| valid.then_some(v)).fold((i64::MAX, i64::MIN), widen),
        })?;
        let width = if min > max { 0 } else { max.abs_diff(min).checked_add(1)? };
        Some(Self { min, width, is_decimal: matches!(array.data_type(), Arrow::Decimal128(..)) })
    }

    fn code(self, value: i64) -> u64 {
        let offset = value.wrapping_sub(self.min) as u64;
        if offset < self.width { offset } else { NO_CODE }
    }
}

impl KeyIndex {
    /// Indexes `rows` rows, and gives the number of each one's key. Without keys, all rows have the same one.
    pub(super) fn build(keys: &[ArrayRef], null_safe: &[bool], rows: usize) -> Result<(Self, Hits)> {
        let span =
            |(key, &null_safe): (&ArrayRef, &bool)| Span::of(key).filter(|_| !null_safe || key.null_count() == 0);
        let spans: Option<Vec<_>> = keys.iter().zip(null_safe).map(span).collect();
        let width = spans.iter().flatten().try_fold(1_u64, |product, span| product.checked_mul(span.width));
        let spans = spans.filter(|_| width.is_some_and(|width| width < NO_CODE));
        let width = spans.as_ref().and(width);
        let mut index =
            Self { null_safe: null_safe.to_vec(), spans, numbers: Numbers::Bitmap { words: vec![], ranks: vec![] } };
        let codes = index.codes(keys, rows)?;
        let present = (0..).zip(&codes).filter(|(_, code)| **code != NO_CODE);
        // A tiny table should not pay for clearing a large bitmap.
        let limit = (rows as u64 * BITMAP_BITS_PER_ROW).max(SMALL_BITMAP_BITS.min((rows as u64) << 16));
        if let Some(width) = width.filter(|width| *width <= limit) {
            let mut words = vec![0_u64; width.div_ceil(64) as usize];
            present.for_each(|(_, code)| words[(code / 64) as usize] |= 1 << (code % 64));
            let rank = |seen: &mut u32, word: &u64| Some(std::mem::replace(seen, *seen + word.count_ones()));
            index.numbers = Numbers::Bitmap { ranks: words.iter().scan(0, rank).collect(), words };
            let hits = index.find_codes(&codes);
            return Ok((index, hits));
        }
        let mut numbers = HashMap::with_capacity_and_hasher(rows, Default::default());
        let number = |(row, code): (u32, &u64)| {
            let next = numbers.len() as u32;
            (row, *numbers.entry(*code).or_insert(next))
        };
        let (rows, found) = present.map(number).unzip();
        numbers.shrink_to_fit();
        index.numbers = Numbers::Hashed { bloom: Bloom::new(numbers.keys()), numbers };
        Ok((index, Hits { rows, numbers: found }))
    }

    /// Whether keys with the same number are surely equal.
    pub(super) fn is_exact(&self) -> bool {
        self.spans.is_some()
    }

    pub(super) fn size(&self) -> usize {
        match &self.numbers {
            Numbers::Bitmap { words, ranks } => size_of_val(&**words) + size_of_val(&**ranks),
            Numbers::Hashed { numbers, bloom } => numbers.allocation_size() + size_of_val(&*bloom.0),
        }
    }

    /// The number of distinct codes.
    pub(super) fn distinct(&self) -> usize {
        match &self.numbers {
            Numbers::Bitmap { words, ranks } => {
                words.last().zip(ranks.last()).map_or(0, |(word, rank)| (rank + word.count_ones()) as usize)
            }
            Numbers::Hashed { numbers, .. } => numbers.len(),
        }
    }

    /// The least and the greatest value of one key, if it is an integer of some kind.
    pub fn range(&self, key: usize) -> Option<(Value, Value)> {
        let span = self.spans.as_ref()?[key];
        let value = |value: i64| if span.is_decimal { Value::Decimal(value.into()) } else { Value::Int(value) };
        (span.width > 0).then(|| (value(span.min), value(span.min.wrapping_add_unsigned(span.width - 1))))
    }

    /// False for the rows whose key is surely absent.
    pub fn contains(&self, keys: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let codes = self.codes(keys, rows)?;
        Ok(match &self.numbers {
            Numbers::Bitmap { words, .. } => BooleanBuffer::collect_bool(rows, |row| is_set(words, codes[row])),
            Numbers::Hashed { bloom, .. } => BooleanBuffer::collect_bool(rows, |row| bloom.may_hold(codes[row])),
        })
    }

    pub(super) fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Hits> {
        Ok(self.find_codes(&self.codes(keys, rows)?))
    }

    fn find_codes(&self, codes: &[u64]) -> Hits {
        match &self.numbers {
            Numbers::Bitmap { words, ranks } => {
                let rows = rows_where(codes, |code| is_set(words, code));
                let number = |&row: &u32| {
                    let (word, bit) = ((codes[row as usize] / 64) as usize, codes[row as usize] % 64);
                    ranks[word] + (words[word] & ((1 << bit) - 1)).count_ones()
                };
                Hits { numbers: rows.iter().map(number).collect(), rows }
            }
            Numbers::Hashed { numbers, bloom } => {
                let likely = rows_where(codes, |code| bloom.may_hold(code)).into_iter();
                let (rows, numbers) = likely.filter_map(|row| Some((row, *numbers.get(&codes[row as usize])?))).unzip();
                Hits { rows, numbers }
            }
        }
    }

    fn codes(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
        let mut codes = Vec::new();
        match &self.spans {
            Some(spans) => {
                for (i, (key, &span)) in keys.iter().zip(spans).enumerate() {
                    with_integers!(key, values => if i == 0 {
                        codes.extend(values.map(|value| span.code(value)));
                    } else {
                        for (code, value) in codes.iter_mut().zip(values) {
                            *code = code.saturating_mul(span.width).saturating_add(span.code(value));
                        }
                    });
                }
                codes.resize(rows, 0);
            }
            None => {
                codes.resize(rows, 0);
                create_hashes(keys, &QualityRandomState::default(), &mut codes).map_err(from_datafusion)?;
                codes.iter_mut().for_each(|code| *code >>= 1);
            }
        }
        for (key, &null_safe) in keys.iter().zip(&self.null_safe) {
            // Keys are packed only if the build side has no NULL that could match.
            if let Some(nulls) = key.logical_nulls().filter(|_| !null_safe || self.is_exact()) {
                (!nulls.inner()).set_indices().for_each(|row| codes[row] = NO_CODE);
            }
        }
        Ok(codes)
    }
}

fn is_set(words: &[u64], code: u64) -> bool {
    words.get((code / 64) as usize).is_some_and(|word| (word >> (code % 64)) & 1 == 1)
}

/// Written without a branch, since hits are hard to predict.
fn rows_where(codes: &[u64], test: impl Fn(u64) -> bool) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; codes.len()], 0);
    for (row, &code) in codes.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(test(code));
    }
    rows.truncate(count);
    rows
}
