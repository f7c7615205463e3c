//! The partitions of a table: finds them by their values, and adds, drops, renames and empties them.

use favilla_common::{Error, Result, names};
use favilla_plan::unresolved::catalog::{Change, PartitionSpec};
use favilla_sources::{NULL_NAME, create_folders, declared};
use itertools::Itertools;

use super::entry::{Partition, Storage};
use super::locks::Access;
use super::names::Object;
use super::{errors, folders};
use crate::Context;

/// The constant that a statement gives a partition column.
pub struct PartitionValue {
    /// Among the partition columns.
    pub position: usize,
    written: Option<String>,
    /// As an insert would spell it: `1` for `'01'` in a column of integers.
    pub stored: Option<String>,
}

impl PartitionValue {
    fn text(&self) -> String {
        self.stored.as_deref().unwrap_or(NULL_NAME).into()
    }

    fn selects(&self, values: &[String]) -> bool {
        [&self.written, &self.stored].iter().any(|text| values[self.position] == text.as_deref().unwrap_or(NULL_NAME))
    }
}

impl Context {
    /// In the order of the table's partition columns.
    pub(super) fn partition_values(&self, table: &Object, spec: &PartitionSpec) -> Result<Vec<PartitionValue>> {
        let (columns, mut values) = (table.entry.split_columns().1, vec![]);
        for (name, constant) in spec {
            let position = self.position(columns, name);
            let position = position.ok_or_else(|| errors::partitions_not_found(names::quote(name), table.name()))?;
            let Some(constant) = constant else { continue };
            let written = self.fit(|fitter| fitter.constant_text(constant))?;
            let value = written.as_deref().filter(|text| *text != NULL_NAME);
            let stored = self.fit(|fitter| fitter.stored_text(value, &columns[position].data_type))?;
            values.push(PartitionValue { position, written, stored });
        }
        values.sort_by_key(|value| value.position);
        Ok(values)
    }

    /// The partitions that have the values in `spec`, which may leave columns out.
    pub(super) fn matching_partitions(&self, table: &Object, spec: &PartitionSpec) -> Result<Vec<Vec<String>>> {
        let given = self.partition_values(table, spec)?;
        let all = table.entry.storage().into_iter().flat_map(|storage| storage.partitions.keys());
        Ok(all.filter(|values| given.iter().all(|value| value.selects(values))).cloned().collect())
    }

    /// Like [`Self::matching_partitions`], but there must be one at least.
    pub(super) fn existing_partitions(&self, table: &Object, spec: &PartitionSpec) -> Result<Vec<Vec<String>>> {
        let found = self.matching_partitions(table, spec)?;
        if found.is_empty() {
            Err(errors::partitions_not_found(self.spell(table, spec)?, table.name()))
        } else {
            Ok(found)
        }
    }

    pub(super) fn existing_partition(&self, table: &Object, spec: &PartitionSpec) -> Result<Vec<String>> {
        self.whole_values(table, spec)?;
        Ok(self.existing_partitions(table, spec)?.remove(0))
    }

    fn whole_values(&self, table: &Object, spec: &PartitionSpec) -> Result<Vec<String>> {
        let (columns, given) = (table.entry.split_columns().1, self.partition_values(table, spec)?);
        if given.len() < columns.len() {
            return Err(self.partial_partition(table, spec));
        }
        match given.iter().find(|value| value.stored.as_deref() == Some("")) {
            Some(empty) => Err(errors::empty_partition_value(&columns[empty.position].name)),
            None => Ok(given.iter().map(PartitionValue::text).collect()),
        }
    }

    pub(super) fn partial_partition(&self, table: &Object, spec: &PartitionSpec) -> Error {
        let all = table.entry.split_columns().1.iter().map(|column| &column.name).join(", ");
        errors::partial_partition(spec.iter().map(|(column, _)| column).join(", "), all, table.name())
    }

    fn spell(&self, table: &Object, spec: &PartitionSpec) -> Result<String> {
        let columns = table.entry.split_columns().1;
        let pair =
            |value: &PartitionValue| format!("{} = {}", names::quote(&columns[value.position].name), value.text());
        Ok(format!("PARTITION ({})", self.partition_values(table, spec)?.iter().map(pair).join(", ")))
    }

    /// `storage` is the table's, to be changed.
    pub(super) fn change_partitions(&self, table: &Object, storage: &mut Storage, change: Change) -> Result<()> {
        let exists = |spec| self.spell(table, spec).map(|spelt| errors::partitions_exist(spelt, table.name()));
        match &change {
            Change::AddPartitions { partitions, if_not_exists } => {
                let mut added = vec![];
                for (spec, location) in partitions {
                    let values = self.whole_values(table, spec)?;
                    if self.matching_partitions(table, spec)?.is_empty() {
                        place(storage, &values, location.as_deref())?;
                        added.push(values);
                    } else if !if_not_exists {
                        return Err(exists(spec)?);
                    }
                }
                added.iter().try_for_each(|values| {
                    create_folders(&self.reach(storage, storage.partition_folder(values)?)).map(drop)
                })
            }
            Change::DropPartitions { partitions, if_exists } => {
                let mut dropped = vec![];
                for spec in partitions {
                    // Only Hive drops all the partitions that share some values.
                    let mut found = self.matching_partitions(table, spec)?;
                    found.retain(|values| values.len() == spec.len());
                    if found.is_empty() && !if_exists {
                        return Err(errors::partitions_not_found(self.spell(table, spec)?, table.name()));
                    }
                    dropped.extend(found);
                }
                self.remove_data(table, storage, &dropped)?;
                storage.partitions.retain(|values, _| !dropped.contains(values));
                Ok(())
            }
            Change::RenamePartition { from, to } => {
                let (old, new) = (self.existing_partition(table, from)?, self.whole_values(table, to)?);
                if !self.matching_partitions(table, to)?.is_empty() {
                    return Err(exists(to)?);
                }
                self.rename_partition(table, storage, &old, &new)
            }
            Change::SetLocation { partition, location } => {
                place(storage, &self.existing_partition(table, partition)?, Some(location))
            }
            _ => Ok(()),
        }
    }

    /// The files move only within the folder of a managed table.
    fn rename_partition(&self, table: &Object, storage: &mut Storage, old: &[String], new: &[String]) -> Result<()> {
        let (from, to) =
            (self.reach(storage, storage.partition_folder(old)?), self.reach(storage, storage.partition_folder(new)?));
        let moves =
            storage.owns(&from) && storage.owns(&to) && from == storage.root()?.join(&storage.partition_path(old));
        if moves && !folders::is_vacant(&to)? {
            return Err(errors::location_taken(table.name(), to));
        } else if moves {
            folders::relocate(&from, &to)?;
        }
        storage.partitions.remove(old);
        place(storage, new, (!moves).then(|| from.to_string()).as_deref())
    }

    /// Deletes the partitions that lie where a managed table put them.
    fn remove_data(&self, table: &Object, storage: &Storage, partitions: &[Vec<String>]) -> Result<()> {
        let root = self.reach(storage, storage.root()?);
        let in_place = partitions.iter().filter(|values| storage.partitions[*values].location.is_none());
        let paths = in_place.filter(|_| storage.owns(&root)).map(|values| storage.partition_path(values)).collect_vec();
        if !paths.is_empty() {
            self.clear_folders(&table.key, &root, &paths)?;
        }
        for path in paths {
            root.join(&path)
                .ancestors()
                .take_while(|folder| *folder != root && folder.delete_if_empty())
                .for_each(drop);
        }
        Ok(())
    }

    /// Adds the partitions that have folders, or drops those that have none.
    pub(super) fn repair(&self, storage: &mut Storage, add: bool, drop: bool) -> Result<()> {
        if drop {
            for values in storage.partitions.keys().cloned().collect_vec() {
                if !self.reach(storage, storage.partition_folder(&values)?).exists()? {
                    storage.partitions.remove(&values);
                }
            }
        }
        if add && !storage.partition_columns.is_empty() {
            let columns = storage.partition_columns.iter().map(String::as_str).collect_vec();
            for (values, folder) in
                declared::find_partitions(&self.reach(storage, storage.root()?), &columns, self.config())?
            {
                if !storage.partitions.contains_key(&values) {
                    place(storage, &values, Some(&folder.to_string()))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn truncate(&self, name: &[String], spec: &PartitionSpec) -> Result<()> {
        let (table, _guard) = self.locked(name, Access::Exclusive)?;
        let storage = table.table("TRUNCATE TABLE")?;
        if storage.own_folder.is_none() {
            return Err(errors::truncate_external(table.name()));
        } else if storage.partition_columns.is_empty() && !spec.is_empty() {
            return Err(errors::no_partitions_to_change("TRUNCATE TABLE ... PARTITION", table.name()));
        }
        let partitions = match spec.len() {
            0 if storage.partition_columns.is_empty() => vec![vec![]],
            0 => self.matching_partitions(&table, spec)?,
            _ => self.existing_partitions(&table, spec)?,
        };
        let root = self.reach(storage, storage.root()?);
        let path = |values: &Vec<String>| match storage.partition_folder(values)? {
            folder if storage.owns(&folder) && folder.relative_to(&root).is_some() => {
                Ok(folder.relative_to(&root).unwrap_or_default().to_owned())
            }
            folder => Err(errors::unsupported(format_args!(
                "TRUNCATE of {folder}, which lies outside the table's own folder"
            ))),
        };
        self.clear_folders(&table.key, &root, &partitions.iter().map(path).collect::<Result<Vec<_>>>()?)?;
        self.shared().update(&table.key, |entry| entry.storage_mut().into_iter().for_each(|s| s.statistics = None))
    }
}

/// Lists a partition, at `location` or in the folder that its values name.
fn place(storage: &mut Storage, values: &[String], location: Option<&str>) -> Result<()> {
    let usual = storage.root()?.join(&storage.partition_path(values));
    let folder = location.map(|path| folders::resolve(path, &storage.location)).transpose()?;
    let location = folder.filter(|folder| *folder != usual).map(|folder| folder.to_string());
    storage.partitions.insert(values.into(), Partition::new(location));
    Ok(())
}
