//! Between strings and bytes in a character set.

use std::borrow::Cow;

use encoding_rs::Encoding;
use favilla_common::errors::unsupported;
use favilla_common::raw_text;
use favilla_functions::prelude::*;
use itertools::Itertools;

use super::errors;

favilla_common::settings! {
    /// Whether `encode` and `decode` replace what a character set cannot represent, instead of failing.
    REPLACE_MALFORMED: bool = "false", key = "spark.sql.legacy.codingErrorAction";

    /// Whether `encode` and `decode` take the JVM's other character sets and names, of which some are available.
    JAVA_CHARSETS: bool = "false", key = "spark.sql.legacy.javaCharsets";
}

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Latin1,
    Ascii,
    /// Written big-endian after a byte order mark, and read as its mark says.
    Utf16,
    Utf16Big,
    Utf16Little,
    Utf32,
    Utf8,
    /// One byte for each character.
    Table(&'static Encoding),
}

const CHARSETS: [(&str, Charset); 7] = [
    ("iso-8859-1", Charset::Latin1),
    ("us-ascii", Charset::Ascii),
    ("utf-16", Charset::Utf16),
    ("utf-16be", Charset::Utf16Big),
    ("utf-16le", Charset::Utf16Little),
    ("utf-32", Charset::Utf32),
    ("utf-8", Charset::Utf8),
];

const JAVA_ALIASES: [(&str, Charset); 7] = [
    ("latin1", Charset::Latin1),
    ("iso8859-1", Charset::Latin1),
    ("iso8859_1", Charset::Latin1),
    ("ascii", Charset::Ascii),
    ("utf16", Charset::Utf16),
    ("utf32", Charset::Utf32),
    ("utf8", Charset::Utf8),
];

/// A character set, with its name as the user wrote it.
fn find(name: &str, function: &str, takes_all: bool) -> Result<(Charset, String)> {
    let among = |names: [(&str, Charset); 7]| Some(names.iter().find(|(known, _)| name.eq_ignore_ascii_case(known))?.1);
    let known = || CHARSETS.iter().map(|(known, _)| known).join(", ");
    let unknown = || errors::unknown_charset("charset", function, known(), name);
    let charset = match among(CHARSETS).or(among(JAVA_ALIASES).filter(|_| takes_all)) {
        Some(charset) => charset,
        None if takes_all => {
            // The web's labels also lead to supersets, and its sets of several bytes differ from Java's.
            let encoding = Encoding::for_label(name.as_bytes()).ok_or_else(unknown)?;
            let is_exact = encoding.name().eq_ignore_ascii_case(&name.to_lowercase().replace("cp", "windows-"));
            if !is_exact || !encoding.is_single_byte() {
                return Err(unsupported(format_args!("the character set {name}")));
            }
            Charset::Table(encoding)
        }
        None => return Err(unknown()),
    };
    Ok((charset, name.into()))
}

/// Whether a table has this control character only to fill a gap, which Java leaves open.
fn fills_gap(encoding: &'static Encoding, c: char) -> bool {
    ('\u{80}'..'\u{a0}').contains(&c) && encoding.name().starts_with("windows")
}

/// Returns the bytes of a string in US-ASCII, ISO-8859-1, UTF-8, UTF-16BE, UTF-16LE, UTF-16 or UTF-32.
///
/// ```sql
/// SELECT hex(encode('é', 'iso-8859-1')); -- E9
/// ```
#[function("encode(str string, charset string) -> binary", nullable = always)]
fn encode(
    text: &str,
    #[prepare(find, "encode", _takes_all)] named: &(Charset, String),
    #[setting(JAVA_CHARSETS)] _takes_all: bool,
    #[setting(REPLACE_MALFORMED)] replaces: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    match named.0 {
        Charset::Utf8 => out.extend_from_slice(&raw_text::to_bytes(text)),
        Charset::Ascii | Charset::Latin1 => {
            let last = if named.0 == Charset::Ascii { '\x7f' } else { '\u{ff}' };
            if !replaces && text.chars().any(|c| c > last) {
                return Err(errors::malformed_coding("encode", &named.1));
            }
            out.extend(text.chars().map(|c| if c > last { b'?' } else { c as u8 }));
        }
        Charset::Table(_) if text.is_ascii() => out.extend_from_slice(text.as_bytes()),
        Charset::Table(encoding) => {
            for c in text.chars() {
                let (mut utf8, mut byte) = ([0; 4], [0]);
                let encoded = encoding.new_encoder().encode_from_utf8_without_replacement(
                    c.encode_utf8(&mut utf8),
                    &mut byte,
                    true,
                );
                let is_known = encoded.2 == 1 && !fills_gap(encoding, c);
                if !is_known && !replaces {
                    return Err(errors::malformed_coding("encode", &named.1));
                }
                out.push(if is_known { byte[0] } else { b'?' });
            }
        }
        Charset::Utf16 if text.is_empty() => {}
        Charset::Utf16 => out.extend([0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes)),
        Charset::Utf16Big => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        Charset::Utf16Little => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        Charset::Utf32 => out.extend(text.chars().flat_map(|c| u32::from(c).to_be_bytes())),
    }
    Ok(())
}

/// With two arguments, reads bytes in one of the character sets of `encode`. With more, compares the first to each
/// `search` in pairs of `search, result` and returns that result, or else a last default. NULL equals NULL here.
///
/// ```sql
/// SELECT decode(X'E9', 'iso-8859-1'), decode(2, 1, 'oak', 2, 'ash', 'other'); -- é, ash
/// ```
#[resolver("decode")]
fn decode(call: &mut Invocation) -> Result<Expr> {
    match call.args.len() {
        0 | 1 => Err(call.wrong_arity(2)),
        2 => call.overloads("decode"),
        _ => {
            let mut branches = Vec::new();
            for pair in call.exprs()[1..].chunks(2) {
                match pair {
                    [search, result] => {
                        branches.extend([call.rewrite("<=>", [call.expr(0), search.clone()])?, result.clone()])
                    }
                    default => branches.extend_from_slice(default),
                }
            }
            if branches.len() % 2 == 0 {
                branches.push(Expr::null(DataType::String));
            }
            call.rewrite("when", branches)
        }
    }
}

#[function("decode(binary, string) -> string", nullable = always)]
fn decode_bytes(
    bytes: &[u8],
    #[prepare(find, "decode", _takes_all)] named: &(Charset, String),
    #[setting(JAVA_CHARSETS)] _takes_all: bool,
    #[setting(REPLACE_MALFORMED)] replaces: bool,
    out: &mut String,
) -> Result<()> {
    let mut is_malformed = false;
    let mut push = |c: Option<char>| {
        is_malformed |= c.is_none();
        out.push(c.unwrap_or(char::REPLACEMENT_CHARACTER));
    };
    match (named.0, bytes) {
        (Charset::Utf8, _) => {
            is_malformed = !is_valid_utf8(bytes);
            make_valid_utf8(bytes, out);
        }
        (Charset::Ascii, _) => bytes.iter().for_each(|byte| push(byte.is_ascii().then_some(char::from(*byte)))),
        (Charset::Table(encoding), _) => {
            let is_known = |c: &char| *c != char::REPLACEMENT_CHARACTER && !fills_gap(encoding, *c);
            encoding.decode_without_bom_handling(bytes).0.chars().for_each(|c| push(Some(c).filter(is_known)));
        }
        (Charset::Latin1, _) => out.extend(bytes.iter().copied().map(char::from)),
        (Charset::Utf16, [0xFF, 0xFE, rest @ ..]) | (Charset::Utf16Little, rest) => {
            utf16(rest, u16::from_le_bytes).for_each(push)
        }
        (Charset::Utf16, [0xFE, 0xFF, rest @ ..] | rest) | (Charset::Utf16Big, rest) => {
            utf16(rest, u16::from_be_bytes).for_each(push)
        }
        (Charset::Utf32, [0xFF, 0xFE, 0, 0, rest @ ..]) => utf32(rest, u32::from_le_bytes).for_each(push),
        (Charset::Utf32, [0, 0, 0xFE, 0xFF, rest @ ..] | rest) => utf32(rest, u32::from_be_bytes).for_each(push),
    }
    if is_malformed && !replaces { Err(errors::malformed_coding("decode", &named.1)) } else { Ok(()) }
}

/// The characters, with `None` for each malformed one.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> impl Iterator<Item = Option<char>> {
    let (units, rest) = bytes.as_chunks();
    char::decode_utf16(units.iter().copied().map(unit)).map(|c| c.ok()).chain(rest.first().map(|_| None))
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> impl Iterator<Item = Option<char>> {
    let (units, rest) = bytes.as_chunks();
    units.iter().copied().map(unit).map(char::from_u32).chain(rest.first().map(|_| None))
}

/// Checks bytes for UTF-8. For invalid ones, `is_valid_utf8` gives false, `make_valid_utf8` puts in U+FFFD,
/// `validate_utf8` fails and `try_validate_utf8` gives NULL.
///
/// ```sql
/// SELECT is_valid_utf8(X'80'), try_validate_utf8(X'41'); -- false, A
/// ```
#[resolver("is_valid_utf8", "make_valid_utf8", "validate_utf8", "try_validate_utf8", parameters = "str")]
fn check_utf8(call: &mut Invocation) -> Result<Expr> {
    call.coerce(0, &DataType::String)?;
    call.overloads(call.name)
}

#[function("is_valid_utf8(string) -> boolean", nullable = always)]
fn is_valid_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok()
}

#[function("make_valid_utf8(string) -> string", nullable = always)]
fn make_valid_utf8(bytes: &[u8], out: &mut String) {
    if let Some(text) = raw_text::as_plain(bytes) {
        return out.push_str(text);
    }
    for chunk in bytes.utf8_chunks() {
        match chunk.valid() {
            valid if valid.is_ascii() => out.push_str(valid),
            valid => out.push_str(&raw_text::from_bytes(valid.as_bytes())),
        }
        if !chunk.invalid().is_empty() {
            out.push(char::REPLACEMENT_CHARACTER);
        }
    }
}

#[function("validate_utf8(string) -> string", try_alias = "try_validate_utf8", nullable = always)]
fn validate_utf8(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match is_valid_utf8(bytes) {
        true => Ok(raw_text::from_bytes(bytes)),
        false => Err(errors::invalid_utf8(bytes.iter().map(|byte| format!("\\x{byte:02X}")).join(""))),
    }
}
