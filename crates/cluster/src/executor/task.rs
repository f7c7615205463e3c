//! Runs the tasks of one stage in an executor.

use std::sync::Arc;

use favilla_common::Result;
use favilla_common::settings::LOCAL_DIR;
use favilla_events::{Metric, meter};
use favilla_operators::Pipeline;
use favilla_operators::routing::fingerprint;
use favilla_operators::tasks::TaskCounters;
use favilla_planner::QueryControl;
use favilla_planner::stages::RunningStage;
use favilla_shuffle::Writer;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::Executor;
use crate::protocol::{AttemptId, Blob, Sink, StageId, StageWork, TaskOutput, ToDriver};

pub(super) struct Stage {
    id: StageId,
    work: Blob,
    built: Mutex<Option<Arc<Built>>>,
    counters: Arc<TaskCounters>,
}

/// What the first task builds and the others share, so that an executor fetches a broadcast once.
struct Built {
    work: StageWork,
    operators: RunningStage,
    depends_on_order: bool,
    _stops_scans: DropGuard,
}

impl Stage {
    pub fn new(id: StageId, work: Blob) -> Self {
        Self { id, work, built: Mutex::default(), counters: Arc::default() }
    }

    /// Passes on what Python functions have added to accumulators.
    pub fn send_updates(&self, executor: &Executor) {
        self.counters.accumulated.send(|source, updates| {
            executor.driver.send(ToDriver::Accumulated { stage: self.id, source, updates: Blob(updates.into()) });
        });
    }

    /// Called after a failure, which the shared operators may have kept as their result.
    pub fn reset(&self) {
        *self.built.lock() = None;
    }

    pub async fn run(&self, executor: &Arc<Executor>, attempt: AttemptId, partition: usize) -> Result<TaskOutput> {
        let built = self.built(executor)?;
        let Built { work, operators, depends_on_order, .. } = &*built;
        let mut rows = operators.rows.open(partition);
        let inline_bytes = match &work.sink {
            Sink::Files(files) => return Ok(TaskOutput::Files(files.run(partition, rows).await?)),
            Sink::Shuffle { inline_bytes } => *inline_bytes,
        };
        let partitions = operators.output_partitions;
        let mut writer = Writer::new(&executor.home, self.id, attempt, partitions, inline_bytes, &work.config)?;
        let mut router = operators.routing.as_ref().map(|routing| routing(partition));
        let (mut sampler, mut hash) = (work.plan.sampler()?, 0_u64);
        while let Some(batch) = rows.try_next().await? {
            let targets = router.as_mut().map(|route| route(&batch)).transpose()?;
            sampler.iter_mut().try_for_each(|sampler| sampler.add(&batch))?;
            if *depends_on_order {
                hash = hash.wrapping_add(fingerprint(&batch, targets.as_deref())?);
            }
            writer.write(batch, targets)?;
        }
        let output = writer.finish()?;
        let schema = Blob::of_schema(&operators.rows.schema)?;
        Ok(TaskOutput::Rows { output, schema, sample: sampler.map(|sampler| sampler.finish()), fingerprint: hash })
    }

    fn built(&self, executor: &Arc<Executor>) -> Result<Arc<Built>> {
        let mut built = self.built.lock();
        if let Some(built) = &*built {
            return Ok(built.clone());
        }
        let (mut work, control) =
            (StageWork::decode(&self.work)?, QueryControl { tasks: self.counters.clone(), ..QueryControl::default() });
        // That is the driver's. Spills go to this process's temporary folder, which its worker chose and will remove.
        work.config.unset(LOCAL_DIR.key());
        let read = |(read, (schema, parts)): (usize, &(Blob, usize))| self.read(executor, read, schema, *parts);
        let reads = work.reads.iter().enumerate().map(read).try_collect()?;
        let query = executor.compute.query(&work.config, &control)?;
        let operators = work.plan.lower(reads, &work.config, control.scan_context(), &query)?;
        let (depends_on_order, _stops_scans) = (work.plan.depends_on_order(), control.cancellation.drop_guard());
        Ok(built.insert(Arc::new(Built { work, operators, depends_on_order, _stops_scans })).clone())
    }

    fn read(&self, executor: &Arc<Executor>, read: usize, schema: &Blob, parts: usize) -> Result<Pipeline> {
        let (executor, stage, schema) = (executor.clone(), self.id, schema.to_schema()?);
        let rows = Pipeline::new(schema.clone(), parts, move |part| {
            let (executor, schema) = (executor.clone(), schema.clone());
            let located = async move {
                let portions = meter::wait(Metric::FetchWaitTime, executor.locate(stage, read, part)).await?;
                Ok(executor.reader.read(portions, schema))
            };
            located.try_flatten_stream().boxed()
        });
        Ok(rows.rebatched())
    }
}
