//! Approximate distinct counts, by HyperLogLog++ (Heule, Nunkesser and Hall, 2013) over Spark's hash.

use std::sync::LazyLock;

use favilla_common::errors::limit_exceeded;
use favilla_functions::prelude::*;
use favilla_functions::{compare, hash};
use itertools::Itertools;

use crate::accumulator::numbers::Number;
use crate::accumulator::{Sketch, sketching};
use crate::errors;
use crate::registry::aggregate;

const DEFAULT_DEVIATION: f64 = 0.05;
const MIN_PRECISION: u32 = 4;
const MAX_PRECISION: u32 = 24;
const HASH_SEED: i64 = 42;

/// How many measured biases are averaged.
const NEIGHBOURS: usize = 6;

/// Estimates the number of distinct values. A second argument sets the relative standard deviation, 0.05 by default.
///
/// ```sql
/// SELECT approx_count_distinct(x) FROM VALUES (7), (NULL), (7), (2) t(x); -- 2
/// ```
#[resolver("approx_count_distinct", aggregate, label = "approx_count_distinct({0})")]
fn approx_count_distinct(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.default(1, Value::float(DEFAULT_DEVIATION), DataType::Double);
    let invalid = || errors::failed_call("approx_count_distinct");
    if !matches!(call.data_type(1), DataType::Double | DataType::Decimal(..)) {
        return Err(invalid());
    }
    call.cast(1, &DataType::Double)?;
    let deviation = call.try_constant(1)?.and_then(|value| value.as_float()).ok_or_else(invalid)?;
    let precision = (2.0 * (1.106 / deviation).ln() / 2_f64.ln()).ceil() as u32;
    if precision < MIN_PRECISION {
        return Err(invalid());
    } else if precision > MAX_PRECISION {
        return Err(limit_exceeded("precision of approx_count_distinct", format_args!("2^{MAX_PRECISION} registers")));
    }
    call.args[1] = Typed::literal(i64::from(precision), DataType::Int);
    Ok(call.build_aggregate("approx_count_distinct", DataType::Long, false))
}

aggregate!("approx_count_distinct", constants = 1 => |aggregate| {
    Ok(sketching(HyperLogLog { precision: aggregate.constants[0].as_int().unwrap_or_default() as u32 }))
});

struct HyperLogLog {
    /// How many bits of a hash choose the register.
    precision: u32,
}

#[derive(Clone)]
enum Registers {
    /// Updates, each a register's number above a byte of rank, while they take less room than the registers would.
    Sparse(Vec<u32>),
    Dense(Vec<u8>),
}

impl Default for Registers {
    fn default() -> Self {
        Self::Sparse(vec![])
    }
}

impl Registers {
    /// The same form as an update, for each register that is not zero, in order.
    fn into_updates(self) -> Vec<u32> {
        match self {
            Self::Sparse(mut updates) => {
                updates.sort_unstable_by_key(|update| update ^ 0xFF);
                updates.dedup_by_key(|update| *update >> 8);
                updates
            }
            Self::Dense(ranks) => {
                (0_u32..).zip(ranks).filter(|(_, rank)| *rank > 0).map(|(i, rank)| i << 8 | u32::from(rank)).collect()
            }
        }
    }
}

impl HyperLogLog {
    #[inline]
    fn apply(&self, registers: &mut Registers, update: u32) {
        let raise = |ranks: &mut [u8], update: u32| {
            let rank = &mut ranks[(update >> 8) as usize];
            *rank = (*rank).max(update as u8);
        };
        match registers {
            Registers::Dense(ranks) => raise(ranks, update),
            Registers::Sparse(updates) => {
                updates.push(update);
                if size_of_val(updates.as_slice()) >= 1 << self.precision {
                    let mut ranks = vec![0; 1 << self.precision];
                    updates.iter().for_each(|update| raise(&mut ranks, *update));
                    *registers = Registers::Dense(ranks);
                }
            }
        }
    }

    fn estimate(&self, registers: Registers) -> i64 {
        let (updates, size) = (registers.into_updates(), f64::from(1 << self.precision));
        let zeros = size - updates.len() as f64;
        let harmonic = zeros + updates.iter().map(|update| 1.0 / (1_u64 << (update & 0xFF)) as f64).sum::<f64>();
        let alpha = match self.precision {
            4 => 0.673,
            5 => 0.697,
            6 => 0.709,
            _ => 0.7213 / (1.0 + 1.079 / size),
        };
        let (raw, linear) = (alpha * size * size / harmonic, size * (size / zeros).ln());
        let estimate = match CALIBRATIONS.get((self.precision - MIN_PRECISION) as usize) {
            Some(calibration) if linear <= calibration.threshold => linear,
            _ if zeros > 0.0 && raw <= 2.5 * size => linear,
            Some(calibration) if raw < 5.0 * size => raw - calibration.bias(raw),
            _ => raw,
        };
        estimate.round() as i64
    }
}

impl Sketch for HyperLogLog {
    type Summary = Registers;

    fn adder(&self, input: &ArrayRef) -> Result<impl Fn(&mut Registers, usize)> {
        let hashes = hash::xxhash64(&[compare::normalize(input)?], input.len(), HASH_SEED)?;
        Ok(move |registers: &mut Registers, row: usize| {
            let hash = hashes[row] as u64;
            let rank = (hash << self.precision | 1 << (self.precision - 1)).leading_zeros() + 1;
            self.apply(registers, ((hash >> (u64::BITS - self.precision)) as u32) << 8 | rank);
        })
    }

    fn write(&self, registers: Registers, words: &mut Vec<i64>) {
        words.extend(registers.into_updates().into_iter().map(i64::from));
    }

    fn merge(&self, registers: &mut Registers, words: &[i64]) {
        words.iter().for_each(|update| self.apply(registers, *update as u32));
    }

    fn finish(&self, all: Vec<Registers>) -> Result<ArrayRef> {
        Ok(i64::write(all.into_iter().map(|registers| self.estimate(registers)).collect(), None, &DataType::Long))
    }

    fn size(registers: &Registers) -> usize {
        match registers {
            Registers::Sparse(updates) => updates.capacity() * size_of::<u32>(),
            Registers::Dense(ranks) => ranks.capacity(),
        }
    }
}

/// The paper's measurements for one precision.
struct Calibration {
    /// Up to here, counting the empty registers gives the better estimate.
    threshold: f64,
    estimates: Vec<f64>,
    biases: Vec<f64>,
}

/// From [`MIN_PRECISION`] up.
static CALIBRATIONS: LazyLock<Vec<Calibration>> = LazyLock::new(|| {
    let lines = include_str!("hyperloglog_calibration.txt").lines().filter(|line| !line.starts_with('#'));
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().expect("the table holds numbers")).collect();
    let calibration =
        |(threshold, estimates, biases): (Vec<f64>, _, _)| Calibration { threshold: threshold[0], estimates, biases };
    lines.map(numbers).tuples().map(calibration).collect()
});

impl Calibration {
    /// The mean bias of the measured estimates that are nearest to `raw`.
    fn bias(&self, raw: f64) -> f64 {
        let distance = |i: usize| (self.estimates[i] - raw).abs();
        let mut first = (self.estimates.partition_point(|estimate| *estimate < raw) + 1).saturating_sub(NEIGHBOURS);
        while first + NEIGHBOURS < self.estimates.len() && distance(first + NEIGHBOURS) < distance(first) {
            first += 1;
        }
        let nearest = &self.biases[first..self.biases.len().min(first + NEIGHBOURS)];
        nearest.iter().sum::<f64>() / nearest.len() as f64
    }
}
