//! Writes Avro container files.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use favilla_binary::avro::wire::{put_bytes, put_long};
use favilla_binary::avro::{self, Mapping, Schema, encode};
use favilla_binary::calendar::Calendar;
use favilla_binary::{LEGACY_CALENDAR_KEY, REBASE_ZONE_KEY, SPARK_VERSION_KEY};
use favilla_common::errors::{invalid_option, limit_exceeded};
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Fields, Options, Result, SPARK_VERSION};
use favilla_functions::arrays;

use super::container::{CODEC_KEY, CODECS, MAGIC, MAX_BLOCK_BYTES, Marker, SCHEMA_KEY};
use super::given_schema;
use crate::blocks::Codec;
use crate::errors::write_failed;
use crate::format::{FileWriter, WriterFactory};

const BLOCK_BYTES: usize = 64_000;

favilla_common::settings! {
    /// The codec of written Avro files.
    CODEC: String = "snappy", key = "spark.sql.avro.compression.codec";

    /// The level of Avro's `deflate` codec, from 1 to 9, or -1 for 6.
    DEFLATE_LEVEL: i64 = "-1", key = "spark.sql.avro.deflate.level";

    /// The level of Avro's `xz` codec, from 1 to 9.
    XZ_LEVEL: i64 = "6", key = "spark.sql.avro.xz.level";

    /// The level of Avro's `zstandard` codec.
    ZSTANDARD_LEVEL: i64 = "3", key = "spark.sql.avro.zstandard.level";
}

#[derive(Clone)]
pub struct Writers(Arc<Layout>);

struct Layout {
    row_type: DataType,
    schema: Schema,
    mapping: Mapping,
    codec_name: &'static str,
    codec: Codec,
    level: i32,
    /// All of the header but the marker.
    header: Vec<u8>,
}

impl Writers {
    pub fn new(fields: &Fields, options: &Options, config: &Config) -> Result<Self> {
        let row_type = DataType::Struct(fields.clone());
        let (name, namespace) = (options.get("recordName"), options.get("recordNamespace").unwrap_or_default());
        let schema =
            given_schema(options, config)?.map_or_else(|| avro::schema_for(&row_type, false, name, namespace), Ok)?;
        let mapping = Mapping::for_writing(options, config)?;
        encode::check(&schema, &mapping, &row_type)?;

        let asked = options.get("compression").map_or_else(|| config.get(CODEC), String::from).to_lowercase();
        let found =
            CODECS.iter().find(|(name, codec)| asked == if *codec == Codec::None { "uncompressed" } else { name });
        let &(codec_name, codec) = found.ok_or_else(|| avro::errors::unknown_codec(&asked))?;

        let zone = config.get(TIME_ZONE);
        let mut properties =
            vec![(SCHEMA_KEY, &*schema.text), (CODEC_KEY, codec_name), (SPARK_VERSION_KEY, SPARK_VERSION)];
        if matches!(mapping.calendar, Calendar::Hybrid(_)) {
            properties.extend([(LEGACY_CALENDAR_KEY, ""), (REBASE_ZONE_KEY, &*zone)]);
        }
        let mut header = MAGIC.to_vec();
        put_long(properties.len() as i64, &mut header);
        for text in properties.iter().flat_map(|(key, value)| [key, value]) {
            put_bytes(text.as_bytes(), &mut header);
        }
        put_long(0, &mut header);
        let level = level(codec, config)?;
        Ok(Self(Arc::new(Layout { row_type, schema, mapping, codec_name, codec, level, header })))
    }
}

fn level(codec: Codec, config: &Config) -> Result<i32> {
    let (setting, range) = match codec {
        Codec::Deflate if config.get(DEFLATE_LEVEL) == -1 => return Ok(6),
        Codec::Deflate => (DEFLATE_LEVEL, 1..=9),
        Codec::Xz => (XZ_LEVEL, 1..=9),
        Codec::Zstd => (ZSTANDARD_LEVEL, -131_072..=22),
        _ => return Ok(0),
    };
    let (key, level) = (setting.key(), config.get(setting));
    let expected = format!("a level from {} to {}", range.start(), range.end());
    range.contains(&level).then_some(level as i32).ok_or_else(|| invalid_option(key, &*level.to_string(), expected))
}

impl WriterFactory for Writers {
    fn extension(&self) -> String {
        if self.0.codec == Codec::None { ".avro".into() } else { format!(".{}.avro", self.0.codec_name) }
    }

    fn create(&self, mut output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let marker: Marker = rand::random();
        output.write_all(&[&self.0.header[..], &marker].concat()).map_err(write_failed)?;
        Ok(Box::new(Writer { layout: self.0.clone(), output, marker, block: Vec::new(), rows: 0, stored: Vec::new() }))
    }
}

struct Writer {
    layout: Arc<Layout>,
    output: Box<dyn Write + Send>,
    marker: Marker,
    block: Vec<u8>,
    rows: usize,
    stored: Vec<u8>,
}

impl Writer {
    fn end_block(&mut self) -> Result<()> {
        if self.block.len() > MAX_BLOCK_BYTES {
            return Err(limit_exceeded("size of a row in Avro", "512 MB"));
        }
        self.stored.clear();
        self.layout.codec.compress(self.layout.level, &self.block, &mut self.stored)?;
        if self.layout.codec == Codec::Snappy {
            self.stored.extend(crc32fast::hash(&self.block).to_be_bytes());
        }
        self.block.clear();
        put_long(std::mem::take(&mut self.rows) as i64, &mut self.block);
        put_bytes(&self.stored, &mut self.block);
        self.block.extend(self.marker);
        self.output.write_all(&self.block).map_err(write_failed)?;
        self.block.clear();
        Ok(())
    }
}

impl FileWriter for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let layout = self.layout.clone();
        let rows: ArrayRef = arrays::structure(batch.columns().to_vec(), None, batch.num_rows())?;
        let encode = encode::bind(&layout.schema, &layout.mapping, &rows, &layout.row_type)?;
        for row in 0..batch.num_rows() {
            encode(row, &mut self.block)?;
            self.rows += 1;
            if self.block.len().max(self.rows) >= BLOCK_BYTES {
                self.end_block()?;
            }
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.block.capacity() + self.stored.capacity()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.rows > 0 {
            self.end_block()?;
        }
        self.output.flush().map_err(write_failed)
    }
}
