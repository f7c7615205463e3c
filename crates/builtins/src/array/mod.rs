//! The array functions.
