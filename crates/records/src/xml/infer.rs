//! Finds the struct that holds a set of XML records.

use crate::json::{decimal_type, wider_scalar};
use crate::scalars::{ScalarReader, parse_boolean, parse_double};
use favilla_common::errors::limit_exceeded;
use favilla_common::types::MAX_TYPE_DEPTH;
use favilla_common::{Config, DataType, Field, Options, Result};
use favilla_functions::pattern::Pattern;
use indexmap::IndexMap;
use itertools::Itertools;

use super::dialect::Dialect;
use super::{Document, Extent, Kind};
use crate::{Fault, Mode, Policy, fail_fast, variants};

#[derive(Clone)]
enum Shape {
    Scalar(DataType),
    Array(Box<Shape>),
    Struct(Members),
}

/// Names as first written and their shapes, by [`Dialect::key`].
type Members = IndexMap<String, (String, Shape), foldhash::fast::RandomState>;

const UNKNOWN: Shape = Shape::Scalar(DataType::Null);

#[derive(Clone)]
pub struct Inference {
    dialect: Dialect,
    scalars: ScalarReader,
    /// `None` if dates are not looked for.
    date: Option<Pattern>,
    prefers_decimal: bool,
    policy: Policy,
    single_column: Option<Field>,
    document: Document,
    shape: Shape,
}

impl Inference {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let scalars = ScalarReader::new(options, config)?;
        let date = scalars.date.clone().map_or_else(|| Pattern::for_parsing("yyyy-MM-dd"), Ok)?;
        Ok(Self {
            dialect: Dialect::new(options, config)?,
            scalars,
            date: options.flag("preferDate")?.unwrap_or(true).then_some(date),
            prefers_decimal: options.flag("prefersDecimal")?.unwrap_or(false),
            policy: Policy::new(options, config),
            single_column: variants::single_column(options).map(variants::single_field),
            document: Document::default(),
            shape: Shape::Struct(Members::default()),
        })
    }

    /// Fails if the record is not well formed.
    pub fn add(&mut self, record: &str) -> Result<()> {
        self.document.read(record, Extent::Record)?;
        if matches!(&self.shape, Shape::Struct(members) if self.holds_parts(members, 1)) {
            return Ok(());
        }
        let mut members = self.content(1, 0)?;
        self.add_attributes(1, &mut members);
        self.widen(Shape::Struct(members));
        Ok(())
    }

    /// Like [`Self::add`], but the mode decides about a record that is not well formed. Gives the fault of such a one.
    pub fn add_record(&mut self, record: &str) -> Result<Option<Fault>> {
        match self.add(record) {
            Err(error) if !error.condition.starts_with("FAVILLA_") => {
                let fault = Fault::Syntax(error.message.trim_end_matches('.').into());
                self.add_malformed(record, &fault).map(|()| Some(fault))
            }
            outcome => outcome.map(|()| None),
        }
    }

    pub fn add_malformed(&mut self, record: &str, fault: &Fault) -> Result<()> {
        match self.policy.mode {
            Mode::FailFast => return Err(fail_fast(record, fault)),
            Mode::DropMalformed => {}
            Mode::Permissive => {
                let mut members = Members::default();
                self.repeat(&mut members, &self.policy.corrupt_column, Shape::Scalar(DataType::String));
                self.widen(Shape::Struct(members));
            }
        }
        Ok(())
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.widen(other.shape);
        self
    }

    fn widen(&mut self, found: Shape) {
        let known = std::mem::replace(&mut self.shape, UNKNOWN);
        self.shape = self.wider(known, found);
    }

    /// Whether the element plainly adds nothing to `members`, which spares most records all allocation.
    fn holds_parts(&self, members: &Members, element: usize) -> bool {
        let (document, mut seen) = (&self.document, 0_u128);
        let attributes = document.attributes(element).filter(|_| !self.dialect.skips_attributes);
        let content = document
            .children(element)
            .filter(|node| document.kind(*node) == Kind::Element || !document.is_blank(*node));
        attributes.chain(content).all(|node| {
            let name = self.dialect.field(document, node);
            match members.get_full(&*name).or_else(|| members.get_full(&*self.dialect.key(&name))) {
                Some((.., (_, Shape::Array(item)))) => self.holds(item, node),
                Some((at, _, (_, shape))) if at < u128::BITS as usize && seen & 1 << at == 0 => {
                    seen |= 1 << at;
                    self.holds(shape, node)
                }
                _ => false,
            }
        })
    }

    fn holds(&self, shape: &Shape, node: usize) -> bool {
        let document = &self.document;
        let text = match document.kind(node) {
            Kind::Element if document.after(node) == node + 2 => return true,
            Kind::Element if document.after(node) == node + 3 && document.kind(node + 1) == Kind::Text => {
                document.text(node + 1)
            }
            Kind::Element => return matches!(shape, Shape::Struct(members) if self.holds_parts(members, node)),
            _ => document.text(node),
        };
        let Shape::Scalar(known) = shape else { return false };
        self.scalars.plainly_fits(text, known)
            || matches!(self.scalar(text), Shape::Scalar(found) if found == *known || found == DataType::Null)
    }

    pub fn data_type(&self) -> DataType {
        if let Some(field) = &self.single_column {
            return DataType::structure([field.clone()]);
        }
        self.shape.data_type().unwrap_or_else(|| DataType::structure([]))
    }

    fn content(&self, element: usize, depth: usize) -> Result<Members> {
        if depth > MAX_TYPE_DEPTH {
            return Err(limit_exceeded("nesting of an XML record", MAX_TYPE_DEPTH));
        }
        let (document, mut members) = (&self.document, Members::default());
        for node in document.children(element) {
            if document.kind(node) == Kind::Element {
                self.repeat(&mut members, self.dialect.name(document.name(node)), self.element(node, depth + 1)?);
            } else if !document.is_blank(node) {
                self.repeat(&mut members, &self.dialect.value_tag, self.scalar(document.text(node)));
            }
        }
        Ok(members)
    }

    fn element(&self, element: usize, depth: usize) -> Result<Shape> {
        let (mut members, value_tag) = (self.content(element, depth)?, &self.dialect.value_tag);
        self.add_attributes(element, &mut members);
        Ok(match members.values().at_most_one() {
            Ok(None) => UNKNOWN,
            Ok(Some((name, scalar @ Shape::Scalar(_)))) if name == value_tag => scalar.clone(),
            _ => Shape::Struct(members),
        })
    }

    fn add_attributes(&self, element: usize, members: &mut Members) {
        for attribute in self.document.attributes(element).filter(|_| !self.dialect.skips_attributes) {
            let name = self.dialect.field(&self.document, attribute);
            self.repeat(members, &name, self.scalar(self.document.text(attribute)));
        }
    }

    /// Adds one part of an element. A name that comes again is an array.
    fn repeat(&self, members: &mut Members, name: &str, found: Shape) {
        self.combine(members, name, found, |known, found| match known {
            Shape::Array(_) => self.wider(known, found),
            _ => Shape::Array(self.wider(known, found).into()),
        });
    }

    fn combine(&self, members: &mut Members, name: &str, found: Shape, join: impl Fn(Shape, Shape) -> Shape) {
        let key = self.dialect.key(name);
        match members.get_mut(&*key) {
            Some((_, known)) => *known = join(std::mem::replace(known, UNKNOWN), found),
            None => drop(members.insert(key.into_owned(), (name.into(), found))),
        }
    }

    fn wider(&self, known: Shape, found: Shape) -> Shape {
        use Shape::*;
        let wider = |known, found| self.wider(known, found);
        match (known, found) {
            (Scalar(DataType::Null), other) | (other, Scalar(DataType::Null)) => other,
            (Scalar(a), Scalar(b)) if a == b => Scalar(a),
            (Scalar(DataType::Date), Scalar(time @ (DataType::Timestamp | DataType::TimestampNtz)))
            | (Scalar(time @ (DataType::Timestamp | DataType::TimestampNtz)), Scalar(DataType::Date)) => Scalar(time),
            (Scalar(a), Scalar(b)) => Scalar(wider_scalar(&a, &b)),
            (Array(known), Array(found)) => Array(wider(*known, *found).into()),
            (Array(known), found) => Array(wider(*known, found).into()),
            (known, Array(found)) => Array(wider(known, *found).into()),
            (Struct(mut members), Struct(found)) => {
                found.into_values().for_each(|(name, shape)| self.combine(&mut members, &name, shape, wider));
                Struct(members)
            }
            (Struct(mut members), scalar) | (scalar, Struct(mut members)) => {
                if !members.contains_key(&*self.dialect.key(&self.dialect.value_tag)) {
                    return Scalar(DataType::String);
                }
                self.combine(&mut members, &self.dialect.value_tag, scalar, wider);
                Struct(members)
            }
        }
    }

    fn scalar(&self, written: &str) -> Shape {
        let text = self.dialect.value(written).unwrap_or_default();
        let number = || {
            // Java also reads `1d` and `1f` as numbers.
            let double =
                || parse_double(text).filter(|_| !text.ends_with(['d', 'D', 'f', 'F'])).map(|_| DataType::Double);
            let long = text.parse::<i64>().ok().map(|_| DataType::Long);
            long.or_else(|| decimal_type(text).filter(|_| self.prefers_decimal)).or_else(double)
        };
        Shape::Scalar(match text {
            _ if self.dialect.keeps_strings => DataType::String,
            "" => DataType::Null,
            _ => number()
                .or_else(|| parse_boolean(text).map(|_| DataType::Boolean))
                .or_else(|| self.date.as_ref()?.parse_date(text).map(|_| DataType::Date))
                .or_else(|| self.scalars.timestamp_type(text))
                .unwrap_or(DataType::String),
        })
    }
}

impl Shape {
    /// `None` for a struct without fields.
    fn data_type(&self) -> Option<DataType> {
        match self {
            Self::Scalar(DataType::Null) => Some(DataType::String),
            Self::Scalar(data_type) => Some(data_type.clone()),
            Self::Array(element) => Some(DataType::array(element.data_type()?, true)),
            Self::Struct(members) => {
                let sorted = members.values().sorted_by_key(|(name, _)| name);
                let fields = sorted.filter_map(|(name, shape)| Some(Field::new(&**name, shape.data_type()?, true)));
                Some(fields.collect_vec()).filter(|fields| !fields.is_empty()).map(DataType::structure)
            }
        }
    }
}
