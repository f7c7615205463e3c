//! Creates tables, and drops tables and views.

use favilla_common::collation::{self, COLLATED_MAP_KEYS};
use favilla_common::settings::DEFAULT_FORMAT;
use favilla_common::{DataType, Field, Result};
use favilla_plan::unresolved::Relation;
use favilla_plan::unresolved::catalog::{ColumnDefinition, Content, CreateTable, TableInsert};
use favilla_plan::{ReadRequest, SaveMode};
use favilla_sources::{create_folders, declared, format};
use itertools::Itertools;

use super::entry::{Body, Entry, Key, Storage};
use super::locks::Access;
use super::names::{Object, check_name};
use super::settings::{CTAS_OVER_FILES, MAX_BUCKETS};
use super::{columns, errors, folders};
use crate::Context;

impl Context {
    pub(super) fn create_table(&self, table: CreateTable) -> Result<()> {
        let key = self.permanent_key(&table.name)?;
        if let (SaveMode::Append, Content::Query(query)) = (table.mode, &table.content) {
            let _guard = self.lock(&[&key], Access::Append)?;
            if let Some(existing) = self.find_permanent(key.clone())? {
                return self.append_as_table(&existing, &table, query);
            }
        }
        let _guard = self.lock(&[&key], Access::Exclusive)?;
        let replaced = match (self.find_permanent(key.clone())?, table.mode, &table.content) {
            (Some(_), SaveMode::Ignore, _) => return Ok(()),
            (Some(existing), SaveMode::Append, Content::Query(query)) => {
                return self.append_as_table(&existing, &table, query);
            }
            (Some(existing), SaveMode::Overwrite, _) => existing.entry.storage().cloned(),
            (Some(_), ..) => return Err(errors::table_exists(key.parts())),
            (None, ..) => None,
        };
        let mut context = self.child();
        context.set_default_collation(table.default_collation)?;
        let context = if table.default_collation.is_some() { &context } else { self };
        let mut entry = context.new_entry(&key, &table, replaced.as_ref())?;
        if let Content::Query(query) = &table.content {
            context.fill(&key, &mut entry, query, table.mode)?;
        } else if let Some(storage) = entry.storage().filter(|storage| storage.own_folder.is_some()) {
            create_folders(&self.reach(storage, storage.root()?))?;
        }
        // A table that is replaced keeps its data until the new data is complete.
        let left_behind =
            replaced.filter(|old| entry.storage().is_some_and(|new| !new.root().is_ok_and(|root| old.owns(&root))));
        self.shared().put(&key, Some(entry))?;
        left_behind.map_or(Ok(()), |old| self.delete_own_folder(&key, &old))
    }

    fn new_entry(&self, key: &Key, table: &CreateTable, replaced: Option<&Storage>) -> Result<Entry> {
        let database = self.database(&key.database)?;
        check_name(&key.name)?;
        favilla_sources::store::refuse_credentials(table.options.keys().chain(table.properties.keys()))?;
        let mut storage = Storage {
            format: table.format.clone().unwrap_or_else(|| self.config().get(DEFAULT_FORMAT)),
            options: table.options.clone(),
            partition_columns: table.partition_by.clone(),
            buckets: table.buckets.clone(),
            cluster_by: table.cluster_by.clone(),
            ..Default::default()
        };
        let location = table.location.as_ref().map(|path| folders::resolve(path, &database.location)).transpose()?;
        let mut default_collation = table.default_collation;
        let mut columns = match &table.content {
            Content::Columns(columns) => {
                let columns = columns::with_default_collation(columns.clone(), default_collation);
                self.with_checked_defaults(columns, &storage, "CREATE TABLE")?
            }
            Content::Query(query) => self.column_definitions(&self.analyze(query)?.schema()),
            Content::Inferred => self.inferred_columns(&mut storage, location.as_ref().map(ToString::to_string))?,
            Content::Like(source) => {
                let source = self.object(source)?.entry;
                if let Some(like) = source.storage().cloned() {
                    let format = table.format.clone().unwrap_or(like.format);
                    storage = Storage { format, own_folder: None, partitions: [].into(), statistics: None, ..like };
                }
                default_collation = source.default_collation;
                source.columns.clone()
            }
        };
        self.arrange(key, &mut columns, &mut storage)?;
        let is_managed = location.is_none();
        storage.location = match (location, replaced.and_then(|old| old.own_folder.clone())) {
            (Some(location), _) => location.to_string(),
            (None, Some(own)) => own,
            (None, None) => self.vacant_folder(key)?.to_string(),
        };
        storage.own_folder = is_managed.then(|| storage.location.clone());
        let mut properties = table.properties.clone();
        let comment = table.comment.clone().or(properties.remove("comment"));
        Ok(Entry { comment, properties, default_collation, ..Entry::new(columns, Body::Table(storage)) })
    }

    fn inferred_columns(&self, storage: &mut Storage, path: Option<String>) -> Result<Vec<ColumnDefinition>> {
        if !storage.partition_columns.is_empty() {
            return Err(errors::partitions_without_columns());
        } else if storage.buckets.is_some() {
            return Err(errors::buckets_without_columns());
        }
        let (format, options) = (Some(storage.format.clone()), storage.options.iter().collect());
        let request = ReadRequest { format, paths: path.into_iter().collect(), schema: None, options };
        let files = favilla_analyzer::Host::read(self, &request)?;
        let fields = files.data_schema.iter().chain(files.partition_schema.iter()).cloned().collect_vec();
        storage.partition_columns = files.partition_columns.iter().map(|&at| fields[at].name.to_string()).collect();
        Ok(self.column_definitions(&fields))
    }

    pub(super) fn with_checked_defaults(
        &self,
        mut columns: Vec<ColumnDefinition>,
        storage: &Storage,
        statement: &str,
    ) -> Result<Vec<ColumnDefinition>> {
        for column in &mut columns {
            let Some(text) = &column.default else { continue };
            if format::lookup(Some(&storage.format), self.config())?.name().eq_ignore_ascii_case("text") {
                return Err(errors::default_in_format(statement, &storage.format));
            }
            column.when_absent = Some(self.fit(|fitter| fitter.check_default(column, text, statement))?);
        }
        Ok(columns)
    }

    /// Checks the columns, lets them all hold NULL, and puts those that partition the table last.
    pub(super) fn arrange(&self, key: &Key, columns: &mut [ColumnDefinition], storage: &mut Storage) -> Result<()> {
        self.check_distinct(columns.iter().map(|column| &column.name))?;
        let spell_as_declared = |role: &str, names: &mut Vec<String>| {
            self.check_distinct(names.iter())?;
            names.iter_mut().try_for_each(|name| {
                let known = columns.iter().map(|column| &column.name);
                let at = self.position(columns, name);
                let at = at.ok_or_else(|| errors::undefined_column(role, &*name, key.parts(), known))?;
                *name = columns[at].name.clone();
                Result::<()>::Ok(())
            })
        };
        spell_as_declared("partition", &mut storage.partition_columns)?;
        for name in &storage.cluster_by {
            self.named_column(columns, &name.split('.').map(String::from).collect_vec())?;
        }
        if let Some(buckets) = &mut storage.buckets {
            spell_as_declared("bucket", &mut buckets.columns)?;
            spell_as_declared("sort", &mut buckets.sort_columns)?;
            let mut bucketed = columns.iter().filter(|column| buckets.columns.contains(&column.name));
            if let Some(column) = bucketed.find(|column| column.data_type.is_collated()) {
                return Err(errors::collated_bucket(&column.data_type));
            }
            let mut sorted = columns.iter().filter(|column| buckets.sort_columns.contains(&column.name));
            if let Some(column) = sorted.find(|column| !column.data_type.is_orderable()) {
                return Err(errors::unsupported(format_args!("sorting buckets by a {}", column.data_type)));
            }
            let mut used = buckets.columns.iter().chain(&buckets.sort_columns);
            if let Some(name) = used.find(|name| storage.partition_columns.contains(name)) {
                return Err(errors::bucket_is_partition(name));
            } else if !(1..=self.config().get(MAX_BUCKETS)).contains(&buckets.count) {
                return Err(errors::bucket_count(self.config().get(MAX_BUCKETS), buckets.count));
            }
        }
        columns.sort_by_key(|column| storage.partition_columns.iter().position(|name| *name == column.name));
        for column in columns.iter_mut() {
            (column.nullable, column.data_type) = (true, column.data_type.as_nullable());
        }
        let fields: Vec<Field> = columns.iter().map(columns::field).collect();
        let has_collated_keys = |part: &DataType| matches!(part, DataType::Map(map) if map.key.is_collated());
        if fields.iter().any(|field| field.data_type.contains(&has_collated_keys))
            && !self.config().get(COLLATED_MAP_KEYS)
        {
            return Err(collation::collated_map_key());
        }
        collation::check_determinate(&fields)?;
        declared::check_columns(&storage.format, &fields, &storage.partition_columns, self.config())
    }

    /// Writes the rows of a table that is not in the catalog yet.
    fn fill(&self, key: &Key, entry: &mut Entry, query: &Relation, mode: SaveMode) -> Result<()> {
        let object = Object { key: key.clone(), entry: entry.clone().into(), temporary: None };
        let Some(storage) = entry.storage_mut() else { return Ok(()) };
        let is_vacant = folders::is_vacant(&self.reach(storage, storage.root()?))?;
        if !is_vacant
            && matches!(mode, SaveMode::ErrorIfExists | SaveMode::Ignore)
            && !self.config().get(CTAS_OVER_FILES)
        {
            return Err(errors::location_not_empty(&storage.location));
        }
        let overwrite = !is_vacant && mode != SaveMode::Append;
        let options = [("partitionOverwriteMode", "static")].into_iter().collect();
        self.write_rows(&object, &TableInsert { overwrite, by_name: true, options, ..Default::default() }, query)?;
        self.repair(storage, true, false)
    }

    /// `saveAsTable` with the mode `append`, which matches columns by name.
    fn append_as_table(&self, existing: &Object, table: &CreateTable, query: &Relation) -> Result<()> {
        let storage = existing.table("saveAsTable")?;
        let mismatch = |what, own: String, given: String| match self.same_name(&own, &given) {
            true => Ok(()),
            false => Err(errors::append_mismatch(existing.name(), what, own, given)),
        };
        let format_name = |name: &str| format::lookup(Some(name), self.config()).map(|format| format.name().to_owned());
        if let Some(format) = &table.format {
            mismatch("format", format_name(&storage.format)?, format_name(format)?)?;
        }
        if !table.partition_by.is_empty() {
            let list = |names: &[String]| format!("[{}]", names.join(", "));
            mismatch("partitioning", list(&storage.partition_columns), list(&table.partition_by))?;
        }
        let describe = |buckets: &Option<favilla_plan::unresolved::catalog::Buckets>| match buckets {
            Some(it) => format!("{} buckets by {:?}, sorted by {:?}", it.count, it.columns, it.sort_columns),
            None => "no buckets".into(),
        };
        mismatch("bucketing", describe(&storage.buckets), describe(&table.buckets))?;
        let width = self.analyze(query)?.schema().len();
        mismatch("number of columns", existing.entry.columns.len().to_string(), width.to_string())?;
        let insert = TableInsert { by_name: true, options: table.options.iter().collect(), ..Default::default() };
        self.insert_into(existing, &insert, query)
    }

    pub(super) fn drop_object(&self, name: &[String], is_view: bool, if_exists: bool) -> Result<()> {
        self.forget_cached(name);
        if let Some(Object { key, .. }) = self.find_temporary(name) {
            self.change_temporary_views(&key.database, |views| views.remove(&key.name));
            return Ok(());
        } else if if_exists && is_view && self.refuse_metastore().is_err() {
            return Ok(());
        }
        let missing = |name: &[String]| if if_exists { Ok(()) } else { Err(errors::table_not_found(name)) };
        let Some(Object { key, .. }) = self.find(name)? else {
            return missing(&self.permanent_key(name).map_or(name.to_vec(), |key| key.parts()));
        };
        let _guard = self.lock(&[&key], Access::Exclusive)?;
        let Some(Object { entry, .. }) = self.find_permanent(key.clone())? else { return missing(&key.parts()) };
        if is_view && entry.storage().is_some() {
            return Err(errors::wrong_drop("DROP VIEW", "VIEW", key.parts().join("."), entry.kind(), "DROP TABLE"));
        }
        entry.storage().map(|storage| self.check_droppable(storage)).transpose()?;
        self.shared().put(&key, None)?;
        entry.storage().map_or(Ok(()), |storage| self.delete_own_folder(&key, storage))
    }
}
