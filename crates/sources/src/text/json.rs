//! JSON files: one record on each line, or with `multiLine` one in each file.

use std::ops::Range;

use arrow::array::RecordBatch;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_records::json::{Inference, Parser, Writer};
use favilla_records::{Cells, Fault};

use super::charset::Charset;
use super::input::{self, TextInput};
use super::output::{Spelling, TextOutput};
use super::reading::{self, Reader};
use super::survey::{Sampler, Survey};
use super::{advice, rejects};
use crate::format::{Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};
use crate::store::InputFile;
use crate::table::check_distinct_names;

struct Json;

inventory::submit!(Registration(&Json));

impl Format for Json {
    fn name(&self) -> &'static str {
        "JSON"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        !data_type.contains(&|part| *part == DataType::CalendarInterval)
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let is_quiet = options.get("mode").is_none() && options.get(rejects::OPTION).is_none();
        let options = &rejects::with_mode(options);
        let inference = Inference::new(options, config)?;
        let feed = |inference: &mut Inference, file: &InputFile, range: Range<u64>, sampler: &mut Sampler| {
            let mut records = Records::open(file, range, options)?;
            while records.next()? {
                match records.input.record() {
                    _ if !sampler.takes() => {}
                    record if records.is_undecodable() => inference.add_malformed(record)?,
                    record => inference.add_record(record)?,
                }
            }
            let malformed = inference.first_malformed.take().filter(|_| is_quiet);
            Ok(advice::garbling(&records.input).or(malformed.map(|record| advice::not_an_object(&record))))
        };
        let (parts, found) =
            Survey { files, options, config }.run(&inference, |file| self.can_split(file, options), feed)?;
        let fields = match parts.into_iter().fold(inference, Inference::merge).data_type() {
            Some(DataType::Struct(fields)) => fields,
            _ if files.is_empty() => return Ok(None),
            _ => [].into(),
        };
        found.inspect(|(url, finding)| finding.tell(url, &fields));
        fields.iter().try_for_each(|field| check_nested_names(&field.data_type, config.get(CASE_SENSITIVE)))?;
        Ok(Some(fields))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        super::check_options(options, config)?;
        Parser::for_values(&DataType::Struct(schema.clone()), options, config).map(drop)
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        input::can_split(&file.url, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let can_split = input::can_split(split.input.entry.location.name(), &split.options);
        reading::read::<JsonReader>(split, can_split, selector)
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        let spelling = (Writer::new(options, config)?, schema.clone());
        Ok(Box::new(TextOutput::lines(spelling, "json", Charset::of(options)?, options)?))
    }
}

impl Spelling for (Writer, Fields) {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>> {
        self.0.rows(batch.columns(), &self.1)
    }
}

fn check_nested_names(data_type: &DataType, case_sensitive: bool) -> Result<()> {
    match data_type {
        DataType::Array(array) => check_nested_names(&array.element, case_sensitive),
        DataType::Struct(fields) => {
            check_distinct_names(fields, case_sensitive)?;
            fields.iter().try_for_each(|field| check_nested_names(&field.data_type, case_sensitive))
        }
        _ => Ok(()),
    }
}

struct Records {
    input: TextInput,
    is_whole: bool,
}

impl Records {
    fn open(file: &InputFile, range: Range<u64>, options: &Options) -> Result<Self> {
        let is_whole = options.flag("multiLine")? == Some(true) || options.get("explodeEmbeddedArray").is_some();
        let charset = if is_whole { input::document_charset(file, options)? } else { Charset::of(options)? };
        Ok(Self { input: TextInput::lines(file, range, charset.keeping_bytes(), options)?, is_whole })
    }

    fn next(&mut self) -> Result<bool> {
        self.input.next_record(self.is_whole)
    }

    /// Unlike a CSV record, one of JSON is malformed if it has bytes that are no text.
    fn is_undecodable(&self) -> bool {
        self.input.is_record_undecodable()
    }
}

struct JsonReader {
    records: Records,
    parser: Parser,
}

impl Reader for JsonReader {
    fn open(split: &SplitRead, range: Range<u64>) -> Result<Self> {
        let mut parser = Parser::for_records(&split.schema, &split.columns, &split.options, &split.config)?;
        if split.options.parsed::<f64>("samplingRatio", "a number above 0")?.is_some_and(|ratio| ratio < 1.0) {
            parser.expect_only(&split.schema);
        }
        Ok(Self { records: Records::open(&split.input, range, &split.options)?, parser })
    }

    fn input(&mut self) -> &mut TextInput {
        &mut self.records.input
    }

    fn advance(&mut self) -> Result<bool> {
        let found = self.records.next()?;
        match self.records.input.record() {
            _ if !found => {}
            record if self.records.is_undecodable() => {
                self.parser.push_malformed(record, "it has bytes that do not decode")?
            }
            record => self.parser.push_record(record)?,
        }
        Ok(found)
    }

    fn take_fault(&mut self) -> Option<Fault> {
        self.parser.fault.take()
    }

    fn rows(&self) -> usize {
        self.parser.rows()
    }

    fn finish_batch(&mut self) -> Result<RecordBatch> {
        self.parser.finish_batch()
    }
}
