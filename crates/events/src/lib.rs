//! What an application's jobs, stages and tasks did, and the log that stores it in Spark's format.
//!
//! Operators count their work with [`meter`]. Whoever schedules tasks reports them through the handles that [`Events`]
//! gives out. Start reading at [`Events`].

mod errors;
mod event;
mod feed;
mod handles;
mod json;
mod keys;
mod log;
pub mod meter;
mod metrics;
pub mod notice;
mod plan;
mod redaction;
pub mod settings;
#[cfg(test)]
mod tests;

pub use event::CacheInfo;
pub use feed::Listener;
pub use handles::{CALL_SITE, Cached, Events, Job, Request, Stage, Task, TaskEnd};
pub use metrics::{Metric, TaskMetrics};
pub use plan::{Describe, PlanInfo, ScannedFiles};
pub use redaction::{Redaction, unless_secret};

/// The executor id of tasks that run in the driver's process.
pub const DRIVER: &str = "driver";
