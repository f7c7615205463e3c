//! In a rehearsal, keeps every change in the scratch folder, where later reads see it.
//!
//! `written/` mirrors the real paths and holds what was written. `removed/` mirrors them too, and a mark there hides the
//! real files at and below that path. All state is on the disk, so executors share it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use favilla_common::{Result, rehearsal};
use itertools::Itertools;

use super::disk::Disk;
use super::files::{copy_through_here, on_real};
use super::remote::Remote;
use super::{Entry, Location};
use crate::errors;

const MARK: &str = ".favilla-removed";

pub struct Overlay<'a> {
    real: &'a Location,
    written: Location,
    removed: PathBuf,
}

impl<'a> Overlay<'a> {
    /// `None` outside a rehearsal, and for its own files.
    pub fn of(real: &'a Location) -> Option<Self> {
        let scratch = &rehearsal::current()?.scratch;
        let store = match &real.bucket {
            Some(bucket) => format!("{:?}-{}", bucket.kind, bucket.authority),
            None if real.path.starts_with(scratch) => return None,
            None => "disk".into(),
        };
        let mirror = |tree: &str| -> PathBuf {
            scratch.join(tree).join(&store).components().chain(real.path.components().skip(1)).collect()
        };
        Some(Self { real, written: Location { bucket: None, path: mirror("written") }, removed: mirror("removed") })
    }

    /// As [`Self::of`], but also `None` if the real files will do.
    pub fn if_changed(real: &'a Location) -> Option<Self> {
        Self::of(real).filter(|own| own.is_written() || own.removed.exists() || !own.shows_real())
    }

    fn is_written(&self) -> bool {
        self.written.path.symlink_metadata().is_ok()
    }

    fn shows_real(&self) -> bool {
        !self.removed.ancestors().any(is_marked)
    }

    /// Where its content is read from, if anywhere.
    pub fn source(&self) -> Option<&Location> {
        if self.is_written() { Some(&self.written) } else { self.shows_real().then_some(self.real) }
    }

    /// Where its content is written to. A link to a real file may have stood there.
    pub fn destination(&self) -> Result<&Location> {
        self.make_folder(self.written.path.parent().unwrap_or(&self.written.path))?;
        fs::remove_file(&self.written.path).ok();
        Ok(&self.written)
    }

    fn make_folder(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).map_err(|error| errors::storage(self.real, error))
    }

    /// Whether some real file or folder shows here.
    pub fn has_real(&self) -> Result<bool> {
        Ok(self.shows_real() && on_real!(self.real, entry())?.is_some())
    }

    pub fn entry(&self) -> Result<Option<Entry>> {
        let Some(source) = self.source() else { return Ok(None) };
        Ok(on_real!(source, entry())?.map(|entry| Entry { location: self.real.clone(), ..entry }))
    }

    pub fn file(&self) -> Result<Option<Entry>> {
        Ok(self.entry()?.filter(|entry| !entry.is_folder))
    }

    pub fn list(&self) -> Result<Vec<Entry>> {
        let renamed = |entry: Entry| Entry { location: self.real.join(entry.location.name()), ..entry };
        let mut real = if self.shows_real() { on_real!(self.real, list())? } else { vec![] };
        real.retain(|entry| !is_marked(&self.removed.join(entry.location.name())));
        let all = Disk(&self.written).list()?.into_iter().map(renamed).chain(real);
        Ok(all.unique_by(|entry| entry.location.path.clone()).collect())
    }

    pub fn list_after(&self, name: &str) -> Result<Vec<Entry>> {
        Ok(self.list()?.into_iter().filter(|entry| !entry.is_folder && entry.location.name() > name).collect())
    }

    pub fn files_below(&self) -> Result<Vec<Entry>> {
        let mut files = Vec::new();
        for entry in self.list()? {
            if !entry.is_folder {
                files.push(entry);
            } else if !entry.location.is_link() {
                files.extend(entry.location.files_below()?);
            }
        }
        Ok(files)
    }

    pub fn get(&self) -> Result<Option<Bytes>> {
        let Some(source) = self.source() else { return Ok(None) };
        on_real!(source, get())
    }

    pub fn put(&self, content: Vec<u8>) -> Result<()> {
        Disk(&self.written).put(content)
    }

    pub fn put_if_absent(&self, content: Vec<u8>) -> Result<bool> {
        Ok(self.file()?.is_none() && Disk(&self.written).link(content, false)?)
    }

    pub fn create_folder_if_absent(&self) -> Result<bool> {
        if self.entry()?.is_some() { Ok(false) } else { self.make_folder(&self.written.path).map(|()| true) }
    }

    pub fn delete(&self) -> Result<()> {
        if self.has_real()? {
            self.make_folder(&self.removed)?;
            fs::write(self.removed.join(MARK), "").map_err(|error| errors::storage(self.real, error))?;
        }
        Disk(&self.written).delete()
    }

    pub fn delete_if_empty(&self) -> bool {
        let is_folder = self.entry().is_ok_and(|entry| entry.is_some_and(|entry| entry.is_folder));
        is_folder && self.list().is_ok_and(|entries| entries.is_empty()) && self.delete().is_ok()
    }

    pub fn try_lock(&self) -> Result<Option<File>> {
        self.source().filter(|source| source.is_local()).map_or(Ok(None), |source| Disk(source).try_lock())
    }
}

fn is_marked(removed: &Path) -> bool {
    removed.join(MARK).exists()
}

/// Moves file by file. A real one on the disk is linked to, so that renaming a large folder copies nothing.
pub fn move_in_rehearsal(from: &Location, to: &Location) -> Result<()> {
    let Some(entry) = from.entry()? else { return Ok(()) };
    if entry.is_folder {
        crate::create_folders(to)?;
        from.list()?
            .iter()
            .try_for_each(|entry| move_in_rehearsal(&entry.location, &to.join(entry.location.name())))?;
        return from.delete();
    }
    let (old, new) = (Overlay::of(from), Overlay::of(to));
    let destination = new.as_ref().map_or(Ok(to), Overlay::destination)?;
    match &old {
        None => Disk(from).move_to(destination)?,
        Some(old) if old.is_written() => Disk(&old.written).move_to(destination)?,
        Some(_) if from.is_local() && new.is_some() => {
            std::os::unix::fs::symlink(&from.path, &destination.path).map_err(|error| errors::storage(to, error))?;
        }
        Some(_) => copy_through_here(from, to)?,
    }
    from.delete()
}
