//! The names of files and folders. Nothing here does I/O.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use favilla_common::errors::{internal, unsupported};
use favilla_common::{Config, Result};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::invalid_url;
use crate::errors;

/// An absolute path without `.` or `..`. Shown as Spark shows it, `file:/a/b` or `s3a://bucket/a`, with nothing escaped.
///
/// Its serialized form holds credentials and is for tasks only. To store a location, store its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// `None` on the local disk.
    pub(super) bucket: Option<Arc<Bucket>>,
    pub(super) path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    S3,
    Azure,
    Gcs,
    Hdfs,
}

/// A bucket, container or HDFS cluster. Equal to another of the same name, whatever their schemes and settings.
#[derive(Serialize, Deserialize)]
pub struct Bucket {
    pub kind: Kind,
    pub scheme: String,
    pub authority: String,
    config: Option<Config>,
    #[serde(skip)]
    client: OnceLock<Arc<Client>>,
}

impl Bucket {
    fn new(scheme: &str, authority: &str) -> Result<Self> {
        let scheme = scheme.to_lowercase();
        let (kind, form) = match scheme.as_str() {
            "s3" | "s3a" | "s3n" => (Kind::S3, "bucket"),
            "abfs" | "abfss" | "wasb" | "wasbs" => (Kind::Azure, "container@account.dfs.core.windows.net"),
            "gs" => (Kind::Gcs, "bucket"),
            "hdfs" => (Kind::Hdfs, "host:port"),
            _ => return Err(unsupported(format_args!("the {scheme}:// file system"))),
        };
        let is_name = |text: &str| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte))
        };
        let is_valid = match kind {
            Kind::S3 | Kind::Gcs => is_name(authority),
            Kind::Azure => {
                authority.split_once('@').is_some_and(|(container, host)| is_name(container) && is_name(host))
            }
            Kind::Hdfs => match authority.split_once(':') {
                Some((host, port)) => is_name(host) && port.parse::<u16>().is_ok(),
                None => authority.is_empty() || is_name(authority),
            },
        };
        if !is_valid {
            return Err(invalid_url(&scheme, format_args!("{scheme}://{form}/path")));
        }
        Ok(Self { kind, scheme, authority: authority.into(), config: None, client: OnceLock::new() })
    }

    pub fn client(&self) -> Result<&Arc<Client>> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let config = self.config.as_ref().ok_or_else(|| internal(format_args!("{self} was used without settings")))?;
        let client = Client::shared(self, config)?;
        Ok(self.client.get_or_init(|| client))
    }

    fn name(&self) -> (Kind, &str) {
        (self.kind, &self.authority)
    }
}

impl Location {
    /// The location that `text` names for a session with these settings, ready for I/O.
    pub fn of(text: &str, config: &Config) -> Result<Self> {
        let default = config.explicit("fs.defaultFS").or_else(|| config.explicit("spark.hadoop.fs.defaultFS"));
        let is_bare = !text.is_empty() && !text.starts_with("file:") && split_scheme(text).is_none();
        let location = match default.filter(|_| is_bare).map(Self::parse).transpose()? {
            Some(Self { bucket: Some(bucket), .. }) if text.starts_with('/') => {
                Self::parse(&format!("{bucket}{text}"))?
            }
            Some(Self { bucket: Some(bucket), .. }) => {
                let user = ["HADOOP_USER_NAME", "USER"].iter().find_map(|name| std::env::var(name).ok());
                Self::parse(&format!("{bucket}/user/{}/{text}", user.unwrap_or_default()))?
            }
            _ => Self::parse(text)?,
        };
        Ok(location.with(config))
    }

    /// Reads a path or a URL as Hadoop does: `%` and `#` are ordinary characters.
    /// On a store the result is only a name, until [`Self::with`] gives it settings.
    pub fn parse(text: &str) -> Result<Self> {
        let path = match split_scheme(text) {
            None => text.strip_prefix("file:").unwrap_or(text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => match rest.strip_prefix("//") {
                None => rest,
                Some(path) if path.starts_with('/') => path,
                Some(path) if path.starts_with("localhost/") => &path["localhost".len()..],
                Some(_) => return Err(unsupported(format_args!("a file URL that names a host ({text})"))),
            },
            Some((scheme, rest)) => {
                let (authority, path) = match rest.strip_prefix("//") {
                    Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
                    None => ("", rest),
                };
                let bucket = Some(Arc::new(Bucket::new(scheme, authority)?));
                return Ok(Self { bucket, path: normal(&Path::new("/").join(path)) });
            }
        };
        if path.is_empty() {
            return Err(errors::empty_path());
        }
        let absolute = std::path::absolute(path).map_err(|error| errors::storage(text, error))?;
        Ok(Self { bucket: None, path: normal(&absolute) })
    }

    /// The same place, reached with these settings.
    pub fn with(&self, config: &Config) -> Self {
        let reached = |bucket: &Arc<Bucket>| {
            let (scheme, authority) = (bucket.scheme.clone(), bucket.authority.clone());
            Arc::new(Bucket {
                kind: bucket.kind,
                scheme,
                authority,
                config: Some(config.clone()),
                client: OnceLock::new(),
            })
        };
        Self { bucket: self.bucket.as_ref().map(reached), path: self.path.clone() }
    }

    pub fn is_local(&self) -> bool {
        self.bucket.is_none()
    }

    /// Whether a file here moves in one step.
    pub fn can_rename(&self) -> bool {
        self.bucket.as_ref().is_none_or(|bucket| bucket.kind == Kind::Hdfs)
    }

    /// The settings that a location on a store is reached with.
    pub(crate) fn config(&self) -> Option<&Config> {
        self.bucket.as_ref()?.config.as_ref()
    }

    /// `relative` may have several parts.
    pub fn join(&self, relative: &str) -> Self {
        if relative.is_empty() { self.clone() } else { self.at(self.path.join(relative)) }
    }

    pub fn parent(&self) -> Option<Self> {
        self.path.parent().map(|parent| self.at(parent.into()))
    }

    /// Another path on the same store.
    pub(super) fn at(&self, path: PathBuf) -> Self {
        Self { bucket: self.bucket.clone(), path }
    }

    /// This location and the folders above it, nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The rest of this path, if it is `folder` or lies in it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        self.path.strip_prefix(&folder.path).ok().filter(|_| self.bucket == folder.bucket)?.to_str()
    }

    /// The URL with odd characters escaped, as Spark's errors and `input_file_name` give it.
    pub fn escaped(&self) -> String {
        let path = percent_escape(&self.path.to_string_lossy(), " \"#%<>?[\\]^`{|}");
        match &self.bucket {
            Some(bucket) => format!("{bucket}{path}"),
            None => format!("file://{path}"),
        }
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').filter(|(scheme, rest)| !scheme.contains('/') && rest.starts_with('/'))
}

fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

/// Spells control characters, and the ASCII characters in `special`, as `%XX`.
pub fn percent_escape(text: &str, special: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control() || special.contains(character) {
            escaped += &format!("%{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bucket {
            Some(bucket) => write!(f, "{bucket}{}", self.path.display()),
            None => write!(f, "file:{}", self.path.display()),
        }
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Bucket {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Bucket {}

impl PartialOrd for Bucket {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Bucket {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(&other.name())
    }
}

impl Hash for Bucket {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
