//! A compiled Java regular expression, which finds matches in the order that Java does.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use favilla_common::Result;
use favilla_common::errors::{limit_exceeded, unsupported};

use super::class::Class;
use super::per_thread::PerThread;
use super::syntax::{Ending, Failure, translate};
use crate::string::errors;

/// How often the search for one match may backtrack, where the pattern needs that.
const MAX_BACKTRACKS: usize = 100_000_000;

const MAX_COMPILED_BYTES: usize = 100 << 20;

enum Engine {
    /// With a number that no other has.
    Automaton(PerThread<regex::Regex>, u64),
    Backtracking(fancy_regex::Regex),
}

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// Room for the groups of a match, which a thread keeps from row to row.
#[derive(Default)]
struct Scratch {
    groups: Vec<Option<Range<usize>>>,
    /// With the number of the automaton that they suit.
    locations: Option<(u64, regex::CaptureLocations)>,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

pub struct Matcher {
    pub source: String,
    function: &'static str,
    engine: Engine,
    class: Option<Class>,
    /// The engine for text that ends with a line terminator, which `$` treats specially.
    for_terminated: OnceLock<Result<Engine>>,
    /// For a pattern with `\G`, which stands for where a search starts: finds the matches that start later than there.
    after_empty: Option<Box<Matcher>>,
}

/// The span of the whole match and of each group that took part in it.
pub type Groups = [Option<Range<usize>>];

impl Engine {
    fn new(source: &str, function: &str, ending: Ending) -> Result<Self> {
        let invalid = || match function {
            "split" | "str_to_map" => {
                errors::illegal_argument(format_args!("'{source}' is not a valid regular expression"))
            }
            _ => errors::invalid_regex("regexp", function, source),
        };
        let translation = translate(source, ending).map_err(|failure| match failure {
            Failure::Invalid => invalid(),
            Failure::Unsupported(feature) => unsupported(format_args!("{feature} in regular expressions")),
        })?;
        if translation.backtracks {
            return match fancy_regex::RegexBuilder::new(&translation.pattern).backtrack_limit(MAX_BACKTRACKS).build() {
                Ok(regex) => Ok(Self::Backtracking(regex)),
                // Java does let a lookaround repeat.
                Err(fancy_regex::Error::ParseError(_, problem))
                    if !matches!(problem, fancy_regex::ParseError::TargetNotRepeatable) =>
                {
                    Err(invalid())
                }
                Err(error) => Err(unsupported(format_args!("the regular expression '{source}' ({error})"))),
            };
        }
        match regex::RegexBuilder::new(&translation.pattern).size_limit(MAX_COMPILED_BYTES).build() {
            Ok(regex) => Ok(Self::Automaton(PerThread::new(regex), NEXT_NUMBER.fetch_add(1, Ordering::Relaxed))),
            Err(regex::Error::CompiledTooBig(_)) => {
                Err(limit_exceeded("size of a compiled regular expression", "100 MB"))
            }
            Err(_) => Err(invalid()),
        }
    }
}

fn gave_up(_: fancy_regex::Error) -> favilla_common::Error {
    limit_exceeded("backtracking of a regular expression", format_args!("{MAX_BACKTRACKS} steps, or a million pending"))
}

impl Matcher {
    /// `function` is named in errors.
    pub fn new(source: &str, function: &'static str) -> Result<Self> {
        let mut matcher = Self::compile(source, function)?;
        if source.contains(r"\G") && matches!(matcher.engine, Engine::Backtracking(_)) {
            matcher.after_empty = Some(Box::new(Self::compile(&format!(r"(?!\G)(?:{source})"), function)?));
        }
        Ok(matcher)
    }

    fn compile(source: &str, function: &'static str) -> Result<Self> {
        let engine = Engine::new(source, function, Ending::Plain)?;
        let class = if let Engine::Automaton(regex, _) = &engine { Class::new(source, regex) } else { None };
        Ok(Self { source: source.into(), function, engine, class, for_terminated: OnceLock::new(), after_empty: None })
    }

    fn engine(&self, text: &str) -> Result<&Engine> {
        if matches!(self.engine, Engine::Backtracking(_)) {
            favilla_common::interrupt::check()?;
        }
        if !text.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) {
            return Ok(&self.engine);
        }
        let engine = self.for_terminated.get_or_init(|| Engine::new(&self.source, self.function, Ending::Terminator));
        engine.as_ref().map_err(Clone::clone)
    }

    /// The number of groups, without the whole match.
    pub fn group_count(&self) -> usize {
        match &self.engine {
            Engine::Automaton(regex, _) => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        match &self.engine {
            Engine::Automaton(regex, _) => regex.capture_names().position(|group| group == Some(name)),
            Engine::Backtracking(regex) => regex.capture_names().position(|group| group == Some(name)),
        }
    }

    pub fn check_group(&self, index: i32) -> Result<usize> {
        let group = usize::try_from(index).ok().filter(|group| *group <= self.group_count());
        group.ok_or_else(|| errors::no_such_group("idx", self.function, self.group_count(), index))
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine(text)? {
            Engine::Automaton(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    #[inline]
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        match self.class.as_ref().map(|class| class.find(text, from)) {
            Some(Ok(found)) => Ok(found),
            _ => self.search(text, from),
        }
    }

    fn search(&self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        Ok(match self.engine(text)? {
            Engine::Automaton(regex, _) => regex.find_at(text, from).map(|found| found.range()),
            Engine::Backtracking(regex) => regex.find_from_pos(text, from).map_err(gave_up)?.map(|found| found.range()),
        })
    }

    /// Gives each match to `visit` until that returns false. Groups are worked out only `with_groups`, which is slower.
    /// Unlike in Rust, an empty match may follow right after another match.
    pub fn each(
        &self,
        text: &str,
        with_groups: bool,
        mut visit: impl FnMut(Range<usize>, &Groups) -> Result<bool>,
    ) -> Result<()> {
        let Scratch { mut groups, mut locations } = if with_groups { SCRATCH.take() } else { Scratch::default() };
        let (mut matcher, mut from) = (self, 0);
        while from <= text.len() {
            let found = if with_groups {
                groups.clear();
                match matcher.engine(text)? {
                    Engine::Automaton(regex, number) => {
                        locations.take_if(|(owner, _)| *owner != *number);
                        let (_, locations) = locations.get_or_insert_with(|| (*number, regex.capture_locations()));
                        if regex.captures_read_at(locations, text, from).is_some() {
                            groups.extend(
                                (0..locations.len()).map(|group| locations.get(group).map(|(start, end)| start..end)),
                            );
                        }
                    }
                    Engine::Backtracking(regex) => {
                        let captures = regex.captures_from_pos(text, from).map_err(gave_up)?;
                        groups.extend(captures.iter().flat_map(|all| all.iter()).map(|group| Some(group?.range())));
                    }
                }
                groups.first().cloned().flatten()
            } else {
                matcher.find(text, from)?
            };
            let Some(found) = found else { break };
            (matcher, from) = match &self.after_empty {
                _ if !found.is_empty() => (self, found.end),
                Some(later) => (&**later, found.end),
                None => (self, found.end + text[found.end..].chars().next().map_or(1, char::len_utf8)),
            };
            if !visit(found, &groups)? {
                break;
            }
        }
        if with_groups {
            SCRATCH.set(Scratch { groups, locations });
        }
        Ok(())
    }
}
