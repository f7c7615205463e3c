//! Whether each of some rows has found a partner. Marking twice is harmless, so a probe can retry.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::buffer::BooleanBuffer;

pub(super) struct Marks(Vec<AtomicBool>);

impl Marks {
    pub fn new(rows: usize) -> Self {
        Self(std::iter::repeat_with(AtomicBool::default).take(rows).collect())
    }

    pub fn has(&self, row: u32) -> bool {
        self.0[row as usize].load(Ordering::Relaxed)
    }

    pub fn set(&self, rows: &[u32]) {
        // Reading first keeps threads from fighting over the cache lines of popular rows.
        for &row in rows.iter().filter(|&&row| !self.has(row)) {
            self.0[row as usize].store(true, Ordering::Relaxed);
        }
    }

    pub fn read(&self, rows: Range<usize>) -> BooleanBuffer {
        BooleanBuffer::collect_bool(rows.len(), |i| self.has((rows.start + i) as u32))
    }
}
