//! Sorts rows into the partition folders and the buckets that their values name.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use favilla_common::layout::arrow_type;
use favilla_common::{Config, DataType, Field, Result, raw_text};
use favilla_functions::{cast_array, semantics};
use favilla_operators::batches::{batch_bytes, compact};
use favilla_plan::Semantics;
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::format::BATCH_ROWS;
use crate::partition::folder_name;

/// The rows that may share a file.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Destination {
    pub folder: String,
    pub bucket: Option<u32>,
}

/// Holds rows back, so that each folder gets them in a few large batches.
pub struct Sorter {
    columns: Vec<Field>,
    semantics: Semantics,
    keys: RowConverter,
    /// Several keys may share a folder, as NULL and the empty string do.
    folder_of_key: HashMap<Box<[u8]>, usize>,
    folders: IndexSet<String>,
    destination_of: HashMap<(usize, Option<u32>), usize>,
    destinations: Vec<Destination>,
    batches: Vec<RecordBatch>,
    /// For each destination, the batch and row of what it is yet to get.
    rows: Vec<Vec<(usize, usize)>>,
    held_rows: usize,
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
            folder_of_key: HashMap::default(),
            destination_of: HashMap::default(),
            destinations: Vec::new(),
            held_rows: 0,
            folders: IndexSet::new(),
            batches: Vec::new(),
            rows: Vec::new(),
            held_bytes: 0,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn destinations(&self) -> usize {
        self.destinations.len()
    }

    /// Whether the rows would fill a batch for each destination.
    pub fn has_full_batches(&self) -> bool {
        self.held_rows >= self.destinations.len() * BATCH_ROWS
    }

    pub fn push(&mut self, partition_values: &RecordBatch, buckets: Option<Vec<u32>>, data: RecordBatch) -> Result<()> {
        let folders = self.folders_of(partition_values)?;
        for (row, folder) in folders.into_iter().enumerate() {
            let bucket = buckets.as_ref().map(|buckets| buckets[row]);
            let destination = *self.destination_of.entry((folder, bucket)).or_insert_with(|| {
                self.destinations.push(Destination { folder: self.folders[folder].clone(), bucket });
                self.rows.push(Vec::new());
                self.rows.len() - 1
            });
            self.rows[destination].push((self.batches.len(), row));
        }
        let data = compact(data)?;
        self.held_rows += data.num_rows();
        self.held_bytes += data.get_array_memory_size() + data.num_rows() * size_of::<(usize, usize)>();
        self.batches.push(data);
        Ok(())
    }

    /// The position in `folders` for each row.
    fn folders_of(&mut self, values: &RecordBatch) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            return Ok(vec![self.folders.insert_full(String::new()).0; values.num_rows()]);
        }
        let (keys, mut folders) = (self.keys.convert_columns(values.columns())?, Vec::with_capacity(values.num_rows()));
        for (row, key) in keys.iter().enumerate() {
            folders.push(match self.folder_of_key.get(key.data()) {
                Some(&folder) => folder,
                None => {
                    let folder = self.folders.insert_full(self.path(values.slice(row, 1).columns())?).0;
                    self.folder_of_key.insert(key.data().into(), folder);
                    folder
                }
            });
        }
        Ok(folders)
    }

    fn path(&self, values: &[ArrayRef]) -> Result<String> {
        let part = |(field, value): (&Field, &ArrayRef)| {
            let text = cast_array(value, &field.data_type, &DataType::String, &self.semantics)?;
            let text = raw_text::made_valid(&text);
            let text = text.as_string_view().iter().next().flatten();
            Ok(if field.name.is_empty() { text.map(String::from) } else { Some(folder_name(&field.name, text)) })
        };
        self.columns.iter().zip(values).map(part).process_results(|parts| parts.flatten().join("/"))
    }

    /// Empties the sorter. Gives each destination with its rows, in the order in which they came.
    pub fn drain(&mut self) -> impl Iterator<Item = Result<(&Destination, RecordBatch)>> {
        let batches = std::mem::take(&mut self.batches);
        let batch_rows = (batch_bytes() * self.held_rows / self.held_bytes.max(1)).clamp(1, BATCH_ROWS);
        (self.held_rows, self.held_bytes) = (0, 0);
        let pieces = self.destinations.iter().zip(&mut self.rows).flat_map(move |(path, rows)| {
            let rows = std::mem::take(rows);
            let step = rows.len().div_ceil((rows.len() / batch_rows).max(1)).max(1);
            rows.chunks(step).map(|rows| (path, rows.to_vec())).collect_vec()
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
