//! CSV, JSON and XML text to and from Arrow, by Spark's rules.
//!
//! The file formats and the functions such as `from_json` both use this. It knows nothing of files or encodings.

pub mod builder;
pub mod csv;
pub mod errors;
pub mod json;
mod locale;
mod malformed;
#[cfg(test)]
mod mutations;
mod quick;
pub mod scalars;
mod variants;
pub mod xml;

use favilla_functions::pattern::PARSER_POLICY;
use favilla_functions::variant::ALLOW_DUPLICATE_KEYS;
pub use malformed::{Fault, Mode, Policy, excerpt, fail_fast};
pub use scalars::Cells;

/// The settings of this crate that change what a function such as `from_json` returns.
pub fn setting_keys() -> [&'static str; 4] {
    [malformed::CORRUPT_COLUMN.key(), json::IGNORE_NULL_FIELDS.key(), PARSER_POLICY.key(), ALLOW_DUPLICATE_KEYS.key()]
}
