//! Turns a function's name and typed arguments into an expression.

use favilla_common::settings::{ANSI_ENABLED, TIME_ZONE};
use favilla_common::{Config, Field, Result};
use favilla_plan::{EvalMode, Kind, Semantics};

use crate::registry::{Definition, lookup, lookup_internal};
use crate::signature::{self, Parameter};
use crate::{Invocation, Typed, errors};

/// The session's mode and zone.
pub fn semantics(config: &Config) -> Semantics {
    let mode = if config.get(ANSI_ENABLED) { EvalMode::Ansi } else { EvalMode::Legacy };
    Semantics { mode, time_zone: config.get(TIME_ZONE).into() }
}

/// Checks the arguments, casts them and types the result. Internal functions resolve too: ask [`lookup`] first.
///
/// A lambda is a [`Kind::Lambda`] that has the type and nullability of its body.
pub fn resolve(name: &str, args: Vec<Typed>, config: &Config) -> Result<Typed> {
    let Typed { expr, label } = invoke(name, args, semantics(config), config)?;
    Ok(Typed { expr: crate::foldable::mark_if_late(name, expr), label })
}

/// Like [`resolve`], with `name => value` arguments after the positional ones.
pub fn resolve_named(name: &str, args: Vec<Typed>, named: Vec<(String, Typed)>, config: &Config) -> Result<Typed> {
    let takes_names = takes_named_arguments(name);
    if named.is_empty() && !takes_names {
        return resolve(name, args, config);
    }
    let definition = find(name)?;
    let parameters = match definition.resolver {
        Some((_, resolver)) => resolver.parameters.map(Parameter::parse_list),
        None => definition.overloads.first().map(|overload| overload.parameters.clone()),
    };
    let parameters = parameters.filter(|_| takes_names).ok_or_else(|| errors::named_arguments_unsupported(name))?;
    let is_plain = named.is_empty() && signature::counts(&parameters).start() <= &args.len();
    resolve(name, if is_plain { args } else { signature::arrange(name, &parameters, args, named)? }, config)
}

/// Most functions have parameter names for their manual only. Spark lets a call use those of these few.
fn takes_named_arguments(name: &str) -> bool {
    let functions = "count_min_sketch counter_diff mask try_variant_set variant_set variant_strip_nulls";
    functions.split(' ').any(|listed| listed == name)
        || ["tuple_sketch_agg_", "tuple_union_"].iter().any(|family| name.starts_with(family))
}

/// The types of the `count` parameters of a lambda that follows the arguments `earlier`.
pub fn lambda_parameters(name: &str, earlier: &[Typed], count: usize, config: &Config) -> Result<Vec<Field>> {
    let definition = find(name)?;
    let typer = definition.resolver.and_then(|(_, resolver)| resolver.lambda);
    let typer = typer.ok_or_else(|| errors::not_higher_order(name))?;
    if earlier.is_empty() {
        return Err(errors::misplaced_lambda());
    }
    let fields = typer(&mut start(definition, earlier.to_vec(), semantics(config), config), count)?;
    if fields.len() == count { Ok(fields) } else { Err(errors::lambda_arity(count, fields.len())) }
}

pub(crate) fn invoke(name: &str, args: Vec<Typed>, semantics: Semantics, config: &Config) -> Result<Typed> {
    if args.iter().any(|arg| arg.expr.data_type().is_collated()) {
        let resolve = |name: &str, args| invoke_as_defined(name, args, semantics.clone(), config);
        return crate::collation::invoke(find(name)?.name, args, resolve);
    }
    invoke_as_defined(name, args, semantics, config)
}

fn invoke_as_defined(name: &str, args: Vec<Typed>, semantics: Semantics, config: &Config) -> Result<Typed> {
    let definition = find(name)?;
    if !definition.is_higher_order() && args.iter().any(|arg| matches!(arg.expr.kind(), Kind::Lambda(_))) {
        return Err(errors::not_higher_order(name));
    }
    let mut call = start(definition, args, semantics, config);
    call.replace_voids();
    let expr = match definition.resolver {
        Some((_, resolver)) => {
            if let Some(list) = resolver.parameters {
                signature::complete(&mut call, &Parameter::parse_list(list))?;
            }
            (resolver.resolve)(&mut call)?
        }
        None => call.overloads(definition.name)?,
    };
    Ok(Typed { expr, label: call.label.take().unwrap_or_else(|| call.sql()) })
}

fn find(name: &str) -> Result<&'static Definition> {
    lookup(name).or_else(|| lookup_internal(name)).ok_or_else(|| crate::unknown_function(&[name]))
}

fn start<'a>(definition: &Definition, args: Vec<Typed>, semantics: Semantics, config: &'a Config) -> Invocation<'a> {
    let template = definition.resolver.and_then(|(entry, _)| entry.label);
    Invocation { name: definition.name, args, config, semantics, label: None, template }
}
