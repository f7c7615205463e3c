//! XML functions.

mod convert;
mod errors;
mod query;
mod xpath;
