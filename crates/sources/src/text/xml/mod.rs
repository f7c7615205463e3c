//! XML files: each outermost element that `rowTag` names is a record, or without `multiLine` each line.

mod records;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_records::xml::{Inference, Parser, Writer};
use favilla_records::{Cells, Fault, Policy};

use self::records::{Records, Step, row_tag};
use super::advice::{self, Finding};
use super::charset::Charset;
use super::input::TextInput;
use super::output::{Spelling, TextOutput};
use super::reading::{self, Reader};
use super::rejects;
use super::survey::{Sampler, Survey};
use crate::format::{Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};
use crate::store::InputFile;

struct Xml;

inventory::submit!(Registration(&Xml));

impl Format for Xml {
    fn name(&self) -> &'static str {
        "XML"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        !data_type.contains(&|part| *part == DataType::CalendarInterval)
    }

    fn infer_schema(&self, files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
        row_tag(options)?;
        let is_quiet = options.get("mode").is_none() && options.get(rejects::OPTION).is_none();
        let options = &rejects::with_mode(options);
        let inference = Inference::new(options, config)?;
        let feed = |inference: &mut Inference, file: &InputFile, range: Range<u64>, sampler: &mut Sampler| {
            let (mut records, mut finding) = (Records::open(file, range, options, config)?, None);
            loop {
                let fault = match records.next()? {
                    Step::End => break,
                    Step::Record if !sampler.takes() => None,
                    Step::Record => inference.add_record(records.input.record())?,
                    Step::Broken(fault) => {
                        inference.add_malformed(records.input.record(), &fault).map(|()| Some(fault))?
                    }
                };
                if let Some(fault) = fault {
                    records.after_fault();
                    finding =
                        finding.or_else(|| is_quiet.then(|| advice::fault(&fault, records.input.record(), options)));
                }
            }
            Ok(advice::garbling(&records.input).or(records.finding.take()).or(finding))
        };
        let (parts, found) =
            Survey { files, options, config }.run(&inference, |file| self.can_split(file, options), feed)?;
        let fields = match parts.into_iter().fold(inference, Inference::merge).data_type() {
            DataType::Struct(fields) if !files.is_empty() => fields,
            _ => return Ok(None),
        };
        // A folder may well have files without records among others.
        found
            .filter(|(_, finding)| fields.is_empty() || finding.kind != records::NO_RECORDS)
            .inspect(|(url, finding)| finding.tell(url, &fields));
        Ok(Some(fields))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        row_tag(options)?;
        super::check_options(options, config)?;
        Parser::new(&DataType::Struct(schema.clone()), options, config).map(drop)
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        records::can_split(&file.url, file.bytes, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let can_split = records::can_split(split.input.entry.location.name(), split.input.entry.bytes, &split.options);
        reading::read::<XmlReader>(split, can_split, selector)
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        row_tag(options)?;
        let writer = Writer::new(options, config)?;
        let frame = writer.frame(options)?;
        let is_single =
            |name: &str| matches!(&schema[..], [only] if *only.name == *name && only.data_type == DataType::Variant);
        let is_single = options.get("singleVariantColumn").is_some_and(is_single);
        let output = TextOutput::lines(
            Elements { writer, schema: schema.clone(), is_single },
            "xml",
            Charset::of(options)?,
            options,
        )?;
        Ok(Box::new(output.framed(frame)))
    }
}

struct Elements {
    writer: Writer,
    schema: Fields,
    /// Whether a row's one variant is its whole record.
    is_single: bool,
}

impl Spelling for Elements {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>> {
        if self.is_single {
            return self.writer.nested_records(batch.column(0), &DataType::Variant);
        }
        let structs: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        self.writer.nested_records(&structs, &DataType::Struct(self.schema.clone()))
    }

    fn substitute(&self, character: char) -> Option<String> {
        Some(format!("&#x{:x};", u32::from(character)))
    }
}

struct XmlReader {
    records: Records,
    parser: Parser,
    /// The column for corrupt records, if it alone is wanted. All are then read, to learn which records are.
    corrupt_alone: Option<usize>,
}

impl Reader for XmlReader {
    fn open(split: &SplitRead, range: Range<u64>) -> Result<Self> {
        let SplitRead { schema, columns, options, config, .. } = split;
        let corrupt_alone = Policy::new(options, config).corrupt_position(schema)?.filter(|at| *columns == [*at]);
        let wanted = (0..schema.len()).filter(|at| corrupt_alone.is_some() || columns.binary_search(at).is_ok());
        let mut parser = Parser::new(&DataType::structure(wanted.map(|at| schema[at].clone())), options, config)?;
        let records = Records::open(&split.input, range, options, config)?;
        parser.stops_at_misfit = records.stops_at_misfit;
        Ok(Self { records, parser, corrupt_alone })
    }

    fn input(&mut self) -> &mut TextInput {
        &mut self.records.input
    }

    fn advance(&mut self) -> Result<bool> {
        match self.records.next()? {
            Step::End => return Ok(false),
            Step::Record => self.parser.push_part(self.records.input.record(), self.records.source())?,
            Step::Broken(fault) => {
                self.parser.push_malformed(self.records.input.record(), self.records.source(), fault)?
            }
        }
        if matches!(self.parser.fault, Some(Fault::Syntax(_))) {
            self.records.after_fault();
        }
        Ok(true)
    }

    fn take_fault(&mut self) -> Option<Fault> {
        self.parser.fault.take()
    }

    fn take_finding(&mut self, _: bool) -> Option<Finding> {
        self.records.finding.take().filter(|finding| finding.kind != records::NO_RECORDS || self.records.has_content)
    }

    fn rows(&self) -> usize {
        self.parser.rows()
    }

    fn finish_batch(&mut self) -> Result<RecordBatch> {
        let batch = self.parser.finish_batch()?;
        Ok(if let Some(at) = self.corrupt_alone { batch.project(&[at])? } else { batch })
    }
}
