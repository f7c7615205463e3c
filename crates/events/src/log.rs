//! The file of the event log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use favilla_common::{Config, Result};

use crate::errors::log_not_writable;
use crate::settings::{LOG_DIR, LOG_OVERWRITE};

/// The group may read, because a history server often runs as another user.
const FILE_MODE: u32 = 0o640;

pub(crate) struct Log {
    file: File,
    in_progress: PathBuf,
    finished: PathBuf,
}

impl Log {
    pub fn create(config: &Config, app_id: &str) -> Result<Self> {
        let folder = local_folder(&config.get(LOG_DIR))?;
        let name = app_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let (finished, in_progress) = (folder.join(&name), folder.join(name + ".inprogress"));
        let failed = |error: io::Error| log_not_writable(folder.display(), error, LOG_DIR.key());
        fs::create_dir_all(&folder).map_err(failed)?;
        for earlier in [&finished, &in_progress].into_iter().filter(|path| path.exists()) {
            if !config.get(LOG_OVERWRITE) {
                return Err(log_not_writable(earlier.display(), "it exists", LOG_OVERWRITE.key()));
            }
            fs::remove_file(earlier).map_err(failed)?;
        }
        let file = File::options().write(true).create_new(true).mode(FILE_MODE).open(&in_progress).map_err(failed)?;
        Ok(Self { file, in_progress, finished })
    }

    /// A log that cannot be written is given up, and the job goes on.
    pub fn append(mut self, lines: &str) -> Option<Self> {
        self.file.write_all(lines.as_bytes()).map_err(|error| self.warn(&error)).ok()?;
        Some(self)
    }

    pub fn finish(self) {
        fs::rename(&self.in_progress, &self.finished).unwrap_or_else(|error| self.warn(&error));
    }

    fn warn(&self, error: &io::Error) {
        tracing::warn!("The event log {} stays unfinished: {error}", self.in_progress.display());
    }
}

fn local_folder(location: &str) -> Result<PathBuf> {
    let path = location.strip_prefix("file://").or_else(|| location.strip_prefix("file:")).unwrap_or(location);
    match path.split_once("://") {
        Some((scheme, _)) => {
            Err(log_not_writable(format_args!("{scheme}://"), "only local folders are supported", LOG_DIR.key()))
        }
        None => Ok(Path::new(path).into()),
    }
}
