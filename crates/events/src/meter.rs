//! Counts the work of the task that this thread is polling. Outside a task, counting does nothing.
//!
//! [`measure`] makes a future a task. Work that the task spawns is counted if it goes through [`inherit`], or for a
//! closure [`Meter::enter`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Instant;

use parking_lot::Mutex;

use crate::metrics::{Detail, Work};
use crate::{Metric, TaskMetrics};

/// The counts of one task. The default belongs to no task.
#[derive(Clone, Default)]
pub struct Meter(Option<Arc<Counts>>);

#[derive(Default)]
struct Counts {
    values: [AtomicU64; Metric::ALL.len()],
    held_bytes: AtomicU64,
    detail: Mutex<Detail>,
    /// Only for a task that starts the stages that it reads.
    parents: Option<Parents>,
}

/// The ids of the stages that a stage reads.
pub(crate) type Parents = Arc<Mutex<BTreeSet<u64>>>;

thread_local! {
    static CURRENT: RefCell<Meter> = const { RefCell::new(Meter(None)) };
    /// The thread's CPU time when [`CURRENT`] last changed.
    static CPU_MARK: Cell<u64> = const { Cell::new(0) };
    /// The time that the operator being polled has spent in others.
    static NESTED_NANOS: Cell<u64> = const { Cell::new(0) };
}

/// Takes any integer type.
pub fn add(metric: Metric, amount: impl TryInto<u64>) {
    CURRENT.with_borrow(|meter| meter.add(metric, amount));
}

/// Whether counts go anywhere, for callers to whom a count costs something.
pub fn is_on() -> bool {
    CURRENT.with_borrow(|meter| meter.0.is_some())
}

/// Adds the time that `work` takes to `metric`.
pub fn time<T>(metric: Metric, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    add(metric, start.elapsed().as_nanos());
    result
}

/// Counts one step of an operator, and the `rows` of its result.
pub fn operator<T>(operator: u32, step: impl FnOnce() -> T, rows: impl FnOnce(&T) -> usize) -> T {
    let (start, earlier) = (Instant::now(), NESTED_NANOS.replace(0));
    let result = step();
    let elapsed = start.elapsed().as_nanos() as u64;
    let nanos = elapsed.saturating_sub(NESTED_NANOS.replace(earlier + elapsed));
    with_detail(|detail| detail.add_work(operator, Work { rows: rows(&result) as u64, nanos }));
    result
}

/// Counts the keys of shuffled rows, by their hashes.
pub fn keys(hashes: &[i32], null_hash: i32) {
    with_detail(|detail| detail.keys.sample(hashes, null_hash));
}

fn with_detail(change: impl FnOnce(&mut Detail)) {
    CURRENT.with_borrow(|meter| meter.0.as_ref().map(|counts| change(&mut counts.detail.lock())));
}

/// Adds the time until `work` is ready to `metric`.
pub async fn wait<F: Future>(metric: Metric, work: F) -> F::Output {
    let start = Instant::now();
    let result = work.await;
    add(metric, start.elapsed().as_nanos());
    result
}

/// Runs `work` as a task. The work of a task that is measured within it is that task's alone.
pub async fn measure<F: Future>(work: F) -> (F::Output, TaskMetrics) {
    let meter = Meter::start(None);
    let start = Instant::now();
    let output = meter.clone().follow(work).await;
    (output, meter.finish(start))
}

/// Extends the caller's task to work that it spawns.
pub fn inherit<F: Future>(work: F) -> impl Future<Output = F::Output> {
    Meter::current().follow(work)
}

pub(crate) fn current_parents() -> Option<Parents> {
    CURRENT.with_borrow(|meter| meter.0.as_ref()?.parents.clone())
}

impl Meter {
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn add(&self, metric: Metric, amount: impl TryInto<u64>) {
        if let Some(counts) = &self.0 {
            counts.values[metric as usize].fetch_add(amount.try_into().unwrap_or(0), Relaxed);
        }
    }

    /// The task holds `bytes` more, which may be its peak.
    pub fn memory_taken(&self, bytes: usize) {
        if let Some(counts) = &self.0 {
            let held = counts.held_bytes.fetch_add(bytes as u64, Relaxed) + bytes as u64;
            counts.values[Metric::PeakMemory as usize].fetch_max(held, Relaxed);
        }
    }

    /// The last task to use shared memory frees what another one took.
    pub fn memory_freed(&self, bytes: usize) {
        if let Some(counts) = &self.0 {
            counts.held_bytes.fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(bytes as u64))).ok();
        }
    }

    /// Counts `work`, and the CPU time that it takes on this thread.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Meter);

        impl Drop for Restore {
            fn drop(&mut self) {
                switch_to(std::mem::take(&mut self.0));
            }
        }

        let _outer = Restore(switch_to(self.clone()));
        work()
    }

    /// Enters this meter for each poll of `work`.
    pub async fn follow<F: Future>(self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| self.enter(|| work.as_mut().poll(context))).await
    }

    pub(crate) fn start(parents: Option<Parents>) -> Self {
        Self(Some(Arc::new(Counts { parents, ..Counts::default() })))
    }

    pub(crate) fn finish(&self, start: Instant) -> TaskMetrics {
        let Some(counts) = &self.0 else { return TaskMetrics::default() };
        let detail = std::mem::take(&mut *counts.detail.lock());
        let mut metrics = TaskMetrics::new(|metric| counts.values[metric as usize].load(Relaxed), detail);
        metrics.run_time = (start.elapsed().as_nanos() as u64).saturating_sub(metrics.stage_wait_time);
        metrics
    }
}

/// Work that tasks of later stages wait for, and that whichever of them is polled drives. Each has a clone of its own.
///
/// For a task of [`crate::Task::run`] the work is a wait, and the stages that it starts are parents. For one of
/// [`measure`] it is the task's own.
#[derive(Default)]
pub struct Upstream {
    stages: Parents,
    waiting_since: Option<Instant>,
}

impl Clone for Upstream {
    fn clone(&self) -> Self {
        Self { stages: self.stages.clone(), waiting_since: None }
    }
}

impl Upstream {
    pub fn poll<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let Some(parents) = current_parents() else { return poll() };
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let polled = Meter::start(Some(self.stages.clone())).enter(poll);
        if polled.is_ready() {
            add(Metric::StageWaitTime, since.elapsed().as_nanos());
            parents.lock().extend(self.stages.lock().iter());
        }
        polled
    }
}

/// Makes `next` the current meter. Gives the previous one, charged with the CPU time that it was current for.
fn switch_to(next: Meter) -> Meter {
    let next_counts = next.0.as_ref().map(Arc::as_ptr);
    let previous = CURRENT.replace(next);
    // Reading the clock is a system call, which unmeasured work is spared.
    if previous.0.as_ref().map(Arc::as_ptr) != next_counts {
        let now = thread_cpu_time();
        previous.add(Metric::CpuTime, now.saturating_sub(CPU_MARK.replace(now)));
    }
    previous
}

fn thread_cpu_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the one write that the call makes.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
