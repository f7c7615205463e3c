//! The entities that a document declares. Nothing outside the document is ever read.

use std::collections::HashMap;

use favilla_common::Result;
use favilla_common::errors::{limit_exceeded, unsupported};

use super::document::is_space;
use super::errors::malformed_xml;

const MAX_EXPANSIONS: usize = 64_000;
const MAX_EXPANDED_BYTES: usize = 50_000_000;
const MAX_NESTING: usize = 32;

#[derive(Default)]
pub struct Entities {
    /// `None` is an external entity.
    declared: HashMap<String, Option<String>>,
    expansions: usize,
    expanded_bytes: usize,
}

impl Entities {
    /// Reads the inside of `<!DOCTYPE ..>`.
    pub fn declare(&mut self, doctype: &str) -> Result<()> {
        let (head, mut rest) = cut_outside_quotes(doctype, '[').unwrap_or((doctype, "]"));
        if head.contains(['"', '\'']) {
            return Err(unsupported("XML with an external DTD"));
        }
        let unclosed = || malformed_xml("a declaration is not closed");
        loop {
            rest = rest.trim_start_matches(is_space);
            if rest.starts_with(']') {
                return Ok(());
            } else if rest.starts_with('%') {
                return Err(unsupported("XML with parameter entities"));
            } else if rest.starts_with("<!--") {
                rest = rest.split_once("-->").ok_or_else(unclosed)?.1;
                continue;
            }
            let declaration;
            (declaration, rest) = cut_outside_quotes(rest, '>').ok_or_else(unclosed)?;
            if let Some(entity) = declaration.strip_prefix("<!ENTITY") {
                let (name, value) = entity.trim_matches(is_space).split_once(is_space).ok_or_else(unclosed)?;
                let value = value.trim_start_matches(is_space);
                let text = value.strip_prefix(['"', '\'']).and_then(|value| value.strip_suffix(['"', '\'']));
                self.declared.entry(name.into()).or_insert(text.map(String::from));
            } else if declaration.starts_with("<!ATTLIST") {
                // Only defaults and IDs change what a query sees.
                if declaration.contains(['"', '\'']) || declaration.split(is_space).any(|word| word == "ID") {
                    return Err(unsupported("XML whose DTD gives attributes defaults or the type ID"));
                }
            }
        }
    }

    /// The text that stands for a reference, which is itself inside `nesting` others.
    pub fn expand(&mut self, name: &str, nesting: usize) -> Result<String> {
        let declared = self.declared.get(name);
        let text = declared.ok_or_else(|| malformed_xml(format_args!("the entity {name} is not declared")))?;
        let text = text.clone().ok_or_else(|| unsupported("XML with external entities"))?;
        self.expansions += 1;
        self.expanded_bytes += text.len();
        if nesting >= MAX_NESTING {
            Err(limit_exceeded("nesting of XML entities", MAX_NESTING))
        } else if self.expansions > MAX_EXPANSIONS {
            Err(limit_exceeded("number of references to XML entities", MAX_EXPANSIONS))
        } else if self.expanded_bytes > MAX_EXPANDED_BYTES {
            Err(limit_exceeded("size of expanded XML entities", format_args!("{MAX_EXPANDED_BYTES} bytes")))
        } else {
            Ok(text)
        }
    }
}

fn cut_outside_quotes(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut quote = None;
    text.split_once(|c| {
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        c == separator && quote.is_none()
    })
}
