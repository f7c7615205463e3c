//! Strings that are not UTF-8.
//!
//! A string of Spark's holds any bytes, and one of Rust's cannot. So each stray byte is held as the private code point
//! U+10FE00 plus the byte. Text that has such a code point itself is held as four stray bytes, which keeps the mapping
//! one to one: equal strings have equal bytes.
//!
//! Bytes come in through [`from_bytes`] or [`from_binary`]. They leave as they were through [`to_bytes`] or
//! [`to_binary`], and as U+FFFD through [`replaced`] wherever Spark would make a Java string.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewArray, make_array};
use arrow::datatypes::DataType as Arrow;
use memchr::memmem::Finder;

const FIRST_CODE: u32 = 0x10_FE00;

/// How U+10F000 to U+10FFFF begin. The first byte occurs nowhere else in UTF-8.
const PREFIX: [u8; 2] = [0xF4, 0x8F];

/// Whether these bytes, which may be those of many values, have a code point that stands for a stray byte.
pub fn has_reserved(bytes: &[u8]) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(&PREFIX));
    let is_reserved = |at: usize| matches!(bytes.get(at + PREFIX.len()), Some(0xBA | 0xBB));
    (bytes.len() > 32 || !bytes.is_ascii()) && FINDER.find_iter(bytes).any(is_reserved)
}

/// The text, if the bytes are UTF-8 that is held as it is.
pub fn as_plain(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok().filter(|_| !has_reserved(bytes))
}

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_CODE + u32::from(byte)).expect("the range is within Unicode")
}

fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(FIRST_CODE)?).ok().filter(|byte| !byte.is_ascii())
}

/// The string that has these bytes. Text from outside the engine comes through here too.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = as_plain(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len() + 8);
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match stray_byte(c) {
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(stand_in)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text.into()
}

/// The bytes of a string.
pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if !has_reserved(text.as_bytes()) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes.into()
}

/// Whether a value may have a stray byte. It costs a byte search, and is seldom true when none has.
pub fn may_have_strays(texts: &StringViewArray) -> bool {
    let (views, buffers) = (texts.views().inner(), texts.data_buffers());
    // A few rows may refer to many large buffers, as those that a join takes from its table do.
    let fit = |room: usize, buffer: &arrow::buffer::Buffer| room.checked_sub(buffer.len().max(64));
    match buffers.iter().try_fold(128 * texts.len(), fit) {
        Some(_) => has_reserved(views) || buffers.iter().any(|buffer| has_reserved(buffer)),
        None => texts.iter().flatten().any(|text| !text.is_ascii() && has_reserved(text.as_bytes())),
    }
}

/// [`from_bytes`] for each value.
pub fn from_binary(values: &BinaryViewArray) -> StringViewArray {
    match values.clone().to_string_view() {
        Ok(texts) if !may_have_strays(&texts) => texts,
        _ => values.iter().map(|bytes| bytes.map(from_bytes)).collect(),
    }
}

/// [`to_bytes`] for each value.
pub fn to_binary(texts: &StringViewArray) -> BinaryViewArray {
    match may_have_strays(texts) {
        true => texts.iter().map(|text| text.map(to_bytes)).collect(),
        false => texts.clone().to_binary_view(),
    }
}

/// The strings, at any depth, as Java reads them: with U+FFFD for what is not UTF-8. For data that leaves the engine.
pub fn replaced(array: &ArrayRef) -> ArrayRef {
    rewrite(array, &|text| String::from_utf8_lossy(&to_bytes(text)).into())
}

/// [`replaced`], for data that stays in the engine.
pub fn made_valid(array: &ArrayRef) -> ArrayRef {
    rewrite(array, &|text| from_bytes(String::from_utf8_lossy(&to_bytes(text)).as_bytes()).into())
}

/// The strings, at any depth, of Arrow data from outside the engine, as they are held inside it.
pub fn admitted(array: &ArrayRef) -> ArrayRef {
    rewrite(array, &|text| from_bytes(text.as_bytes()).into())
}

/// Strings that were joined from parts, in which stray bytes may have met to form a character.
pub fn rejoined(array: &ArrayRef) -> ArrayRef {
    rewrite(array, &|text| from_bytes(&to_bytes(text)).into())
}

/// The same layout with the true bytes in every string, for the Arrow writer of a binary file format.
///
/// # Safety
///
/// The strings of the result may not be UTF-8. Whatever gets them must only copy and compare their bytes.
pub unsafe fn with_true_bytes(array: &ArrayRef) -> ArrayRef {
    // SAFETY: the caller's promise.
    let unchecked = |texts: &StringViewArray| unsafe { to_binary(texts).to_string_view_unchecked() };
    convert_strings(array, &unchecked).unwrap_or_else(|| array.clone())
}

fn rewrite(array: &ArrayRef, change: &dyn Fn(&str) -> String) -> ArrayRef {
    convert_strings(array, &|texts| texts.iter().map(|text| text.map(change)).collect())
        .unwrap_or_else(|| array.clone())
}

/// Converts the arrays of strings that may have stray bytes. `None` if there is none.
fn convert_strings(array: &ArrayRef, convert: &dyn Fn(&StringViewArray) -> StringViewArray) -> Option<ArrayRef> {
    let children = match array.data_type() {
        Arrow::Utf8View => {
            let texts = array.as_string_view();
            return may_have_strays(texts).then(|| Arc::new(convert(texts)) as ArrayRef);
        }
        Arrow::List(_) => vec![array.as_list::<i32>().values().clone()],
        Arrow::Map(..) => vec![Arc::new(array.as_map().entries().clone()) as ArrayRef],
        Arrow::Struct(_) => array.as_struct().columns().to_vec(),
        _ => return None,
    };
    let converted: Vec<_> = children.iter().map(|child| convert_strings(child, convert)).collect();
    converted.iter().flatten().next()?;
    let children = converted.into_iter().zip(children).map(|(new, old)| new.unwrap_or(old).to_data());
    // SAFETY: each child has the type, length and NULLs of the one that it replaces.
    Some(make_array(unsafe { array.to_data().into_builder().child_data(children.collect()).build_unchecked() }))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn any_bytes_come_back() {
        let parts: [&[u8]; 8] = [b"a", b"\xC3", b"\xA9", b"\xF4\x8F", b"\xBA\x80", b"\xBB", b"\xFF", b"twelve bytes"];
        let values = std::iter::repeat_n(parts, 4).multi_cartesian_product().map(|parts| parts.concat());
        let values = BinaryViewArray::from_iter_values(values);
        for row in 0..values.len() {
            let one = values.slice(row, 1);
            assert_eq!(to_binary(&from_binary(&one)), one);
        }
        assert_eq!(to_binary(&from_binary(&values)), values);
    }
}
