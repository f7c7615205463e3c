//! Building, merging, trimming and encoding record batches.

use std::sync::Arc;
use std::task::{Poll, ready};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch, take};
use arrow::datatypes::{ByteViewType, DataType as Arrow, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use favilla_common::{Result, layout};
use favilla_plan::Column;
use futures::{StreamExt, stream};

use crate::Batches;

/// The usual number of rows in a batch.
pub const BATCH_ROWS: usize = 8192;

/// Merging stops at this size, however few the rows.
const MAX_MERGED_BYTES: usize = 32 << 20;

pub fn schema_of(columns: &[Column]) -> SchemaRef {
    layout::batch_schema(columns.iter().map(|column| &column.data_type))
}

/// A batch that keeps its number of rows even without columns.
pub fn assemble(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The columns at `positions`, as a batch of `schema`.
pub(crate) fn pick(batch: &RecordBatch, positions: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
    assemble(schema, positions.iter().map(|&i| batch.column(i).clone()).collect(), batch.num_rows())
}

pub(crate) fn take_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| take(column, rows, None)).collect::<Result<_, _>>()?;
    assemble(batch.schema_ref(), columns, rows.len())
}

pub(crate) fn keep_rows(batch: &RecordBatch, keep: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &BooleanArray::new(keep, None))?)
}

/// Joins runs of batches until they have `rows` rows. Larger batches pass untouched, and the order is kept.
///
/// A run also ends when the input pauses, as it does after each time slice, so a limit above rare matches ends early.
pub(crate) fn merge_small(input: Batches, rows: usize) -> Batches {
    let (mut input, mut run, mut large) = (input.fuse(), Vec::<RecordBatch>::new(), None);
    Box::pin(stream::poll_fn(move |context| {
        let (mut run_rows, mut run_bytes) = (0, 0);
        let paused = !run.is_empty();
        while !paused && large.is_none() && run_rows < rows && run_bytes < MAX_MERGED_BYTES {
            match ready!(input.poll_next_unpin(context)?) {
                Some(batch) if batch.num_rows() >= rows => large = Some(batch),
                Some(batch) if batch.num_rows() > 0 => {
                    run_rows += batch.num_rows();
                    run_bytes += used_bytes(&batch);
                    run.push(batch);
                }
                Some(_) => {}
                None => break,
            }
        }
        Poll::Ready(match std::mem::take(&mut run).as_slice() {
            [] => large.take().map(Ok),
            [only] => Some(Ok(only.clone())),
            run => Some(concat_batches(run[0].schema_ref(), run).map_err(Into::into)),
        })
    }))
}

/// About the bytes that the rows need, which for a slice is less than the buffers that it holds.
pub(crate) fn used_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(bytes_of).sum()
}

/// The bytes that a column's own rows take, leaving out the rest of any buffers that it shares.
pub fn bytes_of(array: &ArrayRef) -> usize {
    match array.data_type() {
        Arrow::Utf8View => array.len() * size_of::<u128>() + array.as_string_view().total_buffer_bytes_used(),
        Arrow::BinaryView => array.len() * size_of::<u128>() + array.as_binary_view().total_buffer_bytes_used(),
        Arrow::Struct(_) => array.as_struct().columns().iter().map(bytes_of).sum(),
        Arrow::List(_) => bytes_of_entries(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
        Arrow::Map(..) => {
            let map = array.as_map();
            bytes_of_entries(map.value_offsets(), map.keys()) + bytes_of_entries(map.value_offsets(), map.values())
        }
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}

fn bytes_of_entries(offsets: &[i32], entries: &ArrayRef) -> usize {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    size_of_val(offsets) + bytes_of(&entries.slice(start, end - start))
}

/// Copies the columns that hold on to buffers much larger than their rows. Call it on batches that are kept.
pub(crate) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    const SLACK_BYTES: usize = 4096;
    /// Arrow copies the list of buffers into every array that is taken from this one.
    const MAX_BUFFERS: usize = 16;
    fn compact_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        let used = 16 * views.len() + views.total_buffer_bytes_used();
        let is_wasteful =
            views.data_buffers().len() > MAX_BUFFERS || views.get_buffer_memory_size() > 2 * used + SLACK_BYTES;
        Arc::new(if is_wasteful { views.gc() } else { views.clone() })
    }
    let compact_column = |array: &ArrayRef| -> Result<ArrayRef> {
        Ok(match array.data_type() {
            Arrow::Utf8View => compact_views(array.as_string_view()),
            Arrow::BinaryView => compact_views(array.as_binary_view()),
            other => match other.primitive_width() {
                Some(width) if array.get_buffer_memory_size() > 2 * width * array.len() + SLACK_BYTES => {
                    take(array, &UInt32Array::from_iter_values(0..array.len() as u32), None)?
                }
                _ => array.clone(),
            },
        })
    };
    assemble(batch.schema_ref(), batch.columns().iter().map(compact_column).collect::<Result<_>>()?, batch.num_rows())
}

/// The batches as an Arrow IPC stream.
pub fn encode(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

pub fn decode(bytes: &[u8]) -> Result<Vec<RecordBatch>> {
    Ok(StreamReader::try_new(bytes, None)?.collect::<Result<_, _>>()?)
}

/// `take`, also from an empty array, where every index is NULL.
pub(crate) fn take_or_null(values: &ArrayRef, indices: &UInt32Array) -> Result<ArrayRef> {
    Ok(if values.is_empty() {
        arrow::array::new_null_array(values.data_type(), indices.len())
    } else {
        take(values, indices, None)?
    })
}
