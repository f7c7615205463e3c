//! Where files live. Every access to storage goes through a [`Location`] or an [`InputFile`], and may block.
//!
//! Whole-object operations use `object_store`. Folders, locks and streaming use the file system directly: an object
//! store has no folders, its local listing hides names such as `a#1`, and synchronous reads are much cheaper.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use favilla_common::{Result, errors::unsupported};
use favilla_plan::DataFile;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::{errors, journal};

/// An absolute path without `.` or `..`. Shown as Spark shows it, `file:/a/b`, with nothing escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Location(PathBuf);

/// A file or a folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub location: Location,
    pub is_folder: bool,
    pub bytes: u64,
    pub modified_micros: i64,
}

impl Entry {
    fn new(location: Location, metadata: &fs::Metadata) -> Self {
        let modified_micros = metadata.mtime().saturating_mul(1_000_000).saturating_add(metadata.mtime_nsec() / 1000);
        Self { location, is_folder: metadata.is_dir(), bytes: metadata.len(), modified_micros }
    }
}

impl Location {
    /// Reads a path or a URL as Hadoop does: `%` and `#` are ordinary characters.
    pub fn parse(text: &str) -> Result<Self> {
        let path = match text.split_once(':').filter(|(scheme, rest)| !scheme.contains('/') && rest.starts_with('/')) {
            None => text.strip_prefix("file:").unwrap_or(text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => match rest.strip_prefix("//") {
                None => rest,
                Some(path) if path.starts_with('/') => path,
                Some(path) if path.starts_with("localhost/") => &path["localhost".len()..],
                Some(_) => return Err(unsupported(format_args!("a file URL that names a host ({text})"))),
            },
            Some((scheme, _)) => return Err(unsupported(format_args!("the {scheme}:// file system"))),
        };
        if path.is_empty() {
            return Err(errors::empty_path());
        }
        let mut normal = PathBuf::new();
        for part in std::path::absolute(path).map_err(|error| errors::storage(text, error))?.components() {
            if part == Component::ParentDir {
                normal.pop();
            } else {
                normal.push(part);
            }
        }
        Ok(Self(normal))
    }

    /// `relative` may have several parts.
    pub fn join(&self, relative: &str) -> Self {
        if relative.is_empty() { self.clone() } else { Self(self.0.join(relative)) }
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.parent().map(|parent| Self(parent.into()))
    }

    /// This location and the folders above it, nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The rest of this path, if it is `folder` or lies in it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        self.0.strip_prefix(&folder.0).ok()?.to_str()
    }

    /// The URL with odd characters escaped, as Spark's errors and `input_file_name` give it.
    pub fn escaped(&self) -> String {
        format!("file://{}", percent_escape(&self.0.to_string_lossy(), " \"#%<>?[\\]^`{|}"))
    }

    pub fn entry(&self) -> Result<Option<Entry>> {
        Ok(self.if_present(fs::metadata(&self.0))?.map(|metadata| Entry::new(self.clone(), &metadata)))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.entry()?.is_some())
    }

    pub fn is_link(&self) -> bool {
        self.0.is_symlink()
    }

    /// What this folder holds, in order of name; nothing if it does not exist.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in self.if_present(fs::read_dir(&self.0))?.into_iter().flatten() {
            let location = Self(self.checked(item)?.path());
            if location.name().is_empty() {
                return Err(unsupported(format_args!("a file name that is not UTF-8 ({location})")));
            }
            entries.extend(location.entry()?);
        }
        entries.sort_by(|a, b| a.location.name().cmp(b.location.name()));
        Ok(entries)
    }

    /// The whole content of a small file, if it exists.
    pub fn get(&self) -> Result<Option<Bytes>> {
        match block_on(async { LocalFileSystem::new().get(&self.key()?).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => self.checked(result).map(Some),
        }
    }

    /// Creates a file with all of its content in one step. Returns false if the name is taken.
    pub fn put_if_absent(&self, content: Vec<u8>) -> Result<bool> {
        let put = async { LocalFileSystem::new().put_opts(&self.key()?, content.into(), PutMode::Create.into()).await };
        match block_on(put) {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            result => self.checked(result).map(|_| true),
        }
    }

    /// Moves a file or folder, unless it is already gone.
    pub fn move_to(&self, target: &Self) -> Result<()> {
        match block_on(async { LocalFileSystem::new().rename(&self.key()?, &target.key()?).await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => target.checked(result),
        }
    }

    /// Creates or truncates a file in a folder that exists.
    pub fn create(&self) -> Result<File> {
        self.checked(File::create(&self.0))
    }

    /// Waits until this file or folder would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.if_present(File::open(&self.0).and_then(|file| file.sync_all())).map(drop)
    }

    /// Creates this folder in one that exists. Returns false if the name is taken.
    pub fn create_folder_if_absent(&self) -> Result<bool> {
        match fs::create_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => self.checked(result).map(|()| true),
        }
    }

    /// Deletes a file, or a folder with all that it holds, unless it is already gone. Links are not followed.
    pub fn delete(&self) -> Result<()> {
        let is_folder = self.0.is_dir() && !self.is_link();
        self.if_present(if is_folder { fs::remove_dir_all(&self.0) } else { fs::remove_file(&self.0) }).map(drop)
    }

    /// Returns whether this was an empty folder, which is now gone.
    pub fn delete_if_empty(&self) -> bool {
        fs::remove_dir(&self.0).is_ok()
    }

    /// Locks this file until the result is dropped or the process ends. `None` if it is locked already, or gone.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let file = self.if_present(File::open(&self.0))?;
        Ok(file.filter(|file| !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))))
    }

    fn key(&self) -> object_store::Result<object_store::path::Path> {
        Ok(object_store::path::Path::from_absolute_path(&self.0)?)
    }

    fn checked<T>(&self, result: Result<T, impl std::fmt::Display>) -> Result<T> {
        result.map_err(|error| errors::storage(self, error))
    }

    fn if_present<T>(&self, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            result => self.checked(result).map(Some),
        }
    }
}

/// Spells control characters, and the ASCII characters in `special`, as `%XX`.
pub fn percent_escape(text: &str, special: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control() || special.contains(character) {
            escaped += &format!("%{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Tokio would make a task that has used up its turn yield, which this caller cannot do.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::coop::unconstrained(work))
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "file:{}", Path::display(&self.0))
    }
}

/// An open data file. Clones share the handle, and each read names its own position.
#[derive(Clone)]
pub struct InputFile {
    /// As it is now, which may differ from when it was listed.
    pub entry: Arc<Entry>,
    file: Arc<File>,
    bytes_read: Arc<AtomicU64>,
}

impl InputFile {
    pub fn open(file: &DataFile) -> Result<Self> {
        let listed = Location::parse(&file.url)?;
        let open = |location: &Location| -> Result<Option<Self>> {
            let Some(file) = location.if_present(File::open(&location.0))? else { return Ok(None) };
            let entry = Entry::new(listed.clone(), &location.checked(file.metadata())?);
            Ok(Some(Self { entry: Arc::new(entry), file: Arc::new(file), bytes_read: Arc::default() }))
        };
        if let Some(input) = open(&listed)? {
            return Ok(input);
        }
        // A committed file may still be staged, and may be moved into place at any moment.
        for location in journal::staged_candidates(&listed)?.iter().chain([&listed]) {
            if let Some(input) = open(location)? {
                return Ok(input);
            }
        }
        Err(errors::file_not_found(listed.escaped()))
    }

    /// The bytes read through this handle and its clones since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.bytes_read.swap(0, Ordering::Relaxed)
    }

    /// Exactly `length` bytes from `start`.
    pub fn read_range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.entry.bytes {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // The standard library can read only into memory that has been cleared, which is another pass over it.
        let mut buffer = Vec::<u8>::with_capacity(length);
        while buffer.len() < length {
            let (done, rest) = (buffer.len(), buffer.spare_capacity_mut().as_mut_ptr().cast());
            // SAFETY: `rest` has room for the bytes that are asked for.
            let count = unsafe { libc::pread(self.file.as_raw_fd(), rest, length - done, (start + done as u64) as _) };
            match usize::try_from(count).map_err(|_| io::Error::last_os_error()) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                // SAFETY: that many more bytes have been written.
                Ok(count) => unsafe { buffer.set_len(done + count) },
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(buffer.into())
    }

    /// Reads from `start` to the end of the file, without buffering.
    pub fn reader(&self, start: u64) -> InputReader {
        InputReader { input: self.clone(), position: start }
    }
}

pub struct InputReader {
    input: InputFile,
    position: u64,
}

impl Read for InputReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        self.input.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
