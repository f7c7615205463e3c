//! What is measured of a task. Each metric is one line here, with its place in Spark's event log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keys::KeyCounts;

macro_rules! metrics {
    ($($(#[$doc:meta])* $metric:ident, $field:ident: $($name:literal)/+ $(in $unit:ident)?;)*) => {
        /// Times are in nanoseconds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric { $($(#[$doc])* $metric),* }

        /// Times are in nanoseconds.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct TaskMetrics {
            $($(#[$doc])* pub $field: u64,)*
            pub(crate) detail: Detail,
        }

        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            /// The keys that lead to it within "Task Metrics", and how many of our units make one of the log's.
            pub(crate) fn in_log(self) -> (&'static [&'static str], u64) {
                match self { $(Self::$metric => (&[$($name),+], 1 $(* $unit)?)),* }
            }
        }

        impl TaskMetrics {
            pub fn get(&self, metric: Metric) -> u64 {
                match metric { $(Metric::$metric => self.$field),* }
            }

            pub(crate) fn new(mut value: impl FnMut(Metric) -> u64, detail: Detail) -> Self {
                Self { $($field: value(Metric::$metric),)* detail }
            }
        }
    };
}

/// The nanoseconds in a millisecond.
pub(crate) const MILLIS: u64 = 1_000_000;

metrics! {
    /// From start to end, less the time spent waiting for earlier stages.
    RunTime, run_time: "Executor Run Time" in MILLIS;
    CpuTime, cpu_time: "Executor CPU Time";
    /// A local task starts the stages that it reads, and waits for them.
    StageWaitTime, stage_wait_time: "Favilla Stage Wait Time" in MILLIS;
    PeakMemory, peak_memory: "Peak Execution Memory";
    /// The most resident memory of each of the task's Python workers, added up.
    PythonMemory, python_memory: "Favilla Peak Python Memory";
    ResultBytes, result_bytes: "Result Size";
    /// The size that spilled data had in memory.
    MemorySpillBytes, memory_spill_bytes: "Memory Bytes Spilled";
    DiskSpillBytes, disk_spill_bytes: "Disk Bytes Spilled";
    /// Writing and reading spill files.
    SpillTime, spill_time: "Favilla Spill Time" in MILLIS;
    InputBytes, input_bytes: "Input Metrics" / "Bytes Read";
    InputRows, input_rows: "Input Metrics" / "Records Read";
    OutputBytes, output_bytes: "Output Metrics" / "Bytes Written";
    OutputRows, output_rows: "Output Metrics" / "Records Written";
    ShuffleLocalBytes, shuffle_local_bytes: "Shuffle Read Metrics" / "Local Bytes Read";
    ShuffleRemoteBytes, shuffle_remote_bytes: "Shuffle Read Metrics" / "Remote Bytes Read";
    ShuffleLocalBlocks, shuffle_local_blocks: "Shuffle Read Metrics" / "Local Blocks Fetched";
    ShuffleRemoteBlocks, shuffle_remote_blocks: "Shuffle Read Metrics" / "Remote Blocks Fetched";
    ShuffleReadRows, shuffle_read_rows: "Shuffle Read Metrics" / "Total Records Read";
    FetchWaitTime, fetch_wait_time: "Shuffle Read Metrics" / "Fetch Wait Time" in MILLIS;
    ShuffleWriteBytes, shuffle_write_bytes: "Shuffle Write Metrics" / "Shuffle Bytes Written";
    ShuffleWriteRows, shuffle_write_rows: "Shuffle Write Metrics" / "Shuffle Records Written";
    ShuffleWriteTime, shuffle_write_time: "Shuffle Write Metrics" / "Shuffle Write Time";
}

/// What only the totals of a stage are reported of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub operators: BTreeMap<u32, Work>,
    pub keys: KeyCounts,
}

/// The rows that an operator gave, and the time that it took without the operators below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub rows: u64,
    pub nanos: u64,
}

impl Detail {
    pub fn add_work(&mut self, operator: u32, work: Work) {
        let total = self.operators.entry(operator).or_default();
        *total = Work { rows: total.rows + work.rows, nanos: total.nanos + work.nanos };
    }

    pub fn merge(&mut self, other: &Self) {
        other.operators.iter().for_each(|(&operator, &work)| self.add_work(operator, work));
        self.keys.merge(&other.keys);
    }
}
