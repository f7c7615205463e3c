//! Keeps idle workers. A worker that is dropped instead is killed, with whatever it has started.

use std::collections::VecDeque;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::net;
use std::sync::{Arc, LazyLock};

use favilla_common::{Error, Result};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use crate::errors::worker_lost;
use crate::parent::{Launch, SOCKETS};

/// Operators in one task each hold a worker.
const IDLE_PER_CORE: usize = 4;

/// The most recently used comes last. The sockets belong to no runtime meanwhile.
type Idle = VecDeque<(Arc<Breed>, [net::UnixStream; SOCKETS])>;

static IDLE: Mutex<Idle> = Mutex::new(VecDeque::new());
static MAX_IDLE: LazyLock<usize> =
    LazyLock::new(|| IDLE_PER_CORE * std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// Workers of one breed can stand in for each other.
#[derive(PartialEq, Eq)]
pub struct Breed {
    pub launch: Launch,
    /// Describes the files that they see. A module that one has imported must not reach another session.
    pub files: String,
}

pub struct Worker {
    data: UnixStream,
    fetches: UnixStream,
    /// The parent kills the worker when this closes, and says here how the worker ended if it does so first.
    leash: UnixStream,
    breed: Arc<Breed>,
}

impl Worker {
    pub fn acquire(breed: &Arc<Breed>) -> Result<Self> {
        let sockets = std::iter::from_fn(|| take_idle(breed)).find(|[.., leash]| is_quiet(leash));
        let sockets = sockets.map_or_else(|| breed.launch.fork(), Ok)?;
        let [data, fetches, leash] = sockets.map(|socket| {
            let registered = socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket));
            registered.map_err(|error| breed.launch.failure(error))
        });
        Ok(Self { data: data?, fetches: fetches?, leash: leash?, breed: breed.clone() })
    }

    /// The worker must have finished its task.
    pub fn release(self) {
        if let [Ok(data), Ok(fetches), Ok(leash)] = [self.data, self.fetches, self.leash].map(UnixStream::into_std) {
            let mut idle = IDLE.lock();
            idle.push_back((self.breed, [data, fetches, leash]));
            if idle.len() > *MAX_IDLE {
                idle.pop_front();
            }
        }
    }

    /// Completes when the worker has ended, and says how.
    pub async fn fate(leash: &mut UnixStream, breed: &Breed) -> Error {
        let mut fate = String::new();
        match leash.read_to_string(&mut fate).await {
            Ok(1..) => worker_lost(fate),
            _ => breed.launch.failure("it has exited, and the executor's log says why. Is Favilla installed for it?"),
        }
    }

    pub fn sockets(&mut self) -> [&mut UnixStream; SOCKETS] {
        [&mut self.data, &mut self.fetches, &mut self.leash]
    }
}

fn take_idle(breed: &Arc<Breed>) -> Option<[net::UnixStream; SOCKETS]> {
    let mut idle = IDLE.lock();
    let position = idle.iter().rposition(|(own, _)| own == breed)?;
    Some(idle.remove(position)?.1)
}

fn is_quiet(mut leash: &net::UnixStream) -> bool {
    io::Read::read(&mut leash, &mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
