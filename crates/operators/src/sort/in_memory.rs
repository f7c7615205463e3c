//! A stable sort for rows that fit in memory.
//!
//! Keys become bytes that compare in order. A piece of them and the row's number share one integer, so nearly all of
//! the work is sorting plain integers. Rows that tie are then sorted by their next piece.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::row::Rows;
use favilla_common::Result;

use super::KeyEncoder;
use crate::batches::{concat, take_rows};
use crate::weights::Weights;

/// About what a row's key and place need.
const KEY_BYTES_PER_ROW: usize = 64;

/// The bytes of a `u128` that are left beside a row's number.
const PIECE_BYTES: usize = 12;

/// The memory that sorting takes.
pub(super) fn cost(rows: usize, bytes: usize) -> usize {
    2 * bytes + KEY_BYTES_PER_ROW * rows
}

/// The first `fetch` rows in order, in batches of at most `max_rows` that are made one at a time.
pub(super) fn sort(
    batches: Vec<RecordBatch>,
    encoder: &KeyEncoder,
    fetch: usize,
    max_rows: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let all = concat(&batches[0].schema(), batches)?;
    let order = sorted_order(&encoder.encode(&all)?).slice(0, fetch.min(all.num_rows()));
    let pieces = Weights::new(all.columns(), max_rows).pieces(order.values().iter().map(|&row| row as usize), max_rows);
    Ok(pieces.into_iter().map(move |rows| take_rows(&all, &order.slice(rows.start, rows.len()))))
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
#[inline]
pub fn leading(bytes: &[u8]) -> u128 {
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
