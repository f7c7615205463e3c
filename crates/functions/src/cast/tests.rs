//! Seeded properties of casts.
