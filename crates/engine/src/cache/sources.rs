//! Empties the entries whose files have changed, so that their next use computes them from the new ones.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_analyzer::Host;
use favilla_common::Result;
use favilla_plan::{FileTable, Plan, ReadRequest};
use favilla_sources::store::Location;

use super::{Entry, Pattern};
use crate::Context;
use crate::catalog::{replace_listings, scans};

impl Context {
    /// The entries, after those that read catalog tables have followed the catalog.
    pub(super) fn current_entries(&self) -> Vec<Entry> {
        let entries = self.cache().entries.lock().clone();
        if entries.is_empty() {
            return entries;
        }
        let version = self.session.engine.catalog.version();
        for entry in entries.iter().filter(|entry| entry.catalog_version != version) {
            self.follow(entry, version, |plan| self.with_current_files(plan));
        }
        self.cache().entries.lock().clone()
    }

    /// Lists again the paths at, above or below `path` that cached plans read.
    pub fn refresh_cached_path(&self, path: &str) {
        let Ok(changed) = Location::parse(path) else { return };
        let overlaps = |root: &String| {
            Location::parse(root).is_ok_and(|root| root.relative_to(&changed).or(changed.relative_to(&root)).is_some())
        };
        for entry in &self.current_entries() {
            self.follow(entry, entry.catalog_version, |plan| {
                let tables = scans(plan).into_iter().map(|scan| &scan.table);
                let stale = tables.filter(|table| table.is_listing && table.roots.iter().any(overlaps));
                let new = stale.map(|table| Ok((Arc::as_ptr(table), self.listed_again(table)?)));
                Ok(replace_listings(plan, &new.collect::<Result<_>>()?, &mut HashMap::new()))
            });
        }
    }

    fn listed_again(&self, old: &FileTable) -> Result<Arc<FileTable>> {
        let schema = Some(old.data_schema.iter().chain(old.partition_schema.iter()).cloned().collect());
        let (format, paths, options) = (Some(old.format.clone()), old.roots.clone(), old.options.clone());
        let new = self.read(&ReadRequest { format, paths, schema, options })?;
        let is_same_shape = (&new.data_schema, &new.partition_schema) == (&old.data_schema, &old.partition_schema);
        if is_same_shape { Ok(new) } else { Err(favilla_common::errors::internal("The files have other columns")) }
    }

    /// An entry whose files cannot be listed is dropped, and a query that needs them reports why.
    fn follow(&self, entry: &Entry, catalog_version: u64, list: impl FnOnce(&Plan) -> Result<Plan>) {
        let (first, latest) = (&entry.patterns[0], &entry.patterns[entry.patterns.len() - 1]);
        let followed = list(&latest.plan).and_then(|plan| match Pattern::new(plan, latest.visible.clone()) {
            pattern if pattern.is_same(latest) => Ok(Entry { catalog_version, ..entry.clone() }),
            pattern => {
                let mut emptied = Entry::new(pattern, entry.slot.level, catalog_version);
                // Only a path's old listing stands for its new rows. A Delta table's old files are an earlier version.
                let first = Pattern::new(self.with_current_files(&first.plan)?, first.visible.clone());
                emptied.patterns.insert(0, first.into());
                Ok(emptied)
            }
        });
        let mut entries = self.cache().entries.lock();
        match (entries.iter().position(|other| Arc::ptr_eq(&other.slot, &entry.slot)), followed) {
            (Some(at), Ok(followed)) => entries[at] = followed,
            (Some(at), Err(_)) => drop(entries.remove(at)),
            (None, _) => {}
        }
    }
}
