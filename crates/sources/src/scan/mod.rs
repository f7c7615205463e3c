//! Plans and runs the reading of a table. Start at [`plan_scan`].
//!
//! A scan applies its filters exactly, so that a format can avoid decoding the rows that they reject.

pub mod bounds;
mod condition;
mod deleted;
mod exec;
mod explain;
mod layout;
mod metadata;
mod nested;
mod select;
mod skipping;
mod splits;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
pub use deleted::load_rows;
pub use exec::{ScanContext, run_scan};
use favilla_common::{Config, Fields, Options, Result, Value};
use favilla_plan::{Column, ColumnId, Expr, FieldPath, Scan};
pub use metadata::whole_millis;
pub use select::{Decoded, Failure, Rows, Selector, Window};
use serde::{Deserialize, Serialize};

use crate::bucket::{self, AUTO_BUCKETED_SCAN, BUCKETING};
use crate::format::{self, Split};

/// Everything that the tasks of a scan need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanSpec {
    pub output: Vec<Column>,
    /// The filters that the scan applies to rows. The caller replaces their subqueries with values before it runs.
    pub filters: Vec<Expr>,
    /// The filters that the caller must apply to the output.
    pub remaining: Vec<Expr>,
    /// The filters that chose the files.
    partition_filters: Vec<Expr>,
    /// Every column that the output and the filters may name.
    columns: Vec<(Column, Source)>,
    partitions: Arc<[Vec<Split>]>,
    /// The rows after which each partition may stop.
    limit: Option<usize>,
    format: String,
    options: Options,
    roots: Vec<String>,
    data_schema: Fields,
    stored_schema: Option<Fields>,
    /// The columns whose hash gives each row's partition, if the scan has one for each bucket.
    pub bucket_keys: Option<Vec<Column>>,
    /// How many of the table's buckets the filters leave, and how many it has.
    selected_buckets: Option<(usize, usize)>,
}

/// Where a column's values come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Source {
    /// This place in the files' schema.
    Stored(FieldPath),
    /// This position in a file's partition values.
    Partition(usize),
    FileName,
    /// `_metadata`, or one of its fields.
    Metadata(Option<usize>),
}

/// A condition that becomes known while the query runs, such as the keys on a join's other side.
#[derive(Clone)]
pub struct RuntimeFilter {
    pub columns: Vec<ColumnId>,
    /// `None` until it is known. Asked again for each file and row group.
    pub current: Arc<dyn Fn() -> Option<Arc<dyn KeyFilter>> + Send + Sync>,
}

/// A scan may apply this to any of its rows, or to none.
pub trait KeyFilter: Send + Sync {
    /// The least and greatest value that can pass in one key column; NULL leaves an end open. NULL keys then fail.
    fn range(&self, key: usize) -> Option<(Value, Value)>;

    /// False only for the rows that surely fail.
    fn matches(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer>;
}

/// Chooses the files to read and shares them out. `filters` all have to hold, and come before the `limit`.
///
/// `is_grouped_by` says whether an operator above needs the rows that are equal in a column to be together.
pub fn plan_scan(
    scan: &Scan,
    filters: &[Expr],
    limit: Option<usize>,
    is_grouped_by: impl Fn(&Column) -> bool,
    parallelism: usize,
    config: &Config,
) -> Result<ScanSpec> {
    let table = &scan.table;
    let source = |path: FieldPath| match table.partition_columns.iter().position(|&column| column == path[0]) {
        Some(position) => Source::Partition(position),
        None if path[0] == table.width() => Source::Metadata(path.get(1).copied()),
        None => Source::Stored(path),
    };
    let columns: Vec<_> =
        scan.columns.iter().map(|(position, column)| (column.clone(), source(scan.path(*position)))).collect();
    let of_file: Vec<_> = columns.iter().filter(|(_, source)| source.is_of_file()).cloned().collect();

    let (mut partition_filters, mut row_filters, mut remaining) = (Vec::new(), Vec::new(), Vec::new());
    for filter in filters.iter().flat_map(Expr::conjuncts) {
        let names_only_files = filter.columns().all(|c| of_file.iter().any(|(column, _)| column == c));
        // A filter that follows one that we cannot apply may rely on it: not to fail, or for the rows that `rand` sees.
        let kind = if !remaining.is_empty() || !filter.is_deterministic() {
            &mut remaining
        } else if names_only_files && filter.columns().next().is_some() && !filter.has_subquery() {
            &mut partition_filters
        } else {
            &mut row_filters
        };
        kind.push(filter.clone());
    }
    let mut files = skipping::passing(&table.files, &of_file, &partition_filters)?;
    skipping::retain_within_bounds(&mut files, &columns, &row_filters);

    let (mut by_bucket, mut selected_buckets) = (None, None);
    if let Some((keys, count)) = bucket_keys(scan).filter(|_| config.get(BUCKETING)) {
        if let Some(possible) = skipping::possible_buckets(&keys, count, &row_filters)? {
            files.retain(|file| bucket::of_file(file).is_none_or(|own| possible.binary_search(&own).is_ok()));
            selected_buckets = Some((possible.len(), count));
        }
        if keys.iter().all(is_grouped_by) || !config.get(AUTO_BUCKETED_SCAN) {
            by_bucket = Some((keys, splits::by_bucket(&files, count)?));
        }
    }
    let format = format::lookup(Some(&table.format), config)?;
    let (bucket_keys, partitions) = by_bucket.unzip();
    let partitions = partitions
        .unwrap_or_else(|| splits::assign(&files, |file| format.can_split(file, &table.options), parallelism, config));
    Ok(ScanSpec {
        output: scan.columns.iter().map(|(_, column)| column.clone()).collect(),
        limit: limit.filter(|_| remaining.is_empty()),
        filters: row_filters,
        remaining,
        partition_filters,
        columns,
        partitions: partitions.into(),
        format: format.name().into(),
        options: table.options.clone(),
        roots: table.roots.clone(),
        data_schema: table.data_schema.clone(),
        stored_schema: table.stored_schema.clone(),
        bucket_keys,
        selected_buckets,
    })
}

/// The columns that choose a row's bucket, if the scan reads them all in full, and the number of buckets.
fn bucket_keys(scan: &Scan) -> Option<(Vec<Column>, usize)> {
    let (buckets, schema) = (scan.table.buckets.as_ref()?, &scan.table.data_schema);
    let key = |name: &String| {
        let position = schema.iter().position(|field| *field.name == **name)?;
        let (_, column) = scan.columns.iter().find(|(own, _)| *own == position)?;
        column.data_type.same_type(&schema[position].data_type, true).then(|| column.clone())
    };
    Some((buckets.columns.iter().map(key).collect::<Option<_>>()?, buckets.count))
}

impl ScanSpec {
    /// At least one.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// The size of the files that are left after partition pruning.
    pub fn bytes(&self) -> u64 {
        self.splits().map(|(_, bytes)| bytes).sum()
    }

    /// The URL and the bytes of each part of a file that it reads.
    pub fn splits(&self) -> impl Iterator<Item = (&str, u64)> {
        self.partitions.iter().flatten().map(|split| (&*split.file.url, split.end - split.start))
    }

    pub fn roots(&self) -> &[String] {
        &self.roots
    }

    /// Outputs just these of the scan's columns. Those that only filters need are then never fully decoded.
    pub fn project(&mut self, columns: &[Column]) {
        self.output = columns.to_vec();
    }

    /// Adds an output column with the URL of each row's file, or a struct of that and the start and length of its split.
    pub fn add_file_name(&mut self, column: Column) {
        self.output.push(column.clone());
        self.columns.push((column, Source::FileName));
    }
}
