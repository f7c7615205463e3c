//! The build side of a join: its rows, grouped by key.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use favilla_common::Result;
use favilla_common::errors::limit_exceeded;
use favilla_functions::TaskState;

use super::keys::{Hits, KeyIndex};
use super::marks::Marks;
use super::{Join, KeyRequest, NAME};
use crate::Bound;
use crate::batches::{BATCH_ROWS, concat, used_bytes};
use crate::memory::Reservation;
use crate::store::Block;
use crate::weights::Weights;

/// About what the index needs for each row while it is built.
pub(super) const INDEX_BYTES_PER_ROW: usize = 48;

pub(super) struct Table {
    pub batch: RecordBatch,
    pub weights: Weights,
    pub index: Arc<KeyIndex>,
    /// The rows, those of each key next to each other and in order.
    pub rows: Vec<u32>,
    /// Where each key's rows start in `rows`. Empty if each key has one row.
    starts: Vec<u32>,
    /// Empty unless the join asks.
    pub matched: Marks,
    _memory: Reservation,
}

/// The memory that building a table takes. Its columns are copied one at a time.
pub(super) fn cost(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.bytes + (block.bytes / 2).max(INDEX_BYTES_PER_ROW * block.rows)).sum()
}

pub(super) fn reserve(cost: usize) -> Option<Reservation> {
    let mut memory = Reservation::new(NAME);
    memory.try_resize(cost).then_some(memory)
}

/// Room for a table of the first blocks, and how many those are: as many as fit, and one at least.
pub(super) fn reserve_leading(blocks: &[Block]) -> Result<(usize, Reservation)> {
    let (mut count, mut memory) = (blocks.len(), Reservation::new(NAME));
    while count > 1 && !memory.try_resize(cost(&blocks[..count])) {
        count = count * 3 / 4;
    }
    memory.resize(cost(&blocks[..count]))?;
    Ok((count, memory))
}

impl Table {
    /// Also fills the runtime `filters`, so with any, `blocks` must be all of the build side.
    pub async fn build(
        join: &Join,
        blocks: Vec<Block>,
        mut memory: Reservation,
        filters: &[KeyRequest],
    ) -> Result<Self> {
        let batch = concat(&join.build_schema, blocks.into_iter().map(|block| block.read()).collect::<Result<_>>()?)?;
        let count = batch.num_rows();
        if count >= u32::MAX as usize {
            return Err(limit_exceeded("number of rows on the smaller side of a join", u32::MAX));
        }
        tokio::task::yield_now().await;
        let keys = Bound::evaluate_all(&join.build_keys, &batch, &TaskState::new(0))?;
        let (index, hits) = KeyIndex::build(&keys, &join.null_safe, count)?;
        let index = Arc::new(index);
        for filter in filters {
            let is_whole = filter.keys.len() == keys.len();
            let own = if is_whole { index.clone() } else { Arc::new(index_of_some(&filter.keys, &keys, count)?) };
            filter.index.set(own).ok();
        }
        tokio::task::yield_now().await;
        let (rows, starts) = group_by_key(&hits, index.distinct());
        let marks = if join.spec.outputs_after_probing() { count } else { 0 };
        memory.shrink_to(used_bytes(&batch) + index.size() + size_of_val(&*rows) + size_of_val(&*starts) + marks);
        let weights = Weights::new(batch.columns(), BATCH_ROWS);
        Ok(Self { batch, weights, index, rows, starts, matched: Marks::new(marks), _memory: memory })
    }

    pub fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// The rows that have the key with this number.
    pub fn rows_of(&self, number: u32) -> &[u32] {
        let number = number as usize;
        if self.is_unique() {
            return &self.rows[number..=number];
        }
        &self.rows[self.starts[number] as usize..self.starts[number + 1] as usize]
    }
}

/// An index of the `wanted` keys, in which NULL matches nothing.
pub(super) fn index_of_some(wanted: &[usize], keys: &[ArrayRef], rows: usize) -> Result<KeyIndex> {
    let keys: Vec<_> = wanted.iter().map(|&key| keys[key].clone()).collect();
    Ok(KeyIndex::build(&keys, &vec![false; keys.len()], rows)?.0)
}

/// A counting sort of the rows by the numbers of their keys.
fn group_by_key(hits: &Hits, distinct: usize) -> (Vec<u32>, Vec<u32>) {
    let mut rows = vec![0; hits.rows.len()];
    if distinct == rows.len() {
        hits.numbers.iter().zip(&hits.rows).for_each(|(&number, &row)| rows[number as usize] = row);
        return (rows, Vec::new());
    }
    let mut starts = vec![0_u32; distinct + 1];
    hits.numbers.iter().for_each(|&number| starts[number as usize] += 1);
    (0..distinct).for_each(|number| starts[number + 1] += starts[number]);
    for (&number, &row) in hits.numbers.iter().zip(&hits.rows).rev() {
        starts[number as usize] -= 1;
        rows[starts[number as usize] as usize] = row;
    }
    (rows, starts)
}
