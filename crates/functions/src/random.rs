//! Spark's random number generator, so that a seed gives the numbers that it gives in Spark.

use crate::hash::murmur3_bytes;

/// An XORShift generator behind the methods of `java.util.Random`.
#[derive(Clone, Debug)]
pub struct XorShift {
    state: u64,
    spare_gaussian: Option<f64>,
}

/// A seed for a call that was given none.
pub fn fresh_seed() -> i64 {
    rand::random()
}

impl XorShift {
    /// Callers add the partition's index to the user's seed.
    pub fn new(seed: i64) -> Self {
        const SCALA_ARRAY_SEED: i32 = 0x3c07_4a61;
        let low = murmur3_bytes(&seed.to_be_bytes(), SCALA_ARRAY_SEED);
        let high = murmur3_bytes(&seed.to_be_bytes(), low);
        Self { state: u64::from(high as u32) << 32 | u64::from(low as u32), spare_gaussian: None }
    }

    fn next_bits(&mut self, bits: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << bits) - 1)
    }

    pub fn next_i32(&mut self) -> i32 {
        self.next_bits(32) as i32
    }

    pub fn next_i64(&mut self) -> i64 {
        (i64::from(self.next_i32()) << 32).wrapping_add(self.next_i32().into())
    }

    /// Uniform in `0..bound`, which is positive.
    pub fn next_below(&mut self, bound: i32) -> i32 {
        if bound.count_ones() == 1 {
            return ((self.next_bits(31) * bound as u64) >> 31) as i32;
        }
        loop {
            let bits = self.next_bits(31) as i32;
            if (bits - bits % bound).checked_add(bound - 1).is_some() {
                return bits % bound;
            }
        }
    }

    /// Uniform in `[0, 1)`.
    pub fn next_f32(&mut self) -> f32 {
        self.next_bits(24) as f32 / (1 << 24) as f32
    }

    /// Uniform in `[0, 1)`.
    pub fn next_f64(&mut self) -> f64 {
        ((self.next_bits(26) << 27) + self.next_bits(27)) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal, by the polar method, which makes two at a time.
    pub fn next_gaussian(&mut self) -> f64 {
        if let Some(spare) = self.spare_gaussian.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.next_f64() - 1.0, 2.0 * self.next_f64() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}
