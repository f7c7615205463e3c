//! Numbers the groups of one integer key whose values lie close together, as ids and dates do.
//!
//! An array indexed by the key replaces the hash table. It serves only partial aggregates, which may emit a group more
//! than once: when the keys outgrow the array, they emit what they have and start again.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType as Arrow, Int64Type};
use favilla_common::Result;
use favilla_operators::memory::buffer_bytes;

const MAX_SLOT_BYTES: usize = 16 << 20;

/// Clearing this many slots costs about as much as hashing one row. The first rows get a larger allowance.
const SLOTS_PER_ROW: u64 = 64;
const FIRST_SLOTS_PER_ROW: u64 = 512;

pub(super) fn suits(keys: &Arrow) -> bool {
    keys.is_signed_integer() || *keys == Arrow::Date32
}

pub(super) struct DenseKeys {
    data_type: Arrow,
    /// For each key from `base` on, one more than its group, or zero.
    slots: Vec<u32>,
    base: i64,
    /// The key of each group.
    keys: Vec<i64>,
    null_group: Option<usize>,
}

impl DenseKeys {
    pub fn new(data_type: Arrow) -> Self {
        Self { data_type, slots: vec![], base: 0, keys: vec![], null_group: None }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn size(&self) -> usize {
        size_of_val(&*self.slots) + 2 * size_of_val(&*self.keys)
    }

    /// Whether so many rows paid for the array.
    pub fn is_worth(&self, rows: usize) -> bool {
        rows as u64 * SLOTS_PER_ROW > self.slots.len() as u64
    }

    /// Gives the group of each key, unless there is no room for them.
    pub fn number(&mut self, keys: &ArrayRef, earlier_rows: usize, groups: &mut Vec<usize>) -> Result<bool> {
        let keys = cast(keys, &Arrow::Int64)?;
        let keys = keys.as_primitive::<Int64Type>();
        let is_covered = self.cover(keys, earlier_rows);
        if is_covered {
            self.groups(keys, groups);
        }
        Ok(is_covered)
    }

    /// Makes sure that each of `keys` has a slot, unless that takes too many.
    fn cover(&mut self, keys: &Int64Array, earlier_rows: usize) -> bool {
        let (Some(low), Some(high)) = (min(keys), max(keys)) else { return true };
        let length = self.slots.len() as u64;
        if low >= self.base && high.abs_diff(self.base) < length {
            return true;
        }
        let known = || (0..).zip(&self.keys).filter(|(group, _)| Some(*group as usize) != self.null_group);
        let (low, high) = known().fold((low, high), |(low, high), (_, &key)| (low.min(key), high.max(key)));
        let max_slots = (buffer_bytes(MAX_SLOT_BYTES) / size_of::<u32>()) as u64;
        let allowed = max_slots.min(FIRST_SLOTS_PER_ROW * (earlier_rows + keys.len()) as u64);
        if length == max_slots || high.abs_diff(low) >= allowed {
            return false;
        }
        let width = high.abs_diff(low) + 1;
        let length = (4 * width).min(max_slots);
        self.base = low.saturating_sub_unsigned((length - width) / 4);
        self.slots = vec![0; length as usize];
        known().for_each(|(group, key): (u32, _)| self.slots[key.abs_diff(self.base) as usize] = group + 1);
        true
    }

    fn groups(&mut self, keys: &Int64Array, groups: &mut Vec<usize>) {
        let nulls = keys.nulls();
        let group = |(row, &key): (usize, &i64)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                return *self.null_group.get_or_insert_with(|| {
                    self.keys.push(0);
                    self.keys.len() - 1
                });
            }
            let slot = &mut self.slots[key.wrapping_sub(self.base) as usize];
            if *slot == 0 {
                self.keys.push(key);
                *slot = self.keys.len() as u32;
            }
            *slot as usize - 1
        };
        groups.clear();
        groups.extend(keys.values().iter().enumerate().map(group));
    }

    pub fn into_column(self) -> Result<ArrayRef> {
        let nulls = self.null_group.map(|null| NullBuffer::from_iter((0..self.len()).map(|group| group != null)));
        Ok(cast(&Int64Array::new(self.keys.into(), nulls), &self.data_type)?)
    }
}
