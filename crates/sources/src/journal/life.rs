//! Tells other writers that a write is still running: by a lock on the disk, and by a lease on a store.

use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use favilla_common::Result;
use favilla_common::config::Seconds;
use favilla_common::errors::internal;

use super::{Begin, Record, Trace, read};
use crate::store::Location;

favilla_common::settings! {
    /// How long a write to an object store may give no sign of life before another writer undoes it.
    LEASE: Seconds = "300s", key = "spark.favilla.write.lease";
}

const BEATS_PER_LEASE: u32 = 5;
/// Stores keep times in whole seconds.
const MIN_LEASE: Duration = Duration::from_secs(2);

/// `None` on the disk.
pub fn lease(target: &Location) -> Option<Duration> {
    target.config().map(|config| config.get(LEASE).0.max(MIN_LEASE))
}

/// Held while a write is open.
pub enum Life {
    Lock { _file: File },
    Lease { _heartbeat: Heartbeat },
}

impl Life {
    /// `None` if another writer has taken the new record for a dead one's.
    pub(super) fn start(record: &Record) -> Result<Option<Self>> {
        if let Some(lease) = lease(&record.target) {
            return Ok(Some(Self::Lease {
                _heartbeat: Heartbeat::start(record.alive_entry(), lease / BEATS_PER_LEASE)?,
            }));
        }
        let lock = record.begin_entry().try_lock()?;
        Ok(if record.is_open()? { lock.map(|_file| Self::Lock { _file }) } else { None })
    }
}

impl Trace {
    /// Whether this write to a store has been silent for longer than its lease, or has no `begin` entry.
    pub(super) fn has_lapsed(&self) -> Result<bool> {
        let Some(begin) = read::<Begin>(&self.record.begin_entry())? else { return Ok(true) };
        let active = SystemTime::UNIX_EPOCH + Duration::from_micros(self.active_micros.max(0) as u64);
        Ok(active.elapsed().unwrap_or_default() > Duration::from_millis(begin.lease_millis.unwrap_or_default()))
    }
}

/// Rewrites an entry at intervals until it is dropped.
pub struct Heartbeat(Option<(Sender<()>, JoinHandle<()>)>);

impl Heartbeat {
    fn start(entry: Location, interval: Duration) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // If beats keep failing, the write loses its lease and fails when it tries to commit.
                entry.put(Vec::new()).ok();
            }
        };
        let thread = std::thread::Builder::new().name("favilla-lease".into()).spawn(beat).map_err(internal)?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Heartbeat {
    /// Waits for the thread, so that no beat arrives after the entry has been deleted.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
