//! Reads XML records as structs.
//!
//! Spark reads a stream of events, and goes on from wherever a bad value left it. That decides which fields of a
//! malformed record survive, so this too moves one cursor through the document and never repairs it.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use data_encoding::HEXUPPER_PERMISSIVE;

use crate::builder::Builder;
use crate::scalars::{ScalarReader, parse_double};
use crate::{Fault, Mode, Policy, fail_fast, variants};
use favilla_common::{Config, DataType, Options, Result};
use favilla_functions::settings::{BINARY_OUTPUT_STYLE, BinaryStyle};
use foldhash::HashMap;

use super::dialect::Dialect;
use super::{Document, Extent, Kind, variant};

pub struct Parser {
    rules: Rules,
    layout: Layout,
    document: Document,
    rows: Builder,
    mode: Mode,
    corrupt_position: Option<usize>,
    /// Whether each record is the one variant of its row.
    is_single: bool,
    /// Whether the fields after one that does not fit stay NULL, as they do in a document of many records.
    pub stops_at_misfit: bool,
    /// That of the last record that had one, until it is taken.
    pub fault: Option<Fault>,
}

struct Rules {
    dialect: Dialect,
    scalars: ScalarReader,
    binary_style: BinaryStyle,
}

/// Where names lead in a type. The children match those of its [`Builder`].
#[derive(Default)]
struct Layout {
    positions: HashMap<String, usize>,
    value: Option<usize>,
    /// The field for elements that have none of their own.
    wildcard: Option<usize>,
    children: Vec<Layout>,
}

impl Layout {
    fn new(column: &Builder, dialect: &Dialect, wildcard: &str) -> Self {
        let children = column.children.iter().map(|child| Self::new(child, dialect, wildcard)).collect();
        let DataType::Struct(fields) = &column.data_type else { return Self { children, ..Self::default() } };
        let keys = fields.iter().map(|field| dialect.key(&field.name).into_owned());
        let mut positions: HashMap<_, _> = keys.clone().zip(0..).collect();
        // The names as the schema spells them are found without folding their case.
        let spelt: Vec<_> =
            fields.iter().zip(keys).map(|(field, key)| (field.name.to_string(), positions[&key])).collect();
        positions.extend(spelt);
        let position = |name: &str| fields.iter().position(|field| &*field.name == name);
        Self { positions, value: position(&dialect.value_tag), wildcard: position(wildcard), children }
    }
}

impl Parser {
    /// `schema` is a struct or a variant.
    pub fn new(schema: &DataType, options: &Options, config: &Config) -> Result<Self> {
        let fields = if let DataType::Struct(fields) = schema { &fields[..] } else { &[] };
        let (policy, rows) = (Policy::new(options, config), Builder::new(schema));
        let rules = Rules {
            dialect: Dialect::new(options, config)?,
            scalars: ScalarReader::new(options, config)?,
            binary_style: config.get(BINARY_OUTPUT_STYLE).unwrap_or(BinaryStyle::HexDiscrete),
        };
        let mut layout = Layout::new(&rows, &rules.dialect, options.get("wildcardColName").unwrap_or("xs_any"));
        let corrupt_position = policy.corrupt_position(fields)?;
        layout.positions.retain(|_, position| Some(*position) != corrupt_position);
        variants::check_single_column(fields, options, config)?;
        Ok(Self {
            rules,
            layout,
            document: Document::default(),
            is_single: *schema != DataType::Variant && variants::single_column(options).is_some(),
            rows,
            mode: policy.mode,
            corrupt_position,
            stops_at_misfit: false,
            fault: None,
        })
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Adds a row whose fields are all NULL.
    pub fn push_empty(&mut self) {
        self.rows.close();
    }

    pub fn push(&mut self, record: Option<&str>) -> Result<()> {
        let Some(record) = record else {
            self.rows.push_null();
            return Ok(());
        };
        self.push_part(record, record)
    }

    /// Takes a record that is part of `source`, which is what the column for corrupt records would get.
    pub fn push_part(&mut self, record: &str, source: &str) -> Result<()> {
        if let Err(error) = self.document.read(record, Extent::Record) {
            return self.push_malformed(record, source, Fault::Syntax(error.message.trim_end_matches('.').into()));
        }
        let (row, attributes) = (self.rows.len(), self.document.attributes(1));
        let (rules, document, stops_at_misfit) = (&self.rules, &self.document, self.stops_at_misfit);
        let mut cursor = Cursor { rules, document, at: attributes.end, stops_at_misfit, fault: None };
        let complete = if self.rows.data_type == DataType::Variant {
            cursor.variant(1, &mut self.rows).map(|()| true)
        } else if self.is_single {
            let column = self.rows.children.iter_mut().find(|column| column.data_type == DataType::Variant);
            column.map_or(Some(()), |column| cursor.variant(1, column)).map(|()| true)
        } else {
            cursor.fields(&self.layout, &mut self.rows, attributes)
        };
        let fault = cursor.fault;
        match complete {
            Some(true) if self.rows.data_type == DataType::Variant => return Ok(()),
            Some(true) => {
                self.rows.close();
                return Ok(());
            }
            Some(false) => {}
            None => self.rows.truncate(row),
        }
        self.push_malformed(
            record,
            source,
            fault.unwrap_or_else(|| Fault::Syntax("a value does not fit its type".into())),
        )
    }

    /// Ends the row of a malformed record.
    #[cold]
    pub fn push_malformed(&mut self, record: &str, source: &str, fault: Fault) -> Result<()> {
        match self.mode {
            Mode::FailFast => return Err(fail_fast(record, fault)),
            Mode::DropMalformed => self.rows.truncate(self.rows.len()),
            Mode::Permissive if self.rows.data_type == DataType::Variant => self.rows.push_null(),
            Mode::Permissive => {
                if let Some(position) = self.corrupt_position {
                    self.rows.children[position].push_bytes(source.as_bytes());
                }
                self.rows.close();
            }
        }
        self.fault = Some(fault);
        Ok(())
    }

    pub fn finish_batch(&mut self) -> Result<RecordBatch> {
        self.rows.finish_batch()
    }

    pub fn finish(&mut self) -> Result<ArrayRef> {
        self.rows.finish()
    }
}

/// Its methods give `None` where a value does not fit, and may leave that value half built.
struct Cursor<'a> {
    rules: &'a Rules,
    document: &'a Document,
    at: usize,
    stops_at_misfit: bool,
    fault: Option<Fault>,
}

impl Cursor<'_> {
    /// Moves past one tag or text. Returns where it was.
    fn advance(&mut self) -> usize {
        let node = self.at;
        self.at = if self.document.kind(node) == Kind::Element { self.document.attributes(node).end } else { node + 1 };
        node
    }

    fn expect_end(&mut self) -> Option<()> {
        let node = self.advance();
        (self.document.kind(node) == Kind::End).then_some(())
    }

    /// Fills the fields of the next row, without closing it. Returns whether every child fitted.
    fn fields(&mut self, layout: &Layout, row: &mut Builder, attributes: Range<usize>) -> Option<bool> {
        let (document, dialect, before) = (self.document, &self.rules.dialect, row.len());
        let position =
            |name: &str| layout.positions.get(name).or_else(|| layout.positions.get(&*dialect.key(name))).copied();
        let mut name = String::new();
        for attribute in attributes.filter(|_| !dialect.skips_attributes) {
            name.clone_from(&dialect.attribute_prefix);
            name.push_str(dialect.name(document.name(attribute)));
            if let Some(at) = position(&name) {
                row.children[at].truncate(before);
                self.scalar(document.text(attribute), &mut row.children[at])?;
            }
        }
        let (mut complete, mut arrays) = (true, Vec::new());
        loop {
            let node = self.advance();
            let is_text = document.kind(node) == Kind::Text;
            let target = match document.kind(node) {
                Kind::Element => position(dialect.name(document.name(node))).or(layout.wildcard),
                Kind::Text => layout.value.filter(|_| !document.is_blank(node)),
                _ => break,
            };
            let Some(at) = target else {
                self.at = document.after(node);
                continue;
            };
            let is_array = matches!(row.children[at].data_type, DataType::Array(_));
            let (layout, column) = (&layout.children[at], &mut row.children[at]);
            let (layout, column) =
                if is_array { (&layout.children[0], &mut column.children[0]) } else { (layout, column) };
            // Of repeated elements, a field that is no array keeps the last.
            let kept = if is_array { column.len() } else { before };
            if column.len() > kept {
                column.truncate(kept);
            }
            let fitted = match column.data_type {
                _ if is_text => Some(self.scalar(document.text(node), column)?),
                DataType::Struct(_) => self.structure(layout, column, document.attributes(node)),
                _ => self.content(layout, column, if is_array { 0..0 } else { document.attributes(node) }),
            };
            match fitted {
                Some(()) if is_array && !arrays.contains(&at) => arrays.push(at),
                Some(()) => {}
                None => {
                    column.truncate(kept);
                    complete = false;
                    let text = document.children(node).next().map_or("", |first| document.text(first));
                    self.fault.get_or_insert_with(|| Fault::value(document.name(node), text, &column.data_type));
                    if self.stops_at_misfit {
                        break;
                    }
                }
            }
        }
        // An attribute of the same name may have made the array NULL.
        arrays.retain(|at| row.children[*at].len() == before);
        arrays.into_iter().for_each(|at| row.children[at].close());
        Some(complete)
    }

    fn structure(&mut self, layout: &Layout, column: &mut Builder, attributes: Range<usize>) -> Option<()> {
        self.fields(layout, column, attributes)?.then(|| column.close())
    }

    /// Reads the rest of an element, with its end, as one value.
    fn content(&mut self, layout: &Layout, column: &mut Builder, attributes: Range<usize>) -> Option<()> {
        let document = self.document;
        match (document.kind(self.at), &column.data_type) {
            (_, DataType::Variant) => self.variant(document.parent(self.at), column),
            (_, DataType::String | DataType::Collated(_)) => self.string(column),
            (Kind::End, _) => self.expect_end().map(|()| column.push_null()),
            (_, DataType::Struct(_)) => self.structure(layout, column, 0..0),
            (Kind::Text, _) if document.is_blank(self.at) => {
                self.advance();
                self.content(layout, column, attributes)
            }
            (Kind::Text, _) => {
                self.scalar(document.text(self.at), column)?;
                self.advance();
                self.expect_end()
            }
            (_, DataType::Map(_)) => self.map(layout, column, attributes),
            _ => None,
        }
    }

    fn variant(&mut self, element: usize, column: &mut Builder) -> Option<()> {
        self.at = self.document.after(element);
        column.push_variant(|out| variant::encode(self.document, element, &self.rules.dialect, 0, out)).ok()
    }

    /// A string takes all that is inside the element, markup too.
    fn string(&mut self, column: &mut Builder) -> Option<()> {
        let (document, first) = (self.document, self.at);
        let end = document.after(document.parent(first)) - 1;
        self.at = end + 1;
        if end == first + 1 {
            return self.scalar(document.text(first), column);
        }
        let mut markup = String::new();
        for node in first..end {
            match document.kind(node) {
                Kind::Element => {
                    markup.extend(["<", document.name(node)]);
                    for attribute in document.attributes(node) {
                        markup.extend([" ", document.name(attribute), "=\"", document.text(attribute), "\""]);
                    }
                    markup.push('>');
                }
                Kind::Text => markup.push_str(document.text(node)),
                Kind::End => markup.extend(["</", document.name(document.parent(node)), ">"]),
                _ => {}
            }
        }
        self.scalar(&markup, column)
    }

    fn map(&mut self, layout: &Layout, column: &mut Builder, attributes: Range<usize>) -> Option<()> {
        let (document, dialect) = (self.document, &self.rules.dialect);
        let content = document.siblings_from(self.at);
        let content = content.filter(|node| document.kind(*node) == Kind::Element || !document.is_blank(*node));
        // A repeated key keeps its first place and its last value.
        let entries: indexmap::IndexMap<_, _> =
            attributes.chain(content).map(|node| (dialect.field(document, node), node)).collect();
        let after = document.after(document.parent(self.at));
        for (key, node) in entries {
            column.children[0].push_bytes(key.as_bytes());
            if document.kind(node) == Kind::Element {
                self.at = document.attributes(node).end;
                self.content(&layout.children[1], &mut column.children[1], 0..0)?;
            } else {
                self.scalar(document.text(node), &mut column.children[1])?;
            }
        }
        self.at = after;
        column.close();
        Some(())
    }

    fn scalar(&self, written: &str, column: &mut Builder) -> Option<()> {
        let Some(text) = self.rules.dialect.value(written).filter(|_| column.data_type != DataType::Null) else {
            column.push_null();
            return Some(());
        };
        match column.data_type {
            DataType::Boolean if matches!(text, "0" | "1") => column.push_int((text == "1").into()),
            DataType::Binary => column.push_bytes(&binary(text, self.rules.binary_style)?),
            DataType::Variant => {
                return column.push_variant(|out| out.scalar(variant::scalar(text, &self.rules.dialect))).ok();
            }
            DataType::Float | DataType::Double => {
                return self
                    .rules
                    .scalars
                    .push(text, column)
                    .or_else(|| leading_number(text).map(|value| column.push_float(value)));
            }
            _ => return self.rules.scalars.push(text, column),
        }
        Some(())
    }
}

/// Reads what `show` prints.
fn binary(text: &str, style: BinaryStyle) -> Option<Vec<u8>> {
    let items = || text.trim_start_matches('[').trim_end_matches(']').split([' ', ',']).filter(|item| !item.is_empty());
    match style {
        BinaryStyle::Utf8 => Some(text.into()),
        BinaryStyle::Basic => items().map(|item| item.parse::<i8>().ok().map(i8::cast_unsigned)).collect(),
        BinaryStyle::Base64 => BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok(),
        BinaryStyle::Hex => HEXUPPER_PERMISSIVE.decode(text.as_bytes()).ok(),
        BinaryStyle::HexDiscrete => items().map(|item| u8::from_str_radix(item, 16).ok()).collect(),
    }
}

/// As Java's `NumberFormat` reads: with thousands separators, and up to the first character that does not belong.
fn leading_number(text: &str) -> Option<f64> {
    let mut seen_point = false;
    let belongs = |(at, c): &(usize, char)| match c {
        '+' | '-' => *at == 0,
        '.' => !std::mem::replace(&mut seen_point, true),
        ',' => !seen_point,
        _ => c.is_ascii_digit(),
    };
    parse_double(&text.char_indices().take_while(belongs).map(|(_, c)| c).filter(|c| *c != ',').collect::<String>())
}
