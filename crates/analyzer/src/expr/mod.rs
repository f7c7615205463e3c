//! Resolves expressions within a [`Clause`]. Start reading at [`Analyzer::expr`].

mod aggregate;
mod call;
mod clause;
mod column;
pub mod fields;
mod generator;
mod star;
mod subquery;
mod time_window;
mod window;

use std::sync::Arc;

pub use aggregate::filtered;
pub use call::{check_plain, function_name};
pub use clause::{Clause, ClauseKind, Inside};
use favilla_common::collation::{Collation, DEFAULT_COLLATION};
use favilla_common::errors::unsupported;
use favilla_common::stack::grow;
use favilla_common::{DataType, Result, Value, names};
use favilla_functions::datetime::{self, Zone};
use favilla_functions::{Typed, coercion, collation, semantics, text};
use favilla_plan::unresolved::{self, ExprKind};
use favilla_plan::{EvalMode, Expr, Named, SortKey, SortOrder};
pub use generator::Generator;
pub use generator::nullable;
use itertools::Itertools;
pub use subquery::common_type;

use crate::analyzer::Analyzer;
use crate::errors;
use crate::scope::{Attribute, Attributes};
use crate::select::Definition;

/// A resolved expression, with what a select list needs to name it.
#[derive(Clone)]
pub struct Bound {
    pub expr: Expr,
    /// The text that stands for it in the name of a larger expression, and in errors.
    pub label: String,
    /// The name of the column, field or alias that it is.
    pub name: Option<Arc<str>>,
    pub metadata: Option<Arc<str>>,
    /// The column of the input that it is.
    pub attribute: Option<Arc<Attribute>>,
}

impl Bound {
    pub fn new(expr: Expr, label: impl Into<String>) -> Self {
        Self { expr, label: label.into(), name: None, metadata: None, attribute: None }
    }

    pub fn typed(self) -> Typed {
        Typed::new(self.expr, self.label)
    }

    pub fn output_name(&self) -> Arc<str> {
        self.name.clone().unwrap_or_else(|| self.label.as_str().into())
    }
}

impl From<Typed> for Bound {
    fn from(typed: Typed) -> Self {
        Self::new(typed.expr, typed.label)
    }
}

impl From<&Arc<Attribute>> for Bound {
    fn from(attribute: &Arc<Attribute>) -> Self {
        Self {
            expr: attribute.expr.clone(),
            label: attribute.name.to_string(),
            name: Some(attribute.name.clone()),
            metadata: attribute.metadata.clone(),
            attribute: Some(attribute.clone()),
        }
    }
}

impl Analyzer<'_> {
    pub fn expr(&mut self, expr: &unresolved::Expr) -> Result<Bound> {
        let bound = grow(|| self.expr_of_kind(expr)).map_err(|error| error.at(&expr.origin))?;
        match self.default_collation()? {
            Some(default) => {
                let mut typed = bound.clone().typed();
                collation::with_default(&mut typed, default);
                Ok(Bound { expr: typed.expr, label: typed.label, ..bound })
            }
            None => Ok(bound),
        }
    }

    /// That of the view or the function being analyzed, unless it is `UTF8_BINARY`.
    fn default_collation(&self) -> Result<Option<Collation>> {
        let name = self.config.text(DEFAULT_COLLATION.key()).filter(|name| *name != "UTF8_BINARY");
        name.map(Collation::named).transpose()
    }

    fn expr_of_kind(&mut self, written: &unresolved::Expr) -> Result<Bound> {
        let mut bound = match &*written.kind {
            ExprKind::Column { name, plan_id } => return self.column(name, *plan_id),
            ExprKind::Metadata { name, plan_id } => return self.metadata_column(name, *plan_id),
            ExprKind::Alias { expr, names, metadata } => return self.alias(expr, names, metadata.as_deref()),
            ExprKind::Identifier(column) => {
                let bound = self.expr(column)?;
                return Ok(Bound { name: bound.name.clone().filter(|_| !bound.is_field()), ..bound });
            }
            ExprKind::Literal(value, data_type) => return self.literal(value, data_type),
            ExprKind::TypedLiteral { keyword, text } => {
                let parsed = datetime::parse_literal(keyword, text, self.config)?;
                let (value, data_type) = parsed.ok_or_else(|| errors::invalid_typed_literal(keyword, text))?;
                return self.literal(&value, &data_type);
            }
            ExprKind::Star { .. } | ExprKind::Regex { .. } => {
                return Err(errors::misplaced_star("'*'", "an expression"));
            }
            ExprKind::Cast { expr, to, mode } => {
                let input = self.expr(expr)?;
                self.explicit_cast(input, to, *mode)?
            }
            ExprKind::Relabelled { meaning, operand, before, after } => {
                let expr = self.expr(meaning)?.expr;
                let label = format!("{before}{}{after}", self.expr(operand)?.label);
                Bound::new(nullable(expr), label)
            }
            ExprKind::Call(call) if let Some(function) = self.python_function(&call.name, false) => {
                self.registered_call(&function, call)?
            }
            ExprKind::Call(call) => self.function_call(call)?,
            ExprKind::Python { function, args } => self.python_call(function, args)?,
            ExprKind::Table(_) => return Err(crate::python::misplaced_table(self.clause().kind.operator())),
            ExprKind::NamedArgument { .. } => return Err(unsupported("a named argument outside a function call")),
            ExprKind::Extract { base, index } => {
                let base = self.expr(base)?;
                // The name of a field takes no default collation.
                let is_key = matches!(base.expr.data_type(), DataType::Map(_));
                let index = if is_key { self.expr(index) } else { grow(|| self.expr_of_kind(index)) }?;
                favilla_functions::extract(base.typed(), index.typed(), self.config)?.into()
            }
            ExprKind::UpdateField { base, path, value } => self.update_field(base, path, value.as_ref())?,
            ExprKind::Lambda { .. } => return Err(favilla_functions::errors::misplaced_lambda()),
            ExprKind::Window { function, spec } => self.window(function, spec, &written.origin)?,
            ExprKind::Sorted(expr, _) => return self.expr(expr),
            ExprKind::ScalarSubquery(query) => self.scalar_subquery(query)?,
            ExprKind::Exists(query) => self.exists(query)?,
            ExprKind::InSubquery { values, query } => self.in_subquery(values, query)?,
            ExprKind::Ordinal(ordinal) => return self.literal(&Value::Int(*ordinal), &DataType::Int),
        };
        if bound.expr.origin().place().is_none() {
            bound.expr = bound.expr.at(&written.origin);
        }
        Ok(bound)
    }

    pub fn literal(&self, value: &Value, data_type: &DataType) -> Result<Bound> {
        let zoned = data_type.contains(&|data_type| *data_type == DataType::Timestamp);
        let zone = if zoned { Zone::parse(&semantics(self.config).time_zone)? } else { Zone::UTC };
        let label = text::literal_label_in(value, data_type, &zone);
        Ok(Bound::new(Expr::literal(value.clone(), data_type.clone()), label))
    }

    fn alias(&mut self, expr: &unresolved::Expr, aliases: &[String], metadata: Option<&str>) -> Result<Bound> {
        let bound = self.expr(expr)?;
        let [name] = aliases else { return Err(errors::several_aliases(aliases.join(", "), bound.label)) };
        Ok(Bound {
            label: format!("{} AS {}", bound.label, names::quote_if_needed(name)),
            name: Some(name.as_str().into()),
            metadata: metadata.map_or(bound.metadata, |given| (given != "{}").then(|| given.into())),
            attribute: None,
            expr: bound.expr,
        })
    }

    fn explicit_cast(&self, input: Bound, to: &DataType, mode: Option<EvalMode>) -> Result<Bound> {
        let written = to.with_default_collation(self.default_collation()?.unwrap_or(Collation::BINARY));
        let to = written.without_char_lengths();
        let shown = if matches!(&written, DataType::DeclaredText(base, _) if **base == DataType::String) {
            &written
        } else {
            &to
        };
        let keyword = if mode == Some(EvalMode::Try) { "TRY_CAST" } else { "CAST" };
        let mode = mode.unwrap_or_else(|| semantics(self.config).mode);
        if !favilla_functions::can_cast(input.expr.data_type(), &to, mode) {
            return Err(favilla_functions::cast_refusal(&input.label, input.expr.data_type(), &to, mode));
        }
        // The name of a cast to a nested type is that of its operand.
        let label = if to.is_nested() { input.label } else { format!("{keyword}({} AS {})", input.label, shown.sql()) };
        let cast = favilla_functions::cast(input.expr, &to, mode, self.config)?;
        let overrules_default = written != to && self.default_collation()?.is_some();
        Ok(Bound::new(if overrules_default { collation::as_column(cast) } else { cast }, label))
    }

    /// Resolves a select item that is not a generator.
    pub fn named(&mut self, item: &unresolved::Expr) -> Result<Vec<Bound>> {
        let mut bounds = self.expand(item)?;
        // A cast of a column keeps the column's name, though not that of a field.
        if let (ExprKind::Cast { expr, .. }, [cast]) = (&*item.kind, &mut bounds[..]) {
            cast.name = match &*expr.kind {
                ExprKind::Column { .. } => Some(self.expr(expr)?).filter(|b| !b.is_field()).and_then(|b| b.name),
                ExprKind::Alias { names, .. } => names.first().map(|name| name.as_str().into()),
                _ => None,
            };
        }
        Ok(bounds)
    }

    /// Resolves one item of a select list to the columns that it outputs.
    pub fn select_item(&mut self, item: &unresolved::Expr) -> Result<Attributes> {
        if let Some(attributes) = self.generator_item(item).map_err(|error| error.at(&item.origin))? {
            return Ok(attributes);
        }
        let bounds = self.named(item)?;
        // A variable keeps its name, but is no alias.
        let is_computed = matches!(&bounds[..], [bound] if bound.attribute.is_none()
            && (bound.expr.as_literal().is_none() || matches!(*item.kind, ExprKind::Alias { .. })));
        let attributes = bounds.into_iter().map(|bound| self.output(bound)).collect_vec();
        if is_computed {
            self.clause_mut().add_alias(&attributes[0]);
        }
        Ok(attributes)
    }

    /// The column that holds `bound` in the select list being resolved.
    pub fn output(&mut self, bound: Bound) -> Arc<Attribute> {
        let name = bound.output_name();
        match bound.attribute {
            Some(attribute) if attribute.name == name => attribute,
            Some(attribute) => attribute.with_name(name),
            None => {
                let item = Named::new(name, bound.expr);
                let attribute = Attribute::new(item.column.clone(), bound.metadata);
                self.clause_mut().deferred.define(Definition::Value(item));
                attribute
            }
        }
    }

    pub fn exprs(&mut self, exprs: &[unresolved::Expr]) -> Result<Vec<Bound>> {
        exprs.iter().map(|expr| self.expand(expr)).flatten_ok().collect()
    }

    /// Resolves keys that must be orderable, and gives each its label with the order.
    pub fn sort_keys(&mut self, keys: &[SortKey<unresolved::Expr>]) -> Result<Vec<(SortKey, String)>> {
        let mut resolved = Vec::new();
        for key in keys {
            let order = if let ExprKind::Sorted(_, order) = *key.expr.kind { order } else { key.order };
            for bound in self.expand(&key.expr)? {
                resolved.push(sort_key(bound, order).map_err(|error| error.at(&key.expr.origin))?);
            }
        }
        Ok(resolved)
    }

    /// A call that the user did not write.
    pub fn call(&self, name: &str, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
        Ok(favilla_functions::resolve(name, args.into_iter().map(Typed::unlabelled).collect(), self.config)?.expr)
    }

    /// Casts as the session does.
    pub fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        coercion::widen(expr, to, self.config)
    }
}

pub fn sort_key(bound: Bound, order: SortOrder) -> Result<(SortKey, String)> {
    let direction = if order.descending { "DESC" } else { "ASC" };
    let label = format!("{} {direction} NULLS {}", bound.label, if order.nulls_first { "FIRST" } else { "LAST" });
    match bound.expr.data_type().is_orderable() {
        true => Ok((SortKey { expr: bound.expr, order }, label)),
        false => Err(favilla_functions::errors::not_orderable(label, "sortorder", bound.expr.data_type())),
    }
}

/// The value of an expression that has the same one in every row and run.
pub fn constant(expr: &Expr) -> Result<Option<Value>> {
    favilla_functions::is_foldable(expr).then(|| favilla_functions::evaluate_constant(expr)).transpose()
}

pub fn int(value: i64) -> Expr {
    Expr::literal(value, DataType::Int)
}

pub fn long(value: i64) -> Expr {
    Expr::literal(value, DataType::Long)
}

pub fn string(value: &str) -> Expr {
    Expr::literal(value, DataType::String)
}
