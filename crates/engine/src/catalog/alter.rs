//! `ALTER TABLE` and `ALTER VIEW`.

use favilla_common::Result;
use favilla_common::collation::Collation;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::{Change, ColumnChange, ColumnDefinition};
use favilla_sources::store::Location;
use itertools::Itertools;

use super::entry::{Body, Entry, Key, Storage};
use super::locks::Access;
use super::names::{Object, check_name};
use super::{errors, folders};
use crate::Context;

impl Context {
    pub(super) fn alter(&self, name: &[String], is_view: bool, change: Change) -> Result<()> {
        let operation = operation(is_view, &change);
        if let Change::Rename(new_name) = &change {
            return self.rename(name, is_view, new_name, &operation);
        }
        let (object, _guard) = self.locked(name, Access::Exclusive)?;
        check_kind(&object, is_view, &change, &operation)?;
        let mut entry = Entry::clone(&object.entry);
        match (change, &mut entry.body) {
            (Change::Query { query, text }, _) => return self.redefine_view(&object, query, text),
            (Change::Binding(binding), Body::View(view)) => {
                view.binding = self.view_binding(Some(binding), view.renames)?
            }
            (Change::DefaultCollation(collation), _) => entry.default_collation = Some(collation),
            (Change::Comment(comment), _) => entry.comment = comment,
            (Change::SetProperties(mut properties), _) => {
                entry.comment = properties.remove("comment").or(entry.comment);
                entry.properties.extend(properties);
            }
            (Change::UnsetProperties(keys), _) => {
                entry.comment.take_if(|_| keys.iter().any(|key| key == "comment"));
                entry.properties.retain(|key, _| !keys.contains(key));
            }
            (change, Body::Table(storage)) => {
                self.alter_storage(&object, &mut entry.columns, storage, change, &operation)?
            }
            (_, Body::View(_)) => return Err(errors::not_a_table(operation, object.name())),
        }
        self.shared().put(&object.key, Some(entry))
    }

    fn alter_storage(
        &self,
        table: &Object,
        columns: &mut Vec<ColumnDefinition>,
        storage: &mut Storage,
        change: Change,
        operation: &str,
    ) -> Result<()> {
        match change {
            Change::AddColumns(_) if storage.format.eq_ignore_ascii_case("text") => {
                return Err(errors::add_column_to_format(&storage.format, table.name()));
            }
            Change::AddColumns(added) => {
                let added = super::columns::with_default_collation(added, table.entry.default_collation);
                columns.extend(self.with_checked_defaults(added, storage, "ALTER TABLE ADD COLUMNS")?);
                self.arrange(&table.key, columns, storage)?;
            }
            Change::AlterColumns(changes) => {
                if let Some((name, _)) = changes.iter().duplicates_by(|(name, _)| self.fold(&name.join("."))).next() {
                    return Err(errors::change_column_twice(table.name(), name.join(".")));
                }
                changes.into_iter().try_for_each(|(name, change)| self.alter_column(table, columns, &name, change))?;
            }
            Change::ClusterBy(names) => {
                storage.cluster_by = names;
                self.arrange(&table.key, columns, storage)?;
            }
            Change::SetOptions { partition, has_serde, .. } if has_serde || !partition.is_empty() => {
                return Err(errors::serde_of_files(table.name()));
            }
            Change::SetOptions { options, .. } => {
                favilla_sources::store::refuse_credentials(options.keys())?;
                storage.options.extend(options);
            }
            Change::SetLocation { partition, location } if partition.is_empty() => {
                // Partitions stay where they are.
                for values in storage.partitions.keys().cloned().collect_vec() {
                    let folder = storage.partition_folder(&values)?.to_string();
                    storage.partitions.entry(values).and_modify(|partition| partition.location = Some(folder));
                }
                storage.location =
                    folders::resolve(&location, &self.database(&table.key.database)?.location)?.to_string();
                storage.statistics = None;
            }
            Change::Repair { .. } if storage.partition_columns.is_empty() => {
                return Err(errors::not_partitioned(operation, table.name()));
            }
            Change::Repair { add, drop } => self.repair(storage, add, drop)?,
            _ if storage.partition_columns.is_empty() => {
                return Err(errors::no_partitions_to_change(operation, table.name()));
            }
            change => {
                self.change_partitions(table, storage, change)?;
                storage.statistics = None;
            }
        }
        Ok(())
    }

    fn alter_column(
        &self,
        table: &Object,
        columns: &mut [ColumnDefinition],
        name: &Name,
        change: ColumnChange,
    ) -> Result<()> {
        let at = self.named_column(columns, name)?;
        let column = &mut columns[at];
        if name.len() > 1 {
            return Err(errors::table_operation(table.name(), "ALTER COLUMN with qualified column"));
        } else if at >= table.entry.split_columns().0.len() {
            return Err(errors::change_partition_column(table.name(), &column.name));
        }
        if let Some(new) = change.data_type {
            // The files hold the same bytes under any collation.
            let default = table.entry.default_collation.unwrap_or(Collation::BINARY);
            let (old, new) = (&column.data_type, new.with_default_collation(default));
            let is_bucketed = table.entry.storage().and_then(|storage| storage.buckets.as_ref());
            let is_bucketed = is_bucketed.is_some_and(|buckets| buckets.columns.contains(&column.name));
            if !new.without_collations().same_type(&old.without_collations(), false) {
                return Err(errors::change_column_type(table.name(), &column.name, old, &column.name, &new));
            } else if new.collations() != old.collations() && is_bucketed {
                return Err(errors::bucket_collation(table.name(), &column.name));
            } else if new.collations() != old.collations() {
                column.data_type = new.as_nullable();
            }
        }
        if let Some(Some(text)) = &change.default {
            self.fit(|fitter| fitter.check_default(column, text, "ALTER TABLE ALTER COLUMN"))?;
        }
        column.comment = change.comment.unwrap_or(column.comment.take());
        column.default = change.default.unwrap_or(column.default.take());
        Ok(())
    }

    fn rename(&self, name: &[String], is_view: bool, new_name: &[String], operation: &str) -> Result<()> {
        let object = self.object(name)?;
        if is_view && object.entry.storage().is_some() {
            return Err(errors::use_alter_table(operation, object.name()));
        } else if object.temporary.is_some() {
            return self.rename_temporary(&object, new_name);
        }
        let mut to = self.permanent_key(new_name)?;
        if new_name.len() == 1 {
            to.database = object.key.database.clone();
        } else if to.database != object.key.database {
            return Err(errors::rename_across_databases(&object.key.database, to.database));
        }
        check_name(&to.name)?;
        let _guard = self.lock(&[&object.key, &to], Access::Exclusive)?;
        let mut entry = Entry::clone(&self.object(name)?.entry);
        if self.find_permanent(to.clone())?.is_some() {
            return Err(errors::table_exists(to.parts()));
        }
        if let Some(storage) = entry.storage_mut() {
            self.move_own_folder(&object.key, &to, storage)?;
        }
        self.shared().store.move_entry(&object.key, &to, entry)
    }

    fn move_own_folder(&self, from: &Key, to: &Key, storage: &mut Storage) -> Result<()> {
        if storage.own_folder.as_ref() != Some(&storage.location) {
            return Ok(());
        }
        let (old, new) = (self.reach(storage, storage.root()?), self.vacant_folder(to)?);
        self.check_replaceable(&old, Some(from))?;
        folders::relocate(&old, &new)?;
        for location in storage.partitions.values_mut().filter_map(|partition| partition.location.as_mut()) {
            if let Some(rest) = Location::parse(location)?.relative_to(&old) {
                *location = new.join(rest).to_string();
            }
        }
        storage.location = new.to_string();
        storage.own_folder = Some(new.to_string());
        Ok(())
    }
}

fn check_kind(object: &Object, is_view: bool, change: &Change, operation: &str) -> Result<()> {
    let is_of_properties = matches!(change, Change::SetProperties(_) | Change::UnsetProperties(_));
    let error = match (is_view, object.entry.storage().is_none()) {
        (true, false) if is_of_properties => errors::use_alter_table,
        (true, false) => errors::not_a_view,
        (false, true) if is_of_properties => errors::use_alter_view,
        (false, true) => errors::not_a_table,
        _ if object.temporary.is_some() && !matches!(change, Change::Query { .. }) => errors::not_permanent,
        _ => return Ok(()),
    };
    Err(error(operation, object.name()))
}

/// The statement as errors name it.
fn operation(is_view: bool, change: &Change) -> String {
    let action = match change {
        Change::Comment(_) => return "COMMENT ON TABLE".into(),
        Change::Repair { .. } => return "MSCK REPAIR TABLE".into(),
        Change::Rename(_) => "RENAME TO",
        Change::SetProperties(_) => "SET TBLPROPERTIES",
        Change::UnsetProperties(_) => "UNSET TBLPROPERTIES",
        Change::AddColumns(_) => "ADD COLUMNS",
        Change::AlterColumns(_) => "CHANGE COLUMN",
        Change::DefaultCollation(_) => "DEFAULT COLLATION",
        Change::ClusterBy(_) => "CLUSTER BY",
        Change::SetOptions { .. } => "SET [SERDE|SERDEPROPERTIES]",
        Change::SetLocation { .. } => "SET LOCATION ...",
        Change::AddPartitions { .. } => "ADD PARTITION ...",
        Change::DropPartitions { .. } => "DROP PARTITION ...",
        Change::RenamePartition { .. } => "RENAME TO PARTITION",
        Change::Query { .. } => "AS",
        Change::Binding(_) => "WITH SCHEMA",
    };
    format!("ALTER {} ... {action}", if is_view { "VIEW" } else { "TABLE" })
}
