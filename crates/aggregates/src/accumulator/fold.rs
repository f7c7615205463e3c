//! Aggregates whose state is a few numbers.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use datafusion_expr::EmitTo;
use favilla_common::Result;

use super::numbers::Number;
use super::{Accumulator, Frame, Rows, grow_to, slide};

/// An aggregate that skips each row in which any input is NULL.
pub trait Fold: Send + 'static {
    type State: Record;

    /// Returns what adds a row of `inputs` to a state.
    fn adder(&self, inputs: &[ArrayRef]) -> impl Fn(&mut Self::State, usize);

    fn merge(&self, state: &mut Self::State, later: Self::State);

    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef>;
}

/// A state that travels as columns of numbers.
pub trait Record: Copy + Send {
    /// The state of no rows.
    fn empty() -> Self;

    fn to_columns(states: Vec<Self>) -> Vec<ArrayRef>;

    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self;
}

fn state_column<T: Number>(numbers: impl Iterator<Item = T>) -> ArrayRef {
    T::write(numbers.collect(), None, &T::TYPE)
}

impl<T: Number, const N: usize> Record for [T; N] {
    fn empty() -> Self {
        [T::default(); N]
    }

    fn to_columns(states: Vec<Self>) -> Vec<ArrayRef> {
        (0..N).map(|i| state_column(states.iter().map(|state| state[i]))).collect()
    }

    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self {
        let columns: [ScalarBuffer<T>; N] = std::array::from_fn(|i| T::read(&columns[i]));
        move |row| std::array::from_fn(|i| columns[i][row])
    }
}

/// A number and how many rows went into it. Packed, so that one of 128 bits takes 24 bytes and not 32.
#[derive(Clone, Copy)]
#[repr(C, packed(8))]
pub struct Counted<T: Copy> {
    pub value: T,
    pub count: i64,
}

impl<T: Copy> Counted<T> {
    pub fn one(value: T) -> Self {
        Self { value, count: 1 }
    }

    pub fn get(self) -> Option<T> {
        (self.count > 0).then_some(self.value)
    }
}

impl<T: Number> Record for Counted<T> {
    fn empty() -> Self {
        Self { value: T::default(), count: 0 }
    }

    fn to_columns(states: Vec<Self>) -> Vec<ArrayRef> {
        vec![state_column(states.iter().map(|state| state.value)), state_column(states.iter().map(|state| state.count))]
    }

    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self {
        let (values, counts) = (T::read(&columns[0]), i64::read(&columns[1]));
        move |row| Self { value: values[row], count: counts[row] }
    }
}

pub fn folding(fold: impl Fold) -> Box<dyn Accumulator> {
    Box::new(Folder { fold, states: vec![] })
}

struct Folder<F: Fold> {
    fold: F,
    states: Vec<F::State>,
}

impl<F: Fold> Accumulator for Folder<F> {
    fn grow(&mut self, groups: usize) {
        grow_to(&mut self.states, groups, Record::empty());
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        let (add, rows) = (self.fold.adder(inputs), rows.without_nulls(inputs));
        if let [only] = self.states.as_mut_slice() {
            // A local stays in registers.
            let mut state = *only;
            rows.for_each(|row, _| add(&mut state, row));
            *only = state;
        } else {
            let states = self.states.as_mut_slice();
            rows.for_each(|row, group| add(&mut states[group], row));
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        let read = F::State::reader(states);
        rows.for_each(|row, group| self.fold.merge(&mut self.states[group], read(row)));
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(Record::to_columns(emit.take_needed(&mut self.states)))
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.fold.finish(emit.take_needed(&mut self.states))
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>()
    }

    fn slide(&self, inputs: &[ArrayRef], rows: &Rows, frames: &[Frame]) -> Option<Result<ArrayRef>> {
        Some(self.slide_with(frames, self.selective_adder(inputs, rows)))
    }

    fn slide_across(
        &mut self,
        inputs: &[ArrayRef],
        rows: &Rows,
        frames: &[Frame],
        gap: usize,
    ) -> Option<Result<ArrayRef>> {
        self.grow(1);
        let (held, add) = (self.states[0], self.selective_adder(inputs, rows));
        Some(self.slide_with(frames, |state, row| match row.cmp(&gap) {
            Ordering::Less => add(state, row),
            // Merging into the empty state could round, and a running total would then differ from Spark's.
            Ordering::Equal if gap == 0 => *state = held,
            Ordering::Equal => self.fold.merge(state, held),
            Ordering::Greater => add(state, row - 1),
        }))
    }
}

impl<F: Fold> Folder<F> {
    /// Returns what adds a row to a state, if the row counts.
    fn selective_adder(&self, inputs: &[ArrayRef], rows: &Rows) -> impl Fn(&mut F::State, usize) {
        let (add, rows) = (self.fold.adder(inputs), rows.without_nulls(inputs));
        move |state, row| {
            if rows.contains(row) {
                add(state, row);
            }
        }
    }

    fn slide_with(&self, frames: &[Frame], add: impl Fn(&mut F::State, usize)) -> Result<ArrayRef> {
        self.fold.finish(slide(frames, Record::empty(), add, |state, later| self.fold.merge(state, later)))
    }
}
