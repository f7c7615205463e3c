//! The threads and the memory that this process runs tasks with, as the local backend or as an executor.

use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::stack::THREAD_STACK_BYTES;
use favilla_common::{Config, Result};
use favilla_operators::disk::Disk;
use favilla_operators::memory::{self, Limits};
use favilla_operators::tasks::Query;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::TaskTracker;

use crate::QueryControl;

/// One thread for each slot, which all queries share, so that busy queries never hold up the threads that serve others.
pub struct Compute {
    /// Taken only when dropped.
    runtime: Option<Runtime>,
    threads: Handle,
    slots: usize,
}

impl Compute {
    /// The limits become those of this process.
    pub fn new(limits: Limits) -> Result<Self> {
        memory::configure(limits);
        let slots = limits.slots;
        let runtime = Builder::new_multi_thread()
            .worker_threads(slots)
            .thread_name("favilla-task")
            .thread_stack_size(THREAD_STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|error| internal(format_args!("The compute threads could not start: {error}")))?;
        let threads = runtime.handle().clone();
        Ok(Self { runtime: Some(runtime), threads, slots })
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
        Ok(Query {
            slots: self.slots,
            max_task_failures: 1,
            has_all_partitions: false,
            disk: Disk::new(config),
            counters: control.tasks.clone(),
            tracker: TaskTracker::new(),
            report: None,
        })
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
