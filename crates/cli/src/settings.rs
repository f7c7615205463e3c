//! An application's settings as plain strings, on their way from the launcher to the engine.

use std::collections::BTreeMap;
use std::error::Error;

use favilla_common::Config;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Carries the launcher's settings, as JSON, to Python and from there to each engine it starts.
pub const VARIABLE: &str = "FAVILLA_SETTINGS";

pub const MASTER: &str = "spark.master";
pub const REMOTE: &str = "spark.remote";
pub const APP_NAME: &str = "spark.app.name";
pub const DRIVER_MEMORY: &str = "spark.driver.memory";
pub const DRIVER_JAVA_OPTIONS: &str = "spark.driver.extraJavaOptions";
pub const DEPLOY_MODE: &str = "spark.submit.deployMode";
/// Set for a driver that a worker runs.
pub const DRIVER_ID: &str = "spark.favilla.driver.id";
pub const FILES: &str = "spark.files";
pub const PYTHON_FILES: &str = "spark.submit.pyFiles";
pub const JARS: &str = "spark.jars";
pub const PACKAGES: &str = "spark.jars.packages";
pub const ARCHIVES: &str = "spark.archives";
pub const PRINCIPAL: &str = "spark.kerberos.principal";
pub const KEYTAB: &str = "spark.kerberos.keytab";

pub const NO_JVM: &str =
    "Favilla has no JVM, so it cannot load Java or Scala code. Use SQL or Python UDFs, with --py-files";
pub const OWN_USER: &str = "jobs run as the user who starts them";

/// Settings that cannot be honoured: the key, the flag that sets it, and the reason.
const REFUSED: [(&str, &str, &str); 3] =
    [(JARS, "--jars", NO_JVM), (PRINCIPAL, "--principal", OWN_USER), (KEYTAB, "--keytab", OWN_USER)];

/// The starts of the Maven coordinates whose work is built in: Delta, Avro, and the clients of the object stores.
const BUILT_IN_PACKAGES: [&str; 11] = [
    "io.delta:delta-spark",
    "io.delta:delta-core_",
    "io.delta:delta-storage:",
    "org.apache.spark:spark-avro_",
    "org.apache.spark:spark-hadoop-cloud_",
    "org.apache.hadoop:hadoop-aws:",
    "org.apache.hadoop:hadoop-azure:",
    "org.apache.hadoop:hadoop-common:",
    "com.amazonaws:aws-java-sdk-bundle:",
    "software.amazon.awssdk:bundle:",
    "com.google.cloud.bigdataoss:gcs-connector:",
];

pub fn is_built_in_package(coordinates: &str) -> bool {
    BUILT_IN_PACKAGES.iter().any(|start| coordinates.trim().starts_with(start))
}

pub fn unsupported(what: &str, reason: &str) -> Box<dyn Error> {
    format!("{what} is unsupported: {reason}").into()
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, String>);

impl Settings {
    pub fn extend(&mut self, pairs: impl IntoIterator<Item = (String, String)>) {
        self.0.extend(pairs);
    }

    /// Sets the keys that come with a value.
    pub fn set_given<'a>(&mut self, pairs: impl IntoIterator<Item = (&'a str, Option<String>)>) {
        self.extend(pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    }

    pub fn set_default(&mut self, key: &str, value: &str) {
        self.0.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// An empty value counts as none, as in `--jars ""` from a wrapper script.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    /// Whether the driver is to run on a worker, and this process is not yet there.
    pub fn needs_shipping(&self) -> bool {
        self.get(DEPLOY_MODE) == Some("cluster") && self.get(DRIVER_ID).is_none()
    }

    pub fn refuse_cluster_mode(&self) -> Result<()> {
        match self.needs_shipping() {
            true => Err(unsupported("--deploy-mode cluster", "only `favilla submit` can run its driver on a worker")),
            false => Ok(()),
        }
    }

    pub fn refuse_unsupported(&self) -> Result<()> {
        let mut packages = self.get(PACKAGES).unwrap_or_default().split(',').filter(|name| !name.trim().is_empty());
        if let Some(package) = packages.find(|package| !is_built_in_package(package)) {
            return Err(unsupported(&format!("{} in --packages ({PACKAGES})", package.trim()), NO_JVM));
        }
        match REFUSED.iter().find(|(key, ..)| self.get(key).is_some()) {
            Some((key, flag, reason)) => Err(unsupported(&format!("{flag} ({key})"), reason)),
            None => Ok(()),
        }
    }

    pub fn to_config(&self) -> Result<Config> {
        self.refuse_unsupported()?;
        let mut config = Config::default();
        if let Some(zone) = self.jvm_time_zone() {
            config.set("spark.sql.session.timeZone", zone)?;
        }
        for (key, value) in &self.0 {
            config.set(key, value)?;
        }
        Ok(config)
    }

    /// The one JVM option that changes results: Spark's session time zone defaults to it.
    fn jvm_time_zone(&self) -> Option<&str> {
        let mut options = self.get(DRIVER_JAVA_OPTIONS)?.split_whitespace().rev();
        let zone = options.find_map(|option| option.trim_start_matches(QUOTES).strip_prefix("-Duser.timezone="))?;
        Some(zone.trim_matches(QUOTES))
    }
}

const QUOTES: [char; 2] = ['"', '\''];
