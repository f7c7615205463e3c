//! Warnings about CSV files that Spark reads without complaint, but seldom as their owner means.

use std::collections::BTreeSet;

use favilla_records::csv::Record;
use parking_lot::Mutex;

/// How many records after the first are compared with it.
pub const RECORDS_COMPARED: usize = 10;

/// What the first record of a file looks like.
pub struct FirstRecord {
    pub text: String,
    pub width: usize,
    pub has_gaps: bool,
}

impl FirstRecord {
    pub fn new(record: &Record) -> Self {
        let width = record.width();
        // Pandas leaves the first name empty, for its index.
        Self { text: record.text.into(), width, has_gaps: (1..width).any(|at| record.get(at).is_none()) }
    }

    pub fn check(&self, url: &str, is_header: bool, widest_after: usize) {
        let Self { text, width, has_gaps } = self;
        let other_delimiter =
            [';', '\t', '|', ','].into_iter().find(|delimiter| *width == 1 && text.contains(*delimiter));
        const TITLE: &str = "If the first line is a title, remove it or skip it with the option comment.";
        if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            warn(url, "does not decode as text. If it is not UTF-8, set the option encoding.");
        } else if let Some(delimiter) = other_delimiter {
            warn(url, &format!("is read as one column. If {delimiter:?} separates its fields, set the option sep."));
        } else if widest_after > *width {
            warn(
                url,
                &format!(
                    "starts with {width} field(s) and goes on with {widest_after}, of which {width} are read. {TITLE}"
                ),
            );
        } else if is_header && *has_gaps {
            warn(url, &format!("has a header with empty names. {TITLE}"));
        }
    }
}

pub fn unclosed_quote(url: &str) {
    warn(url, "has a line that ends inside quotes. If values span lines, set the option multiLine.");
}

pub fn different_header(url: &str) {
    warn(
        url,
        "has a header that differs from the schema; columns are taken by position. Set enforceSchema to false to refuse it.",
    );
}

/// A folder of many like files gets each warning once.
fn warn(url: &str, problem: &str) {
    const REMEMBERED: usize = 1000;
    static GIVEN: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock();
    if given.len() >= REMEMBERED {
        given.clear();
    }
    if given.insert((url.rsplit_once('/').map_or(url, |(folder, _)| folder).into(), problem.into())) {
        tracing::warn!("{url} {problem}");
    }
}
