//! Spark's built-in functions, one module for each family.
