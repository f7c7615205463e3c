//! Unresolved expressions.

use std::sync::Arc;

use favilla_common::stack::grow;
use favilla_common::{DataType, Origin, Value};

use super::{Name, PlanId, Relation};
use crate::{EvalMode, Frame, SortKey, SortOrder};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub kind: Arc<ExprKind>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Literal(Value, DataType),
    /// `DATE '..'`, `TIMESTAMP '..'` and `TIME '..'`, whose text is read in the session's zone. `keyword` is in upper case.
    TypedLiteral {
        keyword: String,
        text: String,
    },
    /// A column, maybe qualified and maybe followed by struct fields; also a lambda's parameter or `current_date`.
    Column {
        name: Name,
        plan_id: Option<PlanId>,
    },
    /// `*`, `t.*` or `s.*`, without the columns in `except`.
    Star {
        qualifier: Name,
        plan_id: Option<PlanId>,
        except: Vec<Name>,
    },
    /// The columns whose names match, from `colRegex`.
    Regex {
        pattern: String,
        plan_id: Option<PlanId>,
    },
    /// `df.metadataColumn(name)`.
    Metadata {
        name: String,
        plan_id: PlanId,
    },
    /// Several names are for a generator's columns.
    Alias {
        expr: Expr,
        names: Vec<String>,
        metadata: Option<String>,
    },
    /// A whole select item `IDENTIFIER(..)`, which is named as an expression is unless it means a column.
    Identifier(Expr),
    /// Syntax that `meaning` computes, but that Spark names after one operand: the label is `before`, its own, `after`.
    /// The result is always nullable.
    Relabelled {
        meaning: Expr,
        operand: Expr,
        before: String,
        after: &'static str,
    },
    /// `mode` is `None` where the session decides.
    Cast {
        expr: Expr,
        to: DataType,
        mode: Option<EvalMode>,
    },
    /// Also every operator, under the name that the DataFrame API sends: `+`, `==` or `=`, `and`, `not`, `negative`,
    /// `isnull`, `in`, `like`, `between`, and `when` for a searched `CASE`.
    Call(FunctionCall),
    /// A call of a Python function that the client sent along.
    Python {
        function: Arc<crate::PythonFunction>,
        args: Vec<Expr>,
    },
    Table(super::TableArgument),
    /// `name => value` in a call.
    NamedArgument {
        name: String,
        value: Expr,
    },
    /// `base[index]` and `base.field`, on an array, a map or a struct.
    Extract {
        base: Expr,
        index: Expr,
    },
    /// `withField`, or `dropFields` if there is no value.
    UpdateField {
        base: Expr,
        path: Name,
        value: Option<Expr>,
    },
    Lambda {
        parameters: Vec<String>,
        body: Expr,
    },
    Window {
        function: Expr,
        spec: WindowSpec,
    },
    /// A sort key where the client sends one as an expression.
    Sorted(Expr, SortOrder),
    ScalarSubquery(Relation),
    Exists(Relation),
    InSubquery {
        values: Vec<Expr>,
        query: Relation,
    },
    /// An integer literal in `GROUP BY` or `ORDER BY` that stands for an item of the select list, counted from one.
    Ordinal(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionCall {
    pub name: Name,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// `IGNORE NULLS` or `RESPECT NULLS`.
    pub ignore_nulls: Option<bool>,
    pub filter: Option<Expr>,
    pub within_group: Vec<SortKey<Expr>>,
}

/// The parser has already replaced the names of a `WINDOW` clause with their definitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WindowSpec {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey<Expr>>,
    pub frame: Option<Frame<Expr>>,
}

impl Expr {
    pub fn new(kind: ExprKind, origin: Origin) -> Self {
        Self { kind: Arc::new(kind), origin }
    }

    pub fn literal(value: impl Into<Value>, data_type: DataType) -> Self {
        ExprKind::Literal(value.into(), data_type).into()
    }

    /// The column with exactly this name, dots and all.
    pub fn column(name: &str) -> Self {
        ExprKind::Column { name: vec![name.into()], plan_id: None }.into()
    }

    pub fn star() -> Self {
        ExprKind::Star { qualifier: vec![], plan_id: None, except: vec![] }.into()
    }

    pub fn call(name: &str, args: Vec<Expr>) -> Self {
        ExprKind::Call(FunctionCall { name: vec![name.into()], args, ..Default::default() }).into()
    }

    pub fn alias(self, name: &str) -> Self {
        ExprKind::Alias { expr: self, names: vec![name.into()], metadata: None }.into()
    }

    pub fn cast(self, to: DataType) -> Self {
        ExprKind::Cast { expr: self, to, mode: None }.into()
    }

    /// An `int` literal as a position in the select list; anything else as it is.
    pub fn into_ordinal(self) -> Self {
        match *self.kind {
            ExprKind::Literal(Value::Int(position), DataType::Int) => {
                Self::new(ExprKind::Ordinal(position), self.origin.clone())
            }
            _ => self,
        }
    }

    pub fn at(mut self, origin: Origin) -> Self {
        self.origin = origin;
        self
    }
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self::new(kind, Origin::default())
    }
}

impl Drop for Expr {
    fn drop(&mut self) {
        // Long chains of operators are chains of calls.
        if let Some(ExprKind::Call(call)) = Arc::get_mut(&mut self.kind) {
            grow(|| call.args.clear());
        }
    }
}
