//! Map output: its files, the service that serves them, and their reader.
//!
//! A map task gives its rows to a [`Writer`] and reports the [`MapOutput`], which is the file's only index. The driver
//! cuts [`Portion`]s from it, and a reduce task passes those to a [`Reader`]. Output that is missing, damaged or out of
//! reach is never read as rows: it is a [`FetchFailure`].

mod block;
mod client;
pub mod errors;
mod home;
mod output;
mod reader;
mod service;
pub mod settings;
mod split;
#[cfg(test)]
mod tests;
mod writer;

pub use errors::FetchFailure;
pub use home::Home;
pub use output::{MapOutput, Portion, Size};
pub use reader::Reader;
pub use service::Service;
pub use writer::Writer;
