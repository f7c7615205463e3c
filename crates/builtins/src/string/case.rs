//! Upper, lower and title case, by Unicode's rules for no particular language.

use favilla_functions::prelude::*;

/// Returns the string in upper case.
///
/// ```sql
/// SELECT upper('Straße'); -- STRASSE
/// ```
#[function("upper(str string) -> string", alias = "ucase")]
fn upper(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        for c in text.chars() {
            if c.is_ascii() { out.push(c.to_ascii_uppercase()) } else { c.to_uppercase().for_each(|c| out.push(c)) }
        }
    }
}

/// Returns the string in lower case.
///
/// ```sql
/// SELECT lower('Ember'); -- ember
/// ```
#[function("lower(str string) -> string", alias = "lcase")]
fn lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else if !text.contains('Σ') {
        for c in text.chars() {
            if c.is_ascii() { out.push(c.to_ascii_lowercase()) } else { c.to_lowercase().for_each(|c| out.push(c)) }
        }
    } else {
        // Sigma has another form at the end of a word, which only the whole string shows.
        out.push_str(&text.to_lowercase());
    }
}

/// Capitalizes each word and puts the rest in lower case. Only spaces separate words.
///
/// ```sql
/// SELECT initcap('wOOD ash-pan'); -- Wood Ash-pan
/// ```
#[function("initcap(str string) -> string")]
pub(super) fn initcap(text: &str, out: &mut String) {
    for word in text.split_inclusive(' ') {
        let start = out.len();
        let Some(first) = word.chars().next() else { continue };
        if word.is_ascii() {
            out.push_str(word);
            out[start..].make_ascii_lowercase();
            out[start..=start].make_ascii_uppercase();
        } else {
            push_title_case(first, out);
            out.extend(word.to_lowercase().chars().skip(first.to_lowercase().len()));
        }
    }
}

fn push_title_case(letter: char, out: &mut String) {
    match letter {
        'Ǆ'..='ǆ' => out.push('ǅ'),
        'Ǉ'..='ǉ' => out.push('ǈ'),
        'Ǌ'..='ǌ' => out.push('ǋ'),
        'Ǳ'..='ǳ' => out.push('ǲ'),
        // Georgian has capitals, but does not start words with them.
        'ა'..='ჿ' => out.push(letter),
        _ => {
            let mut upper = letter.to_uppercase();
            out.extend(upper.next());
            out.extend(upper.flat_map(char::to_lowercase));
        }
    }
}
