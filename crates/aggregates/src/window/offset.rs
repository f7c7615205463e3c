//! Window functions that read another row.

use arrow::array::UInt32Array;
use arrow::compute::{is_not_null, kernels::zip::zip};
use favilla_functions::prelude::*;
use favilla_functions::{evaluate_constant, is_constant_argument};
use favilla_plan::Kind;
use futures::{StreamExt, stream};

use super::{Results, WindowArgs, at_once};
use crate::accumulator::Frame;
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

fn shift(args: &WindowArgs, offset: i64) -> Result<Results> {
    if offset == 0 {
        return Ok(at_once(args.input(0)?));
    }
    let (sources, default) = (neighbours(args, offset, ignores_nulls(args))?, args.input(2)?);
    let values = args.inputs[0].clone().gather(sources.clone());
    if default.logical_null_count() == default.len() {
        return Ok(stream::iter(values).boxed());
    }
    let (found, mut done) = (is_not_null(&sources)?, 0);
    let or_default = move |values: Result<ArrayRef>| -> Result<ArrayRef> {
        let values = values?;
        let (start, rows) = (done, values.len());
        done += rows;
        Ok(zip(&found.slice(start, rows), &values, &default.slice(start, rows))?)
    };
    Ok(stream::iter(values.map(or_default)).boxed())
}

/// For each row, the position of the row that is `offset` after it in its group.
pub fn neighbours(args: &WindowArgs, offset: i64, skips_nulls: bool) -> Result<UInt32Array> {
    let skipped = offset.unsigned_abs() as usize - 1;
    if offset > 0 {
        let later = args.chunk.map_rows(|row, group| row as u32 + 1..group.end as u32);
        pick(args, later, skips_nulls, |mut rows| rows.nth(skipped))
    } else {
        let earlier = args.chunk.map_rows(|row, group| group.start as u32..row as u32);
        pick(args, earlier, skips_nulls, |mut rows| rows.nth_back(skipped))
    }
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
    let skipped = args.integer(1) as usize - 1;
    let sources = pick(args, args.frames()?, ignores_nulls(args), |mut rows| rows.nth(skipped))?;
    Ok(stream::iter(args.inputs[0].clone().gather(sources)).boxed())
});

fn ignores_nulls(args: &WindowArgs) -> bool {
    matches!(args.function.kind(), Kind::WindowFunction { ignore_nulls: true, .. })
}

/// The position that `choose` picks in each frame. With `skips_nulls`, it sees only rows whose first input has a value.
fn pick(
    args: &WindowArgs,
    mut frames: Vec<Frame>,
    skips_nulls: bool,
    choose: impl Fn(Frame) -> Option<u32>,
) -> Result<UInt32Array> {
    let values = &args.inputs[0];
    let skips_nulls = skips_nulls && values.has_nulls();
    if skips_nulls {
        values.count_valid(frames.iter_mut().map(|frame| &mut frame.start))?;
        values.count_valid(frames.iter_mut().map(|frame| &mut frame.end))?;
    }
    let mut chosen: Vec<_> = frames.into_iter().map(choose).collect();
    if skips_nulls {
        values.find_valid(chosen.iter_mut().flatten())?;
    }
    Ok(chosen.into())
}
