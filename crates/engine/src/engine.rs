//! One application: its settings, its backend and what its sessions share.

use std::sync::Arc;

use favilla_binary::calendar::MACHINE_ZONE;
use favilla_common::settings::{APP_NAME, TIME_ZONE};
use favilla_common::{Config, Result};
use favilla_events::{Events, Listener};
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::cache::Cache;
use crate::catalog::Catalog;
use crate::session;
use crate::settings::MASTER;
use crate::views::Views;

pub struct Engine {
    /// What each session starts with.
    pub(crate) config: Config,
    pub(crate) backend: Backend,
    pub(crate) catalog: Catalog,
    pub(crate) cache: Cache,
    pub(crate) global_views: Mutex<Views>,
}

impl Engine {
    pub fn start(mut config: Config, listener: Option<Listener>) -> Result<Arc<Self>> {
        favilla_telemetry::configure(&config);
        for (key, value) in [
            (MASTER.key(), config.get(MASTER)),
            (APP_NAME.key(), config.get(APP_NAME)),
            (TIME_ZONE.key(), MACHINE_ZONE.clone()),
        ] {
            config.set_default(key, &value)?;
        }
        session::check_time_zone(&config)?;
        crate::delta::check_extensions(&config)?;
        let catalog = Catalog::new(&config)?;
        let backend = Backend::start(&mut config, listener)?;
        // The application has its id now.
        favilla_telemetry::configure(&config);
        Ok(Arc::new(Self { config, backend, catalog, cache: Cache::default(), global_views: Mutex::default() }))
    }

    /// Ends the application, and returns once its executors have gone and its event log is complete.
    pub async fn stop(&self) {
        self.backend.stop().await;
    }

    pub fn events(&self) -> &Events {
        &self.backend.events
    }

    /// The end of it, or else where it is.
    pub async fn executor_log(&self, id: &str) -> String {
        self.backend.executor_log(id).await
    }

    pub fn config(&self) -> &Config {
        &self.config
    }
}
