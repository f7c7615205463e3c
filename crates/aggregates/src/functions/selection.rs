//! Finds the numbers at some ranks among more numbers than fit in memory, one digit of their bits in each pass.

use favilla_common::Result;
use itertools::Itertools;

/// Each rank needs a count for each digit, so more ranks than this get shorter digits and more passes.
const MAX_RANKS_FOR_LONG_DIGITS: usize = 16;

const SIGN: u64 = 1 << 63;

/// Takes some numbers and how many times each one counts.
pub type Visitor<'a> = dyn FnMut(&[f64], &[i64]) + 'a;

/// The number at each of the ascending, zero-based `ranks`. `pass` visits all numbers.
pub fn select(ranks: &[i64], descending: bool, pass: impl Fn(&mut Visitor) -> Result<()>) -> Result<Vec<f64>> {
    let bits = if ranks.len() <= MAX_RANKS_FOR_LONG_DIGITS { 16 } else { 8 };
    let flip = if descending { u64::MAX } else { 0 };
    // The leading digits of each wanted number, and its rank among the numbers that start with them.
    let mut wanted = ranks.iter().map(|&rank| (0_u64, rank)).collect_vec();
    for shift in (0..64_usize).step_by(bits).rev() {
        let prefixes = wanted.iter().map(|(prefix, _)| *prefix).dedup().collect_vec();
        let mut counts = vec![0; prefixes.len() << bits];
        pass(&mut |numbers, weights| {
            for (number, weight) in numbers.iter().zip(weights) {
                let head = (encode(*number) ^ flip) >> shift;
                if let Ok(slot) = prefixes.binary_search(&(head >> bits)) {
                    counts[slot << bits | (head % (1 << bits)) as usize] += weight;
                }
            }
        })?;
        for (prefix, rank) in &mut wanted {
            let (own, mut digit) = (&counts[prefixes.partition_point(|other| other < prefix) << bits..], 0);
            while own[digit] <= *rank {
                *rank -= own[digit];
                digit += 1;
            }
            *prefix = *prefix << bits | digit as u64;
        }
    }
    Ok(wanted.into_iter().map(|(code, _)| decode(code ^ flip)).collect())
}

/// An integer that orders as the number does, with NaN last.
fn encode(number: f64) -> u64 {
    let bits = if number.is_nan() { f64::NAN.to_bits() & !SIGN } else { number.to_bits() };
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn decode(code: u64) -> f64 {
    f64::from_bits(if code & SIGN == 0 { !code } else { code & !SIGN })
}
