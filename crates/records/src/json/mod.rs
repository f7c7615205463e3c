//! JSON. A [`Tape`] reads one value, and everything else walks its [`Node`]s.

mod direct;
mod infer;
mod node;
mod parse;
mod tape;
mod write;

pub use infer::{Inference, decimal_type, wider_scalar};
pub use node::{Node, write_string};
pub use parse::Parser;
pub use tape::{Kind, Syntax, Tape};
pub(crate) use write::IGNORE_NULL_FIELDS;
pub use write::Writer;
