//! Sorts rows into the partition folders that their values name.

use std::collections::HashMap;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use favilla_common::layout::arrow_type;
use favilla_common::{Config, DataType, Field, Result};
use favilla_functions::{cast_array, semantics};
use favilla_plan::Semantics;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::format::BATCH_ROWS;
use crate::partition::folder_name;

/// Holds rows back, so that each folder gets them in a few large batches.
pub struct Sorter {
    columns: Vec<Field>,
    semantics: Semantics,
    keys: RowConverter,
    /// Several keys may share a folder, as NULL and the empty string do.
    folder_of_key: HashMap<Box<[u8]>, usize>,
    folders: IndexSet<String>,
    batches: Vec<RecordBatch>,
    /// For each folder, the batch and row of what it is yet to get.
    rows: Vec<Vec<(usize, usize)>>,
    held_bytes: usize,
}

impl Sorter {
    pub fn new(partition_schema: &[Field], config: &Config) -> Result<Self> {
        Ok(Self {
            columns: partition_schema.to_vec(),
            semantics: semantics(config),
            keys: RowConverter::new(
                partition_schema.iter().map(|f| SortField::new(arrow_type(&f.data_type))).collect(),
            )?,
            folder_of_key: HashMap::new(),
            folders: IndexSet::new(),
            batches: Vec::new(),
            rows: Vec::new(),
            held_bytes: 0,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn push(&mut self, partition_values: &RecordBatch, data: RecordBatch) -> Result<()> {
        let keys = self.keys.convert_columns(partition_values.columns())?;
        for (row, key) in keys.iter().enumerate() {
            let folder = match self.folder_of_key.get(key.data()) {
                Some(&folder) => folder,
                None => {
                    let values = partition_values.slice(row, 1);
                    let folder = self.folders.insert_full(self.path(values.columns())?).0;
                    self.folder_of_key.insert(key.data().into(), folder);
                    self.rows.resize_with(self.folders.len(), Vec::new);
                    folder
                }
            };
            self.rows[folder].push((self.batches.len(), row));
        }
        self.held_bytes += data.get_array_memory_size() + data.num_rows() * size_of::<(usize, usize)>();
        self.batches.push(data);
        Ok(())
    }

    fn path(&self, values: &[ArrayRef]) -> Result<String> {
        let part = |(field, value): (&Field, &ArrayRef)| {
            let text = cast_array(value, &field.data_type, &DataType::String, &self.semantics)?;
            let text = text.as_string_view().iter().next().flatten();
            Ok(if field.name.is_empty() { text.map(String::from) } else { Some(folder_name(&field.name, text)) })
        };
        self.columns.iter().zip(values).map(part).process_results(|parts| parts.flatten().join("/"))
    }

    /// Empties the sorter. Gives each folder's path with its rows, in the order in which they came.
    pub fn drain(&mut self) -> impl Iterator<Item = Result<(&str, RecordBatch)>> {
        let batches = std::mem::take(&mut self.batches);
        self.held_bytes = 0;
        let pieces = self.folders.iter().zip(&mut self.rows).flat_map(|(path, rows)| {
            let rows = std::mem::take(rows);
            rows.chunks(BATCH_ROWS).map(|rows| (path.as_str(), rows.to_vec())).collect_vec()
        });
        pieces.map(move |(path, mut rows)| {
            // Interleaving costs something for each batch that it is given, so give it only those with rows.
            let mut sources: Vec<&RecordBatch> = Vec::new();
            for (batch, _) in &mut rows {
                if !sources.last().is_some_and(|last| std::ptr::eq(*last, &batches[*batch])) {
                    sources.push(&batches[*batch]);
                }
                *batch = sources.len() - 1;
            }
            Ok((path, interleave_record_batch(&sources, &rows)?))
        })
    }
}
