//! `--deploy-mode cluster`: sends a script to a standalone master, follows it, and runs it on the worker.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Stdio, exit};
use std::{env, thread};

use favilla_common::config::{Memory, SettingValue};
use favilla_deploy::settings::{DEFAULT_MEMORY, DRIVER_CORES, SUPERVISE, WAIT_FOR_COMPLETION};
use favilla_deploy::submission::{DriverLaunch, DriverRequest, DriverState, DriverWatch, Files, Program, Submission};
use favilla_deploy::worker::exit_code;
use favilla_deploy::{Master, Resources};
use favilla_link::SECRET_FILE;

use crate::process::{self, announce};
use crate::settings::{self, Settings};
use crate::{Result, python};

/// These describe the submitter's machine, which the driver will not be on.
const LEFT_BEHIND: [&str; 2] = ["spark.driver.host", "spark.driver.bindAddress"];

/// The `host:port` of the standalone master that `what` needs.
pub fn master_address(settings: &Settings, what: &str) -> Result<String> {
    match settings.get(settings::MASTER).map(Master::parse).transpose()?.flatten() {
        Some(Master::Standalone { address }) if settings.get(settings::REMOTE).is_none() => Ok(address),
        _ => Err(format!("{what} needs a standalone cluster: --master spark://HOST:PORT").into()),
    }
}

pub fn ship(script: &Path, arguments: Vec<String>) -> Result<()> {
    let settings: Settings = serde_json::from_str(&env::var(settings::VARIABLE)?)?;
    let config = settings.to_config()?;
    let (mut files, mut shipped) = (Files::default(), settings.clone());
    for key in [settings::FILES, settings::PYTHON_FILES, settings::ARCHIVES] {
        if let Some(paths) = settings.get(key) {
            // With `./`, no name can be taken for a URL.
            let names = paths.split(',').map(|path| {
                let (path, folder) =
                    path.split_at(path.rfind('#').filter(|_| key == settings::ARCHIVES).unwrap_or(path.len()));
                Ok(format!("./{}{folder}", files.add(Path::new(path))?))
            });
            shipped.set_given([(key, Some(names.collect::<Result<Vec<_>>>()?.join(",")))]);
        }
    }
    shipped.0.retain(|key, _| !LEFT_BEHIND.contains(&key.as_str()));
    let memory = settings.get(settings::DRIVER_MEMORY).and_then(Memory::parse);
    let memory_bytes = memory.map_or(DEFAULT_MEMORY, |memory| memory.0);
    shipped.set_default(settings::DRIVER_MEMORY, &format!("{memory_bytes}b"));
    let submission = Submission {
        program: Program { script: files.add(script)?, arguments, settings: shipped.0 },
        files,
        resources: Resources { cores: config.get(DRIVER_CORES).get(), memory_bytes },
        supervise: config.get(SUPERVISE),
    };
    let wait = config.get(WAIT_FOR_COMPLETION);
    let done = |state: DriverState| if wait { state.is_final() } else { state != DriverState::Launching };
    match follow(&settings, "--deploy-mode cluster", DriverRequest::Submit(submission), done)? {
        DriverState::Failed(status) => exit(status.into()),
        DriverState::Killed | DriverState::Error => exit(1),
        _ => Ok(()),
    }
}

pub fn status(settings: &Settings, id: String) -> Result<()> {
    follow(settings, "--status", DriverRequest::Status(id), |_| true).map(drop)
}

pub fn kill(settings: &Settings, id: String) -> Result<()> {
    follow(settings, "--kill", DriverRequest::Kill(id), DriverState::is_final).map(drop)
}

/// Prints each state of the driver until one is `done`.
fn follow(
    settings: &Settings,
    what: &str,
    request: DriverRequest,
    done: impl Fn(DriverState) -> bool,
) -> Result<DriverState> {
    let (address, config) = (master_address(settings, what)?, settings.to_config()?);
    crate::process::start_log(None);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut watch = DriverWatch::open(&address, request, &config).await?;
        loop {
            announce(&format!("{} {}", watch.id, watch.status))?;
            if done(watch.status.state) {
                return Ok(watch.status.state);
            }
            watch.changed().await?;
        }
    })
}

/// Runs a shipped script, and ends it if the worker closes this process's input or dies.
pub fn driver() -> Result<()> {
    let DriverLaunch { id, program, master, secret_file } = process::read_orders()?;
    let mut settings = Settings(program.settings);
    settings.set_given([
        (settings::DRIVER_ID, Some(id)),
        (settings::MASTER, Some(format!("spark://{master}"))),
        (SECRET_FILE.key(), Some(secret_file.to_string_lossy().into_owned())),
    ]);
    let words = [format!("./{}", program.script)].into_iter().chain(program.arguments).map(OsString::from);
    let mut command = python::command("submit", Some(&settings), words.collect())?;
    let mut script = command.stdin(Stdio::null()).spawn().map_err(|error| python::cannot_start(&command, error))?;
    thread::spawn(|| {
        process::wait_for_input_to_close();
        // SAFETY: `killpg` touches no memory. A worker makes this process the leader of a group, and no other group
        // has its id.
        unsafe { libc::killpg(std::process::id() as libc::pid_t, libc::SIGKILL) };
    });
    exit(exit_code(script.wait()?).into())
}
