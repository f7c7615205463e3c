//! Computes a rollup, a cube or other grouping sets from their finest grouping instead of from the rows.

use favilla_plan::{Aggregate, Column, Expand, Expr, Named, Node, Plan, Shared, Union};
use itertools::Itertools;

use super::Slots;
use super::stages::Stages;
use crate::Estimator;
use crate::construct::{int, pass_through, substitute};
use crate::properties::{ColumnSet, add_columns};
use crate::pushdown::same_in_all_projections;
use crate::schedule::Context;
use crate::traverse::{map_nodes, rewrite_parts};

/// With fewer groups than this, repeating them for each set costs less than a stored aggregate for each set.
const MIN_CASCADED_GROUPS: f64 = 50_000.0;
const MAX_CASCADED_SETS: usize = 32;

/// Has the part `cascade_grouping_sets`, which can be turned off alone.
pub fn aggregate_before_expand(plan: &Plan, context: &Context) -> Plan {
    let mut estimator = Estimator::default();
    let mut rewrite = |plan: Plan| {
        let Some(sets) = GroupingSets::of(&plan) else { return plan };
        let cascades = context.allows("cascade_grouping_sets")
            && sets.can_cascade()
            && estimator.estimate(&sets.finest).rows >= MIN_CASCADED_GROUPS;
        if cascades { sets.cascade_grouping_sets(plan.output()) } else { sets.expand_groups(plan.output()) }
    };
    rewrite_parts(plan, |part, _| map_nodes(part, &mut rewrite))
}

struct GroupingSets {
    /// Groups by the keys of all sets, and has the partial results after them.
    finest: Plan,
    stages: Stages,
    /// For each set, the value of each of `columns`: a key of `finest`, or a literal.
    sets: Vec<Vec<Expr>>,
    columns: Vec<Column>,
    groups: Vec<Named>,
}

impl GroupingSets {
    fn of(plan: &Plan) -> Option<Self> {
        let Node::Aggregate(Aggregate { input, groups, aggregates }) = plan.node() else { return None };
        let Node::Expand(expand) = input.node() else { return None };
        let sources = same_in_all_projections(expand);
        let mut read = aggregates.iter().flat_map(|item| item.expr.columns());
        if expand.projections.len() < 2 || !plan.is_deterministic() || !read.all(|c| sources.contains_key(&c.id)) {
            return None;
        }
        let over_input = |item: &Named| Named { expr: substitute(&item.expr, &sources), ..item.clone() };
        let stages = Stages::of(&aggregates.iter().map(over_input).collect_vec())?;

        let mut grouped = ColumnSet::new();
        groups.iter().for_each(|group| add_columns(&mut grouped, &group.expr));
        let positions = expand.columns.iter().positions(|column| grouped.contains(&column.id)).collect_vec();
        let mut keys = Slots::default();
        let set = |projection: &Vec<Expr>| positions.iter().map(|at| keys.unless_literal(&projection[*at])).collect();
        let sets = expand.projections.iter().map(set).collect();
        // Without groups, the first level would make a row out of an empty input.
        let keys = Some(keys.items()).filter(|keys| !keys.is_empty())?;
        let finest =
            Aggregate { input: expand.input.clone(), groups: keys, aggregates: stages.partials.clone() }.into();
        let columns = positions.iter().map(|at| expand.columns[*at].clone()).collect();
        Some(Self { finest, stages, sets, columns, groups: groups.clone() })
    }

    fn expand_groups(mut self, output: &[Column]) -> Plan {
        for set in &mut self.sets {
            set.extend(self.stages.partials.iter().map(|partial| Expr::column(&partial.column)));
        }
        self.columns.extend(self.stages.read_from_copies());
        let expand = Expand { input: self.finest, projections: self.sets, columns: self.columns };
        self.stages.finish(expand.into(), self.groups, output)
    }

    /// Whether each set makes groups of its own, which holds if some group column numbers the sets.
    fn can_cascade(&self) -> bool {
        let numbers_sets = |at: usize| {
            let numbers = self.sets.iter().map(|set| set[at].as_literal().and_then(|value| value.as_int()));
            numbers.collect::<Option<Vec<_>>>().is_some_and(|numbers| numbers.iter().all_unique())
        };
        self.sets.len() <= MAX_CASCADED_SETS
            && self.groups.iter().map(|group| group.expr.as_column()).eq(self.columns.iter().map(Some))
            && (0..self.columns.len()).any(numbers_sets)
    }

    /// Computes each set from the coarsest one so far that has all its keys.
    fn cascade_grouping_sets(self, output: &[Column]) -> Plan {
        let partials = self.stages.partials.len();
        let all_keys = self.finest.output()[..self.finest.output().len() - partials].to_vec();
        let keys_of =
            |set: &[Expr]| all_keys.iter().filter(|key| set.contains(&Expr::column(key))).cloned().collect_vec();
        let mut levels = vec![Level { plan: self.finest.clone(), keys: all_keys.clone() }];
        let mut inputs = Vec::new();
        for set in self.sets.iter().sorted_by_key(|set| std::cmp::Reverse(keys_of(set).len())) {
            let keys = keys_of(set);
            let finer =
                levels.iter().rfind(|level| keys.iter().all(|key| level.keys.contains(key))).unwrap_or(&levels[0]);
            let level = if finer.keys == keys { finer.clone() } else { finer.coarsened(keys, &self.stages) };
            let (reader, found) = level.read();
            let values =
                set.iter().map(|value| match level.keys.iter().position(|key| value.as_column() == Some(key)) {
                    Some(at) => Expr::column(&found[at]),
                    None => value.clone(),
                });
            let values = values.chain(self.stages.results_of_one_part(&found[found.len() - partials..]));
            inputs.push(
                reader.project(output.iter().zip(values).map(|(c, value)| Named::new(c.name.clone(), value)).collect()),
            );
            levels.push(level);
        }
        Union { inputs, columns: output.to_vec() }.into()
    }
}

/// The partial results for one set. Its plan starts with a column for each key, and ends with those results.
#[derive(Clone)]
struct Level {
    plan: Plan,
    /// As the finest level knows them.
    keys: Vec<Column>,
}

impl Level {
    fn read(&self) -> (Plan, Vec<Column>) {
        let columns = self.plan.output().iter().map(Column::with_fresh_id).collect_vec();
        (Shared { plan: self.plan.clone(), columns: columns.iter().cloned().enumerate().collect() }.into(), columns)
    }

    fn coarsened(&self, keys: Vec<Column>, stages: &Stages) -> Self {
        let (input, found) = self.read();
        let mut groups =
            pass_through(self.keys.iter().zip(&found).filter(|(key, _)| keys.contains(key)).map(|(_, c)| c));
        if groups.is_empty() {
            // An empty input has no groups in any set.
            groups.push(Named::new("all", int(0)));
        }
        Self { plan: stages.combine(input, groups, &found[found.len() - stages.partials.len()..]), keys }
    }
}
