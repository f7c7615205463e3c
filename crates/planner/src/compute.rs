//! The threads and the memory that this process runs tasks with, as the local backend or as an executor.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use favilla_common::errors::internal;
use favilla_common::settings::local_folders;
use favilla_common::stack::THREAD_STACK_BYTES;
use favilla_common::{Config, Result};
use favilla_operators::batches::BATCH_ROWS;
use favilla_operators::disk::Disk;
use favilla_operators::memory::{self, Limits};
use favilla_operators::pool::Pool;
use favilla_operators::tasks::Query;
use favilla_operators::{from_datafusion, spill};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::TaskTracker;

use crate::QueryControl;

/// One thread for each slot, which all queries share, so that busy queries never hold up the threads that serve others.
pub struct Compute {
    /// Taken only when dropped.
    runtime: Option<Runtime>,
    threads: Handle,
    slots: usize,
    pool: Arc<Pool>,
    /// Made for the first query, whose settings name the folders for temporary files.
    context: OnceLock<Result<Arc<TaskContext>>>,
}

impl Compute {
    /// The limits become those of this process.
    pub fn new(limits: Limits) -> Result<Self> {
        memory::configure(limits);
        let (slots, memory_bytes) = (limits.slots, Some(limits.region));
        let runtime = Builder::new_multi_thread()
            .worker_threads(slots)
            .thread_name("favilla-task")
            .thread_stack_size(THREAD_STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|error| internal(format_args!("The compute threads could not start: {error}")))?;
        let (threads, pool) = (runtime.handle().clone(), Arc::new(Pool::new(memory_bytes, slots)));
        Ok(Self { runtime: Some(runtime), threads, slots, pool, context: OnceLock::new() })
    }

    pub fn threads(&self) -> &Handle {
        &self.threads
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// A query that emits no events and retries nothing. All of its work is metered to the task that runs it.
    pub fn query(&self, config: &Config, control: &QueryControl) -> Result<Arc<Query>> {
        self.plain_query(config, control).map(Arc::new)
    }

    pub(crate) fn plain_query(&self, config: &Config, control: &QueryControl) -> Result<Query> {
        let folders = local_folders(config);
        Ok(Query {
            slots: self.slots,
            max_task_failures: 1,
            task_context: self.context.get_or_init(|| self.task_context(&folders)).clone()?,
            disk: Disk::new(config),
            counters: control.tasks.clone(),
            tracker: TaskTracker::new(),
            report: None,
        })
    }

    fn task_context(&self, folders: &[PathBuf]) -> Result<Arc<TaskContext>> {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(self.pool.clone())
            .with_disk_manager_builder(spill::disks(folders)?);
        let runtime = runtime.build_arc().map_err(from_datafusion)?;
        let config = SessionConfig::new().with_batch_size(BATCH_ROWS);
        Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime)))
    }
}

impl Drop for Compute {
    /// A runtime that is dropped waits for its threads, which panics inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
