//! The frame of an Avro file: a header, and blocks of rows that each end in the file's marker.
//!
//! A block belongs to the split in which the marker before it starts.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Read};
use std::num::NonZeroI64;
use std::ops::Range;
use std::sync::Arc;

use favilla_binary::avro::Schema;
use favilla_binary::avro::wire::{Input, MAX_EMPTY_VALUES};
use favilla_common::errors::{limit_exceeded, unsupported};
use favilla_common::{Error, Result};

use crate::blocks::Codec;
use crate::errors::damaged;
use crate::store::{InputFile, InputReader};

pub const MAGIC: &[u8; 4] = b"Obj\x01";
pub const SCHEMA_KEY: &str = "avro.schema";
pub const CODEC_KEY: &str = "avro.codec";
pub const CODECS: [(&str, Codec); 6] = [
    ("null", Codec::None),
    ("deflate", Codec::Deflate),
    ("snappy", Codec::Snappy),
    ("bzip2", Codec::Bzip2),
    ("xz", Codec::Xz),
    ("zstandard", Codec::Zstd),
];
pub const MAX_BLOCK_BYTES: usize = 512 << 20;
const MAX_HEADER_BYTES: u64 = 64 << 20;
const MARKER_BYTES: u64 = 16;
const BUFFER_BYTES: usize = 16 << 10;

pub type Marker = [u8; MARKER_BYTES as usize];

pub struct Header {
    pub schema: Arc<Schema>,
    properties: HashMap<String, String>,
    codec: Codec,
    marker: Marker,
    bytes: u64,
}

impl Header {
    pub fn read(input: &InputFile) -> Result<Self> {
        let mut source = Source::new(input, 0);
        if source.array().ok().as_ref() != Some(MAGIC) {
            return Err(damaged("it is not an Avro file"));
        }
        source.end = source.end.min(MAX_HEADER_BYTES);
        let mut properties = HashMap::new();
        while let Some(count) = NonZeroI64::new(source.long()?).map(NonZeroI64::get) {
            if count < 0 {
                source.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                properties.insert(source.text()?, source.text()?);
            }
        }
        let name = properties.get(CODEC_KEY).map_or("null", String::as_str);
        let Some(&(_, codec)) = CODECS.iter().find(|(known, _)| *known == name) else {
            return Err(unsupported(format_args!("the Avro codec {name:.40} of {}", input.entry.location.escaped())));
        };
        let schema = properties.get(SCHEMA_KEY).ok_or_else(|| damaged("its header has no schema"))?;
        let schema = Arc::new(Schema::parse(schema).map_err(|error| damaged(&error.message))?);
        Ok(Self { schema, codec, marker: source.array()?, bytes: source.position, properties })
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }
}

pub struct Blocks {
    /// Stands just after a marker.
    source: Source,
    split_end: u64,
    codec: Codec,
    marker: Marker,
    stored: Vec<u8>,
}

impl Blocks {
    pub fn new(input: &InputFile, header: &Header, split: Range<u64>) -> Result<Self> {
        let start = match split.start <= header.bytes - MARKER_BYTES {
            true => header.bytes,
            false => after_marker(input, &header.marker, split.clone())?.unwrap_or(input.entry.bytes),
        };
        let source = Source::new(input, start);
        Ok(Self { source, split_end: split.end, codec: header.codec, marker: header.marker, stored: Vec::new() })
    }

    /// The number of rows in the next block. Its content replaces that of `content`.
    pub fn next(&mut self, content: Option<&mut Vec<u8>>) -> Result<Option<usize>> {
        let source = &mut self.source;
        if source.position >= source.end || source.position - MARKER_BYTES >= self.split_end {
            return Ok(None);
        }
        let (rows, size) = (source.long()? as usize, source.long()? as usize);
        if rows > MAX_BLOCK_BYTES || (size == 0 && rows > MAX_EMPTY_VALUES) {
            return Err(damaged("a block claims more rows than it can hold"));
        }
        source.bytes(size, &mut self.stored)?;
        if source.array()? != self.marker {
            return Err(damaged("a block does not end in the file's marker"));
        }
        let Some(content) = content else { return Ok(Some(rows)) };
        content.clear();
        match self.codec {
            Codec::None => std::mem::swap(content, &mut self.stored),
            Codec::Snappy => {
                let (block, checksum) =
                    self.stored.split_last_chunk().ok_or_else(|| damaged("a block is too short"))?;
                self.codec.decompress(block, MAX_BLOCK_BYTES, content)?;
                if crc32fast::hash(content) != u32::from_be_bytes(*checksum) {
                    return Err(damaged("a block fails its checksum"));
                }
            }
            codec => codec.decompress(&self.stored, MAX_BLOCK_BYTES, content)?,
        }
        Ok(Some(rows))
    }
}

/// The end of the first marker that starts in the range.
fn after_marker(input: &InputFile, marker: &Marker, range: Range<u64>) -> Result<Option<u64>> {
    const STEP: u64 = 256 << 10;
    for start in (range.start..range.end.min(input.entry.bytes)).step_by(STEP as usize) {
        let length = (STEP + MARKER_BYTES).min(input.entry.bytes - start);
        if let Some(at) = memchr::memmem::find(&input.read_range(start, length as usize).map_err(unreadable)?, marker) {
            return Ok(Some(start + at as u64 + MARKER_BYTES));
        }
    }
    Ok(None)
}

struct Source {
    reader: BufReader<InputReader>,
    position: u64,
    end: u64,
}

impl Source {
    fn new(input: &InputFile, position: u64) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, input.reader(position)),
            position,
            end: input.entry.bytes,
        }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map_err(unreadable)?;
        self.position += N as u64;
        Ok(bytes)
    }

    fn long(&mut self) -> Result<i64> {
        let mut bytes = [0x80; 10];
        for byte in &mut bytes {
            [*byte] = self.array()?;
            if *byte < 0x80 {
                break;
            }
        }
        Input::new(&bytes).long().map_err(|_| damaged("a number is too long"))
    }

    fn bytes(&mut self, size: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.position.saturating_add(size as u64) > self.end {
            return Err(unreadable(ErrorKind::UnexpectedEof.into()));
        } else if size > MAX_BLOCK_BYTES {
            return Err(limit_exceeded("size of a block of Avro data", "512 MB"));
        }
        out.resize(size, 0);
        self.position += size as u64;
        self.reader.read_exact(out).map_err(unreadable)
    }

    fn text(&mut self) -> Result<String> {
        let (size, mut bytes) = (self.long()? as usize, Vec::new());
        self.bytes(size, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

fn unreadable(error: io::Error) -> Error {
    if error.kind() == ErrorKind::UnexpectedEof { damaged("it ends too soon") } else { damaged(error) }
}
