//! Compresses the self-contained blocks of ORC and Avro files.

mod lzo;

use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};

use favilla_common::Result;
use zstd::zstd_safe::{self, CCtx, DCtx, ResetDirective};

use crate::errors::{damaged, write_failed};

/// The most that one byte of Snappy or LZ4 can stand for.
const MAX_RATIO: usize = 255;
/// A larger size that a Zstandard frame claims is not believed before its content has been seen.
const MAX_TRUSTED_BYTES: u64 = 8 << 20;
const XZ_MEMORY_LIMIT: u64 = 256 << 20;

thread_local! {
    static ZSTD_ENCODER: RefCell<CCtx<'static>> = RefCell::default();
    static ZSTD_DECODER: RefCell<DCtx<'static>> = RefCell::default();
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    /// Without zlib's header and checksum.
    Deflate,
    Snappy,
    Lz4,
    Lzo,
    Zstd,
    Brotli,
    Bzip2,
    Xz,
}

impl Codec {
    /// Appends the compressed block. `level` is within the codec's range, if it has levels.
    pub fn compress(self, level: i32, block: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.try_compress(level, block, out).map_err(write_failed)
    }

    /// Appends the content of a block, which may not be longer than `limit`.
    pub fn decompress(self, block: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        match self.try_decompress(block, limit, out) {
            Err(error) => Err(damaged(format_args!("a block of {self:?} data is malformed ({error})"))),
            Ok(()) if out.len() - start > limit => Err(damaged(format_args!("a block holds over {limit} bytes"))),
            Ok(()) => Ok(()),
        }
    }

    fn try_compress(self, level: i32, block: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let mut drain = |encoder: &mut dyn Read| encoder.read_to_end(out).map(drop);
        match self {
            Self::None => out.write_all(block),
            Self::Deflate => {
                drain(&mut flate2::bufread::DeflateEncoder::new(block, flate2::Compression::new(level as _)))
            }
            Self::Bzip2 => drain(&mut bzip2::bufread::BzEncoder::new(block, bzip2::Compression::best())),
            Self::Xz => drain(&mut liblzma::bufread::XzEncoder::new(block, level as u32)),
            Self::Brotli => drain(&mut brotli::CompressorReader::new(block, 4096, level as u32, 22)),
            Self::Lzo => {
                lzo::compress(block, out);
                Ok(())
            }
            Self::Snappy => fill(out, snap::raw::max_compress_len(block.len()), |room| {
                Ok(snap::raw::Encoder::new().compress(block, room)?)
            }),
            Self::Lz4 => fill(out, lz4_flex::block::get_maximum_output_size(block.len()), |room| {
                lz4_flex::block::compress_into(block, room).map_err(io::Error::other)
            }),
            Self::Zstd => {
                let mut room = spare(out, zstd_safe::compress_bound(block.len()));
                zstd_result(ZSTD_ENCODER.with_borrow_mut(|context| context.compress(&mut room, block, level)))
            }
        }
    }

    fn try_decompress(self, block: &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let mut drain = |decoder: &mut dyn Read| decoder.take(limit as u64 + 1).read_to_end(out).map(drop);
        let most = limit.min(block.len().saturating_mul(MAX_RATIO));
        match self {
            Self::None => out.write_all(block),
            Self::Deflate => drain(&mut flate2::bufread::DeflateDecoder::new(block)),
            Self::Bzip2 => drain(&mut bzip2::bufread::MultiBzDecoder::new(block)),
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY_LIMIT, 0)?;
                drain(&mut liblzma::bufread::XzDecoder::new_stream(block, stream))
            }
            Self::Brotli => drain(&mut brotli::Decompressor::new(block, 4096)),
            Self::Lzo => lzo::decompress(block, limit, out).ok_or(io::ErrorKind::InvalidData.into()),
            Self::Snappy => fill(out, most.min(snap::raw::decompress_len(block)?), |room| {
                Ok(snap::raw::Decoder::new().decompress(block, room)?)
            }),
            Self::Lz4 => {
                fill(out, most, |room| lz4_flex::block::decompress_into(block, room).map_err(io::Error::other))
            }
            Self::Zstd => ZSTD_DECODER.with_borrow_mut(|context| {
                zstd_result(context.reset(ResetDirective::SessionOnly))?;
                let is_one_frame = zstd_safe::find_frame_compressed_size(block) == Ok(block.len());
                match zstd_safe::get_frame_content_size(block) {
                    Ok(Some(size @ ..=MAX_TRUSTED_BYTES)) if is_one_frame => {
                        zstd_result(context.decompress(&mut spare(out, size as usize), block))
                    }
                    _ => {
                        let decoder = zstd::stream::read::Decoder::with_context(block, context);
                        decoder.take(limit as u64 + 1).read_to_end(out).map(drop)
                    }
                }
            }),
        }
    }
}

/// Appends as much of `room` bytes as `write` says that it has used.
fn fill(out: &mut Vec<u8>, room: usize, write: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<()> {
    let start = out.len();
    out.resize(start + room, 0);
    let used = write(&mut out[start..])?;
    out.truncate(start + used);
    Ok(())
}

/// Room at the end of `out`, which Zstandard can fill without its being cleared first.
fn spare(out: &mut Vec<u8>, room: usize) -> Cursor<&mut Vec<u8>> {
    out.reserve(room);
    let start = out.len() as u64;
    let mut cursor = Cursor::new(out);
    cursor.set_position(start);
    cursor
}

fn zstd_result(result: zstd_safe::SafeResult) -> io::Result<()> {
    result.map(drop).map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))
}
