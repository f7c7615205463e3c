//! Splits aggregate functions into one over parts of a group and one that combines the parts' results.

use favilla_common::types::MAX_DECIMAL_PRECISION;
use favilla_common::{Config, DataType};
use favilla_functions::{Typed, resolve};
use favilla_plan::{Aggregate, AggregateCall, Column, EvalMode, Expr, Kind, Named, Plan, Semantics};
use hashbrown::HashMap;
use itertools::Itertools;

use crate::construct::{aggregate_call, cast, coalesce, definitions, long, pass_through, plain_semantics, substitute};

#[derive(Default)]
pub struct Stages {
    /// The aggregates of the first level.
    pub partials: Vec<Named>,
    /// The aggregates of the second level.
    pub finals: Vec<Named>,
    /// The original columns, from those of the second level.
    pub results: Vec<Named>,
    totals: HashMap<Expr, Expr>,
}

impl Stages {
    /// `None` if some function cannot be split.
    pub fn of(aggregates: &[Named]) -> Option<Self> {
        let mut stages = Self::default();
        for Named { column, expr } in aggregates {
            let result = stages.split(expr)?;
            stages.results.push(Named { column: column.clone(), expr: result });
        }
        Some(stages)
    }

    fn split(&mut self, aggregate: &Expr) -> Option<Expr> {
        let parts = aggregate.aggregate_parts()?;
        let AggregateCall { name, semantics, distinct, .. } = parts.call;
        if *distinct || semantics.mode == EvalMode::Try || !aggregate.is_deterministic() {
            return None;
        }
        let (value, result) = (parts.args.first()?, aggregate.data_type());
        match &**name {
            "min" | "max" | "bool_and" | "bool_or" if parts.args.len() == 1 => {
                Some(self.total(aggregate.clone(), name, result.clone(), semantics))
            }
            "count" => Some(coalesce(self.sum_of(aggregate.clone(), semantics)?, long(0))),
            "sum" => Some(cast(self.sum_of(aggregate.clone(), semantics)?, result, semantics)),
            "avg" => {
                let (value, sum_type) = match value.data_type() {
                    // With more digits, the quotient of the sums would be rounded before the average is.
                    DataType::Decimal(precision @ ..=12, scale) => {
                        (value.clone(), DataType::Decimal(precision + 10, *scale))
                    }
                    _ if *result == DataType::Double => (cast(value.clone(), result, semantics), DataType::Double),
                    _ => return None,
                };
                let partial = |name: &str, data_type: DataType| {
                    let call = AggregateCall { name: name.into(), ..parts.call.clone() };
                    let args = [&value].into_iter().chain(parts.filter).cloned().collect();
                    Expr::new(Kind::Aggregate(call), args, data_type, name == "sum")
                };
                let sum = cast(self.sum_of(partial("sum", sum_type.clone()), semantics)?, &sum_type, semantics);
                let count = self.sum_of(partial("count", DataType::Long), semantics)?;
                let quotient = resolve("try_divide", [sum, count].map(Typed::unlabelled).into(), &Config::default());
                Some(cast(quotient.ok()?.expr, result, semantics))
            }
            _ => None,
        }
    }

    /// Outside ANSI mode, the widest decimal sum is NULL if it overflows, and the second level would skip that part.
    fn sum_of(&mut self, partial: Expr, semantics: &Semantics) -> Option<Expr> {
        let total = match *partial.data_type() {
            DataType::Decimal(MAX_DECIMAL_PRECISION, _) if semantics.mode != EvalMode::Ansi => return None,
            DataType::Decimal(precision, scale) => DataType::Decimal(MAX_DECIMAL_PRECISION.min(precision + 10), scale),
            ref other => other.clone(),
        };
        Some(self.total(partial, "sum", total, semantics))
    }

    fn total(&mut self, partial: Expr, combiner: &str, data_type: DataType, semantics: &Semantics) -> Expr {
        let total = self.totals.entry(partial).or_insert_with_key(|partial| {
            let part = Named::new("part", partial.clone());
            let total = aggregate_call(combiner, Expr::column(&part.column), data_type, semantics.clone());
            let total = Named::new(combiner, total);
            let column = Expr::column(&total.column);
            self.partials.push(part);
            self.finals.push(total);
            column
        });
        total.clone()
    }

    /// Makes the second level read new columns, one for each partial result, which the caller defines.
    pub fn read_from_copies(&mut self) -> Vec<Column> {
        let copies = self.partials.iter().map(|partial| partial.column.with_fresh_id()).collect_vec();
        self.finals = self.finals_over(&copies).collect();
        copies
    }

    fn finals_over(&self, parts: &[Column]) -> impl Iterator<Item = Named> {
        let over = |(total, part): (&Named, _)| Named {
            expr: total.expr.with_args(vec![Expr::column(part)]),
            ..total.clone()
        };
        self.finals.iter().zip(parts).map(over)
    }

    /// A level between the two: the groups, then partial results of the same types as `parts`.
    pub fn combine(&self, input: Plan, groups: Vec<Named>, parts: &[Column]) -> Plan {
        let aggregates = self.finals_over(parts).map(|total| Named::new("part", total.expr)).collect_vec();
        let narrowed = aggregates.iter().zip(parts).map(|(total, part)| {
            Named::new("part", cast(Expr::column(&total.column), &part.data_type, &plain_semantics()))
        });
        let items = pass_through(groups.iter().map(|group| &group.column)).into_iter().chain(narrowed).collect();
        Plan::from(Aggregate { input, groups, aggregates }).project(items)
    }

    /// The original aggregates, for a group that has only the one part.
    pub fn results_of_one_part(&self, parts: &[Column]) -> Vec<Expr> {
        let totals = self.finals.iter().zip(parts).map(|(total, part)| {
            (total.column.id, cast(Expr::column(part), &total.column.data_type, &plain_semantics()))
        });
        let totals = totals.collect();
        self.results.iter().map(|result| substitute(&result.expr, &totals)).collect()
    }

    /// The second level over `input`, with the `output` of the original aggregate.
    pub fn finish(self, input: Plan, groups: Vec<Named>, output: &[Column]) -> Plan {
        let mut results = definitions(&self.results);
        let item = |column: &Column| match results.remove(&column.id) {
            Some(expr) => Named { column: column.clone(), expr },
            None => Named::pass_through(column),
        };
        Plan::from(Aggregate { input, groups, aggregates: self.finals }).project(output.iter().map(item).collect())
    }
}
