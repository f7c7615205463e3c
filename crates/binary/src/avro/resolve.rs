//! Plans the decoding of data that has the writer's schema, seen through the reader's, as a Spark type.
//!
//! A reader's schema that does not fit the Spark type is an error at once. One that does not fit the writer's fails
//! only when such a value turns up, so a file can be read as long as it uses none of the branches that were dropped.

use std::collections::HashMap;

use favilla_common::{DataType, Error, Field, Result};
use favilla_functions::datetime::{MICROS_PER_DAY, MICROS_PER_MILLI, NANOS_PER_MICRO};

use super::decode::{Digits, Step};
use super::errors::{incompatible, malformed, misleading_type};
use super::schema::{Id, Kind, Logical, Node, RecordField, Schema};
use super::types::scalar_type;
use super::{Mapping, child_path, shown_path};

#[derive(Clone, Copy)]
pub(super) struct Resolver<'a> {
    pub writer: &'a Schema,
    pub reader: &'a Schema,
    pub mapping: &'a Mapping,
}

impl Resolver<'_> {
    pub fn plan(&self, written: Id, read: Id, target: &DataType, path: &str) -> Result<Step> {
        let (from, to) = (&self.writer[written], &self.reader[read]);
        let inner = |written, read, target, name| self.plan(written, read, target, &child_path(path, name));
        Ok(match (&from.kind, &to.kind, target) {
            (Kind::Union(branches), ..) => Step::Union(
                branches.iter().map(|&branch| self.plan(branch, read, target, path)).collect::<Result<_>>()?,
            ),
            (_, Kind::Union(branches), _) => self.branch(written, branches, target, path)?,
            _ if !from.has_kind_of(to) && !is_promotion(from, to) => unresolved(from, to.name(), path),
            (Kind::Fixed(size), Kind::Fixed(other), _) if size != other => unresolved(from, "another size", path),
            (Kind::Null, ..) => Step::Null,
            (Kind::Array(item), Kind::Array(wanted), DataType::Array(array)) => {
                Step::Array(Box::new(inner(*item, *wanted, &array.element, "element")?))
            }
            (Kind::Map(value), Kind::Map(wanted), DataType::Map(map)) if map.key.collation().is_some() => {
                Step::Map(Box::new(inner(*value, *wanted, &map.value, "value")?))
            }
            (Kind::Record(stored), Kind::Record(wanted), DataType::Struct(fields)) => {
                self.record(stored, wanted, fields, &self.mapping.match_fields(fields, wanted)?, path)?
            }
            _ => self.scalar(from, to, target, path)?,
        })
    }

    /// Reads a value that is no union as one of the branches of the reader's union.
    fn branch(&self, written: Id, branches: &[Id], target: &DataType, path: &str) -> Result<Step> {
        let from = &self.writer[written];
        let find = |test: &dyn Fn(&Node) -> bool| branches.iter().copied().find(|&id| test(&self.reader[id]));
        let found = find(&|to| from.has_kind_of(to) && to.answers_to(&from.full_name))
            .or_else(|| find(&|to| from.has_kind_of(to) && from.name() == to.name()))
            .or_else(|| find(&|to| is_promotion(from, to)));
        let Some(branch) = found else { return Ok(unresolved(from, "any member of the union", path)) };
        let members = self.reader.members(branches);
        let Some(position) = members.iter().position(|&member| member == branch) else { return Ok(Step::Null) };
        match target {
            DataType::Struct(fields) if members.len() > 1 && fields.len() == members.len() => {
                let Field { name, data_type, .. } = &fields[position];
                Ok(Step::Member(position, Box::new(self.plan(written, branch, data_type, &child_path(path, name))?)))
            }
            _ if members.len() == 1 || self.reader.wider_number(&members).is_some() => {
                self.plan(written, branch, target, path)
            }
            _ => Err(mismatch(format_args!("a union of {} types", members.len()), target, path)),
        }
    }

    /// `matches` gives, for each of Spark's `fields`, its position among the `wanted` ones.
    pub fn record(
        &self,
        stored: &[RecordField],
        wanted: &[RecordField],
        fields: &[Field],
        matches: &[Option<usize>],
        path: &str,
    ) -> Result<Step> {
        let by_name: HashMap<_, _> = stored.iter().enumerate().map(|(at, field)| (&field.name, at)).collect();
        let mut steps: Vec<_> = stored.iter().map(|field| (0, Step::Skip(field.id))).collect();
        let mut defaults = Vec::new();
        for (column, (field, position)) in fields.iter().zip(matches).enumerate() {
            let Some(wanted) = position.map(|position| &wanted[position]) else { continue };
            let path = child_path(path, &field.name);
            let source = std::iter::once(&wanted.name).chain(&wanted.aliases).find_map(|name| by_name.get(name));
            if let Some(&at) = source {
                if !matches!(steps[at].1, Step::Skip(_)) {
                    return Err(incompatible(&path, format_args!("another field also reads {}", stored[at].name)));
                }
                steps[at] = (column, self.plan(stored[at].id, wanted.id, &field.data_type, &path)?);
            } else if let Some(bytes) = self.reader.default_of(wanted)? {
                let step = Self { writer: self.reader, ..*self }.plan(wanted.id, wanted.id, &field.data_type, &path)?;
                defaults.push((column, Step::Default(bytes.into(), Box::new(step))));
            } else {
                defaults.push((column, Step::Fail(incompatible(&path, "the data lacks it, and it has no default"))));
            }
        }
        steps.append(&mut defaults);
        Ok(Step::Record(steps.into()))
    }

    fn scalar(&self, from: &Node, to: &Node, target: &DataType, path: &str) -> Result<Step> {
        use DataType::*;
        let natural = scalar_type(to)?;
        let is_misleading = match (&natural, target) {
            (YearMonthInterval(..) | DayTimeInterval(..), Date | Timestamp | TimestampNtz | Time(_)) => true,
            (Date | Timestamp | TimestampNtz, YearMonthInterval(..) | DayTimeInterval(..)) => true,
            (Decimal(precision, scale), Decimal(wanted, wanted_scale)) => precision - scale > wanted - wanted_scale,
            _ => false,
        };
        if is_misleading && !self.mapping.allow_incompatible {
            return Err(misleading_type(shown_path(path), shown_path(path), &natural, target));
        }
        let size = if let Kind::Fixed(size) = from.kind { Some(size) } else { None };
        Ok(match (&to.kind, target) {
            (Kind::Boolean, Boolean) => Step::Boolean,
            (Kind::Float | Kind::Double, Double) | (Kind::Float, Float) => match (&from.kind, &to.kind) {
                (Kind::Double, _) => Step::Double,
                (Kind::Float, _) => Step::Float,
                (_, kind) => Step::WholeAsFloat { narrow: matches!(kind, Kind::Float) },
            },
            (Kind::Int, Double) => Step::WholeAsFloat { narrow: false },
            (Kind::String, text) if text.collation().is_some() => Step::String,
            (Kind::Enum { symbols, default }, text) if text.collation().is_some() => {
                let Kind::Enum { symbols: stored, .. } = &from.kind else { return Err(mismatch("enum", target, path)) };
                let known: std::collections::HashSet<_> = symbols.iter().collect();
                let resolve = |symbol: &std::string::String| match known.get(symbol).copied().or(default.as_ref()) {
                    Some(symbol) => Ok(symbol.clone()),
                    None => Err(incompatible(shown_path(path), format_args!("the enum lacks {symbol}"))),
                };
                Step::Enum(stored.iter().map(resolve).collect())
            }
            (Kind::Bytes | Kind::Fixed(_), Binary) => size.map_or(Step::Bytes, Step::Fixed),
            (_, Decimal(precision, scale)) => {
                let Decimal(_, stored_scale) = natural else { return Err(mismatch(to.name(), target, path)) };
                let plain = if matches!(to.kind, Kind::Long) { Digits::Long } else { Digits::Bytes };
                Step::Decimal {
                    digits: size.map_or(plain, Digits::Fixed),
                    stored_scale,
                    precision: *precision,
                    scale: *scale,
                }
            }
            _ => self.whole_number(to, target).ok_or_else(|| mismatch(to.name(), target, path))?,
        })
    }

    /// Reads an int or a long as a number, a time or an interval.
    fn whole_number(&self, stored: &Node, target: &DataType) -> Option<Step> {
        use DataType::*;
        let calendar = self.mapping.calendar.clone();
        let times = |value: i64, unit: i64| value.checked_mul(unit).ok_or_else(|| malformed("a time is out of range"));
        // A long without a logical type counts milliseconds.
        let unit = |wants_local| match stored.logical {
            Logical::None => Some(MICROS_PER_MILLI),
            Logical::Timestamp { local, micros } if local == wants_local => Some(micros),
            _ => None,
        };
        Some(match (&stored.kind, target) {
            (Kind::Int, Int | Long | YearMonthInterval(..)) => Step::Int,
            (Kind::Long, Long | DayTimeInterval(..)) => Step::Long,
            (Kind::Int, Date) if calendar.is_gregorian() => Step::Int,
            (Kind::Int, Date) => Step::converted(move |day| calendar.read_date(day as i32).map(i64::from)),
            (Kind::Int, TimestampNtz) if stored.logical == Logical::Date => {
                Step::converted(move |day| times(calendar.read_date(day as i32)?.into(), MICROS_PER_DAY))
            }
            (Kind::Long, Date) => Step::converted(|millis| Ok(millis / (MICROS_PER_DAY / MICROS_PER_MILLI))),
            (Kind::Long, Timestamp) => match unit(false)? {
                1 if calendar.is_gregorian() => Step::Long,
                unit => Step::converted(move |count| calendar.read_timestamp(times(count, unit)?)),
            },
            (Kind::Long, TimestampNtz) => match unit(true)? {
                1 => Step::Long,
                unit => Step::converted(move |count| times(count, unit)),
            },
            (Kind::Long, Time(_)) if stored.logical == Logical::TimeMicros => Step::converted(|micros| match micros {
                0..MICROS_PER_DAY => Ok(micros * NANOS_PER_MICRO),
                _ => Err(malformed("a time of day is out of range")),
            }),
            _ => return None,
        })
    }
}

fn is_promotion(from: &Node, to: &Node) -> bool {
    matches!(
        (&from.kind, &to.kind),
        (Kind::Int, Kind::Long)
            | (Kind::Int | Kind::Long, Kind::Float | Kind::Double)
            | (Kind::Float, Kind::Double)
            | (Kind::String, Kind::Bytes)
            | (Kind::Bytes, Kind::String)
    )
}

fn unresolved(from: &Node, wanted: &str, path: &str) -> Step {
    Step::Fail(incompatible(shown_path(path), format_args!("the data's {} cannot be read as {wanted}", from.name())))
}

fn mismatch(avro: impl std::fmt::Display, target: &DataType, path: &str) -> Error {
    incompatible(shown_path(path), format_args!("{avro} cannot be read as {}", target.sql()))
}
