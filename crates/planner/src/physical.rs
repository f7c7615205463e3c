//! The physical plan: plain data that says what runs, and where rows change partitions.
//!
//! Nodes live in one list and name their inputs by position, so a deep plan needs no deep recursion to be sent or
//! dropped. An operator finds its columns in its input's `output` by id, and ignores the others.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_aggregates::Phase;
use favilla_common::errors::internal;
use favilla_common::{Result, Value};
use favilla_operators::generate::Generator;
use favilla_operators::join::JoinSpec;
use favilla_plan::{CachedRows, Column, ColumnId, Expr, LocalData, Named, SortKey, WindowCall};
use favilla_sources::ScanSpec;
use favilla_sources::cached::Selection;
use serde::{Deserialize, Serialize};

/// The most partitions that one operator may have.
pub(crate) const MAX_PARTITIONS: usize = 1 << 20;

pub(crate) type NodeId = usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhysicalPlan {
    pub(crate) nodes: Arc<[PhysicalNode]>,
    pub(crate) root: NodeId,
    pub(crate) subqueries: Vec<Subquery>,
}

/// A query that runs first. Expressions refer to its value as to a column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Subquery {
    pub column: Column,
    /// Has one partition and one column.
    pub root: NodeId,
    /// It needs only the values of subqueries in earlier waves.
    pub wave: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PhysicalNode {
    pub operator: Operator,
    pub inputs: Vec<NodeId>,
    /// A partial aggregate's states, and those in an exchange above it, follow these and are not listed.
    pub output: Vec<Column>,
    pub partitions: usize,
    /// Whether something relies on how its rows are spread or ordered, which then must not change while the query runs.
    pub pinned: bool,
    /// Whether the partitions of an exchange may be merged.
    pub sizing: Sizing,
    /// Whether the partitions of an exchange that outgrow a task are split, whatever reads them.
    pub rebalances: bool,
    /// In a stage, its place in the query's plan.
    pub origin: Option<NodeId>,
    /// Whether a rehearsal keeps only some of its rows.
    pub is_sampled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Sizing {
    Fixed,
    /// The user can observe the partitions, so they follow Spark's rule.
    Visible,
    Free,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operator {
    Scan {
        spec: Box<ScanSpec>,
        runtime_filters: Vec<FilterUse>,
    },
    Local(#[serde(with = "ipc")] LocalData),
    Range {
        start: i64,
        end: i64,
        step: i64,
    },
    /// One expression for each output column.
    Project(Vec<Expr>),
    Filter(Expr),
    Aggregate(Aggregation),
    Expand {
        projections: Vec<Vec<Expr>>,
        in_order: bool,
    },
    Window {
        partition_by: Vec<Expr>,
        order_by: Vec<SortKey>,
        functions: Vec<WindowCall>,
    },
    /// Drops some of the rows that rank past `limit` in their group.
    GroupLimit {
        partition_by: Vec<Expr>,
        order_by: Vec<SortKey>,
        limit: usize,
    },
    Generate(Generator),
    Python(favilla_python::Calls),
    /// Its inputs are the left and the right side.
    Join {
        spec: JoinSpec,
        broadcast: bool,
        runtime_filters: Vec<FilterSource>,
        /// Whether the user chose how it runs.
        hinted: bool,
        /// The estimated weight of the probe side.
        probe_weight: f64,
    },
    Union,
    /// Sorts each partition. It is `global` if the partitions themselves are in order.
    Sort {
        keys: Vec<SortKey>,
        global: bool,
        fetch: Option<usize>,
    },
    /// Applies to each partition.
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    Sample {
        lower: f64,
        upper: f64,
        with_replacement: bool,
        seed: i64,
    },
    Coalesce,
    Exchange(Exchange),
    /// What an earlier stage wrote for an exchange. The note says how its partitions were rearranged.
    Read {
        note: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Aggregation {
    pub phase: Phase,
    pub groups: Vec<Named>,
    pub aggregates: Vec<Named>,
    /// The columns that the expressions read, which in the final phase are not the input's.
    pub row_columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Exchange {
    /// All partitions in order.
    Single,
    Hash {
        keys: Vec<Expr>,
        buckets: usize,
    },
    RoundRobin,
    Range(Vec<SortKey>),
    /// Keeps the partitions, for the several nodes that read it.
    Reused,
    /// What an earlier query left with the backend. It has no input, and the rows stay with the driver's copy of the plan.
    Cached {
        #[serde(skip)]
        rows: Option<Arc<CachedRows>>,
        selection: Selection,
    },
    /// On a cluster: all partitions in order, for every executor.
    Broadcast,
    /// On a cluster: keeps the partitions, and samples their keys for the range exchange above.
    Sampled {
        keys: Vec<SortKey>,
        ranges: usize,
    },
}

/// Some keys of a join, whose values on the build side filter scans on the probe side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FilterSource {
    pub id: usize,
    pub keys: Vec<usize>,
    /// Whether the build side is expected to lack a good part of the probe side's values.
    pub selective: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FilterUse {
    pub id: usize,
    /// One for each key of the [`FilterSource`].
    pub columns: Vec<Column>,
}

impl PhysicalPlan {
    pub fn partition_count(&self) -> usize {
        self.nodes[self.root].partitions
    }

    /// Whether a cluster may still change the number of partitions, once it knows the size of a shuffle.
    pub fn partitions_may_change(&self) -> bool {
        let mut pending = vec![self.root];
        let mut seen = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            let node = &self.nodes[id];
            match node.operator {
                _ if node.partitions == 1 || std::mem::replace(&mut seen[id], true) => {}
                Operator::Exchange(_) if node.sizing == Sizing::Fixed && node.pinned => {}
                Operator::Exchange(_) => return true,
                _ => pending.extend(&node.inputs),
            }
        }
        false
    }

    /// Whether it only hands over rows that the driver holds, or asks Python a question about them.
    pub fn is_local_data(&self) -> bool {
        self.nodes.iter().all(|node| match &node.operator {
            Operator::Project(exprs) => exprs.iter().all(|expr| expr.args().is_empty()),
            Operator::Python(python) => python.is_inquiry(),
            other => matches!(other, Operator::Local(_) | Operator::Limit { .. }),
        })
    }

    /// The nodes that read cached rows.
    pub(crate) fn cached(&self) -> impl Iterator<Item = (NodeId, &CachedRows)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.operator {
            Operator::Exchange(Exchange::Cached { rows, .. }) => Some((id, rows.as_deref()?)),
            _ => None,
        })
    }

    /// Whether any one partition can be computed in a later query, and gives the same rows whatever spills then.
    pub(crate) fn is_repeatable(&self) -> bool {
        use Exchange::{Cached, Range, RoundRobin};
        let varies = |node: &PhysicalNode| {
            node.operator.depends_on_order()
                || matches!(
                    node.operator,
                    Operator::Python(_) | Operator::Exchange(RoundRobin | Range(_) | Cached { .. })
                )
        };
        !self.nodes.iter().any(varies)
    }

    /// A plan that can only be shown, and so does not keep cached rows from being freed.
    pub fn without_cached_rows(mut self) -> Self {
        if self.cached().next().is_some() {
            for node in Arc::make_mut(&mut self.nodes) {
                if let Operator::Exchange(Exchange::Cached { rows, .. }) = &mut node.operator {
                    *rows = None;
                }
            }
        }
        self
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(|error| internal(format_args!("A plan could not be written: {error}")))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|error| internal(format_args!("A plan could not be read: {error}")))
    }
}

impl PhysicalNode {
    pub fn new(operator: Operator, inputs: Vec<NodeId>, output: Vec<Column>, partitions: usize) -> Self {
        Self {
            operator,
            inputs,
            output,
            partitions,
            pinned: false,
            sizing: Sizing::Fixed,
            rebalances: false,
            origin: None,
            is_sampled: false,
        }
    }
}

impl Operator {
    /// Whether it could give other rows if its input came in another order.
    pub fn depends_on_order(&self) -> bool {
        match self {
            Self::Limit { .. } | Self::Sample { .. } | Self::Window { .. } | Self::GroupLimit { .. } => true,
            Self::Python(python) if python.kept.is_none() => true,
            Self::Sort { fetch, .. } => fetch.is_some(),
            Self::Aggregate(aggregation) => !aggregation.aggregates.iter().all(crate::planning::is_order_blind),
            Self::Local(_) | Self::Scan { .. } => false,
            other => !other.clone().expressions_mut().iter().all(|expr| expr.is_deterministic()),
        }
    }

    /// Whether its work is counted. An exchange's is that of the tasks on both its sides.
    pub fn is_metered(&self) -> bool {
        matches!(self, Self::Exchange(Exchange::Cached { .. }))
            || !matches!(self, Self::Exchange(_) | Self::Read { .. })
    }

    /// Puts the values of subqueries in place of their columns.
    pub fn bind(&mut self, values: &HashMap<ColumnId, Value>) {
        let mut value =
            |expr: &Expr| Some(Expr::literal(values.get(&expr.as_column()?.id)?.clone(), expr.data_type().clone()));
        self.expressions_mut().into_iter().for_each(|expr| *expr = expr.replace(&mut value));
    }

    /// The expressions that may refer to the values of subqueries.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        fn of_keys(keys: &mut [SortKey]) -> impl Iterator<Item = &mut Expr> {
            keys.iter_mut().map(|key| &mut key.expr)
        }
        match self {
            Self::Project(exprs) | Self::Exchange(Exchange::Hash { keys: exprs, .. }) => exprs.iter_mut().collect(),
            Self::Python(python) => python.calls.iter_mut().collect(),
            Self::Filter(expr) | Self::Generate(Generator { collection: expr, .. }) => vec![expr],
            Self::Aggregate(Aggregation { groups, aggregates, .. }) => {
                groups.iter_mut().chain(aggregates).map(|item| &mut item.expr).collect()
            }
            Self::Expand { projections, .. } => projections.iter_mut().flatten().collect(),
            Self::Window { partition_by, order_by, functions } => {
                let calls = functions.iter_mut().flat_map(|WindowCall { function, frame, .. }| {
                    [Some(function), frame.start.offset_mut(), frame.end.offset_mut()].into_iter().flatten()
                });
                partition_by.iter_mut().chain(of_keys(order_by)).chain(calls).collect()
            }
            Self::GroupLimit { partition_by, order_by, .. } => {
                partition_by.iter_mut().chain(of_keys(order_by)).collect()
            }
            Self::Join { spec, .. } => spec
                .keys
                .iter_mut()
                .flat_map(|key| [&mut key.probe, &mut key.build])
                .chain(&mut spec.residual)
                .collect(),
            Self::Sort { keys, .. } | Self::Exchange(Exchange::Range(keys) | Exchange::Sampled { keys, .. }) => {
                of_keys(keys).collect()
            }
            Self::Scan { spec, .. } => spec.filters.iter_mut().collect(),
            Self::Local(_)
            | Self::Range { .. }
            | Self::Union
            | Self::Limit { .. }
            | Self::Sample { .. }
            | Self::Coalesce
            | Self::Read { .. }
            | Self::Exchange(Exchange::Cached { .. })
            | Self::Exchange(Exchange::Single | Exchange::RoundRobin | Exchange::Reused | Exchange::Broadcast) => {
                vec![]
            }
        }
    }
}

/// Local data travels as an Arrow IPC stream.
mod ipc {
    use favilla_operators::batches;
    use favilla_plan::LocalData;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(data: &LocalData, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&batches::encode(&data.0).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LocalData, D::Error> {
        let batches = batches::decode(<&[u8]>::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(LocalData(batches.into()))
    }
}
