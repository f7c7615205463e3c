//! `regexp_replace`, and Java's syntax for replacements.

use favilla_functions::errors::value_out_of_range;
use favilla_functions::prelude::*;

use super::matcher::{Groups, Matcher};
use crate::string::slice::Unit;
use crate::string::{check_length, count, errors};

/// Replaces each match from `position` on. In `rep`, `$1` and `${name}` stand for groups, and a backslash escapes.
///
/// ```sql
/// SELECT regexp_replace('ash 12', '(\\w+) (\\d+)', '$2 $1'); -- 12 ash
/// ```
#[resolver("regexp_replace", parameters = "str, regexp, rep, position = 1")]
fn regexp_replace(call: &mut Invocation) -> Result<Expr> {
    let replaced = call.overloads("regexp_replace")?;
    match call.constant(3, "position")?.as_int() {
        Some(position @ ..=0) => {
            Err(value_out_of_range(call.sql(), "position", format_args!("(0, {}]", i32::MAX), position))
        }
        _ => Ok(replaced),
    }
}

#[function("regexp_replace(string, string, string, int) -> string")]
fn replace_matches(
    text: &str,
    #[prepare(Matcher::new, "regexp_replace")] matcher: &Matcher,
    replacement: &str,
    position: i32,
    out: &mut String,
) -> Result<()> {
    let (before, region) = text.split_at(Unit::Character.skip(text.as_bytes(), count(position - 1)));
    out.push_str(before);
    if region.is_empty() && position > 1 {
        return Ok(());
    }
    let is_literal = !replacement.contains(['$', '\\']);
    let mut copied = 0;
    matcher.each(region, !is_literal, |found, groups| {
        out.push_str(&region[copied..found.start]);
        copied = found.end;
        if is_literal {
            out.push_str(replacement);
        } else if expand(replacement, matcher, region, groups, out).is_none() {
            return Err(errors::invalid_replacement(text, &matcher.source, replacement, position));
        }
        check_length(out.len()).map(|()| true)
    })?;
    out.push_str(&region[copied..]);
    Ok(())
}

/// `None` if the replacement is malformed, or names a group that the pattern lacks.
fn expand(replacement: &str, matcher: &Matcher, text: &str, groups: &Groups, out: &mut String) -> Option<()> {
    let mut chars = replacement.chars();
    while let Some(c) = chars.next() {
        if c != '$' {
            out.push(if c == '\\' { chars.next()? } else { c });
            continue;
        }
        let group = if let Some(rest) = chars.as_str().strip_prefix('{') {
            let (name, rest) = rest.split_once('}')?;
            chars = rest.chars();
            matcher.group_named(name)?
        } else {
            // Further digits belong to the number only while there is such a group.
            let mut group = chars.next()?.to_digit(10)? as usize;
            let longer = |group: usize, rest: &str| Some(group * 10 + rest.chars().next()?.to_digit(10)? as usize);
            while let Some(longer) = longer(group, chars.as_str()).filter(|longer| *longer < groups.len()) {
                group = longer;
                chars.next();
            }
            group
        };
        out.push_str(groups.get(group)?.clone().map_or("", |span| &text[span]));
    }
    Some(())
}
