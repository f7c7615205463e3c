//! Plans the operators that need each group's rows together: aggregates and windows.

use std::collections::HashSet;

use favilla_aggregates::Phase;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_plan::{Aggregate, Comparison, Expr, Kind, Named, Plan, SortKey, SortOrder, Window};
use itertools::Itertools;

use super::distribution::varies;
use super::{Demand, Planned, Planner};
use crate::physical::{Aggregation, Operator};

/// The aggregates whose results cannot show the order of their rows.
const ORDER_BLIND: [&str; 5] = ["count", "sum", "avg", "min", "max"];

const RANKS: [&str; 3] = ["row_number", "rank", "dense_rank"];

/// Each group keeps this many keys in a sorted list.
const MAX_RANK_LIMIT: usize = 256;

impl Planner<'_> {
    pub(super) fn aggregate(&mut self, plan: &Plan, aggregate: &Aggregate, demand: &Demand) -> Result<Planned> {
        let Aggregate { input: source, groups, aggregates } = aggregate;
        if groups.is_empty() && aggregates.is_empty() {
            return self.node(&Plan::one_row(), &demand.shuffled());
        }
        if groups.iter().any(|key| has_empty_struct(&key.expr)) {
            return Err(unsupported("grouping by a struct that has no fields"));
        }
        let mut below = Demand { columns: HashSet::new(), ..demand.shuffled() }
            .below(source, groups.iter().chain(aggregates).map(|item| &item.expr))
            .grouped_by(groups.iter().map(|item| &item.expr));
        below.in_order = !aggregates.iter().all(is_order_blind);
        let input = self.node(source, &below)?;

        // One projection computes all keys and arguments, so that what they have in common is computed once.
        let mut groups = groups.clone();
        let mut arguments = aggregates.iter().map(|item| guarded_arguments(&item.expr)).collect_vec();
        let exprs = groups.iter_mut().map(|item| &mut item.expr).chain(arguments.iter_mut().flatten()).collect();
        let input = self.precompute(input, exprs, |expr| !expr.args().is_empty() || varies(expr));
        let with_arguments =
            |(item, args): (&Named, _)| Named { column: item.column.clone(), expr: item.expr.with_args(args) };
        let aggregates = aggregates.iter().zip(arguments).map(with_arguments).collect_vec();

        let keys = groups.iter().map(|item| item.expr.clone()).collect_vec();
        let key_columns = groups.iter().map(|item| item.column.clone()).collect_vec();
        let grouped = key_columns.iter().map(Expr::column).collect_vec();
        let row_columns = self.output(&input).to_vec();
        let phase = |phase| {
            let (groups, aggregates, row_columns) = (groups.clone(), aggregates.clone(), row_columns.clone());
            Operator::Aggregate(Aggregation { phase, groups, aggregates, row_columns })
        };
        let width =
            (!keys.is_empty()).then(|| self.width(plan, input.tiny, demand)).filter(|width| width.partitions > 1);
        let input =
            if input.tiny && width.is_none() && !input.is_clustered_by(&keys) { self.single(input) } else { input };
        // A visible width is kept even for rows that are already together, as in Spark.
        let must_spread = input.partitions == 1 && input.tiny && width.is_some();
        if input.is_clustered_by(&keys) && !must_spread {
            let input = self.pin(input);
            let distribution =
                input.distribution.restated(|key| Some(grouped[keys.iter().position(|own| own == key)?].clone()));
            let planned = self.add(phase(Phase::Complete), &[&input], plan.output().to_vec(), input.partitions);
            return Ok(Planned { distribution, ..planned });
        }
        let partial = self.add(phase(Phase::Partial), &[&input], key_columns, input.partitions);
        let states = match width {
            Some(width) => self.by_hash(partial, grouped, width),
            None => self.single(partial),
        };
        Ok(Planned { ordering: vec![], ..self.extend(states, phase(Phase::Final), plan.output().to_vec()) })
    }

    /// The rows that rank past `limit` may be left out.
    pub(super) fn window(&mut self, window: &Window, limit: Option<usize>, demand: &Demand) -> Result<Planned> {
        let (source, mut window) = (&window.input, window.clone());
        let partition_keys = window.partition_by.clone();
        let mut arguments = window.functions.iter().map(|call| call.function.args().to_vec()).collect_vec();
        let order_keys = window.order_by.iter_mut().map(|key| &mut key.expr);
        let exprs =
            window.partition_by.iter_mut().chain(order_keys).chain(arguments.iter_mut().flatten()).collect_vec();
        let bounds =
            window.functions.iter().flat_map(|call| [call.frame.start.offset(), call.frame.end.offset()]).flatten();
        let below =
            demand.shuffled().grouped_by(&partition_keys).below(source, exprs.iter().map(|expr| &**expr).chain(bounds));
        let input = self.node(source, &below)?;
        let input = self.precompute(input, exprs, varies);
        let Window { mut partition_by, order_by, mut functions, .. } = window;
        functions.iter_mut().zip(arguments).for_each(|(call, args)| call.function = call.function.with_args(args));

        let input = match limit.filter(|_| !input.tiny && !partition_by.iter().any(has_empty_struct)) {
            Some(limit) => {
                let (partition_by, order_by, output) =
                    (partition_by.clone(), order_by.clone(), self.output(&input).to_vec());
                self.extend(input, Operator::GroupLimit { partition_by, order_by, limit }, output)
            }
            None => input,
        };
        let input = if partition_by.is_empty() && !order_by.is_empty() {
            let sorted = self.sorted_globally(input, source, &order_by, &demand.shuffled());
            self.single(sorted)
        } else if partition_by.is_empty() {
            self.single(input)
        } else if input.is_clustered_by(&partition_by) && (input.partitions > 1 || input.tiny) {
            self.pin(input)
        } else {
            let width = self.width(source, input.tiny, demand);
            self.by_hash(input, partition_by.clone(), width)
        };
        // Any order of the partition keys will do, so the one that the rows already have is best.
        partition_by.sort_by_key(|key| input.ordering.iter().position(|own| own.expr == *key).unwrap_or(usize::MAX));
        let ascending = partition_by.iter().map(|expr| SortKey { expr: expr.clone(), order: SortOrder::ASCENDING });
        let keys = ascending.chain(order_by.iter().cloned()).collect_vec();
        let input = self.sorted(input, &keys, None);
        let output = self.output(&input).iter().chain(functions.iter().map(|call| &call.column)).cloned().collect();
        Ok(self.extend(input, Operator::Window { partition_by, order_by, functions }, output))
    }
}

/// Arrow cannot turn such keys back into arrays.
fn has_empty_struct(key: &Expr) -> bool {
    key.data_type().contains(&|data_type| matches!(data_type, DataType::Struct(fields) if fields.is_empty()))
}

/// The greatest rank that `condition` lets through, if the window computes only ranks.
pub(super) fn rank_limit(window: &Window, condition: &Expr) -> Option<usize> {
    let is_rank =
        |function: &Expr| matches!(function.kind(), Kind::WindowFunction { name, .. } if RANKS.contains(&&**name));
    let limit = |term: &Expr| {
        let (Kind::Compare(comparison), [rank, bound]) = (term.kind(), term.args()) else { return None };
        window.functions.iter().find(|call| Some(&call.column) == rank.as_column())?;
        let bound = usize::try_from(bound.as_literal()?.as_int()?).ok()?;
        match comparison {
            Comparison::Eq | Comparison::LtEq => Some(bound),
            Comparison::Lt => bound.checked_sub(1),
            _ => None,
        }
    };
    let limit = condition.conjuncts().iter().filter_map(limit).min();
    limit.filter(|limit| {
        (1..=MAX_RANK_LIMIT).contains(limit) && window.functions.iter().all(|call| is_rank(&call.function))
    })
}

pub(crate) fn is_order_blind(aggregate: &Named) -> bool {
    aggregate.expr.aggregate_parts().is_some_and(|parts| ORDER_BLIND.contains(&&*parts.call.name))
}

/// An aggregate's arguments, made NULL for the rows that its `FILTER` rejects, since computing them there may fail.
fn guarded_arguments(aggregate: &Expr) -> Vec<Expr> {
    let filter = aggregate.aggregate_parts().and_then(|parts| parts.filter).filter(|filter| filter.is_deterministic());
    let guarded = |arg: &Expr| match filter {
        Some(filter) if arg != filter && !arg.args().is_empty() => {
            Expr::case([(filter.clone(), arg.clone())], Expr::null(arg.data_type().clone()))
        }
        _ => arg.clone(),
    };
    aggregate.args().iter().map(guarded).collect()
}
