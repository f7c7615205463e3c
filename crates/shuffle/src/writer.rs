//! Writes the output of one map task.
//!
//! Rows pass two bounded buffers. Batches are gathered and then split into blocks, so that blocks are not tiny. Blocks
//! are held and then written as a run in the order of their partitions, so that a reader needs few ranges of the file.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::errors::internal;
use favilla_common::{Config, Result};
use favilla_events::{Metric, meter};
use favilla_operators::batches::{BATCH_ROWS, COLUMN_OVERHEAD_BYTES, compact, used_bytes};
use favilla_operators::memory::{Reservation, buffer_bytes};
use favilla_operators::packing::{Compression, Compressor, Encoder};

use crate::block::{Format, HEADER_BYTES, Header, fingerprint};
use crate::errors::of_write;
use crate::home::is_folder_name;
use crate::output::{Extent, Place};
use crate::settings::COMPRESS;
use crate::split::split;
use crate::{Home, MapOutput, Size};

const GATHER_BYTES: usize = 16 << 20;
const RUN_BYTES: usize = 32 << 20;
const FILE_BUFFER_BYTES: usize = 256 << 10;
const MAX_BLOCK_ROWS: usize = 2 * BATCH_ROWS;
const MAX_BLOCK_BYTES: usize = 4 << 20;

pub struct Writer {
    home: Arc<Home>,
    format: Format,
    partitions: usize,
    inline_bytes: usize,
    pub(crate) gather_limit: usize,
    pub(crate) run_limit: usize,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    targets: Vec<u32>,
    compressor: Compressor,
    run: Run,
    file: Option<Draft>,
    memory: Reservation,
}

impl Writer {
    /// `attempt` is unique in the shuffle. An output of at most `inline_bytes` makes no file.
    pub fn new(
        home: &Home,
        shuffle: u32,
        attempt: u64,
        partitions: usize,
        inline_bytes: usize,
        config: &Config,
    ) -> Result<Self> {
        if !is_folder_name(&home.application) {
            return Err(internal(format_args!("{:?} cannot name an application's folder", home.application)));
        }
        let compression = Compression::new(config, COMPRESS);
        // One partition is in order as it comes, so holding its blocks gains nothing.
        let run_bytes = if partitions == 1 { FILE_BUFFER_BYTES } else { 2 * buffer_bytes(RUN_BYTES / 2) };
        Ok(Self {
            home: Arc::new(home.clone()),
            format: Format { shuffle, attempt, codec: compression.codec, types: 0 },
            partitions,
            inline_bytes,
            gather_limit: buffer_bytes(GATHER_BYTES),
            run_limit: run_bytes.max(inline_bytes),
            gathered: Vec::new(),
            gathered_bytes: 0,
            targets: Vec::new(),
            compressor: Compressor::new(compression),
            run: Run::default(),
            file: None,
            memory: Reservation::for_buffers("a shuffle"),
        })
    }

    /// `targets` has the partition of each row. Without it they all go to the first.
    pub fn write(&mut self, batch: RecordBatch, targets: Option<Vec<u32>>) -> Result<()> {
        let rows = batch.num_rows();
        match targets {
            _ if rows == 0 => return Ok(()),
            Some(targets) if targets.len() != rows => return Err(internal("A shuffle needs one target for each row")),
            Some(targets) => self.targets.extend(targets),
            None => self.targets.resize(self.targets.len() + rows, 0),
        }
        meter::time(Metric::ShuffleWriteTime, || {
            self.gathered_bytes +=
                used_bytes(&batch) + rows * size_of::<u32>() + batch.num_columns() * COLUMN_OVERHEAD_BYTES;
            self.memory.report(self.gathered_bytes + self.run.payloads.capacity());
            if self.gathered_bytes < self.gather_limit && self.targets.len() < self.partitions * BATCH_ROWS {
                self.gathered.push(compact(batch)?);
                return Ok(());
            }
            self.gathered.push(batch);
            self.make_blocks()
        })
    }

    pub fn finish(mut self) -> Result<MapOutput> {
        meter::time(Metric::ShuffleWriteTime, || {
            self.make_blocks()?;
            let place = if self.file.is_none() && self.run.bytes() <= self.inline_bytes {
                let mut bytes = Vec::with_capacity(self.run.bytes());
                self.run.write(&mut bytes, &self.format).map_err(internal)?;
                Place::Inline(bytes.into())
            } else {
                self.write_run()?.is_finished = true;
                Place::File(self.home.clone())
            };
            let mut index = std::mem::take(&mut self.run.index);
            index.sort_by_key(|extent| extent.partition);
            let size: Size = index.iter().map(|extent| extent.size).sum();
            meter::add(Metric::ShuffleWriteBytes, size.bytes);
            meter::add(Metric::ShuffleWriteRows, size.rows);
            Ok(MapOutput { format: self.format, place, index: index.into() })
        })
    }

    fn make_blocks(&mut self) -> Result<()> {
        if self.gathered.is_empty() {
            return Ok(());
        }
        let (rows, spans) = split(&std::mem::take(&mut self.gathered), &self.targets, self.partitions)?;
        let row_bytes = std::mem::take(&mut self.gathered_bytes).div_ceil(self.targets.len());
        let max_rows = (MAX_BLOCK_BYTES / row_bytes).clamp(1, MAX_BLOCK_ROWS);
        self.targets.clear();
        self.format.types = fingerprint(rows.schema_ref());
        let mut encoder = Encoder::new(rows.schema_ref())?;
        for (partition, span) in spans {
            let step = span.len().div_ceil(span.len().div_ceil(max_rows));
            for start in span.clone().step_by(step) {
                let block = rows.slice(start, step.min(span.end - start));
                let (stored, raw_bytes) = self.compressor.pack(encoder.encode(&block)?);
                self.run.push(partition, &block, stored, raw_bytes);
            }
        }
        if self.run.bytes() > self.run_limit {
            self.write_run()?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> Result<&mut Draft> {
        let failed = |error| of_write(&self.home.root, error);
        let draft = match self.file.take() {
            Some(draft) => draft,
            None => Draft::create(self.home.file(self.format.shuffle, self.format.attempt)).map_err(failed)?,
        };
        let draft = self.file.insert(draft);
        self.run.write(BufWriter::with_capacity(FILE_BUFFER_BYTES, &draft.file), &self.format).map_err(failed)?;
        Ok(draft)
    }
}

/// The blocks that wait to be written, and the index of those that have been.
#[derive(Default)]
struct Run {
    blocks: Vec<HeldBlock>,
    payloads: Vec<u8>,
    index: Vec<Extent>,
}

struct HeldBlock {
    partition: u32,
    /// In [`Run::payloads`].
    start: usize,
    header: Header,
    size: Size,
}

impl Run {
    fn bytes(&self) -> usize {
        self.payloads.len() + HEADER_BYTES * self.blocks.len()
    }

    fn push(&mut self, partition: u32, rows: &RecordBatch, stored: &[u8], raw_bytes: usize) {
        let bytes = (HEADER_BYTES + stored.len()) as u64;
        let size = Size { rows: rows.num_rows() as u64, bytes, memory_bytes: used_bytes(rows) as u64 };
        let header = Header::new(stored, raw_bytes);
        self.blocks.push(HeldBlock { partition, start: self.payloads.len(), header, size });
        self.payloads.extend_from_slice(stored);
    }

    /// Appends the blocks to `sink`, which has received all earlier runs.
    fn write(&mut self, mut sink: impl Write, format: &Format) -> io::Result<()> {
        self.blocks.sort_by_key(|block| block.partition);
        for HeldBlock { partition, start, header, size } in self.blocks.drain(..) {
            let offset = self.index.last().map_or(0, |last| last.offset + last.size.bytes);
            sink.write_all(&header.to_bytes(format, offset))?;
            sink.write_all(&self.payloads[start..start + header.stored])?;
            match self.index.last_mut() {
                Some(last) if last.partition == partition => last.size += size,
                _ => self.index.push(Extent { partition, offset, size }),
            }
        }
        self.payloads.clear();
        sink.flush()
    }
}

/// A file that is removed unless it was finished.
struct Draft {
    path: PathBuf,
    file: File,
    is_finished: bool,
}

impl Draft {
    fn create(path: PathBuf) -> io::Result<Self> {
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        Ok(Self { file: File::create(&path)?, path, is_finished: false })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_finished {
            // If this fails, the file goes with its shuffle.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
