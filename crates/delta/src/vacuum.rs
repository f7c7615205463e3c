//! Finds the files in a table's folder that no version within the retention needs.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_sources::store::{self, Entry, Location};
use itertools::Itertools;

use crate::changes::CHANGE_FOLDER;
use crate::log::LOG_FOLDER;
use crate::{Log, now, vectors};

#[derive(Default)]
pub struct Garbage {
    pub files: Vec<Entry>,
    /// All that were searched, inner ones first.
    pub folders: Vec<Location>,
}

impl Garbage {
    /// `retention` is in milliseconds.
    pub fn find(log: &Log, retention: i64) -> Result<Self> {
        let (cutoff, mut garbage) = (now().saturating_sub(retention), Self::default());
        garbage.search(&log.root, cutoff)?;
        // After the search, so that whatever was committed during it counts.
        let snapshot = log.current()?;
        snapshot.definition.check_writable()?;
        let mut removed = snapshot.state.removed.values().cloned().collect_vec();
        // Checkpoints forget a removed file after the table's own retention.
        if retention > snapshot.definition.file_retention()? {
            let commits = log.listing()?.commits.into_iter().filter(|(_, entry)| entry.modified_micros / 1000 > cutoff);
            log.each_commit(commits.map(|(version, _)| version), |_, actions| {
                removed.extend(actions.into_iter().filter_map(|action| action.remove));
                Ok(())
            })?;
        }
        let recent = removed.iter().filter(|file| file.deletion_timestamp.unwrap_or(0) > cutoff);
        let mut needed = HashSet::new();
        for file in snapshot.state.files.values().chain(recent) {
            let vector = file.deletion_vector.as_ref().map(|vector| vectors::location(log, vector)).transpose()?;
            needed.extend(vector.flatten().into_iter().chain([log.locate(file)?]));
        }
        // The log may spell the way to the table differently than we were told it.
        let elsewhere: HashSet<_> =
            needed.iter().filter(|at| at.relative_to(&log.root).is_none()).map(Location::name).collect();
        garbage.files.retain(|file| !needed.contains(&file.location) && !elsewhere.contains(file.location.name()));
        Ok(garbage)
    }

    fn search(&mut self, folder: &Location, cutoff: i64) -> Result<()> {
        let entries = folder.list()?;
        let is_hidden =
            |name: &str| name.starts_with('.') || name.starts_with('_') && name != CHANGE_FOLDER && !name.contains('=');
        for entry in entries.into_iter().filter(|entry| !is_hidden(entry.location.name()) && !entry.location.is_link())
        {
            if !entry.is_folder {
                self.files.extend((entry.modified_micros / 1000 <= cutoff).then_some(entry));
            } else if !entry.location.join(LOG_FOLDER).exists()? {
                self.search(&entry.location, cutoff)?;
                self.folders.push(entry.location);
            }
        }
        Ok(())
    }

    pub fn delete(&self) -> Result<()> {
        store::delete_files(&self.files.iter().map(|entry| entry.location.clone()).collect_vec())?;
        // A folder that was empty before may be one that a running write has just made.
        let emptied: HashSet<_> = self.files.iter().flat_map(|entry| entry.location.ancestors()).collect();
        for folder in self.folders.iter().filter(|folder| emptied.contains(folder)) {
            folder.delete_if_empty();
        }
        Ok(())
    }
}
