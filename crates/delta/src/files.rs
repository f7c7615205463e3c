//! Between the log's entries for files and the files that a scan reads or a task has written.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Field, Options, Result, Value};
use favilla_functions::{cast_array, semantics};
use favilla_plan::{DataFile, EvalMode, FileTable, Semantics, WrittenFile};
use favilla_sources::store::Location;
use favilla_sources::{NULL_NAME, unescape};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{Definition, Log, LogFile, errors, now, schema, statistics, vectors};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

fn decoded(uri: &str) -> Cow<'_, str> {
    percent_decode_str(uri).decode_utf8_lossy()
}

/// The place that a URI in the log means.
pub fn locate(base: &Location, uri: &str, config: &Config) -> Result<Location> {
    let has_scheme = uri.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains(['/', '=']));
    match decoded(uri) {
        path if has_scheme || path.starts_with('/') => Location::of(&path, config),
        path if path.split('/').any(|part| matches!(part, "" | "." | "..")) => {
            Location::of(&format!("{base}/{path}"), config)
        }
        path => Ok(base.join(&path)),
    }
}

impl LogFile {
    /// The entry for a file at this path below the table. Its partition values are cast to text, in UTC.
    pub fn new<'a>(path: &str, size: u64, values: impl IntoIterator<Item = (&'a Field, Option<String>)>) -> Self {
        let zoned = |text: String| format!("{}Z", text.replacen(' ', "T", 1));
        let value = |(field, text): (&Field, Option<String>)| {
            (field.name.to_string(), if field.data_type == DataType::Timestamp { text.map(zoned) } else { text })
        };
        Self {
            path: utf8_percent_encode(path, ESCAPED).to_string(),
            partition_values: values.into_iter().map(value).collect(),
            size,
            modification_time: Some(now()),
            data_change: true,
            ..Default::default()
        }
    }

    /// The entry for a file whose folders spell its partition values.
    pub fn written(file: &WrittenFile, partitions: &[Field]) -> Self {
        let value =
            |folder: &str| folder.split_once('=').map(|(_, text)| unescape(text)).filter(|text| text != NULL_NAME);
        let values = partitions.iter().rev().zip(file.path.rsplit('/').skip(1).map(value));
        Self { stats: file.summary.clone(), ..Self::new(&file.path, file.bytes, values) }
    }

    /// The path without escapes, on which writers need not agree.
    pub fn key(&self) -> Cow<'_, str> {
        decoded(&self.path)
    }

    /// The number of rows that are not deleted, if the log tells it.
    pub fn live_rows(&self) -> Option<u64> {
        statistics::rows(self)?.checked_sub(self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality))
    }
}

impl Log {
    pub fn locate(&self, file: &LogFile) -> Result<Location> {
        locate(&self.root, &file.path, &self.config)
    }

    pub(crate) fn scan_options(&self, definition: &Definition) -> Options {
        let mut options = self.options.clone();
        options.set("spark.sql.parquet.fieldId.read.enabled", (definition.mapping_mode() == "id").to_string());
        // A timestamp among the partition values may lack its zone.
        options.set("timeZone", self.config.get(TIME_ZONE));
        options
    }

    /// The files, in this order, as a table with the definition's columns.
    pub fn file_table(&self, definition: &Definition, files: &[Arc<LogFile>]) -> Result<FileTable> {
        let (stored, partition_columns) = (definition.physical_schema(), definition.partitions());
        let values: Vec<_> =
            partition_columns.iter().map(|&at| self.partition_values(&stored[at], files)).try_collect()?;
        let mut reader = statistics::Reader::new(&stored, &partition_columns);
        let data_file = |(at, file): (usize, &Arc<LogFile>)| {
            let partition_values = values.iter().map(|column| Value::from_array(column, at)).collect_vec();
            let location = self.locate(file)?;
            // No Parquet file is empty, and a scan passes over one that is said to be. It must open it, or say why not.
            let bytes = match file.size {
                0 => location.file()?.map_or(0, |entry| entry.bytes).max(1),
                size => size,
            };
            Ok(DataFile {
                url: location.to_string(),
                bytes,
                modified_micros: file.modification_time.unwrap_or(0).saturating_mul(1000),
                deleted_rows: file.deletion_vector.as_ref().map(|vector| vectors::row_set(self, vector)).transpose()?,
                bounds: reader.bounds(file, &partition_values),
                partition_values,
                ..Default::default()
            })
        };
        let files = files.iter().enumerate().map(data_file).collect::<Result<_>>()?;
        Ok(FileTable {
            format: "parquet".into(),
            options: self.scan_options(definition),
            roots: vec![self.root.to_string()],
            files,
            data_schema: schema::nullable(&schema::visible(&definition.schema)),
            statistics: reader.finish(),
            stored_schema: definition.is_mapped().then_some(stored),
            partition_columns,
            ..Default::default()
        })
    }

    pub(crate) fn partition_values(&self, column: &Field, files: &[Arc<LogFile>]) -> Result<ArrayRef> {
        let texts = files.iter().map(|file| file.partition_values.get(&*column.name)?.as_deref());
        let texts: ArrayRef = Arc::new(texts.map(|text| text.filter(|t| !t.is_empty())).collect::<StringViewArray>());
        let semantics = Semantics { mode: EvalMode::Try, ..semantics(&self.config) };
        let values = cast_array(&texts, &DataType::String, &column.data_type, &semantics)?;
        match values.null_count() == texts.null_count() {
            true => Ok(values),
            false => Err(errors::damaged_log(&self.folder, format!("a value of {} has the wrong type", column.name))),
        }
    }
}
