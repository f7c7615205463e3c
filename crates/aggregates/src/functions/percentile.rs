//! Exact percentiles.

use arrow::buffer::{NullBuffer, OffsetBuffer};
use favilla_functions::arrays;
use favilla_functions::errors::{arithmetic_overflow, unexpected_null, value_out_of_range};
use favilla_functions::prelude::*;
use favilla_functions::text::sql_literal;

use crate::accumulator::numbers::Number;
use crate::accumulator::{Collector, Keep, Lists};
use crate::errors;
use crate::registry::{Aggregate, aggregate};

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
    build(call, if call.name == "percentile_disc" { call.name } else { "percentile" }, descending)
}

/// From the value, the fractions and perhaps the frequency.
fn build(call: &mut Invocation, name: &str, descending: bool) -> Result<Expr> {
    let input = call.expect(0, &[Accepts::Numeric, Accepts::YearMonth, Accepts::DayTime])?;
    let element = match input {
        DataType::YearMonthInterval(..) => DataType::YEAR_TO_MONTH,
        DataType::DayTimeInterval(..) => DataType::DAY_TO_SECOND,
        _ => DataType::Double,
    };
    let result = Fractions::resolve(call, element)?;
    if call.args.len() == 3 {
        call.expect(2, &[Accepts::Integral])?;
        if call.expr(2).as_literal() == Some(&Value::Int(1)) {
            call.args.pop();
        }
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
        call.coerce(1, &if many { DataType::array(DataType::Double, true) } else { DataType::Double })?;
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
        Ok(crate::accumulator::numbers::collect(results, &self.result_type))
    }
}

aggregate!("percentile" | "percentile_disc", constants = 2 => |aggregate| {
    Ok(Collector::boxed(aggregate, Keep::All, Some(0), percentiles))
});

fn percentiles(aggregate: &Aggregate, lists: Lists) -> Result<ArrayRef> {
    let (fractions, values) = (Fractions::of(aggregate), f64::read(&lists.columns[0]));
    let (descending, discrete) = (aggregate.constants[1] == Value::Boolean(true), aggregate.name() != "percentile");
    let order = |a: &f64, b: &f64| if descending { b.order(*a) } else { a.order(*b) };
    let (mut results, mut filled) = (Vec::new(), Vec::new());
    let mut answer = |count: i64, value_at: &mut dyn FnMut(i64) -> f64| {
        filled.push(count > 0);
        if count > 0 {
            results.extend(fractions.values.iter().map(|fraction| locate(*fraction, count, discrete, value_at)));
        }
    };
    let Some(frequencies) = lists.columns.get(1) else {
        let mut values = values.to_vec();
        // A selection for each of a few fractions is cheaper than a sort.
        let sort = fractions.values.len() > 4;
        for rows in lists.ranges() {
            let group = &mut values[rows];
            if sort {
                group.sort_unstable_by(order);
            }
            answer(group.len() as i64, &mut |rank| match sort {
                true => group[rank as usize],
                false => *group.select_nth_unstable_by(rank as usize, order).1,
            });
        }
        return fractions.column(results, &filled);
    };
    let (counts, mut group) = (i64::read(frequencies), Vec::new());
    for rows in lists.ranges() {
        group.clear();
        group.extend(rows.filter(|row| frequencies.is_valid(*row)).map(|row| (values[row], counts[row])));
        group.sort_unstable_by(|a, b| order(&a.0, &b.0));
        let mut total = 0_i64;
        for (_, count) in &mut group {
            if *count < 0 {
                let label = Typed::unlabelled(aggregate.inputs[1].clone()).label;
                return Err(errors::negative_frequency(label, format_args!("{count}L")));
            }
            total = total.checked_add(*count).ok_or_else(|| arithmetic_overflow("overflow", None))?;
            *count = total;
        }
        answer(total, &mut |rank| group[group.partition_point(|(_, reached)| *reached <= rank)].0);
    }
    fractions.column(results, &filled)
}

/// One percentile of `count` sorted values, of which `value_at` gives that with a zero-based rank.
fn locate(fraction: f64, count: i64, discrete: bool, value_at: &mut dyn FnMut(i64) -> f64) -> f64 {
    let mut value_at = |rank: f64| value_at((rank as i64).clamp(0, count - 1));
    if discrete {
        return value_at((count as f64 * fraction).ceil() - 1.0);
    }
    let position = (count - 1) as f64 * fraction;
    let (below, above) = (position.floor(), position.ceil());
    let (low, high) = (value_at(below), value_at(above));
    if low.order(high).is_eq() { low } else { (above - position) * low + (position - below) * high }
}
