//! Builds batches from the columns of a join's two sides.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use favilla_common::Result;
use favilla_plan::Column;

use super::Existence;
use crate::batches::{assemble, keep_rows, schema_of, take_or_null};

enum Source {
    Probe(usize),
    Build(usize),
    Mark,
}

pub(super) struct Layout {
    sources: Vec<Source>,
    pub empty: RecordBatch,
}

impl Layout {
    /// A column that neither side has is the mark.
    pub fn new(columns: &[Column], probe: &[Column], build: &[Column]) -> Self {
        let source = |column: &Column| {
            let place = |side: &[Column]| side.iter().position(|c| c == column);
            place(probe).map(Source::Probe).or_else(|| place(build).map(Source::Build)).unwrap_or(Source::Mark)
        };
        Self { sources: columns.iter().map(source).collect(), empty: RecordBatch::new_empty(schema_of(columns)) }
    }

    /// One row for each pair of indices. A NULL index gives NULLs.
    pub fn gather(
        &self,
        probe: &RecordBatch,
        probe_rows: &UInt32Array,
        build: &RecordBatch,
        build_rows: &UInt32Array,
    ) -> Result<RecordBatch> {
        // With a foreign key, every probe row has exactly one partner and needs no copy.
        let is_whole = probe_rows.len() == probe.num_rows()
            && probe_rows.values().iter().zip(0..).fold(true, |same, (&row, place)| same & (row == place));
        let column = |source: &Source| match *source {
            Source::Probe(i) if is_whole => Ok(probe.column(i).clone()),
            Source::Probe(i) => take_or_null(probe.column(i), probe_rows),
            Source::Build(i) => take_or_null(build.column(i), build_rows),
            Source::Mark => Err(favilla_common::errors::internal("A join's output has a column of neither side")),
        };
        assemble(self.empty.schema_ref(), self.sources.iter().map(column).collect::<Result<_>>()?, probe_rows.len())
    }

    /// The result of a semi, anti or mark join for rows of the side that it outputs.
    pub fn select(&self, side: &RecordBatch, matched: BooleanBuffer, existence: Existence) -> Result<RecordBatch> {
        let column = |source: &Source| -> ArrayRef {
            match *source {
                Source::Probe(i) | Source::Build(i) => side.column(i).clone(),
                Source::Mark => Arc::new(BooleanArray::new(matched.clone(), None)),
            }
        };
        let all = assemble(self.empty.schema_ref(), self.sources.iter().map(column).collect(), side.num_rows())?;
        match existence {
            Existence::Semi => keep_rows(&all, matched),
            Existence::Anti => keep_rows(&all, !&matched),
            Existence::Mark => Ok(all),
        }
    }
}
