//! The formats whose files are text: CSV, JSON, XML and plain lines.

mod advice;
mod bzip;
mod charset;
mod codec;
mod csv;
mod errors;
mod framed;
mod input;
mod json;
mod landmarks;
mod lines;
mod output;
mod reading;
mod rejects;
mod settings;
mod sniff;
mod survey;
mod xml;

use arrow::array::RecordBatch;
use favilla_common::{Config, Options, Result};
use itertools::Itertools;

use crate::format::Batches;

/// Calls `next` until it gives no batch or fails.
fn batches(mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static) -> Batches {
    Box::new(std::iter::from_fn(move || next().transpose()).take_while_inclusive(Result::is_ok))
}

/// Refuses bad values of the options that all these formats read.
fn check_options(options: &Options, config: &Config) -> Result<()> {
    charset::Charset::of(options)?;
    input::line_separator(options)?;
    rejects::Rejects::folder(options, config).map(drop)
}
