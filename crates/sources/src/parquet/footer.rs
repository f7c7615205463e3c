//! A file's footer, parsed once and kept for as long as the file's size and time stay the same.

use std::io::BufReader;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::{DataType as Arrow, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use favilla_common::types::MAX_TYPE_DEPTH;
use favilla_common::{Result, errors::limit_exceeded};
use indexmap::IndexMap;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use crate::errors::damaged;
use crate::guard::guarded;
use crate::store::{Entry, InputFile, InputReader};

const MAX_CACHED_BYTES: usize = 256 << 20;
/// File times are coarse, so a file as young as this could change again and keep its time.
const CLOCK_TICK_MICROS: u64 = 20_000;
/// Enough for most page headers.
const HEADER_BYTES: usize = 256;

pub struct Footer {
    /// Its Arrow schema has the types in which columns are decoded.
    pub arrow: ArrowReaderMetadata,
    /// For each top-level field, its first column among the file's leaves; then the number of leaves.
    pub first_leaves: Vec<usize>,
    /// For each leaf, the number of values in its first dictionary.
    pub dictionary_sizes: Vec<OnceLock<Option<usize>>>,
    page_index: OnceLock<Option<ParquetMetaData>>,
}

#[derive(Default)]
struct Cache {
    footers: IndexMap<Entry, (Arc<Footer>, usize)>,
    bytes: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

impl Footer {
    pub fn of(input: &InputFile) -> Result<Arc<Self>> {
        if let Some((footer, _)) = CACHE.lock().footers.get(&*input.entry) {
            return Ok(footer.clone());
        }
        let footer = Arc::new(guarded(|| Self::parse(input))?);
        if favilla_functions::datetime::now().abs_diff(input.entry.modified_micros) < CLOCK_TICK_MICROS {
            return Ok(footer);
        }
        // The page index may join it later, with a second copy of the rest.
        let bytes = 4 * footer.metadata().memory_size();
        let mut cache = CACHE.lock();
        if cache.bytes + bytes > MAX_CACHED_BYTES.min(favilla_operators::memory::limits().total / 16) {
            let older_half = cache.footers.len().div_ceil(2);
            cache.bytes -= cache.footers.drain(..older_half).map(|(_, (_, bytes))| bytes).sum::<usize>();
        }
        if cache.footers.insert(Entry::clone(&input.entry), (footer.clone(), bytes)).is_none() {
            cache.bytes += bytes;
        }
        Ok(footer)
    }

    fn parse(input: &InputFile) -> Result<Self> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(input).map_err(damaged)?;
        let columns = metadata.file_metadata().schema_descr();
        if columns.columns().iter().any(|leaf| leaf.path().parts().len() > 2 * MAX_TYPE_DEPTH) {
            return Err(limit_exceeded("nesting of a Parquet column", MAX_TYPE_DEPTH));
        }
        if metadata.row_groups().iter().any(|group| group.num_rows() < 0) {
            return Err(damaged("a row group has a negative number of rows"));
        }
        let natural = parquet_to_arrow_schema(columns, None).map_err(damaged)?;
        let (mut leaves, mut first_leaves, mut fields) = (columns.columns().iter(), vec![0], Vec::new());
        for field in natural.fields() {
            fields.push(decoded_field(field, &mut leaves));
            first_leaves.push(columns.num_columns() - leaves.len());
        }
        let dictionary_sizes = vec![OnceLock::new(); columns.num_columns()];
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let arrow = ArrowReaderMetadata::try_new(Arc::new(metadata), options).map_err(damaged)?;
        Ok(Self { arrow, first_leaves, dictionary_sizes, page_index: OnceLock::new() })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.arrow.metadata()
    }

    pub fn fields(&self) -> &Fields {
        self.arrow.schema().fields()
    }

    pub fn leaves(&self) -> &[ColumnDescPtr] {
        self.arrow.parquet_schema().columns()
    }

    /// A value that the writer stored under `key`.
    pub fn property(&self, key: &str) -> Option<&str> {
        let pair = self.metadata().file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?;
        Some(pair.value.as_deref().unwrap_or_default())
    }

    /// The metadata with the statistics of each page. A damaged index counts as none.
    pub fn with_page_index(&self, input: &InputFile) -> Option<&ParquetMetaData> {
        let load = || {
            let reader = ParquetMetaDataReader::new_with_metadata(self.metadata().clone());
            let mut reader = reader.with_page_index_policy(PageIndexPolicy::Optional);
            reader.read_page_indexes(input).and_then(|()| reader.finish()).ok()
        };
        self.page_index.get_or_init(load).as_ref()
    }
}

/// Asks for strings as views, and for INT96 in microseconds, where it cannot overflow.
pub fn decoded_field(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::List(element) => Arrow::List(decoded_field(element, leaves)),
        Arrow::Map(entries, sorted) => Arrow::Map(decoded_field(entries, leaves), *sorted),
        Arrow::Struct(fields) => Arrow::Struct(fields.iter().map(|field| decoded_field(field, leaves)).collect()),
        leaf => match (leaf, leaves.next().map(|column| column.physical_type())) {
            (Arrow::Timestamp(..), Some(Physical::INT96)) => {
                Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            (Arrow::Utf8, _) => Arrow::Utf8View,
            (Arrow::Binary, _) => Arrow::BinaryView,
            (other, _) => other.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The number of Parquet columns that hold a value of this type.
pub fn leaf_count(data_type: &Arrow) -> usize {
    match data_type {
        Arrow::List(child) | Arrow::Map(child, _) => leaf_count(child.data_type()),
        Arrow::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        _ => 1,
    }
}

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.entry.bytes
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<InputReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read_range(start, length)?)
    }
}
