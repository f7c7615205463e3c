//! Spark's own count-min sketch.

use favilla_common::errors::limit_exceeded;
use favilla_functions::errors::{unexpected_null, value_out_of_range};
use favilla_functions::hash::murmur3_bytes;
use favilla_functions::prelude::*;
use favilla_functions::text::sql_literal;

use crate::accumulator::numbers::Number;
use crate::accumulator::{Adder, Stored, storing};
use crate::functions::require_type;
use crate::java::Random;
use crate::registry::{Aggregate, aggregate};

const MAX_COUNTERS: usize = 1 << 27;
const PRIME: i64 = i32::MAX as i64;

/// Returns a sketch of how often each value comes, which Spark's `CountMinSketch.readFrom` reads. With the given
/// confidence, a count is too high by at most `epsilon` times the number of rows.
///
/// ```sql
/// SELECT length(count_min_sketch(id, 0.5D, 0.5D, 1)) FROM range(3); -- 60
/// ```
#[resolver("count_min_sketch", aggregate, parameters = "column, epsilon, confidence, seed")]
fn count_min_sketch(call: &mut Invocation) -> Result<Expr> {
    use DataType::*;
    if call.data_type(0) == Null {
        call.cast(0, &Int)?;
    }
    call.require(0, &[Accepts::Integral, Accepts::Type(String), Accepts::Type(Binary)])?;
    (1..=2).try_for_each(|position| require_type(call, position, &[Double]))?;
    require_type(call, 3, &[Int, Long])?;
    let mut shares = [0.0; 3];
    for (position, parameter) in (1..).zip(["eps", "confidence", "seed"]) {
        match call.constant(position, parameter)? {
            Value::Null => return Err(unexpected_null(call.sql(), parameter)),
            value => shares[position - 1] = value.as_float().unwrap_or_default(),
        }
    }
    let shown = |share| sql_literal(&Value::float(share), &Double);
    match shares {
        [epsilon, ..] if epsilon <= 0.0 || epsilon.is_nan() => {
            Err(value_out_of_range(call.sql(), "eps", "(0.0, 1.7976931348623157E308]", shown(epsilon)))
        }
        [_, confidence, _] if !(confidence > 0.0 && confidence < 1.0) => {
            Err(value_out_of_range(call.sql(), "confidence", "(0.0, 1.0]", shown(confidence)))
        }
        _ => Ok(call.build_aggregate(call.name, Binary, false)),
    }
}

aggregate!("count_min_sketch", constants = 3 => |aggregate| storing(CountMin::new(aggregate)?));

struct CountMin {
    width: usize,
    /// One for each row of counters.
    multipliers: Vec<i64>,
}

impl CountMin {
    fn new(aggregate: &Aggregate) -> Result<Self> {
        let [epsilon, confidence] = [0, 1].map(|position| aggregate.constants[position].as_float().unwrap_or_default());
        let width = ((2.0 / epsilon).ceil() as usize).max(1);
        let depth = (-(-confidence).ln_1p() / std::f64::consts::LN_2).ceil() as usize;
        if width.saturating_mul(depth) > MAX_COUNTERS {
            return Err(limit_exceeded("number of counters in a count-min sketch", MAX_COUNTERS));
        }
        let mut random = Random::new((aggregate.integer(2) as i32).into());
        Ok(Self { width, multipliers: (0..depth).map(|_| random.next_below_max().into()).collect() })
    }

    /// Adds one to the total, and to the counter that `column` chooses in each row.
    fn count(&self, counters: &mut [i64], column: impl Fn(i32, i64) -> i32) {
        counters[0] += 1;
        for ((row, multiplier), number) in counters[1..].chunks_mut(self.width).zip(&self.multipliers).zip(0..) {
            row[(column(number, *multiplier) % self.width as i32).unsigned_abs() as usize] += 1;
        }
    }
}

impl Stored for CountMin {
    /// The total, and then the counters row by row.
    type Summary = Vec<i64>;

    fn start(&self) -> Result<Vec<i64>> {
        Ok(vec![0; 1 + self.width * self.multipliers.len()])
    }

    fn adder<'a>(&'a self, inputs: &'a [ArrayRef]) -> Result<Adder<'a, Vec<i64>>> {
        if inputs[0].data_type().is_integer() {
            let numbers = i64::read(&inputs[0]);
            return Ok(Box::new(move |counters, row| {
                self.count(counters, |_, multiplier| {
                    let product = multiplier.wrapping_mul(numbers[row]);
                    (product.wrapping_add(product >> 32) & PRIME) as i32
                });
                Ok(())
            }));
        }
        let texts = inputs[0].as_string_view_opt().map(favilla_common::raw_text::to_binary);
        let binaries = texts.unwrap_or_else(|| inputs[0].as_binary_view().clone());
        Ok(Box::new(move |counters, row| {
            let first = murmur3_bytes(binaries.value(row), 0);
            let second = murmur3_bytes(binaries.value(row), first);
            self.count(counters, |number, _| first.wrapping_add(number.wrapping_mul(second)));
            Ok(())
        }))
    }

    fn merge(&self, counters: &mut Vec<i64>, bytes: &[u8]) -> Result<()> {
        let others =
            [&bytes[4..12], &bytes[20 + 8 * self.multipliers.len()..]].into_iter().flat_map(|part| part.as_chunks().0);
        counters.iter_mut().zip(others).for_each(|(counter, other)| *counter += i64::from_be_bytes(*other));
        Ok(())
    }

    fn write(&self, counters: Vec<i64>) -> Result<Vec<u8>> {
        const VERSION: i32 = 1;
        let mut bytes = Vec::from(VERSION.to_be_bytes());
        bytes.extend(counters[0].to_be_bytes());
        bytes.extend([self.multipliers.len(), self.width].into_iter().flat_map(|size| (size as i32).to_be_bytes()));
        bytes.extend(self.multipliers.iter().chain(&counters[1..]).flat_map(|number| number.to_be_bytes()));
        Ok(bytes)
    }

    fn size(counters: &Vec<i64>) -> usize {
        size_of_val(&counters[..])
    }
}
