//! The memory pool that tells operators when to spill.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion_common::DataFusionError;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use favilla_events::meter::{self, Meter};
use parking_lot::RwLock;

/// An operator that can spill always gets this much, since with less it could not make progress.
const MIN_SHARE_BYTES: usize = 32 << 20;

/// Operators that can spill do so at `budget`. The others fail only when the machine itself is full, because
/// `spark.driver.memory` sized a JVM's heap and is often far below what the machine has.
pub struct Pool {
    budget: usize,
    machine: usize,
    /// What one operator may hold even when others have used the budget up.
    share: usize,
    reserved: AtomicUsize,
    /// The task that registered each consumer, since DataFusion's sort frees memory from futures that it spawns.
    owners: RwLock<HashMap<usize, Meter>>,
}

impl Pool {
    /// Without a `budget`, half of the machine's memory is used.
    pub fn new(budget: Option<usize>, slots: usize) -> Self {
        let machine = *crate::memory::MACHINE_BYTES;
        let budget = budget.unwrap_or(machine / 2).min(machine / 4 * 3);
        let share = (budget / (4 * slots)).max(MIN_SHARE_BYTES);
        Self { budget, machine, share, reserved: AtomicUsize::new(0), owners: RwLock::default() }
    }

    /// A consumer that no task registered charges whichever task uses it.
    fn owner(&self, reservation: &MemoryReservation) -> Meter {
        self.owners.read().get(&reservation.consumer().id()).cloned().unwrap_or_else(Meter::current)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "favilla"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if meter::is_on() {
            self.owners.write().insert(consumer.id(), Meter::current());
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.owners.write().remove(&consumer.id());
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.owner(reservation).memory_taken(bytes);
        self.reserved.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.owner(reservation).memory_freed(bytes);
        self.reserved.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> datafusion_common::Result<()> {
        // Spilling does not help an operator that holds nothing yet.
        let should_spill =
            reservation.consumer().can_spill() && reservation.size() > 0 && reservation.size() + bytes > self.share;
        let limit = if should_spill { self.budget } else { self.machine };
        let grow = |reserved: usize| reserved.checked_add(bytes).filter(|total| *total <= limit);
        self.reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).map_err(|reserved| {
            let name = reservation.consumer().name();
            DataFusionError::ResourcesExhausted(format!(
                "{name} asked for {bytes} bytes with {reserved} of {limit} in use"
            ))
        })?;
        self.owner(reservation).memory_taken(bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.budget)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pool of {} bytes", self.budget)
    }
}
