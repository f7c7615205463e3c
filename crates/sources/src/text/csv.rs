//! CSV files.

use std::cmp::Reverse;
use std::ops::Range;

use arrow::array::RecordBatch;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_records::csv::{Inference, Parser, Record, Tokenizer, Writer, column_names};
use favilla_records::{Cells, Fault};
use itertools::Itertools;

use super::advice::{self, Finding, quoted};
use super::charset::Charset;
use super::errors::long_line_separator;
use super::input::{self, TextInput};
use super::output::{Spelling, TextOutput};
use super::reading::{self, Reader};
use super::sniff;
use super::survey::{Sampler, Survey};
use crate::errors::unsupported_column;
use crate::format::{Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};
use crate::store::InputFile;

struct Csv;

inventory::submit!(Registration(&Csv));

impl Format for Csv {
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        *data_type == DataType::Variant
            || !data_type.is_nested() && !matches!(data_type, DataType::Null | DataType::CalendarInterval)
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        let (has_header, survey) = (has_header(options)?, Survey { files, options, config });
        let start = |input: &InputFile| {
            let mut records = Records::open(input, 0..input.entry.bytes, options)?;
            let finding = records.examine(options)?;
            let first =
                records.next(|record| Ok((record.text.to_owned(), column_names(record, has_header, config))))?;
            Ok(first.map(|(line, names)| (line, names, finding, records.input.url())))
        };
        // Spark reads the largest file first, and so takes the names from that one.
        let mut starts = (files.iter().sorted_by_key(|file| Reverse(file.bytes)))
            .filter_map(|file| survey.visit(file, InputFile::of(file, config), start).map(Option::flatten).transpose());
        let Some((first, names, finding, url)) = starts.next().transpose()? else {
            return Ok((!files.is_empty()).then(|| [].into()));
        };
        let mut inference = Inference::new(names.len(), options, config)?;
        let feed = |inference: &mut Inference, input: &InputFile, range: Range<u64>, sampler: &mut Sampler| {
            let mut records = Records::open(input, range, options)?;
            let mut skips_next = has_header && records.tokenizer.multi_line;
            let mut add = |record: &Record| {
                // Spark samples first, and then leaves out every line that equals the header.
                if !std::mem::take(&mut skips_next) && sampler.takes() && !(has_header && record.text == first) {
                    inference.add(record);
                }
                Ok(())
            };
            while records.next(&mut add)?.is_some() {}
            Ok(None)
        };
        if options.flag("inferSchema")? == Some(true) {
            let (parts, _) = survey.run(&inference, |file| self.can_split(file, options), feed)?;
            inference = parts.into_iter().fold(inference, Inference::merge);
        }
        let schema = inference.schema(names);
        finding.inspect(|finding| finding.tell(&url, &schema));
        Ok(Some(schema))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        super::check_options(options, config)?;
        check_line_separator(options)?;
        Tokenizer::new(options)?;
        Parser::new(schema, &[], options, config).map(drop)
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        input::can_split(&file.url, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let can_split = input::can_split(split.input.entry.location.name(), &split.options);
        reading::read::<CsvReader>(split, can_split, selector)
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        if let Some(field) = schema.iter().find(|field| field.data_type == DataType::Variant) {
            return Err(unsupported_column(self.name(), &*field.name, &field.data_type));
        }
        check_line_separator(options)?;
        let (writer, extension) = (Writer::new(options, config)?, options.get("extension").unwrap_or("csv"));
        if extension.contains(['/', '\\', '\0']) {
            return Err(favilla_common::errors::invalid_option("extension", extension, "the end of a file's name"));
        }
        let mut header = None;
        if has_header(options)? {
            writer.header(schema, header.insert(String::new()));
        }
        let output = TextOutput::lines((writer, schema.clone()), extension, Charset::of(options)?, options)?;
        Ok(Box::new(output.with_header(header)))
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

fn check_line_separator(options: &Options) -> Result<()> {
    match options.get("lineSep").map_or(0, |separator| separator.chars().count()) {
        ..=2 => Ok(()),
        length => Err(long_line_separator(length)),
    }
}

struct CsvReader {
    records: Records,
    parser: Parser,
    finding: Option<Finding>,
    has_open_quote: bool,
}

impl Reader for CsvReader {
    fn open(split: &SplitRead, range: Range<u64>) -> Result<Self> {
        let mut parser = Parser::new(&split.schema, &split.columns, &split.options, &split.config)?;
        let mut records = Records::open(&split.input, range, &split.options)?;
        let mut finding = records.examine(&split.options)?;
        let has_header = records.input.starts_file && has_header(&split.options)?;
        if has_header && records.next(|header| parser.check_header(header))? == Some(false) && finding.is_none() {
            let (header, names) = (records.input.record(), split.schema.iter().map(|field| &field.name).join(", "));
            let advice = "Columns are taken by position, not by name. Set the option enforceSchema to false to refuse such a file.";
            let text = format!("has the header {}, but the schema has {}. {advice}", quoted(header), quoted(&names));
            finding = Some(Finding::new("other header", text));
        }
        Ok(Self { records, parser, finding, has_open_quote: false })
    }

    fn input(&mut self) -> &mut TextInput {
        &mut self.records.input
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let open_quote = self.records.next(|record| self.parser.push(record).map(|()| record.ends_inside_quotes()))?;
        self.has_open_quote = open_quote == Some(true) && !self.records.tokenizer.multi_line;
        Ok(open_quote.is_some())
    }

    #[inline]
    fn take_fault(&mut self) -> Option<Fault> {
        self.parser.fault.take().or(self.has_open_quote.then_some(Fault::OpenQuote))
    }

    fn take_finding(&mut self, at_end: bool) -> Option<Finding> {
        let Records { input, tokenizer } = &mut self.records;
        self.finding.take().or_else(|| (at_end && input.ends_file).then(|| sniff::tail(input, tokenizer))?)
    }

    fn rows(&self) -> usize {
        self.parser.rows()
    }

    fn finish_batch(&mut self) -> Result<RecordBatch> {
        self.parser.finish_batch()
    }
}

struct Records {
    input: TextInput,
    tokenizer: Tokenizer,
}

impl Records {
    fn open(file: &InputFile, range: Range<u64>, options: &Options) -> Result<Self> {
        Ok(Self {
            input: TextInput::lines(file, range, Charset::of(options)?, options)?,
            tokenizer: Tokenizer::new(options)?,
        })
    }

    /// What looks wrong with the start of the file, before any record is taken.
    fn examine(&mut self, options: &Options) -> Result<Option<Finding>> {
        if !self.input.starts_file {
            return Ok(None);
        }
        self.input.read_more()?;
        Ok(advice::garbling(&self.input).or_else(|| sniff::head(&self.input, &mut self.tokenizer, options)))
    }

    /// Hands the next record to `visit`, if there is one.
    #[inline]
    fn next<T>(&mut self, visit: impl FnOnce(&Record) -> Result<T>) -> Result<Option<T>> {
        if !self.tokenizer.multi_line {
            while self.input.next_line()? {
                if !self.tokenizer.skips(self.input.record()) {
                    return visit(&self.tokenizer.record(self.input.record())?).map(Some);
                }
            }
            return Ok(None);
        }
        loop {
            let rest = self.input.rest();
            if self.tokenizer.skips(rest) {
                match rest.starts_with(['\n', '\r']) {
                    true => self.input.take(0..0, 1),
                    false => drop(self.input.next_line()?),
                }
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
            self.input.take(0..length, 0);
            return visited;
        }
    }
}
