//! Computes any aggregate over the frames of a table of many pages, in linear time and with a few pages in memory.
//!
//! A *stride* is adjacent frames that start in one page and end in one page. The pages in between are in all of them,
//! so one state stands for those, and only the two at the edges are read.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion_expr::EmitTo;
use favilla_common::Result;
use favilla_operators::batches::batch_bytes;
use favilla_operators::disk::Disk;
use favilla_operators::memory::Reservation;
use favilla_operators::store::{Block, Store};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::aggregate::{Gap, Inputs, Runs, STATE_COPIES, over_frames, spread};
use super::function::Walk;
use super::paged::{Paged, page_at};
use super::table::{Table, batch_of};
use super::{OWNER, Results, at_once};
use crate::accumulator::{Accumulator, Frame, Rows, copy_state};
use crate::registry::Aggregate;

/// About what an aggregate that needs all rows of its frames takes for each: the row, a frame, and its place in a tree.
const LOADED_ROW_BYTES: usize = 80;

pub fn evaluate(aggregate: &Arc<Aggregate>, walk: Walk, disk: &Disk) -> Results {
    let source = Source { aggregate: aggregate.clone(), table: walk.table.clone(), inputs: walk.inputs.clone() };
    let disk = disk.clone();
    let start = async move {
        let (back, memory) = (source.aggregate.accumulator()?, Reservation::new(OWNER));
        let between = Between { disk, suffixes: vec![], cut: 0, end: 0, back, memory };
        let (upcoming, loaded) = (Vec::new().into_iter().peekable(), Reservation::new(OWNER));
        let strides = Strides { source, walk, upcoming, between, loaded };
        let next = |mut own: Strides| async move { Result::<_>::Ok(own.next().await?.map(|results| (results, own))) };
        Result::<_>::Ok(stream::try_unfold(strides, next).try_flatten())
    };
    start.try_flatten_stream().boxed()
}

struct Source {
    aggregate: Arc<Aggregate>,
    table: Arc<Table>,
    inputs: Vec<Arc<Paged>>,
}

impl Source {
    fn read(&self, ranges: &[Range<usize>]) -> Result<Inputs> {
        let columns = self.inputs.iter().map(|input| input.read(ranges)).collect::<Result<_>>()?;
        Ok(Inputs::new(&self.aggregate, columns, ranges.iter().map(Range::len).sum()))
    }

    fn feed(&self, accumulator: &mut dyn Accumulator, page: usize) -> Result<()> {
        let inputs = self.read(std::slice::from_ref(&(self.table.starts[page]..self.table.starts[page + 1])))?;
        accumulator.update(&inputs.columns, &inputs.rows())
    }

    /// The result for all rows, if the aggregate can get it without holding them.
    fn finish_in_passes(&self, empty: &dyn Accumulator) -> Option<Result<ArrayRef>> {
        empty.finish_large(&|visit| {
            (0..self.table.pages()).try_for_each(|page| {
                let mut accumulator = self.aggregate.accumulator()?;
                self.feed(&mut *accumulator, page)?;
                visit(&accumulator.state(EmitTo::All)?)
            })
        })
    }
}

struct Strides {
    source: Source,
    walk: Walk,
    /// The frames of the rest of the last page that was walked.
    upcoming: Peekable<std::vec::IntoIter<Frame>>,
    between: Between,
    loaded: Reservation,
}

impl Strides {
    async fn next(&mut self) -> Result<Option<Results>> {
        let needs_rows = self.between.back.slides_only_in_memory();
        let mut runs = self.next_runs(needs_rows).await?;
        let (Some(first), Some(last)) = (runs.frames.first().cloned(), runs.frames.last().cloned()) else {
            return Ok(None);
        };
        let (source, between) = (&self.source, &mut self.between);
        let starts = &source.table.starts;
        let rows = first.start as usize..last.end as usize;
        let shared = starts.partition_point(|start| *start < last.start as usize)..page_at(starts, first.end as usize);
        if shared.len() == source.table.pages() && runs.counts[0] as usize == rows.len() {
            let result = match source.finish_in_passes(&*between.back) {
                Some(result) => result?,
                None => {
                    between.cover(source, shared).await?;
                    between.back.finish(EmitTo::All)?
                }
            };
            return Ok(Some(spread(at_once(result), runs.counts)));
        }
        let has_gap = !shared.is_empty() && !needs_rows;
        let gap_rows = if has_gap { starts[shared.start]..starts[shared.end] } else { rows.end..rows.end };
        for frame in &mut runs.frames {
            *frame = frame.start - first.start..frame.end - first.start - gap_rows.len() as u32;
        }
        self.loaded.resize(if needs_rows { LOADED_ROW_BYTES * rows.len() } else { 0 })?;
        let mut merged = if has_gap { between.cover(source, shared).await? } else { None };
        let inputs = source.read(&[rows.start..gap_rows.start, gap_rows.end..rows.end])?;
        let accumulator = &mut **merged.as_mut().unwrap_or(&mut between.back);
        let gap = has_gap.then_some(Gap { position: (gap_rows.start - rows.start) as u32, accumulator });
        over_frames(&source.aggregate, inputs, runs, gap).map(Some)
    }

    /// The frames of the next stride. One that is loaded whole is as long as its first frame, which repays the loading.
    async fn next_runs(&mut self, is_loaded_whole: bool) -> Result<Runs> {
        let (mut runs, mut limits) = (Runs::default(), None);
        loop {
            if let Some(first) = self.upcoming.peek() {
                let (table, reach) = (&self.source.table, if is_loaded_whole { first.len() } else { 0 });
                let limit = |edge: u32| {
                    let page_end = table.starts[table.pages().min(page_at(&table.starts, edge as usize) + 1)];
                    page_end.max(edge as usize + reach) as u32
                };
                let (start, end) = *limits.get_or_insert_with(|| (limit(first.start), limit(first.end)));
                while let Some(frame) = self.upcoming.next_if(|frame| frame.start <= start && frame.end <= end) {
                    runs.push(frame);
                }
            }
            if is_loaded_whole {
                self.loaded.resize(LOADED_ROW_BYTES * runs.frames.len())?;
            }
            if self.upcoming.peek().is_some() {
                return Ok(runs);
            }
            let Some(frames) = self.walk.next_page(|args| args.frames()) else { return Ok(runs) };
            self.upcoming = frames?.into_iter().peekable();
            consume_budget().await;
        }
    }
}

/// The state of a range of pages that only moves forward. It is cut in two as a sliding frame of rows is.
struct Between {
    disk: Disk,
    /// The state of the last page before the cut, of the last two, and so on.
    suffixes: Vec<Block>,
    cut: usize,
    end: usize,
    /// Has had the pages from the cut to the end.
    back: Box<dyn Accumulator>,
    memory: Reservation,
}

impl Between {
    /// An accumulator that has had `pages`, or `None` if [`Self::back`] is one.
    async fn cover(&mut self, source: &Source, pages: Range<usize>) -> Result<Option<Box<dyn Accumulator>>> {
        if pages.start > self.cut {
            self.cut_after(source, pages.clone()).await?;
        }
        let mut tidy_size = self.back.size();
        while self.end < pages.end {
            source.feed(&mut *self.back, self.end)?;
            self.end += 1;
            self.memory.resize(STATE_COPIES * self.back.size())?;
            if self.back.size() > batch_bytes().max(2 * tidy_size) {
                // This drops the values that later ones have replaced.
                copy_state(&mut *self.back)?;
                tidy_size = self.back.size();
            }
            consume_budget().await;
        }
        self.suffixes.truncate(self.cut - pages.start);
        let Some(suffix) = self.suffixes.last() else { return Ok(None) };
        let mut merged = source.aggregate.accumulator()?;
        merged.merge(suffix.read()?.columns(), &Rows::single(1))?;
        merged.merge(&copy_state(&mut *self.back)?, &Rows::single(1))?;
        Ok(Some(merged))
    }

    async fn cut_after(&mut self, source: &Source, pages: Range<usize>) -> Result<()> {
        (self.suffixes, self.cut, self.end) = (vec![], pages.end, pages.end);
        self.back = source.aggregate.accumulator()?;
        let (store, mut later) = (Store::new(OWNER, &self.disk), None::<Vec<ArrayRef>>);
        for page in pages.rev() {
            let mut accumulator = source.aggregate.accumulator()?;
            source.feed(&mut *accumulator, page)?;
            if let Some(later) = later.take() {
                accumulator.merge(&later, &Rows::single(1))?;
            }
            self.memory.resize(STATE_COPIES * accumulator.size())?;
            let state = accumulator.state(EmitTo::All)?;
            self.suffixes.push(store.write(batch_of(state.clone(), 1)?)?);
            later = Some(state);
            consume_budget().await;
        }
        Ok(())
    }
}
