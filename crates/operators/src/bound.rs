//! Expressions and columns, bound to the positions of an operator's input.

use arrow::array::{ArrayRef, RecordBatch};
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_functions::{Evaluator, TaskState, compare};
use favilla_plan::{Column, Expr};

/// An expression that is ready to run over batches.
pub enum Bound {
    Column(usize),
    Computed(Evaluator),
    /// Has one NaN and one zero, so that values that Spark finds equal have equal bits.
    Normalized(Box<Bound>),
}

impl Bound {
    pub fn new(expr: &Expr, input: &[Column]) -> Result<Self> {
        match expr.as_column() {
            Some(column) => position(column, input).map(Self::Column),
            None => Evaluator::new(expr, input).map(Self::Computed),
        }
    }

    pub fn key(expr: &Expr, input: &[Column]) -> Result<Self> {
        let bound = Self::new(expr, input)?;
        Ok(if compare::needs_normalizing(expr.data_type()) { Self::Normalized(Box::new(bound)) } else { bound })
    }

    pub fn keys<'a>(exprs: impl IntoIterator<Item = &'a Expr>, input: &[Column]) -> Result<Vec<Self>> {
        exprs.into_iter().map(|expr| Self::key(expr, input)).collect()
    }

    pub fn evaluate(&self, batch: &RecordBatch, state: &TaskState) -> Result<ArrayRef> {
        match self {
            Self::Column(index) => Ok(batch.column(*index).clone()),
            Self::Computed(evaluator) => evaluator.evaluate(batch, state)?.to_array(batch.num_rows()),
            Self::Normalized(inner) => compare::normalize_key(&inner.evaluate(batch, state)?),
        }
    }

    pub fn evaluate_all(all: &[Self], batch: &RecordBatch, state: &TaskState) -> Result<Vec<ArrayRef>> {
        all.iter().map(|bound| bound.evaluate(batch, state)).collect()
    }
}

/// Where each of `columns` is in `input`.
pub(crate) fn positions(columns: &[Column], input: &[Column]) -> Result<Vec<usize>> {
    columns.iter().map(|column| position(column, input)).collect()
}

/// Where `column` is in `input`.
pub fn position(column: &Column, input: &[Column]) -> Result<usize> {
    input.iter().position(|c| c == column).ok_or_else(|| internal(format_args!("An operator's input lacks {column}")))
}
