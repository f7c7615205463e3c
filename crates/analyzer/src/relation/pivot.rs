//! `PIVOT`, which gives each value of a column its own aggregates.
//!
//! Like Spark, this has two lowerings, and they differ in their answer: where a group has no row for a value, the one
//! for numeric results gives NULL, even for `count`, and the other gives the aggregate of no rows.

use std::collections::HashSet;

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Result, Value};
use favilla_functions::datetime::Zone;
use favilla_functions::{can_cast, semantics, text};
use favilla_plan::unresolved::{self, ExprKind};
use favilla_plan::{
    Aggregate, AggregateCall, Column, Comparison, Expr, Join, JoinKind, Kind, Named, Plan, Role, Sort, SortKey,
    SortOrder,
};
use itertools::Itertools;

use super::leaf::local_rows;
use super::set::deduplicate;
use crate::analyzer::Analyzer;
use crate::correlation::{referenced, substitute};
use crate::errors;
use crate::expr::{Bound, Clause, ClauseKind, constant, filtered, int, nullable};
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes, Scope};
use crate::settings::PIVOT_MAX_VALUES;

/// Up to this many values, comparing each row with each is faster than numbering them.
const FEW_VALUES: usize = 16;

struct Pivot {
    input: Plan,
    groups: Vec<Named>,
    key: Expr,
    values: Vec<Value>,
    /// The aggregate functions, and the expressions over them that the user wrote.
    functions: Vec<Named>,
    results: Vec<Expr>,
}

impl Analyzer<'_> {
    pub(super) fn pivot(
        &mut self,
        input: &Resolved,
        groups: Option<&[unresolved::Expr]>,
        column: &unresolved::Expr,
        values: &[unresolved::Expr],
        aggregates: &[unresolved::Expr],
    ) -> Result<Resolved> {
        let (keys, key) = self.scalars("Pivot", input, |this| {
            Ok((groups.map(|groups| this.all_named(groups)).transpose()?, this.expr(column)?))
        })?;
        let (results, clause) =
            self.in_clause(Clause::new(ClauseKind::Select, input), |this| this.exprs(aggregates))?;
        let is_python_aggregate = |expr: &Expr| expr.as_python().is_some_and(|call| call.role == Role::Aggregate);
        if results.iter().flat_map(|result| result.expr.descendants()).any(is_python_aggregate) {
            return Err(crate::python::aggregate_in_pivot());
        } else if !key.expr.data_type().is_orderable() {
            return Err(errors::pivot_not_comparable(&key.label));
        } else if !clause.deferred.definitions().is_empty() || clause.deferred.time_window.is_some() {
            return Err(unsupported("window functions in a pivot"));
        } else if let Some(loose) =
            results.iter().flat_map(|r| r.expr.columns()).find(|c| input.plan.output().contains(c))
        {
            return Err(errors::pivot_without_aggregate(&loose.name));
        }
        let functions =
            clause.deferred.aggregates.into_iter().map(|(expr, column)| Named { column, expr }).collect_vec();
        let keys = keys.unwrap_or_else(|| {
            let used: HashSet<_> = functions.iter().map(|f| &f.expr).chain([&key.expr]).flat_map(referenced).collect();
            input.attributes().iter().filter(|attribute| !used.contains(&attribute.column)).map(Bound::from).collect()
        });
        let (values, labels): (Vec<_>, Vec<_>) = self.pivot_values(input, &key.expr, values)?.into_iter().unzip();

        let (mut attributes, mut groups) = (Attributes::new(), Vec::new());
        for key in keys {
            let group = match &key.attribute {
                Some(attribute) => attribute.pass_through(),
                None => Named::new(key.output_name(), key.expr.clone()),
            };
            attributes.push(
                key.attribute.clone().unwrap_or_else(|| Attribute::of(&group.column)).with_name(key.output_name()),
            );
            groups.push(group);
        }
        let groups = groups.into_iter().unique_by(|group| group.column.id).collect_vec();
        let mut items = groups.iter().map(|group| Named::pass_through(&group.column)).collect_vec();
        let names = labels.iter().cartesian_product(&results).map(|(label, result)| match results.len() {
            1 => label.clone(),
            _ => format!("{label}_{}", result.output_name()),
        });
        let results = results.iter().map(|result| result.expr.clone()).collect_vec();
        let is_fixed_width =
            |result: &Expr| result.data_type().is_numeric() || *result.data_type() == DataType::Boolean;
        let two_steps = results.iter().all(is_fixed_width);
        let pivot = Pivot { input: input.plan.clone(), groups, key: key.expr, values, functions, results };
        let (plan, cells) = if two_steps { self.pivot_in_two_steps(pivot)? } else { pivot_by_filters(pivot) };
        for (name, cell) in names.zip(cells) {
            let item = Named::new(name, cell);
            attributes.push(Attribute::of(&item.column));
            items.push(item);
        }
        Ok(input.above(plan.project(items), Scope::new(attributes, vec![]), None).into())
    }

    /// Each value in the key's type, with its label.
    fn pivot_values(
        &mut self,
        input: &Resolved,
        key: &Expr,
        written: &[unresolved::Expr],
    ) -> Result<Vec<(Value, String)>> {
        let zone = Zone::parse(&semantics(self.config).time_zone)?;
        let label = |value: &Value, data_type: &DataType| match value {
            Value::Null => "null".to_string(),
            _ => text::value_text(value, data_type, &zone),
        };
        if written.is_empty() {
            let most = self.config.get(PIVOT_MAX_VALUES);
            let distinct = deduplicate(input.plan.clone().project(vec![Named::new("value", key.clone())]));
            let keys = vec![SortKey { expr: Expr::column(&distinct.output()[0]), order: SortOrder::ASCENDING }];
            let values =
                self.run(&Sort { input: distinct, keys, global: true, fetch: Some(most.saturating_add(1)) }.into())?;
            if values.len() > most {
                return Err(errors::too_many_pivot_values(most, PIVOT_MAX_VALUES.key()));
            }
            return Ok(values.into_iter().map(|value| (value.clone(), label(&value, key.data_type()))).collect());
        }
        let resolve = |this: &mut Self, written: &unresolved::Expr| {
            let bound = this.expr(written)?;
            let (from, to) = (bound.expr.data_type(), key.data_type().as_nullable());
            let value = constant(&bound.expr)?.ok_or_else(|| errors::pivot_value_not_constant(&bound.label))?;
            if !can_cast(from, &to, favilla_plan::EvalMode::Legacy) {
                return Err(errors::pivot_value_type(&bound.label, from, &to));
            }
            let label = match *written.kind {
                ExprKind::Alias { .. } => bound.output_name().to_string(),
                _ => label(&value, from),
            };
            Ok((constant(&this.cast(bound.expr, &to)?)?.unwrap_or(Value::Null), label))
        };
        self.scalars("Pivot", input, |this| written.iter().map(|value| resolve(this, value)).collect())
    }

    /// Aggregates by the groups and the key, and then moves each result to its value's column.
    fn pivot_in_two_steps(&self, pivot: Pivot) -> Result<(Plan, Vec<Expr>)> {
        let Pivot { input, groups, key, values, functions, results } = pivot;
        // Here Spark finds a value's column by an equality under which NaN matches nothing.
        let is_nan = |value: &Value| value.as_float().is_some_and(f64::is_nan);
        let nans = values.iter().cartesian_product(&results).map(|(value, _)| is_nan(value)).collect_vec();
        let without_nans = |(plan, cells): (Plan, Vec<Expr>)| {
            let cell = |(cell, nan): (Expr, &bool)| if *nan { Expr::null(cell.data_type().clone()) } else { cell };
            (plan, cells.into_iter().zip(&nans).map(cell).collect())
        };
        let key = Named::new("pivot_key", key);
        let regrouped = groups.iter().map(|group| Named::pass_through(&group.column)).collect_vec();
        let (key_column, groups) = (Expr::column(&key.column), groups.into_iter().chain([key]).collect());
        let input = Plan::from(Aggregate { input, groups, aggregates: functions });
        if values.len() <= FEW_VALUES {
            let first = |result: &Expr| Ok(Named::new("first", self.call("first", [result.clone()])?));
            let functions: Vec<_> = results.iter().map(first).collect::<Result<_>>()?;
            let results = functions.iter().map(|first| Expr::column(&first.column)).collect();
            return Ok(without_nans(pivot_by_filters(Pivot {
                input,
                groups: regrouped,
                key: key_column,
                values,
                functions,
                results,
            })));
        }
        let distinct = values.iter().unique().collect::<indexmap::IndexSet<_>>();
        let rows =
            distinct.iter().enumerate().map(|(at, value)| vec![(*value).clone(), Value::Int(at as i64)]).collect_vec();
        let fields =
            [Field::new("value", key_column.data_type().clone(), true), Field::new("slot", DataType::Int, false)];
        let right = local_rows(fields.into(), &rows)?.plan.clone();
        let (value, slot) = (Expr::column(&right.output()[0]), Expr::column(&right.output()[1].as_nullable()));
        let condition = Expr::compare(Comparison::NullSafeEq, key_column, value);
        let input = Join { left: input, right, kind: JoinKind::Left, condition, lateral: false, hint: None }.into();
        let spread = |result: &Expr| {
            Ok(Named::new(
                "slots",
                self.call("pivot_first", [slot.clone(), result.clone(), int(distinct.len() as i64)])?,
            ))
        };
        let aggregates: Vec<_> = results.iter().map(spread).collect::<Result<_>>()?;
        let cell = |(value, slots): (&Value, &Named)| {
            let slot = int(distinct.get_index_of(value).unwrap_or_default() as i64);
            Ok(nullable(self.call("array_item", [Expr::column(&slots.column), slot])?))
        };
        let cells = values.iter().cartesian_product(&aggregates).map(cell).collect::<Result<_>>()?;
        Ok(without_nans((Aggregate { input, groups: regrouped, aggregates }.into(), cells)))
    }
}

/// Computes each function once for each value, over the rows that have it.
fn pivot_by_filters(pivot: Pivot) -> (Plan, Vec<Expr>) {
    let Pivot { input, groups, key, values, functions, results } = pivot;
    let (mut aggregates, mut cells) = (Vec::new(), Vec::new());
    for value in values {
        let matches = Expr::compare(Comparison::NullSafeEq, key.clone(), Expr::literal(value, key.data_type().clone()));
        let copy = |function: &Named| {
            let column: Column = function.column.with_fresh_id();
            aggregates
                .push(Named { column: column.clone(), expr: filtered(&skipping_nulls(&function.expr), &matches) });
            (function.column.id, column)
        };
        let copies = functions.iter().map(copy).collect();
        cells.extend(results.iter().map(|result| substitute(result, &copies)));
    }
    (Aggregate { input, groups, aggregates }.into(), cells)
}

/// In a pivot, Spark's `first` and `last` skip NULL.
fn skipping_nulls(function: &Expr) -> Expr {
    match function.kind() {
        Kind::Aggregate(call) if matches!(&*call.name, "first" | "last") => function
            .rebuilt(Kind::Aggregate(AggregateCall { ignore_nulls: true, ..call.clone() }), function.args().to_vec()),
        _ => function.clone(),
    }
}
