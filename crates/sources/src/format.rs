//! What a file format has to provide. Listing, partitions, filters and commits are the same for all of them.
//!
//! A format registers itself with `inventory::submit!(Registration(&MyFormat))`. Its methods may block.

use std::io::Write;

use arrow::array::RecordBatch;
use favilla_common::settings::DEFAULT_FORMAT;
use favilla_common::{Config, DataType, Fields, Options, Result, errors::unsupported, inventory};
use favilla_plan::{DataFile, TableStatistics};
use serde::{Deserialize, Serialize};

use crate::errors;
use crate::scan::{Rows, Selector};
use crate::store::InputFile;

/// The number of rows that a reader aims to put in a batch.
pub const BATCH_ROWS: usize = 8192;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub trait Format: Sync {
    /// As plans and errors spell it, such as `Parquet` or `CSV`. Users may write it in any case.
    fn name(&self) -> &'static str;

    /// Whether a column of this type can be read and written.
    fn supports(&self, data_type: &DataType) -> bool;

    /// The schema of `files`, none of which is empty, or `None` if they do not show one. There may be no files.
    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>>;

    /// Refuses options or a schema that cannot be read, before any query runs.
    fn check_read(&self, _schema: &Fields, _options: &Options, _config: &Config) -> Result<()> {
        Ok(())
    }

    /// Estimates for the columns of `schema`.
    fn statistics(&self, files: &[DataFile], schema: &Fields, _config: &Config) -> TableStatistics {
        let bytes: u64 = files.iter().map(|file| file.bytes).sum();
        TableStatistics { rows: (bytes as f64 / (10 * schema.len().max(1)) as f64).ceil(), columns: vec![] }
    }

    /// Whether several tasks can each read a range of this file's bytes.
    fn can_split(&self, file: &DataFile, options: &Options) -> bool;

    fn nesting(&self) -> Nesting {
        Nesting::Whole
    }

    /// Reads the records that start in the split's range and pass the selector. A simple format makes batches with the
    /// `batch_schema` of the wanted columns and hands them to [`Selector::apply_to`].
    ///
    /// The caller wraps errors in `FAILED_READ_FILE`; `ignoreCorruptFiles` skips those made by [`errors::damaged`].
    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows>;

    /// Checks the options and the schema of a write. Called on the driver, and again in each task.
    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>>;
}

/// How little of a nested column a format can read. The scan takes what the query needs from that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    Whole,
    /// Only the struct fields that the types in [`SplitRead::schema`] name.
    Pruned,
    /// Each of [`Selector::paths`] by itself.
    Fields,
}

/// A range of a file's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub file: DataFile,
    pub start: u64,
    pub end: u64,
}

/// One split to read, and what to take from it.
pub struct SplitRead {
    pub input: InputFile,
    pub start: u64,
    pub end: u64,
    /// All the columns that the files hold, without the partition columns.
    pub schema: Fields,
    /// The positions in `schema` of the wanted columns, ascending. Empty if only rows are counted.
    pub columns: Vec<usize>,
    pub options: Options,
    pub config: Config,
}

pub trait WriterFactory: Send {
    /// The end of the files' names, such as `.snappy.parquet` or `.csv.gz`.
    fn extension(&self) -> String;

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>>;
}

pub trait FileWriter: Send {
    /// Takes rows in the engine's layout.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// The bytes of memory that finishing the file would free.
    fn buffered_bytes(&self) -> usize {
        0
    }

    /// Writes out what is buffered, if the format can do that before its time.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// What the driver should know about the rows so far.
    fn summary(&self) -> Option<String> {
        None
    }

    /// Completes the file and flushes the output.
    fn finish(self: Box<Self>) -> Result<()>;
}

pub struct Registration(pub &'static dyn Format);

inventory::collect!(Registration);

/// Formats that Spark has built in, or that are commonly added to it.
const KNOWN_ELSEWHERE: &[&str] =
    &["binaryfile", "csv", "delta", "iceberg", "image", "jdbc", "json", "kafka", "libsvm", "text", "xml"];

/// The format of this name, or the session's default.
pub fn lookup(name: Option<&str>, config: &Config) -> Result<&'static dyn Format> {
    let name = name.map_or_else(|| config.get(DEFAULT_FORMAT), str::to_owned);
    let lower = name.to_lowercase();
    let short = ["org.apache.spark.sql.execution.datasources.", "org.apache.spark.sql.", "com.databricks.spark."]
        .iter()
        .find_map(|package| lower.strip_prefix(package)?.split('.').next())
        .unwrap_or(&lower);
    match inventory::iter::<Registration>.into_iter().find(|format| format.0.name().eq_ignore_ascii_case(short)) {
        Some(registration) => Ok(registration.0),
        None if KNOWN_ELSEWHERE.contains(&short) => Err(unsupported(format_args!("the {name} format"))),
        None => Err(errors::format_not_found(name)),
    }
}
