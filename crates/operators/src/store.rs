//! Keeps batches between stages: in memory while there is room, and then in a file that has no name.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use favilla_common::Result;
use favilla_events::Metric;
use favilla_events::meter::{self, Meter};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::Batches;
use crate::batches::{COLUMN_OVERHEAD_BYTES, compact, decode, encode, used_bytes};
use crate::errors::spill_failed;
use crate::stages::{count_shuffle_read, count_shuffle_write};
use crate::tasks::Query;

#[derive(Clone)]
pub(crate) struct Store(Arc<Inner>);

struct Inner {
    pool: Arc<dyn MemoryPool>,
    /// Freed when the last block is.
    reservation: MemoryReservation,
    folder: PathBuf,
    /// Whether writes and reads count as a shuffle's. Within one task of a cluster they do not.
    is_shuffle: bool,
    may_use_memory: bool,
    /// The file, once there is one, and its length.
    file: Mutex<Option<(Arc<File>, u64)>>,
}

/// One stored batch.
#[derive(Clone)]
pub(crate) struct Block {
    pub rows: usize,
    bytes: usize,
    place: Place,
    store: Store,
}

#[derive(Clone)]
enum Place {
    Memory(RecordBatch),
    Disk { file: Arc<File>, offset: u64, length: usize },
}

impl Store {
    pub fn new(query: &Query) -> Self {
        Self::with_role(query, query.report.is_some(), true)
    }

    /// For rows that stay within one task.
    pub fn buffer(query: &Query) -> Self {
        Self::with_role(query, false, true)
    }

    /// For rows that outlive the query.
    pub fn cache(query: &Query, may_use_memory: bool) -> Self {
        Self::with_role(query, false, may_use_memory)
    }

    fn with_role(query: &Query, is_shuffle: bool, may_use_memory: bool) -> Self {
        let pool = query.task_context.memory_pool().clone();
        // Each task that writes answers for its own rows, so the one that makes the store must not own the memory.
        let reservation = Meter::default().enter(|| MemoryConsumer::new("an exchange").register(&pool));
        let folder = query.spill_folder.clone();
        Self(Arc::new(Inner { pool, reservation, folder, is_shuffle, may_use_memory, file: Mutex::new(None) }))
    }

    /// The caller has compacted `batch`, or a batch whose buffers it shares with other stored ones.
    pub fn write(&self, batch: RecordBatch) -> Result<Block> {
        let (rows, bytes) = (batch.num_rows(), used_bytes(&batch));
        let place = if self.0.is_shuffle {
            count_shuffle_write(rows, bytes);
            meter::time(Metric::ShuffleWriteTime, || self.place(batch, bytes))?
        } else {
            self.place(batch, bytes)?
        };
        Ok(Block { rows, bytes, place, store: self.clone() })
    }

    fn place(&self, batch: RecordBatch, used_bytes: usize) -> Result<Place> {
        let bytes = used_bytes + COLUMN_OVERHEAD_BYTES * batch.num_columns();
        // Stored rows cannot be spilled later, so they leave half of the pool to the operators that will read them.
        match self.0.pool.memory_limit() {
            MemoryLimit::Finite(limit) if !self.0.may_use_memory || self.0.pool.reserved() + bytes > limit / 2 => {
                let encoded = encode(&[compact(batch)?])?;
                meter::add(Metric::MemorySpillBytes, bytes);
                meter::add(Metric::DiskSpillBytes, encoded.len());
                self.append(&encoded).map_err(spill_failed)
            }
            _ => {
                self.0.reservation.grow(bytes);
                Ok(Place::Memory(batch))
            }
        }
    }

    pub fn write_all(&self, batches: Batches) -> impl Future<Output = Result<Vec<Block>>> + Send + use<> {
        let store = self.clone();
        batches.map(move |batch| store.write(compact(batch?)?)).try_collect()
    }

    pub fn read(blocks: Vec<Block>) -> Batches {
        stream::iter(blocks).map(|block| block.read()).boxed()
    }

    fn append(&self, bytes: &[u8]) -> std::io::Result<Place> {
        let mut slot = self.0.file.lock();
        let (file, offset) = match slot.take() {
            Some(open) => open,
            None => {
                std::fs::create_dir_all(&self.0.folder)?;
                (Arc::new(tempfile::tempfile_in(&self.0.folder)?), 0)
            }
        };
        *slot = Some((file.clone(), offset + bytes.len() as u64));
        drop(slot);
        file.write_all_at(bytes, offset)?;
        Ok(Place::Disk { file, offset, length: bytes.len() })
    }
}

impl Block {
    pub fn read(&self) -> Result<RecordBatch> {
        if !self.store.0.is_shuffle {
            return self.load();
        }
        count_shuffle_read(self.rows, self.bytes);
        meter::time(Metric::FetchWaitTime, || self.load())
    }

    fn load(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory(batch) => Ok(batch.clone()),
            Place::Disk { file, offset, length } => {
                let mut bytes = vec![0; *length];
                file.read_exact_at(&mut bytes, *offset).map_err(spill_failed)?;
                decode(&bytes)?.pop().ok_or_else(|| spill_failed("a block is empty"))
            }
        }
    }
}
