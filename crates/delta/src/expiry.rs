//! Removes the commits, checkpoints and sidecars that are past the log's retention.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_sources::store::{self, Entry};
use itertools::Itertools;

use crate::log::{SIDECAR_FOLDER, numbered};
use crate::properties::{LOG_CLEANUP, LOG_RETENTION};
use crate::{Definition, Log, checkpoint, now};

const DAY: i64 = 86_400_000;

/// Removes what comes before the last checkpoint that has expired, so that all later versions can be read.
pub fn remove_expired(log: &Log, definition: &Definition) -> Result<()> {
    if definition.property(LOG_CLEANUP).is_some() && !definition.flag(LOG_CLEANUP) {
        return Ok(());
    }
    let cutoff = now().saturating_sub(definition.retention(LOG_RETENTION, 30)?).div_euclid(DAY).saturating_mul(DAY);
    let listing = log.listing()?;
    let expired = listing.commits.values().take_while(|entry| is_before(entry, cutoff)).filter_map(version).last();
    let Some((&first_kept, _)) = expired.and_then(|last| listing.checkpoints.range(..=last).next_back()) else {
        return Ok(());
    };
    let entries = log.folder.list()?.into_iter().filter(|entry| !entry.is_folder);
    let (old, kept): (Vec<_>, Vec<_>) = entries.partition(|entry| version(entry).is_some_and(|own| own < first_kept));
    if old.is_empty() {
        return Ok(());
    }
    delete(old)?;
    remove_unused_sidecars(log, &kept)
}

fn remove_unused_sidecars(log: &Log, kept: &[Entry]) -> Result<()> {
    let mut sidecars = log.folder.join(SIDECAR_FOLDER).list()?;
    // A young one may belong to a checkpoint that is still being written.
    sidecars.retain(|entry| !entry.is_folder && is_before(entry, now() - DAY));
    if sidecars.is_empty() {
        return Ok(());
    }
    // One version may have several checkpoints, of which a listing keeps only one.
    let is_checkpoint = |entry: &&Entry| {
        let kind = numbered(entry).map(|(_, rest)| rest.split('.').collect_vec());
        entry.bytes > 0
            && matches!(kind.as_deref(), Some(["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"]))
    };
    let checkpoints = kept.iter().filter(is_checkpoint).collect_vec();
    let used = store::each(&checkpoints, |entry| checkpoint::sidecars(log, &entry.location))?.concat();
    let used: HashSet<_> = used.iter().map(|sidecar| sidecar.name()).collect();
    sidecars.retain(|entry| !used.contains(entry.location.name()));
    delete(sidecars)
}

fn version(entry: &Entry) -> Option<i64> {
    numbered(entry).map(|(version, _)| version)
}

fn is_before(entry: &Entry, millis: i64) -> bool {
    entry.modified_micros / 1000 < millis
}

fn delete(entries: Vec<Entry>) -> Result<()> {
    store::delete_files(&entries.into_iter().map(|entry| entry.location).collect_vec())
}
