//! The folder `_delta_log`: finds commits and checkpoints, and replays them.
//!
//! The latest snapshots of a few tables are kept, so that a query or a commit usually looks at two small files.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use favilla_common::{Config, Options, Result};
use favilla_sources::store::{self, Entry, Location};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::actions::{self, Action};
use crate::snapshot::State;
use crate::{Snapshot, checkpoint, errors};

pub(crate) const LOG_FOLDER: &str = "_delta_log";
pub(crate) const SIDECAR_FOLDER: &str = "_sidecars";
pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";

/// Says that the files in a folder without commits are those of a first write, which runs or has failed.
const FIRST_WRITE: &str = "_first_write";

const KEPT_SNAPSHOTS: usize = 32;
/// A smaller commit is recognized by its content, because stores tell times only to the second.
const SMALL_COMMIT: u64 = 64 << 10;
/// Past so many new commits, a checkpoint is the quicker way.
const MAX_CATCH_UP: usize = 50;

static KEPT: Mutex<VecDeque<Kept>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
struct Kept {
    root: String,
    snapshot: Arc<Snapshot>,
    /// Tells the snapshot's last commit from that of another table, made at the same place.
    fingerprint: u64,
}

#[derive(Clone)]
pub struct Log {
    pub root: Location,
    pub(crate) folder: Location,
    pub(crate) config: Config,
    /// Those of the user's options that reach the scan.
    pub(crate) options: Options,
}

/// The files of the log, by version.
#[derive(Default)]
pub(crate) struct Listing {
    pub commits: BTreeMap<i64, Entry>,
    /// Only complete ones, each with its parts.
    pub checkpoints: BTreeMap<i64, Vec<Location>>,
}

impl Listing {
    fn new(entries: Vec<Entry>) -> Self {
        let (mut listing, mut parts) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for entry in entries {
            let Some((version, rest)) = numbered(&entry) else { continue };
            match rest.split('.').collect_vec()[..] {
                ["json"] => drop(listing.commits.insert(version, entry)),
                _ if entry.bytes == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    listing.checkpoints.insert(version, vec![entry.location]);
                }
                ["checkpoint", _, count, "parquet"] => {
                    parts.entry((version, count.parse::<usize>().ok())).or_default().push(entry.location);
                }
                _ => {}
            }
        }
        let complete = parts.into_iter().filter(|((_, count), parts)| *count == Some(parts.len()));
        listing.checkpoints.extend(complete.map(|((version, _), parts)| (version, parts)));
        listing
    }

    pub fn latest(&self) -> Option<i64> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// The first version that can still be replayed.
    pub fn earliest(&self) -> Option<i64> {
        if self.commits.contains_key(&0) { Some(0) } else { self.checkpoints.keys().next().copied() }
    }
}

/// The version that a file's name starts with, and the rest of the name.
pub(crate) fn numbered(entry: &Entry) -> Option<(i64, &str)> {
    let (digits, rest) = entry.location.name().split_once('.').filter(|(digits, _)| digits.len() == 20)?;
    Some((digits.parse().ok().filter(|version| (0..i64::MAX / 2).contains(version))?, rest))
}

impl Log {
    pub fn open(path: &str, config: &Config, options: &Options) -> Result<Self> {
        let config = store::configured(config, options);
        let root = Location::of(path, &config)?;
        let is_for_scan = |key: &str| {
            key.starts_with("fs.") || key.ends_with("rebasemode") || key.starts_with("ignore") && key.ends_with("files")
        };
        let options = options.iter().filter(|(key, _)| is_for_scan(key)).collect();
        Ok(Self { folder: root.join(LOG_FOLDER), root, config, options })
    }

    pub(crate) fn commit_file(&self, version: i64) -> Location {
        self.folder.join(&format!("{version:020}.json"))
    }

    pub(crate) fn commit(&self, version: i64) -> Result<Option<Vec<Action>>> {
        let file = self.commit_file(version);
        match file.get()?.map(|text| actions::parse(&text, &file)).transpose()? {
            Some(actions) if actions.is_empty() => Err(errors::damaged_log(file, "it is empty")),
            actions => Ok(actions),
        }
    }

    /// Hands over the commits in order, and reads a few at a time.
    pub(crate) fn each_commit(
        &self,
        versions: impl Iterator<Item = i64>,
        mut visit: impl FnMut(i64, Vec<Action>) -> Result<()>,
    ) -> Result<()> {
        for chunk in &versions.chunks(64) {
            let versions = chunk.collect_vec();
            let read =
                |version: &i64| self.commit(*version)?.ok_or_else(|| errors::missing_version(&self.folder, version));
            let commits = store::each(&versions, read)?;
            versions.into_iter().zip(commits).try_for_each(|(version, actions)| visit(version, actions))?;
        }
        Ok(())
    }

    pub(crate) fn listing(&self) -> Result<Listing> {
        self.folder.list().map(Listing::new)
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.commit_file(0).exists()? || self.recent_listing()?.latest().is_some())
    }

    /// The table that this folder is, or is a partition of.
    pub fn enclosing(&self) -> Result<Option<Location>> {
        let depth = self.root.ancestors().take_while(|folder| folder.name().contains('=')).count();
        for root in self.root.ancestors().take(depth + 1) {
            let log = Self { folder: root.join(LOG_FOLDER), root, ..self.clone() };
            if log.folder.exists()? && log.exists()? {
                return Ok(Some(log.root));
            }
        }
        Ok(None)
    }

    /// The latest snapshot of a table that has to exist.
    pub fn current(&self) -> Result<Arc<Snapshot>> {
        self.latest()?.map_or_else(|| Err(self.absence()?), Ok)
    }

    fn absence(&self) -> Result<favilla_common::Error> {
        Ok(match self.enclosing()? {
            Some(table) => errors::partition_of_table(table),
            None if self.root.exists()? => errors::not_delta(&self.root),
            None => errors::path_not_found(&self.root),
        })
    }

    pub fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let root = self.root.to_string();
        let kept = KEPT.lock().iter().find(|kept| kept.root == root).cloned();
        let caught_up = match &kept {
            Some(kept) if self.fingerprint(kept.snapshot.version)? == Some(kept.fingerprint) => {
                self.catch_up(&kept.snapshot)?
            }
            _ => None,
        };
        let snapshot = match caught_up {
            Some(snapshot) if kept.is_some_and(|kept| Arc::ptr_eq(&kept.snapshot, &snapshot)) => {
                return Ok(Some(snapshot));
            }
            Some(snapshot) => snapshot,
            None => {
                let listing = self.recent_listing()?;
                let Some(version) = listing.latest() else { return Ok(None) };
                self.replay(&listing, version)?
            }
        };
        if let Some(fingerprint) = self.fingerprint(snapshot.version)? {
            let mut all = KEPT.lock();
            all.retain(|kept| kept.root != root);
            all.push_front(Kept { root, snapshot: snapshot.clone(), fingerprint });
            all.truncate(KEPT_SNAPSHOTS);
        }
        Ok(Some(snapshot))
    }

    fn fingerprint(&self, version: i64) -> Result<Option<u64>> {
        let file = self.commit_file(version);
        let Some(entry) = file.entry()? else { return Ok(None) };
        let content = if entry.bytes <= SMALL_COMMIT { file.get()? } else { None };
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Ok(Some(hasher.hash_one((entry.bytes, entry.modified_micros, content))))
    }

    fn catch_up(&self, known: &Arc<Snapshot>) -> Result<Option<Arc<Snapshot>>> {
        let (mut state, mut version) = (None, known.version);
        for _ in 0..MAX_CATCH_UP {
            let Some(actions) = self.commit(version + 1)? else {
                return state.map_or(Ok(known.clone()), |state: State| state.into_snapshot(self, version)).map(Some);
            };
            let state = state.get_or_insert_with(|| known.state.clone());
            actions.into_iter().for_each(|action| state.apply(action));
            version += 1;
        }
        Ok(None)
    }

    /// Enough of the log for its latest version.
    fn recent_listing(&self) -> Result<Listing> {
        let hint = self.folder.join(LAST_CHECKPOINT).get()?;
        let hint = hint.and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok()?["version"].as_u64());
        if let Some(version) = hint {
            let listing = Listing::new(self.folder.list_after(&format!("{version:020}"))?);
            if !listing.checkpoints.is_empty() {
                return Ok(listing);
            }
        }
        self.listing()
    }

    pub fn at(&self, version: i64) -> Result<Arc<Snapshot>> {
        let listing = self.listing()?;
        let Some(latest) = listing.latest() else { return Err(self.absence()?) };
        match listing.earliest() {
            Some(earliest) if !(earliest..=latest).contains(&version) => {
                Err(errors::version_not_found(version, earliest, latest))
            }
            _ => self.replay(&listing, version),
        }
    }

    /// The state in the last checkpoint up to `version` that is whole, and the first commit that it lacks.
    fn starting_point(&self, listing: &Listing, version: i64) -> Result<(State, i64)> {
        let Some((&start, parts)) = listing.checkpoints.range(..=version).next_back() else {
            return Ok((State::default(), 0));
        };
        let mut state = State::default();
        match parts.iter().try_for_each(|part| checkpoint::read(self, part, &mut state)) {
            Err(error) if error.is("FAVILLA_DELTA_LOG_DAMAGED") => {
                let all = self.listing()?;
                let earlier = favilla_common::stack::grow(|| self.starting_point(&all, start - 1)).ok();
                earlier.filter(|(_, first)| (*first..=start).all(|at| all.commits.contains_key(&at))).ok_or(error)
            }
            outcome => outcome.map(|()| (state, start + 1)),
        }
    }

    fn replay(&self, listing: &Listing, version: i64) -> Result<Arc<Snapshot>> {
        let (mut state, first) = self.starting_point(listing, version)?;
        self.each_commit(first..=version, |_, actions| {
            actions.into_iter().for_each(|action| state.apply(action));
            Ok(())
        })?;
        state.into_snapshot(self, version)
    }

    /// Readies a folder for the files of a new table. Unless it `replaces` them, no other data may lie there.
    pub fn claim(&self, replaces: bool) -> Result<()> {
        if let Some(table) = self.enclosing()?.filter(|table| *table != self.root) {
            return Err(errors::partition_of_table(table));
        }
        let is_data =
            |entry: &Entry| !entry.location.name().starts_with(['_', '.']) || entry.location.name().contains('=');
        let is_file = self.root.entry()?.is_some_and(|entry| !entry.is_folder);
        // In this order, because a writer that creates the table meanwhile commits before it removes its marker.
        if is_file || !replaces && self.root.list()?.iter().any(is_data) && !self.is_claimed()? && !self.exists()? {
            return Err(errors::plain_folder(&self.root));
        }
        favilla_sources::create_folders(&self.folder)?;
        if replaces { Ok(()) } else { self.folder.join(FIRST_WRITE).put_if_absent(vec![]).map(drop) }
    }

    pub fn is_claimed(&self) -> Result<bool> {
        self.folder.join(FIRST_WRITE).exists()
    }

    pub(crate) fn end_first_write(&self) -> Result<()> {
        self.folder.join(FIRST_WRITE).delete()
    }
}
