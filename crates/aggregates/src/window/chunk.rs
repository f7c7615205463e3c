//! Where the groups, peers and frames of one page's rows are in their table.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_functions::compare::comparator;
use favilla_plan::{FrameBound, FrameUnit, SortOrder};

use super::paged::{Paged, page_at};
use super::table::Table;
use crate::accumulator::Frame;

pub struct Chunk<'a> {
    pub table: &'a Table,
    pub page: usize,
}

/// The runs of rows that are equal in all `keys`.
pub fn runs(keys: &[ArrayRef], len: usize) -> Result<Vec<Range<usize>>> {
    let keys: Vec<_> = keys.iter().filter(|key| !key.data_type().is_null()).cloned().collect();
    Ok(if keys.is_empty() { std::iter::once(0..len).collect() } else { arrow::compute::partition(&keys)?.ranges() })
}

impl Chunk<'_> {
    pub fn rows(&self) -> Range<usize> {
        self.table.starts[self.page]..self.table.starts[self.page + 1]
    }

    /// Each group, after those of its rows that are in this page.
    fn groups(&self) -> impl Iterator<Item = (Range<usize>, &Range<usize>)> {
        let rows = self.rows();
        self.table.groups.iter().map(move |group| (group.start.max(rows.start)..group.end.min(rows.end), group))
    }

    /// One result of `compute(row, group)` for each row.
    pub fn map_rows<T>(&self, mut compute: impl FnMut(usize, &Range<usize>) -> T) -> Vec<T> {
        let mut results = Vec::with_capacity(self.rows().len());
        self.groups().for_each(|(rows, group)| results.extend(rows.map(|row| compute(row, group))));
        results
    }

    /// How many sets of peers lie before that of the first row.
    pub fn earlier_peers(&self) -> usize {
        self.table.peers[self.page].earlier
    }

    /// One result for each row, from one call of `compute(peers, group)` for each set of peers.
    pub fn map_peers<T: Clone>(&self, mut compute: impl FnMut(&Range<usize>, &Range<usize>) -> T) -> Result<Vec<T>> {
        let Table { shape, operands, groups, peers, .. } = self.table;
        let keys = shape.keys.iter().map(|&key| operands[key].page(self.page)).collect::<Result<Vec<_>>>()?;
        let (rows, span) = (self.rows(), &peers[self.page].span);
        let (mut results, mut group, mut start) = (Vec::with_capacity(rows.len()), 0, span.start);
        for run in runs(&keys, rows.len())? {
            let end = if run.end == rows.len() { span.end } else { rows.start + run.end };
            group += usize::from(start == groups[group].end);
            results.resize(run.end, compute(&(start..end), &groups[group]));
            start = end;
        }
        Ok(results)
    }

    /// The frame of each row. `bounds` holds the values of a range frame's offsets, and `reached` the frame before.
    pub fn frames(
        &self,
        frame: &favilla_plan::Frame,
        bounds: &[Arc<Paged>],
        reached: (u32, u32),
    ) -> Result<Vec<Frame>> {
        let ends = self.edges(frame.unit, &frame.end, bounds.last(), reached.1, None)?;
        let starts = self.edges(frame.unit, &frame.start, bounds.first(), reached.0, Some(&ends))?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// For each row, the first row past the end of its frame; or, given those `ends`, the first row at its start.
    fn edges(
        &self,
        unit: FrameUnit,
        bound: &FrameBound,
        values: Option<&Arc<Paged>>,
        reached: u32,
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
                let Table { shape, operands, .. } = self.table;
                let ((key, order), values) =
                    shape.keys.last().zip(shape.orders.last()).zip(values).ok_or_else(invalid)?;
                self.search(&operands[*key], *order, &values.page(self.page)?, reached as usize, ends)?
            }
        })
    }

    /// As in Spark, the edge only moves forward, even where adding months makes a bound step back. A start
    /// waits for its end, so a bound that wraps around costs only its own row.
    fn search(
        &self,
        key: &Paged,
        order: SortOrder,
        bounds: &ArrayRef,
        mut edge: usize,
        ends: Option<&[u32]>,
    ) -> Result<Vec<u32>> {
        let starts = &self.table.starts;
        let open = |edge: usize| -> Result<_> {
            let page = page_at(starts, edge).min(self.table.pages() - 1);
            Ok((starts[page]..starts[page + 1], placing(&key.page(page)?, bounds, order)?))
        };
        let stop = if ends.is_none() { Ordering::Greater } else { Ordering::Equal };
        let ((mut searched, mut position), mut edges) = (open(edge)?, Vec::with_capacity(bounds.len()));
        for (rows, group) in self.groups() {
            edge = edge.max(group.start);
            for row in edges.len()..edges.len() + rows.len() {
                let limit = ends.map_or(group.end, |ends| ends[row] as usize);
                while edge < limit {
                    if edge >= searched.end {
                        (searched, position) = open(edge)?;
                    }
                    if position(edge - searched.start, row) >= stop {
                        break;
                    }
                    edge += 1;
                }
                edges.push(edge as u32);
            }
        }
        Ok(edges)
    }
}

/// Tells where a key sorts, compared to a bound.
fn placing(keys: &ArrayRef, bounds: &ArrayRef, order: SortOrder) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
    let (compare, key_nulls, bound_nulls) = (comparator(keys, bounds)?, keys.logical_nulls(), bounds.logical_nulls());
    Ok(move |key: usize, bound: usize| {
        let has_null = key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(key))
            || bound_nulls.as_ref().is_some_and(|nulls| nulls.is_null(bound));
        let reversed = if has_null { !order.nulls_first } else { order.descending };
        if reversed { compare(key, bound).reverse() } else { compare(key, bound) }
    })
}
