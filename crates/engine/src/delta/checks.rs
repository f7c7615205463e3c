//! What a Delta table asks of each row: NOT NULL, invariants, CHECK constraints and generated columns.

use favilla_common::{DataType, Field, Result};
use favilla_delta::format::NOT_NULL;
use favilla_delta::{Definition, schema};
use favilla_plan::unresolved::{Expr, Relation, RelationKind};
use favilla_plan::{LocalData, Node, Plan};
use favilla_sources::NULL_NAME;
use itertools::Itertools;

use super::build::{Build, boolean, call, fails, null, path, string};
use super::errors;
use crate::Context;

#[derive(Clone)]
pub struct Check {
    pub name: String,
    pub text: String,
    /// Must be true, and not NULL.
    pub condition: Expr,
}

/// No rows, with these columns.
pub fn no_rows(fields: &[Field]) -> Relation {
    RelationKind::Local { schema: schema::nullable(fields), data: LocalData([].into()) }.into()
}

/// The condition that no part of `value` is NULL which its type forbids to be. `None` if it forbids nothing.
fn has_required_parts(value: Expr, data_type: &DataType, depth: usize) -> Option<Expr> {
    let required = |part: Expr, of: &DataType, nullable: bool| {
        let own = (!nullable).then(|| call("isnotnull", [part.clone()]));
        own.into_iter().chain(has_required_parts(part, of, depth + 1)).reduce(|a, b| call("and", [a, b]))
    };
    let each = |list: Expr, of: &DataType, nullable: bool| {
        let parameters = vec![format!("element {depth}")];
        let body = required(path(&parameters), of, nullable)?;
        Some(call("forall", [list, favilla_plan::unresolved::ExprKind::Lambda { parameters, body }.into()]))
    };
    let inner = match data_type {
        DataType::Struct(fields) => {
            let member = |f: &Field| required(super::build::field(value.clone(), &f.name), &f.data_type, f.nullable);
            fields.iter().filter_map(member).reduce(|a, b| call("and", [a, b]))
        }
        DataType::Array(array) => each(value.clone(), &array.element, array.contains_null),
        DataType::Map(map) => each(call("map_values", [value.clone()]), &map.value, map.value_contains_null),
        _ => None,
    };
    Some(call("or", [call("isnull", [value]), inner?]))
}

/// The rows as they will be read back: two spellings of a partition value mean NULL.
pub fn as_stored(rows: &Relation, definition: &Definition) -> Relation {
    let stored = |column: &Field| {
        let unless = |value, text: &str| call("nullif", [value, string(text).cast(column.data_type.clone())]);
        ["", NULL_NAME].into_iter().fold(Expr::column(&column.name), unless).alias(&column.name)
    };
    let partitions = definition.partitions().into_iter().map(|at| &definition.schema[at]);
    let items = partitions.filter(|c| matches!(c.data_type, DataType::String | DataType::Binary)).map(stored);
    RelationKind::WithColumns { input: rows.clone(), items: items.collect() }.into()
}

impl Context {
    pub(super) fn sql_expression(&self, text: &str) -> Result<Expr> {
        favilla_sql::parse_expression(text, self.config())
    }

    pub(super) fn generation(&self, column: &Field) -> Result<Option<Expr>> {
        let expr = schema::text_note(column, schema::GENERATION).map(|text| self.sql_expression(&text)).transpose()?;
        Ok(expr.map(|expr| expr.cast(column.data_type.as_nullable())))
    }

    /// `is_given` tells the columns that the data brings; only those among the generated ones need a check.
    pub(super) fn checks(&self, definition: &Definition, is_given: impl Fn(&Field) -> bool) -> Result<Vec<Check>> {
        let mut checks = vec![];
        let mut add = |name: &str, text: String, condition| checks.push(Check { name: name.into(), text, condition });
        for column in definition.schema.iter() {
            let (name, value) = (column.name.to_string(), Expr::column(&column.name));
            if !column.nullable {
                add(NOT_NULL, name.clone(), call("isnotnull", [value.clone()]));
            }
            if let Some(condition) = has_required_parts(value.clone(), &column.data_type, 0) {
                add(NOT_NULL, format!("a part of {name}"), condition);
            }
            if let Some(generated) = self.generation(column)?.filter(|_| is_given(column)) {
                let text = format!("{name} <=> {}", schema::text_note(column, schema::GENERATION).unwrap_or_default());
                add("Generated Column", text, call("<=>", [value, generated]));
            }
        }
        // The log keeps partition values as text.
        for column in definition.partitions().into_iter().map(|at| &definition.schema[at]) {
            if column.data_type == DataType::Binary {
                let is_text = call("is_valid_utf8", [Expr::column(&column.name).cast(DataType::String)]);
                add(
                    "Partition Value",
                    format!("{} is valid UTF-8", column.name),
                    call("coalesce", [is_text, boolean(true)]),
                );
            }
        }
        for (name, field) in schema::descendants(&definition.schema) {
            let Some(rule) = schema::text_note(field, schema::INVARIANT) else { continue };
            let rule: serde_json::Value = serde_json::from_str(&rule).unwrap_or_default();
            let text = rule["expression"]["expression"].as_str().unwrap_or_default();
            add(&name.join("."), text.into(), self.sql_expression(text)?);
        }
        for (name, text) in definition.constraints() {
            add(name, text.into(), self.sql_expression(text)?);
        }
        Ok(checks)
    }

    /// What the writer wants to know of a row that fails a check, and NULL for the others.
    pub(super) fn violation(&self, fields: &[Field], checks: &[Check]) -> Result<Expr> {
        let mut cases = vec![];
        for Check { name, text, condition } in checks {
            let read = self.row_expression(fields, condition, text)?.columns().map(|c| c.name.clone()).collect_vec();
            let shown = |name: &std::sync::Arc<str>| {
                let value = call("coalesce", [Expr::column(name).cast(DataType::String), string("NULL")]);
                call("concat", [string(format!("{name} = ")), value])
            };
            let values = call("concat_ws", [string(", ")].into_iter().chain(read.iter().unique().map(shown)));
            cases.extend([fails(condition.clone()), call("array", [string(&**name), string(&**text), values])]);
        }
        Ok(if cases.is_empty() { null(DataType::array(DataType::String, true)) } else { call("when", cases) })
    }

    /// Analyzes an expression that may depend on nothing but one row with these columns.
    pub(super) fn row_expression(&self, fields: &[Field], expr: &Expr, text: &str) -> Result<favilla_plan::Expr> {
        let query = self.analyze(&no_rows(fields).select([expr.clone().alias("value")]))?;
        let is_plain = |plan: &Plan| matches!(plan.node(), Node::Project(_) | Node::Local(_));
        match query.plan().descendants().find_map(|plan| plan.node().expressions().first().copied()) {
            Some(value)
                if query.plan().descendants().all(is_plain) && !value.has_subquery() && value.is_deterministic() =>
            {
                Ok(value.clone())
            }
            _ => Err(errors::not_of_one_row(text)),
        }
    }

    /// A generated column is computed from those that are not.
    pub(super) fn check_generated_columns(&self, fields: &[Field]) -> Result<()> {
        let text_of = |field: &Field| schema::text_note(field, schema::GENERATION);
        let plain = fields.iter().filter(|field| text_of(field).is_none()).cloned().collect_vec();
        for (column, text) in fields.iter().filter_map(|field| Some((field, text_of(field)?))) {
            let value = self.row_expression(&plain, &self.sql_expression(&text)?, &text)?;
            if !favilla_functions::can_up_cast(&value.data_type().as_nullable(), &column.data_type.as_nullable()) {
                return Err(errors::generated_type(&*column.name, value.data_type(), &column.data_type));
            }
        }
        Ok(())
    }
}
