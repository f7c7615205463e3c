//! Finds the type that holds a set of JSON values.

use favilla_common::errors::limit_exceeded;
use favilla_common::types::{MAX_DECIMAL_PRECISION, MAX_TYPE_DEPTH};
use favilla_common::{Config, DataType, Field, Options, Result};
use favilla_functions::decimal;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Kind, Node, Syntax, Tape};
use crate::malformed::{excerpt, fail_fast};
use crate::scalars::ScalarReader;
use crate::{Mode, Policy, errors, variants};

/// A type that is widened in place, so that a record like the earlier ones costs no allocation.
#[derive(Clone)]
enum Shape {
    Scalar(DataType),
    Array(Box<Shape>),
    Object(Members),
}

#[derive(Clone, Default)]
struct Members {
    by_name: IndexMap<Box<str>, Member, foldhash::fast::RandomState>,
    /// How many objects were added.
    objects: u64,
}

/// A key that an object repeats is as many fields.
#[derive(Clone, Default)]
struct Member {
    shapes: Vec<Shape>,
    /// The last object that had the key, and how often.
    seen: (u64, usize),
}

impl Member {
    fn shape(&mut self, repeat: usize) -> &mut Shape {
        if repeat == self.shapes.len() {
            self.shapes.push(UNKNOWN);
        }
        &mut self.shapes[repeat]
    }
}

const UNKNOWN: Shape = Shape::Scalar(DataType::Null);

#[derive(Clone)]
pub struct Inference {
    tape: Tape,
    policy: Policy,
    rules: Rules,
    shape: Shape,
    single_column: Option<Field>,
    /// The start of the first record that was no object, until it is taken.
    pub first_malformed: Option<String>,
}

#[derive(Clone)]
struct Rules {
    all_strings: bool,
    prefers_decimal: bool,
    drops_unknown: bool,
    /// `None` if timestamps are not looked for.
    timestamps: Option<ScalarReader>,
}

impl Inference {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        let flag = |key| options.flag(key).map(|value| value.unwrap_or(false));
        let rules = Rules {
            all_strings: flag("primitivesAsString")?,
            prefers_decimal: flag("prefersDecimal")?,
            drops_unknown: flag("dropFieldIfAllNull")?,
            timestamps: flag("inferTimestamp")?.then(|| ScalarReader::new(options, config)).transpose()?,
        };
        Ok(Self {
            tape: Tape::new(Syntax::new(options)?),
            policy: Policy::new(options, config),
            rules,
            shape: UNKNOWN,
            first_malformed: None,
            single_column: variants::single_column(options).map(variants::single_field),
        })
    }

    /// Takes a file's record: an object, or an array of them.
    pub fn add_record(&mut self, text: &str) -> Result<()> {
        let is_object = |node: &Node| node.kind() == Kind::Object;
        match self.tape.read(text) {
            _ if self.single_column.is_some() => return Ok(()),
            Ok(None) => return Ok(()),
            Ok(Some(root)) if is_object(&root) => return self.rules.add(root, &mut self.shape, 0),
            Ok(Some(root)) if root.kind() == Kind::Array && root.elements().all(|element| is_object(&element)) => {
                return root.elements().try_for_each(|object| self.rules.add(object, &mut self.shape, 0));
            }
            Ok(Some(root)) if self.policy.mode == Mode::FailFast => {
                let mut shape = UNKNOWN;
                self.rules.add(root, &mut shape, 0)?;
                return Err(errors::record_not_object(
                    "FAILFAST",
                    &self.rules.finish(&shape).unwrap_or(DataType::Null),
                ));
            }
            _ => {}
        }
        self.add_malformed(text)
    }

    /// Takes a record that is malformed whatever it holds.
    pub fn add_malformed(&mut self, text: &str) -> Result<()> {
        self.first_malformed.get_or_insert_with(|| excerpt(text).into());
        match self.policy.mode {
            Mode::FailFast => return Err(fail_fast(text, "it is not a JSON object")),
            Mode::DropMalformed => {}
            Mode::Permissive => {
                let corrupt = Member { shapes: vec![Shape::Scalar(DataType::String)], seen: (0, 0) };
                let by_name = [(self.policy.corrupt_column.as_str().into(), corrupt)].into_iter().collect();
                self.shape.widen(Shape::Object(Members { by_name, objects: 0 }));
            }
        }
        Ok(())
    }

    /// Takes any one value.
    pub fn add_value(&mut self, text: &str) -> Result<()> {
        let root = self
            .tape
            .read(text)
            .map_err(|position| fail_fast(text, format_args!("invalid JSON at byte {position}")))?;
        root.map_or(Ok(()), |root| self.rules.add(root, &mut self.shape, 0))
    }

    /// The type of the one value that was added, where no content is an empty struct or a string.
    pub fn value_type(&self) -> DataType {
        let empty = || DataType::structure([]);
        match &self.shape {
            Shape::Object(_) => self.data_type().unwrap_or_else(empty),
            Shape::Array(element) if matches!(**element, Shape::Object(_)) => {
                self.data_type().unwrap_or_else(|| DataType::array(empty(), true))
            }
            _ => self.data_type().unwrap_or(DataType::String),
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.shape.widen(other.shape);
        self
    }

    /// `None` if the values had no content, as `{}` has none.
    pub fn data_type(&self) -> Option<DataType> {
        self.single_column.clone().map(|field| DataType::structure([field])).or_else(|| self.rules.finish(&self.shape))
    }
}

impl Rules {
    fn add(&self, node: Node, shape: &mut Shape, depth: usize) -> Result<()> {
        if depth > MAX_TYPE_DEPTH {
            return Err(limit_exceeded("nesting of a JSON value", MAX_TYPE_DEPTH));
        }
        match (node.kind(), &mut *shape) {
            (_, known) if known.plainly_holds(node) => {}
            (Kind::Object, Shape::Object(Members { by_name, objects })) => {
                *objects += 1;
                let mut at = 0;
                for (key, value) in node.entries() {
                    // Keys mostly come in the order in which they first did.
                    if by_name.get_index(at).is_none_or(|(name, _)| **name != *key) {
                        let found = by_name.get_index_of(&*key);
                        at = found.unwrap_or_else(|| by_name.insert_full((*key).into(), Member::default()).0);
                    }
                    let member = &mut by_name[at];
                    let repeat = if member.seen.0 == *objects { member.seen.1 } else { 0 };
                    member.seen = (*objects, repeat + 1);
                    match member.shape(repeat) {
                        shape if shape.plainly_holds(value) => {}
                        shape => self.add(value, shape, depth + 1)?,
                    }
                    at += 1;
                }
            }
            (Kind::Array, Shape::Array(element)) => {
                node.elements().try_for_each(|value| self.add(value, element, depth + 1))?
            }
            (Kind::Object | Kind::Array, _) => {
                shape.widen(if node.kind() == Kind::Array {
                    Shape::Array(UNKNOWN.into())
                } else {
                    Shape::Object(Members::default())
                });
                self.add(node, shape, depth)?;
            }
            _ => shape.widen(Shape::Scalar(self.scalar_type(node))),
        }
        Ok(())
    }

    fn scalar_type(&self, node: Node) -> DataType {
        let text = node.source();
        let decimal = || decimal_type(text).filter(|_| self.prefers_decimal);
        match node.kind() {
            Kind::Null => DataType::Null,
            // An empty string says nothing about the type.
            Kind::PlainString if text.is_empty() => DataType::Null,
            Kind::PlainString | Kind::EscapedString => decimal()
                .or_else(|| self.timestamps.as_ref()?.timestamp_type(&node.unquoted()))
                .unwrap_or(DataType::String),
            _ if self.all_strings => DataType::String,
            Kind::Integer if text.parse::<i64>().is_ok() => DataType::Long,
            Kind::Integer => decimal_type(text).unwrap_or(DataType::Double),
            Kind::Float => decimal().unwrap_or(DataType::Double),
            _ => DataType::Boolean,
        }
    }

    fn finish(&self, shape: &Shape) -> Option<DataType> {
        match shape {
            Shape::Scalar(DataType::Null) => (!self.drops_unknown).then_some(DataType::String),
            Shape::Scalar(data_type) => Some(data_type.clone()),
            Shape::Array(element) => Some(DataType::array(self.finish(element)?, true)),
            Shape::Object(fields) => {
                let sorted =
                    fields.by_name.iter().filter(|(name, _)| !name.is_empty()).sorted_by_key(|(name, _)| *name);
                let fields = sorted
                    .flat_map(|(name, member)| member.shapes.iter().map(move |shape| (name, shape)))
                    .filter_map(|(name, shape)| Some(Field::new(&**name, self.finish(shape)?, true)))
                    .collect_vec();
                (!fields.is_empty()).then(|| DataType::structure(fields))
            }
        }
    }
}

impl Shape {
    #[inline(always)]
    fn plainly_holds(&self, node: Node) -> bool {
        match (node.kind(), self) {
            (_, Self::Scalar(DataType::String)) | (Kind::Float | Kind::Integer, Self::Scalar(DataType::Double)) => true,
            (Kind::Integer, Self::Scalar(DataType::Long)) => node.source().len() <= i64::MAX.ilog10() as usize,
            _ => false,
        }
    }

    fn widen(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Scalar(DataType::Null)) => {}
            (Self::Scalar(DataType::Null), other) => *self = other,
            (Self::Scalar(known), Self::Scalar(found)) if *known != found => *known = wider_scalar(known, &found),
            (Self::Scalar(_), Self::Scalar(_)) => {}
            (Self::Array(known), Self::Array(found)) => known.widen(*found),
            (Self::Object(known), Self::Object(found)) => {
                for (name, Member { shapes, .. }) in found.by_name {
                    let member = known.by_name.entry(name).or_default();
                    shapes.into_iter().enumerate().for_each(|(repeat, shape)| member.shape(repeat).widen(shape));
                }
            }
            _ => *self = Self::Scalar(DataType::String),
        }
    }
}

pub fn wider_scalar(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    match (a, b, decimal::shape(a).zip(decimal::shape(b))) {
        (Timestamp, TimestampNtz, _) | (TimestampNtz, Timestamp, _) => Timestamp,
        (_, _, None) => String,
        (Double, ..) | (_, Double, _) => Double,
        (_, _, Some(((precision_a, scale_a), (precision_b, scale_b)))) => {
            let scale = scale_a.max(scale_b);
            let precision = (precision_a - scale_a).max(precision_b - scale_b) + scale;
            if precision > MAX_DECIMAL_PRECISION { Double } else { Decimal(precision, scale) }
        }
    }
}

/// The decimal type of a number in plain digits.
pub fn decimal_type(text: &str) -> Option<DataType> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let precision = digits().skip_while(|digit| *digit == b'0').count().max(fraction.len()).max(1);
    let is_number = digits().next().is_some() && digits().all(|digit| digit.is_ascii_digit());
    is_number.then(|| DataType::decimal(precision as i64, fraction.len() as i64).ok())?
}
