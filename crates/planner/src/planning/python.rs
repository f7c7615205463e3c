//! Plans the calls of Python functions.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_plan::{ColumnId, Expr, Python, Role};
use favilla_python::Calls;

use super::{Demand, Partitions, Planned, Planner};
use crate::physical::Operator;

impl Planner<'_> {
    /// Python may work for long on a few rows, so they stay spread. A function that gets a whole partition sees them.
    pub(super) fn python(&mut self, python: &Python, demand: &Demand) -> Result<Planned> {
        let mut calls = Calls { id: ColumnId::fresh(), calls: python.calls.clone(), kept: None };
        let needed = match python.calls.first().and_then(Expr::as_python).map(|call| &call.role) {
            Some(Role::Inquiry(_)) => Partitions::Driver,
            Some(Role::Map | Role::Table { .. } | Role::Read | Role::Write) => Partitions::Visible,
            _ => Partitions::Parallel,
        };
        let mut own = Demand { partitions: demand.partitions.max(needed), ..demand.clone() };
        if !python.keeps_rows() {
            own.columns = HashSet::new();
        }
        let input = self.node(&python.input, &own.below(&python.input, &python.calls))?;
        let input = Planned { spread: true, ..input };
        if !python.keeps_rows() {
            let planned = self.add(Operator::Python(calls), &[&input], python.columns.clone(), input.partitions);
            return Ok(Planned { tiny: false, ..planned });
        }
        let output = [calls.kept.insert(demand.needed(self.output(&input))), &python.columns[..]].concat();
        Ok(self.extend(input, Operator::Python(calls), output))
    }
}
