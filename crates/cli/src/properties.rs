//! Reads Java properties files, the format of `spark-defaults.conf`.

use std::fs;
use std::path::Path;

use crate::Result;

pub fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let failure = |reason: String| format!("cannot read {}: {reason}", path.display());
    let bytes = fs::read(path).map_err(|error| failure(error.to_string()))?;
    Ok(parse(&String::from_utf8_lossy(&bytes)).map_err(failure)?)
}

fn parse(text: &str) -> std::result::Result<Vec<(String, String)>, String> {
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start).zip(1..);
    let mut pairs = Vec::new();
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while ends_in_escape(&line) {
            line.pop();
            line.push_str(lines.next().map_or("", |(next, _)| next));
        }
        let (key, value) = split(&line);
        let pair = unescape(key).zip(unescape(value));
        let (key, value) = pair.ok_or_else(|| format!("line {number} has a malformed \\u escape"))?;
        // Spark trims values, but keeps line ends so that they can serve as delimiters.
        pairs.push((key, value.trim_matches([' ', '\t']).to_owned()));
    }
    Ok(pairs)
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// The key ends at the first unescaped space, `=` or `:`.
fn split(line: &str) -> (&str, &str) {
    let mut separators = line.match_indices([' ', '\t', '=', ':']).map(|(index, _)| index);
    let end = separators.find(|&index| !ends_in_escape(&line[..index]));
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

fn unescape(text: &str) -> Option<String> {
    // `\u` escapes are UTF-16 units, and two of them may make one character.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\u{c}',
                'u' => {
                    let (digits, rest) = characters.as_str().split_at_checked(4)?;
                    units.push(u16::from_str_radix(digits, 16).ok()?);
                    characters = rest.chars();
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
