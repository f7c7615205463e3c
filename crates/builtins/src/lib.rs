//! Spark's built-in functions, one module for each family.

mod array;
mod avro;
mod crypto;
mod datetime;
mod hash;
mod json;
mod map;
mod math;
mod misc;
mod spatial;
mod string;
mod uncast;
mod user_types;
mod variant;
mod vector;
mod xml;
