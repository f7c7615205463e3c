//! The journal that makes a write to a plain folder a transaction. `docs/files.md` specifies the format.
//!
//! A write announces itself with a `begin` entry and stages its files beside it. Whoever creates its `outcome` entry
//! first decides it. A commit is in force while both entries exist: readers apply it to what they list ([`Snapshot`]),
//! and any writer may carry it out ([`Transaction`]).

mod snapshot;
#[cfg(test)]
mod tests;
mod transaction;

use std::path::{Component, Path};

use favilla_common::Result;
use favilla_common::errors::internal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use snapshot::Snapshot;
pub use transaction::{Transaction, recover};

use crate::errors;
use crate::store::Location;

const FOLDER: &str = "_favilla_journal";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Begin {
    /// Whether the write will remove files. Of several such writes at once, only one may commit.
    replaces: bool,
    /// How many folders, from the target upwards, were created for this write.
    created_folders: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
enum Outcome {
    Commit(Commit),
    Abort,
}

/// Paths are relative to the target folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Commit {
    pub add: Vec<String>,
    pub remove: Vec<String>,
    /// Folders to delete if they end up empty, innermost first.
    pub prune: Vec<String>,
    pub mark_success: bool,
}

/// One write's place in the journal of a target folder.
#[derive(Clone)]
struct Record {
    target: Location,
    /// Starts with `_`, so that even a pattern which matches the journal finds no data in it.
    id: String,
}

impl Record {
    /// The writes of which the journal holds any trace.
    fn all(target: &Location) -> Result<Vec<Self>> {
        let entries = target.join(FOLDER).list()?;
        let mut ids: Vec<_> = entries.iter().filter_map(|entry| entry.location.name().split('.').next()).collect();
        ids.dedup();
        ids.retain(|id| id.starts_with('_'));
        Ok(ids.into_iter().map(|id| Self { target: target.clone(), id: id.into() }).collect())
    }

    fn staging(&self) -> Location {
        self.target.join(FOLDER).join(&self.id)
    }

    fn begin_entry(&self) -> Location {
        self.target.join(FOLDER).join(&format!("{}.begin", self.id))
    }

    fn outcome_entry(&self) -> Location {
        self.target.join(FOLDER).join(&format!("{}.outcome", self.id))
    }

    /// The outcome, if one is in force.
    fn outcome(&self) -> Result<Option<Outcome>> {
        let outcome = read(&self.outcome_entry())?;
        if let Some(Outcome::Commit(commit)) = &outcome {
            let mut paths = commit.add.iter().chain(&commit.remove).chain(&commit.prune);
            if let Some(path) = paths.find(|path| !stays_inside(path)) {
                return Err(errors::unreadable_journal(self.outcome_entry(), format!("{path:?} leaves its folder")));
            }
        }
        Ok(if self.begin_entry().exists()? { outcome } else { None })
    }
}

/// A journal is data that anyone may have written, so it must not lead to files outside its folder.
fn stays_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

fn read<T: DeserializeOwned>(entry: &Location) -> Result<Option<T>> {
    let Some(bytes) = entry.get()? else { return Ok(None) };
    let unreadable = |error| errors::unreadable_journal(entry, error);
    let Versioned { version, content } =
        serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(unreadable)?;
    if version != VERSION {
        return Err(errors::unreadable_journal(entry, format!("it has version {version}, so upgrade Favilla")));
    }
    serde_json::from_value(content).map(Some).map_err(unreadable)
}

/// Returns false if the entry exists already.
fn create(entry: &Location, content: impl Serialize) -> Result<bool> {
    entry.put_if_absent(serde_json::to_vec(&Versioned { version: VERSION, content }).map_err(internal)?)
}

/// The folders whose journals may speak of what lies in `folder`: itself, and the root above each partition level.
fn governing(folder: &Location) -> impl Iterator<Item = Location> + use<> {
    std::iter::successors(Some(folder.clone()), |folder| folder.parent().filter(|_| folder.name().contains('=')))
}

/// The places where `file` would be if its write had not moved it yet.
pub fn staged_candidates(file: &Location) -> Result<Vec<Location>> {
    let mut candidates = Vec::new();
    for target in file.parent().iter().flat_map(governing) {
        let relative = file.relative_to(&target).unwrap_or_default();
        candidates.extend(Record::all(&target)?.iter().map(|record| record.staging().join(relative)));
    }
    Ok(candidates)
}
