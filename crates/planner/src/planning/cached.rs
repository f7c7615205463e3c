//! Reads cached rows, in the partitions that they were computed in.

use favilla_plan::{Cached, Expr, Named};
use favilla_sources::cached::Selection;
use itertools::Itertools;

use super::narrow::TINY_ROWS;
use super::{Demand, Planned, Planner};
use crate::physical::{Exchange, Operator};

impl Planner<'_> {
    /// The caller still has to apply `filters`.
    pub(super) fn cached(&mut self, Cached { rows, columns }: &Cached, filters: &[Expr], demand: &Demand) -> Planned {
        let selection = Selection {
            columns: columns.clone(),
            wanted: columns.iter().positions(|column| demand.needs(column)).collect(),
            filters: filters.iter().filter(|filter| !filter.has_subquery()).cloned().collect(),
        };
        let output = selection.output();
        let operator = Operator::Exchange(Exchange::Cached { rows: Some(rows.clone()), selection });
        let read = self.add(operator, &[], output.clone(), rows.partitions);
        let read = Planned { tiny: rows.partitions == 1 && rows.statistics.rows <= TINY_ROWS as f64, ..read };
        // It changes nothing, but no operator then takes the cache for an exchange of its own.
        self.compute(read, output.iter().map(Named::pass_through).collect())
    }
}
