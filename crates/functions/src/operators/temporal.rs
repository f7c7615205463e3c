//! Arithmetic that involves a date or a timestamp, and the scaling of intervals.

use arrow::datatypes::IntervalMonthDayNano;
use favilla_common::DataType::*;
use favilla_common::settings::ANSI_ENABLED;
use favilla_common::types::IntervalUnit::{Day, Hour, Second};

use super::arithmetic::{Operator, promote_strings};
use crate::coercion::{self, is_datetime};
use crate::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_DAY, NANOS_PER_MICRO};
use crate::prelude::*;
use crate::{decimal, errors, rows};

/// `None` if the operands are to have one type, as numbers and sums of intervals do.
pub(super) fn resolve(call: &mut Invocation, operator: Operator) -> Result<Option<Expr>> {
    let (left, right) = (call.data_type(0), call.data_type(1));
    let is_sum = matches!(operator, Operator::Add | Operator::Subtract);
    if is_sum && let Some(expr) = on_times(call, operator)? {
        return Ok(Some(expr));
    }
    // Only a sum or a product may have its operands the other way round.
    let swaps = match operator {
        Operator::Add if is_datetime(&left) => false,
        Operator::Add => is_datetime(&right) || (is_span(&left) && !is_span(&right) && right != Null),
        Operator::Multiply => is_interval(&right) && !is_interval(&left),
        _ => false,
    };
    let (left, right) = if swaps { (right, left) } else { (left, right) };
    let is_temporal = match (&left, &right) {
        _ if matches!(operator, Operator::Multiply | Operator::Divide) => is_interval(&left),
        (Null | DayTimeInterval(..), DayTimeInterval(..)) | (Null | CalendarInterval, CalendarInterval) => false,
        _ if is_span(&right) => is_sum,
        _ => is_sum && (is_datetime(&left) || (operator == Operator::Subtract && is_datetime(&right))),
    };
    if !is_temporal {
        return Ok(None);
    }
    if swaps {
        call.args.swap(0, 1);
    }
    let subtracts = operator == Operator::Subtract;
    Ok(Some(match (&left, &right) {
        _ if !is_sum => scale(call, operator)?,
        (Date, DayTimeInterval(Day, Day)) => add_days(call, subtracts)?,
        (_, Null) if !subtracts => {
            call.cast(1, &DataType::DAY_TO_SECOND)?;
            shift(call, operator)?
        }
        _ if is_interval(&right) => shift(call, operator)?,
        (Timestamp | TimestampNtz, _) | (_, Timestamp | TimestampNtz) if subtracts => timestamp_difference(call)?,
        (_, Date | Null) if subtracts => date_difference(call)?,
        (_, String) if subtracts && call.config.get(ANSI_ENABLED) => date_difference(call)?,
        (Date, _) => add_days(call, subtracts)?,
        _ => return Ok(None),
    }))
}

/// Moves a time of day by an interval, or subtracts one from another.
fn on_times(call: &mut Invocation, operator: Operator) -> Result<Option<Expr>> {
    let subtracts = operator == Operator::Subtract;
    let is_difference = match (call.data_type(0), call.data_type(1)) {
        (Time(_), Time(_) | Null) | (Null, Time(_)) if subtracts => true,
        (Time(_), String) | (String, Time(_)) if subtracts && call.config.get(ANSI_ENABLED) => true,
        (Time(_), DayTimeInterval(..) | Null) => false,
        (DayTimeInterval(..) | Null, Time(_)) if !subtracts => {
            call.args.swap(0, 1);
            false
        }
        _ => return Ok(None),
    };
    call.label = Some(format!("{} {} {}", call.args[0].label, operator.symbol(), call.args[1].label));
    let time = call.expect(0, &[Accepts::Time])?;
    let other = call.expect(1, &[if is_difference { Accepts::Time } else { Accepts::DayTime }])?;
    if is_difference {
        return Ok(Some(call.build("time_between", DayTimeInterval(Hour, Second), true)));
    } else if subtracts {
        call.args[1].expr = call.rewrite("negative", [call.expr(1)])?;
    }
    let result = if matches!((&time, other), (Time(..6), DayTimeInterval(_, Second))) { Time(6) } else { time };
    Ok(Some(call.build("plus_interval", result, true)))
}

#[function("plus_interval(time, day_time) -> time", internal)]
fn time_plus_interval(nanos: i64, micros: i64, mode: EvalMode) -> Result<Option<i64>> {
    match nanos.saturating_add(micros.saturating_mul(NANOS_PER_MICRO)) {
        sum @ 0..NANOS_PER_DAY => Ok(Some(sum)),
        _ if mode == EvalMode::Try => Ok(None),
        _ => Err(errors::datetime_overflow("move a time of day past midnight")),
    }
}

#[function("time_between(time, time) -> day_time", internal)]
fn times_between(end: i64, start: i64) -> i64 {
    (end - start) / NANOS_PER_MICRO
}

/// Whether adding this to anything else makes that a moment in time.
fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DayTimeInterval(..) | CalendarInterval)
}

fn is_interval(data_type: &DataType) -> bool {
    coercion::is_ansi_interval(data_type) || *data_type == CalendarInterval
}

fn build(call: &Invocation, kernel: &str, data_type: DataType) -> Expr {
    call.build(kernel, data_type, call.any_nullable())
}

fn add_days(call: &mut Invocation, subtracts: bool) -> Result<Expr> {
    let (date, days) = (&call.args[0].label, &call.args[1].label);
    call.label = Some(match (is_interval(&call.data_type(1)), subtracts) {
        (true, false) => format!("date_add({date}, extractansiintervaldays({days}))"),
        (true, true) => format!("date_add({date}, (- extractansiintervaldays({days})))"),
        (false, false) => format!("date_add({date}, {days})"),
        (false, true) => format!("date_sub({date}, {days})"),
    });
    promote_strings(call)?;
    if !matches!(call.data_type(1), DayTimeInterval(..) | Null) {
        call.require(1, &[Int, Short, Byte].map(Accepts::Type))?;
    }
    call.cast(1, &Int)?;
    Ok(build(call, if subtracts { "date_minus_days" } else { "date_plus_days" }, Date))
}

/// Adds an interval to a date, a timestamp or a string, or subtracts it.
fn shift(call: &mut Invocation, operator: Operator) -> Result<Expr> {
    call.label = Some(format!("{} {} {}", call.args[0].label, operator.symbol(), call.args[1].label));
    if operator == Operator::Subtract {
        call.args[1].expr = call.rewrite("negative", [call.expr(1)])?;
    }
    let (original, by) = (call.data_type(0), call.data_type(1));
    if original == Date && !matches!(by, DayTimeInterval(..)) {
        return Ok(build(call, "plus_interval", Date));
    }
    let moment = if is_datetime(&original) && original != Date { original.clone() } else { Timestamp };
    refuse_times(call)?;
    call.coerce(0, &moment)?;
    let sum = build(call, "plus_interval", moment);
    if is_datetime(&original) { Ok(sum) } else { coercion::widen(sum, &original, call.config) }
}

/// A time of day is cast to a timestamp for most functions, but not for these operators.
fn refuse_times(call: &Invocation) -> Result<()> {
    let mut times = call.all().filter(|position| matches!(call.data_type(*position), Time(_)));
    times.try_for_each(|position| call.require(position, &[Accepts::AnyTimestamp]).map(drop))
}

fn timestamp_difference(call: &mut Invocation) -> Result<Expr> {
    let (left, right) = (call.data_type(0), call.data_type(1));
    let common = if left == Timestamp || right == Timestamp { Timestamp } else { TimestampNtz };
    if !call.config.get(ANSI_ENABLED)
        && let Some(position) = [left, right].iter().position(|operand| *operand == String)
    {
        call.require(position, &[Accepts::AnyTimestamp])?;
    }
    refuse_times(call)?;
    call.coerce(0, &common)?;
    call.coerce(1, &common)?;
    Ok(build(call, "time_between", DataType::DAY_TO_SECOND))
}

fn date_difference(call: &mut Invocation) -> Result<Expr> {
    call.coerce(0, &Date)?;
    call.coerce(1, &Date)?;
    Ok(build(call, "time_between", DayTimeInterval(Day, Day)))
}

/// Multiplies or divides an interval by a number.
fn scale(call: &mut Invocation, operator: Operator) -> Result<Expr> {
    let (interval, factor, divides) = (&call.args[0].label, &call.args[1].label, operator == Operator::Divide);
    if call.data_type(0) == CalendarInterval {
        let name = if divides { "divide_interval" } else { "multiply_interval" };
        call.label = Some(format!("{name}({interval}, {factor})"));
        call.coerce(1, &Double)?;
        return Ok(call.build(name, CalendarInterval, true));
    }
    call.label = Some(format!("({interval} {} {factor})", operator.symbol()));
    match call.expect(1, &[Accepts::Numeric])? {
        Decimal(..) => {}
        factor => call.cast(1, if factor.is_floating() { &Double } else { &Long })?,
    }
    let result = if matches!(call.data_type(0), YearMonthInterval(..)) {
        DataType::YEAR_TO_MONTH
    } else {
        DataType::DAY_TO_SECOND
    };
    Ok(build(call, if divides { "interval_over" } else { "interval_times" }, result))
}

/// Raises the error in any mode but try mode.
fn in_range<T>(value: Option<T>, mode: EvalMode) -> Result<Option<T>> {
    match value {
        None if mode != EvalMode::Try => Err(errors::plain_overflow("The result is out of range.")),
        value => Ok(value),
    }
}

#[function("date_plus_days(date, int) -> date", internal)]
fn date_plus_days(date: i32, days: i32) -> i32 {
    date.wrapping_add(days)
}

#[function("date_minus_days(date, int) -> date", internal)]
fn date_minus_days(date: i32, days: i32) -> i32 {
    date.wrapping_sub(days)
}

#[function("plus_interval(date, year_month) -> date", internal)]
fn date_plus_months(date: i32, months: i32, mode: EvalMode) -> Result<Option<i32>> {
    in_range(datetime::add_months(date, months), mode)
}

#[function("plus_interval(date, interval) -> date", internal)]
fn date_plus_interval(date: i32, by: IntervalMonthDayNano, zone: &Zone, mode: EvalMode) -> Result<Option<i32>> {
    let sum = match (by.nanoseconds, mode) {
        (0, _) => datetime::add_months(date, by.months).and_then(|date| date.checked_add(by.days)),
        (_, EvalMode::Ansi) => return Err(errors::time_added_to_date()),
        (micros, _) => {
            let sum = zone.join(date.into(), 0).and_then(|start| zone.add(start, by.months, by.days.into(), micros));
            sum.map(|instant| zone.split(instant).0)
        }
    };
    in_range(sum, mode)
}

/// The zone whose calendar the first argument follows.
fn zone_of<'a>(args: &Args<'a>) -> &'a Zone {
    static UTC: Zone = Zone::UTC;
    if *args.data_type(0) == Timestamp { args.zone } else { &UTC }
}

#[function(
    "plus_interval(timestamp, year_month) -> same",
    "plus_interval(timestamp_ntz, year_month) -> same",
    internal
)]
fn timestamp_plus_months(instant: i64, months: i32, args: &Args) -> Result<Option<i64>> {
    in_range(zone_of(args).add(instant, months, 0, 0), args.mode())
}

#[function("plus_interval(timestamp, day_time) -> same", "plus_interval(timestamp_ntz, day_time) -> same", internal)]
fn timestamp_plus_time(instant: i64, micros: i64, args: &Args) -> Result<Option<i64>> {
    in_range(zone_of(args).add_day_time(instant, micros), args.mode())
}

#[function("plus_interval(timestamp, interval) -> same", "plus_interval(timestamp_ntz, interval) -> same", internal)]
fn timestamp_plus_interval(instant: i64, by: IntervalMonthDayNano, args: &Args) -> Result<Option<i64>> {
    in_range(zone_of(args).add(instant, by.months, by.days.into(), by.nanoseconds), args.mode())
}

#[function("time_between(date, date) -> day_time", internal)]
fn dates_between(end: i32, start: i32, mode: EvalMode) -> Result<Option<i64>> {
    in_range((i64::from(end) - i64::from(start)).checked_mul(MICROS_PER_DAY), mode)
}

/// Subtracts the times on the wall clock, so a change of offset between them does not count.
#[function(
    "time_between(timestamp, timestamp) -> day_time",
    "time_between(timestamp_ntz, timestamp_ntz) -> day_time",
    internal
)]
fn timestamps_between(end: i64, start: i64, args: &Args) -> Result<Option<i64>> {
    let shift = i64::from(zone_of(args).offset_at(end) - zone_of(args).offset_at(start)) * MICROS_PER_SECOND;
    in_range(end.checked_sub(start).and_then(|elapsed| elapsed.checked_add(shift)), args.mode())
}

#[kernel("interval_times")]
fn interval_times(args: &Args) -> Result<ArrayRef> {
    scale_interval(args, false)
}

#[kernel("interval_over")]
fn interval_over(args: &Args) -> Result<ArrayRef> {
    scale_interval(args, true)
}

/// Rounds half up to whole months or microseconds.
fn scale_interval(args: &Args, divides: bool) -> Result<ArrayRef> {
    match *args.data_type(1) {
        Long => scale_by(args, |amount, factor: i64| match factor {
            _ if !divides => Ok(amount.checked_mul(factor)),
            0 => Err(errors::interval_divided_by_zero()),
            -1 if amount == minimum(args) => Err(errors::interval_overflow_in("try_divide")),
            _ => {
                let rounds_up = (amount % factor).unsigned_abs() >= factor.unsigned_abs().div_ceil(2);
                Ok(Some(amount / factor + i64::from(rounds_up) * amount.signum() * factor.signum()))
            }
        }),
        Decimal(_, scale) => scale_by(args, |amount, digits: i128| {
            let product = || {
                let product = decimal::widen(amount.into(), 0)?.checked_mul(decimal::widen(digits, 0)?)?;
                decimal::divide_wide(product, decimal::widen(1, scale.into())?).to_i128()
            };
            let result = match digits {
                _ if !divides => product(),
                0 => return Err(errors::interval_divided_by_zero()),
                _ => decimal::divide(amount.into(), digits, scale.into()),
            };
            Ok(result.and_then(|result| result.try_into().ok()))
        }),
        _ => scale_by(args, |amount, factor: f64| {
            if divides && factor == 0.0 {
                return Err(errors::interval_divided_by_zero());
            }
            let result = if divides { amount as f64 / factor } else { amount as f64 * factor }.round();
            Ok((i64::MIN as f64..i64::MAX as f64).contains(&result).then_some(result as i64))
        }),
    }
}

/// `scale` gives `None` on overflow.
fn scale_by<'a, F: rows::Parameter<'a>>(
    args: &Args<'a>,
    scale: impl Fn(i64, F) -> Result<Option<i64>>,
) -> Result<ArrayRef> {
    let factors = args.reader::<F>(1);
    let scaled = |amount: i64, row: usize| {
        let fitting = |result: Option<i64>| result.filter(|result| (minimum(args)..=!minimum(args)).contains(result));
        let result = scale(amount, factors.get(row))
            .and_then(|result| fitting(result).ok_or_else(|| errors::plain_overflow("The interval overflows.")));
        rows::tolerate(args, false, result.map(Some))
    };
    if matches!(args.result_type(), YearMonthInterval(..)) {
        let months = args.reader::<i32>(0);
        return rows::collect(args, args.nulls(), |row| Ok(scaled(months.get(row).into(), row)?.map(|n| n as i32)));
    }
    let micros = args.reader::<i64>(0);
    rows::collect(args, args.nulls(), |row| scaled(micros.get(row), row))
}

fn minimum(args: &Args) -> i64 {
    if matches!(args.result_type(), YearMonthInterval(..)) { i32::MIN.into() } else { i64::MIN }
}

#[function("multiply_interval(interval, double) -> interval", internal)]
fn multiply_interval(
    interval: IntervalMonthDayNano,
    factor: f64,
    mode: EvalMode,
) -> Result<Option<IntervalMonthDayNano>> {
    scale_parts(interval, |part| part * factor, mode)
}

#[function("divide_interval(interval, double) -> interval", internal)]
fn divide_interval(
    interval: IntervalMonthDayNano,
    divisor: f64,
    mode: EvalMode,
) -> Result<Option<IntervalMonthDayNano>> {
    match mode {
        _ if divisor != 0.0 => scale_parts(interval, |part| part / divisor, mode),
        EvalMode::Ansi => Err(errors::interval_divided_by_zero()),
        _ => Ok(None),
    }
}

/// A fraction of a month is dropped, and a fraction of a day becomes time.
fn scale_parts(
    interval: IntervalMonthDayNano,
    scale: impl Fn(f64) -> f64,
    mode: EvalMode,
) -> Result<Option<IntervalMonthDayNano>> {
    let (months, days) = (scale(interval.months.into()), scale(interval.days.into()));
    let micros = scale(interval.nanoseconds as f64) + MICROS_PER_DAY as f64 * (days - f64::from(days as i32));
    let fits = mode == EvalMode::Legacy || [months, days].iter().all(|part| i32::try_from(*part as i64).is_ok());
    in_range(fits.then(|| IntervalMonthDayNano::new(months as i32, days as i32, (micros + 0.5).floor() as i64)), mode)
}
