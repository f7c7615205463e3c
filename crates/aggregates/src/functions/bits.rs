//! Boolean and bitwise aggregates, and the product: those that combine two values into one of the same type.

use std::marker::PhantomData;

use favilla_functions::prelude::*;

use crate::accumulator::numbers::{Number, collect};
use crate::accumulator::{Accumulator, Counted, Fold, folding};
use crate::registry::{Aggregate, aggregate};

/// Returns whether all values are true, ignoring NULLs.
///
/// ```sql
/// SELECT bool_and(x) FROM VALUES (true), (NULL), (false) t(x); -- false
/// ```
#[resolver("bool_and", "every", aggregate)]
fn bool_and(call: &mut Invocation) -> Result<Expr> {
    of_one_type(call, "bool_and", DataType::Boolean)
}

/// Returns whether any value is true, ignoring NULLs.
///
/// ```sql
/// SELECT bool_or(x) FROM VALUES (true), (NULL), (false) t(x); -- true
/// ```
#[resolver("bool_or", "any", "some", aggregate)]
fn bool_or(call: &mut Invocation) -> Result<Expr> {
    of_one_type(call, "bool_or", DataType::Boolean)
}

/// Returns the product of the values. Only the DataFrame API has it.
#[resolver("product", aggregate, internal)]
fn product(call: &mut Invocation) -> Result<Expr> {
    of_one_type(call, "product", DataType::Double)
}

fn of_one_type(call: &mut Invocation, name: &str, data_type: DataType) -> Result<Expr> {
    call.arity(1..=1)?;
    call.coerce(0, &data_type)?;
    Ok(call.build_aggregate(name, data_type, true))
}

/// Returns the bitwise AND, OR or XOR of the integers, ignoring NULLs.
///
/// ```sql
/// SELECT bit_or(x) FROM VALUES (1), (NULL), (4) t(x); -- 5
/// ```
#[resolver("bit_and", "bit_or", "bit_xor", aggregate)]
fn bitwise(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    if call.data_type(0) == DataType::Null {
        call.cast(0, &DataType::Int)?;
    }
    let data_type = call.require(0, &[Accepts::Integral])?;
    Ok(call.build_aggregate(call.name, data_type, true))
}

aggregate!("bool_and" | "bit_and" => |aggregate| Ok(reducing(aggregate, |a: i64, b| a & b)));
aggregate!("bool_or" | "bit_or" => |aggregate| Ok(reducing(aggregate, |a: i64, b| a | b)));
aggregate!("bit_xor" => |aggregate| Ok(reducing(aggregate, |a: i64, b| a ^ b)));
aggregate!("product" => |aggregate| Ok(reducing(aggregate, |a: f64, b| a * b)));

/// Combines the values with `combine(earlier, later)`.
pub fn reducing<T: Number>(
    aggregate: &Aggregate,
    combine: impl Fn(T, T) -> T + Send + 'static,
) -> Box<dyn Accumulator> {
    folding(Reduce { combine, result_type: aggregate.result_type().clone(), number: PhantomData })
}

struct Reduce<T, F> {
    combine: F,
    result_type: DataType,
    number: PhantomData<T>,
}

impl<T: Number, F: Fn(T, T) -> T + Send + 'static> Fold for Reduce<T, F> {
    type State = Counted<T>;

    fn adder(&self, inputs: &[ArrayRef]) -> impl Fn(&mut Counted<T>, usize) {
        let values = T::read(&inputs[0]);
        move |state, row| self.merge(state, Counted::one(values[row]))
    }

    #[inline]
    fn merge(&self, state: &mut Counted<T>, later: Counted<T>) {
        if let Some(later) = later.get() {
            *state = Counted::one(state.get().map_or(later, |earlier| (self.combine)(earlier, later)));
        }
    }

    fn finish(&self, states: Vec<Counted<T>>) -> Result<ArrayRef> {
        Ok(collect(states.into_iter().map(Counted::get), &self.result_type))
    }
}
