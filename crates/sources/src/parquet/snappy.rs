//! Decompresses Snappy, which takes more of a typical scan's time than anything else.
//!
//! Numbers compress into very short elements, so a general decoder spends its time on finding where the next one
//! starts. This one takes each 8-byte number in a single step, and writes to memory that it has not had to clear.

use std::hint::select_unpredictable;
use std::ptr;

use super::hybrid::varint;

/// The fast loops read and write less than this far past their position.
const MARGIN: usize = 80;
/// A copy of 64 bytes takes three.
const MAX_RATIO: usize = 22;

/// `None` if the input is malformed. `holds_words` says that it may well hold 8-byte numbers, and affects only speed.
pub fn decompress(input: &[u8], holds_words: bool) -> Option<Vec<u8>> {
    let (length, mut read) = varint(input)?;
    if length > input.len() * MAX_RATIO {
        return None;
    }
    let mut out = Vec::with_capacity(length + MARGIN);
    while read < input.len() {
        let mut fast = Fast { input, read, target: out.as_mut_ptr(), written: out.len(), length };
        // SAFETY: `out` has the capacity that `Fast` needs, and `Fast` initializes all bytes before `written`.
        unsafe {
            while fast.has_room() && ((holds_words && fast.words()) || fast.short_element()) {}
            out.set_len(fast.written);
        }
        read = element(input, fast.read, &mut out, length)?;
    }
    (out.len() == length).then_some(out)
}

/// Decodes the common elements, away from the ends. Each method returns whether it decoded anything.
///
/// Its methods need `has_room`, and `target` to have space for `length + MARGIN` bytes.
struct Fast<'a> {
    input: &'a [u8],
    read: usize,
    target: *mut u8,
    written: usize,
    length: usize,
}

impl Fast<'_> {
    fn has_room(&self) -> bool {
        self.read + MARGIN < self.input.len() && self.written < self.length
    }

    /// Takes a run of numbers, each a literal of up to four low bytes and a copy of an earlier number's high bytes.
    #[inline(always)]
    unsafe fn words(&mut self) -> bool {
        let start = self.read;
        while self.has_room() {
            // SAFETY: there is room.
            let word = unsafe { load(self.input.as_ptr().add(self.read)) };
            // The tag of a literal of `n` bytes is `4 * (n - 1)`, so this shifts out the tag and the literal.
            let copy = word.wrapping_shr((word as u32).wrapping_mul(2).wrapping_add(16)) as usize;
            let (literal, (count, offset)) = ((word as usize >> 2 & 3) + 1, short_copy(copy));
            let is_word = (word & 0xf3 == 0) & is_short_copy(copy) & (literal + count == 8);
            if !is_word || offset < 8 || offset > self.written {
                break;
            }
            let high = u64::MAX << (8 * literal);
            // SAFETY: there is room, and the earlier number lies wholly in the part that has been written.
            unsafe {
                let number = (load(self.target.add(self.written - offset)) & high) | (word >> 8 & !high);
                self.target.add(self.written).cast::<u64>().write_unaligned(number.to_le());
            }
            self.read += literal + 2 + (copy & 3);
            self.written += 8;
        }
        self.read > start
    }

    /// Takes a short literal, or a copy that does not overlap itself. What it moves past their end is overwritten later.
    #[inline(always)]
    unsafe fn short_element(&mut self) -> bool {
        // SAFETY: there is room, and a copy starts in the part that has been written.
        unsafe {
            let (source, target) = (self.input.as_ptr().add(self.read), self.target.add(self.written));
            let element = load(source) as usize;
            if element & 0xc3 == 0 {
                let count = (element >> 2 & 15) + 1;
                ptr::copy_nonoverlapping(source.add(1), target, 16);
                (self.read, self.written) = (self.read + count + 1, self.written + count);
                return true;
            }
            let (count, offset) = short_copy(element);
            if !is_short_copy(element) || offset < count || offset > self.written {
                return false;
            }
            ptr::copy(target.sub(offset), target, 16);
            if count > 16 {
                ptr::copy(target.sub(offset).add(16), target.add(16), 48);
            }
            (self.read, self.written) = (self.read + (element & 3) + 1, self.written + count);
            true
        }
    }
}

/// Needs eight readable bytes.
unsafe fn load(bytes: *const u8) -> u64 {
    // SAFETY: the caller's promise.
    u64::from_le(unsafe { bytes.cast::<u64>().read_unaligned() })
}

/// Whether the element in these bytes is a copy with an offset of one or two bytes.
fn is_short_copy(element: usize) -> bool {
    matches!(element & 3, 1 | 2)
}

/// The length and the offset of such a copy.
fn short_copy(element: usize) -> (usize, usize) {
    let one_byte = ((element >> 2 & 7) + 4, (element & 0xe0) << 3 | (element >> 8 & 0xff));
    select_unpredictable(element & 1 == 1, one_byte, ((element >> 2 & 63) + 1, element >> 8 & 0xffff))
}

/// Decodes any one element, and returns the position of the next.
fn element(input: &[u8], read: usize, out: &mut Vec<u8>, length: usize) -> Option<usize> {
    let tag = usize::from(*input.get(read)?);
    let extra = match tag & 3 {
        0 => (tag >> 2).saturating_sub(59),
        kind => 1 << (kind - 1),
    };
    let next = read + 1 + extra;
    let number = input.get(read + 1..next)?.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
    let (mut count, offset) = match tag & 3 {
        0 => (if extra == 0 { tag >> 2 } else { number } + 1, 0),
        1 => ((tag >> 2 & 7) + 4, (tag & 0xe0) << 3 | number),
        _ => ((tag >> 2) + 1, number),
    };
    if out.len() + count > length {
        return None;
    }
    if tag & 3 == 0 {
        out.extend_from_slice(input.get(next..next + count)?);
        return Some(next + count);
    }
    // A copy that overlaps itself repeats a pattern, and each round doubles what there is of it.
    let start = out.len().checked_sub(offset).filter(|_| offset > 0)?;
    while count > 0 {
        let part = count.min(out.len() - start);
        out.extend_from_within(start..start + part);
        count -= part;
    }
    Some(next)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Random elements of every kind, and what they spell.
    fn random_stream(random: &mut StdRng) -> (Vec<u8>, Vec<u8>) {
        let (mut elements, mut plain) = (Vec::new(), Vec::new());
        while plain.len() < 3000 {
            let literal = if random.random_bool(0.8) { random.random_range(1..=4) } else { random.random_range(1..70) };
            let bytes: Vec<u8> = (0..literal).map(|_| random.random()).collect();
            elements.extend(if literal > 60 { vec![60 << 2, literal - 1] } else { vec![(literal - 1) << 2] });
            elements.extend(&bytes);
            plain.extend(bytes);

            let count = if literal <= 4 && random.random_bool(0.8) { 8 - literal } else { random.random_range(1..=64) };
            let reach = [12, 3000][random.random_range(0..2)].min(plain.len());
            let offset = random.random_range(1..=reach);
            let [low, high] = (offset as u16).to_le_bytes();
            elements.extend(match random.random_range(0..8) {
                0 => vec![(count - 1) << 2 | 3, low, high, 0, 0],
                1..4 if (4..12).contains(&count) && high < 8 => vec![high << 5 | (count - 4) << 2 | 1, low],
                _ => vec![(count - 1) << 2 | 2, low, high],
            });
            (0..count).for_each(|_| plain.push(plain[plain.len() - offset]));
        }
        ([vec![plain.len() as u8 | 0x80, (plain.len() >> 7) as u8], elements].concat(), plain)
    }

    fn decompress_slowly(input: &[u8]) -> Option<Vec<u8>> {
        let ((length, mut read), mut out) = (varint(input)?, Vec::new());
        while read < input.len() {
            read = element(input, read, &mut out, length)?;
        }
        (out.len() == length).then_some(out)
    }

    #[test]
    fn the_fast_loops_agree_with_the_checked_one_even_on_damaged_input() {
        for seed in 0..300 {
            let random = &mut StdRng::seed_from_u64(seed);
            let (mut input, plain) = random_stream(random);
            assert_eq!(decompress(&input, seed % 4 > 0), Some(plain), "seed {seed}");
            let position = random.random_range(0..input.len());
            input[position] = random.random();
            assert_eq!(decompress(&input, true), decompress_slowly(&input), "seed {seed}");
        }
    }
}
