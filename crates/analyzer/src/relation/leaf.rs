//! Relations without an input: files, local rows, `VALUES`, `range` and generators in `FROM`.

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Fields, Result, Value, value};
use favilla_functions::coercion::wider_common_type_without_strings;
use favilla_functions::errors::{argument_not_foldable, named_arguments_unsupported, wrong_argument_count};
use favilla_functions::{Accepts, coercion, ordinal};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall};
use favilla_plan::{Column, Expand, Expr, Local, LocalData, Plan, Range, ReadRequest, Scan};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::correlation::outer_column;
use crate::errors;
use crate::expr::{Bound, Generator, constant, function_name};
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes, file_metadata};

/// Whether the table function with this lower-case name can run on each row of another relation.
pub fn is_row_generator(name: &str) -> bool {
    Generator::named(name).is_some() || matches!(name, "variant_explode" | "variant_explode_outer")
}

fn attributes<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Attributes {
    let column =
        |field: &Field| Column::new(field.name.clone(), field.data_type.without_char_lengths(), field.nullable);
    fields.into_iter().map(|field| Attribute::new(column(field), field.metadata.clone())).collect()
}

pub fn local(schema: &Fields, data: &LocalData) -> Resolved {
    let attributes = attributes(schema.iter());
    let columns = attributes.iter().map(|attribute| attribute.column.clone()).collect();
    Resolved::leaf(Local { data: data.clone(), columns }.into(), attributes)
}

pub fn local_rows(fields: Fields, rows: &[Vec<Value>]) -> Result<Resolved> {
    Ok(local(&fields, &LocalData([value::batch_of(&fields, rows)?].into())))
}

pub fn range(start: i64, end: i64, step: i64, partitions: Option<usize>) -> Result<Resolved> {
    if step == 0 {
        return Err(errors::requirement("The step of a range cannot be 0."));
    } else if partitions == Some(0) {
        return Err(errors::requirement("A range needs at least one partition."));
    }
    Ok(Resolved::of(Range { start, end, step, partitions, column: Column::new("id", DataType::Long, false) }.into()))
}

impl Analyzer<'_> {
    pub(super) fn read(&self, request: &ReadRequest) -> Result<Resolved> {
        if let Some(table) = self.host.logged_table(request)? {
            return Ok(table.resolved);
        }
        let table = self.host.read(request)?;
        let attributes = attributes(table.data_schema.iter().chain(table.partition_schema.iter()));
        let metadata = file_metadata::column(&table, self.case_sensitive);
        let columns =
            attributes.iter().map(|attribute| attribute.column.clone()).enumerate().chain([metadata]).collect();
        Ok(file_metadata::leaf(Scan::new(table, columns).into(), attributes))
    }

    pub(super) fn values(&mut self, rows: &[Vec<unresolved::Expr>]) -> Result<Resolved> {
        let rows: Vec<Vec<Expr>> = self.scalars("UnresolvedInlineTable", &Resolved::one_row(), |this| {
            rows.iter().map(|row| row.iter().map(|cell| this.cell(cell)).collect()).collect()
        })?;
        let width = rows.first().map_or(0, Vec::len);
        if let Some((at, row)) = rows.iter().find_position(|row| row.len() != width) {
            return Err(errors::inline_table_width(width, row.len(), at));
        }
        let field = |at: usize| {
            let (name, cells) = (format!("col{}", at + 1), rows.iter().map(|row| &row[at]));
            let types = cells.clone().map(Expr::data_type).dedup().cloned().collect_vec();
            let data_type = wider_common_type_without_strings(&types, self.config);
            let data_type = data_type.ok_or_else(|| errors::inline_table_types(&name))?;
            Ok(Field::new(name, data_type, cells.into_iter().any(Expr::nullable)))
        };
        let fields: Fields = (0..width).map(field).collect::<Result<_>>()?;
        let cast = |row: Vec<Expr>| {
            row.into_iter().zip(fields.iter()).map(|(cell, f)| self.cast(cell, &f.data_type)).collect()
        };
        let rows: Vec<Vec<Expr>> = rows.into_iter().map(cast).collect::<Result<_>>()?;
        let evaluate = |cell: &Expr| {
            constant(cell).map_err(|error| errors::inline_table_evaluation(&error.message).at(cell.origin()))
        };
        let values: Option<Vec<Vec<Value>>> =
            rows.iter().map(|row| row.iter().map(evaluate).collect::<Result<Option<_>>>()).collect::<Result<_>>()?;
        match values {
            Some(values) => local_rows(fields, &values),
            // `current_date` and the like get their value when the query runs.
            None => {
                let columns = fields.iter().map(Column::for_field).collect();
                Ok(Resolved::of(Expand { input: Plan::one_row(), projections: rows, columns }.into()))
            }
        }
    }

    fn cell(&mut self, cell: &unresolved::Expr) -> Result<Expr> {
        let Bound { expr, label, .. } = self.expr(cell).map_err(|error| {
            let misplaced = ["UNRESOLVED_COLUMN", "UNSUPPORTED_EXPR_FOR_OPERATOR", "UNSUPPORTED_GENERATOR"];
            match misplaced.iter().any(|condition| error.is(condition)) {
                true => errors::inline_table_expression(error.parameters.last().map_or("", |(_, text)| text))
                    .at(&cell.origin),
                false => error,
            }
        })?;
        if expr.has_subquery() {
            Err(errors::subquery_in_values())
        } else if !expr.is_deterministic() || expr.descendants().any(|expr| outer_column(expr).is_some()) {
            Err(errors::inline_table_expression(label))
        } else {
            Ok(expr)
        }
    }

    /// The rows that a table function makes from each row of `input`, whose columns the plan also outputs.
    pub(super) fn table_function(
        &mut self,
        input: &Resolved,
        name: &[String],
        args: &[unresolved::Expr],
        outer: bool,
    ) -> Result<Resolved> {
        match function_name(name).as_deref() {
            Ok("range") => self.range_function(args),
            Ok(function) if Generator::named(function).is_some() => {
                let call = FunctionCall { name: name.to_vec(), args: args.to_vec(), ..Default::default() };
                self.select_with(input, |this| {
                    let generated = this.generator(&call, outer, &[])?.unwrap_or_default();
                    Ok(([input.attributes().clone(), generated].concat(), None))
                })
            }
            Ok(function) if is_row_generator(function) => self.select_with(input, |this| {
                let generated = this.explode_variant(function, args, outer || function.ends_with("_outer"))?;
                Ok(([input.attributes().clone(), generated].concat(), None))
            }),
            Ok("sql_keywords") if args.is_empty() => self.sql_keywords(),
            Ok("sql_keywords") => Err(wrong_argument_count("sql_keywords", 0, args.len())),
            Ok("collations") if args.is_empty() => super::collations::collations(),
            Ok("collations") => Err(wrong_argument_count("collations", 0, args.len())),
            Ok(function @ "python_worker_logs") => Err(unsupported(format_args!("the table function {function}"))),
            Ok(function) if favilla_functions::lookup(function).is_some() => Err(errors::not_a_table_function(name)),
            _ => Err(errors::unknown_table_function(name)),
        }
    }

    fn range_function(&mut self, args: &[unresolved::Expr]) -> Result<Resolved> {
        if args.iter().any(|arg| matches!(*arg.kind, ExprKind::NamedArgument { .. })) {
            return Err(named_arguments_unsupported("range"));
        }
        let args = self.scalars("Range", &Resolved::one_row(), |this| this.exprs(args))?;
        let number = |(at, arg): (usize, &Bound)| {
            let wrong =
                || errors::range_argument(ordinal(at), "range", &DataType::Long, &arg.label, arg.expr.data_type());
            coercion::implicit_type(arg.expr.data_type(), &[Accepts::Type(DataType::Long)], self.config)
                .ok_or_else(wrong)?;
            let value = constant(&self.cast(arg.expr.clone(), &DataType::Long)?)?;
            value.ok_or_else(|| argument_not_foldable("range", &arg.label, &DataType::Long))?.as_int().ok_or_else(wrong)
        };
        match args.iter().enumerate().map(number).collect::<Result<Vec<_>>>()?[..] {
            [end] => range(0, end, 1, None),
            [start, end] => range(start, end, 1, None),
            [_, _, 0] | [_, _, 0, _] => Err(errors::range_without_step("range")),
            [start, end, step] => range(start, end, step, None),
            [start, end, step, partitions] => range(start, end, step, Some(usize::try_from(partitions).unwrap_or(0))),
            _ => Err(wrong_argument_count("range", "[1, 2, 3, 4]", args.len())),
        }
    }

    pub(super) fn lateral_view(
        &mut self,
        input: &Resolved,
        generator: &unresolved::Expr,
        outer: bool,
        alias: Option<&str>,
        names: &[String],
    ) -> Result<Resolved> {
        self.select_with(input, |this| {
            let generated = match &*generator.kind {
                ExprKind::Call(call) => this.generator(call, outer, names)?,
                _ => None,
            };
            let Some(generated) = generated else { return Err(errors::not_a_generator(this.expr(generator)?.label)) };
            let qualified =
                generated.iter().map(|column| column.with_qualifier(alias.map(String::from).into_iter().collect()));
            Ok((input.attributes().iter().cloned().chain(qualified).collect(), None))
        })
    }
}
