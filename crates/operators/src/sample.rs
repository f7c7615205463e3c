//! Random samples that pick the same rows as Spark for the same seed and partitions.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use favilla_functions::random::XorShift;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Pipeline;
use crate::batches::{BATCH_ROWS, keep_rows, take_rows};

/// Keeps the rows whose random number is in `lower..upper`.
pub fn without_replacement(input: Pipeline, lower: f64, upper: f64, seed: i64) -> Pipeline {
    let sampled = Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let mut random = XorShift::new(seed.wrapping_add(partition as i64));
        let mut sample = move |batch: RecordBatch| {
            let keep = BooleanBuffer::collect_bool(batch.num_rows(), |_| (lower..upper).contains(&random.next_f64()));
            keep_rows(&batch, keep)
        };
        input.open(partition).map(move |batch| sample(batch?)).boxed()
    });
    sampled.rebatched()
}

/// Repeats each row a Poisson-distributed number of times, `mean` on average.
pub fn with_replacement(input: Pipeline, mean: f64, seed: i64) -> Pipeline {
    let sampled = Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let mut random = Well19937::new(partition_seed(seed, partition));
        let sample = move |batch: RecordBatch| {
            let counts: Vec<_> = (0..batch.num_rows()).map(|_| random.poisson(mean)).collect();
            let mut rows = (0..).zip(counts).flat_map(|(row, count)| std::iter::repeat_n(row, count));
            stream::iter(std::iter::from_fn(move || {
                let rows: Vec<u32> = rows.by_ref().take(BATCH_ROWS).collect();
                (!rows.is_empty()).then(|| take_rows(&batch, &rows.into()))
            }))
        };
        input.open(partition).map_ok(sample).try_flatten().boxed()
    });
    sampled.rebatched()
}

/// The long at position `partition` in the sequence of `java.util.Random`.
fn partition_seed(seed: i64, partition: usize) -> i64 {
    const MULTIPLIER: i64 = 0x5_DEEC_E66D;
    let next = |state: i64| state.wrapping_mul(MULTIPLIER).wrapping_add(11);
    let high = (0..=2 * partition).fold(seed ^ MULTIPLIER, |state, _| next(state));
    let [high, low] = [high, next(high)].map(|state| i64::from((state >> 16) as i32));
    (high << 32).wrapping_add(low)
}

/// The WELL19937c generator of Panneton, L'Ecuyer and Matsumoto, which Spark's Poisson sampler draws from.
struct Well19937 {
    pool: [u32; Self::WORDS],
    index: usize,
}

impl Well19937 {
    const WORDS: usize = 624;

    fn new(seed: i64) -> Self {
        let mut pool = [0; Self::WORDS];
        pool[..2].copy_from_slice(&[(seed >> 32) as u32, seed as u32]);
        for i in 2..Self::WORDS {
            let earlier = i64::from(pool[i - 2] as i32);
            pool[i] = (1_812_433_253 * (earlier ^ (earlier >> 30)) + i as i64) as u32;
        }
        Self { pool, index: 0 }
    }

    fn bits(&mut self, count: u32) -> u64 {
        let at = |distance: usize| (self.index + distance) % Self::WORDS;
        let (last, before_last) = (at(Self::WORDS - 1), at(Self::WORDS - 2));
        let [a, b, c, d] = [0, 70, 179, 449].map(|distance| self.pool[at(distance)]);
        let z0 = (self.pool[last] & 0x8000_0000) ^ (self.pool[before_last] & 0x7fff_ffff);
        let z1 = a ^ (a << 25) ^ b ^ (b >> 27);
        let z2 = (c >> 9) ^ d ^ (d >> 1);
        let z3 = z1 ^ z2;
        let mut z4 = z0 ^ z1 ^ (z1 << 9) ^ z2 ^ (z2 << 21) ^ z3 ^ (z3 >> 21);
        self.pool[self.index] = z3;
        self.pool[last] = z4;
        self.pool[before_last] &= 0x8000_0000;
        self.index = last;
        z4 ^= (z4 << 7) & 0xe46e_1700;
        z4 ^= (z4 << 15) & 0x9b86_8000;
        u64::from(z4 >> (32 - count))
    }

    fn next_f64(&mut self) -> f64 {
        ((self.bits(26) << 26) | self.bits(26)) as f64 / (1_u64 << 52) as f64
    }

    /// Knuth's method. From a mean of 40, where it would underflow soon, counts are added up from smaller means;
    /// they have the right distribution there, but are not Spark's numbers.
    fn poisson(&mut self, mean: f64) -> usize {
        let parts = (mean / 40.0) as usize + 1;
        let floor = (-mean / parts as f64).exp();
        let mut count = 0;
        for _ in 0..parts {
            let mut product = self.next_f64();
            while product >= floor {
                count += 1;
                product *= self.next_f64();
            }
        }
        count
    }
}
