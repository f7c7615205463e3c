//! The settings of the event log.

use favilla_common::config::SettingValue;
use regex::Regex;

favilla_common::settings! {
    /// Whether the application writes an event log.
    LOG_ENABLED: bool = "false", key = "spark.eventLog.enabled", Startup;

    /// The local folder for event logs, as a path or a `file:` URL.
    LOG_DIR: String = "/tmp/spark-events", key = "spark.eventLog.dir", Startup;

    /// Whether an event log replaces an earlier one with the same application id.
    LOG_OVERWRITE: bool = "false", key = "spark.eventLog.overwrite", Startup;

    /// Whether the event log holds the messages of errors, which can quote data, and not only their conditions.
    LOG_ERROR_MESSAGES: bool = "false", key = "spark.favilla.eventLog.errorMessages", Startup;

    /// Whether the plans in events hold their literals, which can be data or secrets.
    LOG_LITERALS: bool = "false", key = "spark.favilla.eventLog.literals", Startup;

    /// Hides the value of each setting whose key or value matches, besides those that are always hidden.
    REDACTION: Option<Pattern> = "", key = "spark.redaction.regex", Startup;
}

pub struct Pattern(pub Regex);

impl SettingValue for Pattern {
    const TYPE_NAME: &'static str = "regular expression";

    fn parse(text: &str) -> Option<Self> {
        Regex::new(text).ok().map(Self)
    }
}
