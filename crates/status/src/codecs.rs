//! Decompresses a log as a stream, in any of the codecs that Spark writes, or gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

const LZ4_MAGIC: &[u8; 8] = b"LZ4Block";
const SNAPPY_MAGIC: &[u8; 8] = b"\x82SNAPPY\0";
const LZF_MAGIC: &[u8; 2] = b"ZV";

/// The most that the Java libraries put in a block.
const MAX_BLOCK_BYTES: usize = 64 << 20;

type Input = BufReader<File>;

/// Goes by the content, since logs get renamed.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
    let next = match input.fill_buf()? {
        [0x28, 0xb5, 0x2f, 0xfd, ..] => return Ok(Box::new(zstd::Decoder::with_buffer(input)?)),
        [0x1f, 0x8b, ..] => return Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input))),
        start if start.starts_with(LZ4_MAGIC) => lz4_block,
        start if start.starts_with(SNAPPY_MAGIC) => snappy_block,
        start if start.starts_with(LZF_MAGIC) => lzf_block,
        _ => return Ok(Box::new(input)),
    };
    Ok(Box::new(Blocks { input, next, block: Cursor::default() }))
}

struct Blocks {
    input: Input,
    next: fn(&mut Input) -> io::Result<Vec<u8>>,
    block: Cursor<Vec<u8>>,
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.input.fill_buf()?.is_empty() {
            self.block = Cursor::new((self.next)(&mut self.input)?);
        }
        self.block.read(buffer)
    }
}

/// The framing of lz4-java: a magic, a method, both lengths and a checksum.
fn lz4_block(input: &mut Input) -> io::Result<Vec<u8>> {
    const COMPRESSED: u8 = 0x20;
    expect(input, LZ4_MAGIC)?;
    let [method] = fixed(input)?;
    let [stored, length] = [fixed(input)?, fixed(input)?].map(|bytes| u32::from_le_bytes(bytes) as usize);
    fixed::<4>(input)?;
    let data = bytes(input, stored)?;
    if method & COMPRESSED == 0 {
        return Ok(data);
    }
    lz4_flex::block::decompress(&data, bounded(length)?).map_err(io::Error::other)
}

/// The framing of snappy-java: a header of 16 bytes, then blocks that each follow their length.
fn snappy_block(input: &mut Input) -> io::Result<Vec<u8>> {
    let length = fixed(input)?;
    if SNAPPY_MAGIC.starts_with(&length) {
        return fixed::<12>(input).map(|_| vec![]);
    }
    let data = bytes(input, u32::from_be_bytes(length) as usize)?;
    bounded(snap::raw::decompress_len(&data)?)?;
    Ok(snap::raw::Decoder::new().decompress_vec(&data)?)
}

fn lzf_block(input: &mut Input) -> io::Result<Vec<u8>> {
    expect(input, LZF_MAGIC)?;
    let ([method], stored) = (fixed(input)?, u16::from_be_bytes(fixed(input)?).into());
    if method == 0 {
        return bytes(input, stored);
    }
    let length = u16::from_be_bytes(fixed(input)?).into();
    lzf::decompress(&bytes(input, stored)?, length).map_err(|error| io::Error::other(error.to_string()))
}

fn expect<const N: usize>(input: &mut Input, magic: &[u8; N]) -> io::Result<()> {
    if fixed(input)? == *magic { Ok(()) } else { Err(io::Error::other("a compressed block is damaged")) }
}

fn fixed<const N: usize>(input: &mut Input) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn bytes(input: &mut Input, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; bounded(length)?];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn bounded(length: usize) -> io::Result<usize> {
    if length > MAX_BLOCK_BYTES {
        Err(io::Error::other("a compressed block claims too many bytes"))
    } else {
        Ok(length)
    }
}
