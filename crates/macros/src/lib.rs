//! The function attribute.
