//! When the commits were made, and what they say about themselves.

use favilla_common::Result;
use serde_json::Value as Json;

use crate::properties::COMMIT_TIMESTAMPS;
use crate::{Log, errors};

/// What a time after the last commit means.
#[derive(Clone, Copy, PartialEq)]
pub enum Beyond {
    Error,
    Latest,
}

/// For messages.
pub fn format_time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).map_or_else(|_| millis.to_string(), |time| time.to_string())
}

impl Log {
    /// The version and the time of each commit in the log. Times always rise.
    pub fn commit_times(&self) -> Result<Vec<(i64, i64)>> {
        let commits = self.listing()?.commits;
        let mut times: Vec<_> =
            commits.iter().map(|(version, entry)| (*version, entry.modified_micros / 1000)).collect();
        if self.current()?.definition.flag(COMMIT_TIMESTAMPS) {
            let said = self.descriptions(commits.into_keys())?;
            for ((_, time), information) in times.iter_mut().zip(said) {
                *time = information["inCommitTimestamp"].as_i64().unwrap_or(*time);
            }
        }
        for at in 1..times.len() {
            times[at].1 = times[at].1.max(times[at - 1].1.saturating_add(1));
        }
        Ok(times)
    }

    /// The `commitInfo` of each version; null where there is none.
    pub fn descriptions(&self, versions: impl Iterator<Item = i64>) -> Result<Vec<Json>> {
        let mut all = vec![];
        self.each_commit(versions, |_, actions| {
            all.push(actions.into_iter().find_map(|action| action.commit_info).map_or(Json::Null, |found| *found));
            Ok(())
        })?;
        Ok(all)
    }

    /// The version that was the latest at this time.
    pub fn version_at(&self, time: i64, beyond: Beyond) -> Result<i64> {
        let earliest = self.listing()?.earliest().unwrap_or(0);
        let mut times = self.commit_times()?;
        times.retain(|(version, _)| *version >= earliest);
        match (times.iter().rfind(|(_, made)| *made <= time), times.first(), times.last()) {
            (_, _, Some(&(_, last))) if time > last && beyond == Beyond::Error => {
                Err(errors::time_too_late(format_time(time), format_time(last)))
            }
            (Some((version, _)), ..) => Ok(*version),
            (None, first, _) => Err(errors::time_too_early(format_time(time), format_time(first.map_or(0, |f| f.1)))),
        }
    }

    /// The first version that was made at this time or later.
    pub fn version_from(&self, time: i64) -> Result<i64> {
        let times = self.commit_times()?;
        let found = times.iter().find(|(_, made)| *made >= time).map(|(version, _)| *version);
        found
            .ok_or_else(|| errors::time_too_late(format_time(time), format_time(times.last().map_or(0, |last| last.1))))
    }
}
