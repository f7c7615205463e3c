//! Encodes bytes and integers as runs.
//!
//! A run of integers is a progression, a sorted sequence stored as its steps, or else plain values. Their widths divide
//! a byte or are whole bytes, which leaves patterns that a codec can find.

use favilla_binary::{put_varint, zigzag};

use crate::orc::runs::{MAX_RUN, MIN_REPEAT, WIDTHS};

const MAX_BYTE_LITERALS: usize = 128;
const MAX_BYTE_REPEAT: usize = 127 + MIN_REPEAT;
const DIRECT: usize = 1;
const DELTA: usize = 3;

pub fn put_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let [first, ..] = bytes {
        let mut count = bytes.iter().take(MAX_BYTE_REPEAT).take_while(|byte| *byte == first).count();
        if count >= MIN_REPEAT {
            out.extend([(count - MIN_REPEAT) as u8, *first]);
        } else {
            let is_repeat = |next: &[u8]| next[0] == next[1] && next[1] == next[2];
            let repeat = bytes.windows(MIN_REPEAT).take(MAX_BYTE_LITERALS).position(is_repeat);
            count = repeat.unwrap_or(bytes.len().min(MAX_BYTE_LITERALS));
            out.push((count as u8).wrapping_neg());
            out.extend_from_slice(&bytes[..count]);
        }
        bytes = &bytes[count..];
    }
}

pub fn put_integers<const SIGNED: bool>(values: &[i64], out: &mut Vec<u8>) {
    values.chunks(MAX_RUN).for_each(|run| put_run::<SIGNED>(run, out));
}

#[inline]
fn stored<const SIGNED: bool>(value: i64) -> u64 {
    if SIGNED { zigzag(value) } else { value as u64 }
}

fn put_run<const SIGNED: bool>(values: &[i64], out: &mut Vec<u8>) {
    let used_bits = values.iter().fold(0, |bits, &value| bits | stored::<SIGNED>(value));
    // Steps between smaller numbers cannot overflow.
    if values.len() >= MIN_REPEAT && used_bits >> 62 == 0 {
        let steps = || values.iter().zip(&values[1..]).map(|(before, after)| after - before);
        let first_step = values[1] - values[0];
        let start = |width_code, out: &mut Vec<u8>| {
            put_header(DELTA, width_code, values.len(), out);
            put_varint(stored::<SIGNED>(values[0]), out);
            put_varint(zigzag(first_step), out);
        };
        if steps().all(|step| step == first_step) {
            return start(0, out);
        } else if steps().all(|step| step >= 0) || steps().all(|step| step <= 0) {
            // The first step gives the direction, and readers disagree on that of zero.
            if let Some(repeats @ 1..) = steps().position(|step| step != 0) {
                put_run::<SIGNED>(&values[..repeats], out);
                return put_run::<SIGNED>(&values[repeats..], out);
            }
            // The code of one bit means a progression here.
            let (code, width) = width_for(steps().skip(1).fold(2, |bits, step| bits | step.unsigned_abs()));
            start(code, out);
            return pack(steps().skip(1).map(i64::unsigned_abs), values.len() - 2, width, out);
        }
    }
    let (code, width) = width_for(used_bits);
    put_header(DIRECT, code, values.len(), out);
    pack(values.iter().map(|&value| stored::<SIGNED>(value)), values.len(), width, out);
}

fn put_header(encoding: usize, width_code: usize, count: usize, out: &mut Vec<u8>) {
    out.extend(((encoding << 14 | width_code << 9 | (count - 1)) as u16).to_be_bytes());
}

/// The code and the number of the bits to use.
fn width_for(used_bits: u64) -> (usize, usize) {
    let needed = u64::BITS - used_bits.leading_zeros();
    let width = if needed <= 8 { needed.next_power_of_two() } else { needed.next_multiple_of(8) };
    (WIDTHS.partition_point(|&other| other < width), width as usize)
}

#[inline]
fn pack(values: impl Iterator<Item = u64>, count: usize, width: usize, out: &mut Vec<u8>) {
    let (start, bytes) = (out.len(), (count * width).div_ceil(8));
    out.resize(start + bytes + 8, 0);
    let room = &mut out[start..];
    if width >= 8 {
        for (at, value) in values.enumerate() {
            room[at * (width / 8)..][..8].copy_from_slice(&(value << (64 - width)).to_be_bytes());
        }
    } else {
        for (at, value) in values.enumerate() {
            room[at * width / 8] |= (value as u8) << (8 - width - at * width % 8);
        }
    }
    out.truncate(start + bytes);
}
