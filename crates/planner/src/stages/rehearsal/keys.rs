//! Tells from the keys in a sample how many there are in the whole.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

const MAX_KEYS: usize = 16_384;

/// Counts the rows of each key whose hash starts with `level` zeros.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct KeySketch {
    counts: HashMap<u64, u64>,
    level: u32,
    rows: u64,
    /// The rows with the key of the row before.
    repeats: u64,
    last: u64,
}

impl KeySketch {
    pub fn add(&mut self, hashes: &[u64]) {
        for &hash in hashes {
            self.repeats += u64::from(std::mem::replace(&mut self.last, hash) == hash);
            self.count(hash, 1);
        }
        self.rows += hashes.len() as u64;
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.keep_level(self.level.max(other.level));
        other.counts.iter().for_each(|(&hash, &rows)| self.count(hash, rows));
        self
    }

    fn count(&mut self, hash: u64, rows: u64) {
        if hash.leading_zeros() >= self.level {
            *self.counts.entry(hash).or_default() += rows;
            if self.counts.len() > MAX_KEYS {
                self.keep_level(self.level + 1);
            }
        }
    }

    fn keep_level(&mut self, level: u32) {
        self.level = level;
        self.counts.retain(|hash, _| hash.leading_zeros() >= level);
    }

    pub fn keys(&self) -> f64 {
        self.counts.len() as f64 * f64::from(self.level).exp2()
    }

    /// Whether the rows of a key mostly follow each other.
    pub fn is_clustered(&self) -> bool {
        let further_rows: u64 = self.counts.values().map(|rows| rows - 1).sum();
        self.repeats * 100 > self.rows && self.repeats as f64 > further_rows as f64 * f64::from(self.level).exp2() / 2.0
    }

    /// How many times more keys `growth` times the rows have.
    ///
    /// Of Chao's two estimators of the unseen keys, one is exact if all keys have as many rows, and the other if they are
    /// drawn at random. Each is off by a sixth in the other case, so this takes their mean.
    pub fn growth(&self, growth: f64) -> f64 {
        let seen = |times| self.counts.values().filter(|&&rows| rows == times).count() as f64;
        let (once, twice) = (seen(1), seen(2));
        if growth <= 1.0 || once == 0.0 {
            return 1.0;
        }
        let of_fixed_sizes = once * once / (2.0 * twice + once / (growth - 1.0));
        let unseen = once * once / (2.0 * twice.max(0.5));
        let of_random_sizes = -unseen * (-(growth - 1.0) * once / unseen).exp_m1();
        1.0 + (of_fixed_sizes + of_random_sizes) / 2.0 / self.counts.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenth_of_the_rows_tells_the_number_of_keys() {
        let mixed = |value: u64| {
            let half = (value ^ (value >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (half ^ (half >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
        };
        let cases: [(fn(_) -> _, f64); 4] = [
            (|row| row, 2e6),
            (|row| row / 4, 5e5),
            (|row| row % 99, 99.0),
            (|row| row * u64::from(row % 5 == 0), 4e5),
        ];
        for (key, expected) in cases {
            let rows = (0..2_000_000).filter(|&row| mixed(row + 7) >> 32 < u64::from(u32::MAX / 10));
            let hashes: Vec<_> = rows.map(|row| mixed(!key(row))).collect();
            let of_task = |hashes| {
                let mut sketch = KeySketch::default();
                sketch.add(hashes);
                sketch
            };
            let all = hashes.chunks(70_000).map(of_task).fold(KeySketch::default(), |all, own| all.merged(&own));
            let found = all.keys() * all.growth(10.0);
            assert!((found / expected - 1.0).abs() < 0.2, "{found} for {expected}");
        }
    }
}
