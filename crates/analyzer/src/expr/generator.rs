//! Generators, which turn one row into several. Each is lowered to the explosion of an array or a map.

mod declarations;

use std::sync::Arc;

use favilla_common::{DataType, Result, Value};
use favilla_functions::errors::{not_foldable, unexpected_type, value_out_of_range, wrong_argument_count};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall};
use favilla_plan::{Column, Expr};
use itertools::Itertools;

use super::call::{check_plain, function_name};
use super::fields::field_of;
use super::{Bound, constant};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::scope::{Attribute, Attributes};
use crate::select::Definition;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Generator {
    Explode,
    PosExplode,
    Inline,
    Stack,
    JsonTuple,
}

impl Generator {
    /// The generator with this lower-case name, and whether it is the outer form.
    pub fn named(name: &str) -> Option<(Self, bool)> {
        let (base, outer) = name.strip_suffix("_outer").map_or((name, false), |base| (base, true));
        let generator = match base {
            "explode" => Self::Explode,
            "posexplode" => Self::PosExplode,
            "inline" => Self::Inline,
            "stack" if !outer => Self::Stack,
            "json_tuple" if !outer => Self::JsonTuple,
            _ => return None,
        };
        Some((generator, outer))
    }
}

impl Analyzer<'_> {
    /// The columns of a select item, if it is a generator.
    pub(super) fn generator_item(&mut self, item: &unresolved::Expr) -> Result<Option<Attributes>> {
        let (expr, names) = match &*item.kind {
            ExprKind::Alias { expr, names, .. } => (expr, &names[..]),
            _ => (item, &[][..]),
        };
        let mut expr = expr;
        while let ExprKind::Alias { expr: inner, .. } = &*expr.kind {
            expr = inner;
        }
        let ExprKind::Call(call) = &*expr.kind else { return Ok(None) };
        let attributes = self.generator(call, false, names)?;
        attributes.iter().flatten().for_each(|attribute| self.clause_mut().add_alias(attribute));
        Ok(attributes)
    }

    /// The columns of a call, if it is of a generator. They take `names`, unless that is empty.
    pub fn generator(&mut self, call: &FunctionCall, outer: bool, names: &[String]) -> Result<Option<Attributes>> {
        let name = function_name(&call.name)?;
        let Some((generator, outer_form)) = Generator::named(&name) else { return Ok(None) };
        check_plain(&name, call)?;
        let args = self.generator_arguments(&name, generator, &call.args)?;
        let label = format!("{name}({})", args.iter().map(|arg| &arg.label).join(", "));
        let outer = outer || outer_form;
        let columns = match (generator, &args[..]) {
            (Generator::Stack, [count, values @ ..]) if !values.is_empty() => self.stack(&label, count, values)?,
            (Generator::JsonTuple, [json, keys @ ..]) if !keys.is_empty() => self.json_tuple(&label, json, keys)?,
            (Generator::Stack | Generator::JsonTuple, _) => return Err(wrong_argument_count(&name, "> 1", args.len())),
            (Generator::Inline, [array]) => self.inline(&label, array, outer)?,
            (_, [collection]) => self.explode(&label, collection, outer, generator == Generator::PosExplode)?,
            _ => return Err(wrong_argument_count(&name, 1, args.len())),
        };
        if !names.is_empty() && names.len() != columns.len() {
            return Err(errors::generator_alias_count(columns.len(), names.join(",")));
        }
        let rename = |(at, column): (usize, Bound)| match names.get(at) {
            Some(name) => Bound { name: Some(name.as_str().into()), attribute: None, ..column },
            None => column,
        };
        Ok(Some(columns.into_iter().enumerate().map(rename).map(|column| self.output(column)).collect()))
    }

    fn generator_arguments(
        &mut self,
        name: &str,
        generator: Generator,
        args: &[unresolved::Expr],
    ) -> Result<Vec<Bound>> {
        let parameter = if generator == Generator::Inline { "input" } else { "collection" };
        if args.is_empty() && !matches!(generator, Generator::Stack | Generator::JsonTuple) {
            return Err(favilla_functions::errors::missing_parameter(name, parameter, 0));
        }
        let [arg] = args else { return self.exprs(args) };
        let ExprKind::NamedArgument { name: given, value } = &*arg.kind else { return self.exprs(args) };
        match given.eq_ignore_ascii_case(parameter) {
            true => self.expand(value),
            false => Err(favilla_functions::errors::unknown_parameter(name, given, [parameter])),
        }
    }

    pub fn explode(&mut self, label: &str, collection: &Bound, outer: bool, with_position: bool) -> Result<Vec<Bound>> {
        let columns = match collection.expr.data_type() {
            DataType::Array(array) => vec![Column::new("col", array.element.clone(), outer || array.contains_null)],
            DataType::Map(map) => vec![
                Column::new("key", map.key.clone(), outer),
                Column::new("value", map.value.clone(), outer || map.value_contains_null),
            ],
            other => return Err(unexpected_type(label, "first", "(\"ARRAY\" or \"MAP\")", &collection.label, other)),
        };
        let position = with_position.then(|| Column::new("pos", DataType::Int, outer));
        let definition = Definition::Generator { collection: collection.expr.clone(), outer, position, columns };
        let bounds = definition.columns().into_iter().map(|column| Bound::from(&Attribute::of(column))).collect();
        self.clause_mut().deferred.define(definition);
        Ok(bounds)
    }

    pub fn inline(&mut self, label: &str, array: &Bound, outer: bool) -> Result<Vec<Bound>> {
        if let DataType::Array(array_type) = array.expr.data_type()
            && let DataType::Struct(fields) = &array_type.element
        {
            let element = self.explode(label, array, outer, false)?.remove(0);
            return Ok((0..fields.len()).map(|at| field_of(&element, fields, at)).collect());
        }
        Err(unexpected_type(label, "first", "\"ARRAY<STRUCT>\"", &array.label, array.expr.data_type()))
    }

    /// The columns of the table function `variant_explode`.
    pub fn explode_variant(&mut self, name: &str, args: &[unresolved::Expr], outer: bool) -> Result<Attributes> {
        let args = self.generator_arguments(name, Generator::Inline, args)?;
        let [variant] = &args[..] else { return Err(wrong_argument_count(name, 1, args.len())) };
        let label = format!("{name}({})", variant.label);
        if *variant.expr.data_type() != DataType::Variant {
            return Err(unexpected_type(label, "first", "\"VARIANT\"", &variant.label, variant.expr.data_type()));
        }
        let entries = Bound::new(self.call("variant_entries", [variant.expr.clone()])?, "");
        Ok(self.inline(&label, &entries, outer)?.into_iter().map(|column| self.output(column)).collect())
    }

    fn stack(&mut self, label: &str, count: &Bound, values: &[Bound]) -> Result<Vec<Bound>> {
        const MAX_ROWS: i64 = 1_000_000;
        if *count.expr.data_type() != DataType::Int {
            return Err(unexpected_type(label, "first", "\"INT\"", &count.label, count.expr.data_type()));
        }
        let rows = constant(&count.expr)?.ok_or_else(|| not_foldable(label, "n", &DataType::Int, &count.label))?;
        let rows = match rows.as_int().unwrap_or_default() {
            rows @ 1..=MAX_ROWS => rows as usize,
            rows @ ..=0 => return Err(value_out_of_range(label, "`n`", format_args!("(0, {}]", i32::MAX), rows)),
            _ => return Err(favilla_common::errors::limit_exceeded("number of rows of `stack`", MAX_ROWS)),
        };
        let width = values.len().div_ceil(rows);
        let mut types = vec![DataType::Null; width];
        for (at, value) in values.iter().enumerate().filter(|(_, value)| *value.expr.data_type() != DataType::Null) {
            let (column, found) = (&mut types[at % width], value.expr.data_type().as_nullable());
            if *column == DataType::Null {
                *column = found;
            } else if !column.same_type(&found, self.case_sensitive) {
                return Err(errors::stack_types_differ(label, at % width, &*column, at % width + 1, &found, at + 1));
            }
        }
        let cell = |row: usize, column: usize| {
            let value = values.get(row * width + column).map_or_else(|| Expr::null(DataType::Null), |v| v.expr.clone());
            let name = Some(Arc::from(format!("col{column}")));
            Ok(Bound { name, ..Bound::new(nullable(self.cast(value, &types[column])?), "") })
        };
        let row = |row| Ok(self.structure((0..width).map(|column| cell(row, column)).collect::<Result<_>>()?).expr);
        let array = self.call("array", (0..rows).map(row).collect::<Result<Vec<_>>>()?)?;
        self.inline(label, &Bound::new(array, ""), false)
    }

    /// Gives exactly one row, so it needs no explosion.
    fn json_tuple(&mut self, label: &str, json: &Bound, keys: &[Bound]) -> Result<Vec<Bound>> {
        if keys.iter().chain([json]).any(|arg| arg.expr.data_type().collation().is_none()) {
            return Err(errors::not_all_strings(label, "json_tuple"));
        }
        let args = [json].into_iter().chain(keys).map(|arg| arg.expr.clone());
        let values = Bound::new(self.call("json_tuple_values", args)?, label);
        let values = self.output(values).expr.clone();
        let column = |at: usize| {
            let value =
                self.call("array_item", [values.clone(), Expr::literal(Value::Int(at as i64), DataType::Int)])?;
            Ok(Bound { name: Some(format!("c{at}").into()), ..Bound::new(nullable(value), "") })
        };
        (0..keys.len()).map(column).collect()
    }
}

/// `expr`, reported as nullable.
pub fn nullable(expr: Expr) -> Expr {
    Expr::new(expr.kind().clone(), expr.args().to_vec(), expr.data_type().clone(), true).at(expr.origin())
}
