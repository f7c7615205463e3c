//! Lists folders as they will be once their committed writes have been carried out.

use std::collections::{BTreeMap, HashMap, HashSet};

use favilla_common::Result;

use super::{FOLDER, Outcome, Record, governing};
use crate::store::{Entry, Location};

/// After this many listings of a folder that keeps changing, the last one is used.
const MAX_LISTINGS: usize = 5;

#[derive(Default)]
pub struct Snapshot {
    watched: HashMap<Location, Stamp>,
    /// For each folder, what commits put in it.
    added: HashMap<Location, BTreeMap<Location, Entry>>,
    removed: HashSet<Location>,
}

/// Changes whenever a write to the folder commits, or ends.
#[derive(PartialEq)]
struct Stamp {
    modified_micros: Option<i64>,
    decided: Vec<String>,
}

impl Stamp {
    fn of(folder: &Location) -> Result<Self> {
        let mut decided = Vec::new();
        let modified_micros = folder.entry()?.map(|entry| entry.modified_micros);
        // A folder above the one being read may be closed to this user.
        for record in Record::all(folder).unwrap_or_default() {
            if record.outcome_entry().exists()? {
                decided.push(record.id);
            }
        }
        Ok(Self { modified_micros, decided })
    }
}

impl Snapshot {
    /// Runs `look`, and runs it again if a write committed meanwhile.
    pub fn consistently<T>(mut look: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 1..MAX_LISTINGS {
            let mut snapshot = Self::default();
            let result = look(&mut snapshot);
            if snapshot.watched.iter().all(|(folder, stamp)| Stamp::of(folder).is_ok_and(|now| now == *stamp)) {
                return result;
            }
        }
        look(&mut Self::default())
    }

    /// What the folder holds, in order of name, without its journal.
    pub fn list(&mut self, folder: &Location) -> Result<Vec<Entry>> {
        self.watch(folder)?;
        let mut entries = folder.list()?;
        if let Some(added) = self.added.get(folder) {
            entries.retain(|entry| !added.contains_key(&entry.location));
            entries.extend(added.values().cloned());
            entries.sort_by(|a, b| a.location.name().cmp(b.location.name()));
        }
        entries.retain(|entry| entry.location.name() != FOLDER && !self.removed.contains(&entry.location));
        Ok(entries)
    }

    pub fn entry(&mut self, location: &Location) -> Result<Option<Entry>> {
        if let Some(parent) = location.parent().filter(|_| location.name().contains('=')) {
            self.watch(&parent)?;
            if let Some(entry) = self.added.get(&parent).and_then(|added| added.get(location)) {
                return Ok(Some(entry.clone()));
            }
        }
        location.entry()
    }

    fn watch(&mut self, folder: &Location) -> Result<()> {
        for target in governing(folder) {
            if self.watched.contains_key(&target) {
                break;
            }
            let stamp = Stamp::of(&target)?;
            for id in &stamp.decided {
                self.apply(&Record { target: target.clone(), id: id.clone() })?;
            }
            self.watched.insert(target, stamp);
        }
        Ok(())
    }

    fn apply(&mut self, record: &Record) -> Result<()> {
        let Some(Outcome::Commit(commit)) = record.outcome()? else { return Ok(()) };
        self.removed.extend(commit.remove.iter().map(|path| record.target.join(path)));
        for path in &commit.add {
            let location = record.target.join(path);
            // Staged first, because a file moves from there to its place.
            let Some(file) = record.staging().join(path).entry()?.or(location.entry()?) else { continue };
            let mut child = Entry { location, ..file };
            while let Some(parent) = child.location.parent().filter(|_| child.location != record.target) {
                let folder = Entry { location: parent.clone(), is_folder: true, bytes: 0, modified_micros: 0 };
                self.added.entry(parent).or_default().insert(child.location.clone(), child);
                child = folder;
            }
        }
        Ok(())
    }
}
