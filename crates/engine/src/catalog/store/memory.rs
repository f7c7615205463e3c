//! The store that lasts as long as the application.

use std::collections::BTreeMap;
use std::sync::Arc;

use favilla_common::Result;
use parking_lot::RwLock;

use super::{Database, Entry, Key, Store, StoredFunction};

pub struct MemoryStore(RwLock<Content>);

#[derive(Default)]
struct Content {
    version: u64,
    databases: BTreeMap<String, Database>,
    entries: BTreeMap<Key, Arc<Entry>>,
    functions: BTreeMap<Key, StoredFunction>,
}

impl MemoryStore {
    pub fn new(name: &str, database: Database) -> Self {
        Self(Content { databases: [(name.into(), database)].into(), ..Default::default() }.into())
    }

    fn change(&self, change: impl FnOnce(&mut Content)) -> Result<()> {
        let mut content = self.0.write();
        content.version += 1;
        change(&mut content);
        Ok(())
    }
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

fn within<'a, V>(map: &'a BTreeMap<Key, V>, database: &'a str) -> impl Iterator<Item = (&'a Key, &'a V)> {
    map.range(Key::new(database, "")..).take_while(move |(key, _)| key.database == database)
}

impl Store for MemoryStore {
    fn version(&self) -> u64 {
        self.0.read().version
    }

    fn touch(&self) -> Result<()> {
        self.change(|_| {})
    }

    fn databases(&self) -> Result<Vec<(String, Database)>> {
        Ok(self.0.read().databases.clone().into_iter().collect())
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.0.read().databases.get(name).cloned())
    }

    fn put_database(&self, name: &str, database: Option<Database>) -> Result<()> {
        self.change(|content| {
            if database.is_none() {
                content.entries.retain(|key, _| key.database != name);
                content.functions.retain(|key, _| key.database != name);
            }
            put(&mut content.databases, name.into(), database);
        })
    }

    fn entries(&self, database: &str) -> Result<Vec<(Key, Arc<Entry>)>> {
        Ok(within(&self.0.read().entries, database).map(|(key, entry)| (key.clone(), entry.clone())).collect())
    }

    fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        Ok(self.0.read().entries.get(key).cloned())
    }

    fn put_entry(&self, key: &Key, entry: Option<Entry>) -> Result<()> {
        self.change(|content| put(&mut content.entries, key.clone(), entry.map(Arc::new)))
    }

    fn update_entry(&self, key: &Key, change: &mut dyn FnMut(&mut Entry)) -> Result<()> {
        self.change(|content| content.entries.get_mut(key).map(Arc::make_mut).into_iter().for_each(change))
    }

    fn move_entry(&self, from: &Key, to: &Key, entry: Entry) -> Result<()> {
        self.change(|content| {
            content.entries.remove(from);
            content.entries.insert(to.clone(), entry.into());
        })
    }

    fn function_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(within(&self.0.read().functions, database).map(|(key, _)| key.name.clone()).collect())
    }

    fn function(&self, key: &Key) -> Result<Option<StoredFunction>> {
        Ok(self.0.read().functions.get(key).cloned())
    }

    fn put_function(&self, key: &Key, function: Option<StoredFunction>) -> Result<()> {
        self.change(|content| put(&mut content.functions, key.clone(), function))
    }
}
