//! The bytes of map output: blocks, each a header and one compressed Arrow IPC message.
//!
//! The header holds the stored length, the raw length, the checksum of the stored bytes, and its own checksum. That one
//! also covers the shuffle, the attempt and the offset, so a sound block in the wrong place is refused too.
//! The schema is not stored, since the reader's plan has it.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::buffer::Buffer;
use arrow::datatypes::Schema;
use bytes::{Buf, BufMut};
use favilla_operators::packing::Codec;
use serde::{Deserialize, Serialize};

use crate::errors::Loss;

pub(crate) const HEADER_BYTES: usize = 24;

/// What all the blocks of one map output share.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Format {
    pub shuffle: u32,
    pub attempt: u64,
    pub codec: Option<Codec>,
    /// The [`fingerprint`] of the writer's schema.
    pub types: u64,
}

pub(crate) fn fingerprint(schema: &Schema) -> u64 {
    let mut hasher = DefaultHasher::new();
    schema.fields().iter().for_each(|field| field.data_type().hash(&mut hasher));
    hasher.finish()
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub stored: usize,
    raw: usize,
    checksum: u32,
}

impl Header {
    pub fn new(stored: &[u8], raw: usize) -> Self {
        Self { stored: stored.len(), raw, checksum: crc32fast::hash(stored) }
    }

    pub fn to_bytes(self, format: &Format, offset: u64) -> [u8; HEADER_BYTES] {
        let mut seal = crc32fast::Hasher::new();
        let (stored, raw) = (self.stored as u64, self.raw as u64);
        for number in [format.shuffle.into(), format.attempt, offset, stored, raw, self.checksum.into()] {
            seal.update(&number.to_le_bytes());
        }
        let mut bytes = [0; HEADER_BYTES];
        let mut rest = bytes.as_mut_slice();
        rest.put_u64_le(stored);
        rest.put_u64_le(raw);
        rest.put_u32_le(self.checksum);
        rest.put_u32_le(seal.finalize());
        bytes
    }

    pub fn parse(bytes: &[u8], format: &Format, offset: u64) -> Result<Self, Loss> {
        let mut rest = bytes;
        let header =
            Self { stored: rest.get_u64_le() as usize, raw: rest.get_u64_le() as usize, checksum: rest.get_u32_le() };
        if header.to_bytes(format, offset) == bytes { Ok(header) } else { Err(damaged()) }
    }

    /// The message in the bytes that follow this header.
    pub fn unpack(self, stored: &[u8], format: &Format) -> Result<Buffer, Loss> {
        if crc32fast::hash(stored) != self.checksum {
            return Err(damaged());
        }
        Codec::unpack(format.codec, stored, self.raw).map_err(Loss::of_file)
    }
}

fn damaged() -> Loss {
    Loss::of_file("a block does not match its checksum")
}
