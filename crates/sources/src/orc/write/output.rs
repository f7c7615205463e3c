//! Collects one stream of a stripe, compressing each chunk as it fills and noting where each row group starts.

use arrow::array::BooleanBufferBuilder;
use favilla_common::Result;
use orc_rust::proto::stream::Kind;

use super::runs;
use crate::blocks::Codec;

#[derive(Clone, Copy)]
pub struct Compressor {
    pub codec: Codec,
    pub level: i32,
    pub chunk_bytes: usize,
}

/// What the row index says about a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Positioned {
    Never,
    ByBytes,
    /// No run spans two row groups, so the position within one is always zero.
    ByRuns,
    ByBits,
}

pub struct Output {
    pub kind: Kind,
    positioned: Positioned,
    compressor: Compressor,
    /// Booleans that are not yet encoded.
    pub bits: BooleanBufferBuilder,
    /// Bytes that are not yet compressed.
    pub pending: Vec<u8>,
    chunks: Vec<u8>,
    /// For each row group: where its chunk starts, its place in that, and its place in a byte.
    starts: Vec<[u64; 3]>,
}

impl Output {
    pub fn new(kind: Kind, positioned: Positioned, compressor: Compressor) -> Self {
        let bits = BooleanBufferBuilder::new(0);
        Self { kind, positioned, compressor, bits, pending: Vec::new(), chunks: Vec::new(), starts: vec![[0; 3]] }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.chunks.len() + self.pending.len() + self.bits.len() / 8
    }

    /// Compresses the chunks that are full.
    pub fn settle(&mut self) -> Result<()> {
        self.compress(self.pending.len() - self.pending.len() % self.compressor.chunk_bytes)
    }

    fn compress(&mut self, bytes: usize) -> Result<()> {
        let Compressor { codec, level, chunk_bytes } = self.compressor;
        if codec == Codec::None {
            return Ok(());
        }
        for chunk in self.pending[..bytes].chunks(chunk_bytes) {
            self.chunks.extend([0; 3]);
            let start = self.chunks.len();
            codec.compress(level, chunk, &mut self.chunks)?;
            let is_original = self.chunks.len() - start >= chunk.len();
            if is_original {
                self.chunks.truncate(start);
                self.chunks.extend_from_slice(chunk);
            }
            let header = (self.chunks.len() - start) << 1 | usize::from(is_original);
            self.chunks[start - 3..start].copy_from_slice(&header.to_le_bytes()[..3]);
        }
        self.pending.drain(..bytes);
        Ok(())
    }

    /// Encodes the booleans that fill this many bytes, and keeps the rest.
    fn encode_bits(&mut self, bytes: usize) {
        let bits = self.bits.finish();
        let reversed: Vec<_> = bits.values()[..bytes].iter().map(|byte| byte.reverse_bits()).collect();
        runs::put_bytes(&reversed, &mut self.pending);
        (8 * bytes..bits.len()).for_each(|at| self.bits.append(bits.value(at)));
    }

    pub fn next_group(&mut self) -> Result<()> {
        self.encode_bits(self.bits.len() / 8);
        self.settle()?;
        self.starts.push([self.chunks.len(), self.pending.len(), self.bits.len()].map(|number| number as u64));
        Ok(())
    }

    pub fn put_position(&self, group: usize, out: &mut Vec<u64>) {
        let [chunk, byte, bit] = self.starts[group];
        let end = match self.positioned {
            Positioned::Never => return,
            Positioned::ByBytes => 2,
            Positioned::ByRuns => 3,
            Positioned::ByBits => 4,
        };
        out.extend(&[chunk, byte, 0, bit][usize::from(self.compressor.codec == Codec::None)..end]);
    }

    /// The stream as it is stored. This starts again empty.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        self.encode_bits(self.bits.len().div_ceil(8));
        // Java's reader cannot seek to the very end, where groups without values would start. This is a run of zeros.
        if let [_, .., [chunk, byte, _]] = self.starts[..]
            && (chunk, byte) == (self.chunks.len() as u64, self.pending.len() as u64)
            && chunk + byte > 0
        {
            self.pending.extend([0, 0]);
        }
        self.compress(self.pending.len())?;
        let done = std::mem::replace(self, Self::new(self.kind, self.positioned, self.compressor));
        Ok(if self.compressor.codec == Codec::None { done.pending } else { done.chunks })
    }
}
