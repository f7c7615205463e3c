//! The journal that makes a write to a plain folder a transaction. `docs/files.md` specifies the format.
//!
//! A write announces itself with a `begin` entry and stages its files beside it. Whoever creates its `outcome` entry
//! first decides it. A commit is in force while both entries exist: readers apply it to what they list ([`Snapshot`]),
//! and any writer may carry it out ([`Transaction`]).
//!
//! No step relies on a writer being dead. Signs of life only decide when its files are cleared away.

mod life;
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
pub use transaction::{Transaction, holds_only_journal, is_vacant, recover};

use crate::errors;
use crate::store::{Entry, Location};

const FOLDER: &str = "_favilla_journal";
const SUCCESS_MARKER: &str = "_SUCCESS";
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
    /// On a store, how long the writer may give no sign of life before others undo its write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lease_millis: Option<u64>,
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

/// What a listing of the journal shows of one write.
struct Trace {
    record: Record,
    is_decided: bool,
    /// When one of its entries last changed.
    active_micros: i64,
}

impl Trace {
    fn all(target: &Location) -> Result<Vec<Self>> {
        Ok(Self::among(target, &target.join(FOLDER).list()?))
    }

    /// `entries` are the journal's, in order of name.
    fn among(target: &Location, entries: &[Entry]) -> Vec<Self> {
        let trace = |entries: &[Entry]| Self {
            record: Record { target: target.clone(), id: id_of(entries[0].location.name()).into() },
            is_decided: entries.iter().any(|entry| entry.location.name().ends_with(".outcome")),
            active_micros: entries.iter().map(|entry| entry.modified_micros).max().unwrap_or_default(),
        };
        let writes = entries.chunk_by(|a, b| id_of(a.location.name()) == id_of(b.location.name()));
        writes.map(trace).filter(|trace| trace.record.id.starts_with('_')).collect()
    }
}

fn id_of(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

impl Record {
    fn is_open(&self) -> Result<bool> {
        Ok(self.begin_entry().file()?.is_some())
    }

    fn alive_entry(&self) -> Location {
        self.target.join(FOLDER).join(&format!("{}.alive", self.id))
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
        Ok(if self.is_open()? { outcome } else { None })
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
    entry.put_if_absent_unsynced(encoded(content)?)
}

fn encoded(content: impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version: VERSION, content }).map_err(internal)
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
        let decided = Trace::all(&target)?.into_iter().filter(|trace| trace.is_decided);
        candidates.extend(decided.map(|trace| trace.record.staging().join(relative)));
    }
    Ok(candidates)
}
