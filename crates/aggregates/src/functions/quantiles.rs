//! Approximate percentiles, by the summary of Greenwald and Khanna (2001).
//!
//! The buffer sizes and the moments of compression are Spark's, so one partition of input gives Spark's answer.

use favilla_functions::prelude::*;
use itertools::Itertools;

use super::percentile::Fractions;
use super::{measurement, positive_constant};
use crate::accumulator::numbers::Number;
use crate::accumulator::{Sketch, sketching};
use crate::registry::aggregate;

const DEFAULT_ACCURACY: i64 = 10_000;

/// How many values are buffered before they become samples.
const BUFFER_VALUES: usize = 50_000;

/// Returns one of the values, whose rank is within `1 / accuracy` of the given fraction. An array of fractions gives
/// an array. The accuracy is 10000 unless a third argument gives it.
///
/// ```sql
/// SELECT approx_percentile(x, 0.5) FROM VALUES (1), (4), (50) t(x); -- 4
/// ```
#[resolver("percentile_approx", "approx_percentile", aggregate)]
fn approx_percentile(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    call.default(2, DEFAULT_ACCURACY, DataType::Int);
    let element = measurement(call)?;
    let result = Fractions::resolve(call, element)?;
    positive_constant(call, 2, "accuracy", i32::MAX.into(), &DataType::Long)?;
    Ok(call.build_aggregate("percentile_approx", result, true))
}

aggregate!("percentile_approx", constants = 2 => |aggregate| {
    let accuracy = aggregate.constants[1].as_int().unwrap_or(DEFAULT_ACCURACY);
    Ok(sketching(Quantiles { fractions: Fractions::of(aggregate), error: 1.0 / accuracy as f64 }))
});

/// `approxQuantile`, whose relative error Spark turns into a whole accuracy.
#[resolver("approx_quantiles", aggregate, internal)]
fn approx_quantiles(call: &mut Invocation) -> Result<Expr> {
    call.arity(3..=3)?;
    let error = call.constant(2, "relativeError")?.as_float().unwrap_or_default();
    let accuracy = (1.0 / error).ceil().clamp(1.0, i32::MAX.into()) as i64;
    call.rewrite("percentile_approx", [call.expr(0), call.expr(1), Expr::literal(accuracy, DataType::Int)])
}

struct Quantiles {
    fractions: Fractions,
    /// The error allowed in a rank, as a fraction of the count.
    error: f64,
}

#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    /// How far its least possible rank is above that of the sample before it.
    gap: i64,
    /// How far its greatest possible rank is above its least.
    doubt: i64,
}

#[derive(Clone, Default)]
struct Summary {
    buffer: Vec<f64>,
    samples: Vec<Sample>,
    /// How many values the samples stand for.
    count: i64,
}

impl Quantiles {
    fn tolerance(&self, count: i64) -> f64 {
        2.0 * self.error * count as f64
    }

    /// Turns the buffer into samples.
    fn flush(&self, summary: &mut Summary) {
        if summary.buffer.is_empty() {
            return;
        }
        summary.buffer.sort_unstable_by(f64::total_cmp);
        let last_count = summary.count + summary.buffer.len() as i64;
        let mut samples = Vec::with_capacity(summary.samples.len() + summary.buffer.len());
        let mut old = std::mem::take(&mut summary.samples).into_iter().peekable();
        for value in summary.buffer.drain(..) {
            samples.extend(old.peeking_take_while(|sample| sample.value <= value));
            summary.count += 1;
            let extreme = samples.is_empty() || (summary.count == last_count && old.peek().is_none());
            samples.push(Sample {
                value,
                gap: 1,
                doubt: if extreme { 0 } else { self.tolerance(summary.count) as i64 },
            });
        }
        samples.extend(old);
        summary.samples = self.compress(&samples, summary.count);
    }

    /// Folds samples into their successors while the error allows. The least and the greatest stay.
    fn compress(&self, samples: &[Sample], count: i64) -> Vec<Sample> {
        let [least, inner @ .., greatest] = samples else { return samples.to_vec() };
        let (mut kept, mut current) = (Vec::new(), *greatest);
        for sample in inner.iter().rev() {
            if ((sample.gap + current.gap + current.doubt) as f64) < self.tolerance(count) {
                current.gap += sample.gap;
            } else {
                kept.push(std::mem::replace(&mut current, *sample));
            }
        }
        kept.extend([current, *least]);
        kept.reverse();
        kept
    }

    fn query(&self, Summary { samples, count, .. }: &Summary, fraction: f64) -> f64 {
        let greatest = samples[samples.len() - 1].value;
        if fraction <= self.error {
            return samples[0].value;
        } else if fraction >= 1.0 - self.error {
            return greatest;
        }
        let slack = samples.iter().map(|sample| sample.gap + sample.doubt).max().unwrap_or_default() / 2;
        let (rank, mut least_rank) = ((fraction * *count as f64).ceil() as i64, 0);
        let close = samples.iter().find(|sample| {
            least_rank += sample.gap;
            (least_rank + sample.doubt - slack..=least_rank + slack).contains(&rank)
        });
        close.map_or(greatest, |sample| sample.value)
    }
}

impl Sketch for Quantiles {
    type Summary = Summary;

    fn adder(&self, input: &ArrayRef) -> Result<impl Fn(&mut Summary, usize)> {
        let values = f64::read(input);
        Ok(move |summary: &mut Summary, row: usize| {
            // A NaN with its sign bit set would sort first.
            summary.buffer.push(if values[row].is_nan() { f64::NAN } else { values[row] });
            if summary.buffer.len() >= BUFFER_VALUES {
                self.flush(summary);
            }
        })
    }

    fn write(&self, mut summary: Summary, words: &mut Vec<i64>) {
        self.flush(&mut summary);
        words.extend(summary.samples.iter().flat_map(|s| [s.value.to_bits() as i64, s.gap, s.doubt]));
    }

    fn merge(&self, summary: &mut Summary, words: &[i64]) {
        self.flush(summary);
        let sample = |&[bits, gap, doubt]: &[i64; 3]| Sample { value: f64::from_bits(bits as u64), gap, doubt };
        let other: Vec<_> = words.as_chunks().0.iter().map(sample).collect();
        let (own, own_count, other_count) = (&summary.samples, summary.count, other.iter().map(|s| s.gap).sum());
        summary.count += other_count;
        if own.is_empty() {
            summary.samples = other;
        } else if !other.is_empty() {
            // A sample that falls among the other summary's takes on that summary's error.
            let (mut merged, mut i, mut j) = (Vec::with_capacity(own.len() + other.len()), 0, 0);
            while i < own.len() && j < other.len() {
                let from_own = own[i].value < other[j].value;
                let (sample, passed, count) =
                    if from_own { (own[i], j, other_count) } else { (other[j], i, own_count) };
                let extra = if passed > 0 { self.tolerance(count) as i64 } else { 0 };
                merged.push(Sample { doubt: sample.doubt + extra, ..sample });
                (i, j) = if from_own { (i + 1, j) } else { (i, j + 1) };
            }
            merged.extend(own[i..].iter().chain(&other[j..]));
            summary.samples = self.compress(&merged, summary.count);
        }
    }

    fn finish(&self, summaries: Vec<Summary>) -> Result<ArrayRef> {
        let (mut results, mut filled) = (Vec::new(), Vec::new());
        for mut summary in summaries {
            self.flush(&mut summary);
            filled.push(summary.count > 0);
            if summary.count > 0 {
                results.extend(self.fractions.values.iter().map(|fraction| self.query(&summary, *fraction)));
            }
        }
        self.fractions.column(results, &filled)
    }

    fn size(summary: &Summary) -> usize {
        summary.buffer.capacity() * size_of::<f64>() + summary.samples.capacity() * size_of::<Sample>()
    }
}
