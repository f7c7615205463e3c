//! `extract`, which picks a field by name.

use arrow::datatypes::IntervalMonthDayNano;
use favilla_common::types::IntervalUnit;
use favilla_functions::datetime::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};
use favilla_functions::errors::argument_not_foldable;
use favilla_functions::prelude::*;
use favilla_functions::rows;

use super::errors::invalid_extract_field;

/// Each field's spellings, the function that takes it from a date or a timestamp, and its unit in an interval.
const FIELDS: [(&str, &str, Option<IntervalUnit>); 12] = [
    ("YEAR Y YEARS YR YRS", "year", Some(IntervalUnit::Year)),
    ("YEAROFWEEK", "yearofweek", None),
    ("QUARTER QTR", "quarter", None),
    ("MONTH MON MONS MONTHS", "month", Some(IntervalUnit::Month)),
    ("WEEK W WEEKS", "weekofyear", None),
    ("DAY D DAYS", "dayofmonth", Some(IntervalUnit::Day)),
    ("DAYOFWEEK DOW", "dayofweek", None),
    ("DAYOFWEEK_ISO DOW_ISO", "dayofweek_iso", None),
    ("DOY", "dayofyear", None),
    ("HOUR H HOURS HR HRS", "hour", Some(IntervalUnit::Hour)),
    ("MINUTE M MIN MINS MINUTES", "minute", Some(IntervalUnit::Minute)),
    ("SECOND S SEC SECONDS SECS", "second_with_fraction", Some(IntervalUnit::Second)),
];

/// Returns a field of a date, a timestamp, a time or an interval. Seconds keep their fraction.
///
/// ```sql
/// SELECT extract(DOY FROM DATE '2031-02-09'); -- 40
/// SELECT date_part('doy', DATE '2031-02-09'); -- 40
/// ```
#[resolver("extract", "date_part", "datepart")]
fn extract(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    if call.name != "date_part" {
        call.label = Some(format!("{}({} FROM {})", call.name, call.args[0].label, call.args[1].label));
    }
    let field = match call.try_constant(0)? {
        Some(Value::Null) if matches!(call.data_type(0), DataType::Null | DataType::String) => {
            return Ok(Expr::null(DataType::Double));
        }
        Some(Value::String(field)) => field,
        _ => return Err(argument_not_foldable(call.name, "field", &DataType::String)),
    };
    let invalid = || invalid_extract_field(&field, &call.args[1].label);
    let is_named = |spellings: &str| spellings.split(' ').any(|spelling| spelling.eq_ignore_ascii_case(&field));
    let (_, function, unit) = FIELDS.into_iter().find(|(spellings, ..)| is_named(spellings)).ok_or_else(invalid)?;
    let unit = match call.data_type(1) {
        DataType::YearMonthInterval(first, last) | DataType::DayTimeInterval(first, last) => {
            unit.filter(|unit| (first..=last).contains(unit))
        }
        DataType::CalendarInterval => unit,
        DataType::Time(_) if unit.is_none_or(|unit| unit < IntervalUnit::Hour) => None,
        DataType::Time(digits) if unit == Some(IntervalUnit::Second) => {
            let data_type = DataType::Decimal(2 + digits, digits);
            return Ok(call.build_with("seconds_of_time", vec![call.expr(1)], data_type, true));
        }
        _ => return call.rewrite(function, [call.expr(1)]),
    };
    let unit = unit.ok_or_else(invalid)?;
    let data_type = match unit {
        IntervalUnit::Year | IntervalUnit::Day => DataType::Int,
        IntervalUnit::Second => DataType::Decimal(8, 6),
        _ => DataType::Byte,
    };
    let arguments = vec![call.expr(1), Expr::literal(unit.name(), DataType::String)];
    Ok(call.build_with("interval_field", arguments, data_type, call.nullable(1)))
}

#[kernel("interval_field")]
fn interval_field(args: &Args) -> Result<ArrayRef> {
    match args.data_type(0) {
        DataType::YearMonthInterval(..) => {
            let months = args.reader::<i32>(0);
            field_of(args, |row| IntervalMonthDayNano::new(months.get(row), 0, 0))
        }
        DataType::DayTimeInterval(..) => {
            let micros = args.reader::<i64>(0);
            field_of(args, |row| IntervalMonthDayNano::new(0, 0, micros.get(row)))
        }
        _ => {
            let intervals = args.reader::<IntervalMonthDayNano>(0);
            field_of(args, |row| intervals.get(row))
        }
    }
}

fn field_of(args: &Args, interval: impl Fn(usize) -> IntervalMonthDayNano) -> Result<ArrayRef> {
    let micros = |row| interval(row).nanoseconds;
    let small = |field: &dyn Fn(usize) -> i64| rows::collect(args, args.nulls(), |row| Ok(Some(field(row) as i8)));
    match args.reader::<&str>(1).get(0) {
        "year" => rows::collect(args, args.nulls(), |row| Ok(Some(interval(row).months / 12))),
        "month" => small(&|row| (interval(row).months % 12).into()),
        "day" => rows::collect(args, args.nulls(), |row| {
            Ok(Some(interval(row).days.wrapping_add((micros(row) / MICROS_PER_DAY) as i32)))
        }),
        "hour" => small(&|row| micros(row) / MICROS_PER_HOUR % 24),
        "minute" => small(&|row| micros(row) / MICROS_PER_MINUTE % 60),
        _ => rows::collect(args, args.nulls(), |row| Ok(Some(i128::from(micros(row) % MICROS_PER_MINUTE)))),
    }
}
