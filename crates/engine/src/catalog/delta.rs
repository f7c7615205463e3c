//! Delta tables in the catalog, and under names such as ``delta.`/data` ``.
//!
//! The log is the truth about a table. Its entry only says where it is, and gets the rest when it is looked up.

use favilla_common::{DataType, Fields, Options, Result};
use favilla_delta::{Definition, Snapshot, is_delta, schema};
use favilla_plan::unresolved::catalog::{
    CatalogCommand, Change, ColumnDefinition, Content, CreateTable, Describe, Insert, InsertTarget, Show, TableInsert,
};
use favilla_plan::unresolved::delta::{DeltaAction, DeltaCommand, Overwritten, Replacement, reads_history};
use favilla_plan::{Node, Plan, ReadRequest, SaveMode};
use favilla_sources::store::Location;
use itertools::Itertools;

use super::entry::{Body, Entry, Key, Storage};
use super::locks::Access;
use super::names::{Object, check_name, without_catalog};
use super::{Source, columns, folders};
use crate::delta::{Target, errors};
use crate::{Context, Table};

/// The path in a name such as ``delta.`/data` ``.
fn path_in<'a>(name: &'a [String], format: &str) -> Option<&'a str> {
    match without_catalog(name) {
        [first, path] if first.eq_ignore_ascii_case(format) && path.contains('/') => Some(path),
        _ => None,
    }
}

fn delta_storage(entry: &Entry) -> Option<&Storage> {
    entry.storage().filter(|storage| is_delta(&storage.format))
}

impl Context {
    /// Tells cached rows and remembered analyses that a table has had a commit.
    pub(crate) fn delta_changed(&self) {
        self.shared().changed();
    }

    /// `None` if the name is that of something else, or of nothing.
    fn delta_named(&self, name: &[String], options: &Options) -> Result<Option<Target>> {
        if let Some(path) = path_in(name, "delta") {
            return self.delta_at(path, None, options.clone()).map(Some);
        }
        let Some(object) = self.find(name)? else { return Ok(None) };
        let named = |target: Target| Target { name: object.name(), ..target };
        match &object.temporary {
            None => self.delta_table(&object, options),
            Some(Source::Files(files)) if !reads_history(&files.options) => Ok(self.delta_source(files)?.map(named)),
            Some(Source::Frame(frame)) => {
                let Some(root) = whole_table(frame.plan()) else { return Ok(None) };
                let target = self.delta_at(root, Some(object.name()), options.clone())?;
                // An insert goes by position, so the view must not have moved or repeated a column.
                let stored = schema::visible(&target.log.current()?.definition.schema);
                let is_in_order =
                    frame.schema().iter().zip(stored.iter()).all(|(a, b)| self.same_name(&a.name, &b.name));
                Ok(is_in_order.then_some(target))
            }
            Some(_) => Ok(None),
        }
    }

    pub(super) fn delta_table(&self, object: &Object, options: &Options) -> Result<Option<Target>> {
        let Some(storage) = delta_storage(&object.entry).filter(|_| object.temporary.is_none()) else {
            return Ok(None);
        };
        let own = storage.options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.delta_at(&storage.location, Some(object.name()), own.chain(options.iter()).collect()).map(Some)
    }

    /// Refuses to read an earlier state of anything but a Delta table.
    pub(super) fn check_history(&self, name: &[String], object: Option<&Object>, options: &Options) -> Result<()> {
        let has_history = match object {
            Some(object) => object.temporary.is_none() && delta_storage(&object.entry).is_some(),
            None => name.len() != 2 || !name[1].contains('/') || is_delta(&name[0]),
        };
        match reads_history(options) && !has_history {
            true => Err(errors::no_time_travel(object.map_or(name.to_vec(), Object::name))),
            false => Ok(()),
        }
    }

    /// The object of this name, with the columns and properties that its log gives it now, if it is a Delta table.
    pub(super) fn current_object(&self, name: &[String]) -> Result<Option<Object>> {
        if let Some(path) = path_in(name, "delta") {
            let log = self.delta_at(path, None, Options::default())?.log;
            let storage = Storage { format: "delta".into(), location: log.root.to_string(), ..Default::default() };
            let entry = self.described(Entry::new(vec![], Body::Table(storage)), &log.current()?.definition);
            return Ok(Some(Object { key: Key::new("delta", path), entry: entry.into(), temporary: None }));
        }
        let Some(mut object) = self.find(name)? else { return Ok(None) };
        if let Some(target) = self.delta_table(&object, &Options::default())?
            && let Some(snapshot) = target.log.latest()?
        {
            object.entry = self.described(Entry::clone(&object.entry), &snapshot.definition).into();
        }
        Ok(Some(object))
    }

    fn described(&self, mut entry: Entry, Definition { protocol, metadata, schema }: &Definition) -> Entry {
        entry.columns = self.column_definitions(&schema::visible(schema));
        entry.comment = metadata.description.clone();
        entry.properties = metadata.configuration.clone();
        entry.properties.insert("delta.minReaderVersion".into(), protocol.min_reader_version.to_string());
        entry.properties.insert("delta.minWriterVersion".into(), protocol.min_writer_version.to_string());
        let features = protocol.writer_features.iter().flatten();
        entry.properties.extend(features.map(|name| (format!("delta.feature.{name}"), "supported".into())));
        entry
            .storage_mut()
            .into_iter()
            .for_each(|storage| storage.partition_columns = metadata.partition_columns.clone());
        entry
    }

    pub(super) fn run_delta_command(&self, DeltaCommand { name, action, otherwise }: DeltaCommand) -> Result<Table> {
        let options = match &action {
            DeltaAction::Create { table, replacement } if self.create_delta(table, *replacement)? => {
                return Table::empty();
            }
            DeltaAction::Create { .. } => None,
            DeltaAction::Convert { partitions } => {
                return self.convert(&name, partitions).and_then(|()| Table::empty());
            }
            DeltaAction::Insert { insert, .. } => Some(insert.options.clone()),
            _ => Some(Options::default()),
        };
        match (options.map(|options| self.delta_named(&name, &options)).transpose()?.flatten(), otherwise) {
            (Some(target), _) => self.run_delta_action(&target, &action),
            (None, Some(command)) => self.run_catalog_command(command),
            (None, None) => Err(errors::not_delta(self.object(&name)?.name().join("."))),
        }
    }

    /// Carries out a command that any table takes, if its table is a Delta table.
    pub(super) fn intercept_for_delta(&self, command: &CatalogCommand) -> Result<Option<Table>> {
        use CatalogCommand as C;
        let name = match command {
            C::CreateTable(table) => {
                return self.create_delta(table, Replacement::None)?.then(Table::empty).transpose();
            }
            C::Alter { name, change: Change::Rename(_) | Change::SetLocation { .. }, .. }
                if path_in(name, "delta").is_none() =>
            {
                return Ok(None);
            }
            C::Alter { name, is_view: false, .. } | C::Truncate { name, .. } | C::Analyze { name, .. } => name,
            C::Show(Show::Partitions { table: name, .. }) | C::Unavailable { name, .. } => name,
            C::Describe(Describe::Table { name, partition, .. }) if !partition.is_empty() => name,
            _ => return Ok(None),
        };
        let Some(target) = self.delta_named(name, &Options::default())? else { return Ok(None) };
        match command {
            C::Alter { change, .. } => self.alter_delta(&target, change)?,
            C::Truncate { partition, .. } if partition.is_empty() => self.truncate_delta(&target)?,
            C::Show(Show::Partitions { partition, .. }) if partition.is_empty() => {
                return self.delta_partitions(&target).map(Some);
            }
            // The log has the statistics already.
            C::Analyze { .. } => drop(target.log.current()?),
            C::Unavailable { operation, .. } => return Err(errors::not_for_delta(operation, &target.name)),
            _ => return Err(errors::not_for_delta("A PARTITION clause", &target.name)),
        }
        Table::empty().map(Some)
    }

    /// False, with nothing done, if the target is not a Delta table.
    pub(super) fn insert_if_delta(&self, Insert { target, query }: &Insert) -> Result<bool> {
        let InsertTarget::Table(insert @ TableInsert { name, options, overwrite, .. }) = target else {
            return Ok(false);
        };
        let Some(target) = self.delta_named(name, options)? else { return Ok(false) };
        let scope = if *overwrite { self.overwritten(&target)? } else { Overwritten::Nothing };
        self.insert_delta(&target, insert, query, &scope).map(|()| true)
    }

    /// False, with nothing done, if the table is of another format.
    fn create_delta(&self, table: &CreateTable, replacement: Replacement) -> Result<bool> {
        let options = table.options.iter().collect();
        if let Some(path) = path_in(&table.name, "delta") {
            if let Some(format) = table.format.as_ref().filter(|format| !is_delta(format)) {
                return Err(errors::format_mismatch(&table.name, format));
            }
            let target = self.delta_at(path, None, options)?;
            if table.location.as_ref().is_some_and(|other| Location::parse(other).ok() != Some(target.log.root.clone()))
            {
                return Err(errors::not_for_delta("Another location", &table.name));
            }
            return self.make_delta(&target, table, replacement, target.log.exists()?).map(|_| true);
        }
        let key = self.permanent_key(&table.name)?;
        let is_delta_table =
            |object: Option<Object>| object.is_some_and(|object| delta_storage(&object.entry).is_some());
        let was_delta = is_delta_table(self.find_permanent(key.clone())?);
        let writes_into =
            replacement != Replacement::None || matches!(table.mode, SaveMode::Append | SaveMode::Overwrite);
        let is_like_delta = matches!(&table.content, Content::Like(source) if is_delta_table(self.find(source)?) || path_in(source, "delta").is_some());
        match table.format.as_deref() {
            Some(format) if was_delta && writes_into && !is_delta(format) => {
                return Err(errors::format_mismatch(key.parts(), format));
            }
            None if was_delta && writes_into || is_like_delta => {}
            format if self.means_delta(format) => {}
            _ => return Ok(false),
        }
        // The log settles who wins among those that write to a table which exists.
        let _guard = self.lock(&[&key], if was_delta && writes_into { Access::Append } else { Access::Exclusive })?;
        if let Some(existing) = self.find_permanent(key.clone())? {
            let target = match self.delta_table(&existing, &options)? {
                _ if !writes_into && table.mode == SaveMode::Ignore => return Ok(true),
                _ if !writes_into => return Err(super::errors::table_exists(key.parts())),
                target => target.ok_or_else(|| errors::not_delta(key.parts().join(".")))?,
            };
            let database = self.database(&key.database)?;
            if let Some(path) = &table.location
                && folders::resolve(path, &database.location)? != target.log.root
            {
                return Err(errors::not_for_delta("A write to another location", key.parts()));
            }
            return self.make_delta(&target, table, replacement, true).map(|_| true);
        } else if replacement == Replacement::Required {
            return Err(errors::nothing_to_replace(key.parts()));
        }
        let database = self.database(&key.database)?;
        check_name(&key.name)?;
        favilla_sources::store::refuse_credentials(table.options.keys().chain(table.properties.keys()))?;
        let location = table.location.as_ref().map(|path| folders::resolve(path, &database.location));
        let location = location.unwrap_or_else(|| self.vacant_folder(&key))?.to_string();
        let target = self.delta_at(&location, Some(key.parts()), options)?;
        let own_folder = table.location.is_none().then(|| location.clone());
        if let Err(error) = self.make_delta(&target, table, replacement, false) {
            // What a failed first write leaves would keep the name from being used again.
            if own_folder.is_some() && !target.log.exists()? {
                target.log.root.delete()?;
            }
            return Err(error);
        }
        let mut options = table.options.clone();
        options.retain(|key, _| key.starts_with("fs."));
        let storage = Storage { format: "delta".into(), options, location, own_folder, ..Default::default() };
        let entry = self.described(Entry::new(vec![], Body::Table(storage)), &target.log.current()?.definition);
        self.shared().put(&key, Some(entry)).map(|()| true)
    }

    /// Does a statement's work on the log. `is_known` says whether its name already stands for that table.
    fn make_delta(&self, target: &Target, table: &CreateTable, replacement: Replacement, is_known: bool) -> Result<()> {
        let base = target.log.latest()?;
        let mut table = table.clone();
        let (fields, query): (Fields, _) = match &table.content {
            Content::Columns(listed) => {
                (columns::fields(&columns::with_default_collation(listed.clone(), table.default_collation)), None)
            }
            Content::Query(query) => ([].into(), Some(self.analyze(query)?)),
            Content::Inferred => ([].into(), None),
            Content::Like(source) => {
                let like = self.object(source)?.entry;
                table.partition_by =
                    like.storage().map(|storage| storage.partition_columns.clone()).unwrap_or_default();
                let is_own = |key: &String| key.starts_with("delta.constraints.") || key.ends_with("maxColumnId");
                let inherited =
                    like.properties.iter().filter(|(key, _)| !is_own(key)).map(|(k, v)| (k.clone(), v.clone()));
                table.properties = inherited.chain(table.properties).collect();
                (columns::fields(&like.columns), None)
            }
        };
        let root = &target.log.root;
        match (base, replacement, table.mode, &query) {
            (None, Replacement::Required, ..) => Err(errors::nothing_to_replace(&target.name)),
            (None, .., None) if fields.is_empty() => Err(errors::no_log_to_register(root)),
            (base @ Some(_), Replacement::None, SaveMode::Append, Some(query)) => {
                self.save_frame(target, base, &table, query, "WRITE")
            }
            (base, Replacement::None, SaveMode::Overwrite, Some(query)) => {
                self.save_frame(target, base, &table, query, "CREATE OR REPLACE TABLE AS SELECT")
            }
            (Some(_), Replacement::None, SaveMode::Ignore, _) if is_known => Ok(()),
            (Some(_), Replacement::None, ..) if is_known => Err(super::errors::table_exists(&target.name)),
            (Some(_), Replacement::None, _, Some(_)) => Err(errors::location_has_table(root)),
            (Some(base), .., None) if replacement == Replacement::None || fields.is_empty() => {
                self.check_registered(target, &base.definition, &table, &fields)
            }
            (base, ..) => self.define_delta(target, base, &table, (fields, query.as_ref()), replacement),
        }
    }

    fn convert(&self, name: &[String], partitions: &[ColumnDefinition]) -> Result<()> {
        use favilla_analyzer::Host;
        if let Some(path) = path_in(name, "parquet").or(path_in(name, "delta")) {
            let target = self.delta_at(path, None, Options::default())?;
            if target.log.exists()? {
                return Ok(());
            }
            let options = [("mergeSchema", "true")].into_iter().collect();
            let request =
                ReadRequest { format: Some("parquet".into()), paths: vec![path.into()], schema: None, options };
            let mut files = self.read(&request)?;
            let listed = partitions.iter().map(|column| &column.name).collect_vec();
            let all = [&files.data_schema[..], &files.partition_schema[..]].concat();
            let found = files.partition_columns.iter().map(|&at| &all[at].name).collect_vec();
            if listed.len() != found.len() || listed.iter().zip(&found).any(|(a, b)| !self.same_name(a, b)) {
                return Err(errors::convert_partitions(listed, found));
            } else if !partitions.is_empty() {
                let stored = files.data_schema.iter().filter(|field| !found.contains(&&field.name)).cloned();
                let schema = Some(stored.chain(partitions.iter().map(columns::field)).collect());
                files = self.read(&ReadRequest { schema, ..request })?;
            }
            return self.convert_to_delta(&target, &files, &CreateTable::default());
        }
        let (object, _guard) = self.locked(name, Access::Exclusive)?;
        let storage = object.table("CONVERT TO DELTA")?;
        if is_delta(&storage.format) {
            return Ok(());
        } else if !storage.format.eq_ignore_ascii_case("parquet") {
            return Err(errors::convert_not_parquet(object.name()));
        }
        let target = self.delta_at(&storage.location, Some(object.name()), storage.options.iter().collect())?;
        if !target.log.exists()? {
            let declared = self.declared(&object.entry, storage)?;
            let files = declared.table(declared.files(self.config())?, self.config())?;
            let (comment, properties) = (object.entry.comment.clone(), object.entry.properties.clone());
            self.convert_to_delta(&target, &files, &CreateTable { comment, properties, ..Default::default() })?;
        }
        let storage = Storage {
            format: "delta".into(),
            partitions: [].into(),
            buckets: None,
            statistics: None,
            ..storage.clone()
        };
        self.shared().put(&object.key, Some(Entry { body: Body::Table(storage), ..Entry::clone(&object.entry) }))
    }
}

/// The place of the Delta table that a DataFrame is, with no operation applied.
fn whole_table(plan: &Plan) -> Option<&str> {
    match plan.node() {
        Node::Project(project) if project.items.iter().all(|item| item.is_pass_through()) => {
            let shown = |plan: &Plan| {
                plan.output()
                    .iter()
                    .filter(|c| !matches!(c.data_type, DataType::Struct(_)) || *c.name != *"_metadata")
                    .count()
            };
            whole_table(&project.input).filter(|_| shown(plan) == shown(&project.input))
        }
        Node::Scan(scan) if Snapshot::is_followed_by(&scan.table) => Some(&scan.table.roots[0]),
        _ => None,
    }
}
