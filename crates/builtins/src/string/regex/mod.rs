//! Functions on regular expressions, which have Java's syntax.

mod blocks;
mod class;
mod matcher;
mod per_thread;
mod replace;
mod split;
mod syntax;

use arrow::array::StringViewArray;
use favilla_functions::prelude::*;
use favilla_functions::rows::Prepared;
use matcher::{Groups, Matcher};
use split::string_lists;

use crate::string::errors;

/// Whether a regular expression matches any part of a string.
///
/// ```sql
/// SELECT 'ash 12' RLIKE '\\d+$'; -- true
/// ```
#[resolver("rlike", "regexp", "regexp_like", parameters = "str, regexp")]
fn rlike(call: &mut Invocation) -> Result<Expr> {
    call.label = Some(format!("{}({}, {})", call.name.to_uppercase(), call.args[0].label, call.args[1].label));
    call.overloads("rlike")
}

#[function("rlike(string, string) -> boolean")]
fn is_match(text: &str, #[prepare(Matcher::new, "rlike")] matcher: &Matcher) -> Result<bool> {
    matcher.is_match(text)
}

/// A group that took no part in the match is empty.
fn group_text<'a>(text: &'a str, groups: &Groups, group: usize) -> &'a str {
    groups[group].clone().map_or("", |span| &text[span])
}

/// Returns group `idx` of the first match, where 0 is the whole match, or an empty string if there is none.
///
/// ```sql
/// SELECT regexp_extract('ash 12', '(\\w+) (\\d+)', 2); -- 12
/// ```
#[function("regexp_extract(str string, regexp string, idx int = 1) -> string")]
fn regexp_extract<'a>(
    text: &'a str,
    #[prepare(Matcher::new, "regexp_extract")] matcher: &Matcher,
    index: i32,
) -> Result<&'a str> {
    let mut result = "";
    matcher.each(text, index != 0, |found, groups| {
        result = if index == 0 { &text[found] } else { group_text(text, groups, matcher.check_group(index)?) };
        Ok(false)
    })?;
    Ok(result)
}

/// All groups of the first match, or none. With `regexp_group` it stands for several calls of `regexp_extract`.
#[kernel("regexp_groups", prepare)]
fn all_groups(_: &Expr) -> Result<Kernel> {
    let prepared = Prepared::default();
    Ok(Box::new(move |args| {
        let (texts, mut matchers) = (args.reader::<&str>(0), prepared.reader(args, 1));
        string_lists(args, |row, push| {
            let text = texts.get(row);
            matchers.get(row, |source| Matcher::new(source, "regexp_extract"))?.each(text, true, |_, groups| {
                (1..groups.len()).for_each(|group| push(group_text(text, groups, group)));
                // Tells a match without groups from none.
                push("");
                Ok(false)
            })
        })
    }))
}

#[kernel("regexp_group")]
fn one_group(args: &Args) -> Result<ArrayRef> {
    let (lists, indices) = (args.array(0)?, args.reader::<i32>(1));
    let lists = lists.as_list::<i32>();
    let groups = lists.values().as_string_view();
    let text = |(row, span): (usize, &[i32])| match (span[1] - span[0], indices.get(row)) {
        _ if lists.is_null(row) => Ok(None),
        (0, _) => Ok(Some("")),
        (count, index) if index >= count => Err(errors::no_such_group("idx", "regexp_extract", count - 1, index)),
        (_, index) => Ok(Some(groups.value((span[0] + index - 1) as usize))),
    };
    let texts: StringViewArray = lists.offsets().windows(2).enumerate().map(text).collect::<Result<_>>()?;
    Ok(Arc::new(texts))
}

/// Returns group `idx` of every match, where 0 is the whole match.
///
/// ```sql
/// SELECT regexp_extract_all('a1 b2', '[a-z](\\d)'); -- [1, 2]
/// ```
#[resolver("regexp_extract_all", parameters = "str, regexp, idx = 1")]
fn regexp_extract_all(call: &mut Invocation) -> Result<Expr> {
    coerce_text_pattern_number(call)?;
    Ok(call.build("regexp_extract_all", DataType::array(DataType::String, true), call.any_nullable()))
}

fn coerce_text_pattern_number(call: &mut Invocation) -> Result<()> {
    [DataType::String, DataType::String, DataType::Int].iter().enumerate().try_for_each(|(at, to)| call.coerce(at, to))
}

#[kernel("regexp_extract_all", prepare)]
fn extract_all(_: &Expr) -> Result<Kernel> {
    let prepared = Prepared::default();
    Ok(Box::new(move |args| {
        let (texts, mut matchers, indices) = (args.reader::<&str>(0), prepared.reader(args, 1), args.reader::<i32>(2));
        string_lists(args, |row, push| {
            let (text, index) = (texts.get(row), indices.get(row));
            let matcher = matchers.get(row, |source| Matcher::new(source, "regexp_extract_all"))?;
            matcher.each(text, index != 0, |found, groups| {
                push(if index == 0 { &text[found] } else { group_text(text, groups, matcher.check_group(index)?) });
                Ok(true)
            })
        })
    }))
}

/// Returns the number of matches.
///
/// ```sql
/// SELECT regexp_count('a1 b22', '\\d+'); -- 2
/// ```
#[function("regexp_count(str string, regexp string) -> int")]
fn regexp_count(text: &str, #[prepare(Matcher::new, "regexp_extract_all")] matcher: &Matcher) -> Result<i32> {
    let mut count = 0;
    matcher.each(text, false, |_, _| {
        count += 1;
        Ok(true)
    })?;
    Ok(count)
}

/// Returns the first match, or NULL if there is none or it is empty.
///
/// ```sql
/// SELECT regexp_substr('a1 b22', '\\d\\d'); -- 22
/// ```
#[function("regexp_substr(str string, regexp string) -> string")]
fn regexp_substr<'a>(
    text: &'a str,
    #[prepare(Matcher::new, "regexp_extract")] matcher: &Matcher,
) -> Result<Option<&'a str>> {
    Ok(matcher.find(text, 0)?.filter(|found| !found.is_empty()).map(|found| &text[found]))
}

/// Returns the position of the first match, or 0 if there is none. As in Spark, `idx` has no effect.
///
/// ```sql
/// SELECT regexp_instr('a1 b22', '\\d\\d'); -- 5
/// ```
#[function("regexp_instr(str string, regexp string, idx int = 0) -> int")]
fn regexp_instr(text: &str, #[prepare(Matcher::new, "regexp_instr")] matcher: &Matcher, _group: i32) -> Result<i32> {
    Ok(matcher.find(text, 0)?.map_or(0, |found| text[..found.start].chars().count() as i32 + 1))
}
