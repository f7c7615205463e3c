//! Writes ORC files, with statistics and a row index.

mod column;
mod output;
mod runs;
mod strings;
mod summary;

use std::io::Write;
use std::num::{NonZeroU32, NonZeroUsize};

use arrow::array::RecordBatch;
use favilla_binary::SPARK_VERSION_KEY;
use favilla_common::errors::{invalid_option, unsupported};
use favilla_common::{Config, DataType, Fields, Options, Result, SPARK_VERSION};
use favilla_functions::arrays;
use itertools::Itertools;
use orc_rust::proto::{self, CalendarKind, Footer, Metadata, PostScript, StripeFooter, StripeInformation};
use prost_orc::Message;

use self::column::Column;
use self::output::{Compressor, Output, Positioned};
use super::clock::{SOFTWARE, machine_zone_id};
use super::read::WINDOW_ROWS;
use super::stream::{CODECS, MAX_CHUNK_BYTES};
use super::tail::MAGIC;
use super::{CODEC, library_option, schema};
use crate::blocks::Codec;
use crate::errors::{unknown_codec, write_failed};
use crate::format::{FileWriter, WriterFactory};

const STRIPE_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 128 << 10;
/// Readers assume that a writer they do not know has none of the old faults.
const UNREGISTERED_WRITER: u32 = i32::MAX as u32;
/// The first version for writers other than Java's.
const WRITER_VERSION: u32 = 6;

#[derive(Clone)]
pub struct Writers {
    row_type: DataType,
    codec_number: usize,
    compressor: Compressor,
    stripe_bytes: usize,
    group_rows: usize,
    /// A column of strings gets a dictionary if at most this share of its first values is distinct.
    dictionary_share: f64,
}

impl Writers {
    pub fn new(schema: &Fields, options: &Options, config: &Config) -> Result<Self> {
        if library_option::<String>("orc.encrypt", "", options, config)?.is_some_and(|columns| !columns.is_empty()) {
            return Err(unsupported("encrypted ORC"));
        }
        let asked = options.get("compression").or(options.get("orc.compress")).map(String::from);
        let asked = asked.unwrap_or_else(|| config.get(CODEC)).to_lowercase();
        let name = if asked == "uncompressed" { "none" } else { &asked };
        let known = || format!("uncompressed, {}", CODECS.iter().map(|(name, _)| name).join(", "));
        let codec_number =
            CODECS.iter().position(|codec| codec.0 == name).ok_or_else(|| unknown_codec(name, known()))?;
        let codec = CODECS[codec_number].1;
        let level = match codec {
            Codec::Zstd => {
                library_option("orc.compression.zstd.level", "a whole number", options, config)?.unwrap_or(1)
            }
            _ => 2,
        };

        let size = |key| library_option(key, "a positive number", options, config).map(|n| n.map(NonZeroUsize::get));
        let chunk_bytes = size("orc.compress.size")?.unwrap_or(CHUNK_BYTES);
        if chunk_bytes > MAX_CHUNK_BYTES {
            return Err(invalid_option("orc.compress.size", &*chunk_bytes.to_string(), "a size below 8 MB"));
        }
        // Zero asks for no index, which is only ever a way to save space.
        let stride = library_option("orc.row.index.stride", "a number of rows", options, config)?;
        Ok(Self {
            row_type: DataType::Struct(schema.clone()),
            codec_number,
            compressor: Compressor { codec, level, chunk_bytes },
            stripe_bytes: size("orc.stripe.size")?.unwrap_or(STRIPE_BYTES),
            group_rows: stride.and_then(NonZeroU32::new).map_or(WINDOW_ROWS, |rows| rows.get() as usize),
            dictionary_share: library_option("orc.dictionary.key.threshold", "a fraction", options, config)?
                .unwrap_or(0.8),
        })
    }
}

impl WriterFactory for Writers {
    fn extension(&self) -> String {
        match CODECS[self.codec_number] {
            (_, Codec::None) => ".orc".into(),
            (name, _) => format!(".{name}.orc"),
        }
    }

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let root = Column::new(&self.row_type, self);
        let mut writer = Writer {
            layout: self.clone(),
            output,
            written: 0,
            root,
            rows: 0,
            stripes: vec![],
            metadata: Metadata::default(),
        };
        writer.put(MAGIC.as_bytes())?;
        Ok(Box::new(writer))
    }
}

struct Writer {
    layout: Writers,
    output: Box<dyn Write + Send>,
    written: u64,
    root: Column,
    /// Of the open stripe.
    rows: usize,
    stripes: Vec<StripeInformation>,
    metadata: Metadata,
}

/// A finished stripe. Each list has the columns in the order of their numbers.
#[derive(Default)]
struct Parts {
    indexes: Vec<proto::RowIndex>,
    streams: Vec<(proto::Stream, Vec<u8>)>,
    encodings: Vec<proto::ColumnEncoding>,
    statistics: Vec<proto::ColumnStatistics>,
}

impl Writer {
    /// Returns the length.
    fn put(&mut self, bytes: &[u8]) -> Result<u64> {
        self.output.write_all(bytes).map_err(write_failed)?;
        self.written += bytes.len() as u64;
        Ok(bytes.len() as u64)
    }

    fn put_message(&mut self, message: &impl Message) -> Result<u64> {
        let mut output = Output::new(proto::stream::Kind::Data, Positioned::Never, self.layout.compressor);
        output.pending = message.encode_to_vec();
        self.put(&output.finish()?)
    }

    fn end_stripe(&mut self) -> Result<()> {
        let (offset, mut parts, mut streams) = (self.written, Parts::default(), Vec::new());
        self.root.end_stripe(&mut parts)?;
        for (index, column) in parts.indexes.iter().zip(0..) {
            let (kind, length) = (proto::stream::Kind::RowIndex.into(), self.put_message(index)?);
            streams.push(proto::Stream { kind: Some(kind), column: Some(column), length: Some(length) });
        }
        let data_start = self.written;
        for (stream, bytes) in parts.streams {
            streams.push(proto::Stream { length: Some(self.put(&bytes)?), ..stream });
        }
        let footer = StripeFooter {
            streams,
            columns: parts.encodings,
            writer_timezone: Some(machine_zone_id()),
            encryption: vec![],
        };
        let stripe = StripeInformation {
            offset: Some(offset),
            index_length: Some(data_start - offset),
            data_length: Some(self.written - data_start),
            footer_length: Some(self.put_message(&footer)?),
            number_of_rows: Some(std::mem::take(&mut self.rows) as u64),
            ..Default::default()
        };
        self.stripes.push(stripe);
        self.metadata.stripe_stats.push(proto::StripeStatistics { col_stats: parts.statistics });
        Ok(())
    }

    fn footer(&mut self) -> Footer {
        let (mut types, mut statistics) = (Vec::new(), Vec::new());
        schema::describe(&self.layout.row_type, &mut types);
        self.root.file_statistics(&mut statistics);
        let version =
            proto::UserMetadataItem { name: Some(SPARK_VERSION_KEY.into()), value: Some(SPARK_VERSION.into()) };
        Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.written),
            number_of_rows: Some(self.stripes.iter().map(StripeInformation::number_of_rows).sum()),
            stripes: std::mem::take(&mut self.stripes),
            types,
            metadata: vec![version],
            statistics,
            row_index_stride: Some(self.layout.group_rows as u32),
            writer: Some(UNREGISTERED_WRITER),
            encryption: None,
            calendar: Some(CalendarKind::ProlepticGregorian.into()),
            software_version: Some(format!("{SOFTWARE} {}", env!("CARGO_PKG_VERSION"))),
        }
    }
}

impl FileWriter for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut rest = arrays::structure(batch.columns().to_vec(), None, batch.num_rows())?;
        while !rest.is_empty() {
            let in_group = self.rows % self.layout.group_rows;
            if in_group == 0 && self.rows > 0 {
                self.root.next_group()?;
            }
            let count = rest.len().min(self.layout.group_rows - in_group);
            self.root.write(&rest.slice(0, count))?;
            (self.rows, rest) = (self.rows + count, rest.slice(count, rest.len() - count));
            if self.root.buffered_bytes() >= self.layout.stripe_bytes {
                self.end_stripe()?;
            }
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.root.buffered_bytes()
    }

    fn flush(&mut self) -> Result<()> {
        if self.rows > 0 { self.end_stripe() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()?;
        let (footer, metadata) = (self.footer(), std::mem::take(&mut self.metadata));
        let postscript = PostScript {
            metadata_length: Some(self.put_message(&metadata)?),
            footer_length: Some(self.put_message(&footer)?),
            compression: Some(self.layout.codec_number as i32),
            compression_block_size: Some(self.layout.compressor.chunk_bytes as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            stripe_statistics_length: None,
            magic: Some(MAGIC.into()),
        };
        let length = self.put(&postscript.encode_to_vec())?;
        self.put(&[length as u8])?;
        self.output.flush().map_err(write_failed)
    }
}
