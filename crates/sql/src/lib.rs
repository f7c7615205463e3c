//! SQL text to unresolved plan.
