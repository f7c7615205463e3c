//! Numbers groups whose keys fit in a few words: numbers, and strings of up to twelve bytes.
//!
//! A batch is packed and hashed column by column, and then looked up with the table's slots fetched ahead.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as Arrow, Fields};
use favilla_common::Result;
use favilla_functions::arrays::values;
use favilla_operators::processor::prefetch;

const MAX_WORDS: usize = 12;
/// A view holds a string of up to this many bytes itself, padded with zeros.
const INLINE_BYTES: u32 = 12;
/// The first bits of a key say which of its columns are NULL.
const MAX_COLUMNS: usize = 16;

const FIRST_SLOTS: usize = 256;
/// A smaller table stays in the processor's cache.
const CACHED_SLOTS: usize = 1 << 15;
const PREFETCHED_ROWS: usize = 16;

struct Part {
    data_type: Arrow,
    /// Where it starts in a key, in bits. One of 128 bits takes two whole words.
    start: usize,
    bits: usize,
}

pub(super) struct PackedKeys {
    parts: Vec<Part>,
    words: usize,
    /// The key of each group, one after another.
    keys: Vec<u64>,
    /// The upper half of a key's hash, which also chooses the slot, and one more than its group. Zero if free.
    slots: Vec<u64>,
    /// Those of the last batch.
    packed: Vec<u64>,
    hashes: Vec<u64>,
}

fn bits_of(data_type: &Arrow) -> Option<usize> {
    match data_type {
        Arrow::Boolean => Some(8),
        Arrow::Utf8View | Arrow::BinaryView => Some(128),
        Arrow::Decimal128(..=18, _) => Some(64),
        other => other.primitive_width().filter(|width| *width <= 16).map(|width| 8 * width),
    }
}

impl PackedKeys {
    pub fn new(fields: &Fields) -> Option<Self> {
        let part = |field: &arrow::datatypes::FieldRef| {
            Some(Part { data_type: field.data_type().clone(), start: 0, bits: bits_of(field.data_type())? })
        };
        let mut parts: Vec<_> = fields.iter().map(part).collect::<Option<_>>()?;
        // The narrow ones go first, where they share a word with the marks of NULLs.
        let (mut narrowest_first, mut end): (Vec<_>, _) = (parts.iter_mut().collect(), fields.len());
        narrowest_first.sort_by_key(|part| part.bits);
        for part in narrowest_first {
            part.start = if end % 64 + part.bits <= 64 { end } else { end.next_multiple_of(64) };
            end = part.start + part.bits;
        }
        let (words, [keys, slots, packed, hashes]) = (end.div_ceil(64), Default::default());
        (fields.len() <= MAX_COLUMNS && words <= MAX_WORDS).then_some(Self {
            parts,
            words,
            keys,
            slots,
            packed,
            hashes,
        })
    }

    pub fn len(&self) -> usize {
        self.keys.len() / self.words.max(1)
    }

    pub fn size(&self) -> usize {
        size_of::<u64>() * (self.keys.len() + self.slots.len())
    }

    /// Gives the group of each row. False if some key does not fit, or there are too many.
    pub fn number(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> bool {
        let rows = columns[0].len();
        if self.len() + rows >= 1 << 30 || !columns.iter().all(is_short) {
            return false;
        }
        self.packed.clear();
        self.packed.resize(rows * self.words, 0);
        for (position, (part, column)) in self.parts.iter().zip(columns).enumerate() {
            part.pack(column, position, &mut self.packed, self.words);
        }
        groups.resize(rows, 0);
        match self.words {
            1 => self.find::<1>(groups),
            2 => self.find::<2>(groups),
            3 => self.find::<3>(groups),
            4 => self.find::<4>(groups),
            5 => self.find::<5>(groups),
            _ => self.find::<0>(groups),
        }
        true
    }

    /// `WORDS` is the length of a key, or zero for any.
    fn find<const WORDS: usize>(&mut self, groups: &mut [usize]) {
        let words = if WORDS == 0 { self.words } else { WORDS };
        self.hashes.clear();
        self.hashes.extend(self.packed.chunks_exact(words).map(hash));
        let (mut row, mut count) = (0, self.len());
        while row < groups.len() {
            if 2 * count >= self.slots.len() {
                self.grow();
            }
            let Self { keys, slots, packed, hashes, .. } = self;
            let (mask, shift) = (slots.len() - 1, 64 - slots.len().trailing_zeros());
            while row < groups.len() && 2 * count <= mask {
                if mask >= CACHED_SLOTS
                    && let Some(later) = hashes.get(row + PREFETCHED_ROWS)
                {
                    prefetch(&slots[(later >> shift) as usize]);
                }
                let (key, tag) = (&packed[row * words..][..words], hashes[row] >> 32);
                let mut at = (hashes[row] >> shift) as usize;
                groups[row] = loop {
                    let slot = slots[at];
                    if slot == 0 {
                        keys.extend_from_slice(key);
                        count += 1;
                        slots[at] = tag << 32 | count as u64;
                        break count - 1;
                    }
                    let group = slot as u32 as usize - 1;
                    let difference = |own: &[u64]| own.iter().zip(key).fold(0, |all, (a, b)| all | (a ^ b));
                    if slot >> 32 == tag && difference(&keys[group * words..][..words]) == 0 {
                        break group;
                    }
                    at = (at + 1) & mask;
                };
                row += 1;
            }
        }
    }

    fn grow(&mut self) {
        let factor = if self.slots.len() < 8 * CACHED_SLOTS { 4 } else { 2 };
        let length = FIRST_SLOTS.max(factor * self.slots.len());
        for slot in std::mem::replace(&mut self.slots, vec![0; length]).into_iter().filter(|slot| *slot != 0) {
            let mut at = (slot >> (64 - length.trailing_zeros())) as usize;
            while self.slots[at] != 0 {
                at = (at + 1) & (length - 1);
            }
            self.slots[at] = slot;
        }
    }

    pub fn columns(&self) -> Result<Vec<ArrayRef>> {
        self.parts.iter().enumerate().map(|(position, part)| part.unpack(position, &self.keys, self.words)).collect()
    }
}

#[inline(always)]
fn hash(key: &[u64]) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let mixed = key.iter().fold(0x243f_6a88_85a3_08d3, |hash, word| fold(hash ^ word, 0x9e37_79b9_7f4a_7c15));
    mixed.wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn is_short(column: &ArrayRef) -> bool {
    let views = match column.data_type() {
        Arrow::Utf8View => column.as_string_view().views(),
        Arrow::BinaryView => column.as_binary_view().views(),
        _ => return true,
    };
    views.iter().fold(true, |all, view| all & (*view as u32 <= INLINE_BYTES))
}

impl Part {
    fn pack(&self, column: &ArrayRef, position: usize, packed: &mut [u64], words: usize) {
        fn put(values: impl Iterator<Item = u64>, start: usize, packed: &mut [u64], words: usize) {
            let (word, shift) = (start / 64, start % 64);
            packed.chunks_exact_mut(words).zip(values).for_each(|(key, value)| key[word] |= value << shift);
        }
        let (word, start) = (self.start / 64, self.start);
        match (self.bits, &self.data_type) {
            (_, Arrow::Boolean) => put(column.as_boolean().values().iter().map(u64::from), start, packed, words),
            (8, _) => put(values::<u8>(column).iter().map(|&value| value.into()), start, packed, words),
            (16, _) => put(values::<u16>(column).iter().map(|&value| value.into()), start, packed, words),
            (32, _) => put(values::<u32>(column).iter().map(|&value| value.into()), start, packed, words),
            (64, Arrow::Decimal128(..)) => put(values::<i128>(column).iter().map(|&v| v as u64), start, packed, words),
            (64, _) => put(values::<u64>(column).iter().copied(), start, packed, words),
            _ => {
                let data = column.to_data();
                let wide = &data.buffers()[0].typed_data::<u64>().as_chunks::<2>().0[data.offset()..][..data.len()];
                packed
                    .chunks_exact_mut(words)
                    .zip(wide)
                    .for_each(|(key, own)| key[word..word + 2].copy_from_slice(own));
            }
        }
        let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) else { return };
        for row in (!nulls.inner()).set_indices() {
            let key = &mut packed[row * words..][..words];
            match self.bits {
                128 => key[word..word + 2].fill(0),
                bits => key[word] &= !(u64::MAX >> (64 - bits) << (start % 64)),
            }
            key[0] |= 1 << position;
        }
    }

    fn unpack(&self, position: usize, keys: &[u64], words: usize) -> Result<ArrayRef> {
        fn buffer<T: ArrowNativeType>(values: impl Iterator<Item = T>) -> Buffer {
            Buffer::from_vec(values.collect())
        }
        let (word, shift, rows) = (self.start / 64, self.start % 64, keys.len() / words);
        let valid = BooleanBuffer::collect_bool(rows, |row| keys[row * words] >> position & 1 == 0);
        let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
        let own = keys.chunks_exact(words).map(|key| key[word] >> shift);
        let values = match (self.bits, &self.data_type) {
            (_, Arrow::Boolean) => return Ok(Arc::new(BooleanArray::new(own.map(|v| v & 1 == 1).collect(), nulls))),
            (8, _) => buffer(own.map(|value| value as u8)),
            (16, _) => buffer(own.map(|value| value as u16)),
            (32, _) => buffer(own.map(|value| value as u32)),
            (64, Arrow::Decimal128(..)) => buffer(own.map(|value| i128::from(value as i64))),
            (64, _) => buffer(own),
            _ => buffer(keys.chunks_exact(words).map(|key| u128::from(key[word]) | u128::from(key[word + 1]) << 64)),
        };
        let data = ArrayData::builder(self.data_type.clone()).len(rows).add_buffer(values).nulls(nulls);
        // SAFETY: each value has the bits of one from an array of this type, or zeros, and no view needs a buffer.
        Ok(make_array(unsafe { data.build_unchecked() }))
    }
}
