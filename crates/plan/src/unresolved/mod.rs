//! Queries as the user wrote them, from SQL text or from Connect messages: names, not ids.

pub mod catalog;
pub mod delta;
mod expr;
pub mod frame;
mod python;
mod relation;
pub mod routine;
mod statement;

pub use expr::*;
pub use python::*;
pub use relation::*;
pub use statement::*;

/// A dotted name, split into its parts and unquoted.
pub type Name = Vec<String>;

/// The client's id for a DataFrame, which `df["column"]` carries to say which one it means.
pub type PlanId = i64;
