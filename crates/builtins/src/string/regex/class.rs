//! Patterns that are one character class, such as `\D`, `\s+` or `[^a-z0-9]`, which most cleaning of text uses.
//!
//! They match often and briefly, so starting the regex engine costs far more than looking each byte up in a table.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// A class with nothing nested or quoted in it, and perhaps a `+`.
static ONE_CLASS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\\[dDsSwW]|\[\^?([^\[\]\\^]|\\[^QEc])([^\[\]\\]|\\[^QEc])*\])\+?$").expect("valid")
});

pub struct Class {
    members: [bool; 128],
    repeats: bool,
}

/// The search met a character that the table does not cover.
pub struct NotAscii;

impl Class {
    /// `compiled` is what `source` was translated to.
    pub fn new(source: &str, compiled: &Regex) -> Option<Self> {
        let is_member = |code| compiled.is_match(char::from(code as u8).encode_utf8(&mut [0; 4]));
        ONE_CLASS
            .is_match(source)
            .then(|| Self { members: std::array::from_fn(is_member), repeats: source.ends_with('+') })
    }

    #[inline]
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Range<usize>>, NotAscii> {
        let Some(start) = self.position(text, from, true)? else { return Ok(None) };
        let end = if self.repeats { self.position(text, start + 1, false)?.unwrap_or(text.len()) } else { start + 1 };
        Ok(Some(start..end))
    }

    #[inline]
    fn position(&self, text: &str, from: usize, member: bool) -> Result<Option<usize>, NotAscii> {
        for (at, byte) in (from..).zip(&text.as_bytes()[from..]) {
            if *self.members.get(usize::from(*byte)).ok_or(NotAscii)? == member {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_table_finds_what_the_engine_finds() {
        let mut random = StdRng::seed_from_u64(2);
        for source in [r"\D", r"\s+", r"\W+", "[^a-z]", r"[\]+]", r"[a1^]+"] {
            let regex = Regex::new(source).unwrap();
            let class = Class::new(source, &regex).unwrap();
            for _ in 0..500 {
                let text: String = (0..6).map(|_| "a1 ]+\né".chars().choose(&mut random).unwrap()).collect();
                match class.find(&text, 0) {
                    Ok(found) => assert_eq!(found, regex.find(&text).map(|found| found.range()), "{source} in {text}"),
                    Err(NotAscii) => assert!(!text.is_ascii()),
                }
            }
        }
    }

    #[test]
    fn longer_patterns_are_not_classes() {
        for source in [r"\d*", r"\d+?", r"[a][b]", r"[a]\+", r"[a]|[b]", r"(\d)", "[^]a]"] {
            assert!(Class::new(source, &Regex::new(source).unwrap()).is_none(), "{source}");
        }
    }
}
