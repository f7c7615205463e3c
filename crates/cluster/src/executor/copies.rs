//! The copies in memory of the cached partitions that this executor computed. An evicted one is read from its file.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_sources::cached::{Filling, Partition, Shelf};
use parking_lot::Mutex;

use crate::protocol::{AttemptId, StageId};

#[derive(Default)]
pub(super) struct Copies(Mutex<HashMap<StageId, OfStage>>);

pub(super) struct OfStage {
    shelf: Arc<Shelf>,
    partitions: HashMap<AttemptId, Arc<Partition>>,
}

impl Copies {
    pub fn start(&self, stage: StageId, in_memory: bool) -> Filling {
        let new = || OfStage { shelf: Shelf::new(in_memory, None), partitions: HashMap::new() };
        self.0.lock().entry(stage).or_insert_with(new).shelf.fill()
    }

    pub fn add(&self, stage: StageId, attempt: AttemptId, partition: Arc<Partition>) {
        self.0.lock().get_mut(&stage).map(|own| own.partitions.insert(attempt, partition));
    }

    pub fn get(&self, (stage, attempt): (StageId, AttemptId)) -> Option<Arc<Partition>> {
        self.0.lock().get(&stage)?.partitions.get(&attempt).cloned()
    }

    pub fn remove(&self, stage: StageId) -> Option<OfStage> {
        self.0.lock().remove(&stage)
    }
}
