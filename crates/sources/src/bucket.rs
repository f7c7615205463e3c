//! Buckets: Spark's hash of a row decides its file, and the file's name tells the bucket.

use arrow::array::ArrayRef;
use favilla_common::{Fields, Result};
use favilla_functions::hash;
use favilla_plan::{DataFile, Expr, Plan, Sort, SortKey, SortOrder, WriteRequest};

const HASH_SEED: i32 = 42;

favilla_common::settings! {
    /// Whether reading a table makes use of its buckets.
    BUCKETING: bool = "true", key = "spark.sql.sources.bucketing.enabled";

    /// Whether a table is read bucket by bucket only where that spares a shuffle.
    AUTO_BUCKETED_SCAN: bool = "true", key = "spark.sql.sources.bucketing.autoBucketedScan.enabled";
}

favilla_common::conditions! {
    invalid_bucket_file(path: Text) = Spark, "INVALID_BUCKET_FILE", "58030",
        "The name of {path} gives none of its table's buckets.";
}

/// The bucket of each row. A hash exchange sends rows to the same places.
pub fn of_rows(keys: &[ArrayRef], rows: usize, count: usize) -> Result<Vec<u32>> {
    Ok(hash::murmur3(keys, rows, HASH_SEED)?.into_iter().map(|hash| hash.rem_euclid(count as i32) as u32).collect())
}

/// Sorts each partition of a write as `sortBy` asks. A task keeps that order within each of its files.
pub fn in_bucket_order(rows: &Plan, schema: &Fields, request: &WriteRequest) -> Plan {
    let key = |name: &String| {
        let column = &rows.output()[schema.iter().position(|field| *field.name == **name)?];
        Some(SortKey { expr: Expr::column(column), order: SortOrder::ASCENDING })
    };
    let keys: Vec<_> = request.buckets.iter().flat_map(|buckets| &buckets.sort_columns).filter_map(key).collect();
    if keys.is_empty() { rows.clone() } else { Sort { input: rows.clone(), keys, global: false, fetch: None }.into() }
}

/// What a bucket adds to the names of its files.
pub fn name_part(bucket: u32) -> String {
    format!("_{bucket:05}")
}

/// The last number in a file's name that follows an underscore, and that a dot or the end follows.
pub fn of_file(file: &DataFile) -> Option<u32> {
    let name = file.url.rsplit('/').next()?;
    name.rmatch_indices('_').find_map(|(at, _)| {
        let digits = name[at + 1..].split('.').next()?;
        digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
    })
}
