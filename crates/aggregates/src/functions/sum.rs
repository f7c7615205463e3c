//! Sums and averages.

use favilla_common::Error;
use favilla_functions::decimal::{self, POWERS_OF_TEN};
use favilla_functions::errors::{arithmetic_overflow, decimal_overflow, interval_overflow_in};
use favilla_functions::prelude::*;
use favilla_functions::text::write_decimal;

use crate::accumulator::numbers::{Number, collect};
use crate::accumulator::{Accumulator, Counted, Fold, folding};
use crate::registry::{Aggregate, aggregate};

/// Spark averages through doubles when the result has at most this many digits.
const DOUBLE_DIGITS: u8 = 15;

/// How many more digits the average of decimals has after the point.
const EXTRA_SCALE: u8 = 4;

/// Checks the one argument and returns its type.
fn summand(call: &mut Invocation) -> Result<DataType> {
    call.arity(1..=1)?;
    if call.name.starts_with("try_") {
        call.semantics.mode = EvalMode::Try;
    }
    if matches!(call.data_type(0), DataType::Null | DataType::Timestamp) {
        call.cast(0, &DataType::Double)?;
    }
    let accepted = call.expect(0, &[Accepts::Numeric, Accepts::YearMonth, Accepts::DayTime]);
    accepted.map_err(|_| call.unexpected_type(0, r#""NUMERIC" or "ANSI INTERVAL""#))
}

/// Returns the sum of numbers or intervals, or NULL if there are none. `try_sum` gives NULL on overflow.
///
/// ```sql
/// SELECT sum(x) FROM VALUES (7), (NULL), (2) t(x); -- 9
/// ```
#[resolver("sum", "try_sum", aggregate)]
fn sum(call: &mut Invocation) -> Result<Expr> {
    let result = match summand(call)? {
        DataType::Decimal(precision, scale) => decimal::bounded(i32::from(precision) + 10, scale.into()),
        integer if integer.is_integral() => DataType::Long,
        DataType::Float => DataType::Double,
        other => other,
    };
    Ok(call.build_aggregate("sum", result, true))
}

aggregate!("sum" => |aggregate| Ok(match aggregate.result_type() {
    DataType::Double => summing::<f64>(aggregate, |_, sum, _| Ok(Some(sum))),
    DataType::Decimal(..) => summing(aggregate, |total, sum, _| total.fit(sum)),
    _ => summing(aggregate, |total, sum, _| total.narrow(sum)),
}));

/// Returns the mean of numbers or intervals, or NULL if there are none. `try_avg` gives NULL on overflow.
///
/// ```sql
/// SELECT avg(x) FROM VALUES (7), (NULL), (2) t(x); -- 4.5
/// ```
#[resolver("avg", "mean", "try_avg", aggregate)]
fn avg(call: &mut Invocation) -> Result<Expr> {
    let result = match summand(call)? {
        DataType::Decimal(precision, scale) => {
            decimal::bounded((precision + EXTRA_SCALE).into(), (scale + EXTRA_SCALE).into())
        }
        DataType::YearMonthInterval(..) => DataType::YEAR_TO_MONTH,
        DataType::DayTimeInterval(..) => DataType::DAY_TO_SECOND,
        _ => DataType::Double,
    };
    Ok(call.build_aggregate("avg", result, true))
}

/// Returns the mean of `x` (`regr_avgx`) or of `y` (`regr_avgy`) over the rows in which neither is NULL.
///
/// ```sql
/// SELECT regr_avgx(y, x) FROM VALUES (1, 4), (NULL, 50), (3, 6) t(y, x); -- 5.0
/// ```
#[resolver("regr_avgx", "regr_avgy", aggregate)]
fn regr_avg(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    call.all().try_for_each(|position| call.expect(position, &[Accepts::Numeric]).map(drop))?;
    call.freeze_label();
    let other = call.args.remove(usize::from(call.name == "regr_avgy")).expr;
    call.args[0].expr = Expr::case([(other.is_null(), Expr::null(call.data_type(0)))], call.expr(0));
    avg(call)
}

aggregate!("avg" => |aggregate| Ok(match aggregate.result_type() {
    DataType::Double => summing::<f64>(aggregate, |_, sum, count| Ok(Some(sum / count as f64))),
    DataType::Decimal(..) => summing(aggregate, decimal_mean),
    _ => summing(aggregate, |total, sum, count| {
        Ok(total.narrow(sum)?.map(|sum| decimal::divide_half_up(sum.into(), count.into()) as i64))
    }),
}));

fn decimal_mean(total: &Total<i128>, sum: i128, count: i64) -> Result<Option<i128>> {
    let (precision, scale) = total.digits;
    if precision <= DOUBLE_DIGITS {
        let mean = sum as f64 / count as f64 / POWERS_OF_TEN[usize::from(total.input_scale)] as f64;
        return Ok(decimal::from_f64(mean, precision, scale));
    }
    match decimal::divide(sum, count.into(), (scale - total.input_scale).into()) {
        Some(mean) => total.fit(mean),
        None => total.fail(|| total.out_of_range(sum / i128::from(count), total.input_scale)),
    }
}

/// Turns a sum and a positive count into the result.
type Finisher<T> = fn(&Total<T>, T, i64) -> Result<Option<T>>;

struct Total<T> {
    finisher: Finisher<T>,
    mode: EvalMode,
    result_type: DataType,
    /// The precision and scale of a decimal result.
    digits: (u8, u8),
    input_scale: u8,
}

/// The count of a sum that has overflowed. It stays negative however many rows follow.
const OVERFLOWED: i64 = i64::MIN;

fn summing<T: Number>(aggregate: &Aggregate, finisher: Finisher<T>) -> Box<dyn Accumulator> {
    let result_type = aggregate.result_type().clone();
    let shape = |data_type| decimal::shape(data_type).unwrap_or_default();
    let (digits, input_scale) = (shape(aggregate.result_type()), shape(aggregate.input_type()).1);
    folding(Total { finisher, mode: aggregate.call.semantics.mode, result_type, digits, input_scale })
}

impl<T> Total<T> {
    fn fail(&self, error: impl FnOnce() -> Error) -> Result<Option<T>> {
        if self.mode == EvalMode::Ansi { Err(error()) } else { Ok(None) }
    }

    fn overflow(&self, wrapped: T) -> Result<Option<T>> {
        match (&self.result_type, self.mode) {
            (_, EvalMode::Try) => Ok(None),
            (DataType::Long, EvalMode::Legacy) => Ok(Some(wrapped)),
            (DataType::Long, _) => Err(arithmetic_overflow("overflow", Some("try_add"))),
            (DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..), _) => {
                Err(interval_overflow_in("try_add"))
            }
            _ => self.fail(|| arithmetic_overflow("Overflow in sum of decimals", Some("try_sum"))),
        }
    }
}

impl Total<i64> {
    fn narrow(&self, sum: i64) -> Result<Option<i64>> {
        let too_many_months =
            matches!(self.result_type, DataType::YearMonthInterval(..)) && i32::try_from(sum).is_err();
        if too_many_months { self.overflow(sum) } else { Ok(Some(sum)) }
    }
}

impl Total<i128> {
    fn fit(&self, digits: i128) -> Result<Option<i128>> {
        let (precision, scale) = self.digits;
        if decimal::fits(digits, precision) { Ok(Some(digits)) } else { self.fail(|| self.out_of_range(digits, scale)) }
    }

    fn out_of_range(&self, digits: i128, scale: u8) -> Error {
        let mut text = String::new();
        write_decimal(digits, scale, &mut text);
        decimal_overflow(text, self.digits.0, self.digits.1)
    }
}

impl<T: Number> Fold for Total<T> {
    type State = Counted<T>;

    fn adder(&self, inputs: &[ArrayRef]) -> impl Fn(&mut Counted<T>, usize) {
        let values = T::read(&inputs[0]);
        move |state, row| {
            let (value, overflowed) = state.value.plus(values[row]);
            *state = Counted { value, count: if overflowed { OVERFLOWED } else { state.count + 1 } };
        }
    }

    #[inline]
    fn merge(&self, state: &mut Counted<T>, later: Counted<T>) {
        let (value, overflowed) = state.value.plus(later.value);
        let overflowed = overflowed || state.count < 0 || later.count < 0;
        *state = Counted { value, count: if overflowed { OVERFLOWED } else { state.count + later.count } };
    }

    fn finish(&self, states: Vec<Counted<T>>) -> Result<ArrayRef> {
        let results = states.into_iter().map(|Counted { value, count }| match count {
            0 => Ok(None),
            ..0 => self.overflow(value),
            _ => (self.finisher)(self, value, count),
        });
        itertools::process_results(results, |results| collect(results, &self.result_type))
    }
}
