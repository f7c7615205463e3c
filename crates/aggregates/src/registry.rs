//! Finds the implementation of a resolved aggregate or window function.

use favilla_common::errors::internal;
use favilla_common::{DataType, Result, Value};
use favilla_plan::{AggregateCall, Expr};

use crate::accumulator::{Accumulator, Collector, Keep, Rows};
use crate::window::{Results, WindowArgs};

pub struct AggregateEntry {
    pub names: &'static [&'static str],
    /// How many of the last arguments are literals that configure the function.
    pub constants: usize,
    pub create: fn(&Aggregate) -> Result<Box<dyn Accumulator>>,
}

pub type WindowKernel = fn(&WindowArgs) -> Result<Results>;

pub struct WindowEntry {
    pub name: &'static str,
    pub kernel: WindowKernel,
}

inventory::collect!(AggregateEntry);
inventory::collect!(WindowEntry);

/// Names the accumulator of what resolvers build with `build_aggregate`.
macro_rules! aggregate {
    ($($name:literal)|+ => $create:expr) => { aggregate!($($name)|+, constants = 0 => $create); };
    ($($name:literal)|+, constants = $constants:literal => $create:expr) => {
        inventory::submit!($crate::registry::AggregateEntry { names: &[$($name),+], constants: $constants, create: $create });
    };
}

/// Names the kernel of what a resolver builds with `build_window`.
macro_rules! window_function {
    ($name:literal => $kernel:expr) => {
        inventory::submit!($crate::registry::WindowEntry { name: $name, kernel: $kernel });
    };
}

pub(crate) use {aggregate, window_function};

pub fn window_kernel(name: &str) -> Result<WindowKernel> {
    let entry = inventory::iter::<WindowEntry>.into_iter().find(|entry| entry.name == name);
    entry.map(|entry| entry.kernel).ok_or_else(|| internal(format_args!("No window function is named {name}")))
}

/// A call of an aggregate, ready to make accumulators.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub call: AggregateCall,
    /// What accumulators are fed: the arguments but for the constants, then the `WITHIN GROUP` keys.
    pub inputs: Vec<Expr>,
    pub constants: Vec<Value>,
    pub expr: Expr,
    create: fn(&Aggregate) -> Result<Box<dyn Accumulator>>,
}

impl Aggregate {
    pub fn new(expr: &Expr) -> Result<Self> {
        let parts = expr.aggregate_parts().ok_or_else(|| internal("An expression is not an aggregate"))?;
        let name = &*parts.call.name;
        let entry = inventory::iter::<AggregateEntry>.into_iter().find(|entry| entry.names.contains(&name));
        let entry = entry.ok_or_else(|| internal(format_args!("No aggregate is named {name}")))?;
        let (args, constants) = parts.args.split_at(parts.args.len() - entry.constants);
        let constants = constants.iter().map(|constant| constant.as_literal().cloned()).collect::<Option<_>>();
        Ok(Self {
            call: parts.call.clone(),
            inputs: [args, parts.order_keys].concat(),
            constants: constants.ok_or_else(|| internal(format_args!("A parameter of {name} is not a literal")))?,
            expr: expr.clone(),
            create: entry.create,
        })
    }

    pub fn name(&self) -> &str {
        &self.call.name
    }

    /// One of the constants.
    pub fn integer(&self, position: usize) -> i64 {
        self.constants[position].as_int().unwrap_or_default()
    }

    pub fn input_type(&self) -> &DataType {
        self.inputs[0].data_type()
    }

    pub fn result_type(&self) -> &DataType {
        self.expr.data_type()
    }

    pub fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        if !self.call.distinct {
            return (self.create)(self);
        }
        Ok(Collector::boxed(self, Keep::Distinct, None, |aggregate, lists| {
            let mut accumulator = (aggregate.create)(aggregate)?;
            let groups = lists.owners();
            accumulator.update(&lists.columns, &Rows::grouped(&groups, lists.len()))?;
            accumulator.finish(datafusion_expr::EmitTo::All)
        }))
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::concat;
    use datafusion_expr::EmitTo;
    use favilla_common::Config;
    use favilla_functions::random::XorShift;
    use favilla_functions::{Typed, resolve};
    use favilla_plan::Column;

    use super::*;
    use crate::accumulator::numbers::collect;

    /// Spilling emits some groups early and merges states, which must not change any result.
    #[test]
    fn states_emitted_in_pieces_merge_to_the_direct_result() {
        const GROUPS: usize = 30;
        let mut random = XorShift::new(7);
        let groups: Vec<_> = (0..4000).map(|_| random.next_below(GROUPS as i32 - 1) as usize).collect();
        let numbers = groups.iter().map(|_| Some(i64::from(random.next_below(40))).filter(|number| *number > 3));
        let input = collect(numbers, &DataType::Long);
        let column = Typed::unlabelled(Expr::column(&Column::new("x", DataType::Long, true)));
        let unary = "count sum avg min first last mode median collect_list collect_set approx_count_distinct";
        for (name, arity) in unary.split(' ').map(|name| (name, 1)).chain([("max_by", 2)]) {
            let call = resolve(name, vec![column.clone(); arity], &Config::default()).unwrap();
            let start = || Aggregate::new(&call.expr).unwrap().accumulator().unwrap();
            let (mut direct, mut partial, mut merged) = (start(), start(), start());
            direct.update(&vec![input.clone(); arity], &Rows::grouped(&groups, GROUPS)).unwrap();
            for (i, batch) in groups.chunks(20).enumerate() {
                partial.update(&vec![input.slice(20 * i, 20); arity], &Rows::grouped(batch, GROUPS)).unwrap();
            }
            for (emit, emitted) in [(EmitTo::First(11), 0..11), (EmitTo::All, 11..GROUPS)] {
                merged.merge(&partial.state(emit).unwrap(), &Rows::grouped(&Vec::from_iter(emitted), GROUPS)).unwrap();
            }
            let (head, tail) = (merged.finish(EmitTo::First(5)).unwrap(), merged.finish(EmitTo::All).unwrap());
            assert_eq!(&concat(&[&head, &tail]).unwrap(), &direct.finish(EmitTo::All).unwrap(), "{name}");
        }
    }
}
