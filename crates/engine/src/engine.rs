//! One application: its settings, its backend and what its sessions share.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use favilla_common::config::Bytes;
use favilla_common::errors::invalid_setting;
use favilla_common::settings::{DEFAULT_PARALLELISM, TIME_ZONE};
use favilla_common::{Config, Result};
use favilla_planner::LocalBackend;
use parking_lot::Mutex;

use crate::settings::{APP_ID, APP_NAME, DRIVER_MEMORY, LOG_LEVEL, MASTER};
use crate::views::Views;
use crate::{logging, master, session};

pub struct Engine {
    /// What each session starts with.
    pub(crate) config: Config,
    pub(crate) backend: LocalBackend,
    pub(crate) global_views: Mutex<Views>,
}

impl Engine {
    pub fn start(mut config: Config) -> Result<Arc<Self>> {
        logging::set_level(config.get(LOG_LEVEL));
        let master = master::parse(&config.get(MASTER))?;
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        for (key, value) in [
            (MASTER.key(), config.get(MASTER)),
            (APP_NAME.key(), config.get(APP_NAME)),
            (APP_ID.key(), format!("local-{}", started.as_millis())),
            (DEFAULT_PARALLELISM.key(), master.slots.to_string()),
            (TIME_ZONE.key(), machine_time_zone()),
        ] {
            if config.explicit(key).is_none() {
                config.set(key, &value)?;
            }
        }
        session::check_time_zone(&config)?;
        let backend = LocalBackend::new(master.slots, master.max_failures, memory_bytes(&config)?)?;
        Ok(Arc::new(Self { config, backend, global_views: Mutex::default() }))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }
}

pub(crate) fn machine_time_zone() -> String {
    let zone = jiff::tz::TimeZone::system();
    match zone.iana_name() {
        Some(name) => name.into(),
        None => {
            let minutes = zone.to_offset(jiff::Timestamp::now()).seconds() / 60;
            format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
        }
    }
}

fn memory_bytes(config: &Config) -> Result<Option<usize>> {
    let (Some(Bytes(size)), Some(text)) = (config.get(DRIVER_MEMORY), config.explicit(DRIVER_MEMORY.key())) else {
        return Ok(None);
    };
    let unit = if text.trim_end().ends_with(|c: char| c.is_ascii_digit()) { 1 << 20 } else { 1 };
    let bytes = usize::try_from(size).ok().and_then(|size| size.checked_mul(unit)).filter(|bytes| *bytes > 0);
    bytes.map(Some).ok_or_else(|| invalid_setting(DRIVER_MEMORY.key(), text, "size above zero"))
}
