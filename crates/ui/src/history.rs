//! A folder of event logs, which are read when they are asked for and again when they have changed.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::StatusCode;
use favilla_status::{Application, LogFiles};
use parking_lot::Mutex;

use crate::routes::{Refusal, not_found};

/// How many applications stay in memory, if they have no more tasks than this besides those of the last.
const OPEN_APPLICATIONS: usize = 20;
const OPEN_TASKS: usize = 1_000_000;

/// An application's names and times, or why its log cannot be read.
type Outline = Result<Arc<Application>, String>;

pub struct History {
    pub(crate) folder: PathBuf,
    outlines: Mutex<HashMap<PathBuf, (LogFiles, Outline)>>,
    /// The one that was used last comes first.
    open: Mutex<VecDeque<(LogFiles, Arc<Application>)>>,
}

pub(crate) struct Log {
    files: LogFiles,
    pub outline: Arc<Application>,
}

#[derive(Default)]
pub(crate) struct Contents {
    /// The newest first.
    pub logs: Vec<Log>,
    pub problems: Vec<String>,
}

impl History {
    pub fn new(folder: PathBuf) -> Result<Self, String> {
        let history = Self { folder, outlines: Mutex::default(), open: Mutex::default() };
        history.paths().map_err(|(_, message)| message)?;
        Ok(history)
    }

    fn paths(&self) -> Result<Vec<PathBuf>, Refusal> {
        let entries = fs::read_dir(&self.folder).map_err(|error| {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot list the folder {}: {error}", self.folder.display()))
        })?;
        let shown = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        Ok(shown.map(|entry| entry.path()).filter(|path| path.is_file() || path.is_dir()).collect())
    }

    pub(crate) fn list(&self) -> Result<Contents, Refusal> {
        let (mut outlines, mut contents) = (self.outlines.lock(), Contents::default());
        let mut earlier = std::mem::take(&mut *outlines);
        for path in self.paths()? {
            let Ok(files) = LogFiles::find(&path).map_err(|error| contents.problems.push(error.message.clone())) else {
                continue;
            };
            let known = earlier.remove(&path).filter(|(known, _)| *known == files);
            let outline = known.map_or_else(|| read(&files, true), |(_, outline)| outline);
            match outline.clone() {
                Ok(outline) => contents.logs.push(Log { files: files.clone(), outline }),
                Err(problem) => contents.problems.push(problem),
            }
            outlines.insert(path, (files, outline));
        }
        contents.logs.sort_by_key(|log| -log.outline.started);
        Ok(contents)
    }

    /// `rest` may start with the application's attempt. Gives what is left of it.
    pub(crate) fn open<'a>(&self, id: &str, rest: &'a [&'a str]) -> Result<(Arc<Application>, &'a [&'a str]), Refusal> {
        let mut logs = self.list()?.logs;
        logs.retain(|log| log.outline.id == id);
        let named = logs.iter().find(|log| rest.first().is_some_and(|own| log.outline.attempt.as_deref() == Some(own)));
        let Log { files, .. } = named.or(logs.first()).ok_or_else(|| not_found("application"))?;
        let mut open = self.open.lock();
        let known = open.iter().position(|(known, _)| known.path == files.path).and_then(|place| open.remove(place));
        let app = match known.filter(|(known, _)| known == files) {
            Some((_, app)) => app,
            None => read(files, false).map_err(|problem| (StatusCode::INTERNAL_SERVER_ERROR, problem))?,
        };
        let mut tasks = 0;
        open.truncate(OPEN_APPLICATIONS - 1);
        open.retain(|(_, other)| {
            tasks += other.stages.values().map(|stage| stage.tasks.len()).sum::<usize>();
            tasks <= OPEN_TASKS
        });
        open.push_front((files.clone(), app.clone()));
        Ok((app, &rest[usize::from(named.is_some())..]))
    }
}

fn read(files: &LogFiles, only_outline: bool) -> Outline {
    let mut app = files.read(only_outline).map_err(|error| error.message.clone())?;
    if app.id.is_empty() {
        app.id = files.path.file_name().unwrap_or_default().display().to_string();
    }
    Ok(Arc::new(app))
}
