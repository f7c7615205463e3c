//! The text of `show` and `printSchema`, character for character as Spark prints it.

use std::fmt::Write;

use favilla_analyzer::Host;
use favilla_common::{DataType, Field, Result};
use favilla_plan::Limit;
use itertools::Itertools;

use crate::{Analyzed, Context, Table};

const MIN_COLUMN_WIDTH: usize = 3;

#[derive(Clone, Copy)]
pub struct ShowStyle {
    pub rows: usize,
    /// The widest cell; zero for no limit.
    pub truncate: usize,
    pub vertical: bool,
    pub html: bool,
}

impl Context {
    /// One cell that holds the first rows of the query as text.
    pub fn show(&self, query: &Analyzed, style: ShowStyle) -> Result<Table> {
        let schema = query.schema();
        let header = schema.iter().map(|field| escape(&field.name)).collect_vec();
        let mut rows = vec![];
        // One row more tells whether the rest is cut.
        for batch in self.run(&Limit { input: query.plan().clone(), skip: 0, fetch: Some(style.rows + 1) }.into())? {
            let columns = batch.columns().iter().zip(schema.iter());
            let texts: Vec<_> = columns
                .map(|(array, f)| favilla_functions::text::display(array, &f.data_type, self.config()))
                .try_collect()?;
            let row = |i| texts.iter().map(|text| truncate(escape(text.value(i)), style.truncate)).collect_vec();
            rows.extend((0..batch.num_rows()).map(row));
        }
        let cut = rows.len() > style.rows;
        rows.truncate(style.rows);
        let mut text = match style {
            ShowStyle { html: true, .. } => html(&header, &rows),
            ShowStyle { vertical: true, .. } => records(&header, &rows),
            _ => grid(&header, &rows, style.truncate > 0),
        };
        if style.vertical && rows.is_empty() {
            text += "(0 rows)";
        } else if cut {
            let (plural, end) = (if style.rows == 1 { "" } else { "s" }, if style.html { "\n" } else { "" });
            text += &format!("only showing top {} row{plural}{end}", style.rows);
        }
        Table::strings(if style.html { "html_string" } else { "show_string" }, [text])
    }
}

fn escape(text: &str) -> String {
    const ESCAPES: [(char, &str); 7] = [
        ('\n', "\\n"),
        ('\r', "\\r"),
        ('\t', "\\t"),
        ('\x0c', "\\f"),
        ('\x08', "\\b"),
        ('\x0b', "\\v"),
        ('\x07', "\\a"),
    ];
    ESCAPES.iter().fold(text.into(), |text: String, (from, to)| text.replace(*from, to))
}

/// Java counts UTF-16 units.
fn truncate(text: String, limit: usize) -> String {
    let units = text.encode_utf16().collect_vec();
    match limit {
        _ if limit == 0 || units.len() <= limit => text,
        ..4 => String::from_utf16_lossy(&units[..limit]),
        _ => String::from_utf16_lossy(&units[..limit - 3]) + "...",
    }
}

/// Spark counts UTF-16 units, and East Asian full-width characters twice.
fn width(text: &str) -> usize {
    let is_wide = |unit| {
        matches!(unit, 0x1100..=0x115F | 0x2E80..=0xA4CF | 0xAC00..=0xD7A3 | 0xF900..=0xFAFF | 0xFE10..=0xFE19
            | 0xFE30..=0xFE6F | 0xFF00..=0xFF60 | 0xFFE0..=0xFFE6)
    };
    text.encode_utf16().map(|unit| 1 + usize::from(is_wide(unit))).sum()
}

fn widest<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    cells.into_iter().map(|cell| width(cell)).fold(MIN_COLUMN_WIDTH, usize::max)
}

fn pad(cell: &str, to: usize, align_right: bool) -> String {
    let padding = " ".repeat(to - width(cell));
    if align_right { padding + cell } else { cell.to_owned() + &padding }
}

fn grid(header: &[String], rows: &[Vec<String>], align_right: bool) -> String {
    let widths = (0..header.len()).map(|i| widest(rows.iter().map(|row| &row[i]).chain([&header[i]]))).collect_vec();
    let rule = format!("+{}+\n", widths.iter().map(|width| "-".repeat(*width)).join("+"));
    let line = |cells: &[String]| {
        format!("|{}|\n", cells.iter().zip(&widths).map(|(cell, to)| pad(cell, *to, align_right)).join("|"))
    };
    format!("{rule}{}{rule}{}{rule}", line(header), rows.iter().map(|row| line(row)).join(""))
}

fn records(header: &[String], rows: &[Vec<String>]) -> String {
    let (name_width, value_width) = (widest(header), widest(rows.iter().flatten()));
    let record = |(i, row): (usize, &Vec<String>)| {
        let title = format!("-RECORD {i}");
        let rule = "-".repeat((name_width + value_width + 5).saturating_sub(title.len()));
        let line = |(name, cell): (&String, &String)| {
            format!(" {} | {} ", pad(name, name_width, false), pad(cell, value_width, false))
        };
        format!("{title}{rule}\n{}\n", header.iter().zip(row).map(line).join("\n"))
    };
    rows.iter().enumerate().map(record).collect()
}

fn html(header: &[String], rows: &[Vec<String>]) -> String {
    let escape =
        |cell: &String| cell.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let line = |tag: &str, cells: &[String]| {
        format!("<tr><{tag}>{}</{tag}></tr>\n", cells.iter().map(escape).join(&format!("</{tag}><{tag}>")))
    };
    format!("<table border='1'>\n{}{}</table>\n", line("th", header), rows.iter().map(|row| line("td", row)).join(""))
}

/// What `printSchema` prints, down to `levels` deep.
pub fn schema_tree(schema: &[Field], levels: usize) -> String {
    let mut text = String::from("root\n");
    add_branches(&mut text, &DataType::Struct(schema.into()), " |", levels);
    text
}

fn add_branches(text: &mut String, data_type: &DataType, prefix: &str, levels: usize) {
    let branches = match data_type {
        _ if levels == 0 => return,
        DataType::Struct(fields) => {
            fields.iter().map(|f| (&*f.name, &f.data_type, format!(" (nullable = {})", f.nullable))).collect()
        }
        DataType::Array(array) => {
            vec![("element", &array.element, format!(" (containsNull = {})", array.contains_null))]
        }
        DataType::Map(map) => {
            vec![
                ("key", &map.key, String::new()),
                ("value", &map.value, format!(" (valueContainsNull = {})", map.value_contains_null)),
            ]
        }
        _ => return,
    };
    for (name, data_type, nullability) in branches {
        let _ = writeln!(text, "{prefix}-- {}: {}{nullability}", escape(name), data_type.type_name());
        add_branches(text, data_type, &format!("{prefix}    |"), levels - 1);
    }
}
