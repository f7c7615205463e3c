//! In a rehearsal, works out what a stage would do at full size, and tells the launcher.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use favilla_common::Result;
use favilla_common::rehearsal::{self, Described, Forecast, Rehearsal, Remark};
use favilla_events::CALL_SITE;
use favilla_planner::Limits;
use favilla_planner::stages::rehearsal::{Growth, Observations};
use favilla_planner::stages::{Part, StagePlan};
use favilla_shuffle::{MapOutput, Size};
use itertools::Itertools;
use parking_lot::Mutex;

use super::stage::Stage;
use crate::protocol::Sink;

pub(super) struct Rehearsed {
    rehearsal: &'static Rehearsal,
    cluster: &'static Described,
    name: String,
    plan: StagePlan,
    /// Whether later stages read its output.
    is_shuffle: bool,
    /// At full size, if its output is a cache in memory.
    cached_bytes: Option<AtomicU64>,
    pub seen: Mutex<Observations>,
    growth: Mutex<Growth>,
}

impl Rehearsed {
    pub fn new(name: &str, plan: &StagePlan, is_shuffle: bool, sink: &Sink) -> Option<Self> {
        let (rehearsal, cluster) = rehearsal::current().zip(rehearsal::CLUSTER.get())?;
        let (seen, growth) = (Mutex::default(), Mutex::new(Growth::NONE));
        let cached_bytes = matches!(sink, Sink::Cache { in_memory: true }).then(AtomicU64::default);
        Some(Self { rehearsal, cluster, name: name.into(), plan: plan.clone(), is_shuffle, cached_bytes, seen, growth })
    }
}

impl Stage {
    pub fn growth(&self) -> Growth {
        self.rehearsed.as_ref().map_or(Growth::NONE, |rehearsed| *rehearsed.growth.lock())
    }

    /// As later stages are to be planned from it.
    pub fn at_full_size(&self, output: MapOutput) -> MapOutput {
        if self.rehearsed.is_some() { output.grown(self.growth().rows) } else { output }
    }

    /// Call it when its tasks have run.
    pub fn forecast(&self) -> Result<()> {
        let Some(own) = &self.rehearsed else { return Ok(()) };
        let reads = self.reads.iter().map(|(source, _)| source.growth()).collect_vec();
        let stages = self.query.driver.live_stages();
        let caches = stages.iter().filter_map(|stage| stage.rehearsed.as_ref()?.cached_bytes.as_ref());
        let &Described { executors, executor_cores, executor_memory } = own.cluster;
        let cached = caches.map(|bytes| bytes.load(Relaxed) as usize).sum::<usize>() / executors;
        let allowance = Limits::of_each_task(&self.query.config, executor_memory, executor_cores, cached)?;
        let extent = own.plan.forecast(&own.seen.lock(), &reads, own.rehearsal, allowance as f64);
        *own.growth.lock() = extent.growth;

        // A read with a part for each task lines up with the others. Any other is a branch of its own, or a broadcast.
        let sizes = self.reads.iter().map(|(source, parts)| source.sizes_of(parts)).collect_vec();
        let aligned = || sizes.iter().filter(|sizes| sizes.len() == self.tasks());
        let of_tasks = (0..self.tasks()).map(|task| aligned().map(|sizes| sizes[task]).sum::<Size>());
        let largest = of_tasks.chain(sizes.iter().flatten().copied()).max_by_key(|size| size.bytes).unwrap_or_default();
        let written: Size = self.maps().iter().flat_map(MapOutput::sizes).map(|(_, size)| size).sum();
        own.cached_bytes.iter().for_each(|bytes| bytes.store(written.memory_bytes, Relaxed));
        let call_site = self.query.control.properties.iter().find(|(key, _)| key == CALL_SITE);
        own.rehearsal.remark(&Remark::Stage(Forecast {
            stage: self.id,
            name: own.name.clone(),
            source: call_site.map(|(_, site)| site.clone()),
            tasks: self.tasks(),
            growth: extent.growth.rows,
            input_bytes: extent.input_bytes as u64,
            shuffle_read_bytes: sizes.iter().flatten().map(|size| size.bytes).sum(),
            shuffle_write_bytes: if own.is_shuffle { written.bytes } else { 0 },
            largest_partition_bytes: largest.bytes,
            largest_partition_memory: largest.memory_bytes,
            task_memory: extent.task_memory as u64,
            task_allowance: allowance as u64,
            spill_bytes: extent.spill_bytes as u64,
            broadcast_bytes: extent.broadcast_bytes as u64,
            closure_bytes: self.work.0.len() as u64,
            work_seconds: extent.task_seconds.iter().sum(),
            longest_task_seconds: extent.task_seconds.iter().copied().fold(0.0, f64::max),
        }));
        Ok(())
    }

    fn sizes_of(&self, parts: &[Part]) -> Vec<Size> {
        let outputs = self.maps();
        let of_part = |Part { maps, partitions }: &Part| {
            let outputs = outputs.get(maps.clone()).unwrap_or_default();
            outputs.iter().flat_map(|output| partitions.clone().map(|partition| output.size(partition))).sum()
        };
        parts.iter().map(of_part).collect()
    }
}
