//! The operators of a resolved plan. The analyzer lowers all of SQL and the DataFrame API to these few.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Cached, Column, Expr, FieldPath, FileTable, Frame, LocalData, Plan, Python, Recursive, SortKey};

#[derive(Clone, Debug)]
pub enum Node {
    Scan(Scan),
    Local(Local),
    Range(Range),
    Shared(Shared),
    Recursive(Recursive),
    Cached(Cached),
    Project(Project),
    Filter(Filter),
    Aggregate(Aggregate),
    Expand(Expand),
    Window(Window),
    Generate(Generate),
    Join(Join),
    Union(Union),
    Sort(Sort),
    Limit(Limit),
    Sample(Sample),
    Repartition(Repartition),
    Python(Python),
}

/// An expression and the column that holds its result. A column that is passed through keeps its id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub column: Column,
    pub expr: Expr,
}

impl Named {
    /// Gives `expr` a fresh column.
    pub fn new(name: impl Into<Arc<str>>, expr: Expr) -> Self {
        Self { column: Column::new(name, expr.data_type().clone(), expr.nullable()), expr }
    }

    pub fn pass_through(column: &Column) -> Self {
        Self { column: column.clone(), expr: Expr::column(column) }
    }

    pub fn is_pass_through(&self) -> bool {
        self.expr.as_column() == Some(&self.column)
    }
}

/// Reads files. Conditions stay in a [`Filter`] above it, which the planner hands to the source.
#[derive(Clone, Debug)]
pub struct Scan {
    pub table: Arc<FileTable>,
    /// Each column that is read, with its position in the table. Its type may lack struct fields that nothing uses.
    pub columns: Vec<(usize, Column)>,
    /// Fields of structs that are read as columns of their own. Their positions follow that of `_metadata`.
    pub fields: Vec<FieldPath>,
}

impl Scan {
    pub fn new(table: Arc<FileTable>, columns: Vec<(usize, Column)>) -> Self {
        Self { table, columns, fields: vec![] }
    }

    /// Where the column at this position lies in the table.
    pub fn path(&self, position: usize) -> FieldPath {
        position.checked_sub(self.table.width() + 1).map_or_else(|| [position].into(), |at| self.fields[at].clone())
    }
}

/// Rows that the driver holds; also no rows, and the one empty row of a `SELECT` without `FROM`.
#[derive(Clone, Debug)]
pub struct Local {
    pub data: LocalData,
    /// One for each column of the batches.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Range {
    pub start: i64,
    pub end: i64,
    pub step: i64,
    pub partitions: Option<usize>,
    pub column: Column,
}

/// One use of a plan, such as a CTE, whose uses all see the same rows. Uses hold the same [`Plan`] by pointer.
///
/// The plan has no outer references and its column ids are private to it, so traversals treat this node as a leaf.
#[derive(Clone, Debug)]
pub struct Shared {
    pub plan: Plan,
    /// Each column that is used, with its position in the plan's output.
    pub columns: Vec<(usize, Column)>,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub input: Plan,
    pub items: Vec<Named>,
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub input: Plan,
    pub condition: Expr,
}

/// Outputs the groups, then the aggregates. Without groups it gives exactly one row.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub input: Plan,
    pub groups: Vec<Named>,
    /// Each is a [`crate::Kind::Aggregate`].
    pub aggregates: Vec<Named>,
}

/// Emits each input row once for each projection, as grouping sets and `unpivot` need.
#[derive(Clone, Debug)]
pub struct Expand {
    pub input: Plan,
    pub projections: Vec<Vec<Expr>>,
    pub columns: Vec<Column>,
}

/// Appends one column for each function.
#[derive(Clone, Debug)]
pub struct Window {
    pub input: Plan,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub functions: Vec<WindowCall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WindowCall {
    pub column: Column,
    /// A [`crate::Kind::Aggregate`] or a [`crate::Kind::WindowFunction`].
    pub function: Expr,
    pub frame: Frame,
}

/// Repeats each input row for each element of a collection. Every generator is lowered to this.
///
/// Outputs the input's columns, then `position`, then `columns`.
#[derive(Clone, Debug)]
pub struct Generate {
    pub input: Plan,
    /// An array or a map.
    pub collection: Expr,
    /// Whether a NULL or empty collection gives one row of NULLs instead of none.
    pub outer: bool,
    pub position: Option<Column>,
    /// The element, or the key and the value.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub kind: JoinKind,
    /// The literal `true` in a cross join.
    pub condition: Expr,
    /// Whether the right side has outer references to the left. The optimizer removes them.
    pub lateral: bool,
    pub hint: Option<JoinHint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Every left row, with this column appended: whether the row has a match. It is never NULL.
    Mark(Column),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JoinHint {
    pub side: Side,
    pub strategy: JoinStrategy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JoinStrategy {
    Broadcast,
    SortMerge,
    ShuffledHash,
    NestedLoop,
}

/// `UNION ALL`. The inputs match `columns` by position and have their types.
#[derive(Clone, Debug)]
pub struct Union {
    pub inputs: Vec<Plan>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub input: Plan,
    pub keys: Vec<SortKey>,
    /// False to sort each partition on its own.
    pub global: bool,
    /// Keep only this many leading rows.
    pub fetch: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub input: Plan,
    pub skip: usize,
    pub fetch: Option<usize>,
}

/// Keeps the rows whose seeded random number is in `lower..upper`.
#[derive(Clone, Debug)]
pub struct Sample {
    pub input: Plan,
    pub lower: f64,
    pub upper: f64,
    pub with_replacement: bool,
    pub seed: i64,
}

/// A partitioning that the user asked for, and can observe.
#[derive(Clone, Debug)]
pub struct Repartition {
    pub input: Plan,
    /// `None` leaves the number to the planner.
    pub partitions: Option<usize>,
    pub method: Partitioning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Partitioning<E = Expr> {
    /// Merges neighbouring partitions without a shuffle.
    Coalesce,
    RoundRobin,
    Hash(Vec<E>),
    Range(Vec<SortKey<E>>),
    /// By hash, or round robin without keys. A cluster then splits the partitions that are too large.
    Rebalance(Vec<E>),
}

/// Lists a node's parts once for both kinds of borrow.
macro_rules! parts {
    ($inputs:ident, $expressions:ident, $iter:ident, $offset:ident $(, $mut:tt)?) => {
        pub fn $inputs(&$($mut)? self) -> Vec<&$($mut)? Plan> {
            match self {
                Self::Scan(_) | Self::Local(_) | Self::Range(_) | Self::Shared(_) | Self::Recursive(_) | Self::Cached(_) => vec![],
                Self::Project(Project { input, .. })
                | Self::Filter(Filter { input, .. })
                | Self::Aggregate(Aggregate { input, .. })
                | Self::Expand(Expand { input, .. })
                | Self::Window(Window { input, .. })
                | Self::Generate(Generate { input, .. })
                | Self::Sort(Sort { input, .. })
                | Self::Limit(Limit { input, .. })
                | Self::Python(Python { input, .. })
                | Self::Sample(Sample { input, .. })
                | Self::Repartition(Repartition { input, .. }) => vec![input],
                Self::Join(Join { left, right, .. }) => vec![left, right],
                Self::Union(union) => union.inputs.$iter().collect(),
            }
        }

        pub fn $expressions(&$($mut)? self) -> Vec<&$($mut)? Expr> {
            match self {
                Self::Project(project) => project.items.$iter().map(|item| &$($mut)? item.expr).collect(),
                Self::Filter(Filter { condition, .. }) | Self::Join(Join { condition, .. }) => vec![condition],
                Self::Aggregate(Aggregate { groups, aggregates, .. }) => {
                    groups.$iter().chain(aggregates).map(|item| &$($mut)? item.expr).collect()
                }
                Self::Expand(expand) => expand.projections.$iter().flatten().collect(),
                Self::Window(Window { partition_by, order_by, functions, .. }) => {
                    let calls = functions.$iter().flat_map(|WindowCall { function, frame, .. }| {
                        [Some(function), frame.start.$offset(), frame.end.$offset()].into_iter().flatten()
                    });
                    partition_by.$iter().chain(order_by.$iter().map(|key| &$($mut)? key.expr)).chain(calls).collect()
                }
                Self::Python(python) => python.calls.$iter().collect(),
                Self::Generate(Generate { collection, .. }) => vec![collection],
                Self::Sort(Sort { keys, .. }) | Self::Repartition(Repartition { method: Partitioning::Range(keys), .. }) => {
                    keys.$iter().map(|key| &$($mut)? key.expr).collect()
                }
                Self::Repartition(Repartition { method: Partitioning::Hash(keys) | Partitioning::Rebalance(keys), .. }) => keys.$iter().collect(),
                Self::Scan(_) | Self::Local(_) | Self::Range(_) | Self::Shared(_) | Self::Union(_) | Self::Limit(_)
                | Self::Sample(_) | Self::Repartition(_) | Self::Recursive(_) | Self::Cached(_) => vec![],
            }
        }
    };
}

impl Node {
    parts!(inputs, expressions, iter, offset);
    parts!(inputs_mut, expressions_mut, iter_mut, offset_mut, mut);

    /// The output columns that the node itself lists, as opposed to those it inherits from an input.
    pub fn listed_columns_mut(&mut self) -> Vec<&mut Column> {
        match self {
            Self::Scan(Scan { columns, .. }) | Self::Shared(Shared { columns, .. }) => {
                columns.iter_mut().map(|(_, column)| column).collect()
            }
            Self::Local(Local { columns, .. })
            | Self::Expand(Expand { columns, .. })
            | Self::Recursive(Recursive { columns, .. })
            | Self::Cached(Cached { columns, .. })
            | Self::Python(Python { columns, .. })
            | Self::Union(Union { columns, .. }) => columns.iter_mut().collect(),
            Self::Range(Range { column, .. }) | Self::Join(Join { kind: JoinKind::Mark(column), .. }) => vec![column],
            Self::Project(project) => project.items.iter_mut().map(|item| &mut item.column).collect(),
            Self::Aggregate(Aggregate { groups, aggregates, .. }) => {
                groups.iter_mut().chain(aggregates).map(|item| &mut item.column).collect()
            }
            Self::Window(window) => window.functions.iter_mut().map(|call| &mut call.column).collect(),
            Self::Generate(Generate { position, columns, .. }) => position.iter_mut().chain(columns).collect(),
            Self::Filter(_)
            | Self::Join(_)
            | Self::Sort(_)
            | Self::Limit(_)
            | Self::Sample(_)
            | Self::Repartition(_) => vec![],
        }
    }

    pub(crate) fn output(&self) -> Arc<[Column]> {
        match self {
            Self::Scan(Scan { columns, .. }) | Self::Shared(Shared { columns, .. }) => {
                columns.iter().map(|(_, column)| column.clone()).collect()
            }
            Self::Local(Local { columns, .. })
            | Self::Expand(Expand { columns, .. })
            | Self::Recursive(Recursive { columns, .. })
            | Self::Cached(Cached { columns, .. })
            | Self::Union(Union { columns, .. }) => columns.as_slice().into(),
            Self::Range(range) => [range.column.clone()].into(),
            Self::Project(project) => project.items.iter().map(|item| item.column.clone()).collect(),
            Self::Aggregate(Aggregate { groups, aggregates, .. }) => {
                groups.iter().chain(aggregates).map(|item| item.column.clone()).collect()
            }
            Self::Window(Window { input, functions, .. }) => {
                input.output().iter().chain(functions.iter().map(|call| &call.column)).cloned().collect()
            }
            Self::Generate(Generate { input, position, columns, .. }) => {
                input.output().iter().chain(position).chain(columns).cloned().collect()
            }
            Self::Python(python) => {
                let kept = if python.keeps_rows() { python.input.output() } else { &[] };
                kept.iter().chain(&python.columns).cloned().collect()
            }
            Self::Join(join) => join.output(),
            Self::Filter(Filter { input, .. })
            | Self::Sort(Sort { input, .. })
            | Self::Limit(Limit { input, .. })
            | Self::Sample(Sample { input, .. })
            | Self::Repartition(Repartition { input, .. }) => input.shared_output(),
        }
    }
}

/// As Spark's plans spell it.
impl fmt::Display for JoinKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Inner => "Inner",
            Self::Left => "LeftOuter",
            Self::Right => "RightOuter",
            Self::Full => "FullOuter",
            Self::Semi => "LeftSemi",
            Self::Anti => "LeftAnti",
            Self::Mark(mark) => return write!(f, "ExistenceJoin({mark})"),
        })
    }
}

impl Join {
    fn output(&self) -> Arc<[Column]> {
        let side = |plan: &Plan, padded: bool| -> Vec<Column> {
            plan.output().iter().map(|column| if padded { column.as_nullable() } else { column.clone() }).collect()
        };
        let left = side(&self.left, matches!(self.kind, JoinKind::Right | JoinKind::Full));
        let right = match &self.kind {
            JoinKind::Semi | JoinKind::Anti => vec![],
            JoinKind::Mark(mark) => vec![mark.clone()],
            kind => side(&self.right, matches!(kind, JoinKind::Left | JoinKind::Full)),
        };
        left.into_iter().chain(right).collect()
    }
}

macro_rules! into_plan {
    ($($node:ident),*) => {$(
        impl From<$node> for Plan {
            fn from(node: $node) -> Self {
                Self::new(Node::$node(node))
            }
        }
    )*};
}

into_plan!(
    Scan,
    Local,
    Range,
    Shared,
    Recursive,
    Cached,
    Project,
    Filter,
    Aggregate,
    Expand,
    Window,
    Generate,
    Join,
    Union,
    Sort,
    Limit,
    Sample,
    Python,
    Repartition
);
