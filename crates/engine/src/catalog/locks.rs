//! Keeps commands on one table or database apart. A command takes all its locks in one step, so none can deadlock.
//!
//! Processes that share a catalog also lock files, which the system unlocks if their holder dies.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use favilla_common::Result;
use favilla_common::errors::cancelled;
use parking_lot::{Condvar, Mutex};

use super::Key;
use crate::Context;

const CANCELLATION_CHECK: Duration = Duration::from_millis(100);

/// File systems limit a name's length. Objects whose names are the same this far only wait for each other.
const MAX_FILE_NAME: usize = 200;

favilla_common::conditions! {
    lock_failed(path: Text, cause: Text) = Spark, "FAVILLA_CATALOG_FAILED.LOCK", "58030",
        "The catalog's locks in {path} cannot be used: {cause}.";
}

pub struct Locks {
    /// Where the lock files are, if other processes may use the catalog.
    folder: Option<PathBuf>,
    held: Mutex<Vec<Claim>>,
    released: Condvar,
}

#[derive(Clone, PartialEq)]
struct Claim {
    /// An empty name claims the whole database.
    key: Key,
    access: Access,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Any number of appends may run at once.
    Append,
    Exclusive,
}

pub struct Guard<'a> {
    locks: &'a Locks,
    claims: Vec<Claim>,
    files: Vec<File>,
}

impl Locks {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, held: Mutex::default(), released: Condvar::new() }
    }

    /// `None` if another command, in this process or another, holds something that excludes these claims.
    fn try_take(&self, held: &[Claim], claims: &[Claim]) -> Result<Option<Vec<File>>> {
        match &self.folder {
            _ if held.iter().any(|other| claims.iter().any(|claim| claim.excludes(other))) => Ok(None),
            Some(folder) => try_lock_files(folder, claims).map_err(|error| lock_failed(folder.display(), error)),
            None => Ok(Some(vec![])),
        }
    }
}

/// A claim on a table shares the file of its database, which a claim on the whole database takes alone.
fn try_lock_files(folder: &Path, claims: &[Claim]) -> io::Result<Option<Vec<File>>> {
    let file_name = |database: &str, name: &str| -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        database.chars().map(plain).chain(['-']).chain(name.chars().map(plain)).take(MAX_FILE_NAME).collect()
    };
    let mut is_exclusive = BTreeMap::<_, bool>::new();
    for Claim { key, access } in claims {
        is_exclusive.entry(file_name(&key.database, "")).or_default();
        *is_exclusive.entry(file_name(&key.database, &key.name)).or_default() |= *access == Access::Exclusive;
    }
    fs::create_dir_all(folder)?;
    let lock = |(name, is_exclusive)| {
        let file = File::options().read(true).append(true).create(true).open(folder.join(name))?;
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Err(TryLockError::WouldBlock) => Ok(None),
            outcome => outcome.map(|()| Some(file)).map_err(io::Error::from),
        }
    };
    is_exclusive.into_iter().map(lock).collect()
}

impl Claim {
    fn excludes(&self, other: &Self) -> bool {
        let (a, b) = (&self.key, &other.key);
        // Names that differ only in case may share a folder.
        a.database.eq_ignore_ascii_case(&b.database)
            && (a.name.eq_ignore_ascii_case(&b.name) || a.name.is_empty() || b.name.is_empty())
            && (self.access == Access::Exclusive || other.access == Access::Exclusive)
    }
}

impl Context {
    pub(super) fn lock(&self, keys: &[&Key], access: Access) -> Result<Guard<'_>> {
        let locks = &self.shared().locks;
        let claims: Vec<_> = keys.iter().map(|&key| Claim { key: key.clone(), access }).collect();
        let mut held = locks.held.lock();
        loop {
            if let Some(files) = locks.try_take(&held, &claims)? {
                held.extend(claims.clone());
                return Ok(Guard { locks, claims, files });
            } else if self.control.cancellation.is_cancelled() {
                return Err(cancelled());
            }
            locks.released.wait_for(&mut held, CANCELLATION_CHECK);
        }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let mut held = self.locks.held.lock();
        for claim in &self.claims {
            held.iter().position(|other| other == claim).map(|at| held.swap_remove(at));
        }
        self.files.clear();
        self.locks.released.notify_all();
    }
}
