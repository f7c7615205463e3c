//! How a long-lived `favilla` process talks to whoever started it: orders on standard input, an
//! address on standard output, and the ways of being told to stop.

use std::ffi::CStr;
use std::io::{self, BufRead, Write};
use std::path::Path;
use std::{fs, thread};

use favilla_operators::stages::Attempt;
use futures::FutureExt;
use serde::de::DeserializeOwned;
use tokio::signal::unix::{SignalKind, signal};

use crate::Result;

pub const LOOPBACK: &str = "127.0.0.1";

/// `executor` is the id of the executor that this process is, if any.
pub fn start_log(executor: Option<&str>) {
    favilla_telemetry::start(executor, || Attempt::running().map(|attempt| (attempt.stage, attempt.id)));
}

/// Reads the first line of standard input, which is JSON. Secrets come this way, since other
/// processes can see arguments and environments.
pub fn read_orders<T: DeserializeOwned>() -> Result<T> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)
        .map_err(|error| format!("standard input does not hold this command's orders: {error}"))?)
}

/// Completes when standard input closes, which happens however the parent ends.
///
/// Until then, each line is a log message of the parent's to export.
pub fn input_closed() -> impl Future<Output = ()> + Send + 'static {
    let (open, closed) = tokio::sync::oneshot::channel::<()>();
    thread::spawn(move || {
        let lines = io::stdin().lock().split(b'\n').map_while(io::Result::ok);
        lines.filter_map(|line| serde_json::from_slice(&line).ok()).for_each(favilla_telemetry::Foreign::export);
        drop(open);
    });
    closed.map(drop)
}

pub fn wait_for_input_to_close() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
}

/// Catches SIGINT and SIGTERM from now on, and completes at the first. Needs a runtime.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub fn announce(line: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

pub fn read_token(path: &Path) -> Result<String> {
    checked_token(&String::from_utf8_lossy(&read(path)?))
}

pub fn checked_token(token: &str) -> Result<String> {
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the token must be one word of printable ASCII".into());
    }
    Ok(token.to_owned())
}

pub fn web_address(host: &str, port: u16) -> String {
    format!("http://{}:{port}", public_name(host))
}

/// The name that other machines would use for a bind address.
pub fn public_name(host: &str) -> String {
    match host.parse::<std::net::IpAddr>() {
        Ok(address) if address.is_unspecified() => machine_name().unwrap_or_else(|| "localhost".to_owned()),
        Ok(address) if address.is_loopback() => "localhost".to_owned(),
        Ok(address) if address.is_ipv6() => format!("[{address}]"),
        _ => host.to_owned(),
    }
}

fn machine_name() -> Option<String> {
    let mut buffer = [0u8; 256];
    // SAFETY: the pointer and the length describe a live buffer.
    let status = unsafe { libc::gethostname(buffer.as_mut_ptr().cast(), buffer.len()) };
    let name = CStr::from_bytes_until_nul(&buffer).ok().filter(|_| status == 0)?;
    Some(name.to_string_lossy().into_owned())
}
