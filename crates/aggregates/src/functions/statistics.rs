//! Variance, correlation and their kin, from running moments.
//!
//! The updates are Welford's and Pébay's, with the operations in the order that gives Spark's rounding.

use favilla_functions::prelude::*;

use crate::accumulator::numbers::{Number, collect};
use crate::accumulator::{Accumulator, Fold, folding};
use crate::registry::{Aggregate, aggregate};
use crate::settings::LEGACY_STATISTICS;

/// Casts the arguments to doubles, and appends what a division by zero gives.
fn statistic(call: &mut Invocation, name: &str, arity: usize) -> Result<Expr> {
    call.arity(arity..=arity)?;
    call.all().try_for_each(|position| call.coerce(position, &DataType::Double))?;
    let legacy = call.config.get(LEGACY_STATISTICS) && !name.starts_with("regr_");
    call.push_hidden(legacy.then(|| Value::float(f64::NAN)), DataType::Double);
    Ok(call.build_aggregate(name, DataType::Double, true))
}

/// Returns the standard deviation of a sample, or with `stddev_pop` of a whole population.
///
/// ```sql
/// SELECT stddev(x) FROM VALUES (2), (4), (6) t(x); -- 2.0
/// ```
#[resolver("stddev", "std", "stddev_samp", "stddev_pop", aggregate)]
fn stddev(call: &mut Invocation) -> Result<Expr> {
    statistic(call, if call.name == "stddev_pop" { call.name } else { "stddev_samp" }, 1)
}

/// Returns the variance of a sample, or with `var_pop` of a whole population.
///
/// ```sql
/// SELECT variance(x) FROM VALUES (2), (4), (6) t(x); -- 4.0
/// ```
#[resolver("variance", "var_samp", "var_pop", aggregate)]
fn variance(call: &mut Invocation) -> Result<Expr> {
    statistic(call, if call.name == "var_pop" { call.name } else { "var_samp" }, 1)
}

/// Returns the skewness, or the excess kurtosis, of a population.
///
/// ```sql
/// SELECT kurtosis(x) FROM VALUES (2), (4), (6) t(x); -- -1.5
/// ```
#[resolver("skewness", "kurtosis", aggregate)]
fn shape(call: &mut Invocation) -> Result<Expr> {
    statistic(call, call.name, 1)
}

/// Returns Pearson's correlation, or the covariance of a sample or of a population, ignoring pairs that hold a NULL.
///
/// ```sql
/// SELECT covar_samp(x, y) FROM VALUES (1, 2), (2, 4), (3, 6) t(x, y); -- 2.0
/// ```
#[resolver("corr", "covar_samp", "covar_pop", aggregate)]
fn correlation(call: &mut Invocation) -> Result<Expr> {
    statistic(call, call.name, 2)
}

/// Returns a property of the least-squares line through the points `(y, x)` that hold no NULL: its slope, intercept or
/// coefficient of determination, or a sum of products of deviations from the mean.
///
/// ```sql
/// SELECT regr_slope(y, x) FROM VALUES (2, 1), (4, 2), (6, 3) t(y, x); -- 2.0
/// ```
#[resolver("regr_slope", "regr_intercept", "regr_r2", "regr_sxx", "regr_syy", "regr_sxy", aggregate)]
fn regression(call: &mut Invocation) -> Result<Expr> {
    statistic(call, call.name, 2)
}

fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator != 0.0).then(|| numerator / denominator)
}

aggregate!("var_samp", constants = 1 => |a| moments(a, |[n, _, m2]| ratio(m2, n - 1.0)));
aggregate!("var_pop", constants = 1 => |a| moments(a, |[n, _, m2]| Some(m2 / n)));
aggregate!("stddev_samp", constants = 1 => |a| moments(a, |[n, _, m2]| ratio(m2, n - 1.0).map(f64::sqrt)));
aggregate!("stddev_pop", constants = 1 => |a| moments(a, |[n, _, m2]| Some((m2 / n).sqrt())));
aggregate!("skewness", constants = 1 => |a| moments(a, |[n, _, m2, m3]| ratio(n.sqrt() * m3, (m2 * m2 * m2).sqrt())));
aggregate!("kurtosis", constants = 1 => |a| moments(a, |[n, _, m2, _, m4]| Some(ratio(n * m4, m2 * m2)? - 3.0)));

aggregate!("corr", constants = 1 => |a| comoments(a, |[.., yx, yy, xx]| ratio(yx, (yy * xx).sqrt())));
aggregate!("covar_samp", constants = 1 => |a| comoments(a, |[n, _, _, yx, ..]| ratio(yx, n - 1.0)));
aggregate!("covar_pop", constants = 1 => |a| comoments(a, |[n, _, _, yx, ..]| Some(yx / n)));
aggregate!("regr_sxy", constants = 1 => |a| comoments(a, |[.., yx, _, _]| Some(yx)));
aggregate!("regr_syy", constants = 1 => |a| comoments(a, |[.., yy, _]| Some(yy)));
aggregate!("regr_sxx", constants = 1 => |a| comoments(a, |[.., xx]| Some(xx)));
aggregate!("regr_slope", constants = 1 => |a| comoments(a, |[.., yx, _, xx]| ratio(yx, xx)));
aggregate!("regr_intercept", constants = 1 => |a| comoments(a, |[_, y, x, yx, _, xx]| Some(y - ratio(yx, xx)? * x)));
aggregate!("regr_r2", constants = 1 => |a| comoments(a, |[.., yx, yy, xx]| {
    (xx != 0.0).then(|| ratio(yx, (yy * xx).sqrt()).map_or(1.0, |r| r * r))
}));

/// Turns a state, which starts with its count, into a result.
struct Formula<const N: usize> {
    /// `None` for a division by zero.
    apply: fn([f64; N]) -> Option<f64>,
    undefined: Option<f64>,
}

impl<const N: usize> Formula<N> {
    fn finish(&self, states: Vec<[f64; N]>) -> Result<ArrayRef> {
        let result = |state: [f64; N]| if state[0] == 0.0 { None } else { (self.apply)(state).or(self.undefined) };
        Ok(collect(states.into_iter().map(result), &DataType::Double))
    }
}

/// The count, the mean, and the sums of the deviations' second to `N - 1`th powers.
struct Moments<const N: usize>(Formula<N>);

fn moments<const N: usize>(aggregate: &Aggregate, apply: fn([f64; N]) -> Option<f64>) -> Result<Box<dyn Accumulator>> {
    Ok(folding(Moments(Formula { apply, undefined: aggregate.constants[0].as_float() })))
}

/// The first `M` numbers, padded with zeros. The compiler drops the work on moments that are cut off.
#[inline]
fn resized<const N: usize, const M: usize>(state: [f64; N]) -> [f64; M] {
    std::array::from_fn(|i| state.get(i).copied().unwrap_or_default())
}

impl<const N: usize> Fold for Moments<N> {
    type State = [f64; N];

    fn adder(&self, inputs: &[ArrayRef]) -> impl Fn(&mut [f64; N], usize) {
        let values = f64::read(&inputs[0]);
        move |state, row| {
            let [n, mean, m2, m3, m4] = resized(*state);
            let (n, gap) = (n + 1.0, values[row] - mean);
            let step = gap / n;
            let (gap2, step2) = (gap * gap, step * step);
            let m2 = m2 + gap * (gap - step);
            let m3 = m3 - 3.0 * step * m2 + gap * (gap2 - step2);
            let m4 = m4 - 4.0 * step * m3 - 6.0 * step2 * m2 + gap * (gap * gap2 - step * step2);
            *state = resized([n, mean + step, m2, m3, m4]);
        }
    }

    fn merge(&self, state: &mut [f64; N], later: [f64; N]) {
        let ([n, mean, a2, a3, a4], [m, later_mean, b2, b3, b4]) = (resized(*state), resized(later));
        if n == 0.0 {
            *state = later;
        } else if m != 0.0 {
            let gap = later_mean - mean;
            let step = gap / (n + m);
            let m2 = a2 + b2 + gap * step * n * m;
            let m3 = a3 + b3 + step * step * gap * n * m * (n - m) + 3.0 * step * (n * b2 - m * a2);
            let m4 = (a4 + b4 + step * step * step * gap * n * m * (n * n - n * m + m * m))
                + 6.0 * step * step * (n * n * b2 + m * m * a2)
                + 4.0 * step * (n * b3 - m * a3);
            *state = resized([n + m, mean + step * m, m2, m3, m4]);
        }
    }

    fn finish(&self, states: Vec<[f64; N]>) -> Result<ArrayRef> {
        self.0.finish(states)
    }
}

/// For inputs `y` and `x`: the count, the two means, and the sums of the deviations' products `yx`, `yy` and `xx`.
struct Comoments(Formula<6>);

fn comoments(aggregate: &Aggregate, apply: fn([f64; 6]) -> Option<f64>) -> Result<Box<dyn Accumulator>> {
    Ok(folding(Comoments(Formula { apply, undefined: aggregate.constants[0].as_float() })))
}

impl Fold for Comoments {
    type State = [f64; 6];

    fn adder(&self, inputs: &[ArrayRef]) -> impl Fn(&mut [f64; 6], usize) {
        let (ys, xs) = (f64::read(&inputs[0]), f64::read(&inputs[1]));
        move |[n, mean_y, mean_x, yx, yy, xx], row| {
            let (y, x) = (ys[row], xs[row]);
            let (gap_y, gap_x) = (y - *mean_y, x - *mean_x);
            *n += 1.0;
            *mean_y += gap_y / *n;
            *mean_x += gap_x / *n;
            *yx += gap_y * (x - *mean_x);
            *yy += gap_y * (y - *mean_y);
            *xx += gap_x * (x - *mean_x);
        }
    }

    fn merge(&self, state: &mut [f64; 6], later: [f64; 6]) {
        let [n, mean_y, mean_x, yx, yy, xx] = *state;
        let [m, later_y, later_x, later_yx, later_yy, later_xx] = later;
        if n == 0.0 {
            *state = later;
        } else if m != 0.0 {
            let (gap_y, gap_x) = (later_y - mean_y, later_x - mean_x);
            let (step_y, step_x) = (gap_y / (n + m), gap_x / (n + m));
            *state = [
                n + m,
                mean_y + step_y * m,
                mean_x + step_x * m,
                yx + later_yx + gap_y * step_x * n * m,
                yy + later_yy + gap_y * step_y * n * m,
                xx + later_xx + gap_x * step_x * n * m,
            ];
        }
    }

    fn finish(&self, states: Vec<[f64; 6]>) -> Result<ArrayRef> {
        self.0.finish(states)
    }
}
