//! Turns an optimized plan into a physical one, and runs that in this process.
//!
//! [`plan`] chooses operators and places exchanges. Its result is plain data, so any part of it can be sent to another
//! process, which builds the running operators from it. [`LocalBackend`] does that here, and [`stages`] cuts
//! a plan up for a cluster.

mod backend;
mod compute;
mod control;
mod explain;
mod kept;
mod lowering;
mod physical;
mod planning;
pub mod settings;
pub mod stages;

pub use backend::LocalBackend;
pub use compute::Compute;
pub use control::{Progress, QueryControl};
pub use favilla_operators::memory::Limits;
pub use lowering::only_value;
pub use physical::PhysicalPlan;
pub use planning::{ClusterSize, parallelism, plan, plan_write};
