//! The `binaryFile` format, in which each file is one row.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, UInt32Array};
use arrow::buffer::Buffer;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, Value, inventory};
use favilla_plan::{DataFile, TableStatistics};

use crate::format::{Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Decoded, Rows, Selector, Window, whole_millis};

favilla_common::settings! {
    /// The largest file whose content the `binaryFile` format reads.
    MAX_LENGTH: usize = "2147483647", key = "spark.sql.sources.binaryFile.maxLength";
}

favilla_common::conditions! {
    binary_schema(schema: Text) = IllegalArgument, "FAVILLA_BINARY_FILE_SCHEMA", "42KD9",
        "The schema of binaryFile is always {schema}.";

    binary_write() = UnsupportedOperation, "UNSUPPORTED_FEATURE.WRITE_FOR_BINARY_SOURCE", "0A000",
        "The binaryFile format can only be read.";

    binary_too_long(length: Text, limit: Text) = Spark, "FAVILLA_BINARY_FILE_TOO_LONG", "54000",
        "its {length} bytes are more than the {limit} that spark.sql.sources.binaryFile.maxLength allows";
}

struct BinaryFile;

inventory::submit!(Registration(&BinaryFile));

fn schema() -> Fields {
    let columns = [
        ("path", DataType::String),
        ("modificationTime", DataType::Timestamp),
        ("length", DataType::Long),
        ("content", DataType::Binary),
    ];
    columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

impl Format for BinaryFile {
    fn name(&self) -> &'static str {
        "binaryFile"
    }

    fn supports(&self, _: &DataType) -> bool {
        true
    }

    fn infer_schema(&self, _: &[DataFile], _: &Options, _: &Config) -> Result<Option<Fields>> {
        Ok(Some(schema()))
    }

    fn check_read(&self, given: &Fields, _: &Options, _: &Config) -> Result<()> {
        let fixed = DataType::Struct(schema());
        if DataType::Struct(given.clone()).same_type(&fixed, false) { Ok(()) } else { Err(binary_schema(fixed)) }
    }

    fn statistics(&self, files: &[DataFile], _: &Fields, _: &Config) -> TableStatistics {
        TableStatistics { rows: files.len() as f64, columns: vec![] }
    }

    fn can_split(&self, _: &DataFile, _: &Options) -> bool {
        false
    }

    fn read(&self, mut split: SplitRead, mut selector: Selector) -> Result<Rows> {
        Ok(Box::new(std::iter::once_with(move || selector.select(&mut split, 1))))
    }

    fn writer(&self, _: &Fields, _: &Options, _: &Config) -> Result<Box<dyn WriterFactory>> {
        Err(binary_write())
    }
}

/// The content is read only if the filters on the other columns pass.
impl Window for SplitRead {
    fn read(&mut self, column: usize, _: Option<&UInt32Array>) -> Result<Decoded> {
        let (entry, position) = (&self.input.entry, self.columns[column]);
        let value = match position {
            0 => entry.location.to_string().into(),
            1 => Value::Int(whole_millis(entry.modified_micros)),
            2 => Value::Int(entry.bytes as i64),
            _ => return content(self).map(Decoded::Plain),
        };
        Ok(Decoded::Plain(value.to_array(&self.schema[position].data_type, 1)))
    }
}

fn content(split: &SplitRead) -> Result<ArrayRef> {
    let (length, limit) = (split.input.entry.bytes, split.config.get(MAX_LENGTH));
    if length > limit.min(i32::MAX as usize) as u64 {
        return Err(binary_too_long(length, limit));
    }
    let bytes = split.input.read_range(0, length as usize).map_err(crate::errors::damaged)?;
    let view = arrow::array::builder::make_view(&bytes, 0, 0);
    Ok(Arc::new(BinaryViewArray::try_new(vec![view].into(), vec![Buffer::from(bytes)], None)?))
}
