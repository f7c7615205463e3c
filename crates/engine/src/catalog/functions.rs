//! The built-in functions, as the catalog lists and describes them.

use favilla_common::Result;
use favilla_functions::{Definition, FORMS, Form};
use itertools::Itertools;

use super::matching;

fn function(name: &str) -> Result<&'static Definition> {
    favilla_functions::lookup(name).ok_or_else(|| favilla_functions::unknown_function(&[name]))
}

/// How to use a function, and its examples.
pub fn manual(name: &str) -> Result<(String, &'static str)> {
    if let Some(Form { signature, summary, example }) = FORMS.iter().find(|form| form.name().eq_ignore_ascii_case(name))
    {
        return Ok((format!("{signature} - {summary}"), example));
    }
    let function = function(name)?;
    let (summary, examples) = function.doc.split_once("```sql").unwrap_or((function.doc, ""));
    let signatures = Some(function.signatures().join("; ")).filter(|text| !text.is_empty());
    let usage =
        format!("{} - {}", signatures.as_deref().unwrap_or(function.name), summary.split_whitespace().join(" "));
    Ok((usage, examples.trim_end().trim_end_matches('`').trim()))
}

pub fn function_names(pattern: &Option<String>) -> Vec<&'static str> {
    let registered = favilla_functions::definitions().map(|definition| definition.name);
    matching(registered.chain(FORMS.map(|form| form.name())).sorted().dedup(), pattern)
}
