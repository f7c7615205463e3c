//! What an application's jobs, stages and tasks did, and the log that stores it in Spark's format.
//!
//! Operators count their work with [`meter`]. Whoever schedules tasks reports them through the handles that [`Events`]
//! gives out. Start reading at [`Events`].

mod errors;
mod event;
mod handles;
mod json;
mod log;
pub mod meter;
mod metrics;
pub mod notice;
mod redaction;
pub mod settings;
#[cfg(test)]
mod tests;

pub use handles::{Events, Job, Stage, Task, TaskEnd};
pub use metrics::{Metric, TaskMetrics};

/// The executor id of tasks that run in the driver's process.
pub const DRIVER: &str = "driver";
