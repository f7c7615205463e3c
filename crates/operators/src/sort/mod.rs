//! Sorts each partition in Spark's order: in memory if it fits, and otherwise as sorted runs that are merged.

mod in_memory;
mod keys;
mod merge;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use favilla_common::Result;
use favilla_plan::{Column, SortKey};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

pub use self::in_memory::leading;
pub use self::keys::KeyEncoder;
use crate::batches::{BATCH_ROWS, COLUMN_OVERHEAD_BYTES, batch_bytes, compact, used_bytes};
use crate::disk::Disk;
use crate::memory::Reservation;
use crate::store::{Block, Store};
use crate::tasks::Query;
use crate::{Batches, Pipeline, narrow};

const NAME: &str = "a sort";

/// Sorting in memory cannot be interrupted, so a run has only as much as takes about a second.
const MAX_RUN_ROWS: usize = 4_000_000;
const MAX_RUN_BYTES: usize = 512 << 20;

/// A merge holds a block of each run, so they are this many times smaller than a full batch.
const BLOCKS_PER_BATCH: usize = 16;

/// Keeps the first `fetch` rows of each partition. Rows with equal keys keep their order, as they do in practice in Spark.
pub fn sort(
    input: Pipeline,
    columns: &[Column],
    keys: &[SortKey],
    fetch: Option<usize>,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let (encoder, disk) = (Arc::new(KeyEncoder::new(keys, columns)?), query.disk.clone());
    let sorted = Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let sorter = Sorter {
            encoder: encoder.clone(),
            disk: disk.clone(),
            fetch: fetch.unwrap_or(usize::MAX),
            cutoff: None,
            held: Held::default(),
            runs: Vec::new(),
            store: None,
        };
        sorter.sort(input.open(partition)).try_flatten_stream().boxed()
    });
    Ok(if fetch.is_some() { narrow::limit(sorted, 0, fetch) } else { sorted })
}

struct Sorter {
    encoder: Arc<KeyEncoder>,
    disk: Disk,
    fetch: usize,
    /// No row whose first key comes after this is among the first `fetch`.
    cutoff: Option<Scalar<ArrayRef>>,
    held: Held,
    runs: Vec<Vec<Block>>,
    store: Option<Store>,
}

/// The rows that are in no run yet.
#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl Held {
    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        self.bytes += used_bytes(&batch) + COLUMN_OVERHEAD_BYTES * batch.num_columns();
        self.batches.push(compact(batch)?);
        Ok(())
    }
}

impl Sorter {
    async fn sort(mut self, mut input: Batches) -> Result<Batches> {
        let mut memory = Reservation::new(NAME);
        while let Some(mut batch) = input.try_next().await? {
            if let Some(cutoff) = &self.cutoff {
                batch = self.encoder.up_to(cutoff, &batch)?;
            }
            if batch.num_rows() == 0 {
                continue;
            }
            self.held.push(batch)?;
            if self.held.rows / 2 >= self.fetch {
                self.keep_first()?;
            }
            let Held { rows, bytes, .. } = self.held;
            if rows >= MAX_RUN_ROWS || bytes >= MAX_RUN_BYTES || !memory.try_resize(in_memory::cost(rows, bytes)) {
                self.write_run()?;
                memory.shrink_to(0);
            }
        }
        if self.runs.is_empty() && self.held.rows > 0 {
            let sorted = in_memory::sort(self.held.batches, &self.encoder, self.fetch, BATCH_ROWS)?;
            memory.shrink_to(self.held.bytes + size_of::<u32>() * self.held.rows);
            return Ok(memory.held_by(stream::iter(sorted)));
        }
        if self.held.rows > 0 {
            self.write_run()?;
        }
        drop((memory, self.store));
        merge::merge(self.runs, self.encoder, &self.disk).await
    }

    fn keep_first(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        in_memory::sort(held.batches, &self.encoder, self.fetch, BATCH_ROWS)?
            .try_for_each(|batch| self.held.push(batch?))?;
        if let Some(last) = self.held.batches.last() {
            self.cutoff = self.encoder.cutoff(&last.slice(last.num_rows() - 1, 1))?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> Result<()> {
        let Held { batches, rows, bytes } = std::mem::take(&mut self.held);
        let block_rows = (rows * batch_bytes() / BLOCKS_PER_BATCH / bytes.max(1)).clamp(1, BATCH_ROWS);
        let store = self.store.get_or_insert_with(|| Store::new(NAME, &self.disk));
        let sorted = in_memory::sort(batches, &self.encoder, self.fetch, block_rows)?;
        self.runs.push(sorted.map(|batch| store.write(batch?)).collect::<Result<_>>()?);
        Ok(())
    }
}
