//! Turns ORC's statistics into bounds that a filter can be tested against.

use favilla_binary::calendar::{FIRST_GREGORIAN_DAY, FIRST_MODERN_MICROS};
use favilla_common::{DataType, Value};
use favilla_functions::datetime::{MICROS_PER_DAY, MICROS_PER_MILLI, MICROS_PER_SECOND};
use favilla_functions::{can_up_cast, decimal};
use orc_rust::proto::ColumnStatistics;
use orc_rust::proto::r#type::Kind;

use super::clock::MACHINE;
use super::evolve::carrier;
use super::schema::Wanted;
use super::tail::Tail;
use crate::scan::bounds::Bounds;

/// The versions of Java's writer that first ordered strings by their bytes, and that first got decimals right.
const ORDERED_STRINGS_VERSION: u32 = 1;
const RIGHT_DECIMALS_VERSION: u32 = 7;

/// The bounds of a column, or of the field at `path` in it. `statistics` takes the number of a stored column.
pub fn bounds<'a>(
    tail: &Tail,
    wanted: Option<&Wanted>,
    path: &[usize],
    statistics: &dyn Fn(usize) -> Option<&'a ColumnStatistics>,
) -> Bounds {
    let Some(wanted) = wanted else { return Bounds::exactly(&Value::Null) };
    let Some(own) = statistics(wanted.id) else { return Bounds::UNKNOWN };
    let may_be_null = own.has_null.unwrap_or(true);
    if let [field, rest @ ..] = path {
        let inner = bounds(tail, wanted.children[*field].as_deref(), rest, statistics);
        return Bounds { may_be_null: may_be_null || inner.may_be_null, ..inner };
    }
    let (from, to) = (&wanted.stored, &carrier(&wanted.target));
    let is_wider =
        (from.is_integral() && to.is_integral() || from.is_floating() && to.is_floating()) && can_up_cast(from, to);
    // Other conversions may change the order or give NULL.
    if from != to && !is_wider && !to.is_nested() {
        return Bounds::UNKNOWN;
    }
    let (min, max) = range(tail, wanted, own).unwrap_or((Value::Null, Value::Null));
    Bounds { min, max, may_be_null, may_have_value: own.number_of_values != Some(0) }
}

fn range(tail: &Tail, wanted: &Wanted, statistics: &ColumnStatistics) -> Option<(Value, Value)> {
    let is_since = |version| tail.footer.writer() != 0 || tail.postscript.writer_version() >= version;
    Some(match (wanted.kind, &wanted.target) {
        (Kind::Boolean, _) => {
            let (trues, all) = (*statistics.bucket_statistics.as_ref()?.count.first()?, statistics.number_of_values?);
            (Value::Boolean(trues == all), Value::Boolean(trues > 0))
        }
        (Kind::Byte | Kind::Short | Kind::Int | Kind::Long, _) => {
            let range = statistics.int_statistics.as_ref()?;
            (Value::Int(range.minimum?), Value::Int(range.maximum?))
        }
        // A NaN makes some writers' bounds wrong, and shows in the sum.
        (Kind::Float | Kind::Double, _) => {
            let range = statistics.double_statistics.as_ref().filter(|range| !range.sum().is_nan())?;
            (Value::float(range.minimum?), Value::float(range.maximum?))
        }
        (Kind::String | Kind::Varchar, DataType::String) if is_since(ORDERED_STRINGS_VERSION) => {
            let range = statistics.string_statistics.as_ref()?;
            // Java puts U+FFFD for bytes that are not UTF-8.
            let end = |exact: &Option<String>, loose: &Option<String>| {
                let text = exact.as_deref().or(loose.as_deref()).filter(|text| text.chars().all(|c| c < '\u{fffd}'));
                text.map_or(Value::Null, |text| Value::String(text.into()))
            };
            (end(&range.minimum, &range.lower_bound), end(&range.maximum, &range.upper_bound))
        }
        (Kind::Decimal, &DataType::Decimal(precision, scale)) if is_since(RIGHT_DECIMALS_VERSION) => {
            let range = statistics.decimal_statistics.as_ref()?;
            let end = |text: &Option<String>| decimal::parse(text.as_ref()?, precision, scale).ok().map(Value::Decimal);
            (end(&range.minimum)?, end(&range.maximum)?)
        }
        (Kind::Date, _) => {
            let range = statistics.date_statistics.as_ref().filter(|range| range.minimum() >= FIRST_GREGORIAN_DAY)?;
            (Value::Int(range.minimum?.into()), Value::Int(range.maximum?.into()))
        }
        (Kind::Timestamp | Kind::TimestampInstant, _) => {
            // These are milliseconds on the wall clock, and may be off by the rounding of a negative second.
            let range = statistics.timestamp_statistics.as_ref()?;
            let slack = 2 * if MACHINE.fixed_offset() == Some(0) { MICROS_PER_SECOND } else { MICROS_PER_DAY };
            let end = |millis: Option<i64>, slack| millis?.checked_mul(MICROS_PER_MILLI)?.checked_add(slack);
            let min = end(range.minimum_utc, -slack).filter(|&min| min >= FIRST_MODERN_MICROS)?;
            (Value::Int(min), Value::Int(end(range.maximum_utc, slack)?))
        }
        _ => return None,
    })
}
