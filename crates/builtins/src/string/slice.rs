//! Parts of a value. Those cut by position share their bytes with the input.

use std::ops::Range;

use arrow::array::{BinaryViewArray, ByteView, make_view};
use favilla_functions::prelude::*;
use memchr::memmem;

use super::{STRING_OR_BINARY, count, errors};

/// What a position counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Byte,
    Character,
}

impl Unit {
    pub fn of(data_type: &DataType) -> Self {
        if *data_type == DataType::Binary { Self::Byte } else { Self::Character }
    }

    pub fn count(self, bytes: &[u8]) -> usize {
        if self == Self::Byte { bytes.len() } else { bytes.iter().filter(|byte| starts_character(**byte)).count() }
    }

    /// The length in bytes of the first `units`, or of all if there are fewer.
    #[inline]
    pub fn skip(self, bytes: &[u8], units: usize) -> usize {
        if units >= bytes.len() {
            bytes.len()
        } else if self == Self::Byte || bytes[..units].is_ascii() {
            units
        } else {
            (0..bytes.len()).filter(|at| starts_character(bytes[*at])).nth(units).unwrap_or(bytes.len())
        }
    }

    /// Where `substring` finds its result. A start before the value uses up some of the length.
    #[inline]
    pub fn substring(self, bytes: &[u8], position: i64, length: i64) -> Range<usize> {
        let start = if position < 0 { self.count(bytes) as i64 + position } else { (position - 1).max(0) };
        let from = self.skip(bytes, count(start));
        from..from + self.skip(&bytes[from..], count(length + start.min(0)))
    }
}

#[inline]
fn starts_character(byte: u8) -> bool {
    byte as i8 >= -0x40
}

/// Cuts each value of the first argument without copying it.
fn slices(args: &Args, cut: impl Fn(Unit, &[u8], usize) -> Range<usize>) -> Result<ArrayRef> {
    const INLINE_BYTES: usize = 12;
    let (input, unit, nulls) = (&args.values[0], Unit::of(args.data_type(0)), args.nulls());
    let source = match unit {
        Unit::Byte => input.inner().as_binary_view().clone(),
        Unit::Character => input.inner().as_string_view().clone().to_binary_view(),
    };
    let mut shares = false;
    let mut view = |row: usize| {
        let (bytes, whole) = (source.value(input.index(row)), ByteView::from(source.views()[input.index(row)]));
        let range = cut(unit, bytes, row);
        let is_boundary = |at: usize| bytes.get(at).is_none_or(|byte| starts_character(*byte));
        assert!(unit == Unit::Byte || (is_boundary(range.start) && is_boundary(range.end)));
        shares |= range.len() > INLINE_BYTES;
        // An inline view has no offset, and neither has any part of it.
        make_view(&bytes[range.clone()], whole.buffer_index, whole.offset.wrapping_add(range.start as u32))
    };
    let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let views: Vec<u128> = (0..args.rows).map(|row| if is_valid(row) { view(row) } else { 0 }).collect();
    let buffers = if shares { source.data_buffers().to_vec() } else { Vec::new() };
    // SAFETY: each view describes a part of a value of `source`, whose buffers are kept if any view points into them.
    let parts = unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, nulls) };
    Ok(match unit {
        Unit::Byte => Arc::new(parts),
        // SAFETY: the parts come from strings, and were checked to start and end between characters.
        Unit::Character => Arc::new(unsafe { parts.to_string_view_unchecked() }),
    })
}

/// Returns `len` characters or bytes from position `pos`, which counts from the end if it is negative.
///
/// ```sql
/// SELECT substring('firewood', 5, 3); -- woo
/// ```
#[resolver("substring", "substr", parameters = "str, pos, len = 2147483647")]
fn substring(call: &mut Invocation) -> Result<Expr> {
    let data_type = call.expect(0, &STRING_OR_BINARY)?;
    (1..3).try_for_each(|position| call.coerce(position, &DataType::Int))?;
    Ok(call.build("substring", data_type, call.any_nullable()))
}

#[kernel("substring")]
fn cut_substrings(args: &Args) -> Result<ArrayRef> {
    let (positions, lengths) = (args.reader::<i32>(1), args.reader::<i32>(2));
    slices(args, |unit, bytes, row| unit.substring(bytes, positions.get(row).into(), lengths.get(row).into()))
}

/// Returns the first `len` characters or bytes.
///
/// ```sql
/// SELECT left('firewood', 4); -- fire
/// ```
#[resolver("left", parameters = "str, len")]
fn left(call: &mut Invocation) -> Result<Expr> {
    call.expect(0, &STRING_OR_BINARY)?;
    call.coerce(1, &DataType::Int)?;
    call.rewrite("substring", [call.expr(0), Expr::literal(1, DataType::Int), call.expr(1)])
}

/// Returns the last `len` characters.
///
/// ```sql
/// SELECT right('firewood', 4); -- wood
/// ```
#[function("right(str string, len int) -> string", nullable = always)]
fn right(text: &str, length: i32) -> &str {
    &text[text.char_indices().rev().take(count(length)).last().map_or(text.len(), |(at, _)| at)..]
}

/// Removes spaces, or the characters of `trimStr`, from both ends (`trim`), the start (`ltrim`) or the end (`rtrim`).
///
/// ```sql
/// SELECT trim(BOTH '*-' FROM '-*ash*'); -- ash
/// ```
#[resolver("trim", "ltrim", "rtrim")]
fn trim(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    let (side, function) = match call.name {
        "ltrim" => ("LEADING", "trim_start"),
        "rtrim" => ("TRAILING", "trim_end"),
        _ => ("BOTH", "btrim"),
    };
    if let [characters, text] = &call.args[..] {
        call.label = Some(format!("TRIM({side} {} FROM {})", characters.label, text.label));
        call.args.reverse();
    }
    call.freeze_label();
    call.default(1, " ", DataType::String);
    call.overloads(function)
}

/// Removes spaces, or the characters of `trimStr`, from both ends.
///
/// ```sql
/// SELECT btrim('-*ash*', '*-'); -- ash
/// ```
#[resolver("btrim")]
fn btrim(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.freeze_label();
    call.default(1, " ", DataType::String);
    call.overloads("btrim")
}

#[function("btrim(string, string) -> string")]
fn trim_both<'a>(text: &'a str, characters: &str) -> &'a str {
    trim_end(trim_start(text, characters), characters)
}

#[function("trim_start(string, string) -> string", internal)]
fn trim_start<'a>(text: &'a str, characters: &str) -> &'a str {
    match characters.as_bytes() {
        [only] => &text[text.bytes().take_while(|byte| byte == only).count()..],
        _ => text.trim_start_matches(|c| characters.contains(c)),
    }
}

#[function("trim_end(string, string) -> string", internal)]
fn trim_end<'a>(text: &'a str, characters: &str) -> &'a str {
    match characters.as_bytes() {
        [only] => &text[..text.len() - text.bytes().rev().take_while(|byte| byte == only).count()],
        _ => text.trim_end_matches(|c| characters.contains(c)),
    }
}

/// Returns what precedes the `count`th `delim`, or what follows it counting from the end if `count` is negative.
///
/// ```sql
/// SELECT substring_index('a.b.c', '.', -2); -- b.c
/// ```
#[function("substring_index(str string, delim string, count int) -> string")]
fn substring_index<'a>(text: &'a str, delimiter: &str, count: i32) -> &'a str {
    let (bytes, needle) = (text.as_bytes(), delimiter.as_bytes());
    let Some(earlier) = (count.unsigned_abs() as usize).checked_sub(1).filter(|_| !needle.is_empty()) else {
        return "";
    };
    // Occurrences may overlap.
    if count > 0 {
        let next = |at: &usize| Some(at + 1 + memmem::find(&bytes[at + 1..], needle)?);
        std::iter::successors(memmem::find(bytes, needle), next).nth(earlier).map_or(text, |at| &text[..at])
    } else {
        let next = |at: &usize| memmem::rfind(&bytes[..at + needle.len() - 1], needle);
        std::iter::successors(memmem::rfind(bytes, needle), next)
            .nth(earlier)
            .map_or(text, |at| &text[at + needle.len()..])
    }
}

/// Returns one of the parts between delimiters, counting from the end if `partNum` is negative.
///
/// ```sql
/// SELECT split_part('a.b.c', '.', 2); -- b
/// ```
#[function("split_part(str string, delimiter string, partNum int) -> string", nullable = always)]
fn split_part<'a>(text: &'a str, delimiter: &str, part: i32) -> Result<&'a str> {
    let earlier = (part.unsigned_abs() as usize).checked_sub(1).ok_or_else(errors::index_of_zero)?;
    let found = match delimiter {
        "" => (earlier == 0).then_some(text),
        _ if part > 0 => text.split(delimiter).nth(earlier),
        _ => text.matches(delimiter).count().checked_sub(earlier).and_then(|index| text.split(delimiter).nth(index)),
    };
    Ok(found.unwrap_or_default())
}
