//! `IN`: a hash set where the candidates are literals, and one comparison after another elsewhere.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType as Arrow;
use favilla_common::{Result, Value};
use favilla_plan::{Comparison, Expr};
use hashbrown::HashSet;

use super::Frame;
use crate::arrays::{self, Piece};
use crate::{Datum, compare};

/// Up to this many candidates, comparing with each is faster than hashing.
const MAX_COMPARED: usize = 3;

/// The longest string that Arrow keeps inside its view.
const MAX_INLINE_BYTES: u32 = 12;

pub(super) struct ValueSet {
    members: Members,
    has_null: bool,
}

enum Members {
    Integers(HashSet<i64>),
    Strings {
        inline: HashSet<u128>,
        long: HashSet<Box<str>>,
    },
    /// From [`compare::keys`].
    Keys(HashSet<Box<[u8]>>),
}

impl ValueSet {
    pub fn new(candidates: &[Expr]) -> Result<Option<Self>> {
        let values: Option<Vec<_>> = candidates.iter().map(Expr::as_literal).collect();
        let Some(mut values) = values.filter(|values| values.len() > MAX_COMPARED) else { return Ok(None) };
        values.retain(|value| !value.is_null());
        let array = Value::collect(&values, candidates[0].data_type());
        let members = match array.data_type() {
            Arrow::Int32 | Arrow::Date32 | Arrow::Int64 | Arrow::Timestamp(..) => {
                Members::Integers(values.iter().filter_map(|value| value.as_int()).collect())
            }
            Arrow::Utf8View => Members::Strings {
                inline: array.as_string_view().views().iter().copied().filter(|view| is_inline(*view)).collect(),
                long: array.as_string_view().iter().flatten().map(Box::from).collect(),
            },
            _ => Members::Keys(compare::keys(&array)?.iter().map(|key| key.data().into()).collect()),
        };
        Ok(Some(Self { members, has_null: values.len() < candidates.len() }))
    }

    pub fn contains(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let rows = array.len();
        let found = match &self.members {
            Members::Integers(set) if array.data_type().primitive_width() == Some(4) => {
                let values = arrays::values::<i32>(array);
                BooleanBuffer::collect_bool(rows, |row| set.contains(&i64::from(values[row])))
            }
            Members::Integers(set) => {
                let values = arrays::values::<i64>(array);
                BooleanBuffer::collect_bool(rows, |row| set.contains(&values[row]))
            }
            Members::Strings { inline, long } => {
                let strings = array.as_string_view();
                BooleanBuffer::collect_bool(rows, |row| match strings.views()[row] {
                    view if is_inline(view) => inline.contains(&view),
                    _ => long.contains(strings.value(row)),
                })
            }
            Members::Keys(set) => {
                let keys = compare::keys(array)?;
                BooleanBuffer::collect_bool(rows, |row| set.contains(keys.row(row).data()))
            }
        };
        let certain = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(Arc::new(BooleanArray::new(found, NullBuffer::union(array.logical_nulls().as_ref(), certain.as_ref()))))
    }
}

fn is_inline(view: u128) -> bool {
    view as u32 <= MAX_INLINE_BYTES
}

impl Frame<'_> {
    /// A candidate is evaluated only for the rows that no earlier one has matched.
    pub(super) fn search(&self, value: &Datum, candidates: &[usize]) -> Result<Datum> {
        let nulls = value.nulls(self.rows);
        let live = nulls.clone().map_or_else(|| BooleanBuffer::new_set(self.rows), NullBuffer::into_inner);
        let result = self.decide(candidates, live, true, &|candidate, live| {
            let Piece { rows, values, dense } = self.evaluate_where(candidate, live)?;
            let positions = dense.then(|| arrays::positions(live));
            let value = positions.as_ref().map_or_else(|| Ok(value.clone()), |positions| value.take(positions))?;
            let length = positions.map_or(self.rows, |positions| positions.len());
            let equal = compare::compare(Comparison::Eq, &value, &values, length)?;
            Ok(Piece { rows, values: Datum::Array(Arc::new(equal)), dense })
        })?;
        result.map(|array| arrays::with_nulls(array, nulls.as_ref()))
    }
}
