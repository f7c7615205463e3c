//! Writes rows as text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::{Options, Result, raw_text};
use favilla_events::notice;
use favilla_records::Cells;

use super::charset::Charset;
use super::codec::{Codec, Compressor};
use super::input;
use crate::errors::write_failed;
use crate::format::{FileWriter, WriterFactory};

/// Text is passed on while it is still in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// How a format spells the rows of a batch.
pub trait Spelling: Send + Sync {
    fn rows<'a>(&'a self, batch: &RecordBatch) -> Result<Cells<'a>>;

    fn keeps_empty_lines(&self) -> bool {
        true
    }

    /// What stands for a character that the encoding lacks, if the format has a way to spell it.
    fn substitute(&self, _character: char) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub struct TextOutput {
    spelling: Arc<dyn Spelling>,
    extension: String,
    header: String,
    separator: String,
    /// What encloses the rows, if there are any.
    frame: [String; 2],
    codec: Codec,
    charset: Charset,
}

impl TextOutput {
    pub fn lines(
        spelling: impl Spelling + 'static,
        extension: &str,
        charset: Charset,
        options: &Options,
    ) -> Result<Self> {
        Ok(Self {
            spelling: Arc::new(spelling),
            extension: extension.into(),
            header: String::new(),
            separator: input::line_separator(options)?.unwrap_or("\n".into()),
            frame: Default::default(),
            codec: Codec::of_options(options)?,
            charset,
        })
    }

    pub fn with_header(self, header: Option<String>) -> Self {
        Self { header: header.map(|header| header + &self.separator).unwrap_or_default(), ..self }
    }

    /// For rows that bring their own line breaks.
    pub fn framed(self, frame: [String; 2]) -> Self {
        Self { frame, separator: String::new(), ..self }
    }
}

impl WriterFactory for TextOutput {
    fn extension(&self) -> String {
        format!(".{}{}", self.extension, self.codec.extension())
    }

    fn create(&self, output: Box<dyn Write + Send>) -> Result<Box<dyn FileWriter>> {
        let output = self.codec.writer(output).map_err(write_failed)?;
        Ok(Box::new(TextFile {
            format: self.clone(),
            output,
            text: self.header.clone(),
            has_rows: false,
            has_bytes: false,
        }))
    }
}

struct TextFile {
    format: TextOutput,
    output: Compressor,
    /// What is not yet encoded.
    text: String,
    has_rows: bool,
    has_bytes: bool,
}

impl TextFile {
    fn flush(&mut self) -> Result<()> {
        let TextOutput { charset, spelling, .. } = &self.format;
        if self.text.is_empty() {
            return Ok(());
        } else if !std::mem::replace(&mut self.has_bytes, true) {
            self.output.write(charset.mark()).map_err(write_failed)?;
        }
        if *charset != Charset::Raw && raw_text::has_reserved(self.text.as_bytes()) {
            self.text = String::from_utf8_lossy(&raw_text::to_bytes(&self.text)).into_owned();
        }
        let mut lost = None;
        let bytes = charset.encode(&self.text, |character| {
            spelling.substitute(character).unwrap_or_else(|| {
                lost = Some(character);
                "?".into()
            })
        });
        self.output.write(&bytes).map_err(write_failed)?;
        if let Some(character) = lost {
            let text = format_args!(
                "The encoding of a written file lacks characters such as {character:?}, which became \"?\"."
            );
            notice::tell("lost characters", format_args!("{text} Remove the option encoding to write UTF-8."));
        }
        self.text.clear();
        Ok(())
    }
}

impl FileWriter for TextFile {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let spelling = self.format.spelling.clone();
        let (write_row, keeps_empty_lines) = (spelling.rows(batch)?, spelling.keeps_empty_lines());
        if batch.num_rows() > 0 && !std::mem::replace(&mut self.has_rows, true) {
            self.text.push_str(&self.format.frame[0]);
        }
        for row in 0..batch.num_rows() {
            let start = self.text.len();
            write_row(row, &mut self.text).map_err(|error| write_failed(&error.message))?;
            if self.text.len() > start || keeps_empty_lines {
                self.text.push_str(&self.format.separator);
            }
            if self.text.len() >= CHUNK_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.text.capacity()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.has_rows {
            self.text.push_str(&self.format.frame[1]);
        }
        self.flush()?;
        self.output.finish().map_err(write_failed)
    }
}
