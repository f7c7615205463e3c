//! Hash aggregation, by DataFusion's operator over our keys and functions.

mod dense;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::aggregate::AggregateFunctionExpr;
use datafusion_physical_plan::ExecutionPlan;
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use favilla_common::Result;
use favilla_plan::{Column, Expr};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::adapter::{native_column, physical_key};
use crate::batches::schema_of;
use crate::tasks::Query;
use crate::{Pipeline, from_datafusion, physical_expr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Rows to the keys followed by states, which have no Spark type.
    Partial,
    /// States to results.
    Final,
    /// Rows to results.
    Complete,
}

pub struct Function {
    pub aggregate: Arc<AggregateFunctionExpr>,
    pub filter: Option<Expr>,
}

/// Aggregates each partition. `columns` are those of the rows, also in the final phase. `output` is the results' schema.
pub fn aggregate(
    input: Pipeline,
    columns: &[Column],
    phase: Phase,
    keys: &[Expr],
    functions: &[Function],
    output: SchemaRef,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let reads_rows = phase != Phase::Final;
    let key = |(i, key)| if reads_rows { physical_key(key, columns) } else { Ok(native_column(i)) };
    let filter = |function: &Function| {
        function.filter.as_ref().filter(|_| reads_rows).map(|filter| physical_expr(filter, columns)).transpose()
    };
    let aggregation = Arc::new(Aggregation {
        phase,
        keys: keys.iter().enumerate().map(key).try_collect()?,
        functions: functions.iter().map(|function| function.aggregate.clone()).collect(),
        filters: functions.iter().map(filter).try_collect()?,
        rows: schema_of(columns),
        output,
        query: query.clone(),
    });
    let hashed = aggregation.hashed(input.clone())?;
    if phase != Phase::Partial || keys.len() != 1 || !dense::suits(hashed.schema.field(0).data_type()) {
        return Ok(hashed);
    }
    let states = hashed.schema;
    Ok(Pipeline::new(states.clone(), input.partitions, move |partition| {
        dense::aggregate(input.open(partition), states.clone(), aggregation.clone())
    }))
}

struct Aggregation {
    phase: Phase,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    functions: Vec<Arc<AggregateFunctionExpr>>,
    filters: Vec<Option<Arc<dyn PhysicalExpr>>>,
    rows: SchemaRef,
    output: SchemaRef,
    query: Arc<Query>,
}

impl Aggregation {
    fn hashed(&self, input: Pipeline) -> Result<Pipeline> {
        let mode = match self.phase {
            Phase::Partial => AggregateMode::Partial,
            Phase::Final => AggregateMode::FinalPartitioned,
            Phase::Complete => AggregateMode::SinglePartitioned,
        };
        let keys = self.keys.iter().enumerate().map(|(i, key)| (key.clone(), format!("_{i}")));
        let (keys, functions, filters) =
            (PhysicalGroupBy::new_single(keys.collect()), self.functions.clone(), self.filters.clone());
        let exec = AggregateExec::try_new(mode, keys, functions, filters, input.into_exec(), self.rows.clone());
        let exec = Arc::new(exec.map_err(from_datafusion)?);
        let schema = if self.phase == Phase::Partial { exec.schema() } else { self.output.clone() };
        Ok(Pipeline::from_exec(exec, schema, &self.query))
    }
}
