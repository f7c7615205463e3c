//! Bytes as hexadecimal, Base32 or Base64 text.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use favilla_functions::prelude::*;

use super::errors;

favilla_common::settings! {
    /// Whether `base64` breaks its result into lines of 76 characters.
    CHUNK_BASE64: bool = "true", key = "spark.sql.chunkBase64String.enabled";
}

pub(crate) const UPPER_DIGITS: &[u8; 16] = b"0123456789ABCDEF";
pub(crate) const LOWER_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub(crate) fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut String) {
    let mut buffer = [[0; 2]; 32];
    for chunk in bytes.chunks(buffer.len()) {
        for (pair, byte) in buffer.iter_mut().zip(chunk) {
            *pair = [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]];
        }
        out.push_str(str::from_utf8(buffer[..chunk.len()].as_flattened()).expect("digits are ASCII"));
    }
}

/// Returns the hexadecimal digits of an integer, or of the bytes of a string or a binary value.
///
/// ```sql
/// SELECT hex(255), hex('ash'); -- FF, 617368
/// ```
#[resolver("hex", parameters = "expr")]
fn hex(call: &mut Invocation) -> Result<Expr> {
    call.expect(0, &[DataType::Long, DataType::Binary, DataType::String].map(Accepts::Type))?;
    call.overloads("hex")
}

#[function("hex(bigint) -> string")]
fn hex_number(number: i64, out: &mut String) {
    let _ = write!(out, "{number:X}");
}

#[function("hex(binary) -> string", "hex(string) -> string")]
fn hex_bytes(bytes: &[u8], out: &mut String) {
    write_hex(bytes, UPPER_DIGITS, out);
}

/// Returns the bytes that hexadecimal digits stand for, or NULL if there is any other character.
///
/// ```sql
/// SELECT decode(unhex('617368'), 'utf-8'); -- ash
/// ```
#[function("unhex(expr string) -> binary")]
fn unhex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    for pair in text.as_bytes().rchunks(2).rev() {
        out.push(pair.iter().try_fold(0, |byte, digit| Some(byte * 16 + char::from(*digit).to_digit(16)? as u8))?);
    }
    Some(())
}

/// Returns bytes as Base64, in lines of 76 characters.
///
/// ```sql
/// SELECT base64('ash!'); -- YXNoIQ==
/// ```
#[function("base64(bin binary) -> string")]
fn to_base64(bytes: &[u8], #[setting(CHUNK_BASE64)] chunked: bool, out: &mut String) {
    for line in bytes.chunks(if chunked { 76 / 4 * 3 } else { usize::MAX }) {
        out.push_str(if out.is_empty() { "" } else { "\r\n" });
        BASE64_STANDARD.encode_string(line, out);
    }
}

/// Returns bytes as Base32.
///
/// ```sql
/// SELECT to_base32('ash'); -- MFZWQ===
/// ```
#[function("to_base32(bin binary) -> string")]
fn to_base32(bytes: &[u8], out: &mut String) {
    data_encoding::BASE32.encode_append(bytes, out);
}

/// Returns the bytes that Base32 text, in either case, stands for. Characters outside its alphabet are skipped.
///
/// ```sql
/// SELECT decode(from_base32('MFZWQ==='), 'utf-8'); -- ash
/// ```
#[function("from_base32(str string) -> binary")]
fn from_base32(text: &str, out: &mut Vec<u8>) {
    let digit = |byte: u8| match byte.to_ascii_uppercase() {
        letter @ b'A'..=b'Z' => Some(letter - b'A'),
        number @ b'2'..=b'7' => Some(number - b'2' + 26),
        _ => None,
    };
    let (buffer, bits) = unpack(text.bytes().take_while(|byte| *byte != b'=').filter_map(digit), 5, out);
    // A lone digit in the last unit gives a byte too.
    out.extend((bits == 5).then_some((buffer >> 2) as u8));
}

/// Appends the bytes that digits of `width` bits make. Returns the last bits, and how many of them are left over.
fn unpack(digits: impl Iterator<Item = u8>, width: u32, out: &mut Vec<u8>) -> (u16, u32) {
    let (mut buffer, mut bits) = (0_u16, 0);
    for digit in digits {
        (buffer, bits) = (buffer << width | u16::from(digit), bits + width);
        if bits >= 8 {
            bits -= 8;
            out.push((buffer >> bits) as u8);
        }
    }
    (buffer, bits)
}

fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    }
}

/// Returns the bytes that Base64 text stands for. Characters outside its alphabet are skipped.
///
/// ```sql
/// SELECT decode(unbase64('YXNoIQ=='), 'utf-8'); -- ash!
/// ```
#[function("unbase64(str string) -> binary")]
fn unbase64(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let (data, tail) = text.split_at(text.find('=').unwrap_or(text.len()));
    let (_, bits) = unpack(data.bytes().filter_map(base64_digit), 6, out);
    let is_padded =
        (bits == 2 || (bits == 4 && tail.starts_with("=="))) && tail.bytes().all(|b| base64_digit(b).is_none());
    if bits == 6 || !(tail.is_empty() || is_padded) {
        return Err(errors::illegal_argument("The Base64 text does not end with a whole unit"));
    }
    Ok(())
}

/// Returns the bytes that text stands for in the format `hex`, `base64` or `utf-8`.
/// For text that is not in that format, `try_to_binary` gives NULL.
///
/// ```sql
/// SELECT hex(to_binary('YQ==', 'base64')), try_to_binary('no'); -- 61, NULL
/// ```
#[resolver("to_binary", "try_to_binary")]
fn to_binary(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.freeze_label();
    call.default(1, "hex", DataType::String);
    call.constant(1, "fmt")?;
    call.all().try_for_each(|position| call.coerce(position, &DataType::String))?;
    let Some(format) = call.constant(1, "fmt")?.as_str().map(str::to_lowercase) else {
        return Ok(Expr::null(DataType::Binary));
    };
    let (function, nullable) = match format.as_str() {
        "hex" => ("strict_unhex", true),
        "base64" => ("strict_unbase64", call.nullable(0)),
        "utf-8" | "utf8" => return call.rewrite("encode", [call.expr(0), Expr::literal("utf-8", DataType::String)]),
        _ if call.name == "try_to_binary" => return Ok(Expr::null(DataType::Binary)),
        _ => {
            let formats = "'hex', 'utf-8', 'utf8', or 'base64'";
            return Err(errors::invalid_argument(call.sql(), "fmt", "case-insensitive \"STRING\"", formats, format));
        }
    };
    let tries = call.name == "try_to_binary";
    if tries {
        call.semantics.mode = EvalMode::Try;
    }
    Ok(call.build_with(function, vec![call.expr(0)], DataType::Binary, nullable || tries))
}

fn unconvertible(text: &str, format: &str, mode: EvalMode) -> Result<Option<()>> {
    match mode {
        EvalMode::Try => Ok(None),
        _ => Err(errors::invalid_conversion(text, format, &DataType::Binary, "try_to_binary")),
    }
}

#[function("strict_unhex(string) -> binary", internal)]
fn strict_unhex(text: &str, mode: EvalMode, out: &mut Vec<u8>) -> Result<Option<()>> {
    if unhex(text, out).is_some() { Ok(Some(())) } else { unconvertible(text, "HEX", mode) }
}

#[function("strict_unbase64(string) -> binary", internal)]
fn strict_unbase64(text: &str, mode: EvalMode, out: &mut Vec<u8>) -> Result<Option<()>> {
    let significant = || text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let is_clean = significant().all(|byte| byte == b'=' || base64_digit(byte).is_some())
        && (!text.contains('=') || (significant().count() % 4 == 0 && text.matches('=').count() <= 2));
    if is_clean && unbase64(text, out).is_ok() { Ok(Some(())) } else { unconvertible(text, "BASE64", mode) }
}
