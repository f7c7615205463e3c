//! Finds the files of an event log, and reads them on all cores.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, thread};

use favilla_common::Result;
use itertools::Itertools;

use crate::event::Event;
use crate::{Application, codecs, unreadable};

/// What one thread parses at a time.
const PIECE_BYTES: usize = 2 << 20;
const MAX_LINE_BYTES: usize = 256 << 20;
const MAX_THREADS: usize = 8;

/// One file, or the parts of a rolling log. Equal values mean that the log has not changed.
#[derive(Clone, PartialEq, Eq)]
pub struct LogFiles {
    pub path: PathBuf,
    parts: Vec<(PathBuf, u64, SystemTime)>,
}

/// Gives what the log holds. Whatever is damaged is named in [`Application::gaps`].
pub fn read(path: &Path) -> Result<Application> {
    LogFiles::find(path)?.read(false)
}

impl LogFiles {
    pub fn find(path: &Path) -> Result<Self> {
        let find = || -> io::Result<_> {
            let files = if path.is_dir() { rolling_parts(path)? } else { vec![path.into()] };
            let described = |file: PathBuf| fs::metadata(&file).and_then(|own| Ok((file, own.len(), own.modified()?)));
            files.into_iter().map(described).collect()
        };
        Ok(Self { path: path.into(), parts: find().map_err(|error| unreadable(path.display(), error))? })
    }

    /// With `only_outline`, the application gets no more than its names and times.
    pub fn read(&self, only_outline: bool) -> Result<Application> {
        let mut reader = Reader { application: Application::default(), only_outline, lines: 0, events: 0, bad: None };
        for (file, ..) in &self.parts {
            let name = file.file_name().unwrap_or_default().display();
            let outcome = codecs::open(file).and_then(|input| reader.read(input));
            let (lines, gaps) = (std::mem::take(&mut reader.lines), &mut reader.application.gaps);
            match (outcome, reader.bad.take()) {
                (Err(error), None) if reader.events == 0 => return Err(unreadable(file.display(), error)),
                (_, Some(Bad { line, cause, .. })) if reader.events == 0 => {
                    return Err(unreadable(file.display(), format_args!("at line {line}, {cause}")));
                }
                (Err(error), _) => gaps.push(format!("{name} cannot be read past line {lines}: {error}.")),
                (_, Some(Bad { line, count: 1, .. })) if line == lines => {
                    gaps.push(format!("{name} ends in the middle of line {line}."));
                }
                (_, Some(Bad { line, cause, count })) => {
                    gaps.push(format!("{name} has damaged lines, {count} in all. At line {line}, {cause}."));
                }
                (Ok(()), None) => {}
            }
        }
        let Reader { mut application, events, .. } = reader;
        if events == 0 {
            return Err(unreadable(self.path.display(), "it is empty"));
        }
        if application.ended.is_none() {
            let time = crate::units::duration(application.duration());
            application.gaps.push(format!("The log ends after {time}, before the application does."));
        }
        Ok(application)
    }
}

/// The files `events_N_ID` in order, from the last that sums up those before it.
fn rolling_parts(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_compacted = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "compact");
    let number = |file: &Path| file.file_name()?.to_str()?.strip_prefix("events_")?.split('_').next()?.parse().ok();
    let all: Vec<_> = fs::read_dir(folder)?.map_ok(|entry| entry.path()).try_collect()?;
    let numbered = all.into_iter().filter_map(|file| Some((number(&file)?, is_compacted(&file), file)));
    let parts: Vec<(u64, _, _)> = numbered.sorted().collect();
    if parts.is_empty() {
        return Err(io::Error::other("it is a folder, but not that of a rolling log; name one log in it"));
    }
    let first = parts.iter().rposition(|(_, is_compacted, _)| *is_compacted).unwrap_or(0);
    Ok(parts.into_iter().skip(first).map(|(.., file)| file).collect())
}

struct Reader {
    application: Application,
    only_outline: bool,
    /// Of the current file.
    lines: usize,
    bad: Option<Bad>,
    events: usize,
}

/// The first line that could not be parsed, and how many there are.
struct Bad {
    line: usize,
    cause: String,
    count: usize,
}

impl Reader {
    fn read(&mut self, mut input: impl Read) -> io::Result<()> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut text = Vec::new();
        loop {
            let earlier = text.len();
            let read = input.by_ref().take((threads * PIECE_BYTES) as u64).read_to_end(&mut text);
            let whole = memchr::memrchr(b'\n', &text[earlier..]).map_or(0, |end| earlier + end + 1);
            let has_ended = matches!(read, Ok(0));
            self.apply(&text[..if has_ended { text.len() } else { whole }]);
            text.drain(..whole);
            // A file that starts with no event is some other kind of file.
            if has_ended || (self.events == 0 && self.bad.is_some()) {
                return Ok(());
            }
            read?;
            if text.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20)));
            }
        }
    }

    fn apply(&mut self, mut text: &[u8]) {
        let only_outline = self.only_outline;
        let parse = move |piece: &[u8]| {
            let parse = |line: &str| match line.trim_start_matches('\u{feff}').trim() {
                "" => None,
                line => Some(Event::parse(line, only_outline)),
            };
            match str::from_utf8(piece) {
                Ok(piece) => piece.lines().map(parse).collect_vec(),
                Err(_) => String::from_utf8_lossy(piece).lines().map(parse).collect_vec(),
            }
        };
        let pieces = std::iter::from_fn(|| {
            let least = text.len().checked_sub(1)?.min(PIECE_BYTES);
            text.split_off(..memchr::memchr(b'\n', &text[least..]).map_or(text.len(), |end| least + end + 1))
        });
        thread::scope(|scope| {
            let parsers = pieces.map(|piece| scope.spawn(move || parse(piece))).collect_vec();
            for event in parsers.into_iter().flat_map(|parser| parser.join().expect("parsing does not panic")) {
                self.lines += 1;
                match event {
                    Some(Ok(event)) => {
                        self.events += 1;
                        self.application.apply(event);
                    }
                    Some(Err(cause)) => self.bad.get_or_insert(Bad { line: self.lines, cause, count: 0 }).count += 1,
                    None => {}
                }
            }
        });
    }
}
