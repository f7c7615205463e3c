//! What the master's page shows.

use super::State;
use crate::Resources;

#[derive(Default)]
pub struct Overview {
    pub workers: Vec<WorkerUse>,
    pub applications: Vec<ApplicationUse>,
}

pub struct WorkerUse {
    pub id: String,
    pub address: String,
    pub offer: Resources,
    pub free: Resources,
    pub executors: usize,
}

pub struct ApplicationUse {
    pub id: String,
    pub name: String,
    pub executors: usize,
    pub held: Resources,
    /// Why it gets no more executors.
    pub shortage: Option<String>,
}

impl State {
    pub(super) fn overview(&self) -> Overview {
        let workers = self.workers.0.iter().map(|(id, worker)| WorkerUse {
            id: id.clone(),
            address: worker.service.clone(),
            offer: worker.offer,
            free: worker.free(),
            executors: worker.executors.len(),
        });
        Overview { workers: workers.collect(), applications: self.applications.overview() }
    }
}
