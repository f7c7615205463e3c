//! spark-submit's flags, and the order in which they and the properties files win.

use std::env;
use std::path::PathBuf;

use clap::Args;
use favilla_deploy::settings::{
    CORES_MAX, DRIVER_CORES, EXECUTOR_CORES, EXECUTOR_INSTANCES, EXECUTOR_MEMORY, SUPERVISE,
};

use crate::settings::{self, Settings};
use crate::{Result, properties};

#[derive(Args)]
#[command(next_help_heading = "Spark options")]
pub struct SparkFlags {
    /// local[N], local-cluster[WORKERS,CORES,MiB] or spark://HOST:PORT [default: local[*]]
    #[arg(long)]
    master: Option<String>,
    /// Use the Spark Connect server at this sc:// address and start no engine
    #[arg(long, value_name = "URL", conflicts_with = "master")]
    remote: Option<String>,
    /// The application's name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    conf: ConfFlags,
    /// The driver's memory, such as 512m or 4g
    #[arg(long, value_name = "SIZE")]
    driver_memory: Option<String>,
    /// Comma-separated .py, .zip or .egg files that the script may import
    #[arg(long, value_name = "FILES")]
    py_files: Option<String>,
    /// Comma-separated files that SparkFiles.get finds by name
    #[arg(long)]
    files: Option<String>,
    /// Comma-separated tar or zip files to unpack for Python functions; `#name` names the folder
    #[arg(long)]
    archives: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    inert: InertFlags,
    #[command(flatten)]
    refused: RefusedFlags,
}

/// The flags that every command with settings takes.
#[derive(Args)]
pub struct ConfFlags {
    /// A Spark setting; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    conf: Vec<(String, String)>,
    /// Read settings from this file instead of spark-defaults.conf
    #[arg(long, value_name = "FILE")]
    properties_file: Option<PathBuf>,
    /// Read spark-defaults.conf as well as --properties-file
    #[arg(long)]
    load_spark_defaults: bool,
}

impl ConfFlags {
    /// Overrides `settings` with `spark-defaults.conf`, then `--properties-file`, then `--conf`.
    pub fn apply(self, settings: &mut Settings) -> Result<()> {
        let defaults = defaults_file().filter(|_| self.properties_file.is_none() || self.load_spark_defaults);
        for file in defaults.iter().chain(&self.properties_file) {
            settings.extend(spark_only(properties::read(file)?));
        }
        settings.extend(spark_only(self.conf));
        Ok(())
    }
}

/// A local master ignores the sizes among these, as in Spark.
#[derive(Args)]
#[command(next_help_heading = "Cluster options")]
struct ClusterFlags {
    /// Each executor's memory [default: 1g, or a worker's under local-cluster]
    #[arg(long, value_name = "SIZE")]
    executor_memory: Option<String>,
    /// Each executor's cores [default: all that its worker has free]
    #[arg(long, value_name = "N")]
    executor_cores: Option<String>,
    /// The most cores for all executors together [default: no limit]
    #[arg(long, value_name = "N")]
    total_executor_cores: Option<String>,
    /// The number of executors [default: as many as fit]
    #[arg(long, value_name = "N")]
    num_executors: Option<String>,
    /// Whether a submitted script runs here or on a worker [default: client]
    #[arg(long, value_name = "MODE", value_parser = ["client", "cluster"])]
    deploy_mode: Option<String>,
    /// In cluster mode, the cores that the driver takes from its worker [default: 1]
    #[arg(long, value_name = "N")]
    driver_cores: Option<String>,
    /// In cluster mode, start the driver again when it fails
    #[arg(long)]
    supervise: bool,
}

/// Flags that tune a JVM or YARN.
#[derive(Args)]
struct InertFlags {
    #[arg(long, hide = true, allow_hyphen_values = true)]
    driver_java_options: Option<String>,
    #[arg(long, hide = true)]
    driver_class_path: Option<String>,
    #[arg(long, hide = true)]
    driver_library_path: Option<String>,
    #[arg(long, hide = true)]
    queue: Option<String>,
    #[arg(short = 'v', long = "verbose", hide = true)]
    _verbose: bool,
}

/// Flags that are parsed so that the refusal can name them.
#[derive(Args)]
struct RefusedFlags {
    #[arg(long, hide = true)]
    class: Option<String>,
    #[arg(long, hide = true)]
    jars: Option<String>,
    #[arg(long, hide = true)]
    packages: Option<String>,
    #[arg(long, hide = true)]
    exclude_packages: Option<String>,
    #[arg(long, hide = true)]
    repositories: Option<String>,
    #[arg(long, hide = true)]
    proxy_user: Option<String>,
    #[arg(long, hide = true)]
    principal: Option<String>,
    #[arg(long, hide = true)]
    keytab: Option<String>,
}

impl SparkFlags {
    /// Merges, from strongest to weakest: the named flags, `--conf`, `--properties-file`,
    /// `spark-defaults.conf` and the environment.
    pub fn resolve(self) -> Result<Settings> {
        let Self { cluster, inert, refused, .. } = self;
        if refused.class.is_some() {
            return Err(settings::unsupported("--class", settings::NO_JVM));
        }
        if refused.proxy_user.is_some() {
            return Err(settings::unsupported("--proxy-user", settings::OWN_USER));
        }

        let mut settings = Settings::default();
        settings.set_given([
            (settings::MASTER, env::var("MASTER").ok()),
            (settings::DRIVER_MEMORY, env::var("SPARK_DRIVER_MEMORY").ok()),
            (EXECUTOR_MEMORY.key(), env::var("SPARK_EXECUTOR_MEMORY").ok()),
            (EXECUTOR_CORES.key(), env::var("SPARK_EXECUTOR_CORES").ok()),
        ]);
        self.conf.apply(&mut settings)?;
        settings.set_given([
            (settings::MASTER, self.master),
            (settings::REMOTE, self.remote),
            (settings::APP_NAME, self.name),
            (settings::DRIVER_MEMORY, self.driver_memory),
            (settings::DRIVER_JAVA_OPTIONS, inert.driver_java_options),
            (settings::DEPLOY_MODE, cluster.deploy_mode),
            (settings::PYTHON_FILES, self.py_files),
            (settings::FILES, self.files),
            (settings::ARCHIVES, self.archives),
            ("spark.driver.extraClassPath", inert.driver_class_path),
            ("spark.driver.extraLibraryPath", inert.driver_library_path),
            (DRIVER_CORES.key(), cluster.driver_cores),
            (SUPERVISE.key(), cluster.supervise.then(|| "true".into())),
            (EXECUTOR_MEMORY.key(), cluster.executor_memory),
            (EXECUTOR_CORES.key(), cluster.executor_cores),
            (CORES_MAX.key(), cluster.total_executor_cores),
            (EXECUTOR_INSTANCES.key(), cluster.num_executors),
            ("spark.yarn.queue", inert.queue),
            ("spark.jars.excludes", refused.exclude_packages),
            ("spark.jars.repositories", refused.repositories),
            (settings::JARS, refused.jars),
            (settings::PACKAGES, refused.packages),
            (settings::PRINCIPAL, refused.principal),
            (settings::KEYTAB, refused.keytab),
        ]);
        settings.refuse_unsupported()?;
        Ok(settings)
    }

    /// As [`Self::resolve`], for a command whose driver can only be on this machine.
    pub fn resolve_here(self) -> Result<Settings> {
        let settings = self.resolve()?;
        settings.refuse_cluster_mode()?;
        Ok(settings)
    }
}

fn key_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("a setting is written KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn defaults_file() -> Option<PathBuf> {
    let home_conf = || Some(PathBuf::from(env::var_os("SPARK_HOME")?).join("conf"));
    let folder = env::var_os("SPARK_CONF_DIR").map(PathBuf::from).or_else(home_conf)?;
    Some(folder.join("spark-defaults.conf")).filter(|file| file.is_file())
}

/// Drops, with a warning, the keys that spark-submit would drop.
fn spark_only(pairs: Vec<(String, String)>) -> impl Iterator<Item = (String, String)> {
    pairs.into_iter().filter(|(key, _)| {
        let keep = key.starts_with("spark.");
        if !keep {
            eprintln!("favilla: ignoring the setting {key}, which does not start with \"spark.\"");
        }
        keep
    })
}
