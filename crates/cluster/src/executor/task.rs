//! Runs the tasks of one stage in an executor.

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_common::settings::LOCAL_DIR;
use favilla_events::{Metric, meter};
use favilla_operators::batches::schema_of;
use favilla_operators::routing::fingerprint;
use favilla_operators::tasks::TaskCounters;
use favilla_operators::{Batches, Pipeline};
use favilla_planner::QueryControl;
use favilla_planner::stages::RunningStage;
use favilla_shuffle::{Portion, Writer};
use favilla_sources::cached::{Filling, Selection};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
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
        let (built, started) = (self.built(executor)?, Instant::now());
        let output = self.compute(&built, executor, attempt, partition).await?;
        if let Some(observations) = built.operators.observations(partition, started.elapsed()) {
            executor.driver.send(ToDriver::Observed { stage: self.id, observations });
        }
        Ok(output)
    }

    async fn compute(
        &self,
        built: &Built,
        executor: &Arc<Executor>,
        attempt: AttemptId,
        partition: usize,
    ) -> Result<TaskOutput> {
        let Built { work, operators, depends_on_order, .. } = built;
        let mut rows = operators.rows.open(partition);
        let (inline_bytes, mut copy) = match &work.sink {
            Sink::Files(files) => return Ok(TaskOutput::Files(files.run(partition, rows).await?)),
            Sink::Shuffle { inline_bytes } => (*inline_bytes, None),
            Sink::Cache { in_memory } => {
                rows = operators.rows.clone().rebatched().open(partition);
                (0, Some(executor.copies.start(self.id, *in_memory)))
            }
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
            copy.iter_mut().try_for_each(|copy| copy.push(batch.clone()))?;
            writer.write(batch, targets)?;
        }
        let output = writer.finish()?;
        let schema = Blob::of_schema(&operators.rows.schema)?;
        let (copy, summary) = copy.map(Filling::finish).unzip();
        copy.into_iter().for_each(|copy| executor.copies.add(self.id, attempt, copy));
        let sample = sampler.map(|sampler| sampler.finish());
        Ok(TaskOutput::Rows { output, schema, sample, summary, fingerprint: hash })
    }

    fn built(&self, executor: &Arc<Executor>) -> Result<Arc<Built>> {
        let mut built = self.built.lock();
        if let Some(built) = &*built {
            return Ok(built.clone());
        }
        let (mut work, control) =
            (StageWork::decode(&self.work)?, QueryControl { tasks: self.counters.clone(), ..QueryControl::default() });
        // Spills go to the folders that this executor's worker chose and will remove.
        work.config.set(LOCAL_DIR.key(), &executor.config.get(LOCAL_DIR).unwrap_or_default())?;
        let read = |(read, (schema, parts)): (usize, &(Blob, usize))| {
            self.read(executor, read, schema, *parts, work.plan.selection(read))
        };
        let reads = work.reads.iter().enumerate().map(read).try_collect()?;
        let query = executor.compute.query(&work.config, &control)?;
        let operators = work.plan.lower(reads, &work.config, control.scan_context(), &query)?;
        let (depends_on_order, _stops_scans) = (work.plan.depends_on_order(), control.cancellation.drop_guard());
        Ok(built.insert(Arc::new(Built { work, operators, depends_on_order, _stops_scans })).clone())
    }

    fn read(
        &self,
        executor: &Arc<Executor>,
        read: usize,
        schema: &Blob,
        parts: usize,
        selection: Option<&Selection>,
    ) -> Result<Pipeline> {
        let (executor, stage, stored) = (executor.clone(), self.id, schema.to_schema()?);
        let selection = selection.cloned().map(Arc::new);
        let output = selection.as_ref().map_or(stored.clone(), |selection| schema_of(&selection.output()));
        let rows = Pipeline::new(output.clone(), parts, move |part| {
            let (executor, stored, output) = (executor.clone(), stored.clone(), output.clone());
            let selection = selection.clone();
            let located = async move {
                let portions = meter::wait(Metric::FetchWaitTime, executor.locate(stage, read, part)).await?;
                let Some(selection) = selection else { return Ok(executor.reader.read(portions, stored)) };
                let cached = move |portion| read_cached(&executor, portion, &selection, &stored, &output);
                Ok(stream::iter(portions).flat_map(cached).boxed())
            };
            located.try_flatten_stream().boxed()
        });
        Ok(rows.rebatched())
    }
}

fn read_cached(
    executor: &Executor,
    portion: Portion,
    selection: &Arc<Selection>,
    stored: &SchemaRef,
    output: &SchemaRef,
) -> Batches {
    let copy = executor.copies.get(portion.origin());
    let from_file = || executor.reader.read(vec![portion], stored.clone());
    if let Some(copy) = copy {
        return copy.read(selection, output, from_file);
    }
    let (selection, output) = (selection.clone(), output.clone());
    from_file().map(move |batch| selection.pick(&batch?, &output)).boxed()
}
