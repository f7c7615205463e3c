//! A stable sort for a partition that fits in memory.
//!
//! Keys become bytes that compare in order. A piece of them and the row's number share one integer, so nearly all of
//! the work is sorting plain integers. Rows that tie are then sorted by their next piece.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use arrow::row::Rows;
use datafusion_execution::memory_pool::MemoryReservation;
use favilla_common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::KeyEncoder;
use crate::Batches;
use crate::batches::{compact, take_rows, used_bytes};
use crate::leaves::pieces;

/// The sort cannot be interrupted, so it takes on only as much as it finishes within about a second.
const MAX_ROWS: usize = 4_000_000;
const MAX_BYTES: usize = 1 << 30;

/// About what a row's key and place need.
const KEY_BYTES_PER_ROW: usize = 64;

/// The bytes of a `u128` that are left beside a row's number.
const PIECE_BYTES: usize = 12;

pub(super) enum Outcome {
    Sorted(Batches),
    /// All of the input, unsorted.
    TooLarge(Batches),
}

pub(super) async fn sort(mut input: Batches, encoder: &KeyEncoder, memory: MemoryReservation) -> Result<Outcome> {
    let (mut batches, mut rows) = (Vec::<RecordBatch>::new(), 0);
    while let Some(batch) = input.try_next().await? {
        let bytes = 2 * used_bytes(&batch) + KEY_BYTES_PER_ROW * batch.num_rows();
        rows += batch.num_rows();
        batches.push(batch);
        if rows > MAX_ROWS || memory.size() > MAX_BYTES || memory.try_grow(bytes).is_err() {
            return Ok(Outcome::TooLarge(stream::iter(batches).map(Ok).chain(input).boxed()));
        }
    }
    let Some(first) = batches.first() else { return Ok(Outcome::Sorted(stream::empty().boxed())) };
    let all = concat_batches(first.schema_ref(), &batches)?;
    drop(batches);
    let all = compact(all)?;
    let order = sorted_order(&encoder.encode(&all)?);
    let sorted = pieces(0..rows).map(move |rows| {
        let _held = &memory;
        take_rows(&all, &order.slice(rows.start, rows.len()))
    });
    Ok(Outcome::Sorted(stream::iter(sorted).boxed()))
}

/// No key is a prefix of another, so padding with zeros changes no comparison, and keys that tie end together.
fn sorted_order(keys: &Rows) -> UInt32Array {
    let key = |item: u128| keys.row(item as u32 as usize).data();
    let mut items: Vec<u128> = (0..keys.num_rows() as u128).collect();
    let mut ties = vec![(0..items.len(), 0)];
    while let Some((rows, offset)) = ties.pop() {
        let tied = &mut items[rows.clone()];
        for item in tied.iter_mut() {
            let rest = &key(*item)[offset..];
            *item = (leading(rest) >> 32 << 32) | u128::from(*item as u32);
        }
        tied.sort_unstable();
        let mut start = rows.start;
        for run in tied.chunk_by(|a, b| a >> 32 == b >> 32) {
            if run.len() > 1 && key(run[0]).len() > offset + PIECE_BYTES {
                ties.push((start..start + run.len(), offset + PIECE_BYTES));
            }
            start += run.len();
        }
    }
    UInt32Array::from_iter_values(items.into_iter().map(|item| item as u32))
}

/// The first bytes as a number, padded with zeros. Two loads that overlap are much faster than a loop.
fn leading(bytes: &[u8]) -> u128 {
    let bytes = &bytes[..bytes.len().min(16)];
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|half| u128::from(u64::from_be_bytes(half)));
            first << 64 | last << (8 * (16 - bytes.len()))
        }
        _ => {
            u128::from(bytes.iter().zip((0..8).rev()).map(|(&byte, place)| u64::from(byte) << (8 * place)).sum::<u64>())
                << 64
        }
    }
}
