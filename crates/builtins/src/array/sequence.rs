//! `sequence`, over integers, dates and timestamps.

use arrow::buffer::OffsetBuffer;
use arrow::datatypes::IntervalMonthDayNano;
use favilla_common::Error;
use favilla_functions::arrays;
use favilla_functions::coercion::wider_common_type;
use favilla_functions::datetime::MICROS_PER_DAY;
use favilla_functions::errors::datetime_overflow;
use favilla_functions::prelude::*;
use itertools::Itertools;

use super::lists::{check_length, is_valid};

favilla_common::conditions! {
    wrong_types(sqlExpr: Quoted, functionName: Id, startType: Text, stepType: Text, otherStartType: Text)
        = Analysis, "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs bounds of {startType} with a step of {stepType}, or else only {otherStartType} values.";

    endless(start: Text, stop: Text, step: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3243", "",
        "Steps of {step} never lead from {start} to {stop}.";

    step_below_a_day(intervalType: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3242", "",
        "A sequence of dates needs an {intervalType} of at least a day as its step.";
}

/// The integers, dates or timestamps from `start` to `stop`, both included. The step defaults to 1 or to a day, in the
/// direction of `stop`.
///
/// ```sql
/// SELECT sequence(3, 1), sequence(0, 5, 2); -- [3, 2, 1], [0, 2, 4]
/// ```
#[resolver("sequence")]
fn sequence(call: &mut Invocation) -> Result<Expr> {
    use DataType::*;
    call.arity(2..=3)?;
    let is_interval = |at| matches!(call.data_type(at), YearMonthInterval(..) | DayTimeInterval(..) | CalendarInterval);
    let has_interval = call.args.len() == 3 && is_interval(2);
    let alike = if has_interval { 0..2 } else { call.all() };
    let element = wider_common_type(&alike.clone().map(|at| call.data_type(at)).collect_vec(), call.config);
    let element = element.filter(|element| match element {
        Date | Timestamp | TimestampNtz => alike.len() == 2,
        other => other.is_integral() && !has_interval,
    });
    let element = element.ok_or_else(|| wrong_arguments(call))?;
    // Integers of every width are made as `bigint`.
    let made = if element.is_integral() { Long } else { element.clone() };
    alike.into_iter().try_for_each(|position| call.cast(position, &made))?;
    let sequence = call.build(call.name, DataType::array(made, false), call.any_nullable());
    if element == Long || !element.is_integral() {
        return Ok(sequence);
    }
    Ok(call.build_with("narrow_sequence", vec![sequence], DataType::array(element, false), call.any_nullable()))
}

fn wrong_arguments(call: &Invocation) -> Error {
    let bounds = Accepts::describe(&[DataType::Timestamp, DataType::TimestampNtz, DataType::Date].map(Accepts::Type));
    let steps = Accepts::describe(&[Accepts::Type(DataType::CalendarInterval), Accepts::YearMonth, Accepts::DayTime]);
    wrong_types(call.sql(), call.name, bounds, steps, "\"INTEGRAL\"")
}

/// Unlike a cast, it leaves the elements non-nullable: they lie between two values of the narrow type.
#[kernel("narrow_sequence")]
fn narrow(args: &Args) -> Result<ArrayRef> {
    Ok(arrow::compute::cast(&args.array(0)?, &favilla_common::layout::arrow_type(args.result_type()))?)
}

#[kernel("sequence")]
fn make_sequences(args: &Args) -> Result<ArrayRef> {
    let (nulls, mut values, mut offsets) = (args.nulls(), Vec::new(), vec![0]);
    let element = args.data_type(0);
    let bounds = [0, 1].map(|position| whole_numbers(&args.values[position], element));
    let steps = (args.values.len() == 3).then(|| read_steps(args));
    for row in 0..args.rows {
        if is_valid(&nulls, row) {
            let [start, stop] = [0, 1].map(|position| bounds[position][args.values[position].index(row)]);
            let direction = if start <= stop { 1 } else { -1 };
            let step = steps.as_ref().map(|steps| steps[args.values[2].index(row)]);
            match (element, step.unwrap_or(Step { months: 0, units: direction, micros: 0 })) {
                (DataType::Long, step) => push_integers(start, stop, step.units, &mut values)?,
                (DataType::Date, step) => push_dates(start, stop, step, args.zone, &mut values)?,
                (DataType::Timestamp, step) => push_instants(start, stop, step, args.zone, &mut values)?,
                (_, step) => push_instants(start, stop, step, &Zone::UTC, &mut values)?,
            }
        }
        offsets.push(values.len() as i32);
    }
    let items = match element {
        DataType::Date => arrays::primitive(values.into_iter().map(|days| days as i32).collect(), None, element),
        _ => arrays::primitive(values, None, element),
    };
    arrays::list(OffsetBuffer::new(offsets.into()), items, nulls)
}

#[derive(Clone, Copy)]
struct Step {
    months: i32,
    /// Days, or the whole step between integers.
    units: i64,
    micros: i64,
}

fn whole_numbers(values: &Datum, data_type: &DataType) -> Vec<i64> {
    match data_type {
        DataType::Date => arrays::values::<i32>(values.inner()).iter().map(|days| i64::from(*days)).collect(),
        _ => arrays::values::<i64>(values.inner()).to_vec(),
    }
}

fn read_steps(args: &Args) -> Vec<Step> {
    fn each<T: arrow::datatypes::ArrowNativeType>(args: &Args, parts: impl Fn(T) -> (i32, i64, i64)) -> Vec<Step> {
        let steps = arrays::values::<T>(args.values[2].inner());
        steps.iter().map(|step| parts(*step)).map(|(months, units, micros)| Step { months, units, micros }).collect()
    }
    match args.data_type(2) {
        DataType::YearMonthInterval(..) => each(args, |months: i32| (months, 0, 0)),
        DataType::DayTimeInterval(..) => {
            each(args, |micros: i64| (0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY))
        }
        DataType::CalendarInterval => {
            each(args, |step: IntervalMonthDayNano| (step.months, step.days.into(), step.nanoseconds))
        }
        _ => each(args, |units: i64| (0, units, 0)),
    }
}

/// How many steps of a fixed size fit, the start included.
fn count(start: i64, stop: i64, step: i128, held: usize) -> Result<usize> {
    let distance = i128::from(stop) - i128::from(start);
    if distance != 0 && distance.signum() != step.signum() {
        return Err(endless(start, stop, step));
    }
    check_length("sequence", "count", distance.checked_div(step).unwrap_or(0) + 1, held)
}

fn push_integers(start: i64, stop: i64, step: i64, out: &mut Vec<i64>) -> Result<()> {
    let count = count(start, stop, step.into(), out.len())?;
    out.extend((0..count as i64).map(|nth| start.wrapping_add(step.wrapping_mul(nth))));
    Ok(())
}

fn push_dates(start: i64, stop: i64, step: Step, zone: &Zone, out: &mut Vec<i64>) -> Result<()> {
    match step {
        Step { months: 0, units: 0, .. } => Err(step_below_a_day("interval")),
        Step { months: 0, units, micros: 0 } => push_integers(start, stop, units, out),
        _ => {
            let (first, midnight) =
                (out.len(), |days| zone.join(days, 0).ok_or_else(|| datetime_overflow("make a sequence")));
            push_instants(midnight(start)?, midnight(stop)?, step, zone, out)?;
            out[first..].iter_mut().for_each(|instant| *instant = zone.split(*instant).0.into());
            Ok(())
        }
    }
}

/// Each element is the start plus a multiple of the step, so that 31 January leads to 31 March.
fn push_instants(start: i64, stop: i64, step: Step, zone: &Zone, out: &mut Vec<i64>) -> Result<()> {
    const SHORTEST_MONTH: i128 = 28;
    let days = i128::from(step.months) * SHORTEST_MONTH + i128::from(step.units);
    let estimate = days * i128::from(MICROS_PER_DAY) + i128::from(step.micros);
    // Clock changes shorten days, which can make room for one more.
    let at_most = count(start, stop, estimate, out.len())? + usize::from(estimate != 0);
    let nth = |n: i32| {
        let times = |part: i64| part.checked_mul(n.into());
        zone.add(start, step.months.checked_mul(n)?, times(step.units)?, times(step.micros)?)
    };
    let is_inside = |instant: &i64| if estimate > 0 { *instant <= stop } else { *instant >= stop };
    out.extend((0..at_most as i32).map_while(nth).take_while(is_inside));
    Ok(())
}
