//! The operators that choose, order and place rows, and leave their columns alone.

use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::{DataType, Result, Value};
use favilla_functions::random::fresh_seed;
use favilla_plan::unresolved::{self, ExprKind};
use favilla_plan::{Aggregate, Expr, Limit, Named, Partitioning, Repartition, Sample, Sort, SortKey};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::errors;
use crate::expr::{Bound, Clause, ClauseKind, constant, int, sort_key};
use crate::resolved::{Parts, Resolved};
use crate::scope::Attribute;
use crate::select::Select;
use crate::settings::ORDINALS_FIRST;

impl Analyzer<'_> {
    pub(super) fn filter(
        &mut self,
        input: &Resolved,
        condition: &unresolved::Expr,
        kind: ClauseKind,
    ) -> Result<Resolved> {
        match input.select.as_deref().filter(|select| select.groups.is_some() || kind == ClauseKind::Qualify) {
            Some(select) => self.filter_select(select, input, condition, kind, false).or_else(|error| {
                // `HAVING a > 1` means the alias after all, if only `a + 1` is a key.
                let retry = error.is("UNRESOLVED_COLUMN") && kind != ClauseKind::Where;
                if retry { self.filter_select(select, input, condition, kind, true) } else { Err(error) }
            }),
            None => {
                let clause = Clause::new(if kind == ClauseKind::Having { kind } else { ClauseKind::Where }, input);
                let (condition, clause) = self.in_clause(clause, |this| this.condition(condition))?;
                Ok(input.with_plan(self.expose(&input.plan, &clause.dropped)?.filter(condition)).into())
            }
        }
    }

    fn filter_select(
        &mut self,
        select: &Select,
        selected: &Resolved,
        condition: &unresolved::Expr,
        kind: ClauseKind,
        aliases_hide_key_parts: bool,
    ) -> Result<Resolved> {
        let mut clause = Clause::adding_to(kind, select, selected);
        clause.aliases_hide_key_parts = aliases_hide_key_parts;
        let (condition, clause) = self.in_clause(clause, |this| this.condition(condition))?;
        if kind == ClauseKind::Qualify && !clause.deferred.has_window() {
            return Err(errors::qualify_without_window());
        }
        let mut select = Select { deferred: clause.deferred, ..select.clone() };
        if kind == ClauseKind::Having { &mut select.having } else { &mut select.qualify }.push(condition);
        let lowered = select.lower(self, &mut [])?;
        Ok(Parts { select: Some(Arc::new(select)), ..relowered(selected, lowered) }.into())
    }

    fn condition(&mut self, condition: &unresolved::Expr) -> Result<Expr> {
        let Bound { expr, label, .. } = self.expr(condition)?;
        match expr.data_type() {
            DataType::Boolean => Ok(expr),

            _ if self.clause().kind == ClauseKind::Having => self.cast(expr, &DataType::Boolean),
            other => Err(errors::filter_not_boolean(&label, &label, other).at(&condition.origin)),
        }
    }

    pub(super) fn sort(
        &mut self,
        input: &Resolved,
        keys: &[SortKey<unresolved::Expr>],
        global: bool,
    ) -> Result<Resolved> {
        let select = input.select.as_deref().filter(|select| select.groups.is_some());
        let clause = match select {
            Some(select) => Clause::adding_to(ClauseKind::OrderBy, select, input),
            None => Clause::new(ClauseKind::OrderBy, input),
        };
        let (mut keys, clause) = self.in_clause(clause, |this| this.order_by(input, keys))?;
        self.forbid_outer_in(keys.iter().map(|key| &key.expr))?;
        self.forbid_recursion_below(&input.plan)?;
        let mut parts = match select {
            Some(select) => {
                let select = Select { deferred: clause.deferred, ..select.clone() };
                select.check_sort_keys(&keys, &input.scope)?;
                relowered(input, select.lower(self, &mut keys.iter_mut().map(|key| &mut key.expr).collect_vec())?)
            }
            None => input.with_plan(self.expose(&input.plan, &clause.dropped)?),
        };
        if !keys.is_empty() {
            parts.plan = Sort { input: parts.plan, keys, global, fetch: None }.into();
        }
        Ok(parts.into())
    }

    fn order_by(&mut self, input: &Resolved, keys: &[SortKey<unresolved::Expr>]) -> Result<Vec<SortKey>> {
        let mut columns = input.attributes().clone();
        if !self.config.get(ORDINALS_FIRST) && keys.len() > 1 {
            for key in keys.iter().filter(|key| !matches!(*key.expr.kind, ExprKind::Ordinal(_))) {
                self.named_sort_key(key)?;
            }
            columns.extend(self.clause().dropped.iter().unique().map(Attribute::of));
        }
        let mut resolved = Vec::new();
        for key in keys {
            match *key.expr.kind {
                ExprKind::Ordinal(ordinal) => {
                    let column = usize::try_from(ordinal).ok().and_then(|at| columns.get(at.checked_sub(1)?));
                    let column = column.ok_or_else(|| {
                        errors::order_position_out_of_range(ordinal, columns.len()).at(&key.expr.origin)
                    })?;
                    resolved.push(sort_key(column.into(), key.order)?);
                }
                _ if keys.len() == 1 && self.is_keyword_all(&key.expr) => {
                    resolved = columns.iter().map(|column| sort_key(column.into(), key.order)).try_collect()?;
                }
                _ => resolved.extend(self.named_sort_key(key)?),
            }
        }
        Ok(resolved.into_iter().map(|(key, _)| key).collect())
    }

    /// `a[0]` means the input's `a` if the alias `a` has no elements.
    fn named_sort_key(&mut self, key: &SortKey<unresolved::Expr>) -> Result<Vec<(SortKey, String)>> {
        let keys = std::slice::from_ref(key);
        self.sort_keys(keys).or_else(|error| {
            if !error.is("INVALID_EXTRACT_BASE_FIELD_TYPE") {
                return Err(error);
            }
            self.clause_mut().columns_hide_aliases = true;
            let retried = self.sort_keys(keys);
            self.clause_mut().columns_hide_aliases = false;
            retried.map_err(|_| error)
        })
    }

    pub(super) fn limit(&mut self, input: &Resolved, count: &unresolved::Expr) -> Result<Resolved> {
        Ok(limited(input, 0, Some(self.row_count(input, "limit", count)?)))
    }

    pub(super) fn offset(&mut self, input: &Resolved, count: &unresolved::Expr) -> Result<Resolved> {
        Ok(limited(input, self.row_count(input, "offset", count)?, None))
    }

    fn row_count(&mut self, input: &Resolved, name: &str, count: &unresolved::Expr) -> Result<usize> {
        let Bound { expr, label, .. } = self.scalars("GlobalLimit", input, |this| this.expr(count))?;
        match constant(&expr)? {
            None => Err(errors::row_count_not_constant(name, label)),
            Some(_) if *expr.data_type() != DataType::Int => Err(errors::row_count_type(name, label, expr.data_type())),
            Some(Value::Int(rows)) => usize::try_from(rows).map_err(|_| errors::row_count_negative(name, label, rows)),
            Some(_) => Err(errors::row_count_null(name, label)),
        }
        .map_err(|error| error.at(&count.origin))
    }

    pub(super) fn tail(&mut self, input: &Resolved, count: usize) -> Result<Resolved> {
        let aggregates = vec![Named::new("count", self.call("count", [int(1)])?)];
        let counted = self.run(&Aggregate { input: input.plan.clone(), groups: vec![], aggregates }.into())?;
        let rows = counted.first().and_then(Value::as_int).ok_or_else(|| internal("A count gave no row"))?;
        Ok(limited(input, (rows as usize).saturating_sub(count), Some(count)))
    }

    pub(super) fn repartition(
        &mut self,
        input: &Resolved,
        partitions: Option<usize>,
        method: &Partitioning<unresolved::Expr>,
    ) -> Result<Resolved> {
        if partitions == Some(0) {
            return Err(errors::requirement("The number of partitions must be positive."));
        }
        let (method, clause) = self.in_clause(Clause::new(ClauseKind::Partitioning, input), |this| {
            Ok(match method {
                Partitioning::Coalesce => Partitioning::Coalesce,
                Partitioning::RoundRobin => Partitioning::RoundRobin,
                Partitioning::Hash(keys) => Partitioning::Hash(this.partition_keys(keys)?),
                Partitioning::Rebalance(keys) => Partitioning::Rebalance(this.partition_keys(keys)?),
                Partitioning::Range(keys) => {
                    Partitioning::Range(this.sort_keys(keys)?.into_iter().map(|key| key.0).collect())
                }
            })
        })?;
        Ok(input
            .with_plan(Repartition { input: self.expose(&input.plan, &clause.dropped)?, partitions, method }.into())
            .into())
    }

    pub fn partition_keys(&mut self, keys: &[unresolved::Expr]) -> Result<Vec<Expr>> {
        let checked = |Bound { expr, label, .. }| match expr.data_type().contains(&|part| *part == DataType::Variant) {
            true => Err(errors::partition_by_variant(label, expr.data_type())),
            false => Ok(expr),
        };
        let keys: Vec<_> = self.exprs(keys)?.into_iter().map(checked).try_collect()?;
        self.forbid_outer_in(&keys)?;
        Ok(keys)
    }
}

/// A select list lowered again, as a relation above its first lowering.
fn relowered(selected: &Resolved, lowered: Parts) -> Parts {
    Parts { below: lowered.below, ..selected.with_plan(lowered.plan) }
}

pub fn limited(input: &Resolved, skip: usize, fetch: Option<usize>) -> Resolved {
    input.with_plan(Limit { input: input.plan.clone(), skip, fetch }.into()).into()
}

pub fn sample(input: &Resolved, lower: f64, upper: f64, with_replacement: bool, seed: Option<i64>) -> Result<Resolved> {
    const ROUNDING: f64 = 1e-6;
    let fraction = upper - lower;
    let most = if with_replacement { f64::MAX } else { 1.0 + ROUNDING };
    if !(-ROUNDING..=most).contains(&fraction) {
        return Err(errors::requirement(format_args!("A sample cannot have the fraction {fraction}.")));
    }
    let sample =
        Sample { input: input.plan.clone(), lower, upper, with_replacement, seed: seed.unwrap_or_else(fresh_seed) };
    Ok(input.with_plan(sample.into()).into())
}
