//! Resolves names and types.
