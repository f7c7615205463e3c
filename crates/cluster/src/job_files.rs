//! Takes `--files`, `--py-files` and `--archives` from the driver to each executor's working folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use favilla_common::errors::limit_exceeded;
use favilla_common::{Config, Result};
use favilla_python::settings::ARCHIVES;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::errors::job_file_failed;
use crate::protocol::Blob;
use crate::settings::{FILES, PYTHON_FILES};

/// The driver holds all job files in memory, so that every executor gets the same ones.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobFile {
    /// Relative to the working folder.
    name: PathBuf,
    mode: u32,
    content: Blob,
}

pub(crate) fn read_all(config: &Config) -> Result<Vec<JobFile>> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    let archives = config.get(ARCHIVES).unwrap_or_default();
    let archives = archives.split(',').map(|archive| archive.rsplit_once('#').map_or(archive, |(path, _)| path).into());
    let listed = [FILES, PYTHON_FILES].into_iter().filter_map(|setting| config.get(setting)).chain(archives).join(",");
    for location in listed.split(',').map(str::trim).filter(|location| !location.is_empty()) {
        let named = |path: PathBuf| (PathBuf::from(path.file_name().unwrap_or_default()), path);
        let mut pending = expand(location)?.into_iter().map(named).collect_vec();
        while let Some((name, path)) = pending.pop() {
            let failed = |error: io::Error| job_file_failed(path.display(), error);
            let metadata = path.metadata().map_err(failed)?;
            bytes += metadata.len();
            if bytes > MAX_BYTES {
                return Err(limit_exceeded("size of the job's files", "1 GiB"));
            }
            if metadata.is_dir() {
                for entry in path.read_dir().map_err(failed)? {
                    let entry = entry.map_err(failed)?;
                    pending.push((name.join(entry.file_name()), entry.path()));
                }
            } else {
                let content = Blob(fs::read(&path).map_err(failed)?.into());
                files.push(JobFile { name, mode: metadata.permissions().mode() & 0o777, content });
            }
        }
    }
    Ok(files)
}

/// The paths behind a path, a `file:` URL or a pattern.
fn expand(location: &str) -> Result<Vec<PathBuf>> {
    let path = match location.strip_prefix("file:").or_else(|| location.strip_prefix("local:")) {
        Some(path) => percent_decode_str(path).decode_utf8_lossy(),
        None => location.into(),
    };
    if Path::new(&*path).exists() {
        return Ok(vec![PathBuf::from(&*path)]);
    }
    let matches = glob::glob(&path).into_iter().flatten().flatten().collect_vec();
    if matches.is_empty() { Err(job_file_failed(location, "it does not exist")) } else { Ok(matches) }
}

impl JobFile {
    /// Writes it below the current folder.
    pub fn save(&self) -> Result<()> {
        let write = || {
            if !self.name.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(io::Error::other("its name leaves the working folder"));
            }
            fs::create_dir_all(Path::new(".").join(self.name.parent().unwrap_or(Path::new(""))))?;
            fs::write(&self.name, &self.content.0)?;
            fs::set_permissions(&self.name, Permissions::from_mode(self.mode | 0o600))
        };
        write().map_err(|error| job_file_failed(self.name.display(), error))
    }
}
