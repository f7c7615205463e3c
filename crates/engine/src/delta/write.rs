//! Creates, appends to and overwrites Delta tables.

use std::collections::HashSet;
use std::sync::Arc;

use favilla_analyzer::Analyzed;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Fields, Result, Value};
use favilla_delta::format::REPLACE_WHERE;
use favilla_delta::properties::{CHANGE_FEED, MAPPING_MODE, MAX_COLUMN_ID};
use favilla_delta::schema::{self, Mismatch};
use favilla_delta::{Definition, Log, LogFile, Operation, Reads, Snapshot, Transaction};
use favilla_plan::unresolved::catalog::{CreateTable, TableInsert};
use favilla_plan::unresolved::delta::{Overwritten, Replacement};
use favilla_plan::unresolved::routine::Written;
use favilla_plan::unresolved::{Expr, Relation};
use favilla_plan::{SaveMode, WriteRequest};
use favilla_sources::settings::{OVERWRITE_MODE, OverwriteMode, option_or};
use itertools::Itertools;

use super::build::{all, call, string};
use super::change::Rewrite;
use super::checks::Check;
use super::output::{BY_NAME, Layout, Matching, total_bytes, total_rows};
use super::read::reads_table;
use super::settings::{AUTO_MERGE, REPLACE_CHECK};
use super::{Target, errors, json_list};
use crate::Context;

/// The columns that a query gives to a new table. They may all hold NULL.
fn columns_of(query: &Analyzed) -> Fields {
    let mut fields = schema::nullable(&schema::visible(&query.schema())).to_vec();
    for field in &mut fields {
        schema::edit_notes(field, |notes| notes.retain(|key, _| !key.ends_with("_DEFAULT")));
    }
    fields.into()
}

fn describe(fields: &[Field]) -> String {
    DataType::Struct(fields.into()).to_string()
}

fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| favilla_common::names::same(a, b, false))
}

impl Context {
    /// Keeps plain files out of a Delta table, where they would be ignored or would take the log with them.
    pub(crate) fn refuse_plain_write(&self, request: &WriteRequest) -> Result<()> {
        if !matches!(request.mode, SaveMode::Append | SaveMode::Overwrite) {
            return Ok(());
        }
        let table = Log::open(&request.path, self.config(), &request.options)?.enclosing()?;
        table.map_or(Ok(()), |table| Err(errors::plain_write(table)))
    }

    /// `df.write.format("delta").save(path)`.
    pub(crate) fn save_delta(&self, query: &Analyzed, request: &WriteRequest) -> Result<()> {
        if request.buckets.is_some() {
            return Err(errors::no_buckets());
        }
        let target = self.delta_at(&request.path, None, request.options.clone())?;
        let table =
            CreateTable { mode: request.mode, partition_by: request.partition_by.clone(), ..Default::default() };
        match (target.log.latest()?, request.mode) {
            (Some(_), SaveMode::Ignore) => Ok(()),
            (Some(_), SaveMode::ErrorIfExists) => Err(errors::path_exists(&target.log.root)),
            (None, SaveMode::Ignore) if !target.log.root.list()?.is_empty() && !target.log.is_claimed()? => Ok(()),
            (base, _) => self.save_frame(&target, base, &table, query, "WRITE"),
        }
    }

    /// Writes a DataFrame by the names of its columns, whose types have to be the table's.
    pub(crate) fn save_frame(
        &self,
        target: &Target,
        base: Option<Arc<Snapshot>>,
        table: &CreateTable,
        query: &Analyzed,
        operation: &'static str,
    ) -> Result<()> {
        let overwrites = table.mode == SaveMode::Overwrite;
        let mut scope = if overwrites { self.overwritten(target)? } else { Overwritten::Nothing };
        let redefines = overwrites && target.options.flag("overwriteSchema")? == Some(true);
        let definition = match base.as_ref().map(|base| &base.definition) {
            None => {
                let definition = self.new_definition(target, table, columns_of(query), None)?;
                target.log.claim(overwrites)?;
                definition
            }
            Some(old) if redefines => {
                match scope {
                    Overwritten::Where(_) => return Err(errors::option_clash("overwriteSchema", "replaceWhere")),
                    Overwritten::Partitions if !table.partition_by.is_empty() || !old.partitions().is_empty() => {
                        return Err(errors::option_clash("overwriteSchema", "a dynamic partition overwrite"));
                    }
                    _ => scope = Overwritten::All,
                }
                let mut new = Definition { schema: columns_of(query), ..old.clone() };
                new.metadata.partition_columns = table.partition_by.clone();
                new.settled(Some(old))?
            }
            Some(old) => {
                let current = &old.metadata.partition_columns;
                if !table.partition_by.is_empty() && !same_names(current, &table.partition_by) {
                    return Err(errors::partitioning_mismatch(current, &table.partition_by));
                }
                self.evolved(target, old, &columns_of(query), Mismatch::Refuse)?
            }
        };
        let mut transaction = self.begin(target, base, definition)?;
        transaction.shares_creation = table.mode == SaveMode::Append;
        self.write_delta(target, transaction, (&query.relation(), BY_NAME), &scope, operation)
    }

    /// `CREATE TABLE` and `REPLACE TABLE`, with the columns of `query` unless they are listed.
    pub(crate) fn define_delta(
        &self,
        target: &Target,
        base: Option<Arc<Snapshot>>,
        table: &CreateTable,
        (columns, query): (Fields, Option<&Analyzed>),
        replacement: Replacement,
    ) -> Result<()> {
        let fields = query.map_or(columns, columns_of);
        let definition = self.new_definition(target, table, fields, base.as_ref().map(|base| &base.definition))?;
        if base.is_none() {
            target.log.claim(false)?;
        }
        let mut transaction = self.begin(target, base.clone(), definition)?;
        let operation = match (replacement, query.is_some()) {
            (Replacement::None, false) => "CREATE TABLE",
            (Replacement::None, true) => "CREATE TABLE AS SELECT",
            (Replacement::IfExists, false) => "CREATE OR REPLACE TABLE",
            (Replacement::IfExists, true) => "CREATE OR REPLACE TABLE AS SELECT",
            (Replacement::Required, false) => "REPLACE TABLE",
            (Replacement::Required, true) => "REPLACE TABLE AS SELECT",
        };
        if let Some(query) = query {
            if target.options.get("replaceWhere").is_some() {
                return Err(errors::option_clash("replaceWhere", operation));
            }
            let scope = if base.is_some() { Overwritten::All } else { Overwritten::Nothing };
            return self.write_delta(target, transaction, (&query.relation(), BY_NAME), &scope, operation);
        }
        transaction.removed = base.map(|base| base.files()).unwrap_or_default();
        self.commit(&transaction, &write_operation(operation, &transaction.definition), Reads::All)
    }

    /// Checks that a table which a statement finds at its location is the one that it describes.
    pub(crate) fn check_registered(
        &self,
        target: &Target,
        found: &Definition,
        table: &CreateTable,
        columns: &[Field],
    ) -> Result<()> {
        let is_listed = |field: &Field| {
            schema::position(columns, &field.name)
                .is_some_and(|at| columns[at].data_type.same_type(&field.data_type, false))
        };
        let mut described = found.clone();
        table.properties.iter().try_for_each(|(key, value)| described.set(key, value))?;
        let names_partitions = !columns.is_empty() || !table.partition_by.is_empty();
        if !columns.is_empty() && (columns.len() != found.schema.len() || !found.schema.iter().all(is_listed)) {
            Err(errors::other_columns(&target.log.root))
        } else if names_partitions && !same_names(&table.partition_by, &found.metadata.partition_columns) {
            Err(errors::other_partitioning(&target.log.root))
        } else if described.metadata != found.metadata {
            Err(errors::other_properties(&target.log.root))
        } else {
            Ok(())
        }
    }

    pub(super) fn new_definition(
        &self,
        target: &Target,
        table: &CreateTable,
        fields: Fields,
        replaced: Option<&Definition>,
    ) -> Result<Definition> {
        if table.buckets.is_some() {
            return Err(errors::no_buckets());
        } else if !table.cluster_by.is_empty() {
            return Err(unsupported("the Delta table feature clustering (CLUSTER BY)"));
        } else if fields.iter().any(|field| schema::note(field, "CURRENT_DEFAULT").is_some()) {
            return Err(unsupported("the Delta table feature allowColumnDefaults"));
        }
        let mut definition = Definition::new(fields, &table.partition_by, self.config())?;
        if let Some(old) = replaced {
            definition.protocol = old.protocol.clone();
            definition.metadata.id = old.metadata.id.clone();
            let mapping = old
                .metadata
                .configuration
                .iter()
                .filter(|(key, _)| [MAPPING_MODE, MAX_COLUMN_ID].contains(&key.as_str()));
            definition.metadata.configuration.extend(mapping.map(|(key, value)| (key.clone(), value.clone())));
        }
        let mut properties = table.properties.clone();
        definition.metadata.description = table.comment.clone().or(properties.remove("comment"));
        let options = target.options.iter().filter(|(key, _)| key.starts_with("delta."));
        options
            .chain(properties.iter().map(|(k, v)| (&**k, &**v)))
            .try_for_each(|(key, value)| definition.set(key, value))?;
        let definition = definition.settled(None)?;
        self.check_generated_columns(&definition.schema).map(|()| definition)
    }

    pub(super) fn merges_schema(&self, target: &Target) -> Result<bool> {
        Ok(target.options.flag("mergeSchema")?.unwrap_or(self.config().get(AUTO_MERGE)))
    }

    /// The table with the columns that only the data has, if it may get them.
    fn evolved(&self, target: &Target, old: &Definition, data: &[Field], mismatch: Mismatch) -> Result<Definition> {
        schema::check_distinct(data)?;
        let merged = schema::merge(&old.schema, data, mismatch)?;
        if merged == old.schema {
            Ok(old.clone())
        } else if self.merges_schema(target)? {
            Definition { schema: merged, ..old.clone() }.settled(Some(old))
        } else {
            Err(errors::schema_mismatch(describe(&old.schema), describe(data)))
        }
    }

    /// What the options and the session make of the mode `overwrite`.
    pub(crate) fn overwritten(&self, target: &Target) -> Result<Overwritten> {
        let mode = option_or(&target.options, "partitionOverwriteMode", self.config(), OVERWRITE_MODE)?;
        match (target.options.get("replaceWhere"), mode) {
            (Some(_), OverwriteMode::Dynamic) if target.options.get("partitionOverwriteMode").is_some() => {
                Err(errors::option_clash("replaceWhere", "a dynamic partition overwrite"))
            }
            (Some(text), _) => {
                Ok(Overwritten::Where(Written { parsed: self.sql_expression(text)?, text: text.into() }))
            }
            (None, OverwriteMode::Dynamic) => Ok(Overwritten::Partitions),
            (None, OverwriteMode::Static) => Ok(Overwritten::All),
        }
    }

    /// `INSERT`, `insertInto` and `writeTo`, which cast the values to the table's types.
    pub(crate) fn insert_delta(
        &self,
        target: &Target,
        insert: &TableInsert,
        query: &Relation,
        scope: &Overwritten,
    ) -> Result<()> {
        let (base, mut transaction) = self.begin_change(target)?;
        let (old, mut constants) = (&base.definition, vec![]);
        if insert.if_partition_is_new {
            return Err(errors::not_for_delta("IF NOT EXISTS", &target.name));
        }
        for (name, value) in &insert.partition {
            let at = schema::position(&old.schema, name).filter(|at| old.partitions().contains(at));
            let at = at.ok_or_else(|| errors::not_in_partitioning(name))?;
            if let Some(value) = value {
                constants.push((at, self.fit(|fitter| fitter.constant_text(value))?));
            }
        }
        let mut scope = scope.clone();
        if let (Overwritten::Where(Written { text, .. }), Some(option)) = (&scope, target.options.get("replaceWhere"))
            && text != option
        {
            return Err(errors::option_clash("replaceWhere", "another condition"));
        }
        if matches!(scope, Overwritten::All) && !constants.is_empty() {
            let equal = |(at, text): &(usize, Option<String>)| {
                let column = &old.schema[*at];
                call("<=>", [Expr::column(&column.name), string(text.as_deref()).cast(column.data_type.clone())])
            };
            let spelt = |(at, text): &(usize, Option<String>)| {
                format!("{} = {}", old.schema[*at].name, text.as_deref().unwrap_or("NULL"))
            };
            let text = constants.iter().map(spelt).join(" AND ");
            scope = Overwritten::Where(Written { parsed: all(constants.iter().map(equal)), text });
        }
        // A query with the keyword DEFAULT is analyzed only as it is fitted.
        if let (Ok(data), []) = (self.analyze(query).map(|query| columns_of(&query)), &insert.columns[..]) {
            if insert.by_name {
                transaction.definition = self.evolved(target, old, &data, Mismatch::Cast)?;
            } else if self.merges_schema(target)? {
                let added = data.get(old.schema.len() - constants.len().min(old.schema.len())..).unwrap_or_default();
                transaction.definition = self.evolved(target, old, added, Mismatch::Cast)?;
            }
        }
        let matching = Matching { by_name: insert.by_name, listed: &insert.columns, constants: &constants };
        self.write_delta(target, transaction, (query, matching), &scope, "WRITE")
    }

    /// The rows, the check of `replaceWhere` and its delete are several queries, which must agree on the time.
    fn write_delta(
        &self,
        target: &Target,
        transaction: Transaction,
        rows: (&Relation, Matching),
        scope: &Overwritten,
        name: &'static str,
    ) -> Result<()> {
        self.at_one_instant(|| self.write_and_commit(target, transaction, rows, scope, name))
    }

    fn write_and_commit(
        &self,
        target: &Target,
        mut transaction: Transaction,
        (query, matching): (&Relation, Matching),
        scope: &Overwritten,
        name: &'static str,
    ) -> Result<()> {
        if transaction.is_repeated() {
            return Ok(());
        }
        let definition = transaction.definition.clone();
        transaction.changes_data = target.options.flag("dataChange")?.unwrap_or(true);
        if !transaction.changes_data && transaction.base.as_ref().is_none_or(|base| base.definition != definition) {
            return Err(errors::option_clash("dataChange = false", "a new definition of the table"));
        }
        // Ignoring these would replace far more than the program means to.
        if let Some(option) = ["replaceOn", "replaceUsing"].iter().find(|key| target.options.get(key).is_some()) {
            return Err(unsupported(format_args!("the option {option} (use replaceWhere or MERGE)")));
        }
        let mut rows = self.new_rows(target, &definition, query, matching, "insert")?;
        let reads_itself = reads_table(self.analyze(&rows.rows)?.plan(), &target.log);
        let mut operation = write_operation(name, &definition);
        let appends = matches!(scope, Overwritten::Nothing);
        operation.parameters.insert("mode", if appends { "Append" } else { "Overwrite" }.into());
        if let Overwritten::Where(Written { parsed, text }) = scope {
            operation.parameters.insert("predicate", json_list([text]));
            let check = Check { name: REPLACE_WHERE.into(), text: text.clone(), condition: parsed.clone() };
            rows.checks.extend(self.config().get(REPLACE_CHECK).then_some(check));
        }
        let base = transaction.base.clone().filter(|_| !appends);
        if base.is_some() && transaction.changes_data {
            transaction.check_removable()?;
        }
        let mut finish = |transaction: &Transaction, reads: Reads| {
            let Transaction { added, .. } = transaction;
            let counts = [added.len() as u64, total_rows(added), total_bytes(added)];
            operation.metrics.extend(["numFiles", "numOutputRows", "numOutputBytes"].into_iter().zip(counts));
            self.commit_written(transaction, &operation, if reads_itself { Reads::All } else { reads })
        };
        if let (Some(base), Overwritten::Where(condition)) = (&base, scope) {
            let mut rewrite = Rewrite::new(self, target, base, None);
            rewrite.delete_where(Some(&condition.parsed))?;
            rewrite.apply(&mut transaction, vec![rows], None)?;
            return finish(&transaction, Reads::Matching(&|files| rewrite.may_match(files, Some(&condition.parsed))));
        }
        self.write_branches(target, &mut transaction, vec![rows], Layout::default())?;
        match (base, scope) {
            (None, _) => finish(&transaction, Reads::Nothing),
            (Some(base), Overwritten::Partitions) if !definition.partitions().is_empty() => {
                let written: HashSet<_> =
                    partition_values(target, &definition, &transaction.added)?.into_iter().collect();
                let within = |files: &[Arc<LogFile>]| -> Result<Vec<Arc<LogFile>>> {
                    let values = partition_values(target, &definition, files)?;
                    Ok(files
                        .iter()
                        .zip(values)
                        .filter(|(_, values)| written.contains(values))
                        .map(|(f, _)| f.clone())
                        .collect())
                };
                transaction.removed = within(&base.files())?;
                finish(&transaction, Reads::Matching(&|files| Ok(!within(files)?.is_empty())))
            }
            (Some(base), _) => {
                transaction.removed = base.files();
                finish(&transaction, Reads::All)
            }
        }
    }
}

/// Typed, because writers spell one value in several ways.
pub(super) fn partition_values(
    target: &Target,
    definition: &Definition,
    files: &[Arc<LogFile>],
) -> Result<Vec<Vec<Value>>> {
    Ok(target.log.file_table(definition, files)?.files.into_iter().map(|file| file.partition_values).collect())
}

fn write_operation(name: &'static str, definition: &Definition) -> Operation {
    let mut operation = Operation::new(name, [("partitionBy", json_list(&definition.metadata.partition_columns))]);
    if name != "WRITE" {
        operation.parameters.insert("properties", serde_json::json!(definition.metadata.configuration).to_string());
        operation.parameters.extend(definition.metadata.description.clone().map(|text| ("description", text)));
    }
    operation
}

pub(super) fn has_change_feed(definition: &Definition) -> bool {
    definition.flag(CHANGE_FEED)
}
