//! `CASE`, `if`, `coalesce` and their relatives. Each evaluates an argument only for the rows that need it.

use favilla_plan::Kind;
use itertools::Itertools;

use crate::prelude::*;

/// The result that follows the first true condition, or else the last, unpaired argument.
///
/// ```sql
/// SELECT CASE WHEN 1 > 2 THEN 'a' ELSE 'b' END; -- b
/// ```
#[resolver("when")]
fn case(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..)?;
    let parts = call.args.chunks(2).map(|branch| match branch {
        [condition, result] => format!("WHEN {} THEN {}", condition.label, result.label),
        _ => format!("ELSE {}", branch[0].label),
    });
    call.label = Some(format!("CASE {} END", parts.format(" ")));
    branches(call)
}

/// The second argument if the first is true, and else the third.
///
/// ```sql
/// SELECT if(1 < 2, 'a', 'b'); -- a
/// ```
#[resolver("if", parameters = "condition, then, otherwise", label = "(IF({0}, {1}, {2}))")]
fn branches(call: &mut Invocation) -> Result<Expr> {
    if call.args.len().is_multiple_of(2) {
        call.args.push(Typed::literal(Value::Null, DataType::Null));
    }
    let last = call.args.len() - 1;
    call.unify((1..last).step_by(2).chain([last]))?;
    for position in (0..last).step_by(2) {
        if call.name == "if" && call.data_type(position) == DataType::Null {
            call.cast(position, &DataType::Boolean)?;
        }
        call.require(position, &[Accepts::Type(DataType::Boolean)])?;
    }
    // Spark does not count the results that follow a condition that is literally true.
    let certain = (0..last).step_by(2).find(|at| call.name == "when" && call.expr(*at) == Expr::boolean(true));
    let last = certain.map_or(last, |position| position + 1);
    let branches = call.exprs().into_iter().take(last).tuples().collect_vec();
    Ok(if branches.is_empty() { call.expr(last) } else { Expr::case(branches, call.expr(last)) })
}

/// The first argument that is not NULL.
///
/// ```sql
/// SELECT coalesce(NULL, 1, 2); -- 1
/// ```
#[resolver("coalesce", "nvl", "ifnull")]
fn coalesce(call: &mut Invocation) -> Result<Expr> {
    if call.name == "coalesce" { call.arity(1..) } else { call.arity(2..=2) }?;
    let data_type = call.unify(call.all())?;
    let nullable = call.args.iter().all(|arg| arg.expr.nullable());
    Ok(Expr::new(Kind::Coalesce, call.exprs(), data_type, nullable))
}

/// The second argument if the first is not NULL, and else the third.
///
/// ```sql
/// SELECT nvl2(NULL, 1, 2); -- 2
/// ```
#[resolver("nvl2", parameters = "expr, present, absent")]
fn nvl2(call: &mut Invocation) -> Result<Expr> {
    call.unify(1..3)?;
    Ok(Expr::case([(call.expr(0).is_null().negated(), call.expr(1))], call.expr(2)))
}

/// The first value, or the second if the first is NaN.
///
/// ```sql
/// SELECT nanvl(double('NaN'), 1); -- 1.0
/// ```
#[resolver("nanvl", parameters = "x, otherwise")]
fn nanvl(call: &mut Invocation) -> Result<Expr> {
    let is_float =
        matches!((call.data_type(0), call.data_type(1)), (DataType::Float, DataType::Float | DataType::Null));
    let data_type = if is_float { DataType::Float } else { DataType::Double };
    call.all().try_for_each(|position| call.coerce(position, &data_type))?;
    super::reusing(call, |value| Ok(Expr::case([(call.rewrite("isnan", [value.clone()])?, call.expr(1))], value)))
}

/// NULL if the arguments are equal, and else the first.
///
/// ```sql
/// SELECT nullif(2, 2); -- NULL
/// ```
#[resolver("nullif", parameters = "expr, other")]
fn nullif(call: &mut Invocation) -> Result<Expr> {
    super::reusing(call, |value| {
        let equal = call.rewrite("=", [value.clone(), call.expr(1)])?;
        Ok(Expr::case([(equal, Expr::null(value.data_type().clone()))], value))
    })
}
