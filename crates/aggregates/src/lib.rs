//! Aggregate and window functions, and the window operator.
