//! Computes any aggregate over window frames.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::compute::concat;
use datafusion_expr::EmitTo;
use favilla_common::Result;
use favilla_functions::arrays::take;
use favilla_operators::memory::Reservation;
use tokio::task::coop::consume_budget;

use super::WindowArgs;
use crate::accumulator::{Accumulator, Frame, Rows, bytes_of};
use crate::registry::Aggregate;

/// About how many rows an accumulator is fed at once.
const STEP_ROWS: usize = 8192;

/// From this width, a frame that extends the one before it starts from that one's state.
const WIDE_FRAME: usize = 256;

/// `args.inputs` are the aggregate's, then its filter if it has one.
pub async fn evaluate(aggregate: &Aggregate, args: &WindowArgs<'_>, memory: &mut Reservation) -> Result<ArrayRef> {
    let (inputs, filter) = args.inputs.split_at(aggregate.inputs.len());
    let filter = filter.first().map(|filter| filter.as_boolean());

    // Peers, and all rows of a group, often share a frame.
    let (mut frames, mut sources) = (Vec::<Frame>::new(), Vec::with_capacity(args.chunk.len));
    for frame in args.frames()? {
        if frames.last() != Some(&frame) {
            frames.push(frame);
        }
        sources.push(frames.len() as u32 - 1);
    }

    let slid = aggregate.accumulator()?.slide(inputs, &Rows::single(args.chunk.len).filtered(filter), &frames);
    let results = match slid {
        Some(results) => results?,
        None => Replay { aggregate, inputs, filter, memory }.run(&frames).await?,
    };
    if frames.len() == sources.len() {
        return Ok(results);
    }
    if results.data_type().is_nested() {
        // Unlike strings, collections are copied for each row.
        let copies = bytes_of(&results) / frames.len();
        memory.grow(copies.saturating_mul(sources.len()))?;
    }
    take(&results, &UInt32Array::from(sources))
}

/// Treats each frame as a group, for the aggregates whose state grows with their input.
struct Replay<'a> {
    aggregate: &'a Aggregate,
    inputs: &'a [ArrayRef],
    filter: Option<&'a BooleanArray>,
    memory: &'a mut Reservation,
}

impl Replay<'_> {
    async fn run(&mut self, mut frames: &[Frame]) -> Result<ArrayRef> {
        let mut results = Vec::new();
        // The state of the first part of the next frame, and where that part ends.
        let mut carried: Option<(Vec<ArrayRef>, u32)> = None;
        while let [first, rest @ ..] = frames {
            let mut accumulator = self.aggregate.accumulator()?;
            let taken = if first.len() < WIDE_FRAME {
                let mut rows = 0;
                let narrow = frames.iter().take_while(|frame| {
                    rows += frame.len() + 1;
                    frame.len() < WIDE_FRAME && rows <= STEP_ROWS
                });
                let taken = narrow.count();
                self.feed(&mut *accumulator, &frames[..taken])?;
                taken
            } else {
                let mut start = first.start;
                if let Some((state, end)) = carried.take() {
                    accumulator.merge(&state, &Rows::single(1))?;
                    start = end;
                }
                self.feed(&mut *accumulator, std::slice::from_ref(&(start..first.end)))?;
                if rest.first().is_some_and(|next| next.start == first.start) {
                    let state = accumulator.state(EmitTo::All)?;
                    accumulator.merge(&state, &Rows::single(1))?;
                    carried = Some((state, first.end));
                }
                1
            };
            let result = accumulator.finish(EmitTo::All)?;
            self.memory.grow(bytes_of(&result))?;
            results.push(result);
            frames = &frames[taken..];
            consume_budget().await;
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn feed(&self, accumulator: &mut dyn Accumulator, frames: &[Frame]) -> Result<()> {
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (group, frame) in frames.iter().enumerate() {
            let passes = |row: &u32| self.filter.is_none_or(|f| f.is_valid(*row as usize) && f.value(*row as usize));
            rows.extend(frame.clone().filter(passes));
            groups.resize(rows.len(), group);
        }
        let rows = UInt32Array::from(rows);
        let inputs = self.inputs.iter().map(|input| take(input, &rows)).collect::<Result<Vec<_>>>()?;
        accumulator.update(&inputs, &Rows::grouped(&groups, frames.len()))
    }
}
