//! Finds the records in a range of an XML file.
//!
//! Whether a tag starts a record depends on all before it, so the bounds of a split are found by skimming the file from
//! its start, once in each process.
//!
//! Spark stops at the first broken tag of a file, and puts the whole file in the column for corrupt records. A small
//! file is read in that way. In a large one, which tasks share, each record stands for itself, as it does for
//! Spark's legacy parser.

use std::io::Read;
use std::ops::Range;

use favilla_common::{Config, Options, Result};
use favilla_records::Fault;
use favilla_records::xml::tags::{Role, RowTag, Tag, element_end, is_balanced, next_tag};

use crate::errors::damaged;
use crate::settings::option_or;
use crate::store::InputFile;
use crate::text::advice::Finding;
use crate::text::charset::Charset;
use crate::text::codec::Codec;
use crate::text::errors::row_tag_missing;
use crate::text::input::{self, CHUNK_BYTES, MAX_RECORD_BYTES, TextInput};
use crate::text::settings::LEGACY_XML_PARSER;
use crate::text::{landmarks, rejects};

const SMALL_BYTES: u64 = 4 << 20;

pub const NO_RECORDS: &str = "no records";

pub fn row_tag(options: &Options) -> Result<RowTag> {
    let name = options.get("rowTag").ok_or_else(|| row_tag_missing("rowTag"))?.trim().into();
    Ok(RowTag { name, ignores_prefix: options.flag("ignoreNamespace")?.unwrap_or(false) })
}

fn is_document(options: &Options) -> Result<bool> {
    Ok(options.flag("multiLine")?.unwrap_or(true))
}

pub fn can_split(url: &str, bytes: u64, options: &Options) -> bool {
    match is_document(options) {
        Ok(false) => input::can_split(url, options),
        _ => bytes > SMALL_BYTES && Codec::of_file(url) == Codec::None,
    }
}

/// The start of the first record at or after `position`, or else the end of the file.
fn record_start(file: &InputFile, position: u64, row_tag: &RowTag) -> Result<u64> {
    if position == 0 || position >= file.entry.bytes {
        return Ok(position);
    }
    // These are places between records.
    let landmarks = landmarks::of(&file.entry, format!("records {} {}", row_tag.name, row_tag.ignores_prefix));
    let mut landmarks = landmarks.lock();
    let (mut base, _) = landmarks::before(&landmarks, position);
    let (mut reader, mut bytes) = (file.reader(base), Vec::new());
    loop {
        let wanted = CHUNK_BYTES.max(bytes.len() as u64);
        bytes.reserve(wanted as usize);
        if reader.by_ref().take(wanted).read_to_end(&mut bytes).map_err(damaged)? == 0 {
            return Ok(file.entry.bytes);
        }
        let mut at = 0;
        let done = loop {
            at = match next_tag(&bytes, at) {
                Err(resume) => break resume,
                Ok(tag) if !row_tag.starts_record(&tag) => tag.end,
                Ok(tag) if base + tag.start as u64 >= position => return Ok(base + tag.start as u64),
                Ok(tag) => match element_end(&bytes, &tag) {
                    Some(end) => end,
                    None => break tag.start,
                },
            };
        };
        bytes.drain(..done);
        base += done as u64;
        landmarks.insert(base, 0);
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(input::record_too_large());
        }
    }
}

pub enum Step {
    /// It is the input's last record.
    Record,
    /// The input's last record is text that is no record, or only the start of one.
    Broken(Fault),
    End,
}

pub struct Records {
    pub input: TextInput,
    /// `None` if each line is a record.
    row_tag: Option<RowTag>,
    /// Whether all of the file is in the input's buffer, and is read as Spark does.
    is_small: bool,
    pub stops_at_misfit: bool,
    outside: Outside,
    has_records: bool,
    /// Whether an element other than the root lies outside the records.
    pub has_content: bool,
    is_stopped: bool,
    pub finding: Option<Finding>,
}

/// The elements around the records.
#[derive(Default)]
struct Outside {
    open: Vec<Box<[u8]>>,
    has_started: bool,
    has_root: bool,
    /// Whether the last tag was an end tag that belongs to no record.
    has_closed: bool,
}

impl Outside {
    /// Takes a text and the tag after it. Gives what keeps them from being well formed.
    fn check(&mut self, text: &str, tag: Option<(&Tag, &str)>, is_record: bool) -> Option<&'static str> {
        let was_started = std::mem::replace(&mut self.has_started, true) || !text.is_empty();
        let is_reference = |after: &str| {
            after.split_once(';').is_some_and(|(name, _)| !name.is_empty() && !name.contains([' ', '\n', '&']))
        };
        if self.open.is_empty() && !text.trim().is_empty() {
            return Some("there is text outside the root element");
        } else if !text.split('&').skip(1).all(is_reference) {
            return Some("an & starts no reference");
        }
        let (tag, written) = tag?;
        match tag.role {
            Role::Other => {
                return (was_started && written.starts_with("<?xml "))
                    .then_some("the declaration is not at the very start");
            }
            Role::End => {
                return (self.open.pop().as_deref() != Some(tag.name))
                    .then_some("an end tag does not match its start tag");
            }
            _ if self.open.is_empty() && self.has_root => return Some("there are two root elements"),
            Role::Start if !is_record => self.open.push(tag.name.into()),
            _ => {}
        }
        self.has_root = true;
        None
    }
}

impl Records {
    pub fn open(file: &InputFile, range: Range<u64>, options: &Options, config: &Config) -> Result<Self> {
        let is_legacy = option_or(options, "useLegacyXMLParser", config, LEGACY_XML_PARSER)?;
        let row_tag = is_document(options)?.then(|| row_tag(options)).transpose()?;
        let mut input = match &row_tag {
            None => TextInput::lines(file, range, Charset::of(options)?, options)?,
            Some(row_tag) => {
                let (charset, size) = (input::document_charset(file, options)?, file.entry.bytes);
                let range = match charset == Charset::UTF_8 || charset.is_single_byte() {
                    true => record_start(file, range.start, row_tag)?..record_start(file, range.end, row_tag)?,
                    // Tags are not found among the bytes of other encodings, so the first split takes all.
                    false if range.start == 0 => 0..size,
                    false => size..size,
                };
                TextInput::exactly(file, range, charset, options)?
            }
        };
        let stops_at_misfit = row_tag.is_some() && !is_legacy;
        let may_be_small = stops_at_misfit && file.entry.bytes <= SMALL_BYTES && options.get(rejects::OPTION).is_none();
        while may_be_small && !input.is_exhausted() && input.rest().len() as u64 <= 2 * SMALL_BYTES {
            input.read_more()?;
        }
        let is_small = may_be_small && input.is_exhausted();
        let outside = Outside::default();
        Ok(Self {
            input,
            row_tag,
            is_small,
            stops_at_misfit,
            outside,
            has_records: false,
            has_content: false,
            is_stopped: false,
            finding: None,
        })
    }

    /// What the column for corrupt records gets for the last record.
    pub fn source(&self) -> &str {
        if self.is_small { self.input.buffered() } else { self.input.record() }
    }

    /// To be called when the last record was not well formed.
    pub fn after_fault(&mut self) {
        if self.is_small && !self.is_stopped && !is_balanced(self.input.record().as_bytes()) {
            self.stop("the tags of a record do not match");
        }
    }

    fn stop(&mut self, reason: &str) {
        self.is_stopped = true;
        let advice = "With the option useLegacyXMLParser or badRecordsPath, the records after that are read too.";
        self.finding = Some(Finding::new("broken", format!("is read only up to where {reason}. {advice}")));
    }

    pub fn next(&mut self) -> Result<Step> {
        let Some(row_tag) = &self.row_tag else {
            return Ok(if self.input.next_line()? { Step::Record } else { Step::End });
        };
        let mut is_cut = false;
        while !self.is_stopped {
            let rest = self.input.rest();
            let tag = next_tag(rest.as_bytes(), 0).ok();
            let is_record = tag.as_ref().is_some_and(|tag| row_tag.starts_record(tag));
            let end =
                tag.as_ref().and_then(|tag| if is_record { element_end(rest.as_bytes(), tag) } else { Some(tag.end) });
            if end.is_none() && !self.input.is_exhausted() {
                self.input.read_more()?;
                continue;
            }
            let start = tag.as_ref().map_or_else(|| rest.find('<').unwrap_or(rest.len()), |tag| tag.start);
            let written = tag.as_ref().map(|tag| (tag, &rest[start..tag.end]));
            if let Some(reason) =
                self.is_small.then(|| self.outside.check(&rest[..start], written, is_record)).flatten()
            {
                self.input.take(0..end.unwrap_or(rest.len()), 0);
                self.stop(reason);
                return Ok(Step::Broken(Fault::Syntax(format!("The XML is malformed: {reason}"))));
            }
            let Some(tag) = tag else { break };
            let is_outer_start = !is_record && matches!(tag.role, Role::Start | Role::Empty);
            self.has_content |= is_outer_start && self.outside.open.len() + usize::from(tag.role == Role::Empty) > 1;
            if tag.role != Role::Other {
                // Records need no root here.
                self.outside.has_root |= is_outer_start || !self.input.starts_file;
                self.outside.has_closed = tag.role == Role::End;
            }
            self.has_records |= is_record;
            self.input.take(start..end.unwrap_or(rest.len()), 0);
            match end {
                Some(_) if is_record => return Ok(Step::Record),
                Some(_) => {}
                None => (is_cut, self.is_stopped) = (true, true),
            }
        }
        let is_unclosed = match self.is_small {
            true => !self.outside.open.is_empty(),
            false => self.input.ends_file && self.has_records && self.outside.has_root && !self.outside.has_closed,
        };
        if is_cut || (is_unclosed && !self.is_stopped) {
            self.finding =
                Some(Finding::new("cut", "ends before its elements are closed, so it was probably cut short."));
        } else if self.input.starts_file && self.input.ends_file && !self.has_records && !self.is_stopped {
            let text = format!("has no element <{}>. Check the option rowTag, in which case matters.", row_tag.name);
            self.finding = Some(Finding::new(NO_RECORDS, text));
        }
        Ok(if is_cut {
            Step::Broken(Fault::Syntax("The XML is malformed: a record is not closed".into()))
        } else {
            Step::End
        })
    }
}
