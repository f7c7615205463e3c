//! Ballista's scheduler, which queues tasks and gives each its turn on an executor's slot. Every workaround is here.
//!
//! - Its recovery from a lost executor reruns finished tasks, and across stages reads both attempts. So a job is a batch
//!   of tasks of one stage, every task reports success, and an executor that has gone is merely offered no more.
//! - Its own way to launch tasks has no TLS, and its polling can stall for a second or drop a report. So we are its
//!   launcher, in process, and the task travels over our link.
//! - It binds jobs in no fixed order and to any executor. [`Slots`] makes that first come, first served, and keeps a
//!   task away from given executors.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::Schema;
use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::{BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, TaskSchedulingPolicy};
use ballista_core::error::Result as Outcome;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorHeartbeat, MultiTaskDefinition, SuccessfulTask, TaskStatus, UpdateTaskStatusParams, task_status,
};
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata, ExecutorSpecification};
use ballista_core::utils::default_config_producer;
use ballista_scheduler::cluster::memory::InMemoryClusterState;
use ballista_scheduler::cluster::{BallistaCluster, BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::{SchedulerServer, timestamp_secs};
use ballista_scheduler::state::executor_manager::ExecutorManager;
use ballista_scheduler::state::task_manager::{JobInfoCache, TaskLauncher};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use favilla_common::Result;
use favilla_common::errors::internal;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::mpsc;

pub(super) struct Scheduler {
    server: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    session: Arc<SessionContext>,
    slots: Arc<Slots>,
}

/// Tasks that want a slot each.
pub(super) struct Request {
    pub tasks: Vec<usize>,
    pub avoid: Avoid,
    pub placements: mpsc::UnboundedSender<Placement>,
}

pub(super) enum Avoid {
    /// These executors, unless there are no others.
    IfPossible(Vec<String>),
    Always(String),
    /// All but this executor, until the wait is over.
    AllBut(String, Arc<Wait>),
}

/// How long tasks wait for the executor that they prefer. It starts anew whenever one of them gets its turn there.
pub(super) struct Wait {
    pub patience: Duration,
    pub since: Mutex<Instant>,
}

/// A task's turn on an executor, which may have gone meanwhile. Dropping it frees the slot.
pub(super) struct Placement {
    pub task: usize,
    pub executor: String,
    pub is_speculative: bool,
    status: TaskStatus,
    reports: mpsc::UnboundedSender<UpdateTaskStatusParams>,
}

impl Drop for Placement {
    fn drop(&mut self) {
        let task_status = vec![std::mem::take(&mut self.status)];
        self.reports.send(UpdateTaskStatusParams { executor_id: self.executor.clone(), task_status }).ok();
    }
}

impl Scheduler {
    pub async fn start() -> Result<Self> {
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PushStaged,
            task_distribution: TaskDistributionPolicy::RoundRobin,
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 1,
            ..SchedulerConfig::default()
        };
        let (reports, mut reported) = mpsc::unbounded_channel();
        let slots =
            Arc::new(Slots { reports, state: Default::default(), usable: Mutex::default(), queue: Default::default() });
        let jobs = BallistaCluster::new_from_config(&config).await.map_err(internal)?.job_state();
        let mut server = SchedulerServer::new_with_task_launcher(
            "driver".into(),
            BallistaCluster::new(slots.clone(), jobs),
            BallistaCodec::default(),
            Arc::new(config),
            Arc::new(NoopMetricsCollector::default()),
            slots.clone(),
        );
        server.init().await.map_err(internal)?;
        let listener = server.clone();
        tokio::spawn(async move {
            while let Some(report) = reported.recv().await {
                SchedulerGrpc::update_task_status(&listener, tonic::Request::new(report)).await.ok();
            }
        });
        let settings = default_config_producer().set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
        let session = SessionContext::new_with_state(SessionStateBuilder::new().with_config(settings).build());
        Ok(Self { server, session: Arc::new(session), slots })
    }

    /// The executor gets tasks once it is made usable.
    pub async fn add_executor(&self, id: &str, slots: usize) -> Result<()> {
        let vcores = slots as u32;
        let metadata = ExecutorMetadata {
            id: id.into(),
            host: String::new(),
            port: 0,
            grpc_port: 0,
            specification: ExecutorSpecification { vcores },
            os_info: Default::default(),
        };
        let data = ExecutorData { executor_id: id.into(), total_vcores: vcores, available_vcores: vcores };
        self.slots.register_executor(metadata, data).await.map_err(internal)
    }

    pub fn set_usable(&self, executors: HashSet<String>) {
        *self.slots.usable.lock() = executors;
        self.look_again();
    }

    pub fn look_again(&self) {
        let any = self.slots.usable.lock().iter().next().cloned();
        // An empty report is the one public way to make it look at its queue again.
        if let Some(executor_id) = any {
            self.slots.reports.send(UpdateTaskStatusParams { executor_id, task_status: vec![] }).ok();
        }
    }

    pub async fn submit(&self, mut request: Request) -> Result<()> {
        let partitions = vec![vec![]; request.tasks.len()];
        let plan = MemorySourceConfig::try_new_exec(&partitions, Arc::new(Schema::empty()), None).map_err(internal)?;
        request.tasks.reverse();
        // Held until the job's id is known, since its tasks may be bound at once.
        let mut queue = self.slots.queue.lock().await;
        let job =
            self.server.submit_physical_plan("tasks", self.session.clone(), plan, None).await.map_err(internal)?;
        let turn = queue.last_key_value().map_or(0, |(turn, _)| turn + 1);
        queue.insert(turn, (job, request));
        Ok(())
    }
}

/// Ballista's table of free slots, and its launcher.
struct Slots {
    state: InMemoryClusterState,
    usable: Mutex<HashSet<String>>,
    /// The jobs that have tasks left to launch, oldest first.
    queue: tokio::sync::Mutex<BTreeMap<u64, (JobId, Request)>>,
    reports: mpsc::UnboundedSender<UpdateTaskStatusParams>,
}

impl Request {
    fn allowed(&self, usable: &HashSet<String>) -> HashSet<String> {
        let without = |avoided: &[String]| usable.iter().filter(|id| !avoided.contains(id)).cloned().collect();
        match &self.avoid {
            // Nobody waits for these any more, and any slot can pass over them.
            _ if self.placements.is_closed() => usable.clone(),
            Avoid::Always(executor) => without(std::slice::from_ref(executor)),
            Avoid::AllBut(preferred, wait)
                if usable.contains(preferred) && wait.since.lock().elapsed() < wait.patience =>
            {
                [preferred.clone()].into()
            }
            Avoid::AllBut(..) => usable.clone(),
            Avoid::IfPossible(avoided) if usable.iter().all(|id| avoided.contains(id)) => usable.clone(),
            Avoid::IfPossible(avoided) => without(avoided),
        }
    }
}

#[async_trait]
impl TaskLauncher for Slots {
    async fn launch_tasks(
        &self,
        executor: &ExecutorMetadata,
        definitions: Vec<MultiTaskDefinition>,
        _: &ExecutorManager,
    ) -> Outcome<HashSet<JobId>> {
        let mut queue = self.queue.lock().await;
        for MultiTaskDefinition { task_ids, job_id, stage_id, stage_attempt_num, .. } in definitions {
            let Some((_, request)) = queue.values_mut().find(|(job, _)| job.as_str() == job_id) else { continue };
            for (id, task) in task_ids.into_iter().zip(std::iter::from_fn(|| request.tasks.pop())) {
                let success = SuccessfulTask { executor_id: executor.id.clone(), ..Default::default() };
                let (job_id, status) = (job_id.clone(), Some(task_status::Status::Successful(success)));
                let status = TaskStatus {
                    task_id: id.task_id,
                    job_id,
                    stage_id,
                    stage_attempt_num,
                    status,
                    ..Default::default()
                };
                if let Avoid::AllBut(preferred, wait) = &request.avoid
                    && *preferred == executor.id
                {
                    *wait.since.lock() = Instant::now();
                }
                let is_speculative = matches!(request.avoid, Avoid::Always(_));
                let (executor, reports) = (executor.id.clone(), self.reports.clone());
                request.placements.send(Placement { task, executor, is_speculative, status, reports }).ok();
            }
        }
        queue.retain(|_, (_, request)| !request.tasks.is_empty());
        Ok(HashSet::new())
    }
}

#[async_trait]
impl ClusterState for Slots {
    async fn bind_schedulable_tasks(
        &self,
        policy: TaskDistributionPolicy,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
        usable: Option<HashSet<String>>,
    ) -> Outcome<Vec<BoundTask>> {
        let (usable, mut bound) = (usable.unwrap_or_default(), Vec::new());
        let turn =
            |(id, request): &(JobId, Request)| Some((id.clone(), jobs.get(id)?.clone(), request.allowed(&usable)));
        let turns = self.queue.lock().await.values().filter_map(turn).collect_vec();
        for (id, job, allowed) in turns {
            let only = Arc::new(HashMap::from([(id, job)]));
            bound.extend(self.state.bind_schedulable_tasks(policy.clone(), only, Some(allowed)).await?);
        }
        Ok(bound)
    }

    /// The link has its own heartbeats. To Ballista a usable executor is always alive, and no other exists.
    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        let fresh = |id: &String| {
            Some((id.clone(), ExecutorHeartbeat { timestamp: timestamp_secs(), ..self.get_executor_heartbeat(id)? }))
        };
        self.usable.lock().iter().filter_map(fresh).collect()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.state.get_executor_heartbeat(id)
    }

    async fn unbind_tasks(&self, slots: Vec<ExecutorSlot>) -> Outcome<()> {
        self.state.unbind_tasks(slots).await
    }

    async fn register_executor(&self, metadata: ExecutorMetadata, data: ExecutorData) -> Outcome<()> {
        self.state.register_executor(metadata, data).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Outcome<()> {
        self.state.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Outcome<ExecutorMetadata> {
        self.state.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.state.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Outcome<()> {
        self.state.save_executor_heartbeat(heartbeat).await
    }

    async fn remove_executor(&self, id: &str) -> Outcome<()> {
        self.state.remove_executor(id).await
    }

    async fn cluster_state_events(&self) -> Outcome<ClusterStateEventStream> {
        self.state.cluster_state_events().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Placements = mpsc::UnboundedReceiver<Placement>;

    async fn cluster(executors: &[&str]) -> Scheduler {
        let scheduler = Scheduler::start().await.unwrap();
        for id in executors {
            scheduler.add_executor(id, 1).await.unwrap();
        }
        scheduler.set_usable(executors.iter().map(|id| id.to_string()).collect());
        scheduler
    }

    async fn submit(scheduler: &Scheduler, tasks: usize, avoid: Avoid) -> Placements {
        let (placements, placed) = mpsc::unbounded_channel();
        scheduler.submit(Request { tasks: (0..tasks).collect(), avoid, placements }).await.unwrap();
        placed
    }

    async fn next(placed: &mut Placements) -> Option<Placement> {
        tokio::time::timeout(Duration::from_secs(30), placed.recv()).await.expect("the scheduler hangs")
    }

    fn anywhere() -> Avoid {
        Avoid::IfPossible(vec![])
    }

    /// Why Ballista is never told of a loss: it takes back the finished tasks of that executor too.
    #[tokio::test]
    async fn ballista_would_run_finished_tasks_again() {
        let scheduler = cluster(&["a"]).await;
        let mut placed = submit(&scheduler, 2, anywhere()).await;
        drop(next(&mut placed).await);
        let running = next(&mut placed).await.unwrap();
        let (tasks, job) = (&scheduler.server.state.task_manager, JobId::from(running.status.job_id.clone()));
        assert_eq!(tasks.get_available_task_count(&job).await.unwrap(), 0);
        tasks.executor_lost("a").await.unwrap();
        assert_eq!(tasks.get_available_task_count(&job).await.unwrap(), 2);
    }

    #[tokio::test]
    async fn each_task_is_placed_once_although_its_executor_goes() {
        let scheduler = cluster(&["a"]).await;
        let mut placed = submit(&scheduler, 4, anywhere()).await;
        drop(next(&mut placed).await);
        let running = next(&mut placed).await;
        scheduler.add_executor("b", 1).await.unwrap();
        scheduler.set_usable(["b".into()].into());
        drop(running);
        let mut rest = Vec::new();
        while let Some(placement) = next(&mut placed).await {
            rest.push((placement.task, placement.executor.clone()));
        }
        assert_eq!(rest, [(2, "b".into()), (3, "b".into())]);
    }

    #[tokio::test]
    async fn jobs_take_turns_in_order_and_abandoned_ones_free_their_slots() {
        let scheduler = cluster(&["a"]).await;
        let mut held = next(&mut submit(&scheduler, 50, anywhere()).await).await;
        let mut jobs = Vec::new();
        for _ in 0..8 {
            jobs.push(submit(&scheduler, 1, anywhere()).await);
        }
        while scheduler.server.running_job_number() < 9 {
            tokio::task::yield_now().await;
        }
        for placed in &mut jobs {
            drop(held);
            held = next(placed).await;
            assert!(held.is_some());
        }
    }

    #[tokio::test]
    async fn a_task_waits_for_the_executor_that_it_prefers_but_not_for_ever() {
        let scheduler = cluster(&["a", "b"]).await;
        let wait = Arc::new(Wait { patience: Duration::from_secs(60), since: Instant::now().into() });
        let mut placed = submit(&scheduler, 5, Avoid::AllBut("b".into(), wait.clone())).await;
        for _ in 0..3 {
            assert_eq!(next(&mut placed).await.unwrap().executor, "b");
        }
        let _busy = next(&mut placed).await;
        *wait.since.lock() -= wait.patience;
        scheduler.look_again();
        assert_eq!(next(&mut placed).await.unwrap().executor, "a");
    }

    #[tokio::test]
    async fn a_task_avoids_an_executor_while_there_is_another() {
        let scheduler = cluster(&["a", "b"]).await;
        let mut placed = submit(&scheduler, 6, Avoid::IfPossible(vec!["a".into()])).await;
        for _ in 0..6 {
            assert_eq!(next(&mut placed).await.unwrap().executor, "b");
        }
        scheduler.set_usable(["a".into()].into());
        let mut placed = submit(&scheduler, 1, Avoid::IfPossible(vec!["a".into()])).await;
        assert_eq!(next(&mut placed).await.unwrap().executor, "a");
    }
}
