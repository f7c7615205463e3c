//! The math functions.
