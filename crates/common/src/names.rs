//! Comparing, quoting and suggesting identifiers.

use std::borrow::Cow;

use itertools::Itertools;

/// Whether two identifiers name the same thing.
pub fn same(a: &str, b: &str, case_sensitive: bool) -> bool {
    a == b || (!case_sensitive && fold(a) == fold(b))
}

/// The key under which a case-insensitive name is looked up.
pub fn fold(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|b| b.is_ascii() && !b.is_ascii_uppercase()) { name.into() } else { name.to_lowercase().into() }
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_if_needed(name: &str) -> Cow<'_, str> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if plain { name.into() } else { quote(name).into() }
}

/// Spells a multi-part name as errors do: `` `a`.`b` ``.
pub fn quote_parts(parts: &[impl AsRef<str>]) -> String {
    parts.iter().map(|part| quote(part.as_ref())).join(".")
}

/// The few candidates that are spelt most like `name`, closest first.
pub fn closest<T>(name: &str, candidates: impl IntoIterator<Item = T>, spelling: impl Fn(&T) -> String) -> Vec<T> {
    candidates.into_iter().sorted_by_cached_key(|c| strsim::levenshtein(name, &spelling(c))).take(5).collect()
}
