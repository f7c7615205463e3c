//! The kept columns of the rows whose results are still to come.
//!
//! A function may read any number of rows before it answers, so all but the first few go to a store.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_operators::batches::{batch_bytes, used_bytes};
use favilla_operators::disk::Disk;
use favilla_operators::memory::Reservation;
use favilla_operators::store::{Block, Store};

const OWNER: &str = "the rows that wait for a Python function";

pub struct Waiting {
    queue: VecDeque<Rows>,
    /// The first batch, less the rows that have their results.
    started: Option<RecordBatch>,
    memory: Reservation,
    store: Store,
}

enum Rows {
    /// With the bytes that are reserved for it.
    Held(RecordBatch, usize),
    Stored(Block),
}

impl Waiting {
    pub fn new(disk: &Disk) -> Self {
        Self { queue: VecDeque::new(), started: None, memory: Reservation::new(OWNER), store: Store::new(OWNER, disk) }
    }

    pub fn is_empty(&self) -> bool {
        self.started.is_none() && self.queue.is_empty()
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = used_bytes(&batch);
        let is_held = bytes == 0 || (self.memory.size() < batch_bytes() && self.memory.try_grow(bytes));
        self.queue.push_back(if is_held { Rows::Held(batch, bytes) } else { Rows::Stored(self.store.write(batch)?) });
        Ok(())
    }

    /// At most `wanted` of the first rows.
    pub fn take(&mut self, wanted: usize) -> Result<RecordBatch> {
        let batch = self.started.take().map_or_else(|| self.pop(), Ok)?;
        let rows = wanted.min(batch.num_rows());
        self.started = Some(batch.slice(rows, batch.num_rows() - rows)).filter(|rest| rest.num_rows() > 0);
        Ok(batch.slice(0, rows))
    }

    fn pop(&mut self) -> Result<RecordBatch> {
        match self.queue.pop_front().ok_or_else(|| internal("A Python worker gave too many rows"))? {
            Rows::Held(batch, bytes) => {
                self.memory.shrink_to(self.memory.size() - bytes);
                Ok(batch)
            }
            Rows::Stored(block) => block.read(),
        }
    }
}
