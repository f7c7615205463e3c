//! Reads a split of a Parquet file: the row groups whose middles lie in it, one window of rows at a time.
//!
//! Statistics first rule out row groups, then windows. In the rest, the [`Selector`] asks for columns as it needs them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::DataType as Arrow;
use favilla_common::layout::arrow_type;
use favilla_common::{Field, Result, Value};
use favilla_functions::arrays;
use favilla_operators::batches::batch_bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::file::metadata::RowGroupMetaData;

use super::flat::FlatReader;
use super::footer::Footer;
use super::matching::{Matcher, Stored};
use super::statistics::Summarizer;
use super::{bloom, general};
use crate::errors::damaged;
use crate::format::{BATCH_ROWS, SplitRead};
use crate::scan::bounds::Bounds;
use crate::scan::{Decoded, Failure, Selector, Window};
use crate::settings::USE_STATISTICS;
use crate::store::InputFile;

/// Rough costs of decoding, which weigh against what a filter rejects.
const NANOS_PER_ROW: f64 = 1.0;
const NANOS_PER_BYTE: f64 = 0.7;

pub struct SplitReader {
    file: File,
    selector: Selector,
    use_statistics: bool,
    /// Each row group to read, and its first row in the file.
    groups: std::vec::IntoIter<(usize, u64)>,
    group: Option<Group>,
}

struct File {
    input: InputFile,
    footer: Arc<Footer>,
    columns: Vec<Wanted>,
}

enum Wanted {
    Missing(Arrow),
    Stored(Stored),
}

struct Group {
    index: usize,
    first_row: u64,
    rows: usize,
    window_rows: usize,
    /// The numbers of the windows to read, ascending, or else all are read.
    windows: Option<Vec<usize>>,
    /// How many of them have been started.
    started: usize,
    readers: Vec<Option<Reader>>,
}

enum Reader {
    Flat(Box<FlatReader>),
    /// Gives a batch for each of the group's windows, and has given this many.
    General(ParquetRecordBatchReader, usize),
}

impl SplitReader {
    pub fn new(split: SplitRead, selector: Selector) -> Result<Self> {
        let SplitRead { input, start, end, options, config, .. } = split;
        let footer = Footer::of(&input)?;
        let url = || input.entry.location.escaped();
        let matcher = Matcher::new(&footer, &url, &options, &config)?;
        let wanted = |path: &Vec<Field>| {
            let missing = || Wanted::Missing(arrow_type(&path[path.len() - 1].data_type));
            Ok(matcher.find(path)?.map_or_else(missing, Wanted::Stored))
        };
        let columns = selector.paths().iter().map(wanted).collect::<Result<_>>()?;
        let (mut groups, mut first_row) = (Vec::new(), 0u64);
        for (index, group) in
            footer.metadata().row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0)
        {
            let middle = middle(group).filter(|&middle| middle < input.entry.bytes);
            if (start..end).contains(&middle.ok_or_else(|| damaged("a row group lies outside the file"))?) {
                groups.push((index, first_row));
            }
            first_row += group.num_rows() as u64;
        }
        let (file, use_statistics) = (File { input, footer, columns }, config.get(USE_STATISTICS));
        Ok(Self { file, selector, use_statistics, groups: groups.into_iter(), group: None })
    }

    /// `None` if it is known that no row passes.
    fn enter(&mut self, index: usize, first_row: u64) -> Option<Group> {
        let (file, use_statistics) = (&self.file, self.use_statistics);
        let stored = |column: usize| match &file.columns[column] {
            Wanted::Stored(stored) if use_statistics => Some(stored),
            _ => None,
        };
        let summarizer = |column: usize| Summarizer::new(&file.footer, stored(column)?);
        let metadata = file.footer.metadata().row_group(index);
        let bounds = |column: usize| match file.columns[column] {
            Wanted::Missing(_) => Bounds::exactly(&Value::Null),
            _ => summarizer(column)
                .and_then(|s| s.row_groups(std::slice::from_ref(metadata)).pop())
                .unwrap_or(Bounds::UNKNOWN),
        };
        let rows = metadata.num_rows() as usize;
        if self.selector.are_deleted(first_row..first_row + rows as u64) || !self.selector.enter(&bounds) {
            return None;
        }
        for column in self.selector.tested_columns() {
            if let Some(stored) = stored(column)
                && metadata.column(stored.leaves[0]).bloom_filter_offset().is_some()
                && let Some(values) = self.selector.possible_values(column)
                && !bloom::may_hold(&file.input, metadata, stored, &values)
            {
                return None;
            }
        }

        let leaves = file.columns.iter().flat_map(|column| match column {
            Wanted::Stored(stored) => &stored.leaves[..],
            Wanted::Missing(_) => &[],
        });
        let bytes: f64 = leaves.clone().map(|&leaf| metadata.column(leaf).uncompressed_size() as f64).sum();
        // A sum of no columns is -0.0.
        let window_rows = ((rows as f64 * batch_bytes() as f64 / bytes.max(1.0)) as usize).clamp(1, BATCH_ROWS);
        let mut windows: Option<Vec<usize>> = None;
        for column in self.selector.tested_columns().into_iter().filter(|_| rows > window_rows) {
            if let Some(pages) = summarizer(column).and_then(|summarizer| summarizer.pages(&file.input, index)) {
                let passing = pages.into_iter().filter(|(_, bounds)| self.selector.may_pass(column, bounds));
                let mut kept: Vec<_> =
                    passing.flat_map(|(rows, _)| rows.start / window_rows..rows.end.div_ceil(window_rows)).collect();
                kept.dedup();
                kept.retain(|window| windows.as_ref().is_none_or(|earlier| earlier.binary_search(window).is_ok()));
                windows = Some(kept);
            }
        }
        if windows.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let ranges = leaves.map(|&leaf| metadata.column(leaf).byte_range());
        file.input.prefetch(ranges.map(|(start, length)| start..start + length));
        Some(Group {
            index,
            first_row,
            rows,
            window_rows,
            windows,
            started: 0,
            readers: file.columns.iter().map(|_| None).collect(),
        })
    }
}

fn middle(group: &RowGroupMetaData) -> Option<u64> {
    let first = group.columns().first()?;
    let start = first.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(first.data_page_offset());
    start.checked_add(group.compressed_size() / 2)?.try_into().ok()
}

impl Iterator for SplitReader {
    type Item = Result<RecordBatch, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(group) = &mut self.group
                && let Some(rows) = group.window(group.started)
            {
                group.started += 1;
                let count = rows.len();
                self.selector.seek(group.first_row + rows.start as u64);
                return Some(self.selector.select(&mut GroupWindow { file: &self.file, group, rows }, count));
            }
            let (index, first_row) = self.groups.next()?;
            self.group = self.enter(index, first_row);
        }
    }
}

impl Group {
    /// The rows of the window that is read after `position` others.
    fn window(&self, position: usize) -> Option<Range<usize>> {
        let start =
            self.windows.as_ref().map_or(Some(position), |windows| windows.get(position).copied())? * self.window_rows;
        (start < self.rows).then(|| start..self.rows.min(start + self.window_rows))
    }

    fn open(&self, file: &File, stored: &Stored) -> Result<Reader> {
        let File { input, footer, .. } = file;
        let chunk = footer.metadata().row_group(self.index).column(stored.leaves[0]);
        if let Some(flat) = FlatReader::new(input, chunk, stored.field.data_type(), &stored.conversion)? {
            return Ok(Reader::Flat(Box::new(flat)));
        }
        let ranges = (0..).map_while(|position| self.window(position));
        let rows = self.windows.is_some().then(|| RowSelection::from_consecutive_ranges(ranges, self.rows));
        Ok(Reader::General(
            general::reader(input, footer, self.index, stored, rows, self.window_rows).map_err(damaged)?,
            0,
        ))
    }
}

struct GroupWindow<'a> {
    file: &'a File,
    group: &'a mut Group,
    rows: Range<usize>,
}

impl Window for GroupWindow<'_> {
    fn read(&mut self, column: usize, picks: Option<&UInt32Array>) -> Result<Decoded> {
        let stored = match &self.file.columns[column] {
            Wanted::Stored(stored) => stored,
            Wanted::Missing(data_type) => {
                return Ok(Decoded::Plain(new_null_array(data_type, picks.map_or(self.rows.len(), UInt32Array::len))));
            }
        };
        let reader = self.group.readers[column].take().map_or_else(|| self.group.open(self.file, stored), Ok)?;
        match self.group.readers[column].insert(reader) {
            Reader::Flat(reader) => reader.read(self.rows.clone(), picks.map(|picks| &picks.values()[..])),
            Reader::General(batches, given) => {
                let mut batch = None;
                for _ in std::mem::replace(given, self.group.started)..self.group.started {
                    batch = batches.next().transpose().map_err(damaged)?;
                }
                let batch = batch.filter(|batch| batch.num_rows() == self.rows.len());
                let batch = batch.ok_or_else(|| damaged("a column has fewer rows than its row group"))?;
                let value = (0..stored.depth).try_fold(batch.column(0).clone(), |outer, _| arrays::field(&outer, 0))?;
                Decoded::picked(&stored.conversion.apply(&value)?, picks)
            }
        }
    }

    fn nanos_per_row(&self, column: usize) -> f64 {
        let Wanted::Stored(stored) = &self.file.columns[column] else { return 0.0 };
        let group = self.file.footer.metadata().row_group(self.group.index);
        let bytes: f64 = stored.leaves.iter().map(|&leaf| group.column(leaf).uncompressed_size() as f64).sum();
        NANOS_PER_ROW + NANOS_PER_BYTE * bytes / self.group.rows as f64
    }
}
