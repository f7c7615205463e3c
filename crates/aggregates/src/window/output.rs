//! Puts a table's rows and its functions' results side by side, in batches of bounded size.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_operators::Batches;
use favilla_operators::batches::{BATCH_ROWS, assemble, compact};
use favilla_operators::weights::bounded;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::coop::consume_budget;

use super::Results;

/// Up to this many rows leave as one batch.
pub const UNCUT_ROWS: usize = 2 * BATCH_ROWS;

pub fn zip(schema: SchemaRef, rows: Batches, results: impl Iterator<Item = Results>) -> Batches {
    let rows = Source::new(rows.map_ok(|batch| (batch.num_rows(), batch.columns().to_vec())).boxed());
    let results = results.map(|results| Source::new(results.map_ok(|values| (values.len(), vec![values])).boxed()));
    let zip = Zip { schema, sources: std::iter::once(rows).chain(results).collect() };
    let parts = stream::try_unfold(zip, |mut zip| async { Result::<_>::Ok(zip.next().await?.map(|part| (part, zip))) });
    parts.try_flatten().boxed()
}

/// Some of the columns, in pieces that each come after their number of rows.
struct Source {
    pieces: BoxStream<'static, Result<(usize, Vec<ArrayRef>)>>,
    columns: Vec<ArrayRef>,
    unsent: Range<usize>,
}

impl Source {
    fn new(pieces: BoxStream<'static, Result<(usize, Vec<ArrayRef>)>>) -> Self {
        Self { pieces, columns: vec![], unsent: 0..0 }
    }

    /// False at the end.
    async fn fill(&mut self) -> Result<bool> {
        while self.unsent.is_empty() {
            self.columns.clear();
            let Some((rows, columns)) = self.pieces.try_next().await? else { return Ok(false) };
            (self.columns, self.unsent) = (columns, 0..rows);
            consume_budget().await;
        }
        Ok(true)
    }
}

struct Zip {
    schema: SchemaRef,
    /// The input's columns come first.
    sources: Vec<Source>,
}

impl Zip {
    async fn next(&mut self) -> Result<Option<Batches>> {
        if !self.sources[0].fill().await? {
            return Ok(None);
        }
        let (mut rows, mut is_cut) = (usize::MAX, false);
        for source in &mut self.sources {
            if !source.fill().await? {
                return Err(internal("A window function gave too few results"));
            }
            rows = rows.min(source.unsent.len());
            is_cut |= source.unsent.end > UNCUT_ROWS;
        }
        let (rows, mut columns) = (if rows > UNCUT_ROWS { BATCH_ROWS } else { rows }, vec![]);
        for source in &mut self.sources {
            columns.extend(source.columns.iter().map(|column| column.slice(source.unsent.start, rows)));
            source.unsent.start += rows;
        }
        // Parts leave as copies, since a slice would keep the whole alive when it is no longer counted.
        let parts: Vec<_> = bounded(assemble(&self.schema, columns, rows)?, UNCUT_ROWS).collect();
        let detach: fn(RecordBatch) -> Result<RecordBatch> = match (parts.len(), is_cut) {
            (1, false) => Ok,
            (1, true) => {
                |part| Ok(take_record_batch(&part, &UInt32Array::from_iter_values(0..part.num_rows() as u32))?)
            }
            _ => compact,
        };
        Ok(Some(stream::iter(parts).map(detach).boxed()))
    }
}
