//! The bits and digits of integers.

use std::fmt::Write;

use favilla_common::layout::arrow_type;
use favilla_functions::errors::arithmetic_overflow;
use favilla_functions::prelude::*;

favilla_common::conditions! {
    no_such_bit(parameter: Id, functionName: Id, upper: Text, invalidValue: Text)
        = IllegalArgument, "INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE", "22023",
        "The {parameter} of {functionName} must be at least 0 and below {upper}, but it is {invalidValue}.";
}

/// The operators for `shiftleft`, `shiftright` and `shiftrightunsigned`.
///
/// ```sql
/// SELECT 1 << 3; -- 8
/// ```
#[resolver("<<", ">>", ">>>", parameters = "base, count")]
fn shift_operator(call: &mut Invocation) -> Result<Expr> {
    call.label = Some(format!("({} {} {})", call.args[0].label, call.name, call.args[1].label));
    call.overloads(match call.name {
        "<<" => "shiftleft",
        ">>" => "shiftright",
        _ => "shiftrightunsigned",
    })
}

/// Moves the bits to the left. The count is taken modulo the type's width.
///
/// ```sql
/// SELECT shiftleft(1, 3); -- 8
/// ```
#[function("shiftleft(int, int) -> int")]
fn shift_int_left(base: i32, count: i32) -> i32 {
    base.wrapping_shl(count as u32)
}

#[function("shiftleft(bigint, int) -> bigint")]
fn shift_long_left(base: i64, count: i32) -> i64 {
    base.wrapping_shl(count as u32)
}

/// Moves the bits to the right, and keeps the sign.
///
/// ```sql
/// SELECT shiftright(-8, 1); -- -4
/// ```
#[function("shiftright(int, int) -> int")]
fn shift_int_right(base: i32, count: i32) -> i32 {
    base.wrapping_shr(count as u32)
}

#[function("shiftright(bigint, int) -> bigint")]
fn shift_long_right(base: i64, count: i32) -> i64 {
    base.wrapping_shr(count as u32)
}

/// Moves the bits to the right, and fills in zeros.
///
/// ```sql
/// SELECT shiftrightunsigned(-1, 30); -- 3
/// ```
#[function("shiftrightunsigned(int, int) -> int")]
fn shift_int_unsigned(base: i32, count: i32) -> i32 {
    (base as u32).wrapping_shr(count as u32) as i32
}

#[function("shiftrightunsigned(bigint, int) -> bigint")]
fn shift_long_unsigned(base: i64, count: i32) -> i64 {
    (base as u64).wrapping_shr(count as u32) as i64
}

/// How many bits are set in a boolean, or in an integer widened to 64 bits.
///
/// ```sql
/// SELECT bit_count(7), bit_count(-1); -- 3, 64
/// ```
#[resolver("bit_count", parameters = "expr")]
fn bit_count(call: &mut Invocation) -> Result<Expr> {
    if call.data_type(0) != DataType::Null {
        call.require(0, &[Accepts::Integral, Accepts::Type(DataType::Boolean)])?;
    }
    call.cast(0, &DataType::Long)?;
    call.overloads("bit_count")
}

#[function("bit_count(bigint) -> int")]
fn count_ones(bits: i64) -> i32 {
    bits.count_ones() as i32
}

/// One bit of an integer. Position 0 is the lowest.
///
/// ```sql
/// SELECT bit_get(4, 2); -- 1
/// ```
#[resolver("bit_get", "getbit", parameters = "expr, pos")]
fn bit_get(call: &mut Invocation) -> Result<Expr> {
    let bytes = arrow_type(&call.expect(0, &[Accepts::Integral])?).primitive_width().unwrap_or(0);
    call.push_hidden(8 * bytes as i64, DataType::Int);
    call.overloads("bit_get")
}

#[function("bit_get(bigint, int, int) -> tinyint")]
fn read_bit(bits: i64, position: i32, width: i32) -> Result<i8> {
    if !(0..width).contains(&position) {
        return Err(no_such_bit("pos", "bit_get", width, position));
    }
    Ok((bits >> position & 1) as i8)
}

/// The binary digits of a 64-bit integer.
///
/// ```sql
/// SELECT bin(6); -- 110
/// ```
#[function("bin(bigint) -> string")]
fn bin(bits: i64, out: &mut String) {
    let _ = write!(out, "{bits:b}");
}

/// Rewrites a 64-bit integer from one base in another, each from 2 to 36. It reads up to the first character that is
/// no digit. The result is unsigned unless `to_base` is negative.
///
/// ```sql
/// SELECT conv('ff', 16, 2); -- 11111111
/// ```
#[function("conv(num string, from_base int, to_base int) -> string", ansi, nullable = always)]
fn conv(text: &str, from_base: i32, to_base: i32, mode: EvalMode, out: &mut String) -> Result<Option<()>> {
    let (text, from, to, signed) = (text.trim_matches(' '), from_base as u32, to_base.unsigned_abs(), to_base < 0);
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to) {
        return Ok(None);
    }
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let value = (digits.chars().map_while(|digit| digit.to_digit(from)))
        .try_fold(0_u64, |value, digit| value.checked_mul(from.into())?.checked_add(digit.into()));
    let value = match value {
        None if mode != EvalMode::Legacy => return Err(arithmetic_overflow("Overflow in function conv()", None)),
        value => value.unwrap_or(u64::MAX) as i64,
    };
    let magnitude = match (signed, negative) {
        (true, _) => value.unsigned_abs(),
        (false, true) if value < 0 => u64::MAX,
        (false, true) => -value as u64,
        (false, false) => value as u64,
    };
    if signed && (negative || value < 0) {
        out.push('-');
    }
    let base = u64::from(to);
    let places = (0..=magnitude.checked_ilog(base).unwrap_or(0)).rev();
    let digits = places.filter_map(|place| char::from_digit((magnitude / base.pow(place) % base) as u32, to));
    out.extend(digits.map(|digit| digit.to_ascii_uppercase()));
    Ok(Some(()))
}
