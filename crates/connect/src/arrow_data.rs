//! Rows on the wire: Arrow IPC streams in the layout that Spark's clients use.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{self as a, DataType as Arrow, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use favilla_common::layout::{self, Direction};
use favilla_common::{DataType, Field, Fields, Result};
use favilla_engine::Table;
use favilla_plan::LocalData;
use itertools::Itertools;

use crate::errors::invalid_request;

/// The rough size of one batch for the client.
const BATCH_BYTES: usize = 16 << 20;
/// Clients upload batches of about a thousand rows, which are too small to run fast.
const LOCAL_BATCH_ROWS: usize = 8192;

pub struct Encoder {
    schema: SchemaRef,
}

impl Encoder {
    pub fn new(fields: &[Field], large_offsets: bool) -> Self {
        // The client casts to the nullability in the Spark schema, so the data need promise nothing.
        let fields =
            fields.iter().map(|field| a::Field::new(&*field.name, wire_type(&field.data_type, large_offsets), true));
        Self { schema: Arc::new(Schema::new(fields.collect_vec())) }
    }

    /// The batch in pieces of a size that a client takes. None if it is empty.
    pub fn slices<'a>(&self, batch: &'a RecordBatch) -> impl Iterator<Item = RecordBatch> + use<'a> {
        let rows = batch.num_rows();
        let step = rows.div_ceil(batch.get_array_memory_size().div_ceil(BATCH_BYTES).max(1)).max(1);
        (0..rows).step_by(step).map(move |start| batch.slice(start, step.min(rows - start)))
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Bytes> {
        self.write(&conform(batch, &self.schema, Direction::Out)?)
    }

    pub fn encode_empty(&self) -> Result<Bytes> {
        self.write(&RecordBatch::new_empty(self.schema.clone()))
    }

    fn write(&self, batch: &RecordBatch) -> Result<Bytes> {
        let mut writer = StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size() + 1024), &self.schema)?;
        writer.write(batch)?;
        Ok(writer.into_inner()?.into())
    }
}

fn wire_type(data_type: &DataType, large: bool) -> Arrow {
    let (string, binary) = if large { (Arrow::LargeUtf8, Arrow::LargeBinary) } else { (Arrow::Utf8, Arrow::Binary) };
    if let Some(fields) = layout::tagged_fields(data_type, &binary) {
        return Arrow::Struct(fields);
    }
    match (data_type, layout::arrow_type(data_type)) {
        (DataType::Array(array), _) => Arrow::List(layout::element_field(wire_type(&array.element, large))),
        (DataType::Map(map), _) => {
            Arrow::Map(layout::entries_field(wire_type(&map.key, large), wire_type(&map.value, large)), false)
        }
        (DataType::Struct(fields), _) => {
            let field = |(name, field): (String, &Field)| a::Field::new(name, wire_type(&field.data_type, large), true);
            Arrow::Struct(distinct_names(fields).zip(fields.iter()).map(field).collect())
        }
        (_, Arrow::Utf8View) => string,
        (_, Arrow::BinaryView) => binary,
        (_, other) => other,
    }
}

/// The client reads a struct's fields by name, and expects repeated names to be numbered.
fn distinct_names(fields: &[Field]) -> impl Iterator<Item = String> {
    let totals = fields.iter().counts_by(|field| &field.name);
    let mut seen = std::collections::HashMap::new();
    fields.iter().map(move |Field { name, .. }| match totals[name] {
        1 => name.to_string(),
        _ => format!("{name}_{}", seen.entry(name).and_modify(|count| *count += 1).or_insert(0)),
    })
}

/// Reads a client's rows, from one or more streams. Without a schema, the streams' own is used.
pub fn decode(streams: &[Bytes], schema: Option<Fields>) -> Result<Table> {
    let unreadable = |error| invalid_request(format_args!("its Arrow data cannot be read ({error})"));
    let readers: Vec<_> =
        streams.iter().map(|data| StreamReader::try_new(&data[..], None)).try_collect().map_err(unreadable)?;
    let schema: Fields = match (schema, readers.first()) {
        (Some(schema), _) => schema,
        (None, Some(reader)) => {
            reader.schema().fields().iter().map(|field| layout::spark_field(field)).try_collect()?
        }
        (None, None) => return Err(invalid_request("local data has neither rows nor a schema")),
    };
    let target = layout::batch_schema(schema.iter().map(|field| &field.data_type));
    let (mut batches, mut pending, mut pending_rows) = (vec![], vec![], 0);
    let mut incoming = readers.into_iter().flatten().peekable();
    while let Some(batch) = incoming.next() {
        let batch = batch.map_err(unreadable)?;
        if batch.num_columns() != schema.len() {
            return Err(invalid_request(format_args!(
                "its data has {} columns and its schema {}",
                batch.num_columns(),
                schema.len()
            )));
        }
        pending_rows += batch.num_rows();
        pending.push(conform(&batch, &target, Direction::In).map_err(|_| {
            let given = batch.schema().fields().iter().map(|field| field.data_type().to_string()).join(", ");
            invalid_request(format_args!("its data ({given}) does not fit {}", DataType::Struct(schema.clone())))
        })?);
        if pending_rows >= LOCAL_BATCH_ROWS || incoming.peek().is_none() {
            let merged = arrow::compute::concat_batches(&target, &std::mem::take(&mut pending))?;
            batches.extend(
                (0..pending_rows)
                    .step_by(2 * LOCAL_BATCH_ROWS)
                    .map(|at| merged.slice(at, (pending_rows - at).min(2 * LOCAL_BATCH_ROWS))),
            );
            pending_rows = 0;
        }
    }
    Ok(Table { schema, data: LocalData(batches.into()) })
}

fn conform(batch: &RecordBatch, schema: &SchemaRef, direction: Direction) -> Result<RecordBatch> {
    let column = |(array, field): (&ArrayRef, &a::FieldRef)| {
        let array = layout::conform(array, field.data_type(), direction)?;
        Result::<_>::Ok(if direction == Direction::In { favilla_common::raw_text::admitted(&array) } else { array })
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column).try_collect()?;
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}
