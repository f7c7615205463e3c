//! Finds the data files that a read names: globs, hidden files and the options that filter by name or time.

use fancy_regex::Regex;
use favilla_common::errors::{invalid_option, limit_exceeded};
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Options, Result};
use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;

use crate::journal::Snapshot;
use crate::settings::option_or;
use crate::store::{Entry, Location};
use crate::{errors, evaluate};

favilla_common::settings! {
    /// A regular expression that finds the names of the files and folders that reads skip. If empty, it finds none.
    HIDDEN_NAMES: String = "^[._]", key = "spark.sql.files.ignoredPathSegmentRegex";
}

const HIDDEN_OPTION: &str = "ignoredPathSegmentRegex";
/// Also stops a loop of links.
const MAX_FOLDER_DEPTH: usize = 100;
const MAX_GLOB_ALTERNATIVES: usize = 10_000;

pub struct Listing {
    /// The files and folders that the paths match.
    pub roots: Vec<Entry>,
    /// The visible files in or below the roots. A file that several roots lead to appears for each.
    pub files: Vec<Found>,
}

pub struct Found {
    pub entry: Entry,
    /// Whether the file is a root, or lies directly in one.
    pub at_root: bool,
}

pub fn list(paths: &[String], options: &Options, config: &Config) -> Result<Listing> {
    let filter = FileFilter::new(options, config)?;
    Snapshot::consistently(|snapshot| {
        let roots = expand(paths, config, snapshot)?;
        let folders = roots.iter().filter(|root| root.is_folder).map(|root| root.location.clone()).collect_vec();
        snapshot.load_trees(&folders, |name| !filter.hides(name))?;
        let mut files = Vec::new();
        for root in &roots {
            if root.is_folder {
                walk(&root.location, 0, &filter, snapshot, &mut files)?;
            } else if !filter.hides(root.location.name()) {
                files.push(Found { entry: root.clone(), at_root: true });
            }
        }
        files.retain(|file| filter.accepts(&file.entry));
        Ok(Listing { roots, files })
    })
}

/// The visible files of each folder, whose name is not a pattern and which need not exist.
pub fn list_folders(folders: &[&Location], options: &Options, config: &Config) -> Result<Vec<Vec<Entry>>> {
    let filter = FileFilter::new(options, config)?;
    let recursive = options.flag("recursiveFileLookup")?.unwrap_or(false);
    let folders = folders.iter().map(|folder| folder.with(config)).collect_vec();
    Snapshot::consistently(|snapshot| {
        snapshot.load_trees(&folders, |name| recursive && !filter.hides(name))?;
        let entries = snapshot.entries(&folders)?;
        let list = |(folder, entry): (&Location, Option<Entry>)| {
            let mut files = Vec::new();
            match entry {
                Some(entry) if !entry.is_folder => files.push(Found { entry, at_root: true }),
                _ if recursive => walk(folder, 0, &filter, snapshot, &mut files)?,
                _ => files.extend(
                    visible(folder, &filter, snapshot)?
                        .filter(|entry| !entry.is_folder)
                        .map(|entry| Found { entry, at_root: true }),
                ),
            }
            files.retain(|file| filter.accepts(&file.entry));
            Ok(files.into_iter().map(|file| file.entry).collect())
        };
        folders.iter().zip(entries).map(list).collect()
    })
}

fn walk(
    folder: &Location,
    depth: usize,
    filter: &FileFilter,
    snapshot: &mut Snapshot,
    files: &mut Vec<Found>,
) -> Result<()> {
    if depth > MAX_FOLDER_DEPTH {
        return Err(limit_exceeded(format_args!("depth of the folder {folder}"), MAX_FOLDER_DEPTH));
    }
    for entry in visible(folder, filter, snapshot)? {
        if entry.is_folder {
            walk(&entry.location, depth + 1, filter, snapshot, files)?;
        } else {
            files.push(Found { entry, at_root: depth == 0 });
        }
    }
    Ok(())
}

fn visible<'a>(
    folder: &Location,
    filter: &'a FileFilter,
    snapshot: &mut Snapshot,
) -> Result<impl Iterator<Item = Entry> + use<'a>> {
    // On a store, an empty object named like a partition is the marker of an empty folder.
    let is_marker = |entry: &Entry| {
        !entry.is_folder && entry.bytes == 0 && !entry.location.is_local() && entry.location.name().contains('=')
    };
    Ok(snapshot
        .list(folder)?
        .into_iter()
        .filter(move |entry| !filter.hides(entry.location.name()) && !is_marker(entry)))
}

/// What a pattern matches, in order of name. Nothing if it matches nothing.
pub fn glob(pattern: &str, config: &Config) -> Result<Vec<Entry>> {
    match Snapshot::consistently(|snapshot| expand(&[pattern.into()], config, snapshot)) {
        Err(error) if error.is("PATH_NOT_FOUND") => Ok(Vec::new()),
        result => result,
    }
}

/// The files and folders that each path matches, in order of name.
fn expand(paths: &[String], config: &Config, snapshot: &mut Snapshot) -> Result<Vec<Entry>> {
    let locations = |path: &String| -> Result<Vec<Location>> {
        let location = |text: &String| Location::of(text, config);
        alternatives(path)?.iter().map(location).collect()
    };
    let patterns: Vec<_> = paths.iter().map(locations).try_collect()?;
    let plain = patterns.iter().flatten().filter(|pattern| !has_pattern(pattern)).cloned().collect_vec();
    let mut plain = snapshot.entries(&plain)?.into_iter();
    let mut roots = Vec::new();
    for (path, patterns) in paths.iter().zip(&patterns) {
        let mut matched = Vec::new();
        for pattern in patterns {
            if has_pattern(pattern) {
                matched.extend(expand_parts(pattern, snapshot)?);
            } else {
                matched.extend(plain.next().flatten());
            }
        }
        if matched.is_empty() {
            return Err(errors::path_not_found(Location::of(path, config)?));
        }
        matched.sort_by(|a, b| a.location.cmp(&b.location));
        matched.dedup();
        roots.extend(matched);
    }
    Ok(roots)
}

fn is_pattern(location: &Location) -> bool {
    location.name().contains(['*', '?', '[', '\\'])
}

fn has_pattern(location: &Location) -> bool {
    location.ancestors().any(|part| is_pattern(&part))
}

fn expand_parts(pattern: &Location, snapshot: &mut Snapshot) -> Result<Vec<Entry>> {
    let Some(parent) = pattern.parent().filter(|_| has_pattern(pattern)) else {
        return Ok(vec![Entry::folder(pattern.clone())]);
    };
    let parents = expand_parts(&parent, snapshot)?.into_iter().filter(|entry| entry.is_folder);
    let parents = parents.map(|entry| entry.location).collect_vec();
    if !is_pattern(pattern) {
        let candidates = parents.iter().map(|folder| folder.join(pattern.name())).collect_vec();
        return Ok(snapshot.entries(&candidates)?.into_iter().flatten().collect());
    }
    let (glob, mut matched) = (matcher(pattern.name())?, Vec::new());
    snapshot.load(&parents)?;
    for folder in &parents {
        matched.extend(snapshot.list(folder)?.into_iter().filter(|entry| glob.is_match(entry.location.name())));
    }
    Ok(matched)
}

/// Spells out each `{a,b}`, whose alternatives may nest and may hold slashes.
fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut pending, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(text) = pending.pop() {
        match first_group(&text).map_err(|reason| errors::invalid_glob(pattern, reason))? {
            None => done.push(text),
            Some(marks) => {
                let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
                let choices = marks.iter().tuple_windows().map(|(from, to)| &text[from + 1..*to]);
                pending.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
        }
        if pending.len() + done.len() > MAX_GLOB_ALTERNATIVES {
            return Err(limit_exceeded("number of alternatives in a path", MAX_GLOB_ALTERNATIVES));
        }
    }
    Ok(done)
}

/// The positions of the first opening brace, its commas and its closing brace.
fn first_group(text: &str) -> Result<Option<Vec<usize>>, &'static str> {
    let (mut marks, mut depth) = (Vec::new(), 0);
    let mut bytes = text.bytes().enumerate();
    while let Some((position, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => drop(bytes.next()),
            (b'{', 0) | (b',' | b'}', 1) => marks.push(position),
            _ => {}
        }
        match (byte, depth) {
            (b'{', _) => depth += 1,
            (b'}', 1) => return Ok(Some(marks)),
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(None) } else { Err("a brace is not closed") }
}

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).backslash_escape(true).empty_alternates(true).build();
    Ok(glob.map_err(|error| errors::invalid_glob(pattern, error.kind()))?.compile_matcher())
}

enum Hidden {
    /// What the default pattern matches, which needs no regular expression.
    DotsAndUnderscores,
    Matching(Regex),
    Nothing,
}

struct FileFilter {
    hidden: Hidden,
    name: Option<GlobMatcher>,
    after: Option<i64>,
    before: Option<i64>,
}

impl FileFilter {
    fn new(options: &Options, config: &Config) -> Result<Self> {
        let time = |key: &str| {
            let Some(text) = options.get(key) else { return Ok(None) };
            let parsed = evaluate::parse_all(&[Some(text)], &DataType::Timestamp, &zoned(options, config)?)?;
            parsed[0].as_int().map(Some).ok_or_else(|| errors::invalid_time_option(key.to_lowercase(), text))
        };
        let name = options.get("pathGlobFilter").map(matcher).transpose()?;
        let hidden = match option_or(options, HIDDEN_OPTION, config, HIDDEN_NAMES)?.as_str() {
            "^[._]" => Hidden::DotsAndUnderscores,
            "" => Hidden::Nothing,
            pattern => Hidden::Matching(
                Regex::new(pattern).map_err(|_| invalid_option(HIDDEN_OPTION, pattern, "a regular expression"))?,
            ),
        };
        Ok(Self { hidden, name, after: time("modifiedAfter")?, before: time("modifiedBefore")? })
    }

    /// Whether a file or folder of this name holds no data. A partition's name may start with an underscore.
    fn hides(&self, name: &str) -> bool {
        let matches = match &self.hidden {
            Hidden::DotsAndUnderscores => name.starts_with(['.', '_']),
            Hidden::Matching(pattern) => pattern.is_match(name).unwrap_or(false),
            Hidden::Nothing => false,
        };
        let is_summary = !name.contains('=') && (name.starts_with("_metadata") || name.starts_with("_common_metadata"));
        (matches && !(name.starts_with('_') && name.contains('='))) || is_summary || name.ends_with("._COPYING_")
    }

    fn accepts(&self, file: &Entry) -> bool {
        self.name.as_ref().is_none_or(|glob| glob.is_match(file.location.name()))
            && self.after.is_none_or(|time| file.modified_micros > time)
            && self.before.is_none_or(|time| file.modified_micros < time)
    }
}

/// The settings, with the zone of the `timeZone` option if there is one.
pub fn zoned(options: &Options, config: &Config) -> Result<Config> {
    let mut config = config.clone();
    if let Some(zone) = options.get("timeZone") {
        config.set(TIME_ZONE.key(), zone)?;
    }
    Ok(config)
}
