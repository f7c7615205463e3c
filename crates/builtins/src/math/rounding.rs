//! `round`, `bround`, `ceil` and `floor`. All round decimal digits: a double's are those with which it prints.

use std::fmt::Write;

use arrow::datatypes::ArrowNativeType;
use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_functions::decimal::{self, POWERS_OF_TEN};
use favilla_functions::errors::argument_not_foldable;
use favilla_functions::prelude::*;
use favilla_functions::rows::Output;
use favilla_functions::{arrays, rows, text};
use num_traits::AsPrimitive;

use super::{kernel_name, label_in_capitals, overflow};

favilla_common::conditions! {
    rounded_out_of_range(roundedValue: Text, originalValue: Text, precision: Text, scale: Text)
        = Arithmetic, "NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION", "22003",
        "{originalValue} rounds to {roundedValue}, which does not fit in DECIMAL({precision},{scale}).";
}

#[derive(Clone, Copy)]
enum Direction {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

/// Rounds to `scale` digits after the point, or before it if `scale` is negative. A tie goes away from zero in `round`,
/// and to the even digit in `bround`.
///
/// ```sql
/// SELECT round(2.5), bround(2.5), round(15, -1); -- 3, 2, 20
/// ```
#[resolver("round", "bround", parameters = "expr, scale = 0")]
fn round(call: &mut Invocation) -> Result<Expr> {
    call.expect(0, &[Accepts::Numeric])?;
    call.coerce(1, &DataType::Int)?;
    let scale = call.constant(1, "scale")?.as_int().unwrap_or(0);
    Ok(call.build(call.name, rounded_type(call.data_type(0), scale), true))
}

/// Rounds up (`ceil`, `ceiling`) or down (`floor`), to a whole number or to `scale` digits after the point.
///
/// ```sql
/// SELECT ceil(1.2), floor(-1.25, 1); -- 2, -1.3
/// ```
#[resolver("ceil", "ceiling", "floor")]
fn ceil_or_floor(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    let kernel = if call.name == "floor" { "floor" } else { "ceil" };
    if call.args.len() == 2 {
        let scale = call.try_constant(1)?.and_then(|scale| scale.as_int());
        let scale = scale.filter(|_| call.data_type(1) == DataType::Int);
        let scale = scale.ok_or_else(|| argument_not_foldable(call.name, "scale", &DataType::Int))?;
        let input = call.expect(0, &[Accepts::Decimal])?;
        return Ok(call.build(kernel, rounded_type(input, scale), true));
    }
    label_in_capitals(call, kernel);
    if call.data_type(0).is_integral() {
        call.cast(0, &DataType::Long)?;
    }
    let result =
        match call.expect(0, &[Accepts::Type(DataType::Double), Accepts::Decimal, Accepts::Type(DataType::Long)])? {
            DataType::Double => return call.overloads(kernel),
            fractional @ DataType::Decimal(_, 1..) => rounded_type(fractional, 0),
            whole => whole,
        };
    call.push_hidden(0, DataType::Int);
    Ok(call.build(kernel, result, true))
}

#[function("ceil(double) -> bigint", ansi, nullable = always)]
fn ceil_double(x: f64, mode: EvalMode) -> Result<i64> {
    to_long(x.ceil(), mode)
}

#[function("floor(double) -> bigint", ansi, nullable = always)]
fn floor_double(x: f64, mode: EvalMode) -> Result<i64> {
    to_long(x.floor(), mode)
}

/// NaN gives zero in both modes.
fn to_long(whole: f64, mode: EvalMode) -> Result<i64> {
    let too_large = whole >= i64::MAX as f64 || whole < i64::MIN as f64;
    if too_large && mode != EvalMode::Legacy { Err(overflow(&DataType::Long)) } else { Ok(whole as i64) }
}

/// A decimal gains a digit for the carry.
fn rounded_type(input: DataType, wanted: i64) -> DataType {
    let DataType::Decimal(precision, scale) = input else { return input };
    let (whole, kept) = (i64::from(precision - scale) + 1, wanted.clamp(0, scale.into()));
    DataType::Decimal((whole + kept).max(1 - wanted).min(MAX_DECIMAL_PRECISION.into()) as u8, kept as u8)
}

#[kernel("round", "bround", "ceil", "floor")]
fn round_values(args: &Args) -> Result<ArrayRef> {
    let direction = match kernel_name(args) {
        "round" => Direction::HalfUp,
        "bround" => Direction::HalfEven,
        "ceil" => Direction::Ceiling,
        _ => Direction::Floor,
    };
    let wanted = i64::from(args.reader::<i32>(1).get(0));
    let mut scratch = String::new();
    match *args.data_type(0) {
        DataType::Byte => round_integers::<i8>(args, wanted, direction),
        DataType::Short => round_integers::<i16>(args, wanted, direction),
        DataType::Int => round_integers::<i32>(args, wanted, direction),
        DataType::Long => round_integers::<i64>(args, wanted, direction),
        DataType::Decimal(_, scale) => round_decimals(args, scale, wanted, direction),
        DataType::Float => each(args, |x: f32| Ok(round_double(x.into(), wanted, direction, &mut scratch) as f32)),
        _ => each(args, |x: f64| Ok(round_double(x, wanted, direction, &mut scratch))),
    }
}

fn each<T: ArrowNativeType + Output>(args: &Args, mut round: impl FnMut(T) -> Result<T>) -> Result<ArrayRef> {
    let values = arrays::values::<T>(args.values[0].inner());
    rows::collect(args, args.nulls(), |row| round(values[row]).map(Some))
}

fn round_integers<T>(args: &Args, wanted: i64, direction: Direction) -> Result<ArrayRef>
where
    T: ArrowNativeType + Output + Into<i128> + TryFrom<i128>,
    i128: AsPrimitive<T>,
{
    let zeros = (-wanted).max(0);
    each(args, |value: T| {
        let rounded = append_zeros(drop_digits(value.into(), zeros, direction), zeros);
        match rounded.map(|rounded| (T::try_from(rounded), rounded)) {
            Some((Ok(fitting), _)) => Ok(fitting),
            Some((_, wrapping)) if args.mode() == EvalMode::Legacy => Ok(wrapping.as_()),
            _ => Err(overflow(args.result_type())),
        }
    })
}

fn round_decimals(args: &Args, scale: u8, wanted: i64, direction: Direction) -> Result<ArrayRef> {
    let DataType::Decimal(precision, new_scale) = *args.result_type() else { unreachable!("decimals stay decimals") };
    let (dropped, zeros) = ((i64::from(scale) - wanted).max(0), (-wanted).max(0));
    each(args, |digits: i128| {
        let kept = drop_digits(digits, dropped, direction);
        append_zeros(kept, zeros).filter(|rounded| decimal::fits(*rounded, precision)).ok_or_else(|| {
            let original = text::value_text(&Value::Decimal(digits), args.data_type(0), args.zone);
            rounded_out_of_range(format_args!("{kept}E{}", -wanted), original, precision, new_scale)
        })
    })
}

/// `direction` is one of the two that round to the nearest.
fn round_double(x: f64, wanted: i64, direction: Direction, scratch: &mut String) -> f64 {
    // A double holds the powers of ten up to this one exactly.
    const EXACT_POWERS: i64 = 22;
    if !x.is_finite() {
        return x;
    }
    if (0..=EXACT_POWERS).contains(&wanted) {
        // Far from a tie, the error of this product cannot change the outcome.
        let power = POWERS_OF_TEN[wanted as usize] as f64;
        let (scaled, nearest) = (x * power, (x * power).round());
        if 0.5 - (scaled - nearest).abs() > scaled.abs() * 4.0 * f64::EPSILON {
            return nearest / power + 0.0;
        }
    }
    scratch.clear();
    let _ = write!(scratch, "{:e}", x.abs());
    let (mantissa, exponent) = scratch.split_once('e').expect("this format has an exponent");
    let (digits, count) = (mantissa.bytes().filter(u8::is_ascii_digit))
        .fold((0, 0), |(digits, count), digit| (digits * 10 + i128::from(digit - b'0'), count + 1));
    let dropped = count - 1 - exponent.parse::<i64>().expect("the exponent is a number") - wanted;
    if dropped <= 0 {
        return x + 0.0;
    }
    scratch.clear();
    let _ = write!(scratch, "{}e{}", drop_digits(digits, dropped, direction), -wanted);
    scratch.parse::<f64>().expect("just written as a number").copysign(x) + 0.0
}

/// Divides by ten to the power of `count`.
fn drop_digits(value: i128, count: i64, direction: Direction) -> i128 {
    let (quotient, remainder, half) = match POWERS_OF_TEN.get(count as usize) {
        Some(1) => return value,
        Some(&power) => {
            let quotient = match (i64::try_from(value), i64::try_from(power)) {
                (Ok(value), Ok(power)) => (value / power).into(),
                _ => value / power,
            };
            (quotient, value - quotient * power, power / 2)
        }
        None => (0, value, i128::MAX),
    };
    let away = match direction {
        Direction::HalfUp => remainder.abs() >= half,
        Direction::HalfEven => remainder.abs() + (quotient & 1) > half,
        Direction::Ceiling => remainder > 0,
        Direction::Floor => remainder < 0,
    };
    quotient + if away { remainder.signum() } else { 0 }
}

fn append_zeros(value: i128, count: i64) -> Option<i128> {
    if value == 0 || count == 0 { Some(value) } else { value.checked_mul(*POWERS_OF_TEN.get(count as usize)?) }
}
