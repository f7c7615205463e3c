//! Joins one task's rows when its table does not fit in memory.
//!
//! Both sides are split by key into buckets that do. Where splitting gains nothing, as with one huge key or no key, the
//! table is built from one chunk of the rows after another, and the probe side is read again for each.

use std::sync::Arc;

use favilla_common::Result;
use favilla_functions::TaskState;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::marks::Marks;
use super::probe::Probe;
use super::table::{self, Table};
use super::{Join, NAME, Wanted};
use crate::disk::Disk;
use crate::memory::Reservation;
use crate::store::{Block, Store};
use crate::{Batches, split};

/// Writing a row to a bucket and reading it back costs about as much as reading it this many times.
const SPLIT_COST: usize = 3;

pub(super) struct Spilled {
    pub join: Arc<Join>,
    pub state: Arc<TaskState>,
    pub disk: Disk,
}

impl Spilled {
    pub fn run(self, probe: Batches, build: Vec<Block>) -> Batches {
        let this = Arc::new(self);
        if !this.join.build_keys.is_empty() {
            return this.split(probe, build, 0);
        }
        let probe = Store::new(NAME, &this.disk).write_all(probe);
        probe.and_then(|probe| async { this.in_chunks(probe, build) }).try_flatten_stream().boxed()
    }

    fn split(self: Arc<Self>, probe: Batches, build: Vec<Block>, depth: u32) -> Batches {
        let start = async move {
            let (store, all_rows) = (Store::new(NAME, &self.disk), rows(&build));
            let builds = split::by_keys(Store::read(build), &self.join.build_keys, depth, &store).await?;
            let probes = split::by_keys(probe, &self.join.probe_keys, depth, &store).await?;
            Ok(stream::iter(probes.into_iter().zip(builds)).flat_map(move |(probe, build)| {
                let has_shrunk = rows(&build) < all_rows - all_rows / 16;
                let depth = Some(depth + 1).filter(|depth| has_shrunk && *depth < split::MAX_DEPTH);
                self.clone().bucket(probe, build, depth).try_flatten_stream()
            }))
        };
        start.try_flatten_stream().boxed()
    }

    /// Without a `depth`, the bucket is not split any further.
    async fn bucket(self: Arc<Self>, probe: Vec<Block>, build: Vec<Block>, depth: Option<u32>) -> Result<Batches> {
        if probe.is_empty() && !self.join.spec.outputs_after_probing() {
            return Ok(stream::empty().boxed());
        }
        let (fitting, memory) = table::reserve_leading(&build)?;
        if fitting == build.len() {
            let table = Arc::new(Table::build(&self.join, build, memory, &[]).await?);
            let pairs = self.join.probe(&table, || Store::read(probe), self.state.clone());
            return Ok(pairs.chain(self.join.clone().after_probing(table, 0, 1)).boxed());
        }
        let chunks = build.len().div_ceil(fitting);
        match depth.filter(|_| chunks * bytes(&probe) > SPLIT_COST * (bytes(&probe) + bytes(&build))) {
            Some(depth) => Ok(self.split(Store::read(probe), build, depth)),
            None => self.in_chunks(probe, build),
        }
    }

    fn in_chunks(self: Arc<Self>, probe: Vec<Block>, build: Vec<Block>) -> Result<Batches> {
        // Whether a probe row has a partner is known only after the last chunk.
        let is_deferred = matches!(self.join.wanted, Wanted::ProbeRows(_) | Wanted::Pairs { all_probe: true, .. });
        let mut memory = Reservation::new(NAME);
        memory.grow(if is_deferred { rows(&probe) } else { 0 })?;
        let marked = |block: Block| (is_deferred.then(|| Arc::new(Marks::new(block.rows))), block);
        let probe: Vec<_> = probe.into_iter().map(marked).collect();

        let (join, again) = (self.join.clone(), probe.clone());
        let chunk = move |mut rest: Vec<Block>| {
            let (this, probe) = (self.clone(), again.clone());
            async move {
                if rest.is_empty() {
                    return Result::<_>::Ok(None);
                }
                let (fitting, memory) = table::reserve_leading(&rest)?;
                let table = Arc::new(Table::build(&this.join, rest.drain(..fitting).collect(), memory, &[]).await?);
                let tail = this.join.clone().after_probing(table.clone(), 0, 1);
                let pairs = stream::iter(probe).map(move |(marks, block)| {
                    let probe = Probe::new(this.join.clone(), table.clone(), this.state.clone(), block.read()?)?;
                    Result::<_>::Ok(stream::iter(probe.deferred_to(marks)))
                });
                Ok(Some((pairs.try_flatten().chain(tail), rest)))
            }
        };
        let settled = probe.into_iter().filter_map(move |(marks, block)| {
            let matched = marks?.read(0..block.rows);
            Some(block.read().and_then(|batch| join.settled_probe_rows(&batch, matched)))
        });
        Ok(memory.held_by(stream::try_unfold(build, chunk).try_flatten().chain(stream::iter(settled))))
    }
}

fn rows(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.rows).sum()
}

fn bytes(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.bytes).sum()
}
