//! The Delta Lake protocol over any store. All calls may block.
//!
//! A [`Log`] replays a table's commits into a [`Snapshot`], whose files are scanned as plain Parquet. A [`Transaction`]
//! adds the next commit. Nothing here runs a query: the engine plans what rewrites rows, and hands over the files.

mod actions;
pub mod changes;
mod checkpoint;
mod commit;
mod definition;
pub mod errors;
mod expiry;
mod features;
mod files;
pub mod format;
mod history;
mod log;
pub mod properties;
pub mod schema;
mod snapshot;
pub mod statistics;
mod typed;
mod vacuum;
pub mod vectors;

pub use actions::{LogFile, Protocol};
pub use commit::{Operation, Reads, Transaction};
pub use definition::Definition;
pub use history::{Beyond, format_time};
pub use log::Log;
pub use roaring::RoaringTreemap as Rows;
pub use snapshot::Snapshot;
pub use vacuum::Garbage;

/// Whether users mean Delta by this name of a format.
pub fn is_delta(format: &str) -> bool {
    ["delta", "org.apache.spark.sql.delta.sources.DeltaDataSource"].iter().any(|name| format.eq_ignore_ascii_case(name))
}

/// The log counts time in milliseconds.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
