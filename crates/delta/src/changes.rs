//! The change data feed: finds the files that hold the changes of a range of versions.
//!
//! A commit's change files tell all of its changes. Without any, they are the rows that it added and removed.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_common::{DataType, Field, Result, Value};
use favilla_plan::{DataFile, FileTable};
use itertools::Itertools;

use crate::actions::{Action, LogFile};
use crate::properties::CHANGE_FEED;
use crate::snapshot::FIXED;
use crate::{Definition, Log, errors, schema, vectors};

pub const CHANGE_TYPE: &str = "_change_type";
pub const CHANGE_COLUMNS: [&str; 3] = [CHANGE_TYPE, "_commit_version", "_commit_timestamp"];
pub const CHANGE_FOLDER: &str = "_change_data";

/// Two sets of files with the same columns: the table's, then [`CHANGE_COLUMNS`].
pub fn read(log: &Log, start: i64, end: Option<i64>) -> Result<(Definition, [FileTable; 2])> {
    let latest = log.current()?;
    let end = end.unwrap_or(latest.version).min(latest.version);
    if start > end || start < 0 {
        return Err(errors::change_range(start, end));
    }
    let read_as = if latest.definition.is_mapped() { log.at(end)? } else { latest }.definition.clone();
    let times: HashMap<_, _> = log.commit_times()?.into_iter().collect();
    let mut then = log.at(start)?.definition.clone();
    let (mut recorded, mut implied) = (log.file_table(&read_as, &[])?, log.file_table(&read_as, &[])?);
    log.each_commit(start..=end, |version, actions| {
        let metadata = actions.iter().find_map(|action| action.meta_data.clone());
        let is_redefined = metadata.is_some() || version == start;
        if let Some(metadata) = metadata {
            then = Definition::from_log(then.protocol.clone(), *metadata)?;
        }
        if !then.flag(CHANGE_FEED) {
            return Err(errors::changes_not_recorded(start, end, version));
        } else if is_redefined && !then.is_kept_in(&read_as) {
            return Err(errors::changes_of_other_schema(version));
        }
        // The files that the first commit removes may be older than its definition.
        if version == start && version > 0 && is_replaced(&actions) {
            let before = &log.at(version - 1)?.definition;
            let has_other_partitions = before.metadata.partition_columns != read_as.metadata.partition_columns;
            if has_other_partitions || read_as.is_mapped() && !before.is_kept_in(&read_as) {
                return Err(errors::changes_of_other_schema(version));
            }
        }
        let stamp = [
            Value::Int(version),
            times.get(&version).map_or(Value::Null, |time| Value::Int(time.saturating_mul(1000))),
        ];
        let stamped = |mut file: DataFile| {
            file.partition_values.extend(stamp.clone());
            file
        };
        let changes = actions.iter().filter_map(|action| action.cdc.clone()).collect_vec();
        if changes.is_empty() && !is_idle_merge(&actions) {
            implied.files.extend(implied_changes(log, &read_as, version, &actions)?.into_iter().map(stamped));
        }
        recorded.files.extend(log.file_table(&read_as, &changes)?.files.into_iter().map(stamped));
        Ok(())
    })?;

    let types = [DataType::String, DataType::Long, DataType::Timestamp];
    let added = CHANGE_COLUMNS.into_iter().zip(types).map(|(name, of)| Field::new(name, of, true)).collect_vec();
    let width = read_as.schema.len();
    for (table, first_constant) in [(&mut recorded, width + 1), (&mut implied, width)] {
        table.data_schema = [&table.data_schema[..], &added].concat().into();
        table.stored_schema = table.stored_schema.take().map(|stored| [&stored[..], &added].concat().into());
        table.partition_columns.extend(first_constant..width + added.len());
        table.files.retain(|file| file.bytes > 0);
        table.options.set(FIXED, format!("{start}..{end}"));
        table.statistics.columns.clear();
        table.statistics.rows = table.files.iter().map(|file| file.bytes as f64 / 50.0).sum();
    }
    let schema = [&schema::nullable(&read_as.schema)[..], &added].concat().into();
    Ok((Definition { schema, ..read_as }, [recorded, implied]))
}

fn is_replaced(actions: &[Action]) -> bool {
    actions.iter().any(|action| action.meta_data.is_some()) && actions.iter().any(|action| action.remove.is_some())
}

/// Delta Lake's `MERGE` may copy files although no clause applied, and then writes no change files.
fn is_idle_merge(actions: &[Action]) -> bool {
    let counts = ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
    let mut said = actions.iter().filter_map(|action| action.commit_info.as_ref());
    said.any(|info| info["operation"] == "MERGE" && counts.iter().all(|count| info["operationMetrics"][*count] == "0"))
}

/// Each file has the kind of its change as one more partition value.
fn implied_changes(log: &Log, definition: &Definition, version: i64, actions: &[Action]) -> Result<Vec<DataFile>> {
    let changed = |part: fn(&Action) -> Option<Arc<LogFile>>| actions.iter().filter_map(part).filter(|f| f.data_change);
    let added = changed(|action| action.add.clone()).collect_vec();
    let mut removed = changed(|action| action.remove.clone()).collect_vec();
    // Old writers say nothing of a removed file but its path.
    if removed.iter().any(|file| file.extended_file_metadata != Some(true)) {
        let before = log.at(version - 1)?;
        removed = removed.iter().filter_map(|file| before.state.files.get(&*file.key()).cloned()).collect();
    }
    let mut all = vec![];
    for (kind, files, others) in [("insert", &added, &removed), ("delete", &removed, &added)] {
        let others: HashMap<_, _> = others.iter().map(|file| (file.key(), file)).collect();
        for (file, mut data) in files.iter().zip(log.file_table(definition, files)?.files) {
            // Of a file that stays, only the rows that its other deletion vector hides have changed.
            if let Some(other) = others.get(&file.key()) {
                let Some(vector) = &other.deletion_vector else { continue };
                data.only_rows = Some(vectors::row_set(log, vector)?);
            }
            data.partition_values.push(kind.into());
            all.push(data);
        }
    }
    Ok(all)
}
