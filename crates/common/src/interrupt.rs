//! Lets a kernel whose rows can each be slow notice, inside a batch, that its query was cancelled.
//!
//! Between batches a cancelled task is simply dropped.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use crate::{Result, errors};

type Probe = Option<Arc<dyn Fn() -> bool + Send + Sync>>;

thread_local! {
    /// Belongs to the task that this thread is polling.
    static CURRENT: RefCell<Probe> = const { RefCell::new(None) };
}

pub fn check() -> Result<()> {
    let cancelled = CURRENT.with_borrow(|probe| probe.as_ref().is_some_and(|is_cancelled| is_cancelled()));
    if cancelled { Err(errors::cancelled()) } else { Ok(()) }
}

/// Makes [`check`] fail within `work` once `is_cancelled` says so.
pub fn watch<F: Future>(
    is_cancelled: impl Fn() -> bool + Send + Sync + 'static,
    work: F,
) -> impl Future<Output = F::Output> {
    under(Some(Arc::new(is_cancelled)), work)
}

/// Extends the caller's [`watch`] to work that it spawns.
pub fn inherit<F: Future>(work: F) -> impl Future<Output = F::Output> {
    under(CURRENT.with_borrow(Clone::clone), work)
}

async fn under<F: Future>(probe: Probe, work: F) -> F::Output {
    struct Restore(Probe);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let mut work = pin!(work);
    poll_fn(|context| {
        let _outer = Restore(CURRENT.replace(probe.clone()));
        work.as_mut().poll(context)
    })
    .await
}
