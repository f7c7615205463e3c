//! The `favilla` command.
//!
//! `server` and the hidden `engine` run the engine in this process ([`serve`]), and `master`,
//! `worker` and the hidden `executor` make up a cluster ([`standalone`]). `doctor` and `history` read
//! event logs. Every other subcommand replaces this process with Python ([`python`]), whose `favilla` package starts a
//! `favilla engine` of its own when the program asks for a session.

mod allocator;
mod cluster_mode;
mod doctor;
mod flags;
mod functions;
mod judge;
mod process;
mod properties;
mod python;
mod rehearse;
mod serve;
mod settings;
mod standalone;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
// Nothing names this crate, but linking it registers the built-in functions.
use favilla_builtins as _;

use crate::doctor::{DoctorFlags, HistoryFlags};
use crate::flags::SparkFlags;
use crate::rehearse::RehearsalFlags;
use crate::serve::ServerFlags;
use crate::standalone::{MasterFlags, WorkerFlags};

/// Every failure here ends as one message for the person who typed the command.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs PySpark programs unchanged, without a JVM.
#[derive(Parser)]
#[command(name = "favilla", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a PySpark script, as spark-submit does
    Submit {
        #[command(flatten)]
        flags: SparkFlags,
        /// Print the state of a driver that was submitted in cluster mode
        #[arg(long, value_name = "ID", conflicts_with_all = ["kill", "program"])]
        status: Option<String>,
        /// End a driver that was submitted in cluster mode
        #[arg(long, value_name = "ID", conflicts_with = "program")]
        kill: Option<String>,
        #[command(flatten)]
        rehearsal: RehearsalFlags,
        /// The Python script, then its arguments
        #[arg(required_unless_present_any = ["status", "kill"])]
        #[arg(trailing_var_arg = true, value_name = "SCRIPT", help_heading = "Arguments")]
        program: Vec<OsString>,
    },
    /// Run python with Favilla active: `favilla run job.py`, `favilla run -m pytest`
    Run {
        /// Python's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Open a Python prompt with a session named `spark`
    Shell {
        #[command(flatten)]
        flags: SparkFlags,
    },
    /// Run SQL from a prompt, an argument or a file
    Sql {
        /// Run these statements and exit
        #[arg(short = 'e', value_name = "SQL", allow_hyphen_values = true)]
        statements: Option<OsString>,
        /// Run the statements in this file and exit
        #[arg(short = 'f', conflicts_with = "statements")]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: SparkFlags,
    },
    /// List what a project uses that Favilla lacks, without running it; exits with 1 if there is any
    Check {
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
        /// Also exit with 1 if something could not be judged
        #[arg(long)]
        strict: bool,
        /// Python files, notebooks, SQL files, or folders of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<OsString>,
    },
    /// Say why an application was slow, from its event log
    Doctor(DoctorFlags),
    /// Serve the pages of the applications in a folder of event logs; the first line of output is the address
    History(HistoryFlags),
    /// Serve Spark Connect clients; the first line of output is the address
    Server(ServerFlags),
    /// Run the master of a standalone cluster; the first line of output is its URL
    Master(MasterFlags),
    /// Offer this machine's cores and memory to a standalone cluster
    Worker(WorkerFlags),
    /// Run tasks for the driver that is named on standard input
    #[command(hide = true)]
    Executor,
    /// Send a script to a cluster, once Python has expanded the names of its files
    #[command(hide = true)]
    Ship { script: PathBuf, arguments: Vec<String> },
    /// Run the script that a worker names on standard input
    #[command(hide = true)]
    Driver,
    /// Serve the Python process that holds this one's standard input
    #[command(hide = true)]
    Engine,
    /// Print the function registry as JSON
    #[command(hide = true)]
    Functions,
    /// Answer the questions of `check`
    #[command(hide = true)]
    Judge,
}

fn main() -> ExitCode {
    let outcome = run(Cli::parse().command);
    favilla_telemetry::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("favilla: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Submit { flags, status: Some(id), .. } => cluster_mode::status(&flags.resolve()?, id),
        Command::Submit { flags, kill: Some(id), .. } => cluster_mode::kill(&flags.resolve()?, id),
        Command::Submit { flags, rehearsal, program, .. } if rehearsal.rehearse => {
            rehearse::submit(rehearsal, flags.resolve()?, program)
        }
        Command::Submit { flags, program, .. } => python::submit(flags.resolve()?, program),
        Command::Run { arguments } => python::launch("run", None, arguments),
        Command::Shell { flags } => python::shell(flags.resolve_here()?),
        Command::Sql { statements, file, flags } => {
            let source = match (statements, file) {
                (Some(text), _) => vec!["text".into(), text],
                (None, Some(path)) => vec!["file".into(), path.into()],
                (None, None) => vec![],
            };
            python::launch("sql", Some(&flags.resolve_here()?), source)
        }
        Command::Check { json, strict, paths } => {
            let choices = [if json { "json" } else { "text" }, if strict { "strict" } else { "lenient" }];
            python::launch("check", None, choices.map(OsString::from).into_iter().chain(paths).collect())
        }
        Command::Doctor(flags) => doctor::doctor(flags),
        Command::History(flags) => doctor::history(flags),
        Command::Judge => judge::answer(),
        Command::Server(flags) => serve::server(flags),
        Command::Master(flags) => standalone::master(flags),
        Command::Worker(flags) => standalone::worker(flags),
        Command::Executor => standalone::executor(),
        Command::Ship { script, arguments } => cluster_mode::ship(&script, arguments),
        Command::Driver => cluster_mode::driver(),
        Command::Engine => serve::engine(),
        Command::Functions => functions::print(),
    }
}
