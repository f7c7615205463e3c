//! Parquet's statistics, in the engine's types: exact bounds for skipping rows, and estimates for planning.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use favilla_common::{Config, DataType, Error, Field, Fields, Options, Value};
use favilla_functions::compare::compare_values;
use favilla_plan::{ColumnStatistics, DataFile, TableStatistics};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, SortOrder, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::convert::Conversion;
use super::footer::Footer;
use super::matching::{Matcher, Stored};
use crate::guard::guarded;
use crate::scan::bounds::Bounds;
use crate::store::{self, InputFile};

/// Planning reads the footers of this many files at most.
const SAMPLED_FILES: usize = 24;
/// A larger dictionary is taken to mean that values hardly repeat.
const MAX_COUNTED_DICTIONARY_BYTES: i64 = 128 << 10;

/// Reads the statistics of one column outside any list.
pub struct Summarizer<'a> {
    footer: &'a Footer,
    leaf: usize,
    converter: StatisticsConverter<'a>,
    conversion: &'a Conversion,
    /// Whether the writer ordered the values as we do.
    has_range: bool,
}

impl<'a> Summarizer<'a> {
    pub fn new(footer: &'a Footer, stored: &'a Stored) -> Option<Self> {
        let (leaf, conversion, stored) = (*stored.leaves.first()?, &stored.conversion, &stored.field);
        if stored.data_type().is_nested() {
            return None;
        }
        let column = &footer.leaves()[leaf];
        // Before files named an order, writers compared everything as signed numbers or signed bytes.
        let has_range = match (footer.metadata().file_metadata().column_order(leaf), column.physical_type()) {
            (_, Physical::INT96) => false,
            (ColumnOrder::TYPE_DEFINED_ORDER(order), _) => order != SortOrder::UNDEFINED,
            (ColumnOrder::UNDEFINED, Physical::INT32 | Physical::INT64) => column.sort_order() == SortOrder::SIGNED,
            _ => false,
        };
        let converter = StatisticsConverter::from_column_index(leaf, stored, footer.arrow.parquet_schema()).ok()?;
        Some(Self { footer, leaf, converter, conversion, has_range: has_range && conversion.keeps_order() })
    }

    pub fn row_groups(&self, groups: &[RowGroupMetaData]) -> Vec<Bounds> {
        let mins = self.ends(|| self.converter.row_group_mins(groups));
        let maxes = self.ends(|| self.converter.row_group_maxes(groups));
        let bounds = |(position, group): (usize, &RowGroupMetaData)| {
            let statistics = group.column(self.leaf).statistics();
            let signed_bytes = statistics.is_some_and(|s| {
                s.is_min_max_deprecated()
                    && matches!(s.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
            });
            let end = |ends: &Option<ArrayRef>| value_at(ends.as_ref().filter(|_| !signed_bytes), position);
            self.bounds(end(&mins), end(&maxes), self.nulls(group), group.num_rows() as u64)
        };
        groups.iter().enumerate().map(bounds).collect()
    }

    /// The rows and the bounds of each page in a row group, if the file has an index of them.
    pub fn pages(&self, input: &InputFile, group: usize) -> Option<Vec<(Range<usize>, Bounds)>> {
        let row_group = self.footer.metadata().row_group(group);
        row_group.column(self.leaf).column_index_offset().filter(|_| self.has_range)?;
        let metadata = self.footer.with_page_index(input)?;
        let (values, offsets) = (metadata.column_index()?, metadata.offset_index()?);
        let pages = offsets.get(group)?.get(self.leaf)?.page_locations();
        let mut starts: Vec<_> = pages.iter().map(|page| page.first_row_index as usize).collect();
        starts.push(row_group.num_rows() as usize);
        if starts[0] != 0 || !starts.is_sorted() {
            return None;
        }
        let mins = self.ends(|| self.converter.data_page_mins(values, offsets, [&group]));
        let maxes = self.ends(|| self.converter.data_page_maxes(values, offsets, [&group]));
        let nulls = self.converter.data_page_null_counts(values, offsets, [&group]).ok()?;
        let page = |(position, nulls): (usize, Option<u64>)| {
            let rows = starts[position]..starts[position + 1];
            let (min, max) = (value_at(mins.as_ref(), position), value_at(maxes.as_ref(), position));
            (rows.clone(), self.bounds(min, max, nulls, rows.len() as u64))
        };
        (nulls.len() == pages.len()).then(|| nulls.iter().enumerate().map(page).collect())
    }

    fn nulls(&self, group: &RowGroupMetaData) -> Option<u64> {
        group.column(self.leaf).statistics()?.null_count_opt()
    }

    fn bounds(&self, min: Value, max: Value, nulls: Option<u64>, rows: u64) -> Bounds {
        let may_be_null = self.footer.leaves()[self.leaf].max_def_level() > 0 && nulls != Some(0);
        Bounds { min, max, may_be_null, may_have_value: nulls != Some(rows) }
    }

    fn ends(&self, read: impl FnOnce() -> parquet::errors::Result<ArrayRef>) -> Option<ArrayRef> {
        self.conversion.apply(&self.has_range.then(read)?.ok()?).ok()
    }

    /// The number of values in the first row group's dictionary, if it has a small one.
    fn dictionary_size(&self, input: &InputFile) -> Option<usize> {
        *self.footer.dictionary_sizes[self.leaf].get_or_init(|| {
            let chunk = self.footer.metadata().row_groups().first()?.column(self.leaf);
            let bytes = chunk.data_page_offset().checked_sub(chunk.dictionary_page_offset()?)?;
            if bytes > MAX_COUNTED_DICTIONARY_BYTES {
                return None;
            }
            match SerializedPageReader::new(Arc::new(input.clone()), chunk, 0, None).ok()?.get_next_page().ok()?? {
                Page::DictionaryPage { num_values, .. } => Some(num_values as usize),
                _ => None,
            }
        })
    }
}

fn value_at(array: Option<&ArrayRef>, position: usize) -> Value {
    array.filter(|array| position < array.len()).map_or(Value::Null, |array| Value::from_array(array, position))
}

/// From a sample of the files. One that cannot be read is left for the scan to report.
pub fn estimate(files: &[DataFile], schema: &Fields, config: &Config) -> TableStatistics {
    let open = |file: &DataFile| InputFile::of(file, config).and_then(|input| Ok((Footer::of(&input)?, input))).ok();
    let step = files.len().div_ceil(SAMPLED_FILES).max(1);
    let last = files.last().filter(|_| files.len() % step != 1 % step);
    let sample: Vec<_> = files.iter().step_by(step).chain(last).collect();
    let sample: Vec<_> = store::each(&sample, |file| Ok(open(file))).into_iter().flatten().flatten().collect();
    let sampled_rows: f64 = sample.iter().map(|(footer, _)| footer.metadata().file_metadata().num_rows() as f64).sum();
    let sampled_bytes: u64 = sample.iter().map(|(_, input)| input.entry.bytes).sum();
    let bytes: u64 = files.iter().map(|file| file.bytes).sum();
    let rows = (sampled_rows * bytes as f64 / sampled_bytes.max(1) as f64).round().max(0.0);
    let estimate =
        |field| guarded::<_, Error>(|| Ok(estimate_column(&sample, field, rows, config))).unwrap_or_default();
    TableStatistics { rows, columns: schema.iter().map(estimate).collect() }
}

fn estimate_column(sample: &[(Arc<Footer>, InputFile)], field: &Field, rows: f64, config: &Config) -> ColumnStatistics {
    let (mut bounds, mut nulls, mut counted_rows, mut dictionary) = (Vec::new(), 0.0, 0.0, None);
    for (footer, input) in sample {
        let matcher = Matcher::new(footer, &String::new, &Options::default(), config);
        let Ok(Some(stored)) = matcher.and_then(|it| it.find(std::slice::from_ref(field))) else { continue };
        let Some(summarizer) = Summarizer::new(footer, &stored) else { continue };
        let groups = footer.metadata().row_groups();
        if let (Some(first), true) = (groups.first(), bounds.is_empty()) {
            dictionary = summarizer.dictionary_size(input).map(|size| (size as f64, first.num_rows() as f64));
        }
        bounds.extend(summarizer.row_groups(groups));
        for (group, count) in groups.iter().filter_map(|group| Some((group, summarizer.nulls(group)?))) {
            nulls += count as f64;
            counted_rows += group.num_rows() as f64;
        }
    }
    let known = |end: &&Value| !end.is_null();
    let min = bounds.iter().map(|bounds| &bounds.min).filter(known).min_by(|a, b| compare_values(a, b)).cloned();
    let max = bounds.iter().map(|bounds| &bounds.max).filter(known).max_by(|a, b| compare_values(a, b)).cloned();
    // One dictionary speaks for the table if it is the only one, or if its values repeat a lot and span the same range.
    let spans_all =
        bounds.first().is_some_and(|first| (Some(&first.min), Some(&first.max)) == (min.as_ref(), max.as_ref()));
    let distinct = dictionary.and_then(|(size, group_rows)| match &field.data_type {
        _ if group_rows >= rows || (size * 4.0 <= group_rows && spans_all) => Some(size),
        data_type if data_type.is_integral() || *data_type == DataType::Date => None,
        _ if size * 4.0 <= group_rows => Some(size),
        _ => Some(size * rows / group_rows.max(1.0)),
    });
    ColumnStatistics { min, max, null_fraction: (counted_rows > 0.0).then(|| nulls / counted_rows), distinct }
}
