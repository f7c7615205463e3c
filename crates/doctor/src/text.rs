//! Reads what plans say of their operators in words.

use std::sync::LazyLock;

use favilla_status::plan::Operator;
use regex::Regex;

const MAX_QUOTED_BYTES: usize = 160;

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Without the ids of columns and plans, which differ from query to query.
pub(crate) fn plain(text: &str) -> String {
    static IDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"#\d+L?|, \[(plan_)?id=#?\d+\]"));
    IDS.replace_all(text, "").into()
}

/// Short enough for a line of evidence.
pub(crate) fn quoted(text: &str) -> String {
    let text = plain(text);
    if text.len() > MAX_QUOTED_BYTES {
        format!("{}...", &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)])
    } else {
        text
    }
}

/// The items of the list that starts right after `opening`.
pub(crate) fn list_after(text: &str, opening: &str) -> Vec<String> {
    let Some((_, rest)) = text.split_once(opening) else { return vec![] };
    let (mut items, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in rest.char_indices() {
        match character {
            '(' | '[' => depth += 1,
            ')' | ']' if depth > 0 => depth -= 1,
            ',' | ')' | ']' if depth == 0 => {
                items.extend(Some(plain(rest[start..at].trim())).filter(|item| !item.is_empty()));
                start = at + 1;
                if character != ',' {
                    break;
                }
            }
            _ => {}
        }
    }
    items
}

/// The keys of a shuffle by hash.
pub(crate) fn shuffle_keys(shuffle: &Operator) -> Vec<String> {
    let mut keys = list_after(&shuffle.text, "hashpartitioning(");
    keys.pop();
    keys
}

/// The files of a scan.
pub(crate) fn location(scan: &Operator) -> String {
    let location = scan.details.get("Location").map_or("", |location| location);
    quoted(location.split_once('[').map_or(location, |(_, paths)| paths.trim_end_matches(']')))
}

#[test]
fn a_list_ends_at_its_own_bracket() {
    let text = "Exchange hashpartitioning(k#1L, coalesce(a#2, f([0]#3)), 200), ENSURE_REQUIREMENTS, [plan_id=9]";
    assert_eq!(list_after(text, "hashpartitioning("), ["k", "coalesce(a, f([0]))", "200"]);
    assert_eq!(list_after("PartitionFilters: [], x", "PartitionFilters: ["), [""; 0]);
}
