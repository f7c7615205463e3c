//! The option `locale`, which says how decimals are written. Names of months and days are known in English only.

use std::borrow::Cow;

use favilla_common::errors::unsupported;
use favilla_common::{Options, Result};

/// The separator of thousands, the decimal mark, and the locales that use them.
const STYLES: [(char, char, &str); 5] = [
    (',', '.', "en en-us en-gb en-au en-ca en-ie en-in en-nz en-sg es-mx es-us ja ja-jp ko ko-kr zh zh-cn zh-tw"),
    ('.', ',', "de de-de es es-es it it-it nl nl-nl nl-be pt pt-br da da-dk id id-id ro ro-ro tr tr-tr vi vi-vn"),
    ('\u{202f}', ',', "fr fr-fr fr-be"),
    ('\u{a0}', ',', "cs cs-cz fr-ca hu hu-hu pl pl-pl pt-pt ru ru-ru sk sk-sk uk uk-ua"),
    ('\u{2019}', '.', "de-ch"),
];

const PATTERN_OPTIONS: [&str; 4] = ["dateFormat", "timestampFormat", "timestampNTZFormat", "timeFormat"];

#[derive(Clone, Copy)]
pub struct Locale {
    group: char,
    point: char,
}

impl Locale {
    pub fn new(options: &Options) -> Result<Self> {
        let Some(given) = options.get("locale") else { return Ok(Self { group: ',', point: '.' }) };
        let tag = given.to_lowercase();
        let style = STYLES.iter().find(|(.., tags)| tags.split(' ').any(|known| known == tag));
        let &(group, point, _) = style.ok_or_else(|| unsupported(format_args!("the locale {given}")))?;
        let mut patterns = PATTERN_OPTIONS.iter().filter_map(|key| options.get(key));
        match patterns.find(|pattern| !matches!(tag.as_str(), "en" | "en-us") && has_words(pattern)) {
            Some(pattern) => Err(unsupported(format_args!("the words of the pattern {pattern} in the locale {given}"))),
            None => Ok(Self { group, point }),
        }
    }

    pub fn has_point(self) -> bool {
        self.point == '.'
    }

    pub fn is_english(self) -> bool {
        self.group == ','
    }

    /// The number with a point and without separators, unless it has marks out of place.
    pub fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        if self.is_english() {
            return Some(if text.contains(',') { text.replace(',', "").into() } else { text.into() });
        }
        let (whole, fraction) = text.split_once(self.point).unwrap_or((text, ""));
        let whole = whole.replace(self.group, "");
        let is_plain = |part: &str| !part.contains(['.', ',', self.group]);
        (is_plain(&whole) && is_plain(fraction)).then(|| format!("{whole}.{fraction}").into())
    }
}

fn has_words(pattern: &str) -> bool {
    let mut unquoted = pattern.split('\'').step_by(2);
    unquoted.any(|part| {
        part.contains(['E', 'a', 'G', 'z', 'O']) || ["MMM", "LLL", "QQQ", "qqq"].iter().any(|run| part.contains(run))
    })
}
