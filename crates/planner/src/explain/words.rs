//! Spells expressions and columns: in full for `explain`, and without their literals for events.

use std::fmt::Display;

use favilla_common::{DataType, Value};
use favilla_events::Redaction;
use favilla_optimizer::describe_expr;
use favilla_plan::{Column, Expr};
use itertools::Itertools;

/// Whole numbers below this say more about the query than about anyone's data.
const SMALL: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub(super) struct Words<'a>(pub Option<&'a Redaction>);

impl Words<'_> {
    pub fn expr(self, expr: &Expr) -> String {
        let Some(redaction) = self.0 else { return describe_expr(expr) };
        let mut hide = |part: &Expr| match part.as_literal() {
            None => Some(Expr::column(&self.column(part.as_column()?))),
            Some(Value::Null | Value::Boolean(_)) => None,
            Some(Value::Int(number)) if number.unsigned_abs() < SMALL && part.data_type().is_integral() => None,
            Some(value) => Some(Expr::literal(redaction.literal(value)?.as_str(), DataType::String)),
        };
        describe_expr(&expr.replace(&mut hide))
    }

    /// A generated name spells out its expression, literals included.
    pub fn column(self, column: &Column) -> Column {
        let name = &column.name;
        let end = name.find(['(', '[', '\'']).or(name.starts_with("CASE ").then_some("CASE".len()));
        let hidden = end.zip(self.0).and_then(|(end, redaction)| Some((&name[..end], redaction.literal(name)?)));
        Column {
            name: hidden.map_or(name.clone(), |(start, rest)| format!("{start}({rest})").into()),
            ..column.clone()
        }
    }

    pub fn exprs<'a>(self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        list(exprs.into_iter().map(|expr| self.expr(expr)))
    }

    pub fn columns<'a>(self, columns: impl IntoIterator<Item = &'a Column>) -> String {
        list(columns.into_iter().map(|column| self.column(column)))
    }
}

pub(super) fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}
