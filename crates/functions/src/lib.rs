//! The function registry, coercion rules, casts and operators.
