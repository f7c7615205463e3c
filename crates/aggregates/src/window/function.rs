//! One of a window's functions, and its way through the pages of a table.

use std::cell::Cell;
use std::sync::Arc;

use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_operators::disk::Disk;
use favilla_plan::{FrameUnit, Kind, WindowCall};
use futures::{StreamExt, TryStreamExt, stream};

use super::chunk::Chunk;
use super::paged::Paged;
use super::table::{Operands, Table};
use super::{Results, WindowArgs, aggregate, strides};
use crate::registry::{Aggregate, WindowKernel, window_kernel};

pub struct Function {
    call: WindowCall,
    /// These are numbers of operands. An aggregate's inputs end with its filter, if it has one.
    inputs: Vec<usize>,
    bounds: Vec<usize>,
    implementation: Implementation,
}

enum Implementation {
    Kernel(WindowKernel),
    Aggregate(Arc<Aggregate>),
}

impl Function {
    pub fn new(call: &WindowCall, operands: &mut Operands) -> Result<Self> {
        let (inputs, implementation) = match (call.function.kind(), call.function.aggregate_parts()) {
            (Kind::WindowFunction { name, .. }, _) => {
                (operands.add(call.function.args()), Implementation::Kernel(window_kernel(name)?))
            }
            (_, Some(parts)) => {
                let aggregate = Aggregate::new(&call.function)?;
                let inputs = operands.add(aggregate.inputs.iter().chain(parts.filter));
                (inputs, Implementation::Aggregate(Arc::new(aggregate)))
            }
            _ => return Err(internal("A window's function is neither an aggregate nor a window function")),
        };
        let offsets = [&call.frame.start, &call.frame.end].into_iter().filter_map(|bound| bound.offset());
        let bounds = operands.add(offsets.filter(|_| call.frame.unit == FrameUnit::Range));
        Ok(Self { call: call.clone(), inputs, bounds, implementation })
    }

    /// Nothing is computed before it is read.
    pub fn results(self: &Arc<Self>, table: &Arc<Table>, disk: &Disk) -> Results {
        let columns = |numbers: &[usize]| numbers.iter().map(|&number| table.operands[number].clone()).collect();
        let (inputs, bounds) = (columns(&self.inputs), columns(&self.bounds));
        let walk = Walk { function: self.clone(), table: table.clone(), inputs, bounds, page: 0, reached: (0, 0) };
        let results = match &self.implementation {
            Implementation::Kernel(kernel) => walk.map(*kernel),
            Implementation::Aggregate(aggregate) if table.pages() > 1 => strides::evaluate(aggregate, walk, disk),
            Implementation::Aggregate(aggregate) => {
                let aggregate = aggregate.clone();
                walk.map(move |args| aggregate::evaluate(&aggregate, args))
            }
        };
        let function = self.clone();
        results.map_err(move |error| error.at(function.call.function.origin())).boxed()
    }
}

pub struct Walk {
    function: Arc<Function>,
    pub table: Arc<Table>,
    pub inputs: Vec<Arc<Paged>>,
    bounds: Vec<Arc<Paged>>,
    page: usize,
    reached: (u32, u32),
}

impl Walk {
    /// `None` after the last page.
    pub fn next_page<T>(&mut self, compute: impl FnOnce(&WindowArgs) -> Result<T>) -> Option<Result<T>> {
        if self.page == self.table.pages() {
            return None;
        }
        let (WindowCall { function, frame, .. }, reached) = (&self.function.call, &Cell::new(self.reached));
        let chunk = Chunk { table: &self.table, page: self.page };
        let result =
            compute(&WindowArgs { chunk, function, frame, inputs: &self.inputs, bounds: &self.bounds, reached });
        (self.page, self.reached) = (self.page + 1, reached.get());
        Some(result)
    }

    fn map(mut self, compute: impl Fn(&WindowArgs) -> Result<Results> + Send + 'static) -> Results {
        stream::iter(std::iter::from_fn(move || self.next_page(&compute))).try_flatten().boxed()
    }
}
