//! Rules that rewrite one node, looking only at it and at what is just below it.

pub mod empty;
pub mod limits;
pub mod patterns;
pub mod projections;
pub mod sorts;
pub mod unions;
