//! The string functions.
