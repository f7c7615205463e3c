//! The Parquet format.
//!
//! Plain and dictionary pages of columns outside lists go through our own decoder ([`flat`]), which can pick single rows
//! and hand a dictionary to the filters. Top-level numbers and strings have our own encoder too ([`chunk`]). The
//! `parquet` crate does all else.

mod annotations;
mod bloom;
mod calendar;
mod chunk;
mod convert;
mod encoders;
mod encoding;
mod flat;
mod footer;
mod general;
mod hybrid;
mod matching;
mod options;
mod packing;
mod pages;
mod plain;
mod read;
mod schema;
mod snappy;
mod statistics;
#[cfg(test)]
mod tests;
mod variant;
mod write;

use favilla_common::spatial::ANY_SRID;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::{DataFile, TableStatistics};

pub(crate) use self::schema::merge_fields;
use crate::format::{Format, Nesting, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};

struct Parquet;

inventory::submit!(Registration(&Parquet));

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "Parquet"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        // A file has one SRID for a whole column.
        !data_type.contains(&|t| matches!(t, DataType::CalendarInterval | DataType::Spatial(_, ANY_SRID)))
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let files: Vec<_> = files.iter().filter(|file| file.bytes > 0).cloned().collect();
        schema::infer(&files, options, config)
    }

    fn statistics(&self, files: &[DataFile], schema: &Fields, config: &Config) -> TableStatistics {
        statistics::estimate(files, schema, config)
    }

    fn can_split(&self, _: &DataFile, _: &Options) -> bool {
        true
    }

    fn nesting(&self) -> Nesting {
        Nesting::Fields
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        Ok(Box::new(read::SplitReader::new(split, selector)?))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        Ok(Box::new(write::Writers::new(schema, options, config)?))
    }
}
