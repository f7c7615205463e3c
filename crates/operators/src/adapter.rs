//! Presents an [`Expr`] to DataFusion's operators.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType as Arrow, Schema};
use datafusion_common::ScalarValue;
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::{Column as NativeColumn, Literal};
use favilla_common::errors::internal;
use favilla_common::{Result, layout};
use favilla_functions::{Evaluator, TaskState, compare};
use favilla_plan::{Column, Expr, Kind};

use crate::{from_datafusion, to_datafusion};

/// `expr` over batches whose columns are `input`. Plain columns and literals become DataFusion's own.
///
/// DataFusion's expressions know no partition, so `expr` must be deterministic; the planner projects the others first.
pub fn physical_expr(expr: &Expr, input: &[Column]) -> Result<Arc<dyn PhysicalExpr>> {
    Ok(match expr.kind() {
        Kind::Column(column) => native_column(position(column, input)?),
        Kind::Literal(value) => {
            let scalar = ScalarValue::try_from_array(&value.to_array(expr.data_type(), 1), 0);
            Arc::new(Literal::new(scalar.map_err(from_datafusion)?))
        }
        _ => Arc::new(Adapter { expr: expr.clone(), bound: Bound::new(expr, input)? }),
    })
}

/// Like [`physical_expr`], for values that are grouped or sorted by.
pub(crate) fn physical_key(expr: &Expr, input: &[Column]) -> Result<Arc<dyn PhysicalExpr>> {
    if !compare::needs_normalizing(expr.data_type()) {
        return physical_expr(expr, input);
    }
    Ok(Arc::new(Adapter { expr: expr.clone(), bound: Bound::key(expr, input)? }))
}

/// An expression that is ready to run over batches.
pub(crate) enum Bound {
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

/// DataFusion's reference to the column at `index` of one of our batches.
pub(crate) fn native_column(index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(NativeColumn::new(&format!("_{index}"), index))
}

/// Where `column` is in `input`.
pub fn position(column: &Column, input: &[Column]) -> Result<usize> {
    input.iter().position(|c| c == column).ok_or_else(|| internal(format_args!("An operator's input lacks {column}")))
}

struct Adapter {
    expr: Expr,
    bound: Bound,
}

impl PhysicalExpr for Adapter {
    fn data_type(&self, _: &Schema) -> datafusion_common::Result<Arrow> {
        Ok(layout::arrow_type(self.expr.data_type()))
    }

    fn nullable(&self, _: &Schema) -> datafusion_common::Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> datafusion_common::Result<ColumnarValue> {
        let array = self.bound.evaluate(batch, &TaskState::new(0));
        array.map(ColumnarValue::Array).map_err(to_datafusion)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![]
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn PhysicalExpr>>,
    ) -> datafusion_common::Result<Arc<dyn PhysicalExpr>> {
        Ok(self)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }

    /// The columns that it reads are hidden, so without this DataFusion would take it for a constant.
    fn is_volatile_node(&self) -> bool {
        true
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("expression")
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expr.fmt(f)
    }
}

impl PartialEq for Adapter {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Eq for Adapter {}

impl Hash for Adapter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}
