//! Compresses the self-contained blocks of ORC and Avro files.

use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};
use std::iter::repeat_n;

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
                put_lzo(block, out);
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
            Self::Lzo => out.write_all(&lzokay_native::decompress_all(block, None).map_err(io::Error::other)?),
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

/// LZO1X with one kind of copy. ORC's C++ reader rejects some of the output of `lzokay`.
fn put_lzo(block: &[u8], out: &mut Vec<u8>) {
    const WINDOW: usize = 1 << 14;
    const MIN_COPY: usize = 4;
    // An instruction's low bits hold a length up to `most`. Zero there means that it goes on in more bytes.
    let put_length = |code: u8, length: usize, most: usize, out: &mut Vec<u8>| match length.checked_sub(most + 1) {
        None => out.push(code | length as u8),
        Some(rest) => out.extend([code].into_iter().chain(repeat_n(0, rest / 255)).chain([(rest % 255 + 1) as u8])),
    };
    let put_literals = |literals: &[u8], is_first: bool, out: &mut Vec<u8>| {
        match (literals.len(), out.len().wrapping_sub(2)) {
            (0, _) => {}
            (count @ ..4, _) if is_first => out.push(17 + count as u8),
            // So few are counted in the copy before them.
            (count @ ..4, distance) => out[distance] |= count as u8,
            (count, _) => put_length(0, count - 3, 15, out),
        }
        out.extend_from_slice(literals);
    };
    let (mut seen, mut done, mut at) = (vec![0; 1 << 12], 0, MIN_COPY);
    while let Some(word) = block.get(at..).and_then(<[u8]>::first_chunk::<MIN_COPY>) {
        let from = std::mem::replace(&mut seen[u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) as usize >> 20], at);
        if at - from > WINDOW || !block[from..].starts_with(word) {
            at += 1;
            continue;
        }
        let length = block[at..].iter().zip(&block[from..]).take_while(|(a, b)| a == b).count();
        put_literals(&block[done..at], done == 0, out);
        put_length(0x20, length - 2, 31, out);
        out.extend((((at - from - 1) << 2) as u16).to_le_bytes());
        at += length;
        done = at;
    }
    put_literals(&block[done..], done == 0, out);
    out.extend([0x11, 0, 0]);
}
