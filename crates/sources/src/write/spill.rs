//! Sorted rows that wait on disk, so that a task with more folders than open files still gives each one file.

use std::fs::File;
use std::io::{BufWriter, Seek};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use favilla_common::settings::local_folders;
use favilla_common::{Config, Result};
use favilla_operators::batches::trim;
use indexmap::IndexMap;

use super::folders::Destination;
use crate::errors::write_failed;

pub struct Spill {
    /// The file has no name, so it goes with the process.
    file: FileWriter<BufWriter<File>>,
    /// For each destination, the positions of its batches in the file.
    batches: IndexMap<Destination, Vec<usize>>,
    count: usize,
}

fn failed(error: impl std::fmt::Display) -> favilla_common::Error {
    write_failed(format_args!("a temporary file in spark.local.dir failed: {error}"))
}

impl Spill {
    pub fn new(schema: &Schema, config: &Config) -> Result<Self> {
        let folder = &local_folders(config)[0];
        let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map_err(failed)?;
        Ok(Self {
            file: FileWriter::try_new_buffered(file, schema).map_err(failed)?,
            batches: IndexMap::new(),
            count: 0,
        })
    }

    pub fn push(&mut self, destination: &Destination, batch: &RecordBatch) -> Result<()> {
        self.file.write(&trim(batch)?).map_err(failed)?;
        self.batches.entry(destination.clone()).or_default().push(self.count);
        self.count += 1;
        Ok(())
    }

    /// All the rows, one destination after another, and in the order in which they came.
    pub fn replay(self) -> Result<impl Iterator<Item = Result<(Destination, RecordBatch)>>> {
        let mut file = self.file.into_inner().map_err(failed)?.into_inner().map_err(failed)?;
        file.rewind().map_err(failed)?;
        let mut reader = FileReader::try_new(file, None).map_err(failed)?;
        let places = self.batches.into_iter().flat_map(|(to, all)| all.into_iter().map(move |at| (to.clone(), at)));
        Ok(places.map(move |(destination, at)| {
            reader.set_index(at).map_err(failed)?;
            Ok((destination, reader.next().ok_or_else(|| failed("it is cut short"))?.map_err(failed)?))
        }))
    }
}
