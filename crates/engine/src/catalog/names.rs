//! Finds the database, table or view that a name means. A temporary view comes before a permanent object.

use std::sync::Arc;

use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Error, Result, names};
use favilla_plan::unresolved::Name;
use itertools::Itertools;
use regex::RegexBuilder;

use super::entry::{Entry, Key, Storage};
use super::locks::{Access, Guard};
use super::metastore::refuse_plugin;
use super::{CATALOG, Source, errors};
use crate::Context;
use crate::settings::GLOBAL_DATABASE;
use crate::views::{TempView, Views};

/// A table or a view, as it was when it was looked up.
#[derive(Clone)]
pub struct Object {
    pub key: Key,
    pub entry: Arc<Entry>,
    /// What a temporary view reads.
    pub temporary: Option<Source>,
}

impl Object {
    /// The name that errors give, and that qualifies the columns.
    pub fn name(&self) -> Name {
        let skipped = if self.temporary.is_none() { 0 } else { 1 + usize::from(self.key.database.is_empty()) };
        self.key.parts().split_off(skipped)
    }

    /// The storage of a table, which `operation` needs.
    pub fn table(&self, operation: &str) -> Result<&Storage> {
        self.entry.storage().ok_or_else(|| errors::not_a_table(operation, self.name()))
    }
}

impl Context {
    pub fn current_database(&self) -> &str {
        &self.state.database
    }

    pub(super) fn fold(&self, name: &str) -> String {
        if self.config().get(CASE_SENSITIVE) { name.into() } else { names::fold(name).into() }
    }

    pub(super) fn same_name(&self, a: &str, b: &str) -> bool {
        names::same(a, b, self.config().get(CASE_SENSITIVE))
    }

    pub(super) fn global_database(&self) -> String {
        self.config().get(GLOBAL_DATABASE).to_lowercase()
    }

    pub(super) fn is_global_database(&self, name: &[String]) -> bool {
        is_named(name, &[&self.global_database()])
    }

    /// The key of a database that may not exist. No name is the current database.
    pub(super) fn database_key(&self, name: &[String]) -> Result<String> {
        self.refuse_metastore()?;
        name.first().map(|first| refuse_plugin(self.config(), first)).transpose()?;
        match without_catalog(name) {
            [] => Ok(self.current_database().into()),
            [database] => Ok(self.fold(database)),
            parts => Err(errors::database_not_found([CATALOG].into_iter().chain(parts.iter().map(String::as_str)))),
        }
    }

    pub(crate) fn existing_database(&self, name: &[String]) -> Result<String> {
        let key = self.database_key(name)?;
        self.database(&key).map(|_| key)
    }

    /// Where a permanent object of this name would be.
    pub(super) fn permanent_key(&self, name: &[String]) -> Result<Key> {
        self.refuse_metastore()?;
        name.first().filter(|_| name.len() > 1).map(|first| refuse_plugin(self.config(), first)).transpose()?;
        match if name.len() > 1 { without_catalog(name) } else { name } {
            [table] => Ok(Key::new(self.current_database(), self.fold(table))),
            [database, table] => Ok(Key::new(self.fold(database), self.fold(table))),
            parts => Err(errors::nested_database(CATALOG, parts)),
        }
    }

    /// Where a temporary view of this name would be, if the name can be one's.
    pub(super) fn temporary_key(&self, name: &[String]) -> Option<Key> {
        let (last, qualifier) = name.split_last()?;
        if qualifier.is_empty() || is_named(qualifier, &["session"]) || is_named(qualifier, &["system", "session"]) {
            return Some(Key::new("", self.fold(last)));
        }
        self.is_global_database(qualifier).then(|| Key::new(self.global_database(), self.fold(last)))
    }

    pub(super) fn find_temporary(&self, name: &[String]) -> Option<Object> {
        let key = self.temporary_key(name).filter(|key| self.expansion.sees(key))?;
        let TempView { entry, source } = self.temporary_views(&key.database).get(&key.name)?.clone();
        Some(Object { key, entry, temporary: Some(source) })
    }

    pub(crate) fn is_temporary(&self, name: &[String]) -> bool {
        self.find_temporary(name).is_some()
    }

    pub(super) fn find(&self, name: &[String]) -> Result<Option<Object>> {
        match self.find_temporary(name) {
            None if name.len() == 3 && is_named(&name[..2], &["system", "session"]) => Ok(None),
            None => self.find_permanent(self.permanent_key(name)?),
            found => Ok(found),
        }
    }

    pub(super) fn find_permanent(&self, key: Key) -> Result<Option<Object>> {
        Ok(self.shared().store.entry(&key)?.map(|entry| Object { key, entry, temporary: None }))
    }

    pub(super) fn object(&self, name: &[String]) -> Result<Object> {
        self.current_object(name)?.ok_or_else(|| errors::table_not_found(name))
    }

    /// An object that no other command can change until the guard is dropped.
    pub(super) fn locked(&self, name: &[String], access: Access) -> Result<(Object, Guard<'_>)> {
        let guard = self.lock(&[&self.object(name)?.key], access)?;
        Ok((self.object(name)?, guard))
    }

    /// The error for an operation that no table of files has.
    pub(super) fn unavailable(&self, name: &[String], operation: &str) -> Result<Error> {
        if let Some(feature) = operation.strip_prefix("CREATE ") {
            return Ok(errors::table_operation(self.permanent_key(name)?.parts(), feature));
        } else if operation.starts_with("REPLACE TABLE") {
            return Ok(errors::table_operation(self.permanent_key(name)?.parts(), operation));
        }
        let object = self.object(name)?;
        object.table(operation)?;
        Ok(errors::table_operation(object.name(), operation))
    }

    /// The views of the session, or the global ones.
    pub(super) fn temporary_views(&self, database: &str) -> &Views {
        if database.is_empty() { &self.state.views } else { &self.global_views }
    }

    pub(super) fn change_temporary_views<T>(&self, database: &str, change: impl FnOnce(&mut Views) -> T) -> T {
        match database {
            "" => change(&mut self.session.state.lock().views),
            _ => change(&mut self.session.engine.global_views.lock()),
        }
    }

    /// The objects of a database, and then the session's views, which Spark lists with those of any database.
    pub(super) fn list_objects(&self, database: &[String], pattern: &Option<String>) -> Result<Vec<Object>> {
        let temporary = |database: &str| {
            let object = |(name, view): (&String, &TempView)| Object {
                key: Key::new(database, name),
                entry: view.entry.clone(),
                temporary: Some(view.source.clone()),
            };
            self.temporary_views(database).iter().map(object).collect_vec()
        };
        let mut objects = if self.is_global_database(without_catalog(database)) {
            temporary(&self.global_database())
        } else {
            let entries = self.shared().store.entries(&self.existing_database(database)?)?;
            entries.into_iter().map(|(key, entry)| Object { key, entry, temporary: None }).collect()
        };
        objects.extend(temporary(""));
        let matches = matcher(pattern);
        objects.retain(|object| matches(&object.key.name));
        Ok(objects)
    }
}

pub fn without_catalog(name: &[String]) -> &[String] {
    name.split_first().filter(|(first, _)| first.eq_ignore_ascii_case(CATALOG)).map_or(name, |(_, rest)| rest)
}

fn is_named(name: &[String], parts: &[&str]) -> bool {
    name.len() == parts.len() && name.iter().zip(parts).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// The name of a database or a table becomes a folder's, so it must not be able to spell a path.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { Ok(()) } else { Err(errors::invalid_name(name)) }
}

/// Tests a name against the pattern's `|`-separated regexes, in which `*` is any text. Spark skips invalid ones.
pub fn matcher(pattern: &Option<String>) -> impl Fn(&str) -> bool + use<> {
    let compile = |part: &str| {
        RegexBuilder::new(&format!("^(?:{})$", part.replace('*', ".*"))).case_insensitive(true).build().ok()
    };
    let regexes = pattern.as_deref().map(|pattern| pattern.trim().split('|').filter_map(compile).collect_vec());
    move |name| regexes.as_ref().is_none_or(|regexes| regexes.iter().any(|regex| regex.is_match(name)))
}

/// The names that match a pattern, in order.
pub fn matching<'a>(names: impl IntoIterator<Item = &'a str>, pattern: &Option<String>) -> Vec<&'a str> {
    let matches = matcher(pattern);
    names.into_iter().filter(|name| matches(name)).sorted().dedup().collect()
}
