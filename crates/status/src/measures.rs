//! What monitoring is told of each executor.

use crate::{Executor, Metric};

type Measure = fn(&Executor) -> f64;

/// Under the names that Spark gives them for Prometheus. Those that end in `_total` only ever grow.
pub const EXECUTOR_MEASURES: [(&str, Measure); 11] = [
    ("totalCores", |own| own.cores as f64),
    ("maxMemory_bytes", |own| own.memory as f64),
    ("activeTasks", |own| own.tally.running as f64),
    ("failedTasks_total", |own| own.tally.failed as f64),
    ("completedTasks_total", |own| own.tally.succeeded as f64),
    ("totalDuration_seconds_total", |own| own.tally.time as f64 / 1e3),
    ("totalInputBytes_bytes_total", |own| own.tally.metrics[Metric::InputBytes] as f64),
    ("totalShuffleRead_bytes_total", |own| own.tally.metrics.shuffle_read_bytes() as f64),
    ("totalShuffleWrite_bytes_total", |own| own.tally.metrics[Metric::ShuffleWriteBytes] as f64),
    ("totalDiskSpill_bytes_total", |own| own.tally.metrics[Metric::DiskSpill] as f64),
    ("totalSpillTime_seconds_total", |own| own.tally.metrics[Metric::SpillTime] as f64 / 1e3),
];
