//! `EXECUTE IMMEDIATE`, and the arguments that it and `OPEN` give to a statement's markers.

use std::collections::HashMap;

use favilla_common::errors::limit_exceeded;
use favilla_common::origin::Place;
use favilla_common::stack::grow;
use favilla_common::{DataType, Result, Value};
use favilla_plan::unresolved::routine::{Arguments, RoutineCommand};
use favilla_plan::unresolved::{Expr, ExprKind, Name, Statement};
use favilla_sql::{Constants, Parameters, find_markers, parse_statement};
use itertools::Itertools;

use super::errors;
use crate::Context;
use crate::statements::Outcome;

/// How deeply one `EXECUTE IMMEDIATE` may run another.
const MAX_DEPTH: usize = 64;

/// The functions that may build an argument of `spark.sql` from literals.
const CONSTRUCTORS: [&str; 6] = ["array", "map", "struct", "named_struct", "map_from_arrays", "map_from_entries"];

impl Constants for Context {
    fn constant(&self, expr: &Expr) -> Result<Option<(Value, DataType)>> {
        favilla_analyzer::routines::constant(expr, &self.analysis_config()?, self)
    }
}

impl Context {
    pub fn parameters(&self, arguments: Arguments) -> Parameters<'_> {
        Parameters { arguments, constants: Some(self) }
    }

    /// Parses the text and the arguments of `spark.sql`.
    pub fn parse(&self, text: &str, arguments: Arguments) -> Result<Statement> {
        let named = arguments.named.iter().map(|(name, value)| (name.clone(), value));
        let positional = arguments.positional.iter().enumerate().map(|(at, value)| (format!("_{at}"), value));
        if let Some((name, _)) = named.chain(positional).find(|(_, value)| !is_built_of_literals(value)) {
            return Err(errors::invalid_argument(name));
        }
        parse_statement(text, self.config(), &self.parameters(arguments))
    }

    pub(super) fn execute_immediate(&self, text: &Expr, into: &[Name], using: &[Expr]) -> Result<Outcome> {
        let text = match self.argument(text)? {
            (Value::String(text), _) => text,
            (_, DataType::String) => return Err(errors::null_text(spelling(text))),
            (_, other) => return Err(errors::text_not_string(&other)),
        };
        let targets = self.targets(into)?;
        // The statement sees a script's variables only through USING.
        let mut inner = self.without_locals();
        inner.state.routines.immediate_depth += 1;
        if inner.state.routines.immediate_depth > MAX_DEPTH {
            return Err(limit_exceeded("nesting of EXECUTE IMMEDIATE", format_args!("{MAX_DEPTH} levels")));
        }
        match parse_statement(&text, self.config(), &inner.parameters(self.bind(&text, using)?))? {
            Statement::Routine(command) if matches!(*command, RoutineCommand::Script(_)) => {
                Err(errors::dynamic_script(text))
            }
            statement if targets.is_empty() => grow(|| inner.outcome(statement)),
            Statement::Query(query) => self.assign(&targets, &inner.analyze(&query)?).and_then(|()| Outcome::done()),
            _ => Err(errors::into_without_query(text)),
        }
    }

    /// The values of `using`, as the markers in `text` take them.
    pub(super) fn bind(&self, text: &str, using: &[Expr]) -> Result<Arguments> {
        let literal = |argument| self.argument(argument).map(|(value, data_type)| typed_literal(value, data_type));
        let values: Vec<Expr> = using.iter().map(literal).try_collect()?;
        let markers = find_markers(text, self.config())?;
        if markers.named && markers.positional {
            return Err(errors::mixed_parameters());
        }
        let names = using.iter().filter_map(argument_name).collect_vec();
        let repeated = names.iter().duplicates().collect_vec();
        if markers.named && names.len() < using.len() {
            let unnamed = using.iter().filter(|argument| argument_name(argument).is_none());
            return Err(errors::unnamed_arguments(unnamed.map(spelling).join(", ")));
        } else if markers.named && !repeated.is_empty() {
            return Err(errors::repeated_arguments(repeated));
        }
        let mut named = HashMap::new();
        if names.len() == using.len() {
            named.extend(names.into_iter().cloned().zip(values.iter().cloned()));
        }
        Ok(Arguments { named, positional: values })
    }

    fn argument(&self, argument: &Expr) -> Result<(Value, DataType)> {
        self.constant(argument)?.ok_or_else(|| errors::varying_argument(spelling(argument)).at(&argument.origin))
    }
}

/// Spark writes an argument into the text, so it gets the column name that its SQL would.
fn typed_literal(value: Value, data_type: DataType) -> Expr {
    match (&value, &data_type) {
        (Value::Null, other) if *other != DataType::Null => Expr::literal(value, DataType::Null).cast(data_type),
        (Value::Array(elements), DataType::Array(array)) if !elements.is_empty() => Expr::call(
            "array",
            elements.iter().map(|element| typed_literal(element.clone(), array.element.clone())).collect(),
        ),
        (Value::Map(entries), DataType::Map(map)) if !entries.is_empty() => {
            let parts = entries.iter().cloned().flat_map(|(key, value)| [(key, &map.key), (value, &map.value)]);
            Expr::call("map", parts.map(|(part, data_type)| typed_literal(part, data_type.clone())).collect())
        }
        _ => Expr::literal(value, data_type),
    }
}

/// A variable gives its own name to an argument without an alias.
fn argument_name(argument: &Expr) -> Option<&String> {
    match &*argument.kind {
        ExprKind::Alias { names: name, .. } | ExprKind::Column { name, .. } => name.last(),
        _ => None,
    }
}

pub(super) fn spelling(expr: &Expr) -> &str {
    match expr.origin.place() {
        Some(Place::Sql { text, start, end }) => text.get(*start..*end).unwrap_or_default(),
        _ => "",
    }
}

fn is_built_of_literals(argument: &Expr) -> bool {
    grow(|| match &*argument.kind {
        ExprKind::Literal(..) | ExprKind::TypedLiteral { .. } => true,
        ExprKind::Alias { expr, .. } | ExprKind::Cast { expr, .. } => is_built_of_literals(expr),
        ExprKind::Call(call) => {
            CONSTRUCTORS.contains(&&*call.name.join(".").to_lowercase()) && call.args.iter().all(is_built_of_literals)
        }
        _ => false,
    })
}
