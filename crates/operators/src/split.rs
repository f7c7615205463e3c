//! Divides a task's rows among targets and stores them, for an exchange or for an operator that spills.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion_common::hash_utils::{QualityRandomState, create_hashes};
use favilla_common::Result;
use favilla_functions::TaskState;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::batches::{BATCH_ROWS, COLUMN_OVERHEAD_BYTES, batch_bytes, compact, concat, take_rows, used_bytes};
use crate::memory::Reservation;
use crate::store::{Block, Store};
use crate::{Batches, Bound, from_datafusion};

/// Rows are collected until each target would get about this many, so that blocks are not tiny.
const BLOCK_ROWS: usize = 1024;

/// More rows than this would not stay in the processor's cache.
const MAX_SPLIT_ROWS: usize = 16 * BATCH_ROWS;

/// A block on disk still takes some memory, so this many batches' worth are split at once when they go there.
const SPILLED_BATCHES: usize = 4;

/// Each level of [`by_keys`] uses this many bits of a key's hash.
const BUCKET_BITS: u32 = 6;

/// The first depth for which [`by_keys`] has no bits left.
pub const MAX_DEPTH: u32 = u64::BITS / BUCKET_BITS;

/// The blocks with their targets. Each target's rows keep their order.
pub(crate) async fn by_route(
    mut input: Batches,
    mut route: impl FnMut(&RecordBatch) -> Result<Vec<u32>>,
    targets: usize,
    store: &Store,
) -> Result<Vec<(usize, Block)>> {
    let (mut blocks, mut memory) = (Vec::new(), Reservation::new(store.owner()));
    let mut has_ended = false;
    while !has_ended {
        let (max_rows, max_bytes) = match store.has_spilled() {
            true => (usize::MAX, SPILLED_BATCHES * batch_bytes()),
            false => ((BLOCK_ROWS * targets).min(MAX_SPLIT_ROWS), batch_bytes()),
        };
        let (mut waiting, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < max_rows && bytes < max_bytes && memory.try_resize(2 * bytes) {
            let Some(batch) = input.try_next().await? else {
                has_ended = true;
                break;
            };
            rows += batch.num_rows();
            bytes += used_bytes(&batch) + COLUMN_OVERHEAD_BYTES * batch.num_columns();
            waiting.push(compact(batch)?);
            tokio::task::consume_budget().await;
        }
        if rows > 0 {
            let batch = concat(&waiting[0].schema(), waiting)?;
            for (target, rows) in group_rows(&route(&batch)?, targets) {
                blocks.push((target, store.write_part(take_rows(&batch, &rows)?)?));
            }
        }
    }
    Ok(blocks)
}

/// Buckets of rows, with equal keys in the same one. A bucket can be split again at the next `depth`.
pub async fn by_keys(input: Batches, keys: &[Bound], depth: u32, store: &Store) -> Result<Vec<Vec<Block>>> {
    let route = |batch: &RecordBatch| buckets(&Bound::evaluate_all(keys, batch, &TaskState::new(0))?, depth);
    let blocks = by_route(input, route, 1 << BUCKET_BITS, store).await?;
    Ok(by_target(blocks, 1 << BUCKET_BITS))
}

pub(crate) fn by_target(blocks: impl IntoIterator<Item = (usize, Block)>, targets: usize) -> Vec<Vec<Block>> {
    let mut lists = vec![Vec::new(); targets];
    blocks.into_iter().for_each(|(target, block)| lists[target].push(block));
    lists
}

fn buckets(keys: &[ArrayRef], depth: u32) -> Result<Vec<u32>> {
    let mut hashes = vec![0; keys[0].len()];
    // Hash tables use other seeds, so a bucket's keys still spread over the whole of one.
    create_hashes(keys, &QualityRandomState::with_seed(1), &mut hashes).map_err(from_datafusion)?;
    let bucket = |hash: u64| hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) << (depth * BUCKET_BITS) >> (64 - BUCKET_BITS);
    Ok(hashes.into_iter().map(|hash| bucket(hash) as u32).collect())
}

/// Each partition that has rows, with its rows in order.
fn group_rows(targets: &[u32], partitions: usize) -> Vec<(usize, UInt32Array)> {
    let mut next = vec![0; partitions + 1];
    targets.iter().for_each(|&target| next[target as usize + 1] += 1);
    (0..partitions).for_each(|partition| next[partition + 1] += next[partition]);
    let spans = next.iter().tuple_windows().map(|(&start, &end)| (start, end - start)).enumerate();
    let spans = spans.filter(|(_, (_, length))| *length > 0).collect_vec();
    let mut rows = vec![0; targets.len()];
    for (row, &target) in targets.iter().enumerate() {
        rows[next[target as usize]] = row as u32;
        next[target as usize] += 1;
    }
    let rows = UInt32Array::from(rows);
    spans.into_iter().map(|(partition, (start, length))| (partition, rows.slice(start, length))).collect()
}
