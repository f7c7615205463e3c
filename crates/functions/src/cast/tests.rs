//! Seeded properties of casts, over random values that favour the ends of each type's range.

use arrow::array::{Array, ArrayRef};
use favilla_common::DataType::{self, *};
use favilla_common::types::IntervalUnit::{Hour, Second, Year};
use favilla_common::{Result, Value};
use favilla_plan::{EvalMode, Semantics};
use itertools::Itertools;
use rand::prelude::*;

use super::{can_cast, can_fail, cast_array};
use crate::datetime::Civil;
use crate::decimal::POWERS_OF_TEN;

const ZONE: &str = "America/Sao_Paulo";

fn types() -> Vec<DataType> {
    let numbers =
        [Byte, Short, Int, Long, Float, Double, Decimal(3, 3), Decimal(18, 2), Decimal(38, 0), Decimal(38, 30)];
    let times = [Date, Timestamp, TimestampNtz, Time(6), CalendarInterval];
    let months = [DataType::YEAR_TO_MONTH, YearMonthInterval(Year, Year)];
    let micros = [DataType::DAY_TO_SECOND, DayTimeInterval(Hour, Second)];
    let nested = [String, Long, Double].map(|element| DataType::array(element, true));
    [Boolean, String, Binary]
        .into_iter()
        .chain(numbers)
        .chain(times)
        .chain(months)
        .chain(micros)
        .chain(nested)
        .collect()
}

fn integer(random: &mut StdRng, bits: u32) -> i64 {
    let any = [i64::MIN, i64::MAX, random.random(), random.random::<i64>() >> random.random_range(0..64)];
    any.choose(random).unwrap() >> (64 - bits)
}

fn value(random: &mut StdRng, data_type: &DataType) -> Value {
    const PIECES: [&str; 18] =
        ["1", "0", "12", "2020", "99999999999", "-", "+", ".", ":", " ", "e", "T", "Z", "é", "nan", "0x", "p", " days"];
    match data_type {
        _ if random.random_ratio(1, 12) => Value::Null,
        Boolean => Value::Boolean(random.random()),
        Byte => integer(random, 8).into(),
        Short => integer(random, 16).into(),
        YearMonthInterval(_, Year) => (integer(random, 32) / 12 * 12).into(),
        Int | Date | YearMonthInterval(..) => integer(random, 32).into(),
        Time(_) => (random.random_range(0..86_400_000_000) * 1000).into(),
        Float => Value::float(f32::from_bits(random.random()).into()),
        Double if random.random() => Value::float(integer(random, 64) as f64 / 1000.0),
        Double => Value::float(f64::from_bits(random.random())),
        Decimal(precision, _) => {
            let bound = POWERS_OF_TEN[random.random_range(1..=usize::from(*precision))];
            Value::Decimal(random.random_range(1 - bound..bound))
        }
        String => (0..random.random_range(0..7)).map(|_| PIECES.choose(random).unwrap()).join("").into(),
        Binary => Value::Binary(random.random::<[u8; 3]>().into()),
        CalendarInterval => {
            Value::Interval { months: random.random(), days: random.random(), micros: integer(random, 60) }
        }
        Array(array) => Value::Array((0..random.random_range(0..3)).map(|_| value(random, &array.element)).collect()),
        _ => integer(random, 64).into(),
    }
}

fn column(data_type: &DataType, rows: usize) -> ArrayRef {
    let mut random = StdRng::seed_from_u64(7);
    let values = (0..rows).map(|_| value(&mut random, data_type)).collect_vec();
    Value::collect(&values.iter().collect_vec(), data_type)
}

fn cast(array: &ArrayRef, from: &DataType, to: &DataType, mode: EvalMode) -> Result<ArrayRef> {
    cast_array(array, from, to, &Semantics { mode, time_zone: ZONE.into() })
}

#[test]
fn the_modes_agree_wherever_ansi_mode_succeeds() {
    for (from, to) in types().iter().cartesian_product(&types()).filter(|(a, b)| can_cast(a, b, EvalMode::Ansi)) {
        let array = column(from, 100);
        let tried = cast(&array, from, to, EvalMode::Try).unwrap();
        for row in 0..array.len() {
            let one = |mode| cast(&array.slice(row, 1), from, to, mode).map(|result| Value::from_array(&result, 0));
            let (tried, legacy) = (Value::from_array(&tried, row), one(EvalMode::Legacy));
            let case = format!("{:?} from {from} to {to}", Value::from_array(&array, row));
            assert!(legacy.is_ok() || can_fail(from, to, EvalMode::Legacy), "{case}");
            match one(EvalMode::Ansi) {
                Ok(ansi) => {
                    assert_eq!(ansi, tried, "{case}");
                    // Outside ANSI mode a tiny decimal is written with an exponent.
                    assert!(ansi == legacy.unwrap() || matches!((from, to), (Decimal(..), String)), "{case}");
                }
                Err(error) => {
                    assert!(can_fail(from, to, EvalMode::Ansi) && !error.is("INTERNAL_ERROR"), "{case}: {error}");
                    assert!(tried.is_null() || to.is_nested(), "{case}");
                }
            }
        }
    }
}

#[test]
fn values_survive_being_written_and_read() {
    // Some wall-clock times occur twice, and some bytes are not text.
    for data_type in types().iter().filter(|t| !t.is_nested() && !matches!(t, Timestamp | Binary)) {
        let array = column(data_type, 2000);
        let text = cast(&array, data_type, &String, EvalMode::Ansi).unwrap();
        let read = cast(&text, &String, data_type, EvalMode::Ansi).unwrap();
        for row in 0..array.len() {
            let [before, after] = [&array, &read].map(|array| Value::from_array(array, row));
            let both_nan = [&before, &after].iter().all(|value| value.as_float().is_some_and(f64::is_nan));
            assert!(before == after || both_nan, "{before:?} of {data_type} became {after:?}");
        }
    }
}

#[test]
fn days_and_the_calendar_agree_with_jiff() {
    for days in (-4_000_000..2_900_000).step_by(997) {
        let Civil { year, month, day } = Civil::from_days(days);
        let expected = jiff::civil::date(1970, 1, 1) + jiff::SignedDuration::from_hours(24 * i64::from(days));
        assert_eq!(jiff::civil::date(year as i16, month as i8, day as i8), expected);
    }
}
