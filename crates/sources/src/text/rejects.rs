//! Keeps the records that `badRecordsPath` takes out of a query, as lines of JSON.
//!
//! The file for a piece of the input is named after that piece and the way in which it is read. So a retry, or a later
//! query, writes the same file again, and no record is there twice.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use favilla_common::{Options, Result, raw_text};
use favilla_records::Fault;
use favilla_records::json::write_string;

use super::input::TextInput;
use crate::format::SplitRead;
use crate::store::Location;

pub const OPTION: &str = "badRecordsPath";

/// Pieces have a size of their own, because that of splits depends on the cluster.
const PIECE_BYTES: u64 = 16 << 20;
const FILE_BYTES: usize = 8 << 20;

/// The options with the mode that `badRecordsPath` implies.
pub fn with_mode(options: &Options) -> Options {
    let mut options = options.clone();
    if options.get(OPTION).is_some() && options.get("mode").is_none() {
        options.set("mode", "DROPMALFORMED");
    }
    options
}

/// The pieces that start in a split of a file that can be split.
pub fn pieces(split: &SplitRead) -> Vec<Range<u64>> {
    let starts = (split.start.next_multiple_of(PIECE_BYTES)..split.end).step_by(PIECE_BYTES as usize);
    starts.map(|start| start..split.input.entry.bytes.min(start + PIECE_BYTES)).collect()
}

pub struct Rejects {
    folder: Location,
    name: String,
    files_written: usize,
    text: String,
}

impl Rejects {
    pub fn folder(options: &Options, config: &favilla_common::Config) -> Result<Option<Location>> {
        options.get(OPTION).map(|path| Location::of(path, config)).transpose()
    }

    pub fn new(split: &SplitRead, piece: &Range<u64>) -> Result<Option<Self>> {
        let Some(folder) = Self::folder(&split.options, &split.config)? else { return Ok(None) };
        let entry = &split.input.entry;
        let options = Vec::from_iter(split.options.iter().filter(|(key, _)| !key.contains("fs.")));
        let reading =
            (entry.location.to_string(), entry.bytes, entry.modified_micros, entry.version, &split.schema, options);
        let name = format!(
            "{:016x}-{:05}",
            BuildHasherDefault::<DefaultHasher>::new().hash_one(reading),
            piece.start / PIECE_BYTES
        );
        Ok(Some(Self { folder, name, files_written: 0, text: String::new() }))
    }

    /// Adds the record that `input` last gave.
    pub fn add(&mut self, input: &mut TextInput, fault: &Fault) -> Result<()> {
        self.text.push_str("{\"path\":");
        write_string(&input.url(), &mut self.text);
        write!(self.text, ",\"line\":{},\"reason\":", input.line()?).expect("a string takes any text");
        write_string(&fault.to_string(), &mut self.text);
        self.text.push_str(",\"record\":");
        write_string(&String::from_utf8_lossy(&raw_text::to_bytes(input.record())), &mut self.text);
        self.text.push_str("}\n");
        if self.text.len() >= FILE_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.text.is_empty() {
            let file = self.folder.join(&format!("bad-{}-{:03}.json", self.name, self.files_written));
            file.put(std::mem::take(&mut self.text).into_bytes())?;
            self.files_written += 1;
        }
        Ok(())
    }
}
