//! Creates, changes, drops and selects databases.

use favilla_common::{Config, Result};
use favilla_plan::unresolved::catalog::{DatabaseChange, Properties};
use favilla_sources::create_folders;
use favilla_sources::store::Location;

use super::entry::{Database, Key};
use super::locks::Access;
use super::names::{check_name, without_catalog};
use super::{CATALOG, DATABASE, errors, folders};
use crate::Context;
use crate::settings::WAREHOUSE;
use crate::views::next_version;

/// A warehouse that cannot be used is refused by the first table that needs it, not at the start.
pub fn default_database(config: &Config) -> Database {
    let warehouse = config.get(WAREHOUSE);
    let location = Location::parse(&warehouse).map_or(warehouse, |location| location.to_string());
    Database { comment: "default database".into(), location, own_folder: None, properties: Properties::new() }
}

impl Context {
    pub(super) fn database(&self, key: &str) -> Result<Database> {
        self.shared().store.database(key)?.ok_or_else(|| errors::database_not_found([CATALOG, key]))
    }

    pub(super) fn create_database(
        &self,
        name: &[String],
        if_not_exists: bool,
        comment: String,
        location: Option<String>,
        properties: Properties,
    ) -> Result<()> {
        if without_catalog(name).len() > 1 {
            return Err(errors::nested_database(CATALOG, name));
        }
        let key = self.database_key(name)?;
        if key.eq_ignore_ascii_case(&self.global_database()) {
            return Err(errors::reserved_database(key));
        }
        check_name(&key)?;
        let _guard = self.lock(&[&Key::new(&key, "")], Access::Exclusive)?;
        if self.shared().store.database(&key)?.is_some() {
            return if if_not_exists { Ok(()) } else { Err(errors::database_exists(key)) };
        }
        let folder = self.in_warehouse(&location.unwrap_or_else(|| format!("{key}.db")))?;
        let own_folder = (create_folders(&folder.with(self.config()))? > 0).then(|| folder.to_string());
        self.put_database(&key, Some(Database { comment, location: folder.to_string(), own_folder, properties }))
    }

    pub(super) fn alter_database(&self, name: &[String], change: DatabaseChange) -> Result<()> {
        let key = self.database_key(name)?;
        let _guard = self.lock(&[&Key::new(&key, "")], Access::Exclusive)?;
        let mut database = self.database(&key)?;
        match change {
            DatabaseChange::Comment(comment) => database.comment = comment,
            DatabaseChange::Location(path) => database.location = self.in_warehouse(&path)?.to_string(),
            DatabaseChange::SetProperties(properties) => database.properties.extend(properties),
            DatabaseChange::UnsetProperties(keys) => database.properties.retain(|key, _| !keys.contains(key)),
        }
        self.put_database(&key, Some(database))
    }

    /// Unlike Spark, leaves whatever else lies in the database's folder.
    pub(super) fn drop_database(&self, name: &[String], if_exists: bool, cascade: bool) -> Result<()> {
        let (catalog, key) = (self.shared(), self.database_key(name)?);
        if key == DATABASE {
            return Err(errors::drop_default_database([CATALOG, DATABASE]));
        }
        let _guard = self.lock(&[&Key::new(&key, "")], Access::Exclusive)?;
        if if_exists && catalog.store.database(&key)?.is_none() {
            return Ok(());
        }
        let (database, entries) = (self.database(&key)?, catalog.store.entries(&key)?);
        let is_empty = entries.is_empty() && catalog.store.function_names(&key)?.is_empty();
        if !cascade && !is_empty {
            return Err(errors::database_not_empty(key));
        }
        entries.iter().filter_map(|(_, entry)| entry.storage()).try_for_each(|own| self.check_droppable(own))?;
        self.put_database(&key, None)?;
        for (table, entry) in &entries {
            entry.storage().map(|storage| self.delete_own_folder(table, storage)).transpose()?;
        }
        database
            .own_folder
            .as_deref()
            .map(Location::parse)
            .transpose()?
            .map(|folder| folder.with(self.config()).delete_if_empty());
        Ok(())
    }

    pub(super) fn use_database(&self, name: &[String]) -> Result<()> {
        let key = match without_catalog(name) {
            [] => return Ok(()),
            [only] if self.fold(only) == DATABASE => DATABASE.into(),
            global if self.is_global_database(global) => return Err(errors::use_global_database(&global[0])),
            _ => self.existing_database(name)?,
        };
        let mut state = self.session.state.lock();
        (state.database, state.config_version) = (key, next_version());
        Ok(())
    }

    fn in_warehouse(&self, path: &str) -> Result<Location> {
        folders::resolve(path, &default_database(self.config()).location)
    }

    fn put_database(&self, key: &str, database: Option<Database>) -> Result<()> {
        self.shared().store.put_database(key, database)
    }
}
