//! Brings back the columns that a filter, a sort or a repartition uses although a projection below dropped them.

use favilla_common::Result;
use favilla_common::stack::grow;
use favilla_plan::{Aggregate, Column, Expr, Named, Node, Plan};

use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::correlation::substitute;

impl Analyzer<'_> {
    /// Makes a chain of one-input operators output `columns` too.
    pub(super) fn expose(&self, plan: &Plan, columns: &[Column]) -> Result<Plan> {
        let missing = columns.iter().unique().filter(|column| !plan.output().contains(column)).cloned().collect_vec();
        if missing.is_empty() {
            return Ok(plan.clone());
        }

        let mut node = plan.node().clone();
        for input in node.inputs_mut() {
            *input = grow(|| self.expose(input, &missing))?;
        }
        match &mut node {
            Node::Project(project) => project.items.extend(missing.iter().map(Named::pass_through)),
            Node::Aggregate(deduplication) => self.keep_first(deduplication, missing)?,
            _ => {}
        }
        Ok(Plan::new(node))
    }

    /// `dropDuplicates` takes each column from its group's first row. The ids must stay, so the input gets new ones.
    fn keep_first(&self, deduplication: &mut Aggregate, columns: Vec<Column>) -> Result<()> {
        for column in columns {
            deduplication.aggregates.push(Named { expr: self.call("first", [Expr::column(&column)])?, column });
        }
        let (input, ids) = deduplication.input.renumbered();
        let old = deduplication.input.output().iter();
        let renamed = old.map(|column| (column.id, Column { id: ids[&column.id], ..column.clone() })).collect();
        for item in deduplication.groups.iter_mut().chain(&mut deduplication.aggregates) {
            item.expr = substitute(&item.expr, &renamed);
        }
        deduplication.input = input;
        Ok(())
    }
}
