//! URLs, read as `java.net.URI` reads them, and the encoding of HTML forms.

use std::net::{Ipv4Addr, Ipv6Addr};

use favilla_functions::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use super::errors;

/// Encodes a string as an HTML form does, with `+` for a space.
///
/// ```sql
/// SELECT url_encode('a b/c'); -- a+b%2Fc
/// ```
#[function("url_encode(str string) -> string", nullable = always)]
fn url_encode(text: &str, out: &mut String) {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_');
    out.extend(utf8_percent_encode(text, ESCAPED).map(|piece| if piece == "%20" { "+" } else { piece }));
}

fn has_whole_escapes(text: &str) -> bool {
    let is_escape = |rest: &[u8]| matches!(rest, [a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    text.as_bytes().split(|byte| *byte == b'%').skip(1).all(is_escape)
}

/// Undoes `url_encode`. For a malformed `%` escape, `try_url_decode` gives NULL.
///
/// ```sql
/// SELECT url_decode('a+b%2Fc'); -- a b/c
/// ```
#[function("url_decode(str string) -> string", try_alias = "try_url_decode", nullable = always)]
fn url_decode(text: &str, out: &mut String) -> Result<()> {
    if !has_whole_escapes(text) {
        return Err(errors::undecodable_url(text));
    }
    let mut bytes = std::mem::take(out).into_bytes();
    for word in text.as_bytes().split(|byte| *byte == b'+') {
        bytes.extend(percent_decode(word));
        bytes.push(b' ');
    }
    bytes.pop();
    *out = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    Ok(())
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: Option<&'a str>,
    /// The path with any query. A URL such as `mailto:x` has none.
    file: Option<&'a str>,
    fragment: Option<&'a str>,
}

/// Whether the text has only characters that may stand anywhere in a URL, and those in `also`.
fn is_made_of(text: &str, also: &str) -> bool {
    let allowed = |c: char| match c.is_ascii() {
        true => {
            matches!(c, '!' | '$'..='.' | '0'..=';' | '=' | '@'..='Z' | '_' | 'a'..='z' | '~')
                || also.chars().any(|other| other == c)
        }
        false => !c.is_control() && !c.is_whitespace(),
    };
    text.chars().all(allowed)
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (mut rest, fragment) = split_off(text, '#');
        let mut url = Self { fragment, ..Self::default() };
        (has_whole_escapes(text) && is_made_of(rest, "/?[]") && is_made_of(fragment.unwrap_or_default(), "/?[]"))
            .then_some(())?;
        if let Some((scheme, after)) = rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
            let in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            let is_valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(in_scheme);
            (url.scheme, rest) = (is_valid && !after.is_empty()).then_some((Some(scheme), after))?;
            if !rest.starts_with('/') {
                return Some(url);
            }
        }
        if let Some(after) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
            (!after.is_empty() || fragment.is_some()).then_some(())?;
            url.authority = Some(authority).filter(|authority| !authority.is_empty());
            match server(authority) {
                Some((user, host)) => (url.user, url.host) = (user, Some(host)),
                None => is_made_of(authority, "").then_some(())?,
            }
        }
        url.file = Some(rest);
        is_made_of(split_off(rest, '?').0, "/").then_some(url)
    }

    fn query(&self) -> Option<&'a str> {
        split_off(self.file?, '?').1
    }
}

/// The user and host of an authority, if it names a server.
fn server(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, address) = authority.split_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
    let host = match address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => {
            (port.is_empty() || (port.parse::<i32>().is_ok() && !port.starts_with(['+', '-']))).then_some(host)?
        }
        None => address,
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(inside) => inside.parse::<Ipv6Addr>().is_ok(),
        None if host.parse::<Ipv4Addr>().is_ok() => true,
        None => {
            name.split('.').all(is_label)
                && name.rsplit_once('.').is_none_or(|(_, top)| top.starts_with(char::is_alphabetic))
        }
    };
    is_valid.then_some((user, host))
}

/// Returns the `PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `PATH`, `QUERY`, `FILE` or `REF` of a URL, or the value of
/// one `key` of its query. An invalid URL is an error in ANSI mode, and otherwise NULL, as with `try_parse_url`.
///
/// ```sql
/// SELECT parse_url('https://example.org/a?b=1', 'HOST'), parse_url('/a?b=1', 'QUERY', 'b'); -- example.org, 1
/// ```
#[function("parse_url(url string, partToExtract string) -> string", ansi, try_alias = "try_parse_url")]
fn parse_url<'a>(text: &'a str, part: &str) -> Result<Option<&'a str>> {
    let url = Url::parse(text).ok_or_else(|| errors::invalid_url(text))?;
    Ok(match part {
        "PROTOCOL" => url.scheme,
        "AUTHORITY" => url.authority,
        "USERINFO" => url.user,
        "HOST" => url.host,
        "PATH" => url.file.map(|file| split_off(file, '?').0),
        "QUERY" => url.query(),
        "FILE" => url.file,
        "REF" => url.fragment,
        _ => None,
    })
}

#[function("parse_url(url string, partToExtract string, key string) -> string", ansi, try_alias = "try_parse_url")]
fn query_value<'a>(text: &'a str, part: &str, key: &str) -> Result<Option<&'a str>> {
    let query = if part == "QUERY" { parse_url(text, part)? } else { None };
    Ok(query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))))
}
