//! Moves rows between partitions within one process.
//!
//! As in Spark, the tasks that write an exchange finish before any that read it get a row, and a reader sees the rows
//! in the order of the partitions that they came from. Results are thus repeatable, a task can be retried on its own,
//! and a partition that no task is reading costs no buffer.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_functions::random::XorShift;
use favilla_functions::{TaskState, hash};
use favilla_plan::{Column, Expr, SortKey};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use crate::Pipeline;
use crate::adapter::Bound;
use crate::batches::{BATCH_ROWS, compact, merge_small, take_rows};
use crate::sort::KeyEncoder;
use crate::store::{Block, Store};
use crate::tasks::{Once, Query, once};

/// Rows are collected until each target would get about this many, so that blocks are not tiny.
const BLOCK_ROWS: usize = 1024;

/// The most rows that one task splits at once.
const MAX_SPLIT_ROWS: usize = 16 * BATCH_ROWS;

/// As many keys as Spark samples for each range. Below that, the bounds are exact and equal Spark's.
const SAMPLES_PER_RANGE: usize = 300;

/// The seed of Spark's hash partitioning.
const HASH_SEED: i32 = 42;

/// The blocks of each partition.
pub(crate) type Stored = Vec<Vec<Block>>;

/// Gives the target partition of each row of a batch, for one task.
type Router = Box<dyn FnMut(&RecordBatch) -> Result<Vec<u32>> + Send>;

/// Computes each partition once, for any number of readers.
pub fn materialize(input: Pipeline, query: &Arc<Query>) -> Pipeline {
    reader(input.schema.clone(), input.partitions, store_partitions(input, query))
}

/// Sends a row to the Murmur3 hash of its keys modulo `buckets`. Neighbouring buckets share one of the `partitions`.
pub fn by_hash(
    input: Pipeline,
    columns: &[Column],
    keys: &[Expr],
    buckets: usize,
    partitions: usize,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let bound = Arc::new(Bound::keys(keys, columns)?);
    let router = move |partition| -> Router {
        let (bound, state) = (bound.clone(), TaskState::new(partition));
        Box::new(move |batch| {
            let keys = Bound::evaluate_all(&bound, batch, &state)?;
            let hashes = hash::murmur3(&keys, batch.num_rows(), HASH_SEED)?;
            let bucket = hashes.into_iter().map(|hash| hash.rem_euclid(buckets as i32) as u32);
            let merged = |bucket| (bucket as usize * partitions / buckets) as u32;
            Ok(if buckets == partitions { bucket.collect() } else { bucket.map(merged).collect() })
        })
    };
    Ok(reader(input.schema.clone(), partitions, once(shuffle(input, partitions, router, query))))
}

/// Deals the rows out in turn, starting where Spark does.
pub fn round_robin(input: Pipeline, partitions: usize, query: &Arc<Query>) -> Pipeline {
    let router = move |partition: usize| -> Router {
        let start = XorShift::new(partition as i64).next_below(partitions as i32) as usize;
        let mut targets = (start + 1..).map(move |position| (position % partitions) as u32);
        Box::new(move |batch| Ok(targets.by_ref().take(batch.num_rows()).collect()))
    };
    reader(input.schema.clone(), partitions, once(shuffle(input, partitions, router, query)))
}

/// Gives each partition a range of the keys, of about equal size, with the first keys in the first partition.
pub fn by_range(
    input: Pipeline,
    columns: &[Column],
    keys: &[SortKey],
    partitions: usize,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let encoder = Arc::new(KeyEncoder::new(keys, columns)?);
    let (schema, sources) = (input.schema.clone(), input.partitions);
    let (stored, query) = (store_partitions(input, query), query.clone());
    let input = reader(schema.clone(), sources, stored.clone());
    let shuffled = async move {
        let rows: usize = stored.await?.iter().flatten().map(|block| block.rows).sum();
        let stride = (rows / (SAMPLES_PER_RANGE * partitions)).max(1);
        let bounds = Arc::new(range_bounds(sample_keys(&encoder, &input, stride).await?, partitions));
        let router = move |_| -> Router {
            let (encoder, bounds) = (encoder.clone(), bounds.clone());
            Box::new(move |batch| {
                let range_of = |key: &[u8]| bounds.partition_point(|bound| bound.as_slice() < key) as u32;
                Ok(encoder.encode(batch)?.iter().map(|key| range_of(key.data())).collect())
            })
        };
        shuffle(input, partitions, router, &query).await
    };
    Ok(reader(schema, partitions, once(shuffled)))
}

/// The last key of each range but the last. Spark's rule: a key ends a range once the range has its share.
fn range_bounds(mut sample: Vec<Vec<u8>>, partitions: usize) -> Vec<Vec<u8>> {
    sample.sort_unstable();
    let partitions = partitions.min(sample.len());
    let step = sample.len() as f64 / partitions as f64;
    let (mut bounds, mut target) = (Vec::new(), step);
    for (seen, key) in (1..).zip(sample) {
        if bounds.len() + 1 < partitions && f64::from(seen) >= target && bounds.last() != Some(&key) {
            bounds.push(key);
            target += step;
        }
    }
    bounds
}

/// One key from each run of `stride` rows, at a random place so that periodic data is sampled fairly.
async fn sample_keys(encoder: &KeyEncoder, input: &Pipeline, stride: usize) -> Result<Vec<Vec<u8>>> {
    let (mut sample, mut random, mut next) = (Vec::new(), XorShift::new(0), 0);
    for partition in 0..input.partitions {
        let mut batches = input.open(partition);
        while let Some(batch) = batches.try_next().await? {
            let mut rows = Vec::new();
            while next < batch.num_rows() {
                rows.push(next as u32);
                next += 1 + (random.next_f64() * (2 * stride - 1) as f64) as usize;
            }
            next -= batch.num_rows();
            sample.extend(encoder.encode(&take_rows(&batch, &rows.into())?)?.iter().map(|key| key.data().to_vec()));
        }
    }
    Ok(sample)
}

pub(crate) fn store_partitions(input: Pipeline, query: &Arc<Query>) -> Once<Stored> {
    let store = Store::new(query);
    once(query.run_tasks(input.partitions, move |partition| store.write_all(input.open(partition))))
}

pub(crate) fn reader(schema: SchemaRef, partitions: usize, stored: Once<Stored>) -> Pipeline {
    let open = move |partition: usize| {
        stored.clone().map_ok(move |stored| Store::read(stored[partition].clone())).try_flatten_stream().boxed()
    };
    Pipeline::new(schema, partitions, open).rebatched()
}

fn shuffle<R: Fn(usize) -> Router + Send + Sync + 'static>(
    input: Pipeline,
    partitions: usize,
    router: R,
    query: &Arc<Query>,
) -> impl Future<Output = Result<Stored>> + Send + use<R> {
    let (store, input_partitions) = (Store::new(query), input.partitions);
    let task = move |partition| {
        let mut batches = merge_small(input.open(partition), (BLOCK_ROWS * partitions).min(MAX_SPLIT_ROWS));
        let (mut route, store) = (router(partition), store.clone());
        async move {
            let mut blocks = Vec::new();
            while let Some(batch) = batches.try_next().await? {
                let batch = compact(batch)?;
                for (target, rows) in group_rows(&route(&batch)?, partitions) {
                    blocks.push((target, store.write(take_rows(&batch, &rows)?)?));
                }
            }
            Ok(blocks)
        }
    };
    query.run_tasks(input_partitions, task).map_ok(move |written| {
        let mut stored = vec![Vec::new(); partitions];
        written.into_iter().flatten().for_each(|(target, block)| stored[target].push(block));
        stored
    })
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
