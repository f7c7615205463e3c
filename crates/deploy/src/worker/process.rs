//! Runs an executor or a driver as a child process.
//!
//! The child reads its orders from a pipe and exits when the pipe closes, so it cannot outlive its worker. It leads a
//! process group of its own, which keeps a terminal's Ctrl-C from it and lets the worker end all that it started.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::watch;

/// How long a child has to exit by itself. A frozen one never does.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);
const TAIL_BYTES: i64 = 1024;

/// Asks a child to end when dropped.
pub type Leash = watch::Sender<()>;

/// The `favilla` program that this process runs.
#[derive(Clone)]
pub struct Binary {
    path: PathBuf,
    /// The name that it was started by. That may be a link in a virtual environment, by which it finds its Python.
    name: PathBuf,
}

impl Binary {
    pub fn current() -> io::Result<Self> {
        let name = PathBuf::from(std::env::args_os().next().unwrap_or_default());
        let name = if name.components().count() > 1 { std::path::absolute(name)? } else { name };
        Ok(Self { path: std::env::current_exe()?, name })
    }

    pub fn command(&self, subcommand: &str, folder: &Path) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.name).arg(subcommand).current_dir(folder);
        command
    }
}

/// Runs `command` until it exits or `leash` is let go. `started` is called once it runs.
pub async fn run(
    mut command: Command,
    orders: &impl Serialize,
    leash: &mut watch::Receiver<()>,
    started: impl FnOnce(),
) -> io::Result<ExitStatus> {
    let line = serde_json::to_string(orders)? + "\n";
    let mut child = command.stdin(Stdio::piped()).process_group(0).kill_on_drop(true).spawn()?;
    let (mut pipe, group) = (child.stdin.take().expect("it is piped"), child.id().expect("it has not been awaited"));
    // SAFETY: `killpg` touches no memory.
    let kill_group = || unsafe { libc::killpg(group as libc::pid_t, libc::SIGKILL) };
    started();
    let instruct = async {
        // If this fails the child has exited, and its status says why.
        let _ = pipe.write_all(line.as_bytes()).await;
        child.wait().await
    };
    let exited = tokio::select! {
        status = instruct => Some(status),
        _ = leash.changed() => None,
    };
    drop(pipe);
    if exited.is_none() {
        let _ = tokio::time::timeout(EXIT_PATIENCE, child.wait()).await;
    }
    kill_group();
    child.wait().await
}

pub fn open_log(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("it exited with status {code}"),
        (_, Some(libc::SIGKILL)) => "it was killed by signal 9, perhaps for lack of memory".into(),
        (_, signal) => format!("it was killed by signal {}", signal.unwrap_or_default()),
    }
}

/// The last line of a log, which usually says why its process failed.
pub fn last_words(log: &Path) -> Option<String> {
    log_tail(log, TAIL_BYTES).ok()?.trim_end().lines().last().map(str::to_owned)
}

pub fn log_tail(log: &Path, bytes: i64) -> io::Result<String> {
    let (mut file, mut tail) = (File::open(log)?, Vec::new());
    // This fails for a shorter file, which is then read whole.
    let _ = file.seek(SeekFrom::End(-bytes));
    file.take(bytes as u64).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into())
}
