//! Keeps batches for later: in memory until an operator needs the room, and then in a spill file.

use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use favilla_common::Result;
use favilla_events::{Metric, meter};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::Batches;
use crate::batches::{COLUMN_OVERHEAD_BYTES, compact, used_bytes};
use crate::disk::{Disk, SpillFile, Spilled};
use crate::memory::{self, Evict, Reservation, Tier};
use crate::stages::{count_shuffle_read, count_shuffle_write};
use crate::tasks::Query;

/// Its file is freed with the last of its blocks, so rows that are needed for different spans take a store each.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    owner: &'static str,
    disk: Disk,
    /// Whether writes and reads count as a shuffle's.
    is_shuffle: bool,
    /// Whether no block is freed before the others.
    keeps_all: bool,
    file: Mutex<Option<Arc<SpillFile>>>,
    /// The blocks that may be in memory, oldest first.
    resident: Mutex<Vec<Weak<Mutex<Place>>>>,
}

/// One stored batch.
#[derive(Clone)]
pub struct Block {
    pub rows: usize,
    /// Its size in memory.
    pub bytes: usize,
    place: Arc<Mutex<Place>>,
    store: Store,
}

enum Place {
    Memory(Box<(RecordBatch, Reservation)>),
    Disk(Spilled),
}

impl Store {
    /// Errors name `owner`, as in `a sort`.
    pub fn new(owner: &'static str, disk: &Disk) -> Self {
        Self::with_role(owner, disk, false, false)
    }

    /// For rows between two stages. Within one task of a cluster they do not count as a shuffle.
    pub(crate) fn exchange(query: &Query) -> Self {
        Self::with_role("an exchange", &query.disk, query.report.is_some(), true)
    }

    fn with_role(owner: &'static str, disk: &Disk, is_shuffle: bool, keeps_all: bool) -> Self {
        let (file, resident) = Default::default();
        let inner = Arc::new(Inner { owner, disk: disk.clone(), is_shuffle, keeps_all, file, resident });
        memory::register(Tier::Blocks, Arc::<Inner>::downgrade(&inner));
        Self(inner)
    }

    pub fn write(&self, batch: RecordBatch) -> Result<Block> {
        self.write_compacted(compact(batch)?)
    }

    /// For one of the parts of a compact batch. They share its text if they are likely to leave memory together.
    pub(crate) fn write_part(&self, batch: RecordBatch) -> Result<Block> {
        if self.0.keeps_all && !self.has_spilled() { self.write_compacted(batch) } else { self.write(batch) }
    }

    pub(crate) fn owner(&self) -> &'static str {
        self.0.owner
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.0.file.lock().is_some()
    }

    pub(crate) fn write_compacted(&self, batch: RecordBatch) -> Result<Block> {
        let (rows, bytes) = (batch.num_rows(), used_bytes(&batch));
        let place = if self.0.is_shuffle {
            count_shuffle_write(rows, bytes);
            meter::time(Metric::ShuffleWriteTime, || self.0.place(batch, bytes))?
        } else {
            self.0.place(batch, bytes)?
        };
        Ok(Block { rows, bytes, place, store: self.clone() })
    }

    pub fn write_all(&self, batches: Batches) -> impl Future<Output = Result<Vec<Block>>> + Send + use<> {
        let store = self.clone();
        let filled = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        filled.map(move |batch| store.write(batch?)).try_collect()
    }

    /// Frees each block once it is read, unless it has a clone.
    pub fn read(blocks: Vec<Block>) -> Batches {
        stream::iter(blocks).map(|block| block.read()).boxed()
    }
}

impl Inner {
    fn place(&self, batch: RecordBatch, bytes: usize) -> Result<Arc<Mutex<Place>>> {
        let mut memory = Reservation::in_tier(self.owner, Tier::Blocks);
        if !memory.try_grow(bytes + COLUMN_OVERHEAD_BYTES * batch.num_columns()) {
            return Ok(Arc::new(Mutex::new(Place::Disk(self.spill(&batch)?))));
        }
        let place = Arc::new(Mutex::new(Place::Memory(Box::new((batch, memory)))));
        let mut resident = self.resident.lock();
        if resident.len() == resident.capacity() {
            resident.retain(|place| place.strong_count() > 0);
        }
        resident.push(Arc::downgrade(&place));
        Ok(place)
    }

    fn spill(&self, batch: &RecordBatch) -> Result<Spilled> {
        let mut slot = self.file.lock();
        let file = slot.clone().map_or_else(|| self.disk.create(self.owner), Ok)?;
        *slot = Some(file.clone());
        drop(slot);
        file.append(batch)
    }
}

impl Evict for Inner {
    fn evict(&self, bytes: usize) -> usize {
        let (mut freed, newest) = (0, || self.resident.lock().pop());
        while freed < bytes
            && let Some(weak) = newest()
        {
            let Some(place) = weak.upgrade() else { continue };
            let mut place = place.lock();
            let Place::Memory(held) = &*place else { continue };
            let (batch, memory) = &**held;
            let Ok(spilled) = self.spill(batch) else {
                // A full disk fails the query that has to spill, not the one whose rows these are.
                self.resident.lock().push(weak);
                break;
            };
            freed += memory.size();
            *place = Place::Disk(spilled);
        }
        freed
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
        let spilled = match &*self.place.lock() {
            Place::Memory(held) => return Ok(held.0.clone()),
            Place::Disk(spilled) => spilled.clone(),
        };
        spilled.read()
    }
}
