//! Cuts text into sentences and words, where Java's `BreakIterator` does.

use std::sync::LazyLock;

use arrow::array::StringViewBuilder;
use arrow::buffer::OffsetBuffer;
use favilla_common::errors::unsupported;
use favilla_functions::arrays;
use favilla_functions::prelude::*;
use regex::{CaptureLocations, Regex};

use crate::array::lists::{check_batch, is_valid};

const KANJI: &str = r"\u3005\u4e00-\u9fa5\uf900-\ufa2d";
const KATAKANA: &str = r"\u30a1-\u30fa\u30fd\u30fe";
const HIRAGANA: &str = r"\u3041-\u3094\u309d\u309e";
const KANA_MARKS: &str = r"\u3099-\u309c\u30fb\u30fc";

/// The end of a sentence. After a period, a group marks where the next one starts.
///
/// Where only punctuation follows a period, Java never decides, and falls back to just before the period.
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| {
    let (space, closing, ignored) = (r"\t\r\f\n\u2028\p{Zs}", r#"\p{Pe}\p{Pf}"'"#, r"\p{Mn}\p{Me}\p{Cf}");
    let (period, exclamation) = (r".\uff0e", r"!?\u3002\uff01\uff1f");
    let opening = format!(r#"["'[^\p{{L}}\p{{N}}{space}{closing}{period}{exclamation},\u2029{ignored}]]"#);
    let full_stop = format!("[{period}][{period}{closing}{ignored}]*");
    let ends = [
        format!(r"[{exclamation}][{exclamation}{period}{closing}{ignored}]*[{space}{ignored}]*\u2029?"),
        format!(r"{full_stop}[{space}][{space}{ignored}]*([\p{{L}}--\p{{Ll}}])"),
        format!(r"{full_stop}[{space}]{{2,}}(\p{{L}})"),
        format!(r"{full_stop}[{space}{ignored}]*({opening}[{opening}{ignored}]*\p{{L}})"),
        format!(
            r#"({full_stop})(?:[{space}]*{opening}*{full_stop})*(?:[{space}]+{opening}|[{opening}--"']){opening}*$"#
        ),
        format!(r"[\u0964\u0965][{space}{ignored}]*|\u2029"),
    ];
    Regex::new(&ends.join("|")).expect("the pattern is valid")
});

/// Words and numbers, which may run together, and a number that starts with a sign such as `$`.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let run = |class: &str| format!(r"{class}[{class}\p{{Mn}}\p{{Me}}\p{{Cf}}]*");
    let letters = run(&format!(r"[[\p{{L}}\p{{Mc}}]--[{KANJI}{KATAKANA}{HIRAGANA}{KANA_MARKS}]]"));
    let word = format!(r#"{letters}(?:[\p{{Pd}}\p{{Pc}}\u2027"'.]{letters})*[\u0964\u0965]?"#);
    let digits = run(r"\p{N}");
    let number = format!(r#"{digits}(?:["',\u066b.]{digits})*"#);
    let numbers = format!(r"{number}(?:{word}{number})*(?:{word}|[%&\u00a2\u066a\u2030\u2031])?");
    let kana = format!("[{KATAKANA}][{KATAKANA}{KANA_MARKS}]*|[{HIRAGANA}][{HIRAGANA}{KANA_MARKS}]*");
    let pattern = format!(r"{word}(?:{numbers})?|[\p{{Sc}}#.--\u00a2]?{numbers}|{kana}|[{KANJI}]+|[{KANA_MARKS}]+");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Returns the sentences of a text, each as an array of its words.
///
/// ```sql
/// SELECT sentences('Ash falls. Does it?'); -- [[Ash, falls], [Does, it]]
/// ```
#[resolver("sentences", parameters = "str, lang = '', country = ''")]
fn sentences(call: &mut Invocation) -> Result<Expr> {
    call.all().try_for_each(|position| call.coerce(position, &DataType::String))?;
    Ok(call.build(call.name, DataType::array(DataType::array(DataType::String, false), false), true))
}

#[kernel("sentences")]
fn cut_sentences(args: &Args) -> Result<ArrayRef> {
    thread_local! {
        /// A clone has its own scratch space, which threads would otherwise contend for, and which is costly to fill.
        static PATTERNS: (Regex, Regex) = (SENTENCE_END.clone(), WORD.clone());
    }
    PATTERNS.with(|(sentence_end, word)| cut(args, sentence_end, word))
}

/// Where the first sentence of a text ends.
fn first_end(pattern: &Regex, groups: &mut CaptureLocations, text: &str) -> usize {
    let Some(found) = pattern.find(text) else { return text.len() };
    // Groups are slow to work out, and only an ending that starts with a period has one.
    if found.as_str().starts_with(['.', '\u{ff0e}']) && pattern.captures_read_at(groups, text, found.start()).is_some()
    {
        return (1..groups.len()).find_map(|group| groups.get(group)).map_or(found.end(), |next| next.0);
    }
    found.end()
}

fn cut(args: &Args, sentence_end: &Regex, word: &Regex) -> Result<ArrayRef> {
    let (texts, languages, nulls) = (args.reader::<&str>(0), args.reader::<Option<&str>>(1), args.nulls_of(&[0]));
    let (mut words, mut word_count, mut word_offsets, mut offsets) = (StringViewBuilder::new(), 0, vec![0], vec![0]);
    let mut groups = sentence_end.capture_locations();
    for row in 0..args.rows {
        let mut rest = if is_valid(&nulls, row) { texts.get(row) } else { "" };
        if languages.get(row).is_some_and(|language| language.eq_ignore_ascii_case("th")) && !rest.is_ascii() {
            return Err(unsupported("`sentences` in Thai, which needs a dictionary"));
        }
        while !rest.is_empty() {
            let end = rest.ceil_char_boundary(first_end(sentence_end, &mut groups, rest).max(1));
            // Java looks at the first UTF-16 unit, which is half of a character beyond the first plane.
            let starts_word = |c: char| c.len_utf16() == 1 && (c.is_alphabetic() || is_digit(c));
            let mut push = |found: &str| {
                if found.starts_with(starts_word) {
                    words.append_value(found);
                    word_count += 1;
                }
            };
            // No word has a space in it, and most are plain letters or digits.
            for piece in rest[..end].split_ascii_whitespace() {
                match piece.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                    true => push(piece),
                    false => word.find_iter(piece).for_each(|found| push(found.as_str())),
                }
            }
            word_offsets.push(check_batch(word_count)? as i32);
            rest = &rest[end..];
        }
        offsets.push(check_batch(word_offsets.len() - 1)? as i32);
    }
    let sentences = arrays::list(OffsetBuffer::new(word_offsets.into()), Arc::new(words.finish()), None)?;
    arrays::list(OffsetBuffer::new(offsets.into()), sentences, nulls)
}

/// Unlike `char::is_numeric`, leaves out fractions and superscripts.
fn is_digit(c: char) -> bool {
    static DIGIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d").expect("the pattern is valid"));
    c.is_ascii_digit() || (c.is_numeric() && DIGIT.is_match(c.encode_utf8(&mut [0; 4])))
}
