//! The options of a write, under the names that parquet-mr gives them. A session may also hold them as settings.

use std::num::NonZeroUsize;
use std::str::FromStr;

use favilla_common::errors::{invalid_option, unsupported};
use favilla_common::{Config, Options, Result};
use itertools::Itertools;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::schema::types::SchemaDescriptor;

use crate::errors;
use crate::settings::PARQUET_CODEC;

const ROW_GROUP_BYTES: usize = 128 << 20;
/// Hadoop's LZ4 decoder takes pieces of 256 KB at most, and the crate writes a page as one piece.
const LZ4_PAGE_BYTES: usize = 64 << 10;
const ZSTD_LEVEL: i32 = 3;
const BLOOM_FALSE_POSITIVES: f64 = 0.01;
/// Bounds the memory of a bloom filter, at about 128 MB.
const MAX_BLOOM_VALUES: u64 = 50_000_000;
const MIN_BLOOM_FALSE_POSITIVES: f64 = 1e-9;

pub struct WriteOptions<'a> {
    pub options: &'a Options,
    pub config: &'a Config,
}

impl WriteOptions<'_> {
    fn parsed<T: FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let in_session = || self.config.explicit(key).or_else(|| self.config.explicit(&format!("spark.hadoop.{key}")));
        let Some(text) = self.options.get(key).or_else(in_session) else { return Ok(None) };
        text.trim().to_lowercase().parse().map(Some).map_err(|_| invalid_option(key, text, expected))
    }

    fn size(&self, key: &str) -> Result<Option<usize>> {
        Ok(self.parsed(key, "a positive number")?.map(NonZeroUsize::get))
    }

    /// The value of `key#column`, or else that of `key`.
    fn of_column<T: FromStr>(&self, key: &str, column: &str, expected: &str) -> Result<Option<T>> {
        self.parsed(&format!("{key}#{column}"), expected)?.map_or_else(|| self.parsed(key, expected), |it| Ok(Some(it)))
    }

    /// The codec, and what it adds to the names of files.
    pub fn codec(&self) -> Result<(Compression, &'static str)> {
        const LEVEL_KEY: &str = "parquet.compression.codec.zstd.level";
        let level = self.parsed(LEVEL_KEY, "a number")?.unwrap_or(ZSTD_LEVEL);
        let level = ZstdLevel::try_new(level).map_err(|_| invalid_option(LEVEL_KEY, level, "1 to 22"))?;
        let codecs = [
            ("none", Compression::UNCOMPRESSED, ""),
            ("uncompressed", Compression::UNCOMPRESSED, ""),
            ("snappy", Compression::SNAPPY, ".snappy"),
            ("gzip", Compression::GZIP(Default::default()), ".gz"),
            ("brotli", Compression::BROTLI(Default::default()), ".br"),
            ("lz4", Compression::LZ4, ".lz4hadoop"),
            ("lz4_raw", Compression::LZ4_RAW, ".lz4raw"),
            ("zstd", Compression::ZSTD(level), ".zstd"),
        ];
        let name = self.options.get("compression").or(self.options.get("parquet.compression"));
        let name = name.map_or_else(|| self.config.get(PARQUET_CODEC), String::from).to_lowercase();
        match codecs.iter().find(|(known, ..)| name == *known) {
            Some(&(_, compression, extension)) => Ok((compression, extension)),
            None if name == "lzo" => Err(unsupported("the LZO codec")),
            None => Err(errors::unknown_codec(name, codecs.iter().map(|(known, ..)| known).join(", "))),
        }
    }

    pub fn properties(&self, schema: &SchemaDescriptor, footer: Vec<KeyValue>) -> Result<WriterProperties> {
        let is_secret = |key: &str| key.starts_with("parquet.encryption.") || key.starts_with("parquet.crypto.");
        let in_session = self.parsed::<String>("parquet.crypto.factory.class", "")?.is_some();
        if in_session || self.options.iter().any(|(key, _)| is_secret(key)) {
            return Err(unsupported("encrypted Parquet"));
        }
        let version = match self.parsed::<String>("parquet.writer.version", "")?.as_deref() {
            None | Some("v1" | "parquet_1_0") => WriterVersion::PARQUET_1_0,
            Some("v2" | "parquet_2_0") => WriterVersion::PARQUET_2_0,
            Some(other) => return Err(invalid_option("parquet.writer.version", other, "v1 or v2")),
        };
        let mut builder = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(self.codec()?.0)
            .set_max_row_group_bytes(Some(self.size("parquet.block.size")?.unwrap_or(ROW_GROUP_BYTES)))
            .set_key_value_metadata(Some(footer));
        if self.codec()?.0 == Compression::LZ4 {
            builder = builder.set_data_page_size_limit(LZ4_PAGE_BYTES).set_dictionary_page_size_limit(LZ4_PAGE_BYTES);
            builder = builder.set_write_batch_size(64);
        }
        if let Some(rows) = self.size("parquet.block.row.count.limit")? {
            builder = builder.set_max_row_group_row_count(Some(rows));
        }
        if let Some(bytes) = self.size("parquet.page.size")? {
            builder = builder.set_data_page_size_limit(bytes);
        }
        if let Some(rows) = self.size("parquet.page.row.count.limit")? {
            builder = builder.set_data_page_row_count_limit(rows).set_write_batch_size(rows.min(1024));
        }
        if let Some(bytes) = self.size("parquet.dictionary.page.size")? {
            builder = builder.set_dictionary_page_size_limit(bytes);
        }
        for column in schema.columns() {
            let (path, name) = (|| column.path().clone(), column.path().string());
            let flag = |key| self.of_column::<bool>(key, &name, "true or false");
            if flag("parquet.enable.dictionary")? == Some(false) {
                builder = builder.set_column_dictionary_enabled(path(), false);
            }
            if flag("parquet.column.statistics.enabled")? == Some(false) {
                builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::None);
            }
            if column.physical_type() == Physical::INT96 {
                builder = builder.set_column_encoding(path(), Encoding::PLAIN);
                continue;
            }
            let distinct = self.of_column::<u64>("parquet.bloom.filter.expected.ndv", &name, "a number")?;
            if flag("parquet.bloom.filter.enabled")?.unwrap_or(distinct.is_some()) {
                let (key, expected) = ("parquet.bloom.filter.fpp", "a number between 0 and 1");
                let share = self.of_column(key, &name, expected)?.unwrap_or(BLOOM_FALSE_POSITIVES);
                if !(MIN_BLOOM_FALSE_POSITIVES..1.0).contains(&share) {
                    return Err(invalid_option(key, share, expected));
                }
                builder = builder.set_column_bloom_filter_fpp(path(), share);
                if let Some(distinct) = distinct {
                    builder = builder.set_column_bloom_filter_max_ndv(path(), distinct.clamp(1, MAX_BLOOM_VALUES));
                }
            }
        }
        Ok(builder.build())
    }
}
