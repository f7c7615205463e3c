//! What a task writes for a Delta table: Parquet files whose statistics it reports, and whose rows pass the table's checks.

use std::io::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use favilla_common::errors::internal;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_sources::format::{self, FileWriter, Format, Registration, SplitRead, WriterFactory};
use favilla_sources::{Rows, Selector};

use crate::changes::CHANGE_TYPE;
use crate::errors;
use crate::properties::INDEXED_COLUMNS;
use crate::statistics::Gatherer;

/// An optional last column, which is not stored. It is NULL for a good row, and else holds the name of the check that
/// the row fails, its text, and the row's values.
pub const VIOLATION: &str = "\0violation";
/// The names of the two checks that are not constraints. The text of the first is the name of a column.
pub const NOT_NULL: &str = "\0not null";
pub const REPLACE_WHERE: &str = "\0replaceWhere";

struct Delta;

inventory::submit!(Registration(&Delta));

fn parquet(config: &Config) -> Result<&'static dyn Format> {
    format::lookup(Some("parquet"), config)
}

impl Format for Delta {
    fn name(&self) -> &'static str {
        "delta"
    }

    /// The table's definition has been checked.
    fn supports(&self, _: &DataType) -> bool {
        true
    }

    fn infer_schema(&self, _: &[DataFile], _: &Options, _: &Config) -> Result<Option<Fields>> {
        Ok(None)
    }

    fn check_read(&self, _: &Fields, _: &Options, _: &Config) -> Result<()> {
        Err(favilla_common::errors::unsupported("this operation on a Delta table"))
    }

    fn can_split(&self, _: &DataFile, _: &Options) -> bool {
        false
    }

    fn read(&self, _: SplitRead, _: Selector) -> Result<Rows> {
        Err(internal("A Delta table was read without its log"))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        let stored: Fields = schema.iter().filter(|field| *field.name != *VIOLATION).cloned().collect();
        let limit = options.parsed::<i64>(INDEXED_COLUMNS, "a number")?.unwrap_or(32);
        // The protocol has one encoding for each type, whatever the session asks of plain files.
        let mut config = config.clone();
        for setting in ["outputTimestampType", "datetimeRebaseModeInWrite", "fieldId.write.enabled"] {
            config.unset(&format!("spark.sql.parquet.{setting}"));
        }
        let files = parquet(&config)?.writer(&stored, options, &config)?;
        Ok(Box::new(Writers { files, stored, limit: usize::try_from(limit).unwrap_or(usize::MAX) }))
    }
}

struct Writers {
    files: Box<dyn WriterFactory>,
    stored: Fields,
    limit: usize,
}

impl WriterFactory for Writers {
    fn extension(&self) -> String {
        self.files.extension()
    }

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let measured = self.stored.iter().position(|field| *field.name == *CHANGE_TYPE).unwrap_or(self.stored.len());
        let statistics = Gatherer::new(&self.stored[..measured], self.limit);
        Ok(Box::new(Writer { file: self.files.create(output)?, width: self.stored.len(), statistics }))
    }
}

struct Writer {
    file: Box<dyn FileWriter>,
    width: usize,
    statistics: Gatherer,
}

impl FileWriter for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let violations = batch.columns().get(self.width).filter(|column| column.null_count() < column.len());
        if let Some(first) = violations.and_then(|column| column.as_list::<i32>().iter().flatten().next()) {
            let [name, text, values] = [0, 1, 2].map(|at| first.as_string_view().value(at));
            return Err(match name {
                NOT_NULL => errors::null_violation(text),
                REPLACE_WHERE => errors::replace_violation(text, values),
                _ => errors::check_violation(name, text, values),
            });
        }
        self.statistics.add(batch.columns())?;
        self.file.write(&batch.project(&Vec::from_iter(0..self.width))?)
    }

    fn buffered_bytes(&self) -> usize {
        self.file.buffered_bytes()
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }

    fn summary(&self) -> Option<String> {
        Some(self.statistics.json())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish()
    }
}
