//! Structs to XML text.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use crate::Cells;
use crate::scalars::{ScalarWriter, copied};
use favilla_common::errors::unsupported;
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{Config, DataType, Fields, Options, Result, Value, stack};
use favilla_functions::variant::{self, Decoded, Variant};
use favilla_functions::{arrays, rows, text};

use super::dialect::Dialect;
use super::document::{is_legal, is_name};
use super::errors::{invalid_xml_option, unwritable_xml};
use super::{Document, Extent};

#[derive(Clone)]
pub struct Writer {
    dialect: Dialect,
    scalars: ScalarWriter,
    row_tag: String,
    /// The element for each item of an array that is itself in an array.
    item_tag: String,
    indent: String,
    checks_names: bool,
    config: Config,
}

struct Column<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Scalar(Cells<'a>),
    Variant(ArrayRef),
    Array(OffsetBuffer<i32>, Box<Column<'a>>),
    Map(OffsetBuffer<i32>, StringViewArray, Box<Column<'a>>),
    Struct(Fields, Vec<Column<'a>>),
}

impl Writer {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let dialect = Dialect::new(options, config)?;
        if dialect.attribute_prefix.is_empty() {
            return Err(invalid_xml_option("attributePrefix cannot be empty for writing"));
        }
        Ok(Self {
            dialect,
            config: config.clone(),
            scalars: ScalarWriter::new(options, config)?,
            row_tag: options.get("rowTag").unwrap_or("ROW").into(),
            item_tag: options.get("arrayElementName").unwrap_or("item").into(),
            indent: options.get("indent").unwrap_or("    ").into(),
            checks_names: options.flag("validateName")?.unwrap_or(true),
        })
    }

    /// What appends one struct as a record.
    pub fn records<'a>(&'a self, structs: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        let column = self.column(structs, data_type, false)?;
        Ok(Box::new(move |row, out| {
            let mut pen = Pen { writer: self, out, depth: 0, last: Last::Text };
            pen.element(&self.row_tag, &column, row)?;
            out.extend(self.indent.is_empty().then_some('\n'));
            Ok(())
        }))
    }

    /// Like [`Self::records`], for a record inside a document's root. It starts on a new line.
    pub fn nested_records<'a>(&'a self, structs: &ArrayRef, data_type: &DataType) -> Result<Cells<'a>> {
        let column = self.column(structs, data_type, false)?;
        Ok(Box::new(move |row, out| {
            out.extend(self.indent.is_empty().then_some('\n'));
            Pen { writer: self, out, depth: 1, last: Last::Text }.element(&self.row_tag, &column, row)
        }))
    }

    /// What comes before the first record of a document, and after the last.
    pub fn frame(&self, options: &Options) -> Result<[String; 2]> {
        let mut head = match options.get("declaration").unwrap_or(r#"version="1.0" encoding="UTF-8" standalone="yes""#)
        {
            "" => String::new(),
            declaration => format!("<?xml {declaration}?>\n"),
        };
        let (given, mut root) = (options.get("rootTag").unwrap_or("ROWS"), Document::default());
        root.read(&format!("<{given}/>"), Extent::Record).map_err(|_| {
            invalid_xml_option(format_args!("rootTag is a name and maybe attributes, unlike '{given}'"))
        })?;
        head.extend(["<", root.name(1)]);
        for attribute in root.attributes(1) {
            head.extend([" ", root.name(attribute), "=\""]);
            escape(root.text(attribute), true, &mut head)?;
            head.push('"');
        }
        Ok([head + ">", format!("\n</{}>", root.name(1))])
    }

    fn column<'a>(&'a self, array: &ArrayRef, data_type: &DataType, is_attribute: bool) -> Result<Column<'a>> {
        let inner = |array, data_type| self.column(array, data_type, false).map(Box::new);
        let data_type = data_type.stored();
        let values = match data_type {
            // In an attribute, Spark writes the number in which it holds such a value.
            DataType::Date if is_attribute => {
                return self.column(&arrays::reinterpret(array, &DataType::Int)?, &DataType::Int, false);
            }
            DataType::Timestamp | DataType::TimestampNtz if is_attribute => {
                return self.column(&arrays::reinterpret(array, &DataType::Long)?, &DataType::Long, false);
            }
            DataType::Struct(fields) => {
                let columns = array.as_struct().columns().iter().zip(fields.iter());
                let columns =
                    columns.map(|(array, f)| self.column(array, &f.data_type, self.attribute(&f.name).is_some()));
                Values::Struct(fields.clone(), columns.collect::<Result<_>>()?)
            }
            DataType::Array(list) => {
                Values::Array(arrays::offsets(array).clone(), inner(array.as_list::<i32>().values(), &list.element)?)
            }
            DataType::Map(map) if !map.key.is_nested() => {
                let (entries, keys) = (array.as_map(), self.scalars.cells(array.as_map().keys(), &map.key)?);
                let keys = rows::write_rows(entries.keys().len(), None, &mut |row, out| keys(row, out).map(Some))?;
                Values::Map(
                    entries.offsets().clone(),
                    keys.as_string_view().clone(),
                    inner(entries.values(), &map.value)?,
                )
            }
            DataType::Variant => Values::Variant(array.clone()),
            DataType::Binary => Values::Scalar(copied(text::display(array, data_type, &self.config)?)),
            DataType::Map(_)
            | DataType::YearMonthInterval(..)
            | DataType::DayTimeInterval(..)
            | DataType::CalendarInterval => Values::Scalar(Box::new({
                let error = unwritable_xml(format_args!("a value of type {data_type}"));
                move |_, _| Err(error.clone())
            })),
            _ => Values::Scalar(self.scalars.cells(array, data_type)?),
        };
        Ok(Column { nulls: array.logical_nulls(), values })
    }

    /// A variant's scalar, as a column of one row.
    fn single(&self, scalar: Decoded) -> Result<Column<'_>> {
        let (value, data_type) = match scalar {
            Decoded::Null => (Value::Null, DataType::String),
            Decoded::Boolean(value) => (value.into(), DataType::Boolean),
            Decoded::Integer(number) => (number.into(), DataType::Long),
            Decoded::Float(number) => (Value::float(number.into()), DataType::Float),
            Decoded::Double(number) => (Value::float(number), DataType::Double),
            Decoded::Decimal(digits, scale @ 1..) if digits % 10 == 0 => {
                return self.single(Decoded::Decimal(digits / 10, scale - 1));
            }
            Decoded::Decimal(digits, scale) => {
                (Value::Decimal(digits), DataType::Decimal(MAX_DECIMAL_PRECISION, scale))
            }
            Decoded::String(text) => (text.into(), DataType::String),
            Decoded::Binary(bytes) => (Value::Binary(bytes.into()), DataType::Binary),
            Decoded::Date(days) => (Value::Int(days.into()), DataType::Date),
            Decoded::Timestamp(micros) => (micros.into(), DataType::Timestamp),
            Decoded::TimestampNtz(micros) => (micros.into(), DataType::TimestampNtz),
            Decoded::Uuid(_) => return Err(unwritable_xml("a UUID")),
            Decoded::Array(_) | Decoded::Object(_) => return Err(unwritable_xml("an attribute that has parts")),
        };
        self.column(&value.to_array(&data_type, 1), &data_type, false)
    }

    /// The attribute that a field stands for, if it stands for one.
    fn attribute<'a>(&self, field: &'a str) -> Option<&'a str> {
        field.strip_prefix(&self.dialect.attribute_prefix).filter(|_| field != self.dialect.value_tag)
    }
}

impl Column<'_> {
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

fn span(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    /// A start tag that still lacks its `>`.
    OpenTag,
    Text,
    Element,
}

/// Writes one record.
struct Pen<'a> {
    writer: &'a Writer,
    out: &'a mut String,
    depth: usize,
    last: Last,
}

impl Pen<'_> {
    fn members<'c>(&mut self, members: impl Iterator<Item = (&'c str, &'c Column<'c>, usize)> + Clone) -> Result<()> {
        let writer = self.writer;
        for (name, column, row) in members.clone() {
            writer.attribute(name).map_or(Ok(()), |name| self.attribute(name, column, row))?;
        }
        let mut elements = members.filter(|(name, ..)| writer.attribute(name).is_none());
        elements.try_for_each(|(name, column, row)| self.child(name, column, row))
    }

    /// An array is a run of elements of one name.
    fn child(&mut self, name: &str, column: &Column, row: usize) -> Result<()> {
        match &column.values {
            Values::Array(offsets, items) if !column.is_null(row) => {
                span(offsets, row).try_for_each(|item| self.element(name, items, item))
            }
            _ => self.element(name, column, row),
        }
    }

    fn element(&mut self, name: &str, column: &Column, row: usize) -> Result<()> {
        if column.is_null(row) && self.writer.dialect.null_value.is_none() {
            return Ok(());
        } else if let Values::Variant(array) = &column.values
            && let Some(value) = variant::Column::new(array).get(row)
        {
            return self.variant(name, value);
        }
        self.enclose(name, |pen| pen.content(column, row))
    }

    fn variant(&mut self, name: &str, value: Variant) -> Result<()> {
        let writer = self.writer;
        stack::grow(|| match value.decode()? {
            Decoded::Array(items) => items.iter().try_for_each(|item| {
                let is_array = matches!(item.decode()?, Decoded::Array(_));
                self.variant(if is_array { &writer.item_tag } else { name }, item)
            }),
            Decoded::Object(object) => self.enclose(name, |pen| {
                let members = object.iter().collect::<Result<Vec<_>>>()?;
                for (key, value) in &members {
                    if let Some(attribute) = writer.attribute(key) {
                        pen.attribute(attribute, &writer.single(value.decode()?)?, 0)?;
                    }
                }
                let mut elements = members.iter().filter(|(key, _)| writer.attribute(key).is_none());
                elements.try_for_each(|(key, value)| pen.variant(key, *value))
            }),
            Decoded::Null if writer.dialect.null_value.is_none() => self.enclose(name, |_| Ok(())),
            scalar => self.element(name, &writer.single(scalar)?, 0),
        })
    }

    /// The value tag stands for no element.
    fn enclose(&mut self, name: &str, content: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if name == self.writer.dialect.value_tag {
            return content(self);
        }
        self.close_tag();
        if self.depth > 0 {
            self.new_line();
        }
        self.out.push('<');
        self.name(name)?;
        (self.depth, self.last) = (self.depth + 1, Last::OpenTag);
        content(self)?;
        self.depth -= 1;
        if self.last == Last::Element {
            self.new_line();
        }
        if self.last == Last::OpenTag {
            self.out.push_str("/>");
        } else {
            self.out.push_str("</");
            self.out.push_str(name);
            self.out.push('>');
        }
        self.last = Last::Element;
        Ok(())
    }

    fn content(&mut self, column: &Column, row: usize) -> Result<()> {
        let writer = self.writer;
        match &column.values {
            Values::Array(offsets, items) if !column.is_null(row) => {
                span(offsets, row).try_for_each(|item| self.child(&writer.item_tag, items, item))
            }
            Values::Map(offsets, keys, values) if !column.is_null(row) => {
                self.members(span(offsets, row).map(|entry| (keys.value(entry), &**values, entry)))
            }
            Values::Struct(fields, columns) if !column.is_null(row) => {
                self.members(fields.iter().zip(columns).map(|(field, column)| (&*field.name, column, row)))
            }
            _ => {
                self.close_tag();
                self.last = Last::Text;
                self.scalar(column, row, false)
            }
        }
    }

    fn attribute(&mut self, name: &str, column: &Column, row: usize) -> Result<()> {
        if column.is_null(row) && self.writer.dialect.null_value.is_none() {
            return Ok(());
        } else if self.last != Last::OpenTag {
            return Err(unwritable_xml(format_args!("the attribute {name} after an element's content")));
        }
        self.out.push(' ');
        self.name(name)?;
        self.out.push_str("=\"");
        self.scalar(column, row, true)?;
        self.out.push('"');
        Ok(())
    }

    fn scalar(&mut self, column: &Column, row: usize, in_attribute: bool) -> Result<()> {
        let start = self.out.len();
        match &column.values {
            _ if column.is_null(row) => self.out.extend(self.writer.dialect.null_value.as_deref()),
            Values::Scalar(cells) => cells(row, self.out)?,
            _ => return Err(unsupported("an XML attribute that is an array, a map, a struct or a variant")),
        }
        let is_special = |byte: u8| matches!(byte, 0..b' ' | b'<' | b'>' | b'&' | b'"' | 0xEF);
        if self.out.as_bytes()[start..].iter().fold(false, |found, byte| found | is_special(*byte)) {
            escape(&self.out.split_off(start), in_attribute, self.out)?;
        }
        Ok(())
    }

    fn name(&mut self, name: &str) -> Result<()> {
        if self.writer.checks_names && !is_name(name) {
            return Err(unwritable_xml(format_args!("the name '{name}'")));
        }
        self.out.push_str(name);
        Ok(())
    }

    fn close_tag(&mut self) {
        self.out.extend((self.last == Last::OpenTag).then_some('>'));
    }

    fn new_line(&mut self) {
        if !self.writer.indent.is_empty() {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(self.writer.indent.as_str(), self.depth));
        }
    }
}

fn escape(text: &str, in_attribute: bool, out: &mut String) -> Result<()> {
    let mut previous = ']';
    for c in text.chars() {
        match c {
            '<' => out.push_str("&lt;"),
            '&' => out.push_str("&amp;"),
            '>' if !in_attribute && previous == ']' => out.push_str("&gt;"),
            '"' if in_attribute => out.push_str("&quot;"),
            '\t' | '\n' if !in_attribute => out.push(c),
            '\t' | '\n' | '\r' => drop(write!(out, "&#x{:x};", c as u32)),
            _ if is_legal(c) => out.push(c),
            _ => return Err(unwritable_xml(format_args!("the character U+{:04X}", c as u32))),
        }
        previous = c;
    }
    Ok(())
}
