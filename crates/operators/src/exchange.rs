//! Moves rows between partitions within one process.
//!
//! As in Spark, the tasks that write an exchange finish before any that read it get a row, and a reader sees the rows
//! in the order of the partitions that they came from. Results are thus repeatable, a task can be retried on its own,
//! and a partition that no task is reading costs no buffer.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_plan::{Column, SortKey};
use futures::{StreamExt, TryFutureExt};

use crate::routing::{self, KeySampler, Routing, SAMPLES_PER_RANGE, range_bounds};
use crate::store::{Block, Store};
use crate::tasks::{Once, Query, once};
use crate::{Pipeline, split};

/// The blocks of each partition.
pub(crate) type Stored = Vec<Vec<Block>>;

/// Computes each partition once, for any number of readers.
pub fn materialize(input: Pipeline, query: &Arc<Query>) -> Pipeline {
    reader(input.schema.clone(), input.partitions, store_partitions(input, query))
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
        let (batches, route, store) = (input.open(partition), routing(partition), store.clone());
        async move { split::by_route(batches, route, partitions, &store).await }
    };
    query
        .run_tasks(input_partitions, task)
        .map_ok(move |written| split::by_target(written.into_iter().flatten(), partitions))
}
