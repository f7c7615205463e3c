//! Evaluates any correlated plan for all outer rows at once.
//!
//! The result has a *key* column for each outer column, and its rows with given keys are what the plan gives for those
//! outer values. Keys come from the *domain*, the distinct outer values, or more cheaply from inner columns that the
//! plan equates with the outer ones. The method is from Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use favilla_common::Result;
use favilla_common::stack::grow;
use favilla_plan::{
    Aggregate, Column, Comparison, Expr, Join, JoinKind, Kind, Limit, Named, Node, Plan, Sort, SortKey, Union, Window,
    WindowCall,
};
use itertools::Itertools;

use super::correlation::{Correlation, as_outer, compute_outside, reusable, second_use};
use crate::construct::{
    all_of, coalesce, extend, filter, int, is_not_null, join, or_value_of_no_rows, pass_through, select, with_input,
};
use crate::errors;
use crate::nodes::limits::merge_limits;

pub struct Keyed {
    pub plan: Plan,
    pub keys: Vec<Column>,
}

pub struct Unnester {
    pub correlation: Correlation,
    outer: Plan,
    is_outer_reusable: bool,
}

impl Unnester {
    /// Also gives the form of the subquery to unnest.
    pub fn new(outer: &Plan, subquery: &Plan) -> (Self, Plan) {
        let (outer, subquery) = compute_outside(outer, subquery);
        (Self { correlation: Correlation::new(&outer, &subquery), outer, is_outer_reusable: false }, subquery)
    }

    /// The outer plan, in the form from which any domain was taken.
    pub fn into_outer(self) -> Plan {
        self.outer
    }

    pub fn unnest(&mut self, plan: &Plan) -> Result<Keyed> {
        if let Some((free, terms)) = self.correlation.lift(plan) {
            return self.add_keys(free, terms);
        }
        grow(|| match plan.node() {
            Node::Aggregate(aggregate) if aggregate.groups.is_empty() => {
                let (grouped, domain) = (self.group_by_keys(plan)?, self.domain()?);
                let values = aggregates_or_defaults(aggregate, &grouped.plan);
                let joined = join(domain.plan, grouped.plan, JoinKind::Left, matching(&domain.keys, &grouped.keys));
                Ok(Keyed { plan: extend(joined, values), keys: domain.keys })
            }
            Node::Join(join) => self.unnest_join(join),
            Node::Union(union) => self.unnest_union(union),
            Node::Limit(limit) => self.unnest_limit(plan, limit),
            Node::Sort(sort @ Sort { fetch: Some(_), .. }) => self.slice(&sort.input, &sort.keys, 0, sort.fetch),
            _ => self.unnest_unary(plan),
        })
    }

    fn add_keys(&mut self, free: Plan, mut terms: Vec<Expr>) -> Result<Keyed> {
        let sources =
            self.correlation.columns.iter().map(|column| {
                terms.iter().find_map(|term| Some((term.clone(), self.equated_with(column, term)?.clone())))
            });
        let Some(sources) = sources.collect::<Option<Vec<_>>>() else {
            let domain = self.domain()?;
            let terms = terms.iter().map(|term| self.correlation.bind(term, &domain.keys));
            return Ok(Keyed { plan: join(free, domain.plan, JoinKind::Inner, terms), keys: domain.keys });
        };
        let (equalities, sources): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
        terms.retain(|term| !equalities.contains(term));
        let keys = self.correlation.columns.iter().map(|outer| Column { nullable: false, ..outer.with_fresh_id() });
        let keys = keys.collect_vec();
        let items = keys.iter().zip(&sources).map(|(key, source)| Named { column: key.clone(), expr: source.clone() });
        let keyed = extend(filter(free, sources.iter().cloned().map(is_not_null)), items.collect());
        Ok(Keyed { plan: filter(keyed, terms.iter().map(|term| self.correlation.bind(term, &keys))), keys })
    }

    /// The inner expression of `outer = inner`.
    fn equated_with<'a>(&self, outer: &Column, term: &'a Expr) -> Option<&'a Expr> {
        match (term.kind(), term.args()) {
            (Kind::Compare(Comparison::Eq), [one, other] | [other, one]) if as_outer(one) == Some(outer) => {
                (other.is_deterministic() && !self.correlation.is_in_expr(other)).then_some(other)
            }
            _ => None,
        }
    }

    fn domain(&mut self) -> Result<Keyed> {
        if let Some(column) = self.correlation.columns.iter().find(|column| !column.data_type.is_orderable()) {
            return Err(errors::incomparable_outer_column(&column.name, column.data_type.type_name()));
        }
        if !std::mem::replace(&mut self.is_outer_reusable, true) {
            self.outer = reusable(&self.outer);
        }
        let input = second_use(&self.outer)?;
        let copies = self.outer.output().iter().zip(input.output());
        let keys = copies.filter(|(column, _)| self.correlation.columns.contains(column)).map(|(_, copy)| copy.clone());
        let keys = keys.collect_vec();
        Ok(Keyed { plan: Aggregate { input, groups: pass_through(&keys), aggregates: vec![] }.into(), keys })
    }

    /// A node that needs only to keep the keys, and to keep rows with different keys apart.
    fn unnest_unary(&mut self, plan: &Plan) -> Result<Keyed> {
        let Keyed { plan: input, mut keys } = self.unnest(plan.node().inputs()[0])?;
        let mut node = with_input(&self.correlation.bind_node(plan, &keys), input).node().clone();
        match &mut node {
            Node::Project(project) => project.items.extend(pass_through(&keys)),
            Node::Aggregate(aggregate) => aggregate.groups.extend(pass_through(&keys)),
            Node::Window(window) => window.partition_by.extend(keys.iter().map(Expr::column)),
            Node::Expand(expand) => {
                expand.projections.iter_mut().for_each(|projection| projection.extend(keys.iter().map(Expr::column)));
                keys = keys.iter().map(Column::with_fresh_id).collect();
                expand.columns.extend_from_slice(&keys);
            }
            _ => {}
        }
        Ok(Keyed { plan: Plan::new(node), keys })
    }

    /// An aggregate without groups, for the keys that have rows. See [`aggregates_or_defaults`] for the others.
    pub fn group_by_keys(&mut self, aggregate: &Plan) -> Result<Keyed> {
        let mut node = aggregate.node().clone();
        node.listed_columns_mut().into_iter().for_each(|column| *column = column.with_fresh_id());
        self.unnest_unary(&Plan::new(node))
    }

    fn unnest_union(&mut self, union: &Union) -> Result<Keyed> {
        let inputs = union.inputs.iter().map(|input| {
            let keyed = self.unnest(input)?;
            Ok(select(keyed.plan, &[input.output(), &keyed.keys].concat()))
        });
        let inputs = inputs.collect::<Result<_>>()?;
        let keys = self.correlation.columns.iter().map(Column::with_fresh_id).collect_vec();
        Ok(Keyed { plan: Union { inputs, columns: [&union.columns[..], &keys].concat() }.into(), keys })
    }

    /// A side needs keys if it is correlated, or if its rows appear without a match.
    fn unnest_join(&mut self, join: &Join) -> Result<Keyed> {
        let is_right_keyed =
            matches!(join.kind, JoinKind::Right | JoinKind::Full) || self.correlation.is_in(&join.right);
        let is_left_keyed = !(matches!(join.kind, JoinKind::Inner | JoinKind::Right) && is_right_keyed)
            || self.correlation.is_in(&join.left);
        let mut side = |plan: &Plan, is_keyed: bool| match is_keyed {
            true => self.unnest(plan),
            false => Ok(Keyed { plan: plan.clone(), keys: vec![] }),
        };
        let (left, right) = (side(&join.left, is_left_keyed)?, side(&join.right, is_right_keyed)?);
        let keys = if is_left_keyed && join.kind != JoinKind::Right { &left.keys } else { &right.keys };
        let condition = self.correlation.bind(&join.condition, keys);
        let condition = all_of(matching(&left.keys, &right.keys).into_iter().chain([condition]));
        let plan = Join { left: left.plan, right: right.plan, condition, ..join.clone() }.into();
        if join.kind != JoinKind::Full {
            return Ok(Keyed { plan, keys: keys.clone() });
        }
        let padded = |key: &Column| Expr::column(&key.as_nullable());
        let either = |(left, right): (&Column, _)| Named::new(left.name.clone(), coalesce(padded(left), padded(right)));
        let items = left.keys.iter().zip(&right.keys).map(either).collect_vec();
        Ok(Keyed { keys: items.iter().map(|item| item.column.clone()).collect(), plan: extend(plan, items) })
    }

    /// Looks below projections for the sort that decides which rows the limit takes.
    fn unnest_limit(&mut self, plan: &Plan, limit: &Limit) -> Result<Keyed> {
        if let Some(merged) = merge_limits(plan) {
            return self.unnest(&merged);
        }
        match limit.input.node() {
            Node::Project(project) => self.unnest(&with_input(&limit.input, with_input(plan, project.input.clone()))),
            Node::Sort(Sort { input, keys, fetch: None, .. }) => self.slice(input, keys, limit.skip, limit.fetch),
            _ => self.slice(&limit.input, &[], limit.skip, limit.fetch),
        }
    }

    /// Numbers the rows of each key, and keeps a range of the numbers.
    fn slice(&mut self, input: &Plan, order: &[SortKey], skip: usize, fetch: Option<usize>) -> Result<Keyed> {
        let Keyed { plan: input, keys } = self.unnest(input)?;
        let row_number = WindowCall::row_number();
        let number = Expr::column(&row_number.column);
        let window = Window {
            input,
            partition_by: keys.iter().map(Expr::column).collect(),
            order_by: order
                .iter()
                .map(|key| SortKey { expr: self.correlation.bind(&key.expr, &keys), ..*key })
                .collect(),
            functions: vec![row_number],
        };
        let after = (skip > 0).then(|| Expr::compare(Comparison::Gt, number.clone(), int(skip)));
        let until = fetch.map(|fetch| Expr::compare(Comparison::LtEq, number, int(skip.saturating_add(fetch))));
        Ok(Keyed { plan: filter(window.into(), after.into_iter().chain(until)), keys })
    }
}

/// The terms that pair rows with the same keys. A NULL outer value is a value like any other.
pub fn matching(left: &[Column], right: &[Column]) -> Vec<Expr> {
    let same = |(left, right): (&Column, &Column)| {
        let comparison = if left.nullable && right.nullable { Comparison::NullSafeEq } else { Comparison::Eq };
        Expr::compare(comparison, Expr::column(left), Expr::column(right))
    };
    left.iter().zip(right).map(same).collect()
}

/// The aggregate's columns after an outer join with its `grouped` form, where a key without rows must still count 0.
pub fn aggregates_or_defaults(aggregate: &Aggregate, grouped: &Plan) -> Vec<Named> {
    let found = &grouped.output()[grouped.output().len() - aggregate.aggregates.len()..];
    let value = |(item, found): (&Named, _)| Named { expr: or_value_of_no_rows(found, &item.expr), ..item.clone() };
    aggregate.aggregates.iter().zip(found).map(value).collect()
}
