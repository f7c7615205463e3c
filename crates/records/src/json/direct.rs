//! Reads a sound record straight into its columns, without a tape.
//!
//! Records of one file mostly list the same keys in the same order, so each key is first compared with the one that
//! followed its predecessor last time. At anything amiss this gives up, and the caller reads the record the general way.

use favilla_common::DataType;
use foldhash::HashMap;

use super::Node;
use super::parse::{Converter, Fit, Layout};
use super::tape::{Lexer, plain_length};
use crate::builder::Builder;
use crate::quick::Number;

/// Keys that are data, such as ids, would fill the memory.
const MAX_KEYS: usize = 4096;

/// The keys that objects in one place have had. The children match those of its [`Layout`].
pub(super) struct Habits {
    /// The first stands for the start of an object.
    keys: Vec<Key>,
    by_spelling: HashMap<Box<[u8]>, usize>,
    children: Vec<Habits>,
}

struct Key {
    /// With its quotes.
    spelling: Box<[u8]>,
    field: Option<usize>,
    next: usize,
}

impl Habits {
    pub fn new(layout: &Layout) -> Self {
        Self {
            keys: vec![Key { spelling: (*b"\"\"").into(), field: None, next: 0 }],
            by_spelling: HashMap::default(),
            children: layout.children.iter().map(Self::new).collect(),
        }
    }

    /// The key at the start of `bytes`, which follows the key `previous`.
    #[inline(always)]
    fn key(&mut self, bytes: &[u8], previous: usize, layout: &Layout) -> Option<usize> {
        match self.keys[previous].next {
            expected if expected != 0 && starts_with(bytes, &self.keys[expected].spelling) => Some(expected),
            _ => self.learn(bytes, previous, layout),
        }
    }

    #[inline(never)]
    fn learn(&mut self, bytes: &[u8], previous: usize, layout: &Layout) -> Option<usize> {
        let name = plain_string(bytes)?;
        let spelling = &bytes[..name.len() + 2];
        let found = match self.by_spelling.get(spelling) {
            Some(found) => *found,
            None if self.keys.len() >= MAX_KEYS => return None,
            None => {
                let field = layout.positions.get(str::from_utf8(name).ok()?).copied();
                self.keys.push(Key { spelling: spelling.into(), field, next: 0 });
                self.by_spelling.insert(spelling.into(), self.keys.len() - 1);
                self.keys.len() - 1
            }
        };
        self.keys[previous].next = found;
        Some(found)
    }
}

/// Spares short keys the call of `memcmp`.
#[inline(always)]
fn starts_with(bytes: &[u8], key: &[u8]) -> bool {
    let Some(head) = bytes.get(..key.len()) else { return false };
    match key.len() {
        4..8 => head.first_chunk::<4>() == key.first_chunk() && head.last_chunk::<4>() == key.last_chunk(),
        8..=16 => head.first_chunk::<8>() == key.first_chunk() && head.last_chunk::<8>() == key.last_chunk(),
        _ => head == key,
    }
}

/// The content of the string at the start of `bytes`, if it has double quotes and no escapes.
#[inline(always)]
fn plain_string(bytes: &[u8]) -> Option<&[u8]> {
    let rest = bytes.strip_prefix(b"\"")?;
    let (content, after) = rest.split_at(plain_length(rest, b'"'));
    (after.first() == Some(&b'"')).then_some(content)
}

/// The number at the start of `bytes`, if it is a whole token that needs no leniency.
#[inline(always)]
fn plain_number(bytes: &[u8]) -> Option<Number> {
    let number = Number::starting(bytes)?;
    let ends = matches!(bytes.get(number.length), Some(b',' | b'}' | b']' | 0..=b' '));
    (ends && !matches!(bytes, [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])).then_some(number)
}

pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub lexer: Lexer<'a>,
    pub converter: &'a Converter,
}

impl Reader<'_> {
    /// Adds the one row of a text that holds an object and nothing else. After `None`, the row may be half built.
    pub fn record(&mut self, layout: &Layout, habits: &mut Habits, rows: &mut Builder) -> Option<()> {
        (self.lexer.peek()? == b'{').then_some(())?;
        self.object(layout, habits, rows, 0)?;
        self.lexer.peek().is_none().then_some(())
    }

    fn object(&mut self, layout: &Layout, habits: &mut Habits, column: &mut Builder, depth: usize) -> Option<()> {
        self.lexer.at += 1;
        let (row, mut previous, mut filled) = (column.len(), 0, 0);
        let mut goes_on = !self.lexer.eat(b'}');
        while goes_on {
            self.lexer.peek()?;
            previous = habits.key(&self.lexer.bytes[self.lexer.at..], previous, layout)?;
            let Key { ref spelling, field, .. } = habits.keys[previous];
            self.lexer.at += spelling.len();
            self.lexer.eat(b':').then_some(())?;
            match field {
                Some(at) if column.children[at].len() > row => return None,
                Some(at) => {
                    self.value(&layout.children[at], &mut habits.children[at], &mut column.children[at], depth + 1)?;
                    filled += 1;
                }
                None => self.skip(depth + 1)?,
            }
            goes_on = self.goes_on(b'}')?;
        }
        if filled == column.children.len() {
            column.close_full()
        } else {
            column.close()
        }
        Some(())
    }

    fn array(&mut self, layout: &Layout, habits: &mut Habits, column: &mut Builder, depth: usize) -> Option<()> {
        self.lexer.at += 1;
        let mut goes_on = !self.lexer.eat(b']');
        while goes_on {
            self.value(&layout.children[0], &mut habits.children[0], &mut column.children[0], depth + 1)?;
            goes_on = self.goes_on(b']')?;
        }
        column.close();
        Some(())
    }

    #[inline(always)]
    fn goes_on(&mut self, closer: u8) -> Option<bool> {
        let next = self.lexer.peek()?;
        self.lexer.at += 1;
        (next == b',' || next == closer).then_some(next == b',')
    }

    #[inline(always)]
    fn value(&mut self, layout: &Layout, habits: &mut Habits, column: &mut Builder, depth: usize) -> Option<()> {
        let first = self.lexer.peek()?;
        let (at, rest) = (self.lexer.at, &self.lexer.bytes[self.lexer.at..]);
        let length = match (first, &column.data_type) {
            (b'{', DataType::Struct(_)) => return self.object(layout, habits, column, depth),
            (b'[', DataType::Array(_)) => return self.array(layout, habits, column, depth),
            (b'"', DataType::String) => plain_string(rest).map(|content| {
                column.push_bytes(content);
                content.len() + 2
            }),
            (b'"', DataType::Date | DataType::Timestamp | DataType::TimestampNtz) => {
                plain_string(rest).and_then(|content| {
                    self.converter.scalars.push(&self.text[at + 1..][..content.len()], column)?;
                    Some(content.len() + 2)
                })
            }
            _ => match plain_number(rest) {
                Some(number) if column.push_number(&number).is_some() => Some(number.length),
                _ => None,
            },
        };
        match length {
            Some(length) => self.lexer.at += length,
            None => self.unusual_value(layout, column, depth)?,
        }
        Some(())
    }

    #[inline(never)]
    fn unusual_value(&mut self, layout: &Layout, column: &mut Builder, depth: usize) -> Option<()> {
        self.lexer.tokens.clear();
        self.lexer.value(depth)?;
        let node = Node { text: self.text, tokens: self.lexer.tokens };
        (self.converter.convert(node, layout, column) == Fit::Whole).then_some(())
    }

    #[inline(always)]
    fn skip(&mut self, depth: usize) -> Option<()> {
        self.lexer.peek()?;
        let rest = &self.lexer.bytes[self.lexer.at..];
        match plain_string(rest).map(|content| content.len() + 2).or_else(|| Some(plain_number(rest)?.length)) {
            Some(length) => self.lexer.at += length,
            None => {
                self.lexer.tokens.clear();
                self.lexer.value(depth)?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use favilla_common::{Config, DataType, Field, Options};

    use crate::json::Parser;
    use crate::mutations::mutations;

    #[test]
    fn mutated_records_read_as_they_do_through_the_tape() {
        let field = |name: &str, data_type| Field::new(name, data_type, true);
        let inner = DataType::structure([field("a", DataType::Double), field("d", DataType::Date)]);
        let schema = [
            field("a", DataType::Int),
            field("items", DataType::array(inner, true)),
            field("s", DataType::String),
            field("n", DataType::Decimal(5, 2)),
            field("_corrupt_record", DataType::String),
        ];
        let sample =
            r#"{"a":10,"items":[{"a":-0.5,"d":"2020-01-31"}, {"a":1e2}],"x":[0,{}],"s":"é\n","y":-1,"n":10.25}"#;
        // Any limit rules out the direct way.
        let mut parsers = [Options::default(), Options::from_iter([("maxNumLen", "999")])]
            .map(|options| Parser::for_records(&schema, &[0, 1, 2, 3, 4], &options, &Config::default()).unwrap());
        for text in mutations(sample) {
            let [direct, general] = parsers
                .each_mut()
                .map(|parser| parser.push_record(&text).and_then(|()| parser.finish_batch()).unwrap());
            assert_eq!(direct, general, "{text}");
        }
    }
}
