//! The physical plan, its planner and local execution.
