//! The text that Spark shows for an expression, which names result columns and appears in errors.

use favilla_common::{DataType, Value};
use favilla_plan::Expr;
use itertools::Itertools;

use crate::datetime::Zone;
use crate::text;

/// An expression and its text, such as `(a + 1)`. Implicit casts do not show.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub label: String,
}

impl Typed {
    pub fn new(expr: Expr, label: impl Into<String>) -> Self {
        Self { expr, label: label.into() }
    }

    pub fn literal(value: impl Into<Value>, data_type: DataType) -> Self {
        Self::unlabelled(Expr::literal(value, data_type))
    }

    /// For an expression that the user did not write. Only literals and columns get their true label.
    pub fn unlabelled(expr: Expr) -> Self {
        let label = match (expr.as_literal(), expr.as_column()) {
            (Some(value), _) => literal_label(value, expr.data_type()),
            (_, Some(column)) => column.name.to_string(),
            _ => "...".into(),
        };
        Self { expr, label }
    }
}

/// The label of a literal, with a timestamp in UTC; [`text::literal_label_in`] takes a zone.
pub fn literal_label(value: &Value, data_type: &DataType) -> String {
    text::literal_label_in(value, data_type, &Zone::UTC)
}

/// `template` is a function's name, or text in which `{0}` stands for the first argument.
pub(crate) fn of_call(template: &str, args: &[Typed]) -> String {
    let mut parts = template.split('{');
    let mut label = String::from(parts.next().unwrap_or_default());
    if label.len() == template.len() {
        return format!("{template}({})", args.iter().map(|arg| &arg.label).format(", "));
    }
    for (position, rest) in parts.filter_map(|part| part.split_once('}')) {
        label.extend(position.parse().ok().and_then(|at: usize| args.get(at)).map(|arg| arg.label.as_str()));
        label.push_str(rest);
    }
    label
}

/// How errors name a zero-based position.
pub fn ordinal(position: usize) -> String {
    ["first", "second", "third"].get(position).map_or_else(|| format!("{}th", position + 1), |word| word.to_string())
}
