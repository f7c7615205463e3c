//! The math functions.

mod bits;
mod choice;
mod elementary;
mod random;
mod rounding;
mod signs;

use favilla_common::Error;
use favilla_functions::errors::arithmetic_overflow;
use favilla_functions::prelude::*;
use favilla_plan::Kind;

/// Spark shows some functions in capitals under their own name, and as typed under an alias.
fn label_in_capitals(call: &mut Invocation, own_name: &str) {
    if call.name == own_name {
        call.label = Some(call.sql().replacen(own_name, &own_name.to_uppercase(), 1));
    }
}

fn kernel_name<'a>(args: &Args<'a>) -> &'a str {
    if let Kind::Call(call) = args.call.kind() { &call.name } else { "" }
}

fn overflow(data_type: &DataType) -> Error {
    arithmetic_overflow(&format!("{} overflow", data_type.type_name()), None)
}

/// Returns `n!`, or NULL outside `0..=20`, even in ANSI mode.
///
/// ```sql
/// SELECT factorial(4); -- 24
/// ```
#[function("factorial(int) -> bigint")]
fn factorial(n: i32) -> Option<i64> {
    (0..=20).contains(&n).then(|| (1..=i64::from(n)).product())
}

/// The number, from 1, of the equal bucket between two bounds that holds a value. It is 0 before the first bound and
/// `buckets + 1` from the second on.
///
/// ```sql
/// SELECT width_bucket(7, 0, 10, 5); -- 4
/// ```
#[function("width_bucket(double, double, double, bigint) -> bigint")]
fn width_bucket(value: f64, first: f64, last: f64, buckets: i64) -> Option<i64> {
    if !(1..i64::MAX).contains(&buckets) || value.is_nan() || first == last || !first.is_finite() || !last.is_finite() {
        return None;
    }
    let [value, first, last] = [value, first, last].map(|x| if first < last { x } else { -x });
    Some(match value {
        _ if value < first => 0,
        _ if value >= last => buckets + 1,
        _ => ((buckets as f64 * (value - first) / (last - first)) as i64).wrapping_add(1),
    })
}

#[function("width_bucket(year_month, year_month, year_month, bigint) -> bigint")]
fn bucket_of_months(value: i32, first: i32, last: i32, buckets: i64) -> Option<i64> {
    width_bucket(value.into(), first.into(), last.into(), buckets)
}

#[function("width_bucket(day_time, day_time, day_time, bigint) -> bigint")]
fn bucket_of_micros(value: i64, first: i64, last: i64, buckets: i64) -> Option<i64> {
    width_bucket(value as f64, first as f64, last as f64, buckets)
}
