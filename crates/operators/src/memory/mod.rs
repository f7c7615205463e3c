//! The memory manager of this process: it counts what is held, and says when to spill.
//!
//! Operators, the blocks of exchanges and the cache share one region. Blocks use whatever is free, and are evicted when
//! an operator wants the room. An operator that is refused spills its own rows. Start reading at [`Reservation`].

mod limits;

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, Weak};

use favilla_common::{Config, Result};
use favilla_events::meter::Meter;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use itertools::Itertools;
pub use limits::{Limits, MACHINE_BYTES};
use parking_lot::Mutex;

use crate::errors::out_of_memory;

/// How many consumers an error names.
const NAMED_CONSUMERS: usize = 3;

/// Smaller buffers would cost more in overhead than they save.
const MAX_SHARES: usize = 16;

/// What memory is held for, which decides who may take it away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Only its owner frees it.
    Execution,
    /// Small buffers that cannot spill. They take room from blocks and the cache, but none from operators.
    Buffers,
    /// Rows that wait for a later step. They are evicted first.
    Blocks,
    /// Evicted down to the storage floor.
    Cache,
}

/// Holds memory that it can give up at any time.
pub trait Evict: Send + Sync {
    /// Frees at least `bytes` if it can, and says how many it freed. Any thread that reserves memory may call it.
    fn evict(&self, bytes: usize) -> usize;

    /// Holders with an earlier use go first.
    fn last_use(&self) -> u64 {
        0
    }
}

struct Manager {
    limits: Limits,
    ledger: Mutex<Ledger>,
    holders: Mutex<Vec<(Tier, Weak<dyn Evict>)>>,
}

#[derive(Default)]
struct Ledger {
    by_tier: [usize; 4],
    by_name: HashMap<&'static str, usize>,
    /// How many reservations of operators hold anything.
    operators: usize,
}

static MANAGER: OnceLock<Manager> = OnceLock::new();
static RUNNING_QUERIES: AtomicUsize = AtomicUsize::new(0);

/// Sets the limits of this process, before its first reservation.
pub fn configure(limits: Limits) {
    MANAGER.get_or_init(|| Manager::new(limits));
}

pub fn limits() -> &'static Limits {
    &manager().limits
}

/// The size for a task's buffer that works at any size and best at `preferred`.
pub fn buffer_bytes(preferred: usize) -> usize {
    let Limits { total, slots, .. } = limits();
    preferred.min(total / (32 * slots * RUNNING_QUERIES.load(Relaxed).clamp(1, MAX_SHARES)))
}

/// Each running query has its own tasks under way, so buffers are smaller while this is held by several.
pub struct Share(());

impl Share {
    pub fn take() -> Self {
        RUNNING_QUERIES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        RUNNING_QUERIES.fetch_sub(1, Relaxed);
    }
}

/// Lets the manager ask `holder` for memory of `tier`, for as long as it lives.
pub fn register(tier: Tier, holder: Weak<dyn Evict>) {
    let mut holders = manager().holders.lock();
    if holders.len() == holders.capacity() {
        holders.retain(|(_, holder)| holder.strong_count() > 0);
    }
    holders.push((tier, holder));
}

/// Evicts cached rows whose [`Evict::last_use`] is before `than`, until `wanted` more bytes fit.
pub fn evict_older(wanted: usize, than: u64) {
    manager().make_room_from(wanted, 0, than);
}

/// The bytes that are held for `tier` now.
pub fn held(tier: Tier) -> usize {
    manager().ledger.lock().by_tier[tier as usize]
}

fn manager() -> &'static Manager {
    #[cfg(test)]
    if let Some(own) = tests::MANAGER.get() {
        return own;
    }
    MANAGER.get_or_init(|| {
        Manager::new(Limits::new(&Config::default(), "", None, None, 1).expect("the defaults are valid"))
    })
}

impl Manager {
    fn new(limits: Limits) -> Self {
        Self { limits, ledger: Mutex::default(), holders: Mutex::default() }
    }

    /// Evicts until `wanted` more bytes fit in the region, or only `kept_cache` is left to evict.
    fn make_room(&self, wanted: usize, kept_cache: usize) {
        self.make_room_from(wanted, kept_cache, u64::MAX);
    }

    fn make_room_from(&self, wanted: usize, kept_cache: usize, used_before: u64) {
        for (tier, kept) in [(Tier::Blocks, 0), (Tier::Cache, kept_cache)] {
            let ledger = self.ledger.lock();
            let excess = (ledger.total() + wanted).saturating_sub(self.limits.region);
            let mut excess = excess.min(ledger.by_tier[tier as usize].saturating_sub(kept));
            drop(ledger);
            if excess == 0 {
                continue;
            }
            // The newest blocks are those that will be read last.
            let holders = self.holders.lock().clone();
            let holders = holders.iter().rev().filter(|(own, _)| *own == tier).filter_map(|(_, weak)| weak.upgrade());
            let holders = holders.map(|holder| (holder.last_use(), holder)).filter(|(used, _)| *used < used_before);
            for (_, holder) in holders.sorted_by_key(|(used, _)| *used) {
                excess = excess.saturating_sub(holder.evict(excess));
                if excess == 0 {
                    break;
                }
            }
        }
    }
}

impl Ledger {
    fn total(&self) -> usize {
        self.by_tier.iter().sum()
    }

    /// What an operator gets whatever the others hold, so that none is left to spill row by row.
    fn guarantee(&self, limits: &Limits) -> usize {
        limits.region / (4 * self.operators.max(4))
    }

    /// The most that an operator may hold. It leaves a third of what is free to those that ask after it.
    fn allowance(&self, own: usize, limits: &Limits) -> usize {
        let [execution, _, _, cache] = self.by_tier;
        let free = limits.region.saturating_sub(execution - own + cache.min(limits.storage_floor));
        self.guarantee(limits).max(free / 3 * 2)
    }

    fn largest(&self) -> String {
        let held = self.by_name.iter().filter(|(_, bytes)| **bytes > 0);
        let largest = held.sorted_by_key(|(_, bytes)| std::cmp::Reverse(**bytes)).take(NAMED_CONSUMERS);
        let listed = largest.map(|(name, bytes)| format!("{name} ({})", mebibytes(*bytes))).join(", ");
        if listed.is_empty() { "none".into() } else { listed }
    }
}

pub fn mebibytes(bytes: usize) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// Bytes that count against the limit until this is dropped. Growing may evict, so hold no lock that [`Evict`] takes.
pub struct Reservation {
    name: &'static str,
    tier: Tier,
    bytes: usize,
    manager: &'static Manager,
    meter: Meter,
}

impl Reservation {
    /// For an operator. The name reads well in a sentence, as `a sort` does.
    pub fn new(name: &'static str) -> Self {
        Self::in_tier(name, Tier::Execution)
    }

    pub fn for_buffers(name: &'static str) -> Self {
        Self::in_tier(name, Tier::Buffers)
    }

    pub fn in_tier(name: &'static str, tier: Tier) -> Self {
        Self { name, tier, bytes: 0, manager: manager(), meter: Meter::current() }
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    /// For what can spill: false says that it should.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let manager = self.manager;
        if self.tier == Tier::Cache {
            manager.make_room(bytes, usize::MAX);
        }
        let mut ledger = manager.ledger.lock();
        let fits = match self.tier {
            Tier::Execution => self.bytes + bytes <= ledger.allowance(self.bytes, &manager.limits),
            Tier::Buffers | Tier::Blocks | Tier::Cache => ledger.total() + bytes <= manager.limits.region,
        };
        if fits {
            self.record(&mut ledger, self.bytes + bytes);
            drop(ledger);
            manager.make_room(0, manager.limits.storage_floor);
        }
        fits
    }

    /// For what cannot spill. It may exceed the region, and fails only where the process would exceed its limit.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let (manager, size) = (self.manager, self.bytes.saturating_add(bytes));
        let (limits, mut ledger) = (&manager.limits, manager.ledger.lock());
        let [execution, buffers, ..] = ledger.by_tier;
        let spare = limits.ceiling().checked_sub((execution + buffers).saturating_add(bytes));
        // A small request does not fail for what another query holds.
        if spare.is_none() && size > limits.total / 32 {
            let (needed, total) = (mebibytes(size), mebibytes(limits.total));
            return Err(out_of_memory(self.name, needed, total, ledger.largest(), limits.setting));
        }
        self.record(&mut ledger, size);
        drop(ledger);
        manager.make_room(0, limits.storage_floor.min(spare.unwrap_or(0)));
        Ok(())
    }

    /// For a buffer that keeps itself small, with [`buffer_bytes`]. Others make room for it, and it never fails.
    pub fn report(&mut self, size: usize) {
        self.shrink_to(size);
        if size > self.bytes {
            self.record(&mut self.manager.ledger.lock(), size);
            self.manager.make_room(0, self.manager.limits.storage_floor);
        }
    }

    /// [`Self::try_grow`] to a size, which may also be smaller.
    #[must_use]
    pub fn try_resize(&mut self, size: usize) -> bool {
        self.shrink_to(size);
        size == self.bytes || self.try_grow(size - self.bytes)
    }

    /// [`Self::grow`] to a size, which may also be smaller.
    pub fn resize(&mut self, size: usize) -> Result<()> {
        self.shrink_to(size);
        if size == self.bytes { Ok(()) } else { self.grow(size - self.bytes) }
    }

    pub fn shrink_to(&mut self, size: usize) {
        if size < self.bytes {
            self.record(&mut self.manager.ledger.lock(), size);
        }
    }

    /// The same stream, which frees this when it is dropped.
    pub fn held_by<T>(self, stream: impl Stream<Item = T> + Send + 'static) -> BoxStream<'static, T> {
        let keep = move |item| {
            let _held = &self;
            item
        };
        stream.map(keep).boxed()
    }

    /// Moves all that is held to a new reservation.
    pub fn take(&mut self) -> Self {
        Self { bytes: std::mem::take(&mut self.bytes), meter: self.meter.clone(), ..*self }
    }

    fn record(&mut self, ledger: &mut Ledger, size: usize) {
        let before = std::mem::replace(&mut self.bytes, size);
        for count in [&mut ledger.by_tier[self.tier as usize], ledger.by_name.entry(self.name).or_default()] {
            *count = *count + size - before;
        }
        if self.tier == Tier::Execution {
            ledger.operators = ledger.operators + usize::from(size > 0) - usize::from(before > 0);
        }
        self.meter.memory_freed(before.saturating_sub(size));
        self.meter.memory_taken(size.saturating_sub(before));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
pub(crate) mod tests;
