//! Builds the running operators for the nodes of a physical plan.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use favilla_common::errors::internal;
use favilla_common::stack::grow;
use favilla_common::{Config, DataType, Result, Value, rehearsal};
use favilla_operators::batches::schema_of;
use favilla_operators::errors::too_many_subquery_rows;
use favilla_operators::join::{Join, KeyIndex, KeyRequest, after_indexing};
use favilla_operators::tasks::Query;
use favilla_operators::{Batches, Pipeline, exchange, generate, leaves, narrow, routing, sample, sort};
use favilla_plan::{Column, ColumnId, Expr, Side, SortKey, WindowCall};
use favilla_sources::{KeyFilter, RuntimeFilter, ScanContext, ScanSpec, run_scan};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::physical::{Aggregation, Exchange, FilterSource, FilterUse, NodeId, Operator, PhysicalNode, PhysicalPlan};
use crate::stages::rehearsal::{Probes, sampled};

/// Runs the plan's subqueries, and gives the rows of its root. Only the plan that a query reports `is_metered`.
pub(crate) async fn lower(
    plan: &PhysicalPlan,
    config: &Config,
    scans: ScanContext,
    query: &Arc<Query>,
    cached: HashMap<NodeId, Pipeline>,
    is_metered: bool,
) -> Result<Pipeline> {
    let mut lowering = Lowering { is_metered, ..Lowering::new(plan, config, scans, query, cached) };
    let waves = plan.subqueries.iter().into_group_map_by(|subquery| subquery.wave);
    for wave in (0..waves.len()).filter_map(|wave| waves.get(&wave)) {
        let inputs: Vec<_> = wave.iter().map(|subquery| lowering.node(subquery.root)).try_collect()?;
        let values = query.run_stage("subqueries", inputs.len(), move |i| only_value(inputs[i].open(0))).await?;
        lowering.values.extend(wave.iter().map(|subquery| subquery.column.id).zip(values));
    }
    lowering.node(plan.root)
}

/// The value of a scalar subquery with these rows.
pub async fn only_value(mut batches: Batches) -> Result<Value> {
    let mut value = None;
    while let Some(batch) = batches.try_next().await? {
        match batch.num_rows() {
            0 => {}
            1 if value.is_none() => value = Some(Value::from_array(batch.column(0), 0)),
            _ => return Err(too_many_subquery_rows()),
        }
    }
    Ok(value.unwrap_or(Value::Null))
}

pub(crate) struct Lowering<'a> {
    plan: &'a PhysicalPlan,
    config: &'a Config,
    scans: ScanContext,
    query: &'a Arc<Query>,
    /// The values of the subqueries that have run.
    values: HashMap<ColumnId, Value>,
    /// The nodes that have several readers, or that an earlier stage has computed.
    reused: HashMap<NodeId, Pipeline>,
    filters: HashMap<usize, Arc<OnceLock<Arc<KeyIndex>>>>,
    is_metered: bool,
    /// Only for the stages of a rehearsal.
    pub probes: Option<Probes>,
}

impl<'a> Lowering<'a> {
    pub fn new(
        plan: &'a PhysicalPlan,
        config: &'a Config,
        scans: ScanContext,
        query: &'a Arc<Query>,
        reads: HashMap<NodeId, Pipeline>,
    ) -> Self {
        Self {
            plan,
            config,
            scans,
            query,
            values: HashMap::new(),
            reused: reads,
            filters: HashMap::new(),
            is_metered: true,
            probes: None,
        }
    }

    pub fn node(&mut self, id: NodeId) -> Result<Pipeline> {
        let (node, mut rows) = (&self.plan.nodes[id], self.unmetered(id)?);
        if let Some((probes, rehearsal)) = self.probes.as_ref().zip(rehearsal::current()) {
            rows = probes.on_output(id, if node.is_sampled { sampled(rows, rehearsal) } else { rows });
        }
        let is_metered = self.is_metered && node.operator.is_metered();
        Ok(if is_metered { rows.metered(node.origin.unwrap_or(id) as u32) } else { rows })
    }

    fn unmetered(&mut self, id: NodeId) -> Result<Pipeline> {
        if let Some(reused) = self.reused.get(&id) {
            return Ok(reused.clone());
        }
        let node = &self.plan.nodes[id];
        let mut inputs: Vec<_> = grow(|| node.inputs.iter().map(|&input| self.node(input)).try_collect())?;
        if let (Some(probes), Operator::Aggregate(aggregation)) = (&self.probes, &node.operator)
            && aggregation.phase != favilla_aggregates::Phase::Final
        {
            inputs = vec![probes.on_keys(id, inputs.remove(0), &aggregation.row_columns, &aggregation.groups)?];
        }
        let pipeline = if self.values.is_empty() {
            self.operator(node, &node.operator, inputs)?
        } else {
            let mut operator = node.operator.clone();
            operator.bind(&self.values);
            self.operator(node, &operator, inputs)?
        };
        if matches!(node.operator, Operator::Exchange(Exchange::Reused)) {
            self.reused.insert(id, pipeline.clone());
        }
        Ok(pipeline)
    }

    /// Asks for the filters that the scans built so far are waiting for.
    pub fn key_requests(&mut self, filters: &[FilterSource]) -> Vec<KeyRequest> {
        let request = |FilterSource { id, keys, .. }: &FilterSource| {
            Some(KeyRequest { keys: keys.clone(), index: self.filters.remove(id)? })
        };
        filters.iter().filter_map(request).collect()
    }

    fn operator(&mut self, node: &PhysicalNode, operator: &Operator, mut inputs: Vec<Pipeline>) -> Result<Pipeline> {
        let (nodes, query, output, partitions) = (&self.plan.nodes, self.query, &node.output, node.partitions);
        let columns = node.inputs.first().map_or(&[][..], |&input| &nodes[input].output);
        let mut input = || inputs.remove(0);
        Ok(match operator {
            Operator::Scan { spec, runtime_filters } => self.scan(spec, runtime_filters)?,
            Operator::Local(data) => leaves::local(data.clone(), schema_of(output), partitions),
            &Operator::Range { start, end, step } => leaves::range(start, end, step, partitions),
            Operator::Project(exprs) => narrow::project(input(), columns, exprs)?,
            Operator::Filter(condition) => narrow::filter(input(), columns, condition, output)?,
            Operator::Aggregate(aggregation) => self.aggregate(input(), aggregation, output)?,
            Operator::Expand { projections, in_order } => {
                narrow::expand(input(), columns, projections, output, *in_order)?
            }
            Operator::Window { partition_by, order_by, functions } => {
                self.window(input(), columns, partition_by.clone(), order_by.clone(), functions, output)?
            }
            Operator::GroupLimit { partition_by, order_by, limit } => {
                favilla_aggregates::keep_leaders(input(), columns, partition_by, order_by, *limit)?
            }
            Operator::Generate(generator) => generate::generate(input(), columns, generator)?,
            Operator::Python(calls) => favilla_python::python(input(), columns, calls, output, self.config, query)?,
            Operator::Join { spec, broadcast, runtime_filters, .. } => {
                let (left, right) = ((input(), columns), (input(), nodes[node.inputs[1]].output.as_slice()));
                let (probe, build) = if spec.build == Side::Right { (left, right) } else { (right, left) };
                let join = |requests| Join::new(spec, probe.1, build.1, output, requests);
                if *broadcast {
                    return Ok(join(self.key_requests(runtime_filters))?.broadcast(probe.0, build.0, query));
                }
                // The table of one partition lacks the keys of the others, but a local shuffle can be read twice.
                let build_side = &nodes[node.inputs[usize::from(spec.build == Side::Right)]].operator;
                let mut rows = probe.0;
                if query.has_all_partitions
                    && !runtime_filters.is_empty()
                    && matches!(build_side, Operator::Exchange(Exchange::Hash { .. }))
                {
                    let keys = spec.keys.iter().map(|key| key.build.clone()).collect_vec();
                    rows = after_indexing(rows, build.0.clone(), build.1, &keys, self.key_requests(runtime_filters))?;
                }
                join(vec![])?.partitioned(rows, build.0, query)
            }
            Operator::Union => narrow::union(inputs, schema_of(output)),
            Operator::Sort { keys, fetch, .. } => sort::sort(input(), columns, keys, *fetch, query)?,
            &Operator::Limit { skip, fetch } => narrow::limit(input(), skip, fetch),
            &Operator::Sample { lower, upper, with_replacement: true, seed } => {
                sample::with_replacement(input(), upper - lower, seed)
            }
            &Operator::Sample { lower, upper, seed, .. } => sample::without_replacement(input(), lower, upper, seed),
            Operator::Coalesce => narrow::coalesce(input(), partitions),
            Operator::Exchange(Exchange::Single) => query.gather(input()),
            Operator::Exchange(Exchange::Hash { keys, buckets }) => {
                exchange::routed(input(), routing::by_hash(columns, keys, *buckets, partitions)?, partitions, query)
            }
            Operator::Exchange(Exchange::RoundRobin) => {
                exchange::routed(input(), routing::round_robin(partitions), partitions, query)
            }
            Operator::Exchange(Exchange::Range(keys)) => exchange::by_range(input(), columns, keys, partitions, query)?,
            Operator::Exchange(Exchange::Reused) => exchange::materialize(input(), query),
            Operator::Exchange(Exchange::Cached { .. }) => return Err(internal("Cached rows are not in this process")),
            Operator::Exchange(Exchange::Broadcast | Exchange::Sampled { .. }) | Operator::Read { .. } => {
                return Err(internal("A plan for a cluster was not cut into stages"));
            }
        })
    }

    fn scan(&mut self, spec: &ScanSpec, filters: &[FilterUse]) -> Result<Pipeline> {
        let filter = |FilterUse { id, columns }: &FilterUse| {
            let index = self.filters.entry(*id).or_default().clone();
            let current = move || Some(Arc::new(BuildKeys(index.get()?.clone())) as Arc<dyn KeyFilter>);
            RuntimeFilter { columns: columns.iter().map(|column| column.id).collect(), current: Arc::new(current) }
        };
        let context = ScanContext { runtime_filters: filters.iter().map(filter).collect(), ..self.scans.clone() };
        Ok(run_scan(spec, context, self.config)?.rebatched())
    }

    fn aggregate(&self, input: Pipeline, aggregation: &Aggregation, output: &[Column]) -> Result<Pipeline> {
        let Aggregation { phase, groups, aggregates, row_columns } = aggregation;
        let [keys, calls] = [groups, aggregates].map(|items| items.iter().map(|item| item.expr.clone()).collect_vec());
        favilla_aggregates::aggregate(input, row_columns, *phase, &keys, &calls, schema_of(output), self.query)
    }

    /// The window operator compares its keys by their bits, so all but plain ones become further columns.
    fn window(
        &self,
        mut input: Pipeline,
        columns: &[Column],
        mut partition_by: Vec<Expr>,
        mut order_by: Vec<SortKey>,
        functions: &[WindowCall],
        output: &[Column],
    ) -> Result<Pipeline> {
        let (mut all, mut computed) = (columns.to_vec(), Vec::new());
        for key in partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)) {
            if key.as_column().is_none() || key.data_type().contains(&DataType::is_floating) {
                let column = Column::new("_key", key.data_type().clone(), true);
                computed.push(std::mem::replace(key, Expr::column(&column)));
                all.push(column);
            }
        }
        if !computed.is_empty() {
            input = narrow::append_keys(input, columns, &computed)?;
        }
        let windowed = favilla_aggregates::window(input, &all, &partition_by, &order_by, functions, self.query)?;
        all.extend(functions.iter().map(|call| call.column.clone()));
        narrow::project(windowed, &all, &output.iter().map(Expr::column).collect_vec())
    }
}

struct BuildKeys(Arc<KeyIndex>);

impl KeyFilter for BuildKeys {
    fn range(&self, key: usize) -> Option<(Value, Value)> {
        self.0.range(key)
    }

    fn matches(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        self.0.contains(keys, keys.first().map_or(0, |key| key.len()))
    }
}
