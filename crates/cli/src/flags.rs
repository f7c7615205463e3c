//! spark-submit's flags, and the order in which they and the properties files win.

use std::env;
use std::path::PathBuf;

use clap::Args;

use crate::settings::{self, Settings};
use crate::{Result, properties};

#[derive(Args)]
#[command(next_help_heading = "Spark options")]
pub struct SparkFlags {
    /// local, local[N], local[*] or local[N, ATTEMPTS] [default: local[*]]
    #[arg(long)]
    master: Option<String>,
    /// Use the Spark Connect server at this sc:// address and start no engine
    #[arg(long, value_name = "URL", conflicts_with = "master")]
    remote: Option<String>,
    /// The application's name
    #[arg(long)]
    name: Option<String>,
    /// A Spark setting; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    conf: Vec<(String, String)>,
    /// Read settings from this file instead of spark-defaults.conf
    #[arg(long, value_name = "FILE")]
    properties_file: Option<PathBuf>,
    /// Read spark-defaults.conf as well as --properties-file
    #[arg(long)]
    load_spark_defaults: bool,
    /// The engine's memory, such as 512m or 4g
    #[arg(long, value_name = "SIZE")]
    driver_memory: Option<String>,
    /// Comma-separated .py, .zip or .egg files that the script may import
    #[arg(long, value_name = "FILES")]
    py_files: Option<String>,
    /// Comma-separated files that SparkFiles.get finds by name
    #[arg(long)]
    files: Option<String>,
    #[command(flatten)]
    inert: InertFlags,
    #[command(flatten)]
    refused: RefusedFlags,
}

/// Flags that tune a JVM or size a cluster. Spark ignores the latter on a local master too.
#[derive(Args)]
struct InertFlags {
    #[arg(long, hide = true, allow_hyphen_values = true)]
    driver_java_options: Option<String>,
    #[arg(long, hide = true)]
    driver_class_path: Option<String>,
    #[arg(long, hide = true)]
    driver_library_path: Option<String>,
    #[arg(long, hide = true)]
    driver_cores: Option<String>,
    #[arg(long, hide = true)]
    executor_memory: Option<String>,
    #[arg(long, hide = true)]
    executor_cores: Option<String>,
    #[arg(long, hide = true)]
    total_executor_cores: Option<String>,
    #[arg(long, hide = true)]
    num_executors: Option<String>,
    #[arg(long, hide = true)]
    queue: Option<String>,
    #[arg(long = "supervise", hide = true)]
    _supervise: bool,
    #[arg(short = 'v', long = "verbose", hide = true)]
    _verbose: bool,
}

/// Flags that are parsed so that the refusal can name them.
#[derive(Args)]
struct RefusedFlags {
    #[arg(long, hide = true, value_parser = ["client", "cluster"])]
    deploy_mode: Option<String>,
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
    archives: Option<String>,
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
        let Self { inert, refused, .. } = self;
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
        ]);
        let defaults = defaults_file().filter(|_| self.properties_file.is_none() || self.load_spark_defaults);
        for file in defaults.iter().chain(&self.properties_file) {
            settings.extend(spark_only(properties::read(file)?));
        }
        settings.extend(spark_only(self.conf));
        settings.set_given([
            (settings::MASTER, self.master),
            (settings::REMOTE, self.remote),
            (settings::APP_NAME, self.name),
            (settings::DRIVER_MEMORY, self.driver_memory),
            (settings::DRIVER_JAVA_OPTIONS, inert.driver_java_options),
            (settings::DEPLOY_MODE, refused.deploy_mode),
            ("spark.submit.pyFiles", self.py_files),
            ("spark.files", self.files),
            ("spark.driver.extraClassPath", inert.driver_class_path),
            ("spark.driver.extraLibraryPath", inert.driver_library_path),
            ("spark.driver.cores", inert.driver_cores),
            ("spark.executor.memory", inert.executor_memory),
            ("spark.executor.cores", inert.executor_cores),
            ("spark.cores.max", inert.total_executor_cores),
            ("spark.executor.instances", inert.num_executors),
            ("spark.yarn.queue", inert.queue),
            ("spark.jars.excludes", refused.exclude_packages),
            ("spark.jars.repositories", refused.repositories),
            (settings::JARS, refused.jars),
            (settings::PACKAGES, refused.packages),
            (settings::ARCHIVES, refused.archives),
            (settings::PRINCIPAL, refused.principal),
            (settings::KEYTAB, refused.keytab),
        ]);
        settings.refuse_unsupported()?;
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
