//! Remembers what was learnt by reading a file from its start, so that a process does so once for all its splits.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::store::Entry;

const FILES_KEPT: usize = 256;

/// A number for each of some places in a file. It starts with zero for the file's start.
pub type Landmarks = Arc<Mutex<BTreeMap<u64, u64>>>;

/// `subject` tells apart what is counted.
pub fn of(file: &Entry, subject: String) -> Landmarks {
    static KNOWN: LazyLock<Mutex<HashMap<(Entry, String), Landmarks>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock();
    if known.len() >= FILES_KEPT {
        known.retain(|_, landmarks| Arc::strong_count(landmarks) > 1);
    }
    known.entry((file.clone(), subject)).or_insert_with(|| Arc::new(Mutex::new([(0, 0)].into()))).clone()
}

/// The last landmark at or before `position`.
pub fn before(landmarks: &BTreeMap<u64, u64>, position: u64) -> (u64, u64) {
    landmarks.range(..=position).next_back().map_or((0, 0), |(place, number)| (*place, *number))
}
