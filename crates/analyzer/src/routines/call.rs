//! Calls of SQL functions: matches the arguments with the parameters, and inlines the body.

use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::{Result, names};
use favilla_functions::errors::{
    missing_parameter, parameter_given_twice, parameter_named_twice, unknown_parameter, wrong_argument_count,
};
use favilla_functions::{Typed, lookup};
use favilla_plan::unresolved::catalog::CURRENT_DATABASE;
use favilla_plan::unresolved::routine::FunctionBody;
use favilla_plan::unresolved::{self, FunctionCall};
use favilla_plan::{Column, Expr, Join, JoinKind, Named, Plan};
use itertools::Itertools;

use super::body::own_name;
use super::inline::inline_plan;
use super::{Returns, SqlFunction, errors};
use crate::analyzer::Analyzer;
use crate::expr::{Bound, Generator, Inside, check_plain};
use crate::resolved::Resolved;
use crate::scope::Attribute;

/// The operators that take no SQL functions in Spark.
const REFUSING_OPERATORS: [&str; 7] =
    ["Sort", "RepartitionByExpression", "Generate", "GlobalLimit", "LocalLimit", "Limit", "Offset"];

impl Analyzer<'_> {
    /// The SQL function that a call means. Built-in functions come first.
    pub fn sql_function(&self, name: &[String]) -> Result<Option<Arc<SqlFunction>>> {
        let is_builtin = |name: &str| name == "range" || lookup(name).is_some() || Generator::named(name).is_some();
        match name {
            [only] if is_builtin(&names::fold(only)) => Ok(None),
            _ => self.host.sql_function(name),
        }
    }

    pub fn scalar_call(&mut self, function: &SqlFunction, call: &FunctionCall) -> Result<Bound> {
        let declaration = &function.declaration;
        let (FunctionBody::Scalar { value, .. }, Returns::Scalar(returns)) =
            (&declaration.body.parsed, &function.returns)
        else {
            return Err(errors::not_scalar(&function.name));
        };
        check_plain(own_name(declaration), call)?;
        let clause = self.clause();
        if REFUSING_OPERATORS.contains(&clause.kind.operator()) && clause.inside != Inside::Aggregate {
            return Err(errors::misplaced_call(&function.name, clause.kind.operator()));
        }
        let given = self.given_arguments(function, &call.args)?;
        let label = format!("{}({})", function.name.join("."), given.iter().flatten().map(|arg| &arg.label).join(", "));
        let mut read = given.iter().flatten().flat_map(|argument| argument.expr.columns());
        if read.any(|column| self.clause().parameters.contains(column)) {
            return Err(errors::call_in_lambda(own_name(declaration)));
        }
        let (body, arguments) = self.in_function(function, &given, |inner, parameters| {
            let body = inner.scalar_body(declaration, value, parameters)?;
            inner.session_cast(body, returns)
        })?;
        Ok(Bound::new(self.inline_scalar(&body, arguments)?, label))
    }

    pub fn table_call(&mut self, function: &SqlFunction, args: &[unresolved::Expr]) -> Result<Resolved> {
        let declaration = &function.declaration;
        let (FunctionBody::Table { query, .. }, Returns::Table(columns)) =
            (&declaration.body.parsed, &function.returns)
        else {
            return Err(crate::errors::not_a_table_function(&function.name));
        };
        let given = self.scalars("Project", &Resolved::one_row(), |this| this.given_arguments(function, args))?;
        let (body, arguments) = self.in_function(function, &given, |inner, parameters| {
            let body = inner.table_body(declaration, query, parameters)?;
            inner.returned_table(own_name(declaration), &body, columns)
        })?;
        // An argument that is random or has a subquery is computed once, in a row that the body is joined with.
        let (copied, computed): (Vec<_>, Vec<_>) =
            arguments.into_iter().partition(|(_, argument)| argument.is_deterministic() && !argument.has_subquery());
        let mut plan =
            inline_plan(&body, &copied.into_iter().map(|(parameter, value)| (parameter.id, value)).collect());
        let qualifier: Arc<[String]> = [own_name(declaration).to_string()].into();
        let attributes =
            plan.output().iter().map(|column| Attribute::of(column).with_qualifier(qualifier.clone())).collect();
        if !computed.is_empty() {
            let left =
                Plan::one_row().project(computed.into_iter().map(|(column, expr)| Named { column, expr }).collect());
            let condition = Expr::boolean(true);
            plan = Join { left, right: plan, kind: JoinKind::Inner, condition, lateral: true, hint: None }.into();
        }
        Ok(Resolved::leaf(plan, attributes))
    }

    /// The argument for each parameter, or `None` where its default applies.
    fn given_arguments(&mut self, function: &SqlFunction, written: &[unresolved::Expr]) -> Result<Vec<Option<Typed>>> {
        let (name, parameters) = (own_name(&function.declaration), &function.declaration.parameters);
        let (positional, named) = self.arguments(name, written)?;
        let required = parameters.iter().filter(|parameter| parameter.default.is_none()).count();
        let count = positional.len();
        if count > parameters.len() || named.is_empty() && count < required {
            return Err(wrong_argument_count(name, parameters.len(), count));
        }
        let mut given = positional.into_iter().map(Some).pad_using(parameters.len(), |_| None).collect_vec();
        for (key, argument) in named {
            match parameters.iter().position(|parameter| self.same_name(&parameter.name, &key)) {
                Some(at) if at < count => return Err(parameter_given_twice(name, key)),
                Some(at) if given[at].is_some() => return Err(parameter_named_twice(name, key)),
                Some(at) => given[at] = Some(argument),
                None => {
                    let known = parameters.iter().map(|parameter| &parameter.name);
                    return Err(unknown_parameter(name, &key, names::closest(&key, known, ToString::to_string)));
                }
            }
        }
        match given[..required].iter().position(Option::is_none) {
            Some(at) => Err(missing_parameter(name, &parameters[at].name, at)),
            None => Ok(given),
        }
    }

    /// Runs `body` under the function's own settings and names. Also returns each parameter with its argument.
    fn in_function<T>(
        &self,
        function: &SqlFunction,
        given: &[Option<Typed>],
        body: impl Fn(&mut Analyzer, &[Column]) -> Result<T>,
    ) -> Result<(T, Vec<(Column, Expr)>)> {
        let (mut result, mut config) = (None, function.config.clone());
        config.set(CURRENT_DATABASE.key(), &self.config.get(CURRENT_DATABASE))?;
        self.host.within(function, &mut |host| {
            let mut inner = Analyzer::new(&config, host);
            let (mut columns, mut arguments) = (Vec::new(), Vec::new());
            for (parameter, argument) in function.declaration.parameters.iter().zip(given) {
                let argument = match argument {
                    Some(argument) => self.session_cast(argument.expr.clone(), &parameter.data_type)?,
                    None => inner.default_argument(parameter)?.ok_or_else(|| internal("an argument is missing"))?,
                };
                columns.push(Column::new(&*parameter.name, parameter.data_type.clone(), argument.nullable()));
                arguments.push(argument);
            }
            result = Some((body(&mut inner, &columns)?, columns.into_iter().zip(arguments).collect()));
            Ok(())
        })?;
        result.ok_or_else(|| internal("the host did not analyze a function's body"))
    }
}
