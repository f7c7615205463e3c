//! One column of a table, read by the positions of its rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType as Arrow;
use favilla_common::Result;
use favilla_functions::arrays::take;
use favilla_operators::store::Block;
use parking_lot::Mutex;

/// A function reads at its own row and at both edges of its frame.
pub const RECENT_PAGES: usize = 3;

pub struct Paged {
    data_type: Arrow,
    /// None if the column is one page that was never stored.
    blocks: Vec<Block>,
    /// Where each page starts, and the last one ends.
    starts: Vec<usize>,
    /// The same, counting only values that are not NULL.
    valid_starts: Vec<usize>,
    recent: Mutex<VecDeque<(usize, ArrayRef)>>,
}

/// The last of the ascending `starts` that is not past `position`.
pub fn page_at(starts: &[usize], position: usize) -> usize {
    starts.partition_point(|start| *start <= position) - 1
}

impl Paged {
    pub fn new(data_type: Arrow) -> Self {
        Self { data_type, blocks: vec![], starts: vec![0], valid_starts: vec![0], recent: Mutex::default() }
    }

    pub fn in_memory(values: ArrayRef) -> Self {
        let mut column = Self::new(values.data_type().clone());
        column.count(&values);
        column.recent.get_mut().push_back((0, values));
        column
    }

    /// `block` has `values` as its one column.
    pub fn push(&mut self, values: &ArrayRef, block: Block) {
        self.count(values);
        self.blocks.push(block);
    }

    fn count(&mut self, values: &ArrayRef) {
        let (rows, valid) = self.totals();
        self.starts.push(rows + values.len());
        self.valid_starts.push(valid + values.len() - values.logical_null_count());
    }

    fn totals(&self) -> (usize, usize) {
        (self.starts[self.starts.len() - 1], self.valid_starts[self.starts.len() - 1])
    }

    pub fn has_nulls(&self) -> bool {
        let (rows, valid) = self.totals();
        valid < rows
    }

    pub fn page(&self, page: usize) -> Result<ArrayRef> {
        let mut recent = self.recent.lock();
        let found = recent.iter().position(|(own, _)| *own == page).and_then(|at| recent.remove(at));
        let values = match found {
            Some((_, values)) => values,
            None => self.blocks[page].read()?.column(0).clone(),
        };
        recent.truncate(RECENT_PAGES - 1);
        recent.push_front((page, values.clone()));
        Ok(values)
    }

    /// The values in the `ranges`, one after another.
    pub fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayRef> {
        let mut pieces = vec![];
        for mut rows in ranges.iter().cloned() {
            while !rows.is_empty() {
                let page = page_at(&self.starts, rows.start);
                let end = rows.end.min(self.starts[page + 1]);
                pieces.push(self.page(page)?.slice(rows.start - self.starts[page], end - rows.start));
                rows.start = end;
            }
        }
        if pieces.is_empty() { Ok(new_empty_array(&self.data_type)) } else { super::joined(&pieces) }
    }

    /// The values at `positions`, which never decrease, in one piece for each page that they lie in.
    pub fn gather(self: Arc<Self>, mut positions: UInt32Array) -> impl Iterator<Item = Result<ArrayRef>> + Send {
        std::iter::from_fn(move || {
            (!positions.is_empty()).then(|| {
                let values = self.gather_in_first_page(&positions)?;
                positions = positions.slice(values.len(), positions.len() - values.len());
                Ok(values)
            })
        })
    }

    fn gather_in_first_page(&self, positions: &UInt32Array) -> Result<ArrayRef> {
        if self.blocks.is_empty() {
            return take(&self.page(0)?, positions);
        }
        let Some(first) = positions.iter().flatten().next() else {
            return Ok(new_null_array(&self.data_type, positions.len()));
        };
        let page = page_at(&self.starts, first as usize);
        let (start, end) = (self.starts[page] as u32, self.starts[page + 1] as u32);
        let within = positions.iter().take_while(|position| position.is_none_or(|position| position < end)).count();
        take(&self.page(page)?, &positions.slice(0, within).unary(|position| position.saturating_sub(start)))
    }

    /// Replaces each position with the number of values before it that are not NULL. They never decrease.
    pub fn count_valid<'a>(&self, positions: impl Iterator<Item = &'a mut u32>) -> Result<()> {
        let (mut rows, mut nulls, mut reached, mut count) = (0..0, None::<NullBuffer>, 0, 0);
        for position in positions {
            let target = *position as usize;
            if target > rows.end {
                let page = page_at(&self.starts, target);
                (reached, count) = (self.starts[page], self.valid_starts[page]);
                rows = reached..reached;
                if target > reached {
                    (rows.end, nulls) = (self.starts[page + 1], self.page(page)?.logical_nulls());
                }
            }
            count +=
                (reached..target).filter(|row| nulls.as_ref().is_none_or(|n| n.is_valid(row - rows.start))).count();
            (reached, *position) = (target, count as u32);
        }
        Ok(())
    }

    /// The inverse of [`Self::count_valid`]: replaces each number with the position of that value.
    pub fn find_valid<'a>(&self, numbers: impl Iterator<Item = &'a mut u32>) -> Result<()> {
        let (mut first, mut positions) = (0, Vec::<u32>::new());
        for number in numbers {
            if *number as usize >= first + positions.len() {
                let page = page_at(&self.valid_starts, *number as usize);
                let (values, start) = (self.page(page)?, self.starts[page]);
                let valid = values.logical_nulls().unwrap_or_else(|| NullBuffer::new_valid(values.len()));
                positions = valid.valid_indices().map(|row| (start + row) as u32).collect();
                first = self.valid_starts[page];
            }
            *number = positions[*number as usize - first];
        }
        Ok(())
    }
}
