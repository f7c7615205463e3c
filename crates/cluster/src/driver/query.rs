//! Runs one query: each stage as soon as the plan has it ready, and then the result.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use favilla_common::errors::{cancelled, internal};
use favilla_common::{Config, Error, Fields, Result, rehearsal};
use favilla_events::{Job, Request};
use favilla_operators::Batches;
use favilla_operators::disk::Disk;
use favilla_operators::memory::buffer_bytes;
use favilla_operators::store::Store;
use favilla_operators::tasks::{catch_panic, received};
use favilla_plan::{StorageLevel, WriteRequest};
use favilla_planner::stages::{self, Role, StagedPlan};
use favilla_planner::{PhysicalPlan, QueryControl, only_value};
use favilla_shuffle::FetchFailure;
use favilla_sources::{WriteJob, WriteTask, WrittenFile};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::Driver;
use super::kept::Kept;
use super::stage::Stage;
use crate::errors::output_changed;
use crate::protocol::{Sink, TaskOutput};
use crate::settings::MAX_STAGE_ATTEMPTS;

/// A result travels in its tasks' reports if it is below these sizes, for one task and for all.
const INLINE_TASK_BYTES: usize = 1 << 20;
const INLINE_BYTES: usize = 64 << 20;

/// A result partition up to this size is fetched whole before the client gets any of it, so that losing it is harmless.
const HELD_BYTES: u64 = 256 << 20;

/// How long a write waits for killed tasks, which could add a file after the clean-up. Their executor may be frozen.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

type Sender = mpsc::Sender<Result<RecordBatch>>;

/// Where the rows of the last stage go.
#[derive(Clone, Copy)]
enum Destination<'a> {
    Driver,
    Files(&'a WriteTask),
    LaterQueries { in_memory: bool },
}

pub(super) struct Query {
    pub driver: Arc<Driver>,
    pub config: Config,
    pub control: QueryControl,
    pub job: Job,
    /// Counts the attempts that executors have yet to report.
    pub attempts: TaskTracker,
    plan: PhysicalPlan,
}

impl Query {
    pub fn new(
        driver: &Arc<Driver>,
        request: Request,
        plan: &PhysicalPlan,
        config: &Config,
        control: QueryControl,
    ) -> Arc<Self> {
        let (job, attempts) = (driver.events.job(request, plan.for_events()), TaskTracker::new());
        Arc::new(Self { driver: driver.clone(), config: config.clone(), control, job, attempts, plan: plan.clone() })
    }

    pub fn end<T>(&self, outcome: Result<T>) -> Result<T> {
        self.job.end(outcome.as_ref().err());
        outcome
    }

    /// Gives the plan as it was run.
    pub async fn send_rows(self: &Arc<Self>, sender: &Sender) -> Result<PhysicalPlan> {
        let mut tries = 0;
        loop {
            let mut has_sent = false;
            let attempt = async {
                let (result, plan) = self.run_to_result(Destination::Driver).await?;
                let mut batches = rows_of(result);
                while let Some(batch) = batches.try_next().await? {
                    has_sent = true;
                    sender.send(Ok(batch)).await.map_err(|_| cancelled())?;
                }
                Ok(plan)
            };
            match attempt.await {
                Err(error) if !has_sent && self.should_start_over(&error, &mut tries) => {}
                outcome => return outcome,
            }
        }
    }

    pub async fn write(self: &Arc<Self>, schema: &Fields, request: &WriteRequest) -> Result<()> {
        let Some(job) = WriteJob::begin(request, schema, &self.config).await? else { return Ok(()) };
        let written = self.control.unless_cancelled(self.write_files(job.task())).await;
        self.attempts.close();
        tokio::time::timeout(KILL_PATIENCE, self.attempts.wait()).await.ok();
        job.settle(written).await
    }

    async fn write_files(self: &Arc<Self>, task: WriteTask) -> Result<Vec<WrittenFile>> {
        let mut tries = 0;
        let (outputs, growth) = loop {
            let attempt = async {
                let stage = self.run_to_result(Destination::Files(&task)).await?.0;
                Ok::<_, Error>((stage.outputs().await?, stage.growth().rows))
            };
            match attempt.await {
                Err(error) if self.should_start_over(&error, &mut tries) => {}
                outcome => break outcome?,
            }
        };
        let files = |output| if let TaskOutput::Files(files) = output { files } else { vec![] };
        let files: Vec<_> = outputs.into_iter().flat_map(files).collect();
        if let Some(rehearsal) = rehearsal::current() {
            rehearsal.wrote(files.iter().map(|file| &*file.path), growth);
        }
        Ok(files)
    }

    pub async fn keep(self: &Arc<Self>, level: StorageLevel) -> Result<Kept> {
        let mut tries = 0;
        loop {
            let attempt = async {
                let stage = self.run_to_result(Destination::LaterQueries { in_memory: level.memory }).await?.0;
                stage.written().await.map(|written| Kept::new(stage, written, level))
            };
            match attempt.await {
                Err(error) if self.should_start_over(&error, &mut tries) => {}
                outcome => return outcome,
            }
        }
    }

    /// Rows of two different attempts at a stage must never meet, so all that was computed from the first is dropped.
    fn should_start_over(&self, error: &Error, tries: &mut usize) -> bool {
        *tries += 1;
        let should = error.is(&output_changed(0).condition) && *tries < self.config.get(MAX_STAGE_ATTEMPTS).get();
        if should {
            tracing::warn!("A lost task gave other rows when it ran again, so its query starts over.");
        }
        should
    }

    /// Runs every stage but the last, and gives that one with the final plan.
    async fn run_to_result(self: &Arc<Self>, destination: Destination<'_>) -> Result<(Arc<Stage>, PhysicalPlan)> {
        let mut plan = StagedPlan::new(&self.plan, &self.config, self.driver.size());
        let (mut stages, mut running) = (HashMap::new(), FuturesUnordered::new());
        for (key, rows) in stages::cached_stages(&self.plan) {
            let kept = Kept::of(rows)?;
            stages.insert(key, kept.stage.clone());
            plan.finish(key, kept.written());
        }
        if let Some(rehearsal) = rehearsal::current() {
            plan.sample_inputs(rehearsal);
        }
        loop {
            let ready = plan.ready();
            if self.driver.events.is_on() && ready.iter().any(|stage| stage.role == Role::Result) {
                self.job.revise(plan.current().for_events());
            }
            for mut planned in ready {
                let (key, role) = (planned.key, planned.role);
                let sink = match (role, destination) {
                    (Role::Result, Destination::Files(task)) => Sink::Files(Box::new(task.clone())),
                    (Role::Result, Destination::LaterQueries { in_memory }) => {
                        planned.role = Role::Exchange;
                        Sink::Cache { in_memory }
                    }
                    _ => Sink::Shuffle { inline_bytes: inline_bytes(&planned) },
                };
                let stage = Stage::new(self, planned, sink, &stages)?;
                if role == Role::Result {
                    return Ok((stage, plan.current()));
                }
                stages.insert(key, stage.clone());
                running.push(async move {
                    Ok::<_, Error>(match role {
                        Role::Subquery => (key, Err(only_value(rows_of(stage)).await?)),
                        _ => (key, Ok(stage.written().await?)),
                    })
                });
            }
            match running.next().await.ok_or_else(|| internal("No stage of a query can start"))?? {
                (key, Ok(written)) => plan.finish(key, written),
                (key, Err(value)) => plan.bind(key, value),
            }
        }
    }
}

fn inline_bytes(stage: &stages::Stage) -> usize {
    if stage.role == Role::Exchange { 0 } else { INLINE_TASK_BYTES.min(buffer_bytes(INLINE_BYTES) / stage.tasks) }
}

/// Runs a stage, and gives the rows of each partition as soon as those before it are through.
fn rows_of(stage: Arc<Stage>) -> Batches {
    let (sender, batches) = mpsc::channel(1);
    let work = tokio::spawn(async move {
        let send_all = async {
            let mut running = Some(stage.spawn_completion());
            for partition in 0..stage.tasks() {
                while !send_partition(&stage, partition, &mut running, &sender).await? {}
                stage.release(partition);
            }
            // Lets the stage report its end.
            let Some(running) = running else { return Ok(()) };
            running.await.map_err(internal)?
        };
        if let Err(error) = catch_panic(send_all).await {
            sender.send(Err(error)).await.ok();
        }
    });
    received(batches, AbortOnDropHandle::new(work))
}

/// False if the partition was lost and has to be tried again.
async fn send_partition(
    stage: &Arc<Stage>,
    partition: usize,
    running: &mut Option<AbortOnDropHandle<Result<()>>>,
    sender: &Sender,
) -> Result<bool> {
    let output = tokio::select! {
        biased;
        output = stage.wait_for(partition) => output,
        ended = async { running.get_or_insert_with(|| stage.spawn_completion()).await } => {
            *running = None;
            return ended.map_err(internal)?.map(|()| false);
        }
    };
    let driver = &stage.query.driver;
    let mut batches = driver.reader.read(output.portion(0..1).into_iter().collect(), stage.schema().to_schema()?);
    if output.size(0).memory_bytes <= HELD_BYTES {
        let store = Store::new("a task's result", &Disk::new(&stage.query.config));
        batches = match store.write_all(batches).await {
            Ok(held) => Store::read(held),
            Err(error) => {
                let failure = FetchFailure::of(&error).ok_or_else(|| error.clone())?;
                driver.fetch_failed(failure, &error);
                return Ok(false);
            }
        };
    }
    while let Some(batch) = batches.try_next().await? {
        sender.send(Ok(batch)).await.map_err(|_| cancelled())?;
    }
    Ok(true)
}
