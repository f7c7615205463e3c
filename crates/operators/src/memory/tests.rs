use std::cell::Cell;
use std::sync::Arc;

use super::*;

const MIB: usize = 1 << 20;

thread_local!(pub(super) static MANAGER: Cell<Option<&'static Manager>> = const { Cell::new(None) });

/// Gives this thread's test a manager of its own.
pub(crate) fn limit_region(region: usize) {
    let limits = Limits { total: 264 * MIB, region, storage_floor: region / 2, slots: 2, setting: "the.setting" };
    MANAGER.set(Some(Box::leak(Box::new(Manager::new(limits)))));
}

struct Holder(Mutex<Reservation>);

impl Evict for Holder {
    fn evict(&self, bytes: usize) -> usize {
        let mut held = self.0.lock();
        let before = held.size();
        held.shrink_to(before.saturating_sub(bytes));
        before - held.size()
    }
}

fn holder(tier: Tier, bytes: usize) -> Arc<dyn Evict> {
    let mut reservation = Reservation::in_tier("rows", tier);
    assert!(reservation.try_grow(bytes));
    let holder: Arc<dyn Evict> = Arc::new(Holder(Mutex::new(reservation)));
    register(tier, Arc::downgrade(&holder));
    holder
}

#[test]
fn operators_evict_blocks_and_then_the_cache_down_to_its_floor() {
    limit_region(120 * MIB);
    let _held = (holder(Tier::Cache, 100 * MIB), holder(Tier::Blocks, 20 * MIB));
    assert!(!Reservation::in_tier("more", Tier::Blocks).try_grow(1));
    let mut sort = Reservation::new("a sort");
    assert!(sort.try_grow(10 * MIB));
    assert_eq!((held(Tier::Blocks), held(Tier::Cache)), (10 * MIB, 100 * MIB));
    assert!(sort.try_grow(30 * MIB) && !sort.try_grow(MIB));
    assert_eq!((held(Tier::Blocks), held(Tier::Cache)), (0, 80 * MIB));
    sort.grow(60 * MIB).unwrap();
    assert_eq!(held(Tier::Cache), 60 * MIB);
}

#[test]
fn a_late_operator_gets_some_memory_whatever_others_hold() {
    limit_region(120 * MIB);
    let (mut first, mut late) = (Reservation::new("a join"), Reservation::new("a sort"));
    first.grow(200 * MIB).unwrap();
    assert!(late.try_grow(7 * MIB) && !late.try_grow(MIB));
    Reservation::new("a small window").grow(MIB).unwrap();
}

#[test]
fn what_cannot_fit_names_itself_the_largest_consumers_and_the_setting() {
    limit_region(120 * MIB);
    let mut join = Reservation::new("a join");
    join.grow(50 * MIB).unwrap();
    let error = Reservation::new("a window").grow(160 * MIB).unwrap_err();
    for part in ["a window", "160.0 MiB", "a join (50.0 MiB)", "the.setting"] {
        assert!(error.message.contains(part), "{error}");
    }
    drop(join);
    assert_eq!(held(Tier::Execution), 0);
}
