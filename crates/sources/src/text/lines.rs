//! The `text` format: one string for each line, or with `wholetext` for each file.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions, StringViewBuilder};
use favilla_common::errors::unsupported;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, inventory, layout};
use favilla_plan::DataFile;
use favilla_records::Cells;

use super::charset::Charset;
use super::errors::not_one_column;
use super::input::{self, TextInput};
use super::output::{Spelling, TextOutput};
use super::{advice, batches, rejects};
use crate::format::{BATCH_ROWS, Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};

struct Lines;

inventory::submit!(Registration(&Lines));

impl Format for Lines {
    fn name(&self) -> &'static str {
        "Text"
    }

    fn supports(&self, data_type: &DataType) -> bool {
        data_type.collation().is_some()
    }

    fn infer_schema(&self, _: &[DataFile], _: &Options, _: &Config) -> Result<Option<Fields>> {
        Ok(Some([Field::new("value", DataType::String, true)].into()))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        if options.get(rejects::OPTION).is_some() {
            return Err(unsupported("badRecordsPath for plain text, in which no line is bad"));
        }
        super::check_options(options, config)?;
        if schema.len() == 1 { Ok(()) } else { Err(not_one_column(schema.len())) }
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        input::can_split(&file.url, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let mut input =
            TextInput::lines(&split.input, split.start..split.end, charset(&split.options)?, &split.options)?;
        let (whole, is_wanted) = (split.options.flag("wholetext")?.unwrap_or(false), !split.columns.is_empty());
        input.keeps_mark = whole;
        input.obeys_mark &= charset(&split.options)? != Charset::Raw;
        let mut has_advised = false;
        Ok(selector.apply_to(batches(move || {
            let (mut lines, mut rows) = (StringViewBuilder::new(), 0);
            while rows < BATCH_ROWS && input.next_record(whole)? {
                rows += 1;
                if is_wanted {
                    lines.append_value(input.record());
                }
                if input.fills_batch() {
                    break;
                }
            }
            if let Some(finding) = advice::garbling(&input).filter(|_| !std::mem::replace(&mut has_advised, true)) {
                finding.tell(&input.url(), &split.schema);
            }
            let columns = Vec::from_iter(is_wanted.then(|| Arc::new(lines.finish()) as _));
            let (schema, count) = (layout::batch_schema(is_wanted.then_some(&DataType::String)), Some(rows));
            let batch =
                RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(count))?;
            Ok((rows > 0).then_some(batch))
        })))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        self.check_read(schema, options, config)?;
        Ok(Box::new(TextOutput::lines(Self, "txt", charset(options)?, options)?))
    }
}

/// Lines in UTF-8 keep their bytes, whatever those are.
fn charset(options: &Options) -> Result<Charset> {
    Charset::of(options).map(Charset::keeping_bytes)
}

impl Spelling for Lines {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>> {
        let lines = batch.column(0).as_string_view().clone();
        Ok(Box::new(move |row, out| {
            out.extend(lines.is_valid(row).then(|| lines.value(row)));
            Ok(())
        }))
    }
}
