//! Parquet's hybrid of run-length and bit-packed encoding, which holds dictionary keys and the marks of NULLs.

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use favilla_common::Result;

use crate::errors::damaged;

/// What to do with the next `count` values of a page: take all of them, or take some and skip the rest.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub count: usize,
    /// Ascending, where the first of the values is number `first`.
    pub picks: Option<&'a [u32]>,
    pub first: usize,
}

impl<'a> Wanted<'a> {
    pub fn all(count: usize) -> Self {
        Self { count, picks: None, first: 0 }
    }

    pub fn some(count: usize, picks: &'a [u32]) -> Self {
        Self { count, picks: Some(picks), first: 0 }
    }

    pub fn taken(&self) -> usize {
        self.picks.map_or(self.count, <[u32]>::len)
    }

    /// The picks, counted from zero.
    pub fn positions(&self) -> Option<impl ExactSizeIterator<Item = usize> + use<'a>> {
        let first = self.first;
        self.picks.map(|picks| picks.iter().map(move |&pick| pick as usize - first))
    }

    /// Removes the first `count` values, and says what is wanted of those.
    pub fn split_off(&mut self, count: usize) -> Self {
        let end = self.first + count;
        // Picks are distinct, so no more than `count` can lie before `end`.
        let before_end = |picks: &[u32]| picks[..count.min(picks.len())].partition_point(|&pick| (pick as usize) < end);
        let (front, back) = self.picks.map(|picks| picks.split_at(before_end(picks))).unzip();
        let front = Self { count, picks: front, first: self.first };
        *self = Self { count: self.count - count, picks: back, first: end };
        front
    }
}

pub struct Hybrid {
    data: Bytes,
    /// The bits in each value, at most 32.
    width: usize,
    next_header: usize,
    run: Run,
    left_in_run: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// The position of the next value, in bits.
    Packed(usize),
}

impl Hybrid {
    pub fn new(data: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(damaged("a dictionary key is wider than 32 bits"));
        }
        Ok(Self { data, width: width.into(), next_header: 0, run: Run::Repeated(0), left_in_run: 0 })
    }

    pub fn read(&mut self, mut wanted: Wanted, out: &mut Vec<u32>) -> Result<()> {
        while wanted.count > 0 {
            let (run, count) = self.advance(wanted.count)?;
            let (part, data, width) = (wanted.split_off(count), &self.data[..], self.width);
            match (run, part.positions()) {
                (Run::Repeated(value), _) => out.resize(out.len() + part.taken(), value),
                (Run::Packed(bit), Some(picks)) => out.extend(picks.map(|i| value_at(data, bit + i * width, width))),
                (Run::Packed(bit), None) => UNPACK[width - 1](data, bit, count, out),
            }
        }
        Ok(())
    }

    /// Which of the next values equal `mark`, the greatest. `None` if one run says that all do.
    pub fn read_marks(&mut self, count: usize, mark: u32) -> Result<Option<BooleanBuffer>> {
        if self.width == 1 {
            return self.read_bits(count);
        }
        let mut levels = Vec::new();
        self.read(Wanted::all(count), &mut levels)?;
        let marks = BooleanBuffer::collect_bool(count, |row| levels[row] == mark);
        Ok(Some(marks).filter(|marks| marks.count_set_bits() < count))
    }

    fn read_bits(&mut self, count: usize) -> Result<Option<BooleanBuffer>> {
        let (mut words, mut done) = (Vec::<u64>::new(), 0);
        while done < count {
            let (run, length) = self.advance(count - done)?;
            if length == count && matches!(run, Run::Repeated(1)) {
                return Ok(None);
            }
            words.resize(count / 64 + 2, 0);
            for start in (0..length).step_by(32) {
                let width = (length - start).min(32);
                let bits = match run {
                    Run::Repeated(value) => value * (u32::MAX >> (32 - width)),
                    Run::Packed(bit) => value_at(&self.data, bit + start, width),
                };
                let (word, bits) = ((done + start) / 64, u128::from(bits) << ((done + start) % 64));
                words[word] |= (bits as u64).to_le();
                words[word + 1] |= ((bits >> 64) as u64).to_le();
            }
            done += length;
        }
        Ok(Some(BooleanBuffer::new(words.into(), 0, count)))
    }

    /// Consumes up to `most` values that lie in one run.
    #[inline(always)]
    fn advance(&mut self, most: usize) -> Result<(Run, usize)> {
        while self.left_in_run == 0 {
            self.start_run().ok_or_else(|| damaged("a page has fewer values than it claims"))?;
        }
        let (run, count) = (self.run, most.min(self.left_in_run));
        self.left_in_run -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Ok((run, count))
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let rest = self.data.get(self.next_header..)?;
        let (header, header_length) = varint(rest)?;
        let (start, length, body) = (self.next_header + header_length, header >> 1, &rest[header_length..]);
        (self.run, self.left_in_run, self.next_header) = match (header & 1, self.width) {
            (1, 0) => (Run::Repeated(0), length * 8, start),
            // Some writers leave out the padding of the last group.
            (1, width) if length * width > body.len() => (Run::Packed(start * 8), body.len() * 8 / width, usize::MAX),
            (1, width) => (Run::Packed(start * 8), length * 8, start + length * width),
            (_, width) if width.div_ceil(8) > body.len() => return None,
            (_, width) => (Run::Repeated(value_at(body, 0, width)), length, start + width.div_ceil(8)),
        };
        Some(())
    }
}

/// A number in groups of seven bits, and the bytes that it takes.
#[inline]
pub fn varint(data: &[u8]) -> Option<(usize, usize)> {
    if let [byte @ ..0x80, ..] = data {
        return Some((usize::from(*byte), 1));
    }
    let length = data.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    Some((data[..length].iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f)), length))
}

#[inline(always)]
fn value_at(data: &[u8], bit: usize, width: usize) -> u32 {
    let rest = &data[bit / 8..];
    let word = match rest.first_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => rest.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
    };
    ((word >> (bit % 8)) & ((1 << width) - 1)) as u32
}

/// Eight values fill a whole number of bytes, so within such a group every shift is a constant.
fn unpack<const WIDTH: usize>(data: &[u8], mut bit: usize, count: usize, out: &mut Vec<u32>) {
    let end = bit + count * WIDTH;
    out.reserve(count);
    while bit < end {
        let groups = ((end - bit) / 8).min(data.len().saturating_sub(bit / 8 + 8)) / WIDTH;
        if !bit.is_multiple_of(8) || groups == 0 {
            out.push(value_at(data, bit, WIDTH));
            bit += WIDTH;
            continue;
        }
        let start = out.len();
        out.resize(start + groups * 8, 0);
        for (values, bytes) in
            out[start..].as_chunks_mut::<8>().0.iter_mut().zip(data[bit / 8..].windows(WIDTH + 8).step_by(WIDTH))
        {
            *values = std::array::from_fn(|i| value_at(bytes, i * WIDTH, WIDTH));
        }
        bit += groups * 8 * WIDTH;
    }
}

macro_rules! for_each_width {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}

type Unpack = fn(&[u8], usize, usize, &mut Vec<u32>);

const UNPACK: [Unpack; 32] =
    for_each_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
