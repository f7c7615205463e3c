//! Where metadata is kept.

mod memory;
pub mod spelling;
mod sqlite;

use std::sync::Arc;

use favilla_common::Result;

pub use self::memory::MemoryStore;
pub use self::sqlite::SqliteStore;
use super::entry::{Database, Entry, Key};
use crate::routines::StoredFunction;

/// Each call is atomic. The rules, such as that a table's database exists, are the caller's. Lists are in order of name.
pub trait Store: Send + Sync {
    /// Changes with each change to the store, whoever made it.
    fn version(&self) -> u64;

    /// Changes the version alone, as when a table has other files.
    fn touch(&self) -> Result<()>;

    fn databases(&self) -> Result<Vec<(String, Database)>>;

    fn database(&self, name: &str) -> Result<Option<Database>>;

    /// `None` removes the database with all its entries and functions.
    fn put_database(&self, name: &str, database: Option<Database>) -> Result<()>;

    /// The tables and views of a database.
    fn entries(&self, database: &str) -> Result<Vec<(Key, Arc<Entry>)>>;

    fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>>;

    /// `None` removes the entry.
    fn put_entry(&self, key: &Key, entry: Option<Entry>) -> Result<()>;

    /// Changes the entry, if it exists.
    fn update_entry(&self, key: &Key, change: &mut dyn FnMut(&mut Entry)) -> Result<()>;

    /// Replaces the entry at `from` with this one at `to`.
    fn move_entry(&self, from: &Key, to: &Key, entry: Entry) -> Result<()>;

    fn function_names(&self, database: &str) -> Result<Vec<String>>;

    fn function(&self, key: &Key) -> Result<Option<StoredFunction>>;

    /// `None` removes the function.
    fn put_function(&self, key: &Key, function: Option<StoredFunction>) -> Result<()>;
}
