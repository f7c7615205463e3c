//! The state of an application, folded from the events of Favilla or of Spark.
//!
//! [`read`] gives that of an event log, and [`Application::follow`] keeps up with a running one.

mod codecs;
mod event;
mod fold;
mod log;
mod measures;
mod metrics;
mod model;
pub mod plan;
mod stage;
pub mod units;

pub use log::{LogFiles, read};
pub use measures::EXECUTOR_MEASURES;
pub use metrics::{Metric, Metrics};
pub use model::{Application, Cache, Executor, Job, Millis, Query, State};
pub use stage::{HotKey, QUARTILES, Stage, Tally, Task};

favilla_common::conditions! {
    unreadable(path: Text, reason: Text) = Spark, "FAVILLA_EVENT_LOG_NOT_READABLE", "58030",
        "Cannot read the event log {path}: {reason}.";
}
