//! Writes one top-level column of one row group, a whole page at a time.
//!
//! As in parquet-mr, the first page decides whether a dictionary pays, so values that do not repeat are hardly hashed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{concat, filter};
use arrow::datatypes::DataType as Arrow;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::encoders::{self, Encoder, Ends};
use super::packing::{write_keys, write_presence};
use crate::format::BATCH_ROWS;

/// A first page in which a greater share of the values differ gets no dictionary.
const MAX_DISTINCT_SHARE: f64 = 0.8;

pub struct FlatWriter {
    column: ColumnDescPtr,
    properties: Arc<WriterProperties>,
    encoder: Box<dyn Encoder>,
    /// Whether the next page may be one of keys, and whether any is.
    tries_keys: bool,
    has_keys: bool,
    /// Rows that are too few for a page.
    pending: Vec<ArrayRef>,
    pending_rows: usize,
    pending_bytes: usize,
    pages: Vec<DataPage>,
    page_bytes: usize,
}

struct DataPage {
    page: CompressedPage,
    nulls: usize,
    /// `None` if the page has no value, or one that has no order.
    ends: Option<Ends>,
}

impl FlatWriter {
    /// `None` if the column has a type or an option that this writer does not know.
    pub fn new(column: ColumnDescPtr, data_type: &Arrow, properties: &Arc<WriterProperties>) -> Option<Self> {
        let path = column.path();
        let is_usual = properties.writer_version() == WriterVersion::PARQUET_1_0
            && matches!(
                properties.compression(path),
                Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_)
            )
            && properties.statistics_enabled(path) == EnabledStatistics::Page
            && properties.bloom_filter_properties(path).is_none();
        Some(Self {
            encoder: encoders::for_column(&column, data_type).filter(|_| is_usual)?,
            tries_keys: properties.dictionary_enabled(path),
            has_keys: false,
            properties: properties.clone(),
            column,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            pages: Vec::new(),
            page_bytes: 0,
        })
    }

    /// Roughly the chunk's size if it were finished now.
    pub fn bytes(&self) -> usize {
        self.pending_bytes + self.page_bytes + self.encoder.dictionary().0.len()
    }

    pub fn write(&mut self, array: ArrayRef) -> Result<()> {
        self.pending_rows += array.len();
        self.pending_bytes += self.encoder.plain_bytes(&array);
        if self.pending_rows >= BATCH_ROWS * 3 / 4 || self.pending_bytes >= self.properties.data_page_size_limit() {
            self.pending.push(array);
            return self.flush();
        }
        // A few strings must not keep all the buffers that they point into.
        self.pending.push(match array.data_type() {
            Arrow::Utf8View => Arc::new(array.as_string_view().gc()),
            Arrow::BinaryView => Arc::new(array.as_binary_view().gc()),
            _ => array,
        });
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let array = match &std::mem::take(&mut self.pending)[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => concat(&several.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        let (rows, bytes) = (std::mem::take(&mut self.pending_rows), std::mem::take(&mut self.pending_bytes));
        let pages = bytes.div_ceil(self.properties.data_page_size_limit()).max(1);
        let step = rows.div_ceil(pages).min(self.properties.data_page_row_count_limit()).max(1);
        (0..rows).step_by(step).try_for_each(|start| self.add_page(&array.slice(start, step.min(rows - start))))
    }

    fn add_page(&mut self, array: &ArrayRef) -> Result<()> {
        let (mut data, nulls) = (Vec::new(), array.nulls().filter(|nulls| nulls.null_count() > 0));
        if self.column.max_def_level() > 0 {
            write_presence(array.len(), nulls, &mut data);
        }
        let values = match nulls {
            Some(nulls) => filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
            None => array.clone(),
        };
        let keys = (self.tries_keys && !values.is_empty()).then(|| self.encoder.keys(&values));
        let (dictionary_bytes, distinct) = (self.encoder.dictionary().0.len(), self.encoder.dictionary().1);
        if keys.is_some() {
            self.has_keys |= distinct as f64 <= MAX_DISTINCT_SHARE * values.len() as f64;
            self.tries_keys = self.has_keys && dictionary_bytes < self.properties.dictionary_page_size_limit();
        }
        let encoding = match &keys {
            Some(keys) if self.has_keys => {
                write_keys(keys, distinct, &mut data);
                Encoding::RLE_DICTIONARY
            }
            _ => {
                self.encoder.write_plain(&values, &mut data);
                Encoding::PLAIN
            }
        };
        if keys.is_some() && !self.has_keys {
            self.encoder.clear_dictionary();
        }
        let page = Page::DataPage {
            buf: self.compress(&data)?,
            num_values: array.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.page_bytes += page.buffer().len();
        let ends = self.encoder.ends(&values, keys.as_deref().filter(|_| self.has_keys));
        self.pages.push(DataPage { page: CompressedPage::new(page, data.len()), nulls: array.null_count(), ends });
        Ok(())
    }

    fn compress(&self, data: &[u8]) -> Result<Bytes> {
        if i32::try_from(data.len()).is_err() {
            return Err(ParquetError::General("a page is larger than 2 GB".into()));
        }
        let mut compressed = match self.properties.compression(self.column.path()) {
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(data).map_err(std::io::Error::from)?,
            Compression::ZSTD(level) => zstd::bulk::compress(data, level.compression_level())?,
            _ => data.to_vec(),
        };
        compressed.shrink_to_fit();
        Ok(compressed.into())
    }

    /// The chunk's bytes, and what the footer is to say of them.
    pub fn finish(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        self.flush()?;
        let mut sink = TrackedWrite::new(Vec::with_capacity(self.bytes() + 32 * (self.pages.len() + 1)));
        let (mut writer, mut uncompressed, mut data_start) = (SerializedPageWriter::new(&mut sink), 0, 0);
        if self.has_keys {
            let (values, count) = self.encoder.dictionary();
            let (buf, num_values) = (self.compress(values)?, count as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, values.len()))?;
            (uncompressed, data_start) = (written.uncompressed_size, written.bytes_written);
        }
        let (mut index, mut offsets) =
            (ColumnIndexBuilder::new(self.column.physical_type()), OffsetIndexBuilder::new());
        let (mut rows, mut all_nulls, mut all_ends) = (0, 0, Vec::new());
        for DataPage { page, nulls, ends } in self.pages {
            let written = writer.write_page(page)?;
            let count = written.num_values as usize;
            offsets.append_row_count(count as i64);
            offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            match &ends {
                Some(Ends { min, max, .. }) => index.append(false, min.clone(), max.clone(), nulls as i64),
                None if nulls == count => index.append(true, vec![], vec![], nulls as i64),
                None => index.to_invalid(),
            }
            all_ends.extend(ends);
            (rows, all_nulls, uncompressed) =
                (rows + count, all_nulls + nulls, uncompressed + written.uncompressed_size);
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let encodings =
            [Encoding::PLAIN, Encoding::RLE].into_iter().chain(self.has_keys.then_some(Encoding::RLE_DICTIONARY));
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_encodings(encodings.collect())
            .set_compression(self.properties.compression(self.column.path()))
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(self.has_keys.then_some(0))
            .set_data_page_offset(data_start as i64)
            .set_statistics(self.encoder.statistics(if index.valid() { &all_ends } else { &[] }, all_nulls as u64))
            .build()?;
        let summary = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: index.valid().then(|| index.build()).transpose()?,
            offset_index: Some(offsets.build()),
        };
        Ok((bytes, summary))
    }
}
