//! Places exchanges, and plans the operators that are about where rows are: sorts, limits and repartitioning.

use favilla_common::Result;
use favilla_common::settings::SHUFFLE_PARTITIONS;
use favilla_optimizer::Estimate;
use favilla_plan::{Expr, Limit, Partitioning, Plan, Repartition, Sort, SortKey};

use super::{Demand, Partitions, Planned, Planner};
use crate::physical::{Exchange, Operator, Sizing};
use crate::settings::{ADAPTIVE_ENABLED, COALESCE_PARTITIONS, INITIAL_PARTITIONS};

/// A partition of this size keeps its hash table or its sort near the processor's cache.
pub(crate) const PARTITION_ROWS: f64 = 250_000.0;

/// Spark merges shuffle partitions until they have at least 1 MB, and at most 64 MB.
const MIN_PARTITION_BYTES: f64 = 1e6;
const PARTITION_BYTES: f64 = 64e6;

/// Up to this many rows one task sorts faster than several can agree on ranges.
pub(crate) const SINGLE_SORT_ROWS: f64 = 100_000.0;

/// Which rows share a partition.
#[derive(Clone, PartialEq)]
pub(super) enum Distribution {
    Unknown,
    Hash { keys: Vec<Expr>, buckets: usize },
    Range(Vec<SortKey>),
}

impl Distribution {
    pub fn keys(&self) -> Vec<&Expr> {
        match self {
            Self::Unknown => vec![],
            Self::Hash { keys, .. } => keys.iter().collect(),
            Self::Range(keys) => keys.iter().map(|key| &key.expr).collect(),
        }
    }

    /// The same distribution in other columns; unknown if a key cannot be stated in them.
    pub fn restated(&self, restate: impl Fn(&Expr) -> Option<Expr>) -> Self {
        let Some(keys) = self.keys().into_iter().map(restate).collect::<Option<Vec<_>>>() else { return Self::Unknown };
        match self {
            Self::Unknown => Self::Unknown,
            Self::Hash { buckets, .. } => Self::Hash { keys, buckets: *buckets },
            Self::Range(old) => {
                Self::Range(old.iter().zip(keys).map(|(old, expr)| SortKey { expr, order: old.order }).collect())
            }
        }
    }
}

/// How the rows of a hash exchange are spread.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Width {
    pub buckets: usize,
    pub partitions: usize,
    pub sizing: Sizing,
}

impl Width {
    fn exactly(partitions: usize, sizing: Sizing) -> Self {
        Self { buckets: partitions, partitions, sizing }
    }
}

impl Planned {
    /// Whether rows that are equal in `keys` are in one partition.
    pub(super) fn is_clustered_by(&self, keys: &[Expr]) -> bool {
        let own = self.distribution.keys();
        self.partitions == 1 || (!own.is_empty() && own.iter().all(|key| keys.contains(key)))
    }
}

impl Planner<'_> {
    /// The width of an exchange that the user did not size.
    pub(super) fn width(&mut self, rows_of: &Plan, tiny: bool, demand: &Demand) -> Width {
        let initial = self.config.get(INITIAL_PARTITIONS).filter(|_| self.merges());
        let buckets = initial.unwrap_or(self.config.get(SHUFFLE_PARTITIONS)).get();
        let visible = demand.partitions == Partitions::Visible;
        if !self.merges() && (visible || self.cluster.is_some()) {
            return Width::exactly(buckets, Sizing::Fixed);
        }
        let sizing = if visible { Sizing::Visible } else { Sizing::Free };
        if tiny {
            return Width { buckets, partitions: 1, sizing };
        }
        // A cluster merges by the real sizes, once it has them.
        if self.cluster.is_some() {
            return Width::exactly(buckets, sizing);
        }
        let Estimate { rows, bytes, .. } = *self.estimator.estimate(rows_of);
        if visible {
            let wanted =
                (bytes / PARTITION_BYTES).ceil().max((bytes / MIN_PARTITION_BYTES).min(self.parallelism as f64));
            return Width { buckets, partitions: (wanted as usize).clamp(1, buckets), sizing };
        }
        let wanted = (rows / PARTITION_ROWS).max(bytes / PARTITION_BYTES) as usize;
        Width::exactly(wanted.clamp(1, buckets).next_multiple_of(self.parallelism), sizing)
    }

    fn merges(&self) -> bool {
        self.config.get(ADAPTIVE_ENABLED) && self.config.get(COALESCE_PARTITIONS)
    }

    /// Puts all rows in one partition, in the order of their old ones.
    pub(super) fn single(&mut self, input: Planned) -> Planned {
        if input.partitions == 1 {
            return input;
        }
        let operator =
            if input.tiny && !input.spread { Operator::Coalesce } else { Operator::Exchange(Exchange::Single) };
        self.merge(input, operator, 1)
    }

    /// Joins neighbouring partitions, which keeps a global order.
    fn merge(&mut self, input: Planned, operator: Operator, partitions: usize) -> Planned {
        let merged = self.add(operator, &[&input], self.output(&input).to_vec(), partitions);
        match &input.distribution {
            Distribution::Range(keys) if input.ordering.starts_with(keys) => {
                Planned { id: merged.id, partitions, ..input }
            }
            _ => merged,
        }
    }

    fn exchange(
        &mut self,
        input: Planned,
        exchange: Exchange,
        Width { partitions, sizing, .. }: Width,
        distribution: Distribution,
    ) -> Planned {
        if partitions == 1 {
            return self.single(input);
        }
        let output = self.output(&input).to_vec();
        let planned = self.add(Operator::Exchange(exchange), &[&input], output, partitions);
        self.nodes[planned.id].sizing = sizing;
        Planned { distribution, ..planned }
    }

    pub(super) fn by_hash(&mut self, input: Planned, keys: Vec<Expr>, width: Width) -> Planned {
        let distribution = Distribution::Hash { keys: keys.clone(), buckets: width.buckets };
        // Merging could still change the partitions of a cluster's earlier exchange.
        let is_exact = self.cluster.is_none() || width.sizing != Sizing::Fixed || !self.merges() || input.bucketed;
        if input.distribution == distribution && input.partitions == width.partitions && is_exact {
            return self.pin(input);
        }
        self.exchange(input, Exchange::Hash { keys, buckets: width.buckets }, width, distribution)
    }

    fn by_range(&mut self, mut input: Planned, keys: &[SortKey], width: Width) -> Planned {
        if self.cluster.is_some() && width.partitions > 1 {
            let sampled = Exchange::Sampled { keys: keys.to_vec(), ranges: width.partitions };
            input = self.extend(input.clone(), Operator::Exchange(sampled), self.output(&input).to_vec());
        }
        self.exchange(input, Exchange::Range(keys.to_vec()), width, Distribution::Range(keys.to_vec()))
    }

    /// Sorts each partition, unless it already is.
    pub(super) fn sorted(&mut self, input: Planned, keys: &[SortKey], fetch: Option<usize>) -> Planned {
        let output = self.output(&input).to_vec();
        if input.ordering.starts_with(keys) {
            let input = self.pin(input);
            return if fetch.is_some() {
                self.extend(input, Operator::Limit { skip: 0, fetch }, output)
            } else {
                input
            };
        }
        let global =
            input.partitions == 1 || matches!(&input.distribution, Distribution::Range(own) if keys.starts_with(own));
        let operator = Operator::Sort { keys: keys.to_vec(), global, fetch };
        Planned { ordering: keys.to_vec(), ..self.extend(input, operator, output) }
    }

    pub(super) fn sorted_globally(
        &mut self,
        input: Planned,
        rows_of: &Plan,
        keys: &[SortKey],
        demand: &Demand,
    ) -> Planned {
        if matches!(&input.distribution, Distribution::Range(own) if keys.starts_with(own)) {
            let input = self.pin(input);
            return self.sorted(input, keys, None);
        }
        let mut width = self.width(rows_of, input.tiny, demand);
        if demand.partitions != Partitions::Visible
            && self.cluster.is_none()
            && width.partitions > 1
            && self.estimator.estimate(rows_of).rows <= SINGLE_SORT_ROWS
        {
            width.partitions = 1;
        }
        let input = self.by_range(input, keys, width);
        self.sorted(input, keys, None)
    }

    pub(super) fn sort(&mut self, sort: &Sort, demand: &Demand) -> Result<Planned> {
        let own =
            if sort.global { demand.shuffled() } else { Demand { partitions: Partitions::Visible, ..demand.clone() } };
        let input = self.node(&sort.input, &own.below(&sort.input, sort.keys.iter().map(|key| &key.expr)))?;
        let mut keys = sort.keys.clone();
        let input = self.precompute(input, keys.iter_mut().map(|key| &mut key.expr).collect(), varies);
        Ok(match (sort.global, sort.fetch) {
            (false, fetch) => self.sorted(input, &keys, fetch),
            (true, None) => self.sorted_globally(input, &sort.input, &keys, demand),
            (true, fetch) => {
                let is_spread = input.partitions > 1 && !input.tiny;
                let input = if is_spread { self.sorted(input, &keys, fetch) } else { input };
                let input = self.single(input);
                self.sorted(input, &keys, fetch)
            }
        })
    }

    pub(super) fn limit(&mut self, limit: &Limit, demand: &Demand) -> Result<Planned> {
        let &Limit { input: ref plan, skip, fetch } = limit;
        let leading = fetch.map(|fetch| fetch.saturating_add(skip));
        let partitions = if demand.partitions == Partitions::Driver { Partitions::Driver } else { Partitions::Free };
        let mut input = self.node(plan, &Demand { limit: leading, partitions, ..demand.below(plan, []) })?;
        let output = self.output(&input).to_vec();
        if input.partitions > 1 && leading.is_some() && !input.tiny {
            input = self.extend(input, Operator::Limit { skip: 0, fetch: leading }, output.clone());
        }
        let input = self.single(input);
        Ok(self.extend(input, Operator::Limit { skip, fetch }, output))
    }

    pub(super) fn repartition(&mut self, repartition: &Repartition, demand: &Demand) -> Result<Planned> {
        let Repartition { input: plan, partitions, method } = repartition;
        let visible = Demand { partitions: Partitions::Visible, ..demand.clone() };
        let own = match method {
            Partitioning::Coalesce => visible.clone(),
            Partitioning::RoundRobin => visible.clone().without_file_name(),
            Partitioning::Rebalance(keys) if keys.is_empty() => visible.clone().without_file_name(),
            _ => demand.shuffled(),
        };
        let mut method = method.clone();
        let keys: Vec<&mut Expr> = match &mut method {
            Partitioning::Coalesce | Partitioning::RoundRobin => vec![],
            Partitioning::Hash(keys) | Partitioning::Rebalance(keys) => keys.iter_mut().collect(),
            Partitioning::Range(keys) => keys.iter_mut().map(|key| &mut key.expr).collect(),
        };
        let input = self.node(plan, &own.below(plan, keys.iter().map(|key| &**key)))?;
        let input = self.precompute(input, keys, varies);
        let width = match *partitions {
            Some(partitions)
                if self.merges() && self.cluster.is_some() && matches!(method, Partitioning::Rebalance(_)) =>
            {
                Width::exactly(partitions.max(1), Sizing::Visible)
            }
            Some(partitions) => Width::exactly(partitions.max(1), Sizing::Fixed),
            None => self.width(plan, input.tiny, &visible),
        };
        let planned = match method {
            Partitioning::Coalesce if width.partitions >= input.partitions => input,
            Partitioning::Coalesce => self.merge(input, Operator::Coalesce, width.partitions),
            Partitioning::RoundRobin => self.exchange(input, Exchange::RoundRobin, width, Distribution::Unknown),
            Partitioning::Hash(keys) => self.by_hash(input, keys, width),
            Partitioning::Range(keys) => self.by_range(input, &keys, width),
            Partitioning::Rebalance(keys) => {
                let exchange = if keys.is_empty() {
                    Exchange::RoundRobin
                } else {
                    Exchange::Hash { keys, buckets: width.buckets }
                };
                let planned = self.exchange(input, exchange, width, Distribution::Unknown);
                self.nodes[planned.id].rebalances = true;
                planned
            }
        };
        Ok(self.pin(Planned { spread: true, ..planned }))
    }
}

/// Whether a key would change if it were computed again.
pub(super) fn varies(key: &Expr) -> bool {
    !key.is_deterministic()
}
