//! JSON values to typed columns.

use std::cell::RefCell;

use arrow::array::{ArrayRef, RecordBatch};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use favilla_common::{Config, DataType, Error, Field, Options, Result};
use favilla_functions::datetime::MICROS_PER_SECOND;
use favilla_functions::decimal;
use foldhash::{HashMap, HashSet};

use super::direct::{Habits, Reader};
use super::tape::Limits;
use super::{Kind, Node, Syntax, Tape};
use crate::builder::Builder;
use crate::malformed::{excerpt, fail_fast};
use crate::scalars::ScalarReader;
use crate::variants::{self, JsonEncoder};
use crate::{Fault, Mode, Policy, errors};

pub struct Parser {
    tape: Tape,
    converter: Converter,
    layout: Layout,
    mode: Mode,
    corrupt: Option<usize>,
    /// Whether each record is one variant.
    is_single: bool,
    /// The whole schema, where only the corrupt record is wanted, to learn whether a record is malformed.
    checked: Option<(Layout, Builder)>,
    /// The key of the array whose elements are the records.
    exploded: Option<String>,
    /// `None` if every record has to go through the tape.
    habits: Option<Habits>,
    rows: Builder,
    /// That of the last record that had one, until it is taken.
    pub fault: Option<Fault>,
}

pub(super) struct Converter {
    pub scalars: ScalarReader,
    float_words: bool,
    /// Whether an object or a number that is read as a string keeps its spelling.
    verbatim: bool,
    variants: JsonEncoder,
    /// The first error that fails the query in every mode.
    failure: RefCell<Option<Error>>,
    /// The first fault of the record that is being read.
    fault: RefCell<Option<Fault>>,
    /// The names of all columns, if any other key that has no field is a fault.
    columns: Option<HashSet<Box<str>>>,
}

/// How to find the fields of each struct in a type.
pub(super) struct Layout {
    pub positions: HashMap<Box<str>, usize>,
    pub children: Vec<Layout>,
}

impl Layout {
    fn new(data_type: &DataType) -> Self {
        let (fields, children): (&[Field], Vec<&DataType>) = match data_type {
            DataType::Struct(fields) => (fields, fields.iter().map(|field| &field.data_type).collect()),
            DataType::Array(array) => (&[], vec![&array.element]),
            DataType::Map(map) => (&[], vec![&map.value]),
            _ => (&[], vec![]),
        };
        let positions = fields.iter().enumerate().map(|(at, field)| ((*field.name).into(), at)).collect();
        Self { positions, children: children.into_iter().map(Self::new).collect() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Whole,
    /// The value was added, with NULL for some field in it.
    Partial,
    /// Nothing was added.
    None,
}

impl Parser {
    /// Builds the `wanted` columns of `schema`, with a row for each object of a record.
    pub fn for_records(schema: &[Field], wanted: &[usize], options: &Options, config: &Config) -> Result<Self> {
        let mut parser =
            Self::for_values(&DataType::structure(wanted.iter().map(|at| schema[*at].clone())), options, config)?;
        parser.converter.verbatim = true;
        if parser.corrupt.is_some() && wanted.len() == 1 {
            let whole = DataType::Struct(schema.into());
            parser.habits = None;
            parser.checked = Some((Layout::new(&whole), Builder::new(&whole)));
        }
        Ok(parser)
    }

    /// Makes it a fault, though no malformed record, if a key is not in `schema`.
    pub fn expect_only(&mut self, schema: &[Field]) {
        self.converter.columns = Some(schema.iter().map(|field| (*field.name).into()).collect());
        self.habits = None;
    }

    /// Builds one struct, array or map for each text.
    pub fn for_values(data_type: &DataType, options: &Options, config: &Config) -> Result<Self> {
        let (policy, syntax) = (Policy::new(options, config), Syntax::new(options)?);
        let corrupt = if let DataType::Struct(fields) = data_type { policy.corrupt_position(fields)? } else { None };
        let is_single = matches!(data_type, DataType::Struct(_)) && variants::single_column(options).is_some();
        if let DataType::Struct(fields) = data_type {
            variants::check_single_column(fields, options, config)?;
        }
        let mut layout = Layout::new(data_type);
        layout.positions.remove(policy.corrupt_column.as_str());
        Ok(Self {
            tape: Tape::new(syntax),
            converter: Converter {
                scalars: ScalarReader::new(options, config)?,
                float_words: syntax.float_words,
                verbatim: false,
                variants: JsonEncoder::new(config),
                failure: RefCell::default(),
                fault: RefCell::default(),
                columns: None,
            },
            exploded: variants::exploded_array(options).map(String::from),
            habits: (matches!(data_type, DataType::Struct(_)) && !is_single && syntax.limits == Limits::DEFAULT)
                .then(|| Habits::new(&layout)),
            fault: None,
            layout,
            mode: policy.mode,
            corrupt,
            is_single,
            checked: None,
            rows: Builder::new(data_type),
        })
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Whether the text was a sound object, which is now a row.
    #[inline]
    fn push_directly(&mut self, text: &str) -> bool {
        let (Some(habits), first) = (&mut self.habits, self.rows.len()) else { return false };
        let mut reader = Reader { text, lexer: self.tape.lexer(text), converter: &self.converter };
        if reader.record(&self.layout, habits, &mut self.rows).is_some() {
            return true;
        }
        self.rows.truncate(first);
        self.converter.fault.take();
        self.converter.failure.take();
        false
    }

    /// Adds the rows of a file's record: none if it is blank, and several if it is an array.
    pub fn push_record(&mut self, text: &str) -> Result<()> {
        if self.push_directly(text) {
            return Ok(());
        }
        let first = self.rows.len();
        let root = match self.tape.read(text) {
            Ok(None) => return Ok(()),
            Ok(Some(root)) if let Some(key) = &self.exploded => {
                let array =
                    (root.kind() == Kind::Object).then(|| root.entries().find(|(name, _)| name == key)).flatten();
                for element in array
                    .iter()
                    .filter(|(_, value)| value.kind() == Kind::Array)
                    .flat_map(|(_, value)| value.elements())
                {
                    let column = self.rows.children.iter_mut().find(|column| column.data_type == DataType::Variant);
                    column.map_or(Ok(()), |column| {
                        column.push_variant(|out| self.converter.variants.encode(element, out))
                    })?;
                    self.rows.close();
                }
                return Ok(());
            }
            Ok(Some(_)) if self.is_single => return self.push_value(Some(text)),
            Ok(Some(root)) => root,
            Err(position) => return self.malformed(text, first, Some(invalid_at(position))),
        };
        let mut add = |object: Node| match (object.kind(), &mut self.checked) {
            (Kind::Object, None) => self.converter.convert(object, &self.layout, &mut self.rows),
            (Kind::Object, Some((layout, scratch))) => {
                scratch.truncate(0);
                self.rows.close();
                self.converter.convert(object, layout, scratch)
            }
            _ => Fit::None,
        };
        match if root.kind() == Kind::Array { root.elements().map(add).max().unwrap_or(Fit::Whole) } else { add(root) }
        {
            Fit::Whole => {
                self.fault = self.converter.fault.take().or(root.is_followed().then_some(Fault::MoreValues));
                return Ok(());
            }
            Fit::Partial => {}
            Fit::None => self.rows.truncate(first),
        }
        self.malformed(text, first, None)
    }

    /// Takes a record that is malformed whatever it holds.
    pub fn push_malformed(&mut self, text: &str, reason: &str) -> Result<()> {
        self.malformed(text, self.rows.len(), Some(Fault::Syntax(reason.into())))
    }

    /// Takes a NULL in place of a record. It is malformed, and has no text to keep.
    pub fn push_missing_record(&mut self) -> Result<()> {
        match self.mode {
            Mode::Permissive => self.rows.close(),
            Mode::DropMalformed => {}
            Mode::FailFast => return Err(fail_fast("", "it is NULL")),
        }
        Ok(())
    }

    /// Adds exactly one row.
    pub fn push_value(&mut self, text: Option<&str>) -> Result<()> {
        let (first, text) = (self.rows.len(), text.unwrap_or_default());
        if self.push_directly(text) {
            return Ok(());
        }
        let holds_structs =
            matches!(&self.rows.data_type, DataType::Array(array) if matches!(array.element, DataType::Struct(_)));
        let is_struct = matches!(self.rows.data_type, DataType::Struct(_));
        let fit = match self.tape.read(text) {
            Err(position) => return self.malformed(text, first, Some(invalid_at(position))),
            Ok(None) => {
                self.rows.push_null();
                Fit::Whole
            }
            Ok(Some(root)) if self.is_single => {
                let column = self.rows.children.iter_mut().find(|column| column.data_type == DataType::Variant);
                let fit = column.map_or(Fit::Whole, |column| self.converter.convert(root, &self.layout, column));
                self.rows.close();
                fit
            }
            Ok(Some(root)) if root.kind() == Kind::Null && self.rows.data_type != DataType::Variant => Fit::None,
            Ok(Some(root)) if root.kind() == Kind::Array && is_struct && self.mode == Mode::FailFast => {
                return Err(errors::array_for_struct(excerpt(text), "FAILFAST"));
            }
            Ok(Some(root)) if root.kind() == Kind::Object && holds_structs => {
                self.converter.array([root], &self.layout, &mut self.rows)
            }
            Ok(Some(root)) => self.converter.convert(root, &self.layout, &mut self.rows),
        };
        if fit == Fit::Whole { Ok(()) } else { self.malformed(text, first, None) }
    }

    pub fn finish_batch(&mut self) -> Result<RecordBatch> {
        self.rows.finish_batch()
    }

    pub fn finish_values(&mut self) -> Result<ArrayRef> {
        self.rows.finish()
    }

    /// The rows from `first` on hold what could be read of the record.
    #[cold]
    fn malformed(&mut self, text: &str, first: usize, syntax_error: Option<Fault>) -> Result<()> {
        if let Some(error) = self.converter.failure.take() {
            return Err(error);
        }
        let fault = syntax_error.or(self.converter.fault.take().filter(Fault::is_malformed)).unwrap_or_else(|| {
            Fault::Syntax(match &self.rows.data_type {
                DataType::Struct(_) => "it is not a JSON object".into(),
                other => format!("it does not fit {other}"),
            })
        });
        match self.mode {
            Mode::FailFast => return Err(fail_fast(text, fault)),
            Mode::DropMalformed => self.rows.truncate(first),
            Mode::Permissive => {
                match self.rows.data_type {
                    _ if self.rows.len() > first => {}
                    DataType::Struct(_) => self.rows.close(),
                    _ => self.rows.push_null(),
                }
                let added = self.rows.len() - first;
                if let Some(column) = self.corrupt.map(|at| &mut self.rows.children[at]) {
                    column.truncate(first);
                    (0..added).for_each(|_| column.push_bytes(text.as_bytes()));
                }
            }
        }
        self.fault = Some(fault);
        Ok(())
    }
}

fn invalid_at(position: usize) -> Fault {
    Fault::Syntax(format!("invalid JSON at byte {position}"))
}

impl Converter {
    pub fn convert(&self, node: Node, layout: &Layout, column: &mut Builder) -> Fit {
        match (node.kind(), &column.data_type) {
            (_, DataType::Variant) => {
                column.push_variant(|encoder| self.variants.encode(node, encoder)).map_or(Fit::None, |()| Fit::Whole)
            }
            (Kind::Null, _) => {
                column.push_null();
                Fit::Whole
            }
            (Kind::Object, DataType::Struct(_)) => self.structure(node, layout, column),
            (Kind::Object, DataType::Map(_)) => self.map(node, layout, column),
            (Kind::Array, DataType::Array(_)) => self.array(node.elements(), layout, column),
            _ => self.scalar(node, column).map_or(Fit::None, |()| Fit::Whole),
        }
    }

    fn structure(&self, node: Node, layout: &Layout, column: &mut Builder) -> Fit {
        let (row, mut fit) = (column.len(), Fit::Whole);
        for (key, value) in node.entries() {
            let Some(&at) = layout.positions.get(&*key) else {
                if self.columns.as_ref().is_some_and(|columns| !columns.contains(&*key)) {
                    self.fault.borrow_mut().get_or_insert_with(|| Fault::UnknownField(key.into()));
                }
                continue;
            };
            // The last of repeated keys wins.
            if column.children[at].len() > row {
                column.children[at].truncate(row);
            }
            let field_fit = self.convert(value, &layout.children[at], &mut column.children[at]);
            if field_fit == Fit::None && !self.fault.borrow().as_ref().is_some_and(Fault::is_malformed) {
                self.fault.replace(Some(Fault::value(&key, value.source(), &column.children[at].data_type)));
            }
            fit = fit.max(field_fit.min(Fit::Partial));
        }
        column.close();
        fit
    }

    fn array<'a>(&self, elements: impl IntoIterator<Item = Node<'a>>, layout: &Layout, column: &mut Builder) -> Fit {
        let fit = elements
            .into_iter()
            .map(|element| self.convert(element, &layout.children[0], &mut column.children[0]))
            .max();
        end_collection(column, fit)
    }

    fn map(&self, node: Node, layout: &Layout, column: &mut Builder) -> Fit {
        let entry = |(key, value): (std::borrow::Cow<str>, Node)| match self.scalars.push(&key, &mut column.children[0])
        {
            Some(()) => self.convert(value, &layout.children[0], &mut column.children[1]),
            None => Fit::None,
        };
        let fit = node.entries().map(entry).max();
        end_collection(column, fit)
    }

    fn scalar(&self, node: Node, column: &mut Builder) -> Option<()> {
        use DataType as T;
        let source = node.source();
        match (node.kind(), &column.data_type, node.as_str()) {
            (_, T::String, None) if self.verbatim => column.push_bytes(source.as_bytes()),
            (_, T::String, None) => column.push_bytes(node.compact().as_bytes()),
            (Kind::Integer | Kind::Float, T::Double, _) => column.push_float(source.parse().ok()?),
            (Kind::Integer | Kind::Float, T::Float, _) => column.push_float(source.parse::<f32>().ok()?.into()),
            (Kind::Integer, T::Timestamp, _) => {
                column.push_int(source.parse::<i64>().ok()?.wrapping_mul(MICROS_PER_SECOND))
            }
            // Jackson takes a byte as signed or unsigned.
            (Kind::Integer, T::Byte, _) => {
                column.push_int((source.parse::<i16>().ok().filter(|byte| (-128..=255).contains(byte))? as i8).into())
            }
            (Kind::Integer | Kind::Float, &T::Decimal(precision, scale), _) => {
                column.push_decimal(decimal::parse(source, precision, scale).ok()?)
            }
            (Kind::Integer, T::Short | T::Int | T::Long, _) | (Kind::Boolean, T::Boolean, _) => {
                self.scalars.push(source, column)?;
            }
            (_, T::Float | T::Double, Some(word)) => {
                let known = matches!(&*word, "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF");
                column.push_float(word.parse().ok().filter(|_| known && self.float_words)?);
            }
            (_, T::Binary, Some(text)) => column.push_bytes(&BASE64_STANDARD.decode(&*text).ok()?),
            (_, T::Boolean | T::Byte | T::Short | T::Int | T::Long, _) | (_, _, None) => return None,
            (_, _, Some(text)) => {
                if self.scalars.push(&text, column).is_none() {
                    let mut failure = self.failure.borrow_mut();
                    *failure = failure.take().or(self.scalars.check_rejected(&text, &column.data_type).err());
                    return None;
                }
            }
        }
        Some(())
    }
}

/// One element that does not fit spoils its whole array or map.
fn end_collection(column: &mut Builder, worst: Option<Fit>) -> Fit {
    if worst == Some(Fit::None) {
        column.truncate(column.len())
    } else {
        column.close()
    }
    worst.unwrap_or(Fit::Whole)
}
