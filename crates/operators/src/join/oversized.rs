//! What a join does when its table turns out too large. The rows still come as the plan expects them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use favilla_common::{DataType, Result};
use favilla_functions::TaskState;
use favilla_plan::{Column, Expr, SortKey, SortOrder};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::spilled::Spilled;
use super::{Join, JoinSpec, Keeps, table};
use crate::batches::{assemble, batch_bytes, schema_of};
use crate::exchange::{self, Stored};
use crate::routing::{self, Routing};
use crate::store::Block;
use crate::tasks::{Query, once};
use crate::{Batches, Pipeline, narrow, sort};

/// A row's place is its partition, followed by this many bits for its number there.
const ROW_BITS: u32 = 40;

/// Each partition of a shuffle gets a table of about this many batches.
const TABLE_BATCHES: usize = 4;

/// More partitions would make tiny blocks. One that is still too large is split by its task.
const MAX_SHUFFLE_WIDTH: usize = 256;

impl Join {
    /// Joins one partition with all of `build`, within its task.
    pub(super) fn spill(
        self: &Arc<Self>,
        probe: &Pipeline,
        partition: usize,
        build: Vec<Block>,
        query: &Arc<Query>,
    ) -> Result<Batches> {
        let probe = probe.clone();
        let probe = Pipeline::new(probe.schema.clone(), 1, move |_| probe.open(partition));
        let joined = self.in_place(probe, query, |join, probe| {
            // Only this function opens it, once, and each block is freed when it has been read.
            let (disk, build) = (query.disk.clone(), parking_lot::Mutex::new(build));
            Ok(Pipeline::new(join.output.empty.schema(), 1, move |_| {
                let (join, state, disk) = (join.clone(), Arc::new(TaskState::new(partition)), disk.clone());
                Spilled { join, state, disk }.run(probe.open(0), std::mem::take(&mut build.lock()))
            }))
        })?;
        Ok(joined.open(0))
    }

    /// Takes the place of a broadcast.
    pub(super) fn unshared(self: Arc<Self>, probe: Pipeline, build: Stored, query: &Arc<Query>) -> Result<Pipeline> {
        let partitions = self.spec.broadcast_partitions(probe.partitions);
        if query.has_all_partitions && probe.partitions > 1 && !self.spec.keys.is_empty() {
            return self.in_place(probe, query, |join, probe| join.shuffled(probe, build, partitions, query));
        }
        let probe = if self.spec.outputs_after_probing() { narrow::coalesce(probe, 1) } else { probe };
        let (build, query) = (build.concat(), query.clone());
        let joined = Pipeline::new(self.output.empty.schema(), partitions, move |partition| {
            if partition >= probe.partitions {
                return stream::empty().boxed();
            }
            self.spill(&probe, partition, build.clone(), &query)
                .unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
        });
        Ok(joined.rebatched())
    }

    fn shuffled(
        self: Arc<Self>,
        probe: Pipeline,
        build: Stored,
        partitions: usize,
        query: &Arc<Query>,
    ) -> Result<Pipeline> {
        let cost: usize = build.iter().map(|blocks| table::cost(blocks)).sum();
        let width =
            cost.div_ceil(TABLE_BATCHES * batch_bytes()).clamp(1, MAX_SHUFFLE_WIDTH).next_multiple_of(partitions);
        let shuffle = |side, columns, keys: Vec<_>| -> Result<_> {
            Ok(exchange::routed(side, routing::by_hash(columns, &keys, width, width)?, width, query))
        };
        let (probe_keys, build_keys) = self.spec.keys.iter().map(|key| (key.probe.clone(), key.build.clone())).unzip();
        let build = exchange::reader(self.build_schema.clone(), build.len(), once(std::future::ready(Ok(build))));
        let (probe, build) =
            (shuffle(probe, &self.columns.probe, probe_keys)?, shuffle(build, &self.columns.build, build_keys)?);
        Ok(narrow::coalesce(self.partitioned(probe, build, query), partitions))
    }

    /// Runs a join that moves rows about, and puts them back where the probe side had them if the plan relies on that.
    fn in_place(
        self: &Arc<Self>,
        probe: Pipeline,
        query: &Arc<Query>,
        run: impl FnOnce(Arc<Self>, Pipeline) -> Result<Pipeline>,
    ) -> Result<Pipeline> {
        let (keeps, partitions) = (self.spec.keeps, probe.partitions);
        if keeps == Keeps::Nothing || (keeps == Keeps::Partitions && partitions == 1) {
            return run(self.clone(), probe);
        }
        let place = Column::new("place", DataType::Long, false);
        let placed = |columns: &[Column]| columns.iter().chain([&place]).cloned().collect_vec();
        let (probe_columns, output) = (placed(&self.columns.probe), placed(&self.columns.output));
        let spec = JoinSpec { keeps: Keeps::Nothing, ..self.spec.clone() };
        let join = Self::new(&spec, &probe_columns, &self.columns.build, &output, vec![])?;
        let mut rows = run(join, with_places(probe, schema_of(&probe_columns)))?;
        if partitions > 1 {
            rows = exchange::routed(rows, homewards(), partitions, query);
        }
        if keeps == Keeps::Order {
            let by_place = SortKey { expr: Expr::column(&place), order: SortOrder::ASCENDING };
            rows = sort::sort(rows, &output, &[by_place], None, query)?;
        }
        narrow::project(rows, &output, &self.columns.output.iter().map(Expr::column).collect_vec())
    }
}

fn with_places(input: Pipeline, schema: SchemaRef) -> Pipeline {
    Pipeline::new(schema.clone(), input.partitions, move |partition| {
        let (schema, mut next) = (schema.clone(), (partition as i64) << ROW_BITS);
        let mut number = move |batch: RecordBatch| {
            let first = next;
            next += batch.num_rows() as i64;
            let places: ArrayRef = Arc::new(Int64Array::from_iter_values(first..next));
            assemble(&schema, batch.columns().iter().cloned().chain([places]).collect(), batch.num_rows())
        };
        input.open(partition).map(move |batch| number(batch?)).boxed()
    })
}

/// Sends each row to the partition of its place, which is its last column.
fn homewards() -> Routing {
    Arc::new(|_| {
        Box::new(|batch| {
            let places = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
            Ok(places.values().iter().map(|place| (place >> ROW_BITS) as u32).collect())
        })
    })
}
