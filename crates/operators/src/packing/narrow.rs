//! Drops the unused high bytes of fixed-width values, before a codec sees them.
//!
//! Most bytes of keys, decimals and string views are zero or all alike, and a codec is slowest on just such short
//! matches. This needs no types: a chunk is read as four interleaved lanes of 32-bit numbers, which lines up with values
//! of 4, 8 and 16 bytes. Each lane is stored as its least number and the distances from that, in 0, 1, 2 or 4 bytes.
//!
//! The result is the original length, then each chunk, then the bytes that fill no chunk. A chunk starts with a byte
//! that has two bits for the width of each lane.

use bytes::{Buf, BufMut};

const LANES: usize = 4;
const ROWS: usize = 64;
const CHUNK_BYTES: usize = 4 * LANES * ROWS;

const WIDTHS: [usize; 4] = [0, 1, 2, 4];

/// All lanes at full width: the chunk follows as it was, which keeps text and doubles intact for the codec.
const UNCHANGED: u8 = u8::MAX;

/// A chunk is left unchanged unless its rows shrink to this.
const MAX_ROW_BYTES: usize = 12;

type Row = [[u8; 4]; LANES];

pub(crate) fn narrow(bytes: &[u8], out: &mut Vec<u8>) {
    out.put_u64_le(bytes.len() as u64);
    let (chunks, rest) = bytes.as_chunks::<CHUNK_BYTES>();
    for chunk in chunks {
        let rows: &[Row] = chunk.as_chunks().0.as_chunks().0;
        let (mut least, mut most) = ([i32::MAX; LANES], [i32::MIN; LANES]);
        for row in rows {
            for lane in 0..LANES {
                let number = i32::from_le_bytes(row[lane]);
                (least[lane], most[lane]) = (least[lane].min(number), most[lane].max(number));
            }
        }
        let codes: [usize; LANES] = std::array::from_fn(|lane| match most[lane].abs_diff(least[lane]) {
            0 => 0,
            1..=0xff => 1,
            0x100..=0xffff => 2,
            _ => 3,
        });
        if codes.iter().map(|&code| WIDTHS[code]).sum::<usize>() > MAX_ROW_BYTES {
            out.push(UNCHANGED);
            out.extend_from_slice(chunk);
            continue;
        }
        out.push(codes.iter().rfold(0, |tag, &code| tag << 2 | code as u8));
        for lane in 0..LANES {
            out.put_i32_le(least[lane]);
            match WIDTHS[codes[lane]] {
                0 => {}
                1 => put_lane::<1>(rows, lane, least[lane], out),
                2 => put_lane::<2>(rows, lane, least[lane], out),
                _ => put_lane::<4>(rows, lane, least[lane], out),
            }
        }
    }
    out.extend_from_slice(rest);
}

fn put_lane<const WIDTH: usize>(rows: &[Row], lane: usize, least: i32, out: &mut Vec<u8>) {
    let mut distances = [[0; WIDTH]; ROWS];
    for (distance, row) in distances.iter_mut().zip(rows) {
        distance.copy_from_slice(&i32::from_le_bytes(row[lane]).wrapping_sub(least).to_le_bytes()[..WIDTH]);
    }
    out.extend_from_slice(distances.as_flattened());
}

/// Undoes [`narrow`]. The caller has checked that `rest` is what that made.
pub(crate) fn widen(mut rest: &[u8]) -> Vec<u8> {
    let length = rest.get_u64_le() as usize;
    let mut bytes = Vec::with_capacity(length);
    let mut rows = [Row::default(); ROWS];
    for _ in 0..length / CHUNK_BYTES {
        let tag = rest.get_u8();
        if tag == UNCHANGED {
            bytes.extend_from_slice(&rest[..CHUNK_BYTES]);
            rest.advance(CHUNK_BYTES);
            continue;
        }
        for lane in 0..LANES {
            let (least, width) = (rest.get_i32_le(), WIDTHS[usize::from(tag >> (2 * lane) & 3)]);
            match width {
                0 => rows.iter_mut().for_each(|row| row[lane] = least.to_le_bytes()),
                1 => get_lane::<1>(&mut rows, lane, least, rest),
                2 => get_lane::<2>(&mut rows, lane, least, rest),
                _ => get_lane::<4>(&mut rows, lane, least, rest),
            }
            rest.advance(width * ROWS);
        }
        bytes.extend_from_slice(rows.as_flattened().as_flattened());
    }
    bytes.extend_from_slice(rest);
    bytes
}

fn get_lane<const WIDTH: usize>(rows: &mut [Row; ROWS], lane: usize, least: i32, distances: &[u8]) {
    for (row, distance) in rows.iter_mut().zip(distances[..WIDTH * ROWS].as_chunks::<WIDTH>().0) {
        let mut wide = [0; 4];
        wide[..WIDTH].copy_from_slice(distance);
        row[lane] = i32::from_le_bytes(wide).wrapping_add(least).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed_length(bytes: &[u8]) -> usize {
        let mut narrowed = Vec::new();
        narrow(bytes, &mut narrowed);
        assert!(widen(&narrowed) == bytes);
        narrowed.len()
    }

    #[test]
    fn lanes_survive_at_the_edge_of_every_width() {
        for least in [i32::MIN, -1, 0, i32::MAX - 0xff] {
            for span in [0, 1, 0xff, 0x100, 0xffff, 0x10000, u32::MAX] {
                for lanes in 0..1 << LANES {
                    let number = |i: usize| least.wrapping_add_unsigned(span * u32::from(lanes >> (i % 4) & 1 > i % 3));
                    let bytes: Vec<u8> = (0..600).flat_map(|i| number(i).to_le_bytes()).collect();
                    assert!(narrowed_length(&bytes[..bytes.len() - lanes]) <= bytes.len() + 10);
                }
            }
        }
        assert_eq!(narrowed_length(&[]), 8);
    }

    #[test]
    fn small_decimals_of_either_sign_shrink() {
        let bytes: Vec<u8> = (0..4096i128).flat_map(|i| (i * 7919 % 20_000 - 10_000).to_le_bytes()).collect();
        assert!(narrowed_length(&bytes) < bytes.len() * 2 / 5);
    }
}
