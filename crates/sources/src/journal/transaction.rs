//! Begins, decides and carries out writes: one's own, and those that other writers left unfinished.
//!
//! Carrying out is a list of steps, each of which may be repeated, so it can stop anywhere and be run again by anyone.

use std::fs::File;

use favilla_common::Result;

use super::{Begin, Commit, FOLDER, Outcome, Record, create, governing, read};
use crate::errors;
use crate::store::Location;

const SUCCESS_MARKER: &str = "_SUCCESS";
const MAX_TRIES: usize = 5;

/// A write that has begun. It is undone when dropped, unless it has committed.
pub struct Transaction {
    pub(super) record: Record,
    /// Tells other writers that this one is alive.
    pub(super) lock: Option<File>,
}

impl Transaction {
    /// `created_folders` counts the folders, from `target` upwards, that an undo should remove.
    pub fn begin(target: &Location, replaces: bool, created_folders: usize) -> Result<Self> {
        // Until the entry is locked, another writer may take it for a dead one's and clear it away.
        retry(|| {
            let record = Record { target: target.clone(), id: format!("_{}", uuid::Uuid::new_v4()) };
            create(&record.begin_entry(), Begin { replaces, created_folders })?;
            let transaction = Self { lock: record.begin_entry().try_lock()?, record };
            if transaction.lock.is_none() || !transaction.record.begin_entry().exists()? {
                return Err(errors::write_superseded(target));
            }
            transaction.staging().create_folder_if_absent()?;
            Ok(transaction)
        })
    }

    /// The folder in which files wait, under the paths that they will have in the target.
    pub fn staging(&self) -> Location {
        self.record.staging()
    }

    /// Undoes the other open writes that would remove files. Call this before listing the files to remove.
    pub fn exclude_rivals(&self) -> Result<()> {
        for record in Record::all(&self.record.target)?.iter().filter(|record| record.id != self.record.id) {
            if read::<Begin>(&record.begin_entry())?.is_some_and(|begin| begin.replaces) {
                record.settle()?;
            }
        }
        Ok(())
    }

    pub fn commit(mut self, commit: Commit) -> Result<()> {
        self.decide(&commit)?;
        let _lock = self.lock.take();
        let carried_out = self.record.steps(Some(&commit)).and_then(|steps| steps.iter().try_for_each(Step::run));
        carried_out.map_err(|error| errors::commit_unfinished(&self.record.target, &error.message))
    }

    /// The commit point: from here on, readers see the write and any writer will finish it.
    pub(super) fn decide(&self, commit: &Commit) -> Result<()> {
        let record = &self.record;
        let superseded = || errors::write_superseded(&record.target);
        let durable = !commit.remove.is_empty();
        for file in commit.add.iter().map(|path| self.staging().join(path)) {
            if !file.exists()? {
                return Err(superseded());
            }
            if durable {
                file.sync()?;
            }
        }
        // Whoever undoes a write deletes `begin` before `outcome`, so a late commit finds `begin` gone.
        if !record.begin_entry().exists()?
            || !create(&record.outcome_entry(), Outcome::Commit(commit.clone()))?
            || (!record.begin_entry().exists()? && !self.was_carried_out(commit)?)
        {
            return Err(superseded());
        }
        if durable { record.outcome_entry().sync() } else { Ok(()) }
    }

    /// A rival may finish a commit, and clear its entries, the moment it is made.
    fn was_carried_out(&self, commit: &Commit) -> Result<bool> {
        commit.add.first().map_or(Ok(false), |path| self.record.target.join(path).exists())
    }

    pub fn abort(mut self) -> Result<()> {
        let _lock = self.lock.take();
        self.record.settle()
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.lock.is_some()
            && let Err(error) = self.record.settle()
        {
            tracing::warn!("The next write to {} will have to clean up: {error}", self.record.target);
        }
    }
}

/// Finishes or undoes the writes to `folder` whose writers have died.
pub fn recover(folder: &Location) -> Result<()> {
    for target in governing(folder) {
        for record in Record::all(&target)? {
            let lock = record.begin_entry().try_lock()?;
            if lock.is_some() {
                record.settle()?;
            } else if record.outcome_entry().exists()? && !record.begin_entry().exists()? {
                record.steps(None)?.iter().try_for_each(Step::run)?;
            }
        }
        target.join(FOLDER).delete_if_empty();
    }
    Ok(())
}

pub(super) enum Step {
    Move(Location, Location),
    Delete(Location),
    DeleteIfEmpty(Location),
    Touch(Location),
}

impl Step {
    pub(super) fn run(&self) -> Result<()> {
        // Another writer may be changing the same folders.
        retry(|| match self {
            Self::Move(from, to) => from.move_to(to),
            Self::Delete(location) => location.delete(),
            Self::DeleteIfEmpty(folder) => {
                folder.delete_if_empty();
                Ok(())
            }
            Self::Touch(file) => file.create().map(drop),
        })
    }
}

impl Record {
    /// Aborts this write unless it is decided already, and carries out its outcome.
    fn settle(&self) -> Result<()> {
        if self.begin_entry().exists()? {
            create(&self.outcome_entry(), Outcome::Abort)?;
        }
        let commit = if let Some(Outcome::Commit(commit)) = self.outcome()? { Some(commit) } else { None };
        self.steps(commit.as_ref())?.iter().try_for_each(Step::run)
    }

    pub(super) fn steps(&self, commit: Option<&Commit>) -> Result<Vec<Step>> {
        let (target, staging) = (&self.target, self.staging());
        let mut steps = Vec::new();
        if let Some(commit) = commit {
            let behind_link = |path: &str| {
                let mut folders = target.join(path).ancestors().skip(1).take_while(|folder| folder != target);
                folders.any(|folder| folder.is_link())
            };
            steps.push(Step::Delete(target.join(SUCCESS_MARKER)));
            steps.extend(commit.add.iter().map(|path| Step::Move(staging.join(path), target.join(path))));
            // A file to remove may belong to an earlier commit that has not moved it yet.
            let others = Record::all(target)?.into_iter().filter(|record| record.id != self.id);
            for folder in others.map(|record| record.staging()).chain([target.clone()]) {
                let paths = commit.remove.iter().filter(|path| !behind_link(path));
                steps.extend(paths.map(|path| Step::Delete(folder.join(path))));
            }
            steps.extend(commit.prune.iter().map(|path| Step::DeleteIfEmpty(target.join(path))));
            steps.extend(commit.mark_success.then(|| Step::Touch(target.join(SUCCESS_MARKER))));
        }
        steps.extend([staging, self.begin_entry(), self.outcome_entry()].map(Step::Delete));
        steps.push(Step::DeleteIfEmpty(target.join(FOLDER)));
        if commit.is_none() {
            let created = read::<Begin>(&self.begin_entry())?.map_or(0, |begin| begin.created_folders);
            steps.extend(target.ancestors().take(created).map(Step::DeleteIfEmpty));
        }
        Ok(steps)
    }
}

fn retry<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    (1..MAX_TRIES).find_map(|_| attempt().ok()).map_or_else(attempt, Ok)
}
