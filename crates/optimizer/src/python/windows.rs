//! Python aggregates over windows. The engine finds each row's frame, and the worker slices its group accordingly.

use favilla_common::DataType;
use favilla_plan::{Column, Expr, FrameBound, Named, Plan, Window, WindowCall};

use super::{Calls, appended};
use crate::construct::{aggregate_call, count_rows, extend, plain_semantics};

/// A plan that has the window's columns among its own.
pub fn lower(window: &Window) -> Plan {
    let Window { mut partition_by, mut order_by, functions, input } = window.clone();
    let mut calls = Calls::over(&input);
    let (python, mut plain): (Vec<_>, Vec<_>) =
        functions.into_iter().partition(|call| call.function.as_python().is_some());
    let operands = |function: &Expr, calls: &mut Calls| function.args().iter().map(|arg| calls.take(arg)).collect();
    let args: Vec<Vec<_>> = python.iter().map(|call| operands(&call.function, &mut calls)).collect();
    plain.iter_mut().for_each(|call| call.function = calls.take(&call.function));

    // With keys that are columns, the planner sees that the second window needs no other order than the first.
    let mut keys = vec![];
    for key in partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)) {
        let item = Named::new("_key", calls.take(key));
        *key = Expr::column(&item.column);
        keys.push(item);
    }
    let row_number = WindowCall::row_number();
    let number = Expr::column(&row_number.column);
    plain.push(row_number);

    let mut frames = vec![];
    let mut complete = vec![];
    for (WindowCall { column, function, mut frame }, args) in python.into_iter().zip(args) {
        let mut leading = vec![number.clone()];
        if !matches!((&frame.start, &frame.end), (FrameBound::UnboundedPreceding, FrameBound::UnboundedFollowing)) {
            for offset in [frame.start.offset_mut(), frame.end.offset_mut()].into_iter().flatten() {
                *offset = calls.take(offset);
            }
            for function in [aggregate_call("min", number.clone(), DataType::Int, plain_semantics()), count_rows()] {
                let column = Column::new("_frame", function.data_type().clone(), true);
                leading.push(Expr::column(&column));
                frames.push(WindowCall { column, function, frame: frame.clone() });
            }
        }
        complete.push((function.with_args([leading, args].concat()), column));
    }
    let windowed = [plain, frames].into_iter().filter(|functions| !functions.is_empty()).fold(
        extend(calls.plan, keys),
        |input, functions| {
            Window { input, partition_by: partition_by.clone(), order_by: order_by.clone(), functions }.into()
        },
    );
    complete.into_iter().fold(windowed, |input, (call, column)| appended(&input, call, &column))
}
