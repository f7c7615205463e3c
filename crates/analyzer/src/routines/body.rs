//! Analyzes the body of a SQL function, in which each parameter is a column.

use favilla_common::{Config, DataType, Field, Result, names};
use favilla_plan::unresolved::routine::{FunctionBody, FunctionDeclaration, FunctionParameter};
use favilla_plan::unresolved::{self, ExprKind, Relation, RelationKind};
use favilla_plan::{Column, Expr, Named, Plan};
use itertools::Itertools;

use super::errors;
use crate::Host;
use crate::analyzer::Analyzer;
use crate::expr::{Clause, ClauseKind};
use crate::resolved::Resolved;
use crate::scope::Attribute;
use crate::select::Definition;

#[derive(Clone)]
pub enum Returns {
    Scalar(DataType),
    Table(Vec<Field>),
}

/// Applies Spark's rules for a new function. Returns its result's type, and whether it is deterministic.
pub fn check_function(function: &FunctionDeclaration, config: &Config, host: &dyn Host) -> Result<(Returns, bool)> {
    let mut analyzer = Analyzer::new(config, host);
    let name = own_name(function);
    analyzer.check_parameters(function)?;
    let parameters = function.parameters.iter().map(|p| Column::new(&*p.name, p.data_type.clone(), true)).collect_vec();
    match &function.body.parsed {
        FunctionBody::Scalar { value, returns } => {
            let body = analyzer.scalar_body(function, value, &parameters)?;
            let returns = returns.clone().unwrap_or_else(|| body.data_type().as_nullable());
            check_type(&returns)?;
            Ok((Returns::Scalar(returns.clone()), analyzer.session_cast(body, &returns)?.is_deterministic()))
        }
        FunctionBody::Table { query, returns } => {
            let body = analyzer.table_body(function, query, &parameters)?;
            let columns = match returns {
                Some(columns) => columns.clone(),
                None if has_unnamed_column(query) => return Err(errors::unnamed_columns(name)),
                None => body.attributes().iter().map(|attribute| attribute.field()).collect(),
            };
            let repeated = analyzer.repeated(columns.iter().map(|column| &*column.name));
            if !repeated.is_empty() {
                return Err(errors::repeated_columns(name, repeated));
            }
            columns.iter().try_for_each(|column| check_type(&column.data_type))?;
            let deterministic = analyzer.returned_table(name, &body, &columns)?.is_deterministic();
            Ok((Returns::Table(columns), deterministic))
        }
    }
}

/// The last part of the function's name, which may qualify its parameters.
pub(super) fn own_name(function: &FunctionDeclaration) -> &str {
    function.name.last().map_or("", String::as_str)
}

fn check_type(data_type: &DataType) -> Result<()> {
    if *data_type == data_type.without_char_lengths() { Ok(()) } else { Err(favilla_common::errors::char_or_varchar()) }
}

fn has_unnamed_column(query: &Relation) -> bool {
    let is_named = |item: &unresolved::Expr| {
        matches!(
            *item.kind,
            ExprKind::Alias { .. } | ExprKind::Column { .. } | ExprKind::Star { .. } | ExprKind::Identifier(_)
        )
    };
    matches!(query.kind(), RelationKind::Project { items, .. } if !items.iter().all(is_named))
}

fn parameter_scope(function: &FunctionDeclaration, parameters: &[Column]) -> Resolved {
    let qualified = |column| Attribute::of(column).with_qualifier([own_name(function).to_string()].into());
    Resolved::leaf(Plan::empty(parameters.to_vec()), parameters.iter().map(qualified).collect())
}

impl Analyzer<'_> {
    fn check_parameters(&mut self, function: &FunctionDeclaration) -> Result<()> {
        let name = own_name(function);
        let repeated = self.repeated(function.parameters.iter().map(|parameter| &*parameter.name));
        if !repeated.is_empty() {
            return Err(errors::repeated_parameters(name, repeated));
        }
        let mut neighbours = function.parameters.iter().tuple_windows();
        if let Some((optional, required)) = neighbours.find(|(a, b)| a.default.is_some() && b.default.is_none()) {
            return Err(errors::required_after_default(name, &optional.name, &required.name));
        }
        for parameter in &function.parameters {
            check_type(&parameter.data_type)?;
            if self.default_argument(parameter)?.is_some_and(|default| default.has_subquery()) {
                return Err(errors::subquery_in_default(name, &parameter.name));
            }
        }
        Ok(())
    }

    fn repeated<'n>(&self, all: impl Iterator<Item = &'n str>) -> Vec<String> {
        let key = |name: &str| if self.case_sensitive { name.to_string() } else { names::fold(name).into_owned() };
        all.map(key).duplicates().sorted().collect()
    }

    pub(super) fn default_argument(&mut self, parameter: &FunctionParameter) -> Result<Option<Expr>> {
        let Some(default) = &parameter.default else { return Ok(None) };
        let value = self.scalars("Project", &Resolved::one_row(), |this| this.expr(&default.parsed))?;
        self.session_cast(value.expr, &parameter.data_type).map(Some)
    }

    /// An explicit cast under the session's mode.
    pub(super) fn session_cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        favilla_functions::cast(expr, to, favilla_functions::semantics(self.config).mode, self.config)
    }

    pub(super) fn scalar_body(
        &mut self,
        function: &FunctionDeclaration,
        value: &unresolved::Expr,
        parameters: &[Column],
    ) -> Result<Expr> {
        let complex = || errors::complex_body(&function.body.text);
        let clause = Clause::new(ClauseKind::Select, &parameter_scope(function, parameters));
        let (body, clause) = match self.in_clause(clause, |this| this.expr(value)) {
            Err(error) if error.is("UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS") => return Err(complex()),
            result => result?,
        };
        match clause.deferred.definitions() {
            [] if clause.deferred.aggregates.is_empty() => Ok(body.expr),
            [Definition::Value(_), ..] => Err(super::inline::random_argument_in_subquery()),
            _ => Err(complex()),
        }
    }

    pub(super) fn table_body(
        &mut self,
        function: &FunctionDeclaration,
        query: &Relation,
        parameters: &[Column],
    ) -> Result<Resolved> {
        self.scalars("LateralJoin", &parameter_scope(function, parameters), |this| this.relation(query))
    }

    /// The rows of `body` under the names and types that the function declares.
    pub(super) fn returned_table(&self, name: &str, body: &Resolved, columns: &[Field]) -> Result<Plan> {
        if body.attributes().len() != columns.len() {
            return Err(errors::column_count(body.attributes().len(), columns.len(), name));
        }
        let items = body.attributes().iter().zip(columns).map(|(attribute, column)| {
            let value = self.session_cast(attribute.expr.clone(), &column.data_type)?;
            Ok(Named::new(column.name.clone(), value))
        });
        Ok(body.plan.clone().project(items.collect::<Result<_>>()?))
    }
}
