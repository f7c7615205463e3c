//! The misc functions.
