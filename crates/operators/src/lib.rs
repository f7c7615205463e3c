//! Physical operators, and the memory, storage and tasks that they run on.
//!
//! Each operator is a function from [`Pipeline`]s to a [`Pipeline`]. Any partition of one can be opened again and gives
//! the same rows, which is what makes a failed task safe to retry. Start reading at [`pipeline`], then [`tasks`].

pub mod accumulated;
pub mod batches;
mod bound;
pub mod disk;
pub mod errors;
pub mod exchange;
pub mod generate;
pub mod join;
pub mod leaves;
pub mod memory;
pub mod narrow;
mod paced;
pub mod packing;
pub mod pipeline;
pub mod processor;
pub mod routing;
pub mod sample;
pub mod sort;
pub mod split;
pub mod stages;
pub mod store;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod weights;
pub mod wire;

pub use bound::{Bound, position};
pub use errors::from_datafusion;
pub use pipeline::{Batches, Pipeline};
