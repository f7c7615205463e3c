//! Keeps secrets and users' data out of the log. What is not known to be harmless is left out.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use favilla_common::config::{Bytes, Millis, SettingValue, declaration};
use favilla_common::{Config, Error};
use regex::Regex;

use crate::settings::{LOG_ERROR_MESSAGES, LOG_LITERALS, REDACTION};

const HIDDEN: &str = "*********(redacted)";

/// The words in the names of credentials, and the user or query of a URL.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)secret|passw|pwd|token|key\b|credential|auth|://\S*[@?]").expect("the pattern is valid")
});

/// For the settings in Spark's logs, which hides fewer.
pub fn unless_secret<'a>(key: &str, value: &'a str) -> &'a str {
    if SUSPECT.is_match(key) || SUSPECT.is_match(value) { HIDDEN } else { value }
}

pub struct Redaction {
    users_pattern: Option<Regex>,
    error_messages: bool,
    /// `None` if literals are shown.
    literal_hasher: Option<RandomState>,
}

impl Redaction {
    pub(crate) fn new(config: &Config) -> Self {
        let users_pattern = config.get(REDACTION).map(|pattern| pattern.0);
        let literal_hasher = (!config.get(LOG_LITERALS)).then(RandomState::new);
        Self { users_pattern, error_messages: config.get(LOG_ERROR_MESSAGES), literal_hasher }
    }

    /// What stands for a literal in a plan, unless they are shown. In one application it is the same for equal ones.
    pub fn literal(&self, value: impl Hash) -> Option<String> {
        self.literal_hasher.as_ref().map(|hasher| format!("?{:04x}", hasher.hash_one(value) as u16))
    }

    /// Programs keep anything under keys of their own, so of those only Spark's flags, sizes and times are shown.
    pub(crate) fn setting<'a>(&self, key: &str, value: &'a str) -> &'a str {
        let is_plain = bool::parse(value).is_some() || Bytes::parse(value).is_some() || Millis::parse(value).is_some();
        let is_known = declaration(key).is_some() || (key.starts_with("spark.") && is_plain);
        let is_named = self.users_pattern.as_ref().is_some_and(|own| own.is_match(key) || own.is_match(value));
        if is_known && !is_named { unless_secret(key, value) } else { HIDDEN }
    }

    /// Never with the error's place, which quotes the query.
    pub(crate) fn error(&self, error: &Error) -> String {
        if self.error_messages {
            format!("[{}] {}", error.condition, error.message)
        } else {
            format!("[{}]", error.condition)
        }
    }
}
