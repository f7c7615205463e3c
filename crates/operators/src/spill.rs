//! The files that DataFusion's sort and aggregation spill to, metered to the task that writes them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use datafusion_common::Result;
use datafusion_execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};
use datafusion_execution::{SpillFile, SpillWriter, TempFileFactory};
use favilla_events::Metric;
use favilla_events::meter::Meter;
use futures::stream::BoxStream;

use crate::from_datafusion;

pub fn disks(folders: &[PathBuf]) -> favilla_common::Result<DiskManagerBuilder> {
    // Only this mode waits for the first spill to make its folder.
    let mode = if folders == [std::env::temp_dir()] {
        DiskManagerMode::OsTmpDirectory
    } else {
        // DataFusion makes no parents, and fails if another process makes the folder just before it does.
        folders.iter().try_for_each(std::fs::create_dir_all).map_err(favilla_common::errors::internal)?;
        DiskManagerMode::Directories(folders.to_vec())
    };
    let unlimited = || DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX);
    let files = Files(Arc::new(unlimited().with_mode(mode).build().map_err(from_datafusion)?));
    Ok(unlimited().with_temp_file_factory(Arc::new(files)))
}

struct Files(Arc<DiskManager>);

impl TempFileFactory for Files {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(File(self.0.create_tmp_file(description)?)))
    }
}

struct File(Arc<dyn SpillFile>);

impl SpillFile for File {
    fn path(&self) -> Option<&Path> {
        self.0.path()
    }

    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.0.read_stream()
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer { file: self.0.open_writer()?, meter: Meter::current() }))
    }
}

struct Writer {
    file: Box<dyn SpillWriter>,
    meter: Meter,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        // Spills are not compressed, so they have the same size in memory and on disk.
        self.meter.add(Metric::MemorySpillBytes, written);
        self.meter.add(Metric::DiskSpillBytes, written);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        self.file.finish()
    }
}
