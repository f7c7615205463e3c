//! Compresses and expands the bytes of one block.

use std::io;

use arrow::buffer::Buffer;
use favilla_common::Config;
use favilla_common::config::{Setting, SettingValue};

use super::narrow::{narrow, widen};

favilla_common::settings! {
    /// How map output and spill files are compressed: `lz4`, `zstd` or `snappy`. `lzf` means `lz4`.
    CODEC: Codec = "lz4", key = "spark.io.compression.codec", Startup;

    /// The level of `zstd`. Higher is smaller and slower.
    ZSTD_LEVEL: i64 = "1", key = "spark.io.compression.zstd.level", Startup;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Codec {
    Lz4,
    Zstd,
    Snappy,
}

impl SettingValue for Codec {
    const TYPE_NAME: &'static str = "codec (one of lz4 lzf snappy zstd)";

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let class = text.strip_prefix("org.apache.spark.io.").and_then(|name| name.strip_suffix("compressioncodec"));
        match class.unwrap_or(&text) {
            // Only we read these files, and LZ4 does LZF's job faster.
            "lz4" | "lzf" => Some(Self::Lz4),
            "zstd" | "zstandard" => Some(Self::Zstd),
            "snappy" => Some(Self::Snappy),
            _ => None,
        }
    }
}

impl Codec {
    /// Undoes [`Compressor::pack`], given both of its results.
    pub fn unpack(codec: Option<Self>, stored: &[u8], raw_bytes: usize) -> io::Result<Buffer> {
        Ok(Buffer::from_vec(match codec {
            None => return Ok(Buffer::from(stored)),
            Some(_) if stored.len() == raw_bytes => widen(stored),
            Some(Self::Lz4) => widen(&lz4_flex::block::decompress(stored, raw_bytes).map_err(io::Error::other)?),
            Some(Self::Zstd) => widen(&zstd::bulk::decompress(stored, raw_bytes)?),
            Some(Self::Snappy) => widen(&snap::raw::Decoder::new().decompress_vec(stored)?),
        }))
    }
}

#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Option<Codec>,
    zstd_level: i32,
}

impl Compression {
    pub fn new(config: &Config, is_on: Setting<bool>) -> Self {
        let levels = zstd::compression_level_range();
        let zstd_level = config.get(ZSTD_LEVEL).clamp((*levels.start()).into(), (*levels.end()).into()) as i32;
        Self { codec: config.get(is_on).then(|| config.get(CODEC)), zstd_level }
    }
}

/// Keeps its buffers from block to block.
pub struct Compressor {
    compression: Compression,
    narrowed: Vec<u8>,
    packed: Vec<u8>,
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        Self { compression, narrowed: Vec::new(), packed: Vec::new() }
    }

    /// The bytes to store, and their length before the codec. Those are equal if the codec gained nothing and is left out.
    pub fn pack<'a>(&'a mut self, message: &'a [u8]) -> (&'a [u8], usize) {
        let Compression { codec: Some(codec), zstd_level } = self.compression else {
            return (message, message.len());
        };
        self.narrowed.clear();
        narrow(message, &mut self.narrowed);
        let raw = self.narrowed.as_slice();
        // Above the worst case of every codec.
        let room = raw.len() + raw.len() / 5 + 1024;
        if self.packed.len() < room {
            self.packed.resize(room, 0);
        }
        let length = match codec {
            Codec::Lz4 => lz4_flex::block::compress_into(raw, &mut self.packed).ok(),
            Codec::Zstd => zstd::bulk::compress_to_buffer(raw, self.packed.as_mut_slice(), zstd_level).ok(),
            Codec::Snappy => snap::raw::Encoder::new().compress(raw, &mut self.packed).ok(),
        };
        (length.filter(|length| *length < raw.len()).map_or(raw, |length| &self.packed[..length]), raw.len())
    }
}
