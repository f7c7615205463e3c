//! Every kind of join, as a hash join. Without keys all rows are candidates, which makes it a nested loop.
//!
//! DataFusion's joins count finished partitions and let the last one emit the unmatched rows, so a retried task
//! would lose or repeat rows, and rows would land in a different partition on each run. Here a probe only sets marks,
//! and the rows that depend on them come afterwards, in partitions of their own. The probe side keeps its order,
//! unless the table is too large: see [`oversized`].

mod filters;
mod keys;
mod marks;
mod output;
mod oversized;
mod probe;
mod spec;
mod spilled;
mod table;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_functions::{Evaluator, TaskState};
use favilla_plan::{Column, Comparison, Expr};
pub use filters::after_indexing;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
pub use keys::KeyIndex;
pub use spec::{JoinKey, JoinSpec, Keeps};

use self::output::Layout;
use self::probe::Probe;
use self::spec::{Existence, Wanted};
use self::table::Table;
use crate::batches::{BATCH_ROWS, schema_of};
use crate::leaves::slice_of;
use crate::store::Store;
use crate::tasks::{Query, once};
use crate::{Batches, Bound, Pipeline, exchange, narrow};

const NAME: &str = "a join";

/// Asks for the build side's values of some keys, to filter the probe side with. They are set before it starts.
#[derive(Clone)]
pub struct KeyRequest {
    /// Positions in [`JoinSpec::keys`], ascending.
    pub keys: Vec<usize>,
    pub index: Arc<OnceLock<Arc<KeyIndex>>>,
}

/// A condition on pairs, with the columns that it reads.
struct Condition {
    input: Layout,
    test: Evaluator,
}

struct Columns {
    probe: Vec<Column>,
    build: Vec<Column>,
    output: Vec<Column>,
}

pub struct Join {
    spec: JoinSpec,
    columns: Columns,
    wanted: Wanted,
    probe_keys: Vec<Bound>,
    build_keys: Vec<Bound>,
    null_safe: Vec<bool>,
    residual: Option<Condition>,
    /// Compares the keys too, for a table that knows only their hashes.
    whole_condition: Condition,
    probe_schema: SchemaRef,
    build_schema: SchemaRef,
    output: Layout,
    filters: Vec<KeyRequest>,
}

impl Join {
    pub fn new(
        spec: &JoinSpec,
        probe: &[Column],
        build: &[Column],
        output: &[Column],
        filters: Vec<KeyRequest>,
    ) -> Result<Arc<Self>> {
        let condition = |expr: &Expr| -> Result<_> {
            let columns = expr.columns().unique().cloned().collect_vec();
            Ok(Condition { input: Layout::new(&columns, probe, build), test: Evaluator::new(expr, &columns)? })
        };
        let equalities = spec.keys.iter().map(|key| {
            let comparison = if key.null_safe { Comparison::NullSafeEq } else { Comparison::Eq };
            Expr::compare(comparison, key.probe.clone(), key.build.clone())
        });
        Ok(Arc::new(Self {
            spec: spec.clone(),
            columns: Columns { probe: probe.to_vec(), build: build.to_vec(), output: output.to_vec() },
            wanted: spec.wanted(),
            probe_keys: Bound::keys(spec.keys.iter().map(|key| &key.probe), probe)?,
            build_keys: Bound::keys(spec.keys.iter().map(|key| &key.build), build)?,
            null_safe: spec.keys.iter().map(|key| key.null_safe).collect(),
            residual: spec.residual.as_ref().map(condition).transpose()?,
            whole_condition: condition(&Expr::and(equalities.chain(spec.residual.clone())))?,
            probe_schema: schema_of(probe),
            build_schema: schema_of(build),
            output: Layout::new(output, probe, build),
            filters,
        }))
    }

    /// Joins each partition of `probe` with the same partition of `build`.
    pub fn partitioned(self: Arc<Self>, probe: Pipeline, build: Pipeline, query: &Arc<Query>) -> Pipeline {
        let query = query.clone();
        let joined = Pipeline::new(self.output.empty.schema(), probe.partitions, move |partition| {
            let (join, probe, query) = (self.clone(), probe.clone(), query.clone());
            let blocks = Store::new(NAME, &query.disk).write_all(build.open(partition));
            let start = async move {
                let blocks = blocks.await?;
                let Some(memory) = table::reserve(table::cost(&blocks)) else {
                    return join.spill(&probe, partition, blocks, &query);
                };
                let table = Arc::new(Table::build(&join, blocks, memory, &[]).await?);
                let pairs = join.probe(&table, || probe.open(partition), Arc::new(TaskState::new(partition)));
                Ok(pairs.chain(join.after_probing(table, 0, 1)).boxed())
            };
            start.try_flatten_stream().boxed()
        });
        joined.rebatched()
    }

    /// Joins each partition of `probe` with one table of all of `build`. The probe side starts once the table is ready.
    pub fn broadcast(self: Arc<Self>, probe: Pipeline, build: Pipeline, query: &Arc<Query>) -> Pipeline {
        let (schema, partitions) = (self.output.empty.schema(), self.spec.broadcast_partitions(probe.partitions));
        let (store, query) = (Store::new(NAME, &query.disk), query.clone());
        let parts = query.run_stage("broadcast", build.partitions, move |part| store.write_all(build.open(part)));
        let joined = once(async move {
            let parts = parts.await?;
            let Some(memory) = table::reserve(parts.iter().map(|blocks| table::cost(blocks)).sum()) else {
                return self.unshared(probe, parts, &query);
            };
            let table = Table::build(&self, parts.into_iter().flatten().collect(), memory, &self.filters).await?;
            Ok(self.shared(probe, Arc::new(table), &query))
        });
        Pipeline::new(schema, partitions, move |partition| {
            joined.clone().map_ok(move |joined| joined.open(partition)).try_flatten_stream().boxed()
        })
    }

    fn shared(self: Arc<Self>, probe: Pipeline, table: Arc<Table>, query: &Arc<Query>) -> Pipeline {
        let (schema, partitions) = (self.output.empty.schema(), probe.partitions);
        let (join, shared) = (self.clone(), table.clone());
        let probed = Pipeline::new(schema.clone(), partitions, move |partition| {
            match join.probe(&shared, || probe.open(partition), Arc::new(TaskState::new(partition))) {
                batches if partitions == 1 => batches.chain(join.clone().after_probing(shared.clone(), 0, 1)).boxed(),
                batches => batches,
            }
        });
        let probed = probed.rebatched();
        let tail_partitions = match self.wanted {
            Wanted::BuildRows(_) if partitions > 1 => partitions,
            Wanted::Pairs { all_build: true, .. } if partitions > 1 => 1,
            _ => return probed,
        };
        let stored = exchange::store_partitions(probed, query);
        let pairs = exchange::reader(schema.clone(), partitions, stored.clone());
        let has_pairs = matches!(self.wanted, Wanted::Pairs { .. });
        let tail = Pipeline::new(schema.clone(), tail_partitions, move |partition| {
            let tail = self.clone().after_probing(table.clone(), partition, tail_partitions);
            stored.clone().map_ok(|_| tail).try_flatten_stream().boxed()
        });
        if has_pairs { narrow::union(vec![pairs, tail.rebatched()], schema) } else { tail.rebatched() }
    }

    fn probe(self: &Arc<Self>, table: &Arc<Table>, open: impl FnOnce() -> Batches, state: Arc<TaskState>) -> Batches {
        if table.rows.is_empty() && self.spec.ignores_unmatched_probe_rows() {
            return stream::empty().boxed();
        }
        let (join, table) = (self.clone(), table.clone());
        let probe = move |batch| Probe::new(join.clone(), table.clone(), state.clone(), batch).map(stream::iter);
        open().map(move |batch| probe(batch?)).try_flatten().boxed()
    }

    /// The output that depends on the marks, for one of `slices` of the table. It reads them only when polled.
    fn after_probing(self: Arc<Self>, table: Arc<Table>, slice: usize, slices: usize) -> Batches {
        if !self.spec.outputs_after_probing() {
            return stream::empty().boxed();
        }
        let own = slice_of(table.batch.num_rows(), slice, slices);
        let pieces = table.weights.pieces(own.clone(), BATCH_ROWS);
        let batch = move |piece: Range<usize>| {
            let rows = own.start + piece.start..own.start + piece.end;
            let (build, matched) = (table.batch.slice(rows.start, rows.len()), table.matched.read(rows));
            if let Wanted::BuildRows(existence) = self.wanted {
                return self.output.select(&build, matched, existence);
            }
            let (alone, nulls) = without_partner(&matched);
            self.output.gather(&RecordBatch::new_empty(self.probe_schema.clone()), &nulls, &build, &alone)
        };
        stream::iter(pieces.into_iter().map(batch)).boxed()
    }

    /// The output that depends on whether these probe rows have a partner.
    fn settled_probe_rows(&self, probe: &RecordBatch, matched: BooleanBuffer) -> Result<RecordBatch> {
        if let Wanted::ProbeRows(existence) = self.wanted {
            return self.output.select(probe, matched, existence);
        }
        let (alone, nulls) = without_partner(&matched);
        self.output.gather(probe, &alone, &RecordBatch::new_empty(self.build_schema.clone()), &nulls)
    }
}

/// The rows that are not `matched`, and as many NULLs for the other side.
fn without_partner(matched: &BooleanBuffer) -> (UInt32Array, UInt32Array) {
    let alone = UInt32Array::from_iter_values((!matched).set_indices_u32());
    let nulls = UInt32Array::new_null(alone.len());
    (alone, nulls)
}
