//! `VACUUM`, `RESTORE`, `CONVERT TO DELTA`, and the commands that describe a Delta table.

use std::sync::Arc;

use favilla_common::errors::{internal, unsupported};
use favilla_common::{DataType, Field, Options, Result, Value};
use favilla_delta::{Beyond, Definition, Garbage, LogFile, Operation, Reads, schema, vectors};
use favilla_functions::{cast_array, semantics};
use favilla_plan::unresolved::catalog::CreateTable;
use favilla_plan::{DataFile, FileTable, Semantics};
use favilla_sources::folder_name;
use favilla_sources::store::{self, Location};
use itertools::Itertools;
use serde_json::Value as Json;

use super::change::counts;
use super::output::total_bytes;
use super::settings::RETENTION_CHECK;
use super::{Target, errors, json_list};
use crate::table::optional_text;
use crate::{Context, Table};

const HOUR: f64 = 3_600_000.0;

fn text_map() -> DataType {
    DataType::map(DataType::String, DataType::String, true)
}

fn text_of(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::String(text) => (**text).into(),
        other => other.to_string().into(),
    }
}

fn map_of(json: &Json) -> Value {
    let entries =
        |object: &serde_json::Map<_, _>| object.iter().map(|(key, value)| ((**key).into(), text_of(value))).collect();
    json.as_object().map(entries).map_or(Value::Null, Value::Map)
}

fn time(millis: Option<i64>) -> Value {
    millis.map(|millis| millis.saturating_mul(1000)).into()
}

fn strings<'a>(texts: impl IntoIterator<Item = &'a String>) -> (DataType, Value) {
    (DataType::array(DataType::String, true), Value::Array(texts.into_iter().map(|text| (**text).into()).collect()))
}

impl Context {
    pub(super) fn vacuum(&self, target: &Target, hours: Option<f64>, dry_run: bool) -> Result<Table> {
        let (base, mut transaction) = self.begin_change(target)?;
        transaction.application = None;
        let usual = base.definition.file_retention()?;
        let retention = hours.map_or(usual, |hours| (hours * HOUR).round() as i64);
        if retention < 0 {
            return Err(errors::negative_retention());
        } else if retention < usual && self.config().get(RETENTION_CHECK) {
            return Err(errors::retention_too_short((usual as f64 / HOUR).ceil(), RETENTION_CHECK.key()));
        }
        let garbage = Garbage::find(&target.log, retention)?;
        let paths = |paths: Vec<&Location>| {
            Table::new([optional_text("path")], paths.iter().map(|path| vec![path.to_string().into()]))
        };
        if dry_run {
            return paths(garbage.files.iter().map(|file| &file.location).collect());
        }
        // These commits only tell the history, so they need not follow the version that was searched.
        let mut record = |mut operation: Operation, metrics: [(&'static str, u64); 2]| {
            let latest = target.log.current()?;
            (transaction.definition, transaction.base) = (latest.definition.clone(), Some(latest));
            transaction.changes_data = false;
            operation.metrics.extend(metrics);
            transaction.commit(&operation, Reads::Nothing)
        };
        let (count, bytes) = (garbage.files.len() as u64, garbage.files.iter().map(|file| file.bytes).sum());
        let mut start = Operation::new("VACUUM START", [("defaultRetentionMillis", usual.to_string())]);
        start.parameters.extend(hours.map(|_| ("specifiedRetentionMillis", retention.to_string())));
        record(start, [("numFilesToDelete", count), ("sizeOfDataToDelete", bytes)])?;
        garbage.delete()?;
        let end = Operation::new("VACUUM END", [("status", "COMPLETED".into())]);
        record(end, [("numDeletedFiles", count), ("numVacuumedDirectories", garbage.folders.len() as u64 + 1)])?;
        paths(vec![&target.log.root])
    }

    pub(super) fn restore(&self, target: &Target, version: &Options) -> Result<Table> {
        let (base, mut transaction) = self.begin_change(target)?;
        let log = &target.log;
        let old =
            self.earlier_snapshot(log, version, Beyond::Error)?.ok_or_else(|| internal("RESTORE has no version"))?;
        let files = old.files();
        transaction.added = files.iter().filter(|file| !base.has(file)).cloned().collect();
        transaction.removed = base.files().into_iter().filter(|file| !old.has(file)).collect();
        store::each(&transaction.added, |file| {
            let vector = file.deletion_vector.as_ref().map(|vector| vectors::location(log, vector)).transpose()?;
            vector.flatten().into_iter().chain([log.locate(file)?]).try_for_each(|place| match place.exists()? {
                true => Ok(()),
                false => Err(errors::restore_lacks_file(place)),
            })
        })?;
        transaction.definition = old.definition.restored_over(&base.definition)?;
        let (added, removed) = (&transaction.added, &transaction.removed);
        let outcome = [
            ("table_size_after_restore", "tableSizeAfterRestore", total_bytes(&files)),
            ("num_of_files_after_restore", "numOfFilesAfterRestore", files.len() as u64),
            ("num_removed_files", "numRemovedFiles", removed.len() as u64),
            ("num_restored_files", "numRestoredFiles", added.len() as u64),
            ("removed_files_size", "removedFilesSize", total_bytes(removed)),
            ("restored_files_size", "restoredFilesSize", total_bytes(added)),
        ];
        let mut operation = Operation::new("RESTORE", [("version", old.version.to_string())]);
        operation.metrics.extend(outcome.map(|(_, metric, count)| (metric, count)));
        transaction.commit(&operation, Reads::All)?;
        self.delta_changed();
        counts(outcome.map(|(column, _, count)| (column, count)))
    }

    pub(super) fn history(&self, target: &Target, limit: Option<usize>) -> Result<Table> {
        let times = target.log.commit_times()?.into_iter().rev().take(limit.unwrap_or(usize::MAX)).collect_vec();
        let record = |names: &[&str]| DataType::structure(names.iter().map(|name| optional_text(name)));
        let told = [
            ("userId", DataType::String),
            ("userName", DataType::String),
            ("operation", DataType::String),
            ("operationParameters", text_map()),
            ("job", record(&["jobId", "jobName", "jobRunId", "runId", "jobOwnerId", "triggerType"])),
            ("notebook", record(&["notebookId"])),
            ("clusterId", DataType::String),
            ("readVersion", DataType::Long),
            ("isolationLevel", DataType::String),
            ("isBlindAppend", DataType::Boolean),
            ("operationMetrics", text_map()),
            ("userMetadata", DataType::String),
            ("engineInfo", DataType::String),
        ];
        let value = |json: &Json, data_type: &DataType| match data_type {
            DataType::Long => json.as_i64().into(),
            DataType::Boolean => json.as_bool().into(),
            DataType::Map(_) => map_of(json),
            DataType::Struct(fields) if json.is_object() => {
                Value::Struct(fields.iter().map(|f| text_of(&json[&*f.name])).collect())
            }
            DataType::Struct(_) => Value::Null,
            _ => text_of(json),
        };
        let descriptions = target.log.descriptions(times.iter().map(|(version, _)| *version))?;
        let rows = times.iter().zip(&descriptions).map(|(&(version, millis), said)| {
            [version.into(), time(Some(millis))]
                .into_iter()
                .chain(told.iter().map(|(name, of)| value(&said[name], of)))
                .collect()
        });
        let columns = [("version", DataType::Long), ("timestamp", DataType::Timestamp)].into_iter().chain(told.clone());
        Table::new(columns.map(|(name, of)| Field::new(name, of, true)).collect_vec(), rows)
    }

    pub(super) fn detail(&self, target: &Target) -> Result<Table> {
        let snapshot = target.log.current()?;
        let (Definition { protocol, metadata, .. }, files) = (&snapshot.definition, snapshot.files());
        let name = if target.name[0] == "delta" { metadata.name.clone() } else { Some(target.name.join(".")) };
        let text = |text: Option<String>| (DataType::String, text.into());
        let columns = [
            ("format", text(Some("delta".into()))),
            ("id", text(Some(metadata.id.clone()))),
            ("name", text(name)),
            ("description", text(metadata.description.clone())),
            ("location", text(Some(target.log.root.to_string()))),
            ("createdAt", (DataType::Timestamp, time(metadata.created_time))),
            ("lastModified", (DataType::Timestamp, time(target.log.commit_times()?.last().map(|(_, millis)| *millis)))),
            ("partitionColumns", strings(&metadata.partition_columns)),
            ("clusteringColumns", strings([])),
            ("numFiles", (DataType::Long, Value::Int(files.len() as i64))),
            ("sizeInBytes", (DataType::Long, Value::Int(total_bytes(&files) as i64))),
            ("properties", (text_map(), map_of(&serde_json::json!(metadata.configuration)))),
            ("minReaderVersion", (DataType::Int, Value::Int(protocol.min_reader_version.into()))),
            ("minWriterVersion", (DataType::Int, Value::Int(protocol.min_writer_version.into()))),
            ("tableFeatures", strings(&protocol.features())),
        ];
        let (fields, row): (Vec<_>, _) =
            columns.into_iter().map(|(name, (of, value))| (Field::new(name, of, true), value)).unzip();
        Table::new(fields, [row])
    }

    /// `SHOW PARTITIONS`.
    pub(crate) fn delta_partitions(&self, target: &Target) -> Result<Table> {
        let snapshot = target.log.current()?;
        let (definition, stored) = (&snapshot.definition, snapshot.definition.physical_schema());
        if definition.partitions().is_empty() {
            return Err(errors::not_for_delta("Without partition columns, SHOW PARTITIONS", &target.name));
        }
        let spelt = |file: &Arc<LogFile>| {
            let value = |at: usize| file.partition_values.get(&*stored[at].name)?.as_deref();
            definition.partitions().into_iter().map(|at| folder_name(&definition.schema[at].name, value(at))).join("/")
        };
        Table::strings("partition", snapshot.files().iter().map(spelt).sorted().dedup())
    }

    /// Makes the first commit of a table whose files are there.
    pub(crate) fn convert_to_delta(&self, target: &Target, files: &FileTable, described: &CreateTable) -> Result<()> {
        let fields = [&files.data_schema[..], &files.partition_schema[..]].concat();
        let partitions = files.partition_columns.iter().map(|&at| &fields[at]).collect_vec();
        let partition_by = partitions.iter().map(|field| field.name.to_string()).collect_vec();
        let table = CreateTable { partition_by, ..described.clone() };
        let definition = self.new_definition(target, &table, schema::nullable(&fields), None)?;
        if definition.is_mapped() {
            return Err(unsupported("CONVERT TO DELTA with column mapping; turn that on afterwards"));
        }
        let in_utc = Semantics { time_zone: "UTC".into(), ..semantics(self.config()) };
        let entry = |file: &DataFile| {
            let text = |(at, value): (usize, &Value)| {
                let field = &partitions[at];
                let text =
                    cast_array(&value.to_array(&field.data_type, 1), &field.data_type, &DataType::String, &in_utc)?;
                Ok((*field, Value::from_array(&text, 0).as_str().map(String::from)))
            };
            let values = file.partition_values.iter().enumerate().map(text).collect::<Result<Vec<_>>>()?;
            let place = Location::parse(&file.url)?;
            let path = place
                .relative_to(&target.log.root)
                .ok_or_else(|| unsupported("converting files outside of the table's folder"))?;
            Ok(Arc::new(LogFile::new(path, file.bytes, values)))
        };
        let mut transaction = self.begin(target, None, definition)?;
        transaction.added = files.files.iter().map(entry).collect::<Result<_>>()?;
        let mut operation = Operation::new("CONVERT", [("partitionedBy", json_list(&table.partition_by))]);
        operation.metrics.insert("numConvertedFiles", transaction.added.len() as u64);
        self.commit(&transaction, &operation, Reads::All)
    }
}
