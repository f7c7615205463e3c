//! Hands this process over to Python.
//!
//! The launcher execs rather than spawns, so signals and the exit code are Python's own and no
//! parent is left to outlive it. `python/favilla/_launch.py` takes over from here.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::settings::{self, Settings};
use crate::{Result, cluster_mode};

/// The working folder leaves the path first, since a user's file there may shadow a module.
const BOOTSTRAP: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
try:
    from favilla._launch import main
except ModuleNotFoundError:
    sys.exit(f'favilla: the Python package favilla is not installed for {sys.executable}')
main(*sys.argv[1:])";

/// Checks that the script is Python, and names the application after it.
pub fn admit(settings: &mut Settings, program: &[OsString]) -> Result<()> {
    let script = Path::new(program.first().ok_or("no script was given")?);
    if script.extension().is_some_and(|extension| extension == "jar") {
        return Err(settings::unsupported("a .jar application", settings::NO_JVM));
    }
    if script.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("r")) {
        return Err(settings::unsupported("an R application", "Favilla runs Python and SQL"));
    }
    let name = script.file_name().unwrap_or_default().to_string_lossy();
    settings.set_default(settings::APP_NAME, &name);
    Ok(())
}

pub fn submit(mut settings: Settings, program: Vec<OsString>) -> Result<()> {
    admit(&mut settings, &program)?;
    settings.set_default(favilla_ui::settings::DOCTOR_AT_END.key(), "true");
    if settings.needs_shipping() {
        cluster_mode::master_address(&settings, "--deploy-mode cluster")?;
        return launch("ship", Some(&settings), program);
    }
    launch("submit", Some(&settings), program)
}

pub fn shell(mut settings: Settings) -> Result<()> {
    settings.set_default(settings::APP_NAME, "PySparkShell");
    launch("shell", Some(&settings), vec![])
}

/// Returns only if Python could not be started.
pub fn launch(mode: &str, settings: Option<&Settings>, arguments: Vec<OsString>) -> Result<()> {
    let mut command = command(mode, settings, arguments)?;
    let error = command.exec();
    Err(cannot_start(&command, error).into())
}

pub fn cannot_start(command: &Command, error: std::io::Error) -> String {
    format!("cannot start {}: {error}", command.get_program().display())
}

pub fn command(mode: &str, settings: Option<&Settings>, arguments: Vec<OsString>) -> Result<Command> {
    let binary = env::current_exe()?;
    let mut command = Command::new(favilla_python::installed_interpreter(&binary));
    command.args(["-c", BOOTSTRAP, mode]).args(arguments).env("FAVILLA_BINARY", binary);
    if let Some(settings) = settings {
        command.env(settings::VARIABLE, serde_json::to_string(settings)?);
    }
    Ok(command)
}
