//! Files and folders on a store, in terms of its objects.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use favilla_common::errors::unsupported;
use favilla_common::{Error, Result};
use futures::{StreamExt, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{Error as StoreError, ObjectMeta, ObjectStoreExt, PutMode};

use super::client::Client;
use super::location::Kind;
use super::threads::wait;
use super::{Entry, Location};
use crate::errors;

/// S3 copies no larger object in one request.
const MAX_S3_COPY_BYTES: u64 = 5 << 30;
/// How often to try a conditional write that collides with another one still under way.
const MAX_CREATE_TRIES: u32 = 8;

/// A location on a store.
#[derive(Clone)]
pub struct Remote {
    pub location: Location,
    pub client: Arc<Client>,
    pub key: Key,
}

impl Remote {
    /// `None` for a location on the disk.
    pub fn of(location: &Location) -> Result<Option<Self>> {
        let Some(bucket) = &location.bucket else { return Ok(None) };
        Ok(Some(Self { location: location.clone(), client: bucket.client()?.clone(), key: key(location)? }))
    }

    pub fn entry(&self) -> Result<Option<Entry>> {
        let file = if self.key.is_root() { None } else { self.file()? };
        // Some stores and tools stand in for a folder with an empty object of its name.
        if file.as_ref().is_none_or(|file| file.bytes == 0) && (self.holds_anything()? || self.key.is_root()) {
            return Ok(Some(Entry::folder(self.location.clone())));
        }
        Ok(file)
    }

    pub fn file(&self) -> Result<Option<Entry>> {
        Ok(self.if_present(wait(self.client.store.head(&self.key)))?.map(|meta| self.described(&meta)))
    }

    fn holds_anything(&self) -> Result<bool> {
        let Some(pages) = &self.client.pages else {
            // HDFS has real folders, which only the listing of their parent shows if they are empty.
            let Some(parent) = self.key.parent() else { return Ok(true) };
            let listed = self.checked(wait(self.client.store.list_with_delimiter(Some(&parent))))?;
            return Ok(listed.common_prefixes.contains(&self.key));
        };
        let (prefix, mut page_token) = ((!self.key.is_root()).then(|| format!("{}/", self.key)), None);
        loop {
            // A page may be empty and yet not the last.
            let max_keys = page_token.is_none().then_some(1);
            let options = PaginatedListOptions { max_keys, page_token, ..Default::default() };
            let page = self.checked(wait(pages.list_paginated(prefix.as_deref(), options)))?;
            if !page.result.objects.is_empty() || page.page_token.is_none() {
                return Ok(!page.result.objects.is_empty());
            }
            page_token = page.page_token;
        }
    }

    pub fn list(&self) -> Result<Vec<Entry>> {
        let listed = self.checked(wait(self.client.store.list_with_delimiter(Some(&self.key))))?;
        let folders: HashSet<_> = listed.common_prefixes.iter().collect();
        let is_marker =
            |meta: &ObjectMeta| meta.location == self.key || (meta.size == 0 && folders.contains(&meta.location));
        let files = listed.objects.iter().filter(|meta| !is_marker(meta)).map(|meta| self.described(meta));
        Ok(files.chain(folders.iter().map(|folder| Entry::folder(self.place(folder)))).collect())
    }

    pub fn list_after(&self, name: &str) -> Result<Vec<Entry>> {
        let offset = key(&self.location.join(name))?;
        let listed: Vec<_> =
            self.checked(wait(self.client.store.list_with_offset(Some(&self.key), &offset).try_collect()))?;
        let is_child = |meta: &&ObjectMeta| meta.location.parent().as_ref() == Some(&self.key);
        Ok(listed.iter().filter(is_child).map(|meta| self.described(meta)).collect())
    }

    pub fn files_below(&self) -> Result<Vec<Entry>> {
        let listed: Vec<ObjectMeta> = self.checked(wait(self.client.store.list(Some(&self.key)).try_collect()))?;
        // Hadoop marks a folder with an empty object named `folder/`, which is listed without the slash.
        let mut folders = HashSet::from([self.key.as_ref()]);
        for mut path in listed.iter().map(|meta| meta.location.as_ref()) {
            while let Some((folder, _)) = path.rsplit_once('/')
                && folders.insert(folder)
            {
                path = folder;
            }
        }
        let is_file = |meta: &&ObjectMeta| meta.size > 0 || !folders.contains(meta.location.as_ref());
        Ok(listed.iter().filter(is_file).map(|meta| self.described(meta)).collect())
    }

    pub fn get(&self) -> Result<Option<Bytes>> {
        self.if_present(wait(async { self.client.store.get(&self.key).await?.bytes().await }))
    }

    pub fn put(&self, content: Vec<u8>) -> Result<()> {
        self.checked(wait(self.client.store.put(&self.key, content.into()))).map(drop)
    }

    pub fn put_if_absent(&self, content: Vec<u8>) -> Result<bool> {
        if !self.client.has_conditional_put {
            return if self.file()?.is_some() { Ok(false) } else { self.put(content).map(|()| true) };
        }
        let content = Bytes::from(content);
        for tries in 0..MAX_CREATE_TRIES {
            if self.create(content.clone())? {
                return Ok(true);
            } else if let Some(found) = self.get()? {
                return Ok(found == content);
            }
            std::thread::sleep(Duration::from_millis(10 << tries));
        }
        Err(errors::storage(&self.location, "other writers keep it from being created"))
    }

    pub fn check_exclusive(&self, content: Vec<u8>) -> Result<()> {
        if self.client.has_conditional_put && !self.client.is_known_exclusive.load(Ordering::Relaxed) {
            if self.create(content.into())? {
                return Err(unsupported(format_args!(
                    "writing to a store that ignores conditional writes, as that of {} does (on S3, set \
                     fs.s3a.create.conditional.enabled=false if a folder never has two writers at once)",
                    self.location
                )));
            }
            self.client.is_known_exclusive.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn create(&self, content: Bytes) -> Result<bool> {
        match wait(self.client.store.put_opts(&self.key, content.into(), PutMode::Create.into())) {
            Err(StoreError::AlreadyExists { .. } | StoreError::Precondition { .. }) => Ok(false),
            result => self.checked(result).map(|_| true),
        }
    }

    pub fn can_rename_to(&self, target: &Location) -> bool {
        self.location.can_rename() && self.location.bucket == target.bucket
    }

    pub fn rename(&self, target: &Location) -> Result<()> {
        match wait(self.client.store.rename(&self.key, &key(target)?)) {
            Err(_) if self.entry()?.is_none() => Ok(()),
            result => self.checked(result),
        }
    }

    /// Whether the store itself can copy a file of this size, so that it appears whole.
    pub fn can_copy_to(&self, target: &Location, bytes: u64) -> bool {
        let fits = match self.client.kind {
            Kind::S3 => bytes <= MAX_S3_COPY_BYTES,
            Kind::Azure | Kind::Gcs => true,
            Kind::Hdfs => false,
        };
        fits && self.location.bucket == target.bucket
    }

    /// Does nothing if this file has gone.
    pub fn copy(&self, target: &Location) -> Result<()> {
        match wait(self.client.store.copy(&self.key, &key(target)?)) {
            // Stores differ in the status that they give for a missing source.
            Err(_) if self.file()?.is_none() => Ok(()),
            result => self.checked(result),
        }
    }

    pub fn delete(&self) -> Result<()> {
        let mut files: Vec<_> = self.files_below()?.into_iter().map(|entry| entry.location).collect();
        if !self.key.is_root() && self.file()?.is_some() && (files.is_empty() || !self.has_folders()) {
            files.push(self.location.clone());
        }
        self.delete_files(&files)?;
        if self.has_folders() {
            self.delete_empty_tree()?;
        }
        Ok(())
    }

    /// `files` are on the same store as this location.
    pub fn delete_files(&self, files: &[Location]) -> Result<()> {
        let keys = files.iter().map(key).collect::<Result<Vec<_>>>()?;
        let deleted = self.client.store.delete_stream(futures::stream::iter(keys).map(Ok).boxed());
        wait(deleted.collect::<Vec<_>>()).into_iter().try_for_each(|result| self.if_present(result).map(drop))
    }

    /// HDFS has, and so has Azure with a hierarchical namespace.
    fn has_folders(&self) -> bool {
        matches!(self.client.kind, Kind::Hdfs | Kind::Azure)
    }

    fn delete_empty_tree(&self) -> Result<()> {
        for entry in self.list()?.iter().filter(|entry| entry.is_folder) {
            Self::of(&entry.location)?.map(|folder| folder.delete_empty_tree()).transpose()?;
        }
        self.delete_if_empty();
        Ok(())
    }

    pub fn delete_if_empty(&self) -> bool {
        self.has_folders()
            && !self.key.is_root()
            && self.list().is_ok_and(|entries| entries.is_empty())
            && self.file().is_ok_and(|file| file.is_none_or(|file| file.bytes == 0))
            && wait(self.client.store.delete(&self.key)).is_ok()
    }

    fn place(&self, key: &Key) -> Location {
        self.location.at(PathBuf::from(format!("/{key}")))
    }

    pub fn described(&self, meta: &ObjectMeta) -> Entry {
        let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"'));
        Entry {
            location: self.place(&meta.location),
            is_folder: false,
            bytes: meta.size,
            modified_micros: meta.last_modified.timestamp_micros(),
            version: BuildHasherDefault::<DefaultHasher>::default().hash_one(tag),
        }
    }

    pub fn failed(&self, error: &StoreError) -> Error {
        self.client.failed(&self.location, error)
    }

    pub fn checked<T>(&self, result: object_store::Result<T>) -> Result<T> {
        result.map_err(|error| self.failed(&error))
    }

    pub fn if_present<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(StoreError::NotFound { .. }) => Ok(None),
            result => self.checked(result).map(Some),
        }
    }
}

fn key(location: &Location) -> Result<Key> {
    Key::parse(location.path.to_string_lossy()).map_err(|error| errors::storage(location, error))
}
