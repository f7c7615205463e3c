//! Short ways to put the queries of a command together.

use favilla_common::{DataType, Origin, Value};
use favilla_plan::unresolved::{Expr, ExprKind, JoinCriteria, PlanId, Relation, RelationKind, SetOperator};
use favilla_plan::{JoinKind, Partitioning};

/// Ids that no client gives to a DataFrame.
pub const TARGET: PlanId = -2;
pub const SOURCE: PlanId = -3;

pub trait Build {
    fn select(&self, items: impl IntoIterator<Item = Expr>) -> Relation;
    fn filter(&self, condition: Expr) -> Relation;
    fn join(&self, right: &Relation, kind: JoinKind, condition: &Expr) -> Relation;
    fn repartition(&self, partitions: usize, method: Partitioning<Expr>) -> Relation;
    /// The same rows as the DataFrame with this id.
    fn identified(&self, id: PlanId) -> Relation;
}

impl Build for Relation {
    fn select(&self, items: impl IntoIterator<Item = Expr>) -> Relation {
        RelationKind::Project { input: self.clone(), items: items.into_iter().collect() }.into()
    }

    fn filter(&self, condition: Expr) -> Relation {
        RelationKind::Filter { input: self.clone(), condition }.into()
    }

    fn join(&self, right: &Relation, kind: JoinKind, condition: &Expr) -> Relation {
        let criteria = JoinCriteria::On(condition.clone());
        RelationKind::Join { left: self.clone(), right: right.clone(), kind, criteria, lateral: false }.into()
    }

    fn repartition(&self, partitions: usize, method: Partitioning<Expr>) -> Relation {
        RelationKind::Repartition { input: self.clone(), partitions: Some(partitions), method }.into()
    }

    fn identified(&self, id: PlanId) -> Relation {
        let same = RelationKind::With { ctes: vec![], recursive: false, body: self.clone() };
        Relation::new(same, Some(id), Origin::default())
    }
}

pub fn union(inputs: impl IntoIterator<Item = Relation>) -> Option<Relation> {
    let both = |left, right| RelationKind::SetOperation { left, right, operator: SetOperator::Union, all: true }.into();
    inputs.into_iter().reduce(both)
}

pub fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(name, args.into_iter().collect())
}

pub fn string(text: impl Into<Value>) -> Expr {
    Expr::literal(text, DataType::String)
}

pub fn int(number: usize) -> Expr {
    Expr::literal(number as i64, DataType::Int)
}

pub fn boolean(value: bool) -> Expr {
    Expr::literal(value, DataType::Boolean)
}

pub fn null(data_type: DataType) -> Expr {
    Expr::literal(Value::Null, data_type)
}

/// A column, or a field within it.
pub fn path(name: &[String]) -> Expr {
    ExprKind::Column { name: name.to_vec(), plan_id: None }.into()
}

/// The column of one side, whatever else has its name.
pub fn column_of(side: PlanId, name: &str) -> Expr {
    ExprKind::Column { name: vec![name.into()], plan_id: Some(side) }.into()
}

pub fn field(base: Expr, name: &str) -> Expr {
    ExprKind::Extract { base, index: string(name) }.into()
}

pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    conditions.into_iter().reduce(|left, right| call("and", [left, right])).unwrap_or_else(|| boolean(true))
}

/// True if the condition is false or NULL.
pub fn fails(condition: Expr) -> Expr {
    call("not", [call("<=>", [condition, boolean(true)])])
}
