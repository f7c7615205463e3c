//! Reads cached rows, in the partitions that they were computed in.

use favilla_plan::{Cached, Named};

use super::narrow::TINY_ROWS;
use super::{Demand, Planned, Planner};
use crate::physical::{Exchange, Operator};

impl Planner<'_> {
    pub(super) fn cached(&mut self, Cached { rows, columns }: &Cached, demand: &Demand) -> Planned {
        let operator = Operator::Exchange(Exchange::Cached(Some(rows.clone())));
        let all = self.add(operator, &[], columns.clone(), rows.partitions);
        let all = Planned { tiny: rows.partitions == 1 && rows.rows <= TINY_ROWS, ..all };
        // Even if it keeps every column, so that no operator takes the cache for an exchange of its own.
        self.compute(all, demand.needed(columns).iter().map(Named::pass_through).collect())
    }
}
