//! Reads a split of a Parquet file: the row groups whose middles lie in it, one window of rows at a time.
//!
//! Statistics first rule out row groups, then windows. In the rest, the [`Selector`] asks for columns as it needs them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::DataType as Arrow;
use favilla_common::Result;
use favilla_common::layout::arrow_type;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::file::metadata::RowGroupMetaData;

use super::calendar::Calendars;
use super::convert::{Conversion, Matcher};
use super::flat::FlatReader;
use super::footer::Footer;
use super::statistics::Summarizer;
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
    groups: std::vec::IntoIter<usize>,
    group: Option<Group>,
}

struct File {
    input: InputFile,
    footer: Arc<Footer>,
    columns: Vec<Wanted>,
}

enum Wanted {
    Missing(Arrow),
    /// One of the file's top-level fields.
    Stored(usize, Conversion),
}

struct Group {
    index: usize,
    rows: usize,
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
        let SplitRead { input, start, end, schema, columns, options, config } = split;
        let footer = Footer::of(&input)?;
        let calendars = Calendars::of(&footer, &options, &config)?;
        let matcher = Matcher { footer: &footer, calendars, config: &config, url: input.entry.location.escaped() };
        let wanted = |&column: &usize| {
            Ok(match matcher.column(&schema[column])? {
                Some((field, conversion)) if !matches!(conversion, Conversion::Nulls(_)) => {
                    Wanted::Stored(field, conversion)
                }
                _ => Wanted::Missing(arrow_type(&schema[column].data_type)),
            })
        };
        let columns = columns.iter().map(wanted).collect::<Result<_>>()?;
        let mut groups = Vec::new();
        for (index, group) in
            footer.metadata().row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0)
        {
            let middle = middle(group).filter(|&middle| middle < input.entry.bytes);
            if (start..end).contains(&middle.ok_or_else(|| damaged("a row group lies outside the file"))?) {
                groups.push(index);
            }
        }
        let (file, use_statistics) = (File { input, footer, columns }, config.get(USE_STATISTICS));
        Ok(Self { file, selector, use_statistics, groups: groups.into_iter(), group: None })
    }

    /// `None` if statistics show that no row passes.
    fn enter(&mut self, index: usize) -> Option<Group> {
        let (file, use_statistics) = (&self.file, self.use_statistics);
        let summarizer = |column: usize| match &file.columns[column] {
            Wanted::Stored(field, conversion) if use_statistics => Summarizer::new(&file.footer, *field, conversion),
            _ => None,
        };
        let metadata = file.footer.metadata().row_group(index);
        let bounds = |column: usize| match file.columns[column] {
            Wanted::Missing(_) => Bounds::exactly(&favilla_common::Value::Null),
            _ => summarizer(column)
                .and_then(|s| s.row_groups(std::slice::from_ref(metadata)).pop())
                .unwrap_or(Bounds::UNKNOWN),
        };
        if !self.selector.enter(&bounds) {
            return None;
        }

        let rows = metadata.num_rows() as usize;
        let mut windows: Option<Vec<usize>> = None;
        for column in self.selector.tested_columns().into_iter().filter(|_| rows > BATCH_ROWS) {
            if let Some(pages) = summarizer(column).and_then(|summarizer| summarizer.pages(&file.input, index)) {
                let passing = pages.into_iter().filter(|(_, bounds)| self.selector.may_pass(column, bounds));
                let mut kept: Vec<_> =
                    passing.flat_map(|(rows, _)| rows.start / BATCH_ROWS..rows.end.div_ceil(BATCH_ROWS)).collect();
                kept.dedup();
                kept.retain(|window| windows.as_ref().is_none_or(|earlier| earlier.binary_search(window).is_ok()));
                windows = Some(kept);
            }
        }
        Some(Group { index, rows, windows, started: 0, readers: file.columns.iter().map(|_| None).collect() })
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
                return Some(self.selector.select(&mut GroupWindow { file: &self.file, group, rows }, count));
            }
            let index = self.groups.next()?;
            self.group = self.enter(index);
        }
    }
}

impl Group {
    /// The rows of the window that is read after `position` others.
    fn window(&self, position: usize) -> Option<Range<usize>> {
        let start =
            self.windows.as_ref().map_or(Some(position), |windows| windows.get(position).copied())? * BATCH_ROWS;
        (start < self.rows).then(|| start..self.rows.min(start + BATCH_ROWS))
    }

    fn open(&self, file: &File, field: usize, conversion: &Conversion) -> Result<Reader> {
        let File { input, footer, .. } = file;
        let leaves = footer.first_leaves[field]..footer.first_leaves[field + 1];
        let chunk = footer.metadata().row_group(self.index).column(leaves.start);
        if let Some(flat) = FlatReader::new(input, chunk, footer.fields()[field].data_type(), conversion)? {
            return Ok(Reader::Flat(Box::new(flat)));
        }
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input.clone(), footer.arrow.clone())
            .with_row_groups(vec![self.index])
            .with_projection(ProjectionMask::leaves(footer.arrow.parquet_schema(), leaves))
            .with_batch_size(BATCH_ROWS);
        if self.windows.is_some() {
            let ranges = (0..).map_while(|position| self.window(position));
            builder = builder
                .with_row_selection(RowSelection::from_consecutive_ranges(ranges, self.rows))
                .with_row_selection_policy(parquet::arrow::arrow_reader::RowSelectionPolicy::Selectors);
        }
        Ok(Reader::General(builder.build().map_err(damaged)?, 0))
    }
}

struct GroupWindow<'a> {
    file: &'a File,
    group: &'a mut Group,
    rows: Range<usize>,
}

impl Window for GroupWindow<'_> {
    fn read(&mut self, column: usize, picks: Option<&UInt32Array>) -> Result<Decoded> {
        let (field, conversion) = match &self.file.columns[column] {
            Wanted::Stored(field, conversion) => (*field, conversion),
            Wanted::Missing(data_type) => {
                return Ok(Decoded::Plain(new_null_array(data_type, picks.map_or(self.rows.len(), UInt32Array::len))));
            }
        };
        let reader =
            self.group.readers[column].take().map_or_else(|| self.group.open(self.file, field, conversion), Ok)?;
        match self.group.readers[column].insert(reader) {
            Reader::Flat(reader) => reader.read(self.rows.clone(), picks.map(|picks| &picks.values()[..])),
            Reader::General(batches, given) => {
                let mut batch = None;
                for _ in std::mem::replace(given, self.group.started)..self.group.started {
                    batch = batches.next().transpose().map_err(damaged)?;
                }
                let batch = batch.filter(|batch| batch.num_rows() == self.rows.len());
                let batch = batch.ok_or_else(|| damaged("a column has fewer rows than its row group"))?;
                Decoded::picked(&conversion.apply(batch.column(0))?, picks)
            }
        }
    }

    fn nanos_per_row(&self, column: usize) -> f64 {
        let (Wanted::Stored(field, _), footer) = (&self.file.columns[column], &self.file.footer) else { return 0.0 };
        let chunk = footer.metadata().row_group(self.group.index).column(footer.first_leaves[*field]);
        NANOS_PER_ROW + NANOS_PER_BYTE * chunk.uncompressed_size() as f64 / self.group.rows as f64
    }
}
