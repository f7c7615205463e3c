//! The store that outlives the application: one SQLite file, which several processes may share.
//!
//! Each object is a JSON document. The file is opened, or made, when a program first needs it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use favilla_common::Result;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Database, Entry, Key, Store, StoredFunction};
use crate::views::next_version;

/// Raise it, and migrate in [`prepare`], when older code would misread the tables or the documents.
const FORMAT_VERSION: u32 = 1;

const FILE_NAME: &str = "catalog.sqlite";

/// "FAVI", which tells our file from another program's.
const APPLICATION_ID: u32 = 0x4641_5649;

const TABLES: &str = "
    CREATE TABLE changes (count INTEGER NOT NULL);
    INSERT INTO changes VALUES (1);
    CREATE TABLE objects (
        kind TEXT NOT NULL, database TEXT NOT NULL, name TEXT NOT NULL, document TEXT NOT NULL,
        PRIMARY KEY (kind, database, name)
    );";

/// The kinds of object. A database's own row has an empty `database`.
const DATABASE: &str = "database";
const RELATION: &str = "relation";
const FUNCTION: &str = "function";

/// How long to wait for another process's transaction, each of which changes a row or two.
const PATIENCE: Duration = Duration::from_secs(60);

favilla_common::conditions! {
    unusable_catalog(path: Text, cause: Text) = Spark, "FAVILLA_CATALOG_FAILED", "58030",
        "The catalog {path} cannot be used: {cause}.";
}

type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

pub struct SqliteStore {
    path: PathBuf,
    /// What a new file starts with.
    first_database: (String, Database),
    connection: Mutex<Option<Connection>>,
}

impl SqliteStore {
    pub fn new(folder: &Path, name: &str, database: Database) -> Self {
        Self { path: folder.join(FILE_NAME), first_database: (name.into(), database), connection: None.into() }
    }

    /// Copies the catalog in `folder`, if there is one, to `target`, unless that has one. Gives `target`.
    pub fn copy(folder: &Path, target: PathBuf) -> Result<PathBuf> {
        let (original, copy) = (folder.join(FILE_NAME), target.join(FILE_NAME));
        let attempt = || -> Attempt<()> {
            std::fs::create_dir_all(&target)?;
            let connection = Connection::open_with_flags(&original, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(PATIENCE)?;
            Ok(connection.execute("VACUUM INTO ?1", [copy.to_string_lossy()]).map(drop)?)
        };
        if original.exists() && !copy.exists() {
            attempt().map_err(|error| unusable_catalog(original.display(), error))?;
        }
        Ok(target)
    }

    fn read<T>(&self, work: impl FnOnce(&mut Connection) -> Attempt<T>) -> Result<T> {
        let mut slot = self.connection.lock();
        let opened = slot.take().map_or_else(|| self.open(), Ok);
        let outcome = opened.and_then(|connection| work(slot.insert(connection)));
        outcome.map_err(|error| unusable_catalog(self.path.display(), error))
    }

    fn change(&self, work: impl FnOnce(&Connection) -> Attempt<()>) -> Result<()> {
        self.read(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            work(&transaction)?;
            transaction.execute("UPDATE changes SET count = count + 1", [])?;
            Ok(transaction.commit()?)
        })
    }

    fn open(&self) -> Attempt<Connection> {
        self.path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(PATIENCE)?;
        // Only a new file needs the write lock, so a catalog can be read-only.
        if header(&connection)? != (APPLICATION_ID, FORMAT_VERSION) {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            prepare(&transaction, &self.first_database)?;
            transaction.commit()?;
        }
        Ok(connection)
    }
}

fn header(connection: &Connection) -> Attempt<(u32, u32)> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get(0));
    Ok((pragma("application_id")?, pragma("user_version")?))
}

fn prepare(connection: &Connection, (name, database): &(String, Database)) -> Attempt<()> {
    let is_blank = connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))?;
    match header(connection)? {
        (APPLICATION_ID, FORMAT_VERSION) => Ok(()),
        (APPLICATION_ID, later) => {
            Err(format!("it has format {later}, and this Favilla reads format {FORMAT_VERSION}, so upgrade it").into())
        }
        (0, 0) if is_blank => {
            connection.pragma_update(None, "application_id", APPLICATION_ID)?;
            connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
            connection.execute_batch(TABLES)?;
            put(connection, DATABASE, &Key::new("", name), Some(database))
        }
        _ => Err("it is another program's database".into()),
    }
}

fn parse<T: DeserializeOwned>(kind: &str, name: &str, document: &str) -> Attempt<T> {
    serde_json::from_str(document).map_err(|error| format!("the {kind} {name} is damaged ({error})").into())
}

fn get<T: DeserializeOwned>(connection: &Connection, kind: &str, key: &Key) -> Attempt<Option<T>> {
    let query = "SELECT document FROM objects WHERE kind = ? AND database = ? AND name = ?";
    let document = connection.query_row(query, [kind, &key.database, &key.name], |row| row.get::<_, String>(0));
    document.optional()?.map(|document| parse(kind, &key.name, &document)).transpose()
}

fn list<T: DeserializeOwned>(connection: &Connection, kind: &str, database: &str) -> Attempt<Vec<(String, T)>> {
    let query = "SELECT name, document FROM objects WHERE kind = ? AND database = ? ORDER BY name";
    let mut statement = connection.prepare(query)?;
    let rows = statement.query_and_then([kind, database], |row| {
        let (name, document): (String, String) = row.try_into()?;
        parse(kind, &name, &document).map(|object| (name, object))
    });
    rows?.collect()
}

fn put(connection: &Connection, kind: &str, key: &Key, object: Option<impl Serialize>) -> Attempt<()> {
    let Key { database, name } = key;
    match object.as_ref().map(serde_json::to_string).transpose()? {
        Some(document) => {
            connection.execute("REPLACE INTO objects VALUES (?, ?, ?, ?)", [kind, database, name, &document])
        }
        None => connection
            .execute("DELETE FROM objects WHERE kind = ? AND database = ? AND name = ?", [kind, database, name]),
    }?;
    Ok(())
}

impl Store for SqliteStore {
    /// Nothing can depend on a file that is not open yet. After an error, nothing that was remembered is trusted.
    fn version(&self) -> u64 {
        let count = |connection: &Connection| connection.query_row("SELECT count FROM changes", [], |row| row.get(0));
        self.connection.lock().as_ref().map_or(Ok(0), count).map_or_else(|_| !next_version(), i64::unsigned_abs)
    }

    fn touch(&self) -> Result<()> {
        self.change(|_| Ok(()))
    }

    fn databases(&self) -> Result<Vec<(String, Database)>> {
        self.read(|connection| list(connection, DATABASE, ""))
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.read(|connection| get(connection, DATABASE, &Key::new("", name)))
    }

    fn put_database(&self, name: &str, database: Option<Database>) -> Result<()> {
        self.change(|connection| {
            if database.is_none() {
                connection.execute("DELETE FROM objects WHERE database = ?", [name])?;
            }
            put(connection, DATABASE, &Key::new("", name), database)
        })
    }

    fn entries(&self, database: &str) -> Result<Vec<(Key, Arc<Entry>)>> {
        let entries = self.read(|connection| list(connection, RELATION, database))?;
        Ok(entries.into_iter().map(|(name, entry)| (Key::new(database, name), entry)).collect())
    }

    fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        self.read(|connection| get(connection, RELATION, key))
    }

    fn put_entry(&self, key: &Key, entry: Option<Entry>) -> Result<()> {
        self.change(|connection| put(connection, RELATION, key, entry))
    }

    fn update_entry(&self, key: &Key, change: &mut dyn FnMut(&mut Entry)) -> Result<()> {
        self.change(|connection| {
            let mut entry: Option<Entry> = get(connection, RELATION, key)?;
            entry.iter_mut().for_each(change);
            put(connection, RELATION, key, entry)
        })
    }

    fn move_entry(&self, from: &Key, to: &Key, entry: Entry) -> Result<()> {
        self.change(|connection| {
            put(connection, RELATION, from, None::<Entry>)?;
            put(connection, RELATION, to, Some(entry))
        })
    }

    fn function_names(&self, database: &str) -> Result<Vec<String>> {
        let functions = self.read(|connection| list::<serde::de::IgnoredAny>(connection, FUNCTION, database))?;
        Ok(functions.into_iter().map(|(name, _)| name).collect())
    }

    fn function(&self, key: &Key) -> Result<Option<StoredFunction>> {
        self.read(|connection| get(connection, FUNCTION, key))
    }

    fn put_function(&self, key: &Key, function: Option<StoredFunction>) -> Result<()> {
        self.change(|connection| put(connection, FUNCTION, key, function))
    }
}
