//! The calls of Hadoop's `FileSystem` that programs make through `_jvm`, with Hadoop's results. Both are JSON.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use favilla_common::errors::{limit_exceeded, unsupported};
use favilla_common::{Config, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, Location};
use crate::{create_folders, errors, listing};

const MAX_READ_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
pub struct Call {
    path: String,
    /// Override those of the session.
    #[serde(default)]
    settings: BTreeMap<String, String>,
    #[serde(flatten)]
    operation: Operation,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Operation {
    Qualify,
    Status,
    List {
        #[serde(default)]
        recursive: bool,
    },
    Glob,
    Mkdirs,
    Delete {
        #[serde(default)]
        recursive: bool,
    },
    Rename {
        to: String,
    },
    Read,
    Write {
        /// In Base64, as is the result of a read.
        content: String,
        #[serde(default)]
        overwrite: bool,
    },
}

impl Call {
    pub fn run(self, config: &Config) -> Result<Value> {
        let mut config = config.clone();
        self.settings.iter().try_for_each(|(key, value)| config.set(key, value))?;
        let location = Location::of(&self.path, &config)?;
        Ok(match self.operation {
            Operation::Qualify => location.to_string().into(),
            Operation::Status => location.entry()?.as_ref().map(status).into(),
            Operation::List { recursive } => list(&location, recursive)?.map(|entries| statuses(&entries)).into(),
            Operation::Glob => statuses(&listing::glob(&self.path, &config)?),
            Operation::Mkdirs => make_folders(&location).map(|()| true)?.into(),
            Operation::Delete { recursive } => delete(&location, recursive)?.into(),
            Operation::Rename { to } => rename(&location, &Location::of(&to, &config)?)?.into(),
            Operation::Read => BASE64_STANDARD.encode(read(&location)?).into(),
            Operation::Write { content, overwrite } => {
                let content = BASE64_STANDARD.decode(content).map_err(|error| errors::storage(&location, error))?;
                write(&location, content, overwrite).map(|()| true)?.into()
            }
        })
    }
}

fn status(entry: &Entry) -> Value {
    json!({
        "path": entry.location.to_string(),
        "is_folder": entry.is_folder,
        "bytes": entry.bytes,
        "modified_millis": entry.modified_micros.div_euclid(1000),
    })
}

fn statuses(entries: &[Entry]) -> Value {
    entries.iter().map(status).collect()
}

fn list(location: &Location, recursive: bool) -> Result<Option<Vec<Entry>>> {
    let Some(entry) = location.entry()? else { return Ok(None) };
    let mut entries = match (entry.is_folder, recursive) {
        (false, _) => vec![entry],
        (true, false) => location.list()?,
        (true, true) => location.files_below()?,
    };
    entries.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(Some(entries))
}

fn make_folders(folder: &Location) -> Result<()> {
    match folder.file()? {
        Some(_) => Err(errors::storage(folder, "it is a file")),
        None => create_folders(folder).map(drop),
    }
}

fn delete(location: &Location, recursive: bool) -> Result<bool> {
    // As in Hadoop, a root is never deleted.
    let Some(entry) = location.entry()?.filter(|_| location.parent().is_some()) else { return Ok(false) };
    if entry.is_folder && !recursive && !location.list()?.is_empty() {
        return Err(errors::storage(location, "it is a folder that is not empty"));
    }
    location.delete().map(|()| true)
}

fn rename(from: &Location, to: &Location) -> Result<bool> {
    if from.bucket != to.bucket {
        return Err(unsupported(format_args!("a rename from one file system to another ({from} to {to})")));
    }
    if !from.exists()? {
        return Ok(false);
    }
    let is_into_folder = from != to && to.entry()?.is_some_and(|entry| entry.is_folder);
    let to = if is_into_folder { to.join(from.name()) } else { to.clone() };
    if to == *from {
        return Ok(true);
    } else if to.relative_to(from).is_some() || to.exists()? {
        return Ok(false);
    }
    from.move_to(&to).map(|()| true)
}

fn read(file: &Location) -> Result<bytes::Bytes> {
    let missing = || errors::path_not_found(file);
    if file.file()?.ok_or_else(missing)?.bytes > MAX_READ_BYTES as u64 {
        return Err(limit_exceeded(format_args!("size of a file that a program reads whole ({file})"), MAX_READ_BYTES));
    }
    file.get()?.ok_or_else(missing)
}

fn write(file: &Location, content: Vec<u8>, overwrite: bool) -> Result<()> {
    match file.entry()? {
        Some(entry) if entry.is_folder || !overwrite => Err(errors::path_exists(file)),
        _ if overwrite => file.put(content),
        _ => {
            if file.put_if_absent(content)? {
                Ok(())
            } else {
                Err(errors::path_exists(file))
            }
        }
    }
}
