//! Says whether a join's build side is small enough for all tasks to have the whole of it.

use favilla_common::Config;
use favilla_common::config::Bytes;
use favilla_common::settings::BROADCAST_THRESHOLD;
use favilla_operators::memory;

use crate::settings::ADAPTIVE_BROADCAST_THRESHOLD;

/// Threads share a table at no cost, so only memory limits it: a shuffled join holds one partition's at a time.
/// This is the share of this process's memory limit, or of an executor's, that a table is expected to stay below.
const MAX_TABLE_SHARE: f64 = 0.15;

/// How far a table may exceed that before it is worth shuffling both sides after all.
const MAX_EXCESS: f64 = 2.0;

/// What a row costs in a table or a shuffle beyond its values, in the same unit as they: bytes.
const ROW_BYTES: f64 = 32.0;

/// The executors that a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct ClusterSize {
    pub executors: usize,
    pub cores: usize,
    pub executor_memory: usize,
}

/// The cost of holding or moving some rows.
pub(crate) fn weight(rows: f64, bytes: f64) -> f64 {
    bytes + rows * ROW_BYTES
}

pub(crate) struct Broadcasting {
    threshold: f64,
    /// A threshold that the user set is the only rule.
    is_set: bool,
    cluster: Option<ClusterSize>,
}

impl Broadcasting {
    /// For estimated sizes.
    pub fn planned(config: &Config, cluster: Option<ClusterSize>) -> Self {
        let is_set = config.explicit(BROADCAST_THRESHOLD.key()).is_some();
        Self { threshold: config.get(BROADCAST_THRESHOLD).0 as f64, is_set, cluster }
    }

    /// For real sizes.
    pub fn adaptive(config: &Config, cluster: ClusterSize) -> Self {
        match config.get(ADAPTIVE_BROADCAST_THRESHOLD) {
            Some(Bytes(threshold)) => Self { threshold: threshold as f64, is_set: true, cluster: Some(cluster) },
            None => Self::planned(config, Some(cluster)),
        }
    }

    pub fn suits(&self, rows: f64, bytes: f64, probe_weight: f64) -> bool {
        match self.cluster {
            _ if self.is_set => bytes <= self.threshold,
            None => weight(rows, bytes) <= self.max_table(),
            Some(_) => bytes <= self.threshold || self.beats_shuffling(weight(rows, bytes), probe_weight),
        }
    }

    /// Whether every executor can take a copy for less than it costs to shuffle both sides.
    pub fn beats_shuffling(&self, weight: f64, probe_weight: f64) -> bool {
        let copies = self.cluster.map_or(1, |cluster| cluster.executors) as f64;
        weight <= self.max_table() && copies * weight <= weight + probe_weight
    }

    pub fn is_far_too_large(&self, rows: f64, bytes: f64) -> bool {
        bytes > self.threshold && weight(rows, bytes) > MAX_EXCESS * self.max_table()
    }

    fn max_table(&self) -> f64 {
        MAX_TABLE_SHARE * self.cluster.map_or(memory::limits().total, |cluster| cluster.executor_memory) as f64
    }
}
