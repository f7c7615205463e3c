//! The json functions.
