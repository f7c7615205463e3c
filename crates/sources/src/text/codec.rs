//! Compression of whole text files, known by the file's extension.

use std::io::{self, Read, Write};

use favilla_common::{Options, Result};

use super::framed;
use crate::blocks;
use crate::errors::unknown_codec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Deflate,
    Bzip2,
    Zstd,
    Framed(blocks::Codec),
}

/// The word in the `compression` option, and the extension.
const CODECS: [(Codec, &str, &str); 6] = [
    (Codec::Gzip, "gzip", ".gz"),
    (Codec::Deflate, "deflate", ".deflate"),
    (Codec::Bzip2, "bzip2", ".bz2"),
    (Codec::Zstd, "zstd", ".zst"),
    (Codec::Framed(blocks::Codec::Snappy), "snappy", ".snappy"),
    (Codec::Framed(blocks::Codec::Lz4), "lz4", ".lz4"),
];

impl Codec {
    pub fn of_file(name: &str) -> Self {
        let others = [(Self::Gzip, "", ".gzip"), (Self::Zstd, "", ".zstd")];
        CODECS
            .iter()
            .chain(&others)
            .find(|(.., extension)| name.ends_with(extension))
            .map_or(Self::None, |(codec, ..)| *codec)
    }

    pub fn of_options(options: &Options) -> Result<Self> {
        let given = options.get("compression").or(options.get("codec")).unwrap_or("none");
        let lower = given.to_lowercase();
        let name = lower.trim_start_matches("org.apache.hadoop.io.compress.").trim_end_matches("codec");
        match CODECS.iter().find(|(_, word, _)| *word == name) {
            Some((codec, ..)) => Ok(*codec),
            None if matches!(name, "none" | "uncompressed") => Ok(Self::None),
            None if name == "default" => Ok(Self::Deflate),
            None if name == "zstandard" => Ok(Self::Zstd),
            None => Err(unknown_codec(given, "none, gzip, deflate, bzip2, zstd, snappy, lz4")),
        }
    }

    pub fn extension(self) -> &'static str {
        CODECS.iter().find(|(codec, ..)| *codec == self).map_or("", |(.., extension)| extension)
    }

    pub fn reader(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
            Self::Deflate => Box::new(flate2::read::ZlibDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
            Self::Framed(codec) => Box::new(framed::Reader::new(input, codec)),
        })
    }

    pub fn writer(self, output: Output) -> io::Result<Compressor> {
        Ok(match self {
            Self::None => Compressor::None(output),
            Self::Gzip => Compressor::Gzip(flate2::write::GzEncoder::new(output, Default::default())),
            Self::Deflate => Compressor::Deflate(flate2::write::ZlibEncoder::new(output, Default::default())),
            Self::Bzip2 => Compressor::Bzip2(bzip2::write::BzEncoder::new(output, Default::default())),
            Self::Zstd => Compressor::Zstd(zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?),
            Self::Framed(codec) => Compressor::Framed(output, codec),
        })
    }
}

type Output = Box<dyn Write + Send>;

/// An enum, because each encoder reports its last errors only through a `finish` of its own.
pub enum Compressor {
    None(Output),
    Gzip(flate2::write::GzEncoder<Output>),
    Deflate(flate2::write::ZlibEncoder<Output>),
    Bzip2(bzip2::write::BzEncoder<Output>),
    Zstd(zstd::Encoder<'static, Output>),
    Framed(Output, blocks::Codec),
}

impl Compressor {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::None(output) => output.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Deflate(encoder) => encoder.write_all(bytes),
            Self::Bzip2(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
            Self::Framed(output, codec) => framed::write(bytes, *codec, output),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let mut output = match self {
            Self::None(output) | Self::Framed(output, _) => output,
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Deflate(encoder) => encoder.finish()?,
            Self::Bzip2(encoder) => encoder.finish()?,
            Self::Zstd(encoder) => encoder.finish()?,
        };
        output.flush()
    }
}
