//! Reads the records of a split into batches, and sees to those that are faulty.

use std::ops::Range;

use arrow::array::RecordBatch;
use favilla_common::Result;
use favilla_records::{Fault, Policy};

use super::advice::{self, Finding};
use super::input::TextInput;
use super::rejects::{self, Rejects};
use crate::format::{BATCH_ROWS, SplitRead};
use crate::scan::{Rows, Selector};

/// A format's parser, at some place in one range of a file.
pub trait Reader: Sized + Send + 'static {
    fn open(split: &SplitRead, range: Range<u64>) -> Result<Self>;

    fn input(&mut self) -> &mut TextInput;

    /// Reads one record, if there is one.
    fn advance(&mut self) -> Result<bool>;

    /// That of the record just read.
    fn take_fault(&mut self) -> Option<Fault>;

    /// What looks wrong with the file, besides faults. Asked after the first record and after the last.
    fn take_finding(&mut self, _at_end: bool) -> Option<Finding> {
        None
    }

    fn rows(&self) -> usize;

    fn finish_batch(&mut self) -> Result<RecordBatch>;
}

pub fn read<R: Reader>(mut split: SplitRead, can_split: bool, selector: Selector) -> Result<Rows> {
    let keeps_rejects = split.options.get(rejects::OPTION).is_some();
    let has_corrupt_column = Policy::new(&split.options, &split.config).corrupt_position(&split.schema)?.is_some();
    let is_quiet = !keeps_rejects
        && !has_corrupt_column
        && split.options.get("mode").is_none_or(|mode| mode.eq_ignore_ascii_case("permissive"));
    split.options = rejects::with_mode(&split.options);
    // Which records are rejected must not depend on the query.
    let wanted = keeps_rejects.then(|| std::mem::replace(&mut split.columns, (0..split.schema.len()).collect()));
    let pieces = if keeps_rejects && can_split {
        rejects::pieces(&split)
    } else {
        std::iter::once(split.start..split.end).collect()
    };
    let mut reading = Reading::<R> { split, pieces: pieces.into_iter(), open: None, is_quiet, has_advised: false };
    Ok(selector.apply_to(super::batches(move || match (reading.next_batch()?, &wanted) {
        (Some(batch), Some(wanted)) => Ok(Some(batch.project(wanted)?)),
        (batch, _) => Ok(batch),
    })))
}

struct Reading<R> {
    split: SplitRead,
    pieces: std::vec::IntoIter<Range<u64>>,
    open: Option<(R, Option<Rejects>)>,
    /// Whether nothing in the result would show a malformed record.
    is_quiet: bool,
    has_advised: bool,
}

impl<R: Reader> Reading<R> {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut is_first = self.open.is_none();
        let (mut reader, mut rejects) = match self.open.take() {
            Some(open) => open,
            None => {
                let Some(piece) = self.pieces.next() else { return Ok(None) };
                (R::open(&self.split, piece.clone())?, Rejects::new(&self.split, &piece)?)
            }
        };
        loop {
            let advanced = reader.advance();
            let at_end = matches!(advanced, Ok(false));
            if (std::mem::take(&mut is_first) || at_end || advanced.is_err()) && !self.has_advised {
                let finding = advice::garbling(reader.input()).or_else(|| reader.take_finding(at_end));
                self.advise(reader.input(), finding);
            }
            if !advanced? {
                rejects.iter_mut().try_for_each(Rejects::flush)?;
                return reader.finish_batch().map(Some);
            }
            if let Some(fault) = reader.take_fault() {
                self.note(&fault, reader.input(), &mut rejects)?;
            }
            if reader.rows() >= BATCH_ROWS || reader.input().fills_batch() {
                let batch = reader.finish_batch()?;
                self.open = Some((reader, rejects));
                return Ok(Some(batch));
            }
        }
    }

    #[cold]
    fn note(&mut self, fault: &Fault, input: &mut TextInput, rejects: &mut Option<Rejects>) -> Result<()> {
        if !self.has_advised && (self.is_quiet || !fault.is_malformed()) {
            let finding =
                advice::garbling(input).unwrap_or_else(|| advice::fault(fault, input.record(), &self.split.options));
            self.advise(input, Some(finding));
        }
        rejects.iter_mut().filter(|_| fault.is_malformed()).try_for_each(|rejects| rejects.add(input, fault))
    }

    fn advise(&mut self, input: &TextInput, finding: Option<Finding>) {
        if let Some(finding) = finding {
            finding.tell(&input.url(), &self.split.schema);
            self.has_advised = true;
        }
    }
}
