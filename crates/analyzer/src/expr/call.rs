//! Resolves a call: finds its function, and resolves its arguments with their stars, names and lambdas.

use favilla_common::error::Details;
use favilla_common::{DataType, Error, Result, names};
use favilla_functions::errors::misplaced_lambda;
use favilla_functions::unknown_function;
use favilla_functions::{Category, Definition, Typed, definitions, lambda_parameters, lookup, resolve, resolve_named};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall};
use favilla_plan::{Column, Expr};
use itertools::Itertools;

use super::fields::lambda;
use super::generator::Generator;
use super::{Bound, ClauseKind};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::select::GroupingCall;

/// The name of the built-in function that a call means, in lower case. Any other name stays dotted.
pub fn function_name(name: &[String]) -> Result<String> {
    let folded = name.iter().map(|part| part.to_lowercase()).collect_vec();
    match &folded.iter().map(String::as_str).collect_vec()[..] {
        [function] | ["builtin", function] | ["system", "builtin", function] => Ok(function.to_string()),
        [_, _] | [_, _, _] => Ok(folded.join(".")),
        _ => Err(unknown_function(name)),
    }
}

/// The kind of the function with this lower-case name, if users may call it.
pub fn category(name: &str, written: &[String]) -> Result<Category> {
    match lookup(name) {
        Some(definition) => Ok(definition.category),
        // The DataFrame API has this one, though SQL does not list it.
        None if name == "product" => Ok(Category::Aggregate),
        None => Err(with_suggestions(unknown_function(written), name)),
    }
}

/// Adds the closest built-in names to the message. Spark's condition has no parameter for them.
fn with_suggestions(error: Error, name: &str) -> Error {
    if !error.is("UNRESOLVED_ROUTINE") {
        return error;
    }
    let known = definitions().map(|definition| definition.name).filter(|known| known.starts_with(char::is_alphabetic));
    let closest =
        names::closest(name, known.sorted(), ToString::to_string).into_iter().take(3).map(names::quote).join(", ");
    Details {
        message: format!("{} The closest built-in names are {closest}.", error.message),
        ..Details::clone(&error)
    }
    .into()
}

/// Refuses `IGNORE NULLS` if it is `misplaced`. Spark does so after it builds a call, and before it checks the types.
pub fn check_ignore_nulls(name: &str, misplaced: bool, resolved: Result<Typed>) -> Result<Typed> {
    match resolved {
        Err(error) if !error.is("DATATYPE_MISMATCH") => Err(error),
        _ if misplaced => Err(errors::unsupported_syntax(name, "IGNORE NULLS")),
        resolved => resolved,
    }
}

/// Refuses the clauses that only aggregates take.
pub fn check_plain(name: &str, call: &FunctionCall) -> Result<()> {
    let clauses = [
        (call.distinct, "DISTINCT"),
        (call.filter.is_some(), "FILTER CLAUSE"),
        (!call.within_group.is_empty(), "WITHIN GROUP (ORDER BY ...)"),
    ];
    clauses.iter().find(|(used, _)| *used).map_or(Ok(()), |(_, syntax)| Err(errors::unsupported_syntax(name, syntax)))
}

impl Analyzer<'_> {
    pub(super) fn function_call(&mut self, call: &FunctionCall) -> Result<Bound> {
        if let Some(function) = self.sql_function(&call.name)? {
            return self.scalar_call(&function, call);
        }
        let name = function_name(&call.name)?;
        match name.as_str() {
            "grouping" | "grouping_id" => return self.grouping_call(&name, call),
            // Only the parser makes this call, for `value:path`.
            ":" => {
                let args = self.exprs(&call.args)?.into_iter().map(Bound::typed).collect_vec();
                let label = format!("variant_get({})", args.iter().map(|arg| &arg.label).join(", "));
                return Ok(Bound::new(resolve("semi_structured_extract", args, self.config)?.expr, label));
            }
            "window" => return self.time_window(call),
            "session_window" => return self.session_window(call),
            "window_time" => return self.window_time(call),
            "struct" if !call.distinct => {
                let members = call.args.iter().map(|arg| self.struct_members(arg)).flatten_ok().try_collect()?;
                return Ok(self.structure(members));
            }
            _ if Generator::named(&name).is_some() => return Err(self.misplaced_generator(&name)),
            _ => {}
        }
        let name = name.as_str();
        match category(name, &call.name)? {
            Category::Aggregate => self.grouped_aggregate(name, call),
            Category::Window => Err(errors::window_without_over(name)),
            Category::Generator => Err(self.misplaced_generator(name)),
            Category::Scalar => {
                check_plain(name, call)?;
                let (args, named) = match self.self_join_operands(name, &call.args) {
                    Some(operands) => (operands, vec![]),
                    None => self.arguments(name, &call.args)?,
                };
                let resolved = resolve_named(name, args, named, self.config);
                Ok(check_ignore_nulls(name, call.ignore_nulls == Some(true), resolved)?.into())
            }
        }
    }

    fn misplaced_generator(&self, name: &str) -> Error {
        match self.clause().kind {
            ClauseKind::Select => errors::nested_generator(name),
            kind => errors::generator_outside_select(kind.operator()),
        }
    }

    /// `struct(s.f)` and `struct(s["f"])` both name their field `f`.
    fn struct_members(&mut self, arg: &unresolved::Expr) -> Result<Vec<Bound>> {
        let mut members = self.expand(arg)?;
        if let (ExprKind::Extract { index, .. }, [member]) = (&*arg.kind, &mut members[..])
            && let ExprKind::Literal(name, DataType::String) = &*index.kind
        {
            member.name = name.as_str().map(Into::into);
        }
        Ok(members)
    }

    /// In `df.join(df, df.k == df.k)` one operand is taken from each side, as classic Spark does.
    fn self_join_operands(&mut self, name: &str, args: &[unresolved::Expr]) -> Option<Vec<Typed>> {
        let [left, right] = args else { return None };
        let ExprKind::Column { plan_id: Some(_), .. } = &*left.kind else { return None };
        if self.clause().kind != ClauseKind::Join || !["=", "==", "<=>"].contains(&name) || left != right {
            return None;
        }
        let sides = self.clause().input.lineage.inputs.clone();
        sides
            .iter()
            .map(|(side, _)| self.scalars("Join", side, |this| this.expr(left)).ok().map(Bound::typed))
            .collect()
    }

    /// The positional arguments, and the named ones.
    #[allow(clippy::type_complexity)]
    pub fn arguments(
        &mut self,
        function: &str,
        written: &[unresolved::Expr],
    ) -> Result<(Vec<Typed>, Vec<(String, Typed)>)> {
        let (mut args, mut named) = (Vec::<Bound>::new(), Vec::<(String, Typed)>::new());
        for arg in written {
            match (&*arg.kind, named.last()) {
                (ExprKind::NamedArgument { name, value }, _) => named.push((name.clone(), self.expr(value)?.typed())),
                (_, Some((last, _))) => return Err(errors::positional_after_named(function, last)),
                (ExprKind::Lambda { parameters, body }, _) => {
                    let earlier = args.iter().cloned().map(Bound::typed).collect_vec();
                    args.push(
                        self.lambda(function, &earlier, parameters, body)
                            .map_err(|error| error.at(&arg.origin))?
                            .into(),
                    );
                }
                (ExprKind::Star { .. }, _) if !function.starts_with(char::is_alphabetic) => {
                    return Err(errors::misplaced_star("'*'", format_args!("expression `{function}`")));
                }
                _ => args.extend(self.expand(arg)?),
            }
        }
        self.pad_char_operands(function, &mut args)?;
        Ok((args.into_iter().map(Bound::typed).collect(), named))
    }

    fn lambda(
        &mut self,
        function: &str,
        earlier: &[Typed],
        written: &[String],
        body: &unresolved::Expr,
    ) -> Result<Typed> {
        if written.iter().array_combinations().any(|[a, b]| self.same_name(a, b)) {
            return Err(errors::duplicate_parameters(written, favilla_common::settings::CASE_SENSITIVE.key()));
        }
        if earlier.is_empty() && lookup(function).is_some_and(Definition::is_higher_order) {
            return Err(misplaced_lambda());
        }
        let fields = lambda_parameters(function, earlier, written.len(), self.config)?;
        let parameters =
            written.iter().zip(fields).map(|(name, f)| Column::new(name.as_str(), f.data_type, f.nullable));
        let parameters = parameters.collect_vec();
        let enclosing = self.clause().parameters.len();
        self.clause_mut().parameters.extend(parameters.iter().cloned());
        let body = self.expr(body);
        self.clause_mut().parameters.truncate(enclosing);
        let Bound { expr, label, .. } = body?;
        let label = format!("lambdafunction({label}{})", ", namedlambdavariable()".repeat(parameters.len()));
        Ok(Typed::new(lambda(parameters, expr), label))
    }

    fn grouping_call(&mut self, name: &str, call: &FunctionCall) -> Result<Bound> {
        let whole_id = name == "grouping_id";
        if !whole_id && call.args.len() != 1 {
            return Err(favilla_functions::errors::wrong_argument_count(name, 1, call.args.len()));
        }
        if !self.clause().allows_aggregates() {
            return Err(errors::grouping_without_sets());
        }
        let keys = self.inside(super::Inside::Aggregate, |this| this.exprs(&call.args))?;
        let arguments = keys.iter().map(|key| &key.label).join(", ");
        let label = format!("{}({arguments})", names::fold(name));
        let column = Column::new(&*label, if whole_id { DataType::Long } else { DataType::Byte }, false);
        let bound = Bound::new(Expr::column(&column), label);
        let deferred = &mut self.clause_mut().deferred;
        let keys = keys.iter().map(|key| deferred.inline(&key.expr)).collect();
        deferred.grouping_calls.push(GroupingCall { column, keys, label: arguments, whole_id });
        Ok(bound)
    }
}
