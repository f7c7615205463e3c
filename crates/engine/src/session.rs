//! One client's settings and temporary views.

use std::collections::HashSet;
use std::sync::Arc;

use favilla_common::config::{Scope, declaration};
use favilla_common::errors::static_setting;
use favilla_common::settings::{DEFAULT_PARALLELISM, TIME_ZONE};
use favilla_common::{Config, Result};
use favilla_plan::unresolved::PlanId;
use parking_lot::Mutex;

use crate::explain::Runs;
use crate::views::{Views, next_version};
use crate::{Engine, errors};
use favilla_telemetry::{LOG_LEVEL, LOGGERS};

pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) state: Mutex<State>,
    pub(crate) runs: Arc<Runs>,
    /// The DataFrames of `spark.catalog.createTable` whose tables have been created.
    pub(crate) created_frames: Mutex<HashSet<PlanId>>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub config: Config,
    pub config_version: u64,
    pub views: Views,
    pub database: String,
    pub routines: crate::routines::SessionRoutines,
    pub python: Arc<crate::python::Registered>,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        let state = State {
            config: engine.config.clone(),
            config_version: next_version(),
            views: Views::default(),
            database: crate::catalog::DATABASE.into(),
            routines: Default::default(),
            python: Arc::default(),
        };
        Arc::new(Self { engine, state: Mutex::new(state), runs: Arc::default(), created_frames: Mutex::default() })
    }

    /// A session that starts with this one's settings and views, and then goes its own way.
    pub fn fork(&self) -> Arc<Self> {
        let state = State { config_version: next_version(), ..self.state.lock().clone() };
        Arc::new(Self {
            engine: self.engine.clone(),
            state: Mutex::new(state),
            runs: Arc::default(),
            created_frames: Mutex::default(),
        })
    }

    pub fn config(&self) -> Config {
        self.state.lock().config.clone()
    }

    /// The value or default of a setting, which must have one.
    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        let config = self.config();
        match config.text(key) {
            // On a cluster it follows the executors.
            None if key == DEFAULT_PARALLELISM.key() => {
                Ok(Some(favilla_planner::parallelism(&config, self.engine.backend.cluster_size()).to_string()))
            }
            None if declaration(key).is_none() => Err(errors::setting_not_found(key)),
            text => Ok(text.map(String::from)),
        }
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        // Builders repeat their settings on a running application.
        if self.config().explicit(key) != Some(value) {
            check_modifiable(key)?;
        }
        self.configure(|config| config.set(key, value))?;
        if [LOG_LEVEL.key(), LOGGERS.key()].contains(&key) {
            favilla_telemetry::configure(&self.config());
        }
        Ok(())
    }

    /// Gives a setting, or all of them, the value that the application started with.
    pub fn reset(&self, key: Option<&str>) -> Result<()> {
        let initial = &self.engine.config;
        key.map(check_modifiable).transpose()?;
        self.configure(|config| {
            match key.map(|key| (key, initial.explicit(key))) {
                None => *config = initial.clone(),
                Some((key, Some(value))) => config.set(key, value)?,
                Some((key, None)) => config.unset(key),
            }
            Ok(())
        })
    }

    pub fn is_modifiable(key: &str) -> bool {
        key.starts_with("spark.sql.") && declaration(key).is_some() && check_modifiable(key).is_ok()
    }

    fn configure(&self, change: impl FnOnce(&mut Config) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        let mut config = state.config.clone();
        change(&mut config)?;
        check_time_zone(&config)?;
        crate::delta::check_extensions(&config)?;
        state.config = config;
        state.config_version = next_version();
        Ok(())
    }
}

fn check_modifiable(key: &str) -> Result<()> {
    match declaration(key).map(|declared| declared.scope) {
        Some(Scope::Startup) if key.starts_with("spark.sql.") => Err(static_setting(key)),
        Some(Scope::Startup) => Err(errors::application_setting(key)),
        _ => Ok(()),
    }
}

pub(crate) fn check_time_zone(config: &Config) -> Result<()> {
    let name = config.get(TIME_ZONE);
    favilla_functions::datetime::Zone::parse(&name)
        .map(drop)
        .map_err(|_| errors::invalid_time_zone(TIME_ZONE.key(), &name))
}
