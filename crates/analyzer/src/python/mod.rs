//! Calls of Python functions within expressions. The optimizer later moves them to nodes of their own.

mod errors;
mod maps;
mod tables;

use std::sync::Arc;

pub use errors::{aggregate_in_pivot, misplaced_table};
use favilla_common::errors::internal;
use favilla_common::{DataType, Result, names};
use favilla_functions::errors::parameter_named_twice;
use favilla_functions::{Typed, lookup};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall};
use favilla_plan::{Expr, Purpose, PythonCall, PythonFunction, Role};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::expr::{Bound, Generator, Inside, check_plain};

/// The arguments of one call, and the keyword of each, which is empty for a positional one.
#[derive(Default)]
struct Arguments {
    keywords: Vec<Arc<str>>,
    values: Vec<Bound>,
}

impl Arguments {
    fn push(&mut self, function: &str, keyword: &str, value: Bound) -> Result<()> {
        match self.keywords.last().filter(|last| !last.is_empty()) {
            Some(last) if keyword.is_empty() => return Err(crate::errors::positional_after_named(function, &**last)),
            Some(_) if self.keywords.iter().any(|earlier| **earlier == *keyword) => {
                return Err(parameter_named_twice(function, keyword));
            }
            _ => {}
        }
        self.keywords.push(keyword.into());
        self.values.push(value);
        Ok(())
    }

    fn label(&self, function: &PythonFunction) -> String {
        let label = |(keyword, value): (&Arc<str>, &Bound)| match &**keyword {
            "" => value.label.clone(),
            keyword => format!("{keyword} => {}", value.label),
        };
        format!("{}({})", function.name, self.keywords.iter().zip(&self.values).map(label).join(", "))
    }

    fn exprs(&self) -> Vec<Expr> {
        self.values.iter().map(|value| value.expr.clone()).collect()
    }
}

impl Analyzer<'_> {
    /// The registered function that a name means, as a table or not. Built-in functions come first.
    pub fn python_function(&self, name: &[String], as_table: bool) -> Option<Arc<PythonFunction>> {
        let is_builtin = |name: &str| match as_table {
            true => name == "range" || Generator::named(name).is_some(),
            false => lookup(name).is_some(),
        };
        match name {
            [only] if is_builtin(&names::fold(only)) => None,
            _ => self.host.python_function(name, as_table),
        }
    }

    pub fn registered_call(&mut self, function: &Arc<PythonFunction>, call: &FunctionCall) -> Result<Bound> {
        check_plain(&function.name, call)?;
        self.python_call(function, &call.args)
    }

    pub fn python_call(&mut self, function: &Arc<PythonFunction>, args: &[unresolved::Expr]) -> Result<Bound> {
        if function.purpose != Purpose::Aggregate {
            let args = self.python_arguments(function, args)?;
            let (label, exprs) = (args.label(function), args.exprs());
            let call = PythonCall::new(function, Role::Scalar, args.keywords);
            return Ok(Bound::new(call.over(exprs, result_type(function)?), label));
        }
        // The engine gathers each group's rows, and Python gets many groups at a time.
        let resolved = self.inside(Inside::Aggregate, |this| this.python_arguments(function, args))?;
        let row = unresolved::Expr::call("struct", args.iter().map(|arg| split_keyword(arg).1.clone()).collect());
        let rows = self.expr(&unresolved::Expr::call("collect_list", vec![row]))?;
        let label = resolved.label(function);
        let call = PythonCall::new(function, Role::Aggregate, resolved.keywords);
        Ok(Bound::new(call.over(vec![rows.expr], result_type(function)?), label))
    }

    /// The function before an `OVER`, if it is a Python aggregate.
    pub fn python_window_function(&mut self, written: &unresolved::Expr) -> Result<Option<Typed>> {
        let (function, args) = match &*written.kind {
            ExprKind::Python { function, args } => (function.clone(), args),
            ExprKind::Call(call) if let Some(function) = self.python_function(&call.name, false) => {
                check_plain(&function.name, call)?;
                (function, &call.args)
            }
            _ => return Ok(None),
        };
        let args = self.python_arguments(&function, args)?;
        let (label, exprs) = (args.label(&function), args.exprs());
        if function.purpose != Purpose::Aggregate {
            return Err(crate::errors::not_a_window_function(label));
        }
        let call = PythonCall::new(&function, Role::Window, args.keywords);
        Ok(Some(Typed::new(call.over(exprs, result_type(&function)?), label)))
    }

    fn python_arguments(&mut self, function: &PythonFunction, written: &[unresolved::Expr]) -> Result<Arguments> {
        let mut args = Arguments::default();
        for (keyword, value) in written.iter().map(split_keyword) {
            self.expand(value)?.into_iter().try_for_each(|value| args.push(&function.name, keyword, value))?;
        }
        if args
            .values
            .iter()
            .flat_map(|value| value.expr.columns())
            .any(|column| self.clause().parameters.contains(column))
        {
            return Err(errors::call_in_lambda(args.label(function)));
        }
        Ok(args)
    }
}

fn split_keyword(argument: &unresolved::Expr) -> (&str, &unresolved::Expr) {
    match &*argument.kind {
        ExprKind::NamedArgument { name, value } => (name, value),
        _ => ("", argument),
    }
}

fn result_type(function: &PythonFunction) -> Result<DataType> {
    function.returns.clone().ok_or_else(|| internal("A Python function has no result type"))
}
