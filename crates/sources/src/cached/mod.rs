//! Cached rows in this process: columnar, in memory while there is room, and evicted least recently used first.
//!
//! A [`Shelf`] holds the partitions of one cached query. Start reading at [`Shelf::fill`], then [`Partition::read`].

mod partition;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_events::CacheInfo;
use favilla_operators::batches::{assemble, used_bytes};
use favilla_operators::disk::{Disk, SpillFile};
use favilla_operators::memory::{self, Evict, Reservation, Tier};
use favilla_plan::{Bounds, Column, Expr, StorageLevel, TableStatistics};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::partition::{Filling, Partition};
use crate::Extent;
use crate::scan::bounds::outcomes;

const OWNER: &str = "the cache";

/// Orders the uses of all shelves.
static CLOCK: AtomicU64 = AtomicU64::new(1);

pub struct Shelf {
    may_use_memory: bool,
    /// Without one, a partition that does not fit is dropped.
    disk: Option<Disk>,
    file: Mutex<Option<Arc<SpillFile>>>,
    last_use: AtomicU64,
    partitions: Mutex<Vec<Weak<Partition>>>,
}

impl Shelf {
    pub fn new(may_use_memory: bool, disk: Option<Disk>) -> Arc<Self> {
        let (file, last_use, partitions) = Default::default();
        let shelf = Arc::new(Self { may_use_memory, disk, file, last_use, partitions });
        memory::register(Tier::Cache, Arc::<Self>::downgrade(&shelf));
        shelf
    }

    /// Starts a new partition.
    pub fn fill(self: &Arc<Self>) -> Filling {
        let partition = Partition::new(self.clone());
        let mut partitions = self.partitions.lock();
        if partitions.len() == partitions.capacity() {
            partitions.retain(|partition| partition.strong_count() > 0);
        }
        partitions.push(Arc::downgrade(&partition));
        Filling::new(partition)
    }

    fn touch(&self) -> u64 {
        let now = CLOCK.fetch_add(1, Ordering::Relaxed);
        self.last_use.fetch_max(now, Ordering::Relaxed);
        now
    }

    /// Evicts other shelves for it if need be, but never this one: that would only trade one partition for another.
    fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let (mut memory, now) = (Reservation::in_tier(OWNER, Tier::Cache), self.touch());
        let mut try_grow = || {
            memory::evict_older(bytes, now);
            memory.try_grow(bytes)
        };
        (self.may_use_memory && bytes <= memory::limits().region && try_grow()).then_some(memory)
    }

    fn file(&self, disk: &Disk) -> Result<Arc<SpillFile>> {
        let mut file = self.file.lock();
        let opened = file.clone().map_or_else(|| disk.create(OWNER), Ok)?;
        Ok(file.insert(opened).clone())
    }
}

impl Evict for Shelf {
    fn evict(&self, bytes: usize) -> usize {
        let (partitions, mut freed) = (self.partitions.lock().clone(), 0);
        for partition in partitions.iter().rev().filter_map(Weak::upgrade) {
            freed += partition.evict(bytes - freed);
            if freed >= bytes {
                break;
            }
        }
        freed
    }

    fn last_use(&self) -> u64 {
        self.last_use.load(Ordering::Relaxed)
    }
}

/// What a query takes from cached rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// All that are cached.
    pub columns: Vec<Column>,
    /// The positions of those that are read.
    pub wanted: Vec<usize>,
    /// Batches in which no row can pass these are skipped. The others are not filtered.
    pub filters: Vec<Expr>,
}

impl Selection {
    pub fn output(&self) -> Vec<Column> {
        self.wanted.iter().map(|&position| self.columns[position].clone()).collect()
    }

    /// The wanted columns of a batch that has them all.
    pub fn pick(&self, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        assemble(schema, self.wanted.iter().map(|&position| batch.column(position).clone()).collect(), batch.num_rows())
    }

    fn may_pass(&self, summary: &Summary) -> bool {
        let bounds = |column: &Column| {
            let position = self.columns.iter().position(|own| own == column);
            position.map_or(Bounds::UNKNOWN, |position| summary.columns[position].bounds(summary.rows))
        };
        self.filters.iter().all(|filter| outcomes(filter, &bounds).holds)
    }
}

/// The number of some rows, and the range of each column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    rows: usize,
    bytes: usize,
    columns: Vec<Extent>,
}

impl Summary {
    fn of(batch: &RecordBatch) -> Self {
        Self {
            rows: batch.num_rows(),
            bytes: used_bytes(batch),
            columns: batch.columns().iter().map(Extent::of).collect(),
        }
    }

    fn merge(&mut self, other: &Self) {
        (self.rows, self.bytes) = (self.rows + other.rows, self.bytes + other.bytes);
        self.columns.resize(self.columns.len().max(other.columns.len()), Extent::default());
        self.columns.iter_mut().zip(&other.columns).for_each(|(own, other)| own.merge(other));
    }

    pub fn statistics<'a>(parts: impl IntoIterator<Item = &'a Self>) -> TableStatistics {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.merge(part));
        let columns = all.columns.into_iter().map(|extent| extent.statistics(all.rows)).collect();
        TableStatistics { rows: all.rows as f64, columns }
    }

    pub fn report(parts: &[Self], level: StorageLevel) -> CacheInfo {
        let (rows, bytes) = parts.iter().fold((0, 0), |(rows, bytes), part| (rows + part.rows, bytes + part.bytes));
        CacheInfo { in_memory: level.memory, on_disk: level.disk, partitions: parts.len(), rows, bytes }
    }
}
