//! CSV. A [`Tokenizer`] cuts text into records, which a [`Parser`] or an [`Inference`] takes.

mod dialect;
mod infer;
mod parse;
mod tokenize;
mod write;

pub use infer::{Inference, column_names};
pub use parse::Parser;
pub use tokenize::{Record, Tokenizer};
pub use write::Writer;
