//! Plans the leaves, and the operators that leave each row in its partition.

use std::collections::{HashMap, HashSet};

use favilla_common::Result;
use favilla_operators::generate::Generator;
use favilla_operators::leaves::range_length;
use favilla_plan::{
    Column, Expand, Expr, Filter, Generate, Local, Named, Node, Plan, Project, Range, Sample, Scan, SortKey,
};
use favilla_sources::plan_scan;
use itertools::Itertools;

use super::distribution::Distribution;
use super::file_name::FILE_NAME;
use super::grouping::rank_limit;
use super::{Demand, Partitions, Planned, Planner};
use crate::physical::Operator;
use crate::settings::MERGE_TINY_INPUTS;

/// Up to these sizes, starting a second task costs more than it saves.
pub(super) const TINY_ROWS: usize = 8192;
const TINY_FILE_BYTES: u64 = 256 << 10;

impl Planner<'_> {
    pub(super) fn scan(&mut self, scan: &Scan, filters: &[Expr], demand: &Demand) -> Result<Planned> {
        let is_grouped_by = |column: &Column| demand.grouped_by.contains(&column.id);
        let mut spec = plan_scan(scan, filters, demand.limit, is_grouped_by, self.parallelism, self.config)?;
        let remaining = std::mem::take(&mut spec.remaining);
        let read: HashSet<_> = remaining.iter().flat_map(Expr::columns).collect();
        let kept: Vec<_> = spec.output.iter().filter(|c| demand.needs(c) || read.contains(c)).cloned().collect();
        spec.project(&kept);
        if demand.needs(&FILE_NAME) {
            spec.add_file_name(FILE_NAME.clone());
        }
        let (output, partitions) = (spec.output.clone(), spec.partition_count());
        let tiny = spec.bytes() <= TINY_FILE_BYTES && self.config.get(MERGE_TINY_INPUTS);
        let keys = spec.bucket_keys.iter().flatten().map(Expr::column).collect_vec();
        let bucketed = spec.bucket_keys.is_some();
        let distribution =
            if bucketed { Distribution::Hash { keys, buckets: partitions } } else { Distribution::Unknown };
        let operator = Operator::Scan { spec: Box::new(spec), runtime_filters: vec![] };
        let planned = Planned { tiny, distribution, bucketed, ..self.add(operator, &[], output, partitions) };
        Ok(if remaining.is_empty() { planned } else { self.keep(planned, &Expr::and(remaining), demand) })
    }

    pub(super) fn local(&mut self, local: &Local, demand: &Demand) -> Planned {
        let rows = local.data.rows();
        self.leaf(
            Operator::Local(local.data.clone()),
            local.columns.clone(),
            rows,
            rows.clamp(1, self.parallelism),
            demand,
        )
    }

    pub(super) fn range(&mut self, range: &Range, demand: &Demand) -> Planned {
        let &Range { start, end, step, partitions, ref column } = range;
        let slices = partitions.unwrap_or(self.parallelism).max(1);
        self.leaf(
            Operator::Range { start, end, step },
            vec![column.clone()],
            range_length(start, end, step),
            slices,
            demand,
        )
    }

    fn leaf(
        &mut self,
        operator: Operator,
        output: Vec<Column>,
        rows: usize,
        slices: usize,
        demand: &Demand,
    ) -> Planned {
        let tiny = rows <= 1 || (rows <= TINY_ROWS && self.config.get(MERGE_TINY_INPUTS));
        let partitions = match demand.partitions {
            Partitions::Free if tiny => 1,
            Partitions::Driver => 1,
            _ => slices,
        };
        Planned { tiny, ..self.add(operator, &[], output, partitions) }
    }

    pub(super) fn project(&mut self, project: &Project, demand: &Demand) -> Result<Planned> {
        let mut items: Vec<_> = project.items.iter().filter(|item| demand.needs(&item.column)).cloned().collect();
        let exprs: Vec<_> = items.iter().map(|item| &item.expr).collect();
        let below = Demand {
            limit: demand.limit,
            in_order: demand.in_order,
            ..Self::row_demand(&project.input, &exprs, demand)
        }
        .grouped_by(items.iter().filter(|item| demand.grouped_by.contains(&item.column.id)).map(|item| &item.expr));
        let input = self.node(&project.input, &below)?;
        if demand.needs(&FILE_NAME) {
            items.push(Named::pass_through(&FILE_NAME));
        }
        if items.len() == self.output(&input).len() && items.iter().all(Named::is_pass_through) {
            return Ok(input);
        }
        Ok(self.compute(input, items))
    }

    pub(super) fn filter(&mut self, filter: &Filter, demand: &Demand) -> Result<Planned> {
        let below = Self::row_demand(&filter.input, &[&filter.condition], demand);
        if let Node::Scan(scan) = filter.input.node()
            && !filter.condition.columns().contains(&*FILE_NAME)
        {
            return self.scan(scan, filter.condition.conjuncts(), demand);
        }
        let input = match without_picks(&filter.input).node() {
            Node::Cached(cached) if filter.condition.is_deterministic() && !below.needs(&FILE_NAME) => {
                self.cached(cached, filter.condition.conjuncts(), &below)
            }
            Node::Window(window) if filter.condition.is_deterministic() && !below.needs(&FILE_NAME) => {
                without_picks(&filter.input).subqueries().try_for_each(|subquery| self.subquery(subquery))?;
                self.window(window, rank_limit(window, &filter.condition), &below)?
            }
            _ => self.node(&filter.input, &below)?,
        };
        Ok(self.keep(input, &filter.condition, demand))
    }

    /// The demand on the input of a projection or a filter.
    fn row_demand(input: &Plan, exprs: &[&Expr], demand: &Demand) -> Demand {
        let mut below = demand.below(input, exprs.iter().copied());
        // Spark computes these over local rows on the driver, as the one partition 0.
        if exprs.iter().any(|expr| !expr.is_deterministic()) && is_local(input) {
            below.partitions = Partitions::Driver;
        }
        below
    }

    fn keep(&mut self, input: Planned, condition: &Expr, demand: &Demand) -> Planned {
        let output = demand.needed(self.output(&input));
        self.extend(input, Operator::Filter(condition.clone()), output)
    }

    /// Adds a projection, and restates what is known about the rows in its columns.
    pub(super) fn compute(&mut self, mut input: Planned, items: Vec<Named>) -> Planned {
        if !input.ordering.is_empty() || !input.distribution.keys().is_empty() {
            let renamed: HashMap<_, _> =
                items.iter().rev().map(|item| (&item.expr, Expr::column(&item.column))).collect();
            let kept: HashSet<_> = items.iter().map(|item| &item.column).collect();
            let restate = |key: &Expr| {
                let is_kept = |key: &Expr| key.columns().all(|column| kept.contains(column));
                let restated =
                    if is_kept(key) { key.clone() } else { key.replace(&mut |part| renamed.get(part).cloned()) };
                is_kept(&restated).then_some(restated)
            };
            let restate_key = |key: &SortKey| Some(SortKey { expr: restate(&key.expr)?, order: key.order });
            input.ordering = input.ordering.iter().map_while(restate_key).collect();
            input.distribution = input.distribution.restated(restate);
        }
        let (output, exprs) = items.into_iter().map(|item| (item.column, item.expr)).unzip();
        self.extend(input, Operator::Project(exprs), output)
    }

    /// Computes those of `exprs` that are `chosen` as further columns, and makes them refer to these.
    pub(super) fn precompute(
        &mut self,
        input: Planned,
        exprs: Vec<&mut Expr>,
        chosen: impl Fn(&Expr) -> bool,
    ) -> Planned {
        let mut computed: Vec<Named> = Vec::new();
        for expr in exprs.into_iter().filter(|expr| chosen(expr)) {
            let known = computed.iter().position(|item| item.expr == *expr && expr.is_deterministic());
            let position = known.unwrap_or_else(|| {
                computed.push(Named::new("_value", expr.clone()));
                computed.len() - 1
            });
            *expr = Expr::column(&computed[position].column);
        }
        if computed.is_empty() {
            return input;
        }
        let items = self.output(&input).iter().map(Named::pass_through).chain(computed).collect();
        self.compute(input, items)
    }

    pub(super) fn expand(&mut self, expand: &Expand, demand: &Demand) -> Result<Planned> {
        let needed = |exprs: &Vec<Expr>| -> Vec<_> {
            exprs
                .iter()
                .zip(&expand.columns)
                .filter(|(_, column)| demand.needs(column))
                .map(|(e, _)| e.clone())
                .collect()
        };
        let projections: Vec<_> = expand.projections.iter().map(needed).collect();
        let input = self.node(&expand.input, &demand.below(&expand.input, projections.iter().flatten()))?;
        let operator = Operator::Expand { projections, in_order: demand.in_order };
        Ok(self.add(operator, &[&input], demand.needed(&expand.columns), input.partitions))
    }

    pub(super) fn generate(&mut self, generate: &Generate, demand: &Demand) -> Result<Planned> {
        let input = self.node(&generate.input, &demand.below(&generate.input, [&generate.collection]))?;
        let generator = Generator {
            collection: generate.collection.clone(),
            outer: generate.outer,
            kept: demand.needed(self.output(&input)),
            position: generate.position.clone().filter(|position| demand.needs(position)),
            elements: generate.columns.clone(),
        };
        let output = generator.output();
        Ok(self.extend(input, Operator::Generate(generator), output))
    }

    pub(super) fn sample(&mut self, sample: &Sample, demand: &Demand) -> Result<Planned> {
        let &Sample { ref input, lower, upper, with_replacement, seed } = sample;
        let input = self.node(input, &Demand { partitions: Partitions::Visible, ..demand.below(input, []) })?;
        let output = self.output(&input).to_vec();
        Ok(self.extend(input, Operator::Sample { lower, upper, with_replacement, seed }, output))
    }
}

/// The plan below the projections that only leave out columns.
fn without_picks(plan: &Plan) -> &Plan {
    match plan.node() {
        Node::Project(project) if project.items.iter().all(Named::is_pass_through) => without_picks(&project.input),
        _ => plan,
    }
}

/// Whether the plan only projects, filters and limits the driver's rows.
fn is_local(mut plan: &Plan) -> bool {
    loop {
        plan = match plan.node() {
            Node::Project(Project { input, .. }) | Node::Filter(Filter { input, .. }) => input,
            Node::Limit(limit) => &limit.input,
            other => return matches!(other, Node::Local(_)),
        }
    }
}
