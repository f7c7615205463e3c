//! Looking for one string in another.

use favilla_functions::prelude::*;
use memchr::memmem;

use super::slice::Unit;
use super::{coerce_to_one_kind, count, errors};

/// Whether the first string or binary value contains the second, starts with it or ends with it.
///
/// ```sql
/// SELECT contains('firewood', 'rew'), startswith('firewood', 'fire'), endswith('firewood', 'fire'); -- true, true, false
/// ```
#[resolver("contains", "startswith", "endswith", parameters = "left, right")]
fn has_part(call: &mut Invocation) -> Result<Expr> {
    let is_binary = coerce_to_one_kind(call, call.all())? == DataType::Binary;
    Ok(call.build(call.name, DataType::Boolean, is_binary || call.any_nullable()))
}

#[function("contains(string, string) -> boolean")]
fn contains(text: &str, part: &str) -> bool {
    text.contains(part)
}

#[function("contains(binary, binary) -> boolean")]
fn contains_bytes(bytes: &[u8], part: &[u8]) -> bool {
    memmem::find(bytes, part).is_some()
}

#[function("startswith(string, string) -> boolean", "startswith(binary, binary) -> boolean")]
fn starts_with(value: &[u8], prefix: &[u8]) -> bool {
    value.starts_with(prefix)
}

#[function("endswith(string, string) -> boolean", "endswith(binary, binary) -> boolean")]
fn ends_with(value: &[u8], suffix: &[u8]) -> bool {
    value.ends_with(suffix)
}

/// Returns the position of the first `substr` in `str`, or 0 if there is none. With `start`, which searches backwards if
/// it is negative, and `occurrence`, finds that one from there.
///
/// ```sql
/// SELECT instr('firewood', 'wood'); -- 5
/// ```
#[function("instr(str string, substr string) -> int")]
fn instr(text: &str, part: &str) -> i32 {
    find_from(text, part, 1)
}

#[function("instr(str string, substr string, start int, occurrence int = 1) -> int")]
fn nth_instr(text: &str, part: &str, start: i32, occurrence: i32) -> Result<i32> {
    if occurrence < 1 {
        return Err(errors::not_positive("instr", "occurrence", occurrence));
    } else if start == 0 || part.is_empty() {
        return Ok(part.is_empty().into());
    }
    let first = if start > 0 { i64::from(start) - 1 } else { text.chars().count() as i64 + i64::from(start) };
    let from = Unit::Character.skip(text.as_bytes(), count(first));
    let is_match = |at: &usize| text.as_bytes()[*at..].starts_with(part.as_bytes());
    let found = match start > 0 {
        true => (from..text.len()).filter(is_match).nth(count(occurrence - 1)),
        false => (0..=from).rev().filter(is_match).nth(count(occurrence - 1)).filter(|_| first >= 0),
    };
    Ok(found.map_or(0, |at| text[..at].chars().count() as i32 + 1))
}

/// Returns the position of the first `substr` in `str` at or after `pos`, or 0 if there is none.
///
/// ```sql
/// SELECT locate('o', 'firewood', 7), position('e' IN 'firewood'); -- 7, 4
/// ```
#[resolver("locate", "position", parameters = "substr, str, pos = 1")]
fn locate(call: &mut Invocation) -> Result<Expr> {
    let args = call.overloads("locate")?.args().to_vec();
    Ok(call.build_with("locate", args, DataType::Int, call.nullable(0) || call.nullable(1)))
}

/// A NULL start gives 0, whatever the strings are.
#[function("locate(string, string, int) -> int")]
fn locate_from(part: Option<&str>, text: Option<&str>, start: Option<i32>) -> Option<i32> {
    start.map_or(Some(0), |start| Some(find_from(text?, part?, start)))
}

fn find_from(text: &str, part: &str, start: i32) -> i32 {
    if start < 1 || part.is_empty() {
        return (start >= 1).into();
    }
    let rest = &text[Unit::Character.skip(text.as_bytes(), count(start - 1))..];
    memmem::find(rest.as_bytes(), part.as_bytes()).map_or(0, |at| start + rest[..at].chars().count() as i32)
}

/// Returns the position of `str` in a list with commas between its items, or 0 if it is not there.
///
/// ```sql
/// SELECT find_in_set('ash', 'oak,ash,elm'); -- 2
/// ```
#[function("find_in_set(str string, str_array string) -> int")]
fn find_in_set(item: &str, list: &str) -> i32 {
    list.split(',').position(|candidate| candidate == item).map_or(0, |index| index as i32 + 1)
}
