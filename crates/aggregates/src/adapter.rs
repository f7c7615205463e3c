//! Presents our aggregates to DataFusion's `AggregateExec`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType as Arrow, Field, FieldRef};
use datafusion_common::{Result as Outcome, ScalarValue};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::utils::AggregateOrderSensitivity;
use datafusion_expr::{AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use favilla_common::layout::{arrow_type, batch_schema};
use favilla_common::{Origin, Result};
use favilla_operators::{from_datafusion, physical_expr, to_datafusion};
use favilla_plan::{Column, Expr};
use parking_lot::Mutex;

use crate::accumulator::{Accumulator, Rows};
use crate::registry::Aggregate;

/// The aggregate `expr` over batches whose columns are `input`. The caller applies its `FILTER`.
pub fn aggregate_expr(expr: &Expr, input: &[Column], alias: impl Into<String>) -> Result<Arc<AggregateFunctionExpr>> {
    let aggregate = Arc::new(Aggregate::new(expr)?);
    let args = aggregate.inputs.iter().map(|arg| physical_expr(arg, input)).collect::<Result<Vec<_>>>()?;
    let function = Function { aggregate, signature: Signature::any(args.len(), Volatility::Immutable) };
    let builder = AggregateExprBuilder::new(Arc::new(AggregateUDF::new_from_impl(function)), args);
    let schema = batch_schema(input.iter().map(|column| &column.data_type));
    builder.schema(schema).alias(alias).build().map(Arc::new).map_err(from_datafusion)
}

#[derive(Debug)]
struct Function {
    aggregate: Arc<Aggregate>,
    signature: Signature,
}

impl Function {
    fn start(&self) -> Outcome<Box<dyn Accumulator>> {
        self.aggregate.accumulator().map_err(to_datafusion)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.aggregate.expr == other.aggregate.expr
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.aggregate.expr.hash(state);
    }
}

impl AggregateUDFImpl for Function {
    /// Not the function's own name, since DataFusion gives `min` and `max` shortcuts that assume its own semantics.
    fn name(&self) -> &str {
        "aggregate"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> Outcome<Arrow> {
        Ok(arrow_type(self.aggregate.result_type()))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Outcome<Vec<FieldRef>> {
        let columns = self.start()?.state(EmitTo::All).map_err(to_datafusion)?;
        let field = |(i, column): (usize, &ArrayRef)| {
            Arc::new(Field::new(format!("{}[{i}]", args.name), column.data_type().clone(), true))
        };
        Ok(columns.iter().enumerate().map(field).collect())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Outcome<Box<dyn datafusion_expr::Accumulator>> {
        let mut accumulator = self.start()?;
        accumulator.grow(1);
        Ok(Box::new(Ungrouped { accumulator: Mutex::new(accumulator), origin: self.aggregate.expr.origin().clone() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Outcome<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Grouped { accumulator: self.start()?, aggregate: self.aggregate.clone() }))
    }
}

struct Grouped {
    accumulator: Box<dyn Accumulator>,
    aggregate: Arc<Aggregate>,
}

impl GroupsAccumulator for Grouped {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Outcome<()> {
        self.accumulator.update(values, &Rows::grouped(groups, total).filtered(filter)).map_err(to_datafusion)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Outcome<()> {
        self.accumulator.merge(states, &Rows::grouped(groups, total)).map_err(to_datafusion)
    }

    fn state(&mut self, emit: EmitTo) -> Outcome<Vec<ArrayRef>> {
        self.accumulator.state(emit).map_err(to_datafusion)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Outcome<ArrayRef> {
        self.accumulator.finish(emit).map_err(|error| to_datafusion(error.at(self.aggregate.expr.origin())))
    }

    /// Makes each row a group of its own.
    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Outcome<Vec<ArrayRef>> {
        let groups = Vec::from_iter(0..values[0].len());
        let states = self.aggregate.accumulator().and_then(|mut accumulator| {
            accumulator.update(values, &Rows::grouped(&groups, groups.len()).filtered(filter))?;
            accumulator.state(EmitTo::All)
        });
        states.map_err(to_datafusion)
    }

    fn size(&self) -> usize {
        self.accumulator.size()
    }
}

struct Ungrouped {
    /// Never contended; DataFusion asks for `Sync`.
    accumulator: Mutex<Box<dyn Accumulator>>,
    origin: Origin,
}

impl fmt::Debug for Ungrouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ungrouped")
    }
}

impl datafusion_expr::Accumulator for Ungrouped {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Outcome<()> {
        self.accumulator.get_mut().update(values, &Rows::single(values[0].len())).map_err(to_datafusion)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Outcome<()> {
        self.accumulator.get_mut().merge(states, &Rows::single(states[0].len())).map_err(to_datafusion)
    }

    fn state(&mut self) -> Outcome<Vec<ScalarValue>> {
        let columns = self.accumulator.get_mut().state(EmitTo::All).map_err(to_datafusion)?;
        columns.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> Outcome<ScalarValue> {
        let result = self.accumulator.get_mut().finish(EmitTo::All);
        ScalarValue::try_from_array(&result.map_err(|error| to_datafusion(error.at(&self.origin)))?, 0)
    }

    fn size(&self) -> usize {
        self.accumulator.lock().size()
    }
}
