//! The JSON and CSV functions.

mod convert;
mod errors;
mod path;
