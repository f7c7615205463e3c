//! Builds the nodes and expressions that rules write.

use favilla_common::DataType;
use favilla_plan::{
    Aggregate, AggregateCall, Column, ColumnId, Comparison, EvalMode, Expr, Join, JoinKind, Kind, Limit, Named, Plan,
    Semantics, Shared, SubqueryKind,
};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::properties::{is_true, output_set};
use crate::traverse::map_nodes;

/// The expression that stands for each of some columns.
pub type Definitions = HashMap<ColumnId, Expr>;

pub fn definitions<'a>(items: impl IntoIterator<Item = &'a Named>) -> Definitions {
    items.into_iter().map(|item| (item.column.id, item.expr.clone())).collect()
}

/// Each of `columns` stands for the source at its position.
pub fn by_position(columns: &[Column], sources: &[Column]) -> Definitions {
    columns.iter().map(|column| column.id).zip(sources.iter().map(Expr::column)).collect()
}

pub fn substitute(expr: &Expr, definitions: &Definitions) -> Expr {
    expr.replace(&mut |expr| definitions.get(&expr.as_column()?.id).cloned())
}

/// The conjunction, in order, without `true` and without repeats.
pub fn all_of(terms: impl IntoIterator<Item = Expr>) -> Expr {
    let terms = terms.into_iter().filter(|term| !is_true(term)).collect_vec();
    Expr::and(without_repeats(terms.iter().flat_map(Expr::conjuncts)))
}

/// Two nondeterministic terms differ even if they look alike.
pub fn without_repeats<'a>(terms: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut seen = hashbrown::HashSet::new();
    terms.into_iter().filter(|term| !term.is_deterministic() || seen.insert(*term)).cloned().collect()
}

pub fn filter(plan: Plan, terms: impl IntoIterator<Item = Expr>) -> Plan {
    let condition = all_of(terms);
    if is_true(&condition) { plan } else { plan.filter(condition) }
}

pub fn join(left: Plan, right: Plan, kind: JoinKind, terms: impl IntoIterator<Item = Expr>) -> Plan {
    Join { left, right, kind, condition: all_of(terms), lateral: false, hint: None }.into()
}

pub fn limit(input: Plan, rows: usize) -> Plan {
    Limit { input, skip: 0, fetch: Some(rows) }.into()
}

/// A copy of a decorrelated plan with fresh column ids.
///
/// Unlike [`Plan::renumbered`], it keeps the very same subqueries, so that each still runs once.
pub fn copy(plan: &Plan) -> Plan {
    let mut ids = HashMap::new();
    map_nodes(plan, &mut |plan| {
        let mut renamed = |expr: &Expr| {
            let column = expr.as_column()?;
            Some(Expr::column(&Column { id: *ids.get(&column.id)?, ..column.clone() }))
        };
        let mut node = plan.node().clone();
        node.expressions_mut().into_iter().for_each(|expr| *expr = expr.replace(&mut renamed));
        for column in node.listed_columns_mut() {
            column.id = *ids.entry(column.id).or_insert_with(ColumnId::fresh);
        }
        Plan::new(node)
    })
}

/// A use of the plan as a shared one, with the same columns.
pub fn share(plan: &Plan) -> Plan {
    Shared { plan: plan.clone(), columns: plan.output().iter().cloned().enumerate().collect() }.into()
}

pub fn pass_through<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<Named> {
    columns.into_iter().map(Named::pass_through).collect()
}

/// Exactly these of the plan's columns, in this order.
pub fn select(plan: Plan, columns: &[Column]) -> Plan {
    if plan.output() == columns { plan } else { plan.project(pass_through(columns)) }
}

/// These columns, with NULL in those that the plan lacks.
pub fn output_padded(plan: Plan, columns: &[Column]) -> Plan {
    let present = output_set(&plan);
    let item = |column: &Column| match present.contains(&column.id) {
        true => Named::pass_through(column),
        false => Named { column: column.clone(), expr: Expr::null(column.data_type.clone()) },
    };
    plan.project(columns.iter().map(item).collect())
}

/// The plan's columns, then the items.
pub fn extend(plan: Plan, items: Vec<Named>) -> Plan {
    if items.is_empty() {
        return plan;
    }
    let all = pass_through(plan.output()).into_iter().chain(items).collect();
    plan.project(all)
}

pub fn alias(column: &Column, source: &Column) -> Named {
    Named { column: column.clone(), expr: Expr::column(source) }
}

/// The same node over another input.
pub fn with_input(plan: &Plan, input: Plan) -> Plan {
    plan.map_inputs(|_| input.clone())
}

pub fn int(value: usize) -> Expr {
    Expr::literal(i64::from(i32::try_from(value).unwrap_or(i32::MAX)), DataType::Int)
}

pub fn long(value: i64) -> Expr {
    Expr::literal(value, DataType::Long)
}

pub fn equal(left: Expr, right: Expr) -> Expr {
    Expr::compare(Comparison::Eq, left, right)
}

pub fn is_not_null(expr: Expr) -> Expr {
    expr.is_null().negated()
}

pub fn coalesce(first: Expr, second: Expr) -> Expr {
    let (data_type, nullable) = (first.data_type().clone(), first.nullable() && second.nullable());
    Expr::new(Kind::Coalesce, vec![first, second], data_type, nullable)
}

/// `value` where `condition` holds, and NULL elsewhere.
pub fn only_if(condition: Expr, value: Expr) -> Expr {
    let otherwise = Expr::null(value.data_type().clone());
    Expr::case([(condition, value)], otherwise)
}

pub fn cast(expr: Expr, to: &DataType, semantics: &Semantics) -> Expr {
    if expr.data_type() == to { expr } else { Expr::new(Kind::Cast(semantics.clone()), vec![expr], to.clone(), true) }
}

pub fn scalar_subquery(plan: Plan) -> Expr {
    let data_type = plan.output()[0].data_type.clone();
    Expr::new(Kind::Subquery(SubqueryKind::Scalar, plan), vec![], data_type, true)
}

/// For the calls that no setting affects.
pub fn plain_semantics() -> Semantics {
    Semantics { mode: EvalMode::Ansi, time_zone: "UTC".into() }
}

/// A call of an aggregate function that gives NULL for no rows, or of `count`.
pub fn aggregate_call(name: &str, argument: Expr, result: DataType, semantics: Semantics) -> Expr {
    let call = AggregateCall {
        name: name.into(),
        semantics,
        distinct: false,
        ignore_nulls: false,
        orders: vec![],
        has_filter: false,
    };
    Expr::new(Kind::Aggregate(call), vec![argument], result, name != "count")
}

pub fn count_rows() -> Expr {
    aggregate_call("count", int(1), DataType::Long, plain_semantics())
}

pub fn first_value(column: &Column) -> Expr {
    aggregate_call("first", Expr::column(column), column.data_type.clone(), plain_semantics())
}

/// An aggregate's value, given a column that holds it where there were rows to aggregate and NULL where there were none.
pub fn or_value_of_no_rows(found: &Column, aggregate: &Expr) -> Expr {
    let found = Expr::column(&found.as_nullable());
    match aggregate.kind() {
        _ if aggregate.nullable() => found,
        Kind::Aggregate(call) if &*call.name == "count" => coalesce(found, long(0)),
        _ => {
            let unread =
                |arg: &Expr| arg.as_literal().map_or_else(|| Expr::null(arg.data_type().clone()), |_| arg.clone());
            let aggregates =
                vec![Named::new("empty", aggregate.with_args(aggregate.args().iter().map(unread).collect()))];
            coalesce(
                found,
                scalar_subquery(Aggregate { input: Plan::empty(vec![]), groups: vec![], aggregates }.into()),
            )
        }
    }
}
