//! A well-formed document as one flat list of nodes, which reads both as a tree and as a stream of events.
//!
//! An element is followed by its attributes, its content and an end mark. The buffers serve one document after another.

use std::ops::Range;

use favilla_common::Result;
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::entities::Entities;
use super::errors::malformed_xml;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Root,
    Element,
    Attribute,
    Text,
    Comment,
    Instruction,
    End,
}

/// How much of a text is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// All, with the entities that it declares.
    Whole,
    /// Up to the end of the first element, without comments, instructions or a DTD.
    Record,
}

#[derive(Clone)]
struct Node {
    kind: Kind,
    name: Range<usize>,
    text: Range<usize>,
    parent: usize,
    /// The first node that is not part of this one.
    after: usize,
}

#[derive(Clone, Default)]
pub struct Document {
    nodes: Vec<Node>,
    texts: String,
    open: usize,
    /// Whether more text would continue the last node.
    in_text: bool,
    has_element: bool,
}

impl Document {
    pub fn read(&mut self, text: &str, extent: Extent) -> Result<()> {
        self.nodes.clear();
        self.texts.clear();
        (self.open, self.has_element) = (0, false);
        self.push(Kind::Root, "", "");
        if extent == Extent::Record && self.read_simple(text).is_some() {
            self.nodes[0].after = self.nodes.len();
            return Ok(());
        }
        self.nodes.truncate(1);
        self.texts.clear();
        (self.open, self.has_element, self.in_text) = (0, false, false);
        if text.starts_with('\u{feff}') {
            return Err(malformed_xml("it starts with a byte order mark"));
        }
        self.read_content(text, extent, &mut Entities::default(), 0)?;
        if !self.has_element {
            return Err(malformed_xml("it has no element"));
        }
        let is_suspect = |byte: u8| (byte < b' ') & (byte != b'\n') | (byte == 0xEF);
        if self.texts.bytes().fold(false, |found, byte| found | is_suspect(byte))
            && self.texts.contains(|c| !is_legal(c))
        {
            return Err(malformed_xml("it has a control character"));
        }
        self.nodes[0].after = self.nodes.len();
        Ok(())
    }

    /// Reads a sound record that has only elements, plain attributes and plain text, whose parts need no copying.
    fn read_simple(&mut self, text: &str) -> Option<()> {
        let bytes = text.as_bytes();
        let is_unusual = |byte: u8| {
            (byte < b' ') & (byte != b'\n') & (byte != b'\t') | (byte == b'&') | (byte == b']') | (byte == 0xEF)
        };
        if bytes.first() != Some(&b'<') || bytes.iter().fold(false, |found, byte| found | is_unusual(*byte)) {
            return None;
        }
        self.texts.push_str(text);
        let mut at = 0;
        loop {
            at += 1;
            if *bytes.get(at)? == b'/' {
                let name = &bytes[self.nodes[self.open].name.clone()];
                (self.open != 0 && bytes[at + 1..].strip_prefix(name)?.first() == Some(&b'>')).then_some(())?;
                at += name.len() + 2;
                self.end();
            } else {
                at = self.simple_start(bytes, at)?;
            }
            if self.open == 0 {
                return Some(());
            }
            let end = at + bytes[at..].iter().position(|byte| *byte == b'<')?;
            if end > at {
                self.add(Kind::Text, 0..0, at..end);
            }
            at = end;
        }
    }

    /// Reads a start tag from its name on, and gives its end.
    #[inline]
    fn simple_start(&mut self, bytes: &[u8], mut at: usize) -> Option<usize> {
        let name_at = |start: usize| {
            let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b':');
            let starts = bytes.get(start).is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_');
            starts.then(|| start..start + bytes[start..].iter().take_while(is_part).count())
        };
        let name = name_at(at)?;
        at = name.end;
        self.add(Kind::Element, name, 0..0);
        self.open = self.nodes.len() - 1;
        loop {
            match bytes[at..] {
                [b'>', ..] => return Some(at + 1),
                [b'/', b'>', ..] => {
                    self.end();
                    return Some(at + 2);
                }
                [b' ', b'/', ..] => at += 1,
                [b' ', ..] => {
                    let name = name_at(at + 1)?;
                    let value = bytes[name.end..].strip_prefix(b"=\"")?;
                    let length = value.iter().position(|byte| matches!(byte, b'"' | b'<' | b'\n' | b'\t'))?;
                    let is_repeat = |node: &Node| bytes[node.name.clone()] == bytes[name.clone()];
                    let earlier = &self.nodes[self.open + 1..];
                    (value[length] == b'"' && earlier.len() < 64 && !earlier.iter().any(is_repeat)).then_some(())?;
                    let start = name.end + 2;
                    self.add(Kind::Attribute, name, start..start + length);
                    at = start + length + 1;
                }
                _ => return None,
            }
        }
    }

    /// Reads a document, or the text of an entity inside `nesting` others.
    fn read_content(&mut self, text: &str, extent: Extent, entities: &mut Entities, nesting: usize) -> Result<()> {
        let (mut reader, outer) = (Reader::from_str(text), self.open);
        reader.config_mut().check_comments = true;
        while extent == Extent::Whole || self.open != 0 || !self.has_element {
            let at_start = nesting == 0 && reader.buffer_position() == 0;
            match reader.read_event().map_err(malformed_xml)? {
                Event::Start(tag) => self.start(&tag, extent, entities)?,
                Event::Empty(tag) => self.start(&tag, extent, entities).map(|()| self.end())?,
                Event::End(_) => self.end(),
                Event::Text(text) if self.open == 0 && text.chars().all(is_space) => {}
                Event::Text(text) if text.as_bytes().contains(&b'>') && text.contains("]]>") => {
                    return Err(malformed_xml("a text holds ]]>"));
                }
                Event::Text(text) => self.add_text(&text.xml10_content())?,
                Event::CData(text) => self.add_text(&text.xml10_content())?,
                Event::GeneralRef(name) => match character(&name)? {
                    Some(character) => self.add_text(character.encode_utf8(&mut [0; 4]))?,
                    None => self.read_content(&entities.expand(&name, nesting)?, extent, entities, nesting + 1)?,
                },
                Event::Comment(_) | Event::PI(_) | Event::DocType(_) if extent == Extent::Record => {
                    self.in_text = false
                }
                Event::Comment(text) => self.push(Kind::Comment, "", &text.xml10_content()),
                Event::PI(it) => self.push(Kind::Instruction, it.target(), it.content().trim_start_matches(is_space)),
                Event::DocType(doctype) if !self.has_element => entities.declare(&doctype)?,
                Event::Decl(declaration) if at_start => declaration.version().map(drop).map_err(malformed_xml)?,
                Event::DocType(_) | Event::Decl(_) => return Err(malformed_xml("a declaration is out of place")),
                Event::Eof if self.open == outer => break,
                Event::Eof => return Err(malformed_xml(format_args!("{} is not closed", self.name(self.open)))),
            }
        }
        Ok(())
    }

    fn push(&mut self, kind: Kind, name: &str, text: &str) {
        let [name, text] = [name, text].map(|part| {
            self.texts.push_str(part);
            self.texts.len() - part.len()..self.texts.len()
        });
        self.add(kind, name, text);
    }

    #[inline]
    fn add(&mut self, kind: Kind, name: Range<usize>, text: Range<usize>) {
        self.nodes.push(Node { kind, name, text, parent: self.open, after: self.nodes.len() + 1 });
        self.in_text = kind == Kind::Text;
    }

    /// Lengthens the text of the last node.
    fn extend(&mut self, text: &str) {
        self.texts.push_str(text);
        let last = self.nodes.len() - 1;
        self.nodes[last].text.end = self.texts.len();
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        if self.open == 0 {
            return Err(malformed_xml("it has text outside its element"));
        } else if self.in_text {
            self.extend(text);
        } else if !text.is_empty() {
            self.push(Kind::Text, "", text);
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart, extent: Extent, entities: &mut Entities) -> Result<()> {
        if self.open == 0 && self.has_element {
            return Err(malformed_xml("it has two top-level elements"));
        }
        self.push(Kind::Element, checked_name(tag.name().0)?, "");
        (self.open, self.has_element) = (self.nodes.len() - 1, true);
        if tag.attributes_raw().is_empty() {
            return Ok(());
        }
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(malformed_xml)?;
            self.push(Kind::Attribute, checked_name(attribute.key.0)?, "");
            self.add_attribute_value(&attribute.value, entities, 0)?;
        }
        // Spark's tree has an element's attributes in the order of their names, and its stream has them as written.
        let (texts, attributes) = (&self.texts, &mut self.nodes[self.open + 1..]);
        let name = |node: &Node| &texts[node.name.clone()];
        attributes.sort_unstable_by_key(name);
        if attributes.windows(2).any(|pair| name(&pair[0]) == name(&pair[1])) {
            return Err(malformed_xml("an element repeats an attribute"));
        }
        if extent == Extent::Record {
            attributes.sort_unstable_by_key(|node| node.name.start);
        }
        attributes.iter_mut().zip(self.open + 2..).for_each(|(node, after)| node.after = after);
        Ok(())
    }

    fn add_attribute_value(&mut self, mut rest: &str, entities: &mut Entities, nesting: usize) -> Result<()> {
        while let Some(at) = rest.find(['&', '<', '\t', '\n', '\r']) {
            self.extend(&rest[..at]);
            let special = rest.as_bytes()[at];
            rest = &rest[at + 1..];
            match (special, (special == b'&').then(|| rest.split_once(';')).flatten()) {
                (_, Some((name, after))) => {
                    match character(name)? {
                        Some(character) => self.extend(character.encode_utf8(&mut [0; 4])),
                        None => self.add_attribute_value(&entities.expand(name, nesting)?, entities, nesting + 1)?,
                    }
                    rest = after;
                }
                (b'&' | b'<', _) => return Err(malformed_xml("an attribute holds a bare < or &")),
                (b'\r', _) if rest.starts_with('\n') => {}
                _ => self.extend(" "),
            }
        }
        self.extend(rest);
        Ok(())
    }

    fn end(&mut self) {
        self.add(Kind::End, 0..0, 0..0);
        self.nodes[self.open].after = self.nodes.len();
        self.open = self.parent(self.open);
    }

    /// Past the last node, all are end marks.
    #[inline]
    pub fn kind(&self, node: usize) -> Kind {
        self.nodes.get(node).map_or(Kind::End, |node| node.kind)
    }

    #[inline]
    pub fn name(&self, node: usize) -> &str {
        &self.texts[self.nodes[node].name.clone()]
    }

    /// Empty for an element.
    #[inline]
    pub fn text(&self, node: usize) -> &str {
        &self.texts[self.nodes[node].text.clone()]
    }

    pub fn is_blank(&self, node: usize) -> bool {
        self.text(node).bytes().all(|byte| is_space(byte.into()))
    }

    /// The root is node zero, and its own parent.
    pub fn parent(&self, node: usize) -> usize {
        self.nodes[node].parent
    }

    pub fn after(&self, node: usize) -> usize {
        self.nodes[node].after
    }

    #[inline]
    pub fn attributes(&self, node: usize) -> Range<usize> {
        let is_own = |at: &usize| self.kind(*at) == Kind::Attribute && self.parent(*at) == node;
        node + 1..node + 1 + (node + 1..).take_while(is_own).count()
    }

    /// `first` and the nodes after it that have the same parent.
    pub fn siblings_from(&self, first: usize) -> impl Iterator<Item = usize> + Clone {
        let existing = |node: usize| (self.kind(node) != Kind::End).then_some(node);
        std::iter::successors(existing(first), move |node| existing(self.after(*node)))
    }

    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        let has_children = matches!(self.kind(node), Kind::Root | Kind::Element);
        self.siblings_from(if has_children { self.attributes(node).end } else { usize::MAX })
    }
}

/// The character for which a reference stands, unless it names a declared entity.
fn character(reference: &str) -> Result<Option<char>> {
    let numbered = BytesRef::new(reference).resolve_char_ref().map_err(malformed_xml)?;
    Ok(numbered.or_else(|| resolve_xml_entity(reference)?.chars().next()))
}

fn checked_name(name: &str) -> Result<&str> {
    if is_name(name) { Ok(name) } else { Err(malformed_xml(format_args!("'{name}' is not a name"))) }
}

pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

pub fn is_legal(c: char) -> bool {
    is_space(c) || !matches!(c, ..' ' | '\u{fffe}' | '\u{ffff}')
}

pub fn is_name(name: &str) -> bool {
    let is_usual = || name.bytes().fold(true, |all, byte| all & (byte.is_ascii_alphanumeric() | (byte == b'_')));
    name.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | ':'))
        && (is_usual() || name.chars().all(|c| c == ':' || is_name_part(c)))
}

pub fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '\u{b7}' | '\u{300}'..='\u{2000}' | '\u{3001}'..='\u{d7ff}')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutations::mutations;

    #[test]
    fn mutated_records_read_alike_in_both_ways() {
        let sample = "<r k=\"1\" n:j=\"a>\">\n <a>é</a><b />t<a><c/></a></r>";
        let nodes = |text: &str| {
            let mut document = Document::default();
            document.read(text, Extent::Record).ok()?;
            let node = |at| {
                (
                    document.kind(at) as u8,
                    [document.name(at), document.text(at)].join("="),
                    document.parent(at),
                    document.after(at),
                )
            };
            Some(Vec::from_iter((0..document.after(0)).map(node)))
        };
        for text in mutations(sample) {
            // A leading space rules out the simple way.
            assert_eq!(nodes(&text), nodes(&format!(" {text}")), "{text}");
        }
    }
}
