//! How much memory a process may use, from its settings or from its machine.

use std::sync::LazyLock;

use favilla_common::config::Memory;
use favilla_common::{Config, Result};

use crate::errors::invalid_fraction;

favilla_common::settings! {
    /// The share of the memory limit that operators and the cache may hold. The rest is for rows on their way.
    FRACTION: f64 = "0.6", key = "spark.memory.fraction", Startup;

    /// The part of that share from which operators evict no cached rows.
    STORAGE_FRACTION: f64 = "0.5", key = "spark.memory.storageFraction", Startup;

    /// Whether `spark.memory.offHeap.size` counts.
    OFF_HEAP: bool = "false", key = "spark.memory.offHeap.enabled", Startup;

    /// What is added to the memory limit, and in full to the share of operators and the cache.
    OFF_HEAP_SIZE: favilla_common::config::Bytes = "0", key = "spark.memory.offHeap.size", Startup;
}

/// What the program's code, threads and plans take before any query holds a row.
const RESERVED_BYTES: usize = 64 << 20;

/// The machine's memory, or its container's if that is less.
pub static MACHINE_BYTES: LazyLock<usize> = LazyLock::new(|| {
    // SAFETY: `sysconf` only reads values of the system.
    let (pages, page_bytes) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = usize::try_from(pages).unwrap_or(usize::MAX).saturating_mul(page_bytes as usize);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = |file: String| std::fs::read_to_string(file).ok()?.trim().parse().ok();
    cgroup_files(&groups).filter_map(limit).fold(physical, usize::min)
});

/// The files that may limit a process in these groups. A limit on any ancestor applies too.
fn cgroup_files(groups: &str) -> impl Iterator<Item = String> {
    let of_group = |line| {
        let (controllers, path) = str::split_once(line, ':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        Some(std::path::Path::new(path).ancestors().map(move |group| format!("{root}{}/{file}", group.display())))
    };
    groups.lines().filter_map(of_group).flatten()
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// What the whole process stays within.
    pub total: usize,
    /// What operators and stored rows share. Past it they spill.
    pub region: usize,
    /// The part of the region from which operators evict no cached rows.
    pub storage_floor: usize,
    /// How many tasks of a query run at once.
    pub slots: usize,
    /// The setting that raises the limit.
    pub setting: &'static str,
}

impl Limits {
    /// `memory` is the value of `setting`. Without one, or above it, the limit is most of the machine's memory.
    ///
    /// An `overhead` adds to the limit, but nothing to the region.
    pub fn new(
        config: &Config,
        setting: &'static str,
        memory: Option<Memory>,
        overhead: Option<Memory>,
        slots: usize,
    ) -> Result<Self> {
        Self::within(*MACHINE_BYTES / 5 * 4, config, setting, memory, overhead, slots)
    }

    /// What the operators of each task can hold, in an executor on any machine whose tasks all want more.
    pub fn of_each_task(config: &Config, memory: usize, slots: usize, cached: usize) -> Result<usize> {
        let limits = Self::within(usize::MAX, config, "", Some(Memory(memory)), None, slots)?;
        // Each gets two thirds of what the others leave.
        Ok((limits.region - cached.min(limits.storage_floor)) * 2 / (2 * slots + 1))
    }

    fn within(
        most: usize,
        config: &Config,
        setting: &'static str,
        memory: Option<Memory>,
        overhead: Option<Memory>,
        slots: usize,
    ) -> Result<Self> {
        let (fraction, storage_fraction) = (config.get(FRACTION), config.get(STORAGE_FRACTION));
        for (key, value) in [(FRACTION.key(), fraction), (STORAGE_FRACTION.key(), storage_fraction)] {
            if !(0.0..=1.0).contains(&value) {
                return Err(invalid_fraction(key, value));
            }
        }
        let heap = memory.map_or(most, |memory| memory.0.min(most));
        let off_heap = if config.get(OFF_HEAP) { config.get(OFF_HEAP_SIZE).0.max(0) as usize } else { 0 };
        let off_heap = off_heap.min(most - heap);
        let region = ((heap - RESERVED_BYTES.min(heap / 4)) as f64 * fraction) as usize + off_heap;
        let storage_floor = (region as f64 * storage_fraction) as usize;
        let overhead = overhead.map_or(0, |overhead| overhead.0).min(most - heap - off_heap);
        Ok(Self { total: heap + off_heap + overhead, region, storage_floor, slots: slots.max(1), setting })
    }

    /// The most that can be counted at all, when nothing is left to spill.
    pub(super) fn ceiling(&self) -> usize {
        self.total - RESERVED_BYTES.min(self.total / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_heap_memory_adds_to_the_limit_and_the_region() {
        let mut config = Config::default();
        let limits = |config: &Config| Limits::new(config, "", Some(Memory(264 << 20)), None, 2).unwrap();
        config.set(OFF_HEAP_SIZE.key(), "100m").unwrap();
        assert_eq!((limits(&config).total >> 20, limits(&config).region >> 20), (264, 120));
        config.set(OFF_HEAP.key(), "true").unwrap();
        let Limits { total, region, storage_floor, .. } = limits(&config);
        assert_eq!([total, region, storage_floor].map(|bytes| bytes >> 20), [364, 220, 110]);
    }

    #[test]
    fn an_overhead_adds_to_the_limit_alone() {
        let limits = Limits::new(&Config::default(), "", Some(Memory(264 << 20)), Some(Memory(36 << 20)), 2).unwrap();
        assert_eq!((limits.total >> 20, limits.region >> 20), (300, 120));
    }

    #[test]
    fn the_limits_of_enclosing_groups_count() {
        let files: Vec<_> = cgroup_files("3:cpu:/x\n2:memory:/\n0::/a/b\n").collect();
        let expected = ["memory//memory.limit_in_bytes", "a/b/memory.max", "a/memory.max", "/memory.max"];
        assert_eq!(files, expected.map(|file| format!("/sys/fs/cgroup/{file}")));
    }
}
