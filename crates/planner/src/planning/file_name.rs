//! Plans `input_file_name()` as a hidden column that scans add on demand.
//!
//! As in Spark, the name follows a row until the row is shuffled. It is empty after that, and where no file is read.

use std::sync::LazyLock;

use favilla_common::DataType;
use favilla_plan::{Column, Expr, Kind, Named, Plan};

use super::{Demand, Planned, Planner};

pub(super) static FILE_NAME: LazyLock<Column> =
    LazyLock::new(|| Column::new("input_file_name", DataType::String, false));

/// The node with its own calls replaced by the column.
pub(super) fn read_as_column(plan: &Plan) -> Plan {
    let mut column = |expr: &Expr| {
        matches!(expr.kind(), Kind::Call(call) if &*call.name == "input_file_name").then(|| Expr::column(&FILE_NAME))
    };
    plan.map_expressions(|expr| if expr.is_deterministic() { expr.clone() } else { expr.replace(&mut column) })
}

impl Demand {
    pub(super) fn without_file_name(mut self) -> Self {
        self.columns.remove(&FILE_NAME.id);
        self
    }
}

impl Planner<'_> {
    /// Adds the empty name where the column is needed and did not come from below.
    pub(super) fn supply_file_name(&mut self, input: Planned, demand: &Demand) -> Planned {
        if !demand.needs(&FILE_NAME) || self.output(&input).contains(&FILE_NAME) {
            return input;
        }
        let empty = Named { column: FILE_NAME.clone(), expr: Expr::literal("", DataType::String) };
        let items = self.output(&input).iter().map(Named::pass_through).chain([empty]).collect();
        self.compute(input, items)
    }
}
