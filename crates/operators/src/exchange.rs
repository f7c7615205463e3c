//! Moves rows between partitions within one process.
//!
//! As in Spark, the tasks that write an exchange finish before any that read it get a row, and a reader sees the rows
//! in the order of the partitions that they came from. Results are thus repeatable, a task can be retried on its own,
//! and a partition that no task is reading costs no buffer.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_plan::{Column, SortKey};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use crate::Pipeline;
use crate::batches::{BATCH_ROWS, compact, merge_small, take_rows};
use crate::routing::{self, KeySampler, Routing, SAMPLES_PER_RANGE, range_bounds};
use crate::store::{Block, Store};
use crate::tasks::{Once, Query, once};

/// Rows are collected until each target would get about this many, so that blocks are not tiny.
const BLOCK_ROWS: usize = 1024;

/// The most rows that one task splits at once.
const MAX_SPLIT_ROWS: usize = 16 * BATCH_ROWS;

/// The blocks of each partition.
pub(crate) type Stored = Vec<Vec<Block>>;

/// Computes each partition once, for any number of readers.
pub fn materialize(input: Pipeline, query: &Arc<Query>) -> Pipeline {
    reader(input.schema.clone(), input.partitions, store_partitions(input, query))
}

/// Computes all partitions now, for readers in later queries. Also gives the number of rows.
pub async fn keep(input: Pipeline, _may_use_memory: bool, query: &Arc<Query>) -> Result<(Pipeline, usize)> {
    let (schema, partitions, store) = (input.schema.clone(), input.partitions, Store::new("the cache", &query.disk));
    let stored = query.run_stage("cache", partitions, move |partition| store.write_all(input.open(partition))).await?;
    let rows = stored.iter().flatten().map(|block| block.rows).sum();
    Ok((reader(schema, partitions, once(std::future::ready(Ok(stored)))), rows))
}

/// Sends each row where `routing` says.
pub fn routed(input: Pipeline, routing: Routing, partitions: usize, query: &Arc<Query>) -> Pipeline {
    reader(input.schema.clone(), partitions, once(shuffle(input, partitions, routing, query)))
}

/// Gives each partition a range of the keys, of about equal size, with the first keys in the first partition.
pub fn by_range(
    input: Pipeline,
    columns: &[Column],
    keys: &[SortKey],
    partitions: usize,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let mut sampler = KeySampler::new(columns, keys, SAMPLES_PER_RANGE * partitions)?;
    let (schema, sources) = (input.schema.clone(), input.partitions);
    let (stored, query) = (store_partitions(input, query), query.clone());
    let (columns, keys) = (columns.to_vec(), keys.to_vec());
    let input = reader(schema.clone(), sources, stored.clone());
    let shuffled = async move {
        for block in stored.await?.iter().flatten() {
            sampler.add(&block.read()?)?;
            tokio::task::consume_budget().await;
        }
        let routing = routing::by_range(&columns, &keys, range_bounds(&[sampler.finish()], partitions))?;
        shuffle(input, partitions, routing, &query).await
    };
    Ok(reader(schema, partitions, once(shuffled)))
}

pub(crate) fn store_partitions(input: Pipeline, query: &Arc<Query>) -> Once<Stored> {
    let store = Store::exchange(query);
    once(query.run_tasks(input.partitions, move |partition| store.write_all(input.open(partition))))
}

pub(crate) fn reader(schema: SchemaRef, partitions: usize, stored: Once<Stored>) -> Pipeline {
    let open = move |partition: usize| {
        stored.clone().map_ok(move |stored| Store::read(stored[partition].clone())).try_flatten_stream().boxed()
    };
    Pipeline::new(schema, partitions, open).rebatched()
}

fn shuffle(
    input: Pipeline,
    partitions: usize,
    routing: Routing,
    query: &Arc<Query>,
) -> impl Future<Output = Result<Stored>> + Send + use<> {
    let (store, input_partitions) = (Store::exchange(query), input.partitions);
    let task = move |partition| {
        let mut batches = merge_small(input.open(partition), (BLOCK_ROWS * partitions).min(MAX_SPLIT_ROWS));
        let (mut route, store) = (routing(partition), store.clone());
        async move {
            let mut blocks = Vec::new();
            while let Some(batch) = batches.try_next().await? {
                let batch = compact(batch)?;
                for (target, rows) in group_rows(&route(&batch)?, partitions) {
                    blocks.push((target, store.write_compacted(take_rows(&batch, &rows)?)?));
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
