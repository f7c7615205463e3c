//! Window functions that read another row.

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::compute::{is_not_null, kernels::zip::zip};
use favilla_functions::arrays::take;
use favilla_functions::prelude::*;
use favilla_functions::{evaluate_constant, is_constant_argument};
use favilla_plan::Kind;

use super::WindowArgs;
use crate::functions::{ignoring_nulls, positive_constant, take_flag};
use crate::registry::window_function;

/// Returns the value this many rows before (`lag`) or after (`lead`) the current one, or the default if the partition
/// has no such row. With `IGNORE NULLS`, only rows that have a value are counted.
///
/// ```sql
/// SELECT lag(x, 1, 0) OVER (ORDER BY x) FROM VALUES (7) t(x); -- 0
/// ```
#[resolver("lag", "lead", window)]
fn neighbour(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=4)?;
    let ignore_nulls = take_flag(call, 3)?;
    call.default(0, Value::Null, DataType::Null);
    call.default(1, 1, DataType::Int);
    call.default(2, Value::Null, DataType::Null);
    let data_type = call.data_type(0);
    match call.data_type(1) {
        DataType::Int => {}
        other if other.is_numeric() || other == DataType::Null => {
            return Err(crate::errors::offset_not_int(call.name, &call.args[1].label));
        }
        _ if call.name == "lag" && is_constant_argument(&call.expr(1)) => {
            return Err(crate::errors::failed_call(call.name));
        }
        _ => {
            call.coerce(1, &DataType::Int)?;
            return Err(crate::errors::offset_not_int(call.name, &call.args[1].label));
        }
    }
    call.coerce(2, &data_type)?;
    if call.constant(1, "offset")?.is_null() {
        return Err(crate::errors::offset_not_int(call.name, &call.args[1].label));
    } else if call.name == "lag" {
        // Spark negates the offset, which may overflow.
        evaluate_constant(&call.rewrite("negative", [call.expr(1)])?)?;
    }
    Ok(ignoring_nulls(call.build_window(call.name, data_type, call.nullable(0) || call.nullable(2)), ignore_nulls))
}

window_function!("lag" => |args| shift(args, -args.integer(1)));
window_function!("lead" => |args| shift(args, args.integer(1)));

fn shift(args: &WindowArgs, offset: i64) -> Result<ArrayRef> {
    let (counted, distance) = (Counted::new(args), offset.unsigned_abs() as usize);
    let sources = UInt32Array::from(args.chunk.map_rows(|row, group| match offset {
        0 => Some(row as u32),
        1.. => counted.nth(row + 1..group.end, distance - 1),
        _ => counted.nth_back(group.start..row, distance - 1),
    }));
    let (values, default) = (take(&args.inputs[0], &sources)?, &args.inputs[2]);
    if default.logical_null_count() == default.len() {
        return Ok(values);
    }
    Ok(zip(&is_not_null(&sources)?, &values, default)?)
}

/// Returns the value in this row of the frame, counting from 1. With `IGNORE NULLS`, only rows that have a value count.
///
/// ```sql
/// SELECT max(v) FROM (SELECT nth_value(x, 2) OVER (ORDER BY x) v FROM VALUES (7), (8), (9) t(x)); -- 8
/// ```
#[resolver("nth_value", window)]
fn nth_value(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    let ignore_nulls = take_flag(call, 2)?;
    call.coerce(1, &DataType::Int)?;
    positive_constant(call, 1, "offset", i64::MAX, &DataType::Long)?;
    if ignore_nulls {
        call.label = Some(call.sql() + " ignore nulls");
    }
    Ok(ignoring_nulls(call.build_window(call.name, call.data_type(0), true), ignore_nulls))
}

window_function!("nth_value" => |args| {
    let (counted, skipped) = (Counted::new(args), args.integer(1) as usize - 1);
    let sources = args.frames()?.into_iter().map(|frame| counted.nth(frame.start as usize..frame.end as usize, skipped));
    take(&args.inputs[0], &sources.collect())
});

/// The rows that an offset counts.
enum Counted {
    All,
    Some {
        rows: Vec<u32>,
        /// For each row and the end, how many counted rows come before it.
        before: Vec<u32>,
    },
}

impl Counted {
    fn new(args: &WindowArgs) -> Self {
        let ignore_nulls = matches!(args.function.kind(), Kind::WindowFunction { ignore_nulls: true, .. });
        let Some(valid) = args.inputs[0].logical_nulls().filter(|_| ignore_nulls) else { return Self::All };
        let mut before = vec![0];
        valid.iter().for_each(|valid| before.push(before[before.len() - 1] + u32::from(valid)));
        Self::Some { rows: valid.valid_indices().map(|row| row as u32).collect(), before }
    }

    fn nth(&self, mut range: Range<usize>, skipped: usize) -> Option<u32> {
        let Self::Some { rows, before } = self else { return range.nth(skipped).map(|row| row as u32) };
        (before[range.start]..before[range.end]).nth(skipped).map(|number| rows[number as usize])
    }

    fn nth_back(&self, mut range: Range<usize>, skipped: usize) -> Option<u32> {
        let Self::Some { rows, before } = self else { return range.nth_back(skipped).map(|row| row as u32) };
        (before[range.start]..before[range.end]).nth_back(skipped).map(|number| rows[number as usize])
    }
}
