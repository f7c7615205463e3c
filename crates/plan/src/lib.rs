//! Unresolved and resolved plans and expressions.
