//! A split of a file as decoded text.
//!
//! A line belongs to the split in which it starts, so both ends of a split move on to the next line's start.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE};
use favilla_common::errors::{invalid_option, limit_exceeded};
use favilla_common::{Options, Result};
use favilla_plan::DataFile;

use super::codec::Codec;
use crate::errors::damaged;
use crate::format::SplitRead;
use crate::store::InputFile;

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_RECORD_BYTES: usize = 1 << 30;
/// Keeps a batch of long records small.
const BATCH_BYTES: usize = 16 << 20;

pub fn can_split(url: &str, options: &Options) -> bool {
    let whole = ["multiLine", "wholetext"].iter().any(|key| options.flag(key).is_ok_and(|flag| flag == Some(true)));
    let byte_lines = encoding(options).is_ok_and(|encoding| encoding.is_ascii_compatible());
    let ends_in_newline = options.get("lineSep").is_none_or(|separator| separator == "\n");
    !whole && byte_lines && ends_in_newline && Codec::of_file(url).is_ok_and(|codec| codec == Codec::None)
}

pub fn encoding(options: &Options) -> Result<&'static Encoding> {
    match options.get("encoding").or(options.get("charset")) {
        None => Ok(UTF_8),
        // Java reads UTF-16 without a byte-order mark as big-endian.
        Some(label) if label.eq_ignore_ascii_case("utf-16") => Ok(UTF_16BE),
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| invalid_option("encoding", label, "a known encoding, such as UTF-8, ISO-8859-1 or UTF-16")),
    }
}

pub fn line_separator(options: &Options) -> Result<Option<String>> {
    match options.get("lineSep") {
        Some("") => Err(invalid_option("lineSep", "", "at least one character")),
        given => Ok(given.map(String::from)),
    }
}

pub struct TextInput {
    /// `None` once it is exhausted.
    source: Option<Box<dyn Read + Send>>,
    decoder: Decoder,
    /// Without one, a line ends at `\n`, `\r\n` or `\r`.
    separator: Option<String>,
    pub starts_file: bool,
    chunk: Vec<u8>,
    text: String,
    /// How much of `text` has been taken.
    taken: usize,
    batch_bytes: usize,
}

impl TextInput {
    pub fn open(file: &DataFile, start: u64, end: u64, options: &Options) -> Result<Self> {
        Self::new(&InputFile::open(file)?, start, end, options)
    }

    pub fn for_split(split: &SplitRead) -> Result<Self> {
        Self::new(&split.input, split.start, split.end, &split.options)
    }

    fn new(input: &InputFile, start: u64, end: u64, options: &Options) -> Result<Self> {
        let url = input.entry.location.to_string();
        let line_start = |position: u64| match position {
            _ if position == 0 || position >= input.entry.bytes => Ok(position),
            _ => BufReader::new(input.reader(position - 1))
                .skip_until(b'\n')
                .map(|skipped| position - 1 + skipped as u64)
                .map_err(damaged),
        };
        let (start, end) = (line_start(start)?, line_start(end)?);
        let encoding = encoding(options)?;
        // A byte-order mark may choose the encoding only where the whole file is read in one piece.
        let decoder = match start {
            0 if !can_split(&url, options) => encoding.new_decoder(),
            0 => encoding.new_decoder_with_bom_removal(),
            _ => encoding.new_decoder_without_bom_handling(),
        };
        let source = Codec::of_file(&url)?.reader(input.reader(start).take(end - start)).map_err(damaged)?;
        let separator = line_separator(options)?;
        Ok(Self {
            source: Some(source),
            decoder,
            separator,
            starts_file: start == 0,
            chunk: vec![],
            text: String::new(),
            taken: 0,
            batch_bytes: 0,
        })
    }

    /// The text that has been read and not taken.
    pub fn rest(&self) -> &str {
        &self.text[self.taken..]
    }

    pub fn take(&mut self, bytes: usize) {
        self.taken += bytes;
        self.batch_bytes += bytes;
    }

    /// Whether enough text was taken for a batch since this last said so.
    pub fn fills_batch(&mut self) -> bool {
        self.batch_bytes >= BATCH_BYTES && std::mem::take(&mut self.batch_bytes) > 0
    }

    pub fn is_exhausted(&self) -> bool {
        self.source.is_none()
    }

    /// At least doubles [`Self::rest`], so that a long record is scanned only a few times.
    pub fn read_more(&mut self) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.taken));
        if self.text.len() > MAX_RECORD_BYTES {
            return Err(limit_exceeded("size of one record", "1 GiB"));
        }
        let Some(source) = &mut self.source else { return Ok(()) };
        let wanted = CHUNK_BYTES.max(self.text.len() as u64);
        self.chunk.clear();
        let last = (source.take(wanted).read_to_end(&mut self.chunk).map_err(damaged)? as u64) < wanted;
        self.text.reserve(
            self.decoder.max_utf8_buffer_length(self.chunk.len()).expect("a chunk is far smaller than memory"),
        );
        let _ = self.decoder.decode_to_string(&self.chunk, &mut self.text, last);
        if last {
            self.source = None;
        }
        Ok(())
    }

    pub fn next_line(&mut self) -> Result<Option<&str>> {
        let (length, ending) = loop {
            let rest = self.rest().as_bytes();
            let found = match &self.separator {
                Some(separator) => memchr::memmem::find(rest, separator.as_bytes()).map(|at| (at, separator.len())),
                None => {
                    memchr::memchr2(b'\n', b'\r', rest).map(|at| (at, 1 + usize::from(rest[at..].starts_with(b"\r\n"))))
                }
            };
            match found {
                // A last `\r` may be half of `\r\n`.
                Some((at, ending)) if at + ending < rest.len() || self.is_exhausted() => break (at, ending),
                _ if !self.is_exhausted() => self.read_more()?,
                _ if rest.is_empty() => return Ok(None),
                _ => break (rest.len(), 0),
            }
        };
        let start = self.taken;
        self.take(length + ending);
        Ok(Some(&self.text[start..start + length]))
    }

    /// The next line, or all that is left if `whole`.
    pub fn next_record(&mut self, whole: bool) -> Result<Option<&str>> {
        if !whole {
            return self.next_line();
        }
        while !self.is_exhausted() {
            self.read_more()?;
        }
        let start = self.taken;
        self.take(self.text.len() - start);
        Ok(Some(&self.text[start..]).filter(|text| !text.is_empty()))
    }
}
