//! Descriptions of data to read or write. They hold no open file or store, so they can travel to executors.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use favilla_common::{DataType, Field, Fields, Options, Value};
use serde::{Deserialize, Serialize};

use crate::unresolved::catalog::Buckets;

/// The position of a column, then that of a field in each struct on the way down.
pub type FieldPath = Arc<[usize]>;

/// A request to read files, as `spark.read` makes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReadRequest {
    pub format: Option<String>,
    pub paths: Vec<String>,
    pub schema: Option<Fields>,
    pub options: Options,
}

/// Files that have been listed, with their schema. The table's columns are `data_schema`, then `partition_schema`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileTable {
    /// In lower case.
    pub format: String,
    pub options: Options,
    /// The URLs that the user named.
    pub roots: Vec<String>,
    pub files: Vec<DataFile>,
    /// Whether `files` is what a listing of the roots gave, and not the choice of a catalog or a log.
    pub is_listing: bool,
    pub data_schema: Fields,
    pub partition_schema: Fields,
    /// For each value in a file's `partition_values`, the table's column that it fills. That is one of `data_schema`
    /// if both the files and their folders name the column.
    pub partition_columns: Vec<usize>,
    pub statistics: TableStatistics,
    /// `data_schema` with the names and field ids that the files use, if those differ.
    pub stored_schema: Option<Fields>,
    /// How the rows are shared out between the files of each partition.
    pub buckets: Option<Buckets>,
}

impl FileTable {
    /// The number of columns, which is also the position of the hidden `_metadata`.
    pub fn width(&self) -> usize {
        self.data_schema.len() + self.partition_schema.len()
    }

    /// The type of `_metadata`.
    pub fn metadata_type(&self) -> DataType {
        let fields = [
            ("file_path", DataType::String),
            ("file_name", DataType::String),
            ("file_size", DataType::Long),
            ("file_block_start", DataType::Long),
            ("file_block_length", DataType::Long),
            ("file_modification_time", DataType::Timestamp),
        ];
        let row_index = (self.format == "parquet").then_some(("row_index", DataType::Long));
        DataType::structure(fields.into_iter().chain(row_index).map(|(name, of)| Field::new(name, of, false)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    pub url: String,
    pub bytes: u64,
    pub modified_micros: i64,
    pub partition_values: Vec<Value>,
    /// Rows of a Parquet file that a scan leaves out.
    pub deleted_rows: Option<RowSet>,
    /// If given, a scan of a Parquet file leaves out all other rows.
    pub only_rows: Option<RowSet>,
    /// What is known of the file's values without opening it. Only planning uses it.
    #[serde(skip)]
    pub bounds: Arc<[(FieldPath, Bounds)]>,
}

/// Positions of rows in a file, encoded as Delta's deletion vectors are. The task that reads the file decodes them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RowSet {
    /// A magic number, then a bitmap.
    Inline(Arc<[u8]>),
    /// The same bytes in a file, where their count stands at `offset` and their checksum follows them.
    Stored { url: String, offset: u64, bytes: u32 },
}

/// What is certain about one column in a set of rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// NULL where unknown. Neither says anything about NaN, which Parquet leaves out of its statistics.
    pub min: Value,
    pub max: Value,
    pub may_be_null: bool,
    pub may_have_value: bool,
}

impl Bounds {
    pub const UNKNOWN: Self = Self { min: Value::Null, max: Value::Null, may_be_null: true, may_have_value: true };

    pub fn exactly(value: &Value) -> Self {
        Self { min: value.clone(), max: value.clone(), may_be_null: value.is_null(), may_have_value: !value.is_null() }
    }
}

/// Estimates for planning. No result may depend on them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableStatistics {
    pub rows: f64,
    /// One for each column of the table, or empty.
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub null_fraction: Option<f64>,
    pub distinct: Option<f64>,
}

/// Rows held by the driver, in the engine's layout. Equal only to itself.
#[derive(Clone, Debug)]
pub struct LocalData(pub Arc<[RecordBatch]>);

impl LocalData {
    pub fn rows(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }
}

impl PartialEq for LocalData {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for LocalData {}

impl Hash for LocalData {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

/// A request to write files, as `df.write` makes it.
#[derive(Clone, Debug, Default)]
pub struct WriteRequest {
    pub format: Option<String>,
    pub path: String,
    pub mode: SaveMode,
    pub partition_by: Vec<String>,
    pub buckets: Option<Buckets>,
    pub options: Options,
    /// The partition folder below `path` that a static overwrite replaces; empty for all of `path`.
    pub replaced_folder: String,
    /// Partition folders below `path` that must get no files, because their partitions lie elsewhere.
    pub relocated_folders: BTreeSet<String>,
    /// Once the write has committed, the partition folders below `path` that got files.
    pub written_folders: Arc<OnceLock<BTreeSet<String>>>,
    /// For a table with a log of its own. Tasks write straight into `path`, nothing is committed, and this gets the files.
    /// A partition column without a name then gives the name of a folder as it is, or NULL for none.
    pub uncommitted: Option<Arc<OnceLock<Vec<WrittenFile>>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrittenFile {
    /// Relative to the target.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    /// What the format's writer has to say about the rows.
    pub summary: Option<String>,
}

/// What a write does when its target exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SaveMode {
    #[default]
    ErrorIfExists,
    Append,
    Overwrite,
    Ignore,
}
