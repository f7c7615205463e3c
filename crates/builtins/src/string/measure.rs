//! Lengths, character codes, likeness and check digits.

use favilla_functions::prelude::*;

use super::slice::Unit;

/// Returns the number of characters in a string, or of bytes in a binary value.
///
/// ```sql
/// SELECT length('brûlé'); -- 5
/// ```
#[function("length(string) -> int", alias = "len, char_length, character_length")]
fn length(text: &str) -> i32 {
    (if text.is_ascii() { text.len() } else { Unit::Character.count(text.as_bytes()) }) as i32
}

#[function("length(binary) -> int", alias = "len, char_length, character_length")]
fn binary_length(bytes: &[u8]) -> i32 {
    bytes.len() as i32
}

/// Returns the number of bytes in a string or a binary value.
///
/// ```sql
/// SELECT octet_length('brûlé'); -- 7
/// ```
#[function("octet_length(string) -> int", "octet_length(binary) -> int")]
fn octet_length(bytes: &[u8]) -> i32 {
    bytes.len() as i32
}

/// Returns the number of bits in a string or a binary value.
///
/// ```sql
/// SELECT bit_length('ash'); -- 24
/// ```
#[function("bit_length(string) -> int", "bit_length(binary) -> int")]
fn bit_length(bytes: &[u8]) -> i32 {
    (bytes.len() as i32).wrapping_mul(8)
}

/// Returns the code point of the first character, or 0 for an empty string.
///
/// ```sql
/// SELECT ascii('Ash'); -- 65
/// ```
#[function("ascii(str string) -> int")]
fn ascii(text: &str) -> i32 {
    text.chars().next().map_or(0, |c| c as i32)
}

/// Returns the character whose code is the number modulo 256, or an empty string for a negative number.
///
/// ```sql
/// SELECT chr(65); -- A
/// ```
#[function("chr(bigint) -> string", alias = "char")]
fn chr(code: i64, out: &mut String) {
    out.extend((code >= 0).then_some(char::from(code as u8)));
}

/// Returns how many characters must be inserted, removed or changed to turn one string into the other,
/// or -1 if that is above `threshold`.
///
/// ```sql
/// SELECT levenshtein('tinder', 'cinders'); -- 2
/// ```
#[function("levenshtein(str1 string, str2 string) -> int")]
fn levenshtein(left: &str, right: &str) -> i32 {
    let (short, long) = if left.len() < right.len() { (left, right) } else { (right, left) };
    let width = short.chars().count();
    let (mut small, mut large) = ([0; 64], Vec::new());
    let distances = small.get_mut(..width).unwrap_or_else(|| {
        large.resize(width, 0);
        &mut large
    });
    distances.iter_mut().zip(1..).for_each(|(distance, first)| *distance = first);
    let mut last = width as i32;
    for (row, a) in (0..).zip(long.chars()) {
        let mut diagonal = row;
        last = row + 1;
        for (above, b) in distances.iter_mut().zip(short.chars()) {
            last = (diagonal + i32::from(a != b)).min(last.min(*above) + 1);
            diagonal = std::mem::replace(above, last);
        }
    }
    last
}

#[function("levenshtein(str1 string, str2 string, threshold int) -> int")]
fn bounded_levenshtein(left: &str, right: &str, threshold: i32) -> i32 {
    let is_hopeless = (length(left) - length(right)).abs() > threshold;
    if is_hopeless {
        -1
    } else {
        Some(levenshtein(left, right)).filter(|distance| *distance <= threshold).unwrap_or(-1)
    }
}

/// Returns the Soundex code of a name. A string that does not start with an ASCII letter stays as it is.
///
/// ```sql
/// SELECT soundex('Ashcroft'); -- A261
/// ```
#[function("soundex(str string) -> string")]
fn soundex(text: &str, out: &mut String) {
    /// For A to Z. A vowel (0) separates equal sounds, and H or W (7) does not.
    const CODES: &[u8; 26] = b"01230127022455012623017202";
    let code =
        |byte: u8| CODES.get(usize::from(byte.to_ascii_uppercase().wrapping_sub(b'A'))).map_or(b'0', |code| *code);
    let Some(first) = text.bytes().next().filter(u8::is_ascii_alphabetic) else { return out.push_str(text) };
    let mut last = code(first);
    let sounds = text.bytes().skip(1).map(code).filter(|code| *code != b'7');
    let changes = sounds.filter(|&code| std::mem::replace(&mut last, code) != code && code != b'0');
    out.extend([first.to_ascii_uppercase()].into_iter().chain(changes).chain([b'0'; 3]).take(4).map(char::from));
}

/// Whether a string of digits passes the Luhn check, as card numbers do.
///
/// ```sql
/// SELECT luhn_check('18'); -- true
/// ```
#[function("luhn_check(str string) -> boolean", nullable = always)]
fn luhn_check(text: &str) -> bool {
    let sum = text.chars().rev().zip([1, 2].into_iter().cycle()).try_fold(0, |sum, (digit, weight)| {
        let product = digit.to_digit(10)? * weight;
        Some((sum + product / 10 + product % 10) % 10)
    });
    sum == Some(0) && !text.is_empty()
}
