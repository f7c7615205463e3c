//! The LZO1X codec. `lzokay` panics on damaged input, and ORC's C++ reader rejects some of its output.

use std::iter::repeat_n;

/// Appends the content of a block. `None` if that is malformed or longer than `limit`.
pub fn decompress(mut block: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let (input, start) = (&mut block, out.len());
    let byte = |input: &mut &[u8]| input.split_off_first().map(|&byte| usize::from(byte));
    let word = |input: &mut &[u8]| Some(byte(input)? | byte(input)? << 8);
    let length = |code: usize, most: usize, input: &mut &[u8]| match code & most {
        0 => {
            let zeros = input.split_off(..input.iter().position(|&byte| byte != 0)?)?.len();
            Some(most + 255 * zeros + byte(input)?)
        }
        short => Some(short),
    };
    // The number of literals before an instruction decides what the lowest codes mean.
    let mut literals = if *input.first()? > 17 { byte(input)? - 17 } else { 0 };
    loop {
        out.extend_from_slice(input.split_off(..literals)?);
        let code = byte(input)?;
        let (count, distance, last) = match (code, literals) {
            (64.., _) => ((code >> 5) + 1, (code >> 2 & 7) + (byte(input)? << 3) + 1, code),
            (32.., _) => {
                let (count, word) = (length(code, 31, input)? + 2, word(input)?);
                (count, (word >> 2) + 1, word)
            }
            (16.., _) => match (length(code, 7, input)? + 2, word(input)?) {
                (_, ..4) if code & 8 == 0 => return input.is_empty().then_some(()),
                (count, word) => (count, (1 << 14) + ((code & 8) << 11) + (word >> 2), word),
            },
            (_, 0) => {
                literals = length(code, 15, input)? + 3;
                continue;
            }
            (_, 1..4) => (2, (code >> 2) + (byte(input)? << 2) + 1, code),
            _ => (3, (code >> 2) + (byte(input)? << 2) + 2049, code),
        };
        let (from, end) = (out.len().checked_sub(distance).filter(|&from| from >= start)?, out.len() + count);
        if end - start > limit {
            return None;
        }
        // A copy may overlap its own output.
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
        literals = last & 3;
    }
}

/// Appends the compressed block, which uses only one kind of copy.
pub fn compress(block: &[u8], out: &mut Vec<u8>) {
    const WINDOW: usize = 1 << 14;
    const MIN_COPY: usize = 4;
    // An instruction's low bits hold a length up to `most`. Zero there means that it goes on in more bytes.
    let put_length = |code: u8, length: usize, most: usize, out: &mut Vec<u8>| match length.checked_sub(most + 1) {
        None => out.push(code | length as u8),
        Some(rest) => out.extend([code].into_iter().chain(repeat_n(0, rest / 255)).chain([(rest % 255 + 1) as u8])),
    };
    let put_literals = |literals: &[u8], is_first: bool, out: &mut Vec<u8>| {
        match (literals.len(), out.len().wrapping_sub(2)) {
            (0, _) => {}
            (count @ ..4, _) if is_first => out.push(17 + count as u8),
            // So few are counted in the copy before them.
            (count @ ..4, distance) => out[distance] |= count as u8,
            (count, _) => put_length(0, count - 3, 15, out),
        }
        out.extend_from_slice(literals);
    };
    let (mut seen, mut done, mut at) = (vec![0; 1 << 12], 0, MIN_COPY);
    while let Some(word) = block.get(at..).and_then(<[u8]>::first_chunk::<MIN_COPY>) {
        let from = std::mem::replace(&mut seen[u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) as usize >> 20], at);
        if at - from > WINDOW || !block[from..].starts_with(word) {
            at += 1;
            continue;
        }
        let length = block[at..].iter().zip(&block[from..]).take_while(|(a, b)| a == b).count();
        put_literals(&block[done..at], done == 0, out);
        put_length(0x20, length - 2, 31, out);
        out.extend((((at - from - 1) << 2) as u16).to_le_bytes());
        at += length;
        done = at;
    }
    put_literals(&block[done..], done == 0, out);
    out.extend([0x11, 0, 0]);
}
