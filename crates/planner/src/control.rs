//! Cancels a running query and follows its progress, whichever backend runs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use favilla_common::errors::cancelled;
use favilla_common::{Result, interrupt};
use favilla_events::Request;
use favilla_events::notice::Notices;
use favilla_operators::tasks::{TaskCounters, catch_panic};
use favilla_sources::ScanContext;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The caller's handle on one query.
#[derive(Clone, Debug, Default)]
pub struct QueryControl {
    pub cancellation: CancellationToken,
    /// What a backend updates for [`Self::progress`].
    pub tasks: Arc<TaskCounters>,
    pub input_bytes: Arc<AtomicU64>,
    pub notices: Notices,
    /// The local properties of the client's thread, such as its job group.
    pub properties: Arc<[(String, String)]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub tasks: u64,
    pub finished_tasks: u64,
    pub running_tasks: u64,
    pub input_bytes: u64,
}

impl QueryControl {
    pub fn progress(&self) -> Progress {
        let [tasks, finished_tasks, running_tasks, input_bytes] =
            [&self.tasks.planned, &self.tasks.finished, &self.tasks.running, &self.input_bytes]
                .map(|n| n.load(Ordering::Relaxed));
        Progress { tasks: tasks.max(finished_tasks + running_tasks), finished_tasks, running_tasks, input_bytes }
    }

    /// What the events say that a job of this `kind` is run for.
    pub fn request<'a>(&'a self, kind: &'a str) -> Request<'a> {
        let cancellation = self.cancellation.clone();
        Request { kind, properties: &self.properties, cancel: Box::new(move || cancellation.cancel()) }
    }

    /// Makes scans stop with this query, and count their bytes here.
    pub fn scan_context(&self) -> ScanContext {
        let (cancellation, input_bytes) = (self.cancellation.clone(), self.input_bytes.clone());
        ScanContext { runtime_filters: vec![], cancellation, input_bytes }
    }

    /// For a write: dropping the guard cancels it, where aborting its task would skip the clean-up.
    pub fn cancelled_on_drop(self) -> (Self, DropGuard) {
        let cancellation = self.cancellation.child_token();
        (Self { cancellation: cancellation.clone(), ..self }, cancellation.drop_guard())
    }

    /// Drops `work` once the query is cancelled, and turns a panic in it into an error.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let token = self.cancellation.clone();
        let work = interrupt::watch(move || token.is_cancelled(), self.notices.clone().follow(work));
        let outcome = self.cancellation.run_until_cancelled(catch_panic(work)).await;
        // Work that ends after the cancellation may have been cut short.
        outcome.filter(|_| !self.cancellation.is_cancelled()).unwrap_or_else(|| Err(cancelled()))
    }
}
