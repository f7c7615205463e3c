//! Physical operators, and the adapter that runs our expressions inside DataFusion's.
//!
//! Each operator is a function from [`Pipeline`]s to a [`Pipeline`]. Any partition of one can be opened again and gives
//! the same rows, which is what makes a failed task safe to retry. Start reading at [`pipeline`], then [`tasks`].

pub mod accumulated;
mod adapter;
pub mod aggregate;
pub mod batches;
pub mod disk;
pub mod errors;
pub mod exchange;
pub mod generate;
pub mod join;
pub mod leaves;
pub mod memory;
pub mod narrow;
pub mod packing;
pub mod pipeline;
pub mod pool;
pub mod routing;
pub mod sample;
pub mod sort;
pub mod spill;
pub mod stages;
pub mod store;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod wire;

pub use adapter::{physical_expr, position};
pub use errors::{from_datafusion, to_datafusion};
pub use pipeline::{Batches, Pipeline};
