//! A process's log, on standard error, and its logs, metrics and traces over OTLP. `docs/monitoring.md` is the manual.
//!
//! Code logs with the macros of `tracing`. A logger's name is the module's path, with dots.

mod application;
mod levels;
mod log;
mod otlp;

pub use application::Monitor;
pub use levels::{LOG_LEVEL, LOGGERS};
pub use log::{APPLICATION_ID, Foreign, TaskIds, configure, start};
pub use otlp::{exports_logs, flush};
