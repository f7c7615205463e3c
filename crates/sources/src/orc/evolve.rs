//! Reads a column as another type than it has, by the ORC library's rules: what does not fit becomes NULL.
//!
//! Most of them are those of `try_cast`, in the zone of the machine.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use favilla_binary::calendar::MACHINE_ZONE;
use favilla_common::DataType::{self, *};
use favilla_common::{Error, Result};
use favilla_functions::{arrays, cast_array};
use favilla_plan::{EvalMode, Semantics};
use itertools::Itertools;

favilla_common::conditions! {
    refusal(column: Id, actualType: Type, expectedType: Type) = Spark, "FAVILLA_ORC_TYPE_MISMATCH", "KD001",
        "The column {column} is stored as {actualType}, which cannot be read as {expectedType}.";
}

/// The type of ORC's in which Spark stores one of its own.
pub fn carrier(data_type: &DataType) -> DataType {
    match data_type {
        YearMonthInterval(..) => Int,
        TimestampNtz | DayTimeInterval(..) | Time(_) => Long,
        text if text.collation().is_some() => String,
        other => other.clone(),
    }
}

/// `marked` is the type that Spark says it stored in `stored`.
pub fn is_possible(stored: &DataType, marked: Option<&DataType>, target: &DataType) -> bool {
    let is_number = |t: &DataType| t.is_numeric() || *t == Boolean;
    match (stored, &carrier(target)) {
        // Spark mistakes seconds for microseconds here, or the reverse.
        (Timestamp, _) if *target == TimestampNtz => false,
        (_, Timestamp) if marked == Some(&TimestampNtz) => false,
        (Null, _) => false,
        (_, String) | (String | Binary, Binary) => true,
        (Date | Timestamp | String, Date | Timestamp) => true,
        (Timestamp | String, to) => is_number(to),
        (from, to) => is_number(from) && (is_number(to) || *to == Timestamp),
    }
}

pub fn convert(array: ArrayRef, stored: &DataType, target: &DataType) -> Result<ArrayRef> {
    if stored == target {
        return Ok(array);
    }
    arrays::reinterpret(&between(&array, stored, &carrier(target))?, target)
}

fn between(array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let semantics = Semantics { mode: EvalMode::Try, time_zone: MACHINE_ZONE.as_str().into() };
    let cast = || cast_array(array, from, to, &semantics);
    let through = |step: &DataType| between(&between(array, from, step)?, step, to);
    let edit = |texts: &ArrayRef, change: &dyn Fn(&str) -> Option<&str>| {
        Ok::<ArrayRef, Error>(Arc::new(
            texts.as_string_view().iter().map(|text| change(text?)).collect::<StringViewArray>(),
        ))
    };
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (Boolean, String) => edit(&cast()?, &|text| Some(if text == "true" { "TRUE" } else { "FALSE" })),
        (Decimal(_, 1..), String) => edit(&cast()?, &|text| Some(text.trim_end_matches('0').trim_end_matches('.'))),
        (Binary, String) => {
            let spell = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).join(" ");
            Ok(Arc::new(array.as_binary_view().iter().map(|bytes| bytes.map(spell)).collect::<StringViewArray>()))
        }
        (Float, String | Decimal(..)) => through(&Double),
        (Float | Double | String | Timestamp, Boolean) | (Boolean, Timestamp) => through(&Long),
        (String, to) if to.is_integral() => {
            cast_array(&edit(array, &|text| Some(text).filter(|text| text.trim() == *text))?, from, to, &semantics)
        }
        // Each takes only its own spelling.
        (String, Date) => cast_array(
            &edit(array, &|text| Some(text).filter(|t| is_like(t, "0000-00-00", true)))?,
            from,
            to,
            &semantics,
        ),
        (String, Timestamp) => {
            let timed = edit(array, &|text| Some(text).filter(|t| is_like(t, "0000-00-00 00:00:00", false)))?;
            cast_array(&timed, from, to, &semantics)
        }
        _ => cast(),
    }
}

/// Whether the text is, or else starts with, the pattern, in which a zero stands for any digit.
fn is_like(text: &str, pattern: &str, whole: bool) -> bool {
    let mut shape = text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.by_ref().take(pattern.len()).eq(pattern.bytes()) && !(whole && shape.next().is_some())
}
