//! Python functions that replace a relation's rows: by partition, by group, or by the groups of two relations.

use std::sync::Arc;

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_plan::unresolved::{self, GroupedInput, PythonRelation};
use favilla_plan::{
    Column, Expr, Named, Plan, Python, PythonCall, PythonFunction, Role, SortKey, Union, Window, WindowCall,
};
use itertools::Itertools;

use super::{errors, result_type};
use crate::analyzer::Analyzer;
use crate::expr::{Bound, common_type};
use crate::resolved::Resolved;
use crate::scope::Attribute;
use crate::select::append;

impl Analyzer<'_> {
    pub fn python_relation(&mut self, relation: &PythonRelation) -> Result<Resolved> {
        match relation {
            PythonRelation::Map { input, function, role } => {
                let input = self.relation(input)?;
                let (names, columns) = visible(&input);
                let call = PythonCall::new(function, role.clone(), names);
                self.replace_rows(input.plan.clone(), call, columns, result_type(function)?)
            }
            PythonRelation::Groups { input, function } => self.map_groups(input, function),
            PythonRelation::Cogroups { left, right, function } => self.map_cogroups(left, right, function),
            PythonRelation::Table { function, args } => self.python_table(function, args),
        }
    }

    fn map_groups(&mut self, grouped: &GroupedInput, function: &Arc<PythonFunction>) -> Result<Resolved> {
        let input = self.relation(&grouped.rows)?;
        let keys = self.group_keys(&input, &grouped.keys)?;
        let (names, columns) = visible(&input);
        let (plan, leading) = numbered(input.plan.clone(), keys, vec![]);
        let call = PythonCall::new(function, Role::Groups, names);
        self.replace_rows(plan, call, [leading, columns].concat(), result_type(function)?)
    }

    /// The rows of both sides are grouped as one relation, in which each side has a column of its own.
    fn map_cogroups(
        &mut self,
        left: &GroupedInput,
        right: &GroupedInput,
        function: &Arc<PythonFunction>,
    ) -> Result<Resolved> {
        let sides: [Resolved; 2] = self.pair(&left.rows, &right.rows)?.into();
        let keys = [self.group_keys(&sides[0], &left.keys)?, self.group_keys(&sides[1], &right.keys)?];
        if keys[0].len() != keys[1].len() {
            return Err(errors::unequal_keys(keys[0].len(), keys[1].len()));
        }
        let key_type = |(left, right): (&Expr, &Expr)| {
            let (left, right) = (left.data_type(), right.data_type());
            common_type(left, right, self.config)
                .ok_or_else(|| unsupported(format_args!("a cogroup of {left} keys with {right} keys")))
        };
        let key_types: Vec<_> = keys[0].iter().zip(&keys[1]).map(key_type).try_collect()?;
        let rows =
            sides.each_ref().map(|side| self.structure(side.attributes().iter().map(Bound::from).collect()).expr);
        let mut inputs = vec![];
        for (side, (input, keys)) in sides.iter().zip(keys).enumerate() {
            let mut exprs: Vec<_> =
                keys.into_iter().zip(&key_types).map(|(key, to)| self.cast(key, to)).try_collect()?;
            let own =
                |(at, row): (usize, &Expr)| if at == side { row.clone() } else { Expr::null(row.data_type().clone()) };
            exprs.extend(rows.iter().enumerate().map(own));
            inputs.push(input.plan.clone().project(exprs.into_iter().map(|expr| Named::new("_value", expr)).collect()));
        }
        let columns = inputs[0].output().iter().map(|column| column.with_fresh_id().as_nullable()).collect_vec();
        let mut keys = columns.iter().map(Expr::column).collect_vec();
        let rows = keys.split_off(key_types.len());
        let (plan, leading) = numbered(Union { inputs, columns }.into(), keys, vec![]);
        let call = PythonCall::new(function, Role::Cogroups, vec!["left".into(), "right".into()]);
        self.replace_rows(plan, call, [leading, rows].concat(), result_type(function)?)
    }

    pub(super) fn group_keys(&mut self, input: &Resolved, keys: &[unresolved::Expr]) -> Result<Vec<Expr>> {
        let keys = self.scalars("FlatMapGroups", input, |this| this.exprs(keys))?;
        match keys.iter().find(|key| !key.expr.data_type().is_orderable()) {
            Some(key) => Err(crate::errors::not_orderable(&key.label, key.expr.data_type())),
            None => Ok(keys.into_iter().map(|key| key.expr).collect()),
        }
    }

    pub(super) fn replace_rows(
        &self,
        input: Plan,
        call: PythonCall,
        args: Vec<Expr>,
        returns: DataType,
    ) -> Result<Resolved> {
        let DataType::Struct(fields) = &returns else {
            return Err(unsupported(format_args!("rows of the type {returns}, which is no struct")));
        };
        self.forbid_outer_below(&input, "Python")?;
        let columns = fields.iter().map(Column::for_field).collect_vec();
        let attribute =
            |(column, field): (&Column, &favilla_common::Field)| Attribute::new(column.clone(), field.metadata.clone());
        let attributes = columns.iter().zip(fields.iter()).map(attribute).collect();
        Ok(Resolved::leaf(Python { input, calls: vec![call.over(args, returns.clone())], columns }.into(), attributes))
    }
}

fn visible(input: &Resolved) -> (Vec<Arc<str>>, Vec<Expr>) {
    input.attributes().iter().map(|attribute| (attribute.name.clone(), attribute.expr.clone())).unzip()
}

/// Brings each group's rows together and in order. Gives the number of each row in its group, and then its keys.
pub(super) fn numbered(input: Plan, mut keys: Vec<Expr>, order_by: Vec<SortKey>) -> (Plan, Vec<Expr>) {
    let compute = |key: &mut Expr| {
        let item = Named::new("_key", key.clone());
        *key = Expr::column(&item.column);
        item
    };
    let computed = keys.iter_mut().filter(|key| key.as_column().is_none()).map(compute).collect();
    let number = WindowCall::row_number();
    let leading = [Expr::column(&number.column)].into_iter().chain(keys.iter().cloned()).collect();
    (Window { input: append(input, computed), partition_by: keys, order_by, functions: vec![number] }.into(), leading)
}
