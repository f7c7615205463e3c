//! The allocator, and the thread that keeps what it has freed from counting against the memory limit.

use std::time::Duration;
use std::{fs, thread};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// From this share of the limit, freed memory goes back to the system at once.
const NEAR_LIMIT: f64 = 0.92;

/// About the fastest that one thread can touch new memory, in bytes a second.
const GROWTH_RATE: f64 = 2e9;
const LEAST_PAUSE: Duration = Duration::from_millis(5);

/// The allocator keeps freed pages for a second, which saves many page faults but can double a small process.
pub fn keep_within(limit: usize) {
    let threads = thread::available_parallelism().map_or(1, usize::from) as f64;
    thread::spawn(move || {
        while let Some(resident) = resident_bytes() {
            let room = NEAR_LIMIT * limit as f64 - resident as f64;
            if room < 0.0 {
                // SAFETY: any thread may call it at any time.
                unsafe { libmimalloc_sys::mi_collect(true) };
            }
            thread::sleep(Duration::from_secs_f64(room.max(0.0) / (GROWTH_RATE * threads)).max(LEAST_PAUSE));
        }
    });
}

/// Only Linux says.
fn resident_bytes() -> Option<usize> {
    let pages: usize = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: `sysconf` only reads a value of the system.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
}
