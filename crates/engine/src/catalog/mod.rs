//! The catalog: databases, tables and views, which the sessions of an application share.
//!
//! Metadata is plain data (`entry`) in a [`Store`]. A command holds the lock of its table from the moment it looks the
//! table up until files and metadata agree again; queries take no lock. Only `folders` deletes data.
//! Start reading at [`Context::run_catalog_command`].

mod alter;
mod api;
mod columns;
mod create;
mod databases;
mod delta;
mod describe;
mod details;
mod entry;
mod errors;
mod folders;
mod functions;
mod insert;
mod locks;
mod metastore;
mod names;
mod partitions;
mod reading;
mod settings;
mod show;
mod statistics;
mod store;
mod views;

use std::path::PathBuf;

use favilla_common::{Config, Result, rehearsal};
use favilla_plan::unresolved::catalog::CatalogCommand;
use favilla_sql::settings::{CATALOG_KIND, CatalogKind};

pub use self::api::CatalogRequest;
pub(crate) use self::columns::field as column_field;
pub(crate) use self::entry::{Entry, Key};
pub(crate) use self::folders::check_rehearsable;
pub(crate) use self::functions::{function_names, manual};
use self::locks::{Access, Locks};
pub(crate) use self::metastore::refuse_other_catalogs;
pub(crate) use self::names::matching;
pub(crate) use self::reading::{Expansion, replace_listings, scans};
use self::settings::CATALOG_PATH;
pub(crate) use self::store::spelling;
use self::store::{MemoryStore, SqliteStore, Store};
pub(crate) use self::views::{Source, captured_settings};
use crate::routines::StoredFunction;
use crate::{Context, Table};

const CATALOG: &str = "spark_catalog";
pub(crate) const DATABASE: &str = "default";

/// Where Hive support keeps its catalog, unless the program names a folder.
const DEFAULT_FOLDER: &str = "favilla_catalog";

pub(crate) struct Catalog {
    store: Box<dyn Store>,
    locks: Locks,
    ambient_metastore: Option<PathBuf>,
}

impl Catalog {
    pub fn new(config: &Config) -> Result<Self> {
        let wants_hive = config.get(CATALOG_KIND) == CatalogKind::Hive;
        let folder = config.get(CATALOG_PATH).or_else(|| wants_hive.then(|| DEFAULT_FOLDER.into())).map(PathBuf::from);
        let folder = folder.map(|folder| match rehearsal::current() {
            Some(rehearsal) => SqliteStore::copy(&folder, rehearsal.scratch.join("catalog")),
            None => Ok(folder),
        });
        let (folder, database) = (folder.transpose()?, databases::default_database(config));
        let store: Box<dyn Store> = match &folder {
            Some(folder) => Box::new(SqliteStore::new(folder, DATABASE, database)),
            None => Box::new(MemoryStore::new(DATABASE, database)),
        };
        let locks = Locks::new(folder.map(|folder| folder.join("locks")));
        Ok(Self { store, locks, ambient_metastore: metastore::ambient_metastore(config) })
    }

    /// Changes with each change of metadata, or of a table's files.
    pub fn version(&self) -> u64 {
        self.store.version()
    }

    /// Says that a table has other files. They are committed by now, so a failure here is not the command's.
    fn changed(&self) {
        self.store.touch().unwrap_or_else(|error| tracing::warn!("{}", error.message));
    }

    fn put(&self, key: &Key, entry: Option<Entry>) -> Result<()> {
        self.store.put_entry(key, entry)
    }

    fn update(&self, key: &Key, mut change: impl FnMut(&mut Entry)) -> Result<()> {
        self.store.update_entry(key, &mut change)
    }
}

impl Context {
    pub fn run_catalog_command(&self, command: CatalogCommand) -> Result<Table> {
        use CatalogCommand as C;
        if let Some(result) = self.intercept_for_delta(&command)? {
            return Ok(result);
        }
        match command {
            C::Delta(command) => return self.run_delta_command(*command),
            C::Show(show) => return self.show_objects(show),
            C::Describe(describe) => return self.describe_object(describe),
            C::CreateDatabase { name, if_not_exists, comment, location, properties } => {
                self.create_database(&name, if_not_exists, comment, location, properties)?
            }
            C::AlterDatabase { name, change } => self.alter_database(&name, change)?,
            C::DropDatabase { name, if_exists, cascade } => self.drop_database(&name, if_exists, cascade)?,
            C::Use(name) => self.use_database(&name)?,
            C::SetCatalog(name) if name.eq_ignore_ascii_case(CATALOG) => {}
            C::SetCatalog(name) => {
                return metastore::refuse_plugin(self.config(), &name).and(Err(errors::catalog_not_found(name)));
            }
            C::CreateTable(table) => self.create_table(table)?,
            C::Alter { name, is_view, change } => self.alter(&name, is_view, change)?,
            C::Drop { name, is_view, if_exists } => self.drop_object(&name, is_view, if_exists)?,
            C::CreateView(view) => self.create_query_view(view)?,
            C::CreateFileView { name, global, replace, files } => {
                self.create_file_view(&name, global, replace, files)?
            }
            C::Insert(inserts) => inserts
                .iter()
                .try_for_each(|insert| if self.insert_if_delta(insert)? { Ok(()) } else { self.insert(insert) })?,
            C::Truncate { name, partition } => self.truncate(&name, &partition)?,
            C::Analyze { name, partition, measure } => self.measure(&name, &partition, &measure)?,
            C::AnalyzeTables { database, measure } => self.measure_all(&database, &measure)?,
            C::Refresh(name) => {
                name.map(|name| self.object(&name)).transpose()?;
                self.shared().changed();
            }
            C::Unavailable { name, operation } => return Err(self.unavailable(&name, &operation)?),
            C::NeedsHive(command) => return self.refuse_metastore().and(Err(errors::needs_hive(command))),
        }
        Table::empty()
    }

    pub(crate) fn stored_function(&self, key: &Key) -> Result<Option<StoredFunction>> {
        self.shared().store.function(key)
    }

    pub(crate) fn stored_function_names(&self, database: &str) -> Result<Vec<String>> {
        self.shared().store.function_names(database)
    }

    /// Lets `change` replace, add or remove a permanent function, while no other command can.
    pub(crate) fn change_stored_function<T>(
        &self,
        key: &Key,
        change: impl FnOnce(&mut Option<StoredFunction>) -> Result<T>,
    ) -> Result<T> {
        let _guard = self.lock(&[&Key::new(&key.database, format!("{}()", key.name))], Access::Exclusive)?;
        self.database(&key.database)?;
        let mut slot = self.stored_function(key)?;
        let result = change(&mut slot)?;
        self.shared().store.put_function(key, slot).map(|()| result)
    }

    fn shared(&self) -> &Catalog {
        &self.session.engine.catalog
    }
}
