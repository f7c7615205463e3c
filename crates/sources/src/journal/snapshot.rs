//! Lists folders as they will be once their committed writes have been carried out.
//!
//! A folder's journal is read before the folder is listed, and again afterwards to see whether anything changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use favilla_common::Result;
use itertools::Itertools;

use super::{FOLDER, Outcome, Record, SUCCESS_MARKER, Trace, governing, id_of};
use crate::store::{Entry, Location, each, each_at};

/// After this many listings of a folder that keeps changing, the last one is used.
const MAX_LISTINGS: usize = 5;
/// For more partitions than this, one listing of their whole table takes fewer requests than one of each.
const MAX_SEPARATE_PARTITIONS: usize = 32;

#[derive(Default)]
pub struct Snapshot {
    watched: HashMap<Location, Stamp>,
    /// What was found in each folder, in order of name.
    listed: HashMap<Location, Vec<Entry>>,
    /// For each folder, what commits put in it.
    added: HashMap<Location, BTreeMap<Location, Entry>>,
    removed: HashSet<Location>,
}

/// Shows whether a write to the folder has committed, or ended.
struct Stamp {
    /// That of the folder. A store keeps none, so there it is that of the marker which each write replaces.
    modified_micros: Option<i64>,
    decided: Vec<String>,
    /// Kept on stores only, where nothing else may show that one of these writes has come and gone.
    open: BTreeSet<String>,
}

impl Stamp {
    fn of(folder: &Location) -> Result<Self> {
        let (changing, traces) = match folder.is_local() {
            true => (folder.entry()?, Trace::all(folder).unwrap_or_default()),
            false => match folder.join(SUCCESS_MARKER).file().and_then(|marker| Ok((marker, Trace::all(folder)?))) {
                // A folder above the one being read may be closed to this user.
                Err(error) if error.is("FAVILLA_STORAGE_ERROR.ACCESS_DENIED") => (None, Vec::new()),
                found => found?,
            },
        };
        let ids = |wanted: fn(&Trace) -> bool| traces.iter().filter(move |t| wanted(t)).map(|t| t.record.id.clone());
        Ok(Self {
            modified_micros: changing.map(|entry| entry.modified_micros),
            decided: ids(|trace| trace.is_decided).collect(),
            open: ids(|trace| !trace.record.target.is_local()).collect(),
        })
    }

    fn still_holds(&self, now: &Self) -> bool {
        self.modified_micros == now.modified_micros && self.decided == now.decided && self.open.is_subset(&now.open)
    }
}

impl Snapshot {
    /// Runs `look`, and runs it again if a write committed meanwhile.
    pub fn consistently<T>(mut look: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 1..MAX_LISTINGS {
            let mut snapshot = Self::default();
            let result = look(&mut snapshot);
            let folders = snapshot.watched.keys().cloned().collect_vec();
            let holds = each_at(&folders, |folder| Ok(snapshot.watched[folder].still_holds(&Stamp::of(folder)?)));
            if holds.is_ok_and(|holds| !holds.contains(&false)) {
                return result;
            }
        }
        look(&mut Self::default())
    }

    /// What the folder holds, in order of name, without its journal.
    pub fn list(&mut self, folder: &Location) -> Result<Vec<Entry>> {
        self.load(std::slice::from_ref(folder))?;
        let mut entries = self.listed[folder].clone();
        if let Some(added) = self.added.get(folder) {
            entries.retain(|entry| !added.contains_key(&entry.location));
            entries.extend(added.values().cloned());
            entries.sort_by(|a, b| a.location.name().cmp(b.location.name()));
        }
        entries.retain(|entry| entry.location.name() != FOLDER && !self.removed.contains(&entry.location));
        Ok(entries)
    }

    /// The entry at each location.
    pub fn entries(&mut self, locations: &[Location]) -> Result<Vec<Option<Entry>>> {
        let partitions = locations.iter().filter(|location| location.name().contains('='));
        self.watch(
            partitions.filter(|folder| !self.listed.contains_key(folder)).filter_map(Location::parent).collect(),
        )?;
        let known = |location: &Location| {
            let added = location.parent().and_then(|parent| self.added.get(&parent)?.get(location).cloned());
            let has_content = self.listed.get(location).is_some_and(|entries| !entries.is_empty());
            added.or_else(|| has_content.then(|| Entry::folder(location.clone())))
        };
        each_at(locations, |location| known(location).map_or_else(|| location.entry(), |entry| Ok(Some(entry))))
    }

    /// Lists `folders` side by side, ahead of the calls of [`Self::list`].
    pub fn load(&mut self, folders: &[Location]) -> Result<()> {
        let new = folders.iter().filter(|folder| !self.listed.contains_key(folder)).unique().cloned().collect_vec();
        self.watch(new.clone())?;
        let listings = each_at(&new, Location::list)?;
        self.listed.extend(new.into_iter().zip(listings));
        Ok(())
    }

    /// As [`Self::load`], and at least also the folders below whose names are `wanted`, except behind links.
    pub fn load_trees(&mut self, folders: &[Location], wanted: impl Fn(&str) -> bool) -> Result<()> {
        let (mut level, on_stores): (Vec<_>, Vec<_>) = folders.iter().cloned().partition(Location::is_local);
        while !level.is_empty() {
            self.load(&level)?;
            let below = level.iter().flat_map(|folder| &self.listed[folder]).filter(|entry| entry.is_folder);
            let below = below.map(|entry| &entry.location).filter(|folder| wanted(folder.name()) && !folder.is_link());
            level = below.cloned().collect();
        }
        self.load_flat(&on_stores)
    }

    /// A store lists all that lies below a folder in one series of requests.
    fn load_flat(&mut self, folders: &[Location]) -> Result<()> {
        let tables = folders.iter().unique().cloned().into_group_map_by(|folder| governing(folder).last());
        let roots = tables.into_iter().flat_map(|(table, folders)| match table {
            Some(table) if folders.len() > MAX_SEPARATE_PARTITIONS => vec![table],
            _ => folders,
        });
        let roots = roots.collect_vec();
        let mut targets = roots.clone();
        // Journals further down show only in the listing, which must then be made again.
        while !targets.is_empty() {
            self.watch(targets)?;
            let listings = each(&roots, Location::files_below)?;
            let writes = listings.iter().flatten().filter_map(|file| write_of(&file.location));
            let writes = writes.collect_vec();
            targets =
                writes.iter().map(|write| write.target.clone()).filter(|t| !self.watched.contains_key(t)).collect();
            for Record { target, id } in writes {
                self.watched.entry(target).and_modify(|stamp| stamp.open.extend([id]));
            }
            roots.iter().zip(listings).for_each(|(root, files)| self.listed.extend(sorted_into_folders(root, files)));
        }
        for folder in folders {
            self.listed.entry(folder.clone()).or_default();
        }
        Ok(())
    }

    fn watch(&mut self, folders: Vec<Location>) -> Result<()> {
        let is_new = |target: &Location| !self.watched.contains_key(target);
        let targets = folders.iter().flat_map(|folder| governing(folder).take_while(is_new)).unique().collect_vec();
        let stamps = each_at(&targets, Stamp::of)?;
        for (target, stamp) in targets.into_iter().zip(stamps) {
            let records =
                stamp.decided.iter().map(|id| Record { target: target.clone(), id: id.clone() }).collect_vec();
            self.watched.insert(target, stamp);
            records.iter().try_for_each(|record| self.apply(record))?;
        }
        Ok(())
    }

    /// Files that are no longer staged are in place, where the listings that follow find them.
    fn apply(&mut self, record: &Record) -> Result<()> {
        let Some(Outcome::Commit(commit)) = record.outcome()? else { return Ok(()) };
        self.removed.extend(commit.remove.iter().map(|path| record.target.join(path)));
        let staging = record.staging();
        for file in record.staged(&commit.add)? {
            let location = record.target.join(file.location.relative_to(&staging).unwrap_or_default());
            let mut child = Entry { location, ..file };
            while let Some(parent) = child.location.parent().filter(|_| child.location != record.target) {
                self.added.entry(parent.clone()).or_default().insert(child.location.clone(), child);
                child = Entry::folder(parent);
            }
        }
        Ok(())
    }
}

/// The write that a file belongs to, if it is an entry of a journal.
fn write_of(file: &Location) -> Option<Record> {
    let id = Some(id_of(file.name())).filter(|id| id.starts_with('_'))?;
    Some(Record { target: file.parent().filter(|folder| folder.name() == FOLDER)?.parent()?, id: id.into() })
}

/// What each folder at or below `root` holds, in order of name.
fn sorted_into_folders(root: &Location, files: Vec<Entry>) -> HashMap<Location, Vec<Entry>> {
    let mut folders = HashMap::from([(root.clone(), Vec::new())]);
    for mut child in files {
        while let Some(parent) = child.location.parent() {
            let siblings = folders.entry(parent.clone()).or_default();
            siblings.push(child);
            if siblings.len() > 1 || parent == *root {
                break;
            }
            child = Entry::folder(parent);
        }
    }
    folders.values_mut().for_each(|entries| entries.sort_by(|a, b| a.location.name().cmp(b.location.name())));
    folders
}
