//! Unresolved relations.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use favilla_common::stack::grow;
use favilla_common::{DataType, Fields, Options, Origin};

use super::{Expr, Name, PlanId};
use crate::{JoinKind, LocalData, Partitioning, ReadRequest, SortKey};

#[derive(Clone)]
pub struct Relation(Arc<Inner>);

struct Inner {
    kind: RelationKind,
    plan_id: Option<PlanId>,
    origin: Origin,
    memo: Memo,
}

/// Where the analyzer keeps its result for a node, so that a plan built step by step is analyzed once.
/// The result lives as long as the node does.
pub type Memo = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

#[derive(Clone, Debug)]
pub enum RelationKind {
    /// A CTE, a view or a table.
    Table {
        name: Name,
        options: Options,
    },
    Read(ReadRequest),
    Method {
        input: Relation,
        method: Box<super::frame::FrameMethod>,
    },
    /// The same relation, but once analyzed it stays as it is when a view or a setting changes.
    Pinned(Relation),
    Local {
        schema: Fields,
        data: LocalData,
    },
    /// What a `SELECT` without `FROM` reads.
    OneRow,
    /// `VALUES`; the columns are `col1`, `col2` and so on.
    Values(Vec<Vec<Expr>>),
    Range {
        start: i64,
        end: i64,
        step: i64,
        partitions: Option<usize>,
    },
    /// `range(..)` or a generator in `FROM`.
    TableFunction {
        name: Name,
        args: Vec<Expr>,
    },
    /// Reads the arrays side by side. `ordinality` adds a column that numbers the rows from one.
    Unnest {
        arrays: Vec<Expr>,
        ordinality: bool,
    },
    JsonTable(JsonTable),
    Python(Box<super::PythonRelation>),
    /// Each definition sees those before it.
    With {
        ctes: Vec<Cte>,
        recursive: bool,
        body: Relation,
    },
    /// The query of a recursive CTE, with its `MAX RECURSION LEVEL`.
    RecursionLevels {
        input: Relation,
        levels: i64,
    },
    Pipe {
        input: Relation,
        operator: PipeOperator,
    },
    /// Names the relation, and its columns unless `columns` is empty.
    Alias {
        input: Relation,
        name: Name,
        columns: Vec<String>,
    },
    /// An aggregation without groups if an item holds an aggregate.
    Project {
        input: Relation,
        items: Vec<Expr>,
    },
    Filter {
        input: Relation,
        condition: Expr,
    },
    /// `items` is the whole select list; for a DataFrame, the keys and then the aggregates.
    Aggregate {
        input: Relation,
        grouping: Grouping,
        items: Vec<Expr>,
    },
    /// Directly above an `Aggregate`.
    Having {
        input: Relation,
        condition: Expr,
    },
    /// A filter on window functions, above the select list and any `Having`.
    Qualify {
        input: Relation,
        condition: Expr,
    },
    /// `groups` is `None` in SQL, which groups by all other columns. Without `values`, the data supplies them.
    Pivot {
        input: Relation,
        groups: Option<Vec<Expr>>,
        column: Expr,
        values: Vec<Expr>,
        aggregates: Vec<Expr>,
    },
    Unpivot(Unpivot),
    /// `LATERAL VIEW`.
    Generate {
        input: Relation,
        generator: Expr,
        outer: bool,
        alias: Option<String>,
        columns: Vec<String>,
    },
    Join {
        left: Relation,
        right: Relation,
        kind: JoinKind,
        criteria: JoinCriteria,
        lateral: bool,
    },
    AsOfJoin {
        left: Relation,
        join: Box<AsOfJoin>,
    },
    SetOperation {
        left: Relation,
        right: Relation,
        operator: SetOperator,
        all: bool,
    },
    UnionByName {
        left: Relation,
        right: Relation,
        allow_missing: bool,
    },
    /// Keeps one row for each value of the named columns, or of all columns.
    Distinct {
        input: Relation,
        on: Option<Vec<String>>,
    },
    /// A lone key that names the column `all` may mean `ORDER BY ALL`.
    Sort {
        input: Relation,
        keys: Vec<SortKey<Expr>>,
        global: bool,
    },
    Limit {
        input: Relation,
        count: Expr,
    },
    /// `LIMIT ALL`, which lifts the limit on the rows of a recursion.
    LimitAll(Relation),
    Offset {
        input: Relation,
        count: Expr,
    },
    Tail {
        input: Relation,
        count: usize,
    },
    Sample {
        input: Relation,
        lower: f64,
        upper: f64,
        with_replacement: bool,
        seed: Option<i64>,
    },
    Repartition {
        input: Relation,
        partitions: Option<usize>,
        method: Partitioning<Expr>,
    },
    Hint {
        input: Relation,
        name: String,
        args: Vec<Expr>,
    },
    /// Each item is an alias; it replaces the columns of that name or is appended.
    WithColumns {
        input: Relation,
        items: Vec<Expr>,
    },
    /// Pairs of old and new name, applied in order.
    Rename {
        input: Relation,
        renames: Vec<(String, String)>,
    },
    /// `toDF`.
    RenameAll {
        input: Relation,
        names: Vec<String>,
    },
    Drop {
        input: Relation,
        names: Vec<String>,
        columns: Vec<Expr>,
    },
    /// `DataFrame.to`.
    ToSchema {
        input: Relation,
        schema: Fields,
    },
    /// One literal for all the columns (all that fit it, if none is named), or one for each.
    FillNa {
        input: Relation,
        columns: Vec<String>,
        values: Vec<Expr>,
    },
    /// Keeps rows with at least this many values in the columns; by default, with all of them.
    DropNa {
        input: Relation,
        columns: Vec<String>,
        min_non_nulls: Option<usize>,
    },
    /// Pairs of old and new literal.
    Replace {
        input: Relation,
        columns: Vec<String>,
        replacements: Vec<(Expr, Expr)>,
    },
    /// `describe` and `summary`, over the named columns or all that have statistics.
    Summary {
        input: Relation,
        columns: Vec<String>,
        statistics: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Cte {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Relation,
}

/// Joins each row with the row of `right` that comes closest to making the two operands equal.
#[derive(Clone, Debug)]
pub struct AsOfJoin {
    pub right: Relation,
    pub outer: bool,
    /// The operands of `MATCH_CONDITION`. Either may be of the left side.
    pub greater: Expr,
    pub lesser: Expr,
    pub or_equal: bool,
    pub criteria: JoinCriteria,
}

#[derive(Clone, Debug)]
pub struct JsonTable {
    pub json: Expr,
    /// Leads to the one row, or ends in `[*]`.
    pub path: String,
    pub columns: Vec<JsonColumn>,
    /// Whether a document that cannot be read is an error. Otherwise it has no rows.
    pub strict: bool,
}

#[derive(Clone, Debug)]
pub struct JsonColumn {
    pub name: String,
    /// `None` for the row's number.
    pub value: Option<JsonValue>,
}

#[derive(Clone, Debug)]
pub struct JsonValue {
    pub data_type: DataType,
    pub path: String,
    /// Whether the column only tells if the path leads to a value.
    pub exists: bool,
}

#[derive(Clone, Debug)]
pub enum PipeOperator {
    /// The `|>` itself. What follows sees only the input's result, not the columns that it dropped or aggregated.
    Boundary,
    Extend(Vec<Expr>),
    Set {
        column: String,
        value: Expr,
    },
    Drop(Vec<Name>),
    /// A key may have an alias, or be the position of a column of the input.
    Aggregate {
        keys: Vec<Expr>,
        aggregates: Vec<Expr>,
    },
}

#[derive(Clone, Debug)]
pub enum Grouping {
    /// The elements of `GROUP BY`; their grouping sets multiply. A lone key `all` may mean `GROUP BY ALL`.
    Elements(Vec<GroupingElement>),
    /// Sets over keys that are listed apart, and may be in no set: `GROUP BY a, b GROUPING SETS (..)`.
    SetsOver { keys: Vec<Expr>, sets: Vec<Vec<Expr>> },
}

#[derive(Clone, Debug)]
pub enum GroupingElement {
    Key(Expr),
    /// Each inner list is a unit: `ROLLUP((a, b), c)`.
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    Sets(Vec<GroupingElement>),
    /// One set inside `Sets`.
    Set(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub struct Unpivot {
    pub input: Relation,
    /// The columns to keep; by default all that are not unpivoted.
    pub ids: Option<Vec<Expr>>,
    /// Each group of columns that becomes a row, with its label; by default each column that is not kept.
    pub values: Option<Vec<(Vec<Expr>, Option<String>)>>,
    pub label_column: String,
    pub value_columns: Vec<String>,
    pub include_nulls: bool,
}

#[derive(Clone, Debug)]
pub enum JoinCriteria {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

impl Relation {
    pub fn new(kind: RelationKind, plan_id: Option<PlanId>, origin: Origin) -> Self {
        Self(Arc::new(Inner { kind, plan_id, origin, memo: Memo::default() }))
    }

    pub fn kind(&self) -> &RelationKind {
        &self.0.kind
    }

    pub fn plan_id(&self) -> Option<PlanId> {
        self.0.plan_id
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    pub fn memo(&self) -> &Memo {
        &self.0.memo
    }
}

impl From<RelationKind> for Relation {
    fn from(kind: RelationKind) -> Self {
        Self::new(kind, None, Origin::default())
    }
}

impl fmt::Debug for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        grow(|| self.kind().fmt(f))
    }
}

/// A relation is equal only to its own clones.
impl PartialEq for Relation {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Relation {}

impl std::hash::Hash for Relation {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        grow(|| self.kind = RelationKind::OneRow);
    }
}
