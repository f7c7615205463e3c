//! The memory pool that tells operators when to spill.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion_common::DataFusionError;
use datafusion_execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// An operator that can spill always gets this much, since with less it could not make progress.
const MIN_SHARE_BYTES: usize = 32 << 20;

/// Operators that can spill do so at `budget`. The others fail only when the machine itself is full, because
/// `spark.driver.memory` sized a JVM's heap and is often far below what the machine has.
#[derive(Debug)]
pub struct Pool {
    budget: usize,
    machine: usize,
    /// What one operator may hold even when others have used the budget up.
    share: usize,
    reserved: AtomicUsize,
}

impl Pool {
    /// Without a `budget`, half of the machine's memory is used.
    pub fn new(budget: Option<usize>, slots: usize) -> Self {
        let machine = *MACHINE_BYTES;
        let budget = budget.unwrap_or(machine / 2).min(machine / 4 * 3);
        Self { budget, machine, share: (budget / (4 * slots)).max(MIN_SHARE_BYTES), reserved: AtomicUsize::new(0) }
    }
}

/// The machine's memory, or its container's if that is less.
pub static MACHINE_BYTES: LazyLock<usize> = LazyLock::new(|| {
    // SAFETY: `sysconf` only reads values of the system.
    let (pages, page_bytes) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = usize::try_from(pages).unwrap_or(usize::MAX).saturating_mul(page_bytes as usize);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limits.iter().filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok()).fold(physical, usize::min)
});

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "favilla"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> datafusion_common::Result<()> {
        // Spilling does not help an operator that holds nothing yet.
        let should_spill =
            reservation.consumer().can_spill() && reservation.size() > 0 && reservation.size() + bytes > self.share;
        let limit = if should_spill { self.budget } else { self.machine };
        let grow = |reserved: usize| reserved.checked_add(bytes).filter(|total| *total <= limit);
        self.reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).map(drop).map_err(|reserved| {
            let name = reservation.consumer().name();
            DataFusionError::ResourcesExhausted(format!(
                "{name} asked for {bytes} bytes with {reserved} of {limit} in use"
            ))
        })
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.budget)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pool of {} bytes", self.budget)
    }
}
