//! The map functions.
