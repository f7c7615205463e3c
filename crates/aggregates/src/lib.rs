//! Aggregate and window functions, and the operators that run them.
//!
//! A function is a `#[resolver]` and, beside it, an `aggregate!` or `window_function!` line that names its
//! implementation. Most aggregates need only a few lines on top of one of the five shapes in [`accumulator`], which
//! supply grouping, partial state, `DISTINCT` and window frames.
//!
//! The planner calls [`aggregate()`] and [`window()`].

mod accumulator;
mod errors;
mod functions;
mod java;
mod operator;
mod registry;
mod settings;
mod sketches;
mod window;

pub use operator::{Phase, aggregate, keeps_rows};
pub use window::{keep_leaders, window};
