//! Resolved expressions: typed, with every implicit cast spelt out.
//!
//! Every expression is a [`Kind`] and a list of arguments, so one traversal serves all of them and a rule matches with
//! `match (expr.kind(), expr.args())`. The kinds are what the optimizer reasons about; all else is a [`Kind::Call`].

use std::collections::HashSet;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use favilla_common::stack::grow;
use favilla_common::{DataType, Origin, Value};
use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, Plan, PythonCall, SortOrder};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr(Arc<Inner>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Inner {
    kind: Kind,
    args: Vec<Expr>,
    data_type: DataType,
    nullable: bool,
    origin: Origin,
    // The rest is derived, and kept so that asking for it does not walk the tree.
    hash: u64,
    size: usize,
    deterministic: bool,
    has_subquery: bool,
    has_python: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// A column of the node's input, or a parameter of an enclosing lambda.
    Column(Column),
    /// A column of an enclosing query, at any depth, or of the left side of a lateral join.
    Outer(Column),
    Literal(Value),
    /// Converts the one argument to the expression's type.
    Cast(Semantics),
    /// Two arguments of one type.
    Compare(Comparison),
    /// Two or more arguments. A row that an earlier one decides raises no error from a later one.
    And,
    Or,
    Not,
    IsNull,
    /// The value, then the candidates, all of one type.
    In,
    /// Pairs of condition and result, then the `ELSE` result. A result is evaluated only for the rows that take it.
    Case,
    /// The first argument that is not NULL. Later ones are evaluated only for the rows that need them.
    Coalesce,
    /// The field at this position of the one argument, a struct.
    GetField(usize),
    /// A scalar function of the registry.
    Call(Call),
    /// An argument of a higher-order function: these parameters, and the body as its one argument.
    Lambda(Vec<Column>),
    /// Only at the top of an aggregate's or a window's function. See [`Expr::aggregate_parts`] for the arguments.
    Aggregate(AggregateCall),
    /// A function such as `rank` or `lag`; only at the top of a window's function.
    WindowFunction {
        name: Arc<str>,
        ignore_nulls: bool,
    },
    /// A Python function. The optimizer moves each call to a [`crate::Python`] node.
    Python(Arc<PythonCall>),
    /// Gone before execution, so never serialized.
    #[serde(skip)]
    Subquery(SubqueryKind, Plan),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    /// `<=>`: NULL equals NULL, and the result is never NULL.
    NullSafeEq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

/// What an operation does with input that it cannot handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EvalMode {
    /// Wraps around or gives NULL.
    Legacy,
    /// Raises an error.
    Ansi,
    /// Gives NULL where ANSI mode raises an error.
    Try,
}

/// The two settings that most functions depend on, captured during analysis. Others travel as constant arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Semantics {
    pub mode: EvalMode,
    pub time_zone: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// The registry finds the kernel from this name and the argument types.
    pub name: Arc<str>,
    pub semantics: Semantics,
    /// False if the result depends on more than the arguments, as with `rand` or `spark_partition_id`.
    pub deterministic: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub name: Arc<str>,
    pub semantics: Semantics,
    pub distinct: bool,
    pub ignore_nulls: bool,
    /// One for each `WITHIN GROUP` key.
    pub orders: Vec<SortOrder>,
    pub has_filter: bool,
}

/// The arguments of a [`Kind::Aggregate`], in the order in which they are stored.
pub struct AggregateParts<'a> {
    pub call: &'a AggregateCall,
    pub args: &'a [Expr],
    pub order_keys: &'a [Expr],
    pub filter: Option<&'a Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubqueryKind {
    /// The one column of at most one row.
    Scalar,
    Exists,
    /// The expression's arguments are the values, one of the same type for each column of the plan.
    In,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        ["=", "<=>", "!=", "<", "<=", ">", ">="][self as usize]
    }

    /// The comparison that gives the same result with its sides swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }
}

impl Expr {
    pub fn new(kind: Kind, args: Vec<Expr>, data_type: DataType, nullable: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        (&kind, &args).hash(&mut hasher);
        let deterministic = match &kind {
            Kind::Call(call) => call.deterministic,
            Kind::Python(call) => call.is_deterministic(),
            Kind::Subquery(_, plan) => plan.is_deterministic(),
            _ => true,
        };
        Self(Arc::new(Inner {
            hash: hasher.finish(),
            size: args.iter().map(Self::size).fold(1, usize::saturating_add),
            deterministic: deterministic && args.iter().all(Self::is_deterministic),
            has_subquery: matches!(kind, Kind::Subquery(..)) || args.iter().any(Self::has_subquery),
            has_python: matches!(kind, Kind::Python(_)) || args.iter().any(Self::has_python),
            kind,
            args,
            data_type,
            nullable,
            origin: Origin::default(),
        }))
    }

    pub fn column(column: &Column) -> Self {
        Self::new(Kind::Column(column.clone()), vec![], column.data_type.clone(), column.nullable)
    }

    pub fn outer(column: &Column) -> Self {
        Self::new(Kind::Outer(column.clone()), vec![], column.data_type.clone(), column.nullable)
    }

    pub fn literal(value: impl Into<Value>, data_type: DataType) -> Self {
        let value = value.into();
        let nullable = value.is_null();
        Self::new(Kind::Literal(value), vec![], data_type, nullable)
    }

    pub fn null(data_type: DataType) -> Self {
        Self::literal(Value::Null, data_type)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(value, DataType::Boolean)
    }

    pub fn compare(comparison: Comparison, left: Self, right: Self) -> Self {
        let nullable = comparison != Comparison::NullSafeEq && (left.nullable() || right.nullable());
        Self::new(Kind::Compare(comparison), vec![left, right], DataType::Boolean, nullable)
    }

    /// The conjunction, flattened; `true` if there are no terms.
    pub fn and(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Kind::And, terms)
    }

    /// The disjunction, flattened; `false` if there are no terms.
    pub fn or(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Kind::Or, terms)
    }

    fn connect(kind: Kind, terms: impl IntoIterator<Item = Self>) -> Self {
        let mut args = Vec::new();
        for term in terms {
            args.extend_from_slice(term.terms(&kind));
        }
        match args.as_slice() {
            [] => Self::boolean(kind == Kind::And),
            [only] => only.clone(),
            _ => {
                let nullable = args.iter().any(Self::nullable);
                Self::new(kind, args, DataType::Boolean, nullable)
            }
        }
    }

    pub fn negated(self) -> Self {
        let nullable = self.nullable();
        Self::new(Kind::Not, vec![self], DataType::Boolean, nullable)
    }

    pub fn is_null(self) -> Self {
        Self::new(Kind::IsNull, vec![self], DataType::Boolean, false)
    }

    /// All results have the type of `otherwise`.
    pub fn case(branches: impl IntoIterator<Item = (Self, Self)>, otherwise: Self) -> Self {
        let mut args: Vec<_> = branches.into_iter().flat_map(<[Self; 2]>::from).collect();
        let nullable = otherwise.nullable() || args.iter().skip(1).step_by(2).any(Self::nullable);
        let data_type = otherwise.data_type().clone();
        args.push(otherwise);
        Self::new(Kind::Case, args, data_type, nullable)
    }

    /// Records where the user wrote this, for errors raised while it runs.
    pub fn at(mut self, origin: &Origin) -> Self {
        if origin.place().is_some() {
            Arc::make_mut(&mut self.0).origin = origin.clone();
        }
        self
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// What Spark would report. Execution does not rely on it.
    pub fn nullable(&self) -> bool {
        self.0.nullable
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// The number of nodes, counting a shared one each time.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn is_deterministic(&self) -> bool {
        self.0.deterministic
    }

    pub fn has_subquery(&self) -> bool {
        self.0.has_subquery
    }

    pub fn has_python(&self) -> bool {
        self.0.has_python
    }

    pub fn as_column(&self) -> Option<&Column> {
        if let Kind::Column(column) = self.kind() { Some(column) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Kind::Literal(value) = self.kind() { Some(value) } else { None }
    }

    pub fn aggregate_parts(&self) -> Option<AggregateParts<'_>> {
        let Kind::Aggregate(call) = self.kind() else { return None };
        let (rest, filter) = self.args().split_at(self.args().len() - usize::from(call.has_filter));
        let (args, order_keys) = rest.split_at(rest.len() - call.orders.len());
        Some(AggregateParts { call, args, order_keys, filter: filter.first() })
    }

    /// The terms of an `AND`, or else this expression alone.
    pub fn conjuncts(&self) -> &[Expr] {
        self.terms(&Kind::And)
    }

    /// The terms of an `OR`, or else this expression alone.
    pub fn disjuncts(&self) -> &[Expr] {
        self.terms(&Kind::Or)
    }

    fn terms(&self, connective: &Kind) -> &[Expr] {
        if self.kind() == connective { self.args() } else { std::slice::from_ref(self) }
    }

    /// This expression with another kind and other arguments, but the same type and origin.
    pub fn rebuilt(&self, kind: Kind, args: Vec<Expr>) -> Self {
        Self::new(kind, args, self.data_type().clone(), self.nullable()).at(self.origin())
    }

    /// This expression over other arguments of the same types.
    pub fn with_args(&self, args: Vec<Expr>) -> Self {
        if args.len() == self.args().len() && args.iter().zip(self.args()).all(|(a, b)| a.ptr_eq(b)) {
            return self.clone();
        }
        self.rebuilt(self.kind().clone(), args)
    }

    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// This expression and all below it, parents first. Does not enter the plans of subqueries.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|expr| pending.extend(expr.args().iter().rev())))
    }

    /// The input columns that this reads, with repeats; not lambda parameters, nor what subqueries read.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        let mut parameters = HashSet::<ColumnId>::new();
        self.descendants().filter_map(move |expr| {
            if let Kind::Lambda(declared) = expr.kind() {
                parameters.extend(declared.iter().map(|parameter| parameter.id));
            }
            expr.as_column().filter(|column| !parameters.contains(&column.id))
        })
    }

    /// Rewrites children before their parents. `None` means unchanged.
    pub fn try_transform<E>(&self, rewrite: &mut impl FnMut(&Expr) -> Result<Option<Expr>, E>) -> Result<Expr, E> {
        let args = grow(|| self.args().iter().map(|arg| arg.try_transform(rewrite)).collect::<Result<_, E>>())?;
        let expr = self.with_args(args);
        Ok(rewrite(&expr)?.unwrap_or(expr))
    }

    pub fn transform(&self, rewrite: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        let Ok(expr) = self.try_transform::<Infallible>(&mut |expr| Ok(rewrite(expr)));
        expr
    }

    /// Replaces the topmost subexpressions for which `replacement` gives one.
    pub fn replace(&self, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        replacement(self).unwrap_or_else(|| {
            grow(|| self.with_args(self.args().iter().map(|arg| arg.replace(replacement)).collect()))
        })
    }
}

/// Equal expressions compute the same values; nullability and origin do not count.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other)
            || (self.0.hash == other.0.hash
                && self.kind() == other.kind()
                && self.data_type() == other.data_type()
                && grow(|| self.args() == other.args()))
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !self.args.is_empty() {
            grow(|| self.args.clear());
        }
    }
}
