//! Computes any aggregate over frames whose rows are in memory, but for a gap that all of them span.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use datafusion_expr::EmitTo;
use favilla_common::Result;
use favilla_functions::arrays::take;
use favilla_operators::batches::batch_bytes;
use favilla_operators::memory::Reservation;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::output::UNCUT_ROWS;
use super::{OWNER, Results, WindowArgs, at_once, joined};
use crate::accumulator::{Accumulator, Frame, Rows, bytes_of, copy_state};
use crate::registry::Aggregate;

/// About how many rows an accumulator is fed at once.
const STEP_ROWS: usize = 8192;

/// From this width, a frame that extends the one before it starts from that one's state.
const WIDE_FRAME: usize = 256;

/// An accumulator that keeps its input copies it on the way out.
pub const STATE_COPIES: usize = 3;

/// The frames of adjacent rows. Peers, and all rows of a group, often share one.
#[derive(Default)]
pub struct Runs {
    pub frames: Vec<Frame>,
    /// How many rows have each.
    pub counts: Vec<u32>,
}

impl Runs {
    #[inline]
    pub fn push(&mut self, frame: Frame) {
        match self.counts.last_mut() {
            Some(count) if self.frames.last() == Some(&frame) => *count += 1,
            _ => {
                self.frames.push(frame);
                self.counts.push(1);
            }
        }
    }
}

/// The values that an aggregate is fed.
pub struct Inputs {
    pub columns: Vec<ArrayRef>,
    filter: Option<BooleanArray>,
    len: usize,
}

impl Inputs {
    /// `columns` are the aggregate's inputs, then its filter if it has one.
    pub fn new(aggregate: &Aggregate, mut columns: Vec<ArrayRef>, len: usize) -> Self {
        let filter = columns.split_off(aggregate.inputs.len()).first().map(|filter| filter.as_boolean().clone());
        Self { columns, filter, len }
    }

    pub fn rows(&self) -> Rows<'static> {
        Rows::single(self.len).filtered(self.filter.as_ref())
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(bytes_of).sum()
    }
}

/// Rows that are left out of the inputs.
pub struct Gap<'a> {
    /// How many of the inputs come before them.
    pub position: u32,
    /// Its one group has had them.
    pub accumulator: &'a mut dyn Accumulator,
}

/// For a table of one page.
pub fn evaluate(aggregate: &Arc<Aggregate>, args: &WindowArgs) -> Result<Results> {
    let columns = (0..args.inputs.len()).map(|position| args.input(position)).collect::<Result<_>>()?;
    let mut runs = Runs::default();
    args.frames()?.into_iter().for_each(|frame| runs.push(frame));
    over_frames(aggregate, Inputs::new(aggregate, columns, args.chunk.rows().len()), runs, None)
}

pub fn over_frames(aggregate: &Arc<Aggregate>, inputs: Inputs, runs: Runs, mut gap: Option<Gap>) -> Result<Results> {
    let (Runs { frames, counts }, rows) = (runs, inputs.rows());
    let slid = match &mut gap {
        Some(gap) => {
            let widened: Vec<_> = frames.iter().map(|frame| frame.start..frame.end + 1).collect();
            gap.accumulator.slide_across(&inputs.columns, &rows, &widened, gap.position as usize)
        }
        None => aggregate.accumulator()?.slide(&inputs.columns, &rows, &frames),
    };
    if let Some(results) = slid {
        return Ok(spread(at_once(results?), counts));
    }
    let gap = gap.map(|gap| copy_state(gap.accumulator).map(|state| (gap.position, state))).transpose()?;
    let step_rows = STEP_ROWS.min(batch_bytes() * inputs.len / inputs.bytes().max(1));
    let (aggregate, memory) = (aggregate.clone(), Reservation::new(OWNER));
    let replay = Replay { aggregate, inputs, frames, gap, step_rows, done: 0, carried: None, memory };
    let next = |mut replay: Replay| async move { Result::<_>::Ok(replay.next().await?.map(|part| (part, replay))) };
    Ok(spread(stream::try_unfold(replay, next).boxed(), counts))
}

/// Repeats the result of each frame for its rows.
pub fn spread(results: Results, counts: Vec<u32>) -> Results {
    if counts.iter().all(|count| *count == 1) {
        return results;
    }
    let mut counts = counts.into_iter();
    let repeat = move |values: ArrayRef| {
        let own = counts.by_ref().take(values.len()).collect();
        stream::iter(repeated(values, own))
    };
    results.map_ok(repeat).try_flatten().boxed()
}

fn repeated(values: ArrayRef, mut counts: Vec<u32>) -> impl Iterator<Item = Result<ArrayRef>> {
    // Unlike strings, collections are copied for each row.
    let most = counts.iter().max().map_or(0, |count| *count as usize);
    let are_heavy = values.data_type().is_nested() && bytes_of(&values).saturating_mul(most) > batch_bytes();
    let mut frame = 0;
    std::iter::from_fn(move || {
        let (mut sources, mut room) = (Vec::new(), batch_bytes());
        while frame < counts.len() && sources.len() < UNCUT_ROWS && room > 0 {
            let mut rows = (counts[frame] as usize).min(UNCUT_ROWS - sources.len());
            if are_heavy {
                let bytes = bytes_of(&values.slice(frame, 1)).max(1);
                rows = rows.min(room.div_ceil(bytes));
                room = room.saturating_sub(rows * bytes);
            }
            sources.resize(sources.len() + rows, frame as u32);
            counts[frame] -= rows as u32;
            frame += usize::from(counts[frame] == 0);
        }
        (!sources.is_empty()).then(|| take(&values, &UInt32Array::from(sources)))
    })
}

/// Treats each frame as a group, for the aggregates whose state grows with their input.
struct Replay {
    aggregate: Arc<Aggregate>,
    inputs: Inputs,
    frames: Vec<Frame>,
    /// Its position and its state.
    gap: Option<(u32, Vec<ArrayRef>)>,
    step_rows: usize,
    /// How many frames have their result.
    done: usize,
    /// The state of the first part of the next frame, and where that part ends.
    carried: Option<(Vec<ArrayRef>, u32)>,
    memory: Reservation,
}

impl Replay {
    /// The results of the next frames.
    async fn next(&mut self) -> Result<Option<ArrayRef>> {
        let (mut results, mut bytes) = (Vec::new(), 0);
        while self.done < self.frames.len() && bytes < batch_bytes() && results.len() < STEP_ROWS {
            let mut accumulator = self.aggregate.accumulator()?;
            let is_narrow = self.gap.is_none() && self.frames[self.done].len() < WIDE_FRAME;
            self.done +=
                if is_narrow { self.feed_narrow(&mut *accumulator)? } else { self.feed_wide(&mut *accumulator)? };
            self.memory.resize(2 * bytes + STATE_COPIES * accumulator.size())?;
            let result = accumulator.finish(EmitTo::All)?;
            bytes += bytes_of(&result);
            results.push(result);
            consume_budget().await;
        }
        (!results.is_empty()).then(|| joined(&results)).transpose()
    }

    /// Says how many frames it fed.
    fn feed_narrow(&self, accumulator: &mut dyn Accumulator) -> Result<usize> {
        let (frames, mut rows) = (&self.frames[self.done..], 0);
        let narrow = frames.iter().take_while(|frame| {
            rows += frame.len() + 1;
            frame.len() < WIDE_FRAME && rows <= self.step_rows
        });
        let taken = narrow.count().max(1);
        self.feed(accumulator, &frames[..taken])?;
        Ok(taken)
    }

    fn feed_wide(&mut self, accumulator: &mut dyn Accumulator) -> Result<usize> {
        let (frame, mut start) = (self.frames[self.done].clone(), self.frames[self.done].start);
        if let Some((state, end)) = self.carried.take() {
            accumulator.merge(&state, &Rows::single(1))?;
            start = end;
        } else if let Some((position, state)) = &self.gap {
            self.feed(accumulator, std::slice::from_ref(&(start..*position)))?;
            accumulator.merge(state, &Rows::single(1))?;
            start = *position;
        }
        self.feed(accumulator, std::slice::from_ref(&(start..frame.end)))?;
        if self.frames.get(self.done + 1).is_some_and(|next| next.start == frame.start) {
            self.carried = Some((copy_state(accumulator)?, frame.end));
        }
        Ok(1)
    }

    fn feed(&self, accumulator: &mut dyn Accumulator, frames: &[Frame]) -> Result<()> {
        let (mut rows, mut groups, filter) = (Vec::new(), Vec::new(), self.inputs.filter.as_ref());
        for (group, frame) in frames.iter().enumerate() {
            let passes = |row: &u32| filter.is_none_or(|f| f.is_valid(*row as usize) && f.value(*row as usize));
            rows.extend(frame.clone().filter(passes));
            groups.resize(rows.len(), group);
        }
        let rows = UInt32Array::from(rows);
        let inputs = self.inputs.columns.iter().map(|input| take(input, &rows)).collect::<Result<Vec<_>>>()?;
        accumulator.update(&inputs, &Rows::grouped(&groups, frames.len()))
    }
}
