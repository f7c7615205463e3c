//! What an application would be refused, asked without starting one.

use favilla_common::{Config, Result};
use favilla_deploy::Master;

use crate::catalog::refuse_other_catalogs;
use crate::master;
use crate::settings::MASTER;

/// The formats that the engine handles itself, and that no reader of files is registered for.
const OWN_FORMATS: [&str; 2] = ["delta", "noop"];

pub fn check_format(name: &str) -> Result<()> {
    if OWN_FORMATS.iter().any(|own| own.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    favilla_sources::format::lookup(Some(name), &Config::default()).map(drop)
}

pub fn check_settings(config: &Config) -> Result<()> {
    let url = config.get(MASTER);
    if Master::parse(&url)?.is_none() {
        master::parse(&url)?;
    }
    refuse_other_catalogs(config)
}
