//! Rewrites a resolved plan into a cheaper one that gives the same rows.
//!
//! Every rule keeps the output columns of the plan that it rewrites, by id and by position. None makes a query fail
//! that Spark answers, and none changes which rows a nondeterministic expression sees.
//!
//! Start reading at [`schedule`], which lists all rules in order.

mod aggregates;
mod collations;
mod construct;
mod describe;
mod errors;
mod estimate;
mod expressions;
mod joins;
mod nested;
mod nodes;
mod properties;
mod prune;
mod pushdown;
mod python;
mod recursion;
mod schedule;
mod settings;
mod shared;
mod subquery;
#[cfg(test)]
mod tests;
mod traverse;

pub use describe::{describe_expr, describe_plan};
pub use estimate::{Estimate, Estimator};
pub use expressions::set_clock;
pub use recursion::{run_recursions, sketch_recursions};
pub use schedule::optimize;
pub use traverse::map_nested;
