//! Reads checkpoints of every kind, and writes them as one Parquet file.
//!
//! Rows pass through JSON both ways, so that commits and checkpoints share one definition of the actions.

use std::error::Error;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_sources::guard::without_panic;
use favilla_sources::store::Location;
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, ConvertedType, Type as Physical};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescriptor;
use serde_json::json;

use crate::actions::{self, Action, LogFile};
use crate::features::V2_CHECKPOINT;
use crate::log::{LAST_CHECKPOINT, SIDECAR_FOLDER};
use crate::properties::TYPED_CHECKPOINT;
use crate::snapshot::State;
use crate::{Log, Snapshot, errors, files, now, typed};

const BATCH_ROWS: usize = 4096;

/// Chooses the columns of a Parquet checkpoint to read.
type Wanted = fn(&ColumnDescriptor) -> bool;

pub fn read(log: &Log, file: &Location, state: &mut State) -> Result<()> {
    let mut visit = |action| state.apply(action);
    let sidecars = read_main_file(log, file, is_wanted, &mut visit)?;
    sidecars.iter().try_for_each(|sidecar| read_actions(sidecar, is_wanted, &mut visit))
}

/// The files that hold the rest of a checkpoint's actions.
pub fn sidecars(log: &Log, file: &Location) -> Result<Vec<Location>> {
    // The protocol is in every checkpoint, so that some column is read.
    read_main_file(log, file, |column| matches!(&*column.path().parts()[0], "sidecar" | "protocol"), &mut drop)
}

/// Gives the sidecars that the file names.
fn read_main_file(log: &Log, file: &Location, wanted: Wanted, visit: &mut dyn FnMut(Action)) -> Result<Vec<Location>> {
    let mut sidecars = vec![];
    read_actions(file, wanted, &mut |mut action| {
        sidecars.extend(action.sidecar.take());
        visit(action);
    })?;
    let folder = log.folder.join(SIDECAR_FOLDER);
    sidecars.iter().map(|sidecar| files::locate(&folder, &sidecar.path, &log.config)).collect()
}

fn read_actions(file: &Location, wanted: Wanted, visit: &mut dyn FnMut(Action)) -> Result<()> {
    let content = file.get()?.ok_or_else(|| errors::damaged_log(file, "it is missing"))?;
    if file.name().ends_with(".json") {
        return actions::parse(&content, file).map(|all| all.into_iter().for_each(visit));
    }
    without_panic(|| read_parquet(content, file, wanted, visit))
        .unwrap_or_else(|reason| Err(reason.into()))
        .map_err(|error| favilla_common::Error::find_in(&*error).unwrap_or_else(|| errors::damaged_log(file, error)))
}

fn read_parquet(
    content: impl ChunkReader + 'static,
    file: &Location,
    wanted: Wanted,
    visit: &mut dyn FnMut(Action),
) -> Result<(), Box<dyn Error>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(content, options)?;
    let leaves = reader.parquet_schema().columns().iter().positions(|column| wanted(column));
    let mask = ProjectionMask::leaves(reader.parquet_schema(), leaves);
    for batch in reader.with_projection(mask).with_batch_size(BATCH_ROWS).build()? {
        let batch = batch?;
        // A partition value that is NULL must keep its key.
        let mut actions = actions::parse(&as_json(&batch, true)?, file)?;
        let lacks_text = |add: &Arc<LogFile>| add.stats.is_none();
        // Some writers put statistics only in a struct.
        let typed = batch.column_by_name("add").and_then(|add| add.as_struct_opt()?.column_by_name(typed::STATISTICS));
        if let Some(typed) = typed.and_then(|typed| typed.as_struct_opt())
            && actions.iter().any(|action| action.add.as_ref().is_some_and(lacks_text))
        {
            let fields = typed.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect_vec();
            let lines = as_json(&RecordBatch::try_new(Schema::new(fields).into(), typed.columns().to_vec())?, false)?;
            for (row, (action, line)) in actions.iter_mut().zip(std::str::from_utf8(&lines)?.lines()).enumerate() {
                if let Some(add) = action.add.as_mut().filter(|add| lacks_text(add) && typed.is_valid(row)) {
                    Arc::make_mut(add).stats = Some(line.into());
                }
            }
        }
        actions.into_iter().for_each(&mut *visit);
    }
    Ok(())
}

fn is_wanted(column: &ColumnDescriptor) -> bool {
    match column.path().parts().iter().map(String::as_str).collect_vec()[..] {
        // Only bounds whose JSON is exact and means the same to all readers.
        ["add", typed::STATISTICS, ..] => match column.physical_type() {
            Physical::BOOLEAN | Physical::INT32 | Physical::INT64 | Physical::DOUBLE => true,
            _ => matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::DECIMAL),
        },
        [_, field, ..] if field.ends_with("_parsed") => false,
        ["add" | "remove" | "metaData" | "protocol" | "txn" | "sidecar", ..] => true,
        _ => false,
    }
}

fn as_json(batch: &RecordBatch, with_nulls: bool) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(with_nulls).build::<_, LineDelimited>(vec![]);
    writer.write(batch)?;
    Ok(writer.into_inner())
}

fn schema(is_v2: bool) -> Schema {
    let typed = |data_type: DataType| move |name: &str| Field::new(name, data_type.clone(), true);
    let [text, int, long, flag] = [DataType::Utf8, DataType::Int32, DataType::Int64, DataType::Boolean].map(typed);
    let list = |name: &str| Field::new_list(name, text("element"), true);
    let key = text("key").with_nullable(false);
    let map = |name: &str| Field::new_map(name, "key_value", key.clone(), text("value"), false, true);
    let record = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let vector =
        vec![text("storageType"), text("pathOrInlineDv"), int("offset"), int("sizeInBytes"), long("cardinality")];
    let file = |own: [Field; 3]| {
        let shared = [text("path"), map("partitionValues"), long("size"), flag("dataChange")];
        shared.into_iter().chain(own).chain([record("deletionVector", vector.clone())]).collect()
    };
    let metadata = vec![
        text("id"),
        text("name"),
        text("description"),
        record("format", vec![text("provider"), map("options")]),
        text("schemaString"),
        list("partitionColumns"),
        map("configuration"),
        long("createdTime"),
    ];
    let protocol =
        vec![int("minReaderVersion"), int("minWriterVersion"), list("readerFeatures"), list("writerFeatures")];
    let mut columns = vec![
        record("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
        record("add", file([long("modificationTime"), text("stats"), map("tags")])),
        record("remove", file([long("deletionTimestamp"), flag("extendedFileMetadata"), map("tags")])),
        record("metaData", metadata),
        record("protocol", protocol),
    ];
    if is_v2 {
        columns.push(record("checkpointMetadata", vec![long("version"), map("tags")]));
        columns.push(record("sidecar", vec![text("path"), long("sizeInBytes"), long("modificationTime"), map("tags")]));
    }
    Schema::new(columns)
}

pub fn write(log: &Log, snapshot: &Snapshot) -> Result<()> {
    let Snapshot { version, definition, state, .. } = snapshot;
    let is_v2 = definition.protocol.features().contains(V2_CHECKPOINT);
    let expired = now().saturating_sub(definition.file_retention()?);
    let mut actions = vec![
        Action { protocol: Some(definition.protocol.clone().into()), ..Default::default() },
        Action { meta_data: Some(definition.metadata.clone().into()), ..Default::default() },
    ];
    let marker = is_v2.then(|| json!({"version": version}).into());
    actions.extend(marker.map(|marker| Action { checkpoint_metadata: Some(marker), ..Default::default() }));
    actions.extend(state.applications.values().map(|txn| Action { txn: Some(txn.clone()), ..Default::default() }));
    let unchanged = |file: &Arc<LogFile>| Some(Arc::new(LogFile { data_change: false, ..LogFile::clone(file) }));
    actions.extend(state.files.values().map(|file| Action { add: unchanged(file), ..Default::default() }));
    let tombstones = state.removed.values().filter(|file| file.deletion_timestamp.unwrap_or(0) > expired);
    actions.extend(tombstones.map(|file| Action { remove: unchanged(file), ..Default::default() }));

    let finish = |batch, actions: &[Action]| match definition.flag(TYPED_CHECKPOINT) {
        true => typed::extended(batch, actions, log, definition),
        false => Ok(batch),
    };
    let content = as_parquet(&actions, schema(is_v2).into(), finish)?;
    let summary = json!({"version": version, "size": actions.len(), "sizeInBytes": content.len(), "numOfAddFiles": state.files.len()});
    if log.folder.join(&format!("{version:020}.checkpoint.parquet")).put_if_absent(content)? {
        log.folder.join(LAST_CHECKPOINT).put(summary.to_string().into())?;
    }
    Ok(())
}

fn as_parquet(
    actions: &[Action],
    schema: Arc<Schema>,
    finish: impl Fn(RecordBatch, &[Action]) -> Result<RecordBatch>,
) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let finished = finish(RecordBatch::new_empty(schema.clone()), &[])?.schema();
    let mut writer = ArrowWriter::try_new_with_options(vec![], finished, options).map_err(internal)?;
    let mut decoder = ReaderBuilder::new(schema).with_batch_size(BATCH_ROWS).build_decoder()?;
    for chunk in actions.chunks(BATCH_ROWS) {
        decoder.serialize(chunk)?;
        if let Some(batch) = decoder.flush()? {
            writer.write(&finish(batch, chunk)?).map_err(internal)?;
        }
    }
    writer.into_inner().map_err(internal)
}
