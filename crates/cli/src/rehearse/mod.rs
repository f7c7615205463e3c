//! `favilla submit --rehearse`: runs a script on a sample, confined to a scratch folder, and reports the forecast.
//!
//! `docs/rehearsal.md` is the manual, and [`favilla_common::rehearsal`] is what the other processes go by.

mod cluster;
mod confine;
mod report;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::{fs, process};

use clap::Args;
use favilla_common::rehearsal::{Rehearsal, VARIABLE};
use favilla_sources::store::Location;

pub use self::cluster::settings_to_run_with;
use self::report::{Rates, Report};
use crate::settings::{self, Settings};
use crate::{Result, python};

const DEFAULT_FRACTION: f64 = 0.1;
const EFFECTS: [&str; 6] = ["files", "programs", "network", "foreach", "sinks", "tables"];

#[derive(Args)]
#[command(next_help_heading = "Rehearsal options")]
pub struct RehearsalFlags {
    /// Run on a sample here, change no data, and predict the job on the cluster that the other flags describe
    #[arg(long, conflicts_with_all = ["status", "kill", "remote"])]
    pub rehearse: bool,
    /// The share of rows to keep of large inputs [default: 0.1, or 1 with --scale]
    #[arg(long, value_name = "FRACTION", requires = "rehearse", value_parser = fraction)]
    sample: Option<f64>,
    /// How many times larger the real input files are than those that the script reads
    #[arg(long, value_name = "FACTOR", requires = "rehearse", value_parser = positive)]
    scale: Option<f64>,
    /// An input that is neither sampled nor scaled; may be repeated
    #[arg(long, value_name = "PATH", requires = "rehearse")]
    whole: Vec<String>,
    /// Each executor's network, in MiB a second
    #[arg(long, value_name = "MiB/s", default_value_t = 1000.0, requires = "rehearse", value_parser = positive)]
    network_rate: f64,
    /// Each executor's disk, in MiB a second
    #[arg(long, value_name = "MiB/s", default_value_t = 500.0, requires = "rehearse", value_parser = positive)]
    disk_rate: f64,
    /// Let the script have these kinds of effect
    #[arg(long, value_name = "KINDS", value_delimiter = ',', requires = "rehearse", value_parser = EFFECTS)]
    allow: Vec<String>,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE", requires = "rehearse")]
    report: Option<PathBuf>,
}

pub fn submit(flags: RehearsalFlags, mut settings: Settings, program: Vec<OsString>) -> Result<()> {
    python::admit(&mut settings, &program)?;
    settings.remove(settings::DEPLOY_MODE);
    let scratch = tempfile::Builder::new().prefix("favilla-rehearsal-").tempdir()?;
    let (config, mut whole) = (settings.to_config()?, vec![]);
    for path in &flags.whole {
        whole.push(Location::of(path, &config)?.to_string());
    }
    let rehearsal = Rehearsal {
        scratch: scratch.path().canonicalize()?,
        fraction: flags.sample.unwrap_or(if flags.scale.is_some() { 1.0 } else { DEFAULT_FRACTION }),
        scale: flags.scale.unwrap_or(1.0),
        whole,
        allowed: flags.allow,
    };
    let temporary = rehearsal.scratch.join("tmp");
    fs::create_dir(&temporary)?;
    let mut command = python::command("submit", Some(&settings), program)?;
    command.env(VARIABLE, serde_json::to_string(&rehearsal)?).env("TMPDIR", temporary);
    command.env("PYTHONDONTWRITEBYTECODE", "1").env_remove("SPARK_LOCAL_DIRS");

    let runtime = tokio::runtime::Runtime::new()?;
    let (status, is_confined) = runtime.block_on(async {
        let stop = crate::process::stop_signal()?;
        let (script, is_confined) = confine::spawn(command, &rehearsal)?;
        Result::Ok((wait(script, stop).await?, is_confined))
    })?;

    let remarks = fs::read_to_string(rehearsal.remarks_file()).unwrap_or_default();
    let remarks = remarks.lines().filter_map(|line| serde_json::from_str(line).ok());
    let [network, disk] = [flags.network_rate, flags.disk_rate].map(|rate| rate * f64::from(1 << 20));
    let report = Report::new(&rehearsal, remarks, Rates { network, disk }, status.success(), is_confined);
    io::stderr().write_all(report.to_string().as_bytes())?;
    if let Some(path) = flags.report {
        let text = serde_json::to_string_pretty(&report)? + "\n";
        fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    drop(scratch);
    process::exit(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}

/// Outlives a signal, so that the scratch folder is removed.
async fn wait(mut script: Child, stop: impl Future<Output = ()>) -> Result<ExitStatus> {
    let id = script.id() as libc::pid_t;
    let mut ended = tokio::task::spawn_blocking(move || script.wait());
    tokio::select! {
        status = &mut ended => return Ok(status??),
        // SAFETY: `kill` touches no memory.
        () = stop => unsafe { libc::kill(id, libc::SIGINT) },
    };
    Ok(ended.await??)
}

fn positive(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite()).ok_or("expected a number above 0")
}

fn fraction(text: &str) -> std::result::Result<f64, &'static str> {
    positive(text).ok().filter(|share| *share <= 1.0).ok_or("expected a number above 0 and up to 1")
}
