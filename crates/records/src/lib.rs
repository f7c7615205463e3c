//! CSV and JSON text to and from Arrow, by Spark's rules.
//!
//! The file formats and the functions such as `from_json` both use this. It knows nothing of files or encodings.

mod builder;
pub mod csv;
pub mod errors;
pub mod json;
mod malformed;
mod scalars;

pub use malformed::{Mode, Policy};
pub use scalars::Cells;

/// The settings of this crate that change what a function such as `from_json` returns.
pub fn setting_keys() -> [&'static str; 2] {
    [malformed::CORRUPT_COLUMN.key(), json::IGNORE_NULL_FIELDS.key()]
}
