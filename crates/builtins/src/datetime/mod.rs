//! The datetime functions.
