//! Resolves a call of an aggregate function, with `DISTINCT`, `FILTER`, `IGNORE NULLS` and `WITHIN GROUP`.

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_functions::{Typed, collation, resolve_named};
use favilla_plan::unresolved::{self, ExprKind, FunctionCall};
use favilla_plan::{AggregateCall, Expr, Kind, SortKey};
use itertools::Itertools;

use super::{Bound, ClauseKind, Inside, int};
use crate::analyzer::Analyzer;
use crate::correlation::outer_column;
use crate::errors;
use crate::settings::COUNT_TABLE_STAR;

/// The functions whose one `WITHIN GROUP` key is the value that they aggregate.
const ORDERED_SET: [&str; 3] = ["percentile_cont", "percentile_disc", "mode"];
const CONCATENATING: [&str; 2] = ["listagg", "string_agg"];
const CHOOSING: [&str; 5] = ["first", "first_value", "last", "last_value", "any_value"];
const COLLECTING: [&str; 4] = ["collect_list", "array_agg", "collect_set", "collect_union"];

impl Analyzer<'_> {
    /// An aggregate over the groups of a query, as the column that will hold it.
    pub(super) fn grouped_aggregate(&mut self, name: &str, call: &FunctionCall) -> Result<Bound> {
        let Typed { expr, label } = self.inside(Inside::Aggregate, |this| this.aggregate(name, call))?;
        let is_outer = expr.descendants().any(|expr| outer_column(expr).is_some());
        if is_outer && expr.columns().next().is_some() {
            return Err(errors::aggregate_mixes_queries(label));
        }
        // An aggregate of an enclosing query's columns belongs to that query.
        let owner = self.clauses.iter().rposition(|clause| {
            let owns =
                |expr: &Expr| outer_column(expr).is_none_or(|column| clause.input.plan.output().contains(column));
            !is_outer || expr.descendants().all(owns)
        });
        let clause = match owner.map(|owner| &mut self.clauses[owner]) {
            Some(clause) if clause.groups.is_some() || (clause.allows_aggregates() && !is_outer) => clause,
            _ if is_outer => return Err(errors::outer_aggregate(label)),
            Some(clause) if clause.kind == ClauseKind::Where => return Err(errors::aggregate_in_where(&label, &label)),
            Some(clause) if clause.kind == ClauseKind::Qualify => return Err(errors::aggregate_in_qualify(label)),
            _ => return Err(errors::unsupported_for_operator(self.clause().kind.operator(), label)),
        };
        let expr = expr.transform(&mut |expr| outer_column(expr).map(Expr::column));
        let expr = clause.deferred.inline(&expr);
        if clause.deferred.find_aggregate(&expr).is_some() {
            return Err(errors::nested_aggregate());
        } else if clause.deferred.find_window(&expr).is_some() {
            return Err(errors::window_in_aggregate());
        } else if expr.columns().any(|column| clause.deferred.definition(column).is_some()) {
            return Err(errors::nested_generator(label));
        } else if expr.columns().any(|column| clause.parameters.contains(column)) {
            return Err(unsupported("an aggregate of a lambda's parameter"));
        } else if !expr.is_deterministic() {
            return Err(errors::nondeterministic_aggregate(label));
        }
        // A function may have been rewritten to an expression over several.
        let reference = if is_outer { Expr::outer } else { Expr::column };
        let expr = expr.replace(&mut |expr| {
            matches!(expr.kind(), Kind::Aggregate(_))
                .then(|| collation::standing_for(reference(clause.deferred.aggregate(expr, &label)), expr))
        });
        Ok(Bound::new(expr, label))
    }

    /// An expression with a [`Kind::Aggregate`] in it.
    pub(super) fn aggregate(&mut self, name: &str, call: &FunctionCall) -> Result<Typed> {
        let (mut args, named) = match (name, &call.args[..]) {
            ("count", [star]) if !call.distinct && matches!(*star.kind, ExprKind::Star { .. }) => {
                self.counted_star(star)?
            }
            _ => self.arguments(name, &call.args)?,
        };
        let (mut keys, key_labels): (Vec<_>, Vec<_>) = self.sort_keys(&call.within_group)?.into_iter().unzip();
        let within_group = check_within_group(name, call, &args, &keys, &key_labels);
        if !CONCATENATING.contains(&name) {
            within_group.clone()?;
        }
        // With one of these clauses, Spark labels a function by its main name.
        let mut function = match name {
            "first_value" | "last_value" if call.ignore_nulls.is_some() => name.replace("_value", ""),
            "string_agg" if !keys.is_empty() => "listagg".into(),
            _ => name.to_string(),
        };
        if let Some(key) = keys.pop_if(|_| ORDERED_SET.contains(&name)) {
            let descending = Typed::literal(key.order.descending, DataType::Boolean);
            args.extend([self.expr(&call.within_group[0].expr)?.typed(), descending]);
            function.push_str(" within group");
        }
        let orders = keys.iter().map(|key| key.order).collect_vec();
        let misplaced = call.ignore_nulls == Some(true) && !CHOOSING.contains(&name) && !COLLECTING.contains(&name);
        let resolved = resolve_named(&function, args, named, self.config);
        let Typed { expr, mut label } = super::call::check_ignore_nulls(name, misplaced, resolved)?;
        within_group?;
        if call.distinct {
            label = label.replacen('(', "(DISTINCT ", 1);
        }
        if !keys.is_empty() {
            label = format!("{label} WITHIN GROUP (ORDER BY {})", key_labels.join(", "));
        }
        let filter = call.filter.as_ref().map(|filter| self.aggregate_filter(filter)).transpose()?;
        if let Some(filter) = &filter {
            label = format!("{label} FILTER (WHERE {})", filter.label);
        }

        let keeps_nulls = call.ignore_nulls == Some(false) && COLLECTING.contains(&name);
        if keeps_nulls {
            label.push_str(" RESPECT NULLS");
        }

        let expr = expr.replace(&mut |expr| {
            let Kind::Aggregate(resolved) = expr.kind() else { return None };
            let kind = Kind::Aggregate(AggregateCall {
                distinct: resolved.distinct || call.distinct,
                ignore_nulls: call.ignore_nulls.unwrap_or(resolved.ignore_nulls),
                orders: [&resolved.orders[..], &orders].concat(),
                ..resolved.clone()
            });
            let (args, own_filter) = expr.args().split_at(expr.args().len() - usize::from(resolved.has_filter));
            let args = args.iter().chain(keys.iter().map(|key| &key.expr)).chain(own_filter).cloned().collect();
            let data_type = match expr.data_type() {
                DataType::Array(array) if keeps_nulls => DataType::array(array.element.clone(), true),
                other => other.clone(),
            };
            let aggregate = Expr::new(kind, args, data_type, expr.nullable());
            Some(filter.as_ref().map_or_else(|| aggregate.clone(), |filter| filtered(&aggregate, &filter.expr)))
        });
        Ok(Typed { expr, label })
    }

    #[allow(clippy::type_complexity)]
    fn counted_star(&mut self, star: &unresolved::Expr) -> Result<(Vec<Typed>, Vec<(String, Typed)>)> {
        let args = match &*star.kind {
            ExprKind::Star { qualifier, except, .. } if !qualifier.is_empty() || !except.is_empty() => {
                let columns = self.expand(star)?;
                let names_table = !qualifier.is_empty() && columns.iter().all(|column| column.attribute.is_some());
                if names_table && !self.config.get(COUNT_TABLE_STAR) {
                    return Err(errors::count_of_table_star(qualifier.join(".")));
                }
                columns.into_iter().map(Bound::typed).collect()
            }
            _ => vec![Typed::unlabelled(int(1))],
        };
        Ok((args, vec![]))
    }

    fn aggregate_filter(&mut self, filter: &unresolved::Expr) -> Result<Bound> {
        let filter = self.expr(filter)?;
        if *filter.expr.data_type() != DataType::Boolean {
            Err(errors::aggregate_filter_not_boolean(filter.label))
        } else if !filter.expr.is_deterministic() {
            Err(errors::aggregate_filter_nondeterministic(filter.label))
        } else if let Some(aggregate) = self.clause().deferred.find_aggregate(&filter.expr) {
            Err(errors::aggregate_in_filter(filter.label, aggregate.name))
        } else {
            Ok(filter)
        }
    }
}

/// `aggregate` over only the rows that also pass `condition`.
pub fn filtered(aggregate: &Expr, condition: &Expr) -> Expr {
    let Kind::Aggregate(call) = aggregate.kind() else { return aggregate.clone() };
    let mut args = aggregate.args().to_vec();
    let earlier = if call.has_filter { args.pop() } else { None };
    args.push(Expr::and([condition.clone()].into_iter().chain(earlier)));
    aggregate.rebuilt(Kind::Aggregate(AggregateCall { has_filter: true, ..call.clone() }), args)
}

fn check_within_group(
    name: &str,
    call: &FunctionCall,
    args: &[Typed],
    keys: &[SortKey],
    labels: &[String],
) -> Result<()> {
    match (args.first(), keys.len()) {
        _ if call.distinct && ORDERED_SET.contains(&name) => Err(errors::within_group_distinct(name)),
        (_, 0) => Ok(()),
        (Some(value), _) if CONCATENATING.contains(&name) => {
            let is_value = |key: &SortKey| key.expr == value.expr;
            match !call.distinct || keys.iter().all(is_value) {
                true => Ok(()),
                false => Err(errors::within_group_not_distinct_input(name, &value.label, labels.join(", "))),
            }
        }
        _ if !ORDERED_SET.contains(&name) => Err(errors::unsupported_syntax(name, "WITHIN GROUP (ORDER BY ...)")),

        (_, 1) => Ok(()),
        (_, count) => Err(errors::within_group_key_count(name, 1, count)),
    }
}
