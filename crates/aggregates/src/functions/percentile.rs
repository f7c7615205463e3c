//! Exact percentiles.

use std::cmp::Ordering;

use arrow::buffer::{NullBuffer, OffsetBuffer};
use favilla_functions::arrays;
use favilla_functions::errors::{arithmetic_overflow, unexpected_null, value_out_of_range};
use favilla_functions::prelude::*;
use favilla_functions::text::sql_literal;

use super::selection;
use crate::accumulator::numbers::{Number, collect};
use crate::accumulator::{Collector, Frame, Keep, Lists, Pass, Rows};
use crate::errors;
use crate::registry::{Aggregate, aggregate};
use crate::settings::LEGACY_PERCENTILE_DISC;

/// Up to this many fractions, a selection for each is cheaper than a sort.
const MAX_SELECTIONS: usize = 4;

/// Returns the value below which the given fraction of the values lies, interpolating between neighbours.
/// An array of fractions gives an array. A third argument says how many times each row counts.
///
/// ```sql
/// SELECT percentile(x, 0.25) FROM VALUES (0), (NULL), (20) t(x); -- 5.0
/// ```
#[resolver("percentile", aggregate)]
fn percentile(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    call.default(2, 1, DataType::Long);
    call.freeze_label();
    build(call, "percentile", false)
}

/// Returns the middle value, or the mean of the two in the middle.
///
/// ```sql
/// SELECT median(x) FROM VALUES (1), (2), (4), (50) t(x); -- 3.0
/// ```
#[resolver("median", aggregate)]
fn median(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    call.push_hidden(Value::float(0.5), DataType::Double);
    build(call, "percentile", false)
}

/// Returns a percentile of the `WITHIN GROUP` key. `percentile_cont` interpolates, and `percentile_disc` takes the
/// first value that reaches the fraction.
///
/// ```sql
/// SELECT percentile_disc(0.25) WITHIN GROUP (ORDER BY x) FROM VALUES (0), (20) t(x); -- 0.0
/// ```
#[resolver("percentile_cont", "percentile_disc", aggregate)]
fn without_order(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    Err(errors::within_group_missing(call.name))
}

/// Takes the fraction, the key, and whether it is descending.
#[resolver("percentile_cont within group", "percentile_disc within group", aggregate, internal)]
fn within_group(call: &mut Invocation) -> Result<Expr> {
    call.name = call.name.trim_end_matches(" within group");
    let order = call.args.split_off(call.args.len().saturating_sub(2));
    call.arity(1..=1)?;
    let descending = order[1].expr.as_literal() == Some(&Value::Boolean(true));
    let direction = if descending { " DESC" } else { "" };
    call.label = Some(format!("{} WITHIN GROUP (ORDER BY {}{direction})", call.sql(), order[0].label));
    call.args.insert(0, order[0].clone());
    let name = match call.name {
        "percentile_cont" => "percentile",
        _ if call.config.get(LEGACY_PERCENTILE_DISC) => "percentile_lower",
        discrete => discrete,
    };
    build(call, name, descending)
}

/// From the value, the fractions and perhaps the frequency.
fn build(call: &mut Invocation, name: &str, descending: bool) -> Result<Expr> {
    let input = call.expect(0, &[Accepts::Numeric, Accepts::YearMonth, Accepts::DayTime, Accepts::Time])?;
    let element = match input {
        DataType::YearMonthInterval(..) => DataType::YEAR_TO_MONTH,
        DataType::DayTimeInterval(..) => DataType::DAY_TO_SECOND,
        DataType::Time(_) => input,
        _ => DataType::Double,
    };
    let result = Fractions::resolve(call, element)?;
    if call.args.len() == 3 && call.expr(2).as_literal() == Some(&Value::Int(1)) {
        call.args.pop();
    }
    call.args[1..].rotate_left(1);
    call.push_hidden(descending, DataType::Boolean);
    Ok(call.build_aggregate(name, result, true))
}

/// The one or many fractions that a percentile function is asked for.
pub struct Fractions {
    pub values: Vec<f64>,
    result_type: DataType,
}

impl Fractions {
    /// Checks the second argument. Returns the result's type, given that of one percentile.
    pub fn resolve(call: &mut Invocation, element: DataType) -> Result<DataType> {
        let many = matches!(call.data_type(1), DataType::Array(_));
        if let DataType::Array(array) = call.data_type(1)
            && array.element != DataType::Double
            && (array.contains_null || !(array.element.is_numeric() || array.element == DataType::Null))
        {
            return Err(call.unexpected_type(1, "\"ARRAY<DOUBLE>\""));
        }
        call.coerce(1, &if many { DataType::array(DataType::Double, true) } else { DataType::Double })?;
        if call.args.len() == 3 {
            call.expect(2, &[Accepts::Integral])?;
        }
        let given = call.constant(1, "percentage")?;
        if given.is_null() {
            return Err(unexpected_null(call.sql(), "percentage"));
        }
        let fractions = Self::list(&given);
        if fractions.iter().any(|fraction| !(0.0..=1.0).contains(fraction)) {
            let shown = fractions.iter().map(|fraction| sql_literal(&Value::float(*fraction), &DataType::Double));
            return Err(value_out_of_range(call.sql(), "percentage", "[0.0, 1.0]", itertools::join(shown, ",")));
        }
        Ok(if many { DataType::array(element, false) } else { element })
    }

    /// Spark reads a NULL in the array as zero.
    fn list(given: &Value) -> Vec<f64> {
        let values = given.as_list().unwrap_or(std::slice::from_ref(given));
        values.iter().map(|value| value.as_float().unwrap_or_default()).collect()
    }

    /// From the first constant.
    pub fn of(aggregate: &Aggregate) -> Self {
        Self { values: Self::list(&aggregate.constants[0]), result_type: aggregate.result_type().clone() }
    }

    /// The result column. `percentiles` has one number for each fraction of each group that is `filled`.
    pub fn column(&self, percentiles: Vec<f64>, filled: &[bool]) -> Result<ArrayRef> {
        if let DataType::Array(array) = &self.result_type {
            let lengths = || filled.iter().map(|filled| if *filled { self.values.len() } else { 0 });
            let nulls = NullBuffer::from_iter(lengths().map(|length| length > 0));
            let elements = f64::write(percentiles, None, &array.element);
            return arrays::list(OffsetBuffer::from_lengths(lengths()), elements, Some(nulls));
        }
        let mut percentiles = percentiles.into_iter();
        let results = filled.iter().map(|filled| if *filled { percentiles.next() } else { None });
        Ok(collect(results, &self.result_type))
    }
}

aggregate!("percentile" | "percentile_disc" | "percentile_lower", constants = 2 => |aggregate| {
    Ok(Collector::boxed(aggregate, Keep::All, Some(0), percentiles).with_slider(sliding_percentiles)
        .with_large_finisher(large_percentiles))
});

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Interpolated,
    FirstToReach,
    /// The lower end of the interpolation.
    Lower,
}

/// Gathers the percentiles of one group or frame after another.
struct Answers {
    fractions: Fractions,
    method: Method,
    percentiles: Vec<f64>,
    filled: Vec<bool>,
}

impl Answers {
    fn new(aggregate: &Aggregate) -> Self {
        let method = match aggregate.name() {
            "percentile_disc" => Method::FirstToReach,
            "percentile_lower" => Method::Lower,
            _ => Method::Interpolated,
        };
        Self { fractions: Fractions::of(aggregate), method, percentiles: vec![], filled: vec![] }
    }

    fn push(&mut self, count: i64, mut value_at: impl FnMut(i64) -> f64) {
        self.filled.push(count > 0);
        let fractions = self.fractions.values.iter().filter(|_| count > 0);
        self.percentiles.extend(fractions.map(|fraction| locate(*fraction, count, self.method, &mut value_at)));
    }

    fn finish(self) -> Result<ArrayRef> {
        self.fractions.column(self.percentiles, &self.filled)
    }
}

fn is_descending(aggregate: &Aggregate) -> bool {
    aggregate.constants[1] == Value::Boolean(true)
}

fn order(aggregate: &Aggregate) -> impl Fn(&f64, &f64) -> Ordering + Copy + use<> {
    let descending = is_descending(aggregate);
    move |a, b| if descending { b.order(*a) } else { a.order(*b) }
}

/// How many times each row counts. The total fits in an `i64`.
fn weights(aggregate: &Aggregate, inputs: &[ArrayRef], rows: &Rows) -> Result<Vec<i64>> {
    let (mut weights, frequencies) = (vec![0; inputs[0].len()], inputs.get(1).map(i64::read));
    rows.without_nulls(inputs).for_each(|row, _| weights[row] = frequencies.as_ref().map_or(1, |all| all[row]));
    if let Some(negative) = weights.iter().find(|weight| **weight < 0) {
        let label = Typed::unlabelled(aggregate.inputs[1].clone()).label;
        return Err(errors::negative_frequency(label, format_args!("{negative}L")));
    }
    let total = weights.iter().try_fold(0_i64, |total, weight| total.checked_add(*weight));
    total.map(|_| weights).ok_or_else(|| arithmetic_overflow("overflow", None))
}

fn percentiles(aggregate: &Aggregate, lists: Lists) -> Result<ArrayRef> {
    let (mut answers, order) = (Answers::new(aggregate), order(aggregate));
    let mut values = f64::read(&lists.columns[0]).to_vec();
    if lists.columns.len() == 1 && answers.fractions.values.len() <= MAX_SELECTIONS {
        for rows in lists.ranges() {
            let group = &mut values[rows];
            answers.push(group.len() as i64, |rank| *group.select_nth_unstable_by(rank as usize, order).1);
        }
        return answers.finish();
    }
    let (weights, mut group) = (weights(aggregate, &lists.columns, &Rows::single(values.len()))?, Vec::new());
    for rows in lists.ranges() {
        group.clear();
        group.extend(rows.map(|row| (values[row], weights[row])));
        group.sort_unstable_by(|a, b| order(&a.0, &b.0));
        let mut total = 0;
        for (_, weight) in &mut group {
            total += *weight;
            *weight = total;
        }
        answers.push(total, |rank| group[group.partition_point(|(_, reached)| *reached <= rank)].0);
    }
    answers.finish()
}

fn large_percentiles(aggregate: &Aggregate, rows: &Pass) -> Result<ArrayRef> {
    let pass = |visit: &mut selection::Visitor| {
        rows(&mut |columns| {
            visit(&f64::read(&columns[0]), &weights(aggregate, columns, &Rows::single(columns[0].len()))?);
            Ok(())
        })
    };
    let (mut total, mut ranks) = (Some(0_i64), Vec::new());
    pass(&mut |_, weights| total = total.and_then(|total| total.checked_add(weights.iter().sum())))?;
    let total = total.ok_or_else(|| arithmetic_overflow("overflow", None))?;
    // A dry run says which ranks are needed.
    Answers::new(aggregate).push(total, |rank| {
        ranks.push(rank);
        0.0
    });
    ranks.sort_unstable();
    ranks.dedup();
    let (values, mut answers) = (selection::select(&ranks, is_descending(aggregate), pass)?, Answers::new(aggregate));
    answers.push(total, |rank| values[ranks.partition_point(|other| *other < rank)]);
    answers.finish()
}

/// Sorts all rows once, and keeps the weights of those in the frame in a Fenwick tree over that order.
fn sliding_percentiles(aggregate: &Aggregate, inputs: &[ArrayRef], rows: &Rows, frames: &[Frame]) -> Result<ArrayRef> {
    let (mut answers, order) = (Answers::new(aggregate), order(aggregate));
    let (values, weights) = (f64::read(&inputs[0]), weights(aggregate, inputs, rows)?);
    let mut sorted: Vec<_> = values.iter().copied().zip(0..values.len()).collect();
    sorted.sort_unstable_by(|a, b| order(&a.0, &b.0));
    let mut nodes = vec![0; values.len()];
    sorted.iter().zip(1..).for_each(|((_, row), node)| nodes[*row] = node);

    let (mut tree, mut total, mut held) = (vec![0; values.len() + 1], 0, 0..0);
    for frame in frames {
        let leaving = (held.start..frame.start.min(held.end)).map(|row| (row as usize, -1));
        for (row, sign) in leaving.chain((held.end.max(frame.start)..frame.end).map(|row| (row as usize, 1))) {
            total += sign * weights[row];
            let mut node: usize = nodes[row];
            while node < tree.len() {
                tree[node] += sign * weights[row];
                node += 1 << node.trailing_zeros();
            }
        }
        held = frame.clone();
        answers.push(total, |mut rank| {
            let mut before = 0;
            for step in (0..=values.len().ilog2()).rev().map(|bit| 1 << bit) {
                if let Some(weight) = tree.get(before + step).filter(|weight| **weight <= rank) {
                    (before, rank) = (before + step, rank - weight);
                }
            }
            sorted[before].0
        });
    }
    answers.finish()
}

/// One percentile of `count` sorted values, of which `value_at` gives that with a zero-based rank.
fn locate(fraction: f64, count: i64, method: Method, mut value_at: impl FnMut(i64) -> f64) -> f64 {
    let mut value_at = |rank: f64| value_at((rank as i64).clamp(0, count - 1));
    if method == Method::FirstToReach {
        return value_at((count as f64 * fraction).ceil() - 1.0);
    }
    let position = (count - 1) as f64 * fraction;
    let (below, above) = (position.floor(), position.ceil());
    let (low, high) = (value_at(below), value_at(above));
    if method == Method::Lower || low.order(high).is_eq() {
        low
    } else {
        (above - position) * low + (position - below) * high
    }
}
