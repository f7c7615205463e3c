//! Writes Parquet files that Spark reads back with the same schema.
//!
//! Top-level numbers and strings go through our own encoder ([`FlatWriter`]), and all else through the crate's.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use favilla_common::{Config, DataType, Fields, Options, Result, raw_text, type_json};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as Outcome;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::annotations::{OldForms, annotate};
use super::chunk::FlatWriter;
use super::convert::Conversion;
use super::encoding::Encoding;
use super::footer::leaf_count;
use super::options::WriteOptions;
use super::schema::SPARK_SCHEMA_KEY;
use crate::errors::write_failed;
use crate::format::{FileWriter, WriterFactory};
use crate::settings::TimestampEncoding;

/// The size of a row group is first measured after this many rows, if it is to be a small one.
const FIRST_ROWS: usize = 100;
const SMALL_GROUP_BYTES: usize = 16 << 20;

pub struct Writers {
    layout: Arc<Layout>,
    codec_extension: &'static str,
}

struct Layout {
    schema: SchemaRef,
    conversions: Vec<Conversion>,
    columns: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    /// For each top-level field, the crate's writers for its leaves.
    factories: Vec<ArrowRowGroupWriterFactory>,
}

impl Writers {
    pub fn new(schema: &Fields, options: &Options, config: &Config) -> Result<Self> {
        let (encoding, options) = (Encoding::new(config)?, WriteOptions { options, config });
        let (fields, conversions): (Vec<_>, Vec<_>) =
            schema.iter().map(|field| encoding.field(field, field.nullable)).unzip();
        let stored = Arc::new(Schema::new(fields));
        let root = |stored: &Schema, fields: &[favilla_common::Field], int96| {
            let plain = ArrowSchemaConverter::new().convert(stored)?;
            let old = OldForms { layout: encoding.is_legacy, int96 };
            annotate(plain.root_schema(), "spark_schema", &DataType::Struct(fields.into()), old)
        };
        let columns = root(&stored, schema, encoding.timestamps == TimestampEncoding::Int96).map_err(write_failed)?;
        let columns = SchemaDescriptor::new(columns);
        let mut footer = encoding.properties();
        footer.push(KeyValue::new(SPARK_SCHEMA_KEY.into(), type_json::to_json(&DataType::Struct(schema.clone()))));
        let properties = Arc::new(options.properties(&columns, footer)?);
        // The crate cannot write INT96, but it can write twelve bytes, which give the same pages.
        let factory = |at: usize| {
            let one = Arc::new(Schema::new(vec![stored.fields()[at].clone()]));
            let file = SerializedFileWriter::new(io::sink(), root(&one, &schema[at..=at], false)?, properties.clone())?;
            Ok(ArrowRowGroupWriterFactory::new(&file, one))
        };
        let factories = (0..schema.len()).map(factory).collect::<Outcome<_>>().map_err(write_failed)?;
        let layout = Arc::new(Layout { schema: stored, conversions, columns, properties, factories });
        Ok(Self { layout, codec_extension: options.codec()?.1 })
    }
}

impl WriterFactory for Writers {
    fn extension(&self) -> String {
        format!("{}.parquet", self.codec_extension)
    }

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let layout = self.layout.clone();
        let file = SerializedFileWriter::new(output, layout.columns.root_schema_ptr(), layout.properties.clone());
        Ok(Box::new(Writer { file: file.map_err(write_failed)?, layout, group: vec![], rows: 0 }))
    }
}

struct Writer {
    file: SerializedFileWriter<Box<dyn Write + Send>>,
    layout: Arc<Layout>,
    /// The top-level fields of the open row group, if there is one, and its number of rows.
    group: Vec<FieldWriter>,
    rows: usize,
}

enum FieldWriter {
    Flat(Box<FlatWriter>),
    General(Vec<ArrowColumnWriter>),
}

impl Writer {
    fn write_rows(&mut self, columns: &[ArrayRef], rows: usize) -> Outcome<()> {
        let properties = self.layout.properties.clone();
        let max_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let max_bytes = properties.max_row_group_bytes().unwrap_or(usize::MAX);
        let mut done = 0;
        while done < rows {
            if self.rows == 0 {
                self.open_group()?;
            }
            let step = if max_bytes < SMALL_GROUP_BYTES { (self.rows / 8).max(FIRST_ROWS) } else { rows };
            let count = (rows - done).min(max_rows - self.rows).min(step);
            for ((writer, column), field) in self.group.iter_mut().zip(columns).zip(self.layout.schema.fields()) {
                let column = if count == rows { column.clone() } else { column.slice(done, count) };
                match writer {
                    FieldWriter::Flat(writer) => writer.write(column)?,
                    FieldWriter::General(writers) => writers
                        .iter_mut()
                        .zip(compute_leaves(field, &column)?)
                        .try_for_each(|(to, it)| to.write(&it))?,
                }
            }
            (done, self.rows) = (done + count, self.rows + count);
            if self.rows == max_rows || self.bytes(ArrowColumnWriter::get_estimated_total_bytes) >= max_bytes {
                self.close_group()?;
            }
        }
        Ok(())
    }

    fn bytes(&self, of_general: fn(&ArrowColumnWriter) -> usize) -> usize {
        let bytes = |writer: &FieldWriter| match writer {
            FieldWriter::Flat(writer) => writer.bytes(),
            FieldWriter::General(writers) => writers.iter().map(of_general).sum(),
        };
        self.group.iter().map(bytes).sum()
    }

    fn open_group(&mut self) -> Outcome<()> {
        let (layout, mut leaf) = (&self.layout, 0);
        for (field, factory) in layout.schema.fields().iter().zip(&layout.factories) {
            self.group.push(
                match FlatWriter::new(layout.columns.column(leaf), field.data_type(), &layout.properties) {
                    Some(flat) => FieldWriter::Flat(Box::new(flat)),
                    None => FieldWriter::General(factory.create_column_writers(0)?),
                },
            );
            leaf += leaf_count(field.data_type());
        }
        Ok(())
    }

    fn close_group(&mut self) -> Outcome<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let (mut group, mut leaves) = (self.file.next_row_group()?, self.layout.columns.columns().iter());
        for writer in self.group.drain(..) {
            match writer {
                FieldWriter::Flat(writer) => {
                    leaves.next();
                    let (bytes, summary) = writer.finish()?;
                    group.append_column(&bytes, summary)?;
                }
                FieldWriter::General(writers) => {
                    for (writer, leaf) in writers.into_iter().zip(&mut leaves) {
                        let mut chunk = writer.close()?;
                        if leaf.physical_type() == Physical::INT96 {
                            relabel(chunk.close_mut(), leaf)?;
                        }
                        chunk.append_to_row_group(&mut group)?;
                    }
                }
            }
        }
        group.close().map(drop)
    }
}

/// Describes a chunk as one of `leaf`, without the statistics of its bytes.
fn relabel(chunk: &mut ColumnCloseResult, leaf: &ColumnDescPtr) -> Outcome<()> {
    let old = &chunk.metadata;
    chunk.metadata = ColumnChunkMetaData::builder(leaf.clone())
        .set_encodings_mask(*old.encodings_mask())
        .set_compression(old.compression())
        .set_num_values(old.num_values())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_data_page_offset(old.data_page_offset())
        .set_dictionary_page_offset(old.dictionary_page_offset())
        .build()?;
    chunk.column_index = None;
    Ok(())
}

impl FileWriter for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        // SAFETY: the encoders only copy and compare the bytes of strings.
        let stored = |(to, column): (&Conversion, _)| Ok(unsafe { raw_text::with_true_bytes(&to.apply(column)?) });
        let columns = self.layout.conversions.iter().zip(batch.columns()).map(stored).collect::<Result<Vec<_>>>()?;
        for (column, field) in columns.iter().zip(self.layout.schema.fields()) {
            if !field.is_nullable() && column.null_count() > 0 {
                return Err(write_failed(format_args!("the column {} may not hold NULL", field.name())));
            }
        }
        self.write_rows(&columns, batch.num_rows()).map_err(write_failed)
    }

    fn buffered_bytes(&self) -> usize {
        self.bytes(ArrowColumnWriter::memory_size)
    }

    fn flush(&mut self) -> Result<()> {
        self.close_group().map_err(write_failed)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.close_group().map_err(write_failed)?;
        self.file.into_inner().map_err(write_failed)?.flush().map_err(write_failed)
    }
}
