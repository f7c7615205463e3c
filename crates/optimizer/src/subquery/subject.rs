//! Turns each kind of subquery into a join with the rows that it is asked for.

use favilla_common::stack::grow;
use favilla_common::{Config, DataType, Result};
use favilla_functions::{Typed, function, resolve};
use favilla_plan::{Aggregate, Column, Expr, JoinKind, Kind, Limit, Named, Node, Plan, Sort, SubqueryKind};
use itertools::Itertools;

use super::correlation::{outer_columns, reusable, second_use};
use super::lateral;
use crate::construct::{
    count_rows, equal, extend, filter, first_value, int, is_not_null, limit, long, only_if, scalar_subquery,
};
use crate::properties::{has_at_most, has_exactly_one_row};

/// Fails if a scalar subquery gave more than one row.
#[function("at_most_one_row(bigint) -> boolean", internal)]
fn at_most_one_row(rows: i64) -> Result<bool> {
    if rows > 1 {
        Err(favilla_common::errors::too_many_subquery_rows().with_class(favilla_common::ErrorClass::Runtime))
    } else {
        Ok(true)
    }
}

/// The input of a node that has subqueries. It gains a column for each one.
pub struct Subject {
    pub plan: Plan,
}

impl Subject {
    pub fn new(plan: Plan) -> Self {
        Self { plan }
    }

    /// The expression over the new columns. If it `must_hold`, rows for which it does not may be dropped.
    pub fn lower(&mut self, expr: &Expr, must_hold: bool) -> Result<Expr> {
        if !expr.has_subquery() {
            return Ok(expr.clone());
        }
        let negated = *expr.kind() == Kind::Not && matches!(expr.args()[0].kind(), Kind::Subquery(..));
        let inner = if negated { &expr.args()[0] } else { expr };
        let args = grow(|| inner.args().iter().map(|arg| self.lower(arg, false)).collect::<Result<Vec<_>>>())?;
        let wanted = must_hold.then_some(!negated);
        let lowered = match inner.kind() {
            Kind::Subquery(SubqueryKind::Scalar, plan) if outer_columns(plan).next().is_some() => {
                self.value_of(plan)?
            }
            Kind::Subquery(SubqueryKind::Exists, plan) => self.exists(plan, wanted)?,
            Kind::Subquery(SubqueryKind::In, plan) if negated => return self.not_in(args, plan, wanted),
            Kind::Subquery(SubqueryKind::In, plan) => {
                let once =
                    |value: Expr| if value.is_deterministic() { value } else { Expr::column(&self.column_for(value)) };
                let terms = equalities(&args.into_iter().map(once).collect_vec(), plan);
                self.has_match(plan, terms, wanted)?
            }
            _ => inner.with_args(args),
        };
        Ok(if negated { lowered.negated() } else { lowered })
    }

    /// Computes a value once for each row, where a join's condition would compute it for each pair.
    fn column_for(&mut self, value: Expr) -> Column {
        value.as_column().cloned().unwrap_or_else(|| {
            let item = Named::new("value", value);
            self.plan = extend(self.plan.clone(), vec![item.clone()]);
            item.column
        })
    }

    fn value_of(&mut self, subquery: &Plan) -> Result<Expr> {
        let mut subquery = subquery.clone();
        if !has_exactly_one_row(&subquery) && !has_at_most(&subquery, 1) {
            subquery = only_row(subquery)?;
        }
        self.plan = match has_exactly_one_row(&subquery) {
            true => lateral::inner(&self.plan, &subquery)?,
            false => lateral::of_kind(&self.plan, &subquery, JoinKind::Left, vec![])?,
        };
        Ok(Expr::column(&subquery.output()[0].as_nullable()))
    }

    fn exists(&mut self, subquery: &Plan, wanted: Option<bool>) -> Result<Expr> {
        let subquery = deciding_existence(subquery);
        if outer_columns(subquery).next().is_some() {
            return self.has_match(subquery, vec![], wanted);
        }
        Ok(is_not_null(scalar_subquery(limit(subquery.clone(), 1).project(vec![Named::new("found", int(1))]))))
    }

    /// Whether some row of the subquery meets the terms. If one answer is `wanted`, only rows with that answer are kept.
    fn has_match(&mut self, subquery: &Plan, terms: Vec<Expr>, wanted: Option<bool>) -> Result<Expr> {
        let mark = Column::new("exists", DataType::Boolean, false);
        let (kind, answer) = match wanted {
            Some(true) => (JoinKind::Semi, Expr::boolean(true)),
            Some(false) => (JoinKind::Anti, Expr::boolean(false)),
            None => (JoinKind::Mark(mark.clone()), Expr::column(&mark)),
        };
        self.plan = lateral::of_kind(&self.plan, subquery, kind, terms)?;
        Ok(answer)
    }

    /// True if every row of the subquery surely differs from the values.
    ///
    /// Equal rows are found by hashing. Only rows that hold a NULL, on either side, are compared with all others.
    fn not_in(&mut self, values: Vec<Expr>, subquery: &Plan, wanted: Option<bool>) -> Result<Expr> {
        let columns = values.into_iter().map(|value| self.column_for(value)).collect_vec();
        let values = columns.iter().map(Expr::column).collect_vec();
        let subquery = reusable(subquery);
        let mut doubts = Vec::new();
        if subquery.output().iter().any(|column| column.nullable) {
            let rows = second_use(&subquery)?;
            let with_nulls = filter(rows.clone(), [any_null(rows.output().iter().map(Expr::column))]);
            doubts.push(match values.len() {
                1 => self.exists(&with_nulls, wanted)?,
                _ => self.has_match(&with_nulls, may_equal(&values, &rows), wanted)?,
            });
        }
        if values.iter().any(Expr::nullable) {
            let rows = second_use(&subquery)?;
            doubts.push(match values.len() {
                1 => Expr::and([values[0].clone().is_null(), self.exists(&rows, None)?]),
                _ => self.null_values_may_equal(&columns, rows)?,
            });
        }
        doubts.push(self.has_match(&subquery, equalities(&values, &subquery), wanted)?);
        Ok(Expr::or(doubts).negated())
    }

    /// Counting makes the comparison once for each distinct set of values that holds a NULL, not for each row.
    fn null_values_may_equal(&mut self, values: &[Column], rows: Plan) -> Result<Expr> {
        let values = values.iter().map(Expr::outer).collect_vec();
        let terms = [any_null(values.iter().cloned())].into_iter().chain(may_equal(&values, &rows));
        let aggregates = vec![Named::new("count", count_rows())];
        let count = self.value_of(&Aggregate { input: filter(rows, terms), groups: vec![], aggregates }.into())?;
        Ok(equal(count, long(0)).negated())
    }
}

fn equalities(values: &[Expr], rows: &Plan) -> Vec<Expr> {
    values.iter().zip(rows.output()).map(|(value, column)| equal(value.clone(), Expr::column(column))).collect()
}

fn may_equal(values: &[Expr], rows: &Plan) -> Vec<Expr> {
    equalities(values, rows).into_iter().map(|same| Expr::or([same.clone(), same.is_null()])).collect()
}

fn any_null(values: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::or(values.into_iter().map(Expr::is_null))
}

/// One row that holds the subquery's only value or NULL, and that fails to be computed if there are several.
fn only_row(subquery: Plan) -> Result<Plan> {
    let (count, value) = (Named::new("count", count_rows()), Named::new("value", first_value(&subquery.output()[0])));
    let check = resolve("at_most_one_row", vec![Typed::unlabelled(Expr::column(&count.column))], &Config::default())?;
    let checked = Named::new("value", only_if(check.expr, Expr::column(&value.column)));
    Ok(Plan::from(Aggregate { input: subquery, groups: vec![], aggregates: vec![count, value] }).project(vec![checked]))
}

/// Skips the nodes that have rows exactly if their input has.
fn deciding_existence(mut plan: &Plan) -> &Plan {
    loop {
        plan = match plan.node() {
            Node::Project(project) => &project.input,
            Node::Sort(Sort { input, fetch: None, .. }) => input,
            Node::Limit(Limit { input, skip: 0, fetch }) if *fetch != Some(0) => input,
            Node::Aggregate(aggregate) if !aggregate.groups.is_empty() => &aggregate.input,
            _ => return plan,
        };
    }
}
