//! Numbers and other values as formatted text, in Spark's three pattern languages.

mod digits;
mod grouped;
mod picture;
mod printf;
