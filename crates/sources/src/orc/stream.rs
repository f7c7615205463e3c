//! Reads one of a file's streams, decompressing a chunk at a time.

use bytes::Bytes;
use favilla_binary::take_varint;
use favilla_common::{Error, Result};

use crate::blocks::Codec;
use crate::errors::damaged;

/// In the order of their numbers.
pub const CODECS: [(&str, Codec); 7] = [
    ("none", Codec::None),
    ("zlib", Codec::Deflate),
    ("snappy", Codec::Snappy),
    ("lzo", Codec::Lzo),
    ("lz4", Codec::Lz4),
    ("zstd", Codec::Zstd),
    ("brotli", Codec::Brotli),
];
/// A chunk's header has 23 bits for its length.
pub const MAX_CHUNK_BYTES: usize = (1 << 23) - 1;
/// How far a decoder may look beyond the bytes that it has taken.
pub const PADDING: usize = 8;
const MAX_METADATA_BYTES: usize = 16 << 20;
const UNCOMPRESSED_STEP: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Codec,
    pub chunk_bytes: usize,
}

/// Where a row group starts in a column's streams. Each reader takes the numbers that are its own.
pub struct Positions<'a>(pub &'a [u64]);

impl Positions<'_> {
    pub fn next(&mut self) -> Result<usize> {
        self.0.split_off_first().map(|&number| number as usize).ok_or_else(|| damaged("a row index is incomplete"))
    }
}

pub struct Stream {
    stored: Bytes,
    compression: Compression,
    next_chunk: usize,
    /// The unread bytes are `buffer[at..end]`, and [`PADDING`] follows them.
    buffer: Vec<u8>,
    at: usize,
    end: usize,
}

#[cold]
fn ended() -> Error {
    damaged("a column has fewer values than its stripe needs")
}

impl Stream {
    pub fn new(stored: Bytes, compression: Compression) -> Self {
        Self { stored, compression, next_chunk: 0, buffer: vec![0; PADDING], at: 0, end: 0 }
    }

    /// Appends a chunk to the unread bytes. False if there is none.
    fn load(&mut self) -> Result<bool> {
        let Some(rest) = self.stored.get(self.next_chunk..).filter(|rest| !rest.is_empty()) else { return Ok(false) };
        self.buffer.truncate(self.end);
        self.buffer.drain(..std::mem::take(&mut self.at));
        if self.compression.codec == Codec::None {
            let step = rest.len().min(UNCOMPRESSED_STEP);
            self.buffer.extend_from_slice(&rest[..step]);
            self.next_chunk += step;
        } else {
            let (&[low, middle, high], rest) = rest.split_first_chunk().ok_or_else(ended)?;
            let chunk = rest.get(..u32::from_le_bytes([low, middle, high, 0]) as usize >> 1).ok_or_else(ended)?;
            let codec = if low & 1 == 1 { Codec::None } else { self.compression.codec };
            codec.decompress(chunk, self.compression.chunk_bytes, &mut self.buffer)?;
            self.next_chunk += 3 + chunk.len();
        }
        self.end = self.buffer.len();
        self.buffer.extend([0; PADDING]);
        Ok(true)
    }

    /// The unread bytes, of which there are at least `wanted` unless the stream ends sooner.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        while self.end - self.at < wanted && self.load()? {}
        Ok(&self.buffer[self.at..self.end])
    }

    /// Passes over bytes that [`Self::peek`] has shown.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    /// The next `count` bytes, and then [`PADDING`] more that are not consumed.
    #[inline]
    pub fn take_padded(&mut self, count: usize) -> Result<&[u8]> {
        if self.peek(count)?.len() < count {
            return Err(ended());
        }
        self.at += count;
        Ok(&self.buffer[self.at - count..self.at + PADDING])
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take_padded(1)?[0])
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut rest = self.peek(10)?;
        let before = rest.len();
        let value = take_varint(&mut rest).ok_or_else(ended)?;
        self.at += before - rest.len();
        Ok(value)
    }

    /// Appends `count` bytes. The output grows only as they turn out to exist.
    pub fn copy(&mut self, mut count: usize, out: &mut Vec<u8>) -> Result<()> {
        while count > 0 {
            let step = self.peek(1)?.len().clamp(1, count);
            out.extend_from_slice(&self.take_padded(step)?[..step]);
            count -= step;
        }
        Ok(())
    }

    /// All of a stream that holds one message.
    pub fn metadata(&mut self) -> Result<&[u8]> {
        let bytes = Some(self.peek(MAX_METADATA_BYTES + 1)?).filter(|bytes| bytes.len() <= MAX_METADATA_BYTES);
        bytes.ok_or_else(|| damaged("a part of its metadata is larger than 16 MB"))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        (self.next_chunk, self.at) = (positions.next()?, self.end);
        if self.compression.codec != Codec::None {
            self.take_padded(positions.next()?.min(MAX_CHUNK_BYTES + 1))?;
        }
        Ok(())
    }
}
