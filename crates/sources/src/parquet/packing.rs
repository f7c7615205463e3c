//! Writes the hybrid of run-length and bit-packed encoding that [`super::hybrid`] reads.

use arrow::buffer::NullBuffer;
use favilla_binary::put_varint;

/// A shorter run costs more to decode than it saves.
const MIN_RUN: usize = 24;
/// Bit-packed values come in groups of this many.
const GROUP: usize = 8;

/// The definition levels of a top-level column, after their length.
pub fn write_presence(rows: usize, nulls: Option<&NullBuffer>, out: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match nulls {
        Some(nulls) if nulls.null_count() < rows => {
            put_varint((rows.div_ceil(GROUP) as u64) << 1 | 1, &mut levels);
            let end = levels.len() + rows.div_ceil(GROUP);
            levels.extend(nulls.inner().bit_chunks().iter_padded().flat_map(u64::to_le_bytes));
            levels.truncate(end);
        }
        _ => write_run(nulls.is_none().into(), rows, 1, &mut levels),
    }
    out.extend((levels.len() as u32).to_le_bytes());
    out.extend(levels);
}

/// Keys into a dictionary of `distinct` values, after their width.
pub fn write_keys(keys: &[u32], distinct: usize, out: &mut Vec<u8>) {
    let width = (usize::BITS - (distinct - 1).leading_zeros()).max(1) as usize;
    out.push(width as u8);
    let (mut written, mut at) = (0, 0);
    while at < keys.len() {
        let run = match keys.get(at + MIN_RUN - 1) {
            Some(&later) if later == keys[at] => keys[at..].iter().take_while(|&&key| key == later).count(),
            _ => 0,
        };
        if run >= MIN_RUN {
            write_packed(&keys[written..at], width, out);
            write_run(keys[at], run, width, out);
            (written, at) = (at + run, at + run);
        } else {
            at += GROUP;
        }
    }
    write_packed(&keys[written..], width, out);
}

fn write_run(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    put_varint((count as u64) << 1, out);
    out.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Pads the last group, so only the last values of a page may fill it in part.
fn write_packed(values: &[u32], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(GROUP);
    put_varint((groups as u64) << 1 | 1, out);
    let (mut at, end) = (out.len(), out.len() + groups * width);
    out.resize(end + 8, 0);
    let (mut word, mut bits) = (0u64, 0);
    for &value in values {
        word |= u64::from(value) << bits;
        out[at..at + 8].copy_from_slice(&word.to_le_bytes());
        bits += width;
        (at, word, bits) = (at + bits / 8, word >> (bits / 8 * 8), bits % 8);
    }
    out.truncate(end);
}
