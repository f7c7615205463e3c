//! JSON files: one record on each line, or with `multiLine` one in each file.

use arrow::array::RecordBatch;
use favilla_common::{Config, DataType, Fields, Options, Result, inventory};
use favilla_plan::DataFile;
use favilla_records::json::{Inference, Parser, Writer};
use favilla_records::{Cells, Policy};

use super::input::{self, TextInput};
use super::output::{Spelling, TextOutput};
use super::{Sampler, batches, survey};
use crate::format::{BATCH_ROWS, Format, Registration, SplitRead, WriterFactory};
use crate::scan::{Rows, Selector};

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
        let (inference, whole) = (Inference::new(options, config)?, is_multi_line(options)?);
        let feed = |inference: &mut Inference, mut input: TextInput, sampler: &mut Sampler| {
            while let Some(record) = input.next_record(whole)? {
                if sampler.takes() {
                    inference.add_record(record)?;
                }
            }
            Ok(())
        };
        let fields = match survey(files, options, config, &inference, feed)?
            .into_iter()
            .fold(inference, Inference::merge)
            .data_type()
        {
            Some(DataType::Struct(fields)) => fields,
            _ => return Ok((!files.is_empty()).then(|| [].into())),
        };
        if Policy::new(options, config).corrupt_position(&fields)?.is_some() {
            let advice = if whole { "" } else { " If one record spans several lines, set the option multiLine." };
            tracing::warn!(
                "Some records of {} are not JSON objects; their text goes to a column of its own.{advice}",
                files[0].url
            );
        }
        Ok(Some(fields))
    }

    fn check_read(&self, schema: &Fields, options: &Options, config: &Config) -> Result<()> {
        input::encoding(options)?;
        Parser::for_values(&DataType::Struct(schema.clone()), options, config).map(drop)
    }

    fn can_split(&self, file: &DataFile, options: &Options) -> bool {
        input::can_split(&file.url, options)
    }

    fn read(&self, split: SplitRead, selector: Selector) -> Result<Rows> {
        let mut parser = Parser::for_records(&split.schema, &split.columns, &split.options, &split.config)?;
        let (mut input, whole) = (TextInput::for_split(&split)?, is_multi_line(&split.options)?);
        Ok(selector.apply_to(batches(move || {
            while let Some(record) = input.next_record(whole)? {
                parser.push_record(record)?;
                if parser.rows() >= BATCH_ROWS || input.fills_batch() {
                    return parser.finish_batch().map(Some);
                }
            }
            (parser.rows() > 0).then(|| parser.finish_batch()).transpose()
        })))
    }

    fn writer(&self, schema: &Fields, options: &Options, config: &Config) -> Result<Box<dyn WriterFactory>> {
        TextOutput::factory((Writer::new(options, config)?, schema.clone()), ".json", None, options)
    }
}

impl Spelling for (Writer, Fields) {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>> {
        self.0.rows(batch.columns(), &self.1)
    }
}

fn is_multi_line(options: &Options) -> Result<bool> {
    Ok(options.flag("multiLine")?.unwrap_or(false))
}
