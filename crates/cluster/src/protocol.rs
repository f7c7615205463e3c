//! What the driver and an executor say to each other. Both are the same binary, so nothing here is versioned.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use favilla_common::errors::internal;
use favilla_common::{Config, Result};
use favilla_events::TaskMetrics;
use favilla_events::notice::Notice;
use favilla_operators::accumulated::Source;
use favilla_operators::batches;
use favilla_operators::routing::KeySample;
use favilla_operators::stages::Attempt;
use favilla_planner::stages::StagePlan;
use favilla_planner::stages::rehearsal::Observations;
use favilla_shuffle::{Home, MapOutput, Portion};
use favilla_sources::cached::Summary;
use favilla_sources::{WriteTask, WrittenFile};
use serde::{Deserialize, Serialize};

use crate::job_files::JobFile;

/// Also names the stage's shuffle.
pub(crate) type StageId = u32;

/// One attempt at a task, unique in the application.
pub(crate) type AttemptId = u64;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToExecutor {
    File(JobFile),
    /// Follows the files, and comes before all else.
    Welcome(Config),
    /// The application has a Python function, which tasks are likely to call soon.
    WarmPython,
    /// A [`StageWork`], which the executor keeps until it is told to forget it.
    Stage {
        stage: StageId,
        work: Blob,
    },
    Run {
        attempt: Attempt,
        partition: usize,
    },
    /// `None` if the driver no longer has the item.
    Piece {
        request: u64,
        piece: Option<Blob>,
    },
    Kill {
        attempt: AttemptId,
    },
    /// `None` if some of the input has been lost.
    Located {
        request: u64,
        portions: Option<Vec<Portion>>,
    },
    Forget {
        stage: StageId,
    },
    RemoveOutput {
        stage: StageId,
        /// False if another executor in the same folder removes them.
        with_files: bool,
    },
    SendLog,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToDriver {
    Hello {
        id: String,
    },
    Ready {
        cores: usize,
        home: Home,
    },
    /// The end of its log, or where that is.
    Log(String),
    /// Asks where one part of a stage's read is now.
    Locate {
        request: u64,
        stage: StageId,
        read: usize,
        part: usize,
    },
    Notice {
        attempt: AttemptId,
        notice: Notice,
    },
    /// Asks for a piece of a closure, a broadcast or an artifact.
    Fetch {
        request: u64,
        name: String,
        offset: u64,
    },
    /// Comes before the report of the task that made the updates.
    Accumulated {
        stage: StageId,
        source: Source,
        updates: Blob,
    },
    /// In a rehearsal, comes before the report of the task.
    Observed {
        stage: StageId,
        observations: Box<Observations>,
    },
    Done {
        attempt: AttemptId,
        outcome: Result<TaskOutput>,
        metrics: Box<TaskMetrics>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StageWork {
    pub plan: StagePlan,
    pub config: Config,
    /// The schema and the number of parts of each read.
    pub reads: Vec<(Blob, usize)>,
    pub sink: Sink,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Sink {
    /// An output of up to this size travels in the task's report.
    Shuffle {
        inline_bytes: usize,
    },
    /// Map output for later queries, of which the executor may also keep a copy in memory.
    Cache {
        in_memory: bool,
    },
    Files(Box<WriteTask>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum TaskOutput {
    Rows {
        output: MapOutput,
        /// Plans do not list the states of a partial aggregate, so readers learn them from this.
        schema: Blob,
        sample: Option<KeySample>,
        /// Of cached rows.
        summary: Option<Summary>,
        /// Tells whether a later attempt gave the same rows, where that is not certain.
        fingerprint: u64,
    },
    Files(Vec<WrittenFile>),
}

impl TaskOutput {
    pub fn map(&self) -> Option<&MapOutput> {
        if let Self::Rows { output, .. } = self { Some(output) } else { None }
    }
}

/// Bytes that are copied as a whole, where serde would take a `Vec<u8>` one at a time.
#[derive(Clone, Default)]
pub(crate) struct Blob(pub std::sync::Arc<[u8]>);

impl Blob {
    pub fn of_schema(schema: &SchemaRef) -> Result<Self> {
        Ok(Self(batches::encode(&[RecordBatch::new_empty(schema.clone())])?.into()))
    }

    pub fn to_schema(&self) -> Result<SchemaRef> {
        batches::decode(&self.0)?.first().map(RecordBatch::schema).ok_or_else(|| internal("A schema is missing"))
    }
}

impl Serialize for Blob {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(<&[u8]>::deserialize(deserializer)?.into()))
    }
}

impl StageWork {
    pub fn encode(&self) -> Result<Blob> {
        let bytes =
            postcard::to_stdvec(self).map_err(|error| internal(format_args!("A stage was not written: {error}")))?;
        Ok(Blob(bytes.into()))
    }

    pub fn decode(blob: &Blob) -> Result<Self> {
        postcard::from_bytes(&blob.0).map_err(|error| internal(format_args!("A stage could not be read: {error}")))
    }
}
