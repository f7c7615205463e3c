//! Hash aggregation, by DataFusion's operator over our keys and functions.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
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
    let key = |(i, key)| Ok((if reads_rows { physical_key(key, columns)? } else { native_column(i) }, format!("_{i}")));
    let keys = PhysicalGroupBy::new_single(keys.iter().enumerate().map(key).collect::<Result<_>>()?);
    let filter = |function: &Function| {
        function.filter.as_ref().filter(|_| reads_rows).map(|filter| physical_expr(filter, columns)).transpose()
    };
    let mode = match phase {
        Phase::Partial => AggregateMode::Partial,
        Phase::Final => AggregateMode::FinalPartitioned,
        Phase::Complete => AggregateMode::SinglePartitioned,
    };
    let aggregates = functions.iter().map(|function| function.aggregate.clone()).collect();
    let filters = functions.iter().map(filter).try_collect()?;
    let exec = AggregateExec::try_new(mode, keys, aggregates, filters, input.into_exec(), schema_of(columns));
    let exec = Arc::new(exec.map_err(from_datafusion)?);
    let schema = if phase == Phase::Partial { exec.schema() } else { output };
    Ok(Pipeline::from_exec(exec, schema, query))
}
