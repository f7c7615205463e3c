//! A running application.

use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::StatusCode;
use favilla_status::Application;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::routes::{Refusal, not_found};

#[derive(Default)]
pub struct Live {
    state: RwLock<Application>,
    /// Set once the application has started.
    pub controls: OnceLock<Controls>,
}

/// What the pages can ask of the application.
pub struct Controls {
    /// Takes the id of a query. `None` if jobs may not be killed.
    pub kill: Option<Box<dyn Fn(u64) + Send + Sync>>,
    /// Gives the end of an executor's log, or why it cannot. It blocks.
    pub executor_log: Box<dyn Fn(&str) -> String + Send + Sync>,
}

impl Live {
    /// Takes further lines of the application's events.
    pub fn follow(&self, lines: &str) {
        self.state.write().follow(lines);
    }

    pub fn state(&self) -> RwLockReadGuard<'_, Application> {
        let mut state = self.state.write();
        if state.ended.is_none() {
            state.reach(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64);
        }
        RwLockWriteGuard::downgrade(state)
    }

    pub(crate) fn can_kill(&self) -> bool {
        self.controls.get().is_some_and(|controls| controls.kill.is_some())
    }

    /// The job's query goes with it, since no later stage could run.
    pub(crate) fn kill(&self, job: u64) -> Result<(), Refusal> {
        let kill = self.controls.get().and_then(|controls| controls.kill.as_ref());
        let kill = kill.ok_or((StatusCode::FORBIDDEN, "spark.ui.killEnabled is off.".to_owned()))?;
        let query = self.state().jobs.get(&job).and_then(|job| job.query);
        query.map(kill).ok_or_else(|| not_found("job"))
    }
}
