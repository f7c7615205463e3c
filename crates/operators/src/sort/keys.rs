//! Sort keys in Spark's order, as bytes.

use arrow::array::{Array, ArrayRef, RecordBatch, Scalar};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use arrow::row::{RowConverter, Rows, SortField};
use favilla_common::{DataType, Result, layout};
use favilla_functions::TaskState;
use favilla_plan::{Column, Expr, SortKey};

use crate::Bound;
use crate::batches::keep_rows;

/// Turns sort keys into bytes that compare in the same order.
pub struct KeyEncoder {
    keys: Vec<Bound>,
    first_order: SortOptions,
    converter: RowConverter,
}

impl KeyEncoder {
    pub fn new(keys: &[SortKey], columns: &[Column]) -> Result<Self> {
        let keys = arrow_keys(keys);
        let field =
            |(expr, options): &(Expr, _)| SortField::new_with_options(layout::arrow_type(expr.data_type()), *options);
        let converter = RowConverter::new(keys.iter().map(field).collect())?;
        Ok(Self { keys: Bound::keys(keys.iter().map(|(expr, _)| expr), columns)?, first_order: keys[0].1, converter })
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&Bound::evaluate_all(&self.keys, batch, &TaskState::new(0))?)?)
    }

    /// The first key of the one row of `batch`, if it is of a kind that [`Self::up_to`] can compare with.
    pub(super) fn cutoff(&self, batch: &RecordBatch) -> Result<Option<Scalar<ArrayRef>>> {
        let key = self.keys[0].evaluate(batch, &TaskState::new(0))?;
        Ok((key.null_count() == 0 && !key.data_type().is_nested()).then(|| Scalar::new(key)))
    }

    /// The rows whose first key does not come after `cutoff`.
    pub(super) fn up_to(&self, cutoff: &Scalar<ArrayRef>, batch: &RecordBatch) -> Result<RecordBatch> {
        let key = self.keys[0].evaluate(batch, &TaskState::new(0))?;
        let within = if self.first_order.descending { gt_eq(&key, cutoff)? } else { lt_eq(&key, cutoff)? };
        let kept = match within.into_parts() {
            (within, None) => within,
            (within, Some(known)) if self.first_order.nulls_first => &within | &!known.inner(),
            (within, Some(known)) => &within & known.inner(),
        };
        keep_rows(batch, kept)
    }
}

/// Keys that Arrow orders as Spark orders `keys`.
///
/// Arrow applies `nulls_first` inside arrays and structs too, where for Spark a NULL is always the least value.
fn arrow_keys(keys: &[SortKey]) -> Vec<(Expr, SortOptions)> {
    let mut arrow = Vec::new();
    for SortKey { expr, order } in keys {
        let mut options = SortOptions { descending: order.descending, nulls_first: order.nulls_first };
        if expr.data_type().is_nested() && order.nulls_first == order.descending {
            arrow.push((expr.clone().is_null(), SortOptions { descending: order.nulls_first, nulls_first: true }));
            options.nulls_first = !order.descending;
        }
        if expr.as_literal().is_none() && *expr.data_type() != DataType::Null {
            arrow.push((expr.clone(), options));
        }
    }
    if arrow.is_empty() {
        arrow.push((Expr::boolean(true).is_null(), SortOptions::default()));
    }
    arrow
}
