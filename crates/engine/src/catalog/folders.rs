//! The folders of databases and tables, and the rules that keep a command from removing what is not its own.

use favilla_common::{Result, rehearsal};
pub use favilla_sources::store::is_vacant;
use favilla_sources::store::{Location, configured};
use favilla_sources::{create_folders, folder_name};
use itertools::Itertools;

use super::entry::{Key, Storage};
use super::errors;
use crate::Context;

/// The place that a user names. A relative path starts at `base`.
pub fn resolve(path: &str, base: &str) -> Result<Location> {
    match path {
        "" => Err(errors::empty_location(path)),
        _ if path.starts_with('/') || path.contains(":/") || path.starts_with("file:") => Location::parse(path),
        _ => Location::parse(&format!("{base}/{path}")),
    }
}

/// A rehearsal runs such a statement only on a table that it made itself.
pub(crate) fn check_rehearsable(statement: &str, table: &Location) -> Result<()> {
    match table.predates_rehearsal()? {
        true => rehearsal::check_allowed("tables", format_args!("{statement} on the real table at {table}")),
        false => Ok(()),
    }
}

impl Storage {
    pub fn root(&self) -> Result<Location> {
        Location::parse(&self.location)
    }

    /// The path below the table of the partition with these values, or of all those that start with them.
    pub fn partition_path(&self, values: &[String]) -> String {
        self.partition_columns.iter().zip(values).map(|(column, value)| folder_name(column, Some(value))).join("/")
    }

    pub fn partition_folder(&self, values: &[String]) -> Result<Location> {
        match self.partitions.get(values).and_then(|partition| partition.location.as_ref()) {
            Some(location) => Location::parse(location),
            None => Ok(self.root()?.join(&self.partition_path(values))),
        }
    }

    /// Whether `folder` is, or lies in, the folder that was made for this table.
    pub fn owns(&self, folder: &Location) -> bool {
        let own = self.own_folder.as_ref().and_then(|own| Location::parse(own).ok());
        own.is_some_and(|own| folder.relative_to(&own).is_some())
    }
}

impl Context {
    /// A folder of a table, with the settings by which this session reaches the table's store.
    pub(super) fn reach(&self, storage: &Storage, folder: Location) -> Location {
        folder.with(&configured(self.config(), &storage.options.iter().collect()))
    }

    /// The folder for a new managed table, which must hold nothing, so that all it ever holds is the table's.
    pub(super) fn vacant_folder(&self, key: &Key) -> Result<Location> {
        let folder = Location::of(&self.database(&key.database)?.location, self.config())?.join(&key.name);
        let is_free =
            is_vacant(&folder)? && !folder.is_link() && self.other_tenant(&folder, Some(key), true)?.is_none();
        if is_free { Ok(folder) } else { Err(errors::location_taken(key.parts(), folder)) }
    }

    /// Refuses to empty a folder that holds a database, or a table other than `table`.
    pub(super) fn check_replaceable(&self, folder: &Location, table: Option<&Key>) -> Result<()> {
        self.other_tenant(folder, table, false)?.map_or(Ok(()), |other| Err(errors::shared_location(folder, other)))
    }

    pub(super) fn check_droppable(&self, storage: &Storage) -> Result<()> {
        storage.root().map_or(Ok(()), |root| check_rehearsable("DROP", &self.reach(storage, root)))
    }

    /// Deletes the folder that was made for a table, unless something else has been put in it.
    pub(super) fn delete_own_folder(&self, key: &Key, storage: &Storage) -> Result<()> {
        let Some(folder) = storage.own_folder.as_deref().map(Location::parse).transpose()? else { return Ok(()) };
        match self.other_tenant(&folder, Some(key), false)? {
            Some(other) => tracing::warn!("The folder {folder} of a dropped table stays, because it includes {other}."),
            None => self.reach(storage, folder).delete()?,
        }
        Ok(())
    }

    /// Removes what lies in partition folders of a table, or in all of it for an empty path.
    pub(super) fn clear_folders(&self, key: &Key, root: &Location, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.check_replaceable(&root.join(path), Some(key)))?;
        favilla_sources::clear(root, paths).inspect(|()| self.shared().changed())
    }

    /// A database at or below `folder`, or a table below it, or with `exactly` a managed table at it.
    ///
    /// Tables may share one folder on purpose, and external tables may be windows on a managed table's partitions.
    fn other_tenant(&self, folder: &Location, table: Option<&Key>, exactly: bool) -> Result<Option<String>> {
        let store = &self.shared().store;
        let rest = |path: &str| Some(Location::parse(path).ok()?.relative_to(folder)?.to_owned());
        for (name, database) in store.databases()? {
            if rest(&database.location).is_some() {
                return Ok(Some(format!("the database {name}")));
            }
            for (key, entry) in store.entries(&name)?.iter().filter(|(key, _)| Some(key) != table) {
                let Some(storage) = entry.storage() else { continue };
                let is_tenant = match &storage.own_folder {
                    Some(own) => rest(own).is_some_and(|rest| exactly || !rest.is_empty()),
                    None => rest(&storage.location).is_some_and(|rest| !rest.is_empty() && !rest.contains('=')),
                };
                if is_tenant {
                    return Ok(Some(format!("the table {}.{}", key.database, key.name)));
                }
            }
        }
        Ok(None)
    }
}

/// Moves a folder to a place where there is nothing, or an empty folder.
pub fn relocate(from: &Location, to: &Location) -> Result<()> {
    to.parent().as_ref().map(create_folders).transpose()?;
    to.delete_if_empty();
    from.move_to(to)
}
