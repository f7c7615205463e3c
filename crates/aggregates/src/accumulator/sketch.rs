//! Aggregates that keep a summary of bounded size for each group.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use datafusion_expr::EmitTo;
use favilla_common::{DataType, Result};
use favilla_functions::arrays;

use super::numbers::Number;
use super::{Accumulator, Rows, grow_to};

/// An aggregate of one input that skips NULLs. Its partial state is a list of words.
pub trait Sketch: Send + 'static {
    type Summary: Clone + Default + Send;

    /// Returns what adds a row of `input` to a summary.
    fn adder(&self, input: &ArrayRef) -> Result<impl Fn(&mut Self::Summary, usize)>;

    fn write(&self, summary: Self::Summary, words: &mut Vec<i64>);

    fn merge(&self, summary: &mut Self::Summary, words: &[i64]);

    fn finish(&self, summaries: Vec<Self::Summary>) -> Result<ArrayRef>;

    /// The bytes that a summary has allocated.
    fn size(summary: &Self::Summary) -> usize;
}

pub fn sketching(sketch: impl Sketch) -> Box<dyn Accumulator> {
    Box::new(Sketcher { sketch, summaries: vec![], bytes: 0 })
}

struct Sketcher<S: Sketch> {
    sketch: S,
    summaries: Vec<S::Summary>,
    bytes: usize,
}

impl<S: Sketch> Sketcher<S> {
    fn remove(&mut self, emit: EmitTo) -> Vec<S::Summary> {
        let summaries = emit.take_needed(&mut self.summaries);
        self.bytes -= summaries.iter().map(S::size).sum::<usize>();
        summaries
    }

    fn change(summaries: &mut [S::Summary], bytes: &mut usize, rows: &Rows, change: impl Fn(&mut S::Summary, usize)) {
        rows.for_each(|row, group| {
            let summary = &mut summaries[group];
            *bytes -= S::size(summary);
            change(summary, row);
            *bytes += S::size(summary);
        });
    }
}

impl<S: Sketch> Accumulator for Sketcher<S> {
    fn grow(&mut self, groups: usize) {
        grow_to(&mut self.summaries, groups, Default::default());
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        Self::change(&mut self.summaries, &mut self.bytes, &rows.without_nulls(inputs), self.sketch.adder(&inputs[0])?);
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        let lists = states[0].as_list::<i32>();
        let (offsets, words) = (lists.value_offsets(), i64::read(lists.values()));
        Self::change(&mut self.summaries, &mut self.bytes, rows, |summary, row| {
            self.sketch.merge(summary, &words[offsets[row] as usize..offsets[row + 1] as usize]);
        });
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (mut words, mut offsets) = (Vec::new(), vec![0]);
        for summary in self.remove(emit) {
            self.sketch.write(summary, &mut words);
            let too_long = |_| favilla_common::errors::limit_exceeded("size of one aggregate's sketches", "16 GiB");
            offsets.push(i32::try_from(words.len()).map_err(too_long)?);
        }
        Ok(vec![arrays::list(OffsetBuffer::new(offsets.into()), i64::write(words, None, &DataType::Long), None)?])
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let summaries = self.remove(emit);
        self.sketch.finish(summaries)
    }

    fn size(&self) -> usize {
        self.summaries.capacity() * size_of::<S::Summary>() + self.bytes
    }
}
