//! Hadoop's settings and the environment's variables, from which each store makes the [`Recipe`] of its client.

use std::collections::BTreeMap;

use favilla_common::config::SettingValue;
use favilla_common::{Config, Options, Result};

use super::{invalid_store_setting, stored_credential};

const PREFIXES: [&str; 4] = ["fs.", "dfs.", "hadoop.", "google.cloud."];

/// The settings of a session, overridden by those of Hadoop's that are among the options of a read or a write.
pub fn configured(config: &Config, options: &Options) -> Config {
    let mut config = config.clone();
    for (key, value) in options.iter().filter(|(key, _)| is_hadoops(key)) {
        // Only declared settings can be refused, and Hadoop's are not declared.
        config.set(key, value).ok();
    }
    config
}

fn is_hadoops(key: &str) -> bool {
    PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether the value of a setting or an option of this name lets its holder into a store.
pub fn is_credential(key: &str) -> bool {
    const MARKS: [&str; 11] = [
        "secret",
        "password",
        "session.token",
        "refresh.token",
        "access.key",
        "accesskey",
        "account.key",
        "private.key",
        "encryption.key",
        "customer.key",
        "azure.sas.",
    ];
    let key = key.to_lowercase().replace(['_', '-'], ".");
    MARKS.iter().any(|mark| key.contains(mark)) || ["sas.key", "proxy.url"].contains(&key.as_str())
}

/// Refuses options that are about to be stored where every session would find them, if they would let it into a store.
pub fn refuse_credentials<'a>(keys: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let is_key =
        |key: &&String| is_hadoops(key.to_lowercase().trim_start_matches("spark.hadoop.")) && is_credential(key);
    keys.into_iter().find(is_key).map_or(Ok(()), |key| Err(stored_credential(key)))
}

/// Everything that decides how a client is made.
#[derive(PartialEq, Eq, Hash)]
pub struct Settings {
    /// Without `spark.hadoop.`; later ones override earlier ones.
    hadoop: Vec<(String, String)>,
    variables: BTreeMap<&'static str, String>,
}

impl Settings {
    pub fn new(config: &Config, variable: impl Fn(&str) -> Option<String>) -> Self {
        let prefixed = config.iter().filter_map(|(key, value)| Some((key.strip_prefix("spark.hadoop.")?, value)));
        let hadoop = prefixed.chain(config.iter()).filter(|(key, _)| is_hadoops(key));
        let names = super::s3::VARIABLES.iter().chain(super::azure::VARIABLES).chain(super::gcs::VARIABLES);
        let variables = names.filter_map(|name| Some((*name, variable(name).filter(|value| !value.is_empty())?)));
        Self {
            hadoop: hadoop.map(|(key, value)| (key.into(), value.trim().into())).collect(),
            variables: variables.collect(),
        }
    }

    /// Case is ignored, because options have lost theirs. An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.hadoop.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn all(&self) -> Vec<(String, String)> {
        self.hadoop.clone()
    }
}

/// The error leaves out the value, which may be a credential under the wrong key.
pub fn parsed<T: SettingValue>(key: &str, text: Option<&str>) -> Result<Option<T>> {
    let invalid = || invalid_store_setting(key, format_args!("a {}", T::TYPE_NAME));
    text.map(|text| T::parse(text).ok_or_else(invalid)).transpose()
}

/// The last part of the name of a Java class.
pub fn class_name(name: &str) -> &str {
    name.trim().rsplit('.').next().unwrap_or_default()
}

/// How to make a client.
pub struct Recipe {
    /// Under the names that `object_store` gives them.
    pub options: BTreeMap<&'static str, String>,
    pub retries: usize,
    pub part_bytes: usize,
    pub has_conditional_put: bool,
}

impl Default for Recipe {
    fn default() -> Self {
        // The library's 30 seconds would cut off the copy of a large file, and a part on a slow line.
        let options = BTreeMap::from([("timeout", "900s".into())]);
        Self { options, retries: 10, part_bytes: 16 << 20, has_conditional_put: true }
    }
}

impl Recipe {
    pub fn set(&mut self, key: &'static str, value: impl Into<String>) {
        self.options.insert(key, value.into());
    }

    pub fn set_if_given(&mut self, key: &'static str, value: Option<&str>) {
        self.options.extend(value.map(|value| (key, value.into())));
    }

    /// Sets all of the options, or none if a value is missing. Returns which.
    pub fn set_all<const N: usize>(&mut self, options: [(&'static str, Option<&str>); N]) -> bool {
        let is_complete = options.iter().all(|(_, value)| value.is_some());
        options.into_iter().filter(|_| is_complete).for_each(|(key, value)| self.set_if_given(key, value));
        is_complete
    }

    /// Checks the URL, which the library would take on trust. `setting` is where it came from.
    pub fn set_endpoint(&mut self, key: &'static str, url: &str, setting: &str) -> Result<url::Url> {
        let is_plain = |url: &url::Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.query().is_none()
        };
        let url = url::Url::parse(url).ok().filter(is_plain);
        let url =
            url.ok_or_else(|| invalid_store_setting(setting, "a host or an HTTP URL, without a user or a query"))?;
        self.set("allow_http", (url.scheme() == "http").to_string());
        self.set(key, url.as_str().trim_end_matches('/'));
        Ok(url)
    }
}
