//! What can be done with a [`Location`], on the disk and on stores alike.
//!
//! On an object store a folder exists while a file lies below it, and nothing is a link.

use std::fs::File;
use std::io;

use bytes::Bytes;
use favilla_common::{Result, rehearsal};
use itertools::Itertools;

use super::disk::Disk;
use super::overlay::{Overlay, move_in_rehearsal};
use super::remote::Remote;
use super::{Location, each};
use crate::errors;

/// A file or a folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub location: Location,
    pub is_folder: bool,
    pub bytes: u64,
    pub modified_micros: i64,
    /// Tells apart the contents of an object, whose time counts whole seconds. Zero on the disk.
    pub version: u64,
}

impl Entry {
    /// A folder of which only the name is known.
    pub fn folder(location: Location) -> Self {
        Self { location, is_folder: true, bytes: 0, modified_micros: 0, version: 0 }
    }
}

/// Calls the method of this name on the disk or on the store.
macro_rules! on_real {
    ($location:expr, $($call:tt)*) => {
        match Remote::of($location)? {
            Some(remote) => remote.$($call)*,
            None => Disk($location).$($call)*,
        }
    };
}

pub(super) use on_real;

/// Calls it on a rehearsal's overlay instead, if [`Overlay`]'s constructor of this name gives one.
macro_rules! on_any {
    ($location:expr, $overlay:ident, $($call:tt)*) => {
        match Overlay::$overlay($location) {
            Some(overlay) => overlay.$($call)*,
            None => on_real!($location, $($call)*),
        }
    };
}

impl Location {
    pub fn entry(&self) -> Result<Option<Entry>> {
        on_any!(self, if_changed, entry())
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.entry()?.is_some())
    }

    /// The entry of a file. On a store this is cheaper than [`Self::entry`], which also looks for a folder.
    pub fn file(&self) -> Result<Option<Entry>> {
        on_any!(self, if_changed, file())
    }

    pub fn is_link(&self) -> bool {
        self.is_local() && self.path.is_symlink()
    }

    /// In a rehearsal, whether something that was there before shows here.
    pub fn predates_rehearsal(&self) -> Result<bool> {
        Overlay::of(self).map_or(Ok(false), |overlay| overlay.has_real())
    }

    /// What this folder holds, in order of name; nothing if it does not exist.
    pub fn list(&self) -> Result<Vec<Entry>> {
        on_any!(self, if_changed, list()).map(by_name)
    }

    /// The files of this folder whose names sort after `name`, in order.
    pub fn list_after(&self, name: &str) -> Result<Vec<Entry>> {
        on_any!(self, if_changed, list_after(name)).map(by_name)
    }

    /// All files below this folder, hidden ones too, in no order. Links to folders are not followed.
    pub fn files_below(&self) -> Result<Vec<Entry>> {
        on_any!(self, if_changed, files_below())
    }

    /// The whole content of a small file, if it exists.
    pub fn get(&self) -> Result<Option<Bytes>> {
        on_any!(self, if_changed, get())
    }

    /// Creates or replaces a file with all of its content in one step, and the folders above it.
    pub fn put(&self, content: Vec<u8>) -> Result<()> {
        on_any!(self, of, put(content))
    }

    /// As [`Self::put`], but returns false if the name is taken.
    ///
    /// On a store, finding the very same content counts as success, since it may stem from a request that was retried.
    pub fn put_if_absent(&self, content: Vec<u8>) -> Result<bool> {
        on_any!(self, of, put_if_absent(content))
    }

    /// As [`Self::put_if_absent`], without waiting until the content is on the disk.
    pub(crate) fn put_if_absent_unsynced(&self, content: Vec<u8>) -> Result<bool> {
        if self.is_on_real_disk() { Disk(self).link(content, false) } else { self.put_if_absent(content) }
    }

    /// Fails if the store would let [`Self::put_if_absent`] replace this file, which holds `content`.
    pub fn check_exclusive(&self, content: Vec<u8>) -> Result<()> {
        Remote::for_writing(self)?.map_or(Ok(()), |remote| remote.check_exclusive(content))
    }

    /// Moves a file or folder, unless it is already gone. Only on the disk and within HDFS is that one step.
    pub fn move_to(&self, target: &Self) -> Result<()> {
        match Remote::of(self)? {
            _ if rehearsal::current().is_some() => return move_in_rehearsal(self, target),
            None if target.is_local() => return Disk(self).move_to(target),
            Some(remote) if remote.can_rename_to(target) => return remote.rename(target),
            _ => {}
        }
        let Some(entry) = self.entry()? else { return Ok(()) };
        let files = if entry.is_folder { self.files_below()? } else { vec![entry] };
        copy_files(&files, self, target)?;
        self.delete()
    }

    /// Waits until this file or folder would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        if self.is_on_real_disk() { Disk(self).sync() } else { Ok(()) }
    }

    /// Creates this folder in one that exists. Returns false if the name is taken. Does nothing on a store.
    pub fn create_folder_if_absent(&self) -> Result<bool> {
        match Overlay::of(self) {
            _ if !self.is_local() => Ok(true),
            Some(overlay) => overlay.create_folder_if_absent(),
            None => Disk(self).create_folder_if_absent(),
        }
    }

    /// Deletes a file, or a folder with all that it holds, unless it is already gone. Links are not followed.
    pub fn delete(&self) -> Result<()> {
        on_any!(self, of, delete())
    }

    /// Returns whether this was an empty folder, which is now gone.
    pub fn delete_if_empty(&self) -> bool {
        if let Some(overlay) = Overlay::of(self) {
            return overlay.delete_if_empty();
        }
        match Remote::of(self) {
            Ok(None) => std::fs::remove_dir(&self.path).is_ok(),
            remote => remote.is_ok_and(|remote| remote.is_some_and(|remote| remote.delete_if_empty())),
        }
    }

    /// Locks this file until the result is dropped or the process ends.
    /// `None` if it is locked already, or gone, or on a store.
    pub fn try_lock(&self) -> Result<Option<File>> {
        match Overlay::of(self) {
            _ if !self.is_local() => Ok(None),
            Some(overlay) => overlay.try_lock(),
            None => Disk(self).try_lock(),
        }
    }

    fn is_on_real_disk(&self) -> bool {
        self.is_local() && rehearsal::current().is_none()
    }
}

impl Remote {
    /// `None` in a rehearsal too, whose changes must take the way through the overlay.
    fn for_writing(location: &Location) -> Result<Option<Self>> {
        if rehearsal::current().is_some() { Ok(None) } else { Self::of(location) }
    }
}

fn by_name(mut entries: Vec<Entry>) -> Vec<Entry> {
    // They share a folder, so their whole paths compare as their names do, and need no parsing.
    entries.sort_unstable_by(|a, b| a.location.path.as_os_str().cmp(b.location.path.as_os_str()));
    entries
}

/// Deletes those of the files that exist, in as few requests as their stores allow.
pub fn delete_files(files: &[Location]) -> Result<()> {
    for files in files.chunk_by(|a, b| a.bucket == b.bucket) {
        match Remote::for_writing(&files[0])? {
            Some(remote) => remote.delete_files(files)?,
            None => files.iter().try_for_each(Location::delete)?,
        }
    }
    Ok(())
}

/// Copies the `files` at or below `from` to the same paths at or below `to`. Skips those that have gone.
pub fn copy_files(files: &[Entry], from: &Location, to: &Location) -> Result<()> {
    let moves = files.iter().filter_map(|file| Some((file, to.join(file.location.relative_to(from)?)))).collect_vec();
    let copy = |(file, target): &(&Entry, Location)| match Remote::for_writing(&file.location)? {
        Some(remote) if remote.can_copy_to(target, file.bytes) => remote.copy(target),
        _ => copy_through_here(&file.location, target),
    };
    each(&moves, copy).map(drop)
}

pub(super) fn copy_through_here(file: &Location, target: &Location) -> Result<()> {
    let Some(input) = file.open_if_present(u64::MAX)? else { return Ok(()) };
    target.parent().as_ref().map(crate::create_folders).transpose()?;
    let mut output = target.create()?;
    let copied = io::copy(&mut input.reader(0), &mut output);
    // Whoever deleted the file may have deleted its copy too, which must then stay away.
    if !file.is_local() && !target.is_local() && file.file()?.is_none() {
        return Ok(());
    }
    copied.map_err(|error| errors::storage(target, error))?;
    output.finish().map(drop)
}
