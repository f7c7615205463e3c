//! One task of a write: puts a partition's rows into staged files, under names that no other attempt uses.

use std::collections::{HashMap, VecDeque};

use arrow::array::RecordBatch;
use favilla_common::layout::batch_schema;
use favilla_common::{Config, Error, Fields, Options, Result};
use favilla_events::{Metric, meter};
use favilla_operators::disk::Disk;
use favilla_operators::memory::Reservation;
use favilla_operators::store::{Block, Store};
use favilla_plan::WrittenFile;
use futures::{Stream, StreamExt};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::folders::{Destination, Sorter};
use crate::format::{self, FileWriter, WriterFactory};
use crate::listing::zoned;
use crate::store::{Closing, Location, OutputFile};
use crate::{bucket, errors, evaluate};

favilla_common::settings! {
    /// The most that a writing task holds in memory to sort into partition folders and buckets.
    SORT_BYTES: favilla_common::config::Bytes = "134217728b", key = "spark.favilla.write.sortBytes";
}

const OWNER: &str = "a write";

/// How many files a task keeps open, and the most that they buffer together.
const MAX_OPEN_FILES: usize = 64;
const MAX_BUFFERED_BYTES: usize = 256 << 20;
/// How many closed files may still be on their way to a store.
const MAX_CLOSING_FILES: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteTask {
    pub(super) format: String,
    pub(super) target: Location,
    pub(super) staging: Location,
    pub(super) schema: Fields,
    pub(super) data_columns: Vec<usize>,
    pub(super) partition_columns: Vec<usize>,
    /// The columns that choose a bucket, and the number of buckets.
    pub(super) buckets: Option<(Vec<usize>, usize)>,
    pub(super) max_rows: usize,
    pub(super) options: Options,
    pub(super) config: Config,
}

impl WriteTask {
    /// Errors of `input` pass through unchanged.
    pub async fn run(
        &self,
        partition: usize,
        mut input: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<Vec<WrittenFile>> {
        let fields = |columns: &[usize]| -> Fields { columns.iter().map(|&i| self.schema[i].clone()).collect() };
        let data_schema = fields(&self.data_columns);
        let data_layout = batch_schema(data_schema.iter().map(|field| &field.data_type));
        let data = |batch: &RecordBatch| {
            let columns = self.data_columns.iter().map(|&column| batch.column(column).clone()).collect();
            evaluate::batch(&data_layout, columns, batch.num_rows())
        };
        let factory =
            format::lookup(Some(&self.format), &self.config)?.writer(&data_schema, &self.options, &self.config)?;
        let mut files = Files::new(self, partition, factory);

        if !self.is_sorted_out() {
            let root = Destination::default();
            // The first partition leaves a file even if it has no rows, so that the schema can be read back.
            if partition == 0 && self.staging != self.target {
                files.open(&root).map_err(|error| self.failed(error))?;
            }
            while let Some(batch) = input.next().await {
                files.write(&root, &data(&batch?)?).map_err(|error| self.failed(error))?;
            }
        } else {
            let mut sorter = Sorter::new(&fields(&self.partition_columns), &zoned(&self.options, &self.config)?)?;
            let (sort_bytes, mut memory) = (self.config.get(SORT_BYTES).0 as usize, Reservation::new(OWNER));
            let (store, mut waiting) = (Store::new(OWNER, &Disk::new(&self.config)), Waiting::new());
            while let Some(batch) = input.next().await {
                let batch = batch?;
                let bucket_of_rows = |(keys, count): &(Vec<usize>, usize)| {
                    bucket::of_rows(batch.project(keys)?.columns(), batch.num_rows(), *count)
                };
                let buckets = self.buckets.as_ref().map(bucket_of_rows).transpose()?;
                sorter.push(&batch.project(&self.partition_columns)?, buckets, data(&batch)?)?;
                let is_full = sorter.held_bytes() > sort_bytes || !memory.try_resize(sorter.held_bytes());
                // While every file can stay open, rows are best passed on before they leave the processor's cache.
                if sorter.destinations() <= MAX_OPEN_FILES && (is_full || sorter.has_full_batches()) {
                    self.flush(&mut sorter, &mut files).await?;
                } else if is_full {
                    set_aside(&mut sorter, &store, &mut waiting).await?;
                }
            }
            if !waiting.is_empty() {
                set_aside(&mut sorter, &store, &mut waiting).await?;
                memory.shrink_to(0);
            }
            for (destination, blocks) in waiting {
                for block in blocks {
                    files.write(&destination, &block.read()?).map_err(|error| self.failed(error))?;
                    tokio::task::coop::consume_budget().await;
                }
                files.complete(&destination).map_err(|error| self.failed(error))?;
            }
            self.flush(&mut sorter, &mut files).await?;
        }
        files.finish().map_err(|error| self.failed(error))
    }

    /// Whether a row's values decide its file.
    fn is_sorted_out(&self) -> bool {
        !self.partition_columns.is_empty() || self.buckets.is_some()
    }

    async fn flush(&self, sorter: &mut Sorter, files: &mut Files<'_>) -> Result<()> {
        for piece in sorter.drain() {
            let (destination, batch) = piece?;
            files.write(destination, &batch).map_err(|error| self.failed(error))?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn failed(&self, error: Error) -> Error {
        match error.is("FAVILLA_WRITE_FAILED") || error.is("FAVILLA_STORAGE_ERROR") {
            true if self.staging.is_local() && self.staging.exists().is_ok_and(|exists| !exists) => {
                errors::write_superseded(&self.target)
            }
            true => errors::task_write_failed(&self.target, &error.message),
            false => error,
        }
    }
}

/// Sorted rows that wait, so that a task with more folders than open files still gives each one file.
type Waiting = IndexMap<Destination, Vec<Block>>;

async fn set_aside(sorter: &mut Sorter, store: &Store, waiting: &mut Waiting) -> Result<()> {
    for piece in sorter.drain() {
        let (destination, batch) = piece?;
        waiting.entry(destination.clone()).or_default().push(store.write(batch)?);
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

/// The files of one attempt.
struct Files<'a> {
    task: &'a WriteTask,
    factory: Box<dyn WriterFactory>,
    /// The start of every file's name.
    stem: String,
    /// The most recently opened is last.
    open: IndexMap<Destination, OpenFile>,
    files_in_folder: HashMap<Destination, usize>,
    closing: VecDeque<Closing>,
    /// Every file that was created, until the attempt has succeeded.
    unfinished: Vec<Location>,
    written: Vec<WrittenFile>,
    memory: Reservation,
}

struct OpenFile {
    writer: Box<dyn FileWriter>,
    output: OutputFile,
    path: String,
    rows: usize,
}

impl<'a> Files<'a> {
    fn new(task: &'a WriteTask, partition: usize, factory: Box<dyn WriterFactory>) -> Self {
        let stem = format!("part-{partition:05}-{}", uuid::Uuid::new_v4());
        Self {
            task,
            factory,
            stem,
            open: IndexMap::new(),
            files_in_folder: HashMap::new(),
            closing: VecDeque::new(),
            unfinished: Vec::new(),
            written: Vec::new(),
            memory: Reservation::new(OWNER),
        }
    }

    fn write(&mut self, destination: &Destination, batch: &RecordBatch) -> Result<()> {
        let mut done = 0;
        while done < batch.num_rows() {
            let position = self.open.get_index_of(destination).map_or_else(|| self.open(destination), Ok)?;
            let file = &mut self.open[position];
            let rows = (batch.num_rows() - done).min(self.task.max_rows - file.rows);
            file.writer.write(&batch.slice(done, rows))?;
            file.rows += rows;
            done += rows;
            if file.rows == self.task.max_rows {
                self.close(position)?;
            }
        }
        self.fit_in_memory()
    }

    /// Ends the largest row groups early. An upload's buffer goes only with its file, whose folder then gets another.
    fn fit_in_memory(&mut self) -> Result<()> {
        loop {
            let sizes = self.open.values().map(|file| [file.writer.buffered_bytes(), file.output.buffered_bytes()]);
            let total = sizes.clone().flatten().sum();
            if total <= MAX_BUFFERED_BYTES && self.memory.try_resize(total) {
                return Ok(());
            }
            let Some((largest, [own, upload])) = sizes.enumerate().max_by_key(|(_, [own, upload])| own + upload) else {
                return Ok(());
            };
            let writer = &mut self.open[largest].writer;
            if own > upload {
                writer.flush()?;
            }
            if writer.buffered_bytes() >= own {
                if self.open.len() == 1 || own > upload {
                    self.memory.report(total);
                    return Ok(());
                }
                self.close(largest)?;
            }
        }
    }

    /// No more rows will come for `destination`.
    fn complete(&mut self, destination: &Destination) -> Result<()> {
        self.open.get_index_of(destination).map_or(Ok(()), |position| self.close(position))
    }

    fn open(&mut self, destination: &Destination) -> Result<usize> {
        let folder = &destination.folder;
        // Folders come round in the same order, so closing the newest file lets all the others stay open.
        if self.open.len() == MAX_OPEN_FILES {
            self.close(MAX_OPEN_FILES - 1)?;
        }
        // One level at a time: this fails, and leaves nothing, if the write was undone and its staging folder is gone.
        let mut parent = self.task.staging.clone();
        for part in folder.split_terminator('/') {
            parent = parent.join(part);
            parent.create_folder_if_absent()?;
        }
        let count = self.files_in_folder.entry(destination.clone()).or_default();
        let bucket = destination.bucket.map(bucket::name_part).unwrap_or_default();
        let separator = if self.task.is_sorted_out() { '.' } else { '-' };
        let name = format!("{}{bucket}{separator}c{count:03}{}", self.stem, self.factory.extension());
        *count += 1;
        let location = parent.join(&name);
        let output = location.create()?;
        self.unfinished.push(location);
        let writer = self.factory.create(Box::new(output.clone()))?;
        let path = if folder.is_empty() { name } else { format!("{folder}/{name}") };
        Ok(self.open.insert_full(destination.clone(), OpenFile { writer, output, path, rows: 0 }).0)
    }

    fn close(&mut self, position: usize) -> Result<()> {
        if let Some((_, OpenFile { writer, output, path, rows })) = self.open.shift_remove_index(position) {
            let summary = writer.summary();
            writer.finish()?;
            let closing = output.close()?;
            let bytes = closing.bytes();
            self.closing.push_back(closing);
            if self.closing.len() > MAX_CLOSING_FILES {
                self.closing.pop_front().map(Closing::wait).transpose()?;
            }
            meter::add(Metric::OutputRows, rows);
            meter::add(Metric::OutputBytes, bytes);
            self.written.push(WrittenFile { path, rows: rows as u64, bytes, summary });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<WrittenFile>> {
        (0..self.open.len()).rev().try_for_each(|position| self.close(position))?;
        self.closing.drain(..).try_for_each(|file| file.wait().map(drop))?;
        self.unfinished.clear();
        Ok(std::mem::take(&mut self.written))
    }
}

/// A failed attempt gives its space on the disk back, since a write without a journal has nobody else to do that.
impl Drop for Files<'_> {
    fn drop(&mut self) {
        for file in self.unfinished.iter().filter(|file| file.is_local()) {
            file.delete().ok();
        }
    }
}
