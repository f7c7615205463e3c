//! What is known of a task's work. Each metric is one line, with its names in the log and in the REST API.

use std::fmt;
use std::ops::{AddAssign, Index};

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Far above any real value, and low enough that the sums of a damaged log cannot overflow.
const MAX_VALUE: i64 = 1 << 56;

macro_rules! metrics {
    ($($metric:ident: $key:literal => $of_task:literal, $of_stage:literal;)*) => {
        /// Times are in milliseconds, but CPU and shuffle write times are in nanoseconds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric { $($metric),* }

        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            /// Its path within the metrics of a task, and its field of a stage.
            pub fn in_api(self) -> (&'static str, &'static str) {
                match self { $(Self::$metric => ($of_task, $of_stage)),* }
            }
        }

        #[derive(Deserialize)]
        #[serde(field_identifier)]
        enum Key {
            $(#[serde(rename = $key)] $metric,)*
            #[serde(alias = "Input Metrics", alias = "Output Metrics")]
            #[serde(alias = "Shuffle Read Metrics", alias = "Shuffle Write Metrics")]
            Group,
            #[serde(other)]
            Other,
        }

        impl Key {
            fn metric(&self) -> Option<Metric> {
                match self {
                    $(Self::$metric => Some(Metric::$metric),)*
                    Self::Group | Self::Other => None,
                }
            }
        }
    };
}

metrics! {
    DeserializeTime: "Executor Deserialize Time" => "executorDeserializeTime", "executorDeserializeTime";
    DeserializeCpuTime: "Executor Deserialize CPU Time" => "executorDeserializeCpuTime", "executorDeserializeCpuTime";
    RunTime: "Executor Run Time" => "executorRunTime", "executorRunTime";
    CpuTime: "Executor CPU Time" => "executorCpuTime", "executorCpuTime";
    ResultBytes: "Result Size" => "resultSize", "resultSize";
    GcTime: "JVM GC Time" => "jvmGcTime", "jvmGcTime";
    SerializeTime: "Result Serialization Time" => "resultSerializationTime", "resultSerializationTime";
    MemorySpill: "Memory Bytes Spilled" => "memoryBytesSpilled", "memoryBytesSpilled";
    DiskSpill: "Disk Bytes Spilled" => "diskBytesSpilled", "diskBytesSpilled";
    SpillTime: "Favilla Spill Time" => "favillaSpillTime", "favillaSpillTime";
    PeakMemory: "Peak Execution Memory" => "peakExecutionMemory", "peakExecutionMemory";
    PythonMemory: "Favilla Peak Python Memory" => "favillaPeakPythonMemory", "favillaPeakPythonMemory";
    InputBytes: "Bytes Read" => "inputMetrics/bytesRead", "inputBytes";
    InputRows: "Records Read" => "inputMetrics/recordsRead", "inputRecords";
    OutputBytes: "Bytes Written" => "outputMetrics/bytesWritten", "outputBytes";
    OutputRows: "Records Written" => "outputMetrics/recordsWritten", "outputRecords";
    RemoteBlocks: "Remote Blocks Fetched" => "shuffleReadMetrics/remoteBlocksFetched", "shuffleRemoteBlocksFetched";
    LocalBlocks: "Local Blocks Fetched" => "shuffleReadMetrics/localBlocksFetched", "shuffleLocalBlocksFetched";
    FetchWait: "Fetch Wait Time" => "shuffleReadMetrics/fetchWaitTime", "shuffleFetchWaitTime";
    RemoteBytes: "Remote Bytes Read" => "shuffleReadMetrics/remoteBytesRead", "shuffleRemoteBytesRead";
    BytesToDisk: "Remote Bytes Read To Disk" => "shuffleReadMetrics/remoteBytesReadToDisk", "shuffleRemoteBytesReadToDisk";
    LocalBytes: "Local Bytes Read" => "shuffleReadMetrics/localBytesRead", "shuffleLocalBytesRead";
    ShuffleReadRows: "Total Records Read" => "shuffleReadMetrics/recordsRead", "shuffleReadRecords";
    ShuffleWriteBytes: "Shuffle Bytes Written" => "shuffleWriteMetrics/bytesWritten", "shuffleWriteBytes";
    ShuffleWriteTime: "Shuffle Write Time" => "shuffleWriteMetrics/writeTime", "shuffleWriteTime";
    ShuffleWriteRows: "Shuffle Records Written" => "shuffleWriteMetrics/recordsWritten", "shuffleWriteRecords";
}

#[derive(Clone, Debug, Default)]
pub struct Metrics([i64; Metric::ALL.len()]);

impl Metrics {
    pub fn shuffle_read_bytes(&self) -> i64 {
        self[Metric::LocalBytes] + self[Metric::RemoteBytes]
    }

    /// From files and from shuffles.
    pub fn read_bytes(&self) -> i64 {
        self[Metric::InputBytes] + self.shuffle_read_bytes()
    }

    pub fn read_rows(&self) -> i64 {
        self[Metric::InputRows] + self[Metric::ShuffleReadRows]
    }

    pub fn written_rows(&self) -> i64 {
        self[Metric::OutputRows] + self[Metric::ShuffleWriteRows]
    }
}

impl Index<Metric> for Metrics {
    type Output = i64;

    fn index(&self, metric: Metric) -> &i64 {
        &self.0[metric as usize]
    }
}

impl AddAssign<&Self> for Metrics {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = (*own + other).min(MAX_VALUE));
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut metrics = Self::default();
        deserializer.deserialize_map(Filler(&mut metrics)).map(|()| metrics)
    }
}

/// No two groups have a key in common, so their nesting does not matter.
struct Filler<'a>(&'a mut Metrics);

impl<'de> DeserializeSeed<'de> for Filler<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Filler<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("task metrics")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Key>()? {
            match (key.metric(), key) {
                (Some(metric), _) => self.0.0[metric as usize] = map.next_value::<i64>()?.clamp(0, MAX_VALUE),
                (_, Key::Group) => map.next_value_seed(Filler(self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
