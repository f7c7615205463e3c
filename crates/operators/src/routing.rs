//! Decides which partition each row goes to, for exchanges within a process and for shuffles between processes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion_common::hash_utils::{QualityRandomState, create_hashes};
use favilla_common::Result;
use favilla_events::meter;
use favilla_functions::random::XorShift;
use favilla_functions::{TaskState, hash};
use favilla_plan::{Column, Expr, SortKey};
use serde::{Deserialize, Serialize};

use crate::Bound;
use crate::batches::take_rows;
use crate::from_datafusion;
use crate::sort::KeyEncoder;

/// As many keys as Spark samples for each range. Below that, the bounds are exact and equal Spark's.
pub const SAMPLES_PER_RANGE: usize = 300;

/// The seed of Spark's hash partitioning.
const HASH_SEED: i32 = 42;

/// Gives the target partition of each row of a batch, for one task.
pub type Router = Box<dyn FnMut(&RecordBatch) -> Result<Vec<u32>> + Send>;

/// Makes the router of the task that computes this partition.
pub type Routing = Arc<dyn Fn(usize) -> Router + Send + Sync>;

/// A sort key, as bytes that compare in its order.
pub type EncodedKey = Vec<u8>;

/// Sends a row to the Murmur3 hash of its keys modulo `buckets`. Neighbouring buckets share one of the `partitions`.
pub fn by_hash(columns: &[Column], keys: &[Expr], buckets: usize, partitions: usize) -> Result<Routing> {
    let bound = Arc::new(Bound::keys(keys, columns)?);
    Ok(Arc::new(move |partition| {
        let (bound, state) = (bound.clone(), TaskState::new(partition));
        Box::new(move |batch| {
            let keys = Bound::evaluate_all(&bound, batch, &state)?;
            let hashes = hash::murmur3(&keys, batch.num_rows(), HASH_SEED)?;
            meter::keys(&hashes, HASH_SEED);
            let bucket = hashes.into_iter().map(|hash| hash.rem_euclid(buckets as i32) as u32);
            let merged = |bucket| (bucket as usize * partitions / buckets) as u32;
            Ok(if buckets == partitions { bucket.collect() } else { bucket.map(merged).collect() })
        })
    }))
}

/// Deals the rows out in turn, starting where Spark does.
pub fn round_robin(partitions: usize) -> Routing {
    Arc::new(move |partition| {
        let start = XorShift::new(partition as i64).next_below(partitions as i32) as usize;
        let mut targets = (start + 1..).map(move |position| (position % partitions) as u32);
        Box::new(move |batch| Ok(targets.by_ref().take(batch.num_rows()).collect()))
    })
}

/// Sends a row to the first range whose bound is not below its key.
pub fn by_range(columns: &[Column], keys: &[SortKey], bounds: Vec<EncodedKey>) -> Result<Routing> {
    let shared = Arc::new((KeyEncoder::new(keys, columns)?, bounds));
    Ok(Arc::new(move |_| {
        let shared = shared.clone();
        Box::new(move |batch| {
            let (encoder, bounds) = &*shared;
            let range_of = |key: &[u8]| bounds.partition_point(|bound| bound.as_slice() < key) as u32;
            Ok(encoder.encode(batch)?.iter().map(|key| range_of(key.data())).collect())
        })
    }))
}

/// Some keys, drawn evenly from `rows` rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeySample {
    keys: Vec<EncodedKey>,
    rows: usize,
}

/// Keeps between `size` and twice as many keys of any number of rows, or all keys if there are fewer.
pub struct KeySampler {
    encoder: KeyEncoder,
    sample: KeySample,
    size: usize,
    /// One key is kept of about this many.
    stride: usize,
    /// The rows to pass over before the next key.
    next: usize,
    /// Keys are taken at random places, so that periodic data is sampled fairly.
    random: XorShift,
}

impl KeySampler {
    pub fn new(columns: &[Column], keys: &[SortKey], size: usize) -> Result<Self> {
        let encoder = KeyEncoder::new(keys, columns)?;
        Ok(Self { encoder, sample: KeySample::default(), size, stride: 1, next: 0, random: XorShift::new(0) })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.sample.rows += batch.num_rows();
        while self.sample.rows / self.stride >= 2 * self.size {
            self.stride *= 2;
            self.sample.keys.retain(|_| self.random.next_f64() < 0.5);
        }
        let mut rows = Vec::new();
        while self.next < batch.num_rows() {
            rows.push(self.next as u32);
            self.next += 1 + (self.random.next_f64() * (2 * self.stride - 1) as f64) as usize;
        }
        self.next -= batch.num_rows();
        let keys = self.encoder.encode(&take_rows(batch, &rows.into())?)?;
        self.sample.keys.extend(keys.iter().map(|key| key.data().to_vec()));
        Ok(())
    }

    pub fn finish(self) -> KeySample {
        self.sample
    }
}

/// The last key of each range but the last. Spark's rule: a key ends a range once the range has its share.
pub fn range_bounds(samples: &[KeySample], partitions: usize) -> Vec<EncodedKey> {
    let mut weighted = Vec::new();
    for KeySample { keys, rows } in samples {
        weighted.extend(keys.iter().map(|key| (key, *rows as f64 / keys.len() as f64)));
    }
    weighted.sort_unstable_by_key(|(key, _)| *key);
    let partitions = partitions.min(weighted.len());
    let step = weighted.iter().map(|(_, weight)| weight).sum::<f64>() / partitions as f64;
    let (mut bounds, mut seen, mut target) = (Vec::new(), 0.0, step);
    for (key, weight) in weighted {
        seen += weight;
        if bounds.len() + 1 < partitions && seen >= target && bounds.last() != Some(key) {
            bounds.push(key.clone());
            target += step;
        }
    }
    bounds
}

/// A hash of each row that is the same in every process, and long enough to tell rows apart.
pub fn wide_hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![1; rows];
    create_hashes(columns, &QualityRandomState::with_seed(0), &mut hashes).map_err(from_datafusion)?;
    Ok(hashes)
}

/// A hash of which rows go to which partition. Summed over batches, it does not depend on their order or their sizes.
pub fn fingerprint(batch: &RecordBatch, targets: Option<&[u32]>) -> Result<u64> {
    let hashes = wide_hashes(batch.columns(), batch.num_rows())?;
    let place = |row: usize| 2 * targets.map_or(0, |targets| u64::from(targets[row])) + 1;
    Ok(hashes.iter().enumerate().fold(0, |sum, (row, hash)| sum.wrapping_add(hash.wrapping_mul(place(row)))))
}
