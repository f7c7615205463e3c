//! Adds a commit. Whoever creates the next version's file first wins; the others check that nothing they relied on has
//! changed, and try the version after it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::{Result, SPARK_VERSION};
use favilla_sources::store::{self, Location};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::actions::{Action, AppVersion, LogFile};
use crate::properties::{APPEND_ONLY, CHECKPOINT_INTERVAL, ISOLATION};
use crate::{Definition, Log, Snapshot, checkpoint, errors, expiry, now};

/// An empty file in the log, which is created twice to see that the store refuses the second time.
const PROBE: &str = ".conditional_write";

/// What the history shows of a commit.
#[derive(Default)]
pub struct Operation {
    pub name: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub metrics: BTreeMap<&'static str, u64>,
}

/// Which of the table's rows an operation has looked at.
#[derive(Clone, Copy)]
pub enum Reads<'a> {
    Nothing,
    All,
    /// Tells whether any of these files may hold such a row.
    Matching(&'a dyn Fn(&[Arc<LogFile>]) -> Result<bool>),
}

pub struct Transaction {
    pub log: Log,
    /// `None` for a new table.
    pub base: Option<Arc<Snapshot>>,
    /// As it will be, and settled.
    pub definition: Definition,
    pub added: Vec<Arc<LogFile>>,
    /// Files of the base.
    pub removed: Vec<Arc<LogFile>>,
    pub changes: Vec<Arc<LogFile>>,
    /// False if the rows only move between files.
    pub changes_data: bool,
    /// The id and the version that make a repeated write do nothing.
    pub application: Option<(String, i64)>,
    pub user_metadata: Option<String>,
    /// Whether a new table that another writer creates first will do, if it is defined alike.
    pub shares_creation: bool,
}

impl Operation {
    pub fn new(name: &'static str, parameters: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self { name, parameters: parameters.into_iter().collect(), metrics: BTreeMap::new() }
    }
}

impl Transaction {
    pub fn new(log: &Log, base: Option<Arc<Snapshot>>, definition: Definition) -> Result<Self> {
        base.as_ref().map_or(&definition, |base| &base.definition).check_writable()?;
        Ok(Self {
            log: log.clone(),
            base,
            definition,
            added: vec![],
            removed: vec![],
            changes: vec![],
            changes_data: true,
            application: None,
            user_metadata: None,
            shares_creation: false,
        })
    }

    /// Whether the application has made this write before.
    pub fn is_repeated(&self) -> bool {
        let known = |(id, version): &(String, i64)| Some(self.base.as_ref()?.application_version(id)? >= *version);
        self.application.as_ref().and_then(known).unwrap_or(false)
    }

    pub fn check_removable(&self) -> Result<()> {
        match self.base.as_ref().is_some_and(|base| base.definition.flag(APPEND_ONLY)) {
            true => Err(errors::append_only(&self.log.root, APPEND_ONLY)),
            false => Ok(()),
        }
    }

    /// Gives the new version.
    pub fn commit(&self, operation: &Operation, reads: Reads) -> Result<i64> {
        if self.changes_data && !self.removed.is_empty() {
            self.check_removable()?;
        }
        if self.log.root.is_local() {
            // A power cut must not leave a commit without its files, which would make the whole table unreadable.
            let files: Vec<_> =
                self.added.iter().chain(&self.changes).map(|file| self.log.locate(file)).try_collect()?;
            store::each(&with_folders(&files, &self.log.root), Location::sync)?;
        }
        let probe = self.log.folder.join(PROBE);
        probe.check_exclusive(vec![]).or_else(|_| probe.check_exclusive(vec![]))?;
        let mut old = self.base.as_ref().map(|base| base.definition.clone());
        let mut definition = self.definition.clone();
        let mut version = self.base.as_ref().map_or(0, |base| base.version + 1);
        let mut newest = self.check_same_table()?;
        let id = uuid::Uuid::new_v4().to_string();
        let is_ours = |actions: &[Action]| {
            actions.iter().filter_map(|action| action.commit_info.as_ref()).any(|info| info["txnId"] == *id)
        };
        loop {
            if version > newest {
                let content = self.content(&definition, old.as_ref(), self.information(operation, reads, &id))?;
                match self.log.commit_file(version).put_if_absent(content) {
                    Ok(true) => break,
                    Ok(false) => {}
                    // Only the answer was lost. A program that saw an error would write its rows again.
                    Err(_) if matches!(self.log.commit(version), Ok(Some(found)) if is_ours(&found)) => break,
                    Err(error) => return Err(error),
                }
            }
            let winner = self.log.commit(version)?.ok_or_else(|| errors::metadata_changed(version))?;
            // A store that repeats a request whose answer was lost finds the name taken by that very request.
            if is_ours(&winner) {
                break;
            }
            if version == 0
                && self.shares_creation
                && let Some(theirs) = self.alike(&winner)
            {
                self.check_application(version, &winner)?;
                (old, definition) = (Some(theirs.clone()), theirs);
            } else {
                self.check_conflicts(version, &winner, reads)?;
            }
            newest = newest.max(version);
            version += 1;
        }
        // The commit stands whatever becomes of these.
        self.sync_log().unwrap_or_else(|error| tracing::warn!("The commit may not outlast a power cut: {error}"));
        self.tidy(version).unwrap_or_else(|error| {
            tracing::warn!("The log of {} was not checkpointed or tidied: {error}", self.log.root)
        });
        Ok(version)
    }

    /// Makes sure that the table was not deleted or replaced meanwhile, and gives its latest version.
    fn check_same_table(&self) -> Result<i64> {
        let latest = self.log.latest()?;
        let is_same = |base: &Arc<Snapshot>| {
            let id = &base.definition.metadata.id;
            latest.as_ref().is_some_and(|now| now.version >= base.version && now.definition.metadata.id == *id)
        };
        match &self.base {
            Some(base) if !is_same(base) => Err(errors::metadata_changed(base.version)),
            _ => Ok(latest.map_or(-1, |latest| latest.version)),
        }
    }

    /// The definition in another writer's first commit, if our files fit it.
    fn alike(&self, first: &[Action]) -> Option<Definition> {
        let metadata = *first.iter().find_map(|action| action.meta_data.clone())?;
        let protocol = *first.iter().find_map(|action| action.protocol.clone())?;
        let theirs = Definition::from_log(protocol, metadata).ok()?;
        let mut ours = self.definition.clone();
        (ours.metadata.id, ours.metadata.created_time) = (theirs.metadata.id.clone(), theirs.metadata.created_time);
        (ours == theirs).then_some(theirs)
    }

    fn is_blind_append(&self, reads: Reads) -> bool {
        matches!(reads, Reads::Nothing) && self.removed.is_empty()
    }

    fn isolation(&self) -> &str {
        if self.changes_data {
            self.definition.property(ISOLATION).unwrap_or("Serializable")
        } else {
            "SnapshotIsolation"
        }
    }

    fn check_conflicts(&self, version: i64, winner: &[Action], reads: Reads) -> Result<()> {
        let was_read = |files: &[Arc<LogFile>]| match reads {
            Reads::Matching(matches) if !files.is_empty() => matches(files),
            _ => Ok(!files.is_empty() && matches!(reads, Reads::All)),
        };
        let is_blind = winner.iter().filter_map(|a| a.commit_info.as_ref()).any(|info| info["isBlindAppend"] == true);
        // Rows that came first may not fit new columns or constraints.
        let keeps_metadata =
            self.base.as_ref().is_some_and(|base| base.definition.metadata == self.definition.metadata);
        let ignores_adds = !self.changes_data || is_blind && keeps_metadata && self.isolation() == "WriteSerializable";
        let added = winner.iter().filter_map(|a| a.add.clone()).filter(|file| file.data_change && !ignores_adds);
        let gone: HashSet<_> = winner.iter().filter_map(|action| Some(action.remove.as_ref()?.key())).collect();
        let known = |key: &str| self.base.as_ref()?.state.files.get(key).cloned();
        if winner.iter().any(|action| action.protocol.is_some()) {
            Err(errors::protocol_changed(version))
        } else if winner.iter().any(|action| action.meta_data.is_some()) {
            Err(errors::metadata_changed(version))
        } else if was_read(&added.collect_vec())? {
            Err(errors::concurrent_append(version))
        } else if was_read(&gone.iter().filter_map(|key| known(key)).collect_vec())? {
            Err(errors::concurrent_delete_read(version))
        } else if self.removed.iter().any(|file| gone.contains(&file.key())) {
            Err(errors::concurrent_delete_delete(version))
        } else {
            self.check_application(version, winner)
        }
    }

    fn check_application(&self, version: i64, winner: &[Action]) -> Result<()> {
        let is_ours = |txn: &AppVersion| self.application.as_ref().is_some_and(|(id, _)| *id == txn.app_id);
        match winner.iter().filter_map(|action| action.txn.as_deref()).any(is_ours) {
            true => Err(errors::concurrent_transaction(version)),
            false => Ok(()),
        }
    }

    fn information(&self, operation: &Operation, reads: Reads, id: &str) -> Json {
        let metrics: BTreeMap<_, _> = operation.metrics.iter().map(|(key, count)| (key, count.to_string())).collect();
        let mut information = json!({
            "timestamp": now(),
            "operation": operation.name,
            "operationParameters": operation.parameters,
            "readVersion": self.base.as_ref().map(|base| base.version),
            "isolationLevel": self.isolation(),
            "isBlindAppend": self.is_blind_append(reads),
            "operationMetrics": metrics,
            "userMetadata": self.user_metadata,
            "engineInfo": format!("Favilla/{} (Spark {SPARK_VERSION})", env!("CARGO_PKG_VERSION")),
            "txnId": id,
        });
        information.as_object_mut().into_iter().for_each(|parts| parts.retain(|_, value| !value.is_null()));
        information
    }

    fn content(&self, definition: &Definition, old: Option<&Definition>, information: Json) -> Result<Vec<u8>> {
        let Definition { protocol, metadata, .. } = definition;
        let (blank, time, data_change) = (Action::default, Some(now()), self.changes_data);
        let mut actions = vec![Action { commit_info: Some(information.into()), ..blank() }];
        if old.is_none_or(|old| old.metadata != *metadata) {
            actions.push(Action { meta_data: Some(metadata.clone().into()), ..blank() });
        }
        if old.is_none_or(|old| old.protocol != *protocol) {
            actions.push(Action { protocol: Some(protocol.clone().into()), ..blank() });
        }
        if let Some((app_id, version)) = self.application.clone() {
            actions.push(Action { txn: Some(AppVersion { app_id, version, last_updated: time }.into()), ..blank() });
        }
        for file in &self.removed {
            let (deletion_timestamp, extended_file_metadata) = (time, Some(true));
            let bare = LogFile { modification_time: None, stats: None, ..LogFile::clone(file) };
            let remove = LogFile { deletion_timestamp, extended_file_metadata, data_change, ..bare };
            actions.push(Action { remove: Some(remove.into()), ..blank() });
        }
        for file in &self.added {
            actions.push(Action { add: Some(LogFile { data_change, ..LogFile::clone(file) }.into()), ..blank() });
        }
        for file in &self.changes {
            let change = LogFile { modification_time: None, stats: None, data_change: false, ..LogFile::clone(file) };
            actions.push(Action { cdc: Some(change.into()), ..blank() });
        }
        let mut content = vec![];
        for action in actions {
            serde_json::to_writer(&mut content, &action).map_err(internal)?;
            content.push(b'\n');
        }
        Ok(content)
    }

    /// A commit's content is on the disk before it has a name. This waits for the name, and for that of a new table.
    fn sync_log(&self) -> Result<()> {
        self.log.folder.ancestors().take(if self.base.is_some() { 1 } else { 3 }).try_for_each(|folder| folder.sync())
    }

    fn tidy(&self, version: i64) -> Result<()> {
        if self.base.is_none() {
            self.log.end_first_write()?;
        }
        if version > 0 && version % self.definition.number(CHECKPOINT_INTERVAL).unwrap_or(10).max(1) == 0 {
            let latest = self.log.current()?;
            checkpoint::write(&self.log, &*if latest.version == version { latest } else { self.log.at(version)? })?;
            expiry::remove_expired(&self.log, &self.definition)?;
        }
        Ok(())
    }

    /// Deletes the files that were written for a commit which another writer has ruled out.
    pub fn discard(&self) -> Result<()> {
        let is_new =
            |file: &&Arc<LogFile>| self.base.as_ref().is_none_or(|b| !b.state.files.contains_key(&*file.key()));
        let new: Vec<_> =
            self.added.iter().chain(&self.changes).filter(is_new).map(|f| self.log.locate(f)).try_collect()?;
        store::delete_files(&new)
    }
}

/// The files, and the folders up to `root` that hold their names.
fn with_folders(files: &[Location], root: &Location) -> Vec<Location> {
    let is_within = |place: &Location| place.relative_to(root).is_some();
    files.iter().flat_map(|file| file.ancestors().take_while(is_within)).unique().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_folder_on_the_way_to_a_new_file_is_synced_once() {
        let root = Location::parse("/data/t").unwrap();
        let places = with_folders(&["a=1/b=1/x", "a=1/b=2/y"].map(|path| root.join(path)), &root);
        assert_eq!(places.iter().map(Location::name).collect_vec(), ["x", "b=1", "a=1", "t", "y", "b=2"]);
    }
}
