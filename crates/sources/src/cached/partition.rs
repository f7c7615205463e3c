//! One cached partition. On a shelf with a disk its batches are evicted one by one, and otherwise all at once.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_events::{Metric, meter};
use favilla_operators::Batches;
use favilla_operators::batches::{COLUMN_OVERHEAD_BYTES, assemble, compact, used_bytes};
use favilla_operators::disk::{Disk, Spilled};
use favilla_operators::memory::Reservation;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Selection, Shelf, Summary};

pub struct Partition {
    shelf: Arc<Shelf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once it has been dropped. Readers share it.
    pages: Option<Arc<Pages>>,
    /// What all of it needs in memory.
    bytes: usize,
}

type Pages = Mutex<Vec<Page>>;

struct Page {
    summary: Summary,
    place: Place,
}

enum Place {
    Memory(RecordBatch, Reservation),
    /// Each column by itself.
    Disk(Arc<[Spilled]>),
}

/// Takes a partition's rows as they are computed.
pub struct Filling {
    partition: Arc<Partition>,
    summary: Summary,
}

impl Filling {
    pub(super) fn new(partition: Arc<Partition>) -> Self {
        Self { partition, summary: Summary::default() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let summary = Summary::of(&batch);
        self.summary.merge(&summary);
        let (Partition { shelf, state }, bytes) = (&*self.partition, bytes_of(&batch));
        state.lock().bytes += bytes;
        if batch.num_rows() == 0 || state.lock().pages.is_none() {
            return Ok(());
        }
        let place = match (shelf.reserve(bytes), &shelf.disk) {
            (Some(memory), _) => Place::Memory(compact(batch)?, memory),
            (None, Some(disk)) => shelf.spill(&batch, disk)?,
            (None, None) => {
                state.lock().pages = None;
                return Ok(());
            }
        };
        state.lock().pages.iter().zip([Page { summary, place }]).for_each(|(pages, page)| pages.lock().push(page));
        Ok(())
    }

    pub fn finish(self) -> (Arc<Partition>, Summary) {
        (self.partition, self.summary)
    }
}

fn bytes_of(batch: &RecordBatch) -> usize {
    used_bytes(batch) + COLUMN_OVERHEAD_BYTES * batch.num_columns()
}

impl Shelf {
    fn spill(&self, batch: &RecordBatch, disk: &Disk) -> Result<Place> {
        let file = self.file(disk)?;
        let columns = (0..batch.num_columns()).map(|column| file.append(&batch.project(&[column])?));
        Ok(Place::Disk(columns.collect::<Result<_>>()?))
    }
}

impl Partition {
    pub(super) fn new(shelf: Arc<Shelf>) -> Arc<Self> {
        Arc::new(Self { shelf, state: Mutex::new(State { pages: Some(Arc::default()), bytes: 0 }) })
    }

    /// `again` gives all the columns of a partition that was dropped, which is then kept anew if there is room.
    pub fn read(
        self: &Arc<Self>,
        selection: &Arc<Selection>,
        schema: &SchemaRef,
        again: impl FnOnce() -> Batches,
    ) -> Batches {
        self.shelf.touch();
        let (selection, schema) = (selection.clone(), schema.clone());
        let Some(pages) = self.state.lock().pages.clone() else {
            return self.restored(again()).map(move |batch| selection.pick(&batch?, &schema)).boxed();
        };
        let count = pages.lock().len();
        let read = move |page| read_page(&pages, page, &selection, &schema).transpose();
        stream::iter((0..count).filter_map(read)).inspect_ok(count_input).boxed()
    }

    /// The same rows, which this takes as its own once they are through.
    fn restored(self: &Arc<Self>, rows: Batches) -> Batches {
        let bytes = self.state.lock().bytes;
        if self.shelf.reserve(bytes).is_none() {
            return rows;
        }
        let (partition, copy) = (self.clone(), self.shelf.fill());
        let next = move |(mut rows, mut copy): (Batches, Filling)| {
            let partition = partition.clone();
            async move {
                let Some(batch) = rows.try_next().await? else {
                    let pages = copy.partition.state.lock().pages.take();
                    partition.state.lock().pages = pages;
                    return Ok(None);
                };
                copy.push(batch.clone())?;
                Ok(Some((batch, (rows, copy))))
            }
        };
        stream::try_unfold((rows, copy), next).boxed()
    }

    pub(super) fn evict(&self, bytes: usize) -> usize {
        let mut state = self.state.lock();
        let Some(disk) = &self.shelf.disk else {
            // A reader that has begun needs the rest in the same order.
            let unread = state.pages.take_if(|pages| Arc::strong_count(pages) == 1);
            return unread.map_or(0, |pages| pages.lock().iter().map(Page::memory_bytes).sum());
        };
        let Some(pages) = &state.pages else { return 0 };
        let mut freed = 0;
        for page in pages.lock().iter_mut().rev() {
            let Place::Memory(batch, _) = &page.place else { continue };
            // A full disk fails the query that has to spill, not the cache.
            let Some(place) = (freed < bytes).then(|| self.shelf.spill(batch, disk).ok()).flatten() else { break };
            freed += page.memory_bytes();
            page.place = place;
        }
        freed
    }
}

impl Page {
    fn memory_bytes(&self) -> usize {
        if let Place::Memory(_, memory) = &self.place { memory.size() } else { 0 }
    }
}

fn read_page(pages: &Pages, at: usize, selection: &Selection, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
    let (rows, spilled) = match &pages.lock()[at] {
        page if !selection.may_pass(&page.summary) => return Ok(None),
        Page { place: Place::Memory(batch, _), .. } => return selection.pick(batch, schema).map(Some),
        Page { place: Place::Disk(spilled), summary } => (summary.rows, spilled.clone()),
    };
    let columns = selection.wanted.iter().map(|&column| Ok(spilled[column].read()?.column(0).clone()));
    assemble(schema, columns.collect::<Result<_>>()?, rows).map(Some)
}

fn count_input(batch: &RecordBatch) {
    meter::add(Metric::InputRows, batch.num_rows());
    meter::add(Metric::InputBytes, used_bytes(batch));
}
