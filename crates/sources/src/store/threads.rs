//! The threads that wait for storage: one runtime for all requests to stores, and scoped threads for blocking calls.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use favilla_common::Result;
use futures::FutureExt;
use futures::future::RemoteHandle;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use super::Location;

/// How many requests one operation has under way at once.
pub const REQUESTS_AT_ONCE: usize = 32;
/// Below this many calls to the disk for each thread, starting the thread costs more than it saves.
const DISK_CALLS_PER_THREAD: usize = 16;

/// Apart from the engine's runtime, whose threads may all be computing, or waiting for these requests.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(cores().min(8)).thread_name("favilla-store").enable_all();
    builder.build().expect("the system can start threads")
});

fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

pub fn runtime() -> &'static Handle {
    RUNTIME.handle()
}

/// Starts `work` in the background. Dropping the result cancels it.
pub fn start<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (work, handle) = work.remote_handle();
    RUNTIME.spawn(work);
    handle
}

/// Blocks until `work` is done. If this is a thread of the engine's runtime, another takes over its other tasks.
pub fn wait<T>(work: impl Future<Output = T>) -> T {
    let wait = || {
        let _entered = RUNTIME.enter();
        // Tokio would make a task that has used up its turn yield, which this caller cannot do.
        futures::executor::block_on(tokio::task::coop::unconstrained(work))
    };
    match Handle::try_current().map(|handle| handle.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
        _ => wait(),
    }
}

/// Maps `items` in order with `work`, which waits for storage, on many threads. Stops at the first error.
pub fn each<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    on_threads(items.len().min(REQUESTS_AT_ONCE), items, work)
}

/// As [`each`], with as many threads as pay for short calls to these locations.
pub fn each_at<R: Send>(locations: &[Location], work: impl Fn(&Location) -> Result<R> + Sync) -> Result<Vec<R>> {
    match locations.iter().all(Location::is_local) {
        true => on_disk(locations, DISK_CALLS_PER_THREAD, work),
        false => each(locations, work),
    }
}

/// As [`each`], for work that keeps a core busy.
pub fn on_disk<T: Sync, R: Send>(
    items: &[T],
    items_per_thread: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    on_threads((items.len() / items_per_thread).min(cores()), items, work)
}

fn on_threads<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    if threads <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take_items = || {
        let mut done = Vec::new();
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(position) else { return done };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((position, result));
        }
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_items)).collect();
        let mut done = take_items();
        for thread in others {
            done.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, result)| result).collect()
}
