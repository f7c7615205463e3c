//! Values to JSON text.

use std::cell::RefCell;
use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use favilla_common::{Config, DataType, Field, Options, Result, Value};
use favilla_functions::datetime::Zone;
use favilla_functions::{text, variant};
use itertools::Itertools;

use super::write_string;
use crate::scalars::{Cells, ScalarWriter};

favilla_common::settings! {
    /// Whether written JSON leaves out the fields that are NULL.
    IGNORE_NULL_FIELDS: bool = "true", key = "spark.sql.jsonGenerator.ignoreNullFields";
}

#[derive(Clone)]
pub struct Writer {
    scalars: ScalarWriter,
    skips_nulls: bool,
    pretty: bool,
    sorts_keys: bool,
    ascii: bool,
}

impl Writer {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let flag = |key| options.flag(key).map(|value| value.unwrap_or(false));
        Ok(Self {
            scalars: ScalarWriter::new(options, config)?,
            skips_nulls: options.flag("ignoreNullFields")?.unwrap_or(config.get(IGNORE_NULL_FIELDS)),
            pretty: flag("pretty")?,
            sorts_keys: flag("sortKeys")?,
            ascii: flag("writeNonAsciiCharacterAsCodePoint")?,
        })
    }

    /// What appends one row of these columns, as an object.
    pub fn rows<'a>(&'a self, columns: &[ArrayRef], schema: &[Field]) -> Result<Cells<'a>> {
        Ok(self.escaped(self.objects(columns, schema, 0)?))
    }

    /// What appends one value, NULL or not.
    pub fn values<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        Ok(self.escaped(self.nullable_values(array, data_type, 0)?))
    }

    fn escaped<'a>(&self, cells: Cells<'a>) -> Cells<'a> {
        if !self.ascii {
            return cells;
        }
        Box::new(move |row, out| {
            let start = out.len();
            cells(row, out)?;
            if !out[start..].is_ascii() {
                for unit in out.split_off(start).encode_utf16() {
                    match u8::try_from(unit).ok().filter(u8::is_ascii) {
                        Some(byte) => out.push(byte.into()),
                        None => drop(write!(out, "\\u{unit:04X}")),
                    }
                }
            }
            Ok(())
        })
    }

    /// The brackets of an array, or of an object inside `depth` others.
    fn brackets(&self, depth: Option<usize>) -> Brackets {
        let line = |depth: usize| format!("\n{}", "  ".repeat(depth));
        let (lead, tail) = match depth {
            _ if !self.pretty => Default::default(),
            None => (" ".into(), " ".into()),
            Some(depth) => (line(depth + 1), line(depth)),
        };
        let [open, close] = if depth.is_some() { ['{', '}'] } else { ['[', ']'] };
        Brackets { open, close, lead, tail }
    }

    fn colon(&self) -> &'static str {
        if self.pretty { " : " } else { ":" }
    }

    fn objects<'a>(&'a self, columns: &[ArrayRef], schema: &[Field], depth: usize) -> Result<Cells<'a>> {
        let member = |(array, field): (&ArrayRef, &Field)| -> Result<_> {
            let mut key = String::new();
            write_string(&field.name, &mut key);
            let values = self.nullable_values(array, &field.data_type, depth + 1)?;
            Ok((key + self.colon(), array.logical_nulls().filter(|_| self.skips_nulls), values))
        };
        let mut columns = columns.iter().zip(schema).collect_vec();
        if self.sorts_keys {
            columns.sort_by_key(|(_, field)| &field.name);
        }
        let (members, brackets): (Vec<_>, _) =
            (columns.into_iter().map(member).try_collect()?, self.brackets(Some(depth)));
        Ok(Box::new(move |row, out| {
            let shown =
                members.iter().filter(|(_, skipped, _)| skipped.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            brackets.enclose(shown, out, |(key, _, value), out| {
                out.push_str(key);
                value(row, out)
            })
        }))
    }

    fn maps<'a>(
        &'a self,
        array: &ArrayRef,
        key_type: &DataType,
        value_type: &DataType,
        depth: usize,
    ) -> Result<Cells<'a>> {
        let map = array.as_map();
        let keys = match key_type {
            DataType::String | DataType::Collated(_) => map.keys().as_string_view().clone(),
            _ => {
                let key = |entry| Some(stored_text(&Value::from_array(map.keys(), entry), key_type));
                (0..map.keys().len()).map(key).collect()
            }
        };
        let (offsets, brackets) = (map.offsets().clone(), self.brackets(Some(depth)));
        let values = self.nullable_values(map.values(), value_type, depth + 1)?;
        Ok(Box::new(move |row, out| {
            let entries = offsets[row] as usize..offsets[row + 1] as usize;
            let write = |entry, out: &mut String| {
                write_string(keys.value(entry), out);
                out.push_str(self.colon());
                values(entry, out)
            };
            match self.sorts_keys {
                true => brackets.enclose(entries.sorted_by_key(|entry| keys.value(*entry)), out, write),
                false => brackets.enclose(entries, out, write),
            }
        }))
    }

    fn nullable_values<'a>(&'a self, array: &ArrayRef, data_type: &DataType, depth: usize) -> Result<Cells<'a>> {
        let (nulls, present) = (array.logical_nulls(), self.present_values(array, data_type, depth)?);
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return Ok(present) };
        Ok(Box::new(move |row, out| {
            if nulls.is_valid(row) {
                return present(row, out);
            }
            out.push_str("null");
            Ok(())
        }))
    }

    fn present_values<'a>(&'a self, array: &ArrayRef, data_type: &DataType, depth: usize) -> Result<Cells<'a>> {
        let data_type = data_type.stored();
        Ok(match data_type {
            DataType::Struct(fields) => self.objects(array.as_struct().columns(), fields, depth)?,
            DataType::Array(list_type) => {
                let (list, brackets) = (array.as_list::<i32>(), self.brackets(None));
                let (offsets, elements) =
                    (list.offsets().clone(), self.nullable_values(list.values(), &list_type.element, depth)?);
                Box::new(move |row, out| {
                    brackets.enclose(offsets[row] as usize..offsets[row + 1] as usize, out, &elements)
                })
            }
            DataType::Map(map) => self.maps(array, &map.key, &map.value, depth)?,
            DataType::Variant => {
                let array = array.clone();
                Box::new(move |row, out| {
                    variant::Column::new(&array)
                        .get(row)
                        .map_or(Ok(()), |value| value.write_json(&self.scalars.zone, out))
                })
            }
            DataType::Binary => {
                let bytes = array.as_binary_view().clone();
                let encoded = move |row, out: &mut String| {
                    BASE64_STANDARD.encode_string(bytes.value(row), out);
                    Ok(())
                };
                quoted(Box::new(encoded))
            }
            DataType::String | DataType::Collated(_) => {
                let texts = array.as_string_view().clone();
                Box::new(move |row, out| {
                    write_string(texts.value(row), out);
                    Ok(())
                })
            }
            // JSON has no numbers for infinity and NaN.
            DataType::Float | DataType::Double => {
                let cells = self.scalars.cells(array, data_type)?;
                Box::new(move |row, out| {
                    let start = out.len();
                    cells(row, out)?;
                    if out.ends_with(['N', 'y']) {
                        out.insert(start, '"');
                        out.push('"');
                    }
                    Ok(())
                })
            }
            bare if bare.is_numeric() || *bare == DataType::Boolean => self.scalars.cells(array, data_type)?,
            tame if self.scalars.is_tame(tame) => {
                let cells = self.scalars.cells(array, data_type)?;
                Box::new(move |row, out| {
                    out.push('"');
                    cells(row, out).map(|()| out.push('"'))
                })
            }
            _ => quoted(self.scalars.cells(array, data_type)?),
        })
    }
}

fn quoted(cells: Cells<'_>) -> Cells<'_> {
    let scratch = RefCell::new(String::new());
    Box::new(move |row, out| {
        let text = &mut *scratch.borrow_mut();
        text.clear();
        cells(row, text)?;
        write_string(text, out);
        Ok(())
    })
}

/// Spark writes a map's key as it stores it: a date is a number of days, and a struct is `[1,x]`.
fn stored_text(key: &Value, data_type: &DataType) -> String {
    let parts = key.as_list().unwrap_or_default().iter();
    match (key, data_type) {
        (Value::Null, _) => "null".into(),
        (Value::Int(number), _) => number.to_string(),
        (_, DataType::Array(array)) => format!("[{}]", parts.map(|part| stored_text(part, &array.element)).join(",")),
        (_, DataType::Struct(fields)) => {
            format!("[{}]", parts.zip(fields.iter()).map(|(part, field)| stored_text(part, &field.data_type)).join(","))
        }
        _ => text::value_text(key, data_type, &Zone::UTC),
    }
}

struct Brackets {
    open: char,
    close: char,
    /// The white space before each item, and after the last. Both are empty unless the text is pretty.
    lead: String,
    tail: String,
}

impl Brackets {
    fn enclose<T>(
        &self,
        items: impl Iterator<Item = T>,
        out: &mut String,
        write: impl Fn(T, &mut String) -> Result<()>,
    ) -> Result<()> {
        let (pretty, mut empty) = (!self.lead.is_empty(), true);
        out.push(self.open);
        for item in items {
            if !std::mem::take(&mut empty) {
                out.push(',');
            }
            if pretty {
                out.push_str(&self.lead);
            }
            write(item, out)?;
        }
        if pretty {
            out.push_str(if empty { " " } else { &self.tail });
        }
        out.push(self.close);
        Ok(())
    }
}
