//! The ORC format.
//!
//! `orc-rust` supplies the messages of the metadata. The columns are decoded and encoded here, because its reader
//! allocates whatever a file claims and reads every field of a struct, and its writer lacks nested types and decimals.

mod clock;
mod column;
mod evolve;
mod read;
mod runs;
mod schema;
mod statistics;
mod stream;
mod stripe;
mod tail;
mod write;

use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::{DataFile, TableStatistics};

use self::tail::Tail;
use crate::errors;
use crate::format::{Format, Nesting, Registration, SplitRead, WriterFactory};
use crate::parquet::merge_fields;
use crate::scan::{Rows, Selector};
use crate::settings::{IGNORE_CORRUPT_FILES, option_or};
use crate::store::{self, InputFile};

/// Planning counts the rows of this many files at most.
const SAMPLED_FILES: usize = 8;

favilla_common::settings! {
    /// Whether the schema of ORC files is merged from all of them, instead of taken from the first.
    MERGE_SCHEMA: bool = "false", key = "spark.sql.orc.mergeSchema";

    /// Whether ORC's statistics are used to skip stripes and row groups.
    USE_STATISTICS: bool = "true", key = "spark.sql.orc.filterPushdown";

    /// The codec of written ORC files.
    CODEC: String = "zstd", key = "spark.sql.orc.compression.codec";
}

struct Orc;

inventory::submit!(Registration(&Orc));

impl Format for Orc {
    fn name(&self) -> &'static str {
        "ORC"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        use DataType::*;
        !data_type.contains(&|t| matches!(t, Null | CalendarInterval | Variant | Spatial(..)))
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let ignore_corrupt = option_or(options, "ignoreCorruptFiles", config, IGNORE_CORRUPT_FILES)?;
        let schema_of = |file: &DataFile| file_schema(file, ignore_corrupt, config);
        if !option_or(options, "mergeSchema", config, MERGE_SCHEMA)? {
            return files.iter().find_map(|file| schema_of(file).transpose()).transpose();
        }
        let mut schemas = store::each(files, schema_of)?.into_iter().flatten();
        let Some(first) = schemas.next() else { return Ok(None) };
        let merge = |known: Fields, fields: Fields| {
            merge_fields(&known, &fields, config.get(CASE_SENSITIVE))
                .ok_or_else(|| errors::cannot_merge_schemas(&DataType::Struct(known), &DataType::Struct(fields)))
        };
        schemas.try_fold(first, merge).map(Some)
    }

    fn statistics(&self, files: &[DataFile], _: &Fields, config: &Config) -> TableStatistics {
        let sample = files.iter().step_by(files.len().div_ceil(SAMPLED_FILES).max(1));
        let measure = |file| Some((Tail::read(&InputFile::of(file, config).ok()?).ok()?.footer.number_of_rows(), file));
        let (rows, bytes) = sample
            .filter_map(measure)
            .fold((0.0, 1.0), |(rows, bytes), (more, file)| (rows + more as f64, bytes + file.bytes as f64));
        let all_bytes: f64 = files.iter().map(|file| file.bytes as f64).sum();
        TableStatistics { rows: (rows * all_bytes / bytes).ceil(), columns: vec![] }
    }

    fn can_split(&self, _: &DataFile, _: &Options) -> bool {
        true
    }

    fn nesting(&self) -> Nesting {
        Nesting::Pruned
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        Ok(Box::new(read::SplitReader::new(split, selector)?))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        Ok(Box::new(write::Writers::new(schema, options, config)?))
    }
}

/// `None` for a file without columns, such as Hive leaves for no rows, and for a damaged one that is to be ignored.
fn file_schema(file: &DataFile, ignore_corrupt: bool, config: &Config) -> Result<Option<Fields>> {
    if file.bytes == 0 {
        return Ok(None);
    }
    let input = InputFile::of(file, config)?;
    match Tail::read(&input).map_err(|error| input.failure().unwrap_or(error)) {
        Ok(tail) => Ok(Some(schema::fields(&tail.footer.types, 0)?).filter(|fields| !fields.is_empty())),
        Err(error) if !error.is("FAVILLA_DAMAGED_FILE") => Err(error),
        Err(_) if ignore_corrupt => Ok(None),
        Err(error) => Err(errors::unreadable_footer(&file.url, &error.message)),
    }
}

/// An option of the ORC library, given to the reader or writer or else as a setting of Hadoop.
fn library_option<T: std::str::FromStr>(
    key: &str,
    expected: &str,
    options: &Options,
    config: &Config,
) -> Result<Option<T>> {
    let given = options.get(key).or(config.explicit(key)).or(config.explicit(&format!("spark.hadoop.{key}")));
    Options::from_iter(given.map(|value| (key, value))).parsed(key, expected)
}
