//! Runs physical plans on this process's compute threads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::errors::cancelled;
use favilla_common::{Config, Fields, Result};
use favilla_events::Events;
use favilla_operators::Pipeline;
use favilla_operators::memory::Share;
use favilla_operators::stages::Report;
use favilla_operators::tasks::{Query, RESULT_BATCHES, catch_panic, received};
use favilla_plan::{CachedRows, StorageLevel, WriteRequest};
use favilla_sources::WriteJob;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::lowering::lower;
use crate::settings::SERIALIZE_PLANS;
use crate::{Compute, PhysicalPlan, QueryControl, kept};

pub struct LocalBackend {
    compute: Compute,
    max_task_failures: usize,
    events: Events,
}

impl LocalBackend {
    pub fn new(compute: Compute, max_task_failures: usize, events: Events) -> Self {
        Report::add_executor(&events, compute.slots());
        Self { compute, max_task_failures, events }
    }

    /// The rows of all partitions, in order. The work stops when the stream is dropped or the query is cancelled.
    pub fn execute(
        &self,
        plan: &PhysicalPlan,
        config: &Config,
        control: QueryControl,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let query = match self.query("query", plan, config, &control) {
            Ok(query) => query,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let (sender, batches) = mpsc::channel(RESULT_BATCHES);
        let (plan, config) = (plan.clone(), config.clone());
        let driver = self.compute.threads().spawn(async move {
            let _share = Share::take();
            let send_all = async { query.send_result(prepare(&plan, &config, &control, &query).await?, &sender).await };
            let outcome = control.unless_cancelled(send_all).await;
            if let Err(error) = finish(query, outcome) {
                sender.send(Err(error)).await.ok();
            }
        });
        received(batches, AbortOnDropHandle::new(driver))
    }

    /// Writes each partition in a task of its own and commits, or else leaves the target as it was.
    pub async fn write(
        &self,
        plan: &PhysicalPlan,
        schema: &Fields,
        request: &WriteRequest,
        config: &Config,
        control: QueryControl,
    ) -> Result<()> {
        let (control, _cancels) = control.cancelled_on_drop();
        let query = self.query("write", plan, config, &control)?;
        let (plan, schema, request, config) = (plan.clone(), schema.clone(), request.clone(), config.clone());
        let reported = query.clone();
        let job = async move {
            let _share = Share::take();
            let Some(job) = WriteJob::begin(&request, &schema, &config).await? else { return Ok(()) };
            let writer = job.task();
            let write_all = async {
                let root = prepare(&plan, &config, &control, &query).await?;
                let partitions = root.partitions;
                let write_one = move |partition| {
                    let (writer, batches) = (writer.clone(), root.open(partition));
                    async move { writer.run(partition, batches).await }
                };
                query.run_stage("write", partitions, write_one).await
            };
            let written = control.unless_cancelled(write_all).await;
            // A task that is still stopping could add a file after the clean-up.
            query.tracker.close();
            query.tracker.wait().await;
            job.settle(written.map(|files| files.into_iter().flatten().collect())).await
        };
        let job = catch_panic(job).map(|outcome| finish(reported, outcome));
        self.compute.threads().spawn(job).await.unwrap_or_else(|_| Err(cancelled()))
    }

    /// Runs the plan, and keeps its partitions in this process.
    pub async fn keep(
        &self,
        plan: &PhysicalPlan,
        level: StorageLevel,
        config: &Config,
        control: QueryControl,
    ) -> Result<CachedRows> {
        let query = self.query("cache", plan, config, &control)?;
        let (plan, config) = (plan.clone(), config.clone());
        let job = async move {
            let _share = Share::take();
            let keep = async {
                let rows = prepare(&plan, &config, &control, &query).await?;
                kept::keep(rows, &plan, level, &config, &query).await
            };
            let outcome = control.unless_cancelled(keep).await;
            finish(query, outcome)
        };
        self.compute.threads().spawn(job).await.unwrap_or_else(|_| Err(cancelled()))
    }

    fn query(&self, kind: &str, plan: &PhysicalPlan, config: &Config, control: &QueryControl) -> Result<Arc<Query>> {
        let plain = self.compute.plain_query(config, control)?;
        let report =
            self.events.is_on().then(|| Report::new(self.events.job(control.request(kind), plan.for_events())));
        Ok(Arc::new(Query { max_task_failures: self.max_task_failures, has_all_partitions: true, report, ..plain }))
    }
}

/// Takes the query, whose job ends when it is dropped, so that the job is over before the client hears of it.
fn finish<T>(query: Arc<Query>, outcome: Result<T>) -> Result<T> {
    if let Some(report) = &query.report {
        report.set_outcome(outcome.as_ref().map(drop).map_err(Clone::clone));
    }
    outcome
}

/// The caller must hold the plan while it runs: workers fetch its large closures, which no copy carries.
async fn prepare(plan: &PhysicalPlan, config: &Config, control: &QueryControl, query: &Arc<Query>) -> Result<Pipeline> {
    let cached = kept::readers(plan, &control.scan_context(), query);
    let is_copied = config.get(SERIALIZE_PLANS).unwrap_or(cfg!(debug_assertions));
    let plan = if is_copied { &PhysicalPlan::from_bytes(&plan.to_bytes()?)? } else { plan };
    lower(plan, config, control.scan_context(), query, cached, query.report.is_some()).await
}
