//! Which type values of different types meet in, and which casts are implicit. The rules differ in ANSI mode.

use favilla_common::DataType::{self, *};
use favilla_common::settings::{ANSI_ENABLED, CASE_SENSITIVE, TIMESTAMP_TYPE, TimestampType};
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{Config, Field, Result, names};
use favilla_plan::Expr;
use itertools::Itertools;

use crate::cast::{self, may_give_null};
use crate::{decimal, semantics, settings};

/// What a parameter takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Accepts {
    Type(DataType),
    Any,
    Numeric,
    Integral,
    Decimal,
    AnyTimestamp,
    Time,
    YearMonth,
    DayTime,
    Array,
    Map,
    Struct,
}

impl Accepts {
    pub fn accepts(&self, actual: &DataType) -> bool {
        match self {
            Self::Type(expected) => expected.same_type(actual, false),
            Self::Any => true,
            Self::Numeric => actual.is_numeric(),
            Self::Integral => actual.is_integral(),
            Self::Decimal => matches!(actual, Decimal(..)),
            Self::AnyTimestamp => matches!(actual, Timestamp | TimestampNtz),
            Self::Time => matches!(actual, Time(_)),
            Self::YearMonth => matches!(actual, YearMonthInterval(..)),
            Self::DayTime => matches!(actual, DayTimeInterval(..)),
            Self::Array => matches!(actual, Array(_)),
            Self::Map => matches!(actual, Map(_)),
            Self::Struct => matches!(actual, Struct(_)),
        }
    }

    /// The choices as errors show them: `"INT"`, or `("INT" or "STRING")`.
    pub fn describe(choices: &[Self]) -> std::string::String {
        let name = |choice: &Self| match choice {
            Self::Type(data_type) => data_type.sql(),
            Self::AnyTimestamp => "(TIMESTAMP OR TIMESTAMP WITHOUT TIME ZONE)".into(),
            Self::YearMonth => DataType::YEAR_TO_MONTH.sql(),
            Self::DayTime => DataType::DAY_TO_SECOND.sql(),
            other => format!("{other:?}").to_uppercase(),
        };
        let all = choices.iter().map(|choice| format!("\"{}\"", name(choice))).join(" or ");
        if choices.len() > 1 { format!("({all})") } else { all }
    }

    /// The type that a bare NULL takes.
    fn default_type(&self, config: &Config) -> DataType {
        match self {
            Self::Type(data_type) => data_type.clone(),
            Self::Any => Null,
            Self::Numeric => Double,
            Self::Integral => Int,
            Self::Decimal => decimal::SYSTEM_DEFAULT,
            Self::AnyTimestamp => timestamp_type(config),
            Self::Time => Time(6),
            Self::YearMonth => DataType::YEAR_TO_MONTH,
            Self::DayTime => DataType::DAY_TO_SECOND,
            Self::Array => DataType::array(Null, true),
            Self::Map => DataType::map(Null, Null, true),
            Self::Struct => DataType::structure([]),
        }
    }
}

/// What `TIMESTAMP` means in this session.
pub fn timestamp_type(config: &Config) -> DataType {
    if config.get(TIMESTAMP_TYPE) == TimestampType::WithZone { Timestamp } else { TimestampNtz }
}

pub(crate) fn is_datetime(data_type: &DataType) -> bool {
    matches!(data_type, Date | Timestamp | TimestampNtz)
}

pub(crate) fn is_ansi_interval(data_type: &DataType) -> bool {
    matches!(data_type, YearMonthInterval(..) | DayTimeInterval(..))
}

fn is_atomic(data_type: &DataType) -> bool {
    !data_type.is_nested() && !matches!(data_type, Null | CalendarInterval)
}

/// The type that an argument takes: its own if that is accepted, else the first choice that an implicit cast reaches.
pub fn implicit_type(from: &DataType, choices: &[Accepts], config: &Config) -> Option<DataType> {
    if choices.iter().any(|choice| choice.accepts(from)) {
        return Some(from.clone());
    }
    choices.iter().find_map(|choice| implicit_cast(from, choice, config))
}

fn implicit_cast(from: &DataType, choice: &Accepts, config: &Config) -> Option<DataType> {
    let (ansi, target) = (config.get(ANSI_ENABLED), choice.default_type(config));
    let inner = |from: &DataType, to: &DataType| implicit_type(from, &[Accepts::Type(to.clone())], config);
    let allowed = match (from, choice) {
        (Collated(_), _) if choice.accepts(&String) => false,
        (Collated(_), _) => return implicit_cast(&String, choice, config),
        (_, Accepts::Type(Collated(_))) => (is_atomic(from) && *from != String) || *from == Null,
        (Null, _) => true,
        (_, Accepts::Type(Variant | Spatial(..))) => false,
        (String, Accepts::Numeric | Accepts::Decimal | Accepts::AnyTimestamp | Accepts::Time) => true,
        (String, Accepts::Type(to)) if ansi => is_atomic(to),
        (String, Accepts::Type(to)) => to.is_numeric() || is_datetime(to) || matches!(to, Binary | Time(_)),
        (_, Accepts::Decimal) => return decimal::shape(from).map(|(precision, scale)| Decimal(precision, scale)),
        (Date, Accepts::AnyTimestamp) => true,
        (Time(_), Accepts::Type(to)) if is_datetime(to) => true,
        (_, Accepts::Time) => ansi && is_datetime(from),
        (_, Accepts::Type(String)) => is_atomic(from) || (ansi && *from == CalendarInterval),
        (Array(from), Accepts::Type(Array(to))) => {
            return Some(DataType::array(inner(&from.element, &to.element)?, true));
        }
        (Map(from), Accepts::Type(Map(to))) => {
            return Some(DataType::map(inner(&from.key, &to.key)?, inner(&from.value, &to.value)?, true));
        }
        (_, Accepts::Type(to)) => (from.is_numeric() && to.is_numeric()) || (is_datetime(from) && is_datetime(to)),
        _ => false,
    };
    allowed.then_some(target)
}

/// The position of a numeric type, other than a decimal, in the order of widening.
pub(crate) fn numeric_rank(data_type: &DataType) -> Option<usize> {
    [Byte, Short, Int, Long, Float, Double].iter().position(|candidate| candidate == data_type)
}

/// Whether `decimal` holds every value of `other`, an integer or decimal type.
pub(crate) fn decimal_holds(decimal: &DataType, other: &DataType) -> bool {
    match (decimal, decimal::shape(other)) {
        (Decimal(p1, s1), Some((p2, s2))) => !other.is_floating() && p1 - s1 >= p2 - s2 && *s1 >= s2,
        _ => false,
    }
}

type Rule = fn(&DataType, &DataType, &Config) -> Option<DataType>;

/// The common type that needs no new decimal type and no conversion of strings.
pub fn tightest_type(a: &DataType, b: &DataType, config: &Config) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Decimal(..), _) if b.is_integral() && decimal_holds(a, b) => a.clone(),
        (_, Decimal(..)) if a.is_integral() && decimal_holds(b, a) => b.clone(),
        (Float, other) | (other, Float) if other.is_integral() && config.get(ANSI_ENABLED) => Double,
        _ if numeric_rank(a).is_some() && numeric_rank(b).is_some() => {
            std::cmp::max_by_key(a, b, |data_type| numeric_rank(data_type)).clone()
        }
        (Timestamp, other) | (other, Timestamp) if is_datetime(other) => Timestamp,
        (TimestampNtz, Date) | (Date, TimestampNtz) => TimestampNtz,
        (Spatial(a, _), Spatial(b, _)) if a == b => Spatial(*a, favilla_common::spatial::ANY_SRID),
        (Time(a), Time(b)) => Time(*a.max(b)),
        (YearMonthInterval(a1, a2), YearMonthInterval(b1, b2)) => YearMonthInterval(*a1.min(b1), *a2.max(b2)),
        (DayTimeInterval(a1, a2), DayTimeInterval(b1, b2)) => DayTimeInterval(*a1.min(b1), *a2.max(b2)),
        _ => return nested_type(a, b, config, tightest_type),
    })
}

/// The common type for `UNION`, `CASE`, `coalesce` and the like.
pub fn wider_type(a: &DataType, b: &DataType, config: &Config) -> Option<DataType> {
    if a.is_nested() && b.is_nested() && a != b {
        return nested_type(a, b, config, wider_type);
    }
    wider_type_without_strings(a, b, config).or_else(|| match (a, b) {
        _ if a.collation().is_some() && b.collation().is_some() => None,
        (text @ Collated(_), other) | (other, text @ Collated(_)) => {
            wider_type(&String, other, config).map(|wider| if wider == String { text.clone() } else { wider })
        }
        (String, other) | (other, String) if config.get(ANSI_ENABLED) => ansi_type_for_string(other),
        (String, other) | (other, String) => (is_atomic(other) && !matches!(other, Binary | Boolean)).then_some(String),
        _ => None,
    })
}

/// The common type for `greatest`, `least` and the like.
pub fn wider_type_without_strings(a: &DataType, b: &DataType, config: &Config) -> Option<DataType> {
    if a.is_nested() && b.is_nested() && a != b {
        return nested_type(a, b, config, wider_type_without_strings);
    }
    tightest_type(a, b, config).or_else(|| wider_decimal(a, b, config))
}

pub fn wider_common_type(types: &[DataType], config: &Config) -> Option<DataType> {
    // Outside ANSI mode a string absorbs types that have nothing in common with each other, so strings go first.
    let legacy = !config.get(ANSI_ENABLED);
    let ordered = types.iter().sorted_by_key(|data_type| !(legacy && holds_string(data_type)));
    ordered.into_iter().try_fold(Null, |wider, next| wider_type(&wider, next, config))
}

pub fn wider_common_type_without_strings(types: &[DataType], config: &Config) -> Option<DataType> {
    types.iter().try_fold(Null, |wider, next| wider_type_without_strings(&wider, next, config))
}

fn holds_string(data_type: &DataType) -> bool {
    if let Array(array) = data_type { holds_string(&array.element) } else { data_type.collation().is_some() }
}

/// The type in which ANSI mode combines a string with another type.
pub(crate) fn ansi_type_for_string(other: &DataType) -> Option<DataType> {
    match other {
        _ if other.is_integral() => Some(Long),
        _ if other.is_numeric() => Some(Double),
        _ => (is_atomic(other) && !is_ansi_interval(other)).then(|| other.clone()),
    }
}

fn wider_decimal(a: &DataType, b: &DataType, config: &Config) -> Option<DataType> {
    let ((p1, s1), (p2, s2)) = (decimal::shape(a)?, decimal::shape(b)?);
    if a.is_floating() || b.is_floating() {
        return Some(Double);
    }
    let (whole, scale) = ((p1 - s1).max(p2 - s2), s1.max(s2));
    let kept =
        if config.get(settings::RETAIN_FRACTION_DIGITS) { scale } else { scale.min(MAX_DECIMAL_PRECISION - whole) };
    Some(decimal::bounded((whole + scale).into(), kept.into()))
}

fn nested_type(a: &DataType, b: &DataType, config: &Config, rule: Rule) -> Option<DataType> {
    // The common type of two parts, and whether a cast to it can add NULLs.
    let part = |a: &DataType, b: &DataType| {
        rule(a, b, config).map(|common| (may_give_null(a, &common) || may_give_null(b, &common), common))
    };
    match (a, b) {
        (Array(a), Array(b)) => {
            let (lossy, element) = part(&a.element, &b.element)?;
            Some(DataType::array(element, a.contains_null || b.contains_null || lossy))
        }
        (Map(a), Map(b)) => {
            let ((lossy_key, key), (lossy, value)) = (part(&a.key, &b.key)?, part(&a.value, &b.value)?);
            (!lossy_key).then(|| DataType::map(key, value, a.value_contains_null || b.value_contains_null || lossy))
        }
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let field = |(a, b): (&Field, &Field)| {
                let (lossy, data_type) = part(&a.data_type, &b.data_type)?;
                names::same(&a.name, &b.name, config.get(CASE_SENSITIVE))
                    .then(|| Field::new(a.name.clone(), data_type, a.nullable || b.nullable || lossy))
            };
            a.iter().zip(b.iter()).map(field).collect::<Option<_>>().map(Struct)
        }
        _ => None,
    }
}

/// Whether the types differ at most in nullability and in the names of fields.
pub fn same_structure(a: &DataType, b: &DataType) -> bool {
    let nameless = |data_type: &DataType| {
        data_type.as_nullable().transform(&|part| match part {
            Struct(fields) => DataType::structure(fields.iter().map(|f| Field::new("", f.data_type.clone(), true))),
            other => other,
        })
    };
    a == b || nameless(a) == nameless(b)
}

/// The decimal type that an integer or decimal takes beside a decimal. A literal counts only the digits that it has.
pub(crate) fn operand_decimal(operand: &Expr, config: &Config) -> Option<DataType> {
    let (precision, scale) = decimal::shape(operand.data_type()).filter(|_| !operand.data_type().is_floating())?;
    let literal = operand.as_literal().and_then(|value| value.as_int());
    let literal = literal.filter(|_| *operand.data_type() != Byte && config.get(settings::LITERAL_MINIMUM_PRECISION));
    Some(Decimal(literal.map_or(precision, |n| n.unsigned_abs().max(1).ilog10() as u8 + 1), scale))
}

/// The type in which `<`, `=` and the like compare their sides.
pub fn comparison_type(left: &Expr, right: &Expr, config: &Config) -> Option<DataType> {
    let (a, b) = (left.data_type(), right.data_type());
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if a.collation().is_some() && b.collation().is_some() => None,
        (Collated(_), _) => comparison_type(&Expr::null(String), right, config),
        (_, Collated(_)) => comparison_type(left, &Expr::null(String), config),
        (String, other) | (other, String) if config.get(ANSI_ENABLED) => ansi_type_for_string(other),
        (String, Decimal(_, 1..)) | (Decimal(_, 1..), String) => Some(Double),
        (String, Date | Timestamp) | (Date | Timestamp, String)
            if config.get(settings::DATETIME_COMPARED_AS_STRING) =>
        {
            Some(String)
        }
        (String, other) | (other, String) => (is_atomic(other) && !is_ansi_interval(other)).then(|| other.clone()),
        (Decimal(..), other) | (other, Decimal(..)) if other.is_floating() => Some(Double),
        (Decimal(..), _) | (_, Decimal(..)) => {
            wider_decimal(&operand_decimal(left, config)?, &operand_decimal(right, config)?, config)
        }
        _ => tightest_type(a, b, config).or_else(|| same_structure(a, b).then(|| a.as_nullable())),
    }
}

/// Casts, in the session's mode, to a type that one of these rules has chosen.
pub fn widen(expr: Expr, to: &DataType, config: &Config) -> Result<Expr> {
    if expr.data_type() == to { Ok(expr) } else { cast::build(expr, to, semantics(config)) }
}
