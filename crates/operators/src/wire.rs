//! Rows for Python, be it a client or a worker: Arrow IPC streams in the layout that PySpark uses.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{self as a, DataType as Arrow, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use favilla_common::layout::{self, Direction};
use favilla_common::{DataType, Field, Result};
use itertools::Itertools;

/// The rough size of one batch that is sent.
const BATCH_BYTES: usize = 16 << 20;

pub struct Encoder {
    schema: SchemaRef,
}

impl Encoder {
    pub fn new(fields: &[Field], large_offsets: bool) -> Self {
        Self::in_zone(fields, large_offsets, "UTC")
    }

    /// Timestamps are labelled with `zone`.
    pub fn in_zone(fields: &[Field], large_offsets: bool, zone: &str) -> Self {
        // The client casts to the nullability in the Spark schema, so the data need promise nothing.
        let fields = fields
            .iter()
            .map(|field| a::Field::new(&*field.name, wire_type(&field.data_type, large_offsets, zone), true));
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

fn wire_type(data_type: &DataType, large: bool, zone: &str) -> Arrow {
    let data_type = data_type.stored();
    let (string, binary) = if large { (Arrow::LargeUtf8, Arrow::LargeBinary) } else { (Arrow::Utf8, Arrow::Binary) };
    if let Some(fields) = layout::tagged_fields(data_type, &binary) {
        return Arrow::Struct(fields);
    }
    match (data_type, layout::arrow_type(data_type)) {
        (DataType::Array(array), _) => Arrow::List(layout::element_field(wire_type(&array.element, large, zone))),
        (DataType::Map(map), _) => Arrow::Map(
            layout::entries_field(wire_type(&map.key, large, zone), wire_type(&map.value, large, zone)),
            false,
        ),
        (DataType::Struct(fields), _) => {
            let field =
                |(name, field): (String, &Field)| a::Field::new(name, wire_type(&field.data_type, large, zone), true);
            Arrow::Struct(distinct_names(fields).zip(fields.iter()).map(field).collect())
        }
        (DataType::Timestamp, _) => Arrow::Timestamp(a::TimeUnit::Microsecond, Some(zone.into())),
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

pub fn conform(batch: &RecordBatch, schema: &SchemaRef, direction: Direction) -> Result<RecordBatch> {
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
