//! Set operations and the removal of duplicates. Everywhere here, NULL equals NULL.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use favilla_common::errors::column_already_exists;
use favilla_common::{DataType, Field, Result, names};

use favilla_functions::ordinal;
use favilla_plan::unresolved::SetOperator;
use favilla_plan::{Aggregate, Column, Comparison, Expr, Generate, Join, JoinKind, Named, Plan, Union};
use itertools::Itertools;

use super::order::limited;
use crate::analyzer::Analyzer;
use crate::errors;
use crate::expr::fields::{field_of, null_if_null};
use crate::expr::{Bound, common_type, filtered, int, long};
use crate::lineage::Lineage;
use crate::resolved::{Parts, Resolved};
use crate::scope::{Attribute, Scope};
use crate::select::append;

impl Analyzer<'_> {
    pub(super) fn set_operation(
        &self,
        left: &Resolved,
        right: &Resolved,
        operator: SetOperator,
        all: bool,
    ) -> Result<Resolved> {
        let name =
            format!("{operator:?}{}", if all && operator != SetOperator::Union { " ALL" } else { "" }).to_uppercase();
        let (left_plan, right_plan) = self.widen(&name, left.exact_plan(), right.exact_plan())?;
        if !all || operator != SetOperator::Union {
            left.attributes().iter().try_for_each(|attribute| check_comparable(attribute))?;
        }
        let nullable = |(left, right): (&Column, &Column)| match operator {
            SetOperator::Union => left.nullable || right.nullable,
            SetOperator::Intersect => left.nullable && right.nullable,
            SetOperator::Except => left.nullable,
        };
        let nullable = left_plan.output().iter().zip(right_plan.output()).map(nullable).collect_vec();
        let plan = match (operator, all) {
            (SetOperator::Union, true) => union(left_plan, right_plan),
            (SetOperator::Union, false) => deduplicate(union(left_plan, right_plan)),
            (SetOperator::Intersect, false) => deduplicate(matching(left_plan, right_plan, JoinKind::Semi)),
            (SetOperator::Except, false) => deduplicate(matching(left_plan, right_plan, JoinKind::Anti)),
            (_, true) => self.counted(left_plan, right_plan, operator)?,
        };
        let columns =
            plan.output().iter().zip(nullable).map(|(column, nullable)| Column { nullable, ..column.clone() });
        // A column that is cast to a wider type loses its metadata.
        let attribute = |(left, column): (&Arc<Attribute>, Column)| match left.metadata {
            Some(_) if !left.column.data_type.same_type(&column.data_type, false) => {
                Attribute::new(column, None).with_name(left.name.clone())
            }
            _ => left.with_column(column),
        };
        let mut attributes = left.attributes().iter().zip(columns).map(attribute).collect_vec();
        let mut seen = HashSet::new();
        for (old, new) in left.attributes().iter().zip(&mut attributes) {
            if old.column.data_type.same_type(&new.column.data_type, false) && !seen.insert(old.column.id) {
                *new = new.as_repeat();
            }
        }
        let ids =
            left.attributes().iter().zip(&attributes).rev().map(|(old, new)| (old.column.id, new.column.id)).collect();
        let lineage = Lineage::over([(left.clone(), Some(Arc::new(ids)))]);
        Ok(Parts::new(plan, Scope::new(attributes, vec![]), lineage).into())
    }

    /// Casts the columns of both sides to the wider of their types.
    fn widen(&self, operator: &str, left: Plan, right: Plan) -> Result<(Plan, Plan)> {
        if left.output().len() != right.output().len() {
            return Err(errors::column_counts_differ(operator, left.output().len(), "second", right.output().len()));
        }
        let common = |(at, (left, right)): (usize, (&Column, &Column))| {
            let (left, right) = (&left.data_type, &right.data_type);
            common_type(left, right, self.config)
                .ok_or_else(|| errors::column_types_differ(operator, ordinal(at), "second", right, left, ""))
        };
        let types: Vec<_> = left.output().iter().zip(right.output()).enumerate().map(common).try_collect()?;
        Ok((self.cast_columns(left, &types)?, self.cast_columns(right, &types)?))
    }

    pub(super) fn cast_columns(&self, plan: Plan, types: &[DataType]) -> Result<Plan> {
        if plan.output().iter().map(|column| &column.data_type).eq(types) {
            return Ok(plan);
        }
        let item = |(column, to): (&Column, &DataType)| match column.data_type == *to {
            true => Ok(Named::pass_through(column)),
            false => Ok(Named::new(column.name.clone(), self.cast(Expr::column(column), to)?)),
        };
        let items = plan.output().iter().zip(types).map(item).collect::<Result<_>>()?;
        Ok(plan.project(items))
    }

    /// `INTERSECT ALL` and `EXCEPT ALL`: counts each row on both sides, and repeats it as often as is left.
    fn counted(&self, left: Plan, right: Plan, operator: SetOperator) -> Result<Plan> {
        let tagged = |plan, is_left| append(plan, vec![Named::new("is_left", Expr::boolean(is_left))]);
        let input = union(tagged(left, true), tagged(right, false));
        let mut groups = input.output().iter().map(Named::pass_through).collect_vec();
        let is_left = groups.pop().expect("the tag was appended").expr;
        let count = self.call("count", [int(1)])?;
        let aggregates = [is_left.clone(), is_left.negated()].map(|side| Named::new("count", filtered(&count, &side)));
        let [on_left, on_right] = aggregates.each_ref().map(|count| Expr::column(&count.column));
        let copies = match operator {
            SetOperator::Except => self.call("-", [on_left, on_right])?,
            _ => Expr::case([(Expr::compare(Comparison::Lt, on_left.clone(), on_right.clone()), on_left)], on_right),
        };
        let input = Plan::from(Aggregate { input, groups: groups.clone(), aggregates: aggregates.into() });
        let input = input.filter(Expr::compare(Comparison::Gt, copies.clone(), long(0)));
        let collection = self.call("array_repeat", [Expr::boolean(true), self.cast(copies, &DataType::Int)?])?;
        let columns = vec![Column::new("copy", DataType::Boolean, false)];
        Ok(Plan::from(Generate { input, collection, outer: false, position: None, columns }).project(groups))
    }

    pub(super) fn union_by_name(&self, left: &Resolved, right: &Resolved, allow_missing: bool) -> Result<Resolved> {
        for side in [left, right] {
            let key = |column: &&Arc<Attribute>| {
                if self.case_sensitive { column.name.to_string() } else { names::fold(&column.name).into() }
            };
            if let Some(repeated) = side.attributes().iter().duplicates_by(key).next() {
                return Err(column_already_exists(&repeated.name));
            }
        }
        let fields = |side: &Resolved| side.attributes().iter().map(|attribute| attribute.field()).collect_vec();
        let right = self.arrange(right, &fields(left), allow_missing)?;
        let left = if allow_missing { self.arrange(left, &fields(&right), true)? } else { left.clone() };
        self.set_operation(&left, &right, SetOperator::Union, true)
    }

    /// `side` with the columns of `wanted` first, and then its others.
    fn arrange(&self, side: &Resolved, wanted: &[Field], allow_missing: bool) -> Result<Resolved> {
        let columns = side.attributes().iter().map(Bound::from).collect_vec();
        let mut computed = Vec::new();
        let mut attribute = |bound: Bound| match bound.attribute {
            Some(attribute) => attribute,
            None => {
                computed.push(Named::new(bound.output_name(), bound.expr));
                Attribute::new(computed[computed.len() - 1].column.clone(), bound.metadata)
            }
        };
        let attributes = self.by_name(columns, wanted, allow_missing)?.into_iter().map(&mut attribute).collect_vec();
        Ok(side.projected(attributes, computed).into())
    }

    fn by_name(&self, members: Vec<Bound>, wanted: &[Field], allow_missing: bool) -> Result<Vec<Bound>> {
        let key = |name: &str| if self.case_sensitive { name.to_string() } else { names::fold(name).into() };
        let names = members.iter().map(Bound::output_name).collect_vec();
        let positions: HashMap<_, _> = names.iter().enumerate().rev().map(|(at, name)| (key(name), at)).collect();
        let mut members = members.into_iter().map(Some).collect_vec();
        let mut arranged = Vec::new();
        for field in wanted {
            arranged.push(match positions.get(&key(&field.name)).and_then(|at| members[*at].take()) {
                Some(member) => self.nested_by_name(member, &field.data_type, allow_missing)?,
                None if allow_missing => {
                    Bound { name: Some(field.name.clone()), ..Bound::new(Expr::null(field.data_type.clone()), "") }
                }
                None => return Err(errors::column_not_among(&field.name, names.iter().join(", "))),
            });
        }
        Ok(arranged.into_iter().chain(members.into_iter().flatten()).collect())
    }

    fn nested_by_name(&self, value: Bound, wanted: &DataType, allow_missing: bool) -> Result<Bound> {
        let expr = match (value.expr.data_type(), wanted) {
            (own, _) if own.same_type(wanted, self.case_sensitive) => return Ok(value),
            (DataType::Struct(own), DataType::Struct(wanted)) => {
                let members = (0..own.len()).map(|at| field_of(&value, own, at)).collect();
                null_if_null(&value.expr, self.structure(self.by_name(members, wanted, allow_missing)?).expr)
            }
            (DataType::Array(_), DataType::Array(wanted)) if wanted.element.is_nested() => self
                .map_elements(&value.expr, |element| {
                    Ok(self.nested_by_name(element, &wanted.element, allow_missing)?.expr)
                })?,
            _ => return Ok(value),
        };
        Ok(Bound { expr, attribute: None, ..value })
    }

    /// Unlike SQL's `DISTINCT`, a DataFrame's lets a sort or a filter use the columns that were dropped below it,
    /// and keeps the `_metadata` of each group's first row.
    pub(super) fn distinct(&self, input: &Resolved, on: Option<&[String]>, is_data_frame: bool) -> Result<Resolved> {
        let mut keys = HashSet::new();
        for name in on.unwrap_or_default() {
            let positions = input.scope.positions(name, self.case_sensitive);
            if positions.is_empty() {
                return Err(errors::column_not_among(name, input.attributes().iter().map(|a| &a.name).join(", ")));
            }
            keys.extend(positions.into_iter().map(|position| input.attributes()[position].column.id));
        }
        let (mut groups, mut aggregates, mut firsts) = (Vec::new(), Vec::new(), HashMap::new());
        if on.is_none() {
            keys.extend(input.attributes().iter().map(|attribute| attribute.column.id));
        }
        let hidden = input.scope.hidden.iter().filter(|hidden| is_data_frame && hidden.is_file_metadata());
        for attribute in input.attributes().iter().chain(hidden.clone()).unique_by(|attribute| attribute.column.id) {
            if keys.contains(&attribute.column.id) {
                check_comparable(attribute)?;
                groups.push(attribute.pass_through());
                firsts.insert(attribute.column.id, attribute.column.id);
            } else {
                let column = attribute.column.with_fresh_id();
                firsts.insert(attribute.column.id, column.id);
                aggregates.push(Named { column, expr: self.call("first", [attribute.expr.clone()])? });
            }
        }
        if groups.is_empty() {
            return Ok(limited(input, 0, Some(1)));
        }

        let moved = |old: &Arc<Attribute>| old.with_column(Column { id: firsts[&old.column.id], ..old.column.clone() });
        let scope = Scope::new(input.attributes().iter().map(moved).collect(), hidden.map(moved).collect());
        let plan = Aggregate { input: input.plan.clone(), groups, aggregates }.into();
        Ok(Parts { below: is_data_frame.then(|| input.clone()), ..input.above(plan, scope, Some(Arc::new(firsts))) }
            .into())
    }
}

fn check_comparable(attribute: &Attribute) -> Result<()> {
    let data_type = &attribute.column.data_type;
    if data_type.contains(&|part| matches!(part, DataType::Map(_))) {
        Err(errors::set_operation_on_map(&attribute.name, data_type))
    } else if data_type.contains(&|part| *part == DataType::Variant) {
        Err(errors::set_operation_on_variant(&attribute.name, data_type))
    } else {
        Ok(())
    }
}

fn union(left: Plan, right: Plan) -> Plan {
    let column = |(left, right): (&Column, &Column)| Column {
        nullable: left.nullable || right.nullable,
        ..left.with_fresh_id()
    };
    Union { columns: left.output().iter().zip(right.output()).map(column).collect(), inputs: vec![left, right] }.into()
}

pub fn deduplicate(input: Plan) -> Plan {
    if input.output().is_empty() {
        return favilla_plan::Limit { input, skip: 0, fetch: Some(1) }.into();
    }
    Aggregate { groups: input.output().iter().map(Named::pass_through).collect(), input, aggregates: vec![] }.into()
}

/// A semi or anti join on all columns.
fn matching(left: Plan, right: Plan, kind: JoinKind) -> Plan {
    let equal = |(left, right)| Expr::compare(Comparison::NullSafeEq, Expr::column(left), Expr::column(right));
    let condition = Expr::and(left.output().iter().zip(right.output()).map(equal));
    Join { left, right, kind, condition, lateral: false, hint: None }.into()
}
