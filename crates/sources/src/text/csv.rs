//! CSV files.

use std::cmp::Reverse;

use arrow::array::RecordBatch;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_records::Cells;
use favilla_records::csv::{Inference, Parser, Record, Tokenizer, Writer, column_names};
use itertools::Itertools;

use super::advice::{self, FirstRecord};
use super::input::{self, TextInput};
use super::output::{Spelling, TextOutput};
use super::{Sampler, batches, survey};
use crate::errors::failed_read;
use crate::format::{BATCH_ROWS, Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};

struct Csv;

inventory::submit!(Registration(&Csv));

impl Format for Csv {
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        !data_type.is_nested() && !matches!(data_type, DataType::Null | DataType::CalendarInterval)
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let has_header = has_header(options)?;
        let mut first = None;
        // Spark reads the largest file first, and so takes the names from that one.
        for file in files.iter().sorted_by_key(|file| Reverse(file.bytes)) {
            let named = |error: favilla_common::Error| {
                if error.is("FAVILLA_DAMAGED_FILE") { failed_read(&file.url, &error.message) } else { error }
            };
            let mut records = Records::new(TextInput::open(file, 0, file.bytes, options).map_err(named)?, options)?;
            first = records
                .next(|record| Ok((FirstRecord::new(record), column_names(record, has_header, config))))
                .map_err(named)?;
            if let Some((first, _)) = &first {
                let widths = std::iter::from_fn(|| records.next(|record| Ok(record.width())).ok().flatten());
                first.check(&file.url, has_header, widths.take(advice::RECORDS_COMPARED).max().unwrap_or(0));
                break;
            }
        }
        let Some((first, names)) = first else { return Ok((!files.is_empty()).then(|| [].into())) };
        let inference = Inference::new(names.len(), options, config)?;
        if options.flag("inferSchema")? != Some(true) {
            return Ok(Some(inference.schema(names)));
        }
        let feed = |inference: &mut Inference, input: TextInput, sampler: &mut Sampler| {
            let mut records = Records::new(input, options)?;
            let mut skips_next = has_header && records.tokenizer.multi_line;
            let mut add = |record: &Record| {
                // Spark leaves out every line that equals the header.
                let is_header = std::mem::take(&mut skips_next) || (has_header && record.text == first.text);
                if !is_header && sampler.takes() {
                    inference.add(record);
                }
                Ok(())
            };
            while records.next(&mut add)?.is_some() {}
            Ok(())
        };
        Ok(Some(
            survey(files, options, config, &inference, feed)?
                .into_iter()
                .fold(inference, Inference::merge)
                .schema(names),
        ))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        input::encoding(options)?;
        Tokenizer::new(options)?;
        Parser::new(schema, &[], options, config).map(drop)
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        input::can_split(&file.url, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let mut parser = Parser::new(&split.schema, &split.columns, &split.options, &split.config)?;
        let mut records = Records::new(TextInput::for_split(&split)?, &split.options)?;
        let url = split.input.entry.location.to_string();
        let has_header = records.input.starts_file && has_header(&split.options)?;
        if has_header && records.next(|header| parser.check_header(header))? == Some(false) {
            advice::different_header(&url);
        }
        let mut unwarned = (!records.tokenizer.multi_line).then_some(url);
        let mut push = move |parser: &mut Parser, record: &Record| {
            unwarned.take_if(|_| record.ends_inside_quotes()).inspect(|url| advice::unclosed_quote(url));
            parser.push(record)
        };
        Ok(selector.apply_to(batches(move || {
            while parser.rows() < BATCH_ROWS && records.next(|record| push(&mut parser, record))?.is_some() {
                if records.input.fills_batch() {
                    return parser.finish_batch().map(Some);
                }
            }
            (parser.rows() > 0).then(|| parser.finish_batch()).transpose()
        })))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        let writer = Writer::new(options, config)?;
        let header = has_header(options)?.then(|| {
            let mut header = String::new();
            writer.header(schema, &mut header);
            header
        });
        TextOutput::factory((writer, schema.clone()), ".csv", header, options)
    }
}

impl Spelling for (Writer, Fields) {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>> {
        self.0.rows(batch.columns(), &self.1)
    }

    fn keeps_empty_lines(&self) -> bool {
        false
    }
}

fn has_header(options: &Options) -> Result<bool> {
    Ok(options.flag("header")?.unwrap_or(false))
}

struct Records {
    input: TextInput,
    tokenizer: Tokenizer,
}

impl Records {
    fn new(input: TextInput, options: &Options) -> Result<Self> {
        Ok(Self { input, tokenizer: Tokenizer::new(options)? })
    }

    /// Hands the next record to `visit`, if there is one.
    fn next<T>(&mut self, visit: impl FnOnce(&Record) -> Result<T>) -> Result<Option<T>> {
        if !self.tokenizer.multi_line {
            while let Some(line) = self.input.next_line()? {
                if !self.tokenizer.skips(line) {
                    return visit(&self.tokenizer.record(line)?).map(Some);
                }
            }
            return Ok(None);
        }
        loop {
            let rest = self.input.rest();
            if self.tokenizer.skips(rest) {
                self.input.next_line()?;
                continue;
            }
            let record = self.tokenizer.record(rest)?;
            let length = record.text.len();
            // A record that reaches the end of what was read may go on.
            if length == rest.len() && !self.input.is_exhausted() {
                self.input.read_more()?;
                continue;
            }
            let visited = (length > 0).then(|| visit(&record)).transpose();
            self.input.take(length);
            return visited;
        }
    }
}
