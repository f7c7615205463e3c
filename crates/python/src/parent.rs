//! The Python process that has imported the libraries once, and forks each worker.
//!
//! It reads its standard input, a socket, and ends with its workers when that closes, however this process ends.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::{env, io, mem, ptr};

use favilla_common::settings::local_folders;
use favilla_common::{Config, Error, Result};
use favilla_operators::memory;
use parking_lot::Mutex;
use serde::Serialize;

use crate::depot;
use crate::errors::cannot_start;
use crate::settings::{ARCHIVES, PYTHON, SESSION_PYTHON, WORKER_MEMORY};

/// The working folder leaves the path first, since a user's file there may shadow a module.
const BOOTSTRAP: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
from favilla._worker.start import main
main(sys.argv[1])";

/// One for the data, one for fetching from the depot, and the leash.
pub const SOCKETS: usize = 3;

static PARENTS: LazyLock<Mutex<HashMap<Launch, Parent>>> = LazyLock::new(Mutex::default);

/// What a parent is started with.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Launch {
    /// The interpreter that takes over from the installed one.
    python: Option<String>,
    /// On an executor these are unpacked first, since one may hold that interpreter.
    archives: Option<String>,
    temporary_folder: String,
    /// The bytes that each worker may allocate.
    pub memory_cap: Option<usize>,
    #[serde(skip)]
    environment: BTreeMap<String, String>,
}

struct Parent {
    process: Child,
    orders: UnixStream,
}

/// Starts the parent in the background, so that it is ready by the time that a task needs a worker.
pub fn warm_up(config: &Config) {
    // The first task reports a failure.
    Launch::new(config).with_parent(|_| Ok(())).ok();
}

impl Launch {
    pub fn new(config: &Config) -> Self {
        let variable =
            |(key, value): (&str, &str)| Some((key.strip_prefix("spark.executorEnv.")?.into(), value.into()));
        let environment: BTreeMap<String, String> = config.iter().filter_map(variable).collect();
        let named = |name: &str| environment.get(name).cloned().or_else(|| env::var(name).ok());
        let python = config.get(SESSION_PYTHON).or(config.get(PYTHON)).or_else(|| named("PYSPARK_PYTHON"));
        let (archives, on_executor) = (config.get(ARCHIVES), depot::is_on_executor());
        // A driver unpacks no archive into its working folder, so it keeps to its own Python.
        let is_packed = |python: &String| archives.is_some() && python.contains('/') && !Path::new(python).exists();
        Self {
            python: python.filter(|python| on_executor || python.starts_with('/') || !is_packed(python)),
            archives: archives.filter(|_| on_executor),
            temporary_folder: local_folders(config)[0].to_string_lossy().into(),
            memory_cap: config.get(WORKER_MEMORY).map(|memory| memory.0.div_ceil(memory::limits().slots)),
            environment,
        }
    }

    /// The engine's ends of a new worker's sockets.
    pub fn fork(&self) -> Result<[UnixStream; SOCKETS]> {
        self.with_parent(|parent| {
            let pairs = [UnixStream::pair()?, UnixStream::pair()?, UnixStream::pair()?];
            send_descriptors(&parent.orders, pairs.each_ref().map(|(_, theirs)| theirs.as_raw_fd()))?;
            Ok(pairs.map(|(ours, _)| ours))
        })
    }

    pub fn failure(&self, reason: impl ToString) -> Error {
        let python = self.python.clone().unwrap_or_else(|| interpreter().display().to_string());
        cannot_start(python, reason.to_string())
    }

    fn with_parent<T>(&self, work: impl FnOnce(&Parent) -> io::Result<T>) -> Result<T> {
        let mut parents = PARENTS.lock();
        parents.retain(|_, parent| matches!(parent.process.try_wait(), Ok(None)));
        if !parents.contains_key(self) {
            parents.insert(self.clone(), self.start().map_err(|error| self.failure(error))?);
        }
        work(&parents[self]).map_err(|error| self.failure(error))
    }

    fn start(&self) -> io::Result<Parent> {
        let (orders, theirs) = UnixStream::pair()?;
        let mut command = Command::new(interpreter());
        command.args(["-c", BOOTSTRAP, &serde_json::to_string(self)?]);
        // Equal keys must hash alike in every worker, and each worker has one core to itself.
        let defaults = [("PYTHONHASHSEED", "0"), ("OMP_NUM_THREADS", "1"), ("PYTHONUNBUFFERED", "1")];
        command.envs(defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none())).envs(&self.environment);
        // A driver's standard output belongs to its program, and a Ctrl-C is for the query.
        command.stdin(OwnedFd::from(theirs)).stdout(io::stderr()).process_group(0);
        Ok(Parent { process: command.spawn()?, orders })
    }
}

/// A program that starts an engine says which Python it runs in.
fn interpreter() -> PathBuf {
    env::var_os("FAVILLA_PYTHON")
        .map_or_else(|| installed_interpreter(&env::current_exe().unwrap_or_default()), Into::into)
}

/// The Python that Favilla was installed into: the one beside the binary, or beside the link
/// that the user ran, or else the first on `PATH`.
pub fn installed_interpreter(binary: &Path) -> PathBuf {
    [Some(binary.to_owned()), invoked_path()]
        .into_iter()
        .flatten()
        .map(|path| path.with_file_name("python3"))
        .find(|python| python.is_file())
        .unwrap_or_else(|| "python3".into())
}

fn invoked_path() -> Option<PathBuf> {
    let name = PathBuf::from(env::args_os().next()?);
    if name.components().count() > 1 {
        return Some(name);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// Sends one byte, with copies of the descriptors attached.
fn send_descriptors(socket: &UnixStream, descriptors: [RawFd; SOCKETS]) -> io::Result<()> {
    let (mut byte, mut control) = (0_u8, [0_u64; 8]);
    let mut data = libc::iovec { iov_base: ptr::from_mut(&mut byte).cast(), iov_len: 1 };
    let length = size_of_val(&descriptors) as u32;
    // SAFETY: `control` is aligned for a header and has room for one with the descriptors, and all that the message
    // points to outlives the call.
    let sent = unsafe {
        let mut message: libc::msghdr = mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), libc::CMSG_SPACE(length) as _);
        let header = &mut *libc::CMSG_FIRSTHDR(&message);
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        header.cmsg_len = libc::CMSG_LEN(length) as _;
        libc::CMSG_DATA(libc::CMSG_FIRSTHDR(&message)).cast::<[RawFd; SOCKETS]>().write_unaligned(descriptors);
        libc::sendmsg(socket.as_raw_fd(), &message, 0)
    };
    if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
