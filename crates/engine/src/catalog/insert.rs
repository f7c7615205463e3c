//! Writes the rows of a query into a table, a view of files or a folder.

use std::collections::BTreeSet;

use favilla_analyzer::writing::Destination;
use favilla_analyzer::{Analyzed, Host};
use favilla_common::{Options, Result};
use favilla_plan::unresolved::Relation;
use favilla_plan::unresolved::catalog::{Insert, InsertTarget, TableInsert};
use favilla_plan::{Node, ReadRequest, SaveMode, WriteRequest};
use favilla_sources::settings::{OVERWRITE_MODE, OverwriteMode, option_or};
use favilla_sources::store::Location;
use favilla_sources::{NULL_NAME, unescape};
use itertools::Itertools;

use super::entry::{Body, Entry, Partition, Storage};
use super::locks::Access;
use super::names::Object;
use super::{Source, errors, reading};
use crate::Context;

const MODE_OPTION: &str = "partitionOverwriteMode";

/// What a write did to the partitions of its table.
#[derive(Default)]
pub struct Written {
    /// The leading values of the partitions that were emptied.
    emptied: Option<Vec<String>>,
    filled: BTreeSet<Vec<String>>,
}

impl Context {
    pub(super) fn insert(&self, Insert { target, query }: &Insert) -> Result<()> {
        let insert = match target {
            InsertTarget::Table(insert) => insert,
            InsertTarget::Folder { path, format, options } => {
                return self.overwrite_folder(path, format, options, query);
            }
        };
        let (object, _guard) =
            self.locked(&insert.name, if insert.overwrite { Access::Exclusive } else { Access::Append })?;
        match &object.temporary {
            None => self.insert_into(&object, insert, query),
            Some(Source::Files(files)) => {
                let entry = self.as_table(files)?.into();
                self.write_rows(&Object { entry, ..object }, insert, query).map(|_| self.shared().changed())
            }
            Some(Source::Query { .. }) => Err(errors::not_a_table("INSERT", object.name())),
            Some(Source::Frame(frame)) if only_reads_files(frame.plan()) => {
                Err(errors::unsupported("an insert into a view of a DataFrame"))
            }
            Some(_) => Err(errors::insert_into_query(object.name())),
        }
    }

    /// The caller holds the table's lock.
    pub(super) fn insert_into(&self, table: &Object, insert: &TableInsert, query: &Relation) -> Result<()> {
        let Written { emptied, filled } = self.write_rows(table, insert, query)?;
        self.shared().update(&table.key, |entry| {
            let Some(storage) = entry.storage_mut() else { return };
            storage.statistics = None;
            if let Some(prefix) = &emptied {
                storage.partitions.retain(|values, _| !values.starts_with(prefix) || filled.contains(values));
            }
            for values in &filled {
                storage.partitions.entry(values.clone()).or_insert_with(|| Partition::new(None)).statistics = None;
            }
        })
    }

    pub(super) fn write_rows(&self, table: &Object, insert: &TableInsert, query: &Relation) -> Result<Written> {
        let storage = table.table("INSERT")?;
        let constants = self.static_values(table, storage, insert)?;
        let prefix = constants.iter().map(|text| text.clone().filter(|text| !text.is_empty()));
        let prefix = prefix.map(|text| text.unwrap_or_else(|| NULL_NAME.into())).collect_vec();
        let is_one_partition = !prefix.is_empty() && prefix.len() == storage.partition_columns.len();
        if insert.if_partition_is_new && storage.partitions.contains_key(&prefix) {
            return Ok(Written::default());
        }

        let mut request = self.write_request(table, storage, insert)?;
        let mode = option_or(&request.options, MODE_OPTION, self.config(), OVERWRITE_MODE)?;
        let is_static = mode == OverwriteMode::Static || prefix.len() == storage.partition_columns.len();
        request.options.set(MODE_OPTION, if is_static { "static" } else { "dynamic" });
        let rows = match storage.partitions.get(&prefix).and_then(|partition| partition.location.clone()) {
            Some(location) => {
                (request.path, request.partition_by) = (location, vec![]);
                self.fitted_rows(table, insert, query, &[])?
            }
            None => {
                let relocated = storage.partitions.iter().filter(|(_, partition)| partition.location.is_some());
                request.relocated_folders = relocated.map(|(values, _)| storage.partition_path(values)).collect();
                request.replaced_folder = storage.partition_path(&prefix);
                self.fitted_rows(table, insert, query, &constants)?
            }
        };
        if insert.overwrite && is_static {
            if reads_folder(&rows, &storage.location) {
                return Err(errors::overwrite_own_input(table.name()));
            }
            self.check_replaceable(&Location::parse(&request.path)?.join(&request.replaced_folder), Some(&table.key))?;
        }
        self.write(&rows, &request)?;

        let value = |folder: &str| unescape(folder.split_once('=').map_or(folder, |(_, value)| value));
        let folders = request.written_folders.get().into_iter().flatten();
        let mut filled: BTreeSet<_> = folders.map(|path| path.split('/').map(value).collect()).collect();
        filled.extend(is_one_partition.then(|| prefix.clone()));
        Ok(Written { emptied: (insert.overwrite && is_static).then_some(prefix), filled })
    }

    fn write_request(&self, table: &Object, storage: &Storage, insert: &TableInsert) -> Result<WriteRequest> {
        let own = storage.options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut options: Options = own.chain(insert.options.iter()).collect();
        // A field that JSON leaves out would be read back as the default.
        if table.entry.columns.iter().any(|column| column.when_absent.is_some()) {
            options.set("ignoreNullFields", "false");
        }
        Ok(WriteRequest {
            format: Some(storage.format.clone()),
            path: storage.location.clone(),
            mode: if insert.overwrite { SaveMode::Overwrite } else { SaveMode::Append },
            partition_by: storage.partition_columns.clone(),
            buckets: storage.buckets.clone(),
            options,
            ..Default::default()
        })
    }

    /// The text of the leading partition columns that the statement gives values.
    fn static_values(&self, table: &Object, storage: &Storage, insert: &TableInsert) -> Result<Vec<Option<String>>> {
        let given = self.partition_values(table, &insert.partition)?;
        if !insert.partition.is_empty() && insert.partition.len() < storage.partition_columns.len() {
            return Err(self.partial_partition(table, &insert.partition));
        } else if given.iter().enumerate().any(|(position, value)| value.position != position) {
            return Err(errors::partition_order(format_args!("[{}]", storage.partition_columns.join(","))));
        }
        Ok(given.into_iter().map(|value| value.stored).collect())
    }

    /// Without `constants` for a statement that has them all, the rows have only the data columns.
    fn fitted_rows(
        &self,
        table: &Object,
        insert: &TableInsert,
        query: &Relation,
        constants: &[Option<String>],
    ) -> Result<Analyzed> {
        let (name, data) = (table.name(), table.entry.split_columns().0);
        let has_values = insert.partition.iter().any(|(_, value)| value.is_some());
        let columns = if has_values && constants.is_empty() { data } else { &table.entry.columns };
        let constants = (data.len()..).zip(constants.iter().cloned()).collect_vec();
        let to = Destination {
            table: &name,
            columns,
            constants: &constants,
            listed: &insert.columns,
            by_name: insert.by_name,
        };
        self.fit(|fitter| fitter.insert(query, &to)).map_err(|error| {
            let is_arity = error.is("INSERT_COLUMN_ARITY_MISMATCH");
            let fixed = insert.partition.iter().filter(|(_, value)| value.is_some()).map(|(column, _)| column);
            let listed = insert.columns.iter().find(|listed| fixed.clone().any(|name| self.same_name(name, listed)));
            match listed {
                _ if has_values && is_arity => {
                    let given = error.parameters.last().map_or("", |(_, columns)| columns);
                    errors::partition_arity(&name, table.entry.columns.iter().map(|column| &column.name), fixed, given)
                }
                Some(listed) if error.is("INCOMPATIBLE_DATA_FOR_TABLE") => errors::static_column_listed(listed),
                _ => error,
            }
        })
    }

    /// The table that a view of files would be.
    fn as_table(&self, request: &ReadRequest) -> Result<Entry> {
        let files = self.read(request)?;
        let ([location], true) = (&files.roots[..], files.partition_columns.len() == files.partition_schema.len())
        else {
            return Err(errors::unsupported("an insert into a view that does not read exactly one folder"));
        };
        let storage = Storage {
            format: files.format.clone(),
            options: files.options.iter().map(|(key, value)| (key.into(), value.into())).collect(),
            location: location.clone(),
            partition_columns: files.partition_schema.iter().map(|field| field.name.to_string()).collect(),
            ..Default::default()
        };
        let fields = [&files.data_schema[..], &files.partition_schema[..]].concat();
        Ok(Entry::new(self.column_definitions(&fields), Body::Table(storage)))
    }

    fn overwrite_folder(&self, path: &str, format: &str, options: &Options, query: &Relation) -> Result<()> {
        let (folder, rows) = (Location::parse(path)?, self.analyze(query)?);
        let path = folder.to_string();
        if reads_folder(&rows, &path) {
            return Err(errors::overwrite_input_path(path));
        }
        self.check_replaceable(&folder, None)?;
        let (format, options) = (Some(format.into()), options.clone());
        self.write(&rows, &WriteRequest { format, path, mode: SaveMode::Overwrite, options, ..Default::default() })?;
        self.shared().changed();
        Ok(())
    }
}

fn reads_folder(rows: &Analyzed, folder: &str) -> bool {
    reading::scans(rows.plan()).iter().any(|scan| scan.table.roots.iter().any(|root| root == folder))
}

fn only_reads_files(plan: &favilla_plan::Plan) -> bool {
    plan.descendants().all(|plan| match plan.node() {
        Node::Project(project) => project.items.iter().all(favilla_plan::Named::is_pass_through),
        other => matches!(other, Node::Scan(_)),
    })
}
