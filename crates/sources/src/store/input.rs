//! Opens and reads data files.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use favilla_common::{Config, Error, Result};
use favilla_plan::DataFile;
use futures::future::RemoteHandle;

use super::disk::{self, Disk};
use super::overlay::Overlay;
use super::ranges::{MAX_REQUEST_BYTES, MIN_REQUEST_BYTES, Object};
use super::remote::Remote;
use super::threads::{start, wait};
use super::{Entry, Location};
use crate::{errors, journal};

/// How many files of a store a task opens ahead of the one that it reads.
const FILES_AHEAD: usize = 16;

/// An open data file. Clones share the handle, and each read names its own position.
#[derive(Clone)]
pub struct InputFile {
    /// As it is now, which may differ from when it was listed.
    pub entry: Arc<Entry>,
    open: Arc<Open>,
}

struct Open {
    content: Content,
    bytes_read: AtomicU64,
}

enum Content {
    Disk(File),
    Store(Object),
}

impl Location {
    pub fn open(&self) -> Result<InputFile> {
        InputFile::find(self, 0)
    }

    pub(super) fn open_if_present(&self, expected_bytes: u64) -> Result<Option<InputFile>> {
        InputFile::at(self, self, expected_bytes)
    }
}

impl InputFile {
    pub fn of(file: &DataFile, config: &Config) -> Result<Self> {
        Self::find(&Location::of(&file.url, config)?, file.bytes)
    }

    fn find(listed: &Location, expected_bytes: u64) -> Result<Self> {
        if let Some(input) = listed.open_if_present(expected_bytes)? {
            return Ok(input);
        }
        // A committed file may still be staged, and may be moved into place at any moment.
        for location in journal::staged_candidates(listed)?.iter().chain([listed]) {
            if let Some(input) = Self::at(location, listed, expected_bytes)? {
                return Ok(input);
            }
        }
        Err(errors::file_not_found(listed.escaped()))
    }

    /// The file at `location`, under the name `listed`.
    fn at(location: &Location, listed: &Location, expected_bytes: u64) -> Result<Option<Self>> {
        let overlay = Overlay::of(location);
        let Some(location) = overlay.as_ref().map_or(Some(location), Overlay::source) else { return Ok(None) };
        let Some(remote) = Remote::of(location)? else {
            let input = |(file, metadata)| Self::new(disk::entry(listed.clone(), &metadata), Content::Disk(file));
            return Ok(Disk(location).open()?.map(input));
        };
        let Some(mut object) = wait(Object::open(remote, expected_bytes))? else { return Ok(None) };
        if location != listed {
            object.moves_to(Remote::of(listed)?);
        }
        Ok(Some(Self::new(Entry { location: listed.clone(), ..object.entry() }, Content::Store(object))))
    }

    fn new(entry: Entry, content: Content) -> Self {
        Self { entry: Arc::new(entry), open: Arc::new(Open { content, bytes_read: AtomicU64::new(0) }) }
    }

    /// The bytes read through this handle and its clones since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.open.bytes_read.swap(0, Ordering::Relaxed)
    }

    /// Why the store did not deliver, if a read failed that way. The file itself may well be sound.
    pub fn failure(&self) -> Option<Error> {
        if let Content::Store(object) = &self.open.content { object.failure() } else { None }
    }

    /// What has been fetched from a store and is still held.
    pub fn buffered_bytes(&self) -> usize {
        if let Content::Store(object) = &self.open.content { object.buffered_bytes() } else { 0 }
    }

    /// Announces the ranges that will be read next. A store starts to send them.
    pub fn prefetch(&self, ranges: impl IntoIterator<Item = Range<u64>>) {
        if let Content::Store(object) = &self.open.content {
            object.announce(ranges.into_iter().collect());
        }
    }

    /// Exactly `length` bytes from `start`.
    pub fn read_range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.entry.bytes {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.open.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        match &self.open.content {
            Content::Disk(file) => disk::read_range(file, start, length),
            Content::Store(object) => object.read_range(start, length).map_err(io::Error::other),
        }
    }

    /// Reads from `start` to the end of the file. On the disk it does not buffer.
    pub fn reader(&self, start: u64) -> InputReader {
        InputReader { input: self.clone(), start, position: start, fetched: Bytes::new() }
    }
}

pub struct InputReader {
    input: InputFile,
    start: u64,
    position: u64,
    /// What a store has sent from `position` on.
    fetched: Bytes,
}

impl Read for InputReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.input.open.content {
            Content::Disk(file) => file.read_at(buffer, self.position)?,
            Content::Store(object) => {
                if self.fetched.is_empty() && self.position < self.input.entry.bytes {
                    // Requests grow with what has been read, so a look at a header stays cheap.
                    let streamed = self.position - self.start;
                    let length = (4 * streamed).min(MAX_REQUEST_BYTES);
                    self.fetched = object.read_some(self.position, length).map_err(io::Error::other)?;
                    if streamed >= MIN_REQUEST_BYTES {
                        object.read_ahead(self.position + self.fetched.len() as u64, length);
                    }
                }
                let count = buffer.len().min(self.fetched.len());
                self.fetched.copy_to_slice(&mut buffer[..count]);
                count
            }
        };
        self.position += count as u64;
        self.input.open.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Opens the files of one task in order. On a store, it hides the wait for each behind the reading of those before.
#[derive(Default)]
pub struct Opener {
    opening: VecDeque<(String, RemoteHandle<Result<Option<Object>>>)>,
}

impl Opener {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts to open the first of the files that are still to be read.
    pub fn ahead<'a>(&mut self, upcoming: impl Iterator<Item = &'a DataFile>, config: &Config) {
        let mut started = std::mem::take(&mut self.opening);
        for file in upcoming.take(FILES_AHEAD).take_while(|file| !file.url.starts_with("file:")) {
            if let Some(position) = started.iter().position(|(url, _)| *url == file.url) {
                self.opening.extend(started.remove(position));
            } else if let Ok(location) = Location::of(&file.url, config)
                && Overlay::if_changed(&location).is_none()
                && let Ok(Some(remote)) = Remote::of(&location)
            {
                self.opening.push_back((file.url.clone(), start(Object::open(remote, file.bytes))));
            }
        }
        // The caller may or may not count the file that it is about to open as upcoming.
        self.opening.extend(started.pop_front());
    }

    pub fn open(&mut self, file: &DataFile, config: &Config) -> Result<InputFile> {
        let position = self.opening.iter().position(|(url, _)| *url == file.url);
        let started = position.and_then(|position| self.opening.remove(position));
        match started.map(|(_, opening)| wait(opening)).transpose()?.flatten() {
            Some(object) => Ok(InputFile::new(object.entry(), Content::Store(object))),
            None => InputFile::of(file, config),
        }
    }
}
