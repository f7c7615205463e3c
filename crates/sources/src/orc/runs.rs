//! Decodes ORC's run-length encodings of bytes, booleans and integers.

use arrow::buffer::BooleanBuffer;
use favilla_binary::unzigzag;
use favilla_common::Result;

use super::stream::{Positions, Stream};
use crate::errors::damaged;

pub const MAX_RUN: usize = 512;
pub const MIN_REPEAT: usize = 3;
/// The numbers of bits that a packed value may have, in the order of their codes.
pub const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];
/// More room than this is made only for values that have been decoded.
const MAX_RESERVED: usize = 1 << 16;

/// A stream of runs, and the rest of the one that was read last.
pub struct Runs<T> {
    stream: Stream,
    decode: fn(&mut Stream, &mut Vec<T>) -> Result<()>,
    left_over: Vec<T>,
}

impl<T: Copy> Runs<T> {
    pub fn read(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(count.min(MAX_RESERVED) + MAX_RUN);
        values.append(&mut self.left_over);
        while values.len() < count {
            (self.decode)(&mut self.stream, &mut values)?;
        }
        self.left_over.extend(values.drain(count..));
        Ok(values)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        self.stream.seek(positions)?;
        self.left_over.clear();
        self.read(positions.next()?.min(MAX_RESERVED)).map(drop)
    }
}

impl Runs<u8> {
    pub fn of_bytes(stream: Stream) -> Self {
        Self { stream, decode: byte_run, left_over: Vec::new() }
    }
}

impl Runs<i64> {
    pub fn of_integers(stream: Stream, signed: bool, second_version: bool) -> Self {
        let decode = match (second_version, signed) {
            (true, true) => run::<true>,
            (true, false) => run::<false>,
            (false, true) => old_run::<true>,
            (false, false) => old_run::<false>,
        };
        Self { stream, decode, left_over: Vec::new() }
    }
}

pub struct Bits {
    bytes: Runs<u8>,
    /// The byte that was read last, and how many of its bits have been used unless all have.
    last: u8,
    used: usize,
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: Runs::of_bytes(stream), last: 0, used: 0 }
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let (offset, begun) = (self.used, (self.used > 0).then_some(self.last));
        let fresh = self.bytes.read((offset + count).div_ceil(8) - usize::from(begun.is_some()))?;
        (self.last, self.used) = (fresh.last().copied().unwrap_or(self.last), (offset + count) % 8);
        let bytes: Vec<_> = begun.into_iter().chain(fresh).map(u8::reverse_bits).collect();
        Ok(BooleanBuffer::new(bytes.into(), offset, count))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        self.bytes.seek(positions)?;
        self.used = 0;
        self.read(positions.next()?.min(8)).map(drop)
    }
}

fn byte_run(stream: &mut Stream, out: &mut Vec<u8>) -> Result<()> {
    match stream.byte()? as i8 {
        literals @ ..0 => stream.copy(literals.unsigned_abs().into(), out)?,
        repeats => out.resize(out.len() + repeats as usize + MIN_REPEAT, stream.byte()?),
    }
    Ok(())
}

#[inline]
fn integer<const SIGNED: bool>(stored: u64) -> i64 {
    if SIGNED { unzigzag(stored) } else { stored as i64 }
}

fn progression(first: i64, step: i64, count: usize, out: &mut Vec<i64>) {
    out.extend((0..count as i64).map(|at| first.wrapping_add(step.wrapping_mul(at))));
}

/// The encoding of Hive 0.11.
fn old_run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    match stream.byte()? as i8 {
        literals @ ..0 => {
            for _ in literals..0 {
                out.push(integer::<SIGNED>(stream.varint()?));
            }
        }
        repeats => {
            let step = stream.byte()? as i8;
            progression(integer::<SIGNED>(stream.varint()?), step.into(), repeats as usize + MIN_REPEAT, out);
        }
    }
    Ok(())
}

fn run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    let header = usize::from(stream.byte()?);
    if header >> 6 == 0 {
        let value = integer::<SIGNED>(big_endian(stream, (header >> 3) + 1)?);
        out.resize(out.len() + (header & 7) + MIN_REPEAT, value);
        return Ok(());
    }
    let (width_code, count) = (header >> 1 & 31, ((header & 1) << 8 | usize::from(stream.byte()?)) + 1);
    match header >> 6 {
        1 => unpack(stream, count, WIDTHS[width_code], out, integer::<SIGNED>),
        2 => patched_run(stream, count, WIDTHS[width_code], out),
        _ => {
            let (first, step) = (integer::<SIGNED>(stream.varint()?), unzigzag(stream.varint()?));
            if width_code == 0 || count < 2 {
                progression(first, step, count, out);
                return Ok(());
            }
            let (mut value, direction) = (first.wrapping_add(step), if step < 0 { -1 } else { 1 });
            out.extend([first, value]);
            unpack(stream, count - 2, WIDTHS[width_code], out, |delta| {
                value = value.wrapping_add((delta as i64).wrapping_mul(direction));
                value
            })
        }
    }
}

/// Small distances from a base, and then the high bits of the few that are large.
fn patched_run(stream: &mut Stream, count: usize, width: u32, out: &mut Vec<i64>) -> Result<()> {
    let (third, fourth) = (usize::from(stream.byte()?), usize::from(stream.byte()?));
    let (base_bytes, patch_width, gap_width) = ((third >> 5) + 1, WIDTHS[third & 31], (fourth as u32 >> 5) + 1);
    let (base, sign) = (big_endian(stream, base_bytes)?, 1 << (8 * base_bytes - 1));
    let base = if base & sign == 0 { base as i64 } else { -((base ^ sign) as i64) };
    let malformed = || damaged("a run of integers is malformed");
    let entry_width = WIDTHS.into_iter().find(|&width| width >= patch_width + gap_width).ok_or_else(malformed)?;

    let (start, mut at) = (out.len(), 0);
    unpack(stream, count, width, out, |distance| base.wrapping_add(distance as i64))?;
    unpack(stream, fourth & 31, entry_width, out, |entry| entry as i64)?;
    let (values, patches) = out[start..].split_at_mut(count);
    for &mut entry in patches {
        at += (entry as u64 >> patch_width) as usize;
        let value = values.get_mut(at).ok_or_else(malformed)?;
        *value = value.wrapping_add((entry & ((1 << patch_width) - 1)).unbounded_shl(width));
    }
    out.truncate(start + count);
    Ok(())
}

/// The 64 bits from this byte on.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_be_bytes(*bytes[at..].first_chunk().expect("the bytes are padded"))
}

#[inline]
fn big_endian(stream: &mut Stream, bytes: usize) -> Result<u64> {
    Ok(word_at(stream.take_padded(bytes)?, 0) >> (64 - 8 * bytes))
}

#[inline]
fn unpack(
    stream: &mut Stream,
    count: usize,
    width: u32,
    out: &mut Vec<i64>,
    mut map: impl FnMut(u64) -> i64,
) -> Result<()> {
    let bytes = stream.take_padded((count * width as usize).div_ceil(8))?;
    let starts = (0..count).map(|at| at * width as usize);
    out.extend(starts.map(|bit| map(word_at(bytes, bit / 8) << (bit % 8) >> (64 - width))));
    Ok(())
}
