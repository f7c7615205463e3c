//! Differences between readings of a counter.

use arrow::buffer::NullBuffer;
use favilla_functions::prelude::*;
use favilla_functions::text::value_text;

use super::offset::neighbours;
use super::{Results, WindowArgs, at_once, joined};
use crate::accumulator::numbers::{Number, collect};
use crate::errors;
use crate::functions::require_type;
use crate::registry::window_function;

/// Returns how much a counter has grown since its last reading that is not NULL. Gives NULL for the first reading, and
/// after a reset: where the counter falls, or its start time rises.
///
/// ```sql
/// SELECT sum(d) FROM (SELECT counter_diff(c) OVER (ORDER BY i) d FROM VALUES (1, 10), (2, 14), (3, 2), (4, 3) t(i, c)); -- 5
/// ```
#[resolver("counter_diff", window, parameters = "value, start_time = null")]
fn counter_diff(call: &mut Invocation) -> Result<Expr> {
    if call.data_type(1) == DataType::Null {
        call.args.pop();
    } else {
        require_type(call, 1, &[DataType::Timestamp, DataType::TimestampNtz])?;
    }
    if call.data_type(0) == DataType::Null {
        call.cast(0, &DataType::Double)?;
    }
    let data_type = call.require(0, &[Accepts::Numeric])?;
    Ok(call.build_window(call.name, data_type, true))
}

window_function!("counter_diff" => |args| match args.function.data_type() {
    DataType::Float | DataType::Double => differences::<f64>(args),
    DataType::Decimal(..) => differences::<i128>(args),
    _ => differences::<i64>(args),
});

fn differences<T: Number + std::ops::Sub<Output = T>>(args: &WindowArgs) -> Result<Results> {
    let (earlier, rows) = (neighbours(args, -1, true)?, args.chunk.rows().len());
    // The values of each row, and after them all those of the reading before each.
    let with_earlier = |input: usize| {
        let pieces = std::iter::once(args.input(input)).chain(args.inputs[input].clone().gather(earlier.clone()));
        joined(&pieces.collect::<Result<Vec<_>>>()?)
    };
    let inputs = (0..args.inputs.len()).map(with_earlier).collect::<Result<Vec<_>>>()?;
    let (counters, starts) = (T::read(&inputs[0]), inputs.get(1).map(|starts| (i64::read(starts), starts.nulls())));
    let is_valid = |nulls: Option<&NullBuffer>, row| nulls.is_none_or(|nulls| nulls.is_valid(row));
    let start = |row: usize| starts.as_ref().filter(|(_, nulls)| is_valid(*nulls, row)).map(|(starts, _)| starts[row]);
    let shown = |input: usize, row| {
        value_text(&Value::from_array(&inputs[input], row), args.function.args()[input].data_type(), &Zone::UTC)
    };
    let results = (0..rows).map(|row| {
        if inputs[0].is_null(row) {
            return Ok(None);
        } else if counters[row].order(T::default()).is_lt() {
            return Err(errors::negative_counter(shown(0, row), "counter_diff"));
        } else if earlier.is_null(row) {
            return Ok(None);
        }
        let before = rows + row;
        match start(before).zip(start(row)) {
            Some((old, new)) if new < old => {
                Err(errors::start_time_fell("counter_diff", shown(1, before), shown(1, row)))
            }
            Some((old, new)) if new > old => Ok(None),
            _ => Ok(counters[row].order(counters[before]).is_ge().then(|| counters[row] - counters[before])),
        }
    });
    Ok(at_once(collect(results.collect::<Result<Vec<_>>>()?.into_iter(), args.function.data_type())))
}
