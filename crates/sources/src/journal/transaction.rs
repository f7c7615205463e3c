//! Begins, decides and carries out writes: one's own, and those that other writers left unfinished.
//!
//! Carrying out is a list of steps, each of which may be repeated, so it can stop anywhere and be run again by anyone.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_events::notice;
use itertools::Itertools;

use super::life::{Life, lease};
use super::{Begin, Commit, FOLDER, Outcome, Record, SUCCESS_MARKER, Trace, create, encoded, governing, read};
use crate::errors;
use crate::store::{Entry, Location, copy_files, delete_files};

const MAX_TRIES: usize = 5;

/// A write that has begun. It is undone when dropped, unless it has committed.
pub struct Transaction {
    pub(super) record: Record,
    /// `None` once there is nothing left to undo.
    pub(super) life: Option<Life>,
}

impl Transaction {
    /// `created_folders` counts the folders, from `target` upwards, that an undo should remove.
    pub fn begin(target: &Location, replaces: bool, created_folders: usize) -> Result<Self> {
        let lease_millis = lease(target).map(|lease| lease.as_millis() as u64);
        let begin = Begin { replaces, created_folders, lease_millis };
        // Until the entry is locked, another writer may take it for a dead one's and clear it away.
        retry(target, || {
            let record = Record { target: target.clone(), id: format!("_{}", uuid::Uuid::new_v4()) };
            create(&record.begin_entry(), &begin)?;
            let life = Life::start(&record)?.ok_or_else(|| errors::write_superseded(target))?;
            let transaction = Self { life: Some(life), record };
            transaction.record.begin_entry().check_exclusive(encoded(&begin)?)?;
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
        let (own, others): (Vec<_>, Vec<_>) =
            Trace::all(&self.record.target)?.into_iter().partition(|trace| trace.record.id == self.record.id);
        // A write that has lost must not take the winner down with it.
        if own.first().is_none_or(|own| own.is_decided) || !self.record.is_open()? {
            return Err(errors::write_superseded(&self.record.target));
        }
        for Trace { record, is_decided, .. } in others {
            // Copies into place should have ended before their files are listed for removal.
            let is_copying = is_decided && !record.target.is_local();
            if is_copying || read::<Begin>(&record.begin_entry())?.is_some_and(|begin| begin.replaces) {
                record.settle()?;
            }
        }
        Ok(())
    }

    pub fn commit(mut self, commit: Commit) -> Result<()> {
        self.decide(&commit)?;
        // On a store anyone finishes a decided write, so the lease has no more use.
        let _lock = self.life.take().filter(|life| matches!(life, Life::Lock { .. }));
        let carried_out = self.record.carry_out(Some(&commit));
        carried_out.map_err(|error| errors::commit_unfinished(&self.record.target, &error.message))
    }

    /// The commit point: from here on, readers see the write and any writer will finish it.
    pub(super) fn decide(&self, commit: &Commit) -> Result<()> {
        let record = &self.record;
        let superseded = || errors::write_superseded(&record.target);
        let staged = record.staged(&commit.add)?;
        if staged.len() < commit.add.len() {
            return Err(superseded());
        }
        let durable = !commit.remove.is_empty() && record.target.is_local();
        if durable {
            staged.iter().try_for_each(|file| file.location.sync())?;
        }
        // Whoever undoes a write deletes `begin` before `outcome`, so a late commit finds `begin` gone.
        if !record.is_open()?
            || !self.record_commit(commit)?
            || (!record.is_open()? && !self.was_carried_out(commit)?)
        {
            return Err(superseded());
        }
        if durable { record.outcome_entry().sync() } else { Ok(()) }
    }

    /// Returns false if the write has been aborted. A request may fail and yet have had its effect.
    fn record_commit(&self, commit: &Commit) -> Result<bool> {
        let is_recorded = || matches!(self.record.outcome(), Ok(Some(Outcome::Commit(_))));
        let created = create(&self.record.outcome_entry(), Outcome::Commit(commit.clone()));
        created.or_else(|error| if is_recorded() { Ok(true) } else { Err(error) })
    }

    /// A rival may finish a commit, and clear its entries, the moment it is made.
    fn was_carried_out(&self, commit: &Commit) -> Result<bool> {
        commit.add.first().map_or(Ok(false), |path| self.record.target.join(path).exists())
    }

    pub fn abort(mut self) -> Result<()> {
        self.undo()
    }

    fn undo(&mut self) -> Result<()> {
        match self.life.take() {
            Some(_lock @ Life::Lock { .. }) => self.record.settle_locked(),
            Some(lease) => {
                drop(lease);
                self.record.settle()
            }
            None => Ok(()),
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Err(error) = self.undo() {
            notice::say(format_args!("The next write to {} will have to clean up: {error}", self.record.target));
        }
    }
}

/// Finishes or undoes the writes to `folder` whose writers have died.
pub fn recover(folder: &Location) -> Result<()> {
    for target in governing(folder) {
        let journal = target.join(FOLDER);
        let entries = match journal.list() {
            Err(error) if target != *folder && error.is("FAVILLA_STORAGE_ERROR.ACCESS_DENIED") => continue,
            entries => entries?,
        };
        for trace in Trace::among(&target, &entries) {
            let record = &trace.record;
            if !target.is_local() {
                if trace.is_decided || trace.has_lapsed()? {
                    record.settle()?;
                }
            } else if let Some(_lock) = record.begin_entry().try_lock()? {
                record.settle_locked()?;
            } else if !record.is_open()? {
                record.carry_out(None)?;
            }
        }
        // An entry is written under such a name first. If its writer is alive, it writes it again.
        let is_draft = |entry: &&Entry| entry.location.name().starts_with('.') || entry.location.name().contains('#');
        entries.iter().filter(is_draft).filter(|_| target.is_local()).try_for_each(|entry| entry.location.delete())?;
        if target.is_local() || !entries.is_empty() {
            journal.delete_if_empty();
        }
    }
    Ok(())
}

/// Whether a folder exists only because writes to it have begun.
pub fn holds_only_journal(folder: &Location) -> Result<bool> {
    Ok(folder.list()?.iter().exactly_one().is_ok_and(|entry| entry.location.name() == FOLDER))
}

/// Whether nothing lies there, or a folder that is empty but for what unfinished writes have left.
pub fn is_vacant(folder: &Location) -> Result<bool> {
    match folder.entry()? {
        Some(entry) if entry.is_folder => {
            recover(folder)?;
            Ok(folder.list()?.iter().all(|entry| !folder.is_local() && entry.location.name() == FOLDER))
        }
        entry => Ok(entry.is_none()),
    }
}

pub(super) enum Step {
    Move(Location, Location),
    /// Copies those of a record's files that are still staged into place.
    Copy(Record, Vec<String>),
    Delete(Location),
    DeleteFiles(Vec<Location>),
    DeleteIfEmpty(Location),
    Touch(Location),
}

impl Step {
    pub(super) fn run(&self) -> Result<()> {
        match self {
            Self::Move(from, to) => retry(to, || from.move_to(to)),
            Self::Copy(record, paths) => copy_files(&record.staged(paths)?, &record.staging(), &record.target),
            Self::Delete(location) => retry(location, || location.delete()),
            Self::DeleteFiles(files) => delete_files(files),
            Self::DeleteIfEmpty(folder) => {
                folder.delete_if_empty();
                Ok(())
            }
            Self::Touch(file) => retry(file, || file.create()?.finish().map(drop)),
        }
    }

    /// Moves files where a store can rename them, and else copies them: the staging folder goes in the end anyway.
    fn place(record: &Record, paths: &[String]) -> Vec<Self> {
        if !record.target.can_rename() {
            return vec![Self::Copy(record.clone(), paths.into())];
        }
        paths.iter().map(|path| Self::Move(record.staging().join(path), record.target.join(path))).collect()
    }

    /// One request to a store deletes many files.
    fn delete_files(files: Vec<Location>) -> Vec<Self> {
        match files.iter().all(Location::is_local) {
            true => files.into_iter().map(Self::Delete).collect(),
            false => vec![Self::DeleteFiles(files)],
        }
    }
}

impl Record {
    /// Those of the files at `paths` that are in the staging folder.
    pub(super) fn staged(&self, paths: &[String]) -> Result<Vec<Entry>> {
        let (staging, paths): (_, HashSet<_>) = (self.staging(), paths.iter().map(String::as_str).collect());
        let mut files = if paths.is_empty() { Vec::new() } else { staging.files_below()? };
        files.retain(|file| file.location.relative_to(&staging).is_some_and(|path| paths.contains(path)));
        Ok(files)
    }

    /// Aborts this write unless it is decided already, and carries out its outcome.
    fn settle(&self) -> Result<()> {
        if self.is_open()? {
            create(&self.outcome_entry(), Outcome::Abort)?;
        }
        let commit = if let Some(Outcome::Commit(commit)) = self.outcome()? { Some(commit) } else { None };
        self.carry_out(commit.as_ref())
    }

    /// With the lock held nobody else can commit, so an undecided write needs no entry to be undone. A full disk
    /// would have no room for one.
    fn settle_locked(&self) -> Result<()> {
        if self.outcome_entry().exists()? { self.settle() } else { self.carry_out(None) }
    }

    fn carry_out(&self, commit: Option<&Commit>) -> Result<()> {
        self.steps(commit)?.iter().try_for_each(Step::run)
    }

    pub(super) fn steps(&self, commit: Option<&Commit>) -> Result<Vec<Step>> {
        let target = &self.target;
        let mut steps = Vec::new();
        if let Some(commit) = commit {
            let behind_link = |path: &str| {
                let mut folders = target.join(path).ancestors().skip(1).take_while(|folder| folder != target);
                folders.any(|folder| folder.is_link())
            };
            steps.extend(Step::delete_files(vec![target.join(SUCCESS_MARKER)]));
            steps.extend(Step::place(self, &commit.add));
            // A file to remove may belong to an earlier commit that has not moved it yet.
            let traces = if commit.remove.is_empty() { Vec::new() } else { Trace::all(target)? };
            let others = traces.iter().filter(|trace| trace.is_decided && trace.record.id != self.id);
            let removed = commit.remove.iter().filter(|path| !behind_link(path)).collect_vec();
            for folder in others.map(|trace| trace.record.staging()).chain([target.clone()]) {
                steps.extend(Step::delete_files(removed.iter().map(|path| folder.join(path)).collect()));
            }
            steps.extend(commit.prune.iter().map(|path| Step::DeleteIfEmpty(target.join(path))));
            steps.extend(commit.mark_success.then(|| Step::Touch(target.join(SUCCESS_MARKER))));
        }
        steps.push(Step::Delete(self.staging()));
        let alive = (!target.is_local()).then(|| self.alive_entry());
        steps.extend(Step::delete_files(alive.into_iter().chain([self.begin_entry()]).collect()));
        steps.extend(Step::delete_files(vec![self.outcome_entry()]));
        steps.push(Step::DeleteIfEmpty(target.join(FOLDER)));
        if commit.is_none() {
            let created = read::<Begin>(&self.begin_entry())?.map_or(0, |begin| begin.created_folders);
            steps.extend(target.ancestors().take(created).map(Step::DeleteIfEmpty));
        }
        Ok(steps)
    }
}

/// On the disk another writer may be changing the same folders. A store's client does its own retries.
fn retry<T>(location: &Location, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let tries = if location.is_local() { MAX_TRIES } else { 1 };
    (1..tries).find_map(|_| attempt().ok()).map_or_else(attempt, Ok)
}
