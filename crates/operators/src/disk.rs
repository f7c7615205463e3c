//! Spill files. They have no name, so the system removes them when they are closed, also after a crash.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use favilla_common::settings::local_folders;
use favilla_common::{Config, Result};
use favilla_events::{Metric, meter};

use crate::batches::used_bytes;
use crate::errors::spill_failed;
use crate::packing::{Codec, Compression, Compressor, Decoder, Encoder};

favilla_common::settings! {
    /// Whether spill files are compressed.
    COMPRESS: bool = "true", key = "spark.shuffle.spill.compress", Startup;
}

/// Where and how rows are spilled.
#[derive(Clone)]
pub struct Disk {
    folders: Arc<[PathBuf]>,
    compression: Compression,
}

impl Disk {
    pub fn new(config: &Config) -> Self {
        Self { folders: local_folders(config).into(), compression: Compression::new(config, COMPRESS) }
    }

    /// A new file in the next of the folders. An error names `owner`, as in `a sort`.
    pub fn create(&self, owner: &'static str) -> Result<Arc<SpillFile>> {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        let folder = self.folders[CREATED.fetch_add(1, Ordering::Relaxed) % self.folders.len()].clone();
        let file = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        let file = file.map_err(|error| spill_failed(owner, folder.display(), error))?;
        Ok(Arc::new(SpillFile { file, length: AtomicU64::new(0), compression: self.compression, owner, folder }))
    }
}

pub struct SpillFile {
    file: File,
    length: AtomicU64,
    compression: Compression,
    owner: &'static str,
    folder: PathBuf,
}

/// One batch in a file, which it keeps open.
#[derive(Clone)]
pub struct Spilled {
    file: Arc<SpillFile>,
    schema: SchemaRef,
    offset: u64,
    stored_bytes: usize,
    raw_bytes: usize,
    checksum: u32,
}

impl SpillFile {
    /// Any number of threads may append at once.
    pub fn append(self: &Arc<Self>, batch: &RecordBatch) -> Result<Spilled> {
        meter::time(Metric::SpillTime, || self.write(batch))
    }

    fn write(self: &Arc<Self>, batch: &RecordBatch) -> Result<Spilled> {
        let (mut encoder, mut compressor) = (Encoder::new(batch.schema_ref())?, Compressor::new(self.compression));
        let (stored, raw_bytes) = compressor.pack(encoder.encode(batch)?);
        let offset = self.length.fetch_add(stored.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(stored, offset).map_err(|error| self.failed(error))?;
        meter::add(Metric::MemorySpillBytes, used_bytes(batch));
        meter::add(Metric::DiskSpillBytes, stored.len());
        let (stored_bytes, checksum) = (stored.len(), crc32fast::hash(stored));
        Ok(Spilled { file: self.clone(), schema: batch.schema(), offset, stored_bytes, raw_bytes, checksum })
    }

    fn failed(&self, error: io::Error) -> favilla_common::Error {
        spill_failed(self.owner, self.folder.display(), error)
    }
}

impl Spilled {
    pub fn read(&self) -> Result<RecordBatch> {
        let message = meter::time(Metric::SpillTime, || self.message()).map_err(|error| self.file.failed(error))?;
        // SAFETY: the checksum shows that these are the bytes which were made of a batch of this schema.
        unsafe { Decoder::new(self.schema.clone()).decode(&message, true) }
    }

    fn message(&self) -> io::Result<Buffer> {
        let mut stored = vec![0; self.stored_bytes];
        self.file.file.read_exact_at(&mut stored, self.offset)?;
        if crc32fast::hash(&stored) != self.checksum {
            return Err(io::Error::other("a block does not match its checksum"));
        }
        Codec::unpack(self.file.compression.codec, &stored, self.raw_bytes)
    }
}
