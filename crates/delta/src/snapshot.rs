//! The state of a table at one version.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use favilla_common::{Field, Result};
use favilla_plan::{DataFile, FileTable};
use itertools::Itertools;

use crate::actions::{Action, AppVersion, LogFile, Metadata, Protocol, Vector};
use crate::schema::{self, Mismatch};
use crate::{Definition, Log, errors};

/// The option that marks the files of a latest version, and says which that was.
const FOLLOWED: &str = "__delta";
/// The option that tells other states apart, since two may have the same files with other deleted rows.
pub(crate) const FIXED: &str = "__delta_fixed";

pub struct Snapshot {
    pub version: i64,
    pub definition: Definition,
    pub(crate) state: State,
    /// All the files, ready for a scan.
    table: OnceLock<Arc<FileTable>>,
}

/// What the actions so far add up to.
#[derive(Clone, Default)]
pub(crate) struct State {
    protocol: Option<Box<Protocol>>,
    metadata: Option<Box<Metadata>>,
    /// By [`LogFile::key`].
    pub files: BTreeMap<Arc<str>, Arc<LogFile>>,
    pub removed: BTreeMap<(Arc<str>, Option<Vector>), Arc<LogFile>>,
    pub applications: BTreeMap<String, Box<AppVersion>>,
}

impl State {
    /// The actions of one commit may come in any order.
    pub fn apply(&mut self, action: Action) {
        if let Some(file) = action.add {
            let key: Arc<str> = file.key().into();
            if !self.removed.is_empty() {
                self.removed.remove(&(key.clone(), file.deletion_vector.clone()));
            }
            self.files.insert(key, file);
        }
        if let Some(file) = action.remove {
            let key: Arc<str> = file.key().into();
            if self.files.get(&key).is_some_and(|live| live.deletion_vector == file.deletion_vector) {
                self.files.remove(&key);
            }
            self.removed.insert((key, file.deletion_vector.clone()), file);
        }
        self.applications.extend(action.txn.map(|txn| (txn.app_id.clone(), txn)));
        self.protocol = action.protocol.or(self.protocol.take());
        self.metadata = action.meta_data.or(self.metadata.take());
    }

    pub fn into_snapshot(self, log: &Log, version: i64) -> Result<Arc<Snapshot>> {
        let (Some(protocol), Some(metadata)) = (self.protocol.clone(), self.metadata.clone()) else {
            return Err(errors::damaged_log(&log.folder, "it has no protocol, or no metadata"));
        };
        let definition = Definition::from_log(*protocol, *metadata)?;
        Ok(Arc::new(Snapshot { version, definition, state: self, table: OnceLock::new() }))
    }
}

impl Snapshot {
    /// The live files, oldest first.
    pub fn files(&self) -> Vec<Arc<LogFile>> {
        self.state.files.values().cloned().sorted_by_key(|file| file.modification_time).collect()
    }

    /// Whether this very file is live, with the same deleted rows.
    pub fn has(&self, file: &LogFile) -> bool {
        self.state.files.get(&*file.key()).is_some_and(|live| live.deletion_vector == file.deletion_vector)
    }

    /// The last version that an application said it had written.
    pub fn application_version(&self, application: &str) -> Option<i64> {
        self.state.applications.get(application).map(|txn| txn.version)
    }

    /// All the files, as those of the latest version.
    pub fn table(&self, log: &Log) -> Result<Arc<FileTable>> {
        let mut options = log.scan_options(&self.definition);
        options.set(FOLLOWED, format!("{}@{}", self.definition.metadata.id, self.version));
        if let Some(table) = self.table.get().filter(|table| table.options == options) {
            return Ok(table.clone());
        }
        let table = Arc::new(FileTable { options, ..log.file_table(&self.definition, &self.files())? });
        self.table.get_or_init(|| table.clone());
        Ok(table)
    }

    /// Whether these files stand for whichever version of their table is the latest.
    pub fn is_followed_by(table: &FileTable) -> bool {
        table.options.get(FOLLOWED).is_some()
    }

    /// The same files, which no longer follow their table.
    pub fn fixed(table: &FileTable) -> FileTable {
        let mut table = table.clone();
        if let Some(version) = table.options.remove(FOLLOWED) {
            table.options.set(FIXED, version);
        }
        table
    }

    /// This version's files with the columns of an earlier one. `None` unless they all still have their data.
    pub fn in_place_of(&self, log: &Log, old: &Arc<FileTable>) -> Result<Option<Arc<FileTable>>> {
        let new = self.table(log)?;
        let stored = |table: &FileTable| table.stored_schema.clone().unwrap_or_else(|| table.data_schema.clone());
        let shape = |table: &FileTable| (table.data_schema.clone(), stored(table), table.partition_columns.clone());
        if shape(old) == shape(&new) {
            return Ok(Some(new));
        }
        let keeps = |old: &[Field], new: &[Field]| {
            schema::merge(old, new, Mismatch::Refuse).is_ok() && schema::can_read(old, new)
        };
        let place = |&at: &usize| schema::position(&old.data_schema, &new.data_schema[at].name);
        let partition_columns = new.partition_columns.iter().map(place).collect::<Option<_>>();
        let fits = keeps(&old.data_schema, &new.data_schema) && keeps(&stored(old), &stored(&new));
        Ok(partition_columns.filter(|_| fits).map(|partition_columns| {
            let files = new.files.iter().map(|file| DataFile { bounds: [].into(), ..file.clone() }).collect();
            Arc::new(FileTable { files, partition_columns, options: new.options.clone(), ..FileTable::clone(old) })
        }))
    }
}
