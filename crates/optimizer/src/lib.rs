//! Rewrite rules, statistics and join order.
