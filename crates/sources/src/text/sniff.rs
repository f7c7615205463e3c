//! Looks at the first and the last records of a CSV file for what people and spreadsheets put there.

use favilla_common::Options;
use favilla_records::csv::Tokenizer;
use itertools::Itertools;

use super::advice::{DOUBLED_QUOTES, Finding, LOCAL_NUMBERS, is_grouped_number, means_nothing, quoted};
use super::input::TextInput;

const RECORDS: usize = 16;
const TAIL_BYTES: usize = 2000;
const DELIMITERS: [&str; 4] = [";", "\t", "|", ","];
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totaal"];

struct Line<'a> {
    text: &'a str,
    fields: Vec<String>,
}

impl Line<'_> {
    fn get(&self, at: usize) -> &str {
        self.fields.get(at).map_or("", |field| field.trim())
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }
}

/// The records of `text`, but for a last one that may go on.
fn lines<'a>(mut text: &'a str, is_complete: bool, tokenizer: &mut Tokenizer) -> impl Iterator<Item = Line<'a>> {
    std::iter::from_fn(move || {
        loop {
            let line = &text[..text.find(['\n', '\r']).unwrap_or(text.len())];
            if !text.is_empty() && (line.is_empty() || tokenizer.skips(line)) {
                text = text.get(line.len() + 1..)?;
                continue;
            }
            let record = tokenizer.record(if tokenizer.multi_line { text } else { line }).ok()?;
            let fields = (0..record.width()).map(|at| record.get(at).unwrap_or_default().to_owned()).collect();
            let line;
            (line, text) = text.split_at(record.text.len());
            return (!line.is_empty() && (is_complete || !text.is_empty())).then_some(Line { text: line, fields });
        }
    })
}

fn is_set(options: &Options, key: &str) -> bool {
    options.flag(key).is_ok_and(|flag| flag == Some(true))
}

fn is_number(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && (text.parse::<f64>().is_ok() || is_grouped_number(text))
}

/// Whether a column has two values or more in these lines, and all pass `test`.
fn all_are(lines: &[Line], at: usize, test: impl Fn(&str) -> bool) -> bool {
    let mut values = lines.iter().map(|line| line.get(at)).filter(|value| !value.is_empty());
    values.clone().count() >= 2 && values.all(test)
}

/// `input` is at the start of its file.
pub fn head(input: &TextInput, tokenizer: &mut Tokenizer, options: &Options) -> Option<Finding> {
    let delimiter = tokenizer.delimiter().to_owned();
    if options.get("lineSep").is_some() || !DELIMITERS.contains(&delimiter.as_str()) {
        return None;
    }
    let lines = lines(input.rest(), input.is_exhausted(), tokenizer).take(RECORDS).collect_vec();
    other_delimiter(&lines, &delimiter)
        .or_else(|| title(&lines, options))
        .or_else(|| doubled_quotes(&lines, options))
        .or_else(|| words_above_numbers(&lines, options))
        .or_else(|| padded_names(&lines, options))
        .or_else(|| local_values(&lines, options))
        .or_else(|| marked_gaps(&lines, options))
}

fn other_delimiter(lines: &[Line], used: &str) -> Option<Finding> {
    let unquoted =
        |line: &Line, mark: &str| line.text.split('"').step_by(2).map(|part| part.matches(mark).count()).sum();
    let is_one_column = lines.first()?.fields.len() == 1;
    let separates = |mark: &&str| {
        let last: usize = lines.last().map_or(0, |line| unquoted(line, mark));
        let alike = || lines.iter().filter(|line| unquoted(line, mark) == last).count();
        // Decimal commas cut some lines of a semicolon file more often than others.
        let is_cut_badly = is_one_column || !lines.iter().map(|line| line.fields.len()).all_equal();
        is_cut_badly && last > 0 && alike() * 3 >= lines.len() * 2 && (is_one_column || alike() == lines.len())
    };
    let mark = DELIMITERS.into_iter().filter(|mark| *mark != used).find(separates)?;
    let effect = if is_one_column { "is read as one column" } else { "is cut in the wrong places" };
    Some(Finding::new("delimiter", format!("{effect}. If {mark:?} separates its fields, set the option sep to that.")))
}

fn title(lines: &[Line], options: &Options) -> Option<Finding> {
    let (first, last) = (lines.first()?, lines.last()?);
    let (width, usual) = (first.fields.len(), last.fields.len());
    let table = lines.iter().skip_while(|line| line.fields.len() < usual);
    // A spreadsheet pads a title with delimiters, and the header below it names every column.
    let is_padded = || {
        let header = lines.iter().find(|line| line.filled() > 1);
        let has_names = |line: &Line| line.filled() == usual && !line.fields.iter().any(|field| is_number(field));
        is_set(options, "header")
            && first.filled() <= 1
            && (usual > 2 || first.get(1).is_empty())
            && header.is_some_and(has_names)
    };
    let is_title = match width < usual {
        true => table.clone().count() >= 2 && table.map(|line| line.fields.len()).all_equal(),
        false => is_padded(),
    };
    is_title.then(|| {
        let problem = match width < usual {
            true => format!("starts with {width} field(s) and goes on with {usual}"),
            false => "has a header with empty names".into(),
        };
        let advice = "is a title above the header, remove it or skip it with the option comment.";
        Finding::new("title", format!("{problem}. If {} {advice}", quoted(first.text)))
    })
}

/// By default a doubled quote ends the quoting, and the value keeps its quotes.
fn doubled_quotes(lines: &[Line], options: &Options) -> Option<Finding> {
    let is_mangled = |line: &&Line| {
        line.fields.iter().any(|field| field.starts_with('"') && field.contains("\"\"") && line.text.contains(field))
    };
    let line =
        lines.iter().find(is_mangled).filter(|_| options.get("escape").is_none() && options.get("quote").is_none())?;
    Some(Finding::new("quotes", format!("has a value that keeps its quotes: {}. {DOUBLED_QUOTES}", quoted(line.text))))
}

/// A header that is read as data, or units below the header.
fn words_above_numbers(lines: &[Line], options: &Options) -> Option<Finding> {
    let has_header = is_set(options, "header");
    let (first, below) = lines.get(usize::from(has_header)..)?.split_first()?;
    let numeric = (0..first.fields.len()).filter(|at| all_are(below, *at, is_number)).collect_vec();
    let is_word = |at: &usize| {
        first.get(*at).parse::<f64>().is_err() && !first.get(*at).is_empty() && !means_nothing(first.get(*at))
    };
    let words = numeric.iter().filter(|at| is_word(at)).count();
    // One bad value in a row that is otherwise like the others is no row of units.
    let stands_apart = words > 1
        || first.filled() < first.fields.len()
        || numeric.iter().any(|at| first.get(*at).starts_with(['(', '[']));
    if words == 0 || first.fields.iter().any(|field| is_number(field.trim())) {
        None
    } else if has_header && stands_apart {
        let advice =
            "If that is a row of units, remove it or filter it out: as data, it makes inferred columns strings.";
        Some(Finding::new("units", format!("has {} between its header and its numbers. {advice}", quoted(first.text))))
    } else {
        let text = format!(
            "starts with {}, which is read as data. If that is a header, set the option header.",
            quoted(first.text)
        );
        (options.get("header").is_none() && is_set(options, "inferSchema")).then(|| Finding::new("header", text))
    }
}

fn padded_names(lines: &[Line], options: &Options) -> Option<Finding> {
    let header = lines.first().filter(|_| is_set(options, "header"))?;
    let is_padded = |name: &&String| name.trim().len() < name.len() && !header.text.contains(&format!("\"{name}\""));
    let name = header.fields.iter().find(is_padded)?;
    let option = if name.starts_with(' ') { "ignoreLeadingWhiteSpace" } else { "ignoreTrailingWhiteSpace" };
    let text =
        format!("has the column {}, whose name keeps its spaces. Set the option {option} to drop them.", quoted(name));
    options.get(option).is_none().then(|| Finding::new("padding", text))
}

/// A word for no value, which makes inference take a column of numbers for strings.
fn marked_gaps(lines: &[Line], options: &Options) -> Option<Finding> {
    let (first, below) = lines.split_first().filter(|_| is_set(options, "inferSchema"))?;
    (0..first.fields.len()).find_map(|at| {
        let values = || below.iter().map(move |line| line.get(at));
        let mark = values().find(|value| means_nothing(value)).filter(|_| values().any(is_number))?;
        let advice = "If it stands for no value, set the option nullValue.";
        all_are(below, at, |value| is_number(value) || means_nothing(value)).then(|| {
            Finding::new("gaps", format!("has {} among numbers, which are inferred as strings. {advice}", quoted(mark)))
        })
    })
}

/// Numbers and dates that inference takes for strings.
fn local_values(lines: &[Line], options: &Options) -> Option<Finding> {
    let (first, below) = lines.split_first().filter(|_| is_set(options, "inferSchema"))?;
    let is_date = |text: &str| {
        let named = text.split([' ', '-', ',']).filter(|part| !part.is_empty()).collect_tuple();
        if let Some((first, second, year)) = named {
            let is_month = |part: &str| MONTHS.iter().any(|month| part.starts_with(month));
            let is_day = |part: &str| part.parse::<u8>().is_ok();
            if year.parse::<u16>().is_ok() && (is_month(first) && is_day(second) || is_day(first) && is_month(second)) {
                return true;
            }
        }
        let parts = text.split(' ').next().unwrap_or(text).split(['/', '.', '-']);
        let lengths = parts.map(|part| if part.bytes().all(|byte| byte.is_ascii_digit()) { part.len() } else { 0 });
        match lengths.collect_tuple() {
            Some((1 | 2, 1 | 2, 4)) => true,
            Some((4, 2, 2) | (1 | 2, 1 | 2, 2)) => text.contains('/'),
            _ => false,
        }
    };
    let has_patterns =
        ["dateFormat", "timestampFormat", "timestampNTZFormat"].iter().any(|key| options.get(key).is_some());
    (0..first.fields.len()).find_map(|at| {
        let mut values = below.iter().map(|line| line.get(at));
        let (value, advice) = match values.clone().find(|value| is_grouped_number(value)) {
            Some(value) if all_are(below, at, is_number) && options.get("locale").is_none() => (value, LOCAL_NUMBERS),
            _ if !has_patterns && all_are(below, at, is_date) => (
                values.find(|value| !value.is_empty())?,
                "If they are dates, set the option dateFormat or timestampFormat.",
            ),
            _ => return None,
        };
        Some(Finding::new(
            "spelling",
            format!("has values such as {}, which are inferred as strings. {advice}", quoted(value)),
        ))
    })
}

/// `input` has reached the end of its file.
pub fn tail(input: &TextInput, tokenizer: &mut Tokenizer) -> Option<Finding> {
    let text = input.buffered().trim_end();
    let is_label =
        |field: &str| TOTALS.iter().any(|word| field.trim().trim_end_matches(':').eq_ignore_ascii_case(word));
    let label = |line: &Line| line.fields.iter().find(|field| !field.is_empty()).is_some_and(|field| is_label(field));
    let (before, last) = text.rsplit_once(['\n', '\r'])?;
    if last.len() > 1 && last.split(tokenizer.delimiter()).all(str::is_empty) {
        let text = "ends with a line of nothing but delimiters, which is read as a row of NULLs.";
        return Some(Finding::new(
            "empty row",
            format!("{text} If a spreadsheet left it there, call dropna(how=\"all\")."),
        ));
    }
    let last = lines(last, true, tokenizer)
        .next()
        .filter(|last| label(last) && last.fields.iter().any(|field| is_number(field.trim())))?;
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(TAIL_BYTES))..];
    // A column may well have such a word among its ordinary values.
    let is_alone = !lines(before, true, tokenizer).skip(1).any(|line| label(&line));
    let advice = "If that is a row of totals, filter it out, or sums count everything twice.";
    is_alone.then(|| Finding::new("total", format!("ends with {}, which is read as data. {advice}", quoted(last.text))))
}
