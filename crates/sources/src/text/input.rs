//! A range of a file as decoded text.
//!
//! A line belongs to the split in which it starts, so both ends of a split move on to the next line's start.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use favilla_common::errors::limit_exceeded;
use favilla_common::{Error, Options, Result, raw_text};
use itertools::Itertools;

use super::charset::{Charset, Decoder};
use super::codec::Codec;
use super::errors::empty_line_separator;
use super::{bzip, landmarks, rejects};
use crate::errors::damaged;
use crate::store::InputFile;

pub const CHUNK_BYTES: u64 = 256 << 10;
pub const MAX_RECORD_BYTES: usize = 1 << 30;
/// Holds an XML declaration.
const HEAD_BYTES: u64 = 200;

pub fn can_split(url: &str, options: &Options) -> bool {
    let whole = ["multiLine", "wholetext"].iter().any(|key| options.flag(key).is_ok_and(|flag| flag == Some(true)));
    let separator = options.get("lineSep").unwrap_or("\n");
    let finds_separator = Charset::of(options).is_ok_and(|charset| match separator {
        "\n" | "\r\n" => charset.extends_ascii(),
        // A separator that can overlap itself is only found from the start of the file.
        _ => {
            (charset == Charset::UTF_8 || charset.is_single_byte())
                && separator.is_ascii()
                && separator.bytes().all_unique()
        }
    });
    let finds_start = match Codec::of_file(url) {
        Codec::Bzip2 => separator == "\n" && options.get(rejects::OPTION).is_none(),
        other => other == Codec::None,
    };
    !whole && finds_separator && finds_start && options.get("explodeEmbeddedArray").is_none()
}

pub fn line_separator(options: &Options) -> Result<Option<String>> {
    match options.get("lineSep") {
        Some("") => Err(empty_line_separator()),
        given => Ok(given.map(String::from)),
    }
}

pub fn record_too_large() -> Error {
    limit_exceeded("size of one record", "1 GiB")
}

/// The encoding that the options give, or else the one that a JSON or XML document shows.
pub fn document_charset(file: &InputFile, options: &Options) -> Result<Charset> {
    if let Some(given) = Charset::given(options)? {
        return Ok(given);
    }
    let mut head = Vec::new();
    let content = Codec::of_file(file.entry.location.name()).reader(file.reader(0)).map_err(damaged)?;
    content.take(HEAD_BYTES).read_to_end(&mut head).map_err(damaged)?;
    Ok(Charset::of_document(&head))
}

/// The first place at or after `position` that follows a separator.
fn line_start(file: &InputFile, position: u64, separator: &[u8]) -> Result<u64> {
    let (Some(&last), true) = (separator.last(), (1..file.entry.bytes).contains(&position)) else {
        return Ok(position);
    };
    let mut at = position.saturating_sub(separator.len() as u64);
    let (mut reader, mut piece) = (BufReader::new(file.reader(at)), Vec::new());
    loop {
        piece.clear();
        at += reader.read_until(last, &mut piece).map_err(damaged)? as u64;
        if piece.is_empty() || (at >= position && piece.ends_with(separator)) {
            return Ok(at.max(position));
        }
    }
}

/// Why the text is probably not what its author saw.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Garbling {
    Undecodable,
    /// Every other byte is zero, or there is the byte-order mark of such an encoding.
    Wide,
    /// It is UTF-8, but read with one byte for each character.
    Narrowed,
}

pub struct TextInput {
    file: InputFile,
    /// In the file.
    start: u64,
    /// `None` once it is exhausted.
    source: Option<Box<dyn Read + Send>>,
    decoder: Decoder,
    /// Whether a byte-order mark chooses the encoding, as it may where the file is read in one piece.
    pub obeys_mark: bool,
    pub keeps_mark: bool,
    is_fresh: bool,
    /// Without one, a line ends at `\n`, `\r\n` or `\r`.
    separator: Option<String>,
    pub starts_file: bool,
    pub ends_file: bool,
    pub garbling: Option<Garbling>,
    chunk: Vec<u8>,
    expected_bytes: u64,
    text: String,
    /// The part of `text` that was last taken. All before its end has been.
    record: Range<usize>,
    taken: usize,
    batch_bytes: usize,
    full_batch_bytes: usize,
    /// If lines are numbered: how much of `text` has been counted, and the lines that end before that.
    counted: Option<(usize, u64)>,
    lines_before: Option<u64>,
}

impl TextInput {
    /// The lines that start in `range`.
    pub fn lines(file: &InputFile, range: Range<u64>, charset: Charset, options: &Options) -> Result<Self> {
        let (name, separator) = (file.entry.location.name(), line_separator(options)?);
        let is_part = range.start > 0 || range.end < file.entry.bytes;
        let mut input = if is_part && Codec::of_file(name) == Codec::Bzip2 {
            if range.start == 0 && !file.read_range(0, 3).is_ok_and(|magic| magic == b"BZh"[..]) {
                return Err(damaged("it is not bzip2 data"));
            }
            let source = bzip::SplitReader::new(file.reader(range.start), range.start, range.end);
            Self::new(file, range, Box::new(source), charset, options)
        } else {
            let bytes = separator.as_deref().unwrap_or("\n").as_bytes();
            let range = line_start(file, range.start, bytes)?..line_start(file, range.end, bytes)?;
            Self::exactly(file, range, charset, options)?
        };
        input.obeys_mark = !can_split(name, options);
        input.separator = separator;
        Ok(input)
    }

    pub fn exactly(file: &InputFile, range: Range<u64>, charset: Charset, options: &Options) -> Result<Self> {
        let stored = file.reader(range.start).take(range.end.saturating_sub(range.start));
        let source = Codec::of_file(file.entry.location.name()).reader(stored).map_err(damaged)?;
        Ok(Self::new(file, range, source, charset, options))
    }

    fn new(
        file: &InputFile,
        range: Range<u64>,
        source: Box<dyn Read + Send>,
        charset: Charset,
        options: &Options,
    ) -> Self {
        Self {
            file: file.clone(),
            start: range.start,
            source: Some(source),
            decoder: Decoder::new(charset),
            obeys_mark: !charset.extends_ascii(),
            keeps_mark: false,
            is_fresh: true,
            separator: None,
            starts_file: range.start == 0,
            ends_file: range.end >= file.entry.bytes,
            garbling: None,
            chunk: vec![],
            expected_bytes: range.end.saturating_sub(range.start),
            text: String::new(),
            record: 0..0,
            taken: 0,
            batch_bytes: 0,
            full_batch_bytes: favilla_operators::batches::batch_bytes(),
            counted: options.get(rejects::OPTION).map(|_| (0, 0)),
            lines_before: None,
        }
    }

    pub fn url(&self) -> String {
        self.file.entry.location.to_string()
    }

    /// The text that has been read and not taken.
    pub fn rest(&self) -> &str {
        &self.text[self.taken..]
    }

    /// The text since the last read, taken or not.
    pub fn buffered(&self) -> &str {
        &self.text
    }

    /// The record that was last taken, until more is read.
    pub fn record(&self) -> &str {
        &self.text[self.record.clone()]
    }

    /// Whether that record has bytes that are no text. Only in [`Charset::Raw`] are they told from a written U+FFFD.
    pub fn is_record_undecodable(&self) -> bool {
        self.garbling == Some(Garbling::Undecodable)
            && match self.decoder.charset() {
                Charset::Raw => str::from_utf8(&raw_text::to_bytes(self.record())).is_err(),
                _ => self.record().contains(char::REPLACEMENT_CHARACTER),
            }
    }

    /// Takes a record, which is this range of [`Self::rest`], and `ending` bytes after it.
    #[inline]
    pub fn take(&mut self, record: Range<usize>, ending: usize) {
        self.record = self.taken + record.start..self.taken + record.end;
        self.taken += record.end + ending;
        self.batch_bytes += record.end + ending;
    }

    /// Whether enough text was taken for a batch since this last said so.
    pub fn fills_batch(&mut self) -> bool {
        self.batch_bytes >= self.full_batch_bytes && std::mem::take(&mut self.batch_bytes) > 0
    }

    pub fn is_exhausted(&self) -> bool {
        self.source.is_none()
    }

    /// At least doubles [`Self::rest`], so that a long record is scanned only a few times.
    pub fn read_more(&mut self) -> Result<()> {
        if self.source.is_none() {
            return Ok(());
        }
        self.count_lines_to(self.taken);
        self.counted = self.counted.map(|(_, lines)| (0, lines));
        self.text.drain(..std::mem::take(&mut self.taken));
        self.record = 0..0;
        if self.text.len() > MAX_RECORD_BYTES {
            return Err(record_too_large());
        }
        let (Some(source), wanted) = (&mut self.source, CHUNK_BYTES.max(self.text.len() as u64)) else { return Ok(()) };
        self.chunk.reserve(wanted.min(self.expected_bytes + 1) as usize);
        let last = (source.take(wanted).read_to_end(&mut self.chunk).map_err(damaged)? as u64) < wanted;
        let is_head = std::mem::take(&mut self.is_fresh) && self.starts_file;
        if is_head {
            self.examine_head();
        }
        if self.decoder.decode(&mut self.chunk, last, &mut self.text) {
            self.garbling.get_or_insert(Garbling::Undecodable);
        }
        if is_head && !self.keeps_mark && self.text.starts_with('\u{feff}') {
            self.text.remove(0);
        }
        if last {
            self.source = None;
        }
        Ok(())
    }

    fn examine_head(&mut self) {
        let (charset, head) = (self.decoder.charset(), &self.chunk[..]);
        let zeros = head.iter().take(64).filter(|byte| **byte == 0).count();
        match Charset::by_mark(head) {
            Some(marked) if marked.keeping_bytes() == charset => {}
            Some(marked) if self.obeys_mark => self.decoder = Decoder::new(marked),
            _ if !charset.extends_ascii() => {}
            Some(marked) if !marked.extends_ascii() => self.garbling = Some(Garbling::Wide),
            _ if zeros >= 2 && zeros * 5 >= head.len().min(64) * 2 => self.garbling = Some(Garbling::Wide),
            // The chunk may end inside a character.
            _ if charset.is_single_byte() && !head.is_ascii() => {
                let is_utf8 = str::from_utf8(head).map_or_else(
                    |error| error.error_len().is_none() && !head[..error.valid_up_to()].is_ascii(),
                    |_| true,
                );
                self.garbling = is_utf8.then_some(Garbling::Narrowed);
            }
            _ => {}
        }
    }

    /// The line of the file, from 1, on which the last record starts. Known only where rejected records are kept.
    pub fn line(&mut self) -> Result<u64> {
        self.count_lines_to(self.record.start);
        let before = self.lines_before.map_or_else(|| self.count_lines_before(), Ok)?;
        self.lines_before = Some(before);
        Ok(1 + before + self.counted.map_or(0, |(_, lines)| lines))
    }

    fn count_lines_to(&mut self, end: usize) {
        if let Some((counted, lines)) = self.counted.filter(|(counted, _)| *counted < end) {
            self.counted = Some((end, lines + self.line_ends(self.text.as_bytes(), counted..end)));
        }
    }

    /// How many line ends start in this range of `bytes`.
    fn line_ends(&self, bytes: &[u8], range: Range<usize>) -> u64 {
        let count = match &self.separator {
            Some(separator) => {
                let found = memchr::memmem::find_iter(&bytes[range.start..], separator.as_bytes());
                found.take_while(|at| *at < range.len()).count()
            }
            None => {
                let found = memchr::memchr2_iter(b'\n', b'\r', &bytes[range.clone()]);
                found.filter(|at| !bytes[range.start + at..].starts_with(b"\r\n")).count()
            }
        };
        count as u64
    }

    fn count_lines_before(&self) -> Result<u64> {
        if self.start == 0 {
            return Ok(0);
        }
        let landmarks = landmarks::of(&self.file.entry, format!("lines {:?}", self.separator));
        let mut landmarks = landmarks.lock();
        let (mut place, mut lines) = landmarks::before(&landmarks, self.start);
        while place < self.start {
            let length = (16 * CHUNK_BYTES).min(self.start - place);
            let overlap = self.separator.as_ref().map_or(1, String::len) as u64;
            let bytes = self.file.read_range(place, (length + overlap).min(self.file.entry.bytes - place) as usize);
            lines += self.line_ends(&bytes.map_err(damaged)?, 0..length as usize);
            place += length;
            landmarks.insert(place, lines);
        }
        Ok(lines)
    }

    /// Takes the next line, if there is one.
    #[inline]
    pub fn next_line(&mut self) -> Result<bool> {
        let (length, ending) = loop {
            let rest = &self.text.as_bytes()[self.taken..];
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
                _ if rest.is_empty() => return Ok(false),
                _ => break (rest.len(), 0),
            }
        };
        self.take(0..length, ending);
        Ok(true)
    }

    /// Takes the next line, or all that is left if `whole`.
    pub fn next_record(&mut self, whole: bool) -> Result<bool> {
        if !whole {
            return self.next_line();
        }
        while !self.is_exhausted() {
            self.read_more()?;
        }
        self.take(0..self.rest().len(), 0);
        Ok(!self.record.is_empty())
    }
}
