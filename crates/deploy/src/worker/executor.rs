//! The life of one executor process on a worker.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use tokio::sync::watch;

use super::folders;
use super::process::{self, Binary};
use crate::ExecutorLaunch;
use crate::protocol::Exit;

pub struct Executor {
    pub binary: Binary,
    pub launch: ExecutorLaunch,
    pub host: IpAddr,
    /// Its working folder.
    pub folder: PathBuf,
}

impl Executor {
    pub async fn run(self, leash: watch::Receiver<()>) -> Exit {
        let started = Instant::now();
        let outcome = self.start_and_wait(leash).await.map_err(|error| error.to_string());
        let signal = outcome.as_ref().ok().and_then(ExitStatus::signal);
        let killed = matches!(signal, Some(libc::SIGKILL | libc::SIGTERM));
        let mut reason = outcome.map_or_else(|error| format!("it could not be started ({error})"), process::describe);
        if let Some(log) = &self.launch.log {
            if let Some(words) = process::last_words(log).filter(|_| !killed) {
                reason += &format!(" after saying \"{words}\"");
            }
            reason += &format!("; its log is {} on {}", log.display(), self.host);
        }
        let lived = started.elapsed();
        let _ =
            tokio::task::spawn_blocking(move || self.launch.local_folders.iter().for_each(|it| folders::remove(it)))
                .await;
        Exit { reason, lived, killed }
    }

    async fn start_and_wait(&self, mut leash: watch::Receiver<()>) -> Result<ExitStatus, Box<dyn Error + Send + Sync>> {
        for folder in [&self.folder, &self.launch.shuffle.folder()].into_iter().chain(&self.launch.local_folders) {
            folders::create(folder)?;
        }
        let mut command = self.binary.command("executor", &self.folder);
        command.env("TMPDIR", &self.launch.local_folders[0]);
        match &self.launch.log {
            Some(log) => command.stdout(process::open_log(log)?).stderr(process::open_log(log)?),
            // A driver's standard output belongs to its program.
            None => command.stdout(io::stderr()),
        };
        Ok(process::run(command, &self.launch, &mut leash, || ()).await?)
    }
}
