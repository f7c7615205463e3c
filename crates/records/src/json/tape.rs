//! Reads one JSON value into a flat list of tokens, with the leniencies that Spark's options allow.

use favilla_common::{Options, Result};

use super::Node;

/// As in Spark, a deeper value is malformed.
const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Float,
    /// A string or a key with no escapes.
    PlainString,
    EscapedString,
    Array,
    Object,
}

/// A string's range is its content. An object's children are its keys and values in turn.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
    /// The number of tokens in this value, itself included.
    pub span: usize,
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub comments: bool,
    pub bare_keys: bool,
    pub single_quotes: bool,
    pub leading_zeros: bool,
    pub float_words: bool,
    pub any_escape: bool,
    pub control_characters: bool,
    pub limits: Limits,
}

/// A value beyond these is malformed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    depth: usize,
    string: usize,
    number: usize,
}

impl Limits {
    pub(super) const DEFAULT: Self = Self { depth: MAX_DEPTH, string: usize::MAX, number: usize::MAX };

    fn admit(self, node: Node) -> bool {
        match node.kind() {
            Kind::Array => node.elements().all(|element| self.admit(element)),
            Kind::Object => node.entries().all(|(_, value)| self.admit(value)),
            Kind::Integer | Kind::Float => node.source().bytes().filter(u8::is_ascii_digit).count() <= self.number,
            _ => node.as_str().is_none_or(|text| text.encode_utf16().count() <= self.string),
        }
    }
}

impl Syntax {
    /// What the functions that take no options accept.
    pub const FOR_PATHS: Self = Self {
        comments: false,
        bare_keys: false,
        single_quotes: true,
        leading_zeros: false,
        float_words: false,
        any_escape: false,
        control_characters: true,
        limits: Limits::DEFAULT,
    };

    pub fn new(options: &Options) -> Result<Self> {
        let flag = |key, default| options.flag(key).map(|value| value.unwrap_or(default));
        let limit = |key, default| options.parsed(key, "a count").map(|value| value.unwrap_or(default));
        Ok(Self {
            comments: flag("allowComments", false)?,
            bare_keys: flag("allowUnquotedFieldNames", false)?,
            single_quotes: flag("allowSingleQuotes", true)?,
            leading_zeros: flag("allowNumericLeadingZeros", false)?,
            float_words: flag("allowNonNumericNumbers", true)?,
            any_escape: flag("allowBackslashEscapingAnyCharacter", false)?,
            control_characters: flag("allowUnquotedControlChars", false)?,
            limits: Limits {
                depth: limit("maxNestingDepth", MAX_DEPTH)?.min(MAX_DEPTH),
                string: limit("maxStringLen", usize::MAX)?,
                number: limit("maxNumLen", usize::MAX)?,
            },
        })
    }
}

#[derive(Clone)]
pub struct Tape {
    pub syntax: Syntax,
    tokens: Vec<Token>,
}

impl Tape {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, tokens: vec![] }
    }

    pub(super) fn lexer<'a>(&'a mut self, text: &'a str) -> Lexer<'a> {
        self.tokens.clear();
        Lexer { bytes: text.as_bytes(), at: 0, syntax: self.syntax, tokens: &mut self.tokens }
    }

    /// The first value of the text, whatever follows it; `None` if there is none. An error is its byte position.
    pub fn read<'a>(&'a mut self, text: &'a str) -> Result<Option<Node<'a>>, usize> {
        let mut lexer = self.lexer(text);
        if lexer.peek().is_none() {
            return Ok(None);
        }
        lexer.value(0).ok_or(lexer.at)?;
        // Only white space may follow a number that stands alone.
        let is_number = matches!(lexer.tokens[0].kind, Kind::Integer | Kind::Float);
        if is_number && lexer.bytes.get(lexer.at).is_some_and(|next| !next.is_ascii_whitespace()) {
            return Err(lexer.at);
        }
        let (root, limits) = (Node { text, tokens: &self.tokens }, self.syntax.limits);
        if limits == Limits::DEFAULT || limits.admit(root) { Ok(Some(root)) } else { Err(0) }
    }
}

pub(super) struct Lexer<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    syntax: Syntax,
    pub tokens: &'a mut Vec<Token>,
}

impl Lexer<'_> {
    /// The next byte that is not white space or a comment.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' => self.at += 1,
                byte if byte > b' ' && byte != b'/' => return Some(byte),
                byte if self.skip_filler(byte).is_none() => return Some(byte),
                _ => {}
            }
        }
    }

    #[inline(never)]
    fn skip_filler(&mut self, next: u8) -> Option<()> {
        match next {
            b'/' if self.syntax.comments => self.skip_comment(),
            _ => matches!(next, b'\t' | b'\n' | b'\r').then(|| self.at += 1),
        }
    }

    fn skip_comment(&mut self) -> Option<()> {
        let rest = self.bytes.get(self.at + 2..)?;
        self.at += 2 + match self.bytes[self.at + 1] {
            b'/' => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
            b'*' => memchr::memmem::find(rest, b"*/")? + 2,
            _ => return None,
        };
        Some(())
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize) {
        self.tokens.push(Token { kind, start, end: self.at, span: 1 });
    }

    pub fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'{' => self.container(Kind::Object, b'}', depth),
            b'[' => self.container(Kind::Array, b']', depth),
            b'"' | b'\'' => self.string(),
            _ => self.scalar(),
        }
    }

    fn container(&mut self, kind: Kind, closer: u8, depth: usize) -> Option<()> {
        (depth < self.syntax.limits.depth).then_some(())?;
        let index = self.tokens.len();
        self.push(kind, self.at);
        self.at += 1;
        while !self.eat(closer) {
            (self.tokens.len() == index + 1 || self.eat(b',')).then_some(())?;
            if kind == Kind::Object {
                self.key()?;
                self.eat(b':').then_some(())?;
            }
            self.value(depth + 1)?;
        }
        (self.tokens[index].end, self.tokens[index].span) = (self.at, self.tokens.len() - index);
        Some(())
    }

    #[inline(always)]
    fn key(&mut self) -> Option<()> {
        if matches!(self.peek()?, b'"' | b'\'') {
            return self.string();
        }
        let start = self.at;
        let length =
            self.skip_while(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$@#*+-".contains(&byte));
        (self.syntax.bare_keys && length > 0).then(|| self.push(Kind::PlainString, start))
    }

    #[inline]
    fn skip_while(&mut self, test: impl Fn(u8) -> bool) -> usize {
        let count = self.bytes[self.at..].iter().take_while(|byte| test(**byte)).count();
        self.at += count;
        count
    }

    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        let quote = self.bytes[self.at];
        (quote == b'"' || self.syntax.single_quotes).then_some(())?;
        self.at += 1;
        let (start, mut kind) = (self.at, Kind::PlainString);
        loop {
            self.at += plain_length(&self.bytes[self.at..], quote);
            self.at += match (*self.bytes.get(self.at)?, self.bytes.get(self.at + 1)) {
                (b'\\', Some(escaped)) => {
                    kind = Kind::EscapedString;
                    match escaped {
                        b'u' => {
                            self.bytes.get(self.at + 2..self.at + 6)?.iter().all(u8::is_ascii_hexdigit).then_some(6)?
                        }
                        b'\'' if self.syntax.single_quotes => 2,
                        other => (b"\"\\/bfnrt".contains(other) || self.syntax.any_escape).then_some(2)?,
                    }
                }
                (byte, _) if byte == quote => break,
                (byte, _) => (byte < b' ' && self.syntax.control_characters).then_some(1)?,
            };
        }
        self.push(kind, start);
        self.at += 1;
        Some(())
    }

    fn scalar(&mut self) -> Option<()> {
        let start = self.at;
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
        let kind = match &self.bytes[start..self.at] {
            b"null" => Some(Kind::Null),
            b"true" | b"false" => Some(Kind::Boolean),
            b"NaN" | b"Infinity" | b"+Infinity" | b"-Infinity" | b"+INF" | b"-INF" => {
                self.syntax.float_words.then_some(Kind::Float)
            }
            other => number_kind(other, self.syntax.leading_zeros),
        };
        match kind {
            Some(kind) => self.push(kind, start),
            None => self.at = start,
        }
        kind.map(drop)
    }
}

/// How many bytes come before the first quote, backslash or control character. Looks at eight at a time.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8], quote: u8) -> usize {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // A borrow may mark later bytes wrongly, but the first mark is right.
    let below = |word: u64, limit: u8| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = below(word ^ each(quote), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| **byte != quote && **byte != b'\\' && **byte >= b' ').count()
}

fn number_kind(word: &[u8], leading_zeros: bool) -> Option<Kind> {
    fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
        let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &bytes[count..])
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    (leading_zeros || !matches!(unsigned, [b'0', b'0'..=b'9', ..])).then_some(())?;
    let mut rest = after_digits(unsigned)?;
    if rest.is_empty() {
        return Some(Kind::Integer);
    }
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
        rest = after_digits(exponent)?;
    }
    rest.is_empty().then_some(Kind::Float)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn plain_text_ends_at_any_special_byte_in_any_place() {
        for (byte, place) in itertools::iproduct!(0..=u8::MAX, 0..19) {
            let mut bytes = [b'#'; 19];
            bytes[place] = byte;
            let special = byte < b' ' || byte == b'"' || byte == b'\\';
            assert_eq!(plain_length(&bytes, b'"'), if special { place } else { bytes.len() });
        }
    }

    #[test]
    fn what_mutated_text_reads_as_is_stable_when_written_again() {
        let sample: Vec<char> =
            r#"{"a": [1, -2.5e3, true, null], 'é\n\ud83d\ude00': {"c": "x\"y"}, /* z */ k: []}"#.chars().collect();
        let mut tape = Tape::new(Syntax { comments: true, bare_keys: true, any_escape: true, ..Syntax::FOR_PATHS });
        let mut rewrite = |text: &str| tape.read(text).ok().flatten().map(|node| node.compact());
        let (mut random, mut accepted) = (StdRng::seed_from_u64(3), 0);
        for _ in 0..5000 {
            let mut text = sample.clone();
            text[random.random_range(0..sample.len())] = *sample.choose(&mut random).unwrap();
            if let Some(written) = rewrite(&String::from_iter(text)) {
                assert_eq!(rewrite(&written), Some(written));
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }
}
