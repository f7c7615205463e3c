//! The hash functions.
