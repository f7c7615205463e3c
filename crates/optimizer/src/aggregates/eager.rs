//! Aggregates one side of a join before the join, where that leaves far fewer rows to join and to group.
//!
//! Rows that agree on every column that the join and the groups read meet the same partners and end in the same groups,
//! so their partial results can travel as one row.

use favilla_common::DataType;
use favilla_plan::{Aggregate, EvalMode, Expr, Join, JoinKind, Kind, Named, Node, Plan};
use itertools::Itertools;

use super::stages::Stages;
use crate::Estimator;
use crate::construct::{definitions, pass_through, substitute};
use crate::properties::{ColumnSet, add_columns, can_fail, output_set, reads_only};
use crate::schedule::Context;
use crate::traverse::rewrite_parts;

/// Below this, nothing is worth a second aggregate.
const MIN_ROWS: f64 = 100_000.0;

/// How many rows must become one if the first level has about as many groups as the second, and if it has more.
const MIN_REDUCTION: f64 = 2.5;
const MIN_REDUCTION_FOR_MORE_GROUPS: f64 = 50.0;

/// A sum of decimals with more digits than this might overflow.
const MAX_SUMMED_PRECISION: u8 = 32;

pub fn aggregate_before_join(plan: &Plan, _: &Context) -> Plan {
    fn visit(plan: &Plan, estimator: &mut Estimator) -> Plan {
        rewrite(plan, estimator).unwrap_or_else(|| plan.map_inputs(|input| visit(input, estimator)))
    }
    let mut estimator = Estimator::default();
    rewrite_parts(plan, |part, _| visit(part, &mut estimator))
}

fn rewrite(plan: &Plan, estimator: &mut Estimator) -> Option<Plan> {
    let aggregate = without_projection(plan)?;
    let Node::Join(join @ Join { hint: None, .. }) = aggregate.input.node() else { return None };
    let mut read = ColumnSet::new();
    let groups = aggregate.groups.iter().map(|group| &group.expr);
    groups.chain([&join.condition]).for_each(|expr| add_columns(&mut read, expr));
    [&join.left, &join.right].into_iter().find_map(|side| {
        let is_padded = match join.kind {
            JoinKind::Inner => false,
            JoinKind::Left => *side == join.right,
            JoinKind::Right => *side == join.left,
            _ => return None,
        };
        let columns = output_set(side);
        let can_move = |item: &Named| reads_only(&item.expr, &columns) && is_safe(&item.expr, is_padded);
        let keys = pass_through(side.output().iter().filter(|column| read.contains(&column.id)));
        if keys.is_empty() || !aggregate.aggregates.iter().all(can_move) {
            return None;
        }
        let stages = Stages::of(&aggregate.aggregates)?;
        let first = Plan::from(Aggregate { input: side.clone(), groups: keys, aggregates: stages.partials.clone() });
        let [rows, joined, first_groups, groups] =
            [side, &aggregate.input, &first, plan].map(|p| estimator.estimate(p).rows);
        let reduction = if first_groups <= 2.0 * groups { MIN_REDUCTION } else { MIN_REDUCTION_FOR_MORE_GROUPS };
        // A join that drops most rows does better to go first.
        (rows >= MIN_ROWS && joined >= rows / 2.0 && rows >= reduction * first_groups).then(|| {
            let input = aggregate.input.map_inputs(|input| if input == side { first.clone() } else { input.clone() });
            stages.finish(input, aggregate.groups.clone(), plan.output())
        })
    })
}

/// The aggregate, over the input of any projection below it.
fn without_projection(plan: &Plan) -> Option<Aggregate> {
    let Node::Aggregate(aggregate) = plan.node() else { return None };
    let Node::Project(project) = aggregate.input.node() else {
        return plan.is_deterministic().then(|| aggregate.clone());
    };
    let definitions = definitions(&project.items);
    let inlined = |items: &[Named]| {
        items.iter().map(|item| Named { expr: substitute(&item.expr, &definitions), ..item.clone() }).collect_vec()
    };
    let (groups, aggregates) = (inlined(&aggregate.groups), inlined(&aggregate.aggregates));
    plan.is_deterministic().then(|| Aggregate { input: project.input.clone(), groups, aggregates })
}

/// The aggregate will see rows that the join would have dropped, and will not see the rows that the join pads.
fn is_safe(aggregate: &Expr, is_padded: bool) -> bool {
    let (Kind::Aggregate(call), [value, ..]) = (aggregate.kind(), aggregate.args()) else { return false };
    let may_overflow = match (&*call.name, value.data_type()) {
        ("sum", DataType::Long) => call.semantics.mode == EvalMode::Ansi,
        ("sum", DataType::Decimal(precision, _)) => *precision > MAX_SUMMED_PRECISION,
        ("sum", other) => !other.is_numeric(),
        _ => false,
    };
    !may_overflow && !can_fail(aggregate) && (!is_padded || value.as_column().is_some())
}
