//! Tells the person at the client of files that Spark reads without complaint, but seldom as their owner means.

use favilla_common::{DataType, Field, Options};
use favilla_events::notice;
use favilla_records::{Fault, excerpt};
use itertools::Itertools;

use super::input::{Garbling, TextInput};

#[derive(Clone)]
pub struct Finding {
    pub kind: &'static str,
    /// Follows the file's name.
    text: String,
}

impl Finding {
    pub fn new(kind: &'static str, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    /// A session hears of each kind of finding once for all the files of one folder that have these columns.
    pub fn tell(&self, url: &str, schema: &[Field]) {
        let folder = url.rsplit('/').skip(1).skip_while(|name| name.contains('=')).format("/");
        let columns = schema.iter().map(|field| &field.name).format(",");
        notice::tell(format_args!("{} {folder} {columns}", self.kind), format_args!("{url} {}", self.text));
    }
}

/// The start of a text, in quotes.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let shown = &text[..text.floor_char_boundary(SHOWN)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

pub fn garbling(input: &TextInput) -> Option<Finding> {
    let text = match input.garbling? {
        Garbling::Undecodable => {
            "has bytes that do not decode. Set the option encoding, for example to ISO-8859-1 or windows-1252."
        }
        Garbling::Wide => "looks like UTF-16 or UTF-32, but is not read as such. Set the option encoding.",
        Garbling::Narrowed => "looks like UTF-8, but is not read as such. Remove the option encoding.",
    };
    Some(Finding::new("encoding", text))
}

/// For a JSON record that is no object.
pub fn not_an_object(record: &str) -> Finding {
    let record = excerpt(record).trim();
    let advice = match record.starts_with(['{', '[']) && record.ends_with(['{', '[', ',']) {
        true => "If the JSON is pretty-printed, so that a record spans lines, set the option multiLine.",
        false => KEEP,
    };
    Finding::new("malformed", format!("has a record that is not a JSON object: {}. {advice}", quoted(record)))
}

const KEEP: &str = "Set the option badRecordsPath to collect such records, or mode to FAILFAST to stop at them.";

pub fn fault(fault: &Fault, record: &str, options: &Options) -> Finding {
    const SAMPLE: &str = "The sample for the schema probably missed it: raise or remove the option samplingRatio.";
    let is_sampled =
        options.parsed::<f64>("samplingRatio", "").is_ok_and(|ratio| ratio.is_some_and(|ratio| ratio < 1.0));
    match fault {
        Fault::OpenQuote => Finding::new(
            "multiLine",
            format!(
                "has a line that ends inside quotes: {}. If values span lines, set the option multiLine.",
                quoted(record)
            ),
        ),
        Fault::MoreValues => Finding::new(
            "more JSON",
            match options.flag("multiLine") {
                Ok(Some(true)) => {
                    "has more JSON after its first value, which is left out. If each line is a record, remove the option multiLine."
                }
                _ => {
                    "has more JSON after the first value of a line, which is left out. Put each record on a line of its own."
                }
            },
        ),
        Fault::UnknownField(name) => {
            Finding::new("sample", format!("has the field `{name}`, which is left out. {SAMPLE}"))
        }
        Fault::Syntax(_) if !record.trim_start().starts_with('<') && options.get("rowTag").is_none() => {
            not_an_object(record)
        }
        Fault::Syntax(reason) => {
            Finding::new("malformed", format!("has a malformed record: {}. {reason}. {KEEP}", quoted(record)))
        }
        Fault::Width { found, expected } => {
            let advice = match found > expected && record.contains("\"\"") && options.get("escape").is_none() {
                true => DOUBLED_QUOTES,
                false => KEEP,
            };
            let effect = if found > expected { "the rest are left out" } else { "the missing ones are NULL" };
            Finding::new("malformed", format!("has a record with {fault}, so {effect}: {}. {advice}", quoted(record)))
        }
        Fault::Value { field, text, data_type } => {
            let advice = match data_type {
                _ if text.eq_ignore_ascii_case(field) => "If that line is a header, set the option header.",
                _ if is_sampled => SAMPLE,
                _ if means_nothing(text) => "If it stands for no value, set the option nullValue.",
                DataType::Date => "If it is a date, set the option dateFormat.",
                DataType::Timestamp => "If it is a time, set the option timestampFormat.",
                DataType::TimestampNtz => "If it is a time, set the option timestampNTZFormat.",
                _ if text.trim() != text => {
                    "If spaces pad the values, set ignoreLeadingWhiteSpace and ignoreTrailingWhiteSpace."
                }
                number if number.is_numeric() && is_grouped_number(text) => LOCAL_NUMBERS,
                _ => KEEP,
            };
            let text =
                format!("has {} in `{field}`, which is no {data_type} and is read as NULL. {advice}", quoted(text));
            Finding::new("malformed", text)
        }
    }
}

pub const DOUBLED_QUOTES: &str =
    "If it doubles the quotes inside values, as spreadsheets do, set the option escape to '\"'.";
pub const LOCAL_NUMBERS: &str =
    "To read such numbers, give the column a decimal type in a schema, and set the option locale.";

pub fn means_nothing(text: &str) -> bool {
    ["na", "n/a", "#n/a", "null", "none", "nil", "\\n", "-", "--", "?", "."]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether the text is a number with a decimal comma or with separators of thousands.
pub fn is_grouped_number(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_spelt_with = |groups: &[char], point: char| {
        let (whole, fraction) = unsigned.split_once(point).unwrap_or((unsigned, "0"));
        let mut parts = whole.split(groups);
        is_digits(fraction)
            && parts.next().is_some_and(is_digits)
            && parts.all(|part| part.len() == 3 && is_digits(part))
    };
    text.parse::<f64>().is_err()
        && (is_spelt_with(&[',', '\'', '’'], '.') || is_spelt_with(&['.', ' ', '\u{a0}', '\u{202f}'], ','))
}
