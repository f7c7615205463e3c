//! The values that a split has in the columns that its file does not store.

use favilla_common::{DataType, Result, Value};
use favilla_plan::DataFile;

use super::Source;
use crate::store::Location;

// Positions in `FileTable::metadata_type`.
const FILE_PATH: usize = 0;
const FILE_NAME: usize = 1;
const FILE_SIZE: usize = 2;
const BLOCK_START: usize = 3;
const BLOCK_LENGTH: usize = 4;
const MODIFICATION_TIME: usize = 5;
pub const ROW_INDEX: usize = 6;

impl Source {
    /// Whether all the rows of a file have one value, however the file is split.
    pub(super) fn is_of_file(&self) -> bool {
        matches!(self, Self::Partition(_) | Self::Metadata(Some(FILE_PATH | FILE_NAME | FILE_SIZE | MODIFICATION_TIME)))
    }

    /// The value in these bytes of a file. NULL for what differs from row to row.
    pub(super) fn value(&self, data_type: &DataType, file: &DataFile, (start, end): (u64, u64)) -> Result<Value> {
        let url = || Location::parse(&file.url).map(|location| location.escaped());
        let of = |field: usize| Self::Metadata(Some(field)).value(&DataType::Null, file, (start, end));
        Ok(match (self, data_type) {
            (Self::Partition(position), _) => file.partition_values[*position].clone(),
            (Self::FileName, DataType::Struct(_)) => {
                Value::Struct([url()?.into(), of(BLOCK_START)?, of(BLOCK_LENGTH)?].into())
            }
            (Self::FileName, _) => url()?.into(),
            (Self::Metadata(None), DataType::Struct(fields)) => {
                Value::Struct((0..fields.len()).map(of).collect::<Result<_>>()?)
            }
            (Self::Metadata(Some(FILE_PATH)), _) => {
                let url = url()?;
                url.strip_prefix("file://").map_or(url.clone(), |path| format!("file:{path}")).into()
            }
            (Self::Metadata(Some(FILE_NAME)), _) => url()?.rsplit('/').next().unwrap_or_default().into(),
            (Self::Metadata(Some(FILE_SIZE)), _) => Value::Int(file.bytes as i64),
            (Self::Metadata(Some(BLOCK_START)), _) => Value::Int(start as i64),
            (Self::Metadata(Some(BLOCK_LENGTH)), _) => Value::Int((end - start) as i64),
            (Self::Metadata(Some(MODIFICATION_TIME)), _) => Value::Int(whole_millis(file.modified_micros)),
            _ => Value::Null,
        })
    }
}

/// Spark knows the times of files to the millisecond.
pub fn whole_millis(micros: i64) -> i64 {
    micros - micros.rem_euclid(1000)
}
