//! `window` and `session_window`, which give each row the spans of time that it falls in.

use favilla_common::errors::limit_exceeded;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{DataType, Result, Value};
use favilla_functions::datetime::MICROS_PER_DAY;
use favilla_functions::errors::{unexpected_type, value_out_of_range, wrong_argument_count};
use favilla_functions::{Accepts, coercion};
use favilla_plan::unresolved::FunctionCall;
use favilla_plan::{
    Column, Comparison, EvalMode, Expr, Frame, FrameBound, FrameUnit, Named, Plan, SortKey, SortOrder, Window,
    WindowCall,
};
use itertools::Itertools;

use super::column::fields;
use super::fields::field_of;
use super::{Bound, ClauseKind, constant, long, nullable};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::scope::Attribute;
use crate::select::{Groups, TimeWindow, append};

/// Marks the column, as `window_time` requires.
const MARK: &str = r#"{"spark.timeWindow":true}"#;
const SESSION_MARK: &str = r#"{"spark.sessionWindow":true}"#;
const SESSION: &str = "session_window";
const MAX_OVERLAP: i64 = 100_000;

favilla_common::conditions! {
    session_gap_type(dt: Text) = Analysis, "_LEGACY_ERROR_TEMP_1040", "",
        "The gap of a session window must be a string or a calendar interval, not {dt}.";
}

impl Analyzer<'_> {
    pub(super) fn time_window(&mut self, call: &FunctionCall) -> Result<Bound> {
        let args = self.exprs(&call.args)?;
        let label = format!("window({})", args.iter().map(|arg| &arg.label).join(", "));
        let (time, spans) = match args.split_first() {
            Some((time, spans)) if (1..=3).contains(&spans.len()) => (time, spans),
            _ => return Err(wrong_argument_count("window", "[2, 3, 4]", args.len())),
        };
        let spans: Vec<_> = spans.iter().map(|span| self.micros(span)).try_collect()?;
        let (duration, slide, start) = (spans[0], *spans.get(1).unwrap_or(&spans[0]), *spans.get(2).unwrap_or(&0));
        if let Some((name, value)) =
            [("window_duration", duration), ("slide_duration", slide)].iter().find(|span| span.1 <= 0)
        {
            return Err(value_out_of_range(label, format_args!("`{name}`"), format_args!("(0, {}]", i64::MAX), value));
        } else if slide > duration {
            return Err(errors::parameter_constraint(
                label,
                "`slide_duration`",
                slide,
                "<=",
                "`window_duration`",
                duration,
            ));
        } else if start.unsigned_abs() >= slide.unsigned_abs() {
            return Err(errors::parameter_constraint(
                label,
                "`abs(start_time)`",
                start,
                "<",
                "`slide_duration`",
                slide,
            ));
        }
        let window = self.windows_of(self.event_time(time, &label)?, duration, slide, start)?;
        self.set_time_window(window, &label)
    }

    /// A row's own session runs from its time to the end of its gap. Grouping merges those that touch.
    pub(super) fn session_window(&mut self, call: &FunctionCall) -> Result<Bound> {
        let args = self.exprs(&call.args)?;
        let [time, gap] = &args[..] else { return Err(wrong_argument_count(SESSION, 2, args.len())) };
        let label = format!("{SESSION}({}, {})", time.label, gap.label);
        if !matches!(gap.expr.data_type(), DataType::String | DataType::CalendarInterval | DataType::Null) {
            return Err(session_gap_type(gap.expr.data_type()));
        }
        let start = self.event_time(time, &label)?;
        let gap = self.cast(self.clause().deferred.inline(&gap.expr), &DataType::CalendarInterval)?;
        let end = self.call("+", [start.clone(), gap])?;
        let candidates = self.span(start.clone(), end.clone());
        let column = Column::new(SESSION, candidates.data_type().clone(), false);
        let condition = Expr::compare(Comparison::Lt, start, end);
        self.set_time_window(TimeWindow { column, candidates, sliding: false, condition }, &label)
    }

    /// `input` with the column of a select list's time window.
    pub fn with_time_window(&self, input: Plan, window: &TimeWindow, groups: Option<&Groups>) -> Result<Plan> {
        let is_window = |key: &&Named| key.expr.as_column() == Some(&window.column);
        let Some(groups) =
            groups.filter(|groups| *window.column.name == *SESSION && groups.keys.iter().any(|key| is_window(&key)))
        else {
            return Ok(window.apply(input));
        };
        let own = TimeWindow { column: window.column.with_fresh_id(), ..window.clone() };
        let edge = |name: &str| {
            fields(Bound::new(Expr::column(&own.column), ""), &[name.into()], self.config).map(|edge| edge.expr)
        };
        let (start, end) = (edge("start")?, edge("end")?);
        let others = groups.keys.iter().filter(|key| !key.expr.columns().contains(&window.column));
        let keys = others.map(|key| key.expr.clone()).collect_vec();

        let latest = |input: Plan, value: Expr, partition_by: Vec<Expr>, end: FrameBound| -> Result<(Plan, Expr)> {
            let column = Column::new("latest", value.data_type().clone(), true);
            let order_by = vec![SortKey { expr: start.clone(), order: SortOrder::ASCENDING }];
            // Rows that start together need no order: all of them join the session of the first.
            let unit = if end == FrameBound::CurrentRow { FrameUnit::Range } else { FrameUnit::Rows };
            let frame = Frame { unit, start: FrameBound::UnboundedPreceding, end };
            let functions = vec![WindowCall { column: column.clone(), function: self.call("max", [value])?, frame }];
            Ok((Window { input, partition_by, order_by, functions }.into(), Expr::column(&column)))
        };
        let (plan, open_until) = latest(own.apply(input), end.clone(), keys.clone(), FrameBound::Preceding(long(1)))?;
        let continues = Expr::compare(Comparison::LtEq, start.clone(), open_until);
        let opening = Expr::case([(continues, Expr::null(start.data_type().clone()))], start.clone());
        let (plan, first) = latest(plan, opening, keys.clone(), FrameBound::CurrentRow)?;
        let (plan, last) = latest(plan, end, [keys, vec![first.clone()]].concat(), FrameBound::UnboundedFollowing)?;
        Ok(append(plan, vec![Named { column: window.column.clone(), expr: self.span(first, last) }]))
    }

    fn span(&self, start: Expr, end: Expr) -> Expr {
        let edge =
            |(name, instant): (&str, Expr)| Bound { name: Some(name.into()), ..Bound::new(nullable(instant), "") };
        self.structure([("start", start), ("end", end)].map(edge).into()).expr
    }

    fn event_time(&self, time: &Bound, call: &str) -> Result<Expr> {
        let instant = if is_time_window(time) {
            self.last_instant(time)?
        } else {
            // Only the second choice takes a TIME, which it puts on today's date.
            let choices = [Accepts::AnyTimestamp, Accepts::Type(DataType::Timestamp)];
            let data_type = coercion::implicit_type(time.expr.data_type(), &choices, self.config);
            let wrong = || unexpected_type(call, "first", "\"TIMESTAMP\"", &time.label, time.expr.data_type());
            self.cast(time.expr.clone(), &data_type.ok_or_else(wrong)?)?
        };
        Ok(self.clause().deferred.inline(&instant))
    }

    fn set_time_window(&mut self, window: TimeWindow, call: &str) -> Result<Bound> {
        if !matches!(self.clause().kind, ClauseKind::Select | ClauseKind::GroupBy) && self.clause().groups.is_none() {
            return Err(errors::unsupported_for_operator(self.clause().kind.operator(), call));
        }
        let known = self.clause_mut().deferred.time_window.get_or_insert_with(|| window.clone());
        match known.candidates == window.candidates {
            true => Ok(window_column(known)),
            false => Err(errors::several_time_windows()),
        }
    }

    fn windows_of(&self, time: Expr, duration: i64, slide: i64, start: i64) -> Result<TimeWindow> {
        let overlap = (duration - 1) / slide + 1;
        if overlap > MAX_OVERLAP {
            return Err(limit_exceeded("number of time windows that overlap", MAX_OVERLAP));
        }
        let micros = self.to_micros(time.clone())?;
        let into_slide = self.call("pmod", [self.call("-", [micros.clone(), long(start)])?, long(slide)])?;
        let latest = self.call("-", [micros, into_slide])?;
        let edge = |offset: i64| self.at_micros(self.call("+", [latest.clone(), long(offset)])?, time.data_type());
        let window = |back: i64| Ok(self.span(edge(-back * slide)?, edge(duration - back * slide)?));
        let windows = (0..overlap).map(window).collect::<Result<Vec<_>>>()?;
        let (sliding, data_type) = (overlap > 1, windows[0].data_type().clone());
        let column = Column::new("window", data_type.clone(), sliding);
        let candidates = if sliding { self.call("array", windows)? } else { windows[0].clone() };
        let end = fields(Bound::new(Expr::column(&column), ""), &["end".into()], self.config)?.expr;
        Ok(TimeWindow { column, candidates, sliding, condition: Expr::compare(Comparison::Lt, time, end) })
    }

    pub(super) fn window_time(&mut self, call: &FunctionCall) -> Result<Bound> {
        match &self.exprs(&call.args)?[..] {
            [window] if is_time_window(window) => {
                Ok(Bound::new(self.last_instant(window)?, format!("window_time({})", window.label)))
            }
            [other] => Err(errors::not_a_time_window(&other.label)),
            args => Err(wrong_argument_count("window_time", 1, args.len())),
        }
    }

    fn last_instant(&self, window: &Bound) -> Result<Expr> {
        match window.expr.data_type() {
            DataType::Struct(fields) if fields.len() == 2 => {
                let end = self.to_micros(field_of(window, fields, 1).expr)?;
                self.at_micros(self.call("-", [end, long(1)])?, &fields[1].data_type)
            }
            _ => Err(errors::not_a_time_window(&window.label)),
        }
    }

    fn to_micros(&self, time: Expr) -> Result<Expr> {
        self.call("unix_micros", [self.cast_in_utc(time, &DataType::Timestamp)?])
    }

    fn at_micros(&self, micros: Expr, data_type: &DataType) -> Result<Expr> {
        self.cast_in_utc(self.call("timestamp_micros", [micros])?, data_type)
    }

    /// Converts between the two kinds of timestamp without moving it.
    fn cast_in_utc(&self, time: Expr, to: &DataType) -> Result<Expr> {
        let mut config = self.config.clone();
        config.set(TIME_ZONE.key(), "UTC")?;
        favilla_functions::cast(time, to, EvalMode::Ansi, &config)
    }

    fn micros(&self, span: &Bound) -> Result<i64> {
        let parsed = match span.expr.data_type() {
            DataType::String => {
                favilla_functions::cast(span.expr.clone(), &DataType::CalendarInterval, EvalMode::Legacy, self.config)?
            }
            DataType::Int | DataType::Long => span.expr.clone(),
            _ => return Err(errors::time_window_span()),
        };
        match constant(&parsed)?.ok_or_else(errors::time_window_span)? {
            Value::Int(micros) => Some(micros),
            Value::Interval { months: 0, days, micros } => {
                i64::from(days).checked_mul(MICROS_PER_DAY).and_then(|d| d.checked_add(micros))
            }
            Value::Interval { .. } => return Err(errors::time_window_in_months(&span.label)),
            _ => None,
        }
        .ok_or_else(|| errors::cannot_parse_interval(&span.label))
    }
}

pub fn window_column(window: &TimeWindow) -> Bound {
    let mark = if *window.column.name == *SESSION { SESSION_MARK } else { MARK };
    (&Attribute::new(window.column.clone(), Some(mark.into()))).into()
}

fn is_time_window(column: &Bound) -> bool {
    matches!(column.metadata.as_deref(), Some(MARK | SESSION_MARK))
}
