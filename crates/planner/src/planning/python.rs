//! Plans the calls of Python functions.

use std::collections::HashSet;

use favilla_common::Result;
use favilla_plan::{ColumnId, Python};
use favilla_python::Calls;

use super::{Demand, Partitions, Planned, Planner};
use crate::physical::Operator;

impl Planner<'_> {
    /// Python code sees its partitions, and may work for long on a few rows, so they stay as Spark would have them.
    pub(super) fn python(&mut self, python: &Python, demand: &Demand) -> Result<Planned> {
        let mut calls = Calls { id: ColumnId::fresh(), calls: python.calls.clone(), kept: None };
        let partitions = if calls.is_inquiry() { Partitions::Driver } else { Partitions::Visible };
        let mut own = Demand { partitions, ..demand.clone() };
        if !python.keeps_rows() {
            own.columns = HashSet::new();
        }
        let input = self.node(&python.input, &Demand { partitions, ..own.below(&python.input, &python.calls) })?;
        let input = Planned { spread: true, ..input };
        if !python.keeps_rows() {
            let planned = self.add(Operator::Python(calls), &[&input], python.columns.clone(), input.partitions);
            return Ok(Planned { tiny: false, ..planned });
        }
        let output = [calls.kept.insert(demand.needed(self.output(&input))), &python.columns[..]].concat();
        Ok(self.extend(input, Operator::Python(calls), output))
    }
}
