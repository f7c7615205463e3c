//! Spark's built-in functions, one module for each family.

mod array;
mod datetime;
mod hash;
mod json;
mod map;
mod math;
mod misc;
mod string;
