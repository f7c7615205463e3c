//! Chooses the physical operators for a plan.
//!
//! A [`Demand`] goes down the plan and says what the operators above need. A [`Planned`] comes back up and says how the
//! rows are spread and ordered, so that nothing is shuffled or sorted twice. Start reading at [`Planner::node`].

mod broadcasting;
mod cached;
mod distribution;
mod file_name;
mod grouping;
mod joins;
mod narrow;
mod python;
mod runtime_filters;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use favilla_common::errors::{internal, limit_exceeded};
use favilla_common::settings::DEFAULT_PARALLELISM;
use favilla_common::stack::grow;
use favilla_common::{Config, Result};
use favilla_optimizer::Estimator;
use favilla_plan::{Column, ColumnId, Expr, Kind, Named, Node, Plan, Shared, SortKey, SubqueryKind, Union};

pub use self::broadcasting::ClusterSize;
pub(crate) use self::broadcasting::{Broadcasting, weight};
use self::distribution::Distribution;
pub(crate) use self::distribution::{PARTITION_ROWS, SINGLE_SORT_ROWS};
use self::file_name::FILE_NAME;
pub(crate) use self::grouping::is_order_blind;
pub(crate) use self::joins::arrange;
use crate::physical::{Exchange, MAX_PARTITIONS, NodeId, Operator, PhysicalNode, PhysicalPlan, Subquery};

/// Plans a query whose rows go to the client, which sees their order but not their partitions.
///
/// Without a `cluster`, the plan is for this process.
pub fn plan(plan: &Plan, config: &Config, cluster: Option<ClusterSize>) -> Result<PhysicalPlan> {
    Planner::new(config, cluster).finish(plan, Partitions::Free)
}

/// Plans a query whose rows are written, where the partitions decide the files.
pub fn plan_write(plan: &Plan, config: &Config, cluster: Option<ClusterSize>) -> Result<PhysicalPlan> {
    Planner::new(config, cluster).finish(plan, Partitions::Visible)
}

/// How many tasks are needed to keep all cores busy.
pub fn parallelism(config: &Config, cluster: Option<ClusterSize>) -> usize {
    let machine = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let cores = || cluster.map_or_else(machine, |cluster| cluster.cores.max(2));
    config.get(DEFAULT_PARALLELISM).map_or_else(cores, NonZeroUsize::get)
}

struct Planner<'a> {
    config: &'a Config,
    cluster: Option<ClusterSize>,
    parallelism: usize,
    estimator: Estimator,
    nodes: Vec<PhysicalNode>,
    subqueries: Vec<Subquery>,
    subquery_columns: HashMap<Plan, Column>,
    shared: HashMap<Plan, Planned>,
    runtime_filters: usize,
}

/// What the operators above a plan need from it.
#[derive(Clone)]
struct Demand {
    /// The columns that are read. Others may be left out.
    columns: HashSet<ColumnId>,
    partitions: Partitions,
    /// No more rows than this are read from any partition.
    limit: Option<usize>,
    /// False directly below an operator that cannot tell one order of rows from another.
    in_order: bool,
    /// The columns by which the nearest shuffle above would partition the rows.
    grouped_by: HashSet<ColumnId>,
}

/// How much freedom there is to choose the number of partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Partitions {
    Free,
    /// Even a few rows cause much work above, so they should stay spread.
    Parallel,
    /// The user can observe them, so they must be Spark's.
    Visible,
    /// Local rows must stay in one.
    Driver,
}

/// A node that has been planned, and what is known about its rows.
#[derive(Clone)]
struct Planned {
    id: NodeId,
    partitions: usize,
    distribution: Distribution,
    /// The order within each partition.
    ordering: Vec<SortKey>,
    /// Whether there is so little work below that one task should do all of it.
    tiny: bool,
    /// Whether the user spread these rows, which says that the work on them is heavy however few they are.
    spread: bool,
    /// Whether the partitions are a table's buckets, which no stage can merge or split.
    bucketed: bool,
}

impl Demand {
    fn all(plan: &Plan, partitions: Partitions) -> Self {
        Self {
            columns: plan.output().iter().map(|column| column.id).collect(),
            partitions,
            limit: None,
            in_order: true,
            grouped_by: HashSet::new(),
        }
    }

    /// What `input` must give so that `exprs` can be computed and this demand met.
    fn below<'e>(&self, input: &Plan, exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        let mut columns: HashSet<_> =
            input.output().iter().chain([&*FILE_NAME]).filter(|c| self.needs(c)).map(|c| c.id).collect();
        let mut partitions = self.partitions;
        for expr in exprs {
            columns.extend(expr.columns().map(|column| column.id));
            if !expr.is_deterministic() {
                partitions = Partitions::Visible;
            }
        }
        Self { columns, partitions, limit: None, in_order: true, grouped_by: self.grouped_by.clone() }
    }

    /// This demand, beyond an exchange that hides the partitions below it.
    fn shuffled(&self) -> Self {
        Self { partitions: Partitions::Free, grouped_by: HashSet::new(), ..self.clone() }.without_file_name()
    }

    /// This demand, from an operator that needs the rows with equal `keys` together.
    fn grouped_by<'e>(self, keys: impl IntoIterator<Item = &'e Expr>) -> Self {
        Self { grouped_by: keys.into_iter().filter_map(Expr::as_column).map(|column| column.id).collect(), ..self }
    }

    fn needs(&self, column: &Column) -> bool {
        self.columns.contains(&column.id)
    }

    fn needed<'c>(&self, columns: impl IntoIterator<Item = &'c Column>) -> Vec<Column> {
        columns.into_iter().filter(|column| self.needs(column)).cloned().collect()
    }
}

impl<'a> Planner<'a> {
    fn new(config: &'a Config, cluster: Option<ClusterSize>) -> Self {
        Self {
            config,
            cluster,
            parallelism: parallelism(config, cluster),
            estimator: Estimator::default(),
            nodes: Vec::new(),
            subqueries: Vec::new(),
            subquery_columns: HashMap::new(),
            shared: HashMap::new(),
            runtime_filters: 0,
        }
    }

    fn finish(mut self, plan: &Plan, partitions: Partitions) -> Result<PhysicalPlan> {
        let root = self.whole(plan, partitions)?.id;
        if self.nodes.iter().any(|node| node.partitions > MAX_PARTITIONS) {
            return Err(limit_exceeded("number of partitions", MAX_PARTITIONS));
        }
        let mut known = HashMap::new();
        for id in 0..self.nodes.len() {
            self.bind_subqueries(id, &mut known)?;
        }
        Ok(PhysicalPlan { nodes: self.nodes.into(), root, subqueries: self.subqueries })
    }

    /// Plans all of a plan's columns, and no others, in its order.
    fn whole(&mut self, plan: &Plan, partitions: Partitions) -> Result<Planned> {
        let planned = self.node(plan, &Demand::all(plan, partitions))?;
        Ok(self.exactly(planned, plan.output()))
    }

    fn node(&mut self, plan: &Plan, demand: &Demand) -> Result<Planned> {
        grow(|| {
            plan.subqueries().try_for_each(|subquery| self.subquery(subquery))?;
            let planned = match file_name::read_as_column(plan).node() {
                Node::Scan(scan) => self.scan(scan, &[], demand),
                Node::Local(local) => Ok(self.local(local, demand)),
                Node::Range(range) => Ok(self.range(range, demand)),
                Node::Cached(cached) => Ok(self.cached(cached, &[], demand)),
                Node::Shared(shared) => self.shared(shared, demand),
                Node::Recursive(_) => Err(favilla_common::errors::internal("A recursion was planned before it ran")),
                Node::Project(project) => self.project(project, demand),
                Node::Filter(filter) => self.filter(filter, demand),
                Node::Aggregate(aggregate) => self.aggregate(plan, aggregate, demand),
                Node::Expand(expand) => self.expand(expand, demand),
                Node::Window(window) => self.window(window, None, demand),
                Node::Generate(generate) => self.generate(generate, demand),
                Node::Python(python) => self.python(python, demand),
                Node::Join(join) => self.join(plan, join, demand),
                Node::Union(union) => self.union(union, demand),
                Node::Sort(sort) => self.sort(sort, demand),
                Node::Limit(limit) => self.limit(limit, demand),
                Node::Sample(sample) => self.sample(sample, demand),
                Node::Repartition(repartition) => self.repartition(repartition, demand),
            };
            Ok(self.supply_file_name(planned?, demand))
        })
    }

    /// Adds a node about whose rows nothing is known.
    fn add(&mut self, operator: Operator, inputs: &[&Planned], output: Vec<Column>, partitions: usize) -> Planned {
        let (tiny, spread) = (inputs.iter().all(|input| input.tiny), inputs.iter().any(|input| input.spread));
        let bucketed = !matches!(operator, Operator::Exchange(_)) && inputs.iter().any(|input| input.bucketed);
        self.nodes.push(PhysicalNode::new(operator, inputs.iter().map(|input| input.id).collect(), output, partitions));
        Planned {
            id: self.nodes.len() - 1,
            partitions,
            distribution: Distribution::Unknown,
            ordering: vec![],
            tiny,
            spread,
            bucketed,
        }
    }

    /// Adds a node that leaves rows in their partitions and in their order.
    fn extend(&mut self, input: Planned, operator: Operator, output: Vec<Column>) -> Planned {
        Planned { id: self.add(operator, &[&input], output, input.partitions).id, ..input }
    }

    /// Notes that the plan relies on what is known about these rows.
    fn pin(&mut self, planned: Planned) -> Planned {
        self.nodes[planned.id].pinned = true;
        planned
    }

    fn output(&self, planned: &Planned) -> &[Column] {
        &self.nodes[planned.id].output
    }

    fn exactly(&mut self, input: Planned, columns: &[Column]) -> Planned {
        if self.output(&input) == columns {
            return input;
        }
        self.compute(input, columns.iter().map(Named::pass_through).collect())
    }

    fn union(&mut self, union: &Union, demand: &Demand) -> Result<Planned> {
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let pairs = input.output().iter().zip(&union.columns).chain([(&*FILE_NAME, &*FILE_NAME)]);
            let columns: Vec<_> =
                pairs.filter(|(_, output)| demand.needs(output)).map(|(own, _)| own.clone()).collect();
            let planned =
                self.node(input, &Demand { columns: columns.iter().map(|c| c.id).collect(), ..demand.clone() })?;
            inputs.push(self.exactly(planned, &columns));
        }
        let partitions = inputs.iter().map(|input| input.partitions).sum();
        let mut planned = self.add(
            Operator::Union,
            &inputs.iter().collect::<Vec<_>>(),
            demand.needed(union.columns.iter().chain([&*FILE_NAME])),
            partitions,
        );
        planned.tiny &= inputs.len() <= 64;
        Ok(planned)
    }

    fn shared(&mut self, shared: &Shared, demand: &Demand) -> Result<Planned> {
        let stored = match self.shared.get(&shared.plan) {
            Some(stored) => stored.clone(),
            None => {
                let input = self.whole(&shared.plan, demand.partitions)?;
                let mut stored =
                    self.extend(input, Operator::Exchange(Exchange::Reused), shared.plan.output().to_vec());
                // Its stage may merge partitions, which a reader's other inputs would then not match.
                if self.cluster.is_some() {
                    (stored.distribution, stored.ordering) = (Distribution::Unknown, vec![]);
                }
                self.shared.entry(shared.plan.clone()).or_insert(stored).clone()
            }
        };
        let item = |(position, column): &(usize, Column)| Named {
            column: column.clone(),
            expr: Expr::column(&shared.plan.output()[*position]),
        };
        Ok(self.compute(stored, shared.columns.iter().filter(|(_, column)| demand.needs(column)).map(item).collect()))
    }

    fn subquery(&mut self, plan: &Plan) -> Result<()> {
        if self.subquery_columns.contains_key(plan) {
            return Ok(());
        }
        let [value] = plan.output() else { return Err(internal("A subquery is left that is not a scalar one")) };
        let planned = self.whole(plan, Partitions::Free)?;
        let root = self.single(planned).id;
        let column = Column::new("scalar-subquery", value.data_type.clone(), true);
        self.subquery_columns.insert(plan.clone(), column.clone());
        self.subqueries.push(Subquery { column, root, wave: 0 });
        Ok(())
    }

    /// Replaces the subqueries in one node with their columns, and notes in `waves` how many waves must run before it.
    ///
    /// Nodes come after their inputs and after the subqueries that they use.
    fn bind_subqueries(&mut self, id: NodeId, waves: &mut HashMap<NodeId, usize>) -> Result<()> {
        if self.subqueries.is_empty() {
            return Ok(());
        }
        let node = &mut self.nodes[id];
        let mut wave = node.inputs.iter().map(|input| waves[input]).max().unwrap_or(0);
        for expr in node.operator.expressions_mut().into_iter().filter(|expr| expr.has_subquery()) {
            *expr = expr.try_transform(&mut |expr| match expr.kind() {
                Kind::Subquery(SubqueryKind::Scalar, plan) => {
                    let column = &self.subquery_columns[plan];
                    let used = self.subqueries.iter().filter(|subquery| subquery.column == *column);
                    wave = used.map(|subquery| subquery.wave + 1).fold(wave, usize::max);
                    Ok(Some(Expr::column(column)))
                }
                Kind::Subquery(..) => Err(internal("A subquery is left that is not a scalar one")),
                _ => Ok(None),
            })?;
        }
        waves.insert(id, wave);
        self.subqueries.iter_mut().filter(|subquery| subquery.root == id).for_each(|subquery| subquery.wave = wave);
        Ok(())
    }
}
