//! Values to JSON text.

use std::cell::RefCell;

use arrow::array::{Array, ArrayRef, AsArray};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use favilla_common::errors::unsupported;
use favilla_common::{Config, DataType, Field, Options, Result};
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
}

impl Writer {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        for key in ["pretty", "writeNonAsciiCharacterAsCodePoint", "sortKeys"] {
            if options.flag(key)? == Some(true) {
                return Err(unsupported(format_args!("the JSON option {key}")));
            }
        }
        let skips_nulls = options.flag("ignoreNullFields")?.unwrap_or(config.get(IGNORE_NULL_FIELDS));
        Ok(Self { scalars: ScalarWriter::new(options, config)?, skips_nulls })
    }

    /// What appends one row of these columns, as an object.
    pub fn rows<'a>(&'a self, columns: &[ArrayRef], schema: &[Field]) -> Result<Cells<'a>> {
        let member = |(array, field): (&ArrayRef, &Field)| -> Result<_> {
            let mut key = String::new();
            write_string(&field.name, &mut key);
            Ok((key + ":", array.logical_nulls().filter(|_| self.skips_nulls), self.values(array, &field.data_type)?))
        };
        let members: Vec<_> = columns.iter().zip(schema).map(member).try_collect()?;
        Ok(Box::new(move |row, out| {
            let shown =
                members.iter().filter(|(_, skipped, _)| skipped.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            enclose(['{', '}'], shown, out, |(key, _, value), out| {
                out.push_str(key);
                value(row, out)
            })
        }))
    }

    /// What appends one value, NULL or not.
    pub fn values<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        let (nulls, present) = (array.logical_nulls(), self.present_values(array, data_type)?);
        Ok(Box::new(move |row, out| {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                return present(row, out);
            }
            out.push_str("null");
            Ok(())
        }))
    }

    fn present_values<'a>(&'a self, array: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        Ok(match data_type {
            DataType::Struct(fields) => self.rows(array.as_struct().columns(), fields)?,
            DataType::Array(list_type) => {
                let list = array.as_list::<i32>();
                let (offsets, elements) = (list.offsets().clone(), self.values(list.values(), &list_type.element)?);
                Box::new(move |row, out| {
                    enclose(['[', ']'], offsets[row] as usize..offsets[row + 1] as usize, out, &elements)
                })
            }
            // Spark prints its internal form of such a key.
            DataType::Map(map_type) if map_type.key.is_nested() => {
                return Err(unsupported("JSON of a map with nested keys"));
            }
            DataType::Map(map_type) => {
                let map = array.as_map();
                let keys = quoted(self.scalars.cells(map.keys(), &map_type.key)?, |_| true);
                let (offsets, values) = (map.offsets().clone(), self.values(map.values(), &map_type.value)?);
                Box::new(move |row, out| {
                    enclose(['{', '}'], offsets[row] as usize..offsets[row + 1] as usize, out, |entry, out| {
                        keys(entry, out)?;
                        out.push(':');
                        values(entry, out)
                    })
                })
            }
            DataType::Binary => {
                let bytes = array.as_binary_view().clone();
                let encoded = move |row, out: &mut String| {
                    BASE64_STANDARD.encode_string(bytes.value(row), out);
                    Ok(())
                };
                quoted(Box::new(encoded), |_| true)
            }
            DataType::String => {
                let texts = array.as_string_view().clone();
                Box::new(move |row, out| {
                    write_string(texts.value(row), out);
                    Ok(())
                })
            }
            // JSON has no numbers for infinity and NaN.
            DataType::Float | DataType::Double => {
                quoted(self.scalars.cells(array, data_type)?, |text| text.ends_with(char::is_alphabetic))
            }
            bare if bare.is_numeric() || *bare == DataType::Boolean => self.scalars.cells(array, data_type)?,
            _ => quoted(self.scalars.cells(array, data_type)?, |_| true),
        })
    }
}

fn quoted(cells: Cells<'_>, needs_quotes: fn(&str) -> bool) -> Cells<'_> {
    let scratch = RefCell::new(String::new());
    Box::new(move |row, out| {
        let text = &mut *scratch.borrow_mut();
        text.clear();
        cells(row, text)?;
        if needs_quotes(text) {
            write_string(text, out)
        } else {
            out.push_str(text)
        }
        Ok(())
    })
}

fn enclose<T>(
    brackets: [char; 2],
    items: impl Iterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for (at, item) in items.enumerate() {
        out.extend((at > 0).then_some(','));
        write(item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}
