//! The lines of one split of a bzip2 file.
//!
//! A block starts with a 48-bit mark at any bit, and belongs to the split that holds that bit. Each is decoded as a
//! stream of its own. A split drops its text up to the first line feed, and the split before it reads on to there.

use std::io::{self, Cursor, ErrorKind, Read};

const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: usize = 48;
/// Well above the size of any block.
const MAX_BYTES_BETWEEN_MARKS: usize = 8 << 20;
const CHUNK_BYTES: u64 = 256 << 10;

pub struct SplitReader<R> {
    input: R,
    compressed: Vec<u8>,
    /// The bit of `compressed` from which to look for the next block.
    from: usize,
    /// How many bytes from the start of `compressed` belong to the split.
    owned: u64,
    skips_line: bool,
    is_done: bool,
    text: Cursor<Vec<u8>>,
}

impl<R: Read> SplitReader<R> {
    /// `input` runs from `start` to the end of the file.
    pub fn new(input: R, start: u64, end: u64) -> Self {
        let (owned, skips_line) = (end - start, start > 0);
        Self { input, compressed: vec![], from: 0, owned, skips_line, is_done: false, text: Cursor::default() }
    }

    /// The first mark at or after the bit `from`, and its place.
    fn find_mark(&mut self, from: usize) -> io::Result<Option<(u64, usize)>> {
        let (mut window, mut at) = (0_u64, from / 8);
        while at < self.compressed.len() || self.input.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.compressed)? > 0
        {
            if at - from / 8 > MAX_BYTES_BETWEEN_MARKS {
                return Err(io::Error::other("it is not bzip2 data"));
            }
            window = window << 8 | u64::from(self.compressed[at]);
            at += 1;
            for shift in (0..8).rev() {
                let mark = (window >> shift) & ((1 << MARK_BITS) - 1);
                if (mark == BLOCK_MARK || mark == END_MARK) && at * 8 >= from + shift + MARK_BITS {
                    return Ok(Some((mark, at * 8 - shift - MARK_BITS)));
                }
            }
        }
        Ok(None)
    }

    fn byte_at(&self, bit: usize) -> u8 {
        let byte = |at: usize| self.compressed.get(at).copied().unwrap_or(0);
        (u16::from_be_bytes([byte(bit / 8), byte(bit / 8 + 1)]) >> (8 - bit % 8)) as u8
    }

    /// Decodes the block between two bits. The checksum of a stream of one block is that block's.
    fn decode(&self, start: usize, end: usize) -> io::Result<Vec<u8>> {
        let (bytes, spare_bits) = ((end - start) / 8, (end - start) % 8);
        let mut stream = b"BZh9".to_vec();
        stream.extend((0..bytes).map(|at| self.byte_at(start + 8 * at)));
        let checksum = u32::from_be_bytes([0, 8, 16, 24].map(|bit| self.byte_at(start + MARK_BITS + bit)));
        let spare = u128::from(self.byte_at(start + 8 * bytes)) >> (8 - spare_bits);
        let tail = (spare << 80 | u128::from(END_MARK) << 32 | u128::from(checksum)) << (48 - spare_bits);
        stream.extend(&tail.to_be_bytes()[..11]);
        let mut text = Vec::new();
        bzip2::bufread::BzDecoder::new(&stream[..]).read_to_end(&mut text).map(|_| text)
    }

    /// The part of the next block that this split reads.
    fn next_text(&mut self) -> io::Result<Vec<u8>> {
        let done = self.from / 8;
        self.compressed.drain(..done);
        (self.from, self.owned) = (self.from % 8, self.owned.saturating_sub(done as u64));
        let found = self.find_mark(self.from)?;
        let is_owned = found.is_some_and(|(_, start)| (start as u64 / 8) < self.owned);
        let Some((mark, start)) = found.filter(|_| is_owned || !self.skips_line) else {
            self.is_done = true;
            return Ok(vec![]);
        };
        self.from = start + MARK_BITS;
        if mark == END_MARK {
            return Ok(vec![]);
        }
        (_, self.from) = self.find_mark(self.from)?.ok_or(ErrorKind::UnexpectedEof)?;
        let mut text = self.decode(start, self.from)?;
        match memchr::memchr(b'\n', &text) {
            Some(at) if self.skips_line => {
                text.drain(..=at);
                self.skips_line = false;
            }
            None if self.skips_line => text.clear(),
            Some(at) if !is_owned => {
                text.truncate(at + 1);
                self.is_done = true;
            }
            _ => {}
        }
        Ok(text)
    }
}

impl<R: Read> Read for SplitReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 && !self.is_done {
            self.text = Cursor::new(self.next_text()?);
        }
        self.text.read(buffer)
    }
}
