//! Scalar, `EXISTS` and `IN` subqueries.

use favilla_common::collation::Collation;
use favilla_common::{Config, DataType, Field, Result};
use favilla_functions::coercion::wider_type;
use favilla_functions::{Typed, collation};
use favilla_plan::unresolved::{self, Relation};
use favilla_plan::{Expr, Kind, Named, Plan, SubqueryKind};
use itertools::Itertools;

use super::Bound;
use super::fields::field_of;
use crate::analyzer::Analyzer;
use crate::correlation::free_columns;
use crate::errors;

impl Analyzer<'_> {
    /// The plan, and the outer columns that its label lists.
    fn subquery(&mut self, query: &Relation) -> Result<(Plan, String)> {
        if !self.clause().parameters.is_empty() {
            return Err(errors::subquery_in_lambda());
        }
        let plan = self.relation(query)?.exact_plan();
        let (read, mut unread) = (free_columns(&plan), std::mem::take(&mut self.clause_mut().outer_in_ctes));
        unread.retain(|column| !read.contains(column));
        let outer = unread.iter().chain(&read).map(|column| &column.name).join(", ");
        Ok((plan, outer))
    }

    pub(super) fn scalar_subquery(&mut self, query: &Relation) -> Result<Bound> {
        let (plan, outer) = self.subquery(query)?;
        let [column] = plan.output() else { return Err(errors::scalar_subquery_width(plan.output().len())) };
        let data_type = column.data_type.clone();
        let expr = Expr::new(Kind::Subquery(SubqueryKind::Scalar, plan), vec![], data_type, true);
        Ok(Bound::new(expr, format!("scalarsubquery({outer})")))
    }

    pub(super) fn exists(&mut self, query: &Relation) -> Result<Bound> {
        let (plan, outer) = self.subquery(query)?;
        let expr = Expr::new(Kind::Subquery(SubqueryKind::Exists, plan), vec![], DataType::Boolean, false);
        Ok(Bound::new(expr, format!("exists({outer})")))
    }

    pub(super) fn in_subquery(&mut self, values: &[unresolved::Expr], query: &Relation) -> Result<Bound> {
        let mut values = self.exprs(values)?;
        let (mut plan, outer) = self.subquery(query)?;
        // The client sends several values as one struct.
        if let [value] = &values[..]
            && let DataType::Struct(fields) = value.expr.data_type()
            && plan.output().len() > 1
            && value.name.is_none()
        {
            values = (0..fields.len()).map(|at| field_of(value, fields, at)).collect();
        }
        let member = |(at, value): (usize, &Bound)| {
            format!("'{}', {}", value.name.as_ref().map_or_else(|| format!("_{at}"), ToString::to_string), value.label)
        };
        let label = match &values[..] {
            [value] => format!("({} IN (listquery({outer})))", value.label),
            _ => {
                format!("(named_struct({}) IN (listquery({outer})))", values.iter().enumerate().map(member).join(", "))
            }
        };
        if values.len() != plan.output().len() {
            let (left, right) =
                (values.iter().map(|v| &v.label).join(", "), plan.output().iter().map(|c| &c.name).join(", "));
            return Err(errors::in_subquery_width(label, values.len(), left, plan.output().len(), right));
        }

        let (mut args, mut items) = (Vec::new(), Vec::new());
        for (value, column) in values.into_iter().zip(plan.output()) {
            let (mut value, mut candidate) = (value.typed(), Typed::unlabelled(Expr::column(column)));
            if collation::meet([&mut value, &mut candidate])?.contains(&Collation::INDETERMINATE) {
                return Err(collation::indeterminate(label));
            }
            let (left, right) = (value.expr.data_type(), candidate.expr.data_type());
            let common = common_type(left, right, self.config)
                .ok_or_else(|| errors::in_subquery_types(&label, &value.label, left, right))?;
            if !common.is_orderable() {
                return Err(favilla_functions::errors::not_orderable(&label, "insubquery", &common));
            }
            items.push(match column.data_type == common {
                true => Named::pass_through(column),
                false => Named::new(column.name.clone(), self.cast(candidate.expr, &common)?),
            });
            args.push(self.cast(value.expr, &common)?);
        }
        if !items.iter().all(Named::is_pass_through) {
            plan = plan.project(items);
        }
        let nullable = args.iter().any(Expr::nullable) || plan.output().iter().any(|column| column.nullable);
        Ok(Bound::new(Expr::new(Kind::Subquery(SubqueryKind::In, plan), args, DataType::Boolean, nullable), label))
    }
}

/// The type that two columns are compared or combined in. Structs that differ in their names keep the left one's.
pub fn common_type(left: &DataType, right: &DataType, config: &Config) -> Option<DataType> {
    if left == right {
        Some(left.clone())
    } else {
        wider_type(left, right, config).or_else(|| by_position(left, right))
    }
}

fn by_position(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        (DataType::Array(a), DataType::Array(b)) => {
            DataType::array(by_position(&a.element, &b.element)?, a.contains_null || b.contains_null)
        }
        (DataType::Map(a), DataType::Map(b)) => {
            let (key, value) = (by_position(&a.key, &b.key)?, by_position(&a.value, &b.value)?);
            DataType::map(key, value, a.value_contains_null || b.value_contains_null)
        }
        (DataType::Struct(a), DataType::Struct(b)) if a.len() == b.len() => {
            let field = |(a, b): (&Field, &Field)| {
                Some(Field {
                    data_type: by_position(&a.data_type, &b.data_type)?,
                    nullable: a.nullable || b.nullable,
                    ..a.clone()
                })
            };
            DataType::Struct(a.iter().zip(b.iter()).map(field).collect::<Option<_>>()?)
        }
        _ => (a == b).then(|| a.clone())?,
    })
}
