//! Sends the keys of a join's build side to the scans below its probe side, which can then skip what has no partner.
//!
//! A filter may pass an operator if removing input rows by a column's value changes only output rows that hold such a
//! value, or NULL, in that column. The join then drops those anyway.

use favilla_common::DataType;
use favilla_common::stack::grow;
use favilla_operators::join::JoinSpec;
use favilla_plan::{Column, Expr, JoinKind, Plan};
use itertools::Itertools;

use super::Planner;
use super::joins::arrange;
use crate::physical::{Exchange, FilterSource, FilterUse, NodeId, Operator};

/// A filter on one of several keys needs an index of its own, which pays only if it keeps less than this share.
const MAX_COVERAGE: f64 = 0.8;

/// The most filters that one scan gets.
const MAX_FILTERS: usize = 16;

impl Planner<'_> {
    pub(super) fn place_runtime_filters(
        &mut self,
        spec: &JoinSpec,
        probe: NodeId,
        build: &Plan,
        broadcast: bool,
    ) -> Vec<FilterSource> {
        if !spec.ignores_unmatched_probe_rows() || spec.keys.is_empty() {
            return vec![];
        }
        let estimate = self.estimator.estimate(build);
        let is_selective = |key: &usize| {
            spec.keys[*key].build.as_column().is_none_or(|column| estimate.coverage(column.id) < MAX_COVERAGE)
        };
        let all = (0..spec.keys.len()).collect_vec();
        let singles = all.iter().filter(|key| all.len() > 1 && is_selective(key)).map(|&key| vec![key]).collect_vec();
        let mut sources = Vec::new();
        for keys in singles.into_iter().chain([all]) {
            let column = |&key: &usize| {
                let key = &spec.keys[key];
                let is_plain = !key.null_safe && !key.probe.data_type().contains(&DataType::is_floating);
                key.probe.as_column().filter(|_| is_plain).cloned()
            };
            let Some(columns) = keys.iter().map(column).collect() else { continue };
            let (id, selective) = (self.runtime_filters, keys.iter().any(is_selective));
            // Only a broadcast has the index anyway. A cluster decides once it knows the real sizes.
            let may_pay = broadcast || selective || self.cluster.is_some();
            if may_pay && self.push_filter(probe, FilterUse { id, columns }) {
                self.runtime_filters += 1;
                sources.push(FilterSource { id, selective, keys });
            }
        }
        sources
    }

    /// Whether the filter reached a scan.
    fn push_filter(&mut self, id: NodeId, filter: FilterUse) -> bool {
        if let Operator::Scan { runtime_filters, .. } = &mut self.nodes[id].operator {
            let has_room = runtime_filters.len() < MAX_FILTERS && filter.columns.iter().all_unique();
            runtime_filters.extend(has_room.then_some(filter));
            return has_room;
        }
        let mut reached = false;
        for (position, input) in self.nodes[id].inputs.clone().into_iter().enumerate() {
            let columns = filter.columns.iter().map(|column| self.origin(id, position, column));
            if let Some(columns) = columns.collect() {
                reached |= grow(|| self.push_filter(input, FilterUse { id: filter.id, columns }));
            }
        }
        reached
    }

    /// The column of one input by which rows may be removed in place of `column` of the node's output.
    fn origin(&self, id: NodeId, input: usize, column: &Column) -> Option<Column> {
        let node = &self.nodes[id];
        let available = &self.nodes[node.inputs[input]].output;
        let position = || node.output.iter().position(|own| own == column);
        let origin = match &node.operator {
            Operator::Project(exprs) if exprs.iter().all(Expr::is_deterministic) => exprs[position()?].as_column()?,
            Operator::Filter(condition) if condition.is_deterministic() => column,
            Operator::Generate(generator) if generator.collection.is_deterministic() => column,
            Operator::Aggregate(aggregation) if available.contains(column) => {
                aggregation.groups.iter().map(|group| &group.column).find(|key| *key == column)?
            }
            Operator::Aggregate(aggregation) => {
                aggregation.groups.iter().find(|key| key.column == *column)?.expr.as_column()?
            }
            Operator::Window { partition_by, .. } | Operator::GroupLimit { partition_by, .. }
                if partition_by.contains(&Expr::column(column)) =>
            {
                column
            }
            Operator::Union => &available[position()?],
            Operator::Join { spec, .. } if spec.residual.as_ref().is_none_or(Expr::is_deterministic) => {
                let equal = || {
                    let pairs =
                        spec.keys.iter().map(|key| arrange(spec.build, key.probe.as_column(), key.build.as_column()));
                    pairs
                        .map(|(left, right)| if input == 0 { (left, right) } else { (right, left) })
                        .find(|pair| pair.1 == Some(column))?
                        .0
                };
                match spec.kind {
                    _ if available.contains(column) => column,
                    JoinKind::Inner => equal()?,
                    // Rows on the right matter only as partners of the left rows that are kept.
                    JoinKind::Left | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) if input == 1 => equal()?,
                    _ => return None,
                }
            }
            Operator::Sort { fetch: None, .. }
            | Operator::Coalesce
            | Operator::Exchange(Exchange::Single | Exchange::Hash { .. } | Exchange::Broadcast) => column,
            _ => return None,
        };
        available.contains(origin).then(|| origin.clone())
    }
}
