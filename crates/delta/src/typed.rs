//! The statistics and partition values of a checkpoint's files in the types of their columns, beside their text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Fields as ArrowFields, Schema};
use arrow::json::ReaderBuilder;
use favilla_common::layout::arrow_type;
use favilla_common::{DataType, Field, Result};
use itertools::Itertools;

use crate::actions::Action;
use crate::{Definition, Log, LogFile};

pub const STATISTICS: &str = "stats_parsed";
const PARTITION_VALUES: &str = "partitionValues_parsed";

/// `batch`, which has a row for each of `actions`, with the typed fields in its column `add`.
pub fn extended(batch: RecordBatch, actions: &[Action], log: &Log, definition: &Definition) -> Result<RecordBatch> {
    let (stored, partitions) = (definition.physical_schema(), definition.partitions());
    let files = actions.iter().map(|action| action.add.clone().unwrap_or_default()).collect_vec();
    let data = stored.iter().enumerate().filter(|(at, _)| !partitions.contains(at));
    let data = data.map(|(_, field)| field.clone()).collect_vec();
    let mut typed: Vec<(&str, ArrayRef)> = vec![(STATISTICS, Arc::new(statistics(&files, statistics_fields(&data))))];
    if !partitions.is_empty() {
        let column = |&at: &usize| Ok((&*stored[at].name, log.partition_values(&stored[at], &files)?));
        let columns = partitions.iter().map(column).collect::<Result<Vec<_>>>()?;
        typed.push((PARTITION_VALUES, structure(columns, None)?));
    }

    let position = batch.schema().index_of("add")?;
    let add = batch.column(position).as_struct();
    let own = add.column_names().into_iter().zip(add.columns().iter().cloned());
    let mut columns = batch.columns().to_vec();
    columns[position] = structure(own.chain(typed), add.nulls().cloned())?;
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_from_iter_with_nullable(names.zip(columns).map(|(name, column)| (name, column, true)))?)
}

fn structure<'a>(parts: impl IntoIterator<Item = (&'a str, ArrayRef)>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let part = |(name, array): (&str, ArrayRef)| (ArrowField::new(name, array.data_type().clone(), true), array);
    let (fields, arrays): (Vec<_>, Vec<_>) = parts.into_iter().map(part).unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), arrays, nulls)?))
}

/// Statistics are optional, so text that does not fit the types gives none.
fn statistics(files: &[Arc<LogFile>], fields: ArrowFields) -> StructArray {
    let parse = || {
        let reader = ReaderBuilder::new(Schema::new(fields.clone()).into()).with_batch_size(files.len() + 1);
        let mut decoder = reader.build_decoder().ok()?;
        decoder.decode(files.iter().map(|file| file.stats.as_deref().unwrap_or("{}")).join("\n").as_bytes()).ok()?;
        let columns = decoder.flush().ok()??.columns().to_vec();
        let known = files.iter().map(|file| file.stats.is_some()).collect();
        StructArray::try_new(fields.clone(), columns, Some(known)).ok()
    };
    parse().unwrap_or_else(|| StructArray::new_null(fields.clone(), files.len()))
}

fn statistics_fields(columns: &[Field]) -> ArrowFields {
    let bounds = mirrored(columns, |data_type| {
        use DataType::*;
        (data_type.is_numeric() || matches!(data_type, String | Date | Timestamp | TimestampNtz))
            .then(|| arrow_type(data_type))
    });
    let parts = [
        ("numRecords", Some(Arrow::Int64)),
        ("minValues", bounds.clone()),
        ("maxValues", bounds),
        ("nullCount", mirrored(columns, |_| Some(Arrow::Int64))),
        ("tightBounds", Some(Arrow::Boolean)),
    ];
    parts.into_iter().filter_map(|(name, data_type)| Some(ArrowField::new(name, data_type?, true))).collect()
}

/// A struct in the shape of `columns`, with the leaves to which `leaf` gives a type. Parquet has no empty struct.
fn mirrored(columns: &[Field], leaf: fn(&DataType) -> Option<Arrow>) -> Option<Arrow> {
    let field = |column: &Field| {
        let data_type = match &column.data_type {
            DataType::Struct(fields) => mirrored(fields, leaf),
            other => leaf(other),
        };
        Some(ArrowField::new(&*column.name, data_type?, true))
    };
    let fields: ArrowFields = columns.iter().filter_map(field).collect();
    (!fields.is_empty()).then_some(Arrow::Struct(fields))
}
