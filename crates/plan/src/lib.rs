//! Plans and expressions, before and after analysis.
//!
//! SQL text and Connect messages both become an [`unresolved::Relation`], which speaks of names. The analyzer turns it
//! into a [`Plan`], which speaks of [`ColumnId`]s and types. Nodes are immutable and shared, so cloning one is cheap.

mod cached;
mod column;
mod expr;
mod node;
mod plan;
mod python;
mod recursion;
mod source;
pub mod unresolved;
mod window;

pub use cached::*;
pub use column::*;
pub use expr::*;
pub use node::*;
pub use plan::*;
pub use python::*;
pub use recursion::*;
pub use source::*;
pub use window::*;
