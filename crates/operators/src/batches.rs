//! Building, merging, trimming and encoding record batches.

use std::sync::Arc;
use std::task::{Poll, ready};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericByteViewArray, ListArray, MapArray, RecordBatch, RecordBatchOptions,
    StructArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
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

/// What a batch costs beyond its values, for each column.
pub const COLUMN_OVERHEAD_BYTES: usize = 256;

/// The size at which a batch is full, however few its rows.
pub fn batch_bytes() -> usize {
    crate::memory::buffer_bytes(8 << 20)
}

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

pub fn keep_rows(batch: &RecordBatch, keep: BooleanBuffer) -> Result<RecordBatch> {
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
        while !paused && large.is_none() && run_rows < rows && run_bytes < batch_bytes() / 2 {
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
pub fn used_bytes(batch: &RecordBatch) -> usize {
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
pub fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    assemble(batch.schema_ref(), batch.columns().iter().map(compact_column).collect::<Result<_>>()?, batch.num_rows())
}

/// One compact batch. Each column of the parts is freed once it is copied.
pub fn concat(schema: &SchemaRef, parts: Vec<RecordBatch>) -> Result<RecordBatch> {
    if parts.is_empty() {
        return Ok(RecordBatch::new_empty(schema.clone()));
    }
    let rows = parts.iter().map(RecordBatch::num_rows).sum();
    let mut parts: Vec<_> = parts.into_iter().map(|part| part.into_parts().1.into_iter()).collect();
    let column = |_| {
        let pieces: Vec<_> = parts.iter_mut().filter_map(Iterator::next).collect();
        let whole = arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        drop(pieces);
        compact_column(&whole)
    };
    assemble(schema, (0..schema.fields().len()).map(column).collect::<Result<_>>()?, rows)
}

fn compact_column(array: &ArrayRef) -> Result<ArrayRef> {
    const SLACK_BYTES: usize = 4096;
    /// Arrow copies the list of buffers into every array that is taken from this one.
    const MAX_BUFFERS: usize = 16;
    fn compact_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        let used = 16 * views.len() + views.total_buffer_bytes_used();
        let is_wasteful =
            views.data_buffers().len() > MAX_BUFFERS || views.get_buffer_memory_size() > 2 * used + SLACK_BYTES;
        Arc::new(if is_wasteful { views.gc() } else { views.clone() })
    }
    Ok(match array.data_type() {
        Arrow::Utf8View => compact_views(array.as_string_view()),
        Arrow::BinaryView => compact_views(array.as_binary_view()),
        nested if nested.is_nested() && array.get_buffer_memory_size() > 2 * bytes_of(array) + SLACK_BYTES => {
            trim_column(&copy_rows(array)?)?
        }
        other => match other.primitive_width() {
            Some(width) if array.get_buffer_memory_size() > 2 * width * array.len() + SLACK_BYTES => copy_rows(array)?,
            _ => array.clone(),
        },
    })
}

fn copy_rows(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(take(array, &UInt32Array::from_iter_values(0..array.len() as u32), None)?)
}

/// Drops the text of other rows, at any depth. IPC writes all the buffers of a view array, however little it uses.
pub fn trim(batch: &RecordBatch) -> Result<RecordBatch> {
    assemble(batch.schema_ref(), batch.columns().iter().map(trim_column).collect::<Result<_>>()?, batch.num_rows())
}

fn trim_column(array: &ArrayRef) -> Result<ArrayRef> {
    fn trim_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        // Rows that share their text need fewer bytes as they are.
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
        Arc::new(if held > 0 && held > views.total_buffer_bytes_used() { views.gc() } else { views.clone() })
    }
    fn trim_entries(offsets: &OffsetBuffer<i32>, entries: &dyn Array) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
        let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
        let offsets = OffsetBuffer::new(offsets.iter().map(|offset| offset - start).collect());
        Ok((offsets, trim_column(&entries.slice(start as usize, (end - start) as usize))?))
    }
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        Arrow::Utf8View => trim_views(array.as_string_view()),
        Arrow::BinaryView => trim_views(array.as_binary_view()),
        Arrow::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(trim_column).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?)
        }
        Arrow::List(field) => {
            let list = array.as_list::<i32>();
            let (offsets, values) = trim_entries(list.offsets(), list.values())?;
            Arc::new(ListArray::try_new(field.clone(), offsets, values, nulls)?)
        }
        Arrow::Map(field, is_sorted) => {
            let (offsets, entries) = trim_entries(array.as_map().offsets(), array.as_map().entries())?;
            Arc::new(MapArray::try_new(field.clone(), offsets, entries.as_struct().clone(), nulls, *is_sorted)?)
        }
        _ => array.clone(),
    })
}

/// The batches as an Arrow IPC stream.
pub fn encode(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    for batch in batches {
        writer.write(&trim(batch)?)?;
    }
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
