//! Sessions, commands, the physical planner and local execution.
