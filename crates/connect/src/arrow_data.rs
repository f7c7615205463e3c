//! The rows that a client sends.

use arrow::ipc::reader::StreamReader;
use bytes::Bytes;
use favilla_common::layout::{self, Direction};
use favilla_common::{DataType, Fields, Result};
use favilla_engine::Table;
pub use favilla_operators::wire::Encoder;
use favilla_operators::wire::conform;
use favilla_plan::LocalData;
use itertools::Itertools;

use crate::errors::invalid_request;

/// Clients upload batches of about a thousand rows, which are too small to run fast.
const LOCAL_BATCH_ROWS: usize = 8192;

/// Reads a client's rows, from one or more streams. Without a schema, the streams' own is used.
pub fn decode(streams: &[Bytes], schema: Option<Fields>) -> Result<Table> {
    let unreadable = |error| invalid_request(format_args!("its Arrow data cannot be read ({error})"));
    let readers: Vec<_> =
        streams.iter().map(|data| StreamReader::try_new(&data[..], None)).try_collect().map_err(unreadable)?;
    let schema: Fields = match (schema, readers.first()) {
        (Some(schema), _) => schema,
        (None, Some(reader)) => {
            reader.schema().fields().iter().map(|field| layout::spark_field(field)).try_collect()?
        }
        (None, None) => return Err(invalid_request("local data has neither rows nor a schema")),
    };
    let target = layout::batch_schema(schema.iter().map(|field| &field.data_type));
    let (mut batches, mut pending, mut pending_rows) = (vec![], vec![], 0);
    let mut incoming = readers.into_iter().flatten().peekable();
    while let Some(batch) = incoming.next() {
        let batch = batch.map_err(unreadable)?;
        if batch.num_columns() != schema.len() {
            return Err(invalid_request(format_args!(
                "its data has {} columns and its schema {}",
                batch.num_columns(),
                schema.len()
            )));
        }
        pending_rows += batch.num_rows();
        pending.push(conform(&batch, &target, Direction::In).map_err(|_| {
            let given = batch.schema().fields().iter().map(|field| field.data_type().to_string()).join(", ");
            invalid_request(format_args!("its data ({given}) does not fit {}", DataType::Struct(schema.clone())))
        })?);
        if pending_rows >= LOCAL_BATCH_ROWS || incoming.peek().is_none() {
            let merged = match &std::mem::take(&mut pending)[..] {
                [only] => only.clone(),
                several => arrow::compute::concat_batches(&target, several)?,
            };
            batches.extend(
                (0..pending_rows)
                    .step_by(2 * LOCAL_BATCH_ROWS)
                    .map(|at| merged.slice(at, (pending_rows - at).min(2 * LOCAL_BATCH_ROWS))),
            );
            pending_rows = 0;
        }
    }
    Ok(Table { schema, data: LocalData(batches.into()) })
}
