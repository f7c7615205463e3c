//! Stops a write at every step, as a crash would, and checks what readers and the next writer then see.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;

use favilla_common::{Config, Options};
use favilla_plan::DataFile;
use tempfile::TempDir;

use super::*;
use crate::listing;
use crate::store::InputFile;

const OLD: [&str; 2] = ["k=1/old", "k=2/old"];
const NEW: [&str; 2] = ["k=2/new", "k=3/new"];

/// Each file holds its own path.
fn put(folder: &Location, path: &str) {
    let text = folder.join(path).to_string();
    let file = Path::new(text.strip_prefix("file:").unwrap());
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, path).unwrap();
}

fn table() -> (TempDir, Location) {
    let folder = TempDir::new().unwrap();
    let target = Location::parse(folder.path().to_str().unwrap()).unwrap().join("table");
    OLD.iter().for_each(|path| put(&target, path));
    (folder, target)
}

fn staged(target: &Location, replaces: bool, files: &[&str]) -> (Transaction, Commit) {
    let transaction = Transaction::begin(target, replaces, 0).unwrap();
    files.iter().for_each(|path| put(&transaction.staging(), path));
    let owned = |paths: &[&str]| paths.iter().map(|path| path.to_string()).collect();
    let (remove, prune) = if replaces { (owned(&OLD), owned(&["k=1", "k=2"])) } else { Default::default() };
    (transaction, Commit { add: owned(files), remove, prune, mark_success: true })
}

fn crash(mut transaction: Transaction) {
    transaction.life = None;
}

fn listed(path: &Location) -> Vec<DataFile> {
    let listing = listing::list(&[path.to_string()], &Options::default(), &Config::default()).unwrap();
    listing.files.iter().map(|found| crate::partition::data_file(&found.entry, vec![])).collect()
}

fn contents(files: &[DataFile]) -> Vec<String> {
    let content = |file| {
        let mut text = String::new();
        InputFile::of(file, &Config::default()).unwrap().reader(0).read_to_string(&mut text).unwrap();
        text
    };
    files.iter().map(content).collect()
}

/// Everything on disk, as any other tool would find it.
fn on_disk(root: &Location) -> Vec<String> {
    let (mut found, mut pending) = (BTreeSet::new(), root.list().unwrap());
    while let Some(entry) = pending.pop() {
        pending.extend(entry.location.list().unwrap());
        found.insert(entry.location.relative_to(root).unwrap().to_owned());
    }
    found.into_iter().collect()
}

#[test]
fn a_crash_before_the_commit_point_is_invisible_and_undone() {
    let (_folder, target) = table();
    let before = on_disk(&target);
    crash(staged(&target, true, &NEW).0);
    assert_eq!(contents(&listed(&target)), OLD);
    recover(&target).unwrap();
    assert_eq!(on_disk(&target), before);
}

#[test]
fn a_crash_at_any_step_after_the_commit_point_is_invisible_and_finished() {
    for stop in 0.. {
        let (_folder, target) = table();
        let (transaction, commit) = staged(&target, true, &NEW);
        transaction.decide(&commit).unwrap();
        let steps = transaction.record.steps(Some(&commit)).unwrap();
        steps[..stop].iter().for_each(|step| step.run().unwrap());
        crash(transaction);

        let files = listed(&target);
        assert_eq!(contents(&files), NEW, "after {stop} steps");
        assert_eq!(contents(&listed(&target.join("k=3"))), ["k=3/new"], "after {stop} steps");
        assert_eq!(contents(&listed(&target.join("k=*/*"))), NEW, "after {stop} steps");
        recover(&target).unwrap();
        assert_eq!(contents(&files), NEW, "after {stop} steps");
        assert_eq!(on_disk(&target), ["_SUCCESS", "k=2", "k=2/new", "k=3", "k=3/new"], "after {stop} steps");
        if stop == steps.len() {
            break;
        }
    }
}

#[test]
fn a_crash_at_any_step_of_an_undo_is_undone() {
    for stop in 0..=4 {
        let (_folder, target) = table();
        let before = on_disk(&target);
        let (transaction, _) = staged(&target, true, &NEW);
        create(&transaction.record.outcome_entry(), Outcome::Abort).unwrap();
        transaction.record.steps(None).unwrap()[..stop].iter().for_each(|step| step.run().unwrap());
        crash(transaction);
        assert_eq!(contents(&listed(&target)), OLD);
        recover(&target).unwrap();
        assert_eq!(on_disk(&target), before, "after {stop} steps");
    }
}

#[test]
fn live_appends_are_left_alone() {
    let (_folder, target) = table();
    let (first, first_commit) = staged(&target, false, &NEW[..1]);
    recover(&target).unwrap();
    let (second, second_commit) = staged(&target, false, &NEW[1..]);
    second.commit(second_commit).unwrap();
    first.commit(first_commit).unwrap();
    assert_eq!(contents(&listed(&target)), ["k=1/old", "k=2/new", "k=2/old", "k=3/new"]);
}

#[test]
fn the_slower_of_two_overwrites_fails() {
    for slow_files in [&["k=9/slow"][..], &[]] {
        let (_folder, target) = table();
        let (slow, slow_commit) = staged(&target, true, slow_files);
        let (fast, fast_commit) = staged(&target, true, &NEW);
        fast.exclude_rivals().unwrap();
        fast.commit(fast_commit).unwrap();
        assert!(slow.commit(slow_commit).unwrap_err().is("FAVILLA_CONCURRENT_WRITE"));
        assert_eq!(on_disk(&target), ["_SUCCESS", "k=2", "k=2/new", "k=3", "k=3/new"]);
    }
}

#[test]
fn an_overwrite_removes_files_that_an_append_has_committed_but_not_moved() {
    let (_folder, target) = table();
    let (append, append_commit) = staged(&target, false, &["k=2/appended"]);
    append.decide(&append_commit).unwrap();
    let (overwrite, mut commit) = staged(&target, true, &NEW);
    commit.remove.push("k=2/appended".into());
    overwrite.commit(commit).unwrap();
    crash(append);
    recover(&target).unwrap();
    assert_eq!(contents(&listed(&target)), NEW);
}

#[test]
fn a_journal_that_we_cannot_trust_is_refused() {
    let newer = r#"{"version":2,"outcome":"abort"}"#;
    let escaping = r#"{"version":1,"outcome":"commit","add":[],"remove":["../x"],"prune":[],"mark_success":false}"#;
    for entry in [newer, escaping, "{"] {
        let (_folder, target) = table();
        let (transaction, _) = staged(&target, false, &[]);
        transaction.record.outcome_entry().put_if_absent(entry.into()).unwrap();
        crash(transaction);
        let listing = listing::list(&[target.to_string()], &Options::default(), &Config::default());
        assert!(listing.is_err_and(|error| error.is("FAVILLA_UNREADABLE_JOURNAL")));
        assert!(recover(&target).unwrap_err().is("FAVILLA_UNREADABLE_JOURNAL"));
    }
}
