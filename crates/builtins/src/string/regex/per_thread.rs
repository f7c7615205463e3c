//! A copy of a value for each thread.
//!
//! A regex keeps scratch space for the first thread that uses it. Any other thread takes a lock for every search.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

/// More than the cores, since threads that only plan take a number too. Threads that share a slot are only slower.
static SLOTS: LazyLock<usize> =
    LazyLock::new(|| 4 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(8));

static NEXT_SLOT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SLOT: usize = NEXT_SLOT.fetch_add(1, Ordering::Relaxed) % *SLOTS;
}

pub struct PerThread<T> {
    original: T,
    copies: Box<[OnceLock<T>]>,
}

impl<T> PerThread<T> {
    pub fn new(original: T) -> Self {
        Self { original, copies: (0..*SLOTS).map(|_| OnceLock::new()).collect() }
    }
}

impl<T: Clone> Deref for PerThread<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.copies[SLOT.with(|slot| *slot)].get_or_init(|| self.original.clone())
    }
}
