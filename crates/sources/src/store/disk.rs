//! The local file system, used directly: synchronous calls are much cheaper than those of an object store's client.

use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use favilla_common::Result;
use favilla_common::errors::unsupported;

use super::{Entry, Location, threads};
use crate::errors;

/// Others may delete the empty folders and the temporary files that an operation has just made.
const MAX_TRIES: usize = 10;
const NAMES_PER_THREAD: usize = 512;

pub struct Disk<'a>(pub &'a Location);

pub fn entry(location: Location, metadata: &fs::Metadata) -> Entry {
    let modified_micros = metadata.mtime().saturating_mul(1_000_000).saturating_add(metadata.mtime_nsec() / 1000);
    Entry { location, is_folder: metadata.is_dir(), bytes: metadata.len(), modified_micros, version: 0 }
}

impl Disk<'_> {
    pub fn entry(&self) -> Result<Option<Entry>> {
        Ok(self.if_present(fs::metadata(self.path()))?.map(|metadata| entry(self.0.clone(), &metadata)))
    }

    pub fn file(&self) -> Result<Option<Entry>> {
        Ok(self.entry()?.filter(|entry| !entry.is_folder))
    }

    pub fn list(&self) -> Result<Vec<Entry>> {
        self.describe(&self.names()?)
    }

    pub fn list_after(&self, name: &str) -> Result<Vec<Entry>> {
        let mut names = self.names()?;
        names.retain(|item| item.file_name().as_encoded_bytes() > name.as_bytes());
        Ok(self.describe(&names)?.into_iter().filter(|entry| !entry.is_folder).collect())
    }

    pub fn files_below(&self) -> Result<Vec<Entry>> {
        let (mut files, mut pending) = (Vec::new(), self.list()?);
        while let Some(entry) = pending.pop() {
            if !entry.is_folder {
                files.push(entry);
            } else if !entry.location.is_link() {
                pending.extend(Disk(&entry.location).list()?);
            }
        }
        Ok(files)
    }

    fn names(&self) -> Result<Vec<DirEntry>> {
        let items = self.if_present(fs::read_dir(self.path()).and_then(Iterator::collect))?;
        Ok(items.unwrap_or_default())
    }

    fn describe(&self, names: &[DirEntry]) -> Result<Vec<Entry>> {
        let describe = |item: &DirEntry| {
            let location = self.0.at(item.path());
            if location.name().is_empty() {
                return Err(unsupported(format_args!("a file name that is not UTF-8 ({location})")));
            }
            // Asking through the open folder spares the system a walk along the whole path.
            match Disk(&location).if_present(item.metadata())? {
                Some(metadata) if metadata.is_symlink() => Disk(&location).entry(),
                metadata => Ok(metadata.map(|metadata| entry(location, &metadata))),
            }
        };
        Ok(threads::on_disk(names, NAMES_PER_THREAD, describe)?.into_iter().flatten().collect())
    }

    pub fn open(&self) -> Result<Option<(File, fs::Metadata)>> {
        self.if_present(File::open(self.path()).and_then(|file| file.metadata().map(|metadata| (file, metadata))))
    }

    pub fn get(&self) -> Result<Option<Bytes>> {
        Ok(self.if_present(fs::read(self.path()))?.map(Bytes::from))
    }

    pub fn put(&self, content: Vec<u8>) -> Result<()> {
        self.checked(self.publish(&content, true, |temporary| fs::rename(temporary, self.path())))
    }

    pub fn put_if_absent(&self, content: Vec<u8>) -> Result<bool> {
        self.link(content, true)
    }

    pub fn link(&self, content: Vec<u8>, sync: bool) -> Result<bool> {
        let link = |temporary: &Path| match fs::hard_link(temporary, self.path()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => result.map(|()| true),
        };
        self.checked(self.publish(&content, sync, link))
    }

    /// Writes `content` under a hidden name beside this one, and lets `give_name` make it visible.
    fn publish<T>(&self, content: &[u8], sync: bool, give_name: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let temporary = self.path().with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4()));
        let result = in_new_folders(self.path(), || {
            let mut file = File::create(&temporary)?;
            file.write_all(content)?;
            if sync {
                file.sync_data()?;
            }
            give_name(&temporary)
        });
        fs::remove_file(&temporary).ok();
        result
    }

    pub fn move_to(&self, target: &Location) -> Result<()> {
        let rename = || match fs::rename(self.path(), &target.path) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.path().symlink_metadata().is_err() => Ok(()),
            result => result,
        };
        Disk(target).checked(in_new_folders(&target.path, rename))
    }

    pub fn create(&self) -> Result<File> {
        self.checked(File::create(self.path()))
    }

    pub fn sync(&self) -> Result<()> {
        self.if_present(File::open(self.path()).and_then(|file| file.sync_all())).map(drop)
    }

    pub fn create_folder_if_absent(&self) -> Result<bool> {
        match fs::create_dir(self.path()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => self.checked(result).map(|()| true),
        }
    }

    pub fn delete(&self) -> Result<()> {
        let is_folder = self.path().symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        self.if_present(if is_folder { fs::remove_dir_all(self.path()) } else { fs::remove_file(self.path()) })
            .map(drop)
    }

    pub fn try_lock(&self) -> Result<Option<File>> {
        let file = self.if_present(File::open(self.path()))?;
        Ok(file.filter(|file| !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))))
    }

    fn path(&self) -> &Path {
        &self.0.path
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| errors::storage(self.0, error))
    }

    fn if_present<T>(&self, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            result => self.checked(result).map(Some),
        }
    }
}

/// Runs `create`, which makes `path`, again after making the folders that it missed.
fn in_new_folders<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..MAX_TRIES {
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => match path.parent().map(fs::create_dir_all) {
                Some(Err(error)) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {
                    return Err(error);
                }
                _ => {}
            },
            result => return result,
        }
    }
    create()
}

/// Exactly `length` bytes from `start`.
pub fn read_range(file: &File, start: u64, length: usize) -> io::Result<Bytes> {
    // The standard library can read only into memory that has been cleared, which is another pass over it.
    let mut buffer = Vec::<u8>::with_capacity(length);
    while buffer.len() < length {
        let (done, rest) = (buffer.len(), buffer.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: `rest` has room for the bytes that are asked for.
        let count = unsafe { libc::pread(file.as_raw_fd(), rest, length - done, (start + done as u64) as _) };
        match usize::try_from(count).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            // SAFETY: that many more bytes have been written.
            Ok(count) => unsafe { buffer.set_len(done + count) },
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(buffer.into())
}
