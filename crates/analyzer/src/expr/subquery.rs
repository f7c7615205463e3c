//! Scalar, `EXISTS` and `IN` subqueries.

use favilla_common::{DataType, Result};
use favilla_functions::coercion::wider_type;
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
        let outer = free_columns(&plan).iter().map(|column| &column.name).join(", ");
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
            let (left, right) = (value.expr.data_type(), &column.data_type);
            let common = wider_type(left, right, self.config)
                .or_else(|| same_shape(left, right).then(|| left.as_nullable()))
                .ok_or_else(|| errors::in_subquery_types(&label, &value.label, left, right))?;
            if !common.is_orderable() {
                return Err(favilla_functions::errors::not_orderable(&label, "insubquery", &common));
            }
            items.push(match *right == common {
                true => Named::pass_through(column),
                false => Named::new(column.name.clone(), self.cast(Expr::column(column), &common)?),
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

/// Whether two types differ at most in nullability and in the names of fields.
pub fn same_shape(a: &DataType, b: &DataType) -> bool {
    match (a, b) {
        (DataType::Array(a), DataType::Array(b)) => same_shape(&a.element, &b.element),
        (DataType::Map(a), DataType::Map(b)) => same_shape(&a.key, &b.key) && same_shape(&a.value, &b.value),
        (DataType::Struct(a), DataType::Struct(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| same_shape(&a.data_type, &b.data_type))
        }
        _ => a == b,
    }
}
