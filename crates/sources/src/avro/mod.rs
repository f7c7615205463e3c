//! The Avro format: container files, whose values `favilla_binary::avro` decodes and encodes.

mod container;
mod write;

use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_binary::avro::errors::invalid_schema;
use favilla_binary::avro::{Decoder, Mapping, Schema, spark_type};
use favilla_binary::calendar::{Calendar, MACHINE_ZONE};
use favilla_binary::{LEGACY_CALENDAR_KEY, REBASE_ZONE_KEY, SPARK_VERSION_KEY};
use favilla_common::errors::unsupported;
use favilla_common::layout::batch_schema;
use favilla_common::{Config, DataType, Error, Fields, Options, Result, inventory};
use favilla_functions::datetime::Zone;
use favilla_plan::DataFile;

use self::container::{Blocks, Header};
use crate::errors::{self, damaged};
use crate::evaluate;
use crate::format::{BATCH_ROWS, Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};
use crate::settings::{IGNORE_CORRUPT_FILES, option_or};
use crate::store::{InputFile, Location};

/// The rows that are decoded between two looks at that size.
const ROWS_AT_A_TIME: usize = 256;

struct Avro;

inventory::submit!(Registration(&Avro));

impl Format for Avro {
    fn name(&self) -> &'static str {
        "Avro"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        !data_type.contains(&|t| matches!(t, DataType::CalendarInterval | DataType::Variant | DataType::Spatial(..)))
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let mapping = Mapping::for_reading(options, config)?;
        let schema = match given_schema(options, config)? {
            Some(given) => Some(Arc::new(given)),
            None => first_schema(files, options, config)?,
        };
        match schema.map(|schema| spark_type(&schema, &mapping)).transpose()? {
            None => Ok(None),
            Some(DataType::Struct(fields)) => Ok(Some(fields)),
            Some(other) => Err(invalid_schema(format_args!("rows must be records, not {}", other.sql()))),
        }
    }

    fn check_read(&self, _: &Fields, options: &Options, config: &Config) -> Result<()> {
        Mapping::for_reading(options, config).and(given_schema(options, config)).map(drop)
    }

    fn can_split(&self, _: &DataFile, _: &Options) -> bool {
        true
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let SplitRead { input, start, end, schema, columns, options, config, .. } = split;
        if !is_read(input.entry.location.name(), &options, &config)? {
            return Ok(Box::new(std::iter::empty()));
        }
        let header = Header::read(&input)?;
        let mut mapping = Mapping::for_reading(&options, &config)?;
        if let Some(version) = header.property(SPARK_VERSION_KEY) {
            mapping.calendar = match version < "3.0.0" || header.property(LEGACY_CALENDAR_KEY).is_some() {
                true => Calendar::Hybrid(Zone::parse(header.property(REBASE_ZONE_KEY).unwrap_or(&MACHINE_ZONE))?),
                false => Calendar::Gregorian,
            };
        }
        let given = given_schema(&options, &config)?;
        let reader = given.as_ref().unwrap_or(&header.schema);
        let decoder = Decoder::for_rows(header.schema.clone(), reader, &schema, &columns, &mapping)?;
        let blocks = Blocks::new(&input, &header, start..end)?;
        let mut reader = SplitReader { blocks, decoder, block: Vec::new(), position: 0, rows_left: 0, failure: None };
        let next = move || if columns.is_empty() { reader.count() } else { reader.decode() }.transpose();
        Ok(selector.apply_to(Box::new(std::iter::from_fn(next))))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        Ok(Box::new(write::Writers::new(schema, options, config)?))
    }
}

/// Whether a file is read, which by an old option only those ending in `.avro` are.
fn is_read(name: &str, options: &Options, config: &Config) -> Result<bool> {
    let key = "avro.mapred.ignore.inputs.without.extension";
    let setting = config.explicit(key).or(config.explicit(&format!("spark.hadoop.{key}")));
    let by_default = !options.get(key).or(setting).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Ok(options.flag("ignoreExtension")?.unwrap_or(by_default) || name.ends_with(".avro"))
}

fn given_schema(options: &Options, config: &Config) -> Result<Option<Schema>> {
    match (options.get("avroSchema"), options.get("avroSchemaUrl")) {
        (Some(text), _) => Schema::parse(text).map(Some),
        (None, Some(url)) if url.starts_with("http:") || url.starts_with("https:") => {
            Err(unsupported("an avroSchemaUrl on a web server"))
        }
        (None, Some(url)) => {
            let text = Location::of(url, config)?.get()?.ok_or_else(|| errors::path_not_found(url))?;
            Schema::parse(&String::from_utf8_lossy(&text)).map(Some)
        }
        (None, None) => Ok(None),
    }
}

fn first_schema(files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Arc<Schema>>> {
    let ignore_corrupt = option_or(options, "ignoreCorruptFiles", config, IGNORE_CORRUPT_FILES)?;
    for file in files {
        if file.bytes > 0 && is_read(&file.url, options, config)? {
            let input = InputFile::of(file, config)?;
            match Header::read(&input).map_err(|error| input.failure().unwrap_or(error)) {
                Ok(header) => return Ok(Some(header.schema)),
                Err(error) if !error.is("FAVILLA_DAMAGED_FILE") => return Err(error),
                Err(_) if ignore_corrupt => {}
                Err(error) => return Err(errors::failed_read(input.entry.location.escaped(), &error.message)),
            }
        }
    }
    Ok(None)
}

struct SplitReader {
    blocks: Blocks,
    decoder: Decoder,
    block: Vec<u8>,
    position: usize,
    rows_left: usize,
    /// Comes after the rows that were decoded before it, which `ignoreCorruptFiles` keeps.
    failure: Option<Error>,
}

impl SplitReader {
    /// Rows without columns, for which no block needs decompressing.
    fn count(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows_left == 0 {
            let Some(rows) = self.blocks.next(None)? else { return Ok(None) };
            self.rows_left = rows;
        }
        let rows = self.rows_left.min(BATCH_ROWS);
        self.rows_left -= rows;
        evaluate::batch(&batch_schema([]), vec![], rows).map(Some)
    }

    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        if self.failure.is_none() {
            self.failure = self.fill().err();
        }
        match self.decoder.finish_rows()? {
            batch if batch.num_rows() > 0 => Ok(Some(batch)),
            _ => self.failure.take().map_or(Ok(None), Err),
        }
    }

    fn fill(&mut self) -> Result<()> {
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS && bytes < favilla_operators::batches::batch_bytes() {
            if self.rows_left == 0 {
                if self.position < self.block.len() {
                    return Err(damaged("a block has more bytes than its rows use"));
                }
                let Some(count) = self.blocks.next(Some(&mut self.block))? else { break };
                (self.position, self.rows_left) = (0, count);
            }
            let (count, unread) =
                (self.rows_left.min(BATCH_ROWS - rows).min(ROWS_AT_A_TIME), &self.block[self.position..]);
            let used = unread.len() - self.decoder.push(unread, count).map_err(as_damage)?.len();
            (self.position, self.rows_left) = (self.position + used, self.rows_left - count);
            (rows, bytes) = (rows + count, bytes + used);
        }
        Ok(())
    }
}

fn as_damage(error: Error) -> Error {
    if error.is("FAVILLA_MALFORMED_AVRO") { damaged(&error.message) } else { error }
}
