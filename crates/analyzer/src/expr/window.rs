//! Resolves `OVER`, with Spark's default frames and its checks on frames.

use favilla_common::types::IntervalUnit;
use favilla_common::{DataType, Origin, Result, Value};
use favilla_functions::{Category, Typed, resolve_named};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall, WindowSpec};
use favilla_plan::{Column, Expr, Frame, FrameBound, FrameUnit, Kind, SortKey, WindowCall};
use itertools::Itertools;

use super::call::{category, check_plain, function_name};
use super::{Bound, ClauseKind, Inside, constant, long};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::select::Definition;

impl Analyzer<'_> {
    pub(super) fn window(&mut self, written: &unresolved::Expr, spec: &WindowSpec, origin: &Origin) -> Result<Bound> {
        if self.clause().inside == Inside::Aggregate {
            return Err(errors::window_in_aggregate());
        }
        let (function, partitions, orders) = self.inside(Inside::Window, |this| {
            Ok((this.windowed_function(written)?, this.exprs(&spec.partition_by)?, this.sort_keys(&spec.order_by)?))
        })?;
        if let Some(key) = partitions.iter().find(|key| !key.expr.data_type().is_orderable()) {
            return Err(errors::not_orderable(&key.label, key.expr.data_type()));
        }
        let whole_partition = orders.is_empty() && spec.frame.as_ref().is_none_or(is_unbounded);
        if needs_whole_partition(written) && !whole_partition {
            return Err(errors::aggregate_needs_whole_partition(function.label));
        }
        let (mut order_by, order_labels): (Vec<_>, Vec<_>) = orders.into_iter().unzip();
        let (frame, mut frame_label) = self.frame(&function, spec.frame.as_ref(), &mut order_by)?;
        // `lead` shows its offset as it was written, and `lag` shows the negated value.
        if let ExprKind::Call(call) = &*written.kind
            && let Some(offset) = call.args.get(1).filter(|_| function.label.starts_with("lead("))
        {
            frame_label = format!("ROWS BETWEEN {0} FOLLOWING AND {0} FOLLOWING", self.expr(offset)?.label);
        }
        let clause =
            |keyword: &str, labels: String| if labels.is_empty() { labels } else { format!("{keyword} {labels} ") };
        let label = format!(
            "{} OVER ({}{}{frame_label})",
            function.label,
            clause("PARTITION BY", partitions.iter().map(|key| &key.label).join(", ")),
            clause("ORDER BY", order_labels.join(", "))
        );
        match self.clause().kind {
            ClauseKind::Select | ClauseKind::Qualify => {}
            ClauseKind::Where => return Err(errors::window_not_allowed("WHERE")),
            ClauseKind::Having => return Err(errors::window_not_allowed("HAVING")),
            kind => return Err(errors::unsupported_for_operator(kind.operator(), label)),
        }

        // A function may have been rewritten to an expression over several.
        let partition_by = partitions.into_iter().map(|key| key.expr).collect_vec();
        let deferred = &mut self.clause_mut().deferred;
        let expr = function.expr.replace(&mut |function| {
            let is_python = function.as_python().is_some_and(|call| call.role == favilla_plan::Role::Window);
            (is_python || matches!(function.kind(), Kind::Aggregate(_) | Kind::WindowFunction { .. })).then(|| {
                let column = Column::new(&*label, function.data_type().clone(), function.nullable());
                let call =
                    WindowCall { column: column.clone(), function: function.clone().at(origin), frame: frame.clone() };
                deferred.define(Definition::Window {
                    partition_by: partition_by.clone(),
                    order_by: order_by.clone(),
                    call,
                });
                Expr::column(&column)
            })
        });
        Ok(Bound::new(expr, label))
    }

    fn windowed_function(&mut self, function: &unresolved::Expr) -> Result<Typed> {
        if let Some(python) = self.python_window_function(function)? {
            return Ok(python);
        }
        let ExprKind::Call(call) = &*function.kind else {
            return Err(errors::not_a_window_function(self.expr(function)?.label));
        };
        let name = function_name(&call.name)?;
        match category(&name, &call.name)? {
            Category::Aggregate => {
                let aggregate = self.aggregate(&name, call)?;
                match call.distinct {
                    true => Err(errors::distinct_window(aggregate.label)),
                    false => Ok(aggregate),
                }
            }
            Category::Window => self.window_function(&name, call),
            _ => Err(errors::not_a_window_function(self.expr(function)?.label)),
        }
    }

    fn window_function(&mut self, name: &str, call: &FunctionCall) -> Result<Typed> {
        check_plain(name, call)?;
        let (args, named) = self.arguments(name, &call.args)?;
        let misplaced = call.ignore_nulls == Some(true) && !["lag", "lead", "nth_value"].contains(&name);
        let mut typed =
            super::call::check_ignore_nulls(name, misplaced, resolve_named(name, args, named, self.config))?;
        let has_flag = matches!(typed.expr.kind(), Kind::WindowFunction { ignore_nulls: true, .. });
        if call.ignore_nulls == Some(true) && !has_flag {
            typed.expr = typed.expr.replace(&mut |expr| match expr.kind() {
                Kind::WindowFunction { name, .. } => Some(
                    expr.rebuilt(Kind::WindowFunction { name: name.clone(), ignore_nulls: true }, expr.args().to_vec()),
                ),
                _ => None,
            });
            if name == "nth_value" {
                typed.label.push_str(" ignore nulls");
            }
        }
        Ok(typed)
    }

    /// The frame and its label. May widen the sort key, so that no bound overflows its type.
    fn frame(
        &mut self,
        function: &Typed,
        written: Option<&Frame<unresolved::Expr>>,
        order_by: &mut [SortKey],
    ) -> Result<(Frame, String)> {
        let written = written.map(|frame| self.frame_offsets(frame)).transpose()?;
        let ranking = function.expr.descendants().find_map(|expr| match expr.kind() {
            Kind::WindowFunction { name, .. } => Some((&**name, expr.args())),
            _ => None,
        });
        let required = match ranking {
            Some((name, _)) if order_by.is_empty() => return Err(errors::window_not_ordered(name, &function.label)),
            Some((name @ ("lag" | "lead"), args)) => {
                if written.is_some() {
                    return Err(errors::frame_on_offset_function(name));
                }
                let offset = args.get(1).and_then(Expr::as_literal).and_then(Value::as_int).unwrap_or(1);
                let offset = if name == "lag" { (offset as i32).wrapping_neg() } else { offset as i32 };
                let label = format!("ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING");
                return Ok((up_to_current(FrameUnit::Rows), label));
            }
            Some(("nth_value", _)) | None => None,
            Some(("cume_dist", _)) => Some(up_to_current(FrameUnit::Range)),
            Some(_) => Some(up_to_current(FrameUnit::Rows)),
        };
        let frame = match (written, required) {
            (Some(written), Some(required)) if frame_label(&written) != frame_label(&required) => {
                return Err(errors::frame_mismatch(frame_label(&written), frame_label(&required)));
            }
            (Some(frame), _) | (_, Some(frame)) => frame,
            _ if order_by.is_empty() => Frame { end: FrameBound::UnboundedFollowing, ..up_to_current(FrameUnit::Rows) },
            _ => up_to_current(FrameUnit::Range),
        };
        let is_cast = |offset: &Typed| match (&*order_by, frame.unit) {
            ([key], FrameUnit::Range) => {
                key.expr.data_type().is_numeric() && key.expr.data_type() != offset.expr.data_type()
            }
            _ => false,
        };
        let mut label = frame_label(&frame);
        // Spark no longer sees that an offset precedes once it is cast.
        for bound in [&frame.start, &frame.end] {
            if let FrameBound::Preceding(offset) = bound
                && is_cast(offset)
            {
                label = label.replacen(&bound_label(bound), &format!("(- {}) FOLLOWING", offset.label), 1);
            }
        }
        check_bounds(&frame, &label)?;
        let bound = |bound: &FrameBound<Typed>, side| match bound {
            FrameBound::UnboundedPreceding => Ok(FrameBound::UnboundedPreceding),
            FrameBound::CurrentRow => Ok(FrameBound::CurrentRow),
            FrameBound::UnboundedFollowing => Ok(FrameBound::UnboundedFollowing),
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => {
                let following = matches!(bound, FrameBound::Following(_));
                match frame.unit {
                    FrameUnit::Rows => row_bound(offset, following, side, &label),
                    FrameUnit::Range => self.range_bound(offset, following, side, &label, order_by),
                }
            }
        };
        let (start, end) = (bound(&frame.start, "lower")?, bound(&frame.end, "upper")?);
        if frame.unit == FrameUnit::Range && order_by.is_empty() && !is_unbounded(&frame) {
            return Err(errors::range_without_order(&label));
        }
        if let ([key], FrameUnit::Range) = (order_by, frame.unit)
            && let Some(value) = start.offset().or(end.offset())
        {
            key.expr = self.cast(key.expr.clone(), value.data_type())?;
        }
        Ok((Frame { unit: frame.unit, start, end }, label))
    }

    fn frame_offsets(&mut self, frame: &Frame<unresolved::Expr>) -> Result<Frame<Typed>> {
        let mut bound = |bound: &FrameBound<unresolved::Expr>| -> Result<_> {
            Ok(match bound {
                FrameBound::UnboundedPreceding => FrameBound::UnboundedPreceding,
                FrameBound::Preceding(offset) => FrameBound::Preceding(self.expr(offset)?.typed()),
                FrameBound::CurrentRow => FrameBound::CurrentRow,
                FrameBound::Following(offset) => FrameBound::Following(self.expr(offset)?.typed()),
                FrameBound::UnboundedFollowing => FrameBound::UnboundedFollowing,
            })
        };
        Ok(Frame { unit: frame.unit, start: bound(&frame.start)?, end: bound(&frame.end)? })
    }

    /// The bound as the value that the sort key has there.
    fn range_bound(
        &self,
        offset: &Typed,
        following: bool,
        side: &str,
        frame: &str,
        order_by: &[SortKey],
    ) -> Result<FrameBound> {
        use DataType::*;
        let key = match order_by {
            [] => return Err(errors::range_without_order(frame)),
            [key] => key,
            _ => return Err(errors::range_with_several_orders(frame, order_by.len())),
        };
        let value = offset_value(offset, side, frame)?;
        let (key_type, offset_type) = (key.expr.data_type(), offset.expr.data_type());
        let (amount, bound_type) = match (key_type, offset_type) {
            // One more digit holds the sum of any two values.
            (Decimal(precision, scale), _) if offset_type.is_numeric() => {
                (self.cast(offset.expr.clone(), key_type)?, Decimal((precision + 1).min(38), *scale))
            }
            _ if key_type.is_numeric() && (offset_type.is_numeric() || *offset_type == String) => {
                (self.cast(offset.expr.clone(), key_type)?, key_type.clone())
            }
            (YearMonthInterval(..) | DayTimeInterval(..), _)
                if offset_type.is_integral() || matches!(offset_type, Decimal(..) | String) =>
            {
                (self.cast(offset.expr.clone(), key_type)?, key_type.clone())
            }
            (Date, Long) if value.as_int().is_some_and(|days| i32::try_from(days).is_ok()) => {
                (self.cast(offset.expr.clone(), &Int)?, Date)
            }
            (Date, Int | YearMonthInterval(..) | DayTimeInterval(_, IntervalUnit::Day))
            | (Timestamp | TimestampNtz, YearMonthInterval(..) | DayTimeInterval(..) | CalendarInterval)
            | (YearMonthInterval(..), YearMonthInterval(..))
            | (DayTimeInterval(..), DayTimeInterval(..)) => (offset.expr.clone(), key_type.clone()),
            (String | Collated(_) | Boolean | Binary, _) => {
                return Err(errors::frame_bound_type(frame, side, key_type, "a number or an interval"));
            }
            _ => return Err(errors::range_frame_type(frame, key_type, offset_type)),
        };
        let moved = self.call(if following != key.order.descending { "+" } else { "-" }, [key.expr.clone(), amount])?;
        let moved = self.cast(moved, &bound_type)?;
        Ok(if following != is_negative(&value) { FrameBound::Following(moved) } else { FrameBound::Preceding(moved) })
    }
}

fn is_unbounded<E>(frame: &Frame<E>) -> bool {
    matches!((&frame.start, &frame.end), (FrameBound::UnboundedPreceding, FrameBound::UnboundedFollowing))
}

/// Whether the function orders its input itself.
fn needs_whole_partition(function: &unresolved::Expr) -> bool {
    let ExprKind::Call(call) = &*function.kind else { return false };
    function_name(&call.name).is_ok_and(|name| name == "median" || (name != "mode" && !call.within_group.is_empty()))
}

fn up_to_current<E>(unit: FrameUnit) -> Frame<E> {
    Frame { unit, start: FrameBound::UnboundedPreceding, end: FrameBound::CurrentRow }
}

fn offset_value(offset: &Typed, side: &str, frame: &str) -> Result<Value> {
    constant(&offset.expr)?.ok_or_else(|| errors::frame_bound_not_constant(frame, side, &offset.label))
}

fn is_negative(value: &Value) -> bool {
    value.as_int().is_some_and(|n| n < 0)
        || value.as_decimal().is_some_and(|n| n < 0)
        || value.as_float().is_some_and(|n| n < 0.0)
}

fn row_bound(offset: &Typed, following: bool, side: &str, frame: &str) -> Result<FrameBound> {
    let data_type = offset.expr.data_type();
    let rows = offset_value(offset, side, frame)?.as_int().filter(|_| data_type.is_integral());
    let rows = rows.and_then(|rows| i32::try_from(rows).ok()).map(i64::from);
    let rows = rows.ok_or_else(|| errors::frame_bound_type(frame, side, data_type, "\"INT\""))?;
    Ok(if following == (rows >= 0) {
        FrameBound::Following(long(rows.abs()))
    } else {
        FrameBound::Preceding(long(rows.abs()))
    })
}

fn check_bounds(frame: &Frame<Typed>, label: &str) -> Result<()> {
    if matches!(frame.start, FrameBound::UnboundedFollowing) || matches!(frame.end, FrameBound::UnboundedPreceding) {
        return Err(errors::frame_bounds_swapped(label, bound_label(&frame.end), bound_label(&frame.start)));
    }
    let position = |bound: &FrameBound<Typed>| {
        let value = constant(&bound.offset()?.expr).ok()??;
        let distance = value.as_int().map(|n| n as f64).or(value.as_float())?;
        Some(if matches!(bound, FrameBound::Preceding(_)) { -distance } else { distance })
    };
    match (position(&frame.start), position(&frame.end)) {
        (Some(start), Some(end)) if start > end => Err(errors::frame_starts_after_end(label, "less than or equal")),
        _ => Ok(()),
    }
}

fn frame_label(frame: &Frame<Typed>) -> String {
    let unit = if frame.unit == FrameUnit::Rows { "ROWS" } else { "RANGE" };
    format!("{unit} BETWEEN {} AND {}", bound_label(&frame.start), bound_label(&frame.end))
}

fn bound_label(bound: &FrameBound<Typed>) -> String {
    match bound {
        FrameBound::UnboundedPreceding => "UNBOUNDED PRECEDING".into(),
        FrameBound::Preceding(offset) => format!("{} PRECEDING", offset.label),
        FrameBound::CurrentRow => "CURRENT ROW".into(),
        FrameBound::Following(offset) => format!("{} FOLLOWING", offset.label),
        FrameBound::UnboundedFollowing => "UNBOUNDED FOLLOWING".into(),
    }
}
