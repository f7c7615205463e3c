//! Counting rows.

use favilla_functions::prelude::*;

use crate::accumulator::numbers::Number;
use crate::accumulator::{Fold, folding};
use crate::errors;
use crate::registry::aggregate;
use crate::settings::ALLOW_PARAMETERLESS_COUNT;

/// Returns the number of rows in which no argument is NULL. `count(*)` counts all rows.
///
/// ```sql
/// SELECT count(x) FROM VALUES (7), (NULL), (7) t(x); -- 2
/// ```
#[resolver("count", aggregate)]
fn count(call: &mut Invocation) -> Result<Expr> {
    if call.args.is_empty() {
        if !call.config.get(ALLOW_PARAMETERLESS_COUNT) {
            return Err(errors::count_without_arguments("count", " >= 1", 0, 0, ALLOW_PARAMETERLESS_COUNT.key(), true));
        }
        call.push_hidden(Value::Null, DataType::Int);
    }
    Ok(call.build_aggregate("count", DataType::Long, false))
}

/// Returns the number of rows in which the condition is true.
///
/// ```sql
/// SELECT count_if(x > 3) FROM VALUES (7), (NULL), (2) t(x); -- 1
/// ```
#[resolver("count_if", aggregate)]
fn count_if(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    call.coerce(0, &DataType::Boolean)?;
    call.args[0].expr = Expr::case([(call.expr(0), Expr::boolean(true))], Expr::null(DataType::Boolean));
    count(call)
}

/// Returns the number of rows in which neither `y` nor `x` is NULL.
///
/// ```sql
/// SELECT regr_count(y, x) FROM VALUES (1, 4), (NULL, 5), (3, 6) t(y, x); -- 2
/// ```
#[resolver("regr_count", aggregate)]
fn regr_count(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    call.all().try_for_each(|position| call.expect(position, &[Accepts::Numeric]).map(drop))?;
    count(call)
}

aggregate!("count" => |_| Ok(folding(Count)));

struct Count;

impl Fold for Count {
    type State = [i64; 1];

    fn adder(&self, _: &[ArrayRef]) -> impl Fn(&mut [i64; 1], usize) {
        |[count], _| *count += 1
    }

    #[inline]
    fn merge(&self, [count]: &mut [i64; 1], [later]: [i64; 1]) {
        *count += later;
    }

    fn finish(&self, states: Vec<[i64; 1]>) -> Result<ArrayRef> {
        Ok(i64::write(states.into_flattened(), None, &DataType::Long))
    }
}
