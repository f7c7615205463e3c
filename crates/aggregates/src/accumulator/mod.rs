//! The running state of one aggregate for many groups, in five shapes.
//!
//! - A [`Fold`] keeps a few numbers for each group, as `sum` does.
//! - A [`Picker`] keeps one row for each group, as `first` and `max_by` do.
//! - A [`Collector`] keeps all rows, or the distinct ones, and computes at the end, as `median` does.
//! - A [`Sketch`] keeps a summary of bounded size for each group, as `approx_percentile` does.
//! - A [`Stored`] keeps a summary that travels as a binary and can fail, as `hll_sketch_agg` does.

mod collector;
mod fold;
pub mod numbers;
mod picker;
mod pile;
mod sketch;
mod stored;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
pub use collector::{Collector, Keep, Lists};
use datafusion_expr::EmitTo;
use favilla_common::Result;
pub use favilla_operators::batches::bytes_of;
pub use fold::{Counted, Fold, folding};
pub use picker::{Picker, Rule};
pub use sketch::{Sketch, sketching};
pub use stored::{Adder, Stored, binaries, storing};

/// The rows that a window function sees.
pub type Frame = Range<u32>;

/// Visits some batches of columns in order, each time that it is called.
pub type Pass<'a> = dyn Fn(&mut dyn FnMut(&[ArrayRef]) -> Result<()>) -> Result<()> + 'a;

pub trait Accumulator: Send {
    /// Makes sure that this many groups exist.
    fn grow(&mut self, groups: usize);

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()>;

    /// Adds what [`Accumulator::state`] gave. It counts as later than all earlier input.
    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()>;

    /// Removes groups and returns their partial states.
    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>>;

    /// Removes groups and returns their results.
    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef>;

    /// The bytes held, in constant time.
    fn size(&self) -> usize;

    /// The bytes of its input, if it holds all of it.
    fn kept_bytes(&self) -> Option<usize> {
        None
    }

    /// The result for one group whose states do not fit in memory, if some passes over them can give it.
    fn finish_large(&self, _states: &Pass) -> Option<Result<ArrayRef>> {
        None
    }

    /// The result for each frame, if there is a way to it in linear time. Starts and ends never decrease.
    fn slide(&self, _inputs: &[ArrayRef], _rows: &Rows, _frames: &[Frame]) -> Option<Result<ArrayRef>> {
        None
    }

    /// [`Self::slide`] with one more row at position `gap`, in every frame. It stands for what the one group has had.
    fn slide_across(
        &mut self,
        _inputs: &[ArrayRef],
        _rows: &Rows,
        _frames: &[Frame],
        _gap: usize,
    ) -> Option<Result<ArrayRef>> {
        None
    }

    /// Whether it slides, but not across a gap.
    fn slides_only_in_memory(&self) -> bool {
        false
    }
}

/// The state of an accumulator's one group, which it keeps.
pub fn copy_state(accumulator: &mut dyn Accumulator) -> Result<Vec<ArrayRef>> {
    accumulator.grow(1);
    let state = accumulator.state(EmitTo::All)?;
    accumulator.merge(&state, &Rows::single(1))?;
    Ok(state)
}

/// Which rows of a batch count, and the group of each.
#[derive(Clone)]
pub struct Rows<'a> {
    /// `None` if all rows are of group zero.
    groups: Option<&'a [usize]>,
    selected: Option<NullBuffer>,
    len: usize,
    pub group_count: usize,
}

impl<'a> Rows<'a> {
    pub fn grouped(groups: &'a [usize], group_count: usize) -> Self {
        Self { groups: Some(groups), selected: None, len: groups.len(), group_count }
    }

    pub fn single(len: usize) -> Self {
        Self { groups: None, selected: None, len, group_count: 1 }
    }

    /// Only the rows where `filter` is true.
    pub fn filtered(&self, filter: Option<&BooleanArray>) -> Self {
        let Some(filter) = filter else { return self.clone() };
        self.clone().within(Some(NullBuffer::new(filter.values().clone()))).within(filter.nulls().cloned())
    }

    /// Only the rows where none of `columns` is NULL.
    pub fn without_nulls(&self, columns: &[ArrayRef]) -> Self {
        columns.iter().fold(self.clone(), |rows, column| rows.within(column.logical_nulls()))
    }

    fn within(self, valid: Option<NullBuffer>) -> Self {
        let valid = valid.filter(|valid| valid.null_count() > 0);
        Self { selected: NullBuffer::union(self.selected.as_ref(), valid.as_ref()), ..self }
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.is_valid(row))
    }

    /// Calls `visit(row, group)` in the order of the rows.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        match (&self.selected, self.groups) {
            (None, Some(groups)) => groups.iter().enumerate().for_each(|(row, group)| visit(row, *group)),
            (None, None) => (0..self.len).for_each(|row| visit(row, 0)),
            (Some(selected), groups) => {
                selected.valid_indices().for_each(|row| visit(row, groups.map_or(0, |groups| groups[row])));
            }
        }
    }
}

/// Lengthens `states` to `groups`, if it is shorter.
pub fn grow_to<T: Clone>(states: &mut Vec<T>, groups: usize, empty: T) {
    states.resize(groups.max(states.len()), empty);
}

/// Frames up to this wide are added up from left to right, so that floating-point results round as Spark's do.
const NARROW_FRAME: usize = 32;

/// The state of each frame, in linear time and without ever subtracting a row.
///
/// A frame is cut at `middle`. The part after the cut grows row by row. The states of all suffixes of the part before
/// it were computed when the cut was made, and a new cut is made once a frame starts past it.
fn slide<S: Copy>(frames: &[Frame], empty: S, add: impl Fn(&mut S, usize), merge: impl Fn(&mut S, S)) -> Vec<S> {
    let (mut middle, mut end, mut back) = (0, 0, empty);
    let mut suffixes = Vec::new();
    let state_of = |frame: &Frame| {
        let frame = frame.start as usize..frame.end as usize;
        if frame.start != middle && (frame.start >= end || frame.len() <= NARROW_FRAME) {
            (middle, end, back) = (frame.start, frame.start, empty);
        } else if frame.start > middle {
            suffixes.clear();
            suffixes.extend(frame.clone().rev().scan(empty, |later, row| {
                let mut suffix = empty;
                add(&mut suffix, row);
                merge(&mut suffix, *later);
                *later = suffix;
                Some(suffix)
            }));
            (middle, end, back) = (frame.end, frame.end, empty);
        }
        (end..frame.end).for_each(|row| add(&mut back, row));
        end = frame.end;
        if frame.start == middle {
            return back;
        }
        let mut state = suffixes[middle - frame.start - 1];
        merge(&mut state, back);
        state
    };
    frames.iter().map(state_of).collect()
}

#[cfg(test)]
mod tests {
    use favilla_functions::random::XorShift;

    use super::*;

    #[test]
    fn sliding_sees_each_row_of_each_frame_in_order() {
        // A polynomial hash and its length's multiplier: associative, but not commutative.
        let merge = |a: &mut (u64, u64), b: (u64, u64)| {
            *a = (a.0.wrapping_mul(b.1).wrapping_add(b.0), a.1.wrapping_mul(b.1));
        };
        let add = |state: &mut (u64, u64), row: usize| merge(state, (row as u64 + 1, 1_000_003));
        for seed in 0..200 {
            let mut random = XorShift::new(seed);
            let (start_step, end_step) = (1 + random.next_below(30), 1 + random.next_below(30));
            let mut frame = 0..random.next_below(100) as u32;
            let advance = |_| {
                frame.start += random.next_below(start_step) as u32;
                frame.end = frame.start.max(frame.end + random.next_below(end_step) as u32);
                frame.clone()
            };
            let frames: Vec<_> = (0..60).map(advance).collect();
            for (frame, state) in frames.iter().zip(slide(&frames, (0, 1), add, merge)) {
                let mut expected = (0, 1);
                frame.clone().for_each(|row| add(&mut expected, row as usize));
                assert_eq!(state, expected, "seed {seed}, frame {frame:?}");
            }
        }
    }
}
