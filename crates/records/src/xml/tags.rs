//! Finds the tags and the records of a document without parsing it, in text that may be cut short.

use memchr::{memchr, memmem};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Start,
    End,
    /// Both at once, as in `<a/>`.
    Empty,
    /// A comment, a CDATA section, an instruction or a DTD.
    Other,
}

pub struct Tag<'a> {
    pub role: Role,
    pub name: &'a [u8],
    pub start: usize,
    pub end: usize,
}

/// The next tag from `from` on. If there is no whole one, the place from which to look again once there is more text.
pub fn next_tag(bytes: &[u8], from: usize) -> Result<Tag<'_>, usize> {
    let start = from + memchr(b'<', &bytes[from..]).ok_or(bytes.len())?;
    let rest = &bytes[start..];
    let through =
        |skipped: usize, closer: &[u8]| Some(skipped + memmem::find(&rest[skipped..], closer)? + closer.len());
    let other =
        |length: Option<usize>| Ok(Tag { role: Role::Other, name: &[], start, end: start + length.ok_or(start)? });
    match rest {
        [_, b'!', b'-', b'-', ..] => other(through(4, b"-->")),
        [_, b'!', b'[', ..] => other(through(3, b"]]>")),
        [_, b'?', ..] => other(through(2, b"?>")),
        [_, b'!', ..] => other(doctype_length(rest)),
        _ => {
            let is_end = rest.get(1) == Some(&b'/');
            let name = &rest[1 + usize::from(is_end)..];
            let name = &name[..name.iter().position(|byte| ends_name(*byte)).ok_or(start)?];
            let length = tag_length(rest).ok_or(start)?;
            let role = match rest[..length] {
                _ if is_end => Role::End,
                [.., b'/', b'>'] => Role::Empty,
                _ => Role::Start,
            };
            Ok(Tag { role, name, start, end: start + length })
        }
    }
}

fn ends_name(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b'>' | b'/' | b'<')
}

/// No tag holds a `<`, so a broken one ends there and spoils nothing after it.
fn tag_length(tag: &[u8]) -> Option<usize> {
    let mut quote = None;
    for (at, &byte) in tag.iter().enumerate().skip(1) {
        match byte {
            b'<' => return Some(at),
            b'>' if quote.is_none() => return Some(at + 1),
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
    }
    None
}

fn doctype_length(doctype: &[u8]) -> Option<usize> {
    let (mut at, mut in_subset) = (2, false);
    loop {
        at += match doctype[at..] {
            [] => return None,
            [b'>', ..] if !in_subset => return Some(at + 1),
            [quote @ (b'"' | b'\''), ..] => memchr(quote, &doctype[at + 1..])? + 2,
            [b'<', b'!', b'-', b'-', ..] => memmem::find(&doctype[at..], b"-->")? + 3,
            [bracket @ (b'[' | b']'), ..] => {
                in_subset = bracket == b'[';
                1
            }
            _ => 1,
        };
    }
}

/// Whether each end tag closes the last start tag that is open.
pub fn is_balanced(record: &[u8]) -> bool {
    let (mut open, mut at) = (vec![], 0);
    while let Ok(tag) = next_tag(record, at) {
        match tag.role {
            Role::Start => open.push(tag.name),
            Role::End if open.pop() != Some(tag.name) => return false,
            _ => {}
        }
        at = tag.end;
    }
    open.is_empty()
}

/// The name of the elements that are records.
#[derive(Clone)]
pub struct RowTag {
    pub name: String,
    /// Whether any prefix of a namespace may come before it.
    pub ignores_prefix: bool,
}

impl RowTag {
    pub fn starts_record(&self, tag: &Tag) -> bool {
        matches!(tag.role, Role::Start | Role::Empty)
            && tag
                .name
                .strip_suffix(self.name.as_bytes())
                .is_some_and(|prefix| prefix.is_empty() || (self.ignores_prefix && prefix.ends_with(b":")))
    }
}

/// The end of the element that `first` starts, if `bytes` reach it.
pub fn element_end(bytes: &[u8], first: &Tag) -> Option<usize> {
    let (mut at, mut depth) = (first.end, usize::from(first.role == Role::Start));
    // Most tags are told from the element's own by the byte that would end its name.
    let may_matter = |start: &usize| {
        let name = start + 1 + usize::from(bytes.get(start + 1) == Some(&b'/'));
        matches!(bytes.get(name), Some(b'!' | b'?'))
            || (bytes.get(name + first.name.len()).is_some_and(|byte| ends_name(*byte))
                && bytes[name..].starts_with(first.name))
    };
    while depth > 0 {
        let tag =
            next_tag(bytes, memchr::memchr_iter(b'<', &bytes[at..]).map(|found| at + found).find(may_matter)?).ok()?;
        match tag.role {
            Role::Start if tag.name == first.name => depth += 1,
            Role::End if tag.name == first.name => depth -= 1,
            _ => {}
        }
        at = tag.end;
    }
    Some(at)
}
