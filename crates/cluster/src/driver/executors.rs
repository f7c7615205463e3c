//! Which executors the application has: they register, are lost, and are excluded for failing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use favilla_common::Result;
use favilla_common::errors::{cancelled, internal};
use favilla_common::rehearsal::{self, Described};
use favilla_common::settings::{NETWORK_TIMEOUT, SHUFFLE_SERVICE};
use favilla_deploy::ManagerEvent;
use favilla_link::{Listener, Receiver, Sender};
use favilla_planner::ClusterSize;
use tokio::sync::mpsc;

use super::Driver;
use super::remote::Remote;
use crate::protocol::{StageId, ToDriver, ToExecutor};
use crate::settings::{EXCLUDE_AFTER, EXCLUDE_FOR, EXCLUDE_ON_FAILURE, KILL_EXCLUDED, TASK_CPUS};

/// What plans assume of executors before there has been one.
const UNKNOWN_MEMORY: usize = 1 << 30;

const LOG_PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Executors {
    /// The slots of each executor that has been granted, whether or not it has called yet.
    granted: HashMap<String, usize>,
    live: HashMap<String, Member>,
    /// Those that may not come back.
    gone: HashSet<String>,
    memory_bytes: Option<usize>,
    /// The manager's last word on why there are no more.
    shortage: Option<String>,
    uses_python: bool,
}

struct Member {
    remote: Arc<Remote>,
    failed_tasks: usize,
    excluded_until: Option<Instant>,
}

impl Driver {
    pub(super) async fn follow_executors(
        self: Arc<Self>,
        listener: Listener,
        mut news: mpsc::UnboundedReceiver<ManagerEvent>,
    ) {
        let driver = self.clone();
        tokio::spawn(async move {
            while let Some(event) = news.recv().await {
                driver.hear(event);
            }
        });
        loop {
            let (link, messages) = listener.accept(self.config.get(NETWORK_TIMEOUT).0).await;
            tokio::spawn(self.clone().attend(link, messages));
        }
    }

    pub(super) fn hear(&self, event: ManagerEvent) {
        match event {
            ManagerEvent::Granted { executor, cores, memory_bytes } => {
                let mut executors = self.executors.lock();
                (executors.memory_bytes, executors.shortage) = (Some(memory_bytes), None);
                if !executors.gone.contains(&executor) {
                    executors.granted.insert(executor, self.slots_of(cores));
                }
            }
            ManagerEvent::Exited { executor, reason } => self.lose(&executor, &reason),
            ManagerEvent::ServiceLost { server } => self.lose_output_at(&server),
            ManagerEvent::Starved { reason } => self.executors.lock().shortage = Some(reason),
            ManagerEvent::Failed(error) => drop(self.failure.set(error)),
        }
    }

    /// Serves one executor from its first word to its last.
    async fn attend(self: Arc<Self>, link: Sender<ToExecutor>, mut messages: Receiver<ToDriver>) {
        let Ok(ToDriver::Hello { id }) = messages.next().await else { return };
        let served = async {
            self.files.iter().for_each(|file| link.send(ToExecutor::File(file.clone())));
            link.send(ToExecutor::Welcome(self.config.clone()));
            let ToDriver::Ready { cores, home } = messages.next().await? else {
                return Err(internal("An executor spoke out of turn"));
            };
            let remote = Arc::new(Remote::new(id.clone(), home, link));
            self.admit(&remote, cores).await?;
            remote.serve(&self, messages).await
        };
        if let Err(error) = served.await {
            self.lose(&id, error.message.trim_end_matches('.'));
            self.manager.kill(&id);
        }
    }

    async fn admit(&self, remote: &Arc<Remote>, cores: usize) -> Result<()> {
        self.scheduler.add_executor(&remote.id, self.slots_of(cores)).await?;
        let mut executors = self.executors.lock();
        if executors.gone.contains(&remote.id) {
            remote.close("it was given up before it called");
            return Ok(());
        }
        if executors.uses_python {
            remote.warm_python();
        }
        self.events.executor_added(
            &remote.id,
            &remote.home.host,
            cores,
            executors.memory_bytes.unwrap_or(UNKNOWN_MEMORY),
        );
        executors.granted.insert(remote.id.clone(), self.slots_of(cores));
        executors
            .live
            .insert(remote.id.clone(), Member { remote: remote.clone(), failed_tasks: 0, excluded_until: None });
        self.offer(&executors);
        Ok(())
    }

    pub(super) fn warm_python(&self) {
        let mut executors = self.executors.lock();
        if !std::mem::replace(&mut executors.uses_python, true) {
            executors.live.values().for_each(|member| member.remote.warm_python());
        }
    }

    fn lose(&self, id: &str, reason: &str) {
        if self.remove(id, reason) && self.failure.get().is_none() {
            tracing::warn!("Executor {id} was lost: {reason}.");
        }
    }

    /// Ends an executor that has done nothing wrong, or that is not wanted for other reasons.
    pub(super) fn dismiss(&self, id: &str, reason: &str) {
        self.remove(id, reason);
        self.manager.kill(id);
    }

    /// Whether it was there.
    fn remove(&self, id: &str, reason: &str) -> bool {
        let mut executors = self.executors.lock();
        executors.granted.remove(id);
        executors.gone.insert(id.into());
        let Some(Member { remote, .. }) = executors.live.remove(id) else { return false };
        self.offer(&executors);
        drop(executors);
        if !self.config.get(SHUFFLE_SERVICE) {
            self.lose_output_at(&remote.home.server);
        }
        remote.close(reason);
        // Those that go with the application were not lost.
        if !self.failure.get().is_some_and(|failure| failure.is(&cancelled().condition)) {
            self.events.executor_removed(id, reason);
        }
        true
    }

    /// Notes that a task failed on this executor and then succeeded on another.
    pub(super) fn blame(self: &Arc<Self>, id: &str) {
        let mut executors = self.executors.lock();
        let Some(member) = executors.live.get_mut(id).filter(|_| self.config.get(EXCLUDE_ON_FAILURE)) else { return };
        member.failed_tasks += 1;
        if member.failed_tasks < self.config.get(EXCLUDE_AFTER).get() || member.excluded_until.is_some() {
            return;
        }
        let (failures, until) =
            (std::mem::take(&mut member.failed_tasks), Instant::now() + self.config.get(EXCLUDE_FOR).0);
        member.excluded_until = Some(until);
        self.offer(&executors);
        drop(executors);
        self.events.executor_excluded(id, failures);
        tracing::warn!("Executor {id} is excluded after {failures} failed tasks (spark.excludeOnFailure.enabled).");
        if self.config.get(KILL_EXCLUDED) {
            return self.dismiss(id, "it was excluded");
        }
        let (driver, id) = (self.clone(), id.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep_until(until.into()).await;
            let mut executors = driver.executors.lock();
            executors.live.get_mut(&id).into_iter().for_each(|member| member.excluded_until = None);
            driver.offer(&executors);
        });
    }

    /// Tells the scheduler which executors may get tasks. Excluded ones are still better than none.
    fn offer(&self, executors: &Executors) {
        let has_others = executors.live.values().any(|member| member.excluded_until.is_none());
        let usable = executors.live.iter().filter(|(_, member)| !has_others || member.excluded_until.is_none());
        self.scheduler.set_usable(usable.map(|(id, _)| id.clone()).collect());
    }

    pub(super) fn executor(&self, id: &str) -> Option<Arc<Remote>> {
        Some(self.executors.lock().live.get(id)?.remote.clone())
    }

    pub(super) fn live_executors(&self) -> Vec<Arc<Remote>> {
        self.executors.lock().live.values().map(|member| member.remote.clone()).collect()
    }

    pub(super) fn forget(&self, stage: StageId) {
        self.live_executors().iter().for_each(|executor| executor.forget(stage));
    }

    /// The executors of a worker share a folder, so any of them also clears up after one that has gone.
    pub(super) fn remove_output(&self, stage: StageId) {
        let executors = self.live_executors();
        let mut folders = std::collections::HashSet::new();
        for executor in &executors {
            executor.remove_output(stage, folders.insert((&executor.home.host, &executor.home.root)));
        }
    }

    pub(super) async fn executor_log(&self, id: &str) -> Option<String> {
        let log = self.executors.lock().live.get(id)?.remote.log();
        tokio::time::timeout(LOG_PATIENCE, log).await.ok()?.ok()
    }

    pub(super) fn size(&self) -> ClusterSize {
        if let Some(&Described { executors, executor_cores, executor_memory }) = rehearsal::CLUSTER.get() {
            return ClusterSize { executors, cores: executors * executor_cores, executor_memory };
        }
        let executors = self.executors.lock();
        ClusterSize {
            executors: executors.granted.len(),
            cores: executors.granted.values().sum(),
            executor_memory: executors.memory_bytes.unwrap_or(UNKNOWN_MEMORY),
        }
    }

    /// Why there is no executor, if there is none.
    pub(super) fn starvation(&self) -> Option<String> {
        let executors = self.executors.lock();
        executors.live.is_empty().then(|| match &executors.shortage {
            _ if !executors.granted.is_empty() => {
                "those that were granted have not called. Check that the workers can reach spark.driver.host.".into()
            }
            Some(reason) => reason.clone(),
            None => "none was granted. Check spark.executor.instances and spark.dynamicAllocation.maxExecutors.".into(),
        })
    }

    pub(super) fn slots_of(&self, cores: usize) -> usize {
        (cores / self.config.get(TASK_CPUS)).max(1)
    }
}
