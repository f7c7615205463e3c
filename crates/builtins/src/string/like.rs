//! `LIKE` and `ILIKE`.
//!
//! A pattern is cut at each `%` into runs of a fixed number of characters. The first run is tied to the start and the
//! last to the end, and taking the earliest match of each other run is always right, so nothing backtracks.

use favilla_functions::prelude::*;
use memchr::memmem::Finder;

use super::errors;

/// A character, or `None` for `_`.
type Slot = Option<char>;

enum Run {
    Exact(Box<Finder<'static>>),
    Gapped(Vec<Slot>),
}

impl Run {
    fn new(slots: Vec<Slot>) -> Self {
        match slots.iter().copied().collect::<Option<String>>() {
            Some(text) => Self::Exact(Box::new(Finder::new(&text).into_owned())),
            None => Self::Gapped(slots),
        }
    }

    /// What follows the run at the start of `text`.
    #[inline]
    fn strip_prefix<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Exact(finder) if finder.needle().is_empty() => Some(text),
            // Most texts differ at once, which saves a call to `memcmp`.
            Self::Exact(finder) if text.as_bytes().first() != finder.needle().first() => None,
            Self::Exact(finder) => text.as_bytes().starts_with(finder.needle()).then(|| &text[finder.needle().len()..]),
            Self::Gapped(slots) => {
                let mut chars = text.chars();
                slots.iter().all(|slot| fills(*slot, chars.next())).then_some(chars.as_str())
            }
        }
    }

    /// What precedes the run at the end of `text`.
    #[inline]
    fn strip_suffix<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Exact(finder) if finder.needle().is_empty() => Some(text),
            Self::Exact(finder) => text.as_bytes().strip_suffix(finder.needle()).map(|rest| &text[..rest.len()]),
            Self::Gapped(slots) => {
                let mut chars = text.chars();
                slots.iter().rev().all(|slot| fills(*slot, chars.next_back())).then_some(chars.as_str())
            }
        }
    }

    /// What follows the earliest match in `text`.
    #[inline]
    fn skip_past<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Exact(finder) => finder.find(text.as_bytes()).map(|at| &text[at + finder.needle().len()..]),
            Self::Gapped(_) => text.char_indices().find_map(|(at, _)| self.strip_prefix(&text[at..])),
        }
    }
}

fn fills(slot: Slot, found: Option<char>) -> bool {
    found.is_some() && (slot.is_none() || slot == found)
}

struct Pattern {
    first: Run,
    middle: Vec<Run>,
    /// `None` if the pattern has no `%`.
    last: Option<Run>,
}

fn runs(pattern: &str, escape: char) -> Result<Vec<Vec<Slot>>> {
    let (mut runs, mut run, mut chars) = (Vec::new(), Vec::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            _ if c == escape => match chars.next().ok_or_else(|| errors::escape_at_end(pattern))? {
                escaped if matches!(escaped, '%' | '_') || escaped == escape => run.push(Some(escaped)),
                other => return Err(errors::escape_before(pattern, other)),
            },
            '%' => runs.push(std::mem::take(&mut run)),
            _ => run.push((c != '_').then_some(c)),
        }
    }
    runs.push(run);
    Ok(runs)
}

fn compile(pattern: &str) -> Result<Pattern> {
    let mut runs = runs(pattern, '\\')?.into_iter();
    let (first, last) = (Run::new(runs.next().unwrap_or_default()), runs.next_back().map(Run::new));
    Ok(Pattern { first, middle: runs.filter(|run| !run.is_empty()).map(Run::new).collect(), last })
}

/// Whether a string matches a pattern in which `%` is any text and `_` is any one character. `ILIKE` ignores case.
/// A backslash, or the character after `ESCAPE`, makes the next one literal.
///
/// ```sql
/// SELECT 'firewood' LIKE 'f_re%', '50%' ILIKE '%!%' ESCAPE '!'; -- true, true
/// ```
#[resolver("like", "ilike")]
fn like(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    let escape = call.args.drain(2..).next().map(|arg| {
        let text = arg.expr.as_literal().and_then(Value::as_str).filter(|text| text.chars().count() == 1);
        text.map(str::to_owned).ok_or_else(|| errors::invalid_escape_character(&arg.label))
    });
    let escape = escape.transpose()?.filter(|escape| escape != "\\");
    if call.name == "like" {
        let clause =
            escape.as_ref().map(|escape| format!(" ESCAPE '{}'", escape.replace('\'', "\\'"))).unwrap_or_default();
        call.label = Some(format!("{} LIKE {}{clause}", call.args[0].label, call.args[1].label));
    }
    for position in 0..2 {
        call.coerce(position, &DataType::String)?;
        if call.name == "ilike" {
            call.args[position].expr = call.rewrite("lower", [call.expr(position)])?;
        }
    }
    if let Some(escape) = escape {
        call.args[1].expr =
            call.rewrite("like_with_backslash", [call.expr(1), Expr::literal(escape, DataType::String)])?;
    }
    call.overloads("like")
}

#[function("like(string, string) -> boolean")]
#[inline]
fn matches(text: &str, #[prepare(compile)] pattern: &Pattern) -> bool {
    let Some(rest) = pattern.first.strip_prefix(text) else { return false };
    let Some(last) = &pattern.last else { return rest.is_empty() };
    last.strip_suffix(rest)
        .and_then(|rest| pattern.middle.iter().try_fold(rest, |rest, run| run.skip_past(rest)))
        .is_some()
}

/// The same pattern with a backslash as its escape character.
#[function("like_with_backslash(string, string) -> string", internal)]
fn with_backslash(pattern: &str, escape: &str, out: &mut String) -> Result<()> {
    for run in runs(pattern, escape.chars().next().unwrap_or('\\'))? {
        for slot in run {
            out.extend(matches!(slot, Some('%' | '_' | '\\')).then_some('\\'));
            out.push(slot.unwrap_or('_'));
        }
        out.push('%');
    }
    out.pop();
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn patterns_agree_with_their_regular_expressions() {
        let mut random = StdRng::seed_from_u64(1);
        let mut text = |alphabet: &[char]| {
            (0..random.random_range(0..7)).map(|_| *alphabet.choose(&mut random).unwrap()).collect::<String>()
        };
        for _ in 0..300 {
            let pattern = text(&['a', 'é', '%', '_']);
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
            for _ in 0..30 {
                let value = text(&['a', 'é']);
                assert_eq!(
                    matches(&value, &compile(&pattern).unwrap()),
                    regex.is_match(&value),
                    "{value} LIKE {pattern}"
                );
            }
        }
    }
}
