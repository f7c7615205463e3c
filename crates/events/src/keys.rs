//! Finds the commonest key of a shuffle, from a sample of the keys' hashes. Only its share reaches an event.

use serde::{Deserialize, Serialize};

/// A key that has more than one in this many rows is sure to be found.
const COUNTERS: usize = 32;

/// A prime, so that periodic keys are sampled fairly.
const STRIDE: usize = 61;

/// Fewer samples say too little.
const MIN_SAMPLES: u64 = 100;

/// The summary of Misra and Gries. `None` stands for NULL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyCounts {
    counts: Vec<(Option<i32>, u64)>,
    samples: u64,
    to_skip: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HotKey {
    pub share: f64,
    pub is_null: bool,
}

impl KeyCounts {
    pub(crate) fn sample(&mut self, hashes: &[i32], null_hash: i32) {
        while let Some(&hash) = hashes.get(self.to_skip) {
            self.add((hash != null_hash).then_some(hash), 1);
            (self.samples, self.to_skip) = (self.samples + 1, self.to_skip + STRIDE);
        }
        self.to_skip -= hashes.len();
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|&(key, count)| self.add(key, count));
        self.samples += other.samples;
    }

    pub(crate) fn hottest(&self) -> Option<HotKey> {
        let (key, count) = self.counts.iter().max_by_key(|(_, count)| count)?;
        let hottest = HotKey { share: *count as f64 / self.samples as f64, is_null: key.is_none() };
        (self.samples >= MIN_SAMPLES && hottest.share * COUNTERS as f64 > 1.0).then_some(hottest)
    }

    fn add(&mut self, key: Option<i32>, count: u64) {
        match self.counts.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) => *known += count,
            None => self.counts.push((key, count)),
        }
        if self.counts.len() > COUNTERS {
            let least = self.counts.iter().map(|(_, count)| *count).min().unwrap_or(0);
            self.counts.iter_mut().for_each(|(_, count)| *count -= least);
            self.counts.retain(|(_, count)| *count > 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hottest_key_is_found_across_batches_and_tasks() {
        let hottest = |hot: i32, tenths: i32| {
            let hashes: Vec<_> = (0..200_000).map(|row| if row % 10 < tenths { hot } else { 100 + row }).collect();
            let mut all = KeyCounts::default();
            for task in hashes.chunks(70_000) {
                let mut own = KeyCounts::default();
                task.chunks(40).for_each(|batch| own.sample(batch, 42));
                all.merge(&own);
            }
            all.hottest().map(|key| ((key.share * 10.0).round(), key.is_null))
        };
        assert_eq!([hottest(7, 3), hottest(42, 9), hottest(7, 0)], [Some((3.0, false)), Some((9.0, true)), None]);
    }
}
