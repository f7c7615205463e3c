//! One batch as one Arrow IPC message, without its schema.

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::FileDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::ipc::{Block, MetadataVersion};
use bytes::Buf;
use favilla_common::Result;
use favilla_common::errors::internal;

use crate::batches::{assemble, trim};

/// Enough for the widest values, so that decoding copies nothing.
const ALIGNMENT: usize = 16;

/// Turns batches of one schema into messages.
pub struct Encoder(StreamWriter<Vec<u8>>);

impl Encoder {
    pub fn new(schema: &Schema) -> Result<Self> {
        let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
        Ok(Self(StreamWriter::try_new_with_options(Vec::new(), schema, options)?))
    }

    pub fn encode(&mut self, batch: &RecordBatch) -> Result<&[u8]> {
        self.0.get_mut().clear();
        self.0.write(&trim(batch)?)?;
        Ok(self.0.get_ref())
    }
}

pub struct Decoder(SchemaRef);

impl Decoder {
    pub fn new(schema: SchemaRef) -> Self {
        Self(schema)
    }

    /// # Safety
    /// If it `is_trusted`, the message must be what an [`Encoder`] made of a batch with the same types.
    pub unsafe fn decode(&self, message: &Buffer, is_trusted: bool) -> Result<RecordBatch> {
        // A message starts with a marker and the length of its metadata.
        let metadata_bytes = 8 + (&message[4..8]).get_i32_le();
        let block = Block::new(0, metadata_bytes, message.len() as i64 - i64::from(metadata_bytes));
        // SAFETY: the caller vouches for the message.
        let decoder = unsafe { FileDecoder::new(self.0.clone(), MetadataVersion::V5).with_skip_validation(is_trusted) };
        let batch = decoder.read_record_batch(&block, message)?.ok_or_else(|| internal("A block is empty"))?;
        assemble(&self.0, batch.columns().to_vec(), batch.num_rows())
    }
}
