//! Random numbers. With a seed, the sequence in each partition is Spark's.

use favilla_functions::prelude::*;
use favilla_functions::random::XorShift;
use favilla_functions::{arrays, coercion};

use super::kernel_name;
use crate::misc::identifiers::{check_seed_type, fix_seed, task_seed};

favilla_common::conditions! {
    seed_not_constant(exprWithSeed: Quoted, seedExpr: Quoted) = Analysis, "SEED_EXPRESSION_IS_UNFOLDABLE", "42K08",
        "The seed of {exprWithSeed} must be a constant, unlike {seedExpr}.";
}

/// A random double: evenly from 0 up to 1 (`rand`, `random`), or from the standard normal distribution (`randn`).
///
/// ```sql
/// SELECT rand(1); -- 0.6363787615254752
/// ```
#[resolver("rand", "random", "randn")]
fn rand(call: &mut Invocation) -> Result<Expr> {
    call.arity(0..=1)?;
    let kernel = if call.name == "randn" { "randn" } else { "rand" };
    if !call.args.is_empty() && call.data_type(0) == DataType::Null {
        call.args[0] = Typed::literal(Value::Null, DataType::Null);
    }
    call.label = Some(call.sql().replacen(call.name, kernel, 1));
    if !call.args.is_empty() && call.data_type(0) != DataType::Null {
        call.require(0, &[Accepts::Type(DataType::Int), Accepts::Type(DataType::Long)])?;
        call.try_constant(0)?.ok_or_else(|| seed_not_constant(kernel, &call.args[0].label))?;
    }
    fix_seed(call, 0)?;
    Ok(call.build_nondeterministic(kernel, DataType::Double, false))
}

#[kernel("rand", "randn")]
fn draw(args: &Args) -> Result<ArrayRef> {
    let next = if kernel_name(args) == "randn" { XorShift::next_gaussian } else { XorShift::next_f64 };
    let start = || XorShift::new(task_seed(args, 0));
    let values = args.with_state(start, |random| (0..args.rows).map(|_| next(random)).collect());
    Ok(arrays::primitive(values, None, &DataType::Double))
}

/// A random number, evenly between two constants. It is an integer if both are.
///
/// ```sql
/// SELECT uniform(0, 10, 1); -- 6
/// ```
#[resolver("uniform")]
fn uniform(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    call.freeze_label();
    let mut bounds = [None; 2];
    let types = [call.data_type(0), call.data_type(1)];
    for position in (0..2).filter(|position| types[*position] != DataType::Null) {
        call.require(position, &[Accepts::Numeric])?;
    }
    check_seed_type(call, 2)?;
    for (position, name) in ["min", "max"].into_iter().enumerate() {
        call.cast(position, &DataType::Double)?;
        bounds[position] = call.constant(position, name)?.as_float();
    }
    let data_type = match &types {
        [DataType::Null, _] | [_, DataType::Null] => DataType::Double,
        [whole, other] | [other, whole] if whole.is_integral() && !other.is_integral() => other.clone(),
        [a, b] => coercion::wider_type(a, b, call.config).ok_or_else(|| call.different_types(&types))?,
    };
    let [Some(min), Some(max)] = bounds else { return Ok(Expr::null(data_type)) };
    let double = |x| Expr::literal(Value::float(x), DataType::Double);
    let offset = call.rewrite("*", [double(max - min), call.rewrite("rand", call.exprs().split_off(2))?])?;
    let drawn =
        favilla_functions::cast(call.rewrite("+", [double(min), offset])?, &data_type, EvalMode::Ansi, call.config)?;
    Ok(Expr::new(drawn.kind().clone(), drawn.args().to_vec(), data_type, false))
}
