//! Hash aggregation.
//!
//! A partial aggregate never spills: it emits its states whenever it should hold no more. The phases that give results
//! divide their groups into buckets when they do not fit. Start reading at [`Grouping::partial`] and [`results`].

mod dense;
mod keys;
mod packed;
mod results;
mod table;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion_expr::EmitTo;
use favilla_common::{Result, layout};
use favilla_functions::TaskState;
use favilla_operators::batches::{assemble, batch_bytes};
use favilla_operators::disk::Disk;
use favilla_operators::tasks::Query;
use favilla_operators::{Batches, Bound, Pipeline};
use favilla_plan::{Column, Expr};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use self::keys::GroupKeys;
use self::table::Table;
use crate::accumulator::{Accumulator, Rows};
use crate::registry::Aggregate;

const NAME: &str = "an aggregate";

/// A partial aggregate gives up grouping if this many rows make more than that share of groups.
const TRIAL_ROWS: usize = 100_000;
const FUTILE_SHARE: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Rows to the keys followed by states, which have no Spark type.
    Partial,
    /// States to results.
    Final,
    /// Rows to results.
    Complete,
}

/// What the batches of an input hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Rows,
    States,
}

/// Aggregates each partition. `columns` are those of the rows, also in the final phase. `output` is the results' schema.
pub fn aggregate(
    input: Pipeline,
    columns: &[Column],
    phase: Phase,
    keys: &[Expr],
    calls: &[Expr],
    output: SchemaRef,
    query: &Query,
) -> Result<Pipeline> {
    let grouping = Arc::new(Grouping::new(columns, keys, calls, output, query.disk.clone())?);
    let schema = if phase == Phase::Partial { &grouping.states } else { &grouping.output }.clone();
    Ok(Pipeline::new(schema, input.partitions, move |partition| {
        let (grouping, batches) = (grouping.clone(), input.open(partition));
        match phase {
            Phase::Partial => grouping.partial(batches, Input::Rows),
            Phase::Final => grouping.results(batches, Input::States).try_flatten_stream().boxed(),
            Phase::Complete => grouping.results(batches, Input::Rows).try_flatten_stream().boxed(),
        }
    }))
}

/// Whether the call's state grows with its rows, as that of `collect_list` does.
pub fn keeps_rows(call: &Expr) -> bool {
    Aggregate::new(call).and_then(|own| own.accumulator()).is_ok_and(|own| own.kept_bytes().is_some())
}

struct Grouping {
    row_keys: Vec<Bound>,
    state_keys: Vec<Bound>,
    functions: Vec<Function>,
    /// Whether some function holds all of its input.
    keeps_rows: bool,
    key_schema: SchemaRef,
    states: SchemaRef,
    output: SchemaRef,
    disk: Disk,
}

struct Function {
    aggregate: Aggregate,
    inputs: Vec<Bound>,
    filter: Option<Bound>,
    /// Its columns in a batch of states.
    state: Range<usize>,
}

impl Function {
    fn add(&self, accumulator: &mut dyn Accumulator, batch: &RecordBatch, input: Input, rows: &Rows) -> Result<()> {
        if input == Input::States {
            return accumulator.merge(&batch.columns()[self.state.clone()], rows);
        }
        // The planner has computed whatever depends on the task.
        let task = TaskState::new(0);
        let filter = self.filter.as_ref().map(|filter| filter.evaluate(batch, &task)).transpose()?;
        let rows = rows.filtered(filter.as_ref().map(|filter| filter.as_boolean()));
        accumulator.update(&Bound::evaluate_all(&self.inputs, batch, &task)?, &rows)
    }

    /// The states of the groups of one batch alone.
    fn states(&self, batch: &RecordBatch, input: Input, rows: &Rows) -> Result<Vec<ArrayRef>> {
        let mut accumulator = self.aggregate.accumulator()?;
        self.add(&mut *accumulator, batch, input, rows)?;
        accumulator.state(EmitTo::All)
    }
}

impl Grouping {
    fn new(columns: &[Column], keys: &[Expr], calls: &[Expr], output: SchemaRef, disk: Disk) -> Result<Self> {
        let mut types = keys.iter().map(|key| layout::arrow_type(key.data_type())).collect_vec();
        let (mut functions, mut keeps_rows) = (Vec::new(), false);
        for call in calls {
            let (aggregate, first) = (Aggregate::new(call)?, types.len());
            let mut accumulator = aggregate.accumulator()?;
            keeps_rows |= accumulator.kept_bytes().is_some();
            types.extend(accumulator.state(EmitTo::All)?.iter().map(|column| column.data_type().clone()));
            let inputs = aggregate.inputs.iter().map(|input| Bound::new(input, columns)).try_collect()?;
            let filter = call.aggregate_parts().and_then(|parts| parts.filter);
            let filter = filter.map(|filter| Bound::new(filter, columns)).transpose()?;
            functions.push(Function { aggregate, inputs, filter, state: first..types.len() });
        }
        Ok(Self {
            row_keys: Bound::keys(keys, columns)?,
            state_keys: (0..keys.len()).map(Bound::Column).collect(),
            functions,
            keeps_rows,
            key_schema: layout::batch_schema(keys.iter().map(Expr::data_type)),
            states: Arc::new(Schema::new(layout::positional_fields(types))),
            output,
            disk,
        })
    }

    fn keys(&self, input: Input) -> &[Bound] {
        if input == Input::Rows { &self.row_keys } else { &self.state_keys }
    }

    /// States, among which a group may come more than once.
    fn partial(self: Arc<Self>, batches: Batches, input: Input) -> Batches {
        let is_dense = matches!(&**self.key_schema.fields(), [key] if dense::suits(key.data_type()));
        let fill = move |rest: Option<(Batches, Option<RecordBatch>, bool)>| {
            let this = self.clone();
            async move {
                let Some((mut batches, mut next, is_dense)) = rest else { return Result::<_>::Ok(None) };
                let mut table = Table::new(this.clone(), input, is_dense)?;
                while let Some(batch) = if next.is_some() { next.take() } else { batches.try_next().await? } {
                    if !table.add(&batch)? {
                        let is_dense = table.was_worth_indexing();
                        return Ok(Some((table.states()?, Some((batches, Some(batch), is_dense)))));
                    }
                    // A group's rows become one row of the states, which must stay small.
                    let is_full = !table.fits() || table.kept_bytes() > batch_bytes() / 2;
                    let is_futile = table.is_hashed() && table.groups() as f64 > FUTILE_SHARE * table.rows as f64;
                    if is_futile && (is_full || table.rows >= TRIAL_ROWS) {
                        let rest = batches.map(move |batch| this.ungrouped(batch?, input));
                        return Ok(Some((table.states()?.chain(rest).boxed(), None)));
                    }
                    if is_full {
                        return Ok(Some((table.states()?, Some((batches, None, is_dense)))));
                    }
                }
                Ok(Some((table.states()?, None)))
            }
        };
        stream::try_unfold(Some((batches, None, is_dense)), fill).try_flatten().boxed()
    }

    /// Makes each row a group of its own.
    fn ungrouped(&self, batch: RecordBatch, input: Input) -> Result<RecordBatch> {
        if input == Input::States {
            return Ok(batch);
        }
        let mut columns = Bound::evaluate_all(&self.row_keys, &batch, &TaskState::new(0))?;
        let groups = Vec::from_iter(0..batch.num_rows());
        for function in &self.functions {
            columns.extend(function.states(&batch, input, &Rows::grouped(&groups, groups.len()))?);
        }
        assemble(&self.states, columns, groups.len())
    }
}
