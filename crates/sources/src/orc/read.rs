//! Reads a split of an ORC file: its share of the stripes, one window of rows at a time.
//!
//! Statistics first rule out stripes, then row groups. In the rest, the [`Selector`] asks for columns as it needs them,
//! and a column that has fallen behind catches up through the row index.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType as Arrow;
use favilla_common::Result;
use favilla_common::layout::arrow_type;
use favilla_common::settings::CASE_SENSITIVE;
use orc_rust::proto::{Metadata, StripeInformation};

use super::column::Column;
use super::schema::{Matcher, Wanted};
use super::statistics::bounds;
use super::stripe::Stripe;
use super::tail::Tail;
use super::{USE_STATISTICS, library_option};
use crate::format::SplitRead;
use crate::scan::{Decoded, Failure, Selector, Window};

/// The usual size of a row group.
pub const WINDOW_ROWS: usize = 10_000;
/// Where rows are large, a window spans about this many stored bytes.
const WINDOW_BYTES: f64 = (4 << 20) as f64;
/// Rough costs of decoding, which weigh against what a filter rejects.
const NANOS_PER_ROW: f64 = 2.0;
const NANOS_PER_BYTE: f64 = 2.0;

pub struct SplitReader {
    tail: Arc<Tail>,
    selector: Selector,
    wanted: Vec<Option<Arc<Wanted>>>,
    layouts: Vec<Arrow>,
    use_statistics: bool,
    metadata: OnceCell<Option<Metadata>>,
    /// The number of each stripe to read, and its rows that belong to the split.
    stripes: std::vec::IntoIter<(usize, Range<usize>)>,
    open: Option<OpenStripe>,
}

struct OpenStripe {
    stripe: Stripe,
    rows: usize,
    /// Where the split's rows end.
    end: usize,
    group_rows: usize,
    window_rows: usize,
    /// The rows of the current window.
    window: Range<usize>,
    columns: Vec<Progress>,
}

struct Progress {
    reader: Option<Column>,
    next_row: usize,
    stored_bytes: u64,
}

impl SplitReader {
    pub fn new(split: SplitRead, selector: Selector) -> Result<Self> {
        let SplitRead { input, start, end, schema, columns, options, config, .. } = split;
        let tail = Arc::new(Tail::read(&input)?);
        let by_position = library_option("orc.force.positional.evolution", "true or false", &options, &config)?;
        let matcher = Matcher { types: &tail.footer.types, case_sensitive: config.get(CASE_SENSITIVE) };
        let shares = tail.footer.stripes.iter().map(|stripe| share(&tail, stripe, start..end)).enumerate();
        Ok(Self {
            wanted: matcher.columns(&schema, &columns, by_position.unwrap_or(false))?,
            layouts: columns.iter().map(|&column| arrow_type(&schema[column].data_type)).collect(),
            use_statistics: config.get(USE_STATISTICS),
            metadata: OnceCell::new(),
            stripes: shares.filter(|(_, rows)| !rows.is_empty()).collect::<Vec<_>>().into_iter(),
            open: None,
            selector,
            tail,
        })
    }

    /// `None` if statistics show that no row passes.
    fn enter(&mut self, number: usize, share: Range<usize>) -> Result<Option<OpenStripe>> {
        let (tail, wanted) = (&self.tail, &self.wanted);
        let statistics = |id: usize| {
            let metadata = self.metadata.get_or_init(|| self.use_statistics.then(|| tail.metadata()).flatten());
            metadata.as_ref()?.stripe_stats.get(number)?.col_stats.get(id)
        };
        if !self.selector.enter_nested(&|column, path| bounds(tail, wanted[column].as_deref(), path, &statistics)) {
            return Ok(None);
        }
        let information = &tail.footer.stripes[number];
        let (stripe, mut ranges, mut columns) = (Stripe::open(tail, information)?, Vec::new(), Vec::new());
        for wanted in wanted {
            let first = ranges.len();
            wanted.iter().for_each(|wanted| wanted.visit(&mut |id| ranges.extend(stripe.ranges(id))));
            let stored_bytes = ranges[first..].iter().map(|range| range.end - range.start).sum();
            columns.push(Progress { reader: None, next_row: 0, stored_bytes });
        }
        tail.input.prefetch(ranges);
        let rows = information.number_of_rows() as usize;
        let bytes_per_row = columns.iter().map(|column| column.stored_bytes).sum::<u64>() as f64 / rows as f64;
        let window_rows = ((WINDOW_BYTES / bytes_per_row) as usize).clamp(1, WINDOW_ROWS);
        let group_rows = Some(tail.footer.row_index_stride() as usize).filter(|&stride| stride > 0).unwrap_or(rows);
        Ok(Some(OpenStripe {
            stripe,
            rows,
            end: share.end,
            group_rows,
            window_rows,
            window: share.start..share.start,
            columns,
        }))
    }

    /// Moves to the stripe's next window that may have a row that passes. False if there is none.
    fn advance(&mut self) -> bool {
        let Some(OpenStripe { stripe, rows, end, group_rows, window_rows, window, .. }) = &mut self.open else {
            return false;
        };
        let (mut start, stripe, has_groups) = (window.end, &*stripe, self.use_statistics && group_rows < rows);
        while start < *end {
            let group = start / *group_rows;
            let group_end = (*rows).min((group + 1).saturating_mul(*group_rows));
            let statistics = |id| stripe.index_entry(id, group)?.statistics.as_ref();
            let bounds =
                |column: usize, path: &[usize]| bounds(&self.tail, self.wanted[column].as_deref(), path, &statistics);
            if !has_groups || start % *group_rows != 0 || self.selector.enter_nested(&bounds) {
                *window = start..group_end.min(start.saturating_add(*window_rows));
                return true;
            }
            start = group_end;
        }
        false
    }
}

/// The rows of a stripe that belong to a range of the file's bytes. Splits share a stripe by row groups, so that few
/// stripes keep many cores busy. Each of them fetches all of it, so on a store the one with its middle gets it whole.
fn share(tail: &Tail, stripe: &StripeInformation, bytes: Range<u64>) -> Range<usize> {
    let (rows, length) = (stripe.number_of_rows(), (stripe.index_length() + stripe.data_length()).max(1));
    let is_shared = tail.input.entry.location.is_local() && stripe.index_length() > 0;
    let unit =
        Some(tail.footer.row_index_stride().into()).filter(|&stride| is_shared && stride > 0).unwrap_or(rows.max(1));
    let row_at = |byte: u64| {
        let passed = u128::from(byte.saturating_sub(stripe.offset()).min(length));
        let units = (passed * u128::from(rows.div_ceil(unit)) + u128::from(length / 2)) / u128::from(length);
        (units as u64).saturating_mul(unit).min(rows) as usize
    };
    row_at(bytes.start)..row_at(bytes.end)
}

impl Iterator for SplitReader {
    type Item = Result<RecordBatch, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.advance() {
            self.open = None;
            let (number, share) = self.stripes.next()?;
            match self.enter(number, share) {
                Ok(open) => self.open = open,
                Err(error) => return Some(Err(error.into())),
            }
        }
        let open = self.open.as_mut()?;
        let rows = open.window.len();
        Some(self.selector.select(&mut StripeWindow { open, wanted: &self.wanted, layouts: &self.layouts }, rows))
    }
}

struct StripeWindow<'a> {
    open: &'a mut OpenStripe,
    wanted: &'a [Option<Arc<Wanted>>],
    layouts: &'a [Arrow],
}

impl Window for StripeWindow<'_> {
    fn read(&mut self, column: usize, picks: Option<&UInt32Array>) -> Result<Decoded> {
        let OpenStripe { stripe, group_rows, window_rows, window, columns, .. } = &mut *self.open;
        let Some(wanted) = &self.wanted[column] else {
            return Ok(Decoded::Plain(new_null_array(
                &self.layouts[column],
                picks.map_or(window.len(), UInt32Array::len),
            )));
        };
        let Progress { reader, next_row, .. } = &mut columns[column];
        let opened = reader.take().map_or_else(|| Column::open(stripe, wanted), Ok)?;
        let (reader, group) = (reader.insert(opened), window.start / *group_rows);
        if *next_row < group * *group_rows && reader.can_seek(stripe, group) {
            reader.seek(stripe, group)?;
            *next_row = group * *group_rows;
        }
        for start in (*next_row..window.start).step_by(*window_rows) {
            reader.read((window.start - start).min(*window_rows), None)?;
        }
        *next_row = window.end;
        match (reader.read(window.len(), None)?, picks) {
            (Decoded::Dictionary { values, keys }, Some(picks)) => {
                Ok(Decoded::Dictionary { values, keys: take(&keys, picks, None)?.as_primitive().clone() })
            }
            (Decoded::Plain(array), _) => Decoded::picked(&array, picks),
            (whole, None) => Ok(whole),
        }
    }

    fn nanos_per_row(&self, column: usize) -> f64 {
        NANOS_PER_ROW + NANOS_PER_BYTE * self.open.columns[column].stored_bytes as f64 / self.open.rows as f64
    }
}
