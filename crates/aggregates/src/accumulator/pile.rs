//! Rows of any types, copied out of their batches and numbered in the order in which they came.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_array, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType as Arrow;
use favilla_common::errors::limit_exceeded;
use favilla_common::layout::arrow_type;
use favilla_common::{DataType, Result};
use favilla_functions::arrays::take;

/// Arrow's lists have 32-bit offsets.
const MAX_ROWS: usize = i32::MAX as usize;

pub struct Pile {
    /// The pieces of each column. The first is empty, and carries the type.
    columns: Vec<Vec<ArrayRef>>,
    len: usize,
    bytes: usize,
}

impl Pile {
    pub fn new<'a>(types: impl Iterator<Item = &'a DataType>) -> Self {
        Self { columns: types.map(|t| vec![new_empty_array(&arrow_type(t))]).collect(), len: 0, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    /// Appends the given rows of `columns`.
    pub fn push(&mut self, columns: &[ArrayRef], rows: Vec<u32>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.len += rows.len();
        if self.len > MAX_ROWS {
            return Err(limit_exceeded("number of values that one aggregate holds", MAX_ROWS));
        }
        let rows = UInt32Array::from(rows);
        for (pieces, column) in self.columns.iter_mut().zip(columns) {
            let piece = detach(take(column, &rows)?)?;
            self.bytes += piece.get_array_memory_size();
            pieces.push(piece);
        }
        Ok(())
    }

    /// Removes all rows and returns them.
    pub fn drain(&mut self) -> Result<Vec<ArrayRef>> {
        (self.len, self.bytes) = (0, 0);
        let join = |pieces: &mut Vec<ArrayRef>| {
            let filled = pieces.split_off(1);
            let parts = if filled.is_empty() { &*pieces } else { &filled };
            Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        };
        self.columns.iter_mut().map(join).collect()
    }
}

/// Copies strings at any depth, which would otherwise keep their whole batch's text alive.
fn detach(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        Arrow::Utf8View => Arc::new(array.as_string_view().gc()),
        Arrow::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() => {
            let data = array.to_data();
            let children = data.child_data().iter().map(|child| Ok(detach(make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array,
    })
}
