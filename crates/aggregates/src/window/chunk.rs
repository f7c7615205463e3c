//! Where the groups, peers and frames are in a run of whole groups.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_functions::compare::comparator;
use favilla_plan::{FrameBound, FrameUnit, SortOrder};

use crate::accumulator::Frame;

pub struct Chunk {
    pub len: usize,
    pub groups: Vec<Range<usize>>,
    /// The partition keys, then the order keys.
    keys: Vec<ArrayRef>,
    /// That of the last key.
    order: Option<SortOrder>,
}

/// The runs of rows that are equal in all `keys`.
pub fn runs(keys: &[ArrayRef], len: usize) -> Result<Vec<Range<usize>>> {
    let keys: Vec<_> = keys.iter().filter(|key| !key.data_type().is_null()).cloned().collect();
    Ok(if keys.is_empty() { std::iter::once(0..len).collect() } else { arrow::compute::partition(&keys)?.ranges() })
}

impl Chunk {
    pub fn new(len: usize, keys: Vec<ArrayRef>, orders: &[SortOrder]) -> Result<Self> {
        let groups = runs(&keys[..keys.len() - orders.len()], len)?;
        Ok(Self { len, groups, keys, order: orders.last().copied() })
    }

    /// One result of `compute(row, group)` for each row.
    pub fn map_rows<T>(&self, mut compute: impl FnMut(usize, &Range<usize>) -> T) -> Vec<T> {
        let mut results = Vec::with_capacity(self.len);
        self.groups.iter().for_each(|group| results.extend(group.clone().map(|row| compute(row, group))));
        results
    }

    /// One result for each row, from one call of `compute(peers, group)` for each set of peers.
    pub fn map_peers<T: Clone>(&self, mut compute: impl FnMut(&Range<usize>, &Range<usize>) -> T) -> Result<Vec<T>> {
        let (mut results, mut group) = (Vec::with_capacity(self.len), 0);
        for peers in runs(&self.keys, self.len)? {
            group += usize::from(peers.start == self.groups[group].end);
            results.resize(peers.end, compute(&peers, &self.groups[group]));
        }
        Ok(results)
    }

    /// The frame of each row. `bounds` holds the values of a range frame's offsets.
    pub fn frames(&self, frame: &favilla_plan::Frame, bounds: &[ArrayRef]) -> Result<Vec<Frame>> {
        let ends = self.edges(frame.unit, &frame.end, bounds.last(), None)?;
        let starts = self.edges(frame.unit, &frame.start, bounds.first(), Some(&ends))?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// For each row, the first row past the end of its frame; or, given those `ends`, the first row at its start.
    fn edges(
        &self,
        unit: FrameUnit,
        bound: &FrameBound,
        values: Option<&ArrayRef>,
        ends: Option<&[u32]>,
    ) -> Result<Vec<u32>> {
        let past = ends.is_none();
        let shifted = |rows: i64| {
            let shift = rows.saturating_add(past.into()) as isize;
            self.map_rows(|row, group| row.saturating_add_signed(shift).clamp(group.start, group.end) as u32)
        };
        let invalid = || internal("A window frame is not resolved");
        let literal = |offset: &favilla_plan::Expr| offset.as_literal().and_then(|v| v.as_int()).ok_or_else(invalid);
        Ok(match (unit, bound) {
            (_, FrameBound::UnboundedPreceding) => self.map_rows(|_, group| group.start as u32),
            (_, FrameBound::UnboundedFollowing) => self.map_rows(|_, group| group.end as u32),
            (FrameUnit::Rows, FrameBound::CurrentRow) => shifted(0),
            (FrameUnit::Rows, FrameBound::Preceding(offset)) => shifted(literal(offset)?.saturating_neg()),
            (FrameUnit::Rows, FrameBound::Following(offset)) => shifted(literal(offset)?),
            (FrameUnit::Range, FrameBound::CurrentRow) => {
                self.map_peers(|peers, _| if past { peers.end } else { peers.start } as u32)?
            }
            (FrameUnit::Range, _) => {
                let ((key, order), values) = self.keys.last().zip(self.order).zip(values).ok_or_else(invalid)?;
                self.search(key, order, values, ends)?
            }
        })
    }

    /// As in Spark, the edge only moves forward, even where adding months makes a bound step back. A start
    /// waits for its end, so a bound that wraps around costs only its own row.
    fn search(&self, key: &ArrayRef, order: SortOrder, bounds: &ArrayRef, ends: Option<&[u32]>) -> Result<Vec<u32>> {
        let compare = comparator(key, bounds)?;
        let (key_nulls, bound_nulls) = (key.logical_nulls(), bounds.logical_nulls());
        let position = |edge: usize, row: usize| {
            let has_null = key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(edge))
                || bound_nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let reversed = if has_null { !order.nulls_first } else { order.descending };
            if reversed { compare(edge, row).reverse() } else { compare(edge, row) }
        };
        let stop = if ends.is_none() { Ordering::Greater } else { Ordering::Equal };
        let mut edge = 0;
        Ok(self.map_rows(|row, group| {
            edge = edge.max(group.start);
            let limit = ends.map_or(group.end, |ends| ends[row] as usize);
            while edge < limit && position(edge, row) < stop {
                edge += 1;
            }
            edge as u32
        }))
    }
}
