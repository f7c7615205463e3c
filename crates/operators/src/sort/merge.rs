//! Merges sorted runs, and keeps rows with equal keys in the order of their runs.
//!
//! One block of each run is in memory. No row on disk comes before the earliest end of those blocks, so each step takes
//! the rows up to that end and sorts them in memory.

use std::sync::Arc;
use std::vec;

use arrow::array::RecordBatch;
use arrow::row::{Row, Rows};
use favilla_common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{KeyEncoder, NAME, in_memory};
use crate::Batches;
use crate::batches::{BATCH_ROWS, merge_small};
use crate::disk::Disk;
use crate::memory::Reservation;
use crate::store::{Block, Store};

/// Each step visits all runs, so more of them are merged faster in two passes.
const MAX_WIDTH: usize = 256;

pub(super) async fn merge(mut runs: Vec<Vec<Block>>, encoder: Arc<KeyEncoder>, disk: &Disk) -> Result<Batches> {
    let blocks = || runs.iter().flatten();
    let block_rows = blocks().map(|block| block.rows).max().unwrap_or(1);
    let per_run = blocks().map(|block| 2 * in_memory::cost(block.rows, block.bytes)).max().unwrap_or(0);
    let (mut memory, mut width) = (Reservation::new(NAME), runs.len().min(2));
    memory.grow(width * per_run)?;
    while width < runs.len().min(MAX_WIDTH) && memory.try_grow(per_run) {
        width += 1;
    }
    while runs.len() > width {
        let (store, mut rest) = (Store::new(NAME, disk), std::mem::take(&mut runs).into_iter());
        while rest.len() > 0 {
            let group = rest.by_ref().take(width).collect();
            runs.push(store.write_all(merged(group, encoder.clone(), block_rows)?).await?);
        }
    }
    Ok(memory.held_by(merged(runs, encoder, BATCH_ROWS)?))
}

fn merged(runs: Vec<Vec<Block>>, encoder: Arc<KeyEncoder>, max_rows: usize) -> Result<Batches> {
    let open = |run: Vec<Block>| Cursor::open(run.into_iter(), &encoder).transpose();
    let cursors: Vec<_> = runs.into_iter().filter_map(open).try_collect()?;
    let step = move |mut cursors: Vec<Cursor>| {
        let encoder = encoder.clone();
        async move {
            tokio::task::consume_budget().await;
            let Some(first) = cursors.iter().position_min_by_key(|cursor| cursor.last_key()) else {
                return Result::<_>::Ok(None);
            };
            let bound = cursors[first].last_key().owned();
            let taken = cursors.iter_mut().enumerate().map(|(run, cursor)| cursor.take(bound.row(), run <= first));
            let taken = taken.filter(|batch| batch.num_rows() > 0).collect();
            let ended = cursors.remove(first);
            if let Some(next) = Cursor::open(ended.rest, &encoder)? {
                cursors.insert(first, next);
            }
            Ok(Some((stream::iter(in_memory::sort(taken, &encoder, usize::MAX, max_rows)?), cursors)))
        }
    };
    Ok(merge_small(stream::try_unfold(cursors, step).try_flatten().boxed(), max_rows.div_ceil(2)))
}

struct Cursor {
    batch: RecordBatch,
    keys: Rows,
    next: usize,
    rest: vec::IntoIter<Block>,
}

impl Cursor {
    fn open(mut blocks: vec::IntoIter<Block>, encoder: &KeyEncoder) -> Result<Option<Self>> {
        let Some(batch) = blocks.next().map(|block| block.read()).transpose()? else { return Ok(None) };
        Ok(Some(Self { keys: encoder.encode(&batch)?, batch, next: 0, rest: blocks }))
    }

    fn last_key(&self) -> Row<'_> {
        self.keys.row(self.keys.num_rows() - 1)
    }

    /// The next rows that come before `bound`, or that also equal it.
    fn take(&mut self, bound: Row, with_equals: bool) -> RecordBatch {
        let (start, mut end) = (self.next, self.keys.num_rows());
        while self.next < end {
            let middle = self.next.midpoint(end);
            let order = self.keys.row(middle).cmp(&bound);
            if order.is_lt() || (with_equals && order.is_eq()) {
                self.next = middle + 1;
            } else {
                end = middle;
            }
        }
        self.batch.slice(start, self.next - start)
    }
}
