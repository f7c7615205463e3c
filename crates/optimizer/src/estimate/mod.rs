//! Guesses how many rows, and how many distinct values, a plan gives. No result may depend on a guess.
//!
//! Files rarely record distinct counts, so most come from a column's range and its table's rows. Conditions on
//! different columns are taken to be independent.

mod column;
mod join;
mod selectivity;

use std::sync::Arc;

use favilla_common::stack::grow;
use favilla_common::{DataType, rehearsal};
use favilla_functions::datetime::MICROS_PER_DAY;
use favilla_plan::{Aggregate, Column, ColumnId, Expand, Expr, Kind, Named, Node, Plan, Range, TableStatistics};
use hashbrown::HashMap;
use itertools::Itertools;

use self::column::ColumnEstimate;
use crate::properties::ColumnSet;

/// Keeps the products of many tables' rows finite.
const MAX_ROWS: f64 = 1e30;

const ELEMENTS_PER_COLLECTION: f64 = 4.0;

/// Python can make any number of rows from a few, so its output never counts as small.
const PYTHON_ROWS: f64 = 1e6;

/// The expected output of a plan.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// At least 1.
    pub rows: f64,
    /// In memory.
    pub bytes: f64,
    columns: HashMap<ColumnId, ColumnEstimate>,
}

impl Estimate {
    fn new(rows: f64, columns: impl IntoIterator<Item = (ColumnId, ColumnEstimate)>) -> Self {
        let rows = rows.clamp(1.0, MAX_ROWS);
        Self { rows, bytes: 0.0, columns: columns.into_iter().map(|(id, column)| (id, column.within(rows))).collect() }
    }

    /// The number of distinct values in an output column.
    pub fn distinct(&self, column: ColumnId) -> f64 {
        self.columns.get(&column).map_or(self.rows, |column| column.distinct)
    }

    /// The share of a column's values in its table that are left, from 0 to 1.
    ///
    /// A join on this column keeps about this share of the other side, so a small one makes a runtime filter pay.
    pub fn coverage(&self, column: ColumnId) -> f64 {
        self.columns.get(&column).map_or(1.0, |column| (column.distinct / column.table_distinct).min(1.0))
    }

    /// Forgets the other columns, which makes estimates that start from this one cheaper.
    pub(crate) fn of_columns(&self, wanted: &ColumnSet) -> Self {
        Self::new(self.rows, self.each().filter(|(id, _)| wanted.contains(id)))
    }

    /// The number of distinct combinations of the values.
    pub(crate) fn combinations<'a>(&self, values: impl IntoIterator<Item = &'a Expr>) -> f64 {
        let by_table = values.into_iter().map(|value| self.value(value)).into_group_map_by(|value| value.table);
        let of_table = |values: &Vec<ColumnEstimate>| {
            let surviving_rows = values.iter().map(|value| value.surviving_rows).fold(1.0, f64::max);
            values.iter().map(|value| value.distinct).product::<f64>().min(surviving_rows)
        };
        by_table.values().map(of_table).sorted_by(f64::total_cmp).product::<f64>().min(self.rows)
    }

    fn each(&self) -> impl Iterator<Item = (ColumnId, ColumnEstimate)> + '_ {
        self.columns.iter().map(|(id, column)| (*id, *column))
    }

    /// The columns after all but this many rows are dropped at random.
    fn thinned(&self, rows: f64) -> impl Iterator<Item = (ColumnId, ColumnEstimate)> + '_ {
        self.each().map(move |(id, column)| (id, column.thinned(self.rows, rows)))
    }

    fn with_rows(&self, rows: f64) -> Self {
        Self::new(rows, self.thinned(rows))
    }

    /// A function of one column has at most as many values as the column.
    fn value(&self, expr: &Expr) -> ColumnEstimate {
        let of = |column: &Column| self.columns.get(&column.id).copied();
        let known = match expr.kind() {
            Kind::Column(column) => of(column),
            _ if !expr.is_deterministic() => None,
            _ => match expr.columns().all_equal_value() {
                Ok(column) => of(column).map(|column| ColumnEstimate { range: None, mean_total: None, ..column }),
                Err(_) => expr.columns().next().is_none().then(|| ColumnEstimate::unknown(1.0)),
            },
        };
        let value = known.unwrap_or_else(|| ColumnEstimate::unknown(self.rows));
        match self.most_values(expr).filter(|most| *most < value.distinct) {
            Some(most) => {
                ColumnEstimate { distinct: most, is_guess: false, domain: most, table_distinct: most, ..value }
            }
            None => value,
        }
    }

    /// How many values a function can have, whatever its input.
    fn most_values(&self, expr: &Expr) -> Option<f64> {
        match (expr.kind(), expr.args()) {
            (Kind::Column(_), _) => None,
            (Kind::Call(call), [_, divisor]) if matches!(&*call.name, "%" | "pmod") => {
                Some(divisor.as_literal()?.as_int()?.unsigned_abs().max(1) as f64)
            }
            (Kind::Cast(_), [time])
                if (time.data_type(), expr.data_type()) == (&DataType::Timestamp, &DataType::Date) =>
            {
                self.value(time).range.map(|(first, last)| ((last - first) / MICROS_PER_DAY as f64).ceil() + 1.0)
            }
            _ => (*expr.data_type() == DataType::Boolean).then_some(2.0),
        }
    }

    fn values<'a>(&'a self, items: &'a [Named]) -> impl Iterator<Item = (ColumnId, ColumnEstimate)> + 'a {
        items.iter().map(|item| (item.column.id, self.value(&item.expr)))
    }

    fn at(&self, column: &Column) -> ColumnEstimate {
        self.columns.get(&column.id).copied().unwrap_or_else(|| ColumnEstimate::unknown(self.rows))
    }
}

/// Guesses the sizes of plans, and remembers its answers.
#[derive(Default)]
pub struct Estimator {
    known: HashMap<Plan, Arc<Estimate>>,
}

impl Estimator {
    pub fn estimate(&mut self, plan: &Plan) -> Arc<Estimate> {
        if let Some(known) = self.known.get(plan) {
            return known.clone();
        }
        let mut estimate = grow(|| self.derive(plan));
        let unknown = ColumnEstimate::unknown(estimate.rows);
        for column in plan.output() {
            estimate.columns.entry(column.id).or_insert(unknown);
        }
        estimate.bytes =
            estimate.rows * plan.output().iter().map(|column| width(&column.data_type)).sum::<f64>().max(1.0);
        self.known.entry(plan.clone()).or_insert(Arc::new(estimate)).clone()
    }

    fn derive(&mut self, plan: &Plan) -> Estimate {
        let inputs = plan.node().inputs().into_iter().map(|input| self.estimate(input)).collect_vec();
        let at_most = |rows: f64, fetch: Option<usize>| fetch.map_or(rows, |fetch| rows.min(fetch as f64));
        match (plan.node(), inputs.as_slice()) {
            (Node::Scan(scan), _) => {
                let files = scan.table.files.iter().map(|file| (&*file.url, file.bytes));
                let growth = rehearsal::current().map_or(1.0, |rehearsal| rehearsal.growth_of(files).factor);
                of_table(&scan.table.statistics, growth, scan.columns.iter().map(|(at, column)| (*at, column)))
            }
            (Node::Local(local), _) => Estimate::new(local.data.rows() as f64, []),
            (Node::Cached(cached), _) => {
                of_table(&cached.rows.statistics, cached.rows.growth, cached.columns.iter().enumerate())
            }
            (Node::Range(range), _) => of_range(range),
            (Node::Shared(shared), _) => {
                let body = self.estimate(&shared.plan);
                let columns =
                    shared.columns.iter().map(|(at, column)| (column.id, body.at(&shared.plan.output()[*at])));
                Estimate::new(body.rows, columns)
            }
            (Node::Project(project), [input]) => Estimate::new(input.rows, input.values(&project.items)),
            (Node::Filter(filter), [input]) => input.filtered(filter.condition.conjuncts()),
            (Node::Aggregate(aggregate), [input]) => of_aggregate(aggregate, input),
            (Node::Expand(expand), [input]) => of_expand(expand, input),
            (Node::Generate(_), [input]) => input.with_rows(input.rows * ELEMENTS_PER_COLLECTION),
            (Node::Python(python), [input]) if python.keeps_rows() => input.with_rows(input.rows),
            (Node::Python(_), [input]) => Estimate::new(input.rows.max(PYTHON_ROWS), []),
            (Node::Sort(sort), [input]) => input.with_rows(at_most(input.rows, sort.fetch)),
            (Node::Limit(limit), [input]) => input.with_rows(at_most(input.rows - limit.skip as f64, limit.fetch)),
            (Node::Sample(sample), [input]) => input.with_rows(input.rows * (sample.upper - sample.lower).max(0.0)),
            (Node::Join(join), [left, right]) => left.joined(right, &join.kind, join.condition.conjuncts()),
            (Node::Union(union), _) => {
                let merged = |at: usize| {
                    let branches = union.inputs.iter().zip(&inputs).map(|(plan, input)| input.at(&plan.output()[at]));
                    branches.reduce(ColumnEstimate::united)
                };
                let columns =
                    union.columns.iter().enumerate().filter_map(|(at, column)| Some((column.id, merged(at)?)));
                Estimate::new(inputs.iter().map(|input| input.rows).sum(), columns)
            }
            (_, inputs) => Estimate::clone(&inputs[0]),
        }
    }
}

/// Each column comes with its position in the table. A rehearsal plans for `growth` times the rows that it has.
fn of_table<'a>(
    statistics: &TableStatistics,
    growth: f64,
    columns: impl Iterator<Item = (usize, &'a Column)> + Clone,
) -> Estimate {
    let (rows, table) = ((statistics.rows * growth).max(1.0), columns.clone().next().map(|(_, column)| column.id));
    let columns = columns.map(|(position, column)| {
        let known = statistics.columns.get(position).cloned().unwrap_or_default();
        (column.id, ColumnEstimate { table, ..ColumnEstimate::recorded(&known, &column.data_type, rows) })
    });
    Estimate::new(rows, columns)
}

fn of_range(range: &Range) -> Estimate {
    let (start, end) = (range.start as f64, range.end as f64);
    let rows = ((end - start) / range.step as f64).ceil().max(1.0);
    let column = ColumnEstimate {
        range: Some((start.min(end), start.max(end))),
        is_guess: false,
        table: Some(range.column.id),
        ..ColumnEstimate::unknown(rows)
    };
    Estimate::new(rows, [(range.column.id, column)])
}

fn of_aggregate(aggregate: &Aggregate, input: &Estimate) -> Estimate {
    let rows = input.combinations(aggregate.groups.iter().map(|group| &group.expr));
    let totals = aggregate.aggregates.iter().filter_map(|item| {
        let parts = item.expr.aggregate_parts().filter(|parts| parts.filter.is_none())?;
        let per_row = match &*parts.call.name {
            "count" => 1.0,
            "sum" => {
                input.value(&parts.args[0]).range.filter(|(min, _)| *min >= 0.0).map(|(min, max)| min.midpoint(max))?
            }
            _ => return None,
        };
        let mean_total = Some(per_row * input.rows / rows).filter(|mean| *mean > 0.0);
        Some((item.column.id, ColumnEstimate { mean_total, ..ColumnEstimate::unknown(rows) }))
    });
    Estimate::new(rows, input.values(&aggregate.groups).chain(totals))
}

fn of_expand(expand: &Expand, input: &Estimate) -> Estimate {
    let columns = expand.columns.iter().enumerate().filter_map(|(at, column)| {
        let values = expand.projections.iter().map(|projection| &projection[at]).unique();
        Some((column.id, values.map(|value| input.value(value)).reduce(ColumnEstimate::united)?))
    });
    Estimate::new(input.rows * expand.projections.len() as f64, columns)
}

fn width(data_type: &DataType) -> f64 {
    match data_type {
        DataType::Null | DataType::Boolean | DataType::Byte => 1.0,
        DataType::Short => 2.0,
        DataType::Int | DataType::Float | DataType::Date => 4.0,
        DataType::Decimal(..) | DataType::CalendarInterval => 16.0,
        DataType::String | DataType::Collated(_) | DataType::Char(_) | DataType::Varchar(_) | DataType::Binary => 32.0,
        DataType::Array(array) => ELEMENTS_PER_COLLECTION * width(&array.element),
        DataType::Map(map) => ELEMENTS_PER_COLLECTION * (width(&map.key) + width(&map.value)),
        DataType::Struct(fields) => fields.iter().map(|field| width(&field.data_type)).sum(),
        _ => 8.0,
    }
}
