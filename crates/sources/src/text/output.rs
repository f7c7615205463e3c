//! Writes rows as lines of text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::errors::unsupported;
use favilla_common::{Options, Result};
use favilla_records::Cells;

use super::codec::{Codec, Compressor};
use super::input;
use crate::errors::write_failed;
use crate::format::{FileWriter, WriterFactory};

/// How a format spells the rows of a batch.
pub trait Spelling: Send + Sync {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>>;

    fn keeps_empty_lines(&self) -> bool {
        true
    }
}

#[derive(Clone)]
pub struct TextOutput {
    spelling: Arc<dyn Spelling>,
    extension: &'static str,
    header: Option<String>,
    separator: String,
    codec: Codec,
    encoding: &'static encoding_rs::Encoding,
}

impl TextOutput {
    pub fn factory(
        spelling: impl Spelling + 'static,
        extension: &'static str,
        header: Option<String>,
        options: &Options,
    ) -> Result<Box<dyn WriterFactory>> {
        let encoding = input::encoding(options)?;
        if encoding.output_encoding() != encoding {
            return Err(unsupported(format_args!("writing text in {}", encoding.name())));
        }
        let separator = input::line_separator(options)?.unwrap_or("\n".into());
        Ok(Box::new(Self {
            spelling: Arc::new(spelling),
            extension,
            header,
            separator,
            codec: Codec::of_options(options)?,
            encoding,
        }))
    }
}

impl WriterFactory for TextOutput {
    fn extension(&self) -> String {
        format!("{}{}", self.extension, self.codec.extension())
    }

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let mut file = TextFile {
            format: self.clone(),
            output: self.codec.writer(output).map_err(write_failed)?,
            text: String::new(),
        };
        if let Some(header) = &self.header {
            file.put(&format!("{header}{}", self.separator))?;
        }
        Ok(Box::new(file))
    }
}

struct TextFile {
    format: TextOutput,
    output: Compressor,
    /// The last batch, kept for its capacity.
    text: String,
}

impl TextFile {
    fn put(&mut self, text: &str) -> Result<()> {
        match self.format.encoding.encode(text) {
            (_, encoding, true) => {
                Err(write_failed(format_args!("a value has a character that {} lacks", encoding.name())))
            }
            (bytes, ..) => self.output.write(&bytes).map_err(write_failed),
        }
    }
}

impl FileWriter for TextFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        let spelling = self.format.spelling.clone();
        let write_row = spelling.rows(batch)?;
        for row in 0..batch.num_rows() {
            let start = text.len();
            write_row(row, &mut text)?;
            if text.len() > start || spelling.keeps_empty_lines() {
                text.push_str(&self.format.separator);
            }
        }
        self.put(&text)?;
        self.text = text;
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.text.capacity()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.output.finish().map_err(write_failed)
    }
}
