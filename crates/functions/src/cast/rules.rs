//! Which casts exist in each mode, and which can lose something.

use favilla_common::DataType::{self, *};
use favilla_common::spatial::ANY_SRID;
use favilla_common::spatial::SpatialKind::{Geography, Geometry};
use favilla_plan::EvalMode;

use crate::coercion::{decimal_holds, is_ansi_interval, is_datetime, numeric_rank};
use crate::variant;

pub fn can_cast(from: &DataType, to: &DataType, mode: EvalMode) -> bool {
    let legacy = mode == EvalMode::Legacy;
    let is_exact = |data_type: &DataType| data_type.is_numeric() && !data_type.is_floating();
    let part = |from: &DataType, from_nullable: bool, to: &DataType, to_nullable: bool| {
        can_cast(from, to, mode)
            && (to_nullable || !(from_nullable || (mode != EvalMode::Ansi && may_give_null(from, to))))
    };
    match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        (Collated(_) | DeclaredText(..), _) => can_cast(&String, to, mode),
        (_, Collated(_) | DeclaredText(..)) => can_cast(from, &String, mode),
        (Spatial(Geography, a), Spatial(Geometry, b)) | (Spatial(Geometry, a), Spatial(Geography, b)) => a == b,
        (Spatial(..), _) | (_, Spatial(..)) => can_up_cast(from, to),
        (_, String | Char(_) | Varchar(_)) => true,
        (UserDefined(_), _) | (_, UserDefined(_)) => from.same_type(to, true),
        (Variant, _) => variant::converts(to, true),
        (_, Variant) => variant::converts(from, false),
        (String, _) => !to.is_nested() && *to != Null,
        (Array(a), Array(b)) => part(&a.element, a.contains_null, &b.element, b.contains_null),
        (Map(a), Map(b)) => {
            part(&a.key, false, &b.key, false) && part(&a.value, a.value_contains_null, &b.value, b.value_contains_null)
        }
        (Struct(a), Struct(b)) => {
            let mut pairs = a.iter().zip(b.iter());
            a.len() == b.len() && pairs.all(|(a, b)| part(&a.data_type, a.nullable, &b.data_type, b.nullable))
        }
        (Time(_), Time(_)) | (YearMonthInterval(..), YearMonthInterval(..)) => true,
        (DayTimeInterval(..), DayTimeInterval(..)) => true,
        (Time(_), Timestamp | TimestampNtz) | (Timestamp | TimestampNtz, Time(_)) => true,
        (Time(_) | YearMonthInterval(..) | DayTimeInterval(..), _) => is_exact(to),
        _ if is_ansi_interval(to) => is_exact(from),
        _ if is_datetime(from) && is_datetime(to) => true,
        (_, Binary) => legacy && from.is_integral(),
        (Date | Timestamp, Boolean) | (Boolean, Timestamp) => legacy,
        (Date, _) => legacy && to.is_numeric(),
        (Boolean | Timestamp, _) => to.is_numeric(),
        _ => from.is_numeric() && (to.is_numeric() || matches!(to, Boolean | Timestamp)),
    }
}

/// Whether Spark takes the cast for one that loses nothing.
pub fn can_up_cast(from: &DataType, to: &DataType) -> bool {
    let part =
        |from, from_nullable: bool, to, to_nullable: bool| can_up_cast(from, to) && (to_nullable || !from_nullable);
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (Date | TimestampNtz | Long, Timestamp) | (Date | Timestamp, TimestampNtz) | (Timestamp, Long) => {
            true
        }
        (Collated(_) | DeclaredText(..), _) => can_up_cast(&String, to),
        (_, Collated(_) | DeclaredText(..)) => can_up_cast(from, &String),
        (Spatial(a, _), Spatial(b, ANY_SRID)) => a == b,
        (_, String) => !from.is_nested() && !from.is_spatial(),
        (_, Decimal(..)) => decimal_holds(to, from),
        (Decimal(precision, 0), _) if to.is_integral() => {
            crate::decimal::shape(to).is_some_and(|(p, _)| *precision < p.min(19))
        }
        (YearMonthInterval(..), YearMonthInterval(..)) | (DayTimeInterval(..), DayTimeInterval(..)) => true,
        (Array(a), Array(b)) => part(&a.element, a.contains_null, &b.element, b.contains_null),
        (Map(a), Map(b)) => {
            can_up_cast(&a.key, &b.key) && part(&a.value, a.value_contains_null, &b.value, b.value_contains_null)
        }
        (Struct(a), Struct(b)) => {
            let mut pairs = a.iter().zip(b.iter());
            a.len() == b.len() && pairs.all(|(a, b)| part(&a.data_type, a.nullable, &b.data_type, b.nullable))
        }
        _ => numeric_rank(from).is_some() && numeric_rank(from) < numeric_rank(to),
    }
}

/// Whether Spark reports the result as nullable when the input is not.
pub(crate) fn may_give_null(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => false,
        (Collated(_) | DeclaredText(..), _) => may_give_null(&String, to),
        (_, Collated(_) | DeclaredText(..)) => may_give_null(from, &String),
        (Variant, _) => true,
        (Null, _) | (String, Binary) | (_, String) | (Timestamp, Date) | (Date, Timestamp) => false,
        (String | Date, _) | (_, Date | CalendarInterval) => true,
        (Timestamp, Byte | Short | Int) | (Time(_), Byte | Short) | (Float | Double, Timestamp) => true,
        (Boolean, Decimal(precision, scale)) => precision == scale,
        (Decimal(p1, s1), Decimal(p2, s2)) if p2 - s2 > p1 - s1 => false,
        (_, Decimal(..)) => !decimal_holds(to, from),
        (Float | Double | Decimal(..), _) => to.is_integral(),
        _ => false,
    }
}

/// Whether some value raises an error.
pub(crate) fn can_fail(from: &DataType, to: &DataType, mode: EvalMode) -> bool {
    match mode {
        _ if from == to || *from == Null || to.collation().is_some() => false,
        EvalMode::Try => false,
        EvalMode::Legacy => to.is_nested() || matches!(from, Variant | Spatial(..)) || raises_in_legacy_mode(from, to),
        EvalMode::Ansi => !(from.is_numeric() && to.is_numeric() && (to.is_floating() || can_up_cast(from, to))),
    }
}

pub(super) fn raises_in_legacy_mode(from: &DataType, to: &DataType) -> bool {
    is_ansi_interval(from) || is_ansi_interval(to) || (is_datetime(from) && is_datetime(to))
}
