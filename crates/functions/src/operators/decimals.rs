//! Arithmetic on decimals, whose operands keep their own precision and scale.
//!
//! Where the result keeps every digit, a loop on 64-bit or unchecked 128-bit integers does it. Anything else is
//! computed exactly, in 256 bits if need be, and then rounded.

use arrow::datatypes::i256;
use favilla_common::types::MAX_DECIMAL_PRECISION;

use super::arithmetic::Operator;
use super::numbers::{checked, zip};
use crate::decimal::{self, POWERS_OF_TEN};
use crate::prelude::*;

pub(super) fn compute(args: &Args, operator: Operator) -> Result<ArrayRef> {
    let shape = |data_type| decimal::shape(data_type).expect("the operands and the result are numbers");
    let [(_, s1), (_, s2), (precision, scale)] = [args.data_type(0), args.data_type(1), args.result_type()].map(shape);
    let common = s1.max(s2);
    let fast = match operator {
        Operator::Add | Operator::Subtract if scale == common => {
            add(args, [common - s1, common - s2], operator == Operator::Subtract, precision)
        }
        Operator::Multiply if scale == s1 + s2 => multiply(args, precision),
        _ => None,
    };
    if let Some(result) = fast {
        return Ok(result);
    }
    let (s1, s2, common, scale) = (i32::from(s1), i32::from(s2), i32::from(common), i32::from(scale));
    let aligned = |a, b| decimal::widen(a, common - s1).zip(decimal::widen(b, common - s2));
    if operator == Operator::Quotient {
        return checked(args, operator, &|a, b| {
            let quotient = aligned(a, b).and_then(|(a, b)| a.checked_div(b))?;
            let wrapped = quotient.as_i128() as i64;
            (args.mode() == EvalMode::Legacy || quotient == wrapped.into()).then_some(wrapped)
        });
    }
    let round = |exact: i256, from: i32| match exact.to_i128() {
        Some(exact) => decimal::rescale(exact, from, scale),
        None => decimal::divide_wide(exact, decimal::widen(1, from - scale)?).to_i128(),
    };
    checked(args, operator, &|a: i128, b: i128| {
        let result = match operator {
            Operator::Divide => decimal::divide(a, b, scale - s1 + s2),
            Operator::Multiply => round(
                a.checked_mul(b).map_or_else(|| i256::from_i128(a) * i256::from_i128(b), i256::from_i128),
                s1 + s2,
            ),
            Operator::Add => aligned(a, b).and_then(|(a, b)| round(a + b, common)),
            Operator::Subtract => aligned(a, b).and_then(|(a, b)| round(a - b, common)),
            _ => aligned(a, b).and_then(|(a, b)| round(a.checked_rem(b)?, common)),
        };
        result.filter(|digits| decimal::fits(*digits, precision))
    })
}

#[inline]
fn is_wide(digits: i128) -> bool {
    digits != i128::from(digits as i64)
}

#[inline]
fn narrow_product(a: i128, b: i128) -> i128 {
    i128::from(a as i64) * i128::from(b as i64)
}

/// Below the greatest precision the result's type has room for any sum.
fn add(args: &Args, shifts: [u8; 2], subtracts: bool, precision: u8) -> Option<ArrayRef> {
    let [left, right] = shifts.map(|shift| POWERS_OF_TEN[usize::from(shift)]);
    let (right, is_safe) = (if subtracts { -right } else { right }, precision < MAX_DECIMAL_PRECISION);
    match shifts {
        [0, 0] if is_safe && subtracts => zip(args, |a: i128, b| (a.wrapping_sub(b), false)),
        [0, 0] if is_safe => zip(args, |a: i128, b| (a.wrapping_add(b), false)),
        _ if precision <= 18 => zip(args, |a: i128, b| {
            let sum = (a as i64).wrapping_mul(left as i64).wrapping_add((b as i64).wrapping_mul(right as i64));
            (i128::from(sum), false)
        }),
        _ if is_safe => zip(args, |a: i128, b| (a.wrapping_mul(left).wrapping_add(b.wrapping_mul(right)), false)),
        [..=18, ..=18] => {
            zip(args, |a, b| (narrow_product(a, left) + narrow_product(b, right), is_wide(a) | is_wide(b)))
        }
        _ => None,
    }
}

/// The product of two 64-bit numbers has at most 38 digits, and so has any product whose type is narrower.
fn multiply(args: &Args, precision: u8) -> Option<ArrayRef> {
    zip(args, |a, b| (narrow_product(a, b), is_wide(a) | is_wide(b)))
        .or_else(|| (precision < MAX_DECIMAL_PRECISION).then(|| zip(args, |a: i128, b| (a.wrapping_mul(b), false)))?)
}
