//! Rules out files before any is opened: by their folders and names, by their bounds and by their buckets.

use std::collections::HashMap;

use favilla_common::layout::batch_schema;
use favilla_common::{Result, Value};
use favilla_functions::{Evaluator, TaskState};
use favilla_plan::{Column, DataFile, Expr};
use itertools::Itertools;

use super::Source;
use super::bounds::{Bounds, outcomes, possible_values};
use crate::{bucket, evaluate};

/// The files that pass `filters`, which read only what is the same throughout a file.
pub fn passing<'a>(files: &'a [DataFile], columns: &[(Column, Source)], filters: &[Expr]) -> Result<Vec<&'a DataFile>> {
    if filters.is_empty() || files.is_empty() {
        return Ok(files.iter().collect());
    }
    let condition = Expr::and(filters.to_vec());
    let read = columns.iter().filter(|(column, _)| condition.columns().contains(column)).collect_vec();
    let array = |(column, source): &&(Column, Source)| {
        let values = files.iter().map(|file| source.value(&column.data_type, file, (0, file.bytes)));
        Ok(Value::collect(&values.collect::<Result<Vec<_>>>()?.iter().collect_vec(), &column.data_type))
    };
    let input = read.iter().map(|(column, _)| column.clone()).collect_vec();
    let schema = batch_schema(input.iter().map(|column| &column.data_type));
    let batch = evaluate::batch(&schema, read.iter().map(array).collect::<Result<_>>()?, files.len())?;
    let passed = Evaluator::new(&condition, &input)?.select(&batch, &TaskState::new(0))?;
    Ok(passed.set_indices().map(|position| &files[position]).collect())
}

/// Drops the files whose bounds show that no row passes `filters`.
pub fn retain_within_bounds(files: &mut Vec<&DataFile>, columns: &[(Column, Source)], filters: &[Expr]) {
    let sources: HashMap<_, _> = columns.iter().map(|(column, source)| (column, source)).collect();
    files.retain(|file| {
        let bounds = |column: &Column| match sources.get(column) {
            Some(Source::Partition(position)) => Bounds::exactly(&file.partition_values[*position]),
            Some(Source::Stored(wanted)) => {
                file.bounds.iter().find(|(path, _)| path == wanted).map_or(Bounds::UNKNOWN, |(_, it)| it.clone())
            }
            _ => Bounds::UNKNOWN,
        };
        file.bounds.is_empty() || filters.iter().all(|filter| outcomes(filter, &bounds).holds)
    });
}

/// The buckets that can hold a row that passes `filters`, if those name the values of all the `keys`.
pub fn possible_buckets(keys: &[Column], count: usize, filters: &[Expr]) -> Result<Option<Vec<u32>>> {
    const MAX_COMBINATIONS: usize = 10_000;
    let condition = Expr::and(filters.to_vec());
    // Equal numbers may differ in their bits, which older versions of Spark hashed.
    let values = |key: &Column| possible_values(&condition, key).filter(|_| !key.data_type.is_floating());
    let Some(values) = keys.iter().map(values).collect::<Option<Vec<_>>>() else { return Ok(None) };
    if values.iter().map(Vec::len).fold(1, usize::saturating_mul) > MAX_COMBINATIONS {
        return Ok(None);
    }
    let rows = values.iter().multi_cartesian_product().collect_vec();
    let array =
        |(at, key): (usize, &Column)| Value::collect(&rows.iter().map(|row| row[at]).collect_vec(), &key.data_type);
    let buckets = bucket::of_rows(&keys.iter().enumerate().map(array).collect_vec(), rows.len(), count)?;
    Ok(Some(buckets.into_iter().sorted().dedup().collect()))
}
